//! The stat cache: one checksummed record per folder, and a trailer that names the root's.
//!
//! A record refers to its subfolders' by offset. A scan appends the records that changed and a
//! new trailer, so its cost follows the change. Whatever fails its checksum is simply scanned again.

use std::{fs::File, io::Write};

use backturn_sys::{
    self as sys,
    stamp::{FileKind, Stamp},
};
use zerocopy::{
    FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned,
    little_endian::{I64, U16, U32, U64},
};

use super::{DaemonCursor, budget::Amount, data::Role, rules::Verdict};
use crate::{
    base::{
        error::{Doing, Result},
        fault,
        id::Id,
    },
    snapshot::{Listed, Snapshot},
    store::{LockedStore, Store, Sync, layout},
};

const MAGIC: [u8; 8] = *b"btstat03";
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

    /// The file as an inventory would list it.
    pub(super) fn as_listed(&self) -> Listed {
        Listed::File { size: self.size.get(), mtime: self.mtime.get(), inode: self.inode.get() }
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
    /// The paths at or below it that are captured despite the rules.
    pub pins: U64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    /// Of everything in the record after this field.
    crc: U32,
    length: U32,
    count: U32,
    folders: U32,
    inputs: Inputs,
    /// Without its offset.
    stored: StoredFolder,
}

/// One entry of a folder. After the last come the subfolders' summaries, and then the names.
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
    /// One if it is ignored data, else zero.
    data: u8,
    /// Zero if captured, else one more than the reason's number.
    pub left_out: u8,
    name_length: U16,
}

const KINDS: [FileKind; 4] = [FileKind::File, FileKind::Link, FileKind::Dir, FileKind::Special];

impl RawEntry {
    pub(super) fn new(name: &[u8], kind: FileKind, verdict: Verdict, role: Role) -> Self {
        Self {
            kind: kind as u8,
            verdict: verdict.to_byte(),
            data: role.is_data().into(),
            name_length: (name.len() as u16).into(),
            ..Self::default()
        }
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

    pub(super) fn is_data(&self) -> bool {
        self.data != 0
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
    /// New whenever the file is rewritten, which changes the offsets.
    generation: U64,
    /// The records hold every change that the daemon had seen by then.
    cursor: [U64; 2],
}

/// A folder whose objects and record are written. Its parent's record has a copy of this, so that
/// a scan can pass it by without reading its own.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct StoredFolder {
    tree: [u8; 20],
    notes: [u8; 20],
    pub offset: U64,
    /// The bytes of its record and all below it.
    live: U64,
    /// What it holds at any depth, without ignored data.
    pub files: U64,
    pub bytes: U64,
    /// What it takes of the budget for ignored data.
    pub data_files: U64,
    pub data_bytes: U64,
    pub empty_data_folders: U64,
    pub inherited: U64,
    pub pins: U64,
    /// The git index, or zero if no verdict at any depth consulted it.
    pub index: U64,
    /// Something in it can change without an event in a watched folder, or must be reported.
    pub needs_visit: u8,
}

impl StoredFolder {
    /// The summary of a folder with these subfolders, before its own files are counted.
    pub(super) fn new(snapshot: Snapshot, inputs: &Inputs, folders: &[StoredFolder]) -> Self {
        let sum = |field: fn(&Self) -> U64| {
            U64::new(folders.iter().map(|folder| field(folder).get()).sum())
        };
        Self {
            tree: snapshot.tree.0,
            notes: snapshot.notes.0,
            files: sum(|folder| folder.files),
            bytes: sum(|folder| folder.bytes),
            data_files: sum(|folder| folder.data_files),
            data_bytes: sum(|folder| folder.data_bytes),
            empty_data_folders: sum(|folder| folder.empty_data_folders),
            inherited: inputs.inherited,
            pins: inputs.pins,
            index: folders.iter().map(|folder| folder.index).fold(inputs.index, Ord::max),
            needs_visit: folders.iter().any(|folder| folder.needs_visit != 0).into(),
            ..Self::default()
        }
    }

    pub(super) fn data(&self) -> Amount {
        Amount {
            files: self.data_files.get(),
            bytes: self.data_bytes.get(),
            empty_folders: self.empty_data_folders.get(),
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot { tree: Id(self.tree), notes: Id(self.notes) }
    }
}

/// What the cache has of one entry.
#[derive(Clone, Copy)]
pub(super) struct Cached<'a> {
    pub entry: &'a RawEntry,
    pub folder: Option<&'a StoredFolder>,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub inputs: &'a Inputs,
    pub stored: StoredFolder,
    pub entries: &'a [RawEntry],
    folders: &'a [StoredFolder],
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
        let (entries, rest) = <[RawEntry]>::ref_from_prefix_with_elems(body, count).ok()?;
        let (folders, names) =
            <[StoredFolder]>::ref_from_prefix_with_elems(rest, header.folders.get() as usize)
                .ok()?;
        let stored = StoredFolder { offset: offset.into(), ..header.stored };
        Some(Self { inputs: &header.inputs, stored, entries, folders, names })
    }

