//! `history.jsonl`: the history as one line of JSON per write, which is quick to read.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    ops::Range,
};

use backturn_sys::{
    self as sys,
    fs::{ReadAt, if_found},
};
use bstr::io::BufReadExt;
use rayon::prelude::*;

use super::{newer, record::Line};
use crate::{
    base::{
        error::{Doing, Result},
        fault,
        threads::on_all_cores,
    },
    store::{LockedStore, Objects, Store, Sync, layout},
};

/// How many bytes one thread parses at a time.
const SHARE: u64 = 24 << 10;
/// Fewer bytes than this are parsed on one thread, which is quicker than starting others.
const WORTH_SHARING: u64 = 128 << 10;

/// How a reading of the file ended.
#[derive(Default)]
pub(super) struct Ending {
    /// The file's size.
    pub end: u64,
    /// Some line of the file cannot be parsed, or the file ends before the offset asked for.
    pub damaged: bool,
}

impl Ending {
    fn extend(&mut self, later: Self) {
        self.end = self.end.max(later.end);
        self.damaged |= later.damaged;
    }
}

/// What it takes to find a line's text again, and to know it.
#[derive(Clone, Copy)]
pub(super) struct Imprint {
    pub length: u64,
    pub checksum: u32,
}

impl Imprint {
    pub(super) fn of(text: &[u8]) -> Self {
        Self { length: text.len() as u64, checksum: crc32fast::hash(text) }
    }
}

/// Gives `each` the lines from `offset` on, in order.
pub(super) fn read_from(
    store: &Store,
    offset: u64,
    each: impl FnMut(Line, Imprint) + Send,
) -> Result<Ending> {
    let path = store.file(layout::HISTORY);
    let read = |file| read_part(&store.objects, &file, offset..u64::MAX, each);
    Ok(if_found(File::open(&path).and_then(read))
        .doing("read", &path)?
        .unwrap_or(Ending { end: offset, damaged: offset > 0 }))
}

/// Gives `each` the lines that start in `range`, in order.
pub(super) fn read_part(
    objects: &Objects,
    file: &File,
    range: Range<u64>,
    mut each: impl FnMut(Line, Imprint) + Send,
) -> io::Result<Ending> {
    let size = file.metadata()?.len().min(range.end);
    let mut ending = Ending { end: range.start, damaged: size < range.start };
    if size.saturating_sub(range.start) > WORTH_SHARING {
        on_all_cores(|| read_on_all_cores(objects, file, size, &mut ending, &mut each))?;
    }
    ending.extend(read_lines(objects, file, ending.end..range.end, &mut each)?);
    Ok(ending)
}

/// Reads up to `size` in rounds. In each, one thread hands on the lines of the round before while
/// the others parse, so that few lines are in memory at once.
fn read_on_all_cores(
    objects: &Objects,
    file: &File,
    size: u64,
    ending: &mut Ending,
    each: &mut (impl FnMut(Line, Imprint) + Send),
) -> io::Result<()> {
    let offset = ending.end;
    let parse = |&start: &u64| {
        // A line that begins before `start` belongs to the share before, so it is skipped.
        let mut first = start;
        if start > offset {
            let bytes = ReadAt::new(file, start - 1).take(SHARE + 1);
            first += BufReader::with_capacity(1024, bytes).skip_until(b'\n')? as u64;
            first -= 1;
        }
        let mut lines = Vec::with_capacity(64);
        let mut keep = |line, imprint| lines.push((line, imprint));
        let ending = read_lines(objects, file, first..size.min(start + SHARE), &mut keep)?;
        Ok((lines, ending))
    };
    let starts: Vec<u64> = (offset..size).step_by(SHARE as usize).collect();
    let mut parsed: Vec<(Vec<(Line, Imprint)>, Ending)> = Vec::new();
    // A last round with nothing to parse hands on the lines of the round before it.
    let no_shares: &[u64] = &[];
    for round in starts.chunks(3 * rayon::current_num_threads()).chain([no_shares]) {
        let hand_on = || {
            for (lines, more) in parsed {
                for (line, imprint) in lines {
                    each(line, imprint);
                }
                ending.extend(more);
            }
        };
        let parse_round = || round.par_iter().with_max_len(1).map(parse).collect::<io::Result<_>>();
        let ((), parsed_next) = rayon::join(hand_on, parse_round);
        parsed = parsed_next?;
    }
    Ok(())
}

/// Parses one line with its line feed. Returns `None` if it is damaged.
fn parse(objects: &Objects, text: &[u8]) -> Option<Line> {
    let whole = str::from_utf8(text).ok().filter(|text| text.ends_with('\n'))?;
    serde_json::from_str(whole).ok().or_else(|| newer::parse_with_unknown_events(objects, text))
}

/// Like [`parse`], for a line that has passed that before.
pub(super) fn parse_again(text: &[u8]) -> Option<Line> {
    serde_json::from_str(str::from_utf8(text).ok()?).ok().or_else(|| newer::parse_leniently(text))
}

