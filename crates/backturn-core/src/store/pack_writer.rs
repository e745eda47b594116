//! Writing one pack and its index.

use std::{
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    path::Path,
};

use backturn_sys as sys;
use gix_pack::data;

use super::{
    Temporary,
    pack::{Role, Tee},
};
use crate::base::{
    fault,
    id::{Hasher, Id},
};

const BUFFER: usize = 512 << 10;

struct Entry {
    id: Id,
    crc: u32,
    offset: u64,
}

pub(super) struct PackWriter {
    temporary: Temporary,
    out: BufWriter<std::fs::File>,
    entries: Vec<Entry>,
    size: u64,
}

impl PackWriter {
    pub(super) fn new(tmp: &Path) -> io::Result<Self> {
        let temporary = Temporary::new(tmp)?;
        let mut out = BufWriter::with_capacity(BUFFER, temporary.file.try_clone()?);
        // The header holds the number of objects, so it is written last.
        out.write_all(&[0; data::header::SIZE])?;
        Ok(Self { temporary, out, entries: Vec::new(), size: data::header::SIZE as u64 })
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// Appends a whole pack entry: its header and its compressed bytes.
    pub(super) fn append(&mut self, id: Id, entry: &mut dyn Read) -> io::Result<()> {
        let mut crc = crc32fast::Hasher::new();
        let length = io::copy(entry, &mut Tee(&mut self.out, |bytes: &[u8]| crc.update(bytes)))?;
        self.entries.push(Entry { id, crc: crc.finalize(), offset: self.size });
        self.size += length;
        Ok(())
    }

    /// Completes the pack and writes its index, both still in `tmp`.
    pub(super) fn seal(mut self, tmp: &Path, role: Role) -> io::Result<SealedPack> {
        fault::point("pack-write")?;
        let header = data::header::encode(data::Version::V2, self.entries.len() as u32);
        let (mut pack, tail) = self.out.into_parts();
        // The bytes that are still in the buffer.
        let mut tail = tail.map_err(io::Error::other)?;
        let mut hasher = Hasher::new();
        // A small pack is still all in memory, and takes one write.
        if tail.len() as u64 == self.size {
            tail[..header.len()].copy_from_slice(&header);
        } else {
            sys::fs::write_all_at(&pack, &header, 0)?;
            pack.rewind()?;
            io::copy(&mut BufReader::with_capacity(BUFFER / 4, &pack), &mut hasher)?;
        }
        hasher.update(&tail);
        let digest = hasher.finish().map_err(io::Error::other)?;
        tail.extend(digest.0);
        pack.write_all(&tail)?;

        let mut index = Temporary::new(tmp)?;
        index.file.write_all(&encode_index(&mut self.entries, digest)?)?;
        if role != Role::Fresh {
            sys::fs::sync(&pack)?;
            sys::fs::sync(&index.file)?;
        }
        let witness = self.entries.first().map_or(Id::NULL, |entry| entry.id);
        Ok(SealedPack { pack: self.temporary, index, role, digest, witness })
    }
}

pub(super) struct SealedPack {
    pack: Temporary,
    index: Temporary,
    role: Role,
    digest: Id,
    witness: Id,
}

impl SealedPack {
    /// Moves the pack into `pack_dir`, and returns the id of one object in it.
    pub(super) fn publish(self, pack_dir: &Path) -> io::Result<Id> {
        let path = pack_dir.join(format!("{}{}.pack", self.role.prefix(), self.digest));
        // An index without its pack is harmless and is swept; the reverse would look like damage.
        self.index.rename(&path.with_extension("idx"))?;
        fault::point("pack-publish")?;
        self.pack.rename(&path)?;
        if self.role != Role::Fresh {
            sys::fs::sync_path(pack_dir)?;
        }
        Ok(self.witness)
    }
}

/// Index format 2. gix only builds one by inflating and hashing the whole pack again.
fn encode_index(entries: &mut [Entry], pack_digest: Id) -> io::Result<Vec<u8>> {
    const FAR: u32 = 1 << 31;
    entries.sort_unstable_by_key(|entry| entry.id);
    let mut out = b"\xfftOc\0\0\0\x02".to_vec();
    for first_byte in 0..=u8::MAX {
        let count = entries.partition_point(|entry| entry.id.0[0] <= first_byte);
        out.extend((count as u32).to_be_bytes());
    }
    out.extend(entries.iter().flat_map(|entry| entry.id.0));
    out.extend(entries.iter().flat_map(|entry| entry.crc.to_be_bytes()));
    let mut far_offsets = Vec::new();
    for entry in entries.iter() {
        let offset = u32::try_from(entry.offset).ok().filter(|&offset| offset < FAR);
        let offset = offset.unwrap_or_else(|| {
            far_offsets.push(entry.offset);
            FAR | (far_offsets.len() as u32 - 1)
        });
        out.extend(offset.to_be_bytes());
    }
    out.extend(far_offsets.into_iter().flat_map(u64::to_be_bytes));
    out.extend(pack_digest.0);
    out.extend(Id::digest(&out).map_err(io::Error::other)?.0);
    Ok(out)
}
