//! Reading one pack.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use backturn_sys::{self as sys, fs::ReadAt, stamp::Stamp};
use gix_object::Kind;
use gix_pack::{
    cache::{DecodeEntry, Never},
    data, index,
};

use crate::base::id::{HASH, Hasher, Id};

/// What a pack's name says about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Small, and written without waiting for the disk, so a power cut can tear it.
    Fresh,
    /// Known to be on disk.
    Settled,
    /// On disk, and compressed with deltas, which a merge would undo.
    Dense,
    /// The project's own pack, linked here until the needed objects are copied out.
    Borrowed,
}

impl Role {
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Fresh => "fresh-",
            Self::Settled => "pack-",
            Self::Dense => "dense-",
            Self::Borrowed => "borrowed-",
        }
    }

    pub(super) fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let named = |role: &Self| name.starts_with(role.prefix().as_bytes());
        [Self::Fresh, Self::Dense, Self::Borrowed].into_iter().find(named).unwrap_or(Self::Settled)
    }
}

pub(super) struct Pack {
    pub path: PathBuf,
    pub role: Role,
    pub stamp: Stamp,
    pub index: index::File,
    file: File,
    /// Mapped only to resolve deltas. Everything else is read, which keeps memory flat.
    mapped: OnceLock<Option<data::File>>,
}

