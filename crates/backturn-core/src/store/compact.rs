//! Keeping the number of packs small, and telling which fresh ones a power cut tore.
//!
//! Each write adds one small pack. Several of a size are merged into one, so an object is copied
//! only a few times, and no merge is large enough to be felt. Upkeep merges the larger ones.

use std::{
    collections::HashSet,
    fs,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use backturn_sys::{self as sys, fs::if_found};
use gix_pack::cache::DecodeEntry;

use super::{
    Batch, LockedStore, Store, Sync, Written, layout,
    objects::{copy_checked, unreadable},
    pack::{Pack, Role, Tee},
};
use crate::base::{
    error::{Doing, ErrorKind, Result},
    fault,
    id::Id,
};

/// So many packs of one size class are merged into one.
const MERGE_AT: usize = 8;
/// The daemon merges sooner, since no one waits for it, and every command opens every pack.
const MERGE_EARLY_AT: usize = 4;
/// The sizes of the packs that only upkeep merges.
const LARGE: Range<u64> = 4 << 20..512 << 20;
/// The size classes that a writer merges itself.
const SIZE_CLASSES: [Range<u64>; 2] = [0..512 << 10, 512 << 10..4 << 20];

impl Store {
    /// The large packs that are due to be merged: if there are many, all but those that outweigh
    /// the smaller ones together. So an object is copied a logarithmic number of times.
    fn large_to_merge(&self) -> Vec<Arc<Pack>> {
        let packs = self.objects.packs();
        let is_large =
            |pack: &&Arc<Pack>| pack.role == Role::Settled && LARGE.contains(&pack.stamp.size);
        let mut large: Vec<_> = packs.usable.iter().filter(is_large).cloned().collect();
        if large.len() < MERGE_AT {
            return Vec::new();
        }
        large.sort_by_key(|pack| pack.stamp.size);
        while let [smaller @ .., last] = &large[..]
            && smaller.len() > 1
            && last.stamp.size > smaller.iter().map(|pack| pack.stamp.size).sum()
        {
            large.pop();
        }
        large
    }

    pub(crate) fn has_many_large_packs(&self) -> bool {
        !self.large_to_merge().is_empty() && !self.file(layout::MERGE_FAILED).exists()
    }

    /// This is slow, so it runs without the write lock. The caller is the only one doing upkeep.
    pub(crate) fn merge_large_packs(&self) -> Result<()> {
        let batch = self.upkeep_batch()?;
        let sources = self.large_to_merge();
        let merged = self.merge(sources.iter().map(|pack| &**pack), batch);
        if sources.iter().any(|pack| pack.path.exists()) {
            // Without this marker every command would start the merge again. The daily prune gives it another try.
            let _ = sys::fs::private_file().open(self.file(layout::MERGE_FAILED));
        }
        merged
    }

    fn merge<'a>(&self, sources: impl Iterator<Item = &'a Pack>, batch: Batch<'_>) -> Result<()> {
        let batch = batch.without_reuse();
        let mut copied = Vec::new();
        for pack in sources {
            match Copier::new(pack).copy_all(&batch) {
                Ok(()) => copied.push(pack),
                // What can be read is copied, and the pack stays as evidence.
                Err(cause) if cause.kind() == ErrorKind::Damaged => {}
                Err(cause) => return Err(cause),
            }
        }
        batch.finish_as(Role::Settled)?;
        for pack in copied {
            if pack.is_current() {
                remove_pack(&pack.path)?;
            }
        }
        self.objects.refresh()
    }

    /// Whether the machine may have restarted since the fresh packs were last checked.
    fn has_restarted(&self) -> bool {
        sys::fs::boot_id().is_none_or(|boot| fs::read(self.file(layout::BOOT)).ok() != Some(boot))
    }

    /// Whether the daemon has fallen so far behind that the writer must merge the fresh packs itself.
    pub(crate) fn has_too_many_fresh_packs(&self) -> bool {
        self.objects.packs().with_role(Role::Fresh).count() >= MERGE_AT + 2
    }

    /// The fresh packs that did not reach the disk whole.
    pub(crate) fn torn_packs(&self) -> Result<Vec<PathBuf>> {
        let packs = self.objects.packs();
        let broken = packs.broken.iter().filter(|path| Role::of(path) == Role::Fresh);
        let mut torn: Vec<PathBuf> = broken.cloned().collect();
        // Only a stop of the machine can tear a pack in the middle.
        let has_restarted = self.has_restarted();
        for pack in packs.with_role(Role::Fresh) {
            let is_whole = if has_restarted { pack.is_intact() } else { pack.has_its_ends() };
            // A pack that was merged away meanwhile is not torn.
            if if_found(is_whole).doing("read", &pack.path)? == Some(false) {
                torn.push(pack.path.clone());
            }
        }
        Ok(torn)
    }
}

