//! What came of a proposal.

use backturn_agents::{Agent, Mode, Summarized};
use backturn_core::{Applied, Error, Plan};

use super::Proposal;
use crate::render;

const NOTHING_CHANGED: &str = "Nothing was changed.";

pub enum Outcome {
    Completed(Box<Completed>),
    /// The workspace has changed since the preview, so nothing was done. `new` is the same request
    /// planned again, which the user has not agreed to yet.
    Stale {
        cause: Error,
        new: Box<Proposal>,
    },
}

/// A proposal that was carried out.
pub struct Completed {
    /// The plan, without the files that the user excluded.
    pub plan: Plan,
    /// `None` if the plan had nothing to do.
    pub applied: Option<Applied>,
    /// The mode of a rewind.
    pub(super) mode: Option<Mode>,
    /// Where the conversation goes on after a rewind, or after the redo of one.
    pub continuation: Option<Continuation>,
    pub summary: Option<Summarized>,
    /// The prompt that a rewind took back, for the user to edit and send again.
    pub prompt: Option<String>,
}

/// The session in which a conversation goes on.
#[derive(Clone)]
pub struct Continuation {
    pub session: String,
    /// `None` for a program that reports its own turns.
    pub agent: Option<Agent>,
}

impl Completed {
    pub fn is_rewind(&self) -> bool {
        self.mode.is_some()
    }

    /// The session that the user must move to. A rewind of the code alone stays in its session.
    pub fn new_session(&self) -> Option<&Continuation> {
        self.continuation.as_ref().filter(|_| self.mode != Some(Mode::Code))
    }

    /// One sentence on what happened, to follow the plan on the screen.
    pub fn verdict(&self) -> String {
        if self.applied.is_none() {
            return NOTHING_CHANGED.to_owned();
        }
        render::plan::verdict(&self.plan, self.new_session().is_some())
    }

    /// The verdict with the plan's name, for where the plan is no longer on the screen.
    pub fn verdict_with_name(&self) -> String {
        if self.applied.is_none() {
            return NOTHING_CHANGED.to_owned();
        }
        format!("{}: the {}.", self.verdict().trim_end_matches('.'), self.plan.summary)
    }
}

impl Continuation {
    /// The command that resumes the session. Without an agent, it prints the session's messages.
    pub fn resume_command(&self) -> Vec<String> {
        match self.agent {
            Some(agent) => agent.resume(&self.session),
            None => {
                ["backturn", "--session", &self.session, "conversation"].map(String::from).into()
            }
        }
    }
}
