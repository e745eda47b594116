//! Taking changes back out of a workspace that has moved on. docs/guide.md has the decisions as
//! a table; this is that table.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use gix_object::Kind;

use super::{Plan, Planner, following::Follower};
use crate::{
    base::{
        error::Result,
        id::Id,
        merge::{OnConflict, merge},
        path::RelPath,
        path_tree::Pin,
    },
    diff::{FileChange, renames},
    history::{Author, Position},
    snapshot::{Difference, Lookup, Node, Snapshot},
};

/// Larger files are not merged by line.
const LARGEST_MERGED: u64 = 64 << 20;

/// A place where a change cannot be taken back without undoing someone else's.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Conflict {
    /// The file.
    pub path: RelPath,
    /// What the trouble is.
    pub kind: ConflictKind,
    /// For an overlap, the file's lines, counted from 1. An empty range is the place before a line.
    pub lines: Vec<Range<usize>>,
}

/// Why a change cannot simply be taken back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConflictKind {
    /// The same lines have changed since.
    Overlap,
    /// A binary file or a link has changed since.
    Unmergeable,
    /// The file would be deleted, and has been edited since.
    Edited,
    /// The file would be changed, and has been deleted since.
    Deleted,
    /// The file would come back, and something else is in its place.
    Occupied,
    /// The file cannot be stored, so it cannot be changed.
    NotCaptured,
    /// A ref, a setting or an operation of the project's git has changed since.
    MovedInGit,
}

impl ConflictKind {
    /// A stable name, as used in JSON output.
    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    /// A few words for people.
    pub fn describe(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Overlap => ("overlap", "both changed the same lines or the lines around them"),
            Self::MovedInGit => ("moved-in-git", "it has changed in git since"),
            Self::Unmergeable => {
                ("unmergeable", "both changed it, and it cannot be merged by line")
            }
            Self::Edited => ("edited", "it would be deleted, but has been edited since"),
            Self::Deleted => ("deleted", "it has been deleted since"),
            Self::Occupied => ("occupied", "something else is in its place"),
            Self::NotCaptured => ("not-captured", "it cannot be stored first"),
        }
    }
}

/// Changes of which each begins where the last at its path ended, so that only their sum matters.
pub(super) struct Round {
    /// Each path's net change, and the position at which it last changed.
    edits: BTreeMap<RelPath, (Difference, Position)>,
    /// Has the folders that deleted files were in.
    start: Snapshot,
}

/// Adds the changes that ended at position `at`, having begun at the snapshot `start`.
pub(super) fn add_to_rounds(
    rounds: &mut Vec<Round>,
    start: Snapshot,
    at: Position,
    differences: Vec<Difference>,
) {
    let continues = |round: &Round| {
        let follows = |next: &Difference| {
            round
                .edits
                .get(&next.path)
                .is_none_or(|(last, _)| last.new.map(Node::shallow) == next.old.map(Node::shallow))
        };
        differences.iter().all(follows)
    };
    if differences.is_empty() {
        return;
    }
    if !rounds.last().is_some_and(continues) {
        rounds.push(Round { edits: BTreeMap::new(), start });
    }
    let Some(round) = rounds.last_mut() else { return };
    for difference in differences {
        let new = difference.new;
        let edit = round.edits.entry(difference.path.clone()).or_insert((difference, at));
        (edit.0.new, edit.1) = (new, at);
    }
}

impl Round {
    pub(super) fn net_changes(&self) -> impl Iterator<Item = &Difference> {
        let edits = self.edits.values().map(|(edit, _)| edit);
        edits.filter(|edit| edit.old.map(Node::shallow) != edit.new.map(Node::shallow))
    }

    pub(super) fn has_effect(&self) -> bool {
        self.net_changes().next().is_some()
    }
}

