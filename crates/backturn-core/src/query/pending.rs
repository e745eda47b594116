//! Which entries the log has. This reads only the records, so it is quick; working out an entry's
//! changes is left until the entry is shown.

use std::collections::HashSet;

use super::EntryKind;
use crate::{
    base::{error::Result, id::Id, path::RelPath},
    diff::{self, Diff},
    history::{Author, Event, History, Position, Record, Segment, Turn, TurnSet},
    store::Objects,
};

/// An entry of the log whose changes are not worked out yet.
#[derive(Debug, Clone, Copy)]
pub(super) struct PendingEntry {
    pub kind: EntryKind,
    pub at: Position,
    /// The ends of the segment whose changes the entry has, unless it is a turn.
    segment: Option<(Position, Position)>,
}

/// The entries of `session`, or else of every session, oldest first.
pub(super) fn pending_entries(history: &History, session: Option<&str>) -> Vec<PendingEntry> {
    let listing = Listing::new(history, session);
    listing.read_ahead();
    let mut entries: Vec<_> = listing.newest_first().collect();
    entries.reverse();
    entries
}

/// The part of a history that is being listed.
pub(super) struct Listing<'a> {
    history: &'a History,
    /// `None` lists every session.
    session: Option<&'a str>,
    own_turns: Option<TurnSet>,
    /// Where the turns begin that have left the session's conversation and still stand.
    standing: HashSet<Position>,
    /// The positions of the session's first and last records.
    first: Position,
    last: Position,
    labelled: HashSet<Position>,
}

impl<'a> Listing<'a> {
    pub(super) fn new(history: &'a History, session: Option<&'a str>) -> Self {
        let standing = session.map(|session| history.turns_left_standing(session));
        let standing = standing.unwrap_or_default();
        let sessions = session.into_iter().chain(standing.iter().map(|turn| &*turn.session));
        let first = sessions.filter_map(|session| history.start_of(session)).min();
        let last = match session {
            Some(session) => history.last_record_of(session),
            None => history.end().previous(),
        };
        Self {
            history,
            session,
            own_turns: session.map(|session| history.own_turns(session)),
            standing: standing.iter().map(|turn| turn.begin).collect(),
            first: first.unwrap_or(Position::FIRST),
            last: last.unwrap_or(Position::FIRST),
            labelled: history.labels().filter_map(|(_, id)| history.position_of(id)).collect(),
        }
    }

    /// Says that every entry will be asked for.
    pub(super) fn read_ahead(&self) {
        self.history.read_ahead(self.first..self.last);
    }

    /// The entries, whose records are only read as the iterator gets to them.
    pub(super) fn newest_first(&self) -> impl Iterator<Item = PendingEntry> {
        let history = self.history;
        // After its last record, a session's log only has what concerns all sessions.
        let operations = history.operations().map(|(at, _)| at);
        let failures = history.failures().map(|(at, _)| at);
        let mut later: Vec<Position> = operations.chain(failures).chain(history.now()).collect();
        later.retain(|&at| at > self.last);
        later.sort_unstable();
        later.dedup();
        let positions = self.first.until(self.last.next().min(history.end())).chain(later);
        positions.rev().flat_map(|at| self.entries_at(at).into_iter().rev().flatten())
    }

    fn entries_at(&self, at: Position) -> [Option<PendingEntry>; 3] {
        let (history, record) = (self.history, self.history.record(at));
        let arriving = self.checkpoint_id(at).and_then(|id| history.segment_to(id));
        let between_turns = arriving.filter(|segment| history.is_between_turns(segment));
        let edits = between_turns
            .filter(|segment| self.lists_as_edits(segment, at))
            .map(|segment| PendingEntry::new(EntryKind::Edits, at, Some(segment)));
        let label =
            self.needs_entry_for_label(at).then(|| PendingEntry::new(EntryKind::Save, at, None));
        let entry = match record.event {
            Event::TurnBegin { .. } => self.turn_entry(at, record),
            _ if record.has_expired() => None,
            Event::Baseline { .. } if at == self.first || self.session.is_none() => {
                Some(PendingEntry::new(EntryKind::Baseline, at, None))
            }
            Event::Save {} => self.save_entry(at, between_turns),
            Event::Operation(_) => Some(PendingEntry::new(EntryKind::Operation, at, arriving)),
            Event::Failure {} => Some(PendingEntry::new(EntryKind::Failure, at, None)),
            _ => None,
        };
        [edits, label, entry]
    }

    fn is_own(&self, at: Position) -> bool {
        self.session.is_none_or(|session| self.history.record(at).session == session)
    }

    fn checkpoint_id(&self, at: Position) -> Option<Id> {
        self.history.checkpoint(at).map(|checkpoint| checkpoint.id)
    }

