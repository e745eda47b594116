//! Choosing the changes that an undo, a revert or a redo takes back.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::{
    Planner, UndoOptions,
    git::GitSelection,
    take_back::{Round, add_to_rounds},
};
use crate::{
    base::{
        error::{Error, Result},
        path::RelPath,
        threads::on_all_cores,
    },
    diff::{LostPath, losses},
    history::{Author, History, Operation, OutsideEdit, Position, SavedEntry, Span, Turn, Undone},
    saved::Entry,
    snapshot::{Difference, Node, compare},
};

/// The selected changes between two checkpoints. Some may have an end that was left out.
#[derive(Clone)]
pub(super) struct Stretch {
    /// The position of the earlier checkpoint.
    pub from: Position,
    pub differences: Vec<Difference>,
}

/// One entry that a saved set holds.
#[derive(Clone)]
pub(super) struct SavedDeletion {
    /// The set's index among the history's.
    pub set: usize,
    pub entry: Entry,
}

/// The changes to take back.
#[derive(Clone, Default)]
pub(super) struct Selection {
    pub spans: Vec<Span>,
    /// The positions of the operations that adopted a fork.
    pub adoptions: Vec<Position>,
    /// The ends of the stretches whose changes are backturn's own.
    pub operations: Vec<Position>,
    /// By the position of the later checkpoint.
    pub stretches: BTreeMap<Position, Stretch>,
    /// The paths of changes that may have been the agent's, and are not selected.
    pub unclear: BTreeSet<RelPath>,
    pub lost: Vec<LostPath>,
    /// The changes outside the workspace, which no stretch has.
    pub outside: Vec<OutsideEdit>,
    pub git: GitSelection,
    /// What was deleted where no checkpoint holds it, and is saved.
    pub saved: Vec<SavedDeletion>,
}

/// Whether a checkpoint held the path before the change, and the next one left it out.
pub(super) fn went_out_of_sight(difference: &Difference) -> bool {
    difference.old.is_some_and(|old| old.left_out().is_none())
        && matches!(difference.new, Some(Node::LeftOut(_)))
}

impl Selection {
    pub(super) fn differences(&self) -> impl Iterator<Item = &Difference> {
        self.stretches.values().flat_map(|stretch| &stretch.differences)
    }

    /// Every path that the selection is about.
    pub(super) fn paths(&self) -> impl Iterator<Item = &RelPath> {
        let changed = self.differences().map(|difference| &difference.path);
        let changed = changed.chain(self.outside.iter().map(|edit| &edit.change.path));
        let saved = self.saved.iter().map(|saved| &saved.entry.path);
        changed.chain(&self.unclear).chain(self.lost.iter().map(|lost| &lost.path)).chain(saved)
    }

    pub(super) fn add(
        &mut self,
        from: Position,
        to: Position,
        more: impl IntoIterator<Item = Difference>,
    ) {
        let stretch = self.stretches.entry(to).or_insert(Stretch { from, differences: Vec::new() });
        stretch.differences.extend(more);
        // An unclear change may belong to two of the turns.
        stretch.differences.sort_by(|a, b| a.path.cmp(&b.path));
        stretch.differences.dedup();
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.spans.extend(other.spans);
        self.adoptions.extend(other.adoptions);
        self.operations.extend(other.operations);
        self.unclear.extend(other.unclear);
        self.lost.extend(other.lost);
        self.outside.extend(other.outside);
        self.git.merge(other.git);
        self.saved.extend(other.saved);
        for (to, stretch) in other.stretches {
            self.add(stretch.from, to, stretch.differences);
        }
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&Difference) -> bool) {
        for stretch in self.stretches.values_mut() {
            stretch.differences.retain(&mut keep);
        }
    }

    /// The changes of which both ends are known, joined where one continues another.
    pub(super) fn rounds(&self, history: &History) -> Vec<Round> {
        let mut rounds = Vec::new();
        for (&to, stretch) in &self.stretches {
            let known = stretch.differences.iter().filter(|difference| !difference.is_unknown());
            add_to_rounds(
                &mut rounds,
                history.snapshot(stretch.from),
                to,
                known.cloned().collect(),
            );
        }
        rounds
    }

    /// Whether it has anything that an undo must not pass over without a word.
    pub(super) fn is_significant(&self, history: &History) -> bool {
        !self.lost.is_empty()
            || !self.saved.is_empty()
            || !self.unclear.is_empty()
            || self.differences().any(went_out_of_sight)
            || self.rounds(history).iter().any(Round::has_effect)
            || history.changes_users_files(&self.outside)
    }
}

