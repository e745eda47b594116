//! Changes to files outside the workspace.
//!
//! No snapshot holds these files, so nothing that is made from snapshots, such as a fork or an
//! export, can contain them. Each change is kept in the event of the step or operation that made it.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Author, Event, History, Position, Record, Span};
use crate::{
    base::{id::Id, path::RelPath},
    snapshot::{Difference, Node, Reason},
};

/// A file outside the workspace that an edit tool names, as it is before the tool runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutsideFile {
    /// Absolute, with the symlinks among its folders resolved.
    pub path: RelPath,
    /// Its size, and its ctime in nanoseconds, if it exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<(u64, i64)>,
    /// See [`OutsideChange::scratch`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scratch: bool,
}

/// How store format 2, which kept no content, noted a write outside the workspace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutsideWrite {
    pub path: RelPath,
    pub existed: bool,
    pub exists: bool,
}

/// What happened to one file or folder outside the workspace. This is part of the store format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutsideChange {
    /// Absolute, with the symlinks among its folders resolved.
    pub path: RelPath,
    pub old: Option<Node>,
    pub new: Option<Node>,
    /// The tool never reported that it ran, so someone else may have made the change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unclear: bool,
    /// The agent keeps the file for itself, as it does a plan, a memory or a throwaway script.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scratch: bool,
}

impl OutsideChange {
    pub(crate) fn new(path: RelPath, old: Option<Node>, new: Option<Node>) -> Self {
        Self { path, old, new, unclear: false, scratch: false }
    }

    /// Why the change cannot be taken back, if it cannot.
    pub(crate) fn loss(&self) -> Option<Reason> {
        self.old.or(self.new)?.left_out()
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self.old.or(self.new), Some(Node::Dir { .. }))
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = Id> + use<> {
        [self.old, self.new].into_iter().filter_map(|node| node?.blob())
    }

    /// Gives up each version whose blob `is_gone` accepts.
    pub(crate) fn leave_out(&mut self, reason: Reason, is_gone: impl Fn(Id) -> bool) {
        for node in [&mut self.old, &mut self.new].into_iter().flatten() {
            if node.blob().is_some_and(&is_gone) {
                *node = Node::LeftOut(reason);
            }
        }
    }

    pub(crate) fn difference(&self) -> Difference {
        Difference {
            path: self.path.clone(),
            old: self.old,
            new: self.new,
            // Such a file may hold secrets, as an ignored one may.
            ignored: true,
            data: false,
            on_the_way: false,
        }
    }
}

impl From<&OutsideWrite> for OutsideChange {
    fn from(write: &OutsideWrite) -> Self {
        let not_kept = Node::LeftOut(Reason::Outside);
        let old = write.existed.then_some(not_kept);
        Self::new(write.path.clone(), old, write.exists.then_some(not_kept))
    }
}

impl Record {
    /// The versions of outside files that the event holds. Those of a safety checkpoint are no
    /// changes: both of their sides are the same.
    pub(crate) fn outside(&self) -> &[OutsideChange] {
        match &self.event {
            Event::StepEnd { outside_changes, .. } => outside_changes,
            Event::Safety { outside } => outside,
            Event::Operation(operation) => &operation.outside,
            _ => &[],
        }
    }

    pub(crate) fn outside_mut(&mut self) -> Option<&mut Vec<OutsideChange>> {
        match &mut self.event {
            Event::StepEnd { outside_changes, .. } => Some(outside_changes),
            Event::Safety { outside } => Some(outside),
            Event::Operation(operation) => Some(&mut operation.outside),
            _ => None,
        }
    }

    pub(crate) fn outside_blobs(&self) -> impl Iterator<Item = Id> {
        self.outside().iter().flat_map(OutsideChange::blobs)
    }

    /// Marks as lost each version of an outside file whose blob `is_gone` accepts.
    pub(crate) fn lose_outside_blobs(&mut self, is_gone: impl Fn(Id) -> bool) {
        for change in self.outside_mut().into_iter().flatten() {
            change.leave_out(Reason::Lost, &is_gone);
        }
    }
}

/// A change outside the workspace, with its place in the history.
#[derive(Debug, Clone)]
pub(crate) struct OutsideEdit {
    pub change: OutsideChange,
    /// The first position of the checkpoint after it.
    pub at: Position,
    pub session: String,
    /// The turn in which it was made, unless an operation made it.
    pub turn: Option<u32>,
    pub by: Author,
}

/// What an outside path held at some moment, as far as the history knows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OutsideVersion {
    pub node: Option<Node>,
    pub seen: Seen,
}

/// When a version was seen. Outside files are only read around a change, not at every checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seen {
    /// At that moment, or earlier in the same turn.
    Then,
    /// Just before the next change.
    Later,
    /// In an earlier turn, and never since.
    Earlier,
}

