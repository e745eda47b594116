//! Whether an agent's hooks are in place, and what would keep them from running.

use std::path::{Path, PathBuf};

use backturn_core::Environment;

use super::{Place, read_settings};
use crate::Agent;

/// Something that keeps hooks from working.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Concern {
    /// What is wrong.
    pub problem: String,
    /// How to mend it.
    pub remedy: String,
    /// It is that the agent does not trust them.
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
    /// The files that register them. There are none if they are not installed.
    pub files: Vec<PathBuf>,
    /// What is wrong.
    pub concerns: Vec<Concern>,
}

impl Agent {
    /// Looks at the hooks that would run in the workspace `root`.
    pub fn health(self, env: &Environment, root: &Path) -> Health {
        let mut health = Health::default();
        for (place, flag) in [(Place::User, ""), (Place::Project(root.to_owned()), " --project")] {
            // In the home folder, a project's files are the user's.
            if place != Place::User && std::env::home_dir().is_some_and(|home| home == root) {
                continue;
            }
            let plans = self
                .edits(env, &place, false)
                .and_then(|present| Ok((present, self.edits(env, &place, true)?)));
            match plans {
                Ok((present, _)) if present.is_empty() => {}
                Ok((present, outdated)) => {
                    health.files.extend(present.into_iter().map(|edit| edit.path));
                    health.concerns.extend(outdated.first().map(|edit| {
                        let problem = format!(
                            "{} is out of date, or names another backturn than this one",
                            edit.path.display()
                        );
                        Concern::new(
                            problem,
                            format!("Run `backturn install {}{flag}`.", self.name()),
                        )
                    }));
                    health.concerns.extend(self.0.concerns(&place, root));
                }
                Err(cause) => {
                    health.concerns.push(Concern::new(cause.to_string(), "Correct that file."))
                }
            }
        }
        health.concerns.dedup_by(|a, b| a.problem == b.problem);
        health
    }
}

/// A concern if the first of `files` that has the setting at `pointer` gives it the value `off`.
pub(crate) fn switched_off(files: &[PathBuf], pointer: &str, off: bool) -> Vec<Concern> {
    let decided = files
        .iter()
        .find_map(|file| Some((file, read_settings(file).pointer(pointer)?.as_bool()?)));
    let concern = |(file, _): (&PathBuf, bool)| {
        let name = pointer[1..].replace('/', ".");
        Concern::new(
            format!("`{name}` in {} switches all hooks off", file.display()),
            "Remove that setting.",
        )
    };
    decided.filter(|(_, value)| *value == off).map(concern).into_iter().collect()
}
