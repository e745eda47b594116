//! Planning an undo, a revert or a redo: choosing the changes to take back.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::{
    Kept, Plan, Planner,
    take_back::{Round, TakeBack, add_to_rounds},
};
use crate::{
    diff,
    error::{Error, ErrorKind, Result},
    history::{Author, Effect, Event, History, Operation, Segment, Span, Switch},
    merge::OnConflict,
    path::RelPath,
    platform,
    snapshot::{Difference, LeftOut, Lookup, Node, Reason, compare},
    workspace::Workspace,
};

/// How many checkpoints back the preview looks for the authors of what it keeps.
const ATTRIBUTED_SEGMENTS: usize = 200;

/// How to take changes back.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct UndoOptions {
    /// What to do about conflicts. Without a choice, a plan that has any cannot be applied.
    pub on_conflict: Option<OnConflict>,
    /// Also take back the changes that may have been the agent's.
    pub include_unclear: bool,
}

/// The changes to take back, by the position at which they were recorded.
#[derive(Default)]
pub(crate) struct Selection {
    spans: Vec<Span>,
    adoptions: Vec<usize>,
    changes: BTreeMap<usize, (usize, Vec<Difference>)>,
    unclear: BTreeSet<RelPath>,
    /// What the agent changed or removed where a checkpoint does not hold it.
    uncaptured: BTreeSet<LeftOut>,
    /// One of those was held before.
    went_out_of_sight: bool,
    /// Those that were never held, and are gone.
    vanished: BTreeSet<RelPath>,
}

/// A turn, or without a span an adoption, that an undo may take back.
struct Candidate {
    at: usize,
    span: Option<Span>,
    /// It was undone while its changes were not there, as during a `git stash`.
    was_absent: bool,
}

/// In order. A rewound session also answers for the turns whose files it left in place.
fn candidates(history: &History, session: &str) -> Vec<Candidate> {
    let (taken_back, absent) = (history.taken_back(), history.taken_back_in_vain());
    let turns = history.turns_of(session).chain(history.turns_rewound_past(session));
    let turns = turns.map(|turn| (turn.begin, Some(turn.span(None))));
    let adoptions = history.adoptions().filter(|(at, _)| history.records[*at].session == session);
    let all: BTreeMap<_, _> = turns.chain(adoptions.map(|(at, _)| (at, None))).collect();
    all.into_iter()
        .filter(|(at, _)| !taken_back.contains(at) || absent.contains(at))
        .map(|(at, span)| Candidate { at, span, was_absent: taken_back.contains(&at) })
        .collect()
}

impl Selection {
    fn paths(&self) -> impl Iterator<Item = &RelPath> {
        let changes = self.changes.values().flat_map(|(_, changes)| changes);
        let uncaptured = self.uncaptured.iter().map(|left| &left.path);
        changes.map(|change| &change.path).chain(&self.unclear).chain(uncaptured)
    }

    /// Takes note of a change that one of its ends left out. Ignored files come and go unnoticed.
    fn add_unknown(&mut self, Difference { path, old, new, .. }: Difference) {
        let reason = match (old, new) {
            (Some(Node::LeftOut(reason)), None) => {
                self.vanished.insert(path.clone());
                reason
            }
            (Some(old), Some(Node::LeftOut(reason))) if old.left_out().is_none() => {
                self.went_out_of_sight = true;
                reason
            }
            (_, Some(Node::LeftOut(reason))) | (Some(Node::LeftOut(reason)), _)
                if reason.is_surprising() =>
            {
                reason
            }
            _ => return,
        };
        if reason != Reason::Forgotten {
            self.uncaptured.insert(LeftOut { reason, path });
        }
    }

    fn add(
        &mut self,
        (from, to): (usize, usize),
        differences: impl IntoIterator<Item = Difference>,
    ) {
        let known = &mut self.changes.entry(to).or_insert((from, Vec::new())).1;
        known.extend(differences);
        // An unclear change may belong to two of the turns.
        known.sort_by(|a, b| a.path.cmp(&b.path));
        known.dedup();
    }

    fn merge(&mut self, other: Self) {
        self.spans.extend(other.spans);
        self.adoptions.extend(other.adoptions);
        self.unclear.extend(other.unclear);
        self.uncaptured.extend(other.uncaptured);
        self.vanished.extend(other.vanished);
        other
            .changes
            .into_iter()
            .for_each(|(to, (from, differences))| self.add((from, to), differences));
    }
}

