//! The folders that were read last. A plan or a diff goes down the same few paths many times.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::base::entry::{Entry, Snapshot};

/// About 2 MB, and enough for both sides of a turn that changed some dozens of folders.
const MOST_ENTRIES: usize = 20_000;

/// A snapshot is named by its content, so nothing here ever goes out of date.
#[derive(Default)]
pub(crate) struct RecentFolders(Mutex<Folders>);

#[derive(Default)]
struct Folders {
    by_snapshot: HashMap<Snapshot, Arc<[Entry]>>,
    entries: usize,
}

impl RecentFolders {
    pub(crate) fn get(&self, folder: Snapshot) -> Option<Arc<[Entry]>> {
        self.folders().by_snapshot.get(&folder).cloned()
    }

    /// Once it is full, it starts afresh.
    pub(crate) fn add(&self, folder: Snapshot, entries: &Arc<[Entry]>) {
        let mut folders = self.folders();
        let is_full = folders.entries >= MOST_ENTRIES;
        let dropped = is_full.then(|| std::mem::take(&mut *folders));
        folders.entries += entries.len();
        folders.by_snapshot.insert(folder, Arc::clone(entries));
        // Other threads need not wait while the old ones are freed.
        drop(folders);
        drop(dropped);
    }

    fn folders(&self) -> MutexGuard<'_, Folders> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
