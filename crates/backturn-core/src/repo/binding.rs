//! Keeping a session in the workspace that it began in.
//!
//! Each hook and each `backturn turn` is a new process, which knows only the folder that the agent
//! is in by then. That may be the project's parent, another project, or gone. So the session's
//! folder is noted in the data folder, and looked up from there.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use backturn_sys::{self as sys, path::RealPath, process::Process};
use serde::{Deserialize, Serialize};

use super::Notice;
use super::{
    Repo,
    folder::Folder,
    follow::{Sighting, resolve_existing_part},
    locate,
    registry::Registry,
};
use crate::{
    base::{environment::Environment, error::Result, id::Id, path::RelPath},
    git::Repository,
    history::{Ledger, Link},
};

const BINDINGS_DIR: &str = "sessions";
/// A binding whose agent is gone is deleted this long after it last changed.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// What an agent's hook says about its session and its folders.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)] // It is internal, and its names say enough.
pub struct HookContext<'a> {
    pub agent: &'a str,
    pub process: Option<u32>,
    pub session: &'a str,
    /// The folder that the agent was started in, or else `dir`.
    pub project_dir: &'a Path,
    /// The folder that the agent works in now.
    pub dir: &'a Path,
    pub event: HookEvent<'a>,
}

/// An agent has started or resumed a conversation.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SessionStart {
    /// How it follows from another, if it does.
    pub link: Option<Link>,
    /// That other session. If not given, it is the one that the same process has just left.
    pub parent: Option<String>,
}

/// The kinds of hook event that choose their workspace differently.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)] // It is internal, and its names say enough.
pub enum HookEvent<'a> {
    SessionStart(&'a SessionStart),
    Prompt,
    ToolStart,
    /// A tool, a turn or the session ends, or a tool waits.
    End,
}

/// Where a session is recorded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Binding {
    /// The absolute path of the workspace when the session began.
    first_path: RelPath,
    home: Sighting,
    /// The git worktree that the session's last event was recorded in, in place of `home`.
    worktree: Option<Sighting>,
    process: Option<Process>,
}

impl Binding {
    fn new(home: Sighting, process: Option<Process>) -> Self {
        let first_path = RelPath::from_path(home.path());
        Self { first_path, home, worktree: None, process }
    }

    fn first_path(&self) -> &Path {
        self.first_path.as_ref()
    }

    /// The folder that the session's last event was recorded in.
    fn current_root(self) -> Option<PathBuf> {
        let root = self.worktree.unwrap_or(self.home).path().to_owned();
        root.is_dir().then_some(root)
    }

    /// Brings `home` up to date. Returns whether its folder exists.
    fn follow_home(&mut self, env: &Environment, dir: &Path, begins_work: bool) -> bool {
        let found = self.home.follow(env, dir);
        let mut exists = found.is_some();
        if let Some(found) = found {
            self.home = found;
        }
        // After `mv app app.old; mkdir app` the history goes with the old folder, and the turn
        // that was under way ends there. The next turn or step is recorded in the new folder.
        if begins_work
            && self.home.path() != self.first_path()
            && !resolve_existing_part(dir).is_some_and(|dir| dir.starts_with(self.home.path()))
            && let Some(successor) = Folder::exactly_at(self.first_path())
        {
            self.home = Sighting::of(successor);
            exists = true;
        }
        exists
    }
}

/// The file that holds one binding.
struct BindingFile(PathBuf);

impl BindingFile {
    fn new(env: &Environment, key: &[&str]) -> Self {
        let digest = Id::digest(key.join("\0").as_bytes()).unwrap_or(Id::NULL);
        Self(env.data_dir.join(BINDINGS_DIR).join(digest.to_string()))
    }

    fn of_session(env: &Environment, agent: &str, session: &str) -> Self {
        Self::new(env, &["session", agent, session])
    }

    /// Holds the binding of the process's latest session.
    fn of_process(env: &Environment, agent: &str, process: u32) -> Self {
        Self::new(env, &["process", agent, &process.to_string()])
    }

    fn read(&self) -> Option<Binding> {
        serde_json::from_slice(&fs::read(&self.0).ok()?).ok()
    }

