//! A folder, as backturn tells it from others.

use std::{fs, io::Write, path::Path};

use backturn_sys::{self as sys, path::RealPath};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        error::{Doing, Result},
        path::RelPath,
    },
    store::{Store, layout},
};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Folder {
    /// The absolute path. It is a `RelPath` since that type keeps any bytes through JSON.
    pub(super) path: RelPath,
    /// The folder's inode with its time of birth, or with its device where there is no such time.
    pub(super) identity: String,
}

impl Folder {
    pub(crate) fn at(path: &Path) -> Result<Self> {
        let identity = sys::identity::of(path).doing("open", path)?;
        Ok(Self { path: RelPath::from_path(path), identity })
    }

    /// The folder at `path`, unless there is none or the way to it leads through a symlink.
    pub(super) fn exactly_at(path: &Path) -> Option<Self> {
        let is_folder = path.is_dir() && path.real_path().is_ok_and(|real| real == path);
        if is_folder { Self::at(path).ok() } else { None }
    }

    pub(crate) fn path(&self) -> &Path {
        sys::path::from_bytes(self.path.as_bytes())
    }

    /// What a checkpoint remembers of the folder. Where the system may give a deleted folder's
    /// identity to a new one, the path is part of the fingerprint.
    pub(crate) fn fingerprint(&self) -> u32 {
        let path =
            if sys::identity::is_unique(&self.identity) { b"" } else { self.path.as_bytes() };
        crc32fast::hash(&[self.identity.as_bytes(), path].concat())
    }

    /// Whether the two are certainly one folder, under whatever paths.
    pub(super) fn is_same_folder_as(&self, other: &Self) -> bool {
        self.identity == other.identity && sys::identity::is_unique(&self.identity)
    }

    /// Whether the two differ at most by their device, on a file system without times of birth.
    pub(super) fn may_be_remount_of(&self, other: &Self) -> bool {
        let inode = sys::identity::inode_of_reusable(&self.identity);
        inode.is_some() && inode == sys::identity::inode_of_reusable(&other.identity)
    }

    pub(super) fn is_still_there(&self) -> bool {
        Self::at(self.path()).is_ok_and(|now| now == *self)
    }

    /// The same folder under another name, if it is beside its old one.
    pub(super) fn find_among_siblings(&self) -> Option<Self> {
        let siblings = fs::read_dir(self.path().parent()?).ok()?.flatten().take(10_000);
        let folders = siblings.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut folders = folders.filter_map(|entry| Self::at(&entry.path()).ok());
        folders.find(|other| other.is_same_folder_as(self))
    }
}

/// The folder that the store in `store_dir` last served.
pub(super) fn read_owner(store_dir: &Path) -> Option<Folder> {
    serde_json::from_slice(&fs::read(layout::path(store_dir, layout::OWNER)).ok()?).ok()
}

pub(super) fn write_owner(store: &Store, folder: &Folder) -> Result<()> {
    write_note(store, layout::OWNER, folder)
}

/// A folder whose fingerprint has changed although it is the same folder.
#[derive(Serialize, Deserialize)]
struct Alias {
    now: u32,
    /// The fingerprint that its checkpoints have, and keep.
    recorded: u32,
}

/// What the checkpoints of `store` remember of `folder`.
pub(super) fn recorded_fingerprint(store: &Store, folder: &Folder) -> u32 {
    let json = fs::read(store.file(layout::FOLDER_ALIAS)).ok();
    match json.and_then(|json| serde_json::from_slice::<Alias>(&json).ok()) {
        Some(alias) if alias.now == folder.fingerprint() => alias.recorded,
        _ => folder.fingerprint(),
    }
}

/// Notes that `folder` is the one that `store` knows as `earlier`.
pub(super) fn write_alias(store: &Store, earlier: &Folder, folder: &Folder) -> Result<()> {
    let alias = Alias { now: folder.fingerprint(), recorded: recorded_fingerprint(store, earlier) };
    write_note(store, layout::FOLDER_ALIAS, &alias)
}

/// The store's own temporary folder belongs to its writer, whose lock is not held here.
fn write_note(store: &Store, name: &str, note: &impl Serialize) -> Result<()> {
    let path = store.file(name);
    let write = || {
        let temporary = path.with_extension("new");
        let mut file = sys::fs::private_file().truncate(true).open(&temporary)?;
        file.write_all(&serde_json::to_vec(note)?)?;
        sys::fs::sync(&file)?;
        sys::fs::replace(&temporary, &path)
    };
    write().doing("write", &path)
}
