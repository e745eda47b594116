//! Qwen Code's hooks, which have Claude Code's events and Gemini CLI's tool names.

use std::path::Path;

use backturn_core::{Link, StepFinish};

use crate::{
    claude::hooks::{COMMON_FIELDS, REPLIES},
    hook::{
        BEFORE_WRITE_TIMEOUT, Event, EventKind, EventSpec, Fields, HookSpec, Payload, Quirks,
        Target, Tools, prompts,
    },
    reading::items,
};

pub(super) const HOOKS: HookSpec = HookSpec {
    events: EVENTS,
    fields: FIELDS,
    tools: TOOLS,
    replies: REPLIES,
    quirks: Quirks {
        adjust,
        // Plans, memories and the tools' own files are kept there.
        is_own_file: |path| {
            ["tmp", "plans", "projects"]
                .iter()
                .any(|name| path.starts_with(super::home().join(name)))
        },
        ..Quirks::NONE
    },
};

pub(super) const EVENTS: &[EventSpec] = &[
    EventSpec::new("SessionStart", EventKind::SessionStart(LINKS)),
    EventSpec::new("UserPromptSubmit", EventKind::Prompt),
    EventSpec::new("PreToolUse", EventKind::ToolStart).timeout(BEFORE_WRITE_TIMEOUT),
    EventSpec::new("PostToolUse", EventKind::ToolEnd),
    EventSpec::new("PostToolUseFailure", EventKind::ToolEnd),
    EventSpec::new("PostToolBatch", EventKind::Custom(batch_end)),
    EventSpec::new("SubagentStop", EventKind::SubagentEnd),
    EventSpec::new("Stop", EventKind::TurnEnd),
    EventSpec::new("StopFailure", EventKind::TurnInterrupted),
    EventSpec::new("SessionEnd", EventKind::SessionEnd(LINKS)),
];

const LINKS: &[(&str, Link)] = &[("clear", Link::Cleared), ("branch", Link::Forked)];

const FIELDS: Fields = Fields {
    // The transcript does not have the `prompt_id`.
    turn_key: &["/timestamp"],
    prompt: &["/submitted_prompt", "/prompt"],
    // `tool_use_id` is not the same in every event of one call.
    tool_call: &["/tool_call_id", "/tool_use_id"],
    in_background: &["/tool_input/is_background"],
    original_content: &["/tool_response/returnDisplay/originalContent"],
    written_path: &["/tool_response/returnDisplay/filePath"],
    ..COMMON_FIELDS
};

const TOOLS: Tools = Tools {
    // A subagent's own tools have hooks, so the tool that starts a subagent counts as reading.
    readers: &[
        "read_file",
        "list_directory",
        "glob",
        "grep_search",
        "web_fetch",
        "web_search",
        "display_image",
        "tool_search",
        "todo_write",
        "ask_user_question",
        "enter_plan_mode",
        "exit_plan_mode",
        "get_goal",
        "propose_goal",
        "update_goal",
        "agent",
        "list_agents",
        "mcp__backturn__*",
    ],
    editors: &[
        ("write_file", Target::Path("/tool_input/file_path")),
        ("edit", Target::Path("/tool_input/file_path")),
        ("notebook_edit", Target::Path("/tool_input/notebook_path")),
    ],
};

/// A turn's key is the time of its prompt. Later events have other times, so they get no key.
fn adjust(payload: &Payload, mut event: Event) -> Option<Event> {
    event.drop_turn_key();
    match &mut event {
        // A compaction goes on in the same session.
        Event::SessionStart(_) if payload.text(FIELDS.start_reason) == Some("compact") => {
            return None;
        }
        // The event comes again, with no text, after each batch of tools.
        Event::Prompt(start) if start.prompt.is_empty() || payload.has("agent_id") => return None,
        Event::Prompt(start) => {
            start.prompt = prompts::as_typed(&start.prompt).to_owned();
            let dir = Path::new(payload.text(FIELDS.cwd).unwrap_or("."));
            let homes = [super::FAMILY.project_home(dir), super::home()];
            let expanded = payload.text(&["/prompt"]).unwrap_or_default();
            start.after_commands = prompts::ran_commands(expanded, &homes);
        }
        _ => {}
    }
    Some(event)
}

/// Ends all calls of a batch. A call that was denied or invalid has no other end.
fn batch_end(payload: &Payload) -> Option<Event> {
    let mut finish = StepFinish::default();
    for call in items(&payload.json["tool_calls"]) {
        if !call["tool_name"].as_str().is_some_and(|tool| TOOLS.only_reads(tool)) {
            finish.calls.extend(call["tool_call_id"].as_str().map(String::from));
        }
    }
    (!finish.calls.is_empty()).then_some(Event::ToolEnd(finish))
}
