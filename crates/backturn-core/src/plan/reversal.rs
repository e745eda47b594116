//! Turning a selection of changes into a plan that takes them back.

use std::collections::{BTreeMap, HashSet};

use super::{
    Database, Kept, Plan, Planner, UndoOptions,
    databases::{Finder, Replacement, Transition},
    selection::{Selection, went_out_of_sight},
    skipped::Cause,
    take_back::{Round, TakeBack},
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        path::RelPath,
        path_tree::Pin,
    },
    diff::{self, losses},
    history::{Author, Effect, Event, Operation, Position, Span},
    snapshot::{Difference, Inventory, Lookup, Node, Reason, Snapshot, compare},
};

/// How many checkpoints back the preview looks for the authors of what it keeps.
const ATTRIBUTED_SEGMENTS: usize = 200;

impl Planner<'_> {
    /// Plans to take back the operations at `positions`.
    pub(crate) fn take_back_operations(
        &mut self,
        summary: &str,
        positions: &[Position],
        options: UndoOptions,
    ) -> Result<Plan> {
        let mut selection = Selection::default();
        for &at in positions {
            selection.merge(self.select_operation(at)?);
        }
        self.take_back(summary, selection, &[], options)
    }

    /// Plans to take back the changes of `selection` at or below `only`, or with no paths all.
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
            selection.adoptions.iter().filter_map(|&at| history.record(at).operation()).collect();
        let mut what: Vec<String> =
            adoptions.iter().map(|operation| format!("the {}", operation.summary)).collect();
        what.extend(history.describe_spans(&selection.spans));
        let summary = if what.is_empty() {
            verb.to_owned()
        } else {
            format!("{verb} of {}", what.join(" and "))
        };
        let mut plan = Plan::new(summary, Effect::ConversationOnly {});
        for turn in selection.spans.iter().filter_map(turn).filter(|turn| !turn.stepwise) {
            let end = turn.end.map(|end| &history.record(end).event);
            if !matches!(end, Some(Event::TurnEnd { interrupted: false, .. })) {
                plan.warnings.push(format!(
                    "turn {} never reported its end, so hand edits made soon after it may count as its work",
                    turn.number
                ));
            }
        }
        if !selection.spans.is_empty() {
            self.doubt_branch_switch(&selection, only, &mut plan);
        }
        let mut spans = selection.spans.clone();
        let mut plan = self.draft_selection(plan, selection, only, options, "undone")?;
        // Taking back again what is gone already is not worth a record.
        if !self.draft.has_changes()? && plan.transfers.is_empty() {
            let gone = &history.taken_back() - &history.undone_without_effect();
            spans.retain(|span| turn(span).is_some_and(|turn| !gone.contains(&turn.begin)));
        }
        plan.effect = Effect::TakeBack {
            spans,
            only: only.to_vec(),
            unclear: options.include_unclear,
            adoptions: adoptions.iter().map(|operation| operation.safety).collect(),
        };
        Ok(plan)
    }

    /// `label` is what conflict markers call the side that is brought in.
    pub(super) fn draft_selection(
        &mut self,
        mut plan: Plan,
        mut selection: Selection,
        only: &[RelPath],
        options: UndoOptions,
        label: &'static str,
    ) -> Result<Plan> {
        let mut stretches = selection.stretches.values();
        let start =
            stretches.find(|stretch| !stretch.differences.is_empty()).map(|first| first.from);
        self.name_what_is_not_held(&selection, only, &mut plan);
        let saved = self.take_back_saved(&mut selection, only, &mut plan);
        plan.regenerable.retain(|path| !saved.has(path));
        let replacements = self.split_off_databases(&mut selection, only, options, &mut plan)?;
        self.follow_out_of_sight(&mut selection, only, &mut plan)?;
        let data_returns = self.split_off_data(&mut selection, only, &mut plan)?;

        let rounds = selection.rounds(self.history);
        let has_effect = rounds.iter().any(Round::has_effect);
        for replacement in &replacements {
            self.clear_database(replacement);
        }
        TakeBack::new(self, options.on_conflict, label).run(rounds, only, &mut plan)?;
        for replacement in &replacements {
            self.fill_database(replacement, &mut plan)?;
        }
        self.fill_data(data_returns, &mut plan)?;
        let has_effect = has_effect || self.history.changes_users_files(&selection.outside);
        let outside = std::mem::take(&mut selection.outside);
        let kept_outside = self.take_back_outside(outside, only, options, label, &mut plan)?;
        if has_effect
            && only.is_empty()
            && plan.conflicts.is_empty()
            && plan.skipped.is_empty()
            && !self.draft.has_changes()?
        {
            plan.warnings.push("those changes are not in the workspace any more".to_owned());
        }
        let removed =
            selection.differences().filter(|difference| is_uncaptured_removal(difference));
        self.warn_of_possible_rename(
            removed.map(|difference| &difference.path).filter(|path| !saved.has(path)),
            "the agent removed",
            &mut plan,
        )?;
        if let Some(start) = start {
            self.warn_of_moves(&mut plan, start);
            plan.kept = self.kept(start, &selection, only, &plan)?;
        }
        plan.kept.extend(kept_outside);
        plan.unclear = selection.unclear.into_iter().filter(|path| path.passes(only)).collect();
        Ok(plan)
    }

    /// Taking back a `git switch` file by file would write one branch's files onto the other.
    fn doubt_branch_switch(&self, selection: &Selection, only: &[RelPath], plan: &mut Plan) {
        let head = |at: Position| self.history.checkpoint(at)?.head.as_ref();
        let Some(now) = head(self.now) else { return };
        let mut heads = selection.stretches.iter().filter_map(|(&to, stretch)| {
            let has_changes = stretch.differences.iter().any(|change| change.path.passes(only));
            head(stretch.from).zip(head(to)).filter(|_| has_changes)
        });
        let Some((before, after)) = heads.find(|(before, after)| after.has_switched_since(before))
        else {
            return;
        };
        if now.is_on_same_branch(before) {
            return;
        }
        let message = format!(
            "the agent switched from {before} to {after}, so this would write the files of {} onto {}",
            before.name(),
            now.name()
        );
        plan.warnings.push(message.clone());
        plan.if_head_stays.push(message.clone());
        plan.doubt(Error::new(ErrorKind::Refused, message).with_hint(format!(
            "Nothing was changed. Add --git to take back the switch too, go back with \
             `git checkout {}`, take back a later step alone \
             with `backturn revert TURN.STEP`, or go ahead with --force.",
            before.name()
        )));
    }

    /// Lists what the agent destroyed or made where no checkpoint holds it.
    fn name_what_is_not_held(&mut self, selection: &Selection, only: &[RelPath], plan: &mut Plan) {
        let unknown: Vec<Difference> = (selection.differences())
            .filter(|difference| difference.is_unknown() && difference.path.passes(only))
            .cloned()
            .collect();
        let is_wanted =
            |path: &RelPath| path.passes(only) || only.iter().any(|named| named.is_within(path));
        let lost = selection.lost.iter().filter(|lost| is_wanted(&lost.path));
        plan.lost = losses::without_nested(lost.cloned().collect());
        plan.regenerable = losses::regenerable(&unknown, &plan.lost);
        let was_held: HashSet<&RelPath> = unknown
            .iter()
            .filter(|change| went_out_of_sight(change))
            .map(|change| &change.path)
            .collect();
        for Difference { path, old, new, .. } in &unknown {
            // Ignored files come and go unnoticed.
            let reason = [new, old].into_iter().flatten().find_map(Node::left_out);
            if let Some(reason) = reason.filter(|reason| reason.is_surprising())
                && new.is_some()
                && !was_held.contains(path)
                && !plan.lost.iter().any(|lost| lost.path == *path)
            {
                self.draft.leave(path, reason);
            }
        }
    }

    /// Takes the changes to databases out of `selection`, and decides each database as a whole.
    fn split_off_databases(
        &mut self,
        selection: &mut Selection,
        only: &[RelPath],
        options: UndoOptions,
        plan: &mut Plan,
    ) -> Result<Vec<Replacement>> {
        let (history, objects) = (self.history, self.objects);
        let mut databases: Vec<Database> = Vec::new();
        for (&to, stretch) in &selection.stretches {
            let mut finder =
                Finder::new(objects, &[history.snapshot(stretch.from), history.snapshot(to)]);
            for Difference { path, .. } in &stretch.differences {
                if !databases.iter().any(|database| database.contains(path)) {
                    databases.extend(finder.database_of(path)?);
                }
            }
        }
        let mut replacements = Vec::new();
        for database in &databases {
            let is_named = |named: &RelPath| database.contains(named);
            if !database.path.passes(only) && !only.iter().any(is_named) {
                continue;
            }
            let mut transitions = Vec::new();
            let mut model = None;
            for (&to, stretch) in &selection.stretches {
                if stretch.differences.iter().any(|change| database.contains(&change.path)) {
                    let start = history.snapshot(stretch.from);
                    model.get_or_insert(start);
                    transitions.push(Transition {
                        before: database.parts_in(objects, start)?,
                        after: database.parts_in(objects, history.snapshot(to))?,
                    });
                }
            }
            let decided = if self.is_data_database(database, selection)? {
                self.take_back_data_database(database, transitions, selection, plan)?
            } else {
                self.take_back_database(database.clone(), transitions, options.on_conflict, plan)?
            };
            if let Some(((database, target), model)) = decided.zip(model) {
                replacements.push(Replacement { database, target, model });
            }
        }
        selection
            .retain(|change| !databases.iter().any(|database| database.contains(&change.path)));
        Ok(replacements)
    }

    /// Where the agent put something that is not captured in the place of a path that was, adds
    /// the change from that path's last stored version to what the agent left there.
    fn follow_out_of_sight(
        &mut self,
        selection: &mut Selection,
        only: &[RelPath],
        plan: &mut Plan,
    ) -> Result<()> {
        let (history, objects) = (self.history, self.objects);
        let Some(&end) = selection.stretches.keys().next_back() else { return Ok(()) };
        let mut found = Vec::new();
        for (&to, stretch) in &selection.stretches {
            for change in stretch.differences.iter().filter(|change| went_out_of_sight(change)) {
                let path = std::slice::from_ref(&change.path);
                let start = history.snapshot(stretch.from);
                let mut back_in_sight = None;
                for segment in history.segments_between(to, end) {
                    let snapshot = history.snapshot(segment.to);
                    if !matches!(
                        Lookup::new(objects, snapshot).get(&change.path)?,
                        Some(Node::LeftOut(_))
                    ) {
                        back_in_sight = Some(snapshot);
                        break;
                    }
                }
                let mut differences =
                    compare(objects, start, back_in_sight.unwrap_or(Snapshot::EMPTY), path)?;
                differences.retain(|held| {
                    !held.on_the_way && !held.is_unknown() && held.path.passes(only)
                });
                if back_in_sight.is_none() {
                    let reason =
                        change.new.and_then(|node| node.left_out()).unwrap_or(Reason::Vanished);
                    differences = self.compare_with_present(differences, reason, end, plan)?;
                }
                found.push((stretch.from, to, differences));
            }
        }
        for (from, to, differences) in found {
            selection.add(from, to, differences);
        }
        Ok(())
    }

    /// Gives each of `held` the present as its new end, if that is what the agent left at the
    /// position `end`. The present is stored first, whatever its size.
    fn compare_with_present(
        &mut self,
        held: Vec<Difference>,
        reason: Reason,
        end: Position,
        plan: &mut Plan,
    ) -> Result<Vec<Difference>> {
        let inventory = self.history.checkpoint(end).and_then(|checkpoint| checkpoint.inventory);
        let at_end =
            inventory.map(|id| Inventory::read(self.objects, id)).transpose()?.unwrap_or_default();
        let mut differences = Vec::new();
        for difference in held {
            let path = std::slice::from_ref(&difference.path);
            let present = self.draft.get(&difference.path)?;
            let listed = at_end.get(&difference.path).zip(self.uncaptured.get(&difference.path));
            let is_untouched = listed.is_some_and(|(then, now)| !now.was_written_since(then));
            match present {
                Some(Node::LeftOut(reason)) => {
                    if !self.draft.want(&difference.path, reason, Pin::Forced) {
                        plan.skip(path, Cause::NotStorable(reason));
                    }
                }
                _ if present == difference.old.map(Node::shallow) => {}
                Some(Node::Dir { .. })
                    if difference.old.is_some_and(|old| old.folder().is_some()) => {}
                Some(Node::Dir { .. }) => plan.skip(path, Cause::InTheWay(difference.path.clone())),
                Some(_) if !is_untouched => plan.skip(path, Cause::NotComparable(reason)),
                _ => differences.push(Difference { new: present, ..difference }),
            }
        }
        Ok(differences)
    }

    /// The files that will still differ from the checkpoint at `from`.
    fn kept(
        &mut self,
        from: Position,
        selection: &Selection,
        only: &[RelPath],
        plan: &Plan,
    ) -> Result<Vec<Kept>> {
        let (history, objects) = (self.history, self.objects);
        let mut then = Lookup::new(objects, history.snapshot(from));
        let mut kept = BTreeMap::new();
        let mut differences =
            compare(objects, history.snapshot(from), history.snapshot(self.now), &[])?;
        differences.retain(|difference| !difference.data);
        for Difference { path, old, new, .. } in differences {
            let is_file = [old, new].iter().flatten().all(|node| node.blob().is_some());
            let is_listed = selection.unclear.contains(&path)
                || plan.exceptions.contains(&path)
                || plan.conflicts.iter().any(|conflict| conflict.path == path);
            if is_file
                && !is_listed
                && self.draft.get(&path)? != then.get(&path)?.map(Node::shallow)
            {
                kept.insert(path, Vec::new());
            }
        }
        if kept.is_empty() {
            return Ok(Vec::new());
        }
        let segments = history.segments_between(from, self.now);
        let recent = &segments[segments.len().saturating_sub(ATTRIBUTED_SEGMENTS)..];
        let taken_back = history.taken_back();
        let is_gone = |by: &Author| match by {
            Author::Agent { session, turn, .. } => {
                history.turn(session, *turn).is_some_and(|turn| taken_back.contains(&turn.begin))
            }
            _ => false,
        };
        for change in diff::authored(history, objects, recent, &[])?.into_iter().flatten() {
            let is_other = change.by != Author::Backturn
                && !selection.spans.iter().any(|span| change.by.is_in(span))
                && !is_gone(&change.by);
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

/// Whether a path that was left out is gone, and may have become a file that is captured.
pub(super) fn is_uncaptured_removal(difference: &Difference) -> bool {
    matches!((difference.old, difference.new), (Some(Node::LeftOut(reason)), None) if reason.may_hide_data() && reason != Reason::Repository)
}
