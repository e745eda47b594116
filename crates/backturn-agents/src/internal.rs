//! What only the `backturn` binary needs. This is no part of the stable API.

use std::path::Path;

use backturn_core::{
    Environment, Result, Workspace,
    internal::{HookContext, HookEvent, WorkspaceExt},
};

pub use crate::install::program::{keep_program, refresh_program};
use crate::{Agent, Hook, Place, copilot, hook::Event};

/// The agent whose hook is running, if the hook's command has this name. Copilot CLI also runs the
/// hooks that a project has for Claude Code, and sets its variable only for hooks.
pub fn hook_agent(name: &str) -> Option<Agent> {
    let is_copilot = name == copilot::SPEC.name
        || (name == "claude" && std::env::var_os("COPILOT_PROJECT_DIR").is_some());
    if is_copilot { Some(Agent { spec: &copilot::SPEC }) } else { Agent::named(name) }
}

/// Whether `install` has registered hooks that `agent` runs in the workspace `root`. The plugin's
/// hooks then record nothing.
pub fn has_installed_hooks(agent: Agent, root: &Path) -> bool {
    let project = Place::Project(root.to_owned());
    if agent.name() == copilot::SPEC.name {
        return Agent { spec: &crate::claude::SPEC }.has_hooks_at(&project);
    }
    agent.has_hooks_at(&Place::User) || agent.has_hooks_at(&project)
}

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
