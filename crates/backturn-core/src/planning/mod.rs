//! Making plans for the real workspace: scanning it, running a [`Planner`] on the result, and
//! taking out what running programs are using.

mod busy_data;
mod hunks;
mod obstacles;
mod outside;
mod rewind;
mod saved;

use std::{sync::Arc, time::Instant};

use backturn_sys::{
    dir::Dir,
    open_files::{Access, OpenFiles},
};
pub use rewind::{Cut, Forked, RewindPoint};

use crate::{
    base::{
        error::{Doing, Result},
        path::RelPath,
        time::now_ms,
    },
    borrowed, git_state,
    history::Effect,
    plan::{GitPlan, Inputs, Outcome, OutsideState, Plan, Planner, Remainders, UndoOptions},
    repo::{Caller, Repo},
    snapshot::Lookup,
};

/// Makes plans for one caller.
#[derive(Clone, Copy)]
pub(crate) struct Planning<'a> {
    pub repo: &'a Repo,
    pub caller: &'a Caller,
}

impl Planning<'_> {
    /// Scans the workspace, and lets `decide` draft its changes. If it must first see files that
    /// the scan left out, those are captured and it is called again.
    pub(crate) fn plan(
        &self,
        mut decide: impl FnMut(&mut Planner<'_>) -> Result<Plan>,
    ) -> Result<Plan> {
        borrowed::verify_all(self.repo)?;
        self.end_abandoned_outside_steps()?;
        let mut locked = self.repo.lock()?;
        let mut history = locked.history()?;
        let session = self.caller.session_in(self.repo, history.ledger())?;
        history.view_from(&session);
        let mut scope = locked.usual_scope();
        let scan_time = now_ms();
        let is_in_use = |path: &RelPath| {
            let open =
                || Dir::open(self.repo.root())?.descend(&path.parent())?.open_file(path.name());
            open()
                .is_ok_and(|(file, _)| OpenFiles::default().holders(&file, Access::Write).is_some())
        };
        let uncaptured = locked.add_now(&mut history, &scope)?.inventory;
        let mut outside = OutsideState::default();
        let mut plan = loop {
            let inputs = Inputs {
                history: &history,
                objects: &locked.store.objects,
                session: &session,
                root: self.repo.root(),
                pins: &scope.pins,
                uncaptured: &uncaptured,
                outside: &outside,
                is_in_use: &is_in_use,
            };
            let mut paths = match Planner::run(inputs, locked.store.batch(), &mut decide)? {
                Outcome::Planned(plan) => break *plan,
                Outcome::MustCapture(paths) => paths,
            };
            let outside_paths = paths.extract_if(.., |(path, _)| path.is_outside());
            outside::look_at(&locked, outside_paths.map(|(path, _)| path), &mut outside)?;
            if !paths.is_empty() {
                scope = scope.focused_on_pins(&paths);
                locked.add_now(&mut history, &scope)?;
            }
        };
        outside::warn_of_open_steps(&locked.ledger, &mut plan);

        // A folder that is gone has no file that a program could be using.
        if !self.repo.is_missing() {
            let root = Dir::open(self.repo.root()).doing("open", self.repo.root())?;
            let open_files = OpenFiles::default();
            plan.skip_files_in_use(|path, access| {
                let (file, _) =
                    path.parent().open_folder(&root).ok()?.open_file(path.name()).ok()?;
                open_files.holders(&file, access)
            });
            obstacles::skip(self.repo.root(), &root, &mut plan);
        }
        if matches!(plan.effect, Effect::Restore { .. }) {
            let now = Lookup::new(&locked.store.objects, history.snapshot(history.last_position()));
            busy_data::skip(self.repo, &mut plan, now, scan_time)?;
        }
        let store = locked.store.for_reading();
        saved::Fitter { root: self.repo.root(), store, history: &history }.fit(&mut plan);
        if !plan.lost.is_empty() {
            let set_aside = git_state::set_aside_folders(store);
            plan.lost.retain(|lost| !set_aside.iter().any(|(path, _)| lost.path.is_within(path)));
        }
        plan.warnings.extend(borrowed::unverifiable_warning(&locked.store, &plan.actions));
        let nodes = plan.actions.iter().flat_map(|action| [action.before, action.after]);
        let blobs = nodes.filter_map(|node| node?.blob()).collect();
        let trees = plan.git.iter().flat_map(GitPlan::trees).collect();
        plan.leases.extend(history.lease_now(&locked.store, trees, blobs).map(Arc::new));
        plan.made = Instant::now();
        log::debug!(
            "planned {} changes, with {} conflicts",
            plan.actions.len(),
            plan.conflicts.len()
        );
        Ok(plan)
    }

    /// Like [`Self::plan`], and includes git if `options` ask for that.
    fn plan_with(
        &self,
        options: UndoOptions,
        decide: impl FnMut(&mut Planner<'_>) -> Result<Plan>,
    ) -> Result<Plan> {
        let mut plan = self.plan(decide)?;
        if options.git {
            plan.include_git(options.on_conflict);
        }
        Ok(plan)
    }

    /// Plans to make the workspace, or just `paths`, exactly what it was at `point`.
    pub(crate) fn plan_restore(&self, point: &str, paths: &[RelPath]) -> Result<Plan> {
        self.plan(|planner| {
            let (at, point) = planner.history.resolve(planner.session, point)?;
            let snapshots = [at, planner.now].map(|position| planner.history.snapshot(position));
            let paths = &self.repo.spellings_in(&snapshots, paths)?;
            let mut plan = planner.restore(at, &point.words, paths)?;
            planner.restore_outside(at, paths, &mut plan)?;
            Ok(plan)
        })
    }

    /// Plans to bring back the last version of `path`, or what was last deleted in it.
    pub(crate) fn plan_recover(&self, path: &RelPath) -> Result<Plan> {
        if path.is_outside() {
            return self.plan(|planner| planner.recover_outside(path));
        }
        if self.repo.is_missing() {
            self.repo.folders_to_make()?;
        }
        self.plan(|planner| planner.recover(path, &|path| self.repo.has_entry_at(path)))
    }

    /// Plans to take back the agent's changes in the session's last `count` turns that changed
    /// files and still stand.
    pub(crate) fn plan_undo(&self, count: usize, options: UndoOptions) -> Result<Plan> {
        let plan =
            self.plan_with(options, |planner| planner.undo(count, Remainders::Retry, options))?;
        if !plan.is_futile_retry() {
            return Ok(plan);
        }
        // What an earlier undo had to skip still cannot go back. A server that keeps its database
        // open must not bar the way to the turns before.
        let mut further =
            self.plan_with(options, |planner| planner.undo(count, Remainders::PassOver, options))?;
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

    /// Plans to take back the changes that led up to `point` from the checkpoint before and were no
    /// agent's, or just those to `paths`.
    pub(crate) fn plan_revert_edits(
        &self,
        point: &str,
        paths: &[RelPath],
        options: UndoOptions,
    ) -> Result<Plan> {
        let paths = &self.repo.all_spellings(paths)?;
        self.plan_with(options, |planner| planner.revert_edits(point, paths, options))
    }

    /// Plans to take back the agent's changes in one turn or step, or just those to `paths`.
    pub(crate) fn plan_revert(
        &self,
        turn: &str,
        paths: &[RelPath],
        options: UndoOptions,
    ) -> Result<Plan> {
        let paths = &self.repo.all_spellings(paths)?;
        self.plan_with(options, |planner| planner.revert(turn, paths, options))
    }

    /// Plans to take back the last restore, undo or revert that has not been, keeping the edits
    /// made since.
    pub(crate) fn plan_redo(&self, options: UndoOptions) -> Result<Plan> {
        self.plan(|planner| planner.redo(self.caller.has_named_session(), options))
    }
}