impl Workspace {
    /// Plans to take back the agent's changes in the session's last `count` turns that changed
    /// files and still stand. Everyone else's changes stay. The plan is empty if there are none.
    pub fn plan_undo(&self, count: usize, options: UndoOptions) -> Result<Plan> {
        self.plan(|planner| {
            let history = planner.history;
            let (mut candidates, mut selection) =
                (candidates(history, planner.session), Selection::default());
            let mut warnings = Vec::new();
            while selection.spans.len() + selection.adoptions.len() < count
                && let Some(Candidate { at, span, was_absent }) = candidates.pop()
            {
                if history.records[at].has_expired() {
                    warnings.push(
                        "the turns further back have expired, and cannot be undone".to_owned(),
                    );
                    break;
                }
                let next = match span {
                    Some(span) => planner.select_spans(vec![span], options)?,
                    None => Selection { adoptions: vec![at], ..planner.select_operation(at)? },
                };
                if was_absent && !planner.is_present(&next)? {
                    continue;
                }
                if next.went_out_of_sight
                    || !next.unclear.is_empty()
                    || planner.rounds(&next).iter().any(Round::has_effect)
                {
                    selection.merge(next);
                } else {
                    selection.uncaptured.extend(next.uncaptured);
                }
            }
            selection.spans.reverse();
            let mut plan = planner.take_back("undo", selection, &[], options)?;
            plan.warnings.extend(warnings);
            Ok(plan)
        })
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
                selection.add((segment.from, segment.to), edits.map(|edit| edit.difference));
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
            let selection = planner.select_spans(vec![span], options)?;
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

impl Planner<'_> {
    /// The agent's changes in `spans`.
    pub(super) fn select_spans(&self, spans: Vec<Span>, options: UndoOptions) -> Result<Selection> {
        let history = self.history;
        let mut selection = Selection::default();
        for span in &spans {
            let (begin, _) = history.bounds(span).unwrap_or((self.now, None));
            if history.records[begin].has_expired() {
                history.require_checkpoint(begin, &history.describe(begin))?;
            }
            let whole_turn = Span { step: None, ..span.clone() };
            let later = history.segments_between(begin, self.now).iter();
            let segments: Vec<Segment> = later
                .filter(|segment| history.may_have_acted(&whole_turn, segment))
                .cloned()
                .collect();
            let objects = self.objects;
            let differences = |segment: &Segment| {
                compare(objects, history.snapshot(segment.from), history.snapshot(segment.to), &[])
            };
            let all: Result<Vec<_>> =
                platform::on_all_cores(|| segments.par_iter().map(differences).collect());
            for (segment, mut differences) in segments.iter().zip(all?) {
                let unknown = differences.extract_if(.., |difference| difference.is_unknown());
                unknown
                    .filter(|difference| history.author(segment, difference).is_in(span))
                    .for_each(|difference| selection.add_unknown(difference));
                let mut own = Vec::new();
                for change in history.attribute(objects, segment, differences)? {
                    let is_unclear =
                        change.by == Author::Unclear && history.may_have_acted(span, segment);
                    if change.by.is_in(span) || (is_unclear && options.include_unclear) {
                        own.push(change.difference);
                    } else if is_unclear {
                        selection.unclear.insert(change.difference.path);
                    }
                }
                selection.add((segment.from, segment.to), own);
            }
        }
        Ok(Selection { spans, ..selection })
    }

    /// What the operation at `at` changed.
    fn select_operation(&self, at: usize) -> Result<Selection> {
        let history = self.history;
        let operation = history.records[at].operation().expect("an operation's position");
        let from = history
            .position_of(operation.safety)
            .ok_or_else(|| Error::damaged(format!("checkpoint {} is lost", operation.safety)))?;
        // If the capture after it failed, the next one shows the same paths.
        let to = (at..self.now).find(|&at| history.checkpoint(at).is_some()).unwrap_or(self.now);
        let planned = Operation::read_paths(operation.paths, self.objects)?;
        let mut differences =
            compare(self.objects, history.snapshot(from), history.snapshot(to), &[])?;
        differences
            .retain(|difference| !difference.is_unknown() && planned.contains(&difference.path));
        let mut selection = Selection::default();
        selection.add((from, to), differences);
        Ok(selection)
    }

    /// Whether some file is just as the selected changes left it.
    fn is_present(&mut self, selection: &Selection) -> Result<bool> {
        let rounds = self.rounds(selection);
        for change in rounds.iter().flat_map(Round::net_changes) {
            let is_file = change.new.or(change.old).is_some_and(|node| node.blob().is_some());
            if is_file && self.draft.get(&change.path)? == change.new {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Plans to take back the operations at `positions`.
    pub(crate) fn take_back_operations(
        &mut self,
        summary: &str,
        positions: &[usize],
        options: UndoOptions,
    ) -> Result<Plan> {
        let mut selection = Selection::default();
        for &at in positions {
            selection.merge(self.select_operation(at)?);
        }
        self.take_back(summary, selection, &[], options)
    }

    fn rounds(&self, selection: &Selection) -> Vec<Round> {
        let mut rounds = Vec::new();
        for (to, (from, differences)) in &selection.changes {
            add_to_rounds(&mut rounds, self.history.snapshot(*from), *to, differences.clone());
        }
        rounds
    }

    pub(super) fn take_back(
        &mut self,
        verb: &str,
        selection: Selection,
        only: &[RelPath],
        options: UndoOptions,
    ) -> Result<Plan> {
        let history = self.history;
        let turn = |span: &Span| history.turn(&span.session, span.turn);
        let adoptions: Vec<&Operation> =
            selection.adoptions.iter().filter_map(|&at| history.records[at].operation()).collect();
        let mut what: Vec<String> =
            adoptions.iter().map(|operation| format!("the {}", operation.summary)).collect();
        what.extend(match &selection.spans[..] {
            [] => None,
            [only] => turn(only).map(|turn| history.describe_span(turn, only.step)),
            [first, .., last] => Some(format!(
                "{} turns, from {} to {}",
                selection.spans.len(),
                first.turn,
                last.turn
            )),
        });
        let summary = if what.is_empty() {
            verb.to_owned()
        } else {
            format!("{verb} of {}", what.join(" and "))
        };
        let adoptions = adoptions.iter().map(|operation| operation.safety).collect();
        let gone = &history.taken_back() - &history.taken_back_in_vain();
        let stands = |span: &&Span| turn(span).is_some_and(|turn| !gone.contains(&turn.begin));
        let effect = Effect::TakeBack {
            spans: selection.spans.iter().filter(stands).cloned().collect(),
            only: only.to_vec(),
            unclear: options.include_unclear,
            adoptions,
        };
        let mut plan = Plan::new(summary, effect);
        for turn in selection.spans.iter().filter_map(turn).filter(|turn| !turn.stepwise) {
            let end = turn.end.map(|end| &history.records[end].event);
            if !matches!(end, Some(Event::TurnEnd { interrupted: false, .. })) {
                plan.warnings.push(format!("turn {} never reported its end, so hand edits made soon after it may count as its work", turn.number));
            }
        }
        self.draft_selection(plan, selection, only, options, "undone")
    }

    fn draft_selection(
        &mut self,
        mut plan: Plan,
        selection: Selection,
        only: &[RelPath],
        options: UndoOptions,
        label: &'static str,
    ) -> Result<Plan> {
        let rounds = self.rounds(&selection);
        let has_effect = rounds.iter().any(Round::has_effect);
        let creates_files = (rounds.iter().flat_map(Round::net_changes)).any(|change| {
            change.old.is_none() && change.new.is_some_and(|node| node.blob().is_some())
        });
        TakeBack::new(self, options.on_conflict, label).run(rounds, only, &mut plan)?;
        if has_effect
            && only.is_empty()
            && plan.conflicts.is_empty()
            && !self.draft.has_changes()?
        {
            plan.warnings.push("those changes are not in the workspace any more".to_owned());
        }
        for left in selection.uncaptured.iter().filter(|left| left.path.passes(only)) {
            self.draft.leave(&left.path, left.reason);
        }
        if let Some(path) = selection.vanished.first().filter(|_| creates_files) {
            plan.warnings.push(format!(
                "the agent removed {path}, which no checkpoint holds. If it only gave it a new name, \
                 this deletes it, and `backturn redo` brings it back"
            ));
        }
        if let Some(&(from, _)) =
            selection.changes.values().find(|(_, changes)| !changes.is_empty())
        {
            self.warn_of_moves(&mut plan, from);
            plan.kept = self.kept(from, (&selection, only), &plan)?;
        }
        plan.unclear = selection.unclear.into_iter().filter(|path| path.passes(only)).collect();
        Ok(plan)
    }

    /// The files that will still differ from the checkpoint at `from`.
    fn kept(
        &mut self,
        from: usize,
        (selection, only): (&Selection, &[RelPath]),
        plan: &Plan,
    ) -> Result<Vec<Kept>> {
        let (history, objects) = (self.history, self.objects);
        let mut then = Lookup::new(objects, history.snapshot(from));
        let mut kept = BTreeMap::new();
        for Difference { path, old, new, .. } in
            compare(objects, history.snapshot(from), history.snapshot(self.now), &[])?
        {
            let is_file = [old, new].iter().flatten().all(|node| node.blob().is_some());
            let is_listed = selection.unclear.contains(&path)
                || plan.conflicts.iter().any(|conflict| conflict.path == path);
            if is_file
                && !is_listed
                && self.draft.get(&path)? != then.get(&path)?.map(Node::shallow)
            {
                kept.insert(path, Vec::new());
            }
        }
        let segments = history.segments_between(from, self.now);
        let recent = &segments[segments.len().saturating_sub(if kept.is_empty() {
            0
        } else {
            ATTRIBUTED_SEGMENTS
        })..];
        let taken_back = history.taken_back();
        let gone: Vec<Span> = history
            .turns
            .iter()
            .filter(|turn| taken_back.contains(&turn.begin))
            .map(|turn| turn.span(None))
            .collect();
        for change in diff::authored(history, objects, recent, &[])?.into_iter().flatten() {
            let is_other = change.by != Author::Backturn
                && !selection.spans.iter().chain(&gone).any(|span| change.by.is_in(span));
            if let Some(authors) = kept.get_mut(&change.difference.path).filter(|_| is_other) {
                authors.retain(|other: &Author| !other.shares_turn_with(&change.by));
                authors.push(change.by);
            }
        }
        // What is left of the same turn is no later change.
        kept.retain(|path, by| !by.is_empty() || path.passes(only));
        Ok(kept.into_iter().map(|(path, by)| Kept { path, by }).collect())
    }
}
