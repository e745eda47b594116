//! Copies of outside files, held from just before an edit tool until its step ends.
//!
//! They are plain files and no git objects, so that nothing stays of a file that the tool did not
//! change after all.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read, Write},
    path::PathBuf,
};

use backturn_sys as sys;
use serde::{Deserialize, Serialize};

use super::entry::{Content, Entry};
use crate::{
    base::{
        error::{Doing, Result},
        fault,
        id::Id,
        path::RelPath,
    },
    history::Ledger,
    snapshot::{Node, Reason},
    store::{self, Batch, Store, layout},
};

/// What an outside path was before a tool ran.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Before {
    pub node: Option<Node>,
    pub version: Option<(u64, i64)>,
    /// The folders above it that did not exist.
    pub missing_folders: Vec<RelPath>,
}

/// The place for one step's copy of one path.
pub(super) struct HeldCopy {
    folder: PathBuf,
}

impl HeldCopy {
    pub(super) fn of(store: &Store, session: &str, turn: u32, step: u32, path: &RelPath) -> Self {
        let key = [format!("{session}\0{turn}\0{step}\0").as_bytes(), path.as_bytes()].concat();
        // Hashing only fails for a crafted collision, and each copy is checked when it is read.
        let name = Id::digest(&key).unwrap_or(Id::NULL);
        Self { folder: store.file(layout::OUTSIDE_COPIES).join(name.to_string()) }
    }

    fn content_file(&self) -> PathBuf {
        self.folder.join("content")
    }

    fn description_file(&self) -> PathBuf {
        self.folder.join("before.json")
    }

    /// Copies `entry`, in place of any earlier copy.
    pub(super) fn take(&self, path: &RelPath, entry: &Entry, size_limit: u64) -> Result<()> {
        store::remove(&self.folder)?;
        sys::fs::create_private_dir(&self.folder).doing("create", &self.folder)?;
        let size = entry.stamp.map_or(0, |stamp| stamp.size);
        let node = match &entry.content {
            Content::File(_) if size > size_limit => Some(Node::LeftOut(Reason::TooLarge)),
            Content::File(file) => {
                self.write(self.content_file(), &mut file.take(size))?;
                entry.node(None)?
            }
            Content::Link(target) => {
                self.write(self.content_file(), &mut &target[..])?;
                entry.node(None)?
            }
            _ => entry.node(None)?,
        };
        let exists = |folder: &RelPath| entry.folders.iter().any(|(found, _)| found == folder);
        let mut missing_folders = Vec::new();
        if node.is_none() {
            missing_folders.extend(path.ancestors().filter(|folder| !exists(folder)));
        }
        let before = Before { node, version: entry.version(), missing_folders };
        let json = serde_json::to_vec(&before).expect("plain data");
        self.write(self.description_file(), &mut &json[..])
    }

    fn write(&self, path: PathBuf, content: &mut impl Read) -> Result<()> {
        let mut write = || {
            fault::point("outside-copy")?;
            let mut file = sys::fs::private_file().create_new(true).open(&path)?;
            io::copy(content, &mut file)?;
            file.flush()
        };
        write().doing("write", &path)
    }

    /// Returns `None` if no copy was taken, or if it did not survive.
    pub(super) fn before(&self) -> Option<Before> {
        serde_json::from_slice(&fs::read(self.description_file()).ok()?).ok()
    }

    pub(super) fn read(&self) -> Option<Vec<u8>> {
        fs::read(self.content_file()).ok()
    }

    /// Stores the copy, which should have the content `id`. Returns false if it does not, as after
    /// a power cut.
    pub(super) fn store(&self, id: Id, batch: &Batch<'_>) -> Result<bool> {
        let open = || {
            let file = File::open(self.content_file()).ok()?;
            let size = file.metadata().ok()?.len();
            Some((file, size))
        };
        let Some((file, size)) = open() else { return Ok(false) };
        Ok(batch.add_file(&file, size, true)?.is_ok_and(|stored| stored == id))
    }
}

/// Deletes every copy but those of the open steps.
pub(crate) fn sweep_copies(store: &Store, ledger: &Ledger) -> Result<()> {
    keep_copies(store, ledger, |_| true)
}

/// Deletes the copies of everything at or below `path`, even if their steps are open.
pub(crate) fn drop_copies_of(store: &Store, ledger: &Ledger, path: &RelPath) -> Result<()> {
    keep_copies(store, ledger, |copied| !copied.is_within(path))
}

fn keep_copies(store: &Store, ledger: &Ledger, keeps: impl Fn(&RelPath) -> bool) -> Result<()> {
    let mut needed = HashSet::new();
    for (session, state) in ledger.sessions.at_work() {
        for open in &state.open_steps {
            for file in open.outside.iter().filter(|file| keeps(&file.path)) {
                needed
                    .insert(HeldCopy::of(store, session, open.turn, open.step, &file.path).folder);
            }
        }
    }
    let copies = fs::read_dir(store.file(layout::OUTSIDE_COPIES));
    for copy in copies.into_iter().flatten().flatten() {
        if !needed.contains(&copy.path()) {
            store::remove(&copy.path())?;
        }
    }
    Ok(())
}
