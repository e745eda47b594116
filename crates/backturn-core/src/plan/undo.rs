//! Planning an undo, a revert or a redo.

use std::collections::BTreeMap;

use super::{Plan, Planner, selection::Selection};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        merge::OnConflict,
        path::RelPath,
    },
    history::{Author, Effect, Switch, Turn, Undone},
    workspace::Workspace,
};

/// How to take changes back.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct UndoOptions {
    /// What to do about conflicts. Without a choice, a plan that has any cannot be applied.
    pub on_conflict: Option<OnConflict>,
    /// Also take back the changes that may have been the agent's.
    pub include_unclear: bool,
}

/// Something that an undo may take back.
pub(super) enum Candidate<'a> {
    Turn(&'a Turn),
    /// A turn that was undone while its changes were not there, as during a `git stash`.
    UndoneWhileAbsent(&'a Turn),
    /// A turn that was undone but for these paths, and perhaps its unclear changes.
    Remainder(&'a Turn, &'a [RelPath]),
    /// The adoption of a fork, by the position of its operation.
    Adoption(usize),
}

impl Workspace {
    /// Plans to take back the agent's changes in the session's last `count` turns that changed
    /// files and still stand. Everyone else's changes stay. The plan is empty if there are none.
    ///
    /// A turn that only destroyed what no checkpoint holds counts too. If nothing of the turns can
    /// go back, applying the plan fails as [`ErrorKind::Refused`].
    pub fn plan_undo(&self, count: usize, options: UndoOptions) -> Result<Plan> {
        let mut only_retries = false;
        let plan = self.plan(|planner| {
            let mut candidates = planner.undo_candidates(options);
            only_retries =
                matches!(candidates.last(), Some(Candidate::Remainder(..))) && count == 1;
            planner.undo(&mut candidates, count, options)
        })?;
        let is_stuck =
            plan.actions.is_empty() && plan.conflicts.is_empty() && !plan.skipped.is_empty();
        if !(only_retries && is_stuck) {
            return Ok(plan);
        }
        // What an earlier undo had to skip still cannot go back. A server that keeps its database
        // open must not bar the way to the turns before.
        let mut further = self.plan(|planner| {
            let mut candidates = planner.undo_candidates(options);
            candidates.retain(|candidate| !matches!(candidate, Candidate::Remainder(..)));
            planner.undo(&mut candidates, count, options)
        })?;
        if further.is_empty() {
            return Ok(plan);
        }
        for skipped in plan.skipped {
            if further.skipped.iter().all(|other| other.path != skipped.path) {
                further.warnings.push(format!(
                    "{} still stays: {}",
                    skipped.path,
                    skipped.describe()
                ));
            }
        }
        Ok(further)
    }

    /// Plans to take back the changes that led up to `point` from the checkpoint before and were
    /// no agent's, or just those to `paths`. All later work stays.
    pub fn plan_revert_edits(
        &self,
        point: &str,
        paths: &[RelPath],
        options: UndoOptions,
    ) -> Result<Plan> {
        self.plan(|planner| {
            let history = planner.history;
            let (at, found) = history.resolve(planner.session, point)?;
            let mut selection = Selection::default();
            if let Some(segment) = history.checkpoint(at).and_then(|at| history.segment_to(at.id)) {
                let changes = history.authored(planner.objects, segment, &[])?.into_iter();
                let edits = changes.filter(|change| !matches!(change.by, Author::Agent { .. }));
                selection.add(segment.from, segment.to, edits.map(|edit| edit.difference));
            }
            if !selection.paths().any(|path| path.passes(paths)) {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("no such edits led up to {}", found.words),
                )
                .with_hint("`backturn log` lists your edits, each with its id."));
            }
            let verb = format!("revert of the edits up to {}", found.words);
            planner.take_back(&verb, selection, paths, options)
        })
    }

    /// Plans to take back the agent's changes in one turn or step, or just those to `paths`. All
    /// later work stays.
    pub fn plan_revert(&self, turn: &str, paths: &[RelPath], options: UndoOptions) -> Result<Plan> {
        self.plan(|planner| {
            let span = planner.history.find_span(planner.session, turn, true)?;
            let selection = planner.select_span(span, options)?;
            if let Some(path) =
                paths.iter().find(|path| !selection.paths().any(|changed| changed.is_within(path)))
            {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("the agent did not change {path} in `{turn}`"),
                )
                .with_hint(format!(
                    "`backturn diff {turn} --stat` lists what changed, and who changed it."
                )));
            }
            planner.take_back("revert", selection, paths, options)
        })
    }

    /// Plans to take back the last restore, undo or revert that has not been, keeping the edits
    /// made since. The plan is empty if there is none.
    pub fn plan_redo(&self, options: UndoOptions) -> Result<Plan> {
        self.plan(|planner| {
            let history = planner.history;
            let own = history.redoable().find(|(at, operation)| {
                history.records[*at].session == planner.session
                    || operation.switch.as_ref().is_some_and(|switch| switch.to == planner.session)
            });
            let Some((at, operation)) =
                own.or_else(|| history.redoable().next().filter(|_| self.chosen.is_none()))
            else {
                return Ok(Plan::new("redo".to_owned(), Effect::Probe {}));
            };
            let mut plan = Plan::new(
                format!("redo, which takes back the {}", operation.summary),
                Effect::Redo { of: operation.safety },
            );
            if let Some(Switch { from, to }) = operation.switch.clone() {
                (plan.session, plan.switch) = (from.clone(), Some(Switch { from: to, to: from }));
            }
            let selection = planner.select_operation(at)?;
            planner.draft_selection(plan, selection, &[], options, "redone")
        })
    }
}

