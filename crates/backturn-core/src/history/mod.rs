//! The history: a list of records, and the turns and steps that they describe.
//!
//! Moments are named by their [`Position`] in that list.

mod aim;
#[cfg(test)]
mod attribution_tests;
mod cache_file;
mod commits;
mod describe;
mod extent;
mod file;
mod git;
mod index;
#[cfg(test)]
mod index_tests;
mod key_table;
mod ledger;
mod lineage;
mod liveness;
mod newer;
mod operation;
mod outside;
mod pages;
mod point;
mod position;
mod reading;
mod record;
mod repair;
mod rewrite;
mod roster;
mod running;
mod saved;
mod segment;
mod session;
mod slots;
#[cfg(test)]
pub(crate) mod testing;
mod text;
mod tracker;
mod turn;
mod undo_state;
mod writer;

use std::ops::Range;

use crate::{
    base::id::Id,
    saved::SavedSets,
    snapshot::Snapshot,
    store::{Lease, Leased, Store},
};

pub(crate) use commits::write as write_commit;
pub(crate) use extent::{Extent, Undone};
pub(crate) use git::GitTransition;
pub(crate) use ledger::{Ledger, OpenStep, RecentTurn, SessionState};
pub(crate) use lineage::TurnSet;
pub(crate) use operation::{AdoptedWork, Effect, Exceptions, Operation, Span, Switch};
pub(crate) use outside::{
    OutsideChange, OutsideEdit, OutsideFile, OutsideVersion, OutsideWrite, Seen, net_outside_edits,
};
pub(crate) use point::Meaning;
pub(crate) use position::Position;
use position::{SessionIndex, TurnIndex};
pub(crate) use record::{Checkpoint, Event, Line, Record, Wait};
pub(crate) use repair::{Repair, copy_history};
pub(crate) use rewrite::Rewrite;
pub(crate) use running::Runner;
pub(crate) use saved::SavedEntry;
pub use segment::Author;
pub(crate) use segment::{Authored, Segment};
pub(crate) use session::Origin;
pub use session::{Link, Parent, Transcript};
pub(crate) use text::Text;
pub(crate) use turn::{Step, Turn};
pub(crate) use writer::Writer;

/// The records of one store, and all that is derived from them.
#[derive(Debug, Default)]
pub(crate) struct History {
    /// The records that a saved index covers, if the history was read through one.
    pages: Option<pages::Pages>,
    /// The records after those.
    records: Vec<Record>,
    index: index::Index,
    /// The turns of the index, each of which is put together when it is first asked for.
    turns: slots::Slots<Turn>,
    ledger: Ledger,
    saved: SavedSets,
    viewpoint: describe::Viewpoint,
}

impl History {
    /// Ends the history with the workspace as it is now, in place of any earlier such ending.
    pub(crate) fn set_now(&mut self, time: i64, checkpoint: Checkpoint) {
        match self.records.last_mut().filter(|last| matches!(last.event, Event::Now)) {
            Some(now) => now.checkpoint = Some(checkpoint),
            None => self.push(Record::new(time, "", Event::Now, Some(checkpoint))),
        }
    }

    /// Takes note of a step that will never report its end, before that is recorded.
    pub(crate) fn give_up_on(&mut self, session: &str, turn: u32, step: u32) {
        let session = self.index.find_session(session);
        let Some(index) = session.and_then(|it| self.index.find_turn(it, turn)) else { return };
        let slot = index.0 as usize;
        let mut turn = self.turns.take(slot).unwrap_or_else(|| self.assemble_turn(index));
        if let Some(step) = turn.step_mut(step) {
            step.has_unreported_edge = true;
        }
        self.turns.get_or_make(slot, || turn);
    }

    /// Keeps `trees`, `blobs` and the unrecorded scan that ends the history, from being pruned.
    pub(crate) fn lease_now(
        &self,
        store: &Store,
        mut trees: Vec<Id>,
        mut blobs: Vec<Id>,
    ) -> Option<Lease> {
        let now = self.checkpoint(self.now()?)?;
        blobs.extend(now.inventory_blob());
        trees.extend([now.snapshot.tree, now.snapshot.notes].into_iter().chain(now.git_tree()));
        store.lease(&Leased { trees, blobs })
    }

    /// The position of the unrecorded scan that [`Self::set_now`] ended the history with.
    pub(crate) fn now(&self) -> Option<Position> {
        matches!(self.records.last()?.event, Event::Now).then(|| self.last_position())
    }

