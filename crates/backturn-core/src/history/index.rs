//! The index: where each session, turn, segment and checkpoint is among the records.
//!
//! Every history has one, built as its lines are read. It is made of flat tables, so a saved copy
//! loads in a moment, and a reader then parses only the lines that it looks at.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{
    Event, Line, Position, Record, Segment, SessionIndex, TurnIndex,
    cache_file::{CacheReader, CacheWriter},
    file::Imprint,
    key_table::KeyTable,
    pages::PageRow,
    tracker::{Arrival, Tracker},
};
use crate::{
    base::id::Id,
    store::{Store, layout},
};

const VERSION: &str = "index 2";
/// A reader parses at most this many lines to get at one record.
const LINES_PER_PAGE: u64 = 8;

#[derive(Debug, Default)]
pub(super) struct Index {
    pub head: Head,
    pub pages: Vec<PageRow>,
    pub sessions: Vec<SessionRow>,
    /// The sessions' ids, one after the other.
    session_ids: String,
    /// Every session's turns, in the order that they began.
    pub turns: Vec<TurnRow>,
    /// The stretches between one checkpoint and the next, in order.
    pub segments: Vec<Segment>,
    /// The lists of turns that segments name, each after its length.
    turn_lists: Vec<TurnIndex>,
    pub marks: Marks,
    session_keys: KeyTable,
    turn_keys: KeyTable,
    /// The position at which each checkpoint is first recorded, by the start of its id.
    checkpoint_keys: KeyTable,
    /// How many lines were added since the index was made or loaded.
    pub new_lines: u64,
    /// How many more lines the last page takes.
    room_on_page: u64,
}

/// How far the index goes, and what it needs to go on.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Head {
    /// How many bytes of the history file it covers.
    pub bytes: u64,
    pub records: u32,
    /// The number of the last line, and the last history commit.
    pub last_line: u64,
    pub last_commit: Option<Id>,
    /// Some line does not come after the one before, which is damage.
    pub is_out_of_order: bool,
    pub tracker: Tracker,
}

/// The positions of the rare records that matter however old they are.
#[derive(Debug, Default)]
pub(super) struct Marks {
    pub labels: Vec<Position>,
    pub operations: Vec<Position>,
    pub failures: Vec<Position>,
    /// Those that hold files outside the workspace.
    pub outside: Vec<Position>,
    /// The first records of forks.
    pub origins: Vec<Position>,
}

#[derive(Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SessionRow {
    /// Where its id is in [`Index::session_ids`].
    id: [u32; 2],
    pub first: Position,
    pub last: Position,
    /// Its last record with a checkpoint, or else [`Position::END`].
    pub last_checkpoint: Position,
    /// The record that names its parent, or else [`Position::END`].
    pub descent: Position,
}

#[derive(Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct TurnRow {
    pub session: SessionIndex,
    pub number: u32,
    pub begin: Position,
    /// See [`Turn::work_begins`](super::Turn::work_begins).
    pub work_begins: Position,
    /// Its last record so far. A subagent's may come after the turn's end.
    pub last: Position,
    sole_author: u32,
}

impl TurnRow {
    pub(super) fn has_sole_author(&self) -> bool {
        self.sole_author != 0
    }
}

/// Names a list of turns by the place after its length. Zero is the empty list.
#[derive(Debug, Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct TurnList(u32);

/// Nearly every reader goes through all of these, so each has a page to itself.
fn is_read_at_any_age(record: &Record) -> bool {
    matches!(record.event, Event::Label { .. } | Event::Safety { .. } | Event::Operation(_))
}

fn session_key(id: &str) -> u32 {
    crc32fast::hash(id.as_bytes())
}

fn turn_key(session: SessionIndex, number: u32) -> u32 {
    session.0.reverse_bits() ^ number
}

pub(super) fn checkpoint_key(id: Id) -> u32 {
    let [a, b, c, d, ..] = id.0;
    u32::from_be_bytes([a, b, c, d])
}

impl Index {
    /// The saved copy, unless it is missing or damaged. It may be that of an earlier history.
    pub(super) fn load(store: &Store) -> Option<Self> {
        let mut file = CacheReader::open(&store.file(layout::HISTORY_INDEX), VERSION)?;
        Some(Self {
            head: file.json()?,
            pages: file.table()?,
            sessions: file.table()?,
            session_ids: file.text()?,
            turns: file.table()?,
            segments: file.table()?,
            turn_lists: file.table()?,
            marks: Marks {
                labels: file.table()?,
                operations: file.table()?,
                failures: file.table()?,
                outside: file.table()?,
                origins: file.table()?,
            },
            session_keys: KeyTable::from_sorted(file.table()?),
            turn_keys: KeyTable::from_sorted(file.table()?),
            checkpoint_keys: KeyTable::from_sorted(file.table()?),
            new_lines: 0,
            room_on_page: 0,
        })
    }

