//! opencode: a plugin file that calls the hook with payloads like Claude Code's, and sessions in a
//! database, which are reached through opencode's own export and import.

pub(crate) mod export;
mod provider;

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::{
    agent::{AgentSpec, settings_folder},
    claude::hooks::{COMMON_FIELDS, REPLIES, START_LINKS},
    hook::{EventKind, EventSpec, Fields, HookSpec, Quirks, Target, Tools},
    install::{
        COMMAND_DESCRIPTION, Concern, Fragment, InstallSpec, Invocation, Place, WindowsShell,
    },
    launch::Terminal,
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "opencode",
    title: "opencode",
    // The plugin sets this variable.
    session_variable: "BACKTURN_SESSION",
    home,
    hooks: HookSpec {
        events: EVENTS,
        fields: Fields { parent_session: &["/parent_id"], ..COMMON_FIELDS },
        tools: Tools { readers: READERS, editors: EDITORS },
        replies: REPLIES,
        quirks: Quirks::NONE,
    },
    install: InstallSpec {
        concerns,
        windows_shell: WindowsShell::None,
        ..InstallSpec::new(fragments)
    },
    terminal: Terminal {
        resume: Some("--session"),
        session_flags: &["--continue", "-c", "--fork"],
        session_options: &["--session", "-s", "--prompt"],
        ready: "ctrl+p",
        ..Terminal::PLAIN
    },
    conversations: Some(&export::Exports { program: "opencode" }),
    summaries: Some(&provider::OpencodeSummaries),
};

const PLUGIN: &str = include_str!("plugin.js");

/// The events that the plugin sends. It keeps its own timeouts.
const EVENTS: &[EventSpec] = &[
    EventSpec::new("SessionStart", EventKind::SessionStart(START_LINKS)),
    EventSpec::new("UserPromptSubmit", EventKind::Prompt),
    EventSpec::new("PreToolUse", EventKind::ToolStart),
    EventSpec::new("PermissionRequest", EventKind::PermissionRequest),
    EventSpec::new("PostToolUse", EventKind::ToolEnd),
    EventSpec::new("SubagentStop", EventKind::SubagentEnd),
    EventSpec::new("Stop", EventKind::TurnEnd),
    EventSpec::new("StopFailure", EventKind::TurnInterrupted),
    EventSpec::new("SessionEnd", EventKind::SessionEnd(&[])),
];

const EDITORS: &[(&str, Target)] = &[
    ("write", Target::Path("/tool_input/filePath")),
    ("edit", Target::Path("/tool_input/filePath")),
    ("multiedit", Target::Path("/tool_input/filePath")),
    ("apply_patch", Target::Patch("/tool_input/patchText")),
    ("patch", Target::Patch("/tool_input/patchText")),
];

const READERS: &[&str] = &[
    "read",
    "grep",
    "glob",
    "list",
    "lsp",
    "webfetch",
    "websearch",
    "codesearch",
    "todoread",
    "todowrite",
    "question",
    "skill",
    "task",
    "plan_enter",
    "plan_exit",
    "invalid",
    "backturn_*",
];

fn home() -> PathBuf {
    settings_folder("XDG_CONFIG_HOME", ".config").join("opencode")
}

fn fragments(place: &Place, backturn: &Invocation) -> Vec<Fragment> {
    let dir = match place {
        Place::User => home(),
        Place::Project(root) => root.join(".opencode"),
    };
    // The plugin does not start the hook for these tools. It knows no wildcards.
    let readers: Vec<_> = READERS.iter().filter(|name| !name.contains('*')).collect();
    let hook = match backturn.hook_arguments {
        Some([command, agent]) => [&backturn.hook_command, command, agent],
        None => ["/bin/sh", "-c", &backturn.hook_command],
    };
    let mut plugin = PLUGIN.to_owned();
    for (placeholder, value) in [
        (r#"["HOOK_COMMAND"]"#, json!(hook)),
        (r#""PROGRAM""#, json!(backturn.program)),
        (r#""ABOUT""#, json!(COMMAND_DESCRIPTION)),
        (r#"["READERS"]"#, json!(readers)),
    ] {
        plugin = plugin.replacen(placeholder, &value.to_string(), 1);
    }
    vec![Fragment::whole_file(dir.join("plugins/backturn.js"), plugin)]
}

fn concerns(_: &Place, _: &Path) -> Vec<Concern> {
    if !is_switched_on("OPENCODE_PURE") {
        return Vec::new();
    }
    vec![Concern::new("OPENCODE_PURE is set, so opencode loads no plugins", "Unset it.")]
}

/// Whether opencode takes this variable as set.
fn is_switched_on(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| value == "1" || value == "true")
}
