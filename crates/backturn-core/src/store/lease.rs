//! Leases keep a prune away from objects that no checkpoint names, while a process needs them.
//!
//! A lease is a locked file that lists those objects, so it ends when its process dies.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
};

use backturn_sys as sys;
use serde::{Deserialize, Serialize};

use super::{Store, collect::entries, layout};
use crate::base::id::Id;

/// The objects that a lease keeps.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Leased {
    /// Each is kept with everything below it.
    pub trees: Vec<Id>,
    pub blobs: Vec<Id>,
}

/// Keeps its objects until it is dropped.
#[derive(Debug)]
pub(crate) struct Lease {
    path: PathBuf,
    file: File,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path); // The next prune removes a lease that is not locked.
    }
}

impl Store {
    /// Returns `None` if the lease cannot be written, as on a full disk. Work can go on without
    /// it: an object that a prune has taken is an error when read, never wrong content.
    pub(crate) fn lease(&self, objects: &Leased) -> Option<Lease> {
        let folder = self.file(layout::LEASES);
        sys::fs::create_private_dir(&folder).ok()?;
        let path = folder.join(format!("{:016x}", fastrand::u64(..)));
        let file = sys::fs::private_file().create_new(true).open(&path).ok()?;
        let mut lease = Lease { path, file };
        lease.file.write_all(&serde_json::to_vec(objects).ok()?).ok()?;
        // On Windows an exclusive lock would keep a prune from reading the list.
        lease.file.lock_shared().ok()?;
        Some(lease)
    }

    /// What the live leases keep. This also removes the leases of processes that have died.
    pub(crate) fn leased_objects(&self) -> Vec<Leased> {
        let mut live = Vec::new();
        for path in entries(&self.file(layout::LEASES)) {
            let Ok(file) = File::options().read(true).write(true).open(&path) else { continue };
            if file.try_lock().is_ok() {
                let _ = fs::remove_file(&path); // The next prune tries again.
            } else if let Ok(json) = fs::read(&path)
                && let Ok(leased) = serde_json::from_slice(&json)
            {
                live.push(leased);
            }
        }
        live
    }
}
