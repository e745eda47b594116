//! Gemini CLI's hooks, which have Claude Code's fields under other event and tool names.

use backturn_core::{Link, StepStart};

use crate::{
    claude::hooks::{COMMON_FIELDS, REPLIES},
    hook::{
        BEFORE_WRITE_TIMEOUT, Event, EventKind, EventSpec, Fields, HookSpec, Payload, Quirks,
        Target, Tools,
    },
};

pub(super) const HOOKS: HookSpec = HookSpec {
    events: EVENTS,
    fields: Fields {
        turn_key: &["/timestamp"],
        reply: &["/prompt_response"],
        in_background: &["/tool_input/is_background"],
        original_content: &["/tool_response/returnDisplay/originalContent"],
        ..COMMON_FIELDS
    },
    tools: Tools {
        readers: READERS,
        editors: &[
            ("write_file", Target::Path("/tool_input/file_path")),
            ("replace", Target::Path("/tool_input/file_path")),
        ],
    },
    replies: REPLIES,
    quirks: Quirks {
        adjust,
        // Plans and the tools' own files are kept there.
        is_own_file: |path| path.starts_with(super::home().join("tmp")),
        ..Quirks::NONE
    },
};

const EVENTS: &[EventSpec] = &[
    EventSpec::new("SessionStart", EventKind::SessionStart(LINKS)),
    EventSpec::new("BeforeAgent", EventKind::Prompt).timeout(BEFORE_WRITE_TIMEOUT),
    EventSpec::new("BeforeTool", EventKind::ToolStart).timeout(BEFORE_WRITE_TIMEOUT),
    EventSpec::new("Notification", EventKind::PermissionRequest),
    EventSpec::new("AfterTool", EventKind::ToolEnd),
    EventSpec::new("AfterAgent", EventKind::TurnEnd),
    EventSpec::new("SessionEnd", EventKind::SessionEnd(LINKS)),
];

const LINKS: &[(&str, Link)] = &[("clear", Link::Cleared)];

const READERS: &[&str] = &[
    "read_file",
    "read_many_files",
    "list_directory",
    "glob",
    "grep_search",
    "search_file_content",
    "google_web_search",
    "web_fetch",
    "get_internal_docs",
    "activate_skill",
    "ask_user",
    "write_todos",
    "update_topic",
    "complete_task",
    "enter_plan_mode",
    "exit_plan_mode",
    "read_mcp_resource",
    "list_mcp_resources",
    "invoke_agent",
    "list_background_processes",
    "read_background_output",
    "tracker_*",
    "mcp_backturn_*",
];

/// A turn's key is the time of its prompt. Later events have other times, so they get no key.
fn adjust(payload: &Payload, mut event: Event) -> Option<Event> {
    match &mut event {
        // In an editor no tool is reported, so there the prompt comes just before the first write.
        Event::Prompt(start) => start.stepwise = false,
        Event::ToolStart(start) => adjust_step(payload, start),
        Event::PermissionRequest { .. }
            if payload.text(&["/notification_type"]) != Some("ToolPermission") =>
        {
            return None;
        }
        Event::ToolEnd(finish) => {
            if let Some(start) = &mut finish.start {
                adjust_step(payload, start);
                finish.calls = Vec::from_iter(start.call.clone());
            }
            let output = payload.text(&["/tool_response/llmContent"]).unwrap_or_default();
            finish.background |= output.contains("Background PIDs:");
        }
        Event::TurnEnd(finish) => finish.key = None,
        _ => {}
    }
    Some(event)
}

/// The payload has no id for a tool call, so a hash of the tool's input stands for one.
fn adjust_step(payload: &Payload, start: &mut StepStart) {
    let mut input = payload.json["tool_input"].clone();
    input.sort_all_objects();
    let hash = crc32fast::hash(input.to_string().as_bytes());
    start.call = Some(format!("{}-{hash:08x}", start.tool));
    start.turn_key = None;
}