    /// A full disk must not cost the event its record, so a failure is passed over. The next
    /// event tries again.
    fn write(&self, binding: &Binding) {
        let temporary = self.0.with_extension(std::process::id().to_string());
        let write = || -> io::Result<()> {
            self.0.parent().map_or(Ok(()), sys::fs::create_private_dir)?;
            let mut file = sys::fs::private_file().truncate(true).open(&temporary)?;
            file.write_all(&serde_json::to_vec(binding)?)?;
            sys::fs::replace(&temporary, &self.0)
        };
        if write().is_err() {
            let _ = fs::remove_file(&temporary);
        }
    }
}

/// The folder in which the hooks of `agent` last recorded `session`, if it still exists.
pub fn root_of_session(env: &Environment, agent: &str, session: &str) -> Option<PathBuf> {
    BindingFile::of_session(env, agent, session).read()?.current_root()
}

/// Like [`root_of_session`], for the latest session of a running process of `agent`.
pub fn root_of_process(env: &Environment, agent: &str, process: u32) -> Option<PathBuf> {
    let binding = BindingFile::of_process(env, agent, process).read()?;
    // Process ids are reused.
    (binding.process == Some(Process::new(process))).then(|| binding.current_root())?
}

/// Deletes the bindings of sessions that ended long ago.
pub(crate) fn expire_bindings(env: &Environment) {
    for entry in fs::read_dir(env.data_dir.join(BINDINGS_DIR)).into_iter().flatten().flatten() {
        let modified = entry.metadata().and_then(|found| found.modified());
        if !modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            continue;
        }
        let process = BindingFile(entry.path()).read().and_then(|binding| binding.process);
        if process.is_none_or(Process::is_gone) {
            let _ = fs::remove_file(entry.path()); // The next prune tries again.
        }
    }
}

impl HookContext<'_> {
    /// Whether `binding` still holds. The user may resume a session in any folder.
    fn continues(&self, binding: &Binding) -> bool {
        let process = self.process.map(Process::new);
        let is_same_process = process.is_some() && process == binding.process;
        match self.event {
            HookEvent::SessionStart(start) => is_same_process || start.link.is_some(),
            HookEvent::Prompt => is_same_process || !binding.process.is_some_and(Process::is_gone),
            HookEvent::ToolStart | HookEvent::End => true,
        }
    }

    /// The binding of the session that the same process has cleared or forked to make this one.
    fn inherited(&self, env: &Environment) -> Option<Binding> {
        let HookEvent::SessionStart(start) = self.event else { return None };
        let process = self.process?;
        let binding = match &start.parent {
            Some(parent) => BindingFile::of_session(env, self.agent, parent).read()?,
            None => BindingFile::of_process(env, self.agent, process).read()?,
        };
        // Process ids are reused, so something else must tie the two sessions together.
        let is_related = start.parent.is_some()
            || start.link == Some(Link::Cleared)
            || (!self.project_dir.exists() && self.project_dir.starts_with(binding.first_path()));
        (is_related && binding.process == Some(Process::new(process))).then_some(binding)
    }
}

/// The linked git worktree that holds `dir`, if it belongs to the project at `home`.
fn worktree_of_project(env: &Environment, home: &Path, dir: &Path) -> Option<Sighting> {
    let dir = dir.real_path().ok().filter(|dir| dir != home)?;
    let worktree =
        dir.ancestors().filter_map(Repository::at).find(Repository::is_linked_worktree)?;
    let root = &worktree.work_tree;
    if home.starts_with(root) || locate::objection(env, root).is_some() {
        return None;
    }
    let repository = worktree.common_dir.real_path().ok()?;
    let own_repository = Repository::at(home).and_then(|own| own.common_dir.real_path().ok());
    let belongs = root.starts_with(home)
        || repository.starts_with(home)
        || own_repository == Some(repository);
    if belongs { Sighting::at(root).ok() } else { None }
}

