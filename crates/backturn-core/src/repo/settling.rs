//! Settling the sets that were saved before steps which may delete.

use std::sync::atomic::Ordering::Relaxed;

use super::{Locked, Notice};
use crate::{
    history::Ledger,
    saved::{self, Deleter},
};

/// Whoever deletes this much may want the space, and should hear that the store now takes it.
const SIZE_WORTH_A_NOTICE: u64 = 100 << 20;

impl Locked<'_> {
    /// Drops the links to the survivors of each step that has ended.
    pub(crate) fn settle_ended_steps(&self) {
        self.settle(false);
    }

    /// Also takes note of what the steps that still run have deleted so far.
    pub(super) fn settle_all_steps(&self) {
        self.settle(true);
    }

    fn settle(&self, includes_running: bool) {
        for set in saved::watched_sets(&self.store) {
            let has_ended = set.by.as_ref().is_none_or(|by| !self.may_still_delete(by));
            if !has_ended && !includes_running {
                continue;
            }
            match (saved::settle(&self.store, self.repo.root(), &set, has_ended), &set.by) {
                (Ok(deleted), Some(by)) if !includes_running => {
                    self.repo.has_grown.fetch_or(!deleted.is_empty(), Relaxed);
                    let paths = saved::summarize(deleted.iter().map(|entry| (by, entry)));
                    if paths.iter().map(|path| path.bytes).sum::<u64>() >= SIZE_WORTH_A_NOTICE {
                        self.repo.notify(Notice::DeletedDataSaved { turn: by.turn, paths });
                    }
                }
                (Ok(_), _) => {}
                // All links stay, and the next checkpoint tries again.
                (Err(cause), _) => log::debug!("cannot settle {}: {cause}", set.folder.name),
            }
        }
    }

    fn may_still_delete(&self, by: &Deleter) -> bool {
        let Ledger { sessions, .. } = &self.ledger;
        let Some(state) = sessions.get(&by.session).filter(|state| !state.has_died(&self.store))
        else {
            return false;
        };
        let open_turn = state.open.as_ref().filter(|_| state.turns == by.turn);
        match by.step {
            None => open_turn.is_some(),
            // A command that is left running in the background is watched until its turn ends.
            Some(step) => {
                state.open_steps.iter().any(|open| open.turn == by.turn && open.step == step)
                    || open_turn.is_some_and(|open| open.background)
            }
        }
    }
}
