//! The records that a saved index covers. They stay in the history file until one is asked for,
//! and are then parsed a few lines at a time.

use std::{
    fs::File,
    io::Read,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use backturn_sys::fs::ReadAt;
use rayon::prelude::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{
    Checkpoint, Event, Position, Record,
    file::{self, Imprint},
    index::Index,
    slots::Slots,
};
use crate::{
    base::{id::Id, threads::on_all_cores},
    snapshot::Snapshot,
};

/// A few lines of the history file.
#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct PageRow {
    /// Where its first line starts.
    offset: u64,
    /// The position of its first record.
    first: Position,
    checksum: u32,
}

impl PageRow {
    pub(super) fn new(offset: u64, first: Position) -> Self {
        Self { offset, first, checksum: 0 }
    }

    pub(super) fn add(&mut self, line: Imprint) {
        self.checksum = self.checksum.rotate_left(1) ^ line.checksum;
    }
}

#[derive(Debug)]
pub(super) struct Pages {
    /// It stays open, so a prune that replaces the file changes nothing here.
    file: File,
    rows: Vec<PageRow>,
    /// Where a next page would begin.
    end: PageRow,
    records: Slots<Vec<Record>>,
    has_met_damage: AtomicBool,
}

impl Pages {
    /// Returns `None` unless `index` is that of `file`. Each line names its commit, and that commit
    /// all before it, so the last page stands for the whole history.
    pub(super) fn open(file: File, index: &Index) -> Option<Self> {
        let pages = Self {
            file,
            rows: index.pages.clone(),
            end: PageRow::new(index.head.bytes, index.end()),
            records: Slots::with_room_for(index.pages.len()),
            has_met_damage: false.into(),
        };
        pages.page(pages.rows.len().checked_sub(1)?);
        (!pages.has_met_damage()).then_some(pages)
    }

    /// The position after the last record.
    pub(super) fn end(&self) -> Position {
        self.end.first
    }

    /// Whether a page was not as the index has it. What was read since then means nothing.
    pub(super) fn has_met_damage(&self) -> bool {
        self.has_met_damage.load(Relaxed)
    }

    pub(super) fn record(&self, at: Position) -> &Record {
        let page = self.page_of(at);
        &self.page(page)[at.distance_from(self.rows[page].first)]
    }

    /// Parses the pages of these records on all cores.
    pub(super) fn read_ahead(&self, positions: Range<Position>) {
        const WORTH_SHARING: usize = 32;
        let pages = self.page_of(positions.start)..self.page_of(positions.end);
        if pages.len() > WORTH_SHARING {
            on_all_cores(|| {
                pages.into_par_iter().for_each(|page| {
                    self.page(page);
                });
            });
        }
    }

    fn page_of(&self, at: Position) -> usize {
        self.rows.partition_point(|row| row.first <= at) - 1
    }

    fn page(&self, page: usize) -> &[Record] {
        self.records.get_or_make(page, || {
            let (row, next) = (self.rows[page], *self.rows.get(page + 1).unwrap_or(&self.end));
            let count = next.first.distance_from(row.first);
            self.read(row, next).filter(|records| records.len() == count).unwrap_or_else(|| {
                self.has_met_damage.store(true, Relaxed);
                vec![unreadable_record(); count]
            })
        })
    }

    fn read(&self, row: PageRow, next: PageRow) -> Option<Vec<Record>> {
        let mut bytes = vec![0; (next.offset - row.offset) as usize];
        ReadAt::new(&self.file, row.offset).read_exact(&mut bytes).ok()?;
        let mut found = PageRow::new(row.offset, row.first);
        let mut records = Vec::with_capacity(next.first.distance_from(row.first));
        for text in bstr::ByteSlice::lines_with_terminator(&bytes[..]) {
            found.add(Imprint::of(text));
            records.extend(file::parse_again(text)?.records);
        }
        (found.checksum == row.checksum).then_some(records)
    }
}

/// Stands in for a record of a damaged page, until the reader ends and is run again. Its checkpoint
/// names objects that do not exist, so that no plan can be made from it.
fn unreadable_record() -> Record {
    let checkpoint = Checkpoint {
        id: Id::NULL,
        snapshot: Snapshot { tree: Id::NULL, notes: Id::NULL },
        folder: 0,
        head: None,
        overlaps_agent_work: false,
        inventory: None,
        git: None,
    };
    Record::new(0, "", Event::Unknown, Some(checkpoint))
}
