//! Whether an agent's hooks are in place, and what would keep them from running.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use backturn_core::{Environment, Result};

use super::{Action, Place, program, read_settings};
use crate::{Agent, version::Release};

/// Something that keeps hooks from working.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Concern {
    /// What is wrong.
    pub problem: String,
    /// How to mend it.
    pub remedy: String,
    /// Whether the problem is that the agent does not trust the hooks.
    pub is_about_trust: bool,
}

impl Concern {
    pub(crate) fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: remedy.into(), is_about_trust: false }
    }

    pub(crate) fn trust(problem: impl Into<String>, remedy: &str) -> Self {
        Self { is_about_trust: true, ..Self::new(problem, remedy) }
    }
}

/// The state of one agent's hooks.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Health {
    /// The files that register the hooks. There are none if the hooks are not installed.
    pub files: Vec<PathBuf>,
    /// What is wrong.
    pub concerns: Vec<Concern>,
}

impl Agent {
    /// Looks at the hooks that would run in the workspace `root`.
    pub fn health(self, env: &Environment, root: &Path) -> Health {
        Release::of(self).health(env, root)
    }
}

/// What its settings show will keep `agent` from recording in `dir`, if it gets `arguments`.
pub fn obstacles(agent: Agent, dir: &Path, arguments: &[OsString]) -> Vec<Concern> {
    (agent.spec.install.obstacles)(dir, &agent.spec.terminal.syntax.parse(arguments))
}

impl Release {
    /// Like [`Agent::health`], for a version that is known already.
    pub fn health(self, env: &Environment, root: &Path) -> Health {
        let mut health = Health::default();
        let mut places = vec![Place::User];
        // In the home folder, a project's files are the user's.
        if std::env::home_dir().is_none_or(|home| home != root) {
            places.push(Place::Project(root.to_owned()));
        }
        for place in places {
            match self.health_at(env, &place, root) {
                Ok(found) => {
                    health.files.extend(found.files);
                    health.concerns.extend(found.concerns);
                }
                Err(cause) => {
                    health.concerns.push(Concern::new(cause.to_string(), "Correct that file."))
                }
            }
        }
        if !health.files.is_empty() {
            health.concerns.extend(obstacles(self.agent, root, &[]));
        }
        health.concerns.dedup_by(|a, b| a.problem == b.problem);
        health
    }

    fn health_at(self, env: &Environment, place: &Place, root: &Path) -> Result<Health> {
        let agent = self.agent;
        let registered = agent.edits(env, place, Action::Uninstall, None)?;
        let outdated = agent.edits(env, place, Action::Install, self.version)?;
        let mut health = Health::default();
        if registered.is_empty() {
            return Ok(health);
        }
        health.files = registered.into_iter().map(|edit| edit.path).collect();
        let flag = if *place == Place::User { "" } else { " --project" };
        if let Some(harm) = self.harm() {
            let remedy = format!("Update it, or run `backturn uninstall {}{flag}`.", agent.name());
            health.concerns.push(Concern::new(harm, remedy));
        } else if let Some(edit) = outdated.first() {
            let file = edit.path.display();
            health.concerns.push(Concern::new(
                format!("{file} is out of date, or names another backturn than this one"),
                format!("Run `backturn install {}{flag}`.", agent.name()),
            ));
        }
        let program = program::path_for_agents()?;
        if !Path::new(&program).exists() {
            health.concerns.push(Concern::new(
                format!("{program}, the copy of backturn that hooks run, is gone"),
                format!("Run `backturn install {}`.", agent.name()),
            ));
        }
        health.concerns.extend((agent.spec.install.concerns)(place, root));
        Ok(health)
    }
}

/// A concern if the first of `files` that has the setting at `pointer` gives it the value `off`.
pub(crate) fn switched_off(files: &[PathBuf], pointer: &str, off: bool) -> Vec<Concern> {
    for file in files {
        match read_settings(file).pointer(pointer).and_then(|value| value.as_bool()) {
            Some(value) if value == off => {
                let name = pointer[1..].replace('/', ".");
                let problem = format!("`{name}` in {} switches all hooks off", file.display());
                return vec![Concern::new(problem, "Remove that setting.")];
            }
            Some(_) => break,
            None => {}
        }
    }
    Vec::new()
}
