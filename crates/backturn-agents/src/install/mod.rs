//! Registering with an agent and leaving it again, each as a plan of edits to the agent's files.

mod files;
mod fragment;
mod health;
mod invocation;
pub(crate) mod program;
mod settings;

use std::path::{Path, PathBuf};

use backturn_core::{Environment, Error, ErrorKind, Result};

use self::files::Receipt;
pub use self::{
    files::FileEdit,
    fragment::Purpose,
    health::{Concern, Health, obstacles},
};
pub(crate) use self::{
    fragment::{Fragment, TimeoutUnit},
    health::switched_off,
    invocation::{Invocation, WindowsShell, is_backturn_handler, is_backturn_hook},
    settings::{is_lenient_json, parse_settings, read_settings},
};
use crate::{
    Agent,
    command_line::Argument,
    version::{Release, Version},
};

/// What an agent shows beside `/backturn` in its list of commands.
pub(crate) const COMMAND_DESCRIPTION: &str = "backturn: log, diff, undo, redo, label, rewind";

/// How backturn is registered with one agent.
pub(crate) struct InstallSpec {
    /// What registers the hooks, the `/backturn` command and the MCP server. Fragments of the same
    /// file must be next to each other.
    pub fragments: fn(&Place, &Invocation) -> Vec<Fragment>,
    /// What keeps registered hooks from running in a folder.
    pub concerns: fn(&Place, &Path) -> Vec<Concern>,
    /// Those concerns that the agent's settings and its command line show. They are quick to find,
    /// so `install` and `start` name them too.
    pub obstacles: fn(&Path, &[Argument<'_>]) -> Vec<Concern>,
    /// What the user must still do after registering.
    pub last_step: fn(&Place) -> Option<&'static str>,
    /// Records the user's trust in the hooks of a folder, if the agent asks for that.
    pub trust: Option<fn(&Path) -> Result<()>>,
    pub windows_shell: WindowsShell,
}

impl InstallSpec {
    /// For an agent that runs hooks as soon as they are registered.
    pub(crate) const fn new(fragments: fn(&Place, &Invocation) -> Vec<Fragment>) -> Self {
        Self {
            fragments,
            concerns: |_, _| Vec::new(),
            obstacles: |_, _| Vec::new(),
            last_step: |_| None,
            trust: None,
            windows_shell: WindowsShell::Any,
        }
    }
}

/// For whom hooks are registered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// All of the user's projects.
    User,
    /// The project in this folder.
    Project(PathBuf),
}

/// Edits to one agent's files that have not been made yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setup {
    /// The agent.
    pub agent: Agent,
    /// The files that change. There are none if all is as it should be.
    pub edits: Vec<FileEdit>,
    /// What the user must still do afterwards.
    pub last_step: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Action {
    Install,
    Uninstall,
}

impl Release {
    /// Like [`Agent::plan_install`], for a version that is known already.
    pub fn plan_install(self, env: &Environment, place: &Place) -> Result<Setup> {
        let agent = self.agent;
        if let Some(harm) = self.harm() {
            let hint = format!("Nothing was changed. Update {}, and try again.", agent.title());
            return Err(Error::new(ErrorKind::Refused, harm).with_hint(hint));
        }
        let edits = agent.edits(env, place, Action::Install, self.version)?;
        Ok(Setup { agent, edits, last_step: (agent.spec.install.last_step)(place) })
    }
}

impl Agent {
    /// Plans to register backturn's hooks. It asks the agent's program for its version, and
    /// registers only the events that this version knows.
    pub fn plan_install(self, env: &Environment, place: &Place) -> Result<Setup> {
        Release::of(self).plan_install(env, place)
    }

    /// Plans to remove backturn's hooks.
    pub fn plan_uninstall(self, env: &Environment, place: &Place) -> Result<Setup> {
        let edits = self.edits(env, place, Action::Uninstall, None)?;
        Ok(Setup { agent: self, edits, last_step: None })
    }

