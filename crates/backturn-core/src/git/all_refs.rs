//! Listing every ref of a repository, and its stash, whichever way it stores them.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use backturn_sys::{self as sys, fs::if_found, path::RealPath};
use bstr::{BString, ByteSlice};

use super::{Repository, read_file, reftable};

/// Is told each path just before it is read. What was read stays true while those are unchanged.
pub(crate) type Watch<'a> = &'a mut dyn FnMut(PathBuf);

/// Git replaces a ref's file, which shows in its folder. Up to this many files are watched too, for
/// the person or script that writes one in place.
const MOST_WATCHED_FILES: usize = 32;

/// The refs that each work tree has of its own. Only a reftable holds the two after `HEAD` as refs.
const PER_WORK_TREE: [&str; 6] = [
    "HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "refs/bisect/",
    "refs/rewritten/",
    "refs/worktree/",
];

impl Repository {
    pub(crate) fn uses_reftable(&self) -> bool {
        self.common_dir.join("reftable").is_dir()
    }

    /// `HEAD` and all below `refs/`, each with its value as a loose ref spells it.
    pub(crate) fn all_refs(&self, watch: Watch<'_>) -> io::Result<BTreeMap<BString, BString>> {
        let is_own = |name: &[u8]| PER_WORK_TREE.iter().any(|own| name.starts_with(own.as_bytes()));
        let mut refs = self.refs_in(&self.common_dir, watch)?;
        if self.is_linked_worktree() {
            refs.retain(|name, _| !is_own(name));
            refs.extend(self.refs_in(&self.git_dir, watch)?);
        }
        refs.retain(|name, _| is_own(name) || name.starts_with(b"refs/"));
        Ok(refs)
    }

    fn refs_in(&self, dir: &Path, watch: Watch<'_>) -> io::Result<BTreeMap<BString, BString>> {
        if self.uses_reftable() {
            watch(dir.join("reftable/tables.list"));
            return reftable::refs(&dir.join("reftable")).ok_or_else(unreadable_reftable);
        }
        // Git packs a ref before it removes the loose file, so this order misses none.
        let mut refs = BTreeMap::new();
        read_loose(dir, Path::new("refs"), &mut refs, watch)?;
        watch(dir.join("HEAD"));
        if let Some(head) = if_found(fs::read(dir.join("HEAD")))? {
            refs.insert("HEAD".into(), head.trim_ascii().into());
        }
        watch(dir.join("packed-refs"));
        let packed = if_found(fs::read(dir.join("packed-refs")))?.unwrap_or_default();
        for line in packed.lines().filter(|line| !line.starts_with(b"#")) {
            if let Some((id, name)) = line.split_once_str(" ") {
                refs.entry(name.into()).or_insert_with(|| id.into());
            }
        }
        Ok(refs)
    }

    /// The reflog of `refs/stash`, oldest first.
    pub(crate) fn stash_log(&self, watch: Watch<'_>) -> io::Result<Vec<BString>> {
        if self.uses_reftable() {
            let log = reftable::reflog(&self.common_dir.join("reftable"), "refs/stash");
            return log.ok_or_else(unreadable_reftable);
        }
        let path = self.common_dir.join("logs/refs/stash");
        watch(path.clone());
        let log = if_found(fs::read(path))?.unwrap_or_default();
        Ok(log.lines().map(BString::from).collect())
    }

    /// The branches that the repository's other work trees are on.
    pub(crate) fn branches_of_other_worktrees(&self, watch: Watch<'_>) -> Vec<String> {
        let folder = self.common_dir.join("worktrees");
        watch(folder.clone());
        let linked = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let own = self.git_dir.real_path().ok();
        let mut branches = Vec::new();
        for dir in linked.chain([self.common_dir.clone()]) {
            let is_main = dir == self.common_dir;
            if dir.real_path().ok() == own || (is_main && self.is_bare()) {
                continue;
            }
            watch(dir.join(if self.uses_reftable() { "reftable/tables.list" } else { "HEAD" }));
            if let Some(head) = super::read_ref(&dir, "HEAD")
                && let Some(branch) = head.strip_prefix("ref: ")
            {
                branches.push(branch.to_owned());
            }
        }
        branches
    }

    /// Whether all work trees are linked ones, so that the shared folder's `HEAD` is no one's.
    fn is_bare(&self) -> bool {
        self.is_linked_worktree() && !self.common_dir.join("index").exists()
    }
}

fn unreadable_reftable() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its reftable cannot be read")
}

/// Adds the loose refs below `folder`, which is relative to `dir`.
fn read_loose(
    dir: &Path,
    folder: &Path,
    refs: &mut BTreeMap<BString, BString>,
    watch: Watch<'_>,
) -> io::Result<()> {
    watch(dir.join(folder));
    let Some(entries) = if_found(fs::read_dir(dir.join(folder)))? else { return Ok(()) };
    for entry in entries {
        let entry = entry?;
        let name = folder.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            // `git.refs` publishes turns there, which is no change of the user's or the agent's.
            if name != Path::new("refs/backturn") {
                read_loose(dir, &name, refs, watch)?;
            }
        } else if name.extension().is_none_or(|extension| extension != "lock") {
            if refs.len() < MOST_WATCHED_FILES {
                watch(entry.path());
            }
            if let Some(value) = read_file(&entry.path()) {
                refs.insert(sys::path::to_bytes(&name).to_vec().into(), value.trim_ascii().into());
            }
        }
    }
    Ok(())
}