impl Repo {
    /// Opens the workspace in which an agent's session is recorded. That is the one it began in,
    /// or a git worktree of that one, even if its folder is gone.
    pub(crate) fn open_for_hook(env: &Environment, hook: &HookContext<'_>) -> Result<Self> {
        let file = BindingFile::of_session(env, hook.agent, hook.session);
        let stored = file.read();
        let known = stored.clone().filter(|binding| hook.continues(binding));
        let mut binding = match known.or_else(|| hook.inherited(env)) {
            Some(binding) => binding,
            None => Binding::new(Sighting::of(Self::folder_of(env, hook.project_dir)?), None),
        };
        binding.process = hook.process.map(Process::new);

        let is_end = matches!(hook.event, HookEvent::End);
        let home_exists = binding.follow_home(env, hook.dir, !is_end);
        let last_worktree = binding.worktree.take();
        binding.worktree = worktree_of_project(env, binding.home.path(), hook.dir);
        if stored.as_ref() != Some(&binding)
            && locate::objection(env, binding.home.path()).is_none()
        {
            file.write(&binding);
            if let Some(process) = hook.process {
                BindingFile::of_process(env, hook.agent, process).write(&binding);
            }
        }

        let removed_worktree = last_worktree.filter(|last| is_end && !last.path().exists());
        let workspace = match (binding.worktree, removed_worktree) {
            (Some(worktree), _) => Self::open_exactly(env, worktree.folder, hook.dir)?,
            (None, Some(removed)) => Self::open_missing(env, &removed)?,
            (None, None) if home_exists => Self::open_exactly(env, binding.home.folder, hook.dir)?,
            (None, None) => Self::open_missing(env, &binding.home)?,
        };
        if let Some(stored) = stored {
            workspace.warn_if_moved_from(&stored.home.folder);
        }
        if matches!(hook.event, HookEvent::Prompt) {
            workspace.warn_if_removed();
            workspace.warn_if_started_outside();
        }
        Ok(workspace)
    }

    /// Opens the workspace for a program that reports its own turns from `dir`, which may be gone.
    ///
    /// Such programs choose their sessions' names, and may use one name in many projects. So `dir`
    /// decides, unless its workspace lacks the session and is either further up than the session's
    /// or asked to continue a turn.
    pub(crate) fn open_for_turn(
        env: &Environment,
        dir: &Path,
        session: Option<&str>,
        begins_turn: bool,
    ) -> Result<Self> {
        let file = BindingFile::new(env, &["turn", session.unwrap_or_default()]);
        let stored = file.read();
        let here = Self::open_around(env, dir)?;

        if let Some(mut binding) = stored.clone()
            && binding.home.path() != here.root()
            && !here.has_session(session)
        {
            // `dir` belongs to a workspace around the session's, as after `cd ..`.
            let widens = binding.home.path().starts_with(here.root());
            let stays = match session {
                Some(_) => widens || !begins_turn,
                None => widens && !begins_turn,
            };
            if stays {
                let workspace = if binding.follow_home(env, dir, false) {
                    Self::open_exactly(env, binding.home.folder, dir)
                } else {
                    Self::open_missing(env, &binding.home)
                }?;
                workspace.warn_if_started_outside();
                return Ok(workspace);
            }
        }

        let home = Sighting { folder: here.folder.clone(), device: here.device };
        let binding = Binding::new(home, None);
        if begins_turn && stored.as_ref() != Some(&binding) && here.require_allowed().is_ok() {
            file.write(&binding);
        }
        Ok(here)
    }

    /// Like [`Self::open`]. If `dir` is gone, it is the known workspace that `dir` was in.
    fn open_around(env: &Environment, dir: &Path) -> Result<Self> {
        let Some(gone) = resolve_existing_part(dir).filter(|dir| !dir.exists()) else {
            return Self::open(env, dir);
        };
        let Some(folder) = gone.ancestors().find_map(|above| Registry(env).last_at(above)) else {
            return Self::open(env, dir);
        };
        let last_seen = Sighting { folder, device: None };
        match last_seen.follow(env, &gone) {
            Some(now) => Self::open_exactly(env, now.folder, &gone),
            None => Self::open_missing(env, &last_seen),
        }
    }

    /// Whether the history has the session `name`, or without a name any session.
    fn has_session(&self, name: Option<&str>) -> bool {
        let ledger = self.store_if_open().and_then(|store| Ledger::load(store).ok());
        ledger.is_some_and(|ledger| name.is_none_or(|name| ledger.sessions.contains(name)))
    }

    fn warn_if_started_outside(&self) {
        if !self.start.starts_with(self.root()) {
            self.notify(Notice::WorkingOutside {
                root: self.root().to_owned(),
                dir: self.start.clone(),
            });
        }
    }
}