impl History {
    /// The outside changes that the record at `position` holds.
    pub(crate) fn outside_edits_at(&self, position: Position) -> Vec<OutsideEdit> {
        let record = self.record(position);
        let mut changes = record.outside().to_vec();
        let (turn, author) = match &record.event {
            Event::StepEnd { turn, step, outside, .. } => {
                changes.extend(outside.iter().map(OutsideChange::from));
                let session = record.session.clone();
                (Some(*turn), Author::Agent { session, turn: *turn, step: Some(*step) })
            }
            Event::Operation(_) => (None, Author::Backturn),
            _ => return Vec::new(),
        };
        let mut edits = Vec::new();
        for change in changes {
            let at = self.first_with_same_checkpoint(position);
            let by = if change.unclear { Author::Unclear } else { author.clone() };
            edits.push(OutsideEdit { change, at, session: record.session.clone(), turn, by });
        }
        edits
    }

    fn first_with_same_checkpoint(&self, position: Position) -> Position {
        let checkpoint = self.checkpoint(position);
        checkpoint.and_then(|checkpoint| self.position_of(checkpoint.id)).unwrap_or(position)
    }

    /// The outside changes of a turn or a step, oldest first.
    pub(crate) fn outside_edits_in(&self, span: &Span) -> Vec<OutsideEdit> {
        let Some(turn) = self.turn(&span.session, span.turn) else { return Vec::new() };
        let steps = turn.steps.iter().filter(|step| span.step.is_none_or(|own| own == step.number));
        let mut ends: Vec<Position> = steps.filter_map(|step| step.end).collect();
        ends.sort_unstable();
        ends.into_iter().flat_map(|end| self.outside_edits_at(end)).collect()
    }

    /// The outside changes after the checkpoint at `from` and up to that at `to`, oldest first.
    pub(crate) fn outside_edits_between(&self, from: Position, to: Position) -> Vec<OutsideEdit> {
        let is_near = |&position: &Position| {
            position <= to || self.first_with_same_checkpoint(position) <= to
        };
        let marked = &self.index.marks.outside;
        let later = &marked[marked.partition_point(|&position| position < from)..];
        let positions = later.iter().copied().take_while(is_near);
        let edits = positions.flat_map(|position| self.outside_edits_at(position));
        edits.filter(|edit| from < edit.at).collect()
    }

    /// Every outside change, oldest first.
    pub(crate) fn outside_edits(&self) -> Vec<OutsideEdit> {
        let positions = self.index.marks.outside.iter();
        positions.flat_map(|&position| self.outside_edits_at(position)).collect()
    }

    /// The outside paths that an agent keeps for itself. A throwaway file is only recognized when
    /// it is created, so one mark counts for all of a path's changes.
    pub(crate) fn scratch_paths(&self) -> HashSet<&RelPath> {
        let records = self.records_at(&self.index.marks.outside);
        let changes = records.flat_map(|(_, record)| record.outside());
        changes.filter(|change| change.scratch).map(|change| &change.path).collect()
    }

    /// Whether `edits` have any effect on a file that is not the agent's own.
    pub(crate) fn changes_users_files(&self, edits: &[OutsideEdit]) -> bool {
        if edits.is_empty() {
            return false;
        }
        let scratch = self.scratch_paths();
        let is_users =
            |edit: &OutsideEdit| !edit.change.is_folder() && !scratch.contains(&edit.change.path);
        net_outside_edits(edits.iter().cloned()).iter().any(is_users)
    }

    /// The version of each outside path that is nearest to the checkpoint at `position`.
    pub(crate) fn outside_versions_at(
        &self,
        position: Position,
    ) -> BTreeMap<RelPath, OutsideVersion> {
        let moment = self.first_with_same_checkpoint(position);
        let mut versions: BTreeMap<RelPath, OutsideVersion> = BTreeMap::new();
        for edit in self.outside_edits() {
            let version = if edit.at <= moment {
                let turn = edit.turn.and_then(|number| self.turn(&edit.session, number));
                let is_same_turn =
                    turn.is_some_and(|turn| turn.end.is_none_or(|end| moment <= end));
                let seen =
                    if is_same_turn || edit.at == moment { Seen::Then } else { Seen::Earlier };
                OutsideVersion { node: edit.change.new, seen }
            } else if versions
                .get(&edit.change.path)
                .is_none_or(|known| known.seen == Seen::Earlier)
            {
                OutsideVersion { node: edit.change.old, seen: Seen::Later }
            } else {
                continue;
            };
            versions.insert(edit.change.path, version);
        }
        let same_checkpoint = self
            .positions_from(moment)
            .take_while(|&next| self.first_with_same_checkpoint(next) == moment);
        for next in same_checkpoint {
            if let Event::Safety { outside } = &self.record(next).event {
                for held in outside {
                    let version = OutsideVersion { node: held.new, seen: Seen::Then };
                    versions.insert(held.path.clone(), version);
                }
            }
        }
        versions
    }
}

/// One edit for each path, from its first version to its last and by its last author. A path that
/// ends as it began has none.
pub(crate) fn net_outside_edits(edits: impl IntoIterator<Item = OutsideEdit>) -> Vec<OutsideEdit> {
    let mut by_path: BTreeMap<RelPath, OutsideEdit> = BTreeMap::new();
    for mut edit in edits {
        if let Some(earlier) = by_path.get(&edit.change.path) {
            edit.change.old = earlier.change.old;
        }
        by_path.insert(edit.change.path.clone(), edit);
    }
    let has_effect =
        |edit: &OutsideEdit| edit.change.old != edit.change.new || edit.change.loss().is_some();
    by_path.into_values().filter(has_effect).collect()
}
