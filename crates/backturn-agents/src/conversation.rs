//! The optional part of an agent that reads and forks its conversations.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
};

use backturn_core::{
    Conversation, Cut, Error, ErrorKind, Forked, Message, Result, RewindPoint, Workspace,
};

use crate::{
    Agent,
    reading::Reading,
    relocation::{Relocation, copy_transcript},
};

/// The hint of every error that leaves a conversation out of reach.
pub(crate) const CODE_ONLY_HINT: &str =
    "Nothing was changed. `rewind TURN --code` still takes the files back.";

/// Access to the conversations that an agent keeps.
pub(crate) trait Conversations: Sync {
    /// Gives `reading` the conversation's messages, and the position of the prompt that it seeks.
    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()>;

    /// Makes a new session, cut at the prompt of `point`. [`Self::read`] has found that prompt.
    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked>;

    /// Makes a new session, cut at `point`, that the agent can resume in a fork of the workspace.
    fn copy(&self, source: Source<'_>, point: &RewindPoint, to: Relocation<'_>) -> Result<Forked> {
        copy_transcript(self, source, point, to, |transcript| self.place(transcript, to))
    }

    /// Where the agent looks for `transcript` when it runs in a fork of the workspace.
    fn place(&self, transcript: &Path, _to: Relocation<'_>) -> io::Result<PathBuf> {
        Ok(transcript.to_owned())
    }

    /// Gives the fork its title once the rewind is done, if the agent keeps titles apart.
    fn name(&self, _forked: &Forked, _title: &str) {}

    /// Removes what [`Self::fork`] made. The caller removes the staged file.
    fn discard(&self, _source: Source<'_>, _forked: &Forked) {}
}

/// A conversation that an agent keeps.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub conversation: &'a Conversation,
    /// The workspace's root.
    pub dir: &'a Path,
}

impl<'a> Source<'a> {
    /// The file that holds the conversation.
    pub(crate) fn transcript(&self) -> Result<&'a Path> {
        let Some(path) = self.conversation.transcript.as_deref() else {
            let session = &self.conversation.session;
            return Err(refusal(format!("the agent never said where it keeps session {session}")));
        };
        if !path.is_file() {
            return Err(refusal(format!("the conversation {} is gone", path.display())));
        }
        Ok(path)
    }
}

/// The name of a fork in its agent's list of sessions. The time tells apart the forks of one turn.
pub(crate) fn fork_title(point: &RewindPoint, cut: &Cut) -> String {
    const MAX_PROMPT_CHARACTERS: usize = 60;
    let what = match cut {
        Cut::Before if point.is_end => "Copied before",
        Cut::Before => "Rewound to before",
        Cut::SummaryAfter(_) => "Summarized from",
        Cut::SummaryBefore(_) => "Summarized before",
    };
    let now = jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::now());
    let time = now.strftime("%H:%M:%S");
    let line = point.prompt.lines().next().unwrap_or_default().chars();
    let start: String = line.filter(|c| !c.is_control()).take(MAX_PROMPT_CHARACTERS).collect();
    format!("{what} turn {} at {time}: {start}", point.turn).trim_end_matches(": ").to_owned()
}

/// How to reach the conversations of the agent with this name, if backturn can.
pub(crate) fn conversations_of(agent: &str) -> Option<&'static dyn Conversations> {
    Agent::named(agent)?.spec.conversations
}

/// The error for a conversation that cannot be forked as it is.
pub(crate) fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Refused, message).with_hint(CODE_ONLY_HINT)
}

/// The error for a conversation at `place` whose format is not the expected one.
pub(crate) fn unrecognised(place: impl Display, why: &str) -> Error {
    refusal(format!(
        "the conversation in {place} has a shape that this backturn does not know: {why}"
    ))
}

/// The messages of the workspace's default session, from its agent or else from the store. Long
/// tool results are shortened.
pub fn messages(workspace: &Workspace) -> Result<Vec<Message>> {
    let conversation = workspace.conversation(None)?;
    let Some(conversations) = conversation.agent.as_deref().and_then(conversations_of) else {
        return workspace.messages(&conversation.session);
    };
    let source = Source { conversation: &conversation, dir: workspace.root() };
    let mut reading = Reading::default();
    conversations.read(source, &mut reading)?;
    Ok(reading.messages)
}
