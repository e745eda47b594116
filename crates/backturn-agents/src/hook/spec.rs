//! The table that says what an agent's hooks send, and how they are answered.

use std::path::{Path, PathBuf};

use backturn_core::Link;
use serde_json::Value;

use super::{Event, Payload};
use crate::{agent::AgentSpec, version::Version};

/// The seconds after which an agent gives up on a hook. The hook returns well before.
const DEFAULT_TIMEOUT: u32 = 30;
/// The timeout of a hook that may have to wait for the session's first checkpoint.
pub(crate) const BEFORE_WRITE_TIMEOUT: u32 = 130;

pub(crate) struct HookSpec {
    /// The events that backturn registers for. Any other event is ignored.
    pub events: &'static [EventSpec],
    pub fields: Fields,
    pub tools: Tools,
    pub replies: Replies,
    pub quirks: Quirks,
}

/// One of an agent's hook events.
pub(crate) struct EventSpec {
    /// The agent's name for the event.
    pub name: &'static str,
    pub kind: EventKind,
    pub timeout_seconds: u32,
    /// The oldest version that is known to have the event, if an older one that is tested lacks it.
    pub since: Option<Version>,
}

impl EventSpec {
    pub(crate) const fn new(name: &'static str, kind: EventKind) -> Self {
        Self { name, kind, timeout_seconds: DEFAULT_TIMEOUT, since: None }
    }

    pub(crate) const fn since(self, version: Version) -> Self {
        Self { since: Some(version), ..self }
    }

    pub(crate) const fn timeout(self, timeout_seconds: u32) -> Self {
        Self { timeout_seconds, ..self }
    }
}

/// The reasons for a session's start or end that link it to another session.
pub(crate) type Links = &'static [(&'static str, Link)];

/// What a hook event means.
#[derive(Clone, Copy)]
pub(crate) enum EventKind {
    SessionStart(Links),
    SessionEnd(Links),
    Prompt,
    ToolStart,
    /// A tool call waits for the user's approval.
    PermissionRequest,
    ToolEnd,
    /// All tool calls of a subagent have ended.
    SubagentEnd,
    TurnEnd,
    TurnInterrupted,
    /// An event that only this agent has, with the function that parses it.
    Custom(fn(&Payload) -> Option<Event>),
}

/// JSON pointers to one value in a payload. The first pointer that leads to a value counts, and
/// the list is empty if the agent does not send the value.
pub(crate) type Pointers = &'static [&'static str];

/// Where an agent's payloads have each value.
pub(crate) struct Fields {
    pub event: Pointers,
    pub session: Pointers,
    pub cwd: Pointers,
    pub transcript: Pointers,
    /// Why a session starts, to be looked up in the event's [`Links`].
    pub start_reason: Pointers,
    /// Why a session ends, to be looked up in the event's [`Links`].
    pub end_reason: Pointers,
    /// The session that a linked session comes from.
    pub parent_session: Pointers,
    /// What identifies a turn, among the events and in the transcript.
    pub turn_key: Pointers,
    pub prompt: Pointers,
    /// The model's last message of a turn.
    pub reply: Pointers,
    pub subagent: Pointers,
    pub tool: Pointers,
    pub tool_call: Pointers,
    /// What a shell tool runs: a command line, or a list of words.
    pub command: Pointers,
    pub tool_milliseconds: Pointers,
    /// A flag that says that the tool goes on in the background.
    pub in_background: Pointers,
    /// The text that an edit tool found in its file.
    pub original_content: Pointers,
    /// The file that an edit tool has written, which need not be the one that it named.
    pub written_path: Pointers,
}

impl Fields {
    /// The start for an agent that lists only the values that it sends.
    pub(crate) const NONE: Self = Self {
        event: &[],
        session: &[],
        cwd: &[],
        transcript: &[],
        start_reason: &[],
        end_reason: &[],
        parent_session: &[],
        turn_key: &[],
        prompt: &[],
        reply: &[],
        subagent: &[],
        tool: &[],
        tool_call: &[],
        command: &[],
        tool_milliseconds: &[],
        in_background: &[],
        original_content: &[],
        written_path: &[],
    };

