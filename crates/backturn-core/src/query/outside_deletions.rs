//! The files that edit tools have deleted outside the workspace, for the list of `recover`.

use super::{Deletion, Query};
use crate::{
    base::error::Result,
    diff::outside::losses,
    history::{Author, History},
};

impl Query<'_> {
    /// The outside files that are still missing, apart from those that an agent kept for itself.
    pub(crate) fn outside_deletions(&self) -> Result<Vec<Deletion>> {
        // They come back by a plan of this workspace, which needs its folder.
        if self.repo.is_missing() {
            return Ok(Vec::new());
        }
        self.repo.with_history(|history| Ok(self.outside_deletions_in(history)))
    }

    fn outside_deletions_in(&self, history: &History) -> Vec<Deletion> {
        let scratch = history.scratch_paths();
        let mut deletions = Vec::new();
        for (path, found) in history.outside_deletions() {
            if scratch.contains(&path) || self.repo.has_entry_at(&path) {
                continue;
            }
            let lost = losses(std::slice::from_ref(&found.edit));
            let turn = match &found.edit.by {
                Author::Agent { session, turn, .. } => history.turn(session, *turn),
                _ => None,
            };
            deletions.push(Deletion {
                workspace: self.repo.root().to_owned(),
                path,
                is_folder: false,
                files: usize::from(lost.is_empty()),
                is_recoverable: lost.is_empty(),
                lost,
                checkpoint: found.checkpoint,
                last_seen: history.record(found.before).time,
                time: Some(history.record(found.edit.at).time),
                prompt: turn.map(|turn| history.prompt(turn).text.clone()),
                command: None,
                by: found.edit.by,
            });
        }
        deletions
    }
}
