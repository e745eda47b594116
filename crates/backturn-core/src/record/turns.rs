//! Turns, as an agent or the program around it reports them.

use std::collections::HashSet;

use super::{Recorded, Recorder, Recording};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        path::RelPath,
    },
    history::{Event, OpenStep, Operation, Runner, SessionState, Text, Transcript},
    snapshot::compare,
    store::Store,
};

/// A prompt was sent.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TurnStart {
    /// The prompt.
    pub prompt: String,
    /// Every tool that may write will be reported as a step. Otherwise a turn that ends without
    /// steps is taken to have made all the changes during it.
    pub stepwise: bool,
    /// The agent's own name for the turn. A second start with the same key adds its prompt to that turn.
    pub key: Option<String>,
    /// Where the agent keeps the conversation.
    pub transcript: Option<Transcript>,
    /// The agent has just run commands to make this prompt, as for a slash command. What changed
    /// since the last checkpoint is then unclear.
    pub after_commands: bool,
}

/// The agent has finished with a prompt.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TurnFinish {
    /// Its answer.
    pub reply: Option<String>,
    /// Its exit status, if it is a command.
    pub exit: Option<i32>,
    /// It was stopped, or failed.
    pub interrupted: bool,
    /// Whether it left a command or a subagent running; if not known, whether a step did.
    pub background: Option<bool>,
    /// A shell tool that has not reported its end may still be running, and later turns may type
    /// into it.
    pub tools_go_on: bool,
    /// The turn's key. The end is ignored if it comes so late that another turn is open.
    pub key: Option<String>,
}

impl TurnStart {
    /// A turn with this prompt.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }
}

/// A turn that counts as running for as long as this value lives.
#[derive(Debug)]
#[non_exhaustive]
pub struct RunningTurn {
    /// The checkpoint at its start.
    pub began: Recorded,
    runner: Runner,
}

pub(super) fn no_turn(session: &str) -> Error {
    Error::new(ErrorKind::BadInput, format!("session {session} has no turn under way"))
        .with_hint("Start one with `backturn turn begin`, in the same session.")
}

impl Recorder<'_> {
    /// Begins the next turn, and ends the last if its end was never reported.
    pub(crate) fn begin_turn(&self, start: &TurnStart) -> Result<Option<Recorded>> {
        let suits =
            |store: &Store, state: &SessionState| state.agent.is_none() && !state.has_runner(store);
        self.record(suits, |recording| self.add_turn(recording, start, None))
    }

    /// Begins a turn in which a command runs.
    pub(crate) fn begin_command(&self, prompt: &str) -> Result<RunningTurn> {
        let runner = Runner::start(self.repo.store_or_create()?)?;
        let suits = |store: &Store, state: &SessionState| {
            state.agent.is_none()
                && state.open.as_ref().is_none_or(|open| open.runner.is_some())
                && !state.has_runner(store)
        };
        let began = self.record(suits, |recording| {
            self.add_turn(recording, &TurnStart::new(prompt), Some(&runner))
        })?;
        Ok(RunningTurn { began: began.expect("a turn without a key always begins"), runner })
    }

    /// Ends a turn of [`Self::begin_command`].
    pub(crate) fn end_command(
        &self,
        turn: RunningTurn,
        exit: i32,
        reply: Option<String>,
    ) -> Result<Option<Recorded>> {
        self.record_in(
            |_| turn.began.session.clone(),
            |recording| {
                if recording
                    .state
                    .open
                    .as_ref()
                    .is_some_and(|open| open.runner.as_ref() == Some(&turn.runner.name))
                {
                    recording.end_turn(&TurnFinish {
                        exit: Some(exit),
                        reply,
                        ..TurnFinish::default()
                    })?;
                }
                Ok(())
            },
        )
    }

    /// Ends the open turn.
    pub(crate) fn end_turn(&self, finish: &TurnFinish) -> Result<Option<Recorded>> {
        self.record_in_turn(|recording| recording.end_turn(finish))
    }

    /// Like [`Self::record`], in the usual session, which must have a turn unless it is an agent's.
    pub(super) fn record_in_turn(
        &self,
        build: impl FnOnce(&mut Recording<'_>) -> Result<()>,
    ) -> Result<Option<Recorded>> {
        let is_agent = self.caller.agent_name().is_some();
        if !is_agent {
            self.repo.store()?;
        }
        self.record(
            |_, _| true,
            |recording| {
                if recording.state.recent.is_empty() && !is_agent {
                    Err(no_turn(&recording.session))
                } else {
                    build(recording)
                }
            },
        )
    }

    /// Adds the events that begin a turn, or the prompt to the turn that has its key.
    pub(super) fn add_turn(
        &self,
        recording: &mut Recording<'_>,
        start: &TurnStart,
        runner: Option<&Runner>,
    ) -> Result<()> {
        let state = &recording.state;
        if let Some(known) =
            state.recent.iter().rfind(|turn| turn.key.is_some() && turn.key == start.key)
        {
            if !known.prompts.contains(&Text::fingerprint(&start.prompt)) {
                let prompt = Text::store(&start.prompt, recording.batch)?;
                recording.events.push(Event::Interjection { turn: known.turn, prompt });
            }
            return Ok(());
        }
        if state.has_runner(recording.store) {
            let message =
                format!("turn {} of session {} is still running", state.turns, recording.session);
            return Err(Error::new(ErrorKind::Refused, message)
                .with_hint("Wait for it, or use another --session."));
        }
        // A damaged list must not cost the turn its checkpoint.
        recording.went_back = recording.reverted_files().unwrap_or_default();

        // The calls of a subagent, or of a turn that said it left something running, may go on.
        recording.events = state.give_up_steps(|open| {
            open.call.is_none()
                || state.has_died(recording.store)
                || (state.open.is_some() && open.turn == state.turns && open.subagent.is_none())
        });
        recording.events.extend(state.interrupt());
        recording.events.push(Event::TurnBegin {
            turn: state.turns + 1,
            prompt: Text::store(&start.prompt, recording.batch)?,
            runner: runner.map(|runner| runner.name.clone()),
            process: self.caller.agent_process(),
            stepwise: start.stepwise || self.was_announced(recording.ledger),
            key: start.key.clone(),
            transcript: start.transcript.clone().map(Box::new),
            after_commands: start.after_commands,
        });
        Ok(())
    }
}