    /// Whether the top-level field `name` is needed to take a checkpoint at all.
    pub(super) fn is_essential(&self, name: &str) -> bool {
        let essential = [
            self.event,
            self.session,
            self.cwd,
            self.transcript,
            self.turn_key,
            self.subagent,
            self.tool,
            self.tool_call,
        ];
        essential.into_iter().flatten().any(|pointer| pointer.split('/').nth(1) == Some(name))
    }
}

/// An agent's tools. A tool that is in neither list may write anything, as a shell does.
pub(crate) struct Tools {
    /// The tools that write nothing. A name may start or end with the wildcard `*`. At the start
    /// it stands for one of the agent's own namespaces, and never for an MCP server.
    pub readers: &'static [&'static str],
    /// The tools whose input says which files they write. A tool may have several rows.
    pub editors: &'static [(&'static str, Target)],
}

/// Where the input of an edit tool names its files.
pub(crate) enum Target {
    /// The JSON pointer to a path.
    Path(&'static str),
    /// The JSON pointer to a list, and the field that has a path in each of its items.
    EachPath(&'static str, &'static str),
    /// The JSON pointer to a patch in the `*** Begin Patch` format.
    Patch(&'static str),
}

impl Tools {
    pub(crate) fn only_reads(&self, tool: &str) -> bool {
        self.readers.iter().any(|pattern| {
            if let Some(prefix) = pattern.strip_suffix('*') {
                tool.starts_with(prefix)
            } else if let Some(suffix) = pattern.strip_prefix('*') {
                tool.ends_with(suffix) && !tool.starts_with("mcp")
            } else {
                tool == *pattern
            }
        })
    }

    pub(super) fn edits(&self, tool: &str) -> bool {
        self.editors.iter().any(|(name, _)| *name == tool)
    }

    /// The paths that a call of `tool` writes. The list is empty if they cannot be told.
    pub(super) fn written_paths<'a>(&self, tool: &str, payload: &'a Payload) -> Vec<&'a str> {
        let mut paths = Vec::new();
        for (_, target) in self.editors.iter().filter(|(name, _)| *name == tool) {
            match target {
                Target::Path(pointer) => paths.extend(payload.text(&[pointer])),
                Target::EachPath(pointer, field) => {
                    let items = payload.json.pointer(pointer).and_then(Value::as_array);
                    paths.extend(items.into_iter().flatten().filter_map(|it| it[field].as_str()));
                }
                Target::Patch(pointer) => {
                    let patch = payload.text(&[pointer]).unwrap_or_default();
                    paths.extend(patch.lines().filter_map(path_in_patch_header));
                }
            }
        }
        paths
    }
}

fn path_in_patch_header(line: &str) -> Option<&str> {
    let headers = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    headers.iter().find_map(|header| line.trim().strip_prefix(header)).map(str::trim)
}

/// What a hook prints for its agent. Each function returns the fields of a JSON object.
pub(crate) struct Replies {
    /// Stops the prompt, and shows this text to the user.
    pub block: fn(text: &str) -> Value,
    /// Shows this text to the user, and lets the agent go on.
    pub warning: fn(text: &str) -> Value,
    /// Gives this text to the model, in reply to the event with this name.
    pub context: fn(event: &str, text: &str) -> Value,
}

/// What the table cannot say about an agent.
pub(crate) struct Quirks {
    /// Corrects the event that the table gave, or returns `None` to ignore it.
    pub adjust: fn(&Payload, Event) -> Option<Event>,
    /// The folder that the session works in, if that is not the payload's `cwd`.
    pub working_dir: fn(&Payload) -> Option<PathBuf>,
    /// The folder that the agent was started in, if it says. That folder may be gone by now.
    pub project_dir: fn(&Payload) -> Option<PathBuf>,
    /// Whether the agent keeps the file at this path for itself, as it does a plan or a memory.
    pub is_own_file: fn(&Path) -> bool,
    /// The agent that has sent this payload, if that is another one which runs this agent's hooks.
    pub host: fn(&Payload) -> Option<&'static AgentSpec>,
    /// Whether the process that starts the hook is known to last as long as the session.
    pub is_parent: fn(&Payload) -> bool,
    /// Whether the agent may take the user's variables out of the environment of its hooks.
    pub strips_variables: bool,
}

impl Quirks {
    pub(crate) const NONE: Self = Self {
        adjust: |_, event| Some(event),
        working_dir: |_| None,
        project_dir: |_| None,
        is_own_file: |_| false,
        host: |_| None,
        is_parent: |_| true,
        strips_variables: false,
    };
}
