//! Follows the records, and knows who may be at work between one checkpoint and the next.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Event, Position, Record, TurnIndex, index::TurnRow};
use crate::base::id::Id;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Tracker {
    /// The latest record with a checkpoint, and that checkpoint.
    last: Option<(Position, Id)>,
    /// A turn is here once while it is open, and once more for each step that is.
    pub active: Vec<TurnIndex>,
    /// The turns that ended, or had a step end, without a checkpoint in the current segment.
    ended_uncaptured: Vec<TurnIndex>,
    /// The turns that have left a command running.
    pub background: Vec<TurnIndex>,
    /// The sessions that have left a shell open, into which each of their turns may type.
    open_shells: BTreeSet<String>,
    has_uncertain_edge: bool,
}

/// The first record with some checkpoint, and what went on since the checkpoint before.
pub(super) struct Arrival {
    /// The last record with the checkpoint before, unless this is the first.
    pub from: Option<Position>,
    pub open: Vec<TurnIndex>,
    pub has_uncertain_edge: bool,
}

impl Tracker {
    /// Returns `None` unless `record` has a new checkpoint. Call this before its event takes effect.
    pub(super) fn note_checkpoint(&mut self, at: Position, record: &Record) -> Option<Arrival> {
        let checkpoint = record.checkpoint.as_ref()?;
        let last = self.last.replace((at, checkpoint.id));
        if last.is_some_and(|(_, last)| last == checkpoint.id) {
            return None;
        }
        let has_uncertain_edge =
            std::mem::replace(&mut self.has_uncertain_edge, checkpoint.overlaps_agent_work)
                || checkpoint.overlaps_agent_work;
        let mut open = std::mem::take(&mut self.ended_uncaptured);
        open.extend(&self.active);
        open.sort_unstable();
        open.dedup();
        Some(Arrival { from: last.map(|(from, _)| from), open, has_uncertain_edge })
    }

    /// The position of the latest record with a checkpoint.
    pub(super) fn last_checkpoint(&self) -> Option<Position> {
        self.last.map(|(at, _)| at)
    }

    /// Notes what the event of `record` begins or ends. `turn` is the turn that it is a part of,
    /// and `is_own` tells the turns of its session.
    pub(super) fn note_event(
        &mut self,
        record: &Record,
        turn: Option<(TurnIndex, &TurnRow)>,
        is_own: impl Fn(TurnIndex) -> bool,
    ) {
        let (turn, row) = turn.unzip();
        let lacks_checkpoint = record.checkpoint.is_none();
        if matches!(record.event, Event::TurnEnd { .. } | Event::Closed { .. }) {
            self.background.retain(|&turn| !is_own(turn));
        }
        self.follow_open_shells(record, turn);
        match record.event {
            Event::TurnBegin { .. } | Event::StepBegin { .. } => self.active.extend(turn),
            Event::TurnEnd { background, .. } | Event::StepEnd { background, .. } => {
                if let Some(position) = self.active.iter().position(|&other| Some(other) == turn) {
                    self.active.remove(position);
                }
                self.ended_uncaptured.extend(turn.filter(|_| lacks_checkpoint));
                self.background.extend(turn.filter(|_| background));
            }
            Event::StepApproved { .. } | Event::Operation(_) | Event::Expired { .. } => {}
            _ => return,
        }
        let is_known = record.expired.is_some()
            && !matches!(record.event, Event::TurnBegin { .. } | Event::TurnEnd { .. })
            && row.is_some_and(TurnRow::has_sole_author);
        self.has_uncertain_edge |= lacks_checkpoint && !is_known;
    }

    fn follow_open_shells(&mut self, record: &Record, turn: Option<TurnIndex>) {
        match record.event {
            Event::TurnEnd { open_shell: true, .. } => {
                self.open_shells.insert(record.session.clone());
            }
            Event::TurnBegin { .. } if self.open_shells.contains(&record.session) => {
                self.background.extend(turn);
            }
            Event::Closed { .. } => {
                self.open_shells.remove(&record.session);
            }
            _ => {}
        }
    }
}
