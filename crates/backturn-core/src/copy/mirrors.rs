//! Mirrors of outside folders from which a path leads back into the original workspace.
//!
//! A linked `node_modules` may hold a link to one of the project's own packages, and a link to
//! `..` has the whole project below it. The copy's link then leads to a mirror: a folder in the data
//! folder with a symlink for each entry of the real one, in which the ways back lead to the copy.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use backturn_sys::{self as sys, fs::symlink};

use super::{
    links::{Destination, Layout, Roots, is_per_process},
    remove_all,
};
use crate::{
    base::{environment::Environment, id::Id},
    repo::Notice,
    repo::Repo,
};

const MIRRORS_DIR: &str = "mirrors";
/// A symlink beside a copy's mirrors, which dangles once that copy is gone.
const COPY_LINK: &str = "copy";
/// How many entries are looked at behind one symlink.
const MOST_SEARCHED: usize = 500_000;

/// The mirrors of one copy.
pub(super) struct Mirrors<'a> {
    repo: &'a Repo,
    dir: PathBuf,
    /// Each folder searched so far, and whether it has a mirror.
    searched: HashMap<PathBuf, bool>,
}

fn digest(path: &Path) -> String {
    Id::digest(&sys::path::to_bytes(path)).unwrap_or(Id::NULL).to_string()
}

/// Deletes the mirrors of the copies that are gone.
pub(crate) fn sweep_mirrors(env: &Environment) {
    for entry in fs::read_dir(env.data_dir.join(MIRRORS_DIR)).into_iter().flatten().flatten() {
        let link = entry.path().join(COPY_LINK);
        if link.is_symlink() && matches!(link.try_exists(), Ok(false)) {
            let _ = remove_all(&entry.path()); // The next sweep tries again.
        }
    }
}

impl<'a> Mirrors<'a> {
    pub(super) fn new(repo: &'a Repo, copy: &Path) -> Self {
        // A new copy at an old path must not inherit the old one's mirrors.
        let name = format!("{:.12}-{:012x}", digest(copy), fastrand::u64(..1 << 48));
        let dir = repo.env.data_dir.join(MIRRORS_DIR).join(name);
        Self { repo, dir, searched: HashMap::new() }
    }

    /// The mirror of `outside`, if that is a folder with a way back into the original.
    pub(super) fn mirror_of(
        &mut self,
        outside: &Path,
        roots: &Roots,
    ) -> io::Result<Option<PathBuf>> {
        if !self.searched.contains_key(outside) && self.is_searchable(outside, roots) {
            let leading_back = self.search(outside, roots);
            for folder in &leading_back {
                self.build(folder, roots)?;
            }
            if self.has_mirror(outside) {
                self.repo.notify(Notice::FolderMirrored { folder: outside.to_owned() });
            }
        }
        Ok(self.has_mirror(outside).then(|| self.place_of(outside)))
    }

    fn has_mirror(&self, folder: &Path) -> bool {
        self.searched.get(folder) == Some(&true)
    }

    /// A mirror keeps its folder's name, since tools look for names such as `node_modules`.
    fn place_of(&self, folder: &Path) -> PathBuf {
        self.dir.join(digest(folder)).join(folder.file_name().unwrap_or("root".as_ref()))
    }

    fn is_searchable(&self, place: &Path, roots: &Roots) -> bool {
        !is_per_process(place)
            && !place.starts_with(&roots.copy)
            && !place.starts_with(&self.repo.env.data_dir)
            && place.is_dir()
    }

    /// Searches all that can be reached from `top`, and returns the folders that need a mirror.
    fn search(&mut self, top: &Path, roots: &Roots) -> HashSet<PathBuf> {
        let mut pending = vec![top.to_owned()];
        let mut reached_from: HashMap<PathBuf, Vec<PathBuf>> = HashMap::new();
        let mut with_way_back = Vec::new();
        let mut entries_seen = 0;
        while let Some(folder) = pending.pop() {
            if self.searched.contains_key(&folder) {
                continue;
            }
            self.searched.insert(folder.clone(), false);
            // The other folders in a parent of the workspace may be the whole disk.
            let is_parent = roots.original.starts_with(&folder);
            if is_parent {
                with_way_back.push(folder.clone());
            } else if entries_seen > MOST_SEARCHED {
                self.searched.remove(&folder);
                self.repo.notify(Notice::FolderTooLargeToSearch { folder: top.to_owned() });
                continue;
            }
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                entries_seen += 1;
                if entry.file_type().is_ok_and(|kind| kind.is_file()) {
                    continue;
                }
                match destination_of(&folder, entry.file_name(), roots) {
                    Destination::Inside(_) => with_way_back.push(folder.clone()),
                    Destination::Outside(next) if self.has_mirror(&next) => {
                        with_way_back.push(folder.clone());
                    }
                    Destination::Outside(next) if self.is_searchable(&next, roots) => {
                        reached_from.entry(next.clone()).or_default().push(folder.clone());
                        if !is_parent || roots.original.starts_with(&next) {
                            pending.push(next);
                        }
                    }
                    Destination::Outside(_) | Destination::Loop => {}
                }
            }
        }

        let mut leading_back = HashSet::new();
        while let Some(folder) = with_way_back.pop() {
            with_way_back.extend(reached_from.remove(&folder).unwrap_or_default());
            self.searched.insert(folder.clone(), true);
            leading_back.insert(folder);
        }
        leading_back
    }

    fn build(&self, folder: &Path, roots: &Roots) -> io::Result<()> {
        let mirror = self.place_of(folder);
        sys::fs::create_private_dir(&mirror)?;
        let copy_link = self.dir.join(COPY_LINK);
        if !copy_link.is_symlink() {
            symlink(&roots.copy, copy_link)?;
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let target = match destination_of(folder, entry.file_name(), roots) {
                Destination::Inside(inside) => roots.copy.join(inside),
                Destination::Outside(next) if self.has_mirror(&next) => self.place_of(&next),
                Destination::Outside(_) | Destination::Loop => entry.path(),
            };
            symlink(target, mirror.join(entry.file_name()))?;
        }
        Ok(())
    }
}

fn destination_of(folder: &Path, name: OsString, roots: &Roots) -> Destination {
    roots.route(folder, name.as_ref(), &Layout::new()).destination
}