impl Recording<'_> {
    /// The files that backturn has changed since the last prompt, and has not changed back.
    fn reverted_files(&self) -> Result<Vec<RelPath>> {
        let (Some(reverted), Some(last)) =
            (&self.state.reverted_since_prompt, &self.ledger.last_checkpoint)
        else {
            return Ok(Vec::new());
        };
        let objects = &self.store.objects;
        let mut planned = HashSet::new();
        for list in &reverted.path_lists {
            planned.extend(Operation::read_paths(*list, objects)?);
        }
        let differences = compare(objects, reverted.before, last.snapshot, &[])?.into_iter();
        let files = differences.filter(|change| {
            [change.old, change.new].iter().flatten().any(|node| node.blob().is_some())
        });
        let inside = files.map(|change| change.path).filter(|path| planned.contains(path));
        let outside = reverted.outside.iter().filter(|change| change.old != change.new);
        Ok(inside.chain(outside.map(|change| change.path.clone())).collect())
    }

    fn end_turn(&mut self, finish: &TurnFinish) -> Result<()> {
        let state = &self.state;
        if finish.key.is_some()
            && state.recent.iter().rev().skip(1).any(|turn| turn.key == finish.key)
        {
            return Ok(());
        }
        let background = finish.background.or(state.open.as_ref().map(|open| open.background));
        let ends = |open: &OpenStep| {
            let may_go_on = open.subagent.is_some() || background != Some(false);
            open.call.is_none() || finish.interrupted || !may_go_on
        };
        self.events = state.end_steps(ends);
        if state.open.is_none() {
            return Ok(());
        }
        let still_runs =
            |open: &OpenStep| open.shell && (finish.tools_go_on || open.subagent.is_some());
        let leaves_shell_running =
            state.open_steps.iter().any(|open| ends(open) && still_runs(open));
        self.events.push(Event::TurnEnd {
            turn: state.turns,
            reply: finish
                .reply
                .as_deref()
                .map(|reply| Text::store(reply, self.batch))
                .transpose()?,
            exit: finish.exit,
            interrupted: finish.interrupted,
            background: background == Some(true) || leaves_shell_running,
            open_shell: finish.tools_go_on && state.open_steps.iter().any(|open| open.shell),
        });
        Ok(())
    }
}
