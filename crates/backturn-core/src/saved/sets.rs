//! Reading what deleting steps have left in the store.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::PathBuf,
    sync::OnceLock,
};

use super::{Deleter, Entry, Manifest, SetFolder};
use crate::{
    base::{path::RelPath, text::format_size},
    snapshot::{Listed, Reason},
    store::{Store, layout},
};

/// All sets of a store. They are read when first needed.
#[derive(Debug, Default)]
pub(crate) struct SavedSets {
    parent: Option<PathBuf>,
    sets: OnceLock<Vec<SavedSet>>,
}

/// What one step has deleted of the data that no checkpoint holds.
#[derive(Debug)]
pub(crate) struct SavedSet {
    pub folder: SetFolder,
    pub by: Deleter,
    manifest: OnceLock<Manifest>,
}

impl SavedSets {
    pub(crate) fn of(store: &Store) -> Self {
        Self { parent: Some(store.file(layout::SAVED)), sets: OnceLock::new() }
    }

    /// Oldest first. A set that cannot be read is left for `check` to report.
    pub(crate) fn all(&self) -> &[SavedSet] {
        self.sets.get_or_init(|| {
            let folders = self.parent.as_deref().map(SetFolder::all_in).unwrap_or_default();
            let read = |folder: SetFolder| {
                Some(SavedSet {
                    by: folder.read_deleter().ok()?,
                    folder,
                    manifest: OnceLock::new(),
                })
            };
            folders.into_iter().filter_map(read).collect()
        })
    }
}

impl SavedSet {
    pub(crate) fn manifest(&self) -> &Manifest {
        self.manifest.get_or_init(|| {
            self.folder.read_manifest().map(|(_, manifest)| manifest).unwrap_or_default()
        })
    }

    /// The entries that the store has, and that can be brought back.
    pub(crate) fn held(&self) -> impl Iterator<Item = &Entry> {
        self.manifest().entries.iter().filter(|entry| entry.is_held())
    }

    /// About how much of the disk its files take. That is far more than their size if they are small.
    pub(crate) fn disk_size(&self) -> u64 {
        const USUAL_BLOCK: u64 = 4096;
        self.held()
            .filter_map(Entry::file)
            .map(|file| file.size.next_multiple_of(USUAL_BLOCK))
            .sum()
    }

    /// The files and outermost folders that can be brought back.
    pub(crate) fn held_paths(&self) -> Vec<SavedPath> {
        summarize(self.held().map(|entry| (&self.by, entry)))
    }
}

/// A file or a folder that no checkpoint holds, and that was saved just before a command deleted it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedPath {
    /// Where it was. A folder stands for everything in it.
    pub path: RelPath,
    /// Whether it is a folder.
    pub is_folder: bool,
    /// Why no checkpoint holds it.
    pub reason: Reason,
    /// How many files and symlinks that is.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The session whose command deleted it.
    pub session: String,
    /// That command's turn.
    pub turn: u32,
    /// Its step, unless the turn was that one command.
    pub step: Option<u32>,
}

impl SavedPath {
    /// Its name and size for people, such as `models/ (2 files, 1.5 GiB)`.
    pub fn describe(&self) -> String {
        let size = format_size(self.bytes);
        match (self.is_folder, self.files) {
            (false, _) => format!("{} ({size})", self.path),
            (true, 1) => format!("{}/ (1 file, {size})", self.path),
            (true, files) => format!("{}/ ({files} files, {size})", self.path),
        }
    }
}

/// Sums up each of `entries` in the outermost one that it lies in. Folders must come before what
/// they hold.
pub(crate) fn summarize<'a>(
    entries: impl Iterator<Item = (&'a Deleter, &'a Entry)>,
) -> Vec<SavedPath> {
    let mut outermost: BTreeMap<RelPath, SavedPath> = BTreeMap::new();
    for (by, entry) in entries {
        let around = entry.path.ancestors().find(|folder| outermost.contains_key(folder));
        let path = around.unwrap_or_else(|| entry.path.clone());
        let saved = outermost.entry(path).or_insert_with(|| SavedPath {
            path: entry.path.clone(),
            is_folder: entry.is_folder(),
            reason: entry.reason,
            files: 0,
            bytes: 0,
            session: by.session.clone(),
            turn: by.turn,
            step: by.step,
        });
        saved.files += u64::from(!entry.is_folder());
        saved.bytes += entry.file().map_or(0, |version| version.size);
    }
    outermost.into_values().collect()
}

/// Answers whether something that has left the workspace is saved, and so is no loss.
#[derive(Default)]
pub(crate) struct Coverage<'a> {
    by_path: HashMap<&'a RelPath, Vec<&'a Entry>>,
    /// The saved files as an inventory would list them, to know them under an earlier name.
    versions: HashSet<Listed>,
    missed: Vec<&'a RelPath>,
}

impl<'a> Coverage<'a> {
    /// Covers the entries of `sets` that `counts` picks.
    pub(crate) fn new(sets: &[&'a SavedSet], counts: impl Fn(&Entry) -> bool) -> Self {
        let mut coverage = Self::default();
        for set in sets {
            coverage.missed.extend(&set.manifest().missed);
            for entry in set.manifest().entries.iter().filter(|entry| counts(entry)) {
                coverage.by_path.entry(&entry.path).or_default().push(entry);
                if let Some(file) = entry.file().filter(|file| !file.was_overwritten) {
                    let listed =
                        Listed::File { size: file.size, mtime: file.mtime, inode: file.inode };
                    coverage.versions.insert(listed);
                }
            }
        }
        coverage
    }

    /// Whether any version of `path` is saved.
    pub(crate) fn has(&self, path: &RelPath) -> bool {
        self.by_path.contains_key(path)
    }

    /// Whether anything in `folder` is saved.
    pub(crate) fn has_any_in(&self, folder: &RelPath) -> bool {
        self.by_path.keys().any(|path| path.is_within(folder))
    }

    /// Whether the very file or symlink that an inventory has `listed` at `path` is saved.
    pub(crate) fn has_version(&self, path: &RelPath, listed: Listed) -> bool {
        let Listed::File { size, mtime, .. } = listed else { return false };
        let is_that_version = |entry: &&Entry| match entry.file() {
            Some(file) => !file.was_overwritten && file.size == size && file.mtime == mtime,
            None => !entry.is_folder(),
        };
        self.versions.contains(&listed)
            || self.by_path.get(path).is_some_and(|entries| entries.iter().any(is_that_version))
    }

    /// What was deleted in `folder` without being saved.
    pub(crate) fn missed_in(&self, folder: &RelPath) -> impl Iterator<Item = &RelPath> {
        self.missed.iter().copied().filter(move |path| path.is_within(folder) && !self.has(path))
    }
}
