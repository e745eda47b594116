//! The stat cache: one checksummed record per folder, and a trailer that names the root's.
//!
//! A record refers to its subfolders' by offset. A scan appends the records that changed and a
//! new trailer, so its cost follows the change. Whatever fails its checksum is simply scanned again.

use std::{fs::File, io::Write};

use zerocopy::{
    FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned,
    little_endian::{I64, U16, U32, U64},
};

use super::rules::Verdict;
use crate::{
    error::{Doing, Result},
    fault,
    id::Id,
    platform::{self, FileKind, Stamp},
    snapshot::Snapshot,
    store::{Store, Sync},
};

pub(crate) const CACHE_FILE: &str = "stat-cache";
const MAGIC: [u8; 8] = *b"btstat01";
/// More than the number of packs that can be unsynced at once.
const WITNESSES: usize = 12;

#[derive(
    Clone, Copy, Default, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(C)]
pub(super) struct RawStamp {
    mode: U32,
    size: U64,
    inode: U64,
    mtime: I64,
    ctime: I64,
}

impl RawStamp {
    /// A stamp that is not `trusted` is stored so that it matches no file.
    pub(super) fn new(stamp: &Stamp, trusted: bool) -> Self {
        Self {
            mode: stamp.mode.into(),
            size: stamp.size.into(),
            inode: stamp.inode.into(),
            mtime: stamp.mtime.into(),
            ctime: if trusted { stamp.ctime } else { i64::MIN }.into(),
        }
    }

    pub(super) fn matches(&self, stamp: &Stamp) -> bool {
        *self == Self::new(stamp, true)
    }

    pub(super) fn permissions(&self) -> u32 {
        self.mode.get() & 0o7777
    }

    pub(super) fn size(&self) -> u64 {
        self.size.get()
    }
}

/// What a folder's cached verdicts depend on.
#[derive(
    Clone, Copy, Default, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(C)]
pub(super) struct Inputs {
    pub stamp: RawStamp,
    /// The rules that come from above.
    pub inherited: U64,
    /// Those and the folder's own.
    pub rules: U64,
    /// The git index, or zero if no verdict consulted it.
    pub index: U64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    /// Of everything in the record after this field.
    crc: U32,
    length: U32,
    count: U32,
    inputs: Inputs,
    tree: [u8; 20],
    notes: [u8; 20],
    /// The bytes of this record and all below it.
    live: U64,
}

/// One entry of a folder. Its name follows the last entry.
#[derive(
    Clone, Copy, Default, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(C)]
pub(super) struct RawEntry {
    pub stamp: RawStamp,
    /// A blob's id, or in its first bytes a subfolder's offset.
    target: [u8; 20],
    kind: u8,
    verdict: u8,
    /// Zero if captured, else one more than the reason's number.
    pub left_out: u8,
    name_length: U16,
}

const KINDS: [FileKind; 4] = [FileKind::File, FileKind::Link, FileKind::Dir, FileKind::Special];

impl RawEntry {
    pub(super) fn new(name: &[u8], kind: FileKind, verdict: Verdict) -> Self {
        let name_length = (name.len() as u16).into();
        Self { kind: kind as u8, verdict: verdict.to_byte(), name_length, ..Self::default() }
    }

    pub(super) fn with_blob(self, stamp: RawStamp, id: Id) -> Self {
        Self { stamp, target: id.0, ..self }
    }

    pub(super) fn with_folder(mut self, offset: u64) -> Self {
        self.target[..8].copy_from_slice(&offset.to_le_bytes());
        self
    }

    pub(super) fn kind(&self) -> FileKind {
        KINDS[usize::from(self.kind) % KINDS.len()]
    }

    pub(super) fn verdict(&self) -> Option<Verdict> {
        Verdict::from_byte(self.verdict)
    }

    pub(super) fn blob(&self) -> Option<Id> {
        (self.left_out == 0 && self.kind() != FileKind::Dir).then_some(Id(self.target))
    }

    pub(super) fn folder(&self) -> Option<u64> {
        let offset = self.target.first_chunk().copied().map(u64::from_le_bytes);
        offset.filter(|_| self.left_out == 0 && self.kind() == FileKind::Dir)
    }
}

#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Trailer {
    crc: U32,
    magic: [u8; 8],
    root: U64,
    /// An object from each of the last packs written. If one is gone, so may be any id here.
    witnesses: [[u8; 20]; WITNESSES],
}

/// A folder whose objects and record are written.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sealed {
    pub snapshot: Snapshot,
    pub offset: u64,
    pub live: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub inputs: &'a Inputs,
    pub sealed: Sealed,
    pub entries: &'a [RawEntry],
    names: &'a [u8],
}

impl<'a> Record<'a> {
    fn parse(bytes: &'a [u8], offset: u64) -> Option<Self> {
        let bytes = bytes.get(usize::try_from(offset).ok()?..)?;
        let (header, _) = Header::ref_from_prefix(bytes).ok()?;
        let bytes = bytes.get(..header.length.get() as usize)?;
        if crc32fast::hash(bytes.get(4..)?) != header.crc.get() {
            return None;
        }
        let body = bytes.get(size_of::<Header>()..)?;
        let count = header.count.get() as usize;
        let (entries, names) = <[RawEntry]>::ref_from_prefix_with_elems(body, count).ok()?;
        let snapshot = Snapshot { tree: Id(header.tree), notes: Id(header.notes) };
        let sealed = Sealed { snapshot, offset, live: header.live.get() };
        Some(Self { inputs: &header.inputs, sealed, entries, names })
    }

