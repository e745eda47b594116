//! The user's git repositories, read straight from their files. Nothing here runs anything, only
//! `refs` writes, and a repository that cannot be understood is treated as a plain folder.

mod all_refs;
mod attributes;
mod config;
mod former_attributes;
mod head;
mod index;
pub(crate) mod refs;
mod reftable;

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use backturn_sys::{self as sys, path::RealPath};
use bstr::ByteSlice;

pub(crate) use all_refs::Watch;
pub(crate) use attributes::Conversions;
pub(crate) use config::Config;
pub(crate) use head::{Head, read_ref};
pub(crate) use index::Index;
#[cfg(feature = "fuzzing")]
pub(crate) use reftable::read_any_reftable;

#[derive(Debug, Clone)]
pub(crate) struct Repository {
    pub work_tree: PathBuf,
    /// Holds this work tree's `HEAD` and index.
    pub git_dir: PathBuf,
    /// Holds the objects, refs and settings that all work trees share.
    pub common_dir: PathBuf,
}

impl Repository {
    /// The repository whose work tree is exactly `dir`.
    pub(crate) fn at(dir: &Path) -> Option<Self> {
        let dot_git = dir.join(".git");
        let git_dir = if fs::metadata(&dot_git).ok()?.is_dir() {
            dot_git
        } else {
            dir.join(as_path(read_file(&dot_git)?.strip_prefix(b"gitdir:")?))
        };
        if !git_dir.join("HEAD").exists() {
            return None;
        }
        let common_dir = read_file(&git_dir.join("commondir"))
            .map_or_else(|| git_dir.clone(), |common| git_dir.join(as_path(&common)));
        Some(Self { work_tree: dir.to_owned(), git_dir, common_dir })
    }

    /// The repository that has all its data in `git_dir`, whether or not that is sound.
    pub(crate) fn in_folder(work_tree: &Path, git_dir: PathBuf) -> Self {
        Self { work_tree: work_tree.to_owned(), common_dir: git_dir.clone(), git_dir }
    }

    /// Whether `git worktree add` made this work tree.
    pub(crate) fn is_linked_worktree(&self) -> bool {
        self.git_dir != self.common_dir
    }

    /// Whether this repository, at `dir`, is a submodule of the work tree at `parent`.
    pub(crate) fn is_submodule(&self, dir: &Path, parent: &Path) -> bool {
        let absorbed = || {
            let modules = Self::at(parent)?.git_dir.join("modules").real_path().ok()?;
            Some(self.git_dir.real_path().ok()?.starts_with(modules))
        };
        let listed = || {
            let path = sys::path::to_bytes(dir.strip_prefix(parent).ok()?);
            Some(config::submodule_paths(parent)?.iter().any(|listed| *listed == *path))
        };
        !self.is_linked_worktree() && (absorbed() == Some(true) || listed() == Some(true))
    }
}

fn as_path(line: &[u8]) -> &Path {
    sys::path::from_bytes(line.trim_with(|c| c.is_ascii_whitespace()))
}

/// Reads a regular file of any sane size, and never waits on a pipe.
pub(crate) fn read_file(path: &Path) -> Option<Vec<u8>> {
    let found =
        fs::metadata(path).ok().filter(|found| found.is_file() && found.len() <= 1 << 30)?;
    let mut bytes = Vec::with_capacity(found.len() as usize);
    fs::File::open(path).ok()?.take(1 << 30).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
