//! What only the `backturn` binary needs. This is no part of the stable API.

use std::path::Path;

use backturn_core::{
    Environment, Result, Workspace,
    internal::{HookContext, HookEvent, WorkspaceExt},
};

use crate::{Hook, hook::Event};

/// The binary's own methods of [`Hook`].
pub trait HookExt {
    /// Opens the workspace that the session is recorded in, for the agent whose process has the
    /// id `process`. Relative folders start at `base`.
    fn open_workspace(
        &self,
        env: &Environment,
        base: &Path,
        process: Option<u32>,
    ) -> Result<Workspace>;

    /// A payload from which another process hears the same call.
    fn payload(&self) -> String;
}

impl HookExt for Hook {
    fn open_workspace(
        &self,
        env: &Environment,
        base: &Path,
        process: Option<u32>,
    ) -> Result<Workspace> {
        let event = match &self.event {
            Event::SessionStart(start) => HookEvent::SessionStart(start),
            Event::Prompt(_) => HookEvent::Prompt,
            Event::ToolStart(_) => HookEvent::ToolStart,
            _ => HookEvent::End,
        };
        let context = HookContext {
            agent: self.agent.name(),
            process,
            session: self.session(),
            project_dir: &base.join(self.project_dir.as_deref().unwrap_or(self.dir())),
            dir: &base.join(self.dir()),
            event,
        };
        Workspace::open_for_hook(env, &context)
    }

    fn payload(&self) -> String {
        self.payload.json.to_string()
    }
}