    /// The entries with their names, sorted by name.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&'a [u8], &'a RawEntry)> + use<'a> {
        let mut names = self.names;
        self.entries.iter().map_while(move |entry| {
            Some((names.split_off(..usize::from(entry.name_length.get()))?, entry))
        })
    }
}

/// Encodes a record; `live_below` is the sum for its subfolders. Returns it with its own sum.
pub(super) fn encode_record<'a>(
    inputs: Inputs,
    snapshot: Snapshot,
    entries: &[RawEntry],
    names: impl Iterator<Item = &'a [u8]>,
    live_below: u64,
) -> (Vec<u8>, u64) {
    let mut bytes = vec![0; size_of::<Header>()];
    bytes.extend_from_slice(entries.as_bytes());
    names.for_each(|name| bytes.extend_from_slice(name));
    let live = live_below + bytes.len() as u64;
    let header = Header {
        crc: 0.into(),
        length: (bytes.len() as u32).into(),
        count: (entries.len() as u32).into(),
        inputs,
        tree: snapshot.tree.0,
        notes: snapshot.notes.0,
        live: live.into(),
    };
    bytes[..size_of::<Header>()].copy_from_slice(header.as_bytes());
    set_crc(&mut bytes);
    (bytes, live)
}

fn set_crc(bytes: &mut [u8]) {
    let crc = crc32fast::hash(&bytes[4..]);
    bytes[..4].copy_from_slice(&crc.to_le_bytes());
}

/// Empty if the file is missing or in any doubt.
#[derive(Default)]
pub(super) struct Cache(Option<(memmap2::Mmap, Trailer)>);

impl Cache {
    pub(super) fn open(store: &Store) -> Self {
        let open = || {
            let bytes = platform::map(&File::open(store.file(CACHE_FILE)).ok()?).ok()?;
            let trailer = Trailer::read_from_suffix(&bytes).ok()?.1;
            let mut witnesses = trailer.witnesses.into_iter().map(Id).filter(|&id| id != Id::NULL);
            let sound = trailer.magic == MAGIC
                && trailer.crc.get() == crc32fast::hash(&trailer.as_bytes()[4..])
                && witnesses.all(|id| store.objects.contains(id));
            sound.then_some((bytes, trailer))
        };
        Self(open())
    }

    fn bytes(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |(bytes, _)| bytes)
    }

    /// The offset at which new records will land.
    pub(super) fn end(&self) -> u64 {
        self.bytes().len() as u64
    }

    pub(super) fn root(&self) -> Option<Record<'_>> {
        self.record(self.0.as_ref()?.1.root.get())
    }

    pub(super) fn record(&self, offset: u64) -> Option<Record<'_>> {
        Record::parse(self.bytes(), offset)
    }

    pub(super) fn into_update(self, root: Sealed, records: Vec<u8>) -> CacheUpdate {
        CacheUpdate { cache: self, root, records }
    }
}

/// New records, which may only be saved once the objects that they name are.
pub(crate) struct CacheUpdate {
    cache: Cache,
    root: Sealed,
    records: Vec<u8>,
}

impl CacheUpdate {
    /// `witness` is an object of the pack just written. The caller holds the lock.
    pub(crate) fn save(mut self, store: &Store, witness: Option<Id>) -> Result<()> {
        if self.records.is_empty() {
            return Ok(());
        }
        let mut witnesses =
            self.cache.0.as_ref().map_or([[0; 20]; WITNESSES], |old| old.1.witnesses);
        if let Some(witness) = witness {
            witnesses.rotate_right(1);
            witnesses[0] = witness.0;
        }
        let finish = |bytes: &mut Vec<u8>, root: u64| {
            let mut trailer = Trailer { crc: 0.into(), magic: MAGIC, root: root.into(), witnesses };
            set_crc(trailer.as_mut_bytes());
            bytes.extend_from_slice(trailer.as_bytes());
        };

        let path = store.file(CACHE_FILE);
        if self.cache.end() > 2 * self.root.live + (256 << 10) {
            let mut compacted = Vec::with_capacity(self.root.live as usize + size_of::<Trailer>());
            let Some(root) = self.copy_live(self.root.offset, &mut compacted) else {
                return store.remove(CACHE_FILE);
            };
            finish(&mut compacted, root);
            return store.replace(&path, &compacted, Sync::Skip);
        }
        finish(&mut self.records, self.root.offset);
        if self.cache.0.is_none() {
            return store.replace(&path, &self.records, Sync::Skip);
        }
        let append = || {
            fault::point("cache-write")?;
            File::options().append(true).open(&path)?.write_all(&self.records)
        };
        append().doing("write", &path)
    }

    /// Copies the record at `offset` and those below it, and returns its new offset.
    fn copy_live(&self, offset: u64, out: &mut Vec<u8>) -> Option<u64> {
        let record = match offset.checked_sub(self.cache.end()) {
            Some(appended) => Record::parse(&self.records, appended)?,
            None => self.cache.record(offset)?,
        };
        let mut entries = record.entries.to_vec();
        for entry in &mut entries {
            if let Some(below) = entry.folder() {
                *entry = entry.with_folder(self.copy_live(below, out)?);
            }
        }
        let own = size_of::<Header>() + entries.as_bytes().len() + record.names.len();
        let live_below = record.sealed.live.saturating_sub(own as u64);
        let names = std::iter::once(record.names);
        let (bytes, _) =
            encode_record(*record.inputs, record.sealed.snapshot, &entries, names, live_below);
        out.extend_from_slice(&bytes);
        Some((out.len() - bytes.len()) as u64)
    }
}
