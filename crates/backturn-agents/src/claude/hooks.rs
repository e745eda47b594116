//! Claude Code's hooks. Several other agents have adopted its payloads and replies, and start
//! from [`COMMON_FIELDS`] and [`REPLIES`].

use std::path::{Path, PathBuf};

use backturn_core::{Link, StepFinish, StepStart};
use serde_json::{Value, json};

use crate::{
    agent::AgentSpec,
    hook::{
        BEFORE_WRITE_TIMEOUT, Event, EventKind, EventSpec, Fields, HookSpec, Payload, Quirks,
        Replies, Target, Tools, scratch,
    },
    version::Version,
};

pub(super) const HOOKS: HookSpec = HookSpec {
    events: EVENTS,
    fields: FIELDS,
    tools: TOOLS,
    replies: REPLIES,
    quirks: Quirks { adjust, working_dir, project_dir, is_own_file, host, ..Quirks::NONE },
};

const EVENTS: &[EventSpec] = &[
    EventSpec::new("SessionStart", EventKind::SessionStart(START_LINKS)),
    EventSpec::new("UserPromptSubmit", EventKind::Prompt),
    EventSpec::new("PreToolUse", EventKind::ToolStart).timeout(BEFORE_WRITE_TIMEOUT),
    EventSpec::new("PermissionRequest", EventKind::PermissionRequest),
    EventSpec::new("PostToolUse", EventKind::ToolEnd),
    EventSpec::new("PostToolUseFailure", EventKind::ToolEnd),
    EventSpec::new("PostToolBatch", EventKind::Custom(batch_end)),
    EventSpec::new("SubagentStop", EventKind::SubagentEnd),
    EventSpec::new("Stop", EventKind::TurnEnd),
    EventSpec::new("StopFailure", EventKind::TurnInterrupted),
    EventSpec::new("Interrupt", EventKind::TurnInterrupted).since(Version(2, 1, 358)),
    EventSpec::new("PreSkillShellCommand", EventKind::Custom(command_of_a_prompt))
        .timeout(BEFORE_WRITE_TIMEOUT)
        .since(Version(2, 1, 358)),
    EventSpec::new("SessionEnd", EventKind::SessionEnd(END_LINKS)),
];

pub(crate) const START_LINKS: &[(&str, Link)] = &[("clear", Link::Cleared), ("fork", Link::Forked)];

/// `/branch` gives the reason `resume`.
const END_LINKS: &[(&str, Link)] =
    &[("clear", Link::Cleared), ("fork", Link::Forked), ("resume", Link::Forked)];

/// The fields that other agents have adopted.
pub(crate) const COMMON_FIELDS: Fields = Fields {
    event: &["/hook_event_name"],
    session: &["/session_id"],
    cwd: &["/cwd"],
    transcript: &["/transcript_path"],
    start_reason: &["/source"],
    end_reason: &["/reason"],
    turn_key: &["/prompt_id"],
    prompt: &["/prompt"],
    reply: &["/last_assistant_message"],
    subagent: &["/agent_id"],
    tool: &["/tool_name"],
    tool_call: &["/tool_use_id"],
    command: &["/tool_input/command"],
    tool_milliseconds: &["/duration_ms"],
    ..Fields::NONE
};

const FIELDS: Fields = Fields {
    in_background: &["/tool_input/run_in_background"],
    original_content: &["/tool_response/originalFile"],
    ..COMMON_FIELDS
};

pub(crate) const REPLIES: Replies = Replies {
    block: |text| json!({"decision": "block", "reason": text}),
    warning: |text| json!({"systemMessage": text}),
    context: |event, text| {
        let output = json!({"hookEventName": event, "additionalContext": text});
        json!({"hookSpecificOutput": output})
    },
};

const TOOLS: Tools = Tools {
    readers: READERS,
    editors: &[
        ("Write", Target::Path("/tool_input/file_path")),
        ("Edit", Target::Path("/tool_input/file_path")),
        ("MultiEdit", Target::Path("/tool_input/file_path")),
        ("NotebookEdit", Target::Path("/tool_input/notebook_path")),
    ],
};

/// A subagent's own tools have hooks, so the tool that starts a subagent counts as reading. `Skill`
/// does not, since loading a skill runs the commands in it.
const READERS: &[&str] = &[
    "Read",
    "Grep",
    "Glob",
    "LS",
    "LSP",
    "NotebookRead",
    "WebFetch",
    "WebSearch",
    "ToolSearch",
    "Agent",
    "Task",
    "SendMessage",
    "TodoRead",
    "TodoWrite",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskUpdate",
    "TaskOutput",
    "TaskStop",
    "BashOutput",
    "KillShell",
    "AskUserQuestion",
    "EnterPlanMode",
    "ExitPlanMode",
    "ListMcpResourcesTool",
    "ReadMcpResourceTool",
    "mcp__backturn__*",
];

