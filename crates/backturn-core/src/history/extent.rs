//! How much of a turn has been taken back. This is worked out change by change from the
//! operations, so that it is true whatever they left out.

use std::collections::{BTreeMap, HashMap};

use super::{Author, Effect, History, Operation, Position, Segment, Span, Turn};
use crate::{
    base::{error::Result, id::Id, path::RelPath},
    snapshot::{Node, Snapshot},
    store::Objects,
};

/// How much of a turn has been taken back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Nothing,
    Part,
    Whole,
}

/// One change that the agent made in a turn, or may have.
struct Change<'a> {
    turn: &'a Turn,
    /// The position of the checkpoint after it.
    at: Position,
    /// `None` stands for a change to any path, in any step.
    detail: Option<(&'a RelPath, &'a Author)>,
}

impl Change<'_> {
    fn is_covered_by(&self, operation: &Operation, only: &[RelPath]) -> bool {
        self.detail
            .is_none_or(|(path, _)| path.passes(only) && !operation.exceptions.contains(path))
    }

    fn is_in(&self, span: &Span, with_unclear: bool) -> bool {
        let is_same_turn = span.turn == self.turn.number && span.session == self.turn.session;
        match self.detail {
            Some((_, Author::Unclear)) => is_same_turn && with_unclear,
            Some((_, author)) => author.is_in(span),
            None => is_same_turn,
        }
    }
}

/// The operations of a history, for asking what they have taken back.
pub(crate) struct Undone<'a> {
    history: &'a History,
    operations: Vec<(Position, &'a Operation)>,
}

impl<'a> Undone<'a> {
    pub(crate) fn new(history: &'a History) -> Self {
        Self { history, operations: history.operations().collect() }
    }

    /// Whether the change to `path` by `author`, recorded at `at`, is taken back now.
    pub(crate) fn has(&self, turn: &Turn, at: Position, path: &RelPath, author: &Author) -> bool {
        self.is_gone(&Change { turn, at, detail: Some((path, author)) })
    }

    /// Whether any operation that has not been redone is about `turn`.
    pub(crate) fn concerns(&self, turn: &Turn) -> bool {
        let is_gone = |at| self.is_gone(&Change { turn, at, detail: None });
        is_gone(turn.begin.next()) || turn.end.is_some_and(is_gone)
    }

    /// Whether an operation that has not been redone took back only some hunks of a file of `turn`.
    pub(crate) fn has_split(&self, turn: &Turn) -> bool {
        let is_partial = |operation: &Operation| operation.exceptions.has_partial_files;
        let is_about_turn = |operation: &Operation| match &operation.effect {
            Effect::TakeBack { spans, .. } => {
                spans.iter().any(|span| span.turn == turn.number && span.session == turn.session)
            }
            _ => false,
        };
        self.operations.iter().any(|(_, operation)| is_partial(operation))
            && self.history.redoable().any(|(_, it)| is_partial(it) && is_about_turn(it))
    }

    /// Goes through the operations from the newest, until one decides.
    fn is_gone(&self, change: &Change<'_>) -> bool {
        let mut redone: Vec<Id> = Vec::new();
        let mut horizon = Position::END;
        for &(at, operation) in self.operations.iter().rev().take_while(|(at, _)| *at >= change.at)
        {
            if at > horizon || redone.contains(&operation.safety) {
                continue;
            }
            match &operation.effect {
                Effect::Redo { of } if change.is_covered_by(operation, &[]) => {
                    let is_whole = operation.exceptions.is_empty();
                    redone.extend((is_whole || change.detail.is_some()).then_some(*of));
                }
                Effect::TakeBack { spans, only, unclear, .. }
                    if change.is_covered_by(operation, only)
                        && spans.iter().any(|span| change.is_in(span, *unclear)) =>
                {
                    return true;
                }
                Effect::Restore { to, only } if change.is_covered_by(operation, only) => {
                    let target = self.history.position_of(*to).unwrap_or(at);
                    if target < change.at {
                        return true;
                    }
                    // The path is as it was at the target, so only earlier operations count.
                    if change.detail.is_some()
                        || (only.is_empty() && operation.exceptions.is_empty())
                    {
                        horizon = target;
                        redone.clear();
                    }
                }
                _ => {}
            }
        }
        false
    }

