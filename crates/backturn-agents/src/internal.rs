//! What only the `backturn` binary needs. This is no part of the stable API.

use std::{io::Read, path::Path};

use backturn_core::{
    Environment, Result, Workspace,
    internal::{HookContext, HookEvent, WorkspaceExt},
};

use crate::{Agent, FileEdit, Hook, Place, claude, copilot, cursor, hook::Event};
pub use crate::{
    install::{
        Purpose, obstacles,
        program::{keep_program, path_for_agents, refresh_program},
    },
    launch::{Input, PlanMode, TerminalExt, safe_to_paste},
    relocation::CopyableConversation,
    version::{Release, Version},
};

/// Whether `install` has registered hooks that `agent` runs in the workspace `root`. The plugin's
/// hooks then record nothing.
pub fn has_installed_hooks(agent: Agent, root: &Path) -> bool {
    let project = Place::Project(root.to_owned());
    agent.has_hooks_at(&Place::User)
        || agent.has_hooks_at(&project)
        || (runs_claude_hooks(agent) && Agent { spec: &claude::SPEC }.has_hooks_at(&project))
}

/// Whether `agent` runs Claude Code's hooks beside its own.
fn runs_claude_hooks(agent: Agent) -> bool {
    [copilot::SPEC.name, cursor::SPEC.name].contains(&agent.name())
}

/// Like [`Agent::hear`], for a hook that is registered with `agent` and that another agent may
/// have run. The payload tells which agent that is.
pub fn hear_any_host(agent: Agent, input: impl Read) -> Result<Option<Hook>> {
    let payload = agent.read_payload(input)?;
    let host = (agent.spec.hooks.quirks.host)(&payload).map_or(agent, |spec| Agent { spec });
    host.understand(payload)
}

/// Whether `agent` may take the user's variables out of the environment of what it starts.
pub fn strips_variables(agent: Agent) -> bool {
    agent.spec.hooks.quirks.strips_variables
}

/// What an edit adds to its file or takes from it.
pub fn purposes(edit: &FileEdit) -> &[Purpose] {
    &edit.purposes
}

/// The binary's own methods of [`Hook`].
pub trait HookExt {
    /// The agent that runs the hook.
    fn agent(&self) -> Agent;

    /// Opens the workspace that the session is recorded in, for the agent whose process has the
    /// id `process`. Relative folders start at `base`.
    fn open_workspace(
        &self,
        env: &Environment,
        base: &Path,
        process: Option<u32>,
    ) -> Result<Workspace>;

    /// What tells this prompt from any other of its session, if the agent may run several of
    /// backturn's hooks for it.
    fn key_of_shared_prompt(&self) -> Option<&str>;

    /// A payload from which another process hears the same call.
    fn payload(&self) -> String;
}

impl HookExt for Hook {
    fn agent(&self) -> Agent {
        self.agent
    }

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
            process: process.filter(|_| (self.agent.spec.hooks.quirks.is_parent)(&self.payload)),
            session: self.session(),
            project_dir: &base.join(self.project_dir.as_deref().unwrap_or(self.dir())),
            dir: &base.join(self.dir()),
            event,
        };
        Workspace::open_for_hook(env, &context)
    }

    fn key_of_shared_prompt(&self) -> Option<&str> {
        match &self.event {
            Event::Prompt(start) if runs_claude_hooks(self.agent) => start.key.as_deref(),
            _ => None,
        }
    }

    fn payload(&self) -> String {
        self.payload.json.to_string()
    }
}
