//! New objects. Any number of threads add them, and they land in as few packs as possible.

use std::{
    cell::RefCell,
    collections::HashSet,
    fs::File,
    io::{self, BufWriter, Read, Seek, Write},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
};

use gix_object::Kind;
use gix_pack::data::entry::Header;
use gix_zlib::{Compression, stream::deflate};
use libdeflater::{CompressionLvl, Compressor};

use super::{Lock, Objects, Temporary, objects::Packs, pack::Role, pack_writer::PackWriter};
use crate::base::{
    error::{Doing, Error, Result},
    fault,
    id::{Hasher, Id},
};

/// Larger files are streamed.
const LARGEST_IN_MEMORY: u64 = 1 << 20;
const SPOOL_BUFFER: usize = 256 << 10;
/// A full pack is finished on a thread of its own, which mostly waits for the disk.
const FULL_PACK: u64 = 64 << 20;
/// Smaller packs skip the wait for the disk, and pay by being checked whenever the store opens.
const LARGEST_FRESH_PACK: u64 = 256 << 10;

pub(crate) struct Batch<'a> {
    objects: &'a Objects,
    /// The packs whose objects need not be stored again.
    stored: Arc<Packs>,
    place: Place,
    /// The size at which a pack is finished, and the next one begun.
    full: u64,
    /// The role of its pack, if that is small.
    small_role: Role,
    state: Mutex<State>,
}

/// Where packs are written, and where they go.
#[derive(Clone)]
struct Place {
    tmp: PathBuf,
    pack_dir: PathBuf,
    /// The write lock, if the batch's owner does not hold it.
    lock: Option<PathBuf>,
}

impl Place {
    fn publish(&self, pack: PackWriter, role: Role) -> io::Result<Id> {
        let sealed = pack.seal(&self.tmp, role)?;
        let lock = self.lock.as_ref().map(|path| Lock::acquire(path, &Default::default()));
        let _lock = lock.transpose().map_err(io::Error::other)?;
        sealed.publish(&self.pack_dir)
    }
}

#[derive(Default)]
struct State {
    pack: Option<PackWriter>,
    added: HashSet<Id>,
    /// A write failed, so `added` names objects that are nowhere.
    failed: bool,
    /// The thread that is publishing the last full pack. It returns the id of one object in it.
    publishing: Option<JoinHandle<io::Result<Id>>>,
}

impl State {
    fn wait_for_full_pack(&mut self) -> io::Result<Option<Id>> {
        let wait = |thread: JoinHandle<_>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        self.publishing.take().map(wait).transpose()
    }
}

/// No pack may be published once the batch's owner has let go of the lock.
impl Drop for State {
    fn drop(&mut self) {
        let _ = self.publishing.take().map(JoinHandle::join);
    }
}

/// What a finished batch wrote.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Written {
    /// An object of its last pack: while that exists, the pack was not lost.
    pub witness: Option<Id>,
    /// Whether the batch was so large that it had to be synced.
    pub large: bool,
}

impl<'a> Batch<'a> {
    pub(super) fn new(objects: &'a Objects, tmp: PathBuf) -> Self {
        Self {
            objects,
            stored: objects.packs(),
            place: Place { tmp, pack_dir: objects.pack_dir(), lock: None },
            full: FULL_PACK,
            small_role: Role::Fresh,
            state: Mutex::default(),
        }
    }

    /// A batch for upkeep. It takes the write lock only to publish a pack, so that no writer sweeps
    /// away an index whose pack is about to follow. Upkeep is in no hurry, so its packs are larger.
    pub(super) fn publishing_under(self, lock: PathBuf) -> Self {
        Self { place: Place { lock: Some(lock), ..self.place }, full: 16 * FULL_PACK, ..self }
    }

    /// A batch that stores objects even if the store has them, to replace damaged copies.
    pub(crate) fn without_reuse(self) -> Self {
        Self { stored: Arc::default(), ..self }
    }

