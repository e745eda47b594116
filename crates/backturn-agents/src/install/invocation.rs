//! The commands by which an agent runs backturn.

use std::path::Path;

use backturn_core::Result;
use backturn_sys::{child::HAS_POSIX_SHELLS, path::to_bytes, program::short_path};
use serde_json::{Value, json};

use super::program::{self, unusable_path};
use crate::{Agent, hook::EventSpec, version::Version};

/// If the program is gone or fails, the agent must still see success and no output.
const SH_SUFFIX: &str = " --pid \"$PPID\" 2>/dev/null || true";
const POWERSHELL_SUFFIX: &str = "; exit 0";

/// What an agent runs its hooks in on Windows. Elsewhere it is always `sh`.
#[derive(Debug, Clone, Copy)]
pub(crate) enum WindowsShell {
    /// It starts the program itself, if it is given the arguments as a list.
    None,
    PowerShell,
    /// PowerShell or cmd, as the user has chosen, so the command must mean the same in both.
    Any,
}

/// How one agent runs this backturn.
pub(crate) struct Invocation {
    /// The path of the program.
    pub program: String,
    /// The command line of every hook, or just its program if it has `hook_arguments`.
    pub hook_command: String,
    pub hook_arguments: Option<[&'static str; 2]>,
    /// The agent's version, if it is known.
    pub version: Option<Version>,
}

impl Invocation {
    pub(crate) fn new(agent: Agent) -> Result<Self> {
        let shell = (!HAS_POSIX_SHELLS).then_some(agent.spec.install.windows_shell);
        Self::of_program(program::path_for_agents()?, agent.name(), shell)
    }

    fn of_program(
        program: String,
        agent: &'static str,
        shell: Option<WindowsShell>,
    ) -> Result<Self> {
        let hook_command = match shell {
            None => format!("{} hook {agent}{SH_SUFFIX}", quote_for_sh(&program)?),
            Some(WindowsShell::None) => program.clone(),
            Some(WindowsShell::PowerShell) => {
                format!("& {} hook {agent}{POWERSHELL_SUFFIX}", quote_for_powershell(&program))
            }
            Some(WindowsShell::Any) => format!("{} hook {agent}", plain_word(&program)?),
        };
        let hook_arguments = matches!(shell, Some(WindowsShell::None)).then_some(["hook", agent]);
        Ok(Self { program, hook_command, hook_arguments, version: None })
    }

    /// The same, with a hook's command that is nothing but the program and its arguments. It is
    /// for an agent of which it is not known how it gives a command to the shell.
    pub(crate) fn plain(&self) -> Self {
        let command = self.hook_command.strip_suffix(SH_SUFFIX).unwrap_or(&self.hook_command);
        Self { program: self.program.clone(), hook_command: command.to_owned(), ..*self }
    }

    /// Whether the agent knows `event`. One whose version is not known is taken to be current.
    pub(super) fn has_event(&self, event: &EventSpec) -> bool {
        self.version.zip(event.since).is_none_or(|(version, since)| version >= since)
    }

    /// A hook's entry in the layout of settings that most agents share.
    pub(crate) fn hook_handler(&self, timeout: u32) -> Value {
        let mut handler =
            json!({"type": "command", "command": self.hook_command, "timeout": timeout});
        if let Some(arguments) = self.hook_arguments {
            handler["args"] = json!(arguments);
        }
        handler
    }

    /// The entry for backturn in a list of MCP servers.
    pub(crate) fn mcp_server(&self) -> Value {
        json!({"command": self.program, "args": ["mcp"]})
    }
}

fn quote_for_sh(program: &str) -> Result<String> {
    let quoted = shlex::try_quote(program).map_err(unusable_path)?;
    // Installed hooks have even a plain path in quotes, and Codex trusts a hook by its exact text.
    Ok(if quoted == program { format!("'{program}'") } else { quoted.into_owned() })
}

/// A single quote is written twice, and PowerShell takes the curly ones for single quotes too.
fn quote_for_powershell(program: &str) -> String {
    let mut quoted = String::from("'");
    for character in program.chars() {
        quoted.push(character);
        if "'\u{2018}\u{2019}\u{201a}\u{201b}".contains(character) {
            quoted.push(character);
        }
    }
    quoted + "'"
}

/// The program's path as a word that needs no quotes, since no quoting suits both shells.
fn plain_word(program: &str) -> Result<String> {
    let is_plain =
        |path: &String| path.chars().all(|c| c.is_alphanumeric() || r":\/._-~".contains(c));
    let short = short_path(Path::new(program)).map(|short| short.display().to_string());
    let word = [Some(program.to_owned()), short].into_iter().flatten().find(is_plain);
    word.ok_or_else(|| unusable_path(format!("{program} would need quotes in the agent's shell")))
}

/// Whether `handler` is a hook that some backturn has installed, or a plain one written by hand.
pub(crate) fn is_backturn_handler(handler: &Value) -> bool {
    let Some(command) = handler["command"].as_str() else { return false };
    is_backturn_hook(command) || (names_backturn(command) && handler["args"][0] == "hook")
}

/// Like [`is_backturn_handler`], for a command line.
pub(crate) fn is_backturn_hook(command: &str) -> bool {
    Agent::all().any(|agent| {
        let program_before =
            |suffix| command.strip_suffix(&format!(" hook {}{suffix}", agent.name()));
        program_before(SH_SUFFIX).is_some()
            || program_before(POWERSHELL_SUFFIX).is_some_and(|program| program.starts_with("& '"))
            || program_before("").is_some_and(|it| !it.contains(' ') && names_backturn(it))
            || program_before("")
                .and_then(shlex::split)
                .is_some_and(|words| matches!(&words[..], [program] if names_backturn(program)))
    })
}

fn names_backturn(program: &str) -> bool {
    let path = to_bytes(Path::new(program));
    matches!(path.rsplit(|&byte| byte == b'/').next(), Some(b"backturn" | b"backturn.exe"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(program: &str, shell: Option<WindowsShell>) -> Result<String> {
        Invocation::of_program(program.into(), "codex", shell).map(|it| it.hook_command)
    }

    #[test]
    fn the_command_for_an_ordinary_path_is_the_one_that_is_installed_already() {
        for program in ["/usr/bin/backturn", "/home/Zoë M/.cargo/bin/backturn", "/a@1/$x/backturn"]
        {
            let installed = format!("'{program}' hook codex --pid \"$PPID\" 2>/dev/null || true");
            assert_eq!(command(program, None).unwrap(), installed);
        }
    }

    #[test]
    fn any_path_stays_one_word() {
        let program = "/it's \"a\" `b` $c\\d/backturn";
        let command = command(program, None).unwrap();
        assert_eq!(shlex::split(&command).unwrap()[..3], [program, "hook", "codex"]);
        assert!(is_backturn_hook(&command));
    }

    #[test]
    fn a_path_stays_text_in_the_shells_of_windows_or_is_refused() {
        let program = r"Q:\O'Neil’s $x\backturn.exe";
        let in_powershell = command(program, Some(WindowsShell::PowerShell)).unwrap();
        assert_eq!(in_powershell, r"& 'Q:\O''Neil’’s $x\backturn.exe' hook codex; exit 0");
        assert!(is_backturn_hook(&in_powershell));
        assert!(command(program, Some(WindowsShell::Any)).is_err());
    }
}