    /// The event at `at`, and the later events of the same write, which share its checkpoint.
    fn events_of_write(&self, at: Position) -> impl Iterator<Item = &'a Event> {
        let history = self.history;
        history
            .positions_from(at)
            .take_while(move |&next| self.checkpoint_id(next) == self.checkpoint_id(at))
            .map(move |next| &history.record(next).event)
    }

    /// Whether `segment`, which lies between turns, gets an entry of its own at `at`. A save or an
    /// operation that ends the segment lists those changes itself.
    fn lists_as_edits(&self, segment: &Segment, at: Position) -> bool {
        let is_in_range = at > self.first && (at <= self.last || self.history.now() == Some(at));
        if segment.to != at || !is_in_range || self.history.record(at).operation().is_some() {
            return false;
        }
        let is_own_save = self.is_own(at)
            && self.events_of_write(at).any(|event| matches!(event, Event::Save {}));
        !is_own_save
    }

    /// Whether the checkpoint at `at` has a label, and no other entry would show that label.
    fn needs_entry_for_label(&self, at: Position) -> bool {
        let shows_labels = |event: &Event| {
            matches!(
                event,
                Event::Baseline { .. }
                    | Event::Save {}
                    | Event::TurnEnd { .. }
                    | Event::Operation(_)
            )
        };
        self.labelled.contains(&at)
            && self.is_own(at)
            && !self.events_of_write(at).any(shows_labels)
    }

    /// A turn is listed for as long as its start or its end has not expired.
    fn turn_entry(&self, at: Position, record: &Record) -> Option<PendingEntry> {
        let is_listed = self.own_turns.as_ref().is_none_or(|own| self.history.has_turn(own, at))
            || self.standing.contains(&at);
        let turn = self.history.turn_beginning_at(at).filter(|_| is_listed)?;
        let has_end = turn.end.is_some_and(|end| self.checkpoint_id(end).is_some());
        (!record.has_expired() || has_end).then(|| PendingEntry::of_turn(turn))
    }

    /// The save that begins a session is listed as its baseline, unless edits led up to it.
    fn save_entry(&self, at: Position, between_turns: Option<&Segment>) -> Option<PendingEntry> {
        let begins_session = at.previous().is_some_and(|previous| {
            self.checkpoint_id(previous) == self.checkpoint_id(at)
                && matches!(self.history.record(previous).event, Event::Baseline { .. })
        });
        if !self.is_own(at) || (begins_session && between_turns.is_none()) {
            return None;
        }
        // The edits before the listing's first checkpoint are no part of it.
        let edits = between_turns.filter(|_| at > self.first.next());
        Some(PendingEntry::new(EntryKind::Save, at, edits))
    }
}

impl PendingEntry {
    fn new(kind: EntryKind, at: Position, segment: Option<&Segment>) -> Self {
        Self { kind, at, segment: segment.map(|segment| (segment.from, segment.to)) }
    }

    pub(super) fn of_turn(turn: &Turn) -> Self {
        Self::new(EntryKind::Turn, turn.begin, None)
    }

    pub(super) fn turn<'a>(&self, history: &'a History) -> Option<&'a Turn> {
        if self.kind == EntryKind::Turn { history.turn_beginning_at(self.at) } else { None }
    }

    /// When it ended. A turn that is under way has no end yet.
    pub(super) fn end_time(&self, history: &History) -> i64 {
        let end = self.turn(history).map_or(Some(self.at), |turn| turn.end);
        end.map_or(i64::MAX, |end| history.record(end).time)
    }

    /// Whether the entry stands for edits between turns, and there plainly were none.
    pub(super) fn is_idle(&self, history: &History, objects: &Objects) -> bool {
        let head = |at| history.checkpoint(at).map(|checkpoint| (&checkpoint.head, checkpoint.git));
        self.kind == EntryKind::Edits
            && self.segment.is_none_or(|(from, to)| {
                head(from) == head(to)
                    && diff::data::differs_only_in_data(history, objects, from, to)
            })
    }

    /// The entry's changes, or those of one of its steps. Lines are not counted.
    pub(super) fn changes(
        &self,
        history: &History,
        objects: &Objects,
        step: Option<u32>,
        paths: &[RelPath],
    ) -> Result<Diff> {
        match (self.turn(history), self.segment) {
            (Some(turn), _) => diff::of_span(history, objects, &turn.span(step), paths),
            (_, Some(ends)) => {
                let mut diff = diff::between(history, objects, ends, paths, None)?;
                // A subagent's late work is listed with its turn.
                diff.files.retain(|change| !matches!(change.by, Author::Agent { .. }));
                // What the user deletes of their own uncaptured data is no news to them.
                diff.lost.clear();
                diff.saved.clear();
                diff.regenerable.clear();
                diff.data.clear();
                if self.kind == EntryKind::Operation {
                    diff.add_outside(history.outside_edits_at(self.at), paths);
                }
                diff.drop_routine_git_changes();
                Ok(diff)
            }
            _ => Ok(Diff::default()),
        }
    }
}