fn adjust(payload: &Payload, mut event: Event) -> Option<Event> {
    match &mut event {
        // A compaction goes on in the same session.
        Event::SessionStart(_) if payload.text(FIELDS.start_reason) == Some("compact") => {
            return None;
        }
        Event::PermissionRequest { .. }
            if payload.text(FIELDS.tool).is_some_and(|tool| TOOLS.only_reads(tool)) =>
        {
            return None;
        }
        Event::ToolEnd(finish) => {
            finish.background |= payload.text(&["/tool_response/backgroundTaskId"]).is_some();
        }
        Event::TurnEnd(finish) => {
            let tasks = payload.json["background_tasks"].as_array();
            finish.background = tasks.map(|tasks| tasks.iter().any(runs_without_hooks));
        }
        _ => {}
    }
    Some(event)
}

/// Whether a background task may still write with no hook reporting it. A subagent has hooks.
fn runs_without_hooks(task: &Value) -> bool {
    let is_subagent = task["type"].as_str().is_some_and(|kind| kind.contains("agent"));
    let is_running = matches!(task["status"].as_str(), None | Some("running" | "pending"));
    is_running && !is_subagent
}

/// A slash command runs a shell command to make its prompt. Nothing reports the end of that, so
/// the step lasts until the next one. It is marked as waiting, which makes its changes unclear.
fn command_of_a_prompt(payload: &Payload) -> Option<Event> {
    // A skill that the model loads is a step already.
    if payload.text(&["/invoked_by"]) != Some("user") {
        return None;
    }
    let mut start = StepStart::new(payload.text(FIELDS.tool).unwrap_or("Bash"));
    start.command = payload.string(FIELDS.command);
    start.turn_key = payload.string(FIELDS.turn_key);
    start.waiting = true;
    Some(Event::ToolStart(start))
}

/// Several agents run Claude Code's hooks, from its settings or from a plugin. All but Cursor send
/// a time, which Claude Code never does.
fn host(payload: &Payload) -> Option<&'static AgentSpec> {
    if payload.has("cursor_version") || payload.has("conversation_id") {
        Some(&crate::cursor::SPEC)
    } else if !payload.has("timestamp") {
        None
    } else if payload.has("permission_mode") {
        Some(&crate::qwen::SPEC)
    } else {
        Some(&crate::copilot::SPEC)
    }
}

/// Ends all calls of a batch. A call that was denied or invalid has no other end.
fn batch_end(payload: &Payload) -> Option<Event> {
    let mut finish = StepFinish::default();
    for call in payload.json["tool_calls"].as_array()? {
        let only_reads = call["tool_name"].as_str().is_some_and(|tool| TOOLS.only_reads(tool));
        if !only_reads && let Some(id) = call["tool_use_id"].as_str() {
            finish.calls.push(id.to_owned());
        }
    }
    (!finish.calls.is_empty()).then_some(Event::ToolEnd(finish))
}

/// The payload's folder follows the agent's `cd`, which may lead anywhere. So the project's folder
/// counts, unless the agent has moved to a git worktree.
fn working_dir(payload: &Payload) -> Option<PathBuf> {
    // This step began in the project, so it must end there.
    let has_just_moved = payload.text(FIELDS.tool) == Some("EnterWorktree")
        && payload.text(FIELDS.event) == Some("PostToolUse");
    if !has_just_moved && is_in_worktree(Path::new(payload.text(FIELDS.cwd).unwrap_or("."))) {
        return None;
    }
    project_dir(payload).filter(|project| project.is_dir())
}

/// Plans, memories and the scratchpad. The settings and `CLAUDE.md` beside them are the user's.
fn is_own_file(path: &Path) -> bool {
    let home = super::home();
    let is_scratchpad = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let is_named = name == "claude"
            || name.strip_prefix("claude-").is_some_and(|user| user.parse::<u32>().is_ok());
        is_named && folder.parent().is_some_and(scratch::is_temporary_folder)
    };
    ["plans", "projects", "agent-memory"].iter().any(|name| path.starts_with(home.join(name)))
        || path.ancestors().any(is_scratchpad)
}

fn is_in_worktree(dir: &Path) -> bool {
    let Some(git) = dir.ancestors().map(|dir| dir.join(".git")).find(|git| git.exists()) else {
        return false;
    };
    std::fs::read_to_string(git).is_ok_and(|text| text.contains("/worktrees/"))
}

fn project_dir(payload: &Payload) -> Option<PathBuf> {
    // The variables may be inherited from another session, which has started this one.
    if let Ok(session) = std::env::var(super::SPEC.session_variable)
        && payload.text(FIELDS.session) != Some(&session)
    {
        return None;
    }
    let project = PathBuf::from(std::env::var_os("CLAUDE_PROJECT_DIR")?);
    project.is_absolute().then_some(project)
}
