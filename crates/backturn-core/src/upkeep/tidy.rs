//! Slow upkeep, which a front end runs off the agent's path.

use std::{collections::HashSet, time::Duration};

use super::{UPKEEP_LOCK, garbage::add_checkpoints, take_on};
use crate::{
    base::{error::Result, id::Id},
    history::History,
    scan::CACHE_FILE,
    snapshot::Needed,
    store::{Lock, Store},
    workspace::{Reach, Workspace},
};

impl Workspace {
    /// Whether [`Self::tidy`] has work to do that no process has taken on.
    pub fn needs_tidying(&self) -> bool {
        let is_unclaimed =
            |store: &Store| matches!(Lock::try_acquire(&store.file(UPKEEP_LOCK)), Ok(Some(_)));
        self.store_if_open().is_some_and(|store| {
            (store.has_borrowed_packs()
                || store.has_many_large_packs()
                || super::prune::is_due(store))
                && is_unclaimed(store)
        })
    }

    /// Verifies and copies what the first checkpoint borrowed from the project's git, lets go of
    /// its packs, merges large packs, and prunes the stores that have not been for a day. All but
    /// the verifying starts after `delay`, and recording can go on meanwhile.
    pub fn tidy(&self, delay: Duration) -> Result<()> {
        let store = self.store()?;
        let only_one = take_on(store, &self.env.progress)?;
        // This cannot wait: once the agent has changed a file, there is nothing to compare with.
        // After a failure it is tried again below.
        let _ = self.verify_borrowed_blobs();
        std::thread::sleep(delay);
        let prunes = super::prune::is_due(store);
        let tidied = self.return_borrowed_packs(store).and_then(|()| store.merge_large_packs());
        drop(only_one);
        if prunes { tidied.and(self.prune_what_is_due()) } else { tidied }
    }

    /// The caller is the only one doing upkeep.
    pub(super) fn return_borrowed_packs(&self, store: &Store) -> Result<()> {
        self.verify_borrowed_blobs()?;
        store.objects.refresh()?;
        let (mut needed, mut corrupt) = (Needed::default(), HashSet::new());
        let mut collect = |history: &History| -> Result<HashSet<Id>> {
            add_checkpoints(store, history, &mut needed);
            needed.require_complete()?;
            Ok(needed.listed.iter().map(|(id, _)| *id).collect())
        };
        while store.has_borrowed_packs() {
            corrupt.extend(store.copy_borrowed(&collect(&self.history()?)?, &self.env.progress)?);

            let mut writer = self.writer()?;
            let mut history = self.locked_history(&mut writer)?;
            if collect(&history)?.difference(&corrupt).any(|&id| store.is_only_borrowed(id)) {
                continue;
            }
            if !corrupt.is_empty() {
                // Reading every file again stores those that still have the lost content.
                store.remove(CACHE_FILE)?;
                self.add_now(&writer, &mut history, &Reach::usual(&writer))?;
                writer.sync()?;
                let lost = corrupt.iter().filter(|&&id| store.is_only_borrowed(id)).count();
                if lost > 0 {
                    self.notice(format!("{lost} files were corrupt in the project's git, and are missing from the first checkpoint"));
                }
            }
            store.drop_borrowed_packs()?;
        }
        Ok(())
    }
}