    pub(super) fn encode(&mut self) -> Vec<u8> {
        CacheWriter::new(VERSION)
            .json(&self.head)
            .table(&self.pages)
            .table(&self.sessions)
            .table(self.session_ids.as_bytes())
            .table(&self.turns)
            .table(&self.segments)
            .table(&self.turn_lists)
            .table(&self.marks.labels)
            .table(&self.marks.operations)
            .table(&self.marks.failures)
            .table(&self.marks.outside)
            .table(&self.marks.origins)
            .table(self.session_keys.sort())
            .table(self.turn_keys.sort())
            .table(self.checkpoint_keys.sort())
            .into_bytes()
    }

    /// Keeps searches quick after many records were added.
    pub(super) fn settle(&mut self) {
        for table in [&mut self.session_keys, &mut self.turn_keys, &mut self.checkpoint_keys] {
            table.settle();
        }
    }

    /// The position after the last record.
    pub(super) fn end(&self) -> Position {
        Position(self.head.records)
    }

    /// Takes in a line, before its records.
    pub(super) fn add_line(&mut self, line: &Line, imprint: Imprint) {
        let stands_alone = line.records.iter().any(is_read_at_any_age);
        if stands_alone || self.room_on_page == 0 {
            self.pages.push(PageRow::new(self.head.bytes, self.end()));
            self.room_on_page = if stands_alone { 1 } else { LINES_PER_PAGE };
        }
        self.room_on_page -= 1;
        self.pages.last_mut().expect("the first line begins a page").add(imprint);
        self.new_lines += 1;
        let head = &mut self.head;
        head.bytes += imprint.length;
        head.is_out_of_order |= line.n <= head.last_line;
        head.last_line = line.n;
        head.last_commit = line.commit.or(head.last_commit);
    }

    /// Takes in the next record, and returns the turn that it is a part of.
    pub(super) fn add_record(&mut self, record: &Record) -> Option<TurnIndex> {
        let at = self.end();
        self.head.records += 1;
        let session = self.add_to_session(at, record);
        if let Some(arrival) = self.head.tracker.note_checkpoint(at, record) {
            self.add_checkpoint(at, record, arrival);
        }
        if let Event::TurnBegin { turn, after_commands, .. } = record.event {
            let row = TurnRow {
                session,
                number: turn,
                begin: at,
                work_begins: at,
                last: at,
                sole_author: record.sole_author.into(),
            };
            self.add_turn(row, after_commands);
        }
        let turn = record.event.turn().and_then(|number| self.find_turn(session, number));
        if let Some(turn) = turn {
            self.turns[turn.0 as usize].last = at;
        }
        let row = |turn: TurnIndex| &self.turns[turn.0 as usize];
        let is_own = |turn| row(turn).session == session;
        self.head.tracker.note_event(record, turn.map(|turn| (turn, row(turn))), is_own);
        self.marks.add(at, record);
        turn
    }

    fn add_to_session(&mut self, at: Position, record: &Record) -> SessionIndex {
        let session = self.find_session(&record.session).unwrap_or_else(|| {
            let session = SessionIndex(self.sessions.len() as u32);
            let start = self.session_ids.len();
            self.session_ids += &record.session;
            let id = [start as u32, self.session_ids.len() as u32];
            let (last_checkpoint, descent) = (Position::END, Position::END);
            self.sessions.push(SessionRow { id, first: at, last: at, last_checkpoint, descent });
            self.session_keys.insert(session_key(&record.session), session.0);
            session
        });
        let row = &mut self.sessions[session.0 as usize];
        row.last = at;
        if record.checkpoint.is_some() {
            row.last_checkpoint = at;
        }
        if matches!(record.event, Event::Baseline { parent: Some(_), .. }) {
            row.descent = at;
        }
        session
    }