    fn push(&mut self, record: Record) {
        if let Some(turn) = self.index.add_record(&record) {
            self.turns.make_room_for(self.index.turns.len());
            self.turns.take(turn.0 as usize);
        }
        self.records.push(record);
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Every record, oldest first.
    pub(crate) fn records(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.positions_from(Position::FIRST).map(|at| self.record(at))
    }

    /// Every record with its position, oldest first.
    pub(crate) fn numbered_records(&self) -> impl DoubleEndedIterator<Item = (Position, &Record)> {
        self.positions_from(Position::FIRST).map(|at| (at, self.record(at)))
    }

    /// Says that these records will all be needed, so that they can be parsed on all cores.
    pub(crate) fn read_ahead(&self, positions: Range<Position>) {
        if let Some(pages) = &self.pages {
            pages.read_ahead(positions);
        }
    }

    /// Like [`Self::read_ahead`], for a search through every record.
    pub(crate) fn read_all_ahead(&self) {
        self.read_ahead(Position::FIRST..self.end());
    }

    /// The positions from `first` to that of the last record.
    pub(crate) fn positions_from(
        &self,
        first: Position,
    ) -> impl DoubleEndedIterator<Item = Position> + use<> {
        first.until(self.end())
    }

    /// The position after the last record.
    pub(crate) fn end(&self) -> Position {
        self.index.end()
    }

    /// The position of the last record. The history must have one.
    pub(crate) fn last_position(&self) -> Position {
        self.end().previous().expect("the history has a record")
    }

    /// The position of the first record that `is_wanted` accepts.
    pub(crate) fn find_record(&self, is_wanted: impl Fn(&Record) -> bool) -> Option<Position> {
        self.read_all_ahead();
        self.numbered_records().find(|(_, record)| is_wanted(record)).map(|(at, _)| at)
    }

    pub(crate) fn record(&self, at: Position) -> &Record {
        match &self.pages {
            Some(pages) if at < pages.end() => pages.record(at),
            Some(pages) => &self.records[at.distance_from(pages.end())],
            None => &self.records[at.distance_from(Position::FIRST)],
        }
    }

    fn record_if_any(&self, at: Position) -> Option<&Record> {
        (at < self.end()).then(|| self.record(at))
    }

    /// Every session's turns, in the order that they began.
    pub(crate) fn turns(&self) -> impl DoubleEndedIterator<Item = &Turn> {
        self.index.turns_beginning(Position::FIRST, Position::END).map(|turn| self.turn_at(turn))
    }

    /// The turns that have a record at `at` or later.
    pub(crate) fn turns_active_since(&self, at: Position) -> impl Iterator<Item = &Turn> {
        let all = self.index.turns_beginning(Position::FIRST, Position::END);
        all.filter(move |&turn| self.index.turn(turn).last >= at).map(|turn| self.turn_at(turn))
    }

    /// The turns that have not ended, or have a step that has not. One may come several times.
    pub(crate) fn unfinished_turns(&self) -> impl Iterator<Item = &Turn> {
        self.index.head.tracker.active.iter().map(|&turn| self.turn_at(turn))
    }

    fn turn_at(&self, turn: TurnIndex) -> &Turn {
        self.turns.get_or_make(turn.0 as usize, || self.assemble_turn(turn))
    }

    pub(crate) fn turn_beginning_at(&self, at: Position) -> Option<&Turn> {
        Some(self.turn_at(self.index.turns_beginning(at, at.next()).next()?))
    }

    /// The stretches between one checkpoint and the next, in order.
    pub(crate) fn segments(&self) -> &[Segment] {
        &self.index.segments
    }

    pub(crate) fn checkpoint(&self, at: Position) -> Option<&Checkpoint> {
        self.record(at).checkpoint.as_ref()
    }

    /// The snapshot at a position that is known to have one, such as a segment's end.
    pub(crate) fn snapshot(&self, at: Position) -> Snapshot {
        self.checkpoint(at).expect("only positions with a checkpoint are passed").snapshot
    }

    pub(crate) fn checkpoint_count(&self) -> usize {
        self.index.checkpoint_count()
    }

    /// The position of the last record with a checkpoint.
    pub(crate) fn newest_checkpoint(&self) -> Option<Position> {
        self.index.head.tracker.last_checkpoint()
    }

    /// Where a checkpoint is first recorded.
    pub(crate) fn position_of(&self, checkpoint: Id) -> Option<Position> {
        let key = index::checkpoint_key(checkpoint);
        let has_it = |&at: &Position| self.checkpoint(at).is_some_and(|it| it.id == checkpoint);
        self.index.checkpoints(key..=key).find(has_it)
    }

    /// The segments that lie between two positions.
    pub(crate) fn segments_between(&self, from: Position, to: Position) -> &[Segment] {
        let segments = self.segments();
        let start = segments.partition_point(|segment| segment.to <= from);
        let end = segments.partition_point(|segment| segment.to <= to);
        &segments[start..end.max(start)]
    }

    /// The segment that ends at this checkpoint.
    pub(crate) fn segment_to(&self, checkpoint: Id) -> Option<&Segment> {
        self.segment_ending_at(self.position_of(checkpoint)?)
    }

    fn segment_ending_at(&self, end: Position) -> Option<&Segment> {
        let index = self.segments().binary_search_by_key(&end, |segment| segment.to).ok()?;
        Some(&self.segments()[index])
    }

    fn records_at<'a>(
        &'a self,
        positions: &'a [Position],
    ) -> impl DoubleEndedIterator<Item = (Position, &'a Record)> {
        positions.iter().map(|&at| (at, self.record(at)))
    }

    /// Where this workspace was last made as a fork, and from what.
    pub(crate) fn origin(&self) -> Option<(Position, &Origin)> {
        let mut origins = self.records_at(&self.index.marks.origins).rev();
        origins.find_map(|(at, record)| match &record.event {
            Event::Baseline { origin: Some(origin), .. } if record.checkpoint.is_some() => {
                Some((at, &**origin))
            }
            _ => None,
        })
    }

    /// Every label, with the checkpoint that it names.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, Id)> {
        let mut labels = Vec::new();
        for (_, record) in self.records_at(&self.index.marks.labels) {
            match &record.event {
                Event::Label { text, of, removed: false } => labels.push((text.as_str(), *of)),
                Event::Label { text, of, .. } => labels.retain(|&label| label != (text, *of)),
                _ => {}
            }
        }
        labels.into_iter()
    }

    /// Every operation, with the position of the checkpoint after it.
    pub(crate) fn operations(&self) -> impl DoubleEndedIterator<Item = (Position, &Operation)> {
        let records = self.records_at(&self.index.marks.operations);
        records.filter_map(|(at, record)| Some((at, record.operation()?)))
    }

    /// Every record whose capture failed, or whose checkpoint was lost.
    pub(crate) fn failures(&self) -> impl DoubleEndedIterator<Item = (Position, &Record)> {
        self.records_at(&self.index.marks.failures)
    }
}
