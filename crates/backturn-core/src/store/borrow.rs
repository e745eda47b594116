//! The fast first checkpoint: blobs that the project's git already holds are not stored again.
//!
//! Its packs are hard-linked, so `git gc` and `rm -rf .git` cannot take them away. They are the
//! user's files and hold their whole history, so they are never written to, and are let go once
//! the needed objects have been copied out.
//!
//! Git may have converted a file on its way into a blob. So a file is hashed first if there is any
//! sign of that, or if the project is small. The others are listed, and compared with their blobs
//! off the agent's path.

use std::{
    collections::HashSet,
    fs,
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use backturn_sys::{self as sys, dir::Dir, path::RealPath, stamp::Stamp};

use super::{
    LockedStore, Objects, Store,
    compact::{Copier, remove_pack},
    hash_file, layout,
    objects::Packs,
    pack::Role,
    unverified::BorrowedFile,
};
use crate::{
    base::{
        error::{Doing, Result},
        id::Id,
        path::RelPath,
        progress::Progress,
    },
    git::{Conversions, Index, Repository},
};

/// In a project of at most this many files, hashing up to `HASHED_BYTES` is too quick to notice.
const SMALL_PROJECT: usize = 4000;
const HASHED_BYTES: u64 = 32 << 20;

/// Gives a first scan the blob ids of the files that git's packs already hold.
pub(crate) struct Lender<'a> {
    index: &'a Index,
    conversions: Conversions,
    packs: Arc<Packs>,
    /// For each of the usable `packs`, whether anything was borrowed from it.
    used: Vec<AtomicBool>,
    work_tree: Dir,
    /// How many more bytes may be hashed although nothing suggests a conversion.
    hash_budget: AtomicU64,
    unverified: Mutex<Vec<BorrowedFile>>,
}

impl<'a> Lender<'a> {
    /// Links the repository's packs into the store. Where links are impossible, they are copied
    /// as long as that is less work than reading `wanted_bytes` of files.
    pub(crate) fn new(
        store: &Store,
        repo: &Repository,
        index: &'a Index,
        mut conversions: Conversions,
        wanted_bytes: u64,
    ) -> Result<Self> {
        let work_tree = Dir::open(&repo.work_tree).doing("open", &repo.work_tree)?;
        if let Ok(objects) = Objects::open(repo.common_dir.join("objects")) {
            conversions.add_former_rules(repo, index, &|id| objects.read(id).ok());
        }
        let mut budget = wanted_bytes;
        let entries = fs::read_dir(repo.common_dir.join("objects/pack")).into_iter().flatten();
        for pack in entries.flatten().map(|entry| entry.path()) {
            if pack.extension().is_some_and(|extension| extension == "pack") {
                let name = pack.file_name().unwrap_or_default().to_string_lossy();
                let link =
                    store.objects.pack_dir().join(format!("{}{name}", Role::Borrowed.prefix()));
                if !link.exists() && take_pack(store, &pack, &link, &mut budget).is_none() {
                    remove_pack(&link)?;
                }
            }
        }
        store.objects.refresh()?;
        let packs = store.objects.packs();
        let used = packs.usable.iter().map(|_| AtomicBool::new(false)).collect();
        let hash_budget = if index.file_count() <= SMALL_PROJECT { HASHED_BYTES } else { 0 };
        Ok(Self {
            index,
            conversions,
            packs,
            used,
            work_tree,
            hash_budget: hash_budget.into(),
            unverified: Mutex::default(),
        })
    }

    /// The id of the file's exact bytes, if a linked pack holds them.
    pub(crate) fn lend(&self, path: &RelPath, stamp: &Stamp) -> Option<Id> {
        let id = self.index.blob_of(path.as_bytes(), stamp)?;
        let (pack, used, offset) = (self.packs.usable.iter().zip(&self.used))
            .find_map(|(pack, used)| Some((pack, used, pack.offset_of(id)?)))?;
        if pack.size_at(offset).ok()? != stamp.size {
            return None;
        }
        if self.conversions.may_convert(path, stamp) || self.spend_hash_budget(stamp.size) {
            if self.hash(path, stamp)? != id {
                return None;
            }
        } else {
            let file = BorrowedFile::new(path, stamp);
            self.unverified.lock().unwrap_or_else(PoisonError::into_inner).push(file);
        }
        used.store(true, Relaxed);
        Some(id)
    }