impl<'a> Planner<'a> {
    /// In order. A rewound session also answers for the turns whose files it left in place.
    fn undo_candidates(&self, options: UndoOptions) -> Vec<Candidate<'a>> {
        let (history, session) = (self.history, self.session);
        let turns = history.turns_of(session).chain(history.turns_rewound_past(session));
        let mut candidates = self.candidates_among(turns, options);
        let taken_back = history.taken_back();
        for (at, _) in history.adoptions() {
            if history.records[at].session == session && !taken_back.contains(&at) {
                candidates.insert(at, Candidate::Adoption(at));
            }
        }
        candidates.into_values().collect()
    }

    /// Those of `turns` of which something may still stand, by where they begin.
    pub(super) fn candidates_among(
        &self,
        turns: impl Iterator<Item = &'a Turn>,
        options: UndoOptions,
    ) -> BTreeMap<usize, Candidate<'a>> {
        let history = self.history;
        let taken_back = history.taken_back();
        let while_absent = history.taken_back_in_vain();
        let postponed = Undone::new(history).postponed();
        let candidate = |turn: &'a Turn| match postponed.get(&turn.begin) {
            _ if !taken_back.contains(&turn.begin) => Some(Candidate::Turn(turn)),
            Some(paths) => Some(Candidate::Remainder(turn, paths)),
            None if while_absent.contains(&turn.begin) => Some(Candidate::UndoneWhileAbsent(turn)),
            None => options.include_unclear.then_some(Candidate::Remainder(turn, &[])),
        };
        turns.filter_map(|turn| Some((turn.begin, candidate(turn)?))).collect()
    }

    pub(super) fn select(
        &mut self,
        candidate: &Candidate<'_>,
        options: UndoOptions,
    ) -> Result<Selection> {
        match *candidate {
            Candidate::Turn(turn) => self.select_span(turn.span(None), options),
            Candidate::UndoneWhileAbsent(turn) => {
                let selection = self.select_span(turn.span(None), options)?;
                Ok(if self.is_present(&selection)? { selection } else { Selection::default() })
            }
            Candidate::Remainder(turn, postponed) => {
                let selection = self.select_remainder(turn, postponed, options)?;
                Ok(if selection.is_significant(self.history) {
                    selection
                } else {
                    Selection::default()
                })
            }
            Candidate::Adoption(at) => {
                Ok(Selection { adoptions: vec![at], ..self.select_operation(at)? })
            }
        }
    }

    fn undo(
        &mut self,
        candidates: &mut Vec<Candidate<'_>>,
        count: usize,
        options: UndoOptions,
    ) -> Result<Plan> {
        let history = self.history;
        let mut selection = Selection::default();
        let mut warnings = Vec::new();
        while selection.spans.len() + selection.adoptions.len() < count
            && let Some(candidate) = candidates.pop()
        {
            if history.records[candidate.position()].has_expired() {
                warnings
                    .push("the turns further back have expired, and cannot be undone".to_owned());
                break;
            }
            let mut next = self.select(&candidate, options)?;
            if !next.is_significant(history) {
                // The turn is passed over, and the plan still names what it did to uncaptured files.
                next.spans.clear();
                next.adoptions.clear();
                next.retain(|difference| difference.is_unknown());
                next.stretches.retain(|_, stretch| !stretch.differences.is_empty());
            }
            selection.merge(next);
        }
        selection.spans.reverse();
        let mut plan = self.take_back("undo", selection, &[], options)?;
        plan.warnings.extend(warnings);
        if !candidates.is_empty() {
            plan.count_to_go_further = Some(count + 1);
        }
        Ok(plan)
    }
}

impl Candidate<'_> {
    fn position(&self) -> usize {
        match *self {
            Self::Turn(turn) | Self::UndoneWhileAbsent(turn) | Self::Remainder(turn, _) => {
                turn.begin
            }
            Self::Adoption(at) => at,
        }
    }
}
