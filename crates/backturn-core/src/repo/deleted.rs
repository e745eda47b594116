//! Workspaces whose folder was deleted: finding their history by path, and making the folder again.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use backturn_sys as sys;

use super::{
    Repo,
    folder::{Folder, read_owner},
    follow::Sighting,
    registry::Registry,
};
use crate::{
    base::{
        environment::Environment,
        error::{Doing, Error, ErrorKind, Result},
        path::RelPath,
    },
    history::History,
    store::{Store, layout},
};

/// More symlinks than this on the way to one path are taken for a loop.
const MOST_LINKS_FOLLOWED: usize = 40;

/// The absolute form of `path`, of which any part may be gone. Symlinks on the way are followed
/// even if they lead nowhere now. One at the end is followed only as `LINK/.`, which names the
/// folder that it leads to.
pub(crate) fn resolve_deleted_path(path: &Path) -> Result<PathBuf> {
    let follows_last = sys::path::to_bytes(path).ends_with(b"/.");
    let mut path = std::path::absolute(path).doing("open", path)?;
    for _ in 0..MOST_LINKS_FOLLOWED {
        let mut resolved = PathBuf::new();
        let mut components = path.components();
        let link_target = loop {
            match components.next() {
                None => return Ok(sys::spelling::on_disk(&resolved)),
                Some(Component::ParentDir) => drop(resolved.pop()),
                Some(name) => resolved.push(name),
            }
            let is_last = components.clone().next().is_none();
            if (follows_last || !is_last)
                && let Ok(target) = fs::read_link(&resolved)
            {
                break target;
            }
        };
        resolved.pop();
        path = resolved.join(link_target).join(components);
    }
    Err(Error::new(ErrorKind::BadInput, format!("{} has a loop of symlinks", path.display()))
        .with_hint("Name the path without them."))
}

/// The command that brings back the deleted workspace at `root`, as one would type it.
pub(super) fn recover_command(root: &Path) -> String {
    let root = root.to_string_lossy();
    format!("backturn recover {}", shlex::try_quote(&root).unwrap_or_default())
}

/// Whether there is a folder at `path`, and not just a symlink to one.
fn is_folder(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|found| found.is_dir())
}

/// The error for opening `dir`, which does not exist.
pub(super) fn no_such_folder(env: &Environment, dir: &Path) -> Error {
    let path = resolve_deleted_path(dir).unwrap_or_default();
    let mut gone = path.ancestors().take_while(|above| !is_folder(above));
    let error =
        |why: String| Error::new(ErrorKind::Io, format!("cannot open {}: {why}", dir.display()));
    match gone.find_map(|above| Registry(env).last_at(above)) {
        Some(folder) => match Registry(env).find_moved(&folder, &path) {
            Some(moved) => moved_away(&folder, &moved),
            None => error(format!("the workspace {} is gone", folder.path().display()))
                .with_hint(format!("`{}` brings it back.", recover_command(folder.path()))),
        },
        None => error("there is no such folder".to_owned()).with_hint(
            "Check the path. If the folder was deleted, `backturn recover PATH` brings it back, \
             and `backturn workspaces` lists the projects that backturn knows.",
        ),
    }
}

fn moved_away(old: &Folder, new: &Folder) -> Error {
    let message = format!("{} was moved to {}", old.path().display(), new.path().display());
    Error::new(ErrorKind::NotFound, message)
        .with_hint("Its history has gone with it. Use that path.")
}

impl Registry<'_> {
    /// The workspaces below `dir` whose folders are gone, and were not just renamed.
    pub(crate) fn deleted_below(&self, dir: &Path) -> Vec<PathBuf> {
        let mut roots = Vec::new();
        for folder in self.stores().iter().filter_map(|store| read_owner(store)) {
            let root = folder.path();
            if root.starts_with(dir) && !is_folder(root) && self.find_moved(&folder, root).is_none()
            {
                roots.push(root.to_owned());
            }
        }
        roots.sort();
        roots.dedup();
        roots
    }
}

impl Repo {
    /// Every workspace with a history that may hold `path`, the innermost first: those whose
    /// folders are gone, and the one that the nearest existing folder belongs to.
    pub(crate) fn open_all_around(env: &Environment, path: &Path) -> Result<Vec<Self>> {
        let mut repos = Vec::new();
        let mut moved = None;
        for above in path.ancestors() {
            if is_folder(above) {
                let repo = Self::open(env, above)?;
                if repo.store_if_open().is_some() {
                    repos.push(repo);
                }
                break;
            }
            let Some(folder) = Registry(env).last_at(above) else { continue };
            if let Some(new) = Registry(env).find_moved(&folder, path) {
                moved = Some(moved_away(&folder, &new));
                continue;
            }
            repos.push(Self::open_deleted(env, above)?);
        }
        match moved {
            Some(error) if repos.is_empty() => Err(error),
            _ => Ok(repos),
        }
    }