    /// A batch that waits for the disk however small it is. That is quicker than settling it just
    /// afterwards, which writes it again.
    pub(crate) fn synced(self) -> Self {
        Self { small_role: Role::Settled, ..self }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn has(&self, id: Id) -> bool {
        self.stored.own(id) || self.state().added.contains(&id)
    }

    pub(crate) fn add(&self, kind: Kind, data: &[u8]) -> Result<Id> {
        let id = Id::of(kind, data)?;
        if !self.has(id) {
            let mut entry = entry_header(kind, data.len() as u64);
            compress(kind, data, &mut entry);
            self.append(id, &mut &entry[..])?;
        }
        Ok(id)
    }

    /// Stores the first `size` bytes of a file. The inner error is the file's, and says
    /// `UnexpectedEof` if it shrank. If it is `probably_stored`, it is hashed before it is packed.
    pub(crate) fn add_file(
        &self,
        mut file: &File,
        size: u64,
        probably_stored: bool,
    ) -> Result<io::Result<Id>> {
        let mut chunk = vec![0; size.min(LARGEST_IN_MEMORY) as usize];
        if size <= LARGEST_IN_MEMORY {
            return match file.read_exact(&mut chunk) {
                Ok(()) => self.add(Kind::Blob, &chunk).map(Ok),
                Err(cause) => Ok(Err(cause)),
            };
        }
        if probably_stored {
            match hash_file(file, size)? {
                Ok(id) if !self.has(id) => {}
                hashed => return Ok(hashed),
            }
        }
        // The id is not known until the end, so the entry waits in a file of its own.
        let cannot_spool = |cause| Error::io("write to", self.place.tmp.display(), cause);
        let spool = Temporary::new(&self.place.tmp).map_err(cannot_spool)?;
        if let Err(cause) = file.rewind() {
            return Ok(Err(cause));
        }
        if let Err(cause) = file.read_exact(&mut chunk) {
            return Ok(Err(cause));
        }
        let mut hasher = Hasher::for_object(Kind::Blob, size);
        let mut entry = BufWriter::with_capacity(SPOOL_BUFFER, &spool.file);
        entry.write_all(&entry_header(Kind::Blob, size)).map_err(cannot_spool)?;
        let mut encoder = deflate::Write::new(entry, streaming_level(&chunk));
        let mut left = size;
        while !chunk.is_empty() {
            hasher.update(&chunk);
            encoder.write_all(&chunk).map_err(cannot_spool)?;
            left -= chunk.len() as u64;
            chunk.truncate(left.min(LARGEST_IN_MEMORY) as usize);
            if let Err(cause) = file.read_exact(&mut chunk) {
                return Ok(Err(cause));
            }
        }
        // Flushing the encoder ends its stream.
        encoder.flush().map_err(cannot_spool)?;
        encoder.into_inner().flush().map_err(cannot_spool)?;
        let id = hasher.finish()?;
        if !self.has(id) {
            (&spool.file).rewind().map_err(cannot_spool)?;
            self.append(id, &mut &spool.file)?;
        }
        Ok(Ok(id))
    }

    /// An empty file with no name, on the store's disk, for content that may be added later.
    pub(crate) fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.place.tmp).doing("write to", &self.place.tmp)
    }

    /// Adds a pack entry that is already compressed.
    pub(super) fn append(&self, id: Id, entry: &mut dyn Read) -> Result<()> {
        let written = self.try_append(id, entry);
        if written.is_err() {
            self.state().failed = true;
        }
        written.doing("write to", self.objects.pack_dir())
    }

    fn try_append(&self, id: Id, entry: &mut dyn Read) -> io::Result<()> {
        let mut state = self.state();
        if !state.added.insert(id) {
            return Ok(());
        }
        // The writer is only put back if the entry went in whole.
        let mut pack = state.pack.take().map_or_else(|| PackWriter::new(&self.place.tmp), Ok)?;
        fault::point("object-write")?;
        pack.append(id, entry)?;
        if pack.size() < self.full {
            state.pack = Some(pack);
            return Ok(());
        }
        state.wait_for_full_pack()?;
        let place = self.place.clone();
        let publish = move || place.publish(pack, Role::Settled);
        state.publishing = Some(thread::Builder::new().spawn(publish)?);
        Ok(())
    }

    /// Makes the objects readable. A small batch does not wait for the disk.
    pub(crate) fn finish(self) -> Result<Written> {
        let role = if self.has_large_pack() { Role::Settled } else { self.small_role };
        self.finish_as(role)
    }

    fn has_large_pack(&self) -> bool {
        self.state().pack.as_ref().is_some_and(|pack| pack.size() > LARGEST_FRESH_PACK)
    }

    pub(super) fn finish_as(self, role: Role) -> Result<Written> {
        let (pack_dir, has_large_pack) = (self.objects.pack_dir(), self.has_large_pack());
        let mut state = std::mem::take(&mut *self.state());
        let last = match state.pack.take() {
            _ if state.failed => Err(io::Error::other("an earlier write failed")),
            pack => pack.map(|pack| self.place.publish(pack, role)).transpose(),
        };
        let full = state.wait_for_full_pack().doing("write to", &pack_dir)?;
        let witness = last.doing("write to", &pack_dir)?.or(full);
        if witness.is_some() {
            self.objects.refresh()?;
        }
        Ok(Written { witness, large: full.is_some() || has_large_pack })
    }
}

