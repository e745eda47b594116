//! Turns as a series of patches, each of which applies on top of the one before.
//!
//! What others changed in between is merged away. Where a turn builds on such a change, the change
//! comes first, as a patch of its own.

use std::collections::HashMap;

use super::{ChangeKind, FileChange, between, patch::write_contents};
use crate::{
    base::{
        error::Result,
        id::Id,
        lines,
        merge::{OnConflict, merge},
        path::RelPath,
    },
    history::{Author, History, Position, Span, Turn},
    snapshot::{Lookup, Node},
    store::Objects,
};

/// One commit's worth of changes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Exported {
    /// The turn, or `None` for changes by others that the next turn builds on.
    pub turn: Option<u32>,
    /// The checkpoint at that turn's end.
    pub id: Id,
    /// When that was, in milliseconds since 1970.
    pub time: i64,
    /// The turn's prompt, or a line about the others' changes.
    pub message: String,
    /// The changes, in git's format.
    pub patch: Vec<u8>,
}

/// A file as the patches so far leave it.
#[derive(Clone, Default)]
struct Held {
    node: Option<Node>,
    content: Vec<u8>,
}

/// `turns` are in order, each with the positions of its two checkpoints. What is `reverted`
/// stays out: a span's changes to some paths, or with none to all.
pub(crate) fn export(
    history: &History,
    objects: &Objects,
    turns: &[(&Turn, (Position, Position))],
    reverted: &[(&Span, &[RelPath])],
) -> Result<Vec<Exported>> {
    let Some((_, (start, _))) = turns.first() else { return Ok(Vec::new()) };
    let mut base = Lookup::new(objects, history.snapshot(*start));
    let mut files: HashMap<RelPath, Held> = HashMap::new();
    let hold = |node: Option<Node>| -> Result<Held> {
        let node = node.filter(|node| node.blob().is_some());
        let content =
            node.and_then(|node| node.blob()).map_or(Ok(Vec::new()), |id| objects.read(id))?;
        Ok(Held { node, content })
    };
    let mut series = Vec::new();
    for &(turn, bounds) in turns {
        let span = turn.span(None);
        let (mut groundwork, mut patch) = (Vec::new(), Vec::new());
        let mut changes = between(history, objects, bounds, &[], Some(&span))?.files;
        let mut at_start = Lookup::new(objects, history.snapshot(bounds.0));
        for change in changes.iter_mut().filter(|change| change.ignored) {
            // To git, a file that has moved to an ignored path is deleted.
            if let Some(source) = &change.old_path
                && !at_start.is_ignored(source)?
            {
                let path = source.clone();
                *change = FileChange {
                    path,
                    old_path: None,
                    new: None,
                    ignored: false,
                    ..change.clone()
                };
            }
        }
        let stands = |change: &FileChange| {
            !reverted.iter().any(|(span, only)| {
                change.by.is_in(span) && (change.path.passes(only) || change.source().passes(only))
            })
        };
        for change in changes.into_iter().filter(|change| belongs(change, &span) && stands(change))
        {
            let (old, new) = (hold(change.old)?, hold(change.new)?);
            let mut held_at = |path: &RelPath| match files.remove(path) {
                Some(held) => Ok(held),
                // What the file held while git ignored it must not show as the lines removed.
                None if base.is_ignored(path)? => Ok(Held::default()),
                None => hold(base.get(path)?),
            };
            let held = held_at(change.source())?;
            if change.old_path.is_some() {
                append(
                    &mut groundwork,
                    &change,
                    (&change.path, &held_at(&change.path)?),
                    (&change.path, &Held::default()),
                );
                files.insert(change.source().clone(), Held::default());
            }
            let (from, to) = match rebase(&old, &new, &held)? {
                Some(rebased) => (held, rebased),
                None => {
                    append(
                        &mut groundwork,
                        &change,
                        (change.source(), &held),
                        (change.source(), &old),
                    );
                    (old, new)
                }
            };
            append(&mut patch, &change, (change.source(), &from), (&change.path, &to));
            files.insert(change.path, to);
        }
        let (id, time) = (
            history.checkpoint(bounds.1).map_or(Id::NULL, |end| end.id),
            history.record(bounds.1).time,
        );
        let others = format!("Changes by others that turn {} builds on", turn.number);
        let prompt = history.prompt(turn).read(objects)?;
        let both = [(None, others, groundwork), (Some(turn.number), prompt, patch)];
        series.extend(
            both.into_iter()
                .filter(|(.., patch)| !patch.is_empty())
                .map(|(turn, message, patch)| Exported { turn, id, time, message, patch }),
        );
    }
    Ok(series)
}

/// Git has no empty folders, and no modes but the executable bit.
fn belongs(change: &FileChange, span: &Span) -> bool {
    let invisible =
        change.kind() == ChangeKind::Mode && change.mode_change_unseen_by_git().is_some();
    (change.by.is_in(span) || change.by == Author::Unclear)
        && !change.ignored
        && !change.is_folder()
        && !invisible
}

/// Makes the change from `old` to `new` to `held` instead, if that is possible.
fn rebase(old: &Held, new: &Held, held: &Held) -> Result<Option<Held>> {
    let (
        Some(Node::File { mode: old_mode, .. }),
        Some(Node::File { mode: new_mode, .. }),
        Some(Node::File { mode, .. }),
    ) = (old.node, new.node, held.node)
    else {
        return Ok((held.node == old.node).then(|| new.clone()));
    };
    let content = if held.content == old.content {
        new.content.clone()
    } else {
        let text = [old, new, held].iter().all(|file| !lines::is_binary(&file.content));
        match merge(&old.content, &held.content, &new.content, OnConflict::Keep, ("", "")) {
            Some(merged) if text && merged.conflicts.is_empty() => merged.content,
            _ => return Ok(None),
        }
    };
    let (id, mode) = (
        Id::of(gix_object::Kind::Blob, &content)?,
        if old_mode == new_mode { mode } else { new_mode },
    );
    Ok(Some(Held { node: Some(Node::File { id, mode }), content }))
}

fn append(
    patch: &mut Vec<u8>,
    like: &FileChange,
    (source, from): (&RelPath, &Held),
    (path, to): (&RelPath, &Held),
) {
    let as_git_sees = |node: Option<Node>| match node {
        Some(Node::File { id, mode }) => {
            Some(Node::File { id, mode: if mode & 0o100 == 0 { 0o644 } else { 0o755 } })
        }
        other => other,
    };
    let (old, new) = (as_git_sees(from.node), as_git_sees(to.node));
    if old == new && source == path {
        return;
    }
    let old_path = (source != path).then(|| source.clone());
    let change = FileChange { path: path.clone(), old_path, old, new, ..like.clone() };
    write_contents(&change, (&from.content, &to.content), true, &mut |_, line| {
        patch.extend_from_slice(line);
        patch.push(b'\n');
    });
}
