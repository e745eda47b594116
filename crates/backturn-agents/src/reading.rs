//! A conversation as text, and where in it a prompt stands.

use backturn_core::{Message, Result, RewindPoint, Role, Workspace};
use serde_json::Value;

use crate::{Agent, adapter::Source, summary::provider::SessionModel};

/// Of a longer tool call or result, only the start and the end are kept.
const LONGEST_TOOL_TEXT: usize = 4000;

/// Starts every summary that backturn puts into a conversation.
pub(crate) const SUMMARY_HEADING: &str =
    "Part of this conversation has been replaced by the summary below.";

pub(crate) fn framed(summary: &str) -> String {
    format!("{SUMMARY_HEADING} The files are as that part left them.\n\n{summary}")
}

#[derive(Default)]
pub(crate) struct Reading<'a> {
    /// The prompt to look for.
    pub point: Option<&'a RewindPoint>,
    /// Only that is wanted, not the messages.
    pub skims: bool,
    /// The transcript has the prompt, if only on a branch that the agent has left.
    pub found: bool,
    /// The prompt's place among the messages, unless it is on such a branch.
    pub cut: Option<usize>,
    /// The places of the messages at which the agent compacted the conversation.
    pub compactions: Vec<usize>,
    pub messages: Vec<Message>,
    /// The characters of each message, before it was shortened.
    pub sizes: Vec<usize>,
    pub model: SessionModel,
}

impl Reading<'_> {
    pub(crate) fn key(&self) -> Option<&str> {
        self.point?.key.as_deref()
    }

    /// The next message is the prompt.
    pub(crate) fn at_prompt(&mut self) {
        (self.found, self.cut) = (true, Some(self.messages.len()));
    }

    /// The model sees nothing that came before the next message.
    pub(crate) fn at_compaction(&mut self) {
        self.compactions.push(self.messages.len());
    }

    pub(crate) fn add(&mut self, role: Role, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        let role = if text.starts_with(SUMMARY_HEADING) { Role::Summary } else { role };
        self.sizes.push(text.chars().count());
        self.messages.push(Message::new(
            role,
            if self.skims { String::new() } else { shortened(role, text) },
        ));
    }

    /// The messages that the model saw before the one at `place`.
    pub(crate) fn visible_before(&self, place: usize) -> std::ops::Range<usize> {
        self.compactions.iter().copied().rfind(|&compaction| compaction <= place).unwrap_or(0)
            ..place
    }
}

pub(crate) fn shortened(role: Role, text: &str) -> String {
    if role != Role::Tool || text.len() <= LONGEST_TOOL_TEXT {
        return text.to_owned();
    }
    let start = text.floor_char_boundary(LONGEST_TOOL_TEXT * 3 / 4);
    let end = text.ceil_char_boundary(text.len() - LONGEST_TOOL_TEXT / 4);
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

/// A tool's call as text.
pub(crate) fn call_text(name: &Value, input: &Value) -> String {
    let input = input.as_str().map_or_else(|| input.to_string(), String::from);
    format!("{} {input}", name.as_str().unwrap_or("tool"))
}

/// The messages of the usual session: its agent's, or else the store's. Long tool results are
/// shortened.
pub fn messages(workspace: &Workspace) -> Result<Vec<Message>> {
    let conversation = workspace.conversation(None)?;
    let Some(agent) = conversation.agent.as_deref().and_then(Agent::named) else {
        return workspace.messages(&conversation.session);
    };
    let mut reading = Reading::default();
    agent.0.read(Source { conversation: &conversation, dir: workspace.root() }, &mut reading)?;
    Ok(reading.messages)
}
