//! Planning the recovery of a file that an edit tool deleted outside the workspace.

use std::collections::BTreeMap;

use super::{Plan, Planner, skipped::Cause};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
    },
    diff::outside::losses,
    history::{Effect, History, OutsideEdit, Position},
};

/// The last recorded deletion of one outside file.
pub(crate) struct OutsideDeletion {
    pub edit: OutsideEdit,
    /// The position of the last checkpoint before it.
    pub before: Position,
    /// That checkpoint.
    pub checkpoint: Id,
}

impl History {
    /// The outside files that some session has deleted, by path. They may have been made again.
    pub(crate) fn outside_deletions(&self) -> BTreeMap<RelPath, OutsideDeletion> {
        let mut deletions = BTreeMap::new();
        for edit in self.outside_edits() {
            if edit.change.old.is_none() || edit.change.new.is_some() || edit.change.is_folder() {
                continue;
            }
            let Some(segment) = self.segments_between(Position::FIRST, edit.at).last() else {
                continue;
            };
            let before = segment.from;
            let checkpoint = self.checkpoint(before).expect("a segment ends at checkpoints").id;
            deletions
                .insert(edit.change.path.clone(), OutsideDeletion { edit, before, checkpoint });
        }
        deletions
    }
}

impl Planner<'_> {
    /// Plans to bring back the outside file at `path` as it was when it was last deleted.
    pub(crate) fn recover_outside(&mut self, path: &RelPath) -> Result<Plan> {
        let Some(deletion) = self.history.outside_deletions().remove(path) else {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("no edit tool has deleted {path}"),
            )
            .with_hint("`backturn recover` lists what was deleted."));
        };
        let mut plan = Plan::new(
            format!("recovery of {path}, from {}", self.history.describe(deletion.before)),
            Effect::Recover { from: deletion.checkpoint, path: path.clone() },
        );
        if !self.draft.can_see_outside([path]) {
            return Ok(plan);
        }
        let deleted = deletion.edit.change.old;
        match self.draft.get(path)? {
            None if deletion.edit.change.loss().is_some() => plan.lost = losses(&[deletion.edit]),
            None => self.put_outside(path, deleted, &mut plan)?,
            Some(present)
                if present.blob().is_some()
                    && present.blob() == deleted.and_then(|node| node.blob()) => {}
            Some(_) => plan.skip(std::slice::from_ref(path), Cause::InTheWay(path.clone())),
        }
        Ok(plan)
    }
}
