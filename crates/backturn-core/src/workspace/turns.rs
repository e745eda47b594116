//! Turns and steps, as an agent or the program around it reports them.

use std::path::PathBuf;

use super::{Recorded, Workspace, record::Recording};
use crate::{
    error::{Error, ErrorKind, Result},
    history::{Event, Operation, Runner, SessionState, Text, Transcript},
    path::RelPath,
    platform::{Process, Stamp},
    snapshot::{Lookup, Node},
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
    /// The agent's own name for the turn. A second start with the same key is ignored.
    pub key: Option<String>,
    /// Where the agent keeps the conversation.
    pub transcript: Option<Transcript>,
    /// The id of the agent's process. If that dies, the turn ends at the next checkpoint.
    pub process: Option<u32>,
}

/// A tool that may write is about to run.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct StepStart {
    /// The tool's name.
    pub tool: String,
    /// What an edit tool will write, which is captured even if git ignores it. `None` is a tool
    /// that may write anything, such as a shell.
    pub paths: Option<Vec<PathBuf>>,
    /// It first waits for the user's approval.
    pub waiting: bool,
    /// The agent's own name for the call. Calls with names may overlap; one without ends when the
    /// next begins.
    pub call: Option<String>,
    /// The key of its turn, if that may not be the last.
    pub turn_key: Option<String>,
}

/// A tool has finished.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct StepFinish {
    /// The calls that have; if there are none, the latest step.
    pub calls: Vec<String>,
    /// It left a command running.
    pub background: bool,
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
    /// The turn's key. The end is ignored if it comes so late that another turn is open.
    pub key: Option<String>,
}

impl TurnStart {
    /// A turn with this prompt.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }
}

