//! The table that describes an agent, and the list of all agents.
//!
//! To add an agent, write a module with one [`AgentSpec`] and name it in [`AGENTS`]. The test in
//! `minimal_agent.rs` is a whole agent that only has hooks.

use std::{fmt, path::PathBuf};

use crate::{
    claude, codex, conversation::Conversations, copilot, cursor, gemini, hook::HookSpec,
    install::InstallSpec, launch::Terminal, opencode, pi, process, qwen, summary::Summaries,
    version::Tested,
};

/// With this set to `off`, hooks record nothing. It is set for an agent that writes a summary.
pub const HOOKS_VARIABLE: &str = "BACKTURN_HOOKS";

static AGENTS: &[&AgentSpec] = &[
    &claude::SPEC,
    &codex::SPEC,
    &gemini::SPEC,
    &opencode::SPEC,
    &copilot::SPEC,
    &pi::SPEC,
    &qwen::SPEC,
    &opencode::kilo::SPEC,
    &cursor::SPEC,
];

/// Everything that backturn knows about one agent.
pub(crate) struct AgentSpec {
    /// The agent's name on backturn's command line, which is also the name of its program.
    pub name: &'static str,
    /// What the agent's makers call it.
    pub title: &'static str,
    /// The variable that tells the agent's shell commands which session they belong to.
    pub session_variable: &'static str,
    /// Finds the folder of the user's settings for this agent.
    pub home: fn() -> PathBuf,
    /// `None` for an agent that the tests cannot run.
    pub tested: Option<Tested>,
    pub hooks: HookSpec,
    pub install: InstallSpec,
    pub terminal: Terminal,
    /// Without this part, a rewind takes back only the code.
    pub conversations: Option<&'static dyn Conversations>,
    /// Without this part, a summary needs `summary.command` or `summary.url`.
    pub summaries: Option<&'static dyn Summaries>,
}

/// One of the agents that backturn has hooks for.
#[derive(Clone, Copy)]
pub struct Agent {
    pub(crate) spec: &'static AgentSpec,
}

impl Agent {
    /// All supported agents.
    pub fn all() -> impl Iterator<Item = Self> {
        AGENTS.iter().map(|&spec| Self { spec })
    }

    /// The agent with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|agent| agent.name() == name)
    }

    /// The agent's name on the command line, such as `claude`.
    pub fn name(self) -> &'static str {
        self.spec.name
    }

    /// What the agent's makers call it, such as `Claude Code`.
    pub fn title(self) -> &'static str {
        self.spec.title
    }

    /// The variable that tells the agent's shell commands which session they belong to.
    pub fn session_variable(self) -> &'static str {
        self.spec.session_variable
    }

    /// The agent's program, if it is on the `PATH`.
    pub fn program(self) -> Option<PathBuf> {
        process::find_program(self.name())
    }

    /// Whether the agent's program or its settings folder exists.
    pub fn is_present(self) -> bool {
        self.program().is_some() || self.home().is_dir()
    }

    /// The command that resumes `session`.
    pub fn resume(self, session: &str) -> Vec<String> {
        let mut command = vec![self.name().to_owned()];
        command.extend(self.spec.terminal.resume_arguments(session));
        command
    }

    pub(crate) fn home(self) -> PathBuf {
        (self.spec.home)()
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

/// The folder that `variable` names, or else `default` within the user's home folder.
pub(crate) fn settings_folder(variable: &str, default: &str) -> PathBuf {
    let chosen = std::env::var_os(variable).and_then(|path| std::path::absolute(path).ok());
    chosen.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(default))
}
