//! What makes files a database. A database's files only make sense together, as of one moment:
//! an old write-ahead log beside a newer main file corrupts it for good.

use crate::base::path::RelPath;

pub(crate) const WAL_SUFFIX: &[u8] = b"-wal";
pub(crate) const SHARED_MEMORY_SUFFIX: &[u8] = b"-shm";
/// What SQLite and DuckDB add to the main file's name for its side files.
pub(crate) const SIDE_FILE_SUFFIXES: [&[u8]; 4] =
    [WAL_SUFFIX, SHARED_MEMORY_SUFFIX, b"-journal", b".wal"];

/// How many bytes [`has_header`] needs. It is also the length of a write-ahead log's header.
pub(crate) const HEADER_LENGTH: usize = 32;

/// A folder that holds all the names of one row is the data folder of a database server or of an
/// embedded store: PostgreSQL, MySQL, MongoDB, LevelDB and RocksDB, LMDB.
const FOLDER_MARKERS: [&[&str]; 5] = [
    &["PG_VERSION", "global"],
    &["ibdata1"],
    &["WiredTiger", "WiredTiger.wt"],
    &["CURRENT", "LOCK"],
    &["data.mdb", "lock.mdb"],
];

/// The name or path of the main file, if `name` is spelled like that of a side file.
pub(crate) fn main_file_of(name: &[u8]) -> Option<&[u8]> {
    // A scan asks this of every file, and the last byte rules out nearly all of them.
    let mut likely = SIDE_FILE_SUFFIXES.into_iter().filter(|suffix| suffix.last() == name.last());
    let main = likely.find_map(|suffix| name.strip_suffix(suffix))?;
    (!main.is_empty() && !main.ends_with(b"/")).then_some(main)
}

pub(crate) fn side_file(main: &RelPath, suffix: &[u8]) -> RelPath {
    RelPath::from_bytes([main.as_bytes(), suffix].concat())
}

/// An encrypted database has no header. Its name is evidence only if a side file exists too.
pub(crate) fn has_usual_extension(name: &[u8]) -> bool {
    [".db", ".db3", ".sqlite", ".sqlite3", ".duckdb"]
        .iter()
        .any(|extension| name.ends_with(extension.as_bytes()))
}

/// A main file is a whole number of pages, which spares most files a look at their header.
pub(crate) fn has_size_of_main_file(size: u64) -> bool {
    size > 0 && size.is_multiple_of(512)
}

/// Whether a file that begins with `start` is a main file, a write-ahead log or a rollback journal.
pub(crate) fn has_header(start: &[u8]) -> bool {
    start.starts_with(b"SQLite format 3\0")
        || start.get(8..12) == Some(b"DUCK")
        || matches!(start, [0x37, 0x7f, 0x06, 0x82 | 0x83, ..])
        || start.starts_with(b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7")
}

/// Whether a folder, for which `has` answers by name, is one database as a whole.
pub(crate) fn is_data_folder(has: impl Fn(&[u8]) -> bool) -> bool {
    FOLDER_MARKERS.iter().any(|names| names.iter().all(|name| has(name.as_bytes())))
}

/// The SQLite main file `main` as it will be once the commits in `wal` are written into it.
/// A server does that when it stops, which changes both files and none of the data.
/// The format is that of <https://sqlite.org/fileformat2.html#the_write_ahead_log>.
pub(crate) fn replay_wal(mut main: Vec<u8>, wal: &[u8]) -> Vec<u8> {
    const FRAME_HEADER_LENGTH: usize = 24;
    let number = |bytes: &[u8], offset: usize| {
        u32::from_be_bytes([bytes[offset], bytes[offset + 1], bytes[offset + 2], bytes[offset + 3]])
    };
    let Some((header, frames)) = wal.split_at_checked(HEADER_LENGTH) else { return main };
    let page_size = number(header, 8) as usize;
    let mut checksum = WalChecksum { is_big_endian: header[3] & 1 == 1, sums: [0, 0] };
    checksum.add(&header[..24]);
    if checksum.sums != [number(header, 24), number(header, 28)] || page_size < 512 {
        return main;
    }

    let most_pages = (main.len() + wal.len()) / page_size;
    let mut uncommitted: Vec<(usize, &[u8])> = Vec::new();
    for frame in frames.chunks_exact(FRAME_HEADER_LENGTH + page_size) {
        let page = &frame[FRAME_HEADER_LENGTH..];
        checksum.add(&frame[..8]);
        checksum.add(page);
        let has_current_salt = frame[8..16] == header[16..24];
        if !has_current_salt || checksum.sums != [number(frame, 16), number(frame, 20)] {
            break;
        }
        uncommitted.push((number(frame, 0) as usize, page));
        // Only the last frame of a commit has the database's new size.
        let pages = number(frame, 4) as usize;
        if pages > 0 {
            main.resize(pages.min(most_pages) * page_size, 0);
            for (page_number, page) in uncommitted.drain(..) {
                let place = main.chunks_exact_mut(page_size).nth(page_number.wrapping_sub(1));
                if let Some(place) = place {
                    place.copy_from_slice(page);
                }
            }
        }
    }
    main
}

struct WalChecksum {
    is_big_endian: bool,
    sums: [u32; 2],
}

impl WalChecksum {
    fn add(&mut self, bytes: &[u8]) {
        let read = if self.is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let (words, _) = bytes.as_chunks();
        for pair in words.chunks_exact(2) {
            self.sums[0] = self.sums[0].wrapping_add(read(pair[0])).wrapping_add(self.sums[1]);
            self.sums[1] = self.sums[1].wrapping_add(read(pair[1])).wrapping_add(self.sums[0]);
        }
    }
}
