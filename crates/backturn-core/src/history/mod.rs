//! The history: a list of records, and the turns and steps that they describe.
//!
//! Moments are named by their [`Position`] in that list.

mod aim;
#[cfg(test)]
mod attribution_tests;
mod commits;
mod describe;
mod excerpt;
mod extent;
mod file;
mod git;
mod ledger;
mod liveness;
mod newer;
mod operation;
mod outside;
mod point;
mod position;
mod record;
mod repair;
mod rewrite;
mod running;
mod saved;
mod segment;
mod session;
#[cfg(test)]
pub(crate) mod testing;
mod text;
mod turn;
mod undo_state;
mod writer;

use std::collections::HashMap;

use crate::{
    base::{error::Result, id::Id},
    saved::SavedSets,
    snapshot::Snapshot,
    store::{Lease, Leased, Store, layout},
};

pub(crate) use commits::write as write_commit;
pub(crate) use extent::{Extent, Undone};
pub(crate) use git::GitTransition;
pub(crate) use ledger::{Ledger, OpenStep, RecentTurn, SessionState};
pub(crate) use operation::{AdoptedWork, Effect, Exceptions, Operation, Span, Switch};
pub(crate) use outside::{
    OutsideChange, OutsideEdit, OutsideFile, OutsideVersion, OutsideWrite, Seen, net_outside_edits,
};
pub(crate) use point::Meaning;
pub(crate) use position::Position;
use position::TurnIndex;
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

/// The records of one store, and all that is derived from them as they are read.
#[derive(Debug, Default)]
pub(crate) struct History {
    records: Vec<Record>,
    ledger: Ledger,
    /// Every session's turns, in the order that they began.
    turns: Vec<Turn>,
    /// The stretches between one checkpoint and the next, in order.
    segments: Vec<Segment>,
    /// Each session's first record.
    baselines: HashMap<String, Position>,
    /// For each session that came from another, that other session.
    parents: HashMap<String, Parent>,
    /// Where each checkpoint is first recorded.
    positions: HashMap<Id, Position>,
    tracker: segment::Tracker,
    saved: SavedSets,
    viewpoint: describe::Viewpoint,
}

impl History {
    /// Reads the history without the lock. `None` means that it needs a writer's attention first.
    pub(crate) fn read(store: &Store) -> Result<Option<Self>> {
        let history = Self::from_file(store)?;
        Ok(Self::is_sound(store, &history.ledger).then_some(history))
    }

    /// A failure to tell is left for the writer to report.
    fn is_sound(store: &Store, ledger: &Ledger) -> bool {
        store.objects.refresh().is_ok()
            && ledger.agrees_with(store)
            && store.torn_packs().is_ok_and(|torn| torn.is_empty())
            && !store.file(layout::NEEDS_REPAIR).exists()
    }

    /// Reads the history under the lock, repairing it if need be.
    pub(crate) fn read_locked(writer: &mut Writer<'_>) -> Result<Self> {
        let history = Self::from_file(&writer.store)?;
        if !history.ledger.damaged && history.ledger.lines == writer.ledger.lines {
            return Ok(history);
        }
        writer.repair()?;
        Self::from_file(&writer.store)
    }

    pub(crate) fn revision(store: &Store) -> u64 {
        file::size(store)
    }

    /// Whatever the file holds, with no check that it is sound.
    pub(crate) fn from_file(store: &Store) -> Result<Self> {
        const USUAL_RECORD: u64 = 400;
        let expected = (file::size(store) / USUAL_RECORD).min(1 << 20) as usize;
        let mut history = Self { saved: SavedSets::of(store), ..Self::default() };
        history.records.reserve(expected);
        history.positions.reserve(expected);
        let ending = file::read_from(store, 0, |line| history.push_line(line))?;
        history.ledger.end_with(ending);
        Ok(history)
    }

    /// Ends the history with the workspace as it is now, in place of any earlier such ending.
    pub(crate) fn set_now(&mut self, time: i64, checkpoint: Checkpoint) {
        match self.now() {
            Some(now) => self.records[now.0].checkpoint = Some(checkpoint),
            None => self.push(Record::new(time, "", Event::Now, Some(checkpoint))),
        }
    }

