//! What a command works with: the options, the terminal, and the workspace once it is needed.

use std::{
    cell::{Cell, OnceCell},
    path::{Path, PathBuf},
};

use backturn_agents::Agent;
use backturn_core::{
    Environment, RelPath, Workspace,
    internal::{RecoverExt, WorkspaceExt, root_of_process, root_of_session},
};
use backturn_sys::path::RealPath;

use crate::{
    child,
    cli::Globals,
    failure::{Failure, Result},
    go_back::FrontEnd,
    ui::Ui,
};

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

    /// An opener for the workspace at `dir`, which may be relative to this one's folder.
    pub fn at(&self, dir: &Path) -> Self {
        Self { env: self.env.clone(), dir: self.dir.join(dir), session: self.session.clone() }
    }

    /// An opener for the workspace that an agent records in by now, such as a worktree that it has
    /// entered. The agent is the one with that `process`, or else with that `session`.
    pub fn following(&self, process: Option<u32>, session: Option<&str>) -> Self {
        let of_process = |agent: Agent| root_of_process(&self.env, agent.name(), process?);
        let of_session = |agent: Agent| {
            let inherited = std::env::var(agent.session_variable()).ok();
            root_of_session(&self.env, agent.name(), session.or(inherited.as_deref())?)
        };
        let root = Agent::all().find_map(of_process).or_else(|| Agent::all().find_map(of_session));
        self.at(&root.unwrap_or_default())
    }

    pub fn open(&self, session: Option<&str>) -> Result<Workspace> {
        in_session(Workspace::open(&self.env, &self.dir)?, session.or(self.session.as_deref()))
    }
}

/// The current folder. Only the shell still knows the path of one that was removed.
fn current_folder() -> Option<PathBuf> {
    std::env::current_dir().ok().or_else(|| std::env::var_os("PWD").map(PathBuf::from))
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
        let dir = current_folder().unwrap_or_default().join(self.dir());
        let session = self.named_session();
        let workspace = Workspace::open_for_turn(&self.env, &dir, session, begins_turn)?;
        Ok(self.keep(in_session(workspace, session)?))
    }

    /// The workspace that has the last version of `typed`, and that path's place in it. The
    /// workspace's folder may be gone.
    pub fn workspace_to_recover(&self, typed: &Path) -> Result<(&Workspace, RelPath)> {
        let (workspace, path) = Workspace::open_to_recover(&self.env, &self.absolute_path(typed)?)?;
        Ok((self.keep(in_session(workspace, self.named_session())?), path))
    }

    /// Where a path that the user typed leads, even if the current folder was deleted.
    pub fn absolute_path(&self, typed: &Path) -> Result<PathBuf> {
        let path = current_folder().unwrap_or_default().join(self.dir()).join(typed);
        if path.is_relative() {
            return Err(Failure::usage(
                "the current folder is gone, and the shell does not say where it was",
                "Give the full path, or name a folder with -C DIR.",
            ));
        }
        Ok(path)
    }

    /// How to call backturn so that it acts on `workspace`, which need not be the one around here.
    pub fn program_for(&self, workspace: &Workspace) -> String {
        if Workspace::root_of(&self.env, self.dir()).is_ok_and(|root| root == workspace.root()) {
            return "backturn".to_owned();
        }
        child::command_line(&[Path::new("backturn"), Path::new("-C"), workspace.root()])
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
        let mut dir = self.dir().to_owned();
        if dir.is_relative() && std::env::current_dir().is_err() {
            // The shell's word for where it was only serves to name the workspace in the error.
            match self.absolute_path(Path::new("")) {
                Ok(former) if !former.exists() => dir = former.components().collect(),
                Ok(_) if dir.real_path().is_err() => {
                    return Err(Failure::of_kind(
                        backturn_core::ErrorKind::Io,
                        "the current folder was deleted, and another has its path now",
                        Some("Enter the new one with `cd \"$PWD\"`."),
                    ));
                }
                _ => {}
            }
        }
        Opener { env: self.env.clone(), dir, session: None }.open(session)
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

    /// Turns paths that the user typed into paths from the workspace's root. That of a recorded
    /// file outside the workspace becomes absolute.
    pub fn locate(&self, paths: &[PathBuf]) -> Result<Vec<RelPath>> {
        let workspace = self.workspace()?;
        paths.iter().map(|path| Ok(workspace.locate_recorded(path)?)).collect()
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
