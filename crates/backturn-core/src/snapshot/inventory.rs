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

/// A file that was left out at one path, and is captured at another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Move {
    pub from: RelPath,
    pub to: RelPath,
    pub version: Listed,
}

/// How an inventory with moves is stored. One without is just the list of its entries.
#[derive(Serialize, Deserialize)]
struct WithMoves<Entries, Moves> {
    entries: Entries,
    moves: Moves,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Inventory {
    entries: BTreeMap<RelPath, (Reason, Listed)>,
    /// The files of the previous checkpoint's inventory that this checkpoint holds.
    pub moves: Vec<Move>,
}

impl Inventory {
    pub(crate) fn insert(&mut self, path: RelPath, reason: Reason, listed: Listed) {
        self.entries.insert(path, (reason, listed));
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn get(&self, path: &RelPath) -> Option<Listed> {
        self.entries.get(path).map(|(_, listed)| *listed)
    }

    /// Each folder comes before what it holds.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&RelPath, Reason, Listed)> {
        self.entries.iter().map(|(path, (reason, listed))| (path, *reason, *listed))
    }

    /// The content of its blob, which is empty for an empty inventory.
    fn to_bytes(&self) -> Vec<u8> {
        let entries: Vec<_> = self.iter().collect();
        let json = if !self.moves.is_empty() {
            serde_json::to_vec(&WithMoves { entries, moves: &self.moves })
        } else if !entries.is_empty() {
            serde_json::to_vec(&entries)
        } else {
            Ok(Vec::new())
        };
        json.expect("plain data")
    }

    /// An empty inventory has the id of the empty blob, and needs no object.
    pub(crate) fn store(&self, batch: &Batch<'_>) -> Result<Id> {
        let bytes = self.to_bytes();
        if bytes.is_empty() { Ok(Id::EMPTY_BLOB) } else { batch.add(Kind::Blob, &bytes) }
    }

    pub(crate) fn read(objects: &Objects, id: Id) -> Result<Self> {
        if id == Id::EMPTY_BLOB {
            return Ok(Self::default());
        }
        Self::parse(id, &objects.read(id)?)
    }

    /// Only the moves of the inventory `id`. Most have none, and are not parsed.
    pub(crate) fn read_moves(objects: &Objects, id: Id) -> Result<Vec<Move>> {
        let bytes = objects.read(id)?;
        if has_moves(&bytes) { Ok(Self::parse(id, &bytes)?.moves) } else { Ok(Vec::new()) }
    }

    fn parse(id: Id, bytes: &[u8]) -> Result<Self> {
        type Entries = Vec<(RelPath, Reason, Listed)>;
        let parsed: serde_json::Result<WithMoves<Entries, Vec<Move>>> = if has_moves(bytes) {
            serde_json::from_slice(bytes)
        } else {
            serde_json::from_slice(bytes).map(|entries| WithMoves { entries, moves: Vec::new() })
        };
        let WithMoves { entries, moves } = parsed.map_err(|cause| {
            Error::damaged(format!("the inventory {id} cannot be read ({cause})"))
        })?;
        let entries = entries.into_iter().map(|(path, reason, listed)| (path, (reason, listed)));
        Ok(Self { entries: entries.collect(), moves })
    }
}

fn has_moves(blob: &[u8]) -> bool {
    blob.starts_with(b"{")
}
