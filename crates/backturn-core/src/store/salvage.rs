//! Finding the store's damaged files, and saving what they still hold.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use backturn_sys as sys;
use gix_pack::data;

use super::{
    Batch, GIT_HEAD, LockedStore, Objects, Store, Sync,
    compact::{Copier, delta_cache},
    layout,
    objects::copy_checked,
    pack::{Pack, Role},
};
use crate::base::{
    error::{ErrorKind, Result},
    id::{HASH, Id},
    progress::Progress,
};

/// A larger size in an entry's header is taken for damage, rather than allocated.
const LARGEST_SALVAGED: u64 = 1 << 30;

impl Pack {
    /// Whether both files are whole, and every object is what its id says.
    pub(super) fn is_sound(&self) -> bool {
        if !self.is_intact().unwrap_or(false) {
            return false;
        }
        let mut entries: Vec<_> = self.index.iter().collect();
        entries.sort_unstable_by_key(|entry| entry.pack_offset);
        let mut bases = delta_cache();
        entries.iter().all(|entry| {
            let read =
                self.read_at(entry.pack_offset, &mut bases).ok().zip(Id::from_oid(&entry.oid));
            read.is_some_and(|((kind, size, bytes), id)| {
                matches!(copy_checked(id, kind, size, bytes, &mut io::sink()), Ok(Ok(())))
            })
        })
    }
}

impl Store {
    /// The packs that fail their checksums, or have no usable index.
    pub(crate) fn damaged_packs(&self, progress: &Progress) -> Vec<PathBuf> {
        let packs = self.objects.packs();
        let task = progress.begin("Checking packs", Some(packs.usable.len() as u64));
        let own = packs.usable.iter().filter(|pack| pack.role != Role::Borrowed);
        let damaged = own.filter(|pack| {
            task.advance(1);
            // One that was merged away meanwhile is not damaged.
            !pack.is_intact().unwrap_or(false) && pack.is_current()
        });
        damaged.map(|pack| pack.path.clone()).chain(packs.broken.clone()).collect()
    }

    /// The fixed files that say something else than they should, each with its right content.
    fn damaged_fixtures(&self) -> impl Iterator<Item = (PathBuf, String)> {
        let files = [
            (self.dir.join("HEAD"), GIT_HEAD.to_owned()),
            (self.dir.join("config"), super::git_config(self.format())),
            (self.file(layout::FORMAT), format!("{}\n", self.format())),
        ];
        // The user may have added to git's settings.
        let is_whole = |path: &Path, content: &str| {
            fs::read_to_string(path)
                .is_ok_and(|found| content.lines().all(|line| found.contains(line)))
        };
        files.into_iter().filter(move |(path, content)| !is_whole(path, content))
    }

    pub(crate) fn damaged_files(&self) -> Vec<PathBuf> {
        self.damaged_fixtures().map(|(path, _)| path).collect()
    }
}

impl LockedStore<'_> {
    pub(crate) fn rewrite_damaged_files(&self) -> Result<()> {
        self.damaged_fixtures()
            .try_for_each(|(path, content)| self.replace(&path, content.as_bytes(), Sync::Wait))
    }

    /// Copies every object that can be read out of `damaged` and of the packs that were set aside
    /// before, and sets those aside too.
    pub(crate) fn salvage(&self, damaged: &[PathBuf]) -> Result<()> {
        let earlier = super::collect::entries(&self.file(layout::TORN));
        let earlier = earlier.filter(|path| path.extension().is_some_and(|kind| kind == "pack"));
        let stamps: Vec<_> = damaged.iter().map(|path| sys::stamp::Stamp::at(path)).collect();
        let batch = self.batch().without_reuse();
        for path in damaged.iter().cloned().chain(earlier) {
            let has_whole_index =
                |pack: &Pack| super::pack::ends_in_its_digest(pack.index.path()).unwrap_or(false);
            match Pack::open(&path).ok().filter(has_whole_index) {
                Some(pack) => match Copier::new(&pack).copy_all(&batch) {
                    Err(cause) if cause.kind() != ErrorKind::Damaged => return Err(cause),
                    _ => {}
                },
                None => copy_without_index(&path, &batch)?,
            }
        }
        batch.finish_as(Role::Settled)?;
        // A copy that came out whole has the pack's name, and has taken its place.
        let stale = damaged
            .iter()
            .zip(stamps)
            .filter(|(path, stamp)| sys::stamp::Stamp::at(path) == *stamp);
        self.set_aside(stale.map(|(pack, _)| pack))
    }

    /// Copies the objects of `missing` that another repository has, and returns how many it has.
    pub(crate) fn fetch_from(&self, objects_dir: PathBuf, missing: &[Id]) -> Result<usize> {
        let Ok(other) = Objects::open(objects_dir) else { return Ok(0) };
        let batch = self.batch().without_reuse();
        let mut fetched = 0;
        for (kind, bytes) in missing.iter().filter_map(|&id| other.read_with_kind(id).ok()) {
            batch.add(kind, &bytes)?;
            fetched += 1;
        }
        batch.finish_as(Role::Settled)?;
        Ok(fetched)
    }
}

/// Reads entry after entry until one makes no sense. Each is stored under the id that it hashes to.
fn copy_without_index(path: &Path, batch: &Batch<'_>) -> Result<()> {
    let mapped = File::open(path).and_then(|file| sys::fs::map(&file)).ok();
    let pack = mapped.and_then(|bytes| data::File::from_data(bytes, path.to_owned(), HASH).ok());
    let Some(pack) = pack else { return Ok(()) };
    let mut offset = data::header::SIZE as u64;
    let mut bases = delta_cache();
    let mut bytes = Vec::new();
    while offset < pack.pack_end() as u64
        && let Ok(entry) = pack.entry(offset)
        && entry.decompressed_size <= LARGEST_SALVAGED
    {
        let start = entry.data_offset;
        let decoded = pack.decode_entry(
            entry,
            &mut bytes,
            &mut Default::default(),
            &|_, _| Ok(None),
            &mut bases,
        );
        let Ok(decoded) = decoded else { break };
        batch.add(decoded.kind, &bytes)?;
        offset = start + decoded.compressed_size as u64;
    }
    Ok(())
}