impl LockedStore<'_> {
    /// Merges packs where enough have gathered.
    pub(crate) fn compact(&self, written: Written) -> Result<()> {
        // Settling after a large pack too means that only the last few writes can be torn.
        if written.large {
            self.sync_objects()?;
        }
        self.merge_small_packs(MERGE_AT)
    }

    /// Like [`Self::compact`], for the daemon.
    pub(crate) fn compact_early(&self) -> Result<()> {
        self.merge_small_packs(MERGE_EARLY_AT)
    }

    fn merge_small_packs(&self, merge_at: usize) -> Result<()> {
        if self.objects.packs().with_role(Role::Fresh).count() >= merge_at {
            self.sync_objects()?;
        }
        for sizes in SIZE_CLASSES {
            let packs = self.objects.packs();
            let class =
                || packs.with_role(Role::Settled).filter(|pack| sizes.contains(&pack.stamp.size));
            if class().count() >= merge_at {
                self.merge(class(), self.batch())?;
            }
        }
        Ok(())
    }

    /// Waits until every object is on disk.
    pub(crate) fn sync_objects(&self) -> Result<()> {
        self.merge(self.objects.packs().with_role(Role::Fresh), self.batch())
    }

    /// Moves torn packs out of the way, after leaving `marker` to say that history needs a check.
    pub(crate) fn set_aside_torn_packs(&self, marker: &str) -> Result<()> {
        let torn = self.torn_packs()?;
        if torn.is_empty() {
            if let Some(boot) = sys::fs::boot_id()
                && self.has_restarted()
            {
                // If this fails, the next writer only checks the fresh packs again.
                let _ = self.replace(&self.file(layout::BOOT), &boot, Sync::Skip);
            }
            return Ok(());
        }
        self.replace(&self.file(marker), b"", Sync::Wait)?;
        self.set_aside(&torn)
    }

    /// Keeps bytes that a repair could not read, beside the torn packs.
    pub(crate) fn keep_as_evidence(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let aside = self.file(layout::TORN);
        sys::fs::create_private_dir(&aside).doing("create", &aside)?;
        self.replace(&aside.join(format!("{name}-{:.12}", Id::digest(bytes)?)), bytes, Sync::Wait)
    }

    /// Moves packs to where only a repair looks for them.
    pub(super) fn set_aside<'a>(&self, packs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        let aside = self.file(layout::TORN);
        sys::fs::create_private_dir(&aside).doing("create", &aside)?;
        for path in packs.into_iter().flat_map(|pack| [pack.clone(), pack.with_extension("idx")]) {
            let to = aside.join(path.file_name().unwrap_or_default());
            if_found(fs::rename(&path, to)).doing("move", &path)?;
        }
        self.objects.refresh()
    }
}

/// Keeps the bases of deltas, for reading much of a pack in order.
pub(super) fn delta_cache() -> impl DecodeEntry {
    gix_pack::cache::lru::MemoryCappedHashmap::new(32 << 20)
}

pub(super) fn remove_pack(path: &Path) -> Result<()> {
    fault::point("pack-remove").doing("remove", path)?;
    // The last three exist if git wrote the pack.
    for path in ["pack", "idx", "rev", "bitmap", "mtimes"].map(|kind| path.with_extension(kind)) {
        if_found(sys::fs::remove_file(&path)).doing("remove", &path)?;
    }
    Ok(())
}

