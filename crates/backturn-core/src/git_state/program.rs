//! Running git on a repository, with none of the user's variables, global settings or hooks.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Write},
    path::Path,
    process::{Command, Stdio},
};

use bstr::ByteSlice;

use crate::base::{
    environment::Environment,
    error::{Error, ErrorKind, Result},
};

/// These override the repository's own settings. Below a file, no hook can exist.
const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.logAllRefUpdates=true",
    "core.useReplaceRefs=false",
    "pack.writeReverseIndex=false",
];

/// One call of git.
pub(super) struct Git {
    command: Command,
    subcommand: &'static str,
}

impl Git {
    /// `line` is the subcommand with its fixed arguments.
    pub(super) fn new(env: &Environment, git_dir: &Path, line: &'static str) -> Self {
        let mut command = Command::new("git");
        backturn_sys::child::clear_environment(&mut command);
        command.env("PATH", env.search_path.clone().unwrap_or_default());
        command.env("GIT_DIR", git_dir).env("GIT_CONFIG_NOSYSTEM", "1").env("LC_ALL", "C");
        // A partial clone would ask its remote for each object that it lacks.
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        command.env("GIT_COMMITTER_NAME", "backturn");
        command.env("GIT_COMMITTER_EMAIL", "backturn@localhost");
        // The user's shell may be in a folder that is gone.
        command.current_dir(git_dir.parent().unwrap_or(git_dir));
        for setting in SETTINGS {
            command.args(["-c", setting]);
        }
        command.args(line.split(' '));
        Self { command, subcommand: line.split(' ').next().unwrap_or(line) }
    }

    /// Fails with the next step if git cannot be run.
    pub(super) fn require(env: &Environment) -> Result<()> {
        Self::new(env, &env.data_dir, "version").run(b"").map(drop)
    }

    pub(super) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub(super) fn args<const COUNT: usize>(mut self, arguments: [&str; COUNT]) -> Self {
        self.command.args(arguments);
        self
    }

    pub(super) fn variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.command.env(name, value.into());
        self
    }

    /// Runs it with `input` on stdin, and returns what it prints.
    pub(super) fn run(mut self, input: &[u8]) -> Result<Vec<u8>> {
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.command.spawn().map_err(cannot_start)?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        let output = std::thread::scope(|scope| {
            // If git stops reading, its own message says why.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output()
        });
        let output = output.map_err(cannot_start)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = output.stderr.lines().next().unwrap_or_default().to_str_lossy();
        let message = format!("`git {}` failed: {said}", self.subcommand);
        Err(Error::new(ErrorKind::Io, message)
            .with_hint("See what `git status` says, mend that, and try again."))
    }
}

fn cannot_start(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("this needs git, which cannot be run: {cause}"))
        .with_hint("Install git. Without --git, the files alone still go back.")
}