    /// Whether the hooks are registered for the user, or for the workspace `root`.
    pub fn is_installed(self, env: &Environment, root: &Path) -> bool {
        [Place::User, Place::Project(root.to_owned())].iter().any(|place| {
            self.edits(env, place, Action::Uninstall, None).is_ok_and(|edits| !edits.is_empty())
        })
    }

    /// Whether the first of the agent's files, which has the hooks, holds backturn's. A hook asks
    /// this, and the other files may be large.
    pub(crate) fn has_hooks_at(self, place: &Place) -> bool {
        let Ok(invocation) = Invocation::new(self) else { return false };
        let fragments = (self.spec.install.fragments)(place, &invocation);
        fragments.first().is_some_and(|hooks| {
            let text = files::read(&hooks.path).ok().flatten();
            hooks.edit(text.as_deref(), false).is_ok_and(|without| without != text)
        })
    }

    /// Records the user's trust in the hooks, in place of the agent's own review. Returns false if
    /// the agent has no such review.
    pub fn trust(self, dir: &Path) -> Result<bool> {
        let Some(trust) = self.spec.install.trust else {
            return Ok(false);
        };
        trust(dir)?;
        Ok(true)
    }

    fn edits(
        self,
        env: &Environment,
        place: &Place,
        action: Action,
        version: Option<Version>,
    ) -> Result<Vec<FileEdit>> {
        let invocation = Invocation { version, ..Invocation::new(self)? };
        let fragments = (self.spec.install.fragments)(place, &invocation);
        let mut backups = Vec::new();
        let mut edits = Vec::new();
        for fragments in fragments.chunk_by(|a, b| a.path == b.path) {
            let path = &fragments[0].path;
            let before = files::read(path)?;
            let mut after = edited(fragments, &before, action)?;
            if before == after {
                continue;
            }
            // The receipt of a file in which only trust is removed belongs to another registration.
            let only_trust = fragments[0].purposes == [Purpose::Trust];
            let receipt = Receipt::load(env, path).filter(|_| !only_trust);
            let changed_by_user =
                receipt.as_ref().is_some_and(|receipt| receipt.installed != before);
            if changed_by_user
                && fragments[0].is_whole_file()
                && let Some(text) = &before
            {
                backups.push(FileEdit::backup(env, path, text));
            }
            // If no one else has touched the file, uninstalling brings it back byte for byte.
            let original = match &receipt {
                Some(receipt) if !changed_by_user => receipt.original.clone(),
                _ => edited(fragments, &before, Action::Uninstall)?,
            };
            if action == Action::Uninstall {
                after.clone_from(&original);
            }
            let folders = receipt.map(|receipt| receipt.folders).unwrap_or_default();
            let receipt = Receipt { original, installed: after.clone(), folders };
            let purposes = purposes_of_changes(fragments, &before, action)?;
            let edit = FileEdit::new(env, path.clone(), before, after, receipt, action);
            edits.push(edit.with_purposes(purposes));
        }
        if action == Action::Uninstall {
            // The first file's receipt lists the folders that the others are in, so it goes last.
            edits.reverse();
        }
        backups.append(&mut edits);
        Ok(backups)
    }
}

/// A file's text once all its `fragments` are added or removed. `None` stands for no file.
fn edited(fragments: &[Fragment], text: &Option<String>, action: Action) -> Result<Option<String>> {
    let mut text = text.clone();
    for fragment in fragments {
        text = fragment.edit(text.as_deref(), action == Action::Install)?;
    }
    Ok(text)
}

/// What those of `fragments` are for that change the file's `text`.
fn purposes_of_changes(
    fragments: &[Fragment],
    text: &Option<String>,
    action: Action,
) -> Result<Vec<Purpose>> {
    let mut purposes = Vec::new();
    for fragment in fragments {
        if fragment.edit(text.as_deref(), action == Action::Install)? != *text {
            purposes.extend(fragment.purposes);
        }
    }
    Ok(purposes)
}