/// Copies objects out of a pack, without compressing them again unless they are deltas.
pub(super) struct Copier<'a> {
    pack: &'a Pack,
    offsets: Vec<u64>,
}

impl<'a> Copier<'a> {
    pub(super) fn new(pack: &'a Pack) -> Self {
        Self { pack, offsets: pack.index.sorted_offsets() }
    }

    /// Copies every object that can be read, and then fails if any could not.
    pub(super) fn copy_all(&self, batch: &Batch<'_>) -> Result<()> {
        let mut outcome = Ok(());
        for entry in self.pack.index.iter() {
            let Some(id) = Id::from_oid(&entry.oid) else { continue };
            let offset = entry.pack_offset;
            let copied = match entry.crc32 {
                Some(crc) if self.is_whole_with_crc(offset, crc).unwrap_or(false) => {
                    batch.append(id, &mut self.raw(offset))
                }
                _ => self.copy_verified(id, offset, &mut gix_pack::cache::Never, batch),
            };
            match copied {
                Err(cause) if cause.kind() == ErrorKind::Damaged => outcome = Err(cause),
                copied => copied?,
            }
        }
        outcome
    }

    /// The entry at `offset` as the pack has it: its header and its compressed bytes.
    fn raw(&self, offset: u64) -> impl Read + '_ {
        let next = self.offsets.get(self.offsets.partition_point(|&other| other <= offset));
        let end = next.copied().unwrap_or(self.pack.stamp.size.saturating_sub(20));
        self.pack.bytes_from(offset).take(end.saturating_sub(offset))
    }

    /// Whether the entry at `offset` has the `expected` checksum and is no delta, so that its
    /// bytes can be copied as they are.
    fn is_whole_with_crc(&self, offset: u64, expected: u32) -> io::Result<bool> {
        let mut crc = crc32fast::Hasher::new();
        io::copy(&mut self.raw(offset), &mut Tee(io::sink(), |bytes: &[u8]| crc.update(bytes)))?;
        Ok(crc.finalize() == expected && self.pack.entry(offset)?.header.is_base())
    }

    /// Copies those of `wanted` that the pack holds, in its own order, and tells `each` whether
    /// that one was sound.
    pub(super) fn copy_wanted(
        &self,
        wanted: &HashSet<Id>,
        batch: &Batch<'_>,
        mut each: impl FnMut(Id, Result<()>),
    ) -> Result<()> {
        let entries = self.pack.index.iter();
        let held = entries.filter_map(|entry| Some((entry.pack_offset, Id::from_oid(&entry.oid)?)));
        let mut held: Vec<_> = held.filter(|(_, id)| wanted.contains(id)).collect();
        held.sort_unstable();
        let mut bases = delta_cache();
        for (offset, id) in held {
            match self.copy_verified(id, offset, &mut bases, batch) {
                Err(cause) if cause.kind() != ErrorKind::Damaged => return Err(cause),
                outcome => each(id, outcome),
            }
        }
        Ok(())
    }

    /// Copies one object, if it hashes to its id.
    fn copy_verified(
        &self,
        id: Id,
        offset: u64,
        bases: &mut dyn DecodeEntry,
        batch: &Batch<'_>,
    ) -> Result<()> {
        let bad = |cause| unreadable(id, cause);
        let (kind, size, bytes) = self.pack.read_at(offset, bases).map_err(bad)?;
        // Content can be whole while the end of its stream is not, as in a pack that is cut short.
        let index = &self.pack.index;
        let crc = index.lookup(id.oid()).and_then(|position| index.crc32_at_index(position));
        if crc.is_some_and(|crc| self.is_whole_with_crc(offset, crc).unwrap_or(false)) {
            copy_checked(id, kind, size, bytes, &mut io::sink())?.map_err(bad)?;
            return batch.append(id, &mut self.raw(offset));
        }
        let mut data = Vec::new();
        copy_checked(id, kind, size, bytes, &mut data)?.map_err(bad)?;
        batch.add(kind, &data).map(drop)
    }
}
