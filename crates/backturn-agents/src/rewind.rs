//! A rewind from start to end: plan, summarize, fork, apply. Every front end goes through this.

use std::{ops::Range, sync::atomic::AtomicBool};

use backturn_core::{
    Applied, Conversation, Cut, Error, ErrorKind, Files, Plan, Result, RewindPoint, Workspace,
};

use crate::{
    Agent,
    conversation::{Source, conversations_of, fork_title, refusal},
    reading::Reading,
    summary::{Summarizer, provider},
};

/// What a rewind takes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The files, and the conversation.
    Both,
    /// The files. The agent is told with its next prompt.
    Code,
    /// The conversation.
    Conversation,
    /// The conversation, with a summary in place of what goes.
    Summarize,
    /// Nothing from the prompt on; a summary takes the place of what came before.
    SummarizeBefore,
}

impl Mode {
    /// Whether files go back.
    pub fn changes_files(self) -> bool {
        matches!(self, Self::Both | Self::Code)
    }

    /// Whether a model is asked for a summary.
    pub fn summarizes(self) -> bool {
        matches!(self, Self::Summarize | Self::SummarizeBefore)
    }

    fn cut(self, summary: String) -> Option<Cut> {
        match self {
            Self::Code => None,
            Self::Both | Self::Conversation => Some(Cut::Before),
            Self::Summarize => Some(Cut::SummaryAfter(summary)),
            Self::SummarizeBefore => Some(Cut::SummaryBefore(summary)),
        }
    }
}

/// A rewind that has not happened yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rewind {
    /// Where it goes.
    pub point: RewindPoint,
    /// What it does to the files.
    pub plan: Plan,
    mode: Mode,
    agent: Option<Agent>,
    /// The conversation that holds the prompt.
    source: Conversation,
    summary_destination: Option<String>,
}

/// A summary, and what it saved.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Summarized {
    /// What the model wrote.
    pub text: String,
    /// The characters of the conversation before the summary.
    pub before: usize,
    /// The characters of the conversation with the summary in place.
    pub after: usize,
}

/// A rewind that has happened.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rewound {
    /// The session to go on in.
    pub session: String,
    /// Its agent, unless the store keeps its messages.
    pub agent: Option<Agent>,
    /// `None` if there was nothing to do.
    pub applied: Option<Applied>,
    /// The summary, if one was asked for.
    pub summarized: Option<Summarized>,
}

impl Rewind {
    /// Plans a rewind to just before the prompt of `turn`. If the mode changes files, `files` says
    /// how. It fails here if the conversation cannot be forked there, or no model can be asked.
    pub fn plan(workspace: &Workspace, turn: &str, mode: Mode, files: Files) -> Result<Self> {
        let point = workspace.rewind_point(turn)?;
        let Checked { source, summary_destination } =
            check_modes(workspace, &point, &[mode]).pop().expect("one for each mode")?;
        let agent = source.agent.as_deref().and_then(Agent::named);
        let mut plan = workspace
            .plan_rewind(&point, if mode.changes_files() { files } else { Files::Stay })?;
        if let Some(cut) = mode.cut(String::new()) {
            plan.summary = point.describe(&cut, mode.changes_files());
        }
        Ok(Self { point, plan, mode, agent, source, summary_destination })
    }

    /// Where [`Self::summarize`] sends the conversation, in words. `None` if the mode has no summary.
    pub fn summary_destination(&self) -> Option<&str> {
        self.summary_destination.as_deref()
    }

    /// For each of `modes`, the conversation that it would fork, or why it cannot.
    pub fn check(
        workspace: &Workspace,
        point: &RewindPoint,
        modes: &[Mode],
    ) -> Vec<Result<Conversation>> {
        let checked = check_modes(workspace, point, modes);
        checked.into_iter().map(|checked| Ok(checked?.source)).collect()
    }

    /// Asks a model for the summary, if the mode has one. Nothing changes yet. `keep` says what it
    /// must not lose, and setting `stop` gives up.
    pub fn summarize(
        &self,
        workspace: &Workspace,
        keep: Option<&str>,
        stop: &AtomicBool,
    ) -> Result<Option<Summarized>> {
        if !self.mode.summarizes() {
            return Ok(None);
        }
        let reading = read(workspace, &self.point, &self.source, false)?;
        let Split { replaced, kept } = split_for_summary(&reading, &self.point, self.mode)?;
        let summarizer = Summarizer::new(workspace, &self.source, &reading.model)?;
        if Some(summarizer.destination()) != self.summary_destination {
            return Err(Error::new(
                ErrorKind::Refused,
                "the summary would no longer go where the plan said",
            )
            .with_hint("Nothing was sent or changed. Make the plan again."));
        }
        let text = summarizer.summarize(&reading.messages[replaced], keep, stop)?;
        let size = |range: Range<usize>| reading.sizes[range].iter().sum::<usize>();
        let before = size(reading.visible_before(reading.messages.len()));
        Ok(Some(Summarized { before, after: size(kept) + text.chars().count(), text }))
    }

