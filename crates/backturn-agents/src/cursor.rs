//! Cursor: hooks in `hooks.json`, and a conversation that backturn cannot reach. It also runs
//! Claude Code's hooks, with the payloads described here.
//!
//! Cursor needs a login, so no test runs it. This follows its documentation.

use std::path::PathBuf;

use serde_json::json;

use crate::{
    agent::AgentSpec,
    claude::hooks::COMMON_FIELDS,
    hook::{
        BEFORE_WRITE_TIMEOUT, Event, EventKind, EventSpec, Fields, HookSpec, Payload, Quirks,
        Replies, Target, Tools,
    },
    install::{Fragment, InstallSpec, Invocation, Place},
    launch::Terminal,
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "cursor",
    title: "Cursor",
    // It is not known to have a variable of its own.
    session_variable: "BACKTURN_SESSION",
    home,
    tested: None,
    hooks: HookSpec {
        events: EVENTS,
        fields: FIELDS,
        tools: Tools { readers: READERS, editors: EDITORS },
        replies: Replies {
            block: |text| json!({"continue": false, "user_message": text}),
            warning: |text| json!({"continue": true, "user_message": text}),
            context: |_, text| json!({"continue": true, "additional_context": text}),
        },
        quirks: Quirks { adjust, working_dir, is_parent: |_| false, ..Quirks::NONE },
    },
    install: InstallSpec::new(fragments),
    terminal: Terminal::PLAIN,
    conversations: None,
    summaries: None,
};

const EVENTS: &[EventSpec] = &[
    EventSpec::new("sessionStart", EventKind::SessionStart(&[])),
    EventSpec::new("beforeSubmitPrompt", EventKind::Prompt),
    EventSpec::new("preToolUse", EventKind::ToolStart).timeout(BEFORE_WRITE_TIMEOUT),
    EventSpec::new("postToolUse", EventKind::ToolEnd),
    EventSpec::new("postToolUseFailure", EventKind::ToolEnd),
    EventSpec::new("stop", EventKind::TurnEnd),
    EventSpec::new("sessionEnd", EventKind::SessionEnd(&[])),
];

const FIELDS: Fields = Fields {
    session: &["/conversation_id", "/session_id"],
    cwd: &["/cwd", "/workspace_roots/0"],
    transcript: &[],
    turn_key: &["/generation_id"],
    tool_milliseconds: &["/duration"],
    ..COMMON_FIELDS
};

/// `Task` is not here, since it is not known whether a subagent's tools have hooks.
const READERS: &[&str] = &[
    "Read",
    "Grep",
    "Glob",
    "LS",
    "List",
    "SemanticSearch",
    "ReadLints",
    "WebSearch",
    "WebFetch",
    "TodoWrite",
];

const EDITORS: &[(&str, Target)] = &[
    ("Write", Target::Path("/tool_input/file_path")),
    ("Write", Target::Path("/tool_input/path")),
    ("Delete", Target::Path("/tool_input/file_path")),
    ("Delete", Target::Path("/tool_input/path")),
];

fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".cursor")
}

fn fragments(place: &Place, backturn: &Invocation) -> Vec<Fragment> {
    let dir = match place {
        Place::User => home(),
        Place::Project(root) => root.join(".cursor"),
    };
    vec![Fragment::flat_hooks(dir.join("hooks.json"), &backturn.plain(), EVENTS)]
}

fn adjust(payload: &Payload, mut event: Event) -> Option<Event> {
    event.identify_call(payload);
    if let Event::TurnEnd(finish) = &mut event {
        finish.interrupted = matches!(payload.text(&["/status"]), Some("aborted" | "error"));
    } else {
        // A tool's `generation_id` is not promised to be that of its prompt.
        event.drop_turn_key();
    }
    Some(event)
}

/// The payload's `cwd` is that of one command, so the session's folder is the window's first one.
fn working_dir(payload: &Payload) -> Option<PathBuf> {
    let root = payload.text(&["/workspace_roots/0"])?;
    // On Windows it is the path of a URL, such as `/c:/project`.
    let has_drive = root.as_bytes().get(2) == Some(&b':');
    Some(root.strip_prefix('/').filter(|_| has_drive).unwrap_or(root).into())
}
