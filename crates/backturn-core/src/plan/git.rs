//! The part of a plan that is about the project's git. Every plan works it out, so that it can say
//! what stays, and it is only carried out if the user asks for it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Conflict, ConflictKind, Plan, Planner, UndoOptions};
use crate::{
    base::{error::Result, id::Id, merge::OnConflict, path::RelPath, text::name_some},
    git_state::{self, GitChange, GitState, Merge, MergeOutcome, NO_REPOSITORY},
    history::{Author, GitTransition, Position, Segment, Span},
};

/// What can go back in the project's git.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GitPlan {
    /// The changes that go back if it is included, and otherwise stay. The losses come first.
    pub changes: Vec<GitChange>,
    /// Whether applying the plan writes to git. [`Plan::include_git`] sets this.
    pub is_included: bool,
    /// Some of it has changed since, so including it takes a choice.
    pub has_conflicts: bool,
    /// The command that takes these changes back.
    pub command: String,
    now: Id,
    spans: Vec<Span>,
    conflicts: Vec<RelPath>,
    /// Where git ends up. If there are conflicts, what has changed since stays.
    result: Option<Destination>,
    /// The same if the changes go back despite conflicts.
    forced: Destination,
}

#[derive(Debug, Clone)]
struct Destination {
    state: Id,
    changes: Vec<GitChange>,
    warnings: Vec<String>,
    moves_head: bool,
}

/// The write to git that a plan makes, as the journal holds it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct GitMove {
    pub before: Id,
    pub after: Id,
    /// The turns and steps whose changes to git go back.
    pub spans: Vec<Span>,
}

/// The changes to git that are to go back.
#[derive(Default, Clone)]
pub(super) struct GitSelection {
    /// By the position of the later checkpoint.
    pub transitions: BTreeMap<Position, GitTransition>,
    pub spans: Vec<Span>,
    /// There are further changes that may have been the agent's.
    pub has_unclear: bool,
}

impl GitSelection {
    pub(super) fn merge(&mut self, other: Self) {
        self.transitions.extend(other.transitions);
        self.spans.extend(other.spans);
        self.has_unclear |= other.has_unclear;
    }
}

/// One change to take back.
struct Step {
    old: GitState,
    new: GitState,
}

/// Joins each transition to the one before if it continues that, so that only the net change counts.
fn joined(transitions: impl IntoIterator<Item = GitTransition>) -> Vec<GitTransition> {
    let mut joined: Vec<GitTransition> = Vec::new();
    for transition in transitions {
        match joined.last_mut() {
            Some(last) if last.new == transition.old => last.new = transition.new,
            _ => joined.push(transition),
        }
    }
    joined
}

impl<'a> Planner<'a> {
    /// What the agent did to git in `span`, unless that is taken back already.
    pub(super) fn select_git(&self, span: &Span, options: UndoOptions) -> GitSelection {
        let history = self.history;
        let mut selection = GitSelection::default();
        for segment in history.segments_of(span) {
            let Some(transition) = history.git_transition(segment.from, segment.to) else {
                continue;
            };
            let author = history.git_author(segment);
            let is_unclear = author == Author::Unclear;
            if !(author.is_in(span) || is_unclear) || history.is_git_taken_back(segment) {
                continue;
            }
            if is_unclear && !options.include_unclear {
                selection.has_unclear = true;
            } else {
                selection.transitions.insert(segment.to, transition);
            }
        }
        if !selection.transitions.is_empty() {
            selection.spans.push(span.clone());
        }
        selection
    }

    /// The changes that taking back `next` would add to taking back `chosen`.
    pub(super) fn further_git_changes(
        &self,
        chosen: &GitSelection,
        next: &GitSelection,
    ) -> Result<Vec<GitChange>> {
        let Some(now) = self.git_now().filter(|_| !next.transitions.is_empty()) else {
            return Ok(Vec::new());
        };
        let now = GitState::load(self.objects, now)?;
        let mut both = chosen.clone();
        both.merge(next.clone());
        let result = |selection: &GitSelection| -> Result<GitState> {
            let steps = self.load_steps(selection.transitions.values().copied())?;
            Ok(self.merge_git(&now, &steps, OnConflict::Overwrite)?.state)
        };
        Ok(git_state::changes(self.objects, &result(&both)?, &result(chosen)?))
    }