    fn spend_hash_budget(&self, bytes: u64) -> bool {
        self.hash_budget.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }

    fn hash(&self, path: &RelPath, stamp: &Stamp) -> Option<Id> {
        let folder = self.work_tree.descend(&path.parent()).ok()?;
        let (file, _) = folder.open_file(path.name()).ok().filter(|(_, now)| now == stamp)?;
        hash_file(&file, stamp.size).ok()?.ok()
    }

    /// Drops the links that nothing was borrowed from, and makes the others last.
    pub(crate) fn finish(self, store: &LockedStore<'_>) -> Result<()> {
        let unused =
            self.packs.usable.iter().zip(&self.used).filter(|(_, used)| !used.load(Relaxed));
        let unused = unused.map(|(pack, _)| &pack.path).chain(&self.packs.broken);
        for path in unused.filter(|path| Role::of(path) == Role::Borrowed) {
            remove_pack(path)?;
        }
        store.save_unverified(
            &self.unverified.into_inner().unwrap_or_else(PoisonError::into_inner),
        )?;
        let pack_dir = store.objects.pack_dir();
        sys::fs::sync_path(&pack_dir).doing("sync", &pack_dir)?;
        store.objects.refresh()
    }
}

/// Links or copies a pack and its index into the store. A copy is paid for from `budget`, in
/// bytes. After a failure, the files that the pack holds are just read from the workspace.
fn take_pack(store: &Store, pack: &Path, link: &Path, budget: &mut u64) -> Option<()> {
    for extension in ["idx", "pack"] {
        let (from, to) = (pack.with_extension(extension), link.with_extension(extension));
        // A link to a symlink would still depend on the file that it points at.
        let from = from.real_path().ok()?;
        if fs::hard_link(&from, &to).is_err() {
            *budget = budget.checked_sub(from.metadata().ok()?.len())?;
            // This clones where the file system can.
            let copy = store.file(layout::TMP).join("borrowed");
            fs::copy(&from, &copy).ok()?;
            sys::fs::sync_path(&copy).ok()?;
            fs::rename(&copy, &to).ok()?;
        }
    }
    Some(())
}

impl Store {
    pub(crate) fn has_borrowed_packs(&self) -> bool {
        self.objects.packs().with_role(Role::Borrowed).next().is_some()
    }

    pub(crate) fn is_only_borrowed(&self, id: Id) -> bool {
        let packs = self.objects.packs();
        !packs.own(id) && packs.find(id).is_some()
    }

    /// Copies the objects of `needed` that only borrowed packs hold, checking each, and returns
    /// those that turn out to be corrupt. This is slow, so it runs without the write lock; the
    /// caller makes sure that it is the only copier.
    pub(crate) fn copy_borrowed(
        &self,
        needed: &HashSet<Id>,
        progress: &Progress,
    ) -> Result<Vec<Id>> {
        let batch = self.upkeep_batch()?;
        let packs = self.objects.packs();
        let mut wanted: HashSet<Id> = needed.iter().copied().filter(|&id| !packs.own(id)).collect();
        let task = progress.begin("Copying objects from git", Some(wanted.len() as u64));
        let mut corrupt = Vec::new();
        for pack in packs.with_role(Role::Borrowed) {
            Copier::new(pack).copy_wanted(&wanted, &batch, |id, outcome| {
                if outcome.is_err() {
                    corrupt.push(id);
                }
                task.advance(1);
            })?;
            wanted.retain(|&id| pack.offset_of(id).is_none());
        }
        batch.finish_as(Role::Settled)?;
        Ok(corrupt)
    }
}

impl LockedStore<'_> {
    /// The caller has made sure that no needed object is only in a borrowed pack.
    pub(crate) fn drop_borrowed_packs(&self) -> Result<()> {
        for pack in self.objects.packs().with_role(Role::Borrowed) {
            remove_pack(&pack.path)?;
        }
        self.objects.refresh()
    }
}
