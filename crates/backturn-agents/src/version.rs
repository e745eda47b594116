//! Which version of an agent is installed, and which versions backturn is tested with.

use std::{fmt, io, sync::atomic::AtomicBool, time::Duration};

use crate::{Agent, process};

/// Some agents unpack themselves at their first start.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The major, minor and patch number of a release.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub(crate) u32, pub(crate) u32, pub(crate) u32);

/// The versions of an agent that `scripts/test-agents` runs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tested {
    pub oldest: Version,
    pub newest: Version,
    /// What harm hooks may do in an older version. If there is any, `install` refuses it.
    pub harm_in_older: Option<&'static str>,
}

impl Tested {
    pub(crate) const fn only(version: Version) -> Self {
        Self { oldest: version, newest: version, harm_in_older: None }
    }
}

impl Version {
    /// The first version in what `--version` prints.
    fn find_in(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(|number| number.parse().ok());
            Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// An agent, with the version of it that is on the `PATH`.
#[derive(Debug, Clone, Copy)]
pub struct Release {
    /// The agent.
    pub agent: Agent,
    /// `None` if the program is not there, or does not say.
    pub version: Option<Version>,
}

impl Release {
    /// Asks the agent's program, which can take seconds. One that is never tested is not asked.
    pub fn of(agent: Agent) -> Self {
        let ask = || {
            agent.spec.tested?;
            // A project's files must not configure the program.
            let dir = std::env::temp_dir();
            let mut command = process::agent_command(agent.name(), &dir).ok()?;
            let stop = AtomicBool::new(false);
            let finished = process::run(command.arg("--version"), b"", TIMEOUT, &stop).ok()?;
            finished.failure.is_none().then_some(())?;
            Version::find_in(&io::read_to_string(finished.output).ok()?)
        };
        Self { agent, version: ask() }
    }

    /// Like [`Self::of`], for several agents at once.
    pub fn of_each(agents: &[Agent]) -> Vec<Self> {
        std::thread::scope(|scope| {
            let asked: Vec<_> =
                agents.iter().map(|&agent| scope.spawn(move || Self::of(agent))).collect();
            asked.into_iter().map(|thread| thread.join().expect("it does not panic")).collect()
        })
    }

    /// How the version differs from the tested ones, if it does.
    pub fn untested(self) -> Option<String> {
        let (version, tested) = (self.version?, self.agent.spec.tested?);
        let (relation, end, nearest) = if version < tested.oldest {
            ("older", "oldest", tested.oldest)
        } else if version > tested.newest {
            ("newer", "newest", tested.newest)
        } else {
            return None;
        };
        Some(format!("{relation} than {nearest}, the {end} that this backturn is tested with"))
    }

    /// Why this version must not have backturn's hooks, if it must not.
    pub(crate) fn harm(self) -> Option<String> {
        let (version, tested) = (self.version?, self.agent.spec.tested?);
        let harm = tested.harm_in_older.filter(|_| version < tested.oldest)?;
        Some(format!(
            "{} {version} is older than {}, and {harm}",
            self.agent.title(),
            tested.oldest
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_found_in_what_each_agent_prints() {
        for (text, version) in [
            ("2.1.79 (Claude Code)\n", Some(Version(2, 1, 79))),
            ("codex-cli 0.177.3-alpha.2\n", Some(Version(0, 177, 3))),
            ("GitHub Copilot CLI 1.0.102.\nRun 'copilot update'", Some(Version(1, 0, 102))),
            ("node 24, v7.7.7", Some(Version(7, 7, 7))),
            ("local 1.2", None),
        ] {
            assert_eq!(Version::find_in(text), version, "{text}");
        }
    }
}
