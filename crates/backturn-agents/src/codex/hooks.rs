//! Codex's hooks, whose payloads follow Claude Code's.

use backturn_core::Link;

use crate::{
    claude::hooks::{COMMON_FIELDS, REPLIES, START_LINKS},
    hook::{
        BEFORE_WRITE_TIMEOUT, Event, EventKind, EventSpec, Fields, HookSpec, Payload, Quirks,
        Target, Tools,
    },
    jsonl,
};

pub(super) const HOOKS: HookSpec = HookSpec {
    events: EVENTS,
    fields: FIELDS,
    tools: Tools {
        readers: READERS,
        editors: &[("apply_patch", Target::Patch("/tool_input/command"))],
    },
    replies: REPLIES,
    quirks: Quirks {
        adjust,
        is_own_file: |path| path.starts_with(super::home().join("memories")),
        ..Quirks::NONE
    },
};

/// Codex allows no more than 3 s at an interrupt and at the end. Any change to a name or a timeout
/// here ends the user's trust in that hook.
const EVENTS: &[EventSpec] = &[
    EventSpec::new("SessionStart", EventKind::SessionStart(START_LINKS)),
    EventSpec::new("UserPromptSubmit", EventKind::Prompt),
    EventSpec::new("PreToolUse", EventKind::ToolStart).timeout(BEFORE_WRITE_TIMEOUT),
    EventSpec::new("PermissionRequest", EventKind::PermissionRequest),
    EventSpec::new("PostToolUse", EventKind::ToolEnd),
    EventSpec::new("SubagentStop", EventKind::SubagentEnd),
    EventSpec::new("Stop", EventKind::TurnEnd),
    EventSpec::new("Interrupt", EventKind::TurnInterrupted).timeout(3),
    EventSpec::new("SessionEnd", EventKind::SessionEnd(&[])).timeout(3),
];

const FIELDS: Fields = Fields { turn_key: &["/turn_id"], ..COMMON_FIELDS };

/// A subagent's own tools have hooks, so the tools that manage subagents count as reading.
const READERS: &[&str] = &[
    "read_file",
    "list_dir",
    "grep_files",
    "view_image",
    "web_search",
    "tool_search",
    "update_plan",
    "request_user_input",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
    "get_goal",
    "create_goal",
    "update_goal",
    "list_agent_models",
    "*list_agents",
    "*spawn_agent",
    "*wait_agent",
    "*resume_agent",
    "*interrupt_agent",
    "*close_agent",
    "*send_input",
    "mcp__backturn__*",
];

fn adjust(payload: &Payload, mut event: Event) -> Option<Event> {
    if payload.text(FIELDS.subagent).is_some() {
        return adjust_for_subagent(event);
    }
    match &mut event {
        // A compaction goes on in the same session.
        Event::SessionStart(_) if payload.text(FIELDS.start_reason) == Some("compact") => {
            return None;
        }
        Event::SessionStart(start) if start.link == Some(Link::Forked) => {
            start.parent = forked_from(payload);
        }
        Event::TurnEnd(finish) => finish.tools_go_on = true,
        _ => {}
    }
    Some(event)
}

/// A subagent has sessions and turns of its own. Only its tool calls count, in the user's turn.
fn adjust_for_subagent(mut event: Event) -> Option<Event> {
    event.drop_turn_key();
    matches!(event, Event::ToolStart(_) | Event::ToolEnd(_) | Event::PermissionRequest { .. })
        .then_some(event)
}

/// Only the first line of a fork's rollout names the session that it comes from.
fn forked_from(payload: &Payload) -> Option<String> {
    let description = jsonl::first_line(payload.text(FIELDS.transcript)?.as_ref())?;
    description["payload"]["forked_from_id"].as_str().map(String::from)
}
