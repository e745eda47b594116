//! The list of files whose blobs were borrowed from the project's git without being read.

use std::fs;

use backturn_sys::{fs::if_found, stamp::Stamp};
use zerocopy::{
    FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned,
    little_endian::{I64, U32, U64},
};

use super::{LockedStore, Store, Sync, layout};
use crate::base::{
    error::{Doing, Result},
    path::RelPath,
};

/// One file as it was when its blob was borrowed. The list is written on the agent's path, so a
/// checksum stands for the path.
#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct BorrowedFile {
    path_checksum: U32,
    inode: U64,
    ctime: I64,
}

impl BorrowedFile {
    pub(super) fn new(path: &RelPath, stamp: &Stamp) -> Self {
        Self {
            path_checksum: crc32fast::hash(path.as_bytes()).into(),
            inode: stamp.inode.into(),
            ctime: stamp.ctime.into(),
        }
    }
}

/// Sorted by the checksums of the paths.
pub(crate) struct Unverified(Vec<BorrowedFile>);

impl Unverified {
    fn candidates(&self, path: &RelPath) -> impl Iterator<Item = &BorrowedFile> {
        let checksum = crc32fast::hash(path.as_bytes());
        let first = self.0.partition_point(|file| file.path_checksum.get() < checksum);
        self.0[first..].iter().take_while(move |file| file.path_checksum.get() == checksum)
    }

    pub(crate) fn contains(&self, path: &RelPath) -> bool {
        self.candidates(path).next().is_some()
    }

    /// Whether the file with this stamp is the one that was at `path`, and was not written since.
    pub(crate) fn is_untouched(&self, path: &RelPath, stamp: &Stamp) -> bool {
        let now = BorrowedFile::new(path, stamp);
        self.candidates(path).any(|file| *file == now)
    }
}

impl Store {
    pub(crate) fn has_unverified(&self) -> bool {
        self.file(layout::UNVERIFIED).exists()
    }

    pub(crate) fn unverified(&self) -> Result<Unverified> {
        let path = self.file(layout::UNVERIFIED);
        let bytes = if_found(fs::read(&path)).doing("read", &path)?.unwrap_or_default();
        let records = bytes.chunks_exact(size_of::<BorrowedFile>());
        let mut files: Vec<_> =
            records.filter_map(|record| BorrowedFile::read_from_bytes(record).ok()).collect();
        files.sort_unstable_by_key(|file| file.path_checksum.get());
        Ok(Unverified(files))
    }
}

impl LockedStore<'_> {
    pub(super) fn save_unverified(&self, files: &[BorrowedFile]) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        self.replace(&self.file(layout::UNVERIFIED), files.as_bytes(), Sync::Skip)
    }

    pub(crate) fn clear_unverified(&self) -> Result<()> {
        self.remove(layout::UNVERIFIED)
    }
}