pub(super) struct TakeBack<'p, 'a> {
    planner: &'p mut Planner<'a>,
    choice: OnConflict,
    has_choice: bool,
    /// The files that stay away although the choice was to bring them back.
    shut_out: Vec<RelPath>,
    /// What conflict markers call the side that is brought in.
    label: &'static str,
    conflicts: Vec<Conflict>,
    /// Merged content, which is not readable from the store yet.
    merged: HashMap<Id, Vec<u8>>,
    follower: Follower,
}

/// A file to put back once the folders are in order, and where it stays if that fails.
struct Return {
    path: RelPath,
    node: Node,
    fallback: Option<RelPath>,
}

impl<'p, 'a> TakeBack<'p, 'a> {
    pub(super) fn new(
        planner: &'p mut Planner<'a>,
        choice: Option<OnConflict>,
        label: &'static str,
    ) -> Self {
        Self {
            planner,
            choice: choice.unwrap_or(OnConflict::Keep),
            has_choice: choice.is_some(),
            shut_out: Vec::new(),
            label,
            conflicts: Vec::new(),
            merged: HashMap::new(),
            follower: Follower::default(),
        }
    }

    /// Takes back the changes of `rounds` at or below `only`, latest first, and gives `plan` the conflicts.
    pub(super) fn run(
        mut self,
        rounds: Vec<Round>,
        only: &[RelPath],
        plan: &mut Plan,
    ) -> Result<()> {
        rounds.into_iter().rev().try_for_each(|round| self.round(round, only))?;
        let stays = |conflict: &&Conflict| {
            self.choice != OnConflict::Overwrite || conflict.kind == ConflictKind::NotCaptured
        };
        let declined = self.conflicts.iter().filter(stays).map(|conflict| &conflict.path);
        plan.exceptions.declined.extend(declined.chain(&self.shut_out).cloned());
        plan.conflicts.append(&mut self.conflicts);
        plan.conflicts.sort_by(|a, b| a.path.cmp(&b.path));
        plan.blocked = !self.has_choice && !plan.conflicts.is_empty();
        plan.warnings.extend(self.shut_out.iter().map(|path| {
            format!("{path} does not come back, since other files are in its way; move them, or use `backturn restore`")
        }));
        Ok(())
    }

    fn round(&mut self, round: Round, only: &[RelPath]) -> Result<()> {
        let mut model = Lookup::new(self.planner.objects, round.start);
        let time = |change: &FileChange| {
            round.edits.get(&change.path).map_or(Position::FIRST, |(_, at)| *at)
        };
        let changes = round
            .net_changes()
            .flat_map(|edit| FileChange::split(edit.clone(), Author::Unclear))
            .collect();
        let mut changes = renames::pair(self.planner.objects, changes)?;
        changes.retain(|change| change.path.passes(only) || change.source().passes(only));
        let (folders, mut files): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(FileChange::is_folder);

        // An edit under a file's later name goes back before one under its earlier name.
        files.sort_by_key(|change| std::cmp::Reverse(time(change)));
        let mut returns = Vec::new();
        for change in &files {
            returns.extend(self.file(change, time(change))?.map(|file| (file, time(change))));
        }
        for change in folders.iter().rev().filter(|change| change.old.is_none()) {
            let draft = &mut self.planner.draft;
            if matches!(draft.get(&change.path)?, Some(Node::Dir { .. }))
                && !draft.holds_anything(&change.path)?
            {
                draft.set(&change.path, None);
            }
        }
        folders.iter().try_for_each(|change| self.folder(change, time(change), &mut model))?;
        for (mut file, time) in returns {
            file.path = self.follower.place_to_return(self.planner, &file.path, time)?;
            self.put_back(file, &mut model)?;
        }
        Ok(())
    }

    fn conflict(&mut self, path: &RelPath, kind: ConflictKind) {
        self.conflicts.push(Conflict { path: path.clone(), kind, lines: Vec::new() });
    }

    /// What is at `path`, unless that is not known yet, or cannot be.
    fn current(&mut self, path: &RelPath) -> Result<Option<Option<Node>>> {
        let Some(Node::LeftOut(reason)) = self.planner.draft.get(path)? else {
            return self.planner.draft.get(path).map(Some);
        };
        if !self.planner.draft.want(path, reason, Pin::Forced) {
            self.conflict(path, ConflictKind::NotCaptured);
        }
        Ok(None)
    }