    /// Takes note of a step that will never report its end, before that is recorded.
    pub(crate) fn give_up_on(&mut self, session: &str, turn: u32, step: u32) {
        let turn =
            self.turns.iter_mut().rfind(|other| other.number == turn && other.session == session);
        if let Some(step) = turn.and_then(|turn| turn.step_mut(step)) {
            step.has_unreported_edge = true;
        }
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

    pub(crate) fn push_line(&mut self, line: Line) {
        self.ledger.apply(&line);
        for record in line.records {
            self.push(record);
        }
    }

    fn push(&mut self, record: Record) {
        let at = Position(self.records.len());
        if let Some(checkpoint) = &record.checkpoint {
            self.positions.entry(checkpoint.id).or_insert(at);
        }
        if !record.session.is_empty() && !self.baselines.contains_key(&record.session) {
            self.baselines.insert(record.session.clone(), at);
        }
        self.segments.extend(self.tracker.close_segment(at, &record));

        match &record.event {
            Event::Baseline { parent: Some(parent), .. } => {
                self.parents.insert(record.session.clone(), parent.clone());
            }
            Event::TurnBegin { turn, stepwise, after_commands, .. } => {
                let mut work_begins = at;
                if *after_commands
                    && let Some(segment) = self.segments.last_mut().filter(|last| last.to == at)
                {
                    segment.add_background(TurnIndex(self.turns.len()));
                    work_begins = segment.from;
                }
                self.turns.push(Turn {
                    session: record.session.clone(),
                    number: *turn,
                    begin: at,
                    work_begins,
                    end: None,
                    stepwise: *stepwise,
                    sole_author: record.sole_author,
                    steps: Vec::new(),
                    interjections: Vec::new(),
                });
            }
            _ => {}
        }
        let turn = self.turn_of_record(&record);
        if let Some(index) = turn {
            let previous_checkpoint = self.segments.last().map_or(at, |segment| segment.from);
            self.turns[index.0].apply(&record.event, at, previous_checkpoint);
        }
        self.tracker.note_event(&record, turn, &self.turns);
        self.records.push(record);
    }

    /// The turn that `record` is a part of.
    fn turn_of_record(&self, record: &Record) -> Option<TurnIndex> {
        let number = record.event.turn()?;
        let is_its_turn = |turn: &Turn| turn.number == number && turn.session == record.session;
        self.turns.iter().rposition(is_its_turn).map(TurnIndex)
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Every record, oldest first.
    pub(crate) fn records(&self) -> &[Record] {
        &self.records
    }

    /// Every record with its position, oldest first.
    pub(crate) fn numbered_records(&self) -> impl DoubleEndedIterator<Item = (Position, &Record)> {
        self.records.iter().enumerate().map(|(index, record)| (Position(index), record))
    }

    /// The positions from `first` to that of the last record.
    pub(crate) fn positions_from(
        &self,
        first: Position,
    ) -> impl DoubleEndedIterator<Item = Position> + use<> {
        (first.0..self.records.len()).map(Position)
    }

    /// The position of the last record. The history must have one.
    pub(crate) fn last_position(&self) -> Position {
        Position(self.records.len() - 1)
    }

    /// The position of the first record that `is_wanted` accepts.
    pub(crate) fn find_record(&self, is_wanted: impl Fn(&Record) -> bool) -> Option<Position> {
        self.records.iter().position(is_wanted).map(Position)
    }

    pub(crate) fn record(&self, at: Position) -> &Record {
        &self.records[at.0]
    }

    /// Every session's turns, in the order that they began.
    pub(crate) fn turns(&self) -> &[Turn] {
        &self.turns
    }

    fn turn_at(&self, index: TurnIndex) -> &Turn {
        &self.turns[index.0]
    }

    pub(crate) fn turn_beginning_at(&self, at: Position) -> Option<&Turn> {
        let index = self.turns.binary_search_by_key(&at, |turn| turn.begin).ok()?;
        Some(&self.turns[index])
    }

    /// The stretches between one checkpoint and the next, in order.
    pub(crate) fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The position of a session's own first record.
    pub(crate) fn baseline_of(&self, session: &str) -> Option<Position> {
        self.baselines.get(session).copied()
    }

    /// The session that `session` was cleared, forked or rewound from.
    pub(crate) fn parent_of(&self, session: &str) -> Option<&Parent> {
        self.parents.get(session)
    }

    /// The parent of `session`, that parent's parent and so on. It ends even if a damaged history
    /// makes a session its own ancestor.
    pub(crate) fn ancestors_of<'a>(
        &'a self,
        session: &str,
    ) -> impl Iterator<Item = &'a Parent> + use<'a> {
        std::iter::successors(self.parent_of(session), |parent| self.parent_of(&parent.session))
            .take(self.parents.len())
    }

    pub(crate) fn checkpoint(&self, at: Position) -> Option<&Checkpoint> {
        self.record(at).checkpoint.as_ref()
    }

    /// The snapshot at a position that is known to have one, such as a segment's end.
    pub(crate) fn snapshot(&self, at: Position) -> Snapshot {
        self.checkpoint(at).expect("only positions with a checkpoint are passed").snapshot
    }

    pub(crate) fn checkpoint_count(&self) -> usize {
        self.positions.len()
    }

    pub(crate) fn position_of(&self, checkpoint: Id) -> Option<Position> {
        self.positions.get(&checkpoint).copied()
    }

    /// A session's own turns, after those that it inherits.
    pub(crate) fn turns_of(
        &self,
        session: &str,
    ) -> impl DoubleEndedIterator<Item = &Turn> + use<'_> {
        // Each session, with the number of the last turn that is inherited from it.
        let mut last_turn = u32::MAX;
        let mut lineage = vec![(session.to_owned(), last_turn)];
        for parent in self.ancestors_of(session) {
            last_turn = last_turn.min(parent.turns);
            lineage.push((parent.session.clone(), last_turn));
        }
        self.turns.iter().filter(move |turn| {
            lineage.iter().any(|(session, limit)| turn.session == *session && turn.number <= *limit)
        })
    }

