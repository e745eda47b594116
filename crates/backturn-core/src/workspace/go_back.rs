//! The calls that plan a way back, and carry it out.

use super::Workspace;
use crate::{
    apply::{self, Applied},
    base::{error::Result, path::RelPath},
    plan::{Files, Plan, UndoOptions},
    planning::{Cut, Forked, Planning, RewindPoint},
    query::Message,
};

impl Workspace {
    pub(crate) fn planning(&self) -> Planning<'_> {
        Planning { repo: &self.repo, caller: &self.caller }
    }

    /// Plans to make the workspace, or just `paths`, exactly what it was at `point`.
    pub fn plan_restore(&self, point: &str, paths: &[RelPath]) -> Result<Plan> {
        self.planning().plan_restore(point, paths)
    }

    /// Plans to take back the agent's changes in the session's last `count` turns that changed
    /// files and still stand. Everyone else's changes stay. The plan is empty if there are none.
    ///
    /// A turn that only destroyed what no checkpoint holds counts too. If nothing of the turns can
    /// go back, applying the plan fails as [`Refused`](crate::ErrorKind::Refused).
    pub fn plan_undo(&self, count: usize, options: UndoOptions) -> Result<Plan> {
        self.planning().plan_undo(count, options)
    }

    /// Plans to take back the changes that led up to `point` from the checkpoint before and were
    /// no agent's, or just those to `paths`. All later work stays.
    pub fn plan_revert_edits(
        &self,
        point: &str,
        paths: &[RelPath],
        options: UndoOptions,
    ) -> Result<Plan> {
        self.planning().plan_revert_edits(point, paths, options)
    }

    /// Plans to take back the agent's changes in one turn or step, or just those to `paths`. All
    /// later work stays.
    pub fn plan_revert(&self, turn: &str, paths: &[RelPath], options: UndoOptions) -> Result<Plan> {
        self.planning().plan_revert(turn, paths, options)
    }

    /// Plans to take back the last restore, undo or revert that has not been, keeping the edits
    /// made since. The plan is empty if there is none.
    pub fn plan_redo(&self, options: UndoOptions) -> Result<Plan> {
        self.planning().plan_redo(options)
    }

    /// The moment just before the prompt of `turn`, which may be another session's.
    pub fn rewind_point(&self, turn: &str) -> Result<RewindPoint> {
        self.planning().rewind_point(turn)
    }

    /// Plans the files' half of a rewind. [`Self::continue_in`] adds the conversation's.
    pub fn plan_rewind(&self, point: &RewindPoint, files: Files) -> Result<Plan> {
        self.planning().plan_rewind(point, files)
    }

    /// The messages that the store has before the prompt, and those from it on.
    pub fn messages_around(&self, point: &RewindPoint) -> Result<(Vec<Message>, Vec<Message>)> {
        self.planning().messages_around(point)
    }

    /// Makes `plan` also begin a session that holds `cut` of the conversation, which
    /// [`Plan::continues_in`] then names. Without `forked`, its messages are kept in the store.
    pub fn continue_in(
        &self,
        plan: &mut Plan,
        point: &RewindPoint,
        cut: &Cut,
        forked: Option<Forked>,
    ) -> Result<()> {
        self.planning().continue_in(plan, point, cut, forked)
    }

    /// Carries out `plan` whole, or not at all. It fails as [`Stale`](crate::ErrorKind::Stale) if a planned path
    /// has changed since. `force` overrules [`Plan::doubtful`] and another agent's running tool.
    /// Returns `None` for an empty plan.
    pub fn apply(&self, plan: &Plan, force: bool) -> Result<Option<Applied>> {
        apply::apply(&self.repo, &self.caller, plan, force)
    }

    /// Fails as [`Self::apply`] would before it looks at any file.
    pub fn check_plan(&self, plan: &Plan, force: bool) -> Result<()> {
        apply::check(&self.repo.lock()?, &self.caller, plan, force)
    }

    /// Whether a plan's files are all in place, so that the next call completes it even though
    /// [`Self::apply`] has failed.
    pub fn is_completing(&self) -> bool {
        self.repo.store().is_ok_and(apply::is_completing)
    }
}
