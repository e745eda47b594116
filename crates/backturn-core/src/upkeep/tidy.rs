//! Slow upkeep, which a front end runs off the agent's path.

use std::{collections::HashSet, sync::atomic::Ordering::Relaxed, time::Duration};

use super::{Upkeep, garbage::add_checkpoints, lock_upkeep, size_limit};
use crate::{
    base::{error::Result, id::Id},
    borrowed,
    history::History,
    repo::Notice,
    store::{Lock, ReachableObjects, Store, layout},
};

impl Upkeep<'_> {
    /// Whether [`Self::tidy`] has work to do that no process has taken on.
    pub(crate) fn needs_tidying(&self) -> bool {
        let is_unclaimed = |store: &Store| {
            matches!(Lock::try_acquire(&store.file(layout::UPKEEP_LOCK)), Ok(Some(_)))
        };
        self.repo.store_if_open().is_some_and(|store| {
            (store.has_borrowed_packs()
                || store.has_many_large_packs()
                || super::prune::is_due(store)
                || (self.repo.has_grown.load(Relaxed) && self.is_outgrown(store)))
                && is_unclaimed(store)
        })
    }

    fn is_outgrown(&self, store: &Store) -> bool {
        size_limit::is_outgrown(store, self.repo.settings.retention().size)
    }

    /// Verifies and copies what the first checkpoint borrowed from the project's git, lets go of
    /// its packs, merges large packs, prunes the stores that have not been for a day, and prunes
    /// this one if it has outgrown its limit.
    pub(crate) fn tidy(&self, delay: Duration) -> Result<()> {
        let store = self.repo.store()?;
        let only_one = lock_upkeep(store, &self.repo.env.progress)?;
        // This cannot wait: once the agent has changed a file, there is nothing to compare with.
        // After a failure it is tried again below.
        let _ = borrowed::verify_all(self.repo);
        if !self.is_outgrown(store) {
            std::thread::sleep(delay);
        }
        let prunes = super::prune::is_due(store);
        let tidied = self.return_borrowed_packs(store).and_then(|()| store.merge_large_packs());
        drop(only_one);
        let pruned = if prunes { self.prune_what_is_due() } else { Ok(()) };
        tidied.and(pruned).and(self.keep_within_size_limit(store))
    }

    /// The caller is the only one doing upkeep.
    pub(super) fn return_borrowed_packs(&self, store: &Store) -> Result<()> {
        borrowed::verify_all(self.repo)?;
        store.objects.refresh()?;
        let (mut needed, mut corrupt) = (ReachableObjects::default(), HashSet::new());
        let mut collect = |history: &History| -> Result<HashSet<Id>> {
            add_checkpoints(store, history, &mut needed);
            needed.require_complete()?;
            Ok(needed.listed.iter().map(|(id, _)| *id).collect())
        };
        while store.has_borrowed_packs() {
            corrupt.extend(
                store.copy_borrowed(
                    &collect(&self.repo.whole_history()?)?,
                    &self.repo.env.progress,
                )?,
            );

            let mut locked = self.repo.lock()?;
            let mut history = locked.whole_history()?;
            if collect(&history)?.difference(&corrupt).any(|&id| store.is_only_borrowed(id)) {
                continue;
            }
            if !corrupt.is_empty() {
                // Reading every file again stores those that still have the lost content.
                store.remove(layout::STAT_CACHE)?;
                locked.add_now(&mut history, &locked.usual_scope())?;
                locked.sync()?;
                let lost = corrupt.iter().filter(|&&id| store.is_only_borrowed(id)).count();
                if lost > 0 {
                    self.repo.notify(Notice::BorrowedBlobsCorrupt { count: lost });
                }
            }
            locked.store.drop_borrowed_packs()?;
        }
        Ok(())
    }
}
