//! Opening the same workspace again, after a command may have moved, removed or replaced its folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use backturn_sys::{fs::Details, path::RealPath};
use serde::{Deserialize, Serialize};

use super::Notice;
use super::{Repo, folder::Folder, registry::Registry};
use crate::{
    base::{
        environment::Environment,
        error::{Error, ErrorKind, Result},
    },
    history::Ledger,
    snapshot::Snapshot,
};

/// A workspace's folder as it was last seen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sighting {
    pub folder: Folder,
    /// Tells a folder that was removed from one whose disk was unmounted.
    pub device: Option<u64>,
}

/// Whether a workspace's folder is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Present,
    /// Its checkpoints are empty.
    Removed,
    /// Its files may still exist, so its checkpoints fail.
    Unreachable,
}

impl Sighting {
    pub(super) fn at(path: &Path) -> Result<Self> {
        Ok(Self::of(Folder::at(path)?))
    }

    pub(super) fn of(folder: Folder) -> Self {
        let device = Details::at(folder.path()).ok().map(|found| found.device);
        Self { folder, device }
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Where the workspace is now: the same folder under any name, or else a new folder at its
    /// path. `near` is a path that may lie inside it.
    pub(super) fn follow(&self, env: &Environment, near: &Path) -> Option<Self> {
        let at_path = Folder::exactly_at(self.path());
        if at_path.as_ref() == Some(&self.folder) {
            return at_path.map(Self::of);
        }
        Registry(env).find_moved(&self.folder, near).or(at_path).map(Self::of)
    }

    /// Why [`Self::follow`] found no folder.
    fn absence(&self) -> Presence {
        let is_missing = |cause: io::Error| {
            matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        };
        if fs::symlink_metadata(self.path()).is_err_and(|cause| !is_missing(cause)) {
            return Presence::Unreachable;
        }
        let nearest = self.path().ancestors().find_map(|above| Details::of_entry(above).ok());
        match (nearest, self.device) {
            (Some(nearest), Some(device)) if nearest.device != device => Presence::Unreachable,
            _ => Presence::Removed,
        }
    }
}

impl Repo {
    /// This workspace where its folder is now, if a command has moved, removed or replaced that.
    /// It is never a folder further up, and a removed folder is not made again.
    pub(crate) fn follow_folder(&self) -> Result<Option<Self>> {
        if Folder::exactly_at(self.root()).as_ref() == Some(&self.folder) {
            return Ok(None);
        }
        // The end of the command must be recorded, whatever settings it has left behind.
        let env = self.env.clone().skipping_broken_settings();
        let last_seen = Sighting { folder: self.folder.clone(), device: self.device };
        // A process's current folder goes along when that is moved.
        let near = std::env::current_dir().unwrap_or_default();
        let workspace = match last_seen.follow(&env, &near) {
            Some(now) => Self::open_exactly(&env, now.folder, &near)?,
            None => Self::open_missing(&env, &last_seen)?,
        };
        workspace.warn_if_moved_from(&self.folder);
        let has_same_store = workspace.store_path() == self.store_path();
        Ok(has_same_store.then_some(workspace))
    }

    /// Whether the folder was gone when the workspace was opened.
    pub(crate) fn is_missing(&self) -> bool {
        self.presence != Presence::Present
    }

    /// Opens `folder` itself, whatever lies around it. Relative paths start at `start` if that exists.
    pub(super) fn open_exactly(env: &Environment, folder: Folder, start: &Path) -> Result<Self> {
        let mut workspace = Self::at(env, folder)?;
        if let Ok(start) = start.real_path() {
            workspace.start = start;
        }
        workspace.attach_store()?;
        Ok(workspace)
    }

    /// Opens the history of a folder that is gone.
    pub(super) fn open_missing(env: &Environment, last_seen: &Sighting) -> Result<Self> {
        let Some((store, folder)) = Registry(env).find_for_missing(&last_seen.folder)? else {
            let message = format!("{} is gone, and so is its store", last_seen.path().display());
            return Err(Error::new(ErrorKind::Io, message)
                .with_hint("Put the folder back, or begin a new session in another one."));
        };
        let last_checkpoint = Ledger::load(&store)?.last_checkpoint;
        let mut workspace = Self::at(&env.clone().skipping_broken_settings(), folder)?;
        workspace.store = store.into();
        workspace.presence = last_seen.absence();
        if last_checkpoint.is_none_or(|last| last.snapshot != Snapshot::EMPTY) {
            workspace.warn_if_removed();
        }
        Ok(workspace)
    }

    pub(super) fn warn_if_removed(&self) {
        if self.presence == Presence::Removed {
            self.notify(Notice::FolderRemoved { root: self.root().to_owned() });
        }
    }

    pub(super) fn warn_if_moved_from(&self, old: &Folder) {
        if old.is_same_folder_as(&self.folder) && old.path() != self.root() {
            self.notify(Notice::FolderMoved {
                from: old.path().to_owned(),
                to: self.root().to_owned(),
            });
        }
    }
}

/// The absolute form of `path`, of which only a first part may exist.
pub(super) fn resolve_existing_part(path: &Path) -> Option<PathBuf> {
    let whole = std::path::absolute(path).ok()?;
    whole.ancestors().find_map(|above| {
        let joined = above.real_path().ok()?.join(whole.strip_prefix(above).ok()?);
        Some(joined.components().collect())
    })
}
