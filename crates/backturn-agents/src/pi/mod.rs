//! pi: an extension that calls the hook with payloads like Claude Code's, and a file per session.

mod provider;
mod session;

use std::path::PathBuf;

use crate::{
    agent::{AgentSpec, settings_folder},
    claude::hooks::{COMMON_FIELDS, REPLIES, START_LINKS},
    command_line::Syntax,
    hook::{EventKind, EventSpec, HookSpec, Quirks, Target, Tools},
    install::{Fragment, InstallSpec, Invocation, Place, WindowsShell},
    launch::{Input, Terminal},
    version::{Tested, Version},
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "pi",
    title: "pi",
    session_variable: "PI_SESSION_ID",
    home,
    tested: Some(Tested::only(Version(1, 10, 0))),
    hooks: HookSpec {
        events: EVENTS,
        fields: COMMON_FIELDS,
        tools: Tools { readers: READERS, editors: EDITORS },
        replies: REPLIES,
        quirks: Quirks::NONE,
    },
    install: InstallSpec {
        last_step,
        windows_shell: WindowsShell::None,
        ..InstallSpec::new(fragments)
    },
    terminal: Terminal {
        syntax: SYNTAX,
        resume: Some("--session"),
        switch: |_, session| Some(vec![Input::Command(format!("/backturn resume {session}"))]),
        ..Terminal::PLAIN
    },
    conversations: Some(&session::Sessions),
    summaries: Some(&provider::PiSummaries),
};

const EXTENSION: &str = include_str!("extension.js");

/// The events that the extension sends. It keeps its own timeouts.
const EVENTS: &[EventSpec] = &[
    EventSpec::new("SessionStart", EventKind::SessionStart(START_LINKS)),
    EventSpec::new("UserPromptSubmit", EventKind::Prompt),
    EventSpec::new("PreToolUse", EventKind::ToolStart),
    EventSpec::new("PostToolUse", EventKind::ToolEnd),
    EventSpec::new("Stop", EventKind::TurnEnd),
    EventSpec::new("StopFailure", EventKind::TurnInterrupted),
    EventSpec::new("SessionEnd", EventKind::SessionEnd(START_LINKS)),
];

const READERS: &[&str] = &["read", "grep", "find", "ls", "tool_search", "mcp__backturn__*"];

const EDITORS: &[(&str, Target)] =
    &[("write", Target::Path("/tool_input/path")), ("edit", Target::Path("/tool_input/path"))];

const SYNTAX: Syntax = Syntax {
    valued: "--provider --model --api-key --system-prompt --append-system-prompt --mode --session \
        --session-id --fork --session-dir --agent-dir --name -n --models --tools -t \
        --exclude-tools -xt --thinking --extension -e --skill --prompt-template --theme \
        --use-theme --export --tui-mode",
    long_flags: "-na -nbt -nc -ne -np -ns -nt",
    without_conversation: "-p --print -v --mode --export --list-models install remove uninstall \
        update list config auth mcp",
    once_only: "-c --continue -r --resume --session --session-id --fork -n --name",
    ..Syntax::NONE
};

fn home() -> PathBuf {
    settings_folder("PI_CODING_AGENT_DIR", ".pi/agent")
}

fn fragments(place: &Place, backturn: &Invocation) -> Vec<Fragment> {
    let dir = match place {
        Place::User => home(),
        Place::Project(root) => root.join(".pi"),
    };
    vec![Fragment::script(dir.join("extensions/backturn.js"), EXTENSION, backturn, READERS)]
}

fn last_step(place: &Place) -> Option<&'static str> {
    (*place != Place::User).then_some("pi loads a project's extensions only once you trust it.")
}