    /// Where a session's history starts, with the turns that it inherits.
    pub(crate) fn start_of(&self, session: &str) -> Option<Position> {
        let first = self.turns_of(session).next().map_or(session, |turn| &turn.session);
        self.baseline_of(first)
    }

    pub(crate) fn turn(&self, session: &str, number: u32) -> Option<&Turn> {
        self.turns_of(session).rfind(|turn| turn.number == number)
    }

    /// The segments that lie between two positions.
    pub(crate) fn segments_between(&self, from: Position, to: Position) -> &[Segment] {
        let start = self.segments.partition_point(|segment| segment.to <= from);
        let end = self.segments.partition_point(|segment| segment.to <= to);
        &self.segments[start..end.max(start)]
    }

    /// The segment that ends at this checkpoint.
    pub(crate) fn segment_to(&self, checkpoint: Id) -> Option<&Segment> {
        let at = self.position_of(checkpoint)?;
        self.segments
            .binary_search_by_key(&at, |segment| segment.to)
            .ok()
            .map(|found| &self.segments[found])
    }

    /// Where this workspace was last made as a fork, and from what.
    pub(crate) fn origin(&self) -> Option<(Position, &Origin)> {
        self.numbered_records().rev().find_map(|(at, record)| match &record.event {
            Event::Baseline { origin: Some(origin), .. } if record.checkpoint.is_some() => {
                Some((at, &**origin))
            }
            _ => None,
        })
    }

    pub(crate) fn prompt(&self, turn: &Turn) -> &Text {
        let mut prompts = self.prompts(turn);
        let first = prompts.next().expect("a turn is made from its first record");
        // A turn that was first heard of through a tool gets its prompt late.
        if first.text.is_empty() { prompts.next().unwrap_or(first) } else { first }
    }

    /// The prompt that began a turn, and those typed during it.
    pub(crate) fn prompts(&self, turn: &Turn) -> impl Iterator<Item = &Text> + use<'_> {
        let positions: Vec<Position> =
            [turn.begin].into_iter().chain(turn.interjections.iter().copied()).collect();
        positions.into_iter().filter_map(|at| match &self.record(at).event {
            Event::TurnBegin { prompt, .. } | Event::Interjection { prompt, .. } => Some(prompt),
            _ => None,
        })
    }

    /// Every label, with the checkpoint that it names.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, Id)> {
        let mut labels = Vec::new();
        for record in &self.records {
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
        self.numbered_records().filter_map(|(at, record)| Some((at, record.operation()?)))
    }
}
