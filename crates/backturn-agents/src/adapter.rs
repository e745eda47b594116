//! What backturn needs to know of an agent.

use std::{
    fmt,
    path::{Path, PathBuf},
    process::Command,
};

use backturn_core::{Conversation, Cut, Forked, Result, RewindPoint};
use tempfile::NamedTempFile;

use crate::{
    claude::Claude,
    codex::Codex,
    gemini::Gemini,
    hook::Event,
    install::{Concern, Own, Piece, Place},
    launch::Terminal,
    opencode::Opencode,
    payload::Payload,
    process,
    reading::Reading,
    summary::{
        Setback,
        provider::{Provider, Route, RouteRequest, RunningSession},
    },
};

/// With this set to `off`, hooks record nothing. An agent that only writes a summary runs so.
pub const HOOKS_VARIABLE: &str = "BACKTURN_HOOKS";

/// A conversation that an agent keeps.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub conversation: &'a Conversation,
    /// The workspace.
    pub dir: &'a Path,
}

pub(crate) trait Adapter: Sync {
    /// Its name on backturn's command line, and its program's.
    fn name(&self) -> &'static str;

    /// What its makers call it.
    fn title(&self) -> &'static str;

    /// The variable that tells its shell commands their session.
    fn session_variable(&self) -> &'static str;

    /// The folder of its user's settings.
    fn home(&self) -> PathBuf;

    /// What registers the hook, the `/backturn` command and the MCP server, for the user or for
    /// one project.
    fn pieces(&self, place: &Place, own: &Own) -> Vec<Piece>;

    /// How it is started on a terminal.
    fn terminal(&self) -> &'static Terminal;

    /// What keeps registered hooks from running in `dir`.
    fn concerns(&self, place: &Place, dir: &Path) -> Vec<Concern>;

    /// What the user must still do after registering.
    fn last_step(&self, _place: &Place) -> Option<&'static str> {
        None
    }

    /// Records the user's trust in the hooks, if the agent asks for it. Returns whether it does.
    fn trust(&self, _dir: &Path) -> Result<bool> {
        Ok(false)
    }

    /// What a hook's payload means; `None` if nothing needs recording.
    fn hear(&self, payload: &Payload) -> Option<Event>;

    /// The folder that the session works in.
    fn dir(&self, payload: &Payload) -> PathBuf {
        payload.cwd()
    }

    /// The folder that the agent was started in, if it says. That may be gone by now.
    fn project_dir(&self, _payload: &Payload) -> Option<PathBuf> {
        None
    }

    /// Gives `reading` the conversation's messages, and the place of its prompt.
    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()>;

    /// Makes a new session of `cut`. A reading has found the prompt in `source`.
    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked>;

    /// Removes what [`Self::fork`] made, but for the staged file.
    fn discard(&self, _source: Source<'_>, _forked: &Forked) {}

    /// The arguments that resume a session.
    fn resume(&self, session: &str) -> [String; 2];

    /// What chooses the provider of a session. This is called in a hook, which has the agent's
    /// environment.
    fn provider(&self, session: &RunningSession<'_>) -> Provider;

    /// The provider that is part of this name of a model, if the agent's names have one.
    fn provider_in_model_name<'a>(&self, _model: &'a str) -> Option<&'a str> {
        None
    }

    /// How to reach that provider from this process, or why that is not certain.
    fn route(&self, request: &RouteRequest<'_>) -> Result<Route, String>;

    /// Makes `command` answer what it reads on stdin, without tools and with the settings of
    /// `route`. It runs in an empty folder. A file that is returned must outlive the command.
    fn ask(
        &self,
        command: &mut Command,
        scratch: &Path,
        route: &Route,
    ) -> std::io::Result<Option<NamedTempFile>>;

    /// The answer in that command's output.
    fn answer(&self, output: &str) -> Result<String, Setback> {
        Ok(output.to_owned())
    }
}

/// One of the agents that backturn has hooks for.
#[derive(Clone, Copy)]
pub struct Agent(pub(crate) &'static dyn Adapter);

impl Agent {
    /// All of them.
    pub fn all() -> impl Iterator<Item = Self> {
        [Self(&Claude), Self(&Codex), Self(&Gemini), Self(&Opencode)].into_iter()
    }

    /// The one with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|agent| agent.name() == name)
    }

    /// Its name on the command line, such as `claude`.
    pub fn name(self) -> &'static str {
        self.0.name()
    }

    /// What its makers call it, such as `Claude Code`.
    pub fn title(self) -> &'static str {
        self.0.title()
    }

    /// The variable that tells its shell commands their session.
    pub fn session_variable(self) -> &'static str {
        self.0.session_variable()
    }

    /// Its program, if that is on the `PATH`.
    pub fn program(self) -> Option<PathBuf> {
        process::find_program(self.name())
    }

    /// Whether its program or its settings are there.
    pub fn is_present(self) -> bool {
        self.program().is_some() || self.0.home().is_dir()
    }

    /// The command that resumes `session`.
    pub fn resume(self, session: &str) -> Vec<String> {
        [self.name().to_owned()].into_iter().chain(self.0.resume(session)).collect()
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

/// The folder that `variable` names, or else `usual` in the home folder.
pub(crate) fn folder(variable: &str, usual: &str) -> PathBuf {
    let chosen = std::env::var_os(variable).and_then(|path| std::path::absolute(path).ok());
    chosen.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(usual))
}
