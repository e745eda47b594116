//! A plan's changes in pieces that can be chosen one by one.

use std::{collections::HashSet, ops::Range};

use gix_object::Kind;

use super::Plan;
use crate::{
    base::{
        error::Result,
        lines::{self, Hunk},
        path::RelPath,
    },
    diff::{self, FileChange, PatchLine},
    history::{Author, Effect, History, Span},
    snapshot::Node,
    store::{Batch, Objects},
};

/// A larger file is one piece, and its lines are not shown.
const LARGEST_SPLIT: u64 = 16 << 20;
const CONTEXT: usize = 3;

/// One piece of a planned change: some neighbouring lines, or all of a change that cannot be split.
#[derive(Debug, Clone)]
pub struct PlannedHunk {
    /// The lines of the file as it is now, from 1. An empty range is the place before a line.
    /// `None` if this is the whole change.
    pub lines: Option<Range<usize>>,
    /// Its lines as in a patch, with a few around them.
    pub text: Vec<(PatchLine, Vec<u8>)>,
    /// Only a shell step wrote it, whose command does not name the file. So it may be an edit that
    /// the user saved at that time.
    pub may_be_users: bool,
    /// The lines that take the place of `lines`, in the file as the plan leaves it, from 0.
    replacement: Range<usize>,
}

impl PlannedHunk {
    fn changed_lines(&self) -> impl Iterator<Item = &(PatchLine, Vec<u8>)> {
        self.text.iter().filter(|(kind, _)| matches!(kind, PatchLine::Added | PatchLine::Removed))
    }

    /// Whether another plan for the same file does just the same here.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.lines == other.lines && self.changed_lines().eq(other.changed_lines())
    }
}

/// Whether two ranges of lines overlap. An empty one lies between two lines, and touches both.
pub fn lines_overlap(first: &Range<usize>, second: &Range<usize>) -> bool {
    if first.is_empty() || second.is_empty() {
        return first.start <= second.end && second.start <= first.end;
    }
    first.start < second.end && second.start < first.end
}

/// The content of a change's two sides. `None` if one is too large.
fn contents(objects: &Objects, change: &FileChange) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
    let read = |blob| match blob {
        Some(id) => objects.read_up_to(id, LARGEST_SPLIT),
        None => Ok(Some(Vec::new())),
    };
    let (old, new) = change.blobs();
    Ok(read(old)?.zip(read(new)?))
}

fn can_be_split(change: &FileChange, (old, new): &(Vec<u8>, Vec<u8>)) -> bool {
    matches!((change.old, change.new), (Some(Node::File { .. }), Some(Node::File { .. })))
        && change.old_path.is_none()
        && old != new
        && !lines::is_binary(old)
        && !lines::is_binary(new)
}

impl Plan {
    /// Whether the store has the content of `change`. Saved data is planned by its links instead.
    pub(crate) fn has_content_of(&self, change: &FileChange) -> bool {
        self.actions.binary_search_by(|action| action.path.cmp(&change.path)).is_ok()
    }

    /// The hunks of one of the plan's changes. There is at least one.
    pub(crate) fn hunks(
        &self,
        history: &History,
        objects: &Objects,
        change: &FileChange,
    ) -> Result<Vec<PlannedHunk>> {
        let contents = if self.has_content_of(change) { contents(objects, change)? } else { None };
        let mut hunks = match &contents {
            Some(both) if can_be_split(change, both) => self.split(change, &both.0, &both.1),
            _ => vec![whole(change, contents.as_ref())],
        };
        if let Effect::TakeBack { spans, .. } = &self.effect {
            let written = WrittenLines::of(history, objects, spans, &change.path)?;
            for hunk in &mut hunks {
                hunk.may_be_users = written.may_be_users(hunk);
            }
        }
        Ok(hunks)
    }

    fn split(&self, change: &FileChange, old: &[u8], new: &[u8]) -> Vec<PlannedHunk> {
        let (old, new) = (lines::split(old), lines::split(new));
        let from_one = |hunk: &Hunk| hunk.old.start + 1..hunk.old.end + 1;
        let conflicts = self.conflicts.iter().filter(|conflict| conflict.path == change.path);
        let conflicts: Vec<_> = conflicts.flat_map(|conflict| &conflict.lines).collect();
        // Half of a conflict makes no sense, as when a function is taken out and not put back.
        let share_a_conflict = |first: &Hunk, second: &Hunk| {
            conflicts.iter().any(|conflict| {
                [first, second].iter().all(|hunk| lines_overlap(conflict, &from_one(hunk)))
            })
        };
        let join = |group: &[Hunk]| {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            let hunk =
                Hunk { old: first.old.start..last.old.end, new: first.new.start..last.new.end };
            let mut text = Vec::new();
            diff::write_group(&old, &new, group, CONTEXT, &mut |kind, line| {
                text.push((kind, line.to_vec()));
            });
            let lines = Some(from_one(&hunk));
            PlannedHunk { lines, text, may_be_users: false, replacement: hunk.new }
        };
        lines::hunks(&old, &new).chunk_by(share_a_conflict).map(join).collect()
    }

