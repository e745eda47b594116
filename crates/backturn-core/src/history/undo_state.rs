//! Which turns still stand, and what a redo would take back. Both follow from the operations.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use super::{Effect, History, Link, Operation, Position, Span, Turn};
use crate::base::{id::Id, path::RelPath};

/// What an operation did to the set of things taken back.
#[derive(Default, Clone)]
struct Delta {
    added: Vec<Position>,
    removed: Vec<Position>,
}

impl Delta {
    fn apply(&self, set: &mut HashSet<Position>) {
        set.extend(&self.added);
        for position in &self.removed {
            set.remove(position);
        }
    }

    fn reversed(&self) -> Self {
        Self { added: self.removed.clone(), removed: self.added.clone() }
    }
}

impl History {
    /// The turns that are wholly taken back, by where they begin, and the adoptions, by where they are.
    pub(crate) fn taken_back(&self) -> HashSet<Position> {
        let mut gone = HashSet::new();
        let mut deltas: Vec<(Position, Delta)> = Vec::new();
        let mut positions: HashMap<Id, (Position, usize)> = HashMap::new();
        for (at, operation) in self.operations() {
            let delta = match &operation.effect {
                Effect::TakeBack { spans, only, adoptions, .. } if only.is_empty() => {
                    let turns = spans.iter().filter(|span| span.step.is_none());
                    let turns =
                        turns.filter_map(|span| Some(self.turn(&span.session, span.turn)?.begin));
                    let adoptions = adoptions.iter().filter_map(|id| Some(positions.get(id)?.0));
                    Delta {
                        added: turns.chain(adoptions).filter(|at| !gone.contains(at)).collect(),
                        removed: Vec::new(),
                    }
                }
                // Things stand as they did then, and all that came later is gone.
                Effect::Restore { to, only } if only.is_empty() => {
                    let target = self.position_of(*to).unwrap_or(at);
                    let mut then = gone.clone();
                    deltas
                        .iter()
                        .rev()
                        .take_while(|(when, _)| *when > target)
                        .for_each(|(_, delta)| delta.reversed().apply(&mut then));
                    let later = target..at;
                    then.extend(
                        self.turns
                            .iter()
                            .map(|turn| turn.begin)
                            .filter(|begin| later.contains(begin)),
                    );
                    then.extend(
                        self.adoptions()
                            .map(|(at, _)| at)
                            .filter(|&at| at != target && later.contains(&at)),
                    );
                    Delta {
                        added: then.difference(&gone).copied().collect(),
                        removed: gone.difference(&then).copied().collect(),
                    }
                }
                Effect::Redo { of } => match positions.get(of) {
                    Some(&(adoption, _)) if self.adoptions().any(|(at, _)| at == adoption) => {
                        Delta { added: vec![adoption], removed: Vec::new() }
                    }
                    Some(&(_, number)) => deltas[number].1.reversed(),
                    None => Delta::default(),
                },
                _ => Delta::default(),
            };
            delta.apply(&mut gone);
            positions.insert(operation.safety, (at, deltas.len()));
            deltas.push((at, delta));
        }
        gone
    }

    /// The turns whose undo changed no file, by where they begin. Once backturn has changed files
    /// for another reason, it cannot be told whether a turn's changes have come back.
    pub(crate) fn undone_without_effect(&self) -> HashSet<Position> {
        let (mut turns, mut before) = (HashSet::new(), HashMap::<Id, HashSet<Position>>::new());
        for (_, operation) in self.operations() {
            before.insert(operation.safety, turns.clone());
            turns = match &operation.effect {
                Effect::TakeBack { spans, .. } => {
                    let own = spans.iter().filter_map(|span| self.turn(&span.session, span.turn));
                    let own: HashSet<Position> = own.map(|turn| turn.begin).collect();
                    if operation.paths == Id::EMPTY_BLOB {
                        &turns | &own
                    } else if !own.is_empty() && own.is_subset(&turns) {
                        &turns - &own
                    } else {
                        HashSet::new()
                    }
                }
                Effect::Redo { of } => before.remove(of).unwrap_or_default(),
                _ => HashSet::new(),
            };
        }
        turns
    }

    /// The reverts of a step or of some paths that have not been redone.
    pub(crate) fn partly_taken_back(&self) -> Vec<(&Span, &[RelPath])> {
        let mut parts = Vec::new();
        for (_, operation) in self.redoable() {
            if let Effect::TakeBack { spans, only, .. } = &operation.effect {
                let partial = spans.iter().filter(|span| span.step.is_some() || !only.is_empty());
                parts.extend(partial.map(|span| (span, &only[..])));
            }
        }
        parts
    }

    /// The turns that the sessions which `session` was rewound from had by then.
    pub(crate) fn turns_rewound_past<'a>(&'a self, session: &'a str) -> Vec<&'a Turn> {
        let (mut turns, mut child) = (Vec::new(), session);
        for _ in 0..self.parents.len() {
            let rewound = self.parents.get(child).filter(|parent| parent.link == Link::Rewound);
            let Some(parent) = rewound else { break };
            let until = self.baselines[child];
            turns.extend(self.turns_of(&parent.session).filter(|turn| turn.begin < until));
            child = &parent.session;
        }
        turns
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
        let operations = self
            .operations()
            .rev()
            .filter(|(_, operation)| operation.effect != Effect::BisectMove {});
        let open =
            operations.enumerate().filter(move |(age, (at, operation))| match operation.effect {
                Effect::Redo { of } => {
                    redone.insert(of);
                    false
                }
                _ if self.record(Self::safety_of(*at)).has_expired() => false,
                Effect::Adopt { .. } => *age == 0,
                _ => !redone.contains(&operation.safety),
            });
        open.map(|(_, found)| found)
    }
}

impl History {
    /// The sessions whose work has led to `session`, each with the position until which it counts:
    /// its ancestors until their child began, and whatever was cleared from any of those.
    pub(crate) fn lineage<'a>(&'a self, session: &'a str) -> HashMap<&'a str, Position> {
        let mut lineage = HashMap::from([(session, Position::END)]);
        let mut child = session;
        while let Some(parent) =
            self.parents.get(child).filter(|parent| !lineage.contains_key(parent.session.as_str()))
        {
            lineage.insert(&parent.session, self.baselines[child]);
            child = &parent.session;
        }
        let mut cleared: Vec<_> =
            self.parents.iter().filter(|(_, parent)| parent.link == Link::Cleared).collect();
        cleared.sort_by_key(|(child, _)| self.baselines[*child]);
        for (child, parent) in cleared {
            if let Some(&until) = lineage.get(parent.session.as_str()) {
                lineage.entry(child).or_insert(until);
            }
        }
        lineage
    }
}
