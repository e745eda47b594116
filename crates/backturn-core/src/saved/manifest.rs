//! The files of one saved set in the store. These types are part of the store format.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use backturn_sys::{
    self as sys,
    dir::Dir,
    stamp::{FileKind, Stamp},
};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        error::{Doing, Result},
        id::Id,
        path::RelPath,
    },
    snapshot::Reason,
    store::{LockedStore, Store, Sync, layout},
};

const MANIFEST_FILE: &str = "manifest";

/// The step before which a set was saved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Deleter {
    pub session: String,
    pub turn: u32,
    /// A turn that is one command has no steps.
    pub step: Option<u32>,
    /// When the links were made, in milliseconds since 1970.
    pub time: i64,
}

/// The entries of a set. While its step runs, a second list of this kind has all that is linked.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// Sorted by path, so each folder comes before what it holds.
    pub entries: Vec<Entry>,
    /// The paths among or below the entries that are not saved.
    pub missed: Vec<RelPath>,
}

/// A file, a symlink or a folder, as it was just before the command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub path: RelPath,
    /// Why no checkpoint holds it.
    pub reason: Reason,
    pub content: Content,
    /// When it was made, or where that is not known last written, in nanoseconds since 1970.
    pub born: i64,
    /// The safety checkpoint of the operation that has moved it back into the workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returned_by: Option<Id>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    File(FileVersion),
    Link {
        target: RelPath,
    },
    Folder {
        mode: u32,
        /// It is a repository or a database, whose files only make sense together.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_indivisible: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileVersion {
    /// Its name in the set's folder.
    pub number: usize,
    pub size: u64,
    pub mtime: i64,
    pub inode: u64,
    pub mode: u32,
    /// How many names it has once it is linked.
    pub links: u64,
    /// It is a log or the like, which is only worth keeping as a part of a deleted folder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_generated: bool,
    /// The step wrote to it in place before deleting it, and so changed the linked copy too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_overwritten: bool,
}

impl FileVersion {
    pub(crate) fn name(&self) -> Vec<u8> {
        self.number.to_string().into_bytes()
    }

    /// Whether `stamp` shows this content. The ctime says nothing, since each link changes it.
    pub(crate) fn matches(&self, stamp: &Stamp) -> bool {
        stamp.kind() == FileKind::File && stamp.size == self.size && stamp.mtime == self.mtime
    }
}

impl Entry {
    pub(crate) fn file(&self) -> Option<&FileVersion> {
        match &self.content {
            Content::File(version) => Some(version),
            _ => None,
        }
    }

    pub(crate) fn is_folder(&self) -> bool {
        matches!(self.content, Content::Folder { .. })
    }

    pub(crate) fn is_indivisible_folder(&self) -> bool {
        matches!(self.content, Content::Folder { is_indivisible: true, .. })
    }

    /// Whether it is a `.git` folder or lies in one. Only `--git` may write there.
    pub(crate) fn is_git_data(&self) -> bool {
        let folder = if self.is_folder() { self.path.clone() } else { self.path.parent() };
        folder.names().any(|name| name == b".git")
    }

    /// Whether the store has it, and the workspace has not got it back.
    pub(crate) fn is_held(&self) -> bool {
        self.returned_by.is_none()
    }
}

impl Manifest {
    /// The file has the deleter on its first line, so that it can be read without the long rest.
    pub(super) fn read(path: &Path) -> io::Result<(Deleter, Self)> {
        let text = fs::read_to_string(path)?;
        let (first, rest) = text.split_once('\n').ok_or(io::ErrorKind::InvalidData)?;
        Ok((serde_json::from_str(first)?, serde_json::from_str(rest)?))
    }

    pub(super) fn write(&self, store: &LockedStore<'_>, path: &Path, by: &Deleter) -> Result<()> {
        let mut json = serde_json::to_vec(by).expect("plain data");
        json.push(b'\n');
        serde_json::to_writer(&mut json, self).expect("plain data");
        store.replace(path, &json, Sync::Wait)
    }

    pub(crate) fn position(&self, path: &RelPath) -> Option<usize> {
        self.entries.binary_search_by(|entry| entry.path.cmp(path)).ok()
    }

    /// Takes out the entries that `goes` picks, which then count as not saved.
    pub(crate) fn give_up(&mut self, goes: impl Fn(&Entry) -> bool) {
        self.missed
            .extend(self.entries.extract_if(.., |entry| goes(entry)).map(|entry| entry.path));
    }
}

/// The folder in the store that has one set's links and its manifest.
#[derive(Debug, Clone)]
pub(crate) struct SetFolder {
    pub name: String,
    pub path: PathBuf,
}

impl SetFolder {
    pub(crate) fn named(store: &Store, name: &str) -> Self {
        Self { name: name.to_owned(), path: store.file(layout::SAVED).join(name) }
    }

    /// The folders of all sets, oldest first, given the folder that holds them.
    pub(crate) fn all_in(parent: &Path) -> Vec<Self> {
        let mut folders = Vec::new();
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            folders.push(Self { name, path: entry.path() });
        }
        folders.sort_by(|a, b| a.name.cmp(&b.name));
        folders
    }

    /// Where the set has the file `version`.
    pub(crate) fn path_of(&self, version: &FileVersion) -> PathBuf {
        self.path.join(version.number.to_string())
    }

    pub(crate) fn open(&self) -> io::Result<Dir> {
        Dir::open(&self.path)
    }

    pub(super) fn read_deleter(&self) -> io::Result<Deleter> {
        read_deleter(&self.path.join(MANIFEST_FILE))
    }

    pub(crate) fn read_manifest(&self) -> io::Result<(Deleter, Manifest)> {
        Manifest::read(&self.path.join(MANIFEST_FILE))
    }

    pub(crate) fn write_manifest(
        &self,
        store: &LockedStore<'_>,
        by: &Deleter,
        manifest: &Manifest,
    ) -> Result<()> {
        manifest.write(store, &self.path.join(MANIFEST_FILE), by)
    }

    /// Removes every link that `manifest` does not hold, and the set itself if it lists nothing.
    pub(crate) fn sweep(&self, manifest: &Manifest) -> Result<()> {
        let held = manifest.entries.iter().filter(|entry| entry.is_held());
        let mut needed: std::collections::HashSet<Vec<u8>> =
            held.filter_map(Entry::file).map(FileVersion::name).collect();
        if !manifest.entries.is_empty() {
            needed.insert(MANIFEST_FILE.into());
        }
        let sweep = || {
            let Some(dir) = sys::fs::if_found(self.open())? else { return Ok(()) };
            for (name, _) in dir.list()? {
                if !needed.contains(&name) {
                    dir.remove_file(&name)?;
                }
            }
            if needed.is_empty() { fs::remove_dir(&self.path) } else { Ok(()) }
        };
        sweep().doing("remove links from", &self.path)
    }
}

pub(super) fn read_deleter(path: &Path) -> io::Result<Deleter> {
    let mut line = String::new();
    BufReader::new(File::open(path)?).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