impl StepStart {
    /// A call of this tool, which may write anything.
    pub fn new(tool: impl Into<String>) -> Self {
        Self { tool: tool.into(), ..Self::default() }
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

fn no_turn(session: &str) -> Error {
    Error::new(ErrorKind::BadInput, format!("session {session} has no turn under way"))
        .with_hint("Start one with `backturn turn begin`, in the same session.")
}

impl Workspace {
    /// Begins the next turn, and ends the last if its end was never reported. Returns `None` if
    /// the turn has begun already.
    pub fn begin_turn(&self, start: &TurnStart) -> Result<Option<Recorded>> {
        let suits =
            |store: &Store, state: &SessionState| state.agent.is_none() && !state.has_runner(store);
        self.record(suits, |recording| recording.begin_turn(start, None))
    }

    /// Begins a turn in which a command runs. It is known to be over if this process dies, and
    /// until then no restore goes ahead unforced.
    pub fn begin_command(&self, prompt: &str) -> Result<RunningTurn> {
        let runner = Runner::start(self.store_or_create()?)?;
        let suits = |store: &Store, state: &SessionState| {
            state.agent.is_none()
                && state.open.as_ref().is_none_or(|open| open.runner.is_some())
                && !state.has_runner(store)
        };
        let began = self.record(suits, |recording| {
            recording.begin_turn(&TurnStart::new(prompt), Some(&runner))
        })?;
        Ok(RunningTurn { began: began.expect("a turn without a key always begins"), runner })
    }

    /// Ends a turn of [`Self::begin_command`]. Returns `None` if the command has ended it itself.
    pub fn end_command(&self, turn: RunningTurn, exit: i32) -> Result<Option<Recorded>> {
        self.record_in(
            |_| turn.began.session.clone(),
            |recording| {
                if recording
                    .state
                    .open
                    .as_ref()
                    .is_some_and(|open| open.runner.as_ref() == Some(&turn.runner.name))
                {
                    recording
                        .end_turn(&TurnFinish { exit: Some(exit), ..TurnFinish::default() })?;
                }
                Ok(())
            },
        )
    }

    /// Ends the open turn. Returns `None` if it has ended already.
    pub fn end_turn(&self, finish: &TurnFinish) -> Result<Option<Recorded>> {
        self.record_in_turn(|recording| recording.end_turn(finish))
    }

    /// Begins a step, just before its tool runs. If the turn has ended, the step is a subagent's
    /// and still belongs to it. Returns `None` if that call has begun already.
    pub fn begin_step(&self, start: &StepStart) -> Result<Option<Recorded>> {
        self.record_in_turn(|recording| {
            let state = &recording.state;
            if start.call.is_some() && state.open_steps.iter().any(|open| open.call == start.call) {
                return Ok(());
            }
            let keyed =
                state.recent.iter().rfind(|turn| turn.key.is_some() && turn.key == start.turn_key);
            let turn = keyed.or(state.recent.last()).ok_or_else(|| no_turn(&recording.session))?;
            let paths = start.paths.as_ref().map(|paths| {
                paths.iter().flat_map(|path| self.written_through(path)).collect::<Vec<_>>()
            });
            let begin = Event::StepBegin {
                turn: turn.turn,
                step: turn.steps + 1,
                tool: start.tool.clone(),
                rescued: self.first_captured(recording, paths.as_deref().unwrap_or_default())?,
                paths,
                waiting: start.waiting,
                call: start.call.clone(),
            };
            recording.events = state.end_steps(|open| open.call.is_none());
            recording.events.push(begin);
            Ok(())
        })
    }

    /// Marks the end of the latest step's wait for approval. Returns `None` if no step is open.
    pub fn approve_step(&self) -> Result<Option<Recorded>> {
        self.record_in_turn(|recording| {
            let latest = recording.state.open_steps.last();
            recording.events.extend(
                latest.map(|open| Event::StepApproved { turn: open.turn, step: open.step }),
            );
            Ok(())
        })
    }

    /// Ends steps. Returns `None` if they have ended already.
    pub fn end_step(&self, finish: &StepFinish) -> Result<Option<Recorded>> {
        self.record_in_turn(|recording| {
            let open = &recording.state.open_steps;
            let named = open
                .iter()
                .filter(|open| open.call.as_ref().is_some_and(|call| finish.calls.contains(call)));
            let ending = named.chain(open.last().filter(|_| finish.calls.is_empty()));
            recording.events = ending
                .map(|open| Event::StepEnd {
                    turn: open.turn,
                    step: open.step,
                    background: finish.background,
                })
                .collect();
            Ok(())
        })
    }

    fn record_in_turn(
        &self,
        build: impl FnOnce(&mut Recording<'_>) -> Result<()>,
    ) -> Result<Option<Recorded>> {
        self.store()?;
        self.record(
            |_, _| true,
            |recording| {
                if recording.state.recent.is_empty() {
                    Err(no_turn(&recording.session))
                } else {
                    build(recording)
                }
            },
        )
    }

    /// Those of `paths` that earlier checkpoints left out, each with the time of its last change.
    fn first_captured(
        &self,
        recording: &Recording<'_>,
        paths: &[RelPath],
    ) -> Result<Vec<(RelPath, i64)>> {
        let Some(last) = &recording.ledger.last_checkpoint else { return Ok(Vec::new()) };
        let mut earlier = Lookup::new(&recording.store.objects, last.snapshot);
        let mut found = Vec::new();
        for path in paths.iter().filter(|path| !recording.ledger.pins.contains(path)) {
            if let (Some(Node::LeftOut(_)), Some(stamp)) =
                (earlier.get(path)?, Stamp::at(&self.root().join(path)))
            {
                found.push((path.clone(), stamp.ctime / 1_000_000));
            }
        }
        Ok(found)
    }
}

impl Recording<'_> {
    pub(super) fn begin_turn(&mut self, start: &TurnStart, runner: Option<&Runner>) -> Result<()> {
        let state = &self.state;
        if start.key.is_some() && state.recent.iter().any(|turn| turn.key == start.key) {
            return Ok(());
        }
        if state.has_runner(self.store) {
            let message =
                format!("turn {} of session {} is still running", state.turns, self.session);
            return Err(Error::new(ErrorKind::Refused, message)
                .with_hint("Wait for it, or use another --session."));
        }
        for paths in &state.untold {
            self.went_back.extend(Operation::read_paths(*paths, &self.store.objects)?);
        }
        self.went_back.sort();
        self.went_back.dedup();

        // The calls of a turn that said it left something running may go on.
        self.events = state.end_steps(|open| {
            open.call.is_none() || (state.open.is_some() && open.turn == state.turns)
        });
        self.events.extend(state.interrupt());
        self.events.push(Event::TurnBegin {
            turn: state.turns + 1,
            prompt: Text::store(&start.prompt, self.batch)?,
            runner: runner.map(|runner| runner.name.clone()),
            process: start.process.map(Process::new),
            stepwise: start.stepwise,
            key: start.key.clone(),
            transcript: start.transcript.clone().map(Box::new),
        });
        Ok(())
    }

    fn end_turn(&mut self, finish: &TurnFinish) -> Result<()> {
        let state = &self.state;
        let is_late = finish.key.is_some()
            && state.recent.iter().rev().skip(1).any(|turn| turn.key == finish.key);
        let Some(open) = state.open.as_ref().filter(|_| !is_late) else { return Ok(()) };
        let background = finish.background.unwrap_or(open.background);
        self.events =
            state.end_steps(|open| open.call.is_none() || !background || finish.interrupted);
        self.events.push(Event::TurnEnd {
            turn: state.turns,
            reply: finish
                .reply
                .as_deref()
                .map(|reply| Text::store(reply, self.batch))
                .transpose()?,
            exit: finish.exit,
            interrupted: finish.interrupted,
            background,
        });
        Ok(())
    }
}