    /// The entries with their names, sorted by name.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&'a [u8], Cached<'a>)> + use<'a> {
        let (mut names, mut folders) = (self.names, self.folders.iter());
        self.entries.iter().map_while(move |entry| {
            let folder = entry.folder().and_then(|_| folders.next());
            Some((
                names.split_off(..usize::from(entry.name_length.get()))?,
                Cached { entry, folder },
            ))
        })
    }
}

/// Appends a record to `out`, whose first byte will be at `start`, and completes its summary.
pub(super) fn write_record<'a>(
    (out, start): (&mut Vec<u8>, u64),
    inputs: Inputs,
    mut stored: StoredFolder,
    (entries, folders): (&[RawEntry], &[StoredFolder]),
    names: impl Iterator<Item = &'a [u8]>,
) -> StoredFolder {
    let begin = out.len();
    out.resize(begin + size_of::<Header>(), 0);
    out.extend_from_slice(entries.as_bytes());
    out.extend_from_slice(folders.as_bytes());
    names.for_each(|name| out.extend_from_slice(name));
    let bytes = &mut out[begin..];
    stored.live =
        U64::new(folders.iter().map(|folder| folder.live.get()).sum::<u64>() + bytes.len() as u64);
    let [length, count, folders] =
        [bytes.len(), entries.len(), folders.len()].map(|number| U32::new(number as u32));
    let header = Header { crc: 0.into(), length, count, folders, inputs, stored };
    bytes[..size_of::<Header>()].copy_from_slice(header.as_bytes());
    set_crc(bytes);
    StoredFolder { offset: (start + begin as u64).into(), ..stored }
}

#[cfg(feature = "fuzzing")]
pub(crate) fn read_any_record(mut bytes: Vec<u8>) {
    let length = bytes.len() as u32;
    if let Some(field) = bytes.get_mut(4..8) {
        field.copy_from_slice(&length.to_le_bytes());
        set_crc(&mut bytes);
    }
    for (_, cached) in Record::parse(&bytes, 0).iter().flat_map(Record::iter) {
        let _ = (cached.entry.kind(), cached.entry.verdict(), cached.entry.folder());
    }
}

fn set_crc(bytes: &mut [u8]) {
    let crc = crc32fast::hash(&bytes[4..]);
    bytes[..4].copy_from_slice(&crc.to_le_bytes());
}

/// Empty if the file is missing or in any doubt.
#[derive(Default)]
pub(crate) struct Cache(Option<(sys::fs::Mmap, Trailer)>);

impl Cache {
    pub(super) fn open(store: &Store) -> Self {
        let is_backed = |(_, trailer): &(_, Trailer)| {
            trailer
                .witnesses
                .into_iter()
                .map(Id)
                .all(|id| id == Id::NULL || store.objects.contains(id))
        };
        Self(Self::outline(store).0.filter(is_backed))
    }

