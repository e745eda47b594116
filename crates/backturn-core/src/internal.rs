//! What only backturn's own binary needs.
//!
//! Nothing here is part of the stable API. It may change or go in any release.

use std::path::Path;

use crate::{
    Environment, Error, FileChange, Id, PatchLine, Plan, RelPath, Result, RewindPoint, RunningTurn,
    Timeline, Workspace,
    daemon::Daemon,
    fork,
    history::Effect,
    record::IfTaken,
    repo::{Notice, Repo},
};
pub use crate::{
    base::{
        lines::{Hunk, hunks, is_binary},
        moment::{WholeDay, parse_moment},
        text::short_session_id,
    },
    diff::{Blame, BlameRun, summarize_losses},
    fork::{Attempt, KnownFork},
    plan::{PlannedHunk, lines_overlap},
    query::Deletion,
    repo::{HookContext, HookEvent, root_of_process, root_of_session},
    saved::looks_like_deletion,
    upkeep::{KnownWorkspace, find_known_workspace, known_workspaces},
};

/// Further calls on a [`Workspace`].
pub trait WorkspaceExt: Sized {
    /// Opens the workspace in which an agent's session is recorded. That is the one it began in,
    /// or a git worktree of that one, even if its folder is gone.
    fn open_for_hook(env: &Environment, hook: &HookContext<'_>) -> Result<Self>;

    /// Opens the workspace for a program that reports its own turns from `dir`, which may be gone.
    fn open_for_turn(
        env: &Environment,
        dir: &Path,
        session: Option<&str>,
        begins_turn: bool,
    ) -> Result<Self>;

    /// Like [`Workspace::open`], but leaves the store unopened, since it may be of a newer format.
    fn open_without_store(env: &Environment, dir: impl AsRef<Path>) -> Result<Self>;

    /// This workspace where its folder is now, if a command has moved, removed or replaced that.
    fn follow_folder(&self) -> Result<Option<Self>>;

    /// Like [`Workspace::locate`], but also accepts a path that leads to recorded files outside
    /// the workspace. The result is then absolute.
    fn locate_recorded(&self, path: impl AsRef<Path>) -> Result<RelPath>;

    /// Like [`Self::locate_recorded`], for an outside path that need not be recorded yet.
    fn locate_anywhere(&self, path: impl AsRef<Path>) -> Result<RelPath>;

    /// Whether the folder was gone when the workspace was opened.
    fn is_missing(&self) -> bool;

    /// Says that the calls come from a person who watches the sessions, and from none of those.
    /// Any running tool is then a reason to refuse a change, whichever session is named.
    #[allow(clippy::wrong_self_convention)] // It is one of the builder's steps.
    fn as_bystander(self) -> Self;

    /// Whether a command that [`Workspace::begin_command`] announced is running in `session`.
    fn runs_command_in(&self, session: &str) -> bool;

    /// The id of the process that [`Workspace::for_agent`] named.
    fn agent_process_id(&self) -> Option<u32>;

    /// The notices about this value's own calls, without those that wait in the store for a person.
    fn take_own_notices(&self) -> Vec<String>;

    /// The notices that wait in the store for a person. They go on waiting.
    fn unseen_notices(&self) -> Vec<String>;

    /// Keeps a notice in the store until some process calls [`Workspace::take_notices`].
    fn keep_notice(&self, text: String);

    /// Saves by hard links what no checkpoint holds, if the command line of `turn` looks as if it
    /// deletes. A failure becomes a notice.
    fn save_before_command(&self, turn: &crate::RunningTurn, command_line: &str);
}

impl WorkspaceExt for Workspace {
    fn open_for_hook(env: &Environment, hook: &HookContext<'_>) -> Result<Self> {
        let workspace = Self::around(Repo::open_for_hook(env, hook)?)?;
        workspace.for_agent(hook.agent, hook.process).with_session(hook.session)
    }

    fn open_for_turn(
        env: &Environment,
        dir: &Path,
        session: Option<&str>,
        begins_turn: bool,
    ) -> Result<Self> {
        Self::around(Repo::open_for_turn(env, dir, session, begins_turn)?)
    }

    fn open_without_store(env: &Environment, dir: impl AsRef<Path>) -> Result<Self> {
        Self::around(Repo::open_without_store(env, dir.as_ref())?)
    }

    fn follow_folder(&self) -> Result<Option<Self>> {
        self.repo.follow_folder()?.map(Self::around).transpose()
    }