    /// Gives `plan` the part that takes back `selection`.
    pub(super) fn draft_git(
        &self,
        selection: GitSelection,
        command: String,
        plan: &mut Plan,
    ) -> Result<()> {
        if selection.has_unclear {
            let warning = "git has changed too, and it is unclear by whom; that only goes back \
                           with both --unclear and --git";
            plan.warnings.push(warning.to_owned());
        }
        let steps = self.load_steps(selection.transitions.into_values())?;
        plan.git = self.plan_git(&steps, selection.spans, command)?;
        Ok(())
    }

    /// Like [`Self::draft_git`], for the latest turns.
    pub(super) fn draft_git_of_turns(
        &self,
        selection: GitSelection,
        plan: &mut Plan,
    ) -> Result<()> {
        let command = match selection.spans.len() {
            0 | 1 => "backturn undo --git".to_owned(),
            count => format!("backturn undo {count} --git"),
        };
        self.draft_git(selection, command, plan)
    }

    /// Gives `plan` the part that takes git back to the checkpoint at `at`. What the user has, or may
    /// have, added to git since stays, and only what they have dropped comes back.
    pub(super) fn draft_git_since(&self, at: Position, plan: &mut Plan) -> Result<()> {
        let history = self.history;
        let mut steps = Vec::new();
        let mut pending = Vec::new();
        for segment in history.segments_between(at, self.now) {
            let Some(transition) = history.git_transition(segment.from, segment.to) else {
                continue;
            };
            if !matches!(history.git_author(segment), Author::User | Author::Unclear) {
                pending.push(transition);
                continue;
            }
            steps.extend(self.load_steps(pending.drain(..))?);
            for Step { old, new } in self.load_steps([transition])? {
                steps.push(Step { old: git_state::losses_put_back(self.objects, &old, &new), new });
            }
        }
        steps.extend(self.load_steps(pending)?);
        let target = history.checkpoint(at).map_or(Id::NULL, |checkpoint| checkpoint.id);
        plan.git =
            self.plan_git(&steps, Vec::new(), format!("backturn restore {target:.10} --git"))?;
        Ok(())
    }

    /// The stretch in which the repository was last removed, if recovering `path` is about that.
    pub(super) fn git_removal_at(&self, path: &RelPath) -> Option<&'a Segment> {
        let is_missing = self.git_now() == Some(NO_REPOSITORY);
        let is_wanted = path.as_bytes() == b".git" || (path.is_root() && is_missing);
        self.history.git_removals().next().filter(|_| is_wanted)
    }

    /// Gives `plan` the part that brings back the repository which was removed in `segment`.
    pub(super) fn draft_git_recovery(&self, segment: &Segment, plan: &mut Plan) -> Result<()> {
        let steps = self.load_steps(self.history.git_transition(segment.from, segment.to))?;
        let dot_git = self.root.join(".git");
        let dot_git = dot_git.to_string_lossy();
        let argument = shlex::try_quote(&dot_git).unwrap_or(".git".into());
        plan.git =
            self.plan_git(&steps, Vec::new(), format!("backturn recover {argument} --git"))?;
        Ok(())
    }

    fn git_now(&self) -> Option<Id> {
        self.history.checkpoint(self.now)?.git
    }

    fn load_steps(
        &self,
        transitions: impl IntoIterator<Item = GitTransition>,
    ) -> Result<Vec<Step>> {
        let load = |GitTransition { old, new }| {
            Ok(Step {
                old: GitState::load(self.objects, old)?,
                new: GitState::load(self.objects, new)?,
            })
        };
        joined(transitions).into_iter().map(load).collect()
    }

    /// Takes `steps`, which are in the order of time, back out of `now`.
    fn merge_git(
        &self,
        now: &GitState,
        steps: &[Step],
        on_conflict: OnConflict,
    ) -> Result<MergeOutcome> {
        let mut merge = Merge::new(self.objects, self.batch, now.clone(), on_conflict);
        for step in steps.iter().rev() {
            merge.take_back(&step.old, &step.new)?;
        }
        merge.finish()
    }

    fn plan_git(
        &self,
        steps: &[Step],
        spans: Vec<Span>,
        command: String,
    ) -> Result<Option<GitPlan>> {
        let Some(now_id) = self.git_now().filter(|_| !steps.is_empty()) else { return Ok(None) };
        let now = GitState::load(self.objects, now_id)?;
        let careful = self.merge_git(&now, steps, OnConflict::Keep)?;
        let conflicts: Vec<RelPath> = careful.conflicts.iter().cloned().collect();
        let careful = self.destination(&now, careful)?;
        let (result, forced) = if conflicts.is_empty() {
            (None, careful)
        } else {
            let forced = self.merge_git(&now, steps, OnConflict::Overwrite)?;
            (Some(careful), self.destination(&now, forced)?)
        };
        if forced.changes.is_empty() && forced.warnings.is_empty() {
            return Ok(None);
        }
        Ok(Some(GitPlan {
            changes: forced.changes.clone(),
            is_included: false,
            has_conflicts: !conflicts.is_empty(),
            command,
            now: now_id,
            spans,
            conflicts,
            result,
            forced,
        }))
    }

    fn destination(&self, now: &GitState, outcome: MergeOutcome) -> Result<Destination> {
        let state = &outcome.state;
        let mut warnings = git_state::pushed_commits_warnings(self.objects, now, state);
        for branch in &outcome.in_use {
            warnings.push(format!("{branch} stays as it is, since another worktree is on it"));
        }
        if !outcome.restaged.is_empty() {
            let paths: Vec<RelPath> =
                outcome.restaged.iter().map(|path| RelPath::from_bytes(path.to_vec())).collect();
            warnings.push(format!("what was staged since stays staged: {}", name_some(&paths)));
        }
        if now.exists && (!state.exists || state.format != now.format) {
            warnings.push("the present .git is moved into the store, and not deleted".to_owned());
        }
        Ok(Destination {
            state: state.store(self.batch)?,
            changes: git_state::changes(self.objects, state, now),
            warnings,
            moves_head: state.head() != now.head() || state.head_commit() != now.head_commit(),
        })
    }
}

