//! Which turns still stand, and what a redo would take back. Both follow from the operations.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
};

use super::{Effect, History, Operation, Position, Span, Turn};
use crate::base::{id::Id, path::RelPath};

/// The turns and adoptions that are taken back. A turn is named by the position at which it
/// begins, and an adoption by that of its operation.
type TakenBack = HashSet<Position>;

/// What one operation did to the set of turns and adoptions that are taken back.
#[derive(Default, Clone)]
struct Delta {
    added: Vec<Position>,
    removed: Vec<Position>,
}

impl Delta {
    fn adding(added: Vec<Position>) -> Self {
        Self { added, removed: Vec::new() }
    }

    fn between(old: &TakenBack, new: &TakenBack) -> Self {
        Self {
            added: new.difference(old).copied().collect(),
            removed: old.difference(new).copied().collect(),
        }
    }

    fn apply(&self, set: &mut TakenBack) {
        set.extend(&self.added);
        for position in &self.removed {
            set.remove(position);
        }
    }

    fn reversed(&self) -> Self {
        Self { added: self.removed.clone(), removed: self.added.clone() }
    }
}

/// Goes through a history's operations in order, and keeps track of what is taken back.
struct Replay<'a> {
    history: &'a History,
    taken_back: TakenBack,
    /// What each operation so far did, by its position.
    deltas: BTreeMap<Position, Delta>,
    /// The position of each operation so far, by its safety checkpoint.
    operations: HashMap<Id, Position>,
}

impl Replay<'_> {
    fn push(&mut self, at: Position, operation: &Operation) {
        let delta = match &operation.effect {
            Effect::TakeBack { spans, only, adoptions, .. } if only.is_empty() => {
                self.take_back(spans, adoptions)
            }
            Effect::Restore { to, only } if only.is_empty() => self.restore(*to, at),
            Effect::Redo { of } => self.redo(*of),
            _ => Delta::default(),
        };
        delta.apply(&mut self.taken_back);
        self.operations.insert(operation.safety, at);
        self.deltas.insert(at, delta);
    }

    fn take_back(&self, spans: &[Span], adoptions: &[Id]) -> Delta {
        let mut added = Vec::new();
        for span in spans.iter().filter(|span| span.step.is_none()) {
            added.extend(self.history.begin_of_turn(span));
        }
        added.extend(adoptions.iter().filter_map(|safety| self.operations.get(safety)));
        added.retain(|at| !self.taken_back.contains(at));
        Delta::adding(added)
    }

    /// After a restore, what was taken back at its target is taken back again, and so is every
    /// turn and adoption since the target.
    fn restore(&self, checkpoint: Id, at: Position) -> Delta {
        let target = self.history.position_of(checkpoint).unwrap_or(at);
        let mut afterwards = self.taken_back.clone();
        for (_, delta) in self.deltas.range(target.next()..).rev() {
            delta.reversed().apply(&mut afterwards);
        }
        let index = &self.history.index;
        afterwards.extend(index.turns_beginning(target, at).map(|turn| index.turn(turn).begin));
        // An adoption's checkpoint is the one after it, so one at the target itself still stands.
        let adoptions = self.history.adoptions().map(|(adoption, _)| adoption);
        afterwards.extend(adoptions.filter(|adoption| (target.next()..at).contains(adoption)));
        Delta::between(&self.taken_back, &afterwards)
    }

    fn redo(&self, safety: Id) -> Delta {
        let Some(&redone) = self.operations.get(&safety) else { return Delta::default() };
        if self.history.adoptions().any(|(adoption, _)| adoption == redone) {
            Delta::adding(vec![redone])
        } else {
            self.deltas[&redone].reversed()
        }
    }
}

impl History {
    /// The turns that are wholly taken back, by where they begin, and the adoptions that are, by
    /// the position of their operation.
    pub(crate) fn taken_back(&self) -> HashSet<Position> {
        let mut replay = Replay {
            history: self,
            taken_back: TakenBack::new(),
            deltas: BTreeMap::new(),
            operations: HashMap::new(),
        };
        for (at, operation) in self.operations() {
            replay.push(at, operation);
        }
        replay.taken_back
    }

    /// The turns whose undo changed no file, by where they begin. Once backturn has changed files
    /// for another reason, it cannot be told whether a turn's changes have come back.
    pub(crate) fn undone_without_effect(&self) -> HashSet<Position> {
        let mut turns = HashSet::new();
        // What `turns` was before each operation, which is what a redo of that operation returns to.
        let mut turns_before: HashMap<Id, HashSet<Position>> = HashMap::new();
        for (_, operation) in self.operations() {
            turns_before.insert(operation.safety, turns.clone());
            turns = match &operation.effect {
                Effect::TakeBack { spans, .. } => {
                    let undone: HashSet<Position> =
                        spans.iter().filter_map(|span| self.begin_of_turn(span)).collect();
                    let changed_no_file = operation.paths == Id::EMPTY_BLOB;
                    if changed_no_file {
                        &turns | &undone
                    } else if !undone.is_empty() && undone.is_subset(&turns) {
                        &turns - &undone
                    } else {
                        HashSet::new()
                    }
                }
                Effect::Redo { of } => turns_before.remove(of).unwrap_or_default(),
                _ => HashSet::new(),
            };
        }
        turns
    }

