//! Giving space back: what is needed is copied out of the old packs, and only then do they go.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use backturn_sys::fs::{if_found, remove_all};

use super::{
    Batch, LockedStore, ReachableObjects, Store,
    compact::{Copier, remove_pack},
    layout,
    pack::{Pack, Role},
};
use crate::base::{
    environment::Environment,
    error::{Doing, Error, Result},
    id::Id,
};

/// A dense pack of this size is worth rewriting only if a twentieth of it would go.
const WORTH_KEEPING: u64 = 64 << 20;
/// The most that is copied before its sources go, where the disk has no room for all at once.
const PIECE: u64 = 16 << 20;

/// Packs that are to be replaced.
pub(crate) struct OldPacks(pub(super) Vec<Arc<Pack>>);

impl Pack {
    /// Each object, with the bytes that it takes.
    pub(super) fn sizes(&self) -> impl Iterator<Item = (Id, u64)> + '_ {
        let offsets = self.index.sorted_offsets();
        self.index.iter().filter_map(move |entry| {
            let next = offsets.get(offsets.partition_point(|&other| other <= entry.pack_offset));
            let end = next.copied().unwrap_or(self.stamp.size.saturating_sub(20));
            Some((Id::from_oid(&entry.oid)?, end.saturating_sub(entry.pack_offset)))
        })
    }

    fn needed_bytes(&self, needed: &ReachableObjects) -> u64 {
        self.sizes().filter(|(id, _)| needed.contains(*id)).map(|(_, size)| size).sum()
    }
}

impl OldPacks {
    /// Leaves alone the large dense packs that hold little to drop.
    pub(crate) fn worth_rewriting(mut self, needed: &ReachableObjects) -> Self {
        self.0.retain(|pack| {
            pack.role != Role::Dense
                || pack.stamp.size < WORTH_KEEPING
                || pack.needed_bytes(needed) < pack.stamp.size / 20 * 19
        });
        self
    }

    /// Leaves alone the packs of which everything is needed.
    pub(crate) fn with_garbage(mut self, needed: &ReachableObjects) -> Self {
        self.0.retain(|pack| pack.sizes().any(|(id, _)| !needed.contains(id)));
        self
    }

    /// The bytes that it takes to copy what is needed of all of them.
    pub(crate) fn needed_bytes(&self, needed: &ReachableObjects) -> u64 {
        self.0.iter().map(|pack| pack.needed_bytes(needed)).sum()
    }

    /// The most bytes that it can take to copy one of them.
    pub(crate) fn largest(&self) -> u64 {
        self.0.iter().map(|pack| pack.stamp.size).max().unwrap_or(0)
    }

    /// Splits the packs into sets that can each be copied into the `free` bytes and what the sets
    /// before have given back. The first set holds the packs of which nothing is needed, and may be
    /// empty.
    pub(crate) fn in_pieces(&self, needed: &ReachableObjects, mut free: u64) -> Vec<Self> {
        let mut packs: Vec<_> =
            self.0.iter().map(|pack| (pack.needed_bytes(needed), pack.clone())).collect();
        packs.sort_by_key(|(bytes, _)| *bytes);
        let mut pieces = vec![Self(Vec::new())];
        let mut room = 0;
        for (bytes, pack) in packs {
            if bytes > room {
                pieces.push(Self(Vec::new()));
                // The other half is for the index, and for objects that lose their deltas.
                room = PIECE.min(free / 2);
            }
            room = room.saturating_sub(bytes);
            free = free.saturating_add(pack.stamp.size - bytes);
            pieces.last_mut().expect("there is a first").0.push(pack);
        }
        pieces
    }
}

impl Store {
    /// The bytes of the store's own packs, which are known without a look at the disk.
    pub(crate) fn pack_bytes(&self) -> u64 {
        let packs = self.objects.packs();
        let own = packs.usable.iter().filter(|pack| pack.role != Role::Borrowed);
        own.map(|pack| pack.stamp.size).sum()
    }

    /// The bytes that each object takes, once for each copy.
    pub(crate) fn object_sizes(&self) -> Vec<(Id, u64)> {
        let packs = self.objects.packs();
        let own = packs.usable.iter().filter(|pack| pack.role != Role::Borrowed);
        own.flat_map(|pack| pack.sizes()).collect()
    }

    /// The objects of the packs that were written after `time`, in nanoseconds since 1970.
    pub(crate) fn objects_since(&self, time: i64) -> Vec<Id> {
        let packs = self.objects.packs();
        let young = packs.with_role(Role::Settled).filter(|pack| pack.stamp.mtime > time);
        young.flat_map(|pack| pack.sizes().map(|(id, _)| id)).collect()
    }

    /// The needed objects of `old` that no other pack holds.
    pub(super) fn only_in(&self, old: &OldPacks, needed: &ReachableObjects) -> HashSet<Id> {
        let packs = self.objects.packs();
        let stays = |pack: &&Arc<Pack>| {
            matches!(pack.role, Role::Settled | Role::Dense)
                && !old.0.iter().any(|old| old.path == pack.path && old.is_current())
        };
        let others: Vec<_> = packs.usable.iter().filter(stays).collect();
        let mut only_in_old = HashSet::new();
        for pack in &old.0 {
            // A copy in an older pack may be the damaged one that this pack was written to replace.
            let has_newer_copy = |id| {
                let mut newer = others.iter().filter(|other| other.stamp.mtime >= pack.stamp.mtime);
                newer.any(|other| other.offset_of(id).is_some())
            };
            for (id, _) in pack.sizes() {
                if needed.contains(id) && !has_newer_copy(id) {
                    only_in_old.insert(id);
                }
            }
        }
        only_in_old
    }

