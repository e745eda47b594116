//! Moving saved data between the store and the workspace.
//!
//! Before a plan's point of no return, each entry only gains a name: a hard link on the side that
//! it goes to. Afterwards it loses the other name, or in a rollback the new one. So no crash leaves
//! a file without a name, and a file that has come back shares nothing with the store.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use backturn_sys::{self as sys, dir::Dir, fs::if_found, stamp::Stamp};

use super::{
    files::Files,
    journal::Journal,
    moves::{failure, open_root},
    recovery::Goal,
};
use crate::{
    base::{
        error::{Doing, ErrorKind, Result},
        fault,
        path::RelPath,
    },
    plan::{Transfer, Transfers},
    repo::{Notice, Repo},
    saved::{Content, FileVersion, SetFolder},
    store::LockedStore,
};

pub(super) struct Carrier<'a> {
    repo: &'a Repo,
    store: &'a LockedStore<'a>,
    journal: &'a Journal,
    transfers: &'a Transfers,
    root: Dir,
    /// The open folders of the sets, by name. One that has been pruned is not here.
    sets: BTreeMap<&'a str, Dir>,
}

impl<'a> Carrier<'a> {
    /// Returns `None` if the plan moves no saved data.
    pub(super) fn new(
        repo: &'a Repo,
        store: &'a LockedStore<'a>,
        journal: &'a Journal,
    ) -> Result<Option<Self>> {
        let transfers = &journal.transfers;
        if transfers.items.is_empty() {
            return Ok(None);
        }
        let mut sets = BTreeMap::new();
        for name in transfers.deleters.keys() {
            let folder = SetFolder::named(store, name);
            if let Some(dir) = if_found(folder.open()).doing("open", &folder.path)? {
                sets.insert(name.as_str(), dir);
            }
        }
        Ok(Some(Self { repo, store, journal, transfers, root: open_root(repo)?, sets }))
    }

    /// Gives every entry its new name, and waits for the disk. In a recovery, an entry that
    /// someone has got in the way of is passed over.
    pub(super) fn add_names(&self, is_recovery: bool) -> Result<()> {
        let count = self.transfers.moving().count() as u64;
        let task = self.repo.env.progress.begin("Linking saved files", Some(count));
        let mut files = Files::new(&self.root);
        for item in self.transfers.moving() {
            task.advance(1);
            let added = if self.transfers.is_withdrawal {
                self.link_into_store(&mut files, item)
            } else {
                self.place(&mut files, item)
            };
            match added.map_err(|cause| failure(&item.entry.path, cause)) {
                Err(cause) if is_recovery && cause.kind() == ErrorKind::Stale => {}
                other => other?,
            }
        }
        self.root.sync_file_system().doing("sync", self.repo.root())?;
        self.sets.values().try_for_each(Dir::sync).doing("sync", self.store.dir())
    }