    /// Forks the conversation and changes the files: both, or neither. `summarized` is what
    /// [`Self::summarize`] gave, and `force` is as for [`Workspace::apply`].
    pub fn carry_out(
        &self,
        workspace: &Workspace,
        summarized: Option<Summarized>,
        force: bool,
    ) -> Result<Rewound> {
        if self.mode.summarizes() != summarized.is_some() {
            return Err(Error::new(
                ErrorKind::BadInput,
                "the summary does not fit the rewind's mode",
            )
            .with_hint("Pass on what `Rewind::summarize` returned."));
        }
        workspace.check_plan(&self.plan, force)?;
        let mut plan = self.plan.clone();
        let summary = summarized.as_ref().map(|summary| summary.text.clone());
        let applied = match self.mode.cut(summary.unwrap_or_default()) {
            Some(cut) => self.fork_and_apply(workspace, &mut plan, &cut, force)?,
            None => workspace.apply(&plan, force)?,
        };
        let session = plan.continues_in().unwrap_or(&self.point.current.session).to_owned();
        Ok(Rewound { session, agent: self.agent, applied, summarized })
    }

    /// Forks the conversation, and makes `plan` go on in the fork. If the plan then fails, the
    /// fork is removed again.
    fn fork_and_apply(
        &self,
        workspace: &Workspace,
        plan: &mut Plan,
        cut: &Cut,
        force: bool,
    ) -> Result<Option<Applied>> {
        let mut apply = |forked| {
            workspace.continue_in(plan, &self.point, cut, forked)?;
            workspace.apply(plan, force)
        };
        let conversations = self.agent.and_then(|agent| agent.spec.conversations);
        let (Some(agent), Some(conversations)) = (self.agent, conversations) else {
            // The store keeps this conversation, and forks it by itself.
            return apply(None);
        };
        let source = Source { conversation: &self.source, dir: workspace.root() };
        let forked = conversations.fork(source, &self.point, cut)?;
        provider::inherit(workspace, agent, &self.source.session, &forked.session);

        let applied = apply(Some(forked.clone()));
        // If the files are in place and only the record failed, the next command completes both.
        if applied.is_ok() || workspace.is_completing() {
            conversations.name(&forked, &fork_title(&self.point, cut));
        } else {
            if let Some(staged) = &forked.staged {
                let _ = std::fs::remove_file(staged); // A later rewind removes one that stays.
            }
            conversations.discard(source, &forked);
        }
        applied
    }
}

/// A rewind that is possible.
struct Checked {
    /// The conversation that holds the prompt.
    source: Conversation,
    summary_destination: Option<String>,
}

fn check_modes(workspace: &Workspace, point: &RewindPoint, modes: &[Mode]) -> Vec<Result<Checked>> {
    let found = std::cell::LazyCell::new(|| find(workspace, point));
    let check = |&mode: &Mode| {
        if mode == Mode::Code {
            return Ok(Checked { source: point.current.clone(), summary_destination: None });
        }
        let (source, reading) = found.as_ref().map_err(Error::clone)?;
        let mut summary_destination = None;
        if mode.summarizes() {
            split_for_summary(reading, point, mode)?;
            summary_destination =
                Some(Summarizer::new(workspace, source, &reading.model)?.destination());
        }
        Ok(Checked { source: Conversation::clone(source), summary_destination })
    };
    modes.iter().map(check).collect()
}

fn read<'a>(
    workspace: &Workspace,
    point: &'a RewindPoint,
    conversation: &Conversation,
    skip_text: bool,
) -> Result<Reading<'a>> {
    let mut reading = Reading { point: Some(point), skip_text, ..Reading::default() };
    if let Some(agent) = &conversation.agent {
        let conversations = conversations_of(agent).ok_or_else(|| {
            refusal(format!(
                "backturn cannot reach the conversation of {agent}, and rewinds only its code"
            ))
        })?;
        conversations.read(Source { conversation, dir: workspace.root() }, &mut reading)?;
    } else {
        let (before, after) = workspace.messages_around(point)?;
        for message in before {
            reading.add(message.role, &message.text);
        }
        reading.mark_prompt();
        for message in after {
            reading.add(message.role, &message.text);
        }
    }
    Ok(reading)
}

/// The first of the point's conversations that has the prompt.
fn find<'a>(
    workspace: &Workspace,
    point: &'a RewindPoint,
) -> Result<(&'a Conversation, Reading<'a>)> {
    for source in &point.sources {
        let reading = read(workspace, point, source, true)?;
        if reading.found {
            return Ok((source, reading));
        }
    }
    Err(refusal(format!(
        "the agent's record of the conversation does not have the prompt of turn {}",
        point.turn
    )))
}

/// The positions of the messages that a summary replaces, and of those that stay.
struct Split {
    replaced: Range<usize>,
    kept: Range<usize>,
}

fn split_for_summary(reading: &Reading<'_>, point: &RewindPoint, mode: Mode) -> Result<Split> {
    let refuse = |why: &str| {
        Err(Error::new(ErrorKind::Refused, format!("turn {} {why}", point.turn))
            .with_hint("Nothing was changed. Choose a later turn, or rewind with --conversation."))
    };
    let Some(cut) = reading.prompt_position else {
        return refuse("is no longer part of the agent's conversation");
    };
    let before = reading.visible_before(cut);
    let after = cut..reading.messages.len();
    match mode {
        Mode::Summarize if after.is_empty() => refuse("has no messages to summarize"),
        Mode::Summarize => Ok(Split { replaced: after, kept: before }),
        _ if reading.compactions.last().is_some_and(|&compaction| compaction > cut) => {
            refuse("lies before a compaction, which has summarized it already")
        }
        _ if before.is_empty() => refuse("has nothing before it to summarize"),
        _ => Ok(Split { replaced: before, kept: after }),
    }
}
