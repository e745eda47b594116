//! `store.path`: a store somewhere else than in the data folder, which keeps a symlink to it.
//!
//! A store is only ever found by way of the data folder, so one that comes with a cloned or copied
//! project is never opened.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::{Registry, Workspace};
use crate::{
    error::{Doing, Result, if_found},
    platform,
    store::{Store, Sync},
};

impl Workspace {
    /// The folder that the settings want the store in.
    fn chosen_place(&self) -> Option<PathBuf> {
        let path = Path::new(self.settings.text("store.path")?);
        let in_home = path.strip_prefix("~").ok().zip(self.env.home.as_ref());
        Some(in_home.map_or_else(|| self.root().join(path), |(rest, home)| home.join(rest)))
    }

    /// Finds the store again after it has moved to the chosen place, as it does with its project.
    pub(super) fn reattach_store(&self) -> Result<()> {
        let Some(place) = self.chosen_place() else { return Ok(()) };
        let registry = Registry(&self.env);
        for entry in registry.entries_for(&self.folder) {
            let dir = place.join(entry.file_name().unwrap_or_default());
            if !entry.exists() && dir.is_dir() {
                let _lock = registry.lock()?;
                link(&entry, &dir).doing("write", &entry)?;
            }
        }
        Ok(())
    }

    /// Moves the store to the chosen place, if it is not there.
    pub(super) fn place_store(&self, store: &Store) -> Result<()> {
        let Some(place) = self.chosen_place() else { return Ok(()) };
        let entry = store.dir();
        let wanted = place.join(entry.file_name().unwrap_or_default());
        if wanted.exists() {
            return Ok(());
        }
        let _locks = (Registry(&self.env).lock()?, store.lock(&self.env.progress)?);
        let present = entry.canonicalize().doing("open", entry)?;
        // This keeps it out of `git status`, and hides nothing else in the chosen folder.
        store.replace(&entry.join(".gitignore"), b"*\n", Sync::Wait)?;
        let moved = platform::create_private_dir(&place).and_then(|()| {
            match fs::rename(&present, &wanted) {
                Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
                    move_by_copying(&present, &wanted)
                }
                moved => moved,
            }
        });
        match moved {
            Ok(()) => link(entry, &wanted).doing("write", entry)?,
            Err(_) if wanted.exists() && !present.exists() => {}
            Err(cause) => self.notice(format!(
                "the store stays in {}, since it cannot be moved to {}: {cause}",
                present.display(),
                place.display()
            )),
        }
        self.warn_of_store_inside();
        Ok(())
    }

    pub(super) fn warn_of_store_inside(&self) {
        let real = self.store_path().and_then(|path| path.canonicalize().ok());
        if real.is_some_and(|path| path.starts_with(self.root())) && self.chosen_place().is_some() {
            self.notice("the store is inside the project: `git clean -xfd`, or deleting the project, deletes every checkpoint".to_owned());
        }
    }
}

fn link(entry: &Path, dir: &Path) -> io::Result<()> {
    if entry.exists() {
        return Ok(());
    }
    if_found(fs::remove_file(entry))?;
    symlink(dir, entry)?;
    entry.parent().map_or(Ok(()), platform::sync_path)
}

/// The original goes only once the copy is whole and on disk.
fn move_by_copying(from: &Path, to: &Path) -> io::Result<()> {
    fn copy(from: &Path, to: &Path) -> io::Result<()> {
        platform::create_private_dir(to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (kind, to) = (entry.file_type()?, to.join(entry.file_name()));
            if kind.is_dir() {
                copy(&entry.path(), &to)?;
            } else if kind.is_file() {
                fs::copy(entry.path(), &to).and_then(|_| platform::sync_path(&to))?;
            }
        }
        platform::sync_path(to)
    }
    let (partial, old) = (to.with_extension("partial"), from.with_extension("moved"));
    if_found(fs::remove_dir_all(&partial))?;
    copy(from, &partial).inspect_err(|_| drop(fs::remove_dir_all(&partial)))?;
    fs::rename(&partial, to)?;
    to.parent().map_or(Ok(()), platform::sync_path)?;
    fs::rename(from, &old)?;
    let _ = fs::remove_dir_all(old); // It only wastes space.
    Ok(())
}