    fn locate_recorded(&self, path: impl AsRef<Path>) -> Result<RelPath> {
        self.repo.locate_recorded(path.as_ref())
    }

    fn locate_anywhere(&self, path: impl AsRef<Path>) -> Result<RelPath> {
        self.repo.locate_anywhere(path.as_ref())
    }

    fn is_missing(&self) -> bool {
        self.repo.is_missing()
    }

    fn as_bystander(mut self) -> Self {
        self.caller.is_bystander = true;
        self
    }

    fn runs_command_in(&self, session: &str) -> bool {
        self.recorder().runs_command_in(session)
    }

    fn agent_process_id(&self) -> Option<u32> {
        Some(self.caller.agent_process()?.pid)
    }

    fn take_own_notices(&self) -> Vec<String> {
        self.repo.take_own_notices()
    }

    fn unseen_notices(&self) -> Vec<String> {
        self.repo.unseen_notices()
    }

    fn save_before_command(&self, turn: &crate::RunningTurn, command_line: &str) {
        self.recorder().save_before_command(turn, command_line);
    }

    fn keep_notice(&self, text: String) {
        self.repo.notify(Notice::Undelivered(text));
    }
}

/// The calls behind `backturn recover`.
pub trait RecoverExt: Sized {
    /// Opens the workspace that has the last version of `path`, and returns the path's place in it.
    /// The path, the workspace's folder and the folders above it may all be gone.
    fn open_to_recover(env: &Environment, path: &Path) -> Result<(Self, RelPath)>;

    /// What was deleted and is still missing, the newest first: in the workspace that `dir` belongs
    /// to, and the whole workspaces that were below `dir`. `dir` itself may be gone.
    fn deletions_around(env: &Environment, dir: &Path) -> Result<Vec<Deletion>>;

    /// Plans to bring back the last version of `path`, or what was last deleted in it. If the
    /// workspace's folder is gone, applying the plan makes it again.
    fn plan_recover(&self, path: &RelPath) -> Result<Plan>;

    /// The next step in a folder without a history, if a workspace directly in it was deleted.
    fn hint_at_deleted_workspace(&self) -> Option<String>;
}

impl RecoverExt for Workspace {
    fn open_to_recover(env: &Environment, path: &Path) -> Result<(Self, RelPath)> {
        Self::open_for_deleted_path(env, path)
    }

    fn deletions_around(env: &Environment, dir: &Path) -> Result<Vec<Deletion>> {
        Self::list_deletions(env, dir)
    }

    fn plan_recover(&self, path: &RelPath) -> Result<Plan> {
        self.planning().plan_recover(path)
    }

    fn hint_at_deleted_workspace(&self) -> Option<String> {
        self.repo.hint_at_deleted_workspace()
    }
}

/// The calls behind reading the history, and choosing hunks.
pub trait ReviewExt {
    /// Whether `word` is meant as a point: it is written like one, or it is a label or an id.
    fn is_point(&self, word: &str) -> bool;

    /// Like [`Workspace::blame`], without a value for each line.
    fn blame_by_runs(&self, path: &RelPath) -> Result<Blame>;

    /// Whether a scan takes too little time to notice: the workspace is small, or is being watched.
    fn is_scan_quick(&self) -> bool;

    /// The name and the address under which the user commits in this workspace.
    fn git_identity(&self) -> Option<(String, String)>;

    /// The hunks of each of the plan's changes. Each change has at least one.
    fn hunks_of(&self, plan: &Plan) -> Result<Vec<Vec<PlannedHunk>>>;

    /// Cuts the plan's change at `path` down to `chosen`, which are some of its hunks, in order.
    fn narrow(&self, plan: &mut Plan, path: &RelPath, chosen: &[&PlannedHunk]) -> Result<()>;

    /// Like [`Workspace::timeline`], with the entries of every session.
    fn whole_timeline(&self) -> Result<Timeline<'_>>;

    /// The number of bytes of a stored file.
    fn content_size(&self, id: Id) -> Result<u64>;

    /// Like [`Workspace::label`], but refuses a label that is in use.
    fn label_once(&self, point: &str, text: &str) -> Result<Id>;

    /// Takes the label `text` from the checkpoint at `point`, and returns its id.
    fn remove_label(&self, point: &str, text: &str) -> Result<Id>;
}

impl ReviewExt for Workspace {
    fn is_point(&self, word: &str) -> bool {
        self.query().is_point(word)
    }

    fn blame_by_runs(&self, path: &RelPath) -> Result<Blame> {
        self.query().blame(path)
    }