impl GitPlan {
    /// The trees that applying it needs, and that no checkpoint may hold.
    pub(crate) fn trees(&self) -> impl Iterator<Item = Id> {
        let results = self.result.iter().chain([&self.forced]).map(|result| result.state);
        results.chain([self.now]).filter(|&id| id != NO_REPOSITORY)
    }

    fn destination(&self) -> &Destination {
        self.result.as_ref().unwrap_or(&self.forced)
    }
}

impl Plan {
    /// Makes the plan take back its [`git`](Self::git) part too. Without a choice, a conflict in
    /// that part blocks the plan. Conflict markers cannot go into git, so what is there stays.
    pub fn include_git(&mut self, on_conflict: Option<OnConflict>) {
        self.include_own_repository(on_conflict);
        self.include_saved_git_data();
    }

    fn include_own_repository(&mut self, on_conflict: Option<OnConflict>) {
        let Some(git) = self.git.as_mut().filter(|git| !git.is_included) else { return };
        git.is_included = true;
        if on_conflict == Some(OnConflict::Overwrite) {
            git.result = None;
        }
        self.blocked |= git.has_conflicts && on_conflict.is_none();
        for path in git.conflicts.iter().cloned() {
            self.conflicts.push(Conflict {
                path,
                kind: ConflictKind::MovedInGit,
                lines: Vec::new(),
            });
        }
        let destination = git.destination().clone();
        if on_conflict.is_some() {
            git.changes = destination.changes;
        }
        if destination.moves_head {
            self.warnings.retain(|warning| !self.if_head_stays.contains(warning));
            if self.doubt.take_if(|doubt| self.if_head_stays.contains(&doubt.to_string())).is_some()
            {
                self.doubtful = false;
            }
        }
        self.warnings.extend(destination.warnings);
    }

    /// The write to git that applying the plan makes.
    pub(crate) fn git_move(&self) -> Option<GitMove> {
        let git = self.git.as_ref().filter(|git| git.is_included)?;
        Some(GitMove { before: git.now, after: git.destination().state, spans: git.spans.clone() })
    }

    /// Whether applying the plan changes anything in git.
    pub fn changes_git(&self) -> bool {
        self.git.as_ref().is_some_and(|git| git.is_included && !git.changes.is_empty())
    }

    /// What was dropped from git, and stays so since the plan leaves git alone.
    pub fn standing_git_losses(&self) -> Vec<&GitChange> {
        let left_alone = self.git.iter().filter(|git| !git.is_included);
        left_alone.flat_map(|git| &git.changes).filter(|change| change.is_loss).collect()
    }
}
