//! Slow upkeep, which a front end runs off the agent's path.

use std::{collections::HashSet, time::Duration};

use super::{Reach, Workspace};
use crate::{
    error::Result,
    history::History,
    id::Id,
    scan::CACHE_FILE,
    store::{Lock, Store},
};

const TIDY_LOCK: &str = "tidy.lock";

impl Workspace {
    /// Whether [`Self::tidy`] has work to do that no process has taken on.
    pub fn needs_tidying(&self) -> bool {
        let is_unclaimed =
            |store: &Store| matches!(Lock::try_acquire(&store.file(TIDY_LOCK)), Ok(Some(_)));
        self.store.get().is_some_and(|store| {
            (store.has_borrowed_packs() || store.has_many_large_packs()) && is_unclaimed(store)
        })
    }

    /// Copies what the first checkpoint borrowed from the project's git, lets go of its packs,
    /// and merges large packs. It starts after `delay`, and recording can go on meanwhile.
    pub fn tidy(&self, delay: Duration) -> Result<()> {
        let store = self.store()?;
        let _only_one = Lock::acquire(&store.file(TIDY_LOCK), &self.env.progress)?;
        std::thread::sleep(delay);
        store.objects.refresh()?;
        let (mut needed, mut corrupt) = (HashSet::new(), HashSet::new());
        while store.has_borrowed_packs() {
            collect(store, &self.history()?, &mut needed)?;
            corrupt.extend(store.copy_borrowed(&needed, &self.env.progress)?);

            let mut writer = self.writer()?;
            let mut history = self.locked_history(&mut writer)?;
            collect(store, &history, &mut needed)?;
            if needed.difference(&corrupt).any(|&id| store.is_only_borrowed(id)) {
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
        store.merge_large_packs()
    }
}

fn collect(store: &Store, history: &History, needed: &mut HashSet<Id>) -> Result<()> {
    let mut checkpoints = history.records.iter().filter_map(|record| record.checkpoint.as_ref());
    checkpoints
        .try_for_each(|checkpoint| checkpoint.snapshot.collect_objects(&store.objects, needed))
}