/// The id that the first `size` bytes of a file have as a blob. The inner error is the file's.
pub(crate) fn hash_file(file: &File, size: u64) -> Result<io::Result<Id>> {
    let mut hasher = Hasher::for_object(Kind::Blob, size);
    let mut bytes = io::BufReader::with_capacity(size.min(256 << 10) as usize, file.take(size));
    Ok(match io::copy(&mut bytes, &mut hasher) {
        Ok(length) if length == size => Ok(hasher.finish()?),
        Ok(_) => Err(io::ErrorKind::UnexpectedEof.into()),
        Err(cause) => Err(cause),
    })
}

fn entry_header(kind: Kind, size: u64) -> Vec<u8> {
    let header = match kind {
        Kind::Blob => Header::Blob,
        Kind::Tree => Header::Tree,
        Kind::Commit => Header::Commit,
        Kind::Tag => Header::Tag,
    };
    let mut bytes = Vec::new();
    header.write_to(size, &mut bytes).expect("writing to memory");
    bytes
}

/// Appends `data` to `out` as a zlib stream. On source code, libdeflate's quickest level is about
/// as quick as that of zlib-rs, and its output is a quarter smaller.
///
/// Trees and commits are mostly ids, which do not shrink, so they get level 0 until a prune.
fn compress(kind: Kind, data: &[u8], out: &mut Vec<u8>) {
    fn at_level(level: i32) -> RefCell<Compressor> {
        Compressor::new(CompressionLvl::new(level).expect("0 and 1 are levels")).into()
    }
    thread_local! {
        static QUICK: RefCell<Compressor> = at_level(1);
        static PLAIN: RefCell<Compressor> = at_level(0);
    }
    let compressor = if kind == Kind::Blob { &QUICK } else { &PLAIN };
    compressor.with_borrow_mut(|compressor| {
        let start = out.len();
        out.resize(start + compressor.zlib_compress_bound(data.len()), 0);
        let length = compressor.zlib_compress(data, &mut out[start..]).expect("the bound fits");
        out.truncate(start + length);
    });
}

/// The level for a large file that starts with `first_chunk`. libdeflate cannot stream, so such a
/// file goes through zlib-rs, whose level 2 compresses about as well.
fn streaming_level(first_chunk: &[u8]) -> Compression {
    const SAMPLE: usize = 32 << 10;
    let sample = &first_chunk[first_chunk.len().saturating_sub(SAMPLE)..];
    let mut compressed = Vec::new();
    compress(Kind::Blob, sample, &mut compressed);
    // Media and archives do not shrink, and trying would keep the agent waiting for seconds.
    if compressed.len() >= sample.len() / 100 * 98 {
        return Compression::NONE;
    }
    Compression::new(2).expect("2 is a level")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;

    /// Stores `data` from a file, checks that it comes back, and returns its size in the pack.
    fn stored_size(data: &[u8]) -> usize {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::create(&dir.path().join("store")).unwrap();
        let path = dir.path().join("file");
        std::fs::write(&path, data).unwrap();
        let locked = store.lock(&Default::default()).unwrap();
        let batch = locked.batch();
        let file = File::open(path).unwrap();
        let id = batch.add_file(&file, data.len() as u64, false).unwrap().unwrap();
        batch.finish().unwrap();
        assert!(store.objects.read(id).unwrap() == data);
        store.object_sizes()[0].1 as usize
    }

    #[test]
    fn text_shrinks_and_noise_hardly_grows_on_both_sides_of_the_streaming_limit() {
        let limit = LARGEST_IN_MEMORY as usize;
        let mut rng = fastrand::Rng::with_seed(1);
        for size in [limit, limit + 1, 2 * limit] {
            let text: Vec<u8> =
                include_bytes!("batch.rs").iter().copied().cycle().take(size).collect();
            assert!(stored_size(&text) < size / 3, "{size}");
            let mut noise = vec![0; size];
            rng.fill(&mut noise);
            assert!(stored_size(&noise) < size + size / 100, "{size}");
        }
    }
}
