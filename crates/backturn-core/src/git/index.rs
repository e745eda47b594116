//! The user's index: which paths are tracked, and which files are known to match a blob.

use std::sync::OnceLock;

use backturn_sys::stamp::Stamp;
use bstr::ByteSlice;
use gix_index::{
    Entry,
    entry::{Flags, Mode, stat::Time},
};

use super::Repository;
use crate::base::{id::Id, path::RelPath};

/// Paths here are relative to the repository's work tree.
pub(crate) struct Index {
    file: gix_index::File,
    written: i64,
    /// The tracked paths in lower case, sorted. It is only made for `core.ignoreCase`.
    lowercase: OnceLock<Vec<Vec<u8>>>,
}

impl Index {
    pub(crate) fn load(repo: &Repository, hash: gix_hash::Kind) -> Option<Self> {
        let path = repo.git_dir.join("index");
        // Taken first: if git replaces the file meanwhile, an older time only trusts less.
        let written = Stamp::at(&path).filter(|stamp| stamp.size > 0)?.mtime;
        let file = gix_index::File::at(path, hash, false, Default::default()).ok()?;
        Some(Self { file, written, lowercase: OnceLock::new() })
    }

    fn path(&self, entry: &Entry) -> &[u8] {
        entry.path(&self.file)
    }

    /// The entries from `path` on, in order.
    fn entries_from(&self, path: &[u8]) -> &[Entry] {
        let entries = self.file.entries();
        &entries[entries.partition_point(|entry| self.path(entry) < path)..]
    }

    fn entry(&self, path: &[u8]) -> Option<&Entry> {
        self.entries_from(path).first().filter(|entry| self.path(entry) == path)
    }

    /// The entries below the folder `dir`, each with the rest of its path.
    fn below(&self, dir: &[u8]) -> impl Iterator<Item = (&[u8], &Entry)> {
        let prefix = if dir.is_empty() { Vec::new() } else { [dir, b"/"].concat() };
        let entries = self.entries_from(&prefix).iter();
        entries.map_while(move |entry| Some((self.path(entry).strip_prefix(&prefix[..])?, entry)))
    }

    pub(crate) fn tracks(&self, path: &[u8], ignore_case: bool) -> bool {
        self.entry(path).is_some()
            || (ignore_case
                && self.first_from(path).is_some_and(|it| it.eq_ignore_ascii_case(path)))
    }

    /// The first path from `path` on, both in lower case. Git folds only the letters of ASCII.
    fn first_from(&self, path: &[u8]) -> Option<&[u8]> {
        let paths = self.lowercase.get_or_init(|| {
            let mut paths: Vec<Vec<u8>> = self.paths().map(<[u8]>::to_ascii_lowercase).collect();
            paths.sort_unstable();
            paths
        });
        let wanted = path.to_ascii_lowercase();
        paths.get(paths.partition_point(|other| *other < wanted)).map(Vec::as_slice)
    }

    pub(crate) fn has_submodule_at(&self, path: &[u8]) -> bool {
        self.entry(path).is_some_and(|entry| entry.mode == Mode::COMMIT)
    }

    pub(crate) fn tracks_below(&self, dir: &[u8], ignore_case: bool) -> bool {
        let in_any_case = || {
            let prefix = [dir, b"/"].concat().to_ascii_lowercase();
            self.first_from(&prefix).is_some_and(|path| path.starts_with(&prefix))
        };
        self.below(dir).next().is_some() || (ignore_case && in_any_case())
    }

    /// The files that are marked as executable.
    pub(crate) fn programs(&self) -> impl Iterator<Item = &[u8]> {
        let entries = self.file.entries().iter();
        entries.filter(|entry| entry.mode == Mode::FILE_EXECUTABLE).map(|entry| self.path(entry))
    }

    /// The symlinks, each with the blob of its target.
    pub(crate) fn links(&self) -> impl Iterator<Item = (&[u8], Id)> {
        let links = self.file.entries().iter().filter(|entry| entry.mode == Mode::SYMLINK);
        links.filter_map(|entry| Some((self.path(entry), Id::from_oid(&entry.id)?)))
    }

    /// The names in `dir` that hold something a sparse checkout keeps off the disk, and whether
    /// each is a folder.
    pub(crate) fn sparse_names(&self, dir: &[u8]) -> Vec<(&[u8], bool)> {
        let mut names: Vec<_> = (self.below(dir))
            .filter(|(rest, entry)| !rest.is_empty() && entry.flags.contains(Flags::SKIP_WORKTREE))
            .map(|(rest, _)| {
                rest.split_once_str("/").map_or((rest, false), |(name, _)| (name, true))
            })
            .collect();
        names.dedup();
        names
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.file.entries().iter().map(|entry| self.path(entry))
    }

    pub(crate) fn file_count(&self) -> usize {
        self.file.entries().len()
    }

    /// The folders for which git has noted the tree that their entries make.
    pub(crate) fn cached_trees(&self) -> Vec<(RelPath, Id)> {
        let mut trees = Vec::new();
        let mut pending = Vec::from_iter(self.file.tree().map(|root| (RelPath::default(), root)));
        while let Some((folder, tree)) = pending.pop() {
            pending.extend(tree.children.iter().map(|child| (folder.join(&child.name), child)));
            if tree.num_entries.is_some()
                && let Some(id) = Id::from_oid(&tree.id)
            {
                trees.push((folder, id));
            }
        }
        trees
    }

    /// The blob that git made from `path`, if the file is provably untouched since.
    pub(crate) fn blob_of(&self, path: &[u8], stamp: &Stamp) -> Option<Id> {
        let entry = self.entry(path)?;
        let doubtful =
            Flags::STAGE_MASK | Flags::ASSUME_VALID | Flags::INTENT_TO_ADD | Flags::SKIP_WORKTREE;
        let nanos = |time: Time| i64::from(time.secs) * 1_000_000_000 + i64::from(time.nsecs);
        let untouched = !entry.flags.intersects(doubtful)
            && matches!(entry.mode, Mode::FILE | Mode::FILE_EXECUTABLE)
            && u64::from(entry.stat.size) == stamp.size
            && entry.stat.ino == stamp.inode as u32
            && nanos(entry.stat.mtime) == stamp.mtime
            && nanos(entry.stat.ctime) == stamp.ctime
            // A write in the tick in which git looked at the file would leave no trace.
            && stamp.ctime.max(stamp.mtime) < self.written;
        if untouched { Id::from_oid(&entry.id) } else { None }
    }
}
