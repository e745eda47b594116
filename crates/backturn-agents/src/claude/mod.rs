//! Claude Code: hooks in its settings, and a transcript per session.

pub(crate) mod hooks;
mod provider;
mod transcript;

use std::path::{Path, PathBuf};

use crate::{
    agent::{AgentSpec, settings_folder},
    install::{
        self, COMMAND_DESCRIPTION, Concern, Fragment, InstallSpec, Invocation, Place, TimeoutUnit,
        WindowsShell,
    },
    launch::Terminal,
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "claude",
    title: "Claude Code",
    session_variable: "CLAUDE_CODE_SESSION_ID",
    home,
    hooks: hooks::HOOKS,
    install: InstallSpec {
        concerns,
        windows_shell: WindowsShell::None,
        ..InstallSpec::new(fragments)
    },
    terminal: Terminal {
        resume: Some("--resume"),
        session_flags: &["--continue", "-c", "--fork-session"],
        session_options: &[
            "--resume",
            "-r",
            "--session-id",
            "--from-pr",
            "--prefill",
            "--worktree",
            "-w",
        ],
        prefill: Some("--prefill"),
        own_process: None,
        ready: "❯",
    },
    conversations: Some(&transcript::Transcripts),
    summaries: Some(&provider::ClaudeSummaries),
};

fn home() -> PathBuf {
    settings_folder("CLAUDE_CONFIG_DIR", ".claude")
}

/// A project's shared `settings.json` is no place for a path of this machine, and its hooks do not
/// run in a session that starts in a subfolder.
fn settings_file(place: &Place) -> PathBuf {
    match place {
        Place::User => home().join("settings.json"),
        Place::Project(root) => root.join(".claude/settings.local.json"),
    }
}

fn fragments(place: &Place, backturn: &Invocation) -> Vec<Fragment> {
    let settings = settings_file(place);
    let servers = match place {
        Place::User => settings_folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
        Place::Project(root) => root.join(".mcp.json"),
    };
    // The hook answers the slash command, which only has to exist.
    let command_file = settings.with_file_name("commands/backturn.md");
    let command = format!(
        "---\ndescription: \"{COMMAND_DESCRIPTION}\"\ndisable-model-invocation: true\n---\n\
         Say only that backturn's hook did not answer, and that `backturn doctor` tells why.\n"
    );
    vec![
        Fragment::hooks(settings, backturn, SPEC.hooks.events, TimeoutUnit::Seconds),
        Fragment::whole_file(command_file, command),
        Fragment::mcp_server(servers, backturn),
    ]
}

fn concerns(_: &Place, dir: &Path) -> Vec<Concern> {
    let files = [
        settings_file(&Place::Project(dir.to_owned())),
        dir.join(".claude/settings.json"),
        settings_file(&Place::User),
    ];
    install::switched_off(&files, "/disableAllHooks", true)
}
