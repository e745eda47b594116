//! Telling a command that is still running from one that was killed, by a lock that it holds.

use std::{fs::File, path::PathBuf};

use backturn_sys as sys;

use crate::{
    base::error::{Doing, Result},
    store::{Store, layout},
};

/// Alive until it is dropped or its process dies.
#[derive(Debug)]
pub(crate) struct Runner {
    pub name: String,
    path: PathBuf,
    _file: File,
}

impl Runner {
    pub(crate) fn start(store: &Store) -> Result<Self> {
        let (folder, name) = (store.file(layout::RUNNING), format!("{:016x}", fastrand::u64(..)));
        let path = folder.join(&name);
        let start = || {
            sys::fs::create_private_dir(&folder)?;
            let file = sys::fs::private_file().open(&path)?;
            file.lock()?;
            Ok(file)
        };
        Ok(Self { _file: start().doing("lock", &path)?, name, path })
    }

    /// Whether any command or bisect is running in the store's workspace.
    pub(crate) fn is_any_alive(store: &Store) -> bool {
        let mut entries =
            std::fs::read_dir(store.file(layout::RUNNING)).into_iter().flatten().flatten();
        entries.any(|entry| Self::is_alive(store, &entry.file_name().to_string_lossy()))
    }

    pub(crate) fn is_alive(store: &Store, name: &str) -> bool {
        let path = store.file(layout::RUNNING).join(name);
        let Ok(file) = File::open(&path) else { return false };
        let dead = file.try_lock_shared().is_ok();
        if dead {
            let _ = std::fs::remove_file(path); // A missing file means the same.
        }
        !dead
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path); // An unlocked file means the same.
    }
}
