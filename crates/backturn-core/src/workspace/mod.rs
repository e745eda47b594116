//! The library's front door. [`Workspace`] only holds a repository and its caller, and passes each
//! call on to the layer that does the work.

mod branch_out;
mod daemon;
mod go_back;
mod query;
mod record;
mod recover;
mod upkeep;

use std::path::{Path, PathBuf};

use backturn_sys::process::Process;

use crate::{
    apply,
    base::{
        environment::Environment,
        error::{Error, ErrorKind, Result},
        path::RelPath,
        time::now_us,
    },
    bisect,
    repo::{self, Caller, HookCall, Repo},
    settings::Settings,
};

/// A folder and its history. Any number of processes may use one workspace at once.
#[derive(Debug)]
pub struct Workspace {
    pub(crate) repo: Repo,
    pub(crate) caller: Caller,
}

impl Workspace {
    /// Opens the workspace that `dir` belongs to. Its store is made by the first checkpoint.
    pub fn open(env: &Environment, dir: impl AsRef<Path>) -> Result<Self> {
        Self::around(Repo::open(env, dir.as_ref())?)
    }

    /// Puts crash recovery under `repo`, and returns from a bisect in place that was killed.
    pub(crate) fn around(repo: Repo) -> Result<Self> {
        let workspace =
            Self { repo: repo.recovering_with(apply::recover), caller: Caller::default() };
        log::debug!(
            "opened {}, with the store {:?}",
            workspace.root().display(),
            workspace.store_path()
        );
        if workspace.store_path().is_some() && !workspace.repo.is_missing() {
            bisect::put_back_after_crash(workspace.planning())?;
        }
        Ok(workspace)
    }

    /// The root of the workspace that `dir` belongs to. This reads no settings and no store.
    pub fn root_of(env: &Environment, dir: impl AsRef<Path>) -> Result<PathBuf> {
        repo::find_root(env, dir.as_ref())
    }

    /// Makes calls use the session `id`, which the first checkpoint in it creates. Without this,
    /// they use the caller's session, or else the one that was used last.
    pub fn with_session(mut self, id: impl Into<String>) -> Result<Self> {
        let id = id.into();
        if id.is_empty() {
            return Err(Error::new(ErrorKind::BadInput, "a session's id cannot be empty")
                .with_hint("Give it any other text, or leave it out to use the newest session."));
        }
        self.caller.named_session = Some(id);
        Ok(self)
    }

    /// Says that this process runs inside the session `id`, if there is one of that name. That
    /// session becomes the default, and its running tool is no reason to refuse a change.
    pub fn called_from(mut self, id: impl Into<String>) -> Self {
        self.caller.enclosing_sessions.push(id.into());
        self
    }

    /// Says that the calls come from a hook of the agent `name`, whose process has the id
    /// `process`. They are then recorded in the order in which the hooks were called, a missing
    /// start is made up for, and a turn ends once that process is gone.
    pub fn for_agent(mut self, name: &str, process: Option<u32>) -> Self {
        let process = process.map(Process::new);
        self.caller.hook = Some(HookCall { agent: name.to_owned(), process, arrived: now_us() });
        self
    }

    /// The folder.
    pub fn root(&self) -> &Path {
        self.repo.root()
    }

    /// The store's git repository, once there is one.
    pub fn store_path(&self) -> Option<&Path> {
        self.repo.store_path()
    }

    /// The environment that it was opened in.
    pub fn environment(&self) -> &Environment {
        &self.repo.env
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.repo.settings
    }

    /// Fails for a folder that cannot be a workspace, such as the home folder.
    pub fn require_allowed(&self) -> Result<()> {
        self.repo.require_allowed()
    }

    /// The place in the workspace of `path`, which need not exist. A relative path starts at the
    /// folder that the workspace was opened from. A symlink at its end is not followed.
    pub fn locate(&self, path: impl AsRef<Path>) -> Result<RelPath> {
        self.repo.locate(path)
    }

    /// What the user should be told, such as that an interrupted restore was rolled back. Each
    /// notice is given once, so call this only where a person will see the result.
    pub fn take_notices(&self) -> Vec<String> {
        [self.repo.take_unseen_notices(), self.repo.take_own_notices()].concat()
    }
}
