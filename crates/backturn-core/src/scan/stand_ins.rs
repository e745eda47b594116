//! Files that stand in for what their disk cannot hold: a mode that it refuses, or a symlink.
//!
//! Checkpoints carry the stored value forward for such a file, so that the disk's lack never shows
//! as a change, and is never exported as one.

use std::{collections::BTreeMap, fs};

use backturn_sys::stamp::{FileKind, Stamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{error::Result, id::Id, path::RelPath},
    git::Index,
    snapshot::Node,
    store::{LockedStore, Store, Sync, layout},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StandIn {
    /// While the file has the mode `on_disk`, checkpoints give it the mode `stored`.
    Mode { on_disk: u32, stored: u32 },
    /// While the file holds this blob, which is a link's target, checkpoints take it for that link.
    Link(Id),
}

impl StandIn {
    /// Compares the `node` that was to be written with the stamp of what the disk has made of it.
    pub(crate) fn between(node: Node, written: &Stamp) -> Option<Self> {
        let on_disk = written.permissions();
        match node {
            Node::Link { id } if written.kind() == FileKind::File => Some(Self::Link(id)),
            Node::File { mode, .. } if mode != on_disk => {
                Some(Self::Mode { on_disk, stored: mode })
            }
            _ => None,
        }
    }

    /// What a checkpoint holds for the file that was `found` on the disk.
    pub(crate) fn applied_to(self, found: Node) -> Node {
        match (self, found) {
            (Self::Mode { on_disk, stored }, Node::File { id, mode }) if mode == on_disk => {
                Node::File { id, mode: stored }
            }
            (Self::Link(target), Node::File { id, .. }) if id == target => Node::Link { id },
            _ => found,
        }
    }
}

/// The stand-ins of a workspace. On most disks there are none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct StandIns(BTreeMap<RelPath, StandIn>);

impl StandIns {
    /// Without a list that can be read, checkpoints hold the files as the disk has them.
    pub(crate) fn load(store: &Store) -> Self {
        let json = fs::read(store.file(layout::STAND_INS)).unwrap_or_default();
        let list: Vec<(RelPath, StandIn)> = serde_json::from_slice(&json).unwrap_or_default();
        Self(list.into_iter().collect())
    }

    /// What git remembers of a clone on a system that has no modes.
    pub(super) fn from_index(index: &Index) -> Self {
        let program = StandIn::Mode { on_disk: 0o644, stored: 0o755 };
        let programs = index.programs().map(|path| (RelPath::from_bytes(path), program));
        let links = index.links().map(|(path, id)| (RelPath::from_bytes(path), StandIn::Link(id)));
        Self(programs.chain(links).collect())
    }

    pub(crate) fn save(&self, store: &LockedStore<'_>) -> Result<()> {
        let json = serde_json::to_vec(&Vec::from_iter(&self.0)).expect("plain data");
        store.replace(&store.file(layout::STAND_INS), &json, Sync::Wait)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, path: &RelPath) -> Option<StandIn> {
        self.0.get(path).copied()
    }

    /// Returns whether that is a change.
    pub(crate) fn set(&mut self, path: &RelPath, stand_in: Option<StandIn>) -> bool {
        let old = match stand_in {
            Some(stand_in) => self.0.insert(path.clone(), stand_in),
            None => self.0.remove(path),
        };
        old != stand_in
    }
}
