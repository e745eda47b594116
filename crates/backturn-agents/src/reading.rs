//! A conversation as text, and where in it a prompt stands.

use backturn_core::{Message, RewindPoint, Role};
use serde_json::Value;

use crate::summary::provider::SessionModel;

/// Of a longer tool call or result, only the start and the end are kept.
const MAX_TOOL_TEXT: usize = 4000;

/// Starts every summary that backturn puts into a conversation.
pub(crate) const SUMMARY_HEADING: &str =
    "Part of this conversation has been replaced by the summary below.";

/// The text of the message that carries `summary` in a forked conversation.
pub(crate) fn framed_summary(summary: &str) -> String {
    format!("{SUMMARY_HEADING} The files are as that part left them.\n\n{summary}")
}

/// What has been read of a conversation so far. An agent's reader adds the messages in order.
#[derive(Default)]
pub(crate) struct Reading<'a> {
    /// The prompt to look for.
    pub point: Option<&'a RewindPoint>,
    /// Whether only the positions of the messages are wanted, and not their text.
    pub skip_text: bool,
    /// The transcript has the prompt, if only on a branch that the agent has left.
    pub found: bool,
    /// The prompt's position among the messages, unless it is on a branch that the agent has left.
    pub prompt_position: Option<usize>,
    /// The positions of the messages at which the agent compacted the conversation.
    pub compactions: Vec<usize>,
    pub messages: Vec<Message>,
    /// The characters of each message, before it was shortened.
    pub sizes: Vec<usize>,
    pub model: SessionModel,
}

impl Reading<'_> {
    /// The agent's key for the turn whose prompt is looked for.
    pub(crate) fn key(&self) -> Option<&str> {
        self.point?.key.as_deref()
    }

    /// The next message is the prompt.
    pub(crate) fn mark_prompt(&mut self) {
        self.found = true;
        self.prompt_position = Some(self.messages.len());
    }

    /// The model sees nothing that came before the next message.
    pub(crate) fn mark_compaction(&mut self) {
        self.compactions.push(self.messages.len());
    }

    pub(crate) fn add(&mut self, role: Role, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let role = if text.starts_with(SUMMARY_HEADING) { Role::Summary } else { role };
        self.sizes.push(text.chars().count());
        let kept = if self.skip_text { String::new() } else { shortened(role, text) };
        self.messages.push(Message::new(role, kept));
    }

    /// The messages that the model saw before the one at `position`.
    pub(crate) fn visible_before(&self, position: usize) -> std::ops::Range<usize> {
        let last_compaction = self.compactions.iter().copied().rfind(|&at| at <= position);
        last_compaction.unwrap_or(0)..position
    }
}

pub(crate) fn shortened(role: Role, text: &str) -> String {
    if role != Role::Tool || text.len() <= MAX_TOOL_TEXT {
        return text.to_owned();
    }
    let start = text.floor_char_boundary(MAX_TOOL_TEXT * 3 / 4);
    let end = text.ceil_char_boundary(text.len() - MAX_TOOL_TEXT / 4);
    format!("{}\n[… {} bytes left out …]\n{}", &text[..start], end - start, &text[end..])
}

/// The text of a message's content, which is a string or a list of parts.
pub(crate) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        _ => String::new(),
    }
}

/// The items of a JSON array. Any other value has none.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Whether `stored`, a prompt in a transcript, can be the one that a hook reported as `reported`.
/// An agent expands slash commands and `@file`, so only the start of other prompts must agree.
pub(crate) fn may_be_same_prompt(stored: &str, reported: &str) -> bool {
    let start =
        |text: &str| -> String { text.trim().chars().take_while(|&c| c != '@').take(40).collect() };
    reported.starts_with('/') || start(stored) == start(reported)
}

/// A tool's call as text.
pub(crate) fn call_text(name: &Value, input: &Value) -> String {
    let input = input.as_str().map_or_else(|| input.to_string(), String::from);
    format!("{} {input}", name.as_str().unwrap_or("tool"))
}
