//! Steps: the tool calls of a turn that may write.

use std::{path::PathBuf, time::Duration};

use backturn_sys::stamp::Stamp;

use super::{Recorded, Recorder, Recording, TurnStart, turns::no_turn};
use crate::{
    base::{error::Result, path::RelPath, text::is_same_text, time::now_ms},
    borrowed,
    history::{Event, OpenStep, RecentTurn, Text, Transcript, Wait},
    repo::{Locked, ScanScope, ToolReport},
    saved,
    snapshot::{Lookup, Node, compare},
};

/// How long before its hook is heard a tool may have ended.
const HOOK_DELAY_MS: i64 = 500;

/// A tool that may write is about to run.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct StepStart {
    /// The tool's name.
    pub tool: String,
    /// The command line that a shell tool will run. If it looks as if it deletes, what no
    /// checkpoint holds is saved first, by hard links.
    pub command: Option<String>,
    /// What an edit tool will write, which is captured even if git ignores it or it lies outside
    /// the workspace. `None` is a tool that may write anything, such as a shell.
    pub paths: Option<Vec<PathBuf>>,
    /// Those of `paths` that the agent keeps for itself outside the workspace, such as a plan. They
    /// go back with their turn, but an undo never stops or conflicts for their sake.
    pub scratch: Vec<PathBuf>,
    /// It first waits for the user's approval.
    pub waiting: bool,
    /// The agent's own name for the call. Calls with names may overlap; one without ends when the
    /// next begins.
    pub call: Option<String>,
    /// The key of its turn, if that may not be the last.
    pub turn_key: Option<String>,
    /// The agent's own name for the subagent that calls it. Such a step may outlast its turn.
    pub subagent: Option<String>,
    /// Where the agent keeps the conversation, in case the turn's start was never reported.
    pub transcript: Option<Transcript>,
}

/// A tool has finished.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct StepFinish {
    /// The calls that have.
    pub calls: Vec<String>,
    /// All calls of this subagent have. With neither, it is the latest step.
    pub subagent: Option<String>,
    /// It left a command running.
    pub background: bool,
    /// How long it ran. Whatever changed earlier, while it waited for approval, is not its work.
    pub ran_for: Option<Duration>,
    /// What an edit tool found in its file. If that is not what the file held when the step began,
    /// someone changed it during the wait, and whose the change is stays unclear.
    pub found: Option<String>,
    /// What an edit tool has written, if that is not what it named at its start.
    pub wrote: Vec<PathBuf>,
    /// The step, in case its start was never reported.
    pub start: Option<StepStart>,
}

impl StepStart {
    /// A call of this tool, which may write anything.
    pub fn new(tool: impl Into<String>) -> Self {
        Self { tool: tool.into(), ..Self::default() }
    }
}

