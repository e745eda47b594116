//! The layout of the ledger's and the index's files: a row of sections, each with its length and
//! its checksum. Numbers are in this machine's byte order, so on another they fail the check.

use std::{
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// A table that was read has room for this many more rows, so that the first ones do not move it.
const SPARE_ROWS: usize = 256;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Heading {
    length: u32,
    checksum: u32,
}

pub(super) struct CacheWriter(Vec<u8>);

impl CacheWriter {
    /// `version` must change whenever the sections or their meaning do.
    pub(super) fn new(version: &str) -> Self {
        Self(Vec::new()).table(version.as_bytes())
    }

    pub(super) fn table<Row: IntoBytes + Immutable>(mut self, rows: &[Row]) -> Self {
        let bytes = rows.as_bytes();
        let heading = Heading { length: bytes.len() as u32, checksum: crc32fast::hash(bytes) };
        self.0.extend_from_slice(heading.as_bytes());
        self.0.extend_from_slice(bytes);
        self
    }

    pub(super) fn json(self, value: &impl Serialize) -> Self {
        self.table(&serde_json::to_vec(value).expect("plain data"))
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

/// Each method returns `None` if the file is missing, damaged or of another version.
pub(super) struct CacheReader {
    file: BufReader<File>,
    size: u64,
}

impl CacheReader {
    pub(super) fn open(path: &Path, version: &str) -> Option<Self> {
        let file = File::open(path).ok()?;
        let mut reader = Self { size: file.metadata().ok()?.len(), file: BufReader::new(file) };
        (reader.table::<u8>()? == version.as_bytes()).then_some(reader)
    }

    pub(super) fn table<Row: FromBytes + IntoBytes>(&mut self) -> Option<Vec<Row>> {
        let mut heading = Heading::new_zeroed();
        self.file.read_exact(heading.as_mut_bytes()).ok()?;
        if u64::from(heading.length) > self.size {
            return None;
        }
        let count = heading.length as usize / size_of::<Row>();
        let mut rows = Row::new_vec_zeroed(count + SPARE_ROWS).ok()?;
        rows.truncate(count);
        let bytes = rows.as_mut_slice().as_mut_bytes();
        self.file.read_exact(bytes).ok()?;
        (crc32fast::hash(bytes) == heading.checksum).then_some(rows)
    }

    pub(super) fn text(&mut self) -> Option<String> {
        String::from_utf8(self.table()?).ok()
    }

    pub(super) fn json<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_slice(&self.table::<u8>()?).ok()
    }
}
