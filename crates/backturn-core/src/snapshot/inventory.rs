//! The inventory of a checkpoint: the data that it left out, by name, size and time.
//!
//! It holds no content. Comparing two shows what was deleted or overwritten in between, and so
//! cannot come back. What a tool can make again, such as dependencies, is not in it.

use std::collections::BTreeMap;

use gix_object::Kind;
use serde::{Deserialize, Serialize};

use super::Reason;
use crate::{
    base::{
        error::{Error, Result},
        id::Id,
        path::RelPath,
    },
    store::{Batch, Objects},
};

/// What is at a path that was left out. These types are part of the store format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Listed {
    /// A file or a symlink. Its time is in nanoseconds since 1970.
    File { size: u64, mtime: i64, inode: u64 },
    /// A folder whose entries are all listed, except for generated files.
    Folder,
    /// A folder that was not entered, such as `.git` or one past the limit on entries.
    UnlistedFolder,
    /// A dependency or cache folder inside a listed folder.
    GeneratedFolder,
}

impl Listed {
    /// Whether a file has been written to since it was listed as `earlier`. Some file systems
    /// number their inodes anew at each mount, so the inode does not count.
    pub(crate) fn was_written_since(self, earlier: Self) -> bool {
        match (earlier, self) {
            (
                Self::File { size, mtime, .. },
                Self::File { size: new_size, mtime: new_mtime, .. },
            ) => (size, mtime) != (new_size, new_mtime),
            (Self::File { .. }, _) | (_, Self::File { .. }) => true,
            _ => false,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Inventory(BTreeMap<RelPath, (Reason, Listed)>);

impl Inventory {
    pub(crate) fn insert(&mut self, path: RelPath, reason: Reason, listed: Listed) {
        self.0.insert(path, (reason, listed));
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn get(&self, path: &RelPath) -> Option<Listed> {
        self.0.get(path).map(|(_, listed)| *listed)
    }

    /// Each folder comes before what it holds.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&RelPath, Reason, Listed)> {
        self.0.iter().map(|(path, (reason, listed))| (path, *reason, *listed))
    }

    /// An empty inventory has the id of the empty blob, and needs no object.
    pub(crate) fn store(&self, batch: &Batch<'_>) -> Result<Id> {
        if self.0.is_empty() {
            return Ok(Id::EMPTY_BLOB);
        }
        let rows: Vec<_> = self.iter().collect();
        batch.add(Kind::Blob, &serde_json::to_vec(&rows).expect("plain data"))
    }

    pub(crate) fn read(objects: &Objects, id: Id) -> Result<Self> {
        if id == Id::EMPTY_BLOB {
            return Ok(Self::default());
        }
        let rows: Vec<(RelPath, Reason, Listed)> = serde_json::from_slice(&objects.read(id)?)
            .map_err(|cause| {
                Error::damaged(format!("the inventory {id} cannot be read ({cause})"))
            })?;
        Ok(Self(rows.into_iter().map(|(path, reason, listed)| (path, (reason, listed))).collect()))
    }
}
