//! Gemini CLI: hooks in an extension, and a chat log per session.

mod chat;
mod hooks;
pub(crate) mod install;
mod provider;

use std::path::{Path, PathBuf};

use serde_json::Value;

use self::install::Family;
use crate::{
    agent::{AgentSpec, settings_folder},
    command_line::{Argument, Syntax},
    install::{
        Concern, InstallSpec, Place, TimeoutUnit, WindowsShell, read_settings, switched_off,
    },
    launch::{Input, PlanMode, Terminal},
    version::{Tested, Version},
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "gemini",
    title: "Gemini CLI",
    session_variable: "GEMINI_SESSION_ID",
    home,
    tested: Some(Tested::only(Version(0, 72, 0))),
    hooks: hooks::HOOKS,
    install: InstallSpec {
        concerns,
        obstacles,
        last_step,
        windows_shell: WindowsShell::PowerShell,
        ..InstallSpec::new(|place, backturn| FAMILY.fragments(place, backturn))
    },
    terminal: Terminal {
        syntax: SYNTAX,
        resume: Some("--resume"),
        ready: "Type your message",
        switch,
        plan_mode: PlanMode::by_command("plan Shift+Tab"),
        ..Terminal::PLAIN
    },
    conversations: Some(&chat::ChatLogs),
    summaries: Some(&provider::GeminiSummaries),
};

const FAMILY: Family = Family {
    name: "gemini",
    home,
    events: hooks::EVENTS,
    timeout_unit: TimeoutUnit::Milliseconds,
    command: install::toml_command,
};

const SYNTAX: Syntax = Syntax {
    valued: "-m --model -p --prompt -i --prompt-interactive --approval-mode --policy \
        --admin-policy --allowed-mcp-server-names --allowed-tools -e --extensions --session-file \
        --session-id --delete-session --include-directories -o --output-format",
    optionally_valued: "-r --resume -w --worktree",
    without_conversation: "-p --prompt -v --acp --experimental-acp -l --list-extensions \
        --list-models --list-sessions --delete-session mcp extensions skills hooks gemma models",
    once_only: "-i --prompt-interactive -r --resume --session-file --session-id -w --worktree",
    ..Syntax::NONE
};

fn home() -> PathBuf {
    settings_folder("GEMINI_CLI_HOME", "").join(".gemini")
}

/// `/resume` takes no id, but the list that it opens can be searched for one.
fn switch(_: &Path, session: &str) -> Option<Vec<Input>> {
    Some(vec![
        Input::Command("/resume ".to_owned()),
        Input::Await("Search: /"),
        Input::Keys("/".to_owned()),
        Input::Await("(Esc to cancel)"),
        Input::Keys(session.to_owned()),
        Input::Await("(1 total, filtered)"),
        Input::Keys("\r".to_owned()),
    ])
}

fn last_step(place: &Place) -> Option<&'static str> {
    match place {
        Place::User => None,
        Place::Project(_) => {
            Some("Gemini CLI runs a project's hooks only once you trust its folder.")
        }
    }
}

fn obstacles(dir: &Path, arguments: &[Argument<'_>]) -> Vec<Concern> {
    let mut concerns = switched_off(&FAMILY.settings_files(dir), "/hooksConfig/enabled", false);
    concerns.extend(FAMILY.sandbox(dir, arguments));
    concerns
}

fn concerns(place: &Place, dir: &Path) -> Vec<Concern> {
    match place {
        Place::User => Vec::from_iter(FAMILY.disabled_extension(dir)),
        Place::Project(_) if is_trusted(dir) => Vec::new(),
        Place::Project(_) => vec![Concern::trust(
            "Gemini CLI does not trust this folder, and skips its hooks",
            "Start `gemini` here and trust the folder.",
        )],
    }
}

fn is_trusted(dir: &Path) -> bool {
    let settings = read_settings(&home().join("settings.json"));
    if settings["security"]["folderTrust"]["enabled"] == false
        || std::env::var_os("GEMINI_CLI_TRUST_WORKSPACE").is_some()
    {
        return true;
    }
    let Value::Object(levels) = read_settings(&home().join("trustedFolders.json")) else {
        return false;
    };
    levels.iter().any(|(folder, level)| match level.as_str() {
        Some("TRUST_FOLDER") => dir.starts_with(folder),
        Some("TRUST_PARENT") => {
            Path::new(folder).parent().is_some_and(|parent| dir.starts_with(parent))
        }
        _ => false,
    })
}