    /// Cuts the change at `path` down to `chosen`, which are some of its hunks, in order. The next
    /// undo offers the rest again.
    pub(crate) fn narrow(
        &mut self,
        (objects, batch): (&Objects, &Batch<'_>),
        path: &RelPath,
        chosen: &[&PlannedHunk],
    ) -> Result<()> {
        let change = self.changes.iter_mut().find(|change| change.path == *path);
        let action = self.actions.iter_mut().find(|action| action.path == *path);
        let Some((change, action)) = change.zip(action) else { return Ok(()) };
        let (Some((old, new)), Some(Node::File { mode, .. })) =
            (contents(objects, change)?, action.after)
        else {
            return Ok(());
        };
        let (old_lines, new_lines) = (lines::split(&old), lines::split(&new));
        let mut content = Vec::new();
        let mut next_line = 0;
        for hunk in chosen {
            let Some(lines) = &hunk.lines else { return Ok(()) };
            content.extend(old_lines[next_line..lines.start - 1].concat());
            content.extend(new_lines[hunk.replacement.clone()].concat());
            next_line = lines.end - 1;
        }
        content.extend(old_lines[next_line..].concat());

        action.after = Some(Node::File { id: batch.add(Kind::Blob, &content)?, mode });
        change.new = action.after;
        change.lines = Some(lines::count(&old, &content));
        self.exceptions.postponed.push(path.clone());
        self.exceptions.has_partial_files = true;
        Ok(())
    }
}

fn whole(change: &FileChange, contents: Option<&(Vec<u8>, Vec<u8>)>) -> PlannedHunk {
    let mut text = Vec::new();
    match contents {
        Some((old, new)) => {
            diff::write_contents(change, (old, new), false, &mut |kind, line| match kind {
                PatchLine::Header if line.starts_with(b"Binary") => {
                    text.push((PatchLine::Comment, b"# binary".to_vec()));
                }
                PatchLine::Header => {}
                _ => text.push((kind, line.to_vec())),
            });
        }
        None => text.push((PatchLine::Comment, b"# too large to show".to_vec())),
    }
    PlannedHunk { lines: None, text, may_be_users: false, replacement: 0..0 }
}

/// The lines of one file that some turns added or removed, without their surrounding blanks.
#[derive(Default)]
struct WrittenLines {
    /// By a tool or a command that named the file.
    on_purpose: HashSet<Vec<u8>>,
    /// During any other shell step.
    in_passing: HashSet<Vec<u8>>,
}

impl WrittenLines {
    fn of(history: &History, objects: &Objects, spans: &[Span], path: &RelPath) -> Result<Self> {
        let mut written = Self::default();
        for span in spans.iter().filter(|_| !path.is_outside()) {
            for segment in history.segments_of(span) {
                let is_aimed = history.edit_tool_named(segment.to, path)
                    || history.command_mentioned(segment.to, path);
                for authored in history.authored(objects, segment, std::slice::from_ref(path))? {
                    if !authored.by.is_in(span) {
                        continue;
                    }
                    let is_in_step = matches!(authored.by, Author::Agent { step: Some(_), .. })
                        && history.has_command_in(segment);
                    let lines = if is_in_step && !is_aimed {
                        &mut written.in_passing
                    } else {
                        &mut written.on_purpose
                    };
                    for change in FileChange::split(authored.difference, authored.by) {
                        add_changed_lines(objects, &change, lines)?;
                    }
                }
            }
        }
        Ok(written)
    }

    fn may_be_users(&self, hunk: &PlannedHunk) -> bool {
        let lines = hunk.changed_lines().map(|(_, line)| line[1..].trim_ascii());
        lines.into_iter().any(|line| {
            !line.is_empty() && self.in_passing.contains(line) && !self.on_purpose.contains(line)
        })
    }
}

fn add_changed_lines(
    objects: &Objects,
    change: &FileChange,
    found: &mut HashSet<Vec<u8>>,
) -> Result<()> {
    let Some((old, new)) = contents(objects, change)? else { return Ok(()) };
    let (old, new) = (lines::split(&old), lines::split(&new));
    for hunk in lines::hunks(&old, &new) {
        let changed = old[hunk.old].iter().chain(&new[hunk.new]);
        found.extend(changed.map(|line| line.trim_ascii().to_vec()));
    }
    Ok(())
}