    /// The reverts of a step or of some paths that have not been redone.
    pub(crate) fn partly_taken_back(&self) -> Vec<(&Span, &[RelPath])> {
        let mut parts = Vec::new();
        for (_, operation) in self.redoable() {
            if let Effect::TakeBack { spans, only, .. } = &operation.effect
                && !operation.exceptions.has_partial_files
            {
                let partial = spans.iter().filter(|span| span.step.is_some() || !only.is_empty());
                parts.extend(partial.map(|span| (span, &only[..])));
            }
        }
        parts
    }

    /// The turns that have left the conversation of `session` by a rewind, and whose changes to the
    /// files were not taken back, oldest first.
    pub(crate) fn turns_left_standing(&self, session: &str) -> Vec<&Turn> {
        let own = self.own_turns(session);
        let rewound_past = self.members_of(self.turns_rewound_past(session));
        let mut left: Vec<_> = rewound_past.filter(|&turn| !self.is_in(&own, turn)).collect();
        if !left.is_empty() {
            let taken_back = self.taken_back();
            left.retain(|&turn| !taken_back.contains(&self.index.turn(turn).begin));
        }
        let turns = left.into_iter().map(|turn| self.turn_at(turn));
        turns.filter(|turn| self.has_changed_something(turn)).collect()
    }

    /// Whether the workspace differs between the two ends of `turn`, or a tool wrote outside it.
    pub(crate) fn has_changed_something(&self, turn: &Turn) -> bool {
        let state = |at| self.checkpoint(at).map(|it| (it.snapshot, it.inventory));
        state(turn.begin) != turn.end.and_then(state)
            || !self.outside_edits_in(&turn.span(None)).is_empty()
    }

    /// The turn that the bare `number` means in `session`: its own, or else one that is left standing.
    pub(crate) fn turn_named<'a>(&'a self, session: &'a str, number: u32) -> Option<&'a Turn> {
        let standing =
            || self.turns_left_standing(session).into_iter().rfind(|turn| turn.number == number);
        self.turn(session, number).or_else(standing)
    }

    /// The positions of each operation that a redo has taken back whole, and of that redo.
    pub(crate) fn cancelled_operations(&self) -> HashSet<Position> {
        let mut positions = HashMap::new();
        let mut cancelled = HashSet::new();
        for (at, operation) in self.operations() {
            positions.insert(operation.safety, at);
            if let Effect::Redo { of } = &operation.effect
                && let Some(&redone) = positions.get(of)
                && operation.exceptions.is_empty()
            {
                cancelled.extend([redone, at]);
            }
        }
        cancelled
    }

    /// The stretches in which a bisect had moved the workspace to other states.
    pub(crate) fn bisect_ranges(&self) -> Vec<Range<Position>> {
        let mut ranges: Vec<Range<Position>> = Vec::new();
        for (at, operation) in self.operations() {
            if !matches!(operation.effect, Effect::BisectMove {}) {
                continue;
            }
            match ranges.last_mut() {
                Some(last) if Self::are_consecutive_operations(last.end, at) => last.end = at,
                _ => ranges.push(Self::safety_of(at)..at),
            }
        }
        ranges
    }

    /// The position of the safety record of the operation at `at`. Applying a plan holds the lock
    /// from its safety record to its operation record, so no other record comes between the two.
    fn safety_of(at: Position) -> Position {
        at.previous().unwrap_or(at)
    }

    /// Whether nothing was recorded between two operations but the later one's safety record.
    fn are_consecutive_operations(earlier: Position, later: Position) -> bool {
        earlier.next() == Self::safety_of(later)
    }

    pub(crate) fn adoptions(&self) -> impl DoubleEndedIterator<Item = (Position, &Operation)> {
        self.operations().filter(|(_, operation)| matches!(operation.effect, Effect::Adopt { .. }))
    }

    /// The operations that a redo can take back, latest first. An adoption is one only while it is
    /// the very last, since redo should otherwise lead forward.
    pub(crate) fn redoable(&self) -> impl Iterator<Item = (Position, &Operation)> {
        let mut redone = HashSet::new();
        let mut redoable = Vec::new();
        let mut is_last = true;
        for (at, operation) in self.operations().rev() {
            match operation.effect {
                Effect::BisectMove {} => continue,
                Effect::Redo { of } => {
                    redone.insert(of);
                }
                _ if self.record(Self::safety_of(at)).has_expired() => {}
                Effect::Adopt { .. } if !is_last => {}
                _ if redone.contains(&operation.safety) => {}
                _ => redoable.push((at, operation)),
            }
            is_last = false;
        }
        redoable.into_iter()
    }
}