    /// Copies what is needed of `old` with deltas, and returns whether git could do that. This is
    /// slow, so it runs without the write lock. The caller is the only one doing upkeep.
    pub(crate) fn copy_densely(
        &self,
        env: &Environment,
        old: &OldPacks,
        needed: &ReachableObjects,
    ) -> Result<bool> {
        // Starting a batch empties upkeep's temporary folder, which git writes to.
        self.upkeep_batch()?;
        let wanted = self.only_in(old, needed);
        let listed = needed.listed.iter().filter(|(id, _)| wanted.contains(id));
        Ok(wanted.is_empty() || self.write_dense_pack(env, listed)?)
    }

    /// Like [`Self::copy_densely`], without deltas.
    pub(crate) fn copy_plainly(&self, old: &OldPacks, needed: &ReachableObjects) -> Result<()> {
        self.copy_out(old, needed, self.upkeep_batch()?)
    }

    fn copy_out(&self, old: &OldPacks, needed: &ReachableObjects, batch: Batch<'_>) -> Result<()> {
        let batch = batch.without_reuse();
        let mut wanted = self.only_in(old, needed);
        let mut damage = None;
        for pack in &old.0 {
            let mut copied = Vec::new();
            Copier::new(pack).copy_wanted(&wanted, &batch, |id, outcome| match outcome {
                Ok(()) => copied.push(id),
                Err(cause) => damage = Some(cause),
            })?;
            for id in copied {
                wanted.remove(&id);
            }
        }
        // A damaged copy does no harm if another of the packs had a sound one.
        match damage.filter(|_| !wanted.is_empty()) {
            Some(cause) => Err(cause),
            None => batch.finish_as(Role::Settled).map(drop),
        }
    }

    /// Fails while a pack has no usable index, since it may hold anything.
    pub(crate) fn require_readable_packs(&self) -> Result<()> {
        let packs = self.objects.packs();
        match packs.broken.first() {
            Some(path) => Err(Error::damaged(format!("{} cannot be read", path.display()))),
            None => Ok(()),
        }
    }
}

impl LockedStore<'_> {
    /// Every pack of the store's own. The caller has synced them.
    pub(crate) fn old_packs(&self) -> OldPacks {
        let packs = self.objects.packs();
        OldPacks(packs.usable.iter().filter(|pack| pack.role != Role::Borrowed).cloned().collect())
    }

    /// Removes `old`, after copying whatever is needed and still only there. The caller holds the
    /// lock, and `needed` is complete under it.
    pub(crate) fn drop_packs(&self, old: &OldPacks, needed: &ReachableObjects) -> Result<()> {
        self.copy_out(old, needed, self.batch())?;
        // A pack is named by its digest. If all of one was needed, its copy has replaced it, and stays.
        for pack in old.0.iter().filter(|pack| pack.is_current()) {
            remove_pack(&pack.path)?;
        }
        self.objects.refresh()
    }

    /// Removes whatever holds objects besides the packs: the loose objects of a `git gc`, once the
    /// needed ones are packed, and temporary files. The caller is the only one doing upkeep, and
    /// `needed` is complete.
    pub(crate) fn drop_leftovers(&self, needed: &ReachableObjects) -> Result<()> {
        let batch = self.batch();
        for (id, _) in &needed.listed {
            if let Some((kind, bytes)) = self.objects.read_if_only_loose(*id)? {
                batch.add(kind, &bytes)?;
            }
        }
        batch.finish_as(Role::Settled)?;
        let pack_dir = self.objects.pack_dir();
        let is_git_scrap = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            name.starts_with(b"tmp_") || name.starts_with(b"multi-pack-index")
        };
        let mut leftovers: Vec<PathBuf> =
            entries(&self.dir.join("objects")).filter(|path| *path != pack_dir).collect();
        leftovers.extend(entries(&pack_dir).filter(is_git_scrap));
        leftovers.extend(entries(&self.file(layout::UPKEEP_TMP)));
        leftovers.push(self.file(layout::MERGE_FAILED));
        for path in leftovers {
            remove(&path)?;
        }
        for path in self.set_aside_files() {
            let _ = remove(&path); // Another process still reads it, and the next prune tries again.
        }
        Ok(())
    }

    /// The removed files that another process still has open, which happens only on Windows.
    pub(crate) fn set_aside_files(&self) -> Vec<PathBuf> {
        let folders = [self.objects.pack_dir(), self.own_dir()];
        folders
            .iter()
            .flat_map(|folder| entries(folder))
            .filter(|it| super::is_set_aside(it))
            .collect()
    }
}

pub(super) fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Removes a file or a folder, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    if_found(remove_all(path)).map(drop).doing("remove", path)
}
