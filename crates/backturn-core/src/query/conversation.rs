//! A session's messages. An agent keeps its own; for any other session they are in the store.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Query;
use crate::{
    base::error::{Error, Result},
    history::{Event, History},
    store::Objects,
};

/// Who a message is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A prompt.
    User,
    /// The model's words.
    Assistant,
    /// A tool's call, or its result.
    Tool,
    /// What stands for messages that were summarized.
    Summary,
}

impl Role {
    /// A stable name, as used in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
            Self::Summary => "summary",
        }
    }
}

/// One message of a conversation, as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// What it says.
    pub text: String,
    /// The turn that it is part of, if the store keeps it.
    pub turn: Option<u32>,
}

impl Message {
    /// A message that is part of no known turn.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), turn: None }
    }
}

/// Where a session's messages are kept.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conversation {
    /// The session.
    pub session: String,
    /// The agent that keeps them. Without one, [`messages`](crate::Workspace::messages) has them.
    pub agent: Option<String>,
    /// That agent's file, if it has named one.
    pub transcript: Option<PathBuf>,
}

#[cfg(feature = "fuzzing")]
impl Conversation {
    #[doc(hidden)]
    pub fn kept_in(session: &str, transcript: &std::path::Path) -> Self {
        Self { session: session.to_owned(), agent: None, transcript: Some(transcript.to_owned()) }
    }
}

impl History {
    pub(crate) fn conversation(&self, session: &str) -> Conversation {
        let ends = self.baseline_of(session).zip(self.last_record_of(session));
        let positions = ends.into_iter().flat_map(|(first, last)| first.until(last.next()));
        let mut own = positions.rev().map(|at| self.record(at)).filter(|it| it.session == session);
        let transcript = own.find_map(|record| match &record.event {
            Event::TurnBegin { transcript, .. } => Some(&transcript.as_ref()?.path),
            Event::Baseline { transcript, .. } => transcript.as_ref(),
            _ => None,
        });
        Conversation {
            session: session.to_owned(),
            agent: self.ledger().sessions.get(session).and_then(|state| state.agent.clone()),
            transcript: transcript.map(PathBuf::from),
        }
    }

    /// The messages that a session started with, and those of its own turns.
    pub(crate) fn messages(&self, objects: &Objects, session: &str) -> Result<Vec<Message>> {
        let baseline = self.baseline_of(session).map(|at| self.record(at));
        let mut messages: Vec<Message> = match baseline.and_then(|record| record.blob()) {
            Some(blob) => serde_json::from_slice(&objects.read(blob)?).map_err(|cause| {
                Error::damaged(format!("the messages in {blob} cannot be read ({cause})"))
            })?,
            None => Vec::new(),
        };
        for turn in self.turns_of(session).filter(|turn| turn.session == session) {
            let mut add =
                |role, text| messages.push(Message { role, text, turn: Some(turn.number) });
            for prompt in self.prompts(turn) {
                add(Role::User, prompt.read(objects)?);
            }
            for step in &turn.steps {
                let mut call = step.tool.clone();
                for path in step.paths.iter().flatten() {
                    call += &format!(" {path}");
                }
                if let Some(command) = &step.command {
                    call += &format!(": {}", command.read(objects)?);
                }
                add(Role::Tool, call);
            }
            if let Some(Event::TurnEnd { reply: Some(reply), .. }) =
                turn.end.map(|end| &self.record(end).event)
            {
                add(Role::Assistant, reply.read(objects)?);
            }
        }
        Ok(messages)
    }
}

impl Query<'_> {
    /// Where the messages of `session`, or else of the usual one, are kept.
    pub(crate) fn conversation(&self, session: Option<&str>) -> Result<Conversation> {
        self.repo.with_history(|history| {
            let session = match session {
                Some(name) => history.ledger().find_session(name)?.to_owned(),
                None => self.caller.session_in(self.repo, history.ledger())?,
            };
            Ok(history.conversation(&session))
        })
    }

    /// What the store has of a session's messages: its prompts, tool calls and replies.
    pub(crate) fn messages(&self, session: &str) -> Result<Vec<Message>> {
        self.repo.with_history(|history| {
            history.messages(&self.repo.store()?.objects, history.ledger().find_session(session)?)
        })
    }
}