    fn file(&mut self, change: &FileChange, time: Position) -> Result<Option<Return>> {
        let back = |node| Some(Return { path: change.source().clone(), node, fallback: None });
        let Some(new) = change.new else { return Ok(change.old.and_then(back)) };
        let path = self.follower.file(self.planner, &change.path, time)?;
        let Some(current) = self.current(&path)? else { return Ok(None) };
        let current = current.filter(|node| node.folder().is_none());
        match (change.old, current) {
            (None, None) => {}
            (None, Some(current)) if same_content(current, new) => {
                self.planner.draft.set(&path, None)
            }
            (None, Some(current)) => {
                self.conflict(&path, ConflictKind::Edited);
                let settled = self.settle_whole(current, None)?;
                self.planner.draft.set(&path, settled);
            }
            (Some(old), None) => {
                // A mode is not worth a conflict, and a file that is back under its old name is done.
                let is_back = change.old_path.is_some()
                    && self
                        .planner
                        .draft
                        .get(change.source())?
                        .is_some_and(|node| same_content(node, old));
                if !is_back && (change.old_path.is_some() || !same_content(old, new)) {
                    self.conflict(&change.path, ConflictKind::Deleted);
                    return Ok(back(old).filter(|_| self.choice == OnConflict::Overwrite));
                }
            }
            (Some(old), Some(current)) => {
                let node = self.merge_nodes(&path, (old, new), current)?;
                // A name that the user has given it since is the user's change, and stays.
                if change.old_path.is_some() && path == change.path {
                    self.planner.draft.set(&path, None);
                    return Ok(Some(Return {
                        path: change.source().clone(),
                        node,
                        fallback: Some(path),
                    }));
                }
                self.planner.draft.set(&path, Some(node));
            }
        }
        Ok(None)
    }

    fn folder(
        &mut self,
        change: &FileChange,
        time: Position,
        model: &mut Lookup<'_>,
    ) -> Result<()> {
        let path = &match change.new {
            None => self.follower.place_to_return(self.planner, &change.path, time)?,
            Some(_) => change.path.clone(),
        };
        let draft = &mut self.planner.draft;
        match (change.old, change.new, draft.get(path)?) {
            (Some(old), None, None) if draft.make_way(path, model, false)?.is_none() => {
                draft.set(path, Some(old))
            }
            (Some(old), Some(new), Some(current @ Node::Dir { .. })) => {
                draft.set(path, Some(with_mode_taken_back(current, (old, new))))
            }
            _ => {}
        }
        Ok(())
    }

    fn put_back(
        &mut self,
        Return { path, node, fallback }: Return,
        model: &mut Lookup<'_>,
    ) -> Result<()> {
        let overwrite = self.choice == OnConflict::Overwrite;
        let placed = match self.current(&path)? {
            None => None,
            Some(Some(current)) if same_content(current, node) => Some(current),
            Some(Some(current)) => {
                self.conflict(&path, ConflictKind::Occupied);
                match current {
                    Node::Dir { .. }
                        if overwrite && !self.planner.draft.holds_anything(&path)? =>
                    {
                        Some(node)
                    }
                    Node::Dir { .. } => None,
                    _ if fallback.is_some() && !overwrite => None,
                    _ => self.settle_whole(current, Some(node))?,
                }
            }
            Some(None) => match self.planner.draft.make_way(&path, model, false)? {
                None => Some(node),
                Some(blocker) => {
                    self.conflict(&blocker, ConflictKind::Occupied);
                    (overwrite && self.planner.draft.make_way(&path, model, true)?.is_none())
                        .then_some(node)
                }
            },
        };
        self.shut_out.extend((overwrite && placed.is_none()).then(|| path.clone()));
        match (placed, fallback) {
            (Some(placed), _) => self.planner.draft.set(&path, Some(placed)),
            (None, Some(fallback)) => {
                // Its place was vacated in this round, but another file may have come back there.
                if self.planner.draft.get(&fallback)?.is_some()
                    || self.planner.draft.make_way(&fallback, model, false)?.is_some()
                {
                    return Err(super::in_the_way(
                        &path,
                        "a renamed file has nowhere to go back to",
                    ));
                }
                self.planner.draft.set(&fallback, Some(node));
            }
            (None, None) => {}
        }
        Ok(())
    }

