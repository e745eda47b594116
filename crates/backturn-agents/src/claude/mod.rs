//! Claude Code: hooks in its settings, and a transcript per session.

pub(crate) mod hooks;
mod provider;
mod session_folders;
mod transcript;

use std::path::{Path, PathBuf};

use crate::{
    agent::{AgentSpec, settings_folder},
    command_line::{Argument, Syntax},
    install::{self, Concern, Fragment, InstallSpec, Invocation, Place, TimeoutUnit, WindowsShell},
    launch::{self, Terminal},
    version::{Tested, Version},
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "claude",
    title: "Claude Code",
    session_variable: "CLAUDE_CODE_SESSION_ID",
    home,
    tested: Some(Tested {
        oldest: Version(2, 1, 191),
        newest: Version(2, 1, 358),
        harm_in_older: Some(
            "may ignore all of a settings file that has a hook which it does not know, with your \
             deny rules",
        ),
    }),
    hooks: hooks::HOOKS,
    install: InstallSpec {
        obstacles,
        windows_shell: WindowsShell::None,
        ..InstallSpec::new(fragments)
    },
    terminal: Terminal {
        resume: Some("--resume"),
        syntax: SYNTAX,
        prefill: Some("--prefill"),
        ready: "❯",
        switch: launch::confirmed_resume_command,
        ..Terminal::PLAIN
    },
    conversations: Some(&transcript::Transcripts),
    summaries: Some(&provider::ClaudeSummaries),
};

const SYNTAX: Syntax = Syntax {
    valued: "--agent --agents --append-system-prompt --append-system-prompt-file --autocompact \
        --debug-file --effort --environment --fallback-model --max-turns --model -n --name \
        --permission-mode --permission-prompts --plugin-dir --plugin-url --prefill \
        --remote-control-session-name-prefix --session-id --setting-sources --settings \
        --system-prompt --system-prompt-file --system-prompt-snapshot",
    optionally_valued: "--cloud -d --debug --from-pr --prompt-suggestions --remote-control -r \
        --resume --teleport -w --worktree",
    lists: "--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools \
        --file --mcp-config --tools",
    without_conversation: "-p --print -v --bg --background --desktop accept-program auth auto-mode \
        doctor gateway import install logs mcp plugin plugins purge respawn rm setup-token stop \
        kill ultrareview update upgrade",
    once_only: "-c --continue --file --fork-session --from-pr -n --name --prefill -r --resume \
        --session-id --teleport --tmux -w --worktree",
    ..Syntax::NONE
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
    let command_file = settings.with_file_name("commands/backturn.md");
    vec![
        Fragment::hooks(settings, backturn, SPEC.hooks.events, TimeoutUnit::Seconds),
        Fragment::markdown_command(command_file, ""),
        Fragment::mcp_server(servers, backturn),
    ]
}

fn obstacles(dir: &Path, _: &[Argument<'_>]) -> Vec<Concern> {
    let files = [
        settings_file(&Place::Project(dir.to_owned())),
        dir.join(".claude/settings.json"),
        settings_file(&Place::User),
    ];
    let mut concerns = install::switched_off(&files, "/disableAllHooks", true);
    for file in files {
        let text = file.is_file().then(|| std::fs::read_to_string(&file).ok()).flatten();
        if text.is_some_and(|text| text.contains("backturn") && install::is_lenient_json(&text)) {
            concerns.push(Concern::new(
                format!(
                    "{} has comments or trailing commas, so Claude Code loads nothing from it",
                    file.display()
                ),
                "Remove them from that file.",
            ));
        }
    }
    concerns
}
