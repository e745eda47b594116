//! What only backturn's own binary needs.
//!
//! Nothing here is part of the stable API. It may change or go in any release.

use std::path::Path;

use crate::{
    Environment, Error, Plan, Result, Workspace,
    history::Effect,
    repo::{Notice, Repo},
};
pub use crate::{
    diff::summarize_losses,
    repo::{HookContext, HookEvent},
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

    /// Whether the folder was gone when the workspace was opened.
    fn is_missing(&self) -> bool;

    /// Says that the calls come from a person who watches the sessions, and from none of those.
    /// Any running tool is then a reason to refuse a change, whichever session is named.
    #[allow(clippy::wrong_self_convention)] // It is one of the builder's steps.
    fn as_bystander(self) -> Self;

    /// The id of the process that [`Workspace::for_agent`] named.
    fn agent_process_id(&self) -> Option<u32>;

    /// The notices about this value's own calls, without those that wait in the store for a person.
    fn take_own_notices(&self) -> Vec<String>;

    /// The notices that wait in the store for a person. They go on waiting.
    fn unseen_notices(&self) -> Vec<String>;

    /// Keeps a notice in the store until some process calls [`Workspace::take_notices`].
    fn keep_notice(&self, text: String);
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

    fn is_missing(&self) -> bool {
        self.repo.is_missing()
    }

    fn as_bystander(mut self) -> Self {
        self.caller.is_bystander = true;
        self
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

    fn keep_notice(&self, text: String) {
        self.repo.notify(Notice::Undelivered(text));
    }
}

/// Further calls on a [`Plan`].
pub trait PlanExt {
    /// Why there is no use in applying it, even by force: something should go back, and nothing can.
    fn refusal(&self) -> Option<Error>;

    /// The turns that it takes back, each as `SESSION/TURN`.
    fn turns(&self) -> Vec<String>;
}

impl PlanExt for Plan {
    fn refusal(&self) -> Option<Error> {
        self.why_futile()
    }

    fn turns(&self) -> Vec<String> {
        let Effect::TakeBack { spans, .. } = &self.effect else { return Vec::new() };
        spans.iter().map(|span| format!("{}/{}", span.session, span.turn)).collect()
    }
}