impl Planner<'_> {
    /// Like [`Selection::is_significant`], but changes to ignored data only count if they did harm.
    pub(super) fn is_worth_undoing(&mut self, selection: &Selection) -> Result<bool> {
        if !selection.differences().any(|difference| difference.data) {
            return Ok(selection.is_significant(self.history));
        }
        let mut beyond_data = selection.clone();
        beyond_data.retain(|difference| !difference.data);
        Ok(beyond_data.is_significant(self.history) || self.has_harmed_data(selection)?)
    }

    /// The agent's changes in `span`.
    pub(super) fn select_span(&self, span: Span, options: UndoOptions) -> Result<Selection> {
        let mut selection = self.select_work(&span, options, |_, _, _| true)?;
        selection.lost = losses::of_span(self.history, self.objects, &span)?;
        selection.git = self.select_git(&span, options);
        self.select_moves(&mut selection)?;
        selection.saved = self.still_held(self.history.saved_deletions(self.objects, &span)?);
        let unclear = self.still_held(self.history.unclear_saved_deletions(self.objects, &span)?);
        if options.include_unclear {
            selection.saved.extend(unclear);
        } else {
            for SavedDeletion { entry, .. } in unclear {
                // Folders come before their content, and stand for it.
                if !entry.path.ancestors().any(|folder| selection.unclear.contains(&folder)) {
                    selection.unclear.insert(entry.path);
                }
            }
        }
        Ok(selection)
    }

    /// What an earlier undo of `turn` has left for later: the changes to the `postponed` paths,
    /// and the unclear ones if those are asked for.
    pub(super) fn select_remainder(
        &self,
        turn: &Turn,
        postponed: &[RelPath],
        options: UndoOptions,
    ) -> Result<Selection> {
        let undone = Undone::new(self.history);
        let mut selection = self.select_work(&turn.span(None), options, |at, path, author| {
            let was_left =
                *author == Author::Unclear || postponed.iter().any(|left| path.is_within(left));
            was_left && !undone.has(turn, at, path, author)
        })?;
        // The earlier undo has named them.
        selection.unclear.clear();
        let span = turn.span(None);
        let mut saved = self.history.saved_deletions(self.objects, &span)?;
        saved.retain(|saved| postponed.iter().any(|left| saved.entry.path.is_within(left)));
        if options.include_unclear {
            saved.extend(self.history.unclear_saved_deletions(self.objects, &span)?);
        }
        selection.saved = self.still_held(saved);
        Ok(selection)
    }

    fn still_held(&self, entries: Vec<SavedEntry<'_>>) -> Vec<SavedDeletion> {
        let sets = self.history.saved_sets();
        let mut selected = Vec::new();
        for saved in entries {
            if saved.entry.is_held() {
                let set = sets.partition_point(|set| set.folder.name < saved.set.folder.name);
                selected.push(SavedDeletion { set, entry: saved.entry.clone() });
            }
        }
        selected
    }

    fn select_work(
        &self,
        span: &Span,
        options: UndoOptions,
        is_wanted: impl Fn(Position, &RelPath, &Author) -> bool,
    ) -> Result<Selection> {
        let (history, objects) = (self.history, self.objects);
        let (begin, _) = history.bounds(span).unwrap_or((self.now, None));
        if history.record(begin).has_expired() {
            history.require_checkpoint(begin, &history.describe(begin))?;
        }
        let segments = history.segments_of(span);
        let work: Result<Vec<_>> = on_all_cores(|| {
            segments.par_iter().map(|segment| history.work_in(objects, segment, span)).collect()
        });
        let mut selection = Selection { spans: vec![span.clone()], ..Selection::default() };
        for (segment, work) in segments.iter().zip(work?) {
            let mut selected = Vec::new();
            for (difference, author) in work {
                if !is_wanted(segment.to, &difference.path, &author) {
                    continue;
                }
                if difference.is_unknown()
                    && difference.data
                    && !difference
                        .old
                        .is_some_and(|old| old.holds_a_file() || old.left_out().is_some())
                {
                    // Nothing was there that could come back.
                    continue;
                }
                if author != Author::Unclear || options.include_unclear {
                    selected.push(difference);
                } else if difference.data {
                    // A server that the agent has left running writes data all the time.
                    if difference.new.is_none() && history.has_command_in(segment) {
                        selection.unclear.insert(difference.path);
                    }
                } else if !difference.is_unknown() || went_out_of_sight(&difference) {
                    selection.unclear.insert(difference.path);
                }
            }
            selection.add(segment.from, segment.to, selected);
        }
        for edit in history.outside_edits_in(span) {
            if !is_wanted(edit.at, &edit.change.path, &edit.by) {
                continue;
            }
            if edit.by != Author::Unclear || options.include_unclear {
                selection.outside.push(edit);
            } else if !edit.change.is_folder() && edit.change.loss().is_none() {
                selection.unclear.insert(edit.change.path);
            }
        }
        Ok(selection)
    }

    /// What the operation at `at` changed.
    pub(super) fn select_operation(&self, at: Position) -> Result<Selection> {
        let history = self.history;
        let operation = history.record(at).operation().expect("an operation's position");
        let from = history
            .position_of(operation.safety)
            .ok_or_else(|| Error::damaged(format!("checkpoint {} is lost", operation.safety)))?;
        // If the capture after it failed, the next one shows the same paths.
        let to = history
            .positions_from(at)
            .find(|&at| history.checkpoint(at).is_some())
            .unwrap_or(self.now);
        let planned = Operation::read_paths(operation.paths, self.objects)?;
        let mut differences =
            compare(self.objects, history.snapshot(from), history.snapshot(to), &[])?;
        differences
            .retain(|difference| !difference.is_unknown() && planned.contains(&difference.path));
        let mut selection = Selection { operations: vec![to], ..Selection::default() };
        selection.add(from, to, differences);
        selection.outside = history.outside_edits_at(at);
        selection.lost = crate::diff::outside::losses(&selection.outside);
        if operation.git.is_some() {
            selection.git.transitions.extend(history.git_transition(from, to).map(|git| (to, git)));
        }
        Ok(selection)
    }

    /// Whether some file is just as the selected changes left it.
    pub(super) fn is_present(&mut self, selection: &Selection) -> Result<bool> {
        let rounds = selection.rounds(self.history);
        for change in rounds.iter().flat_map(Round::net_changes) {
            let is_file = change.new.or(change.old).is_some_and(|node| node.blob().is_some());
            // New data is there because no undo deletes it.
            if is_file && !change.data && self.draft.get(&change.path)? == change.new {
                return Ok(true);
            }
        }
        self.is_present_outside(&selection.outside)
    }
}
