//! Planning an undo, a revert or a redo.

use super::{Plan, Planner, selection::Selection};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        merge::OnConflict,
        path::RelPath,
        text::{name_some, short_session_id},
    },
    history::{Author, Authored, Effect, Position, Switch, Turn, Undone},
};

/// How to take changes back.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct UndoOptions {
    /// What to do about conflicts. Without a choice, a plan that has any cannot be applied.
    pub on_conflict: Option<OnConflict>,
    /// Also take back the changes that may have been the agent's.
    pub include_unclear: bool,
    /// Also take back what the agent did to git. An undo then counts the turns that did nothing else.
    pub git: bool,
}

/// What an undo does about the files that an earlier undo has left for later.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remainders {
    Retry,
    PassOver,
}

/// Something that an undo may take back.
pub(super) enum Candidate<'a> {
    Turn(&'a Turn),
    /// A turn that was undone while its changes were not there, as during a `git stash`.
    UndoneWhileAbsent(&'a Turn),
    /// A turn that was undone but for these paths, and perhaps its unclear changes and git.
    Remainder(&'a Turn, &'a [RelPath]),
    /// The adoption of a fork, by the position of its operation.
    Adoption(Position),
}

impl<'a> Planner<'a> {
    /// Plans to take back the session's last `count` turns that changed something and still stand.
    pub(crate) fn undo(
        &mut self,
        count: usize,
        remainders: Remainders,
        options: UndoOptions,
    ) -> Result<Plan> {
        let is_remainder =
            |candidate: &Candidate<'_>| matches!(candidate, Candidate::Remainder(..));
        let is_wanted = |it: &Candidate<'_>| remainders == Remainders::Retry || !is_remainder(it);
        let mut candidates = self.undo_candidates(options).filter(is_wanted).peekable();
        let is_retry = count == 1 && candidates.peek().is_some_and(is_remainder);
        let mut plan = Plan { is_retry, ..self.undo_among(candidates, count, options)? };
        if plan.is_empty() {
            plan.warnings.extend(self.pointer_to_earlier_work());
        }
        Ok(plan)
    }

    /// Names the newest turn of another session that has changed files and still stands.
    fn pointer_to_earlier_work(&self) -> Option<String> {
        let history = self.history;
        let taken_back = history.taken_back();
        let own = history.own_turns(self.session).and(history.turns_rewound_past(self.session));
        let stands = |turn: &&Turn| {
            !taken_back.contains(&turn.begin)
                && history.checkpoint(turn.begin).is_some()
                && turn.end.is_some()
                && history.has_changed_something(turn)
        };
        let turn = history.turns_apart_from(own).rfind(stands)?;
        let session = shlex::try_quote(short_session_id(&turn.session)).ok()?;
        Some(format!(
            "the latest work is in another session, {}; `backturn --session {session} undo` takes it back",
            history.describe_span(turn, None)
        ))
    }

    /// Plans to take back the changes that led up to `point` from the checkpoint before and were
    /// no agent's, or just those to `paths`. All later work stays.
    pub(crate) fn revert_edits(
        &mut self,
        point: &str,
        paths: &[RelPath],
        options: UndoOptions,
    ) -> Result<Plan> {
        let history = self.history;
        let (at, found) = history.resolve(self.session, point)?;
        let mut selection = Selection::default();
        if let Some(segment) = history.checkpoint(at).and_then(|at| history.segment_to(at.id)) {
            let changes = history.authored(self.objects, segment, &[])?.into_iter();
            // The log does not list changes to ignored data among the edits, unless asked by path.
            let edits = changes.filter(|Authored { difference, by }| {
                let is_listed = !difference.data
                    || !paths.is_empty()
                    || history.ledger().pins.contains(&difference.path);
                is_listed && !matches!(by, Author::Agent { .. })
            });
            selection.add(segment.from, segment.to, edits.map(|edit| edit.difference));
            if paths.is_empty() && !matches!(history.git_author(segment), Author::Agent { .. }) {
                let transition = history.git_transition(segment.from, segment.to);
                selection.git.transitions.extend(transition.map(|git| (segment.to, git)));
            }
        }
        if selection.git.transitions.is_empty() && !selection.paths().any(|path| path.passes(paths))
        {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("no such edits led up to {}", found.words),
            )
            .with_hint("`backturn log` lists your edits, each with its id."));
        }
        let verb = format!("revert of the edits up to {}", found.words);
        let git = std::mem::take(&mut selection.git);
        let mut plan = self.take_back(&verb, selection, paths, options)?;
        let id = history.checkpoint(at).map_or(Id::NULL, |checkpoint| checkpoint.id);
        self.draft_git(git, format!("backturn revert --edits {id:.10} --git"), &mut plan)?;
        Ok(plan)
    }

    /// Plans to take back the agent's changes in a turn, a step or a range of turns, or just those
    /// to `paths`. All later work stays.
    pub(crate) fn revert(
        &mut self,
        turn: &str,
        paths: &[RelPath],
        options: UndoOptions,
    ) -> Result<Plan> {
        let history = self.history;
        let mut selection = Selection::default();
        let name = if let Some(turns) = history.find_range(self.session, turn)? {
            for candidate in turns.into_iter().filter_map(self.as_candidate(options)) {
                selection.merge(self.select(&candidate, options)?);
            }
            turn.to_owned()
        } else {
            let span = history.find_span(self.session, turn, true)?;
            selection = self.select_span(span.clone(), options)?;
            let step = span.step.map(|step| format!(".{step}")).unwrap_or_default();
            let found = history.turn(&span.session, span.turn).expect("a span comes from a turn");
            history.name_of(found) + &step
        };
        // A path may come in several spellings, of which the turn changed one.
        let is_changed = |path: &RelPath| {
            let mut spellings = paths.iter().filter(|other| other.folded() == path.folded());
            spellings.any(|other| selection.paths().any(|changed| changed.is_within(other)))
        };
        if let Some(path) = paths.iter().find(|path| !is_changed(path)) {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("the agent did not change {path} in `{turn}`"),
            )
            .with_hint(format!(
                "`backturn diff {turn} --stat` lists what changed, and who changed it."
            )));
        }
        let git = std::mem::take(&mut selection.git);
        let mut plan = self.take_back("revert", selection, paths, options)?;
        if paths.is_empty() {
            self.draft_git(git, format!("backturn revert {name} --git"), &mut plan)?;
        }
        Ok(plan)
    }

    /// Plans to take back the last restore, undo or revert that has not been, keeping the edits
    /// made since. The plan is empty if there is none.
    /// With `only_own`, an operation of another session is never chosen.
    pub(crate) fn redo(&mut self, only_own: bool, options: UndoOptions) -> Result<Plan> {
        let history = self.history;
        let own = history.redoable().find(|(at, operation)| {
            history.record(*at).session == self.session
                || operation.switch.as_ref().is_some_and(|switch| switch.to == self.session)
        });
        let Some((at, operation)) = own.or_else(|| history.redoable().next().filter(|_| !only_own))
        else {
            return Ok(Plan::new("redo".to_owned(), Effect::BisectMove {}));
        };
        let mut plan =
            Plan::new(history.describe_redo(operation), Effect::Redo { of: operation.safety });
        if let Some(Switch { from, to }) = operation.switch.clone() {
            (plan.session, plan.switch) = (from.clone(), Some(Switch { from: to, to: from }));
        }
        self.withdraw_saved(at, &mut plan)?;
        let mut selection = self.select_operation(at)?;
        let git = std::mem::take(&mut selection.git);
        let mut plan = self.draft_selection(plan, selection, &[], options, "redone")?;
        // The user asked for git to go back, so its redo needs no further question.
        self.draft_git(git, "backturn redo".to_owned(), &mut plan)?;
        plan.include_git(options.on_conflict);
        Ok(plan)
    }

    /// The newest first. A rewound session also answers for the turns whose files it left in place.
    fn undo_candidates(
        &self,
        options: UndoOptions,
    ) -> impl Iterator<Item = Candidate<'a>> + use<'a> {
        let (history, session) = (self.history, self.session);
        let turns = history.own_turns(session).and(history.turns_rewound_past(session));
        let mut turns =
            history.turns_in(turns).rev().filter_map(self.as_candidate(options)).peekable();
        let taken_back = history.taken_back();
        let mut adoptions: Vec<Position> = history.adoptions().map(|(at, _)| at).collect();
        adoptions.retain(|at| history.record(*at).session == session && !taken_back.contains(at));
        std::iter::from_fn(move || {
            let next_turn = turns.peek().map(Candidate::position);
            let adoption = adoptions.pop_if(|at| next_turn < Some(*at));
            adoption.map(Candidate::Adoption).or_else(|| turns.next())
        })
    }

    /// Gives each turn of which something may still stand its candidate.
    pub(super) fn as_candidate(
        &self,
        options: UndoOptions,
    ) -> impl Fn(&'a Turn) -> Option<Candidate<'a>> + use<'a> {
        let history = self.history;
        let taken_back = history.taken_back();
        let while_absent = history.undone_without_effect();
        let postponed = Undone::new(history).postponed();
        move |turn| match postponed.get(&turn.begin) {
            _ if !taken_back.contains(&turn.begin) => Some(Candidate::Turn(turn)),
            Some(paths) => Some(Candidate::Remainder(turn, paths)),
            None if while_absent.contains(&turn.begin) => Some(Candidate::UndoneWhileAbsent(turn)),
            None if options.include_unclear || options.git => Some(Candidate::Remainder(turn, &[])),
            None => None,
        }
    }

    pub(super) fn select(
        &mut self,
        candidate: &Candidate<'_>,
        options: UndoOptions,
    ) -> Result<Selection> {
        let mut selection = self.select_files(candidate, options)?;
        if let Candidate::UndoneWhileAbsent(turn) | Candidate::Remainder(turn, _) = candidate
            && options.git
        {
            selection.git = self.select_git(&turn.span(None), options);
            if selection.spans.is_empty() {
                selection.spans.clone_from(&selection.git.spans);
            }
        }
        Ok(selection)
    }

    fn select_files(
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

    fn undo_among(
        &mut self,
        mut candidates: impl Iterator<Item = Candidate<'a>>,
        count: usize,
        options: UndoOptions,
    ) -> Result<Plan> {
        let history = self.history;
        let mut selection = Selection::default();
        let mut warnings = Vec::new();
        // The turns that wrote outside the workspace, and changed none of the user's files.
        let mut passed_over = Vec::new();
        let mut only_data = Vec::new();
        while selection.spans.len() + selection.adoptions.len() < count
            && let Some(candidate) = candidates.next()
        {
            if history.record(candidate.position()).has_expired() {
                warnings
                    .push("the turns further back have expired, and cannot be undone".to_owned());
                break;
            }
            let mut next = self.select(&candidate, options)?;
            let is_worth_undoing = match candidate {
                Candidate::Turn(_) => self.is_worth_undoing(&next)?,
                _ => next.is_significant(history),
            };
            let in_git = self.further_git_changes(&selection.git, &next.git)?;
            let stops_for_git = in_git.iter().any(|change| change.is_loss || options.git);
            if !is_worth_undoing && !stops_for_git {
                let trails = next.trails(|difference| difference.data);
                if trails.values().any(|trail| trail.old.is_some() && trail.old != trail.new) {
                    only_data.extend(next.spans.iter().map(|span| span.turn));
                }
                // The turn is passed over, and the plan still names what it did to uncaptured files.
                if !std::mem::take(&mut next.outside).is_empty() {
                    passed_over.extend(next.spans.first().map(|span| span.turn));
                }
                next.spans.clear();
                next.adoptions.clear();
                next.retain(|difference| difference.is_unknown() && !difference.data);
                next.stretches.retain(|_, stretch| !stretch.differences.is_empty());
            }
            selection.merge(next);
        }
        if let Some(turn) = passed_over.first().filter(|_| selection.spans.is_empty()) {
            warnings.push(format!(
                "turn {turn} changed none of your files; `backturn revert {turn}` takes back the \
                 agent's own, such as its plans"
            ));
        }
        selection.spans.reverse();
        only_data.reverse();
        if !only_data.is_empty() {
            warnings.push(format!(
                "only ignored data changed in {} {}, as if a running program wrote it; \
                 `backturn revert TURN` takes that back",
                if only_data.len() == 1 { "turn" } else { "turns" },
                name_some(&only_data)
            ));
        }
        let git = std::mem::take(&mut selection.git);
        let mut plan = self.take_back("undo", selection, &[], options)?;
        self.draft_git_of_turns(git, &mut plan)?;
        plan.warnings.extend(warnings);
        if candidates.next().is_some() {
            plan.count_to_go_further = Some(count + 1);
        }
        Ok(plan)
    }
}

impl Candidate<'_> {
    fn position(&self) -> Position {
        match *self {
            Self::Turn(turn) | Self::UndoneWhileAbsent(turn) | Self::Remainder(turn, _) => {
                turn.begin
            }
            Self::Adoption(at) => at,
        }
    }
}
