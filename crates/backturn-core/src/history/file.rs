//! `history.jsonl`: the history as one line of JSON per write, which is quick to read.

use std::{
    fs::File,
    io::{BufReader, Seek, SeekFrom, Write},
};

use bstr::io::BufReadExt;

use super::record::Line;
use crate::{
    error::{Doing, Result, if_found},
    fault, platform,
    store::{Store, Sync},
};

const HISTORY_FILE: &str = "history.jsonl";

/// How a reading of the file ended.
#[derive(Default)]
pub(super) struct Ending {
    /// The file's size.
    pub end: u64,
    /// Something in it is no line, or the file ends before the offset asked for.
    pub damaged: bool,
}

/// Gives `each` the lines from `offset` on, one at a time, so that their memory is used again.
pub(super) fn read_from(store: &Store, offset: u64, mut each: impl FnMut(Line)) -> Result<Ending> {
    let path = store.file(HISTORY_FILE);
    let mut read = || {
        let mut file = File::open(&path)?;
        let mut ending = Ending { end: offset, damaged: file.metadata()?.len() < offset };
        file.seek(SeekFrom::Start(offset))?;
        BufReader::with_capacity(32 << 10, file).for_byte_line_with_terminator(|text| {
            ending.end += text.len() as u64;
            let text = str::from_utf8(text).ok().filter(|text| text.ends_with('\n'));
            match text.and_then(|text| serde_json::from_str(text).ok()) {
                Some(line) => each(line),
                None => ending.damaged = true,
            }
            Ok(true)
        })?;
        Ok(ending)
    };
    Ok(if_found(read())
        .doing("read", &path)?
        .unwrap_or(Ending { end: offset, damaged: offset > 0 }))
}

pub(super) fn size(store: &Store) -> u64 {
    store.file(HISTORY_FILE).metadata().map_or(0, |file| file.len())
}

pub(super) fn read_all(store: &Store) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    read_from(store, 0, |line| lines.push(line))?;
    Ok(lines)
}

fn encode(line: &Line) -> Vec<u8> {
    let mut bytes = serde_json::to_vec(line).expect("plain data");
    bytes.push(b'\n');
    bytes
}

/// Appends a line to a file of the size `end`, and returns the new size. The caller holds the lock.
pub(super) fn append(store: &Store, line: &Line, end: u64) -> Result<u64> {
    let (path, bytes) = (store.file(HISTORY_FILE), encode(line));
    let append = || {
        fault::point("history-write")?;
        let mut file = platform::private_file().append(true).open(&path)?;
        // If half a line cannot be cut off, the next reader finds it and repairs the file.
        file.write_all(&bytes).inspect_err(|_| drop(file.set_len(end)))
    };
    append().doing("write", &path)?;
    Ok(end + bytes.len() as u64)
}

pub(super) fn replace(store: &Store, lines: &[Line]) -> Result<()> {
    let bytes: Vec<u8> = lines.iter().flat_map(encode).collect();
    store.replace(&store.file(HISTORY_FILE), &bytes, Sync::Wait)
}

pub(super) fn sync(store: &Store) -> Result<()> {
    let path = store.file(HISTORY_FILE);
    platform::sync_path(&path).doing("sync", &path)
}