    /// The cache for its folders and counts alone, since the objects that it names may be gone.
    pub(crate) fn outline(store: &Store) -> Self {
        let open = || {
            let bytes = sys::fs::map(&File::open(store.file(layout::STAT_CACHE)).ok()?).ok()?;
            let trailer = Trailer::read_from_suffix(&bytes).ok()?.1;
            let sound = trailer.magic == MAGIC
                && trailer.crc.get() == crc32fast::hash(&trailer.as_bytes()[4..]);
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

    pub(super) fn cursor(&self) -> DaemonCursor {
        self.0.as_ref().map(|(_, trailer)| trailer.cursor.map(U64::get)).unwrap_or_default()
    }

    /// How many files the last scan captured.
    pub(crate) fn files(&self) -> u64 {
        self.root().map_or(0, |root| root.stored.files.get() + root.stored.data().real_files())
    }

    /// The file's generation, and the offset of the root's record.
    pub(crate) fn top(&self) -> Option<(u64, u64)> {
        self.0.as_ref().map(|(_, trailer)| (trailer.generation.get(), trailer.root.get()))
    }

    /// The captured folders in the one whose record is at `offset`, each with its own offset.
    pub(crate) fn subfolders(&self, offset: u64) -> Option<Vec<(&[u8], u64)>> {
        Some(
            self.record(offset)?
                .iter()
                .filter_map(|(name, cached)| Some((name, cached.entry.folder()?)))
                .collect(),
        )
    }

    /// With a `cursor`, the daemon has answered.
    pub(super) fn into_update(
        self,
        root: StoredFolder,
        records: Vec<u8>,
        cursor: Option<DaemonCursor>,
    ) -> CacheUpdate {
        CacheUpdate { cache: self, root, records, cursor }
    }

    /// The last scan's snapshot. Every object is on disk, so the
    /// cache gives up its witnesses, which pruning may remove.
    pub(crate) fn drop_witnesses(store: &LockedStore<'_>) -> Result<Option<Snapshot>> {
        let cache = Self::open(store);
        let (Some(root), Some((_, mut trailer))) = (cache.root().map(|root| root.stored), cache.0)
        else {
            return store.remove(layout::STAT_CACHE).map(|()| None);
        };
        if trailer.witnesses != [Id::NULL.0; WITNESSES] {
            trailer.witnesses = [Id::NULL.0; WITNESSES];
            set_crc(trailer.as_mut_bytes());
            let path = store.file(layout::STAT_CACHE);
            let append = |mut file: File| {
                file.write_all(trailer.as_bytes()).and_then(|()| sys::fs::sync(&file))
            };
            File::options().append(true).open(&path).and_then(append).doing("write", &path)?;
        }
        Ok(Some(root.snapshot()))
    }

    /// Drops the records that were replaced, if they are many.
    pub(crate) fn compact(store: &LockedStore<'_>) -> Result<()> {
        let cache = Self::open(store);
        let root = cache.root().map(|root| root.stored);
        let Some(root) = root else { return Ok(()) };
        cache.into_update(root, Vec::new(), None).save(store, None, false)
    }
}

/// New records, which may only be saved once the objects that they name are.
pub(crate) struct CacheUpdate {
    cache: Cache,
    root: StoredFolder,
    records: Vec<u8>,
    cursor: Option<DaemonCursor>,
}

impl CacheUpdate {
    pub(crate) fn has_daemon(&self) -> bool {
        self.cursor.is_some()
    }

    /// `witness` is an object of the pack just written. With a daemon, compacting is left to that
    /// unless it has fallen far behind.
    pub(crate) fn save(
        mut self,
        store: &LockedStore<'_>,
        witness: Option<Id>,
        has_daemon: bool,
    ) -> Result<()> {
        let growth = if has_daemon { 8 } else { 3 };
        let is_bloated = self.cache.end() > growth * self.root.live.get() + (256 << 10);
        let cursor = self.cursor.unwrap_or(self.cache.cursor());
        if self.records.is_empty() && cursor == self.cache.cursor() && !is_bloated {
            return Ok(());
        }
        let old = self.cache.0.as_ref().map(|(_, trailer)| trailer);
        let mut witnesses = old.map_or([[0; 20]; WITNESSES], |old| old.witnesses);
        if let Some(witness) = witness {
            witnesses.rotate_right(1);
            witnesses[0] = witness.0;
        }
        let generation = old
            .filter(|_| !is_bloated)
            .map_or_else(|| fastrand::u64(..).into(), |old| old.generation);
        let finish = |bytes: &mut Vec<u8>, root: U64| {
            let mut trailer = Trailer {
                crc: 0.into(),
                magic: MAGIC,
                root,
                witnesses,
                generation,
                cursor: cursor.map(U64::new),
            };
            set_crc(trailer.as_mut_bytes());
            bytes.extend_from_slice(trailer.as_bytes());
        };

        let path = store.file(layout::STAT_CACHE);
        if is_bloated {
            let mut compacted =
                Vec::with_capacity(self.root.live.get() as usize + size_of::<Trailer>());
            let Some(root) = self.copy_live(self.root.offset.get(), &mut compacted) else {
                return store.remove(layout::STAT_CACHE);
            };
            finish(&mut compacted, root.offset);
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

    pub(super) fn root(&self) -> Option<Record<'_>> {
        self.record(self.root.offset.get())
    }

    /// The record at `offset`, whether it is saved or new.
    pub(super) fn record(&self, offset: u64) -> Option<Record<'_>> {
        match offset.checked_sub(self.cache.end()) {
            Some(appended) => Record::parse(&self.records, appended),
            None => self.cache.record(offset),
        }
    }

    /// Copies the record at `offset` and those below it.
    fn copy_live(&self, offset: u64, out: &mut Vec<u8>) -> Option<StoredFolder> {
        let record = self.record(offset)?;
        let (mut entries, mut folders) = (record.entries.to_vec(), Vec::new());
        for entry in &mut entries {
            if let Some(below) = entry.folder() {
                let copied = self.copy_live(below, out)?;
                *entry = entry.with_folder(copied.offset.get());
                folders.push(copied);
            }
        }
        Some(write_record(
            (out, 0),
            *record.inputs,
            record.stored,
            (&entries, &folders),
            std::iter::once(record.names),
        ))
    }
}
