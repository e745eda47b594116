//! Gemini CLI: an extension, since that needs no edit to the user's files, and a chat log per session.

mod chat;
mod hooks;
mod provider;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{
    agent::{AgentSpec, settings_folder},
    install::{
        self, COMMAND_DESCRIPTION, Concern, Fragment, InstallSpec, Invocation, Place, TimeoutUnit,
        WindowsShell, read_settings,
    },
    launch::Terminal,
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "gemini",
    title: "Gemini CLI",
    session_variable: "GEMINI_SESSION_ID",
    home,
    hooks: hooks::HOOKS,
    install: InstallSpec {
        concerns,
        last_step,
        windows_shell: WindowsShell::PowerShell,
        ..InstallSpec::new(fragments)
    },
    terminal: Terminal {
        resume: Some("--resume"),
        session_options: &[
            "--resume",
            "-r",
            "--session-id",
            "--session-file",
            "--prompt-interactive",
            "-i",
            "--worktree",
            "-w",
        ],
        ready: "Type your message",
        ..Terminal::PLAIN
    },
    conversations: Some(&chat::ChatLogs),
    summaries: Some(&provider::GeminiSummaries),
};

fn home() -> PathBuf {
    settings_folder("GEMINI_CLI_HOME", "").join(".gemini")
}

fn fragments(place: &Place, backturn: &Invocation) -> Vec<Fragment> {
    let hooks =
        |path| Fragment::hooks(path, backturn, SPEC.hooks.events, TimeoutUnit::Milliseconds);
    match place {
        Place::User => {
            let dir = home().join("extensions/backturn");
            let manifest = json!({
                "name": "backturn",
                "version": "1.0.0",
                "description": "Checkpoints every turn",
                "mcpServers": {"backturn": backturn.mcp_server()},
            });
            vec![
                Fragment::whole_file(dir.join("gemini-extension.json"), format!("{manifest:#}\n")),
                hooks(dir.join("hooks/hooks.json")),
                slash_command(&dir),
            ]
        }
        // A project cannot have extensions.
        Place::Project(root) => {
            let settings = root.join(".gemini/settings.json");
            vec![
                hooks(settings.clone()),
                Fragment::mcp_server(settings, backturn),
                slash_command(&root.join(".gemini")),
            ]
        }
    }
}

/// The slash command becomes a prompt, which the hook answers.
fn slash_command(dir: &Path) -> Fragment {
    let prompt = "/backturn {{args}}";
    let text = format!("description = \"{COMMAND_DESCRIPTION}\"\nprompt = \"{prompt}\"\n");
    Fragment::whole_file(dir.join("commands/backturn.toml"), text)
}

fn last_step(place: &Place) -> Option<&'static str> {
    match place {
        Place::User => None,
        Place::Project(_) => {
            Some("Gemini CLI runs a project's hooks only once you trust its folder.")
        }
    }
}

fn concerns(place: &Place, dir: &Path) -> Vec<Concern> {
    let files = [dir.join(".gemini/settings.json"), home().join("settings.json")];
    let mut concerns = install::switched_off(&files, "/hooksConfig/enabled", false);
    match place {
        Place::User if is_extension_disabled(dir) => concerns.push(Concern::new(
            "the extension is switched off here",
            "Run `gemini extensions enable backturn`.",
        )),
        Place::Project(_) if !is_trusted(dir) => concerns.push(Concern::trust(
            "Gemini CLI does not trust this folder, and skips its hooks",
            "Start `gemini` here and trust the folder.",
        )),
        _ => {}
    }
    concerns
}

/// The last rule that covers the folder decides, and a `!` switches the extension off.
fn is_extension_disabled(dir: &Path) -> bool {
    let enablement = read_settings(&home().join("extensions/extension-enablement.json"));
    let Some(rules) = enablement["backturn"]["overrides"].as_array() else {
        return false;
    };
    let covers_dir =
        |rule: &&str| dir.starts_with(rule.trim_start_matches('!').trim_end_matches('*'));
    let deciding_rule = rules.iter().filter_map(Value::as_str).rfind(covers_dir);
    deciding_rule.is_some_and(|rule| rule.starts_with('!'))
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
