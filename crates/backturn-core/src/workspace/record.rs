//! The calls that record checkpoints, turns and steps.

use super::Workspace;
use crate::{
    base::{error::Result, id::Id},
    history::Link,
    record::{Recorded, Recorder, RunningTurn, StepFinish, StepStart, TurnFinish, TurnStart},
    repo::SessionStart,
};

impl Workspace {
    pub(crate) fn recorder(&self) -> Recorder<'_> {
        Recorder { repo: &self.repo, caller: &self.caller }
    }

    /// Takes a checkpoint now, and gives it `label` if there is one.
    pub fn save(&self, label: Option<&str>) -> Result<Recorded> {
        self.recorder().save(label)
    }

    /// Gives the checkpoint at `point` a label, and returns its id.
    pub fn label(&self, point: &str, text: &str) -> Result<Id> {
        self.recorder().label(point, text, crate::record::IfTaken::Warn)
    }

    /// Whether the session of [`Self::with_session`] has its baseline. This waits for no writer.
    #[doc(hidden)]
    pub fn has_baseline(&self) -> bool {
        self.recorder().has_baseline()
    }

    /// Records the baseline of a new session. Returns `None` for one that is resumed.
    pub fn begin_session(&self, start: &SessionStart) -> Result<Option<Recorded>> {
        self.recorder().begin_session(start)
    }

    /// Records that the agent has quit, or with `handover` has moved to another conversation.
    pub fn close_session(&self, handover: Option<Link>) -> Result<()> {
        self.recorder().close_session(handover)
    }

    /// Says that an agent has stopped waiting for its hook. The checkpoints still under way are
    /// marked as overlapping its work, and prove nothing absent.
    #[doc(hidden)]
    pub fn let_agent_go(&self) -> Result<()> {
        self.recorder().let_agent_go()
    }

    /// Begins the next turn, and ends the last if its end was never reported. Returns `None` if
    /// the turn has begun already.
    pub fn begin_turn(&self, start: &TurnStart) -> Result<Option<Recorded>> {
        self.recorder().begin_turn(start)
    }

    /// Begins a turn in which a command runs. It is known to be over if this process dies, and
    /// until then no restore goes ahead unforced.
    pub fn begin_command(&self, prompt: &str) -> Result<RunningTurn> {
        self.recorder().begin_command(prompt)
    }

    /// Ends a turn of [`Self::begin_command`]. Returns `None` if the command has ended it itself.
    pub fn end_command(&self, turn: RunningTurn, exit: i32) -> Result<Option<Recorded>> {
        self.recorder().end_command(turn, exit, None)
    }

    /// Ends the open turn. Returns `None` if it has ended already.
    pub fn end_turn(&self, finish: &TurnFinish) -> Result<Option<Recorded>> {
        self.recorder().end_turn(finish)
    }

    /// Begins a step, just before its tool runs. If the turn has ended, the step is a subagent's
    /// and still belongs to it. Returns `None` if that call has begun already.
    pub fn begin_step(&self, start: &StepStart) -> Result<Option<Recorded>> {
        self.recorder().begin_step(start)
    }

    /// Says that the step `call` now waits for the user's approval. Without a call, all open steps
    /// of the agent, or of its `subagent`, do.
    pub fn wait_in_step(&self, call: Option<&str>, subagent: Option<&str>) -> Result<()> {
        self.recorder().wait_in_step(call, subagent)
    }

    /// Marks the end of the latest step's wait for approval. Returns `None` if no step is open.
    pub fn approve_step(&self) -> Result<Option<Recorded>> {
        self.recorder().approve_step()
    }

    /// Ends steps. Returns `None` if they have ended already.
    pub fn end_step(&self, finish: &StepFinish) -> Result<Option<Recorded>> {
        self.recorder().end_step(finish)
    }

    /// A name for the workspace's state, or `None` if that is the last checkpoint's.
    #[doc(hidden)]
    pub fn unrecorded_state(&self) -> Result<Option<(Id, Id)>> {
        self.recorder().unrecorded_state()
    }

    /// Records all that has changed since the last checkpoint as a turn of the usual session.
    #[doc(hidden)]
    pub fn record_as_turn(&self, prompt: &str) -> Result<Option<Recorded>> {
        self.recorder().record_as_turn(prompt)
    }
}