    fn set_of(&self, item: &Transfer) -> io::Result<&Dir> {
        self.sets.get(item.set.as_str()).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn place(&self, files: &mut Files<'_>, item: &Transfer) -> io::Result<()> {
        let path = &item.entry.path;
        if let Content::Folder { mode, .. } = item.entry.content {
            return match files.create_dir(path, mode) {
                Err(_) if self.root.descend(path).is_ok() => Ok(()),
                created => created,
            };
        }
        fault::point("move")?;
        let dir = files.parent_of(path)?;
        match &item.entry.content {
            Content::File(version) => {
                let saved = Place { dir: self.set_of(item)?, name: &version.name() };
                // A `chmod` just before the deletion has changed the saved file too.
                if saved.dir.stat(saved.name)?.permissions() != version.mode {
                    let link = SetFolder::named(self.store, &item.set).path_of(version);
                    sys::fs::set_mode_at(&link, version.mode)?;
                }
                self.duplicate(version, &saved, &Place { dir, name: path.name() })
            }
            Content::Link { target } => dir.create_link(path.name(), target.as_bytes()),
            Content::Folder { .. } => Ok(()),
        }
    }

    fn link_into_store(&self, files: &mut Files<'_>, item: &Transfer) -> io::Result<()> {
        let Some(version) = item.entry.file() else { return Ok(()) };
        fault::point("move")?;
        let path = &item.entry.path;
        let saved = Place { dir: self.set_of(item)?, name: &version.name() };
        self.duplicate(version, &Place { dir: files.parent_of(path)?, name: path.name() }, &saved)
    }

    /// Gives the file at `from` the name `to` as well. Where no link can be made, as for a clone on
    /// another subvolume, it is copied.
    fn duplicate(&self, version: &FileVersion, from: &Place<'_>, to: &Place<'_>) -> io::Result<()> {
        if !version.matches(&from.dir.stat(from.name)?) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let link = || {
            fault::point("read-link-support")?;
            from.dir.hard_link(from.name, to.dir, to.name)
        };
        if link().is_ok() {
            return Ok(());
        }
        if to.dir.has(to.name)? {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let partial = self.partial_name();
        if_found(to.dir.remove_file(&partial))?;
        let (mut source, _) = from.dir.open_file(from.name)?;
        let mut target = to.dir.create_file(&partial, version.mode)?;
        io::copy(&mut source, &mut target)?;
        target.set_modified(source.metadata()?.modified()?)?;
        sys::fs::set_mode(&target, version.mode)?;
        sys::fs::sync(&target)?;
        to.dir.rename(&partial, to.dir, to.name)
    }

    fn partial_name(&self) -> Vec<u8> {
        format!(".backturn-{:.12}-saved.part", self.journal.safety).into_bytes()
    }

    /// Takes from every entry the name that it does not have at `goal`, and notes in the manifests
    /// where each is now. It can be repeated.
    pub(super) fn finish(&self, goal: Goal) -> Result<()> {
        let mut files = Files::new(&self.root);
        let parents: BTreeSet<RelPath> =
            self.transfers.moving().map(|item| item.entry.path.parent()).collect();
        for dir in parents.iter().filter_map(|parent| self.root.descend(parent).ok()) {
            let _ = dir.remove_file(&self.partial_name()); // Only a failed copy leaves one.
        }
        let ends_in_workspace = (goal == Goal::After) != self.transfers.is_withdrawal;
        if ends_in_workspace {
            self.drop_names_in_store(&mut files)?;
        } else {
            self.drop_names_in_workspace(&mut files);
        }
        if goal == Goal::After && ends_in_workspace {
            self.set_folder_modes();
        }
        self.update_manifests(&mut files, ends_in_workspace)
    }

    /// Whether the store and the workspace both have the item's file.
    fn is_on_both_sides(&self, files: &mut Files<'_>, item: &Transfer) -> bool {
        let content = |stamp: Stamp| (stamp.kind(), stamp.size, stamp.mtime);
        let in_workspace = files.stat(&item.entry.path).map(content);
        in_workspace.is_some() && in_workspace == self.saved_file(item).map(content)
    }

    fn saved_file(&self, item: &Transfer) -> Option<Stamp> {
        self.set_of(item).ok()?.stat(&item.entry.file()?.name()).ok()
    }

    fn drop_names_in_store(&self, files: &mut Files<'_>) -> Result<()> {
        for item in &self.transfers.items {
            if let Some(version) = item.entry.file()
                && self.is_on_both_sides(files, item)
            {
                let remove = || {
                    fault::point("discard")?;
                    self.set_of(item)?.remove_file(&version.name())
                };
                remove().doing("remove the store's link to", &item.entry.path)?;
            }
        }
        Ok(())
    }

    fn drop_names_in_workspace(&self, files: &mut Files<'_>) {
        for item in self.transfers.moving().rev() {
            let path = &item.entry.path;
            let removed = match &item.entry.content {
                Content::File(_) if self.is_on_both_sides(files, item) => files.remove_file(path),
                Content::File(_) => continue,
                Content::Link { target } => {
                    let now = files.parent_of(path).and_then(|dir| dir.read_link(path.name()));
                    if !now.is_ok_and(|now| now == target.as_bytes()) {
                        continue;
                    }
                    files.remove_file(path)
                }
                Content::Folder { .. } => {
                    files.parent_of(path).and_then(|dir| dir.remove_dir(path.name()))
                }
            };
            // A folder stays if anything else is in it.
            if let Err(cause) = removed
                && cause.kind() != io::ErrorKind::DirectoryNotEmpty
                && !sys::errno::is_path_replaced(&cause)
            {
                self.repo.notify(Notice::TemporaryFileStays { path: path.clone(), cause });
            }
        }
    }

    fn set_folder_modes(&self) {
        for item in self.transfers.moving().rev() {
            let folder = &item.entry.path;
            if let Content::Folder { mode, .. } = item.entry.content
                && let Err(cause) =
                    self.root.descend(folder).and_then(|dir| dir.set_permissions(mode))
                && !sys::errno::is_path_replaced(&cause)
            {
                self.repo.notify(Notice::FolderModeNotSet { folder: folder.clone(), mode, cause });
            }
        }
    }

    fn update_manifests(&self, files: &mut Files<'_>, ends_in_workspace: bool) -> Result<()> {
        for (&name, dir) in &self.sets {
            let _ = dir.remove_file(&self.partial_name()); // Only a failed copy leaves one.
            let folder = SetFolder::named(self.store, name);
            let (by, mut manifest) = folder.read_manifest().doing("read", &folder.path)?;
            let mut has_changed = false;
            for item in self.transfers.items.iter().filter(|item| item.set == name) {
                let Some(position) = manifest.position(&item.entry.path) else { continue };
                let is_held = match item.entry.file() {
                    Some(_) => self.saved_file(item).is_some(),
                    None => !ends_in_workspace || files.stat(&item.entry.path).is_none(),
                };
                let entry = &mut manifest.entries[position];
                if entry.is_held() != is_held {
                    entry.content = item.entry.content.clone();
                    entry.returned_by = (!is_held).then_some(self.journal.safety);
                    has_changed = true;
                }
            }
            if has_changed {
                folder.write_manifest(self.store, &by, &manifest)?;
            }
        }
        Ok(())
    }
}

/// One name in one open folder.
struct Place<'a> {
    dir: &'a Dir,
    name: &'a [u8],
}