pub(super) fn corrupt(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

impl Pack {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let index_path = path.with_extension("idx");
        let index_file = File::open(&index_path)?;
        let index = index::File::from_data(sys::fs::map(&index_file)?, index_path, HASH);
        Ok(Self {
            path: path.to_owned(),
            role: Role::of(path),
            stamp: Stamp::of(&file)?,
            index: index.map_err(corrupt)?,
            file,
            mapped: OnceLock::new(),
        })
    }

    pub(super) fn offset_of(&self, id: Id) -> Option<u64> {
        self.index.lookup(id.oid()).map(|position| self.index.pack_offset_at_index(position))
    }

    pub(super) fn bytes_from(&self, offset: u64) -> impl Read + '_ {
        ReadAt::new(&self.file, offset)
    }

    pub(super) fn entry(&self, offset: u64) -> io::Result<data::Entry> {
        let mut header = [0; 48];
        let length = sys::fs::read_at(&self.file, &mut header, offset)?;
        data::Entry::from_bytes(&header[..length], offset, HASH).map_err(corrupt)
    }

    fn inflated(&self, entry: &data::Entry, buffer: u64) -> impl Read + '_ {
        let capacity = buffer.clamp(512, 64 << 10) as usize;
        Inflater::new(BufReader::with_capacity(capacity, self.bytes_from(entry.data_offset)))
    }

    /// The size of the object at `offset`, without resolving deltas.
    pub(super) fn size_at(&self, offset: u64) -> io::Result<u64> {
        let entry = self.entry(offset)?;
        if entry.header.is_base() {
            return Ok(entry.decompressed_size);
        }
        // A delta starts with its base's size and then its result's, seven bits to a byte.
        let mut start = Vec::with_capacity(20);
        self.inflated(&entry, 0).take(20).read_to_end(&mut start)?;
        let size = start.split_inclusive(|byte| byte & 0x80 == 0).nth(1);
        let size = size.ok_or_else(|| corrupt("a delta is cut short"))?;
        Ok(size.iter().rev().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f)))
    }

    /// A small object that is no delta, in one read and at twice the speed of a stream. Its bytes
    /// are not yet checked against its id. `None` means that it takes [`Self::read_at`].
    pub(super) fn read_small(&self, offset: u64) -> Option<(Kind, Vec<u8>)> {
        const FIRST_READ: usize = 2048;
        let mut packed = vec![0; FIRST_READ];
        let length = sys::fs::read_at(&self.file, &mut packed, offset).ok()?;
        let entry = data::Entry::from_bytes(&packed[..length], offset, HASH).ok()?;
        let kind = entry.header.as_kind().filter(|_| entry.decompressed_size <= 1 << 20)?;
        let start = (entry.data_offset - offset) as usize;
        let size = entry.decompressed_size as usize;
        let mut bytes = vec![0; size];
        // A pack does not record an entry's compressed size, so it is guessed twice. Source code
        // shrinks to about a third, and no content grows by much.
        let guesses = [size * 2 / 5, size + size / 64].map(|guess| start + guess + 64);
        guesses.into_iter().find_map(|wanted| {
            let known = packed.len();
            if wanted > known {
                packed.resize(wanted, 0);
                sys::fs::read_at(&self.file, &mut packed[known..], offset + known as u64).ok()?;
            }
            libdeflater::Decompressor::new()
                .zlib_decompress(&packed[start..], &mut bytes)
                .ok()
                .filter(|&length| length == size)
        })?;
        Some((kind, bytes))
    }

    /// The object at `offset`: its kind, its size and its bytes, not yet checked against its id.
    pub(super) fn read_at(
        &self,
        offset: u64,
        bases: &mut dyn DecodeEntry,
    ) -> io::Result<(Kind, u64, Box<dyn Read + '_>)> {
        let entry = self.entry(offset)?;
        let size = entry.decompressed_size;
        if let Some(kind) = entry.header.as_kind() {
            return Ok((kind, size, Box::new(self.inflated(&entry, size))));
        }
        let (kind, bytes) = self.resolve_delta(entry, bases)?;
        Ok((kind, bytes.len() as u64, Box::new(io::Cursor::new(bytes))))
    }

    /// Like [`Self::read_at`], into memory that is just large enough.
    pub(super) fn read_whole(&self, offset: u64) -> io::Result<(Kind, Vec<u8>)> {
        let entry = self.entry(offset)?;
        let Some(kind) = entry.header.as_kind() else {
            return self.resolve_delta(entry, &mut Never);
        };
        let size = entry.decompressed_size;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize).map_err(corrupt)?;
        self.inflated(&entry, size).take(size).read_to_end(&mut bytes)?;
        Ok((kind, bytes))
    }

    fn resolve_delta(
        &self,
        entry: data::Entry,
        bases: &mut dyn DecodeEntry,
    ) -> io::Result<(Kind, Vec<u8>)> {
        let map =
            || data::File::from_data(sys::fs::map(&self.file).ok()?, self.path.clone(), HASH).ok();
        let pack = self.mapped.get_or_init(map).as_ref().ok_or_else(|| corrupt("not a pack"))?;
        let find_base = |id: &gix_hash::oid, _: &mut Vec<u8>| {
            let offset = Id::from_oid(id).and_then(|id| self.offset_of(id));
            let entry = offset.map(|offset| pack.entry(offset)).transpose()?;
            Ok(entry.map(data::decode::entry::ResolvedBase::InPack))
        };
        let mut bytes = Vec::new();
        let decoded =
            pack.decode_entry(entry, &mut bytes, &mut Default::default(), &find_base, bases);
        // The buffer has held the base too.
        bytes.shrink_to_fit();
        Ok((decoded.map_err(corrupt)?.kind, bytes))
    }

    /// Whether the pack starts as one, and ends in the digest that its index has.
    pub(super) fn has_its_ends(&self) -> io::Result<bool> {
        let mut start = [0; 4];
        let mut end = [0; 20];
        sys::fs::read_at(&self.file, &mut start, 0)?;
        sys::fs::read_at(&self.file, &mut end, self.stamp.size.saturating_sub(20))?;
        Ok(start == *b"PACK" && end == self.index.pack_checksum().as_bytes())
    }

    /// Whether both files end in the digest of what comes before.
    pub(super) fn is_intact(&self) -> io::Result<bool> {
        Ok(ends_in_its_digest(&self.path)? && ends_in_its_digest(self.index.path())?)
    }

    /// Whether its path still leads to this file. A pack's name is its digest, so one that is
    /// written again takes the place of the old.
    pub(super) fn is_current(&self) -> bool {
        Stamp::at(&self.path).is_some_and(|now| now.inode == self.stamp.inode)
    }
}

/// Whether a file's last 20 bytes are the SHA-1 of the rest, as in a whole pack or index.
pub(super) fn ends_in_its_digest(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    let mut hasher = Hasher::new();
    let mut digest = [0; 20];
    let Some(length) = file.metadata()?.len().checked_sub(20) else { return Ok(false) };
    io::copy(
        &mut BufReader::with_capacity(length.clamp(1, 256 << 10) as usize, (&file).take(length)),
        &mut hasher,
    )?;
    ReadAt::new(&file, length).read_exact(&mut digest)?;
    Ok(hasher.finish().ok() == Some(Id(digest)))
}

pub(super) struct Inflater<R> {
    source: R,
    state: gix_zlib::Decompress,
}

impl<R: BufRead> Inflater<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source, state: gix_zlib::Decompress::new() }
    }
}

impl<R: BufRead> Read for Inflater<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        gix_zlib::stream::inflate::read(&mut self.source, &mut self.state, buffer)
    }
}

/// Passes writes on, and shows each to an observer such as a checksum.
pub(super) struct Tee<W, F>(pub W, pub F);

impl<W: Write, F: FnMut(&[u8])> Write for Tee<W, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.0.write(bytes)?;
        self.1(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
