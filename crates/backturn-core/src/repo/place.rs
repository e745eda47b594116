//! `store.path`: a store somewhere else than in the data folder, which keeps a symlink to it.
//!
//! A store is only ever opened by way of the data folder, so one that comes with a cloned or copied
//! project is not. `rediscover` makes the link again if the data folder has lost it.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use backturn_sys::{
    self as sys,
    fs::{if_found, symlink},
    path::RealPath,
};

use super::Notice;
use super::{Registry, Repo};
use crate::{
    base::error::{Doing, Error, ErrorKind, Result},
    store::{Store, Sync},
};

impl Repo {
    /// The folder that the settings want the store of the workspace at `root` in.
    pub(crate) fn chosen_place(&self, root: &Path) -> Option<PathBuf> {
        let path = Path::new(self.settings.text("store.path")?);
        let in_home = path.strip_prefix("~").ok().zip(self.env.home.as_ref());
        Some(in_home.map_or_else(|| root.join(path), |(rest, home)| home.join(rest)))
    }

    /// Finds the store again if it has moved to the chosen place, as it does with its project.
    /// Fails if its disk seems not to be mounted.
    pub(crate) fn reattach_store(&self) -> Result<()> {
        let registry = Registry(&self.env);
        for entry in registry.entries_for(&self.folder).into_iter().filter(|entry| !entry.exists())
        {
            let name = entry.file_name().unwrap_or_default();
            if let Some(dir) = self
                .chosen_place(self.root())
                .map(|place| place.join(name))
                .filter(|dir| dir.is_dir())
            {
                let _lock = registry.lock()?;
                link(&entry, &dir).doing("write", &entry)?;
            } else if let Ok(target) = fs::read_link(&entry)
                && self.may_be_unmounted(&target)
            {
                // A new store would take over the links, and hide the old one for good.
                let message = format!("the store {} cannot be reached", target.display());
                return Err(Error::new(ErrorKind::Io, message).with_hint(format!(
                    "Mount its disk, or set store.path to where it is now. To begin a new history \
                     instead, remove the link {}.",
                    entry.display()
                )));
            }
        }
        Ok(())
    }

    /// Whether the missing `store` may be on a disk that is not mounted. A store that was inside the
    /// project has gone with a `git clean`, and will not come back.
    fn may_be_unmounted(&self, store: &Path) -> bool {
        let leads_out = store.components().any(|part| part == Component::ParentDir);
        // The project may have been renamed since.
        let is_set_inside = self
            .settings
            .text("store.path")
            .is_some_and(|path| !path.starts_with('~') && !Path::new(path).has_root());
        leads_out || !(store.starts_with(self.root()) || is_set_inside)
    }

    /// Moves the store to the chosen place, if it is not there.
    pub(crate) fn place_store(&self, store: &Store) -> Result<()> {
        let Some(place) = self.chosen_place(self.root()) else { return Ok(()) };
        let entry = store.dir();
        let wanted = place.join(entry.file_name().unwrap_or_default());
        if wanted.exists() {
            return Ok(());
        }
        let _registry_lock = Registry(&self.env).lock()?;
        let store = store.lock(&self.env.progress)?;
        let present = entry.real_path().doing("open", entry)?;
        // This keeps it out of `git status`, and hides nothing else in the chosen folder.
        store.replace(&entry.join(".gitignore"), b"*\n", Sync::Wait)?;
        let prepared = check_symlinks(entry).and_then(|()| sys::fs::create_private_dir(&place));
        let moved = prepared.and_then(|()| match fs::rename(&present, &wanted) {
            Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
                move_by_copying(&present, &wanted)
            }
            moved => moved,
        });
        match moved {
            Ok(()) => link(entry, &wanted).doing("write", entry)?,
            Err(_) if wanted.exists() && !present.exists() => {}
            Err(cause) => self.notify(Notice::StoreNotMoved { from: present, to: place, cause }),
        }
        self.warn_of_store_inside();
        Ok(())
    }

    pub(crate) fn warn_of_store_inside(&self) {
        let real = self.store_path().and_then(|path| path.real_path().ok());
        if real.is_some_and(|path| path.starts_with(self.root()))
            && !self.env.data_dir.starts_with(self.root())
        {
            self.notify(Notice::StoreInsideProject);
        }
    }
}

pub(crate) fn link(entry: &Path, dir: &Path) -> io::Result<()> {
    if entry.exists() {
        return Ok(());
    }
    if_found(fs::remove_file(entry))?;
    symlink(dir, entry)?;
    entry.parent().map_or(Ok(()), sys::fs::sync_path)
}

/// Fails unless a symlink can be made beside `entry`. Without one a moved store would be lost.
fn check_symlinks(entry: &Path) -> io::Result<()> {
    let trial = entry.with_extension("trial");
    if_found(sys::fs::remove_file(&trial))?;
    symlink("nowhere", &trial)
        .map_err(|cause| io::Error::other(format!("no symlink to it can be made ({cause})")))?;
    sys::fs::remove_file(&trial)
}

/// The original goes only once the copy is whole and on disk.
fn move_by_copying(from: &Path, to: &Path) -> io::Result<()> {
    fn copy(from: &Path, to: &Path) -> io::Result<()> {
        sys::fs::create_private_dir(to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (kind, to) = (entry.file_type()?, to.join(entry.file_name()));
            if kind.is_dir() {
                copy(&entry.path(), &to)?;
            } else if kind.is_file() {
                fs::copy(entry.path(), &to).and_then(|_| sys::fs::sync_path(&to))?;
            }
        }
        sys::fs::sync_path(to)
    }
    let (partial, old) = (to.with_extension("partial"), from.with_extension("moved"));
    if_found(fs::remove_dir_all(&partial))?;
    copy(from, &partial).inspect_err(|_| drop(fs::remove_dir_all(&partial)))?;
    fs::rename(&partial, to)?;
    to.parent().map_or(Ok(()), sys::fs::sync_path)?;
    fs::rename(from, &old)?;
    let _ = fs::remove_dir_all(old); // It only wastes space.
    Ok(())
}