    /// How much of the files that `turn` changed is taken back. Returns `None` if it changed none.
    pub(crate) fn extent_of_files(&self, objects: &Objects, turn: &Turn) -> Result<Option<Extent>> {
        /// What a turn did to one path, over all its steps.
        struct Trail {
            first: Option<Node>,
            last: Option<Node>,
            has_gone_part: bool,
            has_standing_part: bool,
        }
        let span = turn.span(None);
        let mut trails: BTreeMap<RelPath, Trail> = BTreeMap::new();
        let mut changes = Vec::new();
        for segment in self.history.segments_of(&span) {
            for (difference, author) in self.history.work_in(objects, segment, &span)? {
                changes.push((segment.to, difference, author));
            }
        }
        for edit in self.history.outside_edits_in(&span) {
            if !edit.change.is_folder() {
                changes.push((edit.at, edit.change.difference(), edit.by));
            }
        }
        for (at, difference, author) in changes {
            let holds_files = |node: Option<Node>| {
                node.and_then(|node| node.folder()).is_some_and(|folder| folder != Snapshot::EMPTY)
            };
            // A folder comes and goes with its files. What was never held has nothing to go back to.
            let is_implied = holds_files(difference.old.xor(difference.new));
            let was_held = difference.old.is_some_and(|old| old.left_out().is_none());
            // No undo takes back what is new in ignored data, or its leaving the budget.
            let is_to_stay = difference.data
                && (difference.old.is_none() || difference.is_unknown())
                && !self.history.edit_tool_named(at, &difference.path);
            if is_implied || is_to_stay || (difference.is_unknown() && !was_held) {
                continue;
            }
            let is_gone = self.has(turn, at, &difference.path, &author);
            let trail = trails.entry(difference.path).or_insert(Trail {
                first: difference.old.map(Node::shallow),
                last: None,
                has_gone_part: false,
                has_standing_part: false,
            });
            trail.last = difference.new.map(Node::shallow);
            trail.has_gone_part |= is_gone;
            trail.has_standing_part |= !is_gone;
        }
        trails.retain(|_, trail| trail.first != trail.last);
        let has_gone_part = trails.values().any(|trail| trail.has_gone_part);
        let has_standing_part = trails.values().any(|trail| trail.has_standing_part);
        Ok(match (has_gone_part, has_standing_part) {
            (false, false) => None,
            (false, true) => Some(Extent::Nothing),
            (true, true) => Some(Extent::Part),
            (true, false) => Some(Extent::Whole),
        })
    }

    /// Whether `turn` made a commit or otherwise moved `HEAD`, and `HEAD` has not returned since.
    pub(crate) fn has_standing_commit(&self, turn: &Turn) -> bool {
        let commit_at = |at: Position| Some(&self.history.checkpoint(at)?.head.as_ref()?.commit);
        let newest = self.history.newest_checkpoint();
        match (commit_at(turn.begin), turn.end.and_then(commit_at), newest.and_then(commit_at)) {
            (Some(before), Some(after), Some(now)) => before != after && before != now,
            _ => false,
        }
    }

    /// For each turn, by where it begins, the paths that its latest undo postponed. They may have
    /// been taken back since.
    pub(crate) fn postponed(&self) -> HashMap<Position, &'a [RelPath]> {
        let mut postponed = HashMap::new();
        let mut operations: Vec<&Operation> =
            self.history.redoable().map(|(_, operation)| operation).collect();
        operations.reverse();
        for operation in operations {
            let Effect::TakeBack { spans, only, .. } = &operation.effect else { continue };
            for span in spans.iter().filter(|span| span.step.is_none() && only.is_empty()) {
                let begin = self.history.begin_of_turn(span);
                postponed.extend(begin.map(|begin| (begin, &operation.exceptions.postponed[..])));
            }
        }
        postponed.retain(|_, paths| !paths.is_empty());
        postponed
    }
}

impl History {
    /// The segments in which the agent may have been at work on `span`.
    pub(crate) fn segments_of(&self, span: &Span) -> Vec<&Segment> {
        let Some(turn) = self.turn(&span.session, span.turn) else { return Vec::new() };
        let ends = turn.steps.iter().map(|step| step.end).chain([turn.end]);
        let last = ends.map(|end| end.unwrap_or(Position::END)).max().unwrap_or(Position::END);
        let whole_turn = turn.span(None);
        // A command that was left running keeps the turn at work beyond its last event.
        let later = self.segments_between(turn.work_begins, Position::END).iter();
        later
            .take_while(|segment| segment.from < last || self.may_have_acted(&whole_turn, segment))
            .filter(|segment| self.may_have_acted(span, segment))
            .collect()
    }
}
