//! Adding the changes outside the workspace to a diff.
//!
//! Only the log and the calls that show a diff do this. Exports, forks and bisects compare
//! snapshots, and so never see these files.

use super::{ChangeKind, Diff, FileChange, LostPath};
use crate::{
    base::path::RelPath,
    history::{History, OutsideEdit, Position, net_outside_edits},
    snapshot::LeftOut,
};

/// The paths that `edits` have changed, and of which the version from before them is not held.
pub(crate) fn losses(edits: &[OutsideEdit]) -> Vec<LostPath> {
    let mut lost = Vec::new();
    for OutsideEdit { change, .. } in net_outside_edits(edits.iter().cloned()) {
        let Some(reason) = change.loss() else { continue };
        let kind = match (change.old, change.new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        lost.push(LostPath { path: change.path, reason, kind });
    }
    lost
}

impl Diff {
    /// Adds what changed outside the workspace between two checkpoints, in either order.
    pub(crate) fn add_outside_between(
        &mut self,
        history: &History,
        from: Position,
        to: Position,
        filter: &[RelPath],
    ) {
        let mut edits = history.outside_edits_between(from.min(to), from.max(to));
        edits.retain(|edit| edit.change.path.passes(filter));
        if from < to {
            self.lost.extend(losses(&edits));
        } else {
            edits.reverse();
            for OutsideEdit { change, .. } in &mut edits {
                std::mem::swap(&mut change.old, &mut change.new);
            }
        }
        self.add_outside(edits, filter);
    }

    /// Adds the files that `edits` change at or below `filter`, after those of the workspace.
    /// Their losses must be listed already.
    pub(crate) fn add_outside(&mut self, edits: Vec<OutsideEdit>, filter: &[RelPath]) {
        for OutsideEdit { change, by, .. } in net_outside_edits(edits) {
            // A folder only ever comes and goes with a file.
            if change.is_folder() || !change.path.passes(filter) {
                continue;
            }
            match [change.old, change.new].into_iter().find_map(|node| node?.left_out()) {
                None => self.files.extend(FileChange::split(change.difference(), by)),
                Some(_) if self.lost.iter().any(|lost| lost.path == change.path) => {}
                Some(reason) => self.uncompared.push(LeftOut { reason, path: change.path }),
            }
        }
    }
}
