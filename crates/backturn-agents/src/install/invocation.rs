//! The commands by which an agent runs backturn.

use std::{fmt::Display, path::Path};

use backturn_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use crate::{Agent, process};

/// If the program is gone or fails, the agent must still see success and no output.
const HOOK_SUFFIX: &str = " --pid \"$PPID\" 2>/dev/null || true";

/// How one agent runs this backturn.
pub(crate) struct Invocation {
    /// The path of the program.
    pub program: String,
    /// The shell command of every hook.
    pub hook_command: String,
}

impl Invocation {
    pub(crate) fn new(agent: &str) -> Result<Self> {
        let program = program_path()?;
        Ok(Self { hook_command: hook_command(&program, agent)?, program })
    }

    /// The entry for backturn in a list of MCP servers.
    pub(crate) fn mcp_server(&self) -> Value {
        json!({"command": self.program, "args": ["mcp"]})
    }
}

fn hook_command(program: &str, agent: &str) -> Result<String> {
    let mut quoted = shlex::try_quote(program).map_err(unusable_path)?.into_owned();
    // Installed hooks have even a plain path in quotes, and Codex trusts a hook by its exact text.
    if quoted == program {
        quoted = format!("'{program}'");
    }
    Ok(format!("{quoted} hook {agent}{HOOK_SUFFIX}"))
}

/// This program's path. Its name on the `PATH` is preferred, since that name outlasts upgrades.
fn program_path() -> Result<String> {
    let running =
        std::env::current_exe().and_then(|path| path.canonicalize()).map_err(unusable_path)?;
    let on_path = process::find_program("backturn")
        .filter(|path| path.canonicalize().is_ok_and(|real| real == running));
    let path = on_path.unwrap_or(running);
    path.into_os_string().into_string().map_err(|_| unusable_path("its path is not UTF-8"))
}

fn unusable_path(why: impl Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot tell the agents where backturn is: {why}"))
        .with_hint("Move it to a plain folder on your PATH, and run it from there.")
}

/// Whether `command` is a hook that some backturn has installed, or a plain one written by hand.
pub(crate) fn is_backturn_hook(command: &str) -> bool {
    Agent::all().any(|agent| {
        let arguments = format!(" hook {}", agent.name());
        let is_installed = command.ends_with(&format!("{arguments}{HOOK_SUFFIX}"));
        let is_handwritten = command.strip_suffix(&arguments).is_some_and(|program| {
            !program.contains(' ') && Path::new(program).ends_with("backturn")
        });
        is_installed || is_handwritten
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_for_an_ordinary_path_is_the_one_that_is_installed_already() {
        for program in ["/usr/bin/backturn", "/home/Zoë M/.cargo/bin/backturn", "/a@1/$x/backturn"]
        {
            let installed = format!("'{program}' hook codex --pid \"$PPID\" 2>/dev/null || true");
            assert_eq!(hook_command(program, "codex").unwrap(), installed);
        }
    }

    #[test]
    fn any_path_stays_one_word() {
        let program = "/it's \"a\" `b` $c\\d/backturn";
        let command = hook_command(program, "claude").unwrap();
        assert_eq!(shlex::split(&command).unwrap()[..3], [program, "hook", "claude"]);
        assert!(is_backturn_hook(&command));
    }
}
