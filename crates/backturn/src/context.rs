//! What a command works with: the options, the terminal, and the workspace once it is needed.

use std::{
    cell::{Cell, OnceCell},
    path::{Path, PathBuf},
};

use backturn_agents::Agent;
use backturn_core::{Environment, RelPath, Workspace, internal::WorkspaceExt};

use crate::{child, cli::Globals, failure::Result, go_back::FrontEnd, ui::Ui};

/// Tells a command that `run` starts which session it is in.
pub const SESSION_VARIABLE: &str = "BACKTURN_SESSION";

pub struct Context<'a> {
    pub ui: &'a Ui,
    pub env: Environment,
    globals: Globals,
    workspace: OnceCell<Workspace>,
    exit_status: Cell<u8>,
}

/// Opens the workspace anew for each request, on any thread.
pub struct Opener {
    env: Environment,
    dir: PathBuf,
    session: Option<String>,
}

impl Opener {
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn open(&self, session: Option<&str>) -> Result<Workspace> {
        in_session(Workspace::open(&self.env, &self.dir)?, session.or(self.session.as_deref()))
    }
}

/// Tells `workspace` which session was named, and which ones this process runs in.
fn in_session(mut workspace: Workspace, named: Option<&str>) -> Result<Workspace> {
    // An agent that `run` started has a session of its own, which is the nearer one.
    for name in Agent::all().map(Agent::session_variable).chain([SESSION_VARIABLE]) {
        if let Ok(session) = std::env::var(name) {
            workspace = workspace.called_from(session);
        }
    }
    Ok(match named {
        Some(id) => workspace.with_session(id)?,
        None => workspace,
    })
}

impl<'a> Context<'a> {
    pub fn new(globals: Globals, ui: &'a Ui) -> Result<Self> {
        let env = Environment::from_process()?;
        ui.show_progress(env.progress());
        Ok(Self { ui, env, globals, workspace: OnceCell::new(), exit_status: Cell::new(0) })
    }

    /// Where relative paths start.
    pub fn dir(&self) -> &Path {
        self.globals.dir.as_deref().unwrap_or(Path::new("."))
    }

    pub fn workspace(&self) -> Result<&Workspace> {
        if let Some(workspace) = self.workspace.get() {
            return Ok(workspace);
        }
        Ok(self.keep(self.open(self.globals.session.as_deref())?))
    }

    /// The workspace for `turn`, whose agent may have left or removed the project's folder.
    pub fn workspace_for_turn(&self, begins_turn: bool) -> Result<&Workspace> {
        // Only the shell still knows the path of a current folder that was removed.
        let current = std::env::current_dir().ok().or(std::env::var_os("PWD").map(PathBuf::from));
        let dir = current.unwrap_or_default().join(self.dir());
        let session = self.named_session();
        let workspace = Workspace::open_for_turn(&self.env, &dir, session, begins_turn)?;
        Ok(self.keep(in_session(workspace, session)?))
    }

    /// Makes `workspace` the one that this command uses, and warns of its settings.
    fn keep(&self, workspace: Workspace) -> &Workspace {
        for warning in workspace.settings().warnings() {
            self.ui.warn(warning);
        }
        self.workspace.get_or_init(|| workspace)
    }

    /// Opens the workspace anew, with `session` in place of the one that the options name.
    pub fn open(&self, session: Option<&str>) -> Result<Workspace> {
        Opener { env: self.env.clone(), dir: self.dir().to_owned(), session: None }.open(session)
    }

    /// An opener for a front end that has the screen or stdout to itself. It draws no progress bar.
    pub fn opener(&self) -> Result<Opener> {
        Ok(Opener {
            env: Environment::from_process()?,
            dir: self.dir().to_owned(),
            session: self.globals.session.clone(),
        })
    }

    pub fn named_session(&self) -> Option<&str> {
        self.globals.session.as_deref()
    }

    /// Where a path that the user typed leads.
    pub fn path(&self, typed: &Path) -> PathBuf {
        self.globals.dir.clone().unwrap_or_default().join(typed)
    }

    /// Turns paths that the user typed into paths from the workspace's root.
    pub fn locate(&self, paths: &[PathBuf]) -> Result<Vec<RelPath>> {
        let workspace = self.workspace()?;
        paths.iter().map(|path| Ok(workspace.locate(path)?)).collect()
    }

    pub fn print_notices(&self, workspace: &Workspace) {
        for notice in FrontEnd::CommandLine.take_notices(workspace) {
            self.ui.warn(notice);
        }
    }

    /// Prints the last notices and starts the upkeep. Call it whether the command succeeded or not.
    pub fn finish(&mut self) {
        if let Some(workspace) = self.workspace.take() {
            self.print_notices(&workspace);
            // The command that `run` ran may have put a link to another folder in its place.
            if !workspace.root().is_symlink() {
                child::start_upkeep(&workspace);
            }
            // The process is about to end, which unmaps the packs sooner than one by one.
            std::mem::forget(workspace);
        }
    }

    /// Sets the exit status of a command that returns no failure.
    pub fn exit_with(&self, status: u8) {
        self.exit_status.set(status);
    }

    pub fn exit_status(&self) -> u8 {
        self.exit_status.get()
    }
}
