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

/// Gives `each` the lines from `offset` on, in order.
pub(super) fn read_from(
    store: &Store,
    offset: u64,
    mut each: impl FnMut(Line) + Send,
) -> Result<Ending> {
    let path = store.file(layout::HISTORY);
    let mut read = || {
        let file = File::open(&path)?;
        let size = file.metadata()?.len();
        let mut ending = Ending { end: offset, damaged: size < offset };
        if size.saturating_sub(offset) > WORTH_SHARING {
            on_all_cores(|| {
                read_on_all_cores(&store.objects, &file, size, &mut ending, &mut each)
            })?;
        }
        ending.extend(read_lines(&store.objects, &file, ending.end..u64::MAX, &mut each)?);
        Ok(ending)
    };
    Ok(if_found(read())
        .doing("read", &path)?
        .unwrap_or(Ending { end: offset, damaged: offset > 0 }))
}

/// Reads up to `size` in rounds. In each, one thread hands on the lines of the round before while
/// the others parse, so that few lines are in memory at once.
fn read_on_all_cores(
    objects: &Objects,
    file: &File,
    size: u64,
    ending: &mut Ending,
    each: &mut (impl FnMut(Line) + Send),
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
        let ending = read_lines(objects, file, first..start + SHARE, &mut |line| lines.push(line))?;
        Ok((lines, ending))
    };
    let starts: Vec<u64> = (offset..size).step_by(SHARE as usize).collect();
    let mut parsed: Vec<(Vec<Line>, Ending)> = Vec::new();
    // A last round with nothing to parse hands on the lines of the round before it.
    let no_shares: &[u64] = &[];
    for round in starts.chunks(3 * rayon::current_num_threads()).chain([no_shares]) {
        let hand_on = || {
            for (lines, more) in parsed {
                for line in lines {
                    each(line);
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
    each: &mut impl FnMut(Line),
) -> io::Result<Ending> {
    let mut ending = Ending { end: range.start, damaged: false };
    let mut bytes = BufReader::with_capacity(SHARE as usize + 1024, ReadAt::new(file, range.start));
    bytes.for_byte_line_with_terminator(|text| {
        if ending.end >= range.end {
            return Ok(false);
        }
        ending.end += text.len() as u64;
        match parse(objects, text) {
            Some(line) => each(line),
            None => ending.damaged = true,
        }
        Ok(ending.end < range.end)
    })?;
    Ok(ending)
}

/// Shows `each` the lines before `end` as text, each with its place.
pub(super) fn skim(store: &Store, end: u64, mut each: impl FnMut(Range<u64>, &[u8])) -> Result<()> {
    let path = store.file(layout::HISTORY);
    let mut offset = 0;
    let skim = |file: File| {
        BufReader::with_capacity(64 << 10, file.take(end)).for_byte_line_with_terminator(|text| {
            each(offset..offset + text.len() as u64, text);
            offset += text.len() as u64;
            Ok(true)
        })
    };
    File::open(&path).and_then(skim).doing("read", &path)
}

/// Gives `each` the lines in `range`, and returns whether they fill it.
pub(super) fn read_range(
    store: &Store,
    range: Range<u64>,
    mut each: impl FnMut(Line),
) -> Result<bool> {
    let path = store.file(layout::HISTORY);
    let read = File::open(&path)
        .and_then(|file| read_lines(&store.objects, &file, range.clone(), &mut each));
    read.map(|ending| ending.end == range.end && !ending.damaged).doing("read", &path)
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
            let ending = read_from(&store, offset, |line| numbers.push(line.n)).unwrap();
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
