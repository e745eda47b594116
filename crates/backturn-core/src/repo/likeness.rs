//! Telling by its files that a folder is the one that a store has served, where the file system's
//! own numbers prove nothing.

use std::path::Path;

use backturn_sys::dir::Dir;

use crate::{
    base::error::Result,
    history::Ledger,
    snapshot::{Node, Snapshot, compare},
    store::{Store, hash_file},
};

/// In a larger checkpoint, only a sample of this many files is compared.
const MOST_COMPARED: usize = 1000;
/// FAT rounds times up to even seconds.
const COARSEST_TICK_MS: i64 = 2000;

/// How the files of a store's last checkpoint compare with those in a folder.
#[derive(Debug, Default)]
pub(super) struct Likeness {
    compared: usize,
    /// They have the same content.
    equal: usize,
    /// They are equal, and were there when that checkpoint was taken. A later copy's were not.
    original: usize,
    /// They differ, and have not changed since that checkpoint, so it was not taken of them.
    contradicting: usize,
    /// Neither the checkpoint nor the folder has any file.
    pub are_both_empty: bool,
}

impl Likeness {
    /// A store that cannot be read is like no folder.
    pub(super) fn of(store_dir: &Path, root: &Path) -> Self {
        Self::measure(store_dir, root).unwrap_or_default()
    }

    fn measure(store_dir: &Path, root: &Path) -> Result<Self> {
        let store = Store::open(store_dir)?;
        let ledger = Ledger::load(&store)?;
        let mut likeness = Self::default();
        let (Some(last), Ok(root)) = (&ledger.last_checkpoint, Dir::open(root)) else {
            return Ok(likeness);
        };
        let taken = ledger.sessions.iter().map(|(_, session)| session.last_used).max().unwrap_or(0);
        let mut files = Vec::new();
        for held in compare(&store.objects, Snapshot::EMPTY, last.snapshot, &[])? {
            if let Some(Node::File { id, .. }) = held.new {
                files.push((held.path, id));
            }
        }
        if files.is_empty() {
            likeness.are_both_empty = root.list().is_ok_and(|entries| entries.is_empty());
            return Ok(likeness);
        }
        for (path, id) in files.iter().step_by(files.len().div_ceil(MOST_COMPARED)) {
            likeness.compared += 1;
            let opened = root.descend(&path.parent()).and_then(|dir| dir.open_file(path.name()));
            let Ok((file, stamp)) = opened else { continue };
            let is_equal = hash_file(&file, stamp.size)?.is_ok_and(|found| found == *id);
            let is_coarse = stamp.ctime % 1_000_000_000 == 0;
            let slack = if is_coarse { COARSEST_TICK_MS } else { 0 };
            let was_there = stamp.ctime / 1_000_000 <= taken + slack;
            likeness.equal += usize::from(is_equal);
            likeness.original += usize::from(is_equal && was_there);
            likeness.contradicting +=
                usize::from(!is_equal && stamp.ctime / 1_000_000 + slack < taken);
        }
        Ok(likeness)
    }

    /// Whether every file of the checkpoint is in the folder, unchanged.
    pub(super) fn is_exact(&self) -> bool {
        self.are_both_empty || (self.compared > 0 && self.equal == self.compared)
    }

    /// Whether the checkpoint was taken of these very files, though some may be edited since.
    pub(super) fn proves_same_folder(&self) -> bool {
        self.original * 2 > self.compared && self.contradicting == 0
    }
}
