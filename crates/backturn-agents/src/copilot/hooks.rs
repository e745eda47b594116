//! The hooks of Copilot CLI and of VS Code's agent. Both have Claude Code's events and fields, with
//! no id for a prompt. The CLI has Claude Code's tool names too, and no id for a call.
//!
//! No test runs VS Code's agent. Its tools follow its documentation.

use std::path::Path;

use backturn_core::Link;
use serde_json::json;

use super::events;
use crate::{
    claude::hooks::{COMMON_FIELDS, REPLIES},
    hook::{
        BEFORE_WRITE_TIMEOUT, Event, EventKind, EventSpec, Fields, HookSpec, Payload, Quirks,
        Replies, Target, Tools, transcript_at,
    },
};

pub(super) const HOOKS: HookSpec = HookSpec {
    events: EVENTS,
    fields: FIELDS,
    tools: Tools { readers: READERS, editors: EDITORS },
    replies: Replies {
        // The CLI reads the first of each pair of forms, and VS Code the second.
        block: |text| json!({"decision": "block", "reason": text, "continue": false, "stopReason": text}),
        context: |event, text| {
            let mut reply = (REPLIES.context)(event, text);
            reply["additionalContext"] = text.into();
            reply
        },
        ..REPLIES
    },
    quirks: Quirks {
        adjust,
        // Plans are kept there.
        is_own_file: |path| path.starts_with(super::sessions_folder()),
        is_parent: |payload| !is_from_editor(payload),
        ..Quirks::NONE
    },
};

/// `PermissionRequest` is of no use, since it comes even if no one is asked.
const EVENTS: &[EventSpec] = &[
    EventSpec::new("SessionStart", EventKind::SessionStart(&[("new", Link::Cleared)])),
    EventSpec::new("UserPromptSubmit", EventKind::Prompt),
    EventSpec::new("PreToolUse", EventKind::ToolStart).timeout(BEFORE_WRITE_TIMEOUT),
    EventSpec::new("PostToolUse", EventKind::ToolEnd),
    EventSpec::new("PostToolUseFailure", EventKind::ToolEnd),
    EventSpec::new("SubagentStop", EventKind::SubagentEnd),
    EventSpec::new("Stop", EventKind::TurnEnd),
    EventSpec::new("SessionEnd", EventKind::SessionEnd(&[])),
];

const FIELDS: Fields = Fields {
    // A subagent reports under a session id of its own.
    session: &["/parent_agent_id", "/session_id", "/sessionId"],
    turn_key: &["/timestamp"],
    in_background: &["/tool_input/detach", "/tool_input/isBackground"],
    ..COMMON_FIELDS
};

/// `Agent` is not here: see [`adjust`].
const READERS: &[&str] = &[
    "Read",
    "Grep",
    "Glob",
    "WebFetch",
    "WebSearch",
    "TodoWrite",
    "AskUserQuestion",
    "ask_user",
    "skill",
    "sql",
    "session_store_sql",
    "list_bash",
    "read_agent",
    "list_agents",
    "write_agent",
    "exit_plan_mode",
    "fetch_copilot_cli_documentation",
    "backturn-*",
    // These are VS Code's.
    "read_file",
    "list_dir",
    "file_search",
    "grep_search",
    "semantic_search",
    "get_errors",
    "get_changed_files",
    "get_terminal_output",
    "fetch_webpage",
    "manage_todo_list",
];

const EDITORS: &[(&str, Target)] = &[
    ("Write", Target::Path("/tool_input/path")),
    ("Edit", Target::Path("/tool_input/path")),
    ("Edit", Target::Patch("/tool_input")),
    // These are VS Code's.
    ("create_file", Target::Path("/tool_input/filePath")),
    ("replace_string_in_file", Target::Path("/tool_input/filePath")),
    ("insert_edit_into_file", Target::Path("/tool_input/filePath")),
    ("edit_notebook_file", Target::Path("/tool_input/filePath")),
    ("multi_replace_string_in_file", Target::EachPath("/tool_input/replacements", "filePath")),
    ("apply_patch", Target::Patch("/tool_input/input")),
];

/// VS Code names a transcript in every payload, and never one in the CLI's folder of sessions.
fn is_from_editor(payload: &Payload) -> bool {
    payload.text(FIELDS.transcript).is_some_and(|path| !events::is_log(Path::new(path)))
}

/// A turn's key is the time of its prompt. Later events have other times, so they get no key.
fn adjust(payload: &Payload, mut event: Event) -> Option<Event> {
    event.drop_turn_key();
    event.identify_call(payload);
    if payload.has("agent_id") {
        return adjust_for_subagent(payload, event);
    }
    // The tools of the session's own subagents are steps, so starting one of those writes nothing.
    if payload.text(FIELDS.tool) == Some("Agent") {
        return None;
    }
    match &mut event {
        // VS Code has many chats at once, and a new one does not follow from another.
        Event::SessionStart(start) if is_from_editor(payload) => start.link = None,
        Event::Prompt(start) => {
            start.prompt = as_typed(&start.prompt);
            if !is_from_editor(payload)
                && let Some(log) = payload.text(FIELDS.session).and_then(events::log_of)
            {
                start.transcript = Some(transcript_at(log.to_string_lossy().into_owned()));
            }
        }
        Event::ToolEnd(finish) => finish.background |= runs_on(payload),
        _ => {}
    }
    Some(event)
}

/// Only a subagent's tool calls count, in the user's turn.
fn adjust_for_subagent(payload: &Payload, mut event: Event) -> Option<Event> {
    // The parent of a nested subagent is no session, and has no folder. The step that started the
    // nested one covers its work.
    let sessions = super::sessions_folder();
    let is_nested = |parent: &str| sessions.is_dir() && !sessions.join(parent).is_dir();
    if payload.text(&["/parent_agent_id"]).is_some_and(is_nested) {
        return None;
    }
    match &mut event {
        Event::ToolStart(_) => {}
        Event::ToolEnd(finish) => finish.background |= runs_on(payload),
        _ => return None,
    }
    Some(event)
}

/// Whether a shell tool has returned while its command is still running.
fn runs_on(payload: &Payload) -> bool {
    let result = payload.text(&["/tool_result/text_result_for_llm"]).unwrap_or_default();
    payload.text(&["/tool_input/mode"]) == Some("async") || result.contains("is still running")
}

/// Takes away what the CLI puts around a prompt in plan mode, and around a skill's arguments.
fn as_typed(prompt: &str) -> String {
    let prompt = match prompt.strip_prefix("[[PLAN]] ") {
        Some(rest) => rest.split_once("\n\nMy request: ").map_or(rest, |(_, typed)| typed),
        None => prompt,
    };
    let command = || {
        let (before, context) = prompt.split_once("<skill-context name=\"")?;
        before.starts_with("The user explicitly invoked").then_some(())?;
        let (name, body) = context.split_once('"')?;
        let body = body.trim_end().strip_suffix("</skill-context>")?;
        let arguments = body.rsplit_once("\nARGUMENTS: ").map_or("", |(_, arguments)| arguments);
        Some(format!("/{name} {arguments}").trim_end().to_owned())
    };
    command().unwrap_or_else(|| prompt.to_owned())
}
