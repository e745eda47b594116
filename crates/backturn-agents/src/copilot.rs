//! GitHub Copilot CLI, whose hooks only the plugin registers. They have Claude Code's events and
//! tool names, without ids for prompts and calls.

use serde_json::json;

use crate::{
    agent::{AgentSpec, settings_folder},
    claude::hooks::{COMMON_FIELDS, REPLIES},
    hook::{Event, EventKind, EventSpec, HookSpec, Payload, Quirks, Replies, Target, Tools},
    install::InstallSpec,
    launch::Terminal,
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "copilot",
    title: "Copilot CLI",
    session_variable: "COPILOT_AGENT_SESSION_ID",
    home: || settings_folder("COPILOT_HOME", ".copilot"),
    hooks: HookSpec {
        events: EVENTS,
        fields: COMMON_FIELDS,
        tools: Tools { readers: READERS, editors: EDITORS },
        replies: Replies { context: |_, text| json!({"additionalContext": text}), ..REPLIES },
        quirks: Quirks { adjust, ..Quirks::NONE },
    },
    install: InstallSpec::new(|_, _| Vec::new()),
    terminal: Terminal::PLAIN,
    conversations: None,
    summaries: None,
};

/// `SessionStart` only comes with the first prompt, and `PermissionRequest` even if no one is asked.
const EVENTS: &[EventSpec] = &[
    EventSpec::new("UserPromptSubmit", EventKind::Prompt),
    EventSpec::new("PreToolUse", EventKind::ToolStart),
    EventSpec::new("PostToolUse", EventKind::ToolEnd),
    EventSpec::new("PostToolUseFailure", EventKind::ToolEnd),
    EventSpec::new("Stop", EventKind::TurnEnd),
    EventSpec::new("SessionEnd", EventKind::SessionEnd(&[])),
];

const READERS: &[&str] = &["Read", "Grep", "Glob", "WebFetch", "WebSearch", "TodoWrite"];

const EDITORS: &[(&str, Target)] = &[
    ("Write", Target::Path("/tool_input/path")),
    ("Edit", Target::Path("/tool_input/path")),
    ("Edit", Target::Patch("/tool_input")),
];

/// A subagent reports under a session id of its own. Its work counts in the step that started it.
fn adjust(payload: &Payload, event: Event) -> Option<Event> {
    payload.text(COMMON_FIELDS.subagent).is_none().then_some(event)
}