    fn add_checkpoint(&mut self, at: Position, record: &Record, arrival: Arrival) {
        if let Some(checkpoint) = &record.checkpoint {
            self.checkpoint_keys.insert(checkpoint_key(checkpoint.id), at.0);
        }
        let Some(from) = arrival.from else { return };
        let earlier = self.segments.last().map(|last| (last.open, last.background));
        let (open, background) = earlier.unwrap_or_default();
        let open = self.name_list(&arrival.open, open);
        let background = self.name_list(&self.head.tracker.background.clone(), background);
        let uncertain_edge = arrival.has_uncertain_edge.into();
        self.segments.push(Segment { from, to: at, open, background, uncertain_edge });
    }

    fn add_turn(&mut self, mut row: TurnRow, is_after_commands: bool) {
        let turn = TurnIndex(self.turns.len() as u32);
        // The commands that made the prompt may have run in the segment that ends here.
        if is_after_commands && let Some(mut last) = self.segments.pop_if(|it| it.to == row.begin) {
            let background = [self.list(last.background), &[turn]].concat();
            last.background = self.name_list(&background, TurnList::default());
            row.work_begins = last.from;
            self.segments.push(last);
        }
        self.turn_keys.insert(turn_key(row.session, row.number), turn.0);
        self.turns.push(row);
    }

    /// Stores `turns`, unless they are the `likely` list. Neighbouring segments share most lists.
    fn name_list(&mut self, turns: &[TurnIndex], likely: TurnList) -> TurnList {
        if turns.is_empty() {
            return TurnList::default();
        }
        if self.list(likely) == turns {
            return likely;
        }
        self.turn_lists.push(TurnIndex(turns.len() as u32));
        let list = TurnList(self.turn_lists.len() as u32);
        self.turn_lists.extend_from_slice(turns);
        list
    }

    pub(super) fn list(&self, list: TurnList) -> &[TurnIndex] {
        let start = list.0 as usize;
        let length = start.checked_sub(1).map_or(0, |before| self.turn_lists[before].0);
        &self.turn_lists[start..start + length as usize]
    }

    pub(super) fn session(&self, session: SessionIndex) -> &SessionRow {
        &self.sessions[session.0 as usize]
    }

    pub(super) fn id_of(&self, row: &SessionRow) -> &str {
        &self.session_ids[row.id[0] as usize..row.id[1] as usize]
    }

    /// The records of no session have a row too, under the empty id.
    pub(super) fn find_session(&self, id: &str) -> Option<SessionIndex> {
        let key = session_key(id);
        let mut candidates = self.session_keys.rows(key..=key).map(SessionIndex);
        candidates.rfind(|&session| self.id_of(self.session(session)) == id)
    }

    pub(super) fn turn(&self, turn: TurnIndex) -> &TurnRow {
        &self.turns[turn.0 as usize]
    }

    /// The last turn with this number that `session` itself has begun.
    pub(super) fn find_turn(&self, session: SessionIndex, number: u32) -> Option<TurnIndex> {
        let key = turn_key(session, number);
        let mut candidates = self.turn_keys.rows(key..=key).map(TurnIndex);
        candidates
            .rfind(|&turn| self.turn(turn).session == session && self.turn(turn).number == number)
    }

    /// The turns that begin at `from` or later, and before `until`.
    pub(super) fn turns_beginning(
        &self,
        from: Position,
        until: Position,
    ) -> impl DoubleEndedIterator<Item = TurnIndex> + Clone + use<> {
        let count_before = |at| self.turns.partition_point(|turn| turn.begin < at) as u32;
        (count_before(from)..count_before(until)).map(TurnIndex)
    }

    pub(super) fn checkpoint_count(&self) -> usize {
        self.checkpoint_keys.len()
    }

    /// Where the checkpoints with these [keys](checkpoint_key) are first recorded.
    pub(super) fn checkpoints(&self, keys: RangeInclusive<u32>) -> impl Iterator<Item = Position> {
        self.checkpoint_keys.rows(keys).map(Position)
    }
}

impl Marks {
    fn add(&mut self, at: Position, record: &Record) {
        match &record.event {
            Event::Label { .. } => self.labels.push(at),
            Event::Operation(_) => self.operations.push(at),
            Event::Baseline { origin: Some(_), .. } => self.origins.push(at),
            _ => {}
        }
        if record.failure.is_some() || matches!(record.event, Event::Failure {}) {
            self.failures.push(at);
        }
        let has_names =
            matches!(&record.event, Event::StepEnd { outside, .. } if !outside.is_empty());
        if has_names || !record.outside().is_empty() {
            self.outside.push(at);
        }
    }
}