    fn is_scan_quick(&self) -> bool {
        Daemon { repo: &self.repo }.is_scan_quick()
    }

    fn git_identity(&self) -> Option<(String, String)> {
        self.query().git_identity()
    }

    fn hunks_of(&self, plan: &Plan) -> Result<Vec<Vec<PlannedHunk>>> {
        self.planning().hunks_of(plan)
    }

    fn narrow(&self, plan: &mut Plan, path: &RelPath, chosen: &[&PlannedHunk]) -> Result<()> {
        self.planning().narrow(plan, path, chosen)
    }

    fn whole_timeline(&self) -> Result<Timeline<'_>> {
        self.query().whole_timeline()
    }

    fn content_size(&self, id: Id) -> Result<u64> {
        self.repo.store()?.objects.size(id)
    }

    fn label_once(&self, point: &str, text: &str) -> Result<Id> {
        self.recorder().label(point, text, IfTaken::Refuse)
    }

    fn remove_label(&self, point: &str, text: &str) -> Result<Id> {
        self.recorder().remove_label(point, text)
    }
}

/// The ids of a file's content before and after a change, where it has any.
pub fn content_ids(change: &FileChange) -> (Option<Id>, Option<Id>) {
    change.blobs()
}

/// The indexes of the timeline's entries that added or removed `text`, or changed a path that has
/// it or that it matches as a glob.
pub fn search_changes(timeline: &Timeline<'_>, text: &str) -> Vec<usize> {
    timeline.search_changes(text)
}

/// The calls behind a fan-out: several attempts, each in a fork or a git worktree.
pub trait FanOutExt {
    /// The forks of this workspace that are still where they were made, oldest first.
    fn forks(&self) -> Result<Vec<KnownFork>>;

    /// Where the conversation stood at `point`, which must lie between two turns.
    fn conversation_at(&self, point: &str) -> Result<RewindPoint>;

    /// Like [`Workspace::end_command`], with what the command has answered.
    fn end_command_with_reply(&self, turn: RunningTurn, exit: i32, reply: String) -> Result<()>;

    /// What was done in `other`, which is a fork, or a git worktree of this workspace's repository.
    fn attempt_in(&self, other: &Self) -> Result<Attempt>;

    /// Gives `out` the patch that turns the files of this workspace into those of `other`.
    fn write_difference(&self, other: &Self, out: &mut dyn FnMut(PatchLine, &[u8])) -> Result<()>;

    /// Deletes the folder of this fork. It is refused if that has work which no checkpoint holds.
    fn remove_fork(&self) -> Result<()>;
}

impl FanOutExt for Workspace {
    fn forks(&self) -> Result<Vec<KnownFork>> {
        fork::forks_of(&self.repo)
    }

    fn conversation_at(&self, point: &str) -> Result<RewindPoint> {
        self.planning().conversation_at(point)
    }

    fn end_command_with_reply(&self, turn: RunningTurn, exit: i32, reply: String) -> Result<()> {
        let reply = Some(reply).filter(|reply| !reply.is_empty());
        self.recorder().end_command(turn, exit, reply).map(drop)
    }

    fn attempt_in(&self, other: &Self) -> Result<Attempt> {
        fork::attempt(&self.repo, other.recorder())
    }

    fn write_difference(&self, other: &Self, out: &mut dyn FnMut(PatchLine, &[u8])) -> Result<()> {
        fork::write_difference(self.recorder(), other.recorder(), out)
    }

    fn remove_fork(&self) -> Result<()> {
        fork::remove(self.recorder())
    }
}

/// Further calls on a [`Plan`].
pub trait PlanExt {
    /// Why there is no use in applying it, even by force: something should go back, and nothing can.
    fn refusal(&self) -> Option<Error>;

    /// The turns that it takes back, each as `SESSION/TURN`.
    fn turns(&self) -> Vec<String>;

    /// Whether the ids of [`content_ids`] can be read for one of its changes.
    fn can_show(&self, change: &FileChange) -> bool;
}

impl PlanExt for Plan {
    fn refusal(&self) -> Option<Error> {
        self.why_futile()
    }

    fn can_show(&self, change: &FileChange) -> bool {
        self.has_content_of(change)
    }

    fn turns(&self) -> Vec<String> {
        let Effect::TakeBack { spans, .. } = &self.effect else { return Vec::new() };
        spans.iter().map(|span| format!("{}/{}", span.session, span.turn)).collect()
    }
}