/// Like [`parse`], for a line that may be written back.
pub(super) fn parse_losslessly(objects: &Objects, text: &[u8]) -> Option<Line> {
    let mut line = parse(objects, text)?;
    newer::keep_unknown_fields(&mut line, text);
    Some(line)
}

/// Parses the lines that start in `range`, whose own start is that of a line.
fn read_lines(
    objects: &Objects,
    file: &File,
    range: Range<u64>,
    each: &mut impl FnMut(Line, Imprint),
) -> io::Result<Ending> {
    let mut ending = Ending { end: range.start, damaged: false };
    let mut bytes = BufReader::with_capacity(SHARE as usize + 1024, ReadAt::new(file, range.start));
    bytes.for_byte_line_with_terminator(|text| {
        if ending.end >= range.end {
            return Ok(false);
        }
        ending.end += text.len() as u64;
        match parse(objects, text) {
            Some(line) => each(line, Imprint::of(text)),
            None => ending.damaged = true,
        }
        Ok(ending.end < range.end)
    })?;
    Ok(ending)
}

pub(super) fn size(store: &Store) -> u64 {
    store.file(layout::HISTORY).metadata().map_or(0, |file| file.len())
}

/// The whole file, for a repair or a rewrite.
#[derive(Default)]
pub(super) struct Contents {
    pub lines: Vec<Line>,
    /// The text of the lines that cannot be parsed.
    pub unreadable: Vec<u8>,
}

pub(super) fn read_all(store: &Store) -> Result<Contents> {
    let path = store.file(layout::HISTORY);
    let bytes = if_found(std::fs::read(&path)).doing("read", &path)?.unwrap_or_default();
    let mut contents = Contents::default();
    for text in bytes.split_inclusive(|&byte| byte == b'\n') {
        match parse_losslessly(&store.objects, text) {
            Some(line) => contents.lines.push(line),
            None => contents.unreadable.extend_from_slice(text),
        }
    }
    Ok(contents)
}

fn encode(line: &Line) -> Vec<u8> {
    if let Some(text) = &line.verbatim {
        return text.to_vec();
    }
    let mut bytes = serde_json::to_vec(line).expect("plain data");
    bytes.push(b'\n');
    bytes
}

/// Appends a line to a file of the size `end`, and returns the new size.
pub(super) fn append(store: &Store, line: &Line, end: u64) -> Result<u64> {
    let path = store.file(layout::HISTORY);
    let bytes = encode(line);
    let append = || {
        fault::point("history-write")?;
        let mut file = sys::fs::private_file().append(true).open(&path)?;
        // If half a line cannot be cut off, the next reader finds it and repairs the file.
        file.write_all(&bytes).inspect_err(|_| drop(file.set_len(end)))
    };
    append().doing("write", &path)?;
    Ok(end + bytes.len() as u64)
}

pub(super) fn replace(store: &LockedStore<'_>, lines: &[Line]) -> Result<()> {
    let bytes: Vec<u8> = lines.iter().flat_map(encode).collect();
    store.replace(&store.file(layout::HISTORY), &bytes, Sync::Wait)
}

pub(super) fn sync(store: &Store) -> Result<()> {
    let path = store.file(layout::HISTORY);
    sys::fs::sync_path(&path).doing("sync", &path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::{Event, Record};

    #[test]
    fn a_long_file_is_read_whole_and_in_order_wherever_its_shares_begin() {
        let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let store = Store::create(dir.path()).unwrap();
        let read = |offset| {
            let mut numbers = Vec::new();
            let ending = read_from(&store, offset, |line, _| numbers.push(line.n)).unwrap();
            (numbers, ending.end, ending.damaged)
        };
        let line = |n, session: usize| {
            let record = Record::new(0, &"s".repeat(session), Event::Save {}, None);
            encode(&Line {
                n,
                commit: None,
                quiet: false,
                records: [record].into(),
                verbatim: None,
            })
        };
        // Lines that end just before, at and just after a share's end, and some longer than one.
        let exact = SHARE as usize + 1 - line(1, 1).len();
        for first in exact - 1..=exact + 1 {
            let lengths =
                (2..=600).map(|n| (n, if n % 200 == 0 { 60_000 } else { rng.usize(1..900) }));
            let lines: Vec<_> = [(1, first)]
                .into_iter()
                .chain(lengths)
                .map(|(n, length)| line(n, length))
                .collect();
            let mut bytes = lines.concat();
            let (size, second) = (bytes.len() as u64, lines[0].len() as u64);
            std::fs::write(store.file(layout::HISTORY), &bytes).unwrap();
            assert_eq!(read(0), ((1..=600).collect(), size, false));
            assert_eq!(read(second), ((2..=600).collect(), size, false));
            assert_eq!(read(second + 1), ((3..=600).collect(), size, true));
            bytes.pop();
            std::fs::write(store.file(layout::HISTORY), &bytes).unwrap();
            assert_eq!(read(0), ((1..600).collect(), size - 1, true));
        }
    }
}
