//! Making plans for the real workspace: scanning it, running a [`Planner`] on the result, and
//! taking out what running programs are using.

mod busy_data;
mod hunks;
mod obstacles;
mod outside;
mod present;
mod rewind;
mod saved;

use std::{sync::Arc, time::Instant};

use backturn_sys::{dir::Dir, open_files::OpenFiles};
use present::Sight;
pub use rewind::{Cut, Forked, RewindPoint};

use crate::{
    base::{
        error::{Doing, Result},
        path::RelPath,
        time::now_ms,
    },
    borrowed, git_state,
    history::{Effect, History},
    plan::{GitPlan, Plan, Planner, Remainders, UndoOptions},
    repo::{Caller, Locked, Repo},
    snapshot::Lookup,
};

/// Makes plans for one caller.
#[derive(Clone, Copy)]
pub(crate) struct Planning<'a> {
    pub repo: &'a Repo,
    pub caller: &'a Caller,
}

impl Planning<'_> {
    /// Scans the whole workspace, and lets `decide` draft its changes, perhaps several times.
    pub(crate) fn plan(
        &self,
        decide: impl FnMut(&mut Planner<'_>) -> Result<Plan>,
    ) -> Result<Plan> {
        self.plan_seeing(Sight::Everything, decide)
    }

    fn plan_seeing(
        &self,
        sight: Sight<'_>,
        mut decide: impl FnMut(&mut Planner<'_>) -> Result<Plan>,
    ) -> Result<Plan> {
        borrowed::verify_all(self.repo)?;
        let mut locked = self.repo.lock()?;
        if outside::has_abandoned_step(&locked) {
            let session = self.caller.session_in(self.repo, &locked.ledger)?;
            drop(locked);
            self.end_abandoned_steps(&session)?;
            locked = self.repo.lock()?;
        }
        let session = self.caller.session_in(self.repo, &locked.ledger)?;
        locked.with_history(|locked, history| {
            history.view_from(&session);
            let scan_time = now_ms();
            let plan = present::plan_on(locked, history, &session, sight, &mut decide)?;
            self.fit_to_disk(plan, locked, history, scan_time)
        })
    }

    /// Takes out of `plan` what cannot be changed now, and leases what the rest needs.
    fn fit_to_disk(
        &self,
        mut plan: Plan,
        locked: &Locked<'_>,
        history: &History,
        scan_time: i64,
    ) -> Result<Plan> {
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
        saved::Fitter { root: self.repo.root(), store, history }.fit(&mut plan);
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

    /// Plans to take changes back, and includes git if `options` ask for that.
    fn plan_with(
        &self,
        options: UndoOptions,
        decide: impl FnMut(&mut Planner<'_>) -> Result<Plan>,
    ) -> Result<Plan> {
        let mut plan = self.plan_seeing(Sight::WHAT_IT_TOUCHES, decide)?;
        if options.git {
            plan.include_git(options.on_conflict);
        }
        Ok(plan)
    }

    /// Plans to make the workspace, or just `paths`, exactly what it was at `point`.
    pub(crate) fn plan_restore(&self, point: &str, paths: &[RelPath]) -> Result<Plan> {
        let spellings = self.repo.all_spellings(paths)?;
        let sight = if paths.is_empty() { Sight::Everything } else { Sight::Paths(&spellings) };
        self.plan_seeing(sight, |planner| {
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
        let only_own = self.caller.has_named_session();
        self.plan_seeing(Sight::WHAT_IT_TOUCHES, |planner| planner.redo(only_own, options))
    }
}