impl Recorder<'_> {
    /// Begins a step, just before its tool runs.
    pub(crate) fn begin_step(&self, start: &StepStart) -> Result<Option<Recorded>> {
        if let Some(paths) = &start.paths {
            // The step must be recorded in any case, and upkeep verifies what is left.
            let _ = borrowed::verify_at(
                self.repo,
                paths.iter().flat_map(|path| self.repo.written_through(path)),
            );
        }
        let recorded = self.record_in_turn(|recording| {
            if start.call.is_none()
                || recording.state.open_steps.iter().all(|open| open.call != start.call)
            {
                self.add_step(recording, start, false)?;
            }
            Ok(())
        });
        // A step whose checkpoint has failed runs all the same.
        if !matches!(recorded, Ok(None)) {
            self.save_before_step(start);
        }
        recorded
    }

    /// Says that the step `call` now waits for the user's approval.
    pub(crate) fn wait_in_step(&self, call: Option<&str>, subagent: Option<&str>) -> Result<()> {
        let mark = |recording: &mut Recording<'_>| {
            let starts_waiting = |open: &&OpenStep| {
                !open.waiting
                    && call.map_or(open.subagent.as_deref() == subagent, |call| {
                        open.call.as_deref() == Some(call)
                    })
            };
            let steps = recording.state.open_steps.iter().filter(starts_waiting);
            recording.events =
                steps.map(|open| Event::StepWaiting { turn: open.turn, step: open.step }).collect();
            Ok(())
        };
        self.record_in_turn(mark).map(drop)
    }

    /// Marks the end of the latest step's wait for approval.
    pub(crate) fn approve_step(&self) -> Result<Option<Recorded>> {
        self.record_in_turn(|recording| {
            let latest = recording.state.open_steps.last();
            recording.events.extend(
                latest.map(|open| Event::StepApproved { turn: open.turn, step: open.step }),
            );
            Ok(())
        })
    }

    /// Ends steps.
    pub(crate) fn end_step(&self, finish: &StepFinish) -> Result<Option<Recorded>> {
        let heard = now_ms();
        self.record_in_turn(|recording| {
            let state = &recording.state;
            let is_meant = |open: &&OpenStep| {
                open.call.as_ref().is_some_and(|call| finish.calls.contains(call))
                    || (open.subagent.is_some() && open.subagent == finish.subagent)
            };
            let latest = state
                .open_steps
                .last()
                .filter(|_| finish.calls.is_empty() && finish.subagent.is_none());
            let wrote: Vec<RelPath> =
                finish.wrote.iter().flat_map(|path| self.repo.written_through(path)).collect();
            let end = |(turn, step), wait, outside_changes| Event::StepEnd {
                turn,
                step,
                background: finish.background,
                unreported: false,
                wait,
                wrote: wrote.clone(),
                outside: Vec::new(),
                outside_changes,
            };
            let ran_from = finish
                .ran_for
                .map(|time| heard.saturating_sub_unsigned(time.as_millis() as u64) - HOOK_DELAY_MS);
            let ends = state.open_steps.iter().filter(is_meant).chain(latest).map(|open| {
                let until =
                    ran_from.filter(|_| open.waiting && self.found_as_it_was(recording, finish));
                end(
                    (open.turn, open.step),
                    until.map(|until| Box::new(Wait { until, changed: Vec::new() })),
                    Vec::new(),
                )
            });
            let ends: Vec<Event> = ends.collect();
            let is_news = ends.is_empty()
                && finish
                    .calls
                    .iter()
                    .all(|call| !state.ended_calls.contains(&Text::fingerprint(call)));
            recording.events = ends;
            if !is_news {
                recording.report = Some(ToolReport { ran_from, found: finish.found.clone() });
            }
            if let Some(start) = finish.start.as_ref().filter(|_| is_news) {
                let numbers = self.add_step(recording, start, true)?;
                let outside = self.unannounced_writes(start, recording.state.last_used);
                recording.events.push(end(numbers, None, outside));
            }
            Ok(())
        })
    }

    /// Adds the events that begin a step, and returns the numbers of its turn and of itself.
    fn add_step(
        &self,
        recording: &mut Recording<'_>,
        start: &StepStart,
        unannounced: bool,
    ) -> Result<(u32, u32)> {
        let state = &recording.state;
        let owns = |turn: &&RecentTurn| match &start.subagent {
            Some(subagent) if turn.subagents.contains(subagent) => true,
            _ => turn.key.is_some() && turn.key == start.turn_key,
        };
        // An agent's own tool outside any known turn shows that a prompt went unreported.
        let joins_last = self.caller.agent_name().is_none()
            || start.subagent.is_some()
            || (start.turn_key.is_none() && state.open.is_some());
        let (turn, step) =
            match state.recent.iter().find(owns).or(state.recent.last().filter(|_| joins_last)) {
                Some(turn) => {
                    recording.events = state.end_steps(|open| open.call.is_none());
                    (turn.turn, turn.steps + 1)
                }
                None if self.caller.agent_name().is_none() => {
                    return Err(no_turn(&recording.session));
                }
                None => {
                    let (key, transcript) = (start.turn_key.clone(), start.transcript.clone());
                    self.add_turn(
                        recording,
                        &TurnStart { stepwise: true, key, transcript, ..TurnStart::default() },
                        None,
                    )?;
                    (recording.state.turns + 1, 1)
                }
            };
        let paths = start.paths.as_ref().map(|paths| {
            paths.iter().flat_map(|path| self.repo.written_through(path)).collect::<Vec<_>>()
        });
        let unwritten = paths.as_deref().filter(|_| !unannounced).unwrap_or_default();
        let command = start.command.as_ref().map(|command| Text::store(command, recording.batch));
        let begin = Event::StepBegin {
            turn,
            step,
            tool: start.tool.clone(),
            command: command.transpose()?,
            rescued: self.first_captured(recording, unwritten)?,
            paths,
            waiting: start.waiting,
            call: start.call.clone(),
            subagent: start.subagent.clone(),
            unannounced,
            outside: self.outside_files(start),
        };
        recording.events.push(begin);
        Ok((turn, step))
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
                (earlier.get(path)?, Stamp::at(&self.repo.root().join(path)))
            {
                found.push((path.clone(), saved::last_change(recording.store, &stamp) / 1_000_000));
            }
        }
        Ok(found)
    }

    /// Whether an edit tool found its file as the last checkpoint has it, if it says.
    fn found_as_it_was(&self, recording: &Recording<'_>, finish: &StepFinish) -> bool {
        let Some(found) = &finish.found else { return true };
        let stored = || {
            let path =
                self.repo.written_through(finish.start.as_ref()?.paths.as_ref()?.first()?).pop()?;
            let objects = &recording.store.objects;
            let node = Lookup::new(objects, recording.ledger.last_checkpoint.as_ref()?.snapshot)
                .get(&path)
                .ok()?;
            node.map_or(Some(Vec::new()), |node| objects.read(node.blob()?).ok())
        };
        stored().is_some_and(|stored| is_same_text(&stored, found))
    }

    /// The paths that differ from the last checkpoint, and last changed before `time`. For one
    /// that is gone, its folder tells.
    pub(super) fn changed_before(
        &self,
        time: i64,
        locked: &Locked<'_>,
        scope: &ScanScope,
    ) -> Result<Vec<RelPath>> {
        let Some(last) = &locked.ledger.last_checkpoint else { return Ok(Vec::new()) };
        let (now, _) = locked.capture_unrecorded(scope)?;
        let is_earlier = |path: &RelPath| {
            let nearest = self.repo.root().join(path).ancestors().find_map(Stamp::of_entry);
            nearest.is_some_and(|stamp| stamp.ctime / 1_000_000 < time)
        };
        let differences = compare(&locked.store.objects, last.snapshot, now.snapshot, &[])?;
        Ok(differences.into_iter().map(|difference| difference.path).filter(is_earlier).collect())
    }
}
