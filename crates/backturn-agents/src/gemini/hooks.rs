//! Gemini CLI's hooks, which have Claude Code's fields under other event and tool names.

use std::path::Path;

use backturn_core::Link;

use crate::{
    claude::hooks::{COMMON_FIELDS, REPLIES},
    hook::{
        BEFORE_WRITE_TIMEOUT, Event, EventKind, EventSpec, Fields, HookSpec, Payload, Quirks,
        Target, Tools, prompts,
    },
};

pub(super) const HOOKS: HookSpec = HookSpec {
    events: EVENTS,
    fields: Fields {
        turn_key: &["/timestamp"],
        reply: &["/prompt_response"],
        in_background: &["/tool_input/is_background"],
        original_content: &["/tool_response/returnDisplay/originalContent"],
        written_path: &["/tool_response/returnDisplay/filePath"],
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
        // It does so where it thinks that it runs in CI.
        strips_variables: true,
        ..Quirks::NONE
    },
};

pub(super) const EVENTS: &[EventSpec] = &[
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
    event.drop_turn_key();
    event.identify_call(payload);
    match &mut event {
        Event::Prompt(start) => {
            // In an editor no tool is reported, so there the prompt comes just before the first write.
            start.stepwise = false;
            start.prompt = prompts::as_typed(&start.prompt).to_owned();
            let dir = Path::new(payload.text(COMMON_FIELDS.cwd).unwrap_or("."));
            let homes = [super::FAMILY.project_home(dir), super::home()];
            start.after_commands = prompts::ran_commands(&start.prompt, &homes);
        }
        Event::PermissionRequest { .. }
            if payload.text(&["/notification_type"]) != Some("ToolPermission") =>
        {
            return None;
        }
        Event::ToolEnd(finish) => {
            let output = payload.text(&["/tool_response/llmContent"]).unwrap_or_default();
            finish.background |= output.contains("Background PIDs:");
        }
        _ => {}
    }
    Some(event)
}