    /// `current` without the change from `old` to `new`.
    fn merge_nodes(
        &mut self,
        path: &RelPath,
        (old, new): (Node, Node),
        current: Node,
    ) -> Result<Node> {
        let content = if same_content(old, new) || same_content(current, old) {
            current
        } else if same_content(current, new) {
            old
        } else if let Some((merged, lines)) =
            self.merge_lines([Some(new), Some(current), Some(old)], None)?
        {
            if !lines.is_empty() {
                self.conflicts.push(Conflict {
                    path: path.clone(),
                    kind: ConflictKind::Overlap,
                    lines,
                });
            }
            merged
        } else {
            self.conflict(path, ConflictKind::Unmergeable);
            if self.choice == OnConflict::Overwrite { old } else { current }
        };
        Ok(match (content, current) {
            (Node::File { id, .. }, Node::File { mode, .. }) => {
                with_mode_taken_back(Node::File { id, mode }, (old, new))
            }
            _ => content,
        })
    }

    /// Settles a conflict over a whole file, between keeping `current` and having `wanted`.
    fn settle_whole(&mut self, current: Node, wanted: Option<Node>) -> Result<Option<Node>> {
        Ok(match self.choice {
            OnConflict::Overwrite => wanted,
            // Against a base that neither side has, everything overlaps.
            OnConflict::Markers => Some(
                self.merge_lines([None, Some(current), wanted], Some(b"\x01"))?
                    .map_or(current, |(marked, _)| marked),
            ),
            OnConflict::Keep => Some(current),
        })
    }

    /// Merges the files `[base, ours, theirs]`, if they are text. Returns the lines that overlap too.
    fn merge_lines(
        &mut self,
        sides: [Option<Node>; 3],
        base: Option<&[u8]>,
    ) -> Result<Option<(Node, Vec<Range<usize>>)>> {
        let mut texts = Vec::new();
        for side in sides {
            texts.extend(match side {
                Some(Node::File { id, .. }) if self.merged.contains_key(&id) => {
                    self.merged.get(&id).cloned()
                }
                Some(Node::File { id, .. }) => {
                    self.planner.objects.read_up_to(id, LARGEST_MERGED)?
                }
                Some(_) => None,
                None => Some(Vec::new()),
            });
        }
        let ([stored_base, ours, theirs], Some(mode)) =
            (&texts[..], sides[1].and_then(|ours| ours.mode()))
        else {
            return Ok(None);
        };
        let Some(merged) =
            merge(base.unwrap_or(stored_base), ours, theirs, self.choice, ("now", self.label))
        else {
            return Ok(None);
        };
        // Storing a large file takes memory too.
        drop(texts);
        let id = self.planner.batch.add(Kind::Blob, &merged.content)?;
        self.merged.insert(id, merged.content);
        let lines = merged.conflicts.into_iter().map(|lines| lines.start + 1..lines.end + 1);
        Ok(Some((Node::File { id, mode }, lines.collect())))
    }
}

fn same_content(a: Node, b: Node) -> bool {
    a.blob() == b.blob() && std::mem::discriminant(&a) == std::mem::discriminant(&b)
}

/// Each permission bit that went from `old` to `new` goes back; the others stay as they are.
fn with_mode_taken_back(mut node: Node, (old, new): (Node, Node)) -> Node {
    if let (Node::File { mode, .. } | Node::Dir { mode, .. }, Some(old), Some(new)) =
        (&mut node, old.mode(), new.mode())
    {
        *mode = (*mode & !(old ^ new)) | (old & (old ^ new));
    }
    node
}