    /// Opens the history of the workspace that was at `root`.
    pub(crate) fn open_deleted(env: &Environment, root: &Path) -> Result<Self> {
        let folder = Registry(env).last_at(root).ok_or_else(|| no_such_folder(env, root))?;
        let repo = Self::open_missing(env, &Sighting { folder, device: None })?;
        // The only notice so far would tell the user to run `recover`.
        repo.take_own_notices();
        Ok(repo)
    }

    /// The existing workspaces whose sessions have deleted the file at the absolute `path`, which
    /// lies outside them. A store that cannot be read is passed over.
    pub(crate) fn open_all_that_deleted(env: &Environment, path: &RelPath) -> Vec<Self> {
        let mut repos = Vec::new();
        for dir in Registry(env).stores() {
            let Some(folder) = read_owner(&dir).filter(Folder::is_still_there) else { continue };
            if path.as_ref().starts_with(folder.path()) {
                continue;
            }
            let has_deleted = |history: &History| history.outside_deletions().contains_key(path);
            let answer = Store::open(&dir).and_then(|store| History::peek(&store, has_deleted));
            if answer.unwrap_or(false) {
                let root = folder.path().to_owned();
                repos.extend(Self::open_exactly(env, folder, &root).ok());
            }
        }
        repos
    }

    /// Whether this workspace and `other` were last seen as worktrees of one git repository.
    pub(crate) fn shares_repository_with(&self, other: &Self) -> bool {
        let last_repository = |repo: &Self| {
            let found = repo.with_history(|history| {
                let mut checkpoints =
                    history.records().rev().filter_map(|record| record.checkpoint.as_ref());
                Ok(checkpoints.find_map(|checkpoint| Some(checkpoint.head.as_ref()?.repository)))
            });
            found.ok()?
        };
        last_repository(self).is_some_and(|own| last_repository(other) == Some(own))
    }

    /// The next step for a user who stands in a folder without a history, if a workspace directly
    /// in it was deleted.
    pub(crate) fn hint_at_deleted_workspace(&self) -> Option<String> {
        let deleted = Registry(&self.env).deleted_below(self.root());
        let root = deleted.iter().find(|root| root.parent() == Some(&self.start))?;
        Some(format!("{} is gone; `{}` brings it back.", root.display(), recover_command(root)))
    }

    /// Whether anything is at `path` in the workspace now. What cannot be looked at may be there.
    pub(crate) fn has_entry_at(&self, path: &RelPath) -> bool {
        let is_absent = |cause: io::Error| {
            matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        };
        !self.is_missing() && !self.root().join(path).symlink_metadata().is_err_and(is_absent)
    }

    /// The folders that must be made for the missing workspace to exist again, the outermost first.
    pub(crate) fn folders_to_make(&self) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for above in self.root().ancestors() {
            if fs::symlink_metadata(above).is_err() {
                folders.push(above.to_owned());
            } else if Folder::exactly_at(above).is_some() {
                break;
            } else {
                let message = format!("{} is in the way, and is not a folder", above.display());
                return Err(Error::new(ErrorKind::Refused, message)
                    .with_hint("Nothing was changed. Move it away, then try again."));
            }
        }
        folders.reverse();
        Ok(folders)
    }

    /// Makes the missing folder again, and runs `fill` on the workspace in it, which has the same
    /// history. If that fails, the folders that were made are removed while they are empty.
    pub(crate) fn with_folder_made_again<T>(
        &self,
        fill: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let mut made = Vec::new();
        let filled = self.make_folder_again(&mut made).and_then(|repo| {
            let filled = fill(&repo);
            self.take_over_notices(&repo);
            filled
        });
        if filled.is_err() {
            for folder in made.iter().rev() {
                let _ = fs::remove_dir(folder); // One that holds anything stays.
            }
        }
        filled
    }

    fn make_folder_again(&self, made: &mut Vec<PathBuf>) -> Result<Self> {
        let folders = self.folders_to_make()?;
        if folders.is_empty() {
            let message = format!("{} has been made since the plan was", self.root().display());
            return Err(Error::new(ErrorKind::Stale, message).with_hint(
                "Nothing was changed. Look at the new plan, and run the command again.",
            ));
        }
        for folder in folders {
            fs::create_dir(&folder).doing("create", &folder)?;
            made.push(folder.clone());
            if let Some(parent) = folder.parent() {
                sys::fs::sync_path(parent).doing("sync", parent)?;
            }
        }
        let folder = Folder::at(self.root())?;
        let store = Store::open(self.store()?.dir())?;
        Registry(&self.env).hand_over(&store, &folder)?;
        let repo =
            Self { store: store.into(), recover: self.recover, ..Self::at(&self.env, folder)? };
        // The cache describes the deleted folder, and a scan of a few paths would trust the rest.
        repo.lock()?.store.remove(layout::STAT_CACHE)?;
        Ok(repo)
    }
}
