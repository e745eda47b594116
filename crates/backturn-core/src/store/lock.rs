//! Locks on files, and the store as the one holder of its write lock sees it.

use std::{fs::File, io, ops::Deref, path::Path};

use backturn_sys::{self as sys, fs::Details};

use super::{Batch, Store, Sync, empty_folder, layout};
use crate::base::{
    error::{Doing, Result},
    progress::Progress,
};

/// An exclusive lock on a file. The kernel releases it when its holder dies.
#[derive(Debug)]
pub(crate) struct Lock {
    _file: File,
}

impl Lock {
    /// Waits for the lock. A lock file is only deleted with its whole store, so all who open the
    /// path contend for the same file.
    pub(crate) fn acquire(path: &Path, progress: &Progress) -> Result<Self> {
        let file = sys::fs::private_file().open(path).doing("open", path)?;
        let _task = progress.begin("Waiting for another backturn", None);
        loop {
            match file.lock() {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                locked => break locked.doing("lock", path)?,
            }
        }
        // The store may have moved to another file system during the wait.
        let is_unlinked = Details::of(&file).is_ok_and(|found| found.links == 0);
        if is_unlinked { Self::acquire(path, progress) } else { Ok(Self { _file: file }) }
    }

    /// Returns `None` if another process holds the lock.
    pub(crate) fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let file = sys::fs::private_file().open(path).doing("open", path)?;
        Ok(file.try_lock().is_ok().then_some(Self { _file: file }))
    }
}

/// A store whose write lock this process holds. Only this type can add objects, move refs or
/// replace the store's files.
#[derive(Debug)]
pub(crate) struct LockedStore<'a> {
    store: &'a Store,
    _lock: Lock,
}

impl Deref for LockedStore<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        self.store
    }
}

impl Store {
    /// Waits for the write lock, and clears away what a dead writer left.
    pub(crate) fn lock(&self, progress: &Progress) -> Result<LockedStore<'_>> {
        let lock = Lock::acquire(&self.file(layout::WRITE_LOCK), progress)?;
        empty_folder(&self.file(layout::TMP))?;
        self.objects.refresh()?;
        self.objects.sweep();
        Ok(LockedStore { store: self, _lock: lock })
    }
}

impl<'a> LockedStore<'a> {
    /// The same store, for reading while the lock's holder is borrowed.
    pub(crate) fn for_reading(&self) -> &'a Store {
        self.store
    }

    /// Starts a set of new objects.
    pub(crate) fn batch(&self) -> Batch<'a> {
        Batch::new(&self.store.objects, self.file(layout::TMP))
    }

    /// Replaces a file in one step.
    pub(crate) fn replace(&self, path: &Path, bytes: &[u8], sync: Sync) -> Result<()> {
        self.store.write_atomically(path, bytes, sync)
    }
}
