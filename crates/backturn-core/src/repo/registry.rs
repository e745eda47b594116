//! Which store belongs to which folder.
//!
//! Two folders of links lead to the stores, one by path and one by the folder's identity. So
//! history follows a rename, and outlives a folder that is deleted and made again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use backturn_sys::{self as sys, fs::if_found, path::RealPath};

use super::{
    folder::{Folder, read_owner, recorded_fingerprint, write_alias, write_owner},
    likeness::Likeness,
};
use crate::{
    base::{
        environment::Environment,
        error::{Doing, Result},
        fault,
        id::Id,
    },
    history::copy_history,
    store::{self, Lock, Store, layout},
};

pub(crate) struct Registry<'a>(pub &'a Environment);

/// A store's folder, and its owner: the workspace that it last served, unless that note is damaged.
type Listing = (PathBuf, Option<Folder>);

impl Registry<'_> {
    fn path_link(&self, folder: &Folder) -> PathBuf {
        self.link_for_path(folder.path())
    }

    fn link_for_path(&self, path: &Path) -> PathBuf {
        let digest = Id::digest(&sys::path::to_bytes(path)).unwrap_or(Id::NULL);
        self.0.data_dir.join("by-path").join(digest.to_string())
    }

    fn identity_link(&self, folder: &Folder) -> PathBuf {
        self.0.data_dir.join("by-folder").join(&folder.identity)
    }

    /// The store that one of the registry's links leads to, if that store exists.
    fn follow(&self, link: &Path) -> Option<Listing> {
        let dir = self.target(link)?;
        let owner = read_owner(&dir);
        dir.is_dir().then_some((dir, owner))
    }

    /// The place in `stores` that one of the registry's links names.
    fn target(&self, link: &Path) -> Option<PathBuf> {
        Some(self.0.data_dir.join("stores").join(sys::fs::read_pointer(link).ok()?.file_name()?))
    }

    /// The store that last served some folder at this folder's path.
    fn by_path(&self, folder: &Folder) -> Option<Listing> {
        let listing = self.follow(&self.path_link(folder));
        listing.filter(|(_, owner)| owner.as_ref().is_none_or(|owner| owner.path == folder.path))
    }

    /// The store that has served this very folder, under any path. A twin does not count: a
    /// snapshot of a file system has the identities of its original, and is a copy all the same.
    fn by_identity(&self, folder: &Folder) -> Option<Listing> {
        let (dir, owner) = self.follow(&self.identity_link(folder))?;
        let is_this_folder = match &owner {
            Some(owner) if owner == folder => true,
            _ if sys::identity::is_unique(&folder.identity) => !owner
                .as_ref()
                .is_some_and(|owner| owner.identity == folder.identity && owner.is_still_there()),
            // The inode may be another folder's by now, so the files must show the rename too.
            Some(owner) => {
                owner.identity == folder.identity
                    && Folder::exactly_at(owner.path()).is_none()
                    && Likeness::of(&dir, folder.path()).proves_same_folder()
            }
            None => false,
        };
        is_this_folder.then_some((dir, owner))
    }

    /// Whether the folder is a workspace. It stays one when its store is deleted or out of reach,
    /// or a repository around it would take its place.
    pub(super) fn knows(&self, folder: &Folder) -> bool {
        let has_lost_store = || {
            sys::identity::is_unique(&folder.identity)
                && self.target(&self.identity_link(folder)).is_some_and(|entry| !entry.exists())
        };
        self.by_path(folder).is_some() || self.by_identity(folder).is_some() || has_lost_store()
    }

    /// The workspace that was last recorded at `path`, which may be gone.
    pub(super) fn last_at(&self, path: &Path) -> Option<Folder> {
        let (_, owner) = self.follow(&self.link_for_path(path))?;
        owner.filter(|owner| owner.path() == path)
    }

    /// The store of a folder that is gone, with the folder that it last served.
    pub(super) fn find_for_missing(&self, folder: &Folder) -> Result<Option<(Store, Folder)>> {
        let Some((dir, owner)) = self.by_path(folder) else { return Ok(None) };
        Ok(Some((Store::open(&dir)?, owner.unwrap_or_else(|| folder.clone()))))
    }

    /// Where `folder` has been moved to, if it was used there since, holds `near`, is beside its
    /// old place, or has left a symlink there.
    pub(super) fn find_moved(&self, folder: &Folder, near: &Path) -> Option<Folder> {
        let owner = self.follow(&self.identity_link(folder)).and_then(|(_, owner)| owner);
        let mut places = vec![folder.path()];
        places.extend(owner.as_ref().map(Folder::path));
        places.extend(near.ancestors());
        let mut found = places.iter().filter_map(|place| Folder::at(&place.real_path().ok()?).ok());
        found.find(|other| other.is_same_folder_as(folder)).or_else(|| folder.find_among_siblings())
    }

    fn entry_for(&self, store_dir: &Path) -> PathBuf {
        self.0.data_dir.join("stores").join(store_dir.file_name().unwrap_or_default())
    }

    /// Whether `stores` has a link to the store in `dir`.
    pub(super) fn has_entry_for(&self, dir: &Path) -> bool {
        let linked = self.entry_for(dir).real_path();
        linked.is_ok_and(|linked| dir.real_path().is_ok_and(|dir| dir == linked))
    }

    /// Makes the store in `dir`, outside the data folder, that of `folder`. Returns false if its
    /// name is another store's.
    pub(super) fn register(&self, dir: &Path, folder: &Folder) -> Result<bool> {
        let _lock = self.lock()?;
        let entry = self.entry_for(dir);
        super::place::link(&entry, dir).doing("write", &entry)?;
        if !self.has_entry_for(dir) {
            return Ok(false);
        }
        self.claim(&Store::open(&entry)?, folder)?;
        Ok(true)
    }

    /// The folder's store, if it has one.
    pub(super) fn find(&self, folder: &Folder) -> Result<Option<Store>> {
        match self.by_path(folder) {
            Some((dir, Some(owner))) if owner == *folder => Store::open(&dir).map(Some),
            None if self.by_identity(folder).is_none() => Ok(None),
            _ => self.reconcile(folder, &self.lock()?),
        }
    }

    pub(super) fn find_or_create(&self, folder: &Folder) -> Result<Store> {
        let lock = self.lock()?;
        if let Some(store) = self.reconcile(folder, &lock)? {
            return Ok(store);
        }
        let store = self.create(folder)?;
        self.claim(&store, folder)?;
        Ok(store)
    }

    pub(super) fn start_afresh(&self, folder: &Folder) -> Result<Store> {
        let _lock = self.lock()?;
        let store = self.create(folder)?;
        self.claim(&store, folder)?;
        Ok(store)
    }

    /// Makes `store` that of `folder`, which was just made in the place of a deleted one.
    pub(super) fn hand_over(&self, store: &Store, folder: &Folder) -> Result<()> {
        let _lock = self.lock()?;
        self.claim(store, folder)
    }

    /// Every store's folder.
    pub(crate) fn stores(&self) -> Vec<PathBuf> {
        let mut stores = self.entries();
        stores.retain(|dir| layout::path(dir, layout::WRITE_LOCK).exists());
        stores
    }

    /// Like [`Self::stores`], with the stores that were never written to and the links to stores
    /// that are out of reach.
    pub(crate) fn entries(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.0.data_dir.join("stores")).into_iter().flatten().flatten();
        let mut stores: Vec<_> = entries.map(|entry| entry.path()).collect();
        stores.retain(|dir| {
            let is_store = [layout::WRITE_LOCK, layout::OWNER]
                .iter()
                .any(|name| layout::path(dir, name).exists());
            // A name with an extension is that of a store half moved or half deleted.
            let is_whole = dir.extension().is_none();
            is_whole && (is_store || (dir.is_symlink() && !dir.exists()))
        });
        stores.sort();
        stores
    }

    /// Where the folder that the store in `dir` last served is now, if it can be found.
    pub(crate) fn new_place_of(&self, dir: &Path) -> Option<PathBuf> {
        let owner = read_owner(dir)?;
        Some(self.find_moved(&owner, owner.path())?.path().to_owned())
    }

    /// The folder that the store in `dir` last served.
    pub(crate) fn owner_of(dir: &Path) -> Option<PathBuf> {
        Some(read_owner(dir)?.path().to_owned())
    }

    /// The places in `stores` that the folder's links name, whether or not a store is there.
    pub(super) fn entries_for(&self, folder: &Folder) -> Vec<PathBuf> {
        let links = [self.identity_link(folder), self.path_link(folder)];
        links.iter().filter_map(|link| self.target(link)).collect()
    }

    /// Deletes the store of a folder that is gone, unless that has come back.
    pub(crate) fn remove(&self, store: &Store) -> Result<()> {
        let registry_lock = self.lock()?;
        let _store_lock = store.lock(&self.0.progress)?;
        if Self::owner_of(store.dir()).is_none_or(|owner| owner.exists()) {
            return Ok(());
        }
        self.delete_store(store.dir(), &registry_lock)
    }

    /// Deletes the store in `dir` and the links to it. The caller also holds the store's write lock.
    pub(crate) fn delete_store(&self, dir: &Path, _registry_lock: &Lock) -> Result<()> {
        let real = dir.real_path().doing("open", dir)?;
        // Half a store must never be opened, so it leaves in one step.
        let going = real.with_file_name(".expired.store");
        store::remove(&going)?;
        fault::point("store-file")
            .and_then(|()| fs::rename(&real, &going))
            .doing("remove", &real)?;
        for index in ["by-path", "by-folder"] {
            let links = fs::read_dir(self.0.data_dir.join(index)).into_iter().flatten().flatten();
            for link in links.map(|entry| entry.path()) {
                if self.target(&link).as_deref() == Some(dir) {
                    store::remove(&link)?;
                }
            }
        }
        // For a store in another place, `dir` is the link to it.
        store::remove(dir)?;
        store::remove(&going)
    }

    pub(crate) fn lock(&self) -> Result<Lock> {
        for name in ["stores", "by-path", "by-folder"] {
            let dir = self.0.data_dir.join(name);
            sys::fs::create_private_dir(&dir).doing("create", &dir)?;
        }
        Lock::acquire(&self.0.data_dir.join("lock"), &self.0.progress)
    }

    /// Works out what became of the folder, and brings the registry up to date.
    fn reconcile(&self, folder: &Folder, _lock: &Lock) -> Result<Option<Store>> {
        let Some((dir, owner)) = self.by_identity(folder).or_else(|| self.by_path(folder)) else {
            return Ok(None);
        };
        let mut store = Store::open(&dir)?;
        if let Some(owner) =
            owner.as_ref().filter(|owner| is_same_despite_numbers(&dir, owner, folder))
        {
            write_alias(&store, owner, folder)?;
        }
        match owner.filter(|owner| owner.identity != folder.identity) {
            // This folder was renamed, and a new folder at its old path has taken over the store.
            // So this one gets a copy of the history up to its own last checkpoint.
            Some(owner) if owner.path != folder.path => {
                let _writers = store.lock(&self.0.progress)?;
                let copy = self.create(folder)?;
                store.objects.copy_packs_to(&copy.objects)?;
                let fingerprint = recorded_fingerprint(&store, folder);
                copy_history(&store, &copy.lock(&self.0.progress)?, fingerprint)?;
                store = copy;
            }
            // This folder has the owner's path. If the owner was only renamed, the store goes
            // with it, and this folder has none.
            Some(owner) => {
                if let Some(renamed) = owner.find_among_siblings() {
                    return self.claim(&store, &renamed).map(|()| None);
                }
            }
            None => {}
        }
        self.claim(&store, folder)?;
        Ok(Some(store))
    }

    fn create(&self, folder: &Folder) -> Result<Store> {
        let name = folder.path.name().iter().take(40);
        let name: String = name
            .map(|&byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '-' })
            .collect();
        let name = format!("{}-{:012x}", name.trim_matches('-'), fastrand::u64(..1 << 48));
        Store::create(&self.0.data_dir.join("stores").join(name.trim_start_matches('-')))
    }

    /// Points the folder's links at `store`, and notes the folder as that store's owner.
    fn claim(&self, store: &Store, folder: &Folder) -> Result<()> {
        let target = Path::new("../stores").join(store.dir().file_name().unwrap_or_default());
        let mut links = vec![self.path_link(folder)];
        let twin = self.follow(&self.identity_link(folder)).and_then(|(_, owner)| owner);
        if !twin.is_some_and(|twin| twin.identity == folder.identity && twin.is_still_there()) {
            links.push(self.identity_link(folder));
        }
        for link in links {
            let temporary = link.with_file_name("new");
            let replace = || {
                if_found(fs::remove_file(&temporary))?;
                sys::fs::write_pointer(&temporary, &target)?;
                sys::fs::replace(&temporary, &link)?;
                link.parent().map_or(Ok(()), sys::fs::sync_path)
            };
            replace().doing("write", &link)?;
        }
        write_owner(store, folder)
    }
}

/// Whether `folder` is the `owner` of the store in `dir`, although its fingerprint has changed: by
/// a first write in an overlay, or on a disk without lasting identities by a mount or a rename.
fn is_same_despite_numbers(dir: &Path, owner: &Folder, folder: &Folder) -> bool {
    if owner.fingerprint() == folder.fingerprint() {
        return false;
    }
    if owner.path == folder.path && sys::identity::was_copied_up(folder.path(), &owner.identity) {
        return true;
    }
    !sys::identity::is_unique(&folder.identity) && {
        let likeness = Likeness::of(dir, folder.path());
        likeness.proves_same_folder() || likeness.are_both_empty
    }
}
