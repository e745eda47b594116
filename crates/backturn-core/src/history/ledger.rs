//! The ledger: the little that a writer needs to know of the history. It is rebuilt from a saved
//! copy and the lines written since, so recording costs the same however long the history is.

use std::collections::BTreeSet;

use backturn_sys::process::Process;
use serde::{Deserialize, Serialize};

use super::{
    Checkpoint, Effect, Event, Line, Link, OutsideChange, OutsideFile, Record, Text,
    cache_file::{CacheReader, CacheWriter},
    file,
    record::is_default,
    roster::Roster,
};
use crate::{
    base::{error::Result, id::Id, path::RelPath},
    snapshot::Snapshot,
    store::{HISTORY_REF, LockedStore, Store, layout},
};

const VERSION: &str = "ledger 2";
/// How many lines are written between two saved copies.
const SAVE_EVERY: u64 = 32;
const RECENT_TURNS: usize = 8;
const RECENT_CALLS: usize = 32;
/// Enough lines to cover every pack that may not have reached the disk.
pub(super) const RECENT_LINES: usize = 12;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// How many bytes of the history file this sums up.
    pub(super) end: u64,
    /// The number of the last line.
    pub lines: u64,
    /// The history commits of the last few lines, oldest first.
    pub(super) recent_commits: Vec<Id>,
    pub last_checkpoint: Option<Checkpoint>,
    /// The safety checkpoint of the last operation.
    pub last_operation: Option<Id>,
    #[serde(skip)]
    pub sessions: Roster,
    /// The few of those sessions of which a prune has left only the name.
    expired: BTreeSet<String>,
    /// How many records have a ref: those that end a turn or begin a session.
    pub(super) turn_refs: u64,
    /// How many lines it has taken in since its saved copy.
    #[serde(skip)]
    unsaved_lines: u64,
    /// The session that was used last.
    pub newest: Option<String>,
    /// Paths that are captured even if git ignores them.
    pub pins: BTreeSet<RelPath>,
    #[serde(skip)]
    pub(super) damaged: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SessionState {
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// The number of the session's last turn.
    pub turns: u32,
    pub last_used: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub closed: bool,
    /// How the agent's next session will follow from this closed one.
    #[serde(skip_serializing_if = "is_default")]
    pub handover: Option<Link>,
    /// The agent's process, as of the last turn or start.
    #[serde(skip_serializing_if = "is_default")]
    pub process: Option<Process>,
    /// That process reported the session's start.
    #[serde(skip_serializing_if = "is_default")]
    pub announced: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open: Option<OpenTurn>,
    /// The agent has left a command running, as far as is known.
    #[serde(skip_serializing_if = "is_default")]
    pub background: bool,
    /// The steps that have not ended. A subagent's may belong to a turn that has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open_steps: Vec<OpenStep>,
    /// The last few turns, to which a subagent may still add steps.
    pub recent: Vec<RecentTurn>,
    /// The fingerprints of the tool calls that ended last, to know an end that is reported twice.
    #[serde(skip_serializing_if = "is_default")]
    pub ended_calls: Vec<u32>,
    /// The agent has not heard of these changes yet. Its next turn is told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverted_since_prompt: Option<RevertedSincePrompt>,
}

/// What backturn has changed since a session's last prompt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RevertedSincePrompt {
    /// The workspace before the first change.
    pub before: Snapshot,
    /// Each operation's blob of changed paths.
    pub path_lists: Vec<Id>,
    /// The sum of the changes to each file outside the workspace.
    #[serde(default)]
    pub outside: Vec<OutsideChange>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct OpenTurn {
    pub runner: Option<String>,
    pub background: bool,
    /// Something that no checkpoint holds has changed since the turn began.
    #[serde(default)]
    pub may_have_losses: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OpenStep {
    pub turn: u32,
    pub step: u32,
    pub call: Option<String>,
    pub since: i64,
    /// The tool names no paths, and may write anything.
    pub shell: bool,
    pub subagent: Option<String>,
    pub waiting: bool,
    #[serde(default)]
    pub outside: Vec<OutsideFile>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RecentTurn {
    pub turn: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: u32,
    pub time: i64,
    /// The fingerprints of the turn's prompts.
    pub prompts: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub subagents: Vec<String>,
}

impl Ledger {
    pub(crate) fn load(store: &Store) -> Result<Self> {
        let mut ledger = Self::saved_copy(store).unwrap_or_default();
        let ending = file::read_from(store, ledger.end, |line, _| ledger.apply(&line))?;
        ledger.end_with(ending);
        Ok(ledger)
    }

    /// The copy that [`Self::save_if_due`] wrote, unless it is missing or fails its checksum.
    fn saved_copy(store: &Store) -> Option<Self> {
        let mut file = CacheReader::open(&store.file(layout::LEDGER_CACHE), VERSION)?;
        let ledger: Self = file.json()?;
        Some(Self { sessions: Roster::read(&mut file)?, ..ledger })
    }

    pub(super) fn end_with(&mut self, ending: file::Ending) {
        self.end = ending.end;
        self.damaged |= ending.damaged;
    }

    pub(super) fn save_if_due(&mut self, store: &LockedStore<'_>) -> Result<()> {
        if self.unsaved_lines < SAVE_EVERY {
            return Ok(());
        }
        self.unsaved_lines = 0;
        let file = self.sessions.write(CacheWriter::new(VERSION).json(self));
        store.replace_cache(layout::LEDGER_CACHE, &file.into_bytes())
    }

    pub(crate) fn unused_session(&self) -> String {
        let mut names = (1..).map(|number: u64| format!("s{number}"));
        names.find(|id| !self.sessions.contains(id)).expect("the names never end")
    }

    /// How many sessions a prune has left only the name of.
    pub(crate) fn expired_sessions(&self) -> usize {
        self.expired.len()
    }

    /// How many sessions there are, without those that were pruned.
    pub(crate) fn unexpired_sessions(&self) -> usize {
        self.sessions.len() - self.expired.len()
    }

    /// Whether both sum up the same lines.
    pub(crate) fn ends_like(&self, other: &Self) -> bool {
        self.end == other.end && self.last_commit() == other.last_commit()
    }

    pub(super) fn last_commit(&self) -> Option<Id> {
        self.recent_commits.last().copied()
    }

    /// Whether the history file, the ref and the objects all end at the same place.
    pub(super) fn agrees_with(&self, store: &Store) -> bool {
        !self.damaged
            && store.read_ref(HISTORY_REF) == self.last_commit()
            && self.recent_commits.iter().all(|&commit| store.objects.contains(commit))
    }

    pub(super) fn apply(&mut self, line: &Line) {
        self.damaged |= line.n <= self.lines;
        self.lines = line.n;
        self.unsaved_lines += 1;
        self.recent_commits.extend(line.commit);
        if self.recent_commits.len() > RECENT_LINES {
            self.recent_commits.remove(0);
        }
        for record in &line.records {
            self.apply_record(record);
        }
    }

    /// Whether a next record with this checkpoint and event may show that something was lost.
    pub(crate) fn may_show_losses(&self, checkpoint: Option<&Checkpoint>, event: &Event) -> bool {
        matches!(event, Event::StepEnd { outside_changes, .. }
            if outside_changes.iter().any(|change| change.loss().is_some()))
            || checkpoint.zip(self.last_checkpoint.as_ref()).is_some_and(|(next, last)| {
                next.inventory != last.inventory || next.has_other_repository_than(last)
            })
    }

    fn apply_record(&mut self, record: &Record) {
        if let (Some(operation), Some(before)) = (record.operation(), &self.last_checkpoint)
            && !matches!(operation.effect, Effect::BisectMove {})
        {
            let switched = operation.switch.iter().flat_map(|switch| [&switch.from, &switch.to]);
            for id in switched.chain([&record.session]) {
                if let Some(session) = self.sessions.get_mut(id) {
                    let reverted =
                        session.reverted_since_prompt.get_or_insert(RevertedSincePrompt {
                            before: before.snapshot,
                            path_lists: Vec::new(),
                            outside: Vec::new(),
                        });
                    reverted.path_lists.push(operation.paths);
                    for change in operation.outside.iter().filter(|change| !change.is_folder()) {
                        match reverted.outside.iter_mut().find(|known| known.path == change.path) {
                            Some(known) => known.new = change.new,
                            None => reverted.outside.push(change.clone()),
                        }
                    }
                }
            }
        }
        if self.may_show_losses(record.checkpoint.as_ref(), &record.event) {
            for open in self.sessions.at_work_mut().filter_map(|state| state.open.as_mut()) {
                open.may_have_losses = true;
            }
        }
        if record.checkpoint.is_some() {
            self.last_checkpoint.clone_from(&record.checkpoint);
        }
        if let Some(operation) = record.operation() {
            self.last_operation = Some(operation.safety);
        }
        if record.session.is_empty() {
            return;
        }
        self.turn_refs += u64::from(record.ends_turn().is_some());
        if matches!(record.event, Event::Expired { .. }) {
            self.expired.insert(record.session.clone());
        } else if record.checkpoint.is_some() {
            self.expired.remove(&record.session);
        }
        let session = self.sessions.get_or_add(&record.session);
        // Another session may record these for an agent that died, so they do not count as a use.
        if !matches!(
            record.event,
            Event::TurnEnd { interrupted: true, .. } | Event::StepEnd { .. } | Event::Closed { .. }
        ) {
            session.last_used = record.time;
            self.newest.get_or_insert_default().clone_from(&record.session);
        }
        match &record.event {
            Event::Baseline { origin: Some(origin), .. } => self.pins.extend(origin.pins.clone()),
            Event::StepBegin { paths, .. } => self.pins.extend(paths.iter().flatten().cloned()),
            _ => {}
        }
        session.apply(record);
        if let Event::Baseline { parent: Some(parent), .. } = &record.event
            && let Some(parent) = self.sessions.get_mut(&parent.session)
        {
            parent.handover = None;
        }
    }
}

impl OpenStep {
    fn is(&self, turn: u32, step: u32) -> bool {
        self.turn == turn && self.step == step
    }
}

impl SessionState {
    fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::Baseline { agent, parent, .. } => {
                self.agent.clone_from(agent);
                self.turns = parent.as_ref().map_or(0, |parent| parent.turns);
            }
            Event::Expired { agent, turns } => {
                self.agent.clone_from(agent);
                self.turns = *turns;
                self.closed = true;
            }
            Event::Opened { process } => {
                self.process = *process;
                self.announced = true;
                self.closed = false;
                self.handover = None;
            }
            Event::Closed { handover } => {
                self.closed = true;
                self.handover = *handover;
                self.background = false;
                self.ended_calls.clear();
            }
            Event::Interjection { turn, prompt } => {
                if let Some(recent) = self.recent_turn(*turn) {
                    recent.prompts.push(Text::fingerprint(&prompt.text));
                }
            }
            Event::TurnBegin { turn, prompt, runner, process, key, .. } => {
                self.announced &= self.process == *process;
                self.open = Some(OpenTurn {
                    runner: runner.clone(),
                    background: false,
                    may_have_losses: false,
                });
                self.turns = *turn;
                self.process = *process;
                self.closed = false;
                self.handover = None;
                self.reverted_since_prompt = None;
                self.recent.push(RecentTurn {
                    turn: *turn,
                    key: key.clone(),
                    steps: 0,
                    time: record.time,
                    prompts: vec![Text::fingerprint(&prompt.text)],
                    subagents: Vec::new(),
                });
                self.recent.drain(..self.recent.len().saturating_sub(RECENT_TURNS));
            }
            Event::TurnEnd { background, .. } => {
                self.open = None;
                self.background = *background;
            }
            Event::StepBegin { turn, step, call, paths, subagent, waiting, outside, .. } => {
                self.open_steps.push(OpenStep {
                    turn: *turn,
                    step: *step,
                    call: call.clone(),
                    since: record.time,
                    shell: paths.is_none(),
                    subagent: subagent.clone(),
                    waiting: *waiting,
                    outside: outside.clone(),
                });
                if let Some(recent) = self.recent_turn(*turn) {
                    recent.steps = *step;
                    if let Some(name) = subagent
                        && !recent.subagents.contains(name)
                    {
                        recent.subagents.push(name.clone());
                    }
                }
            }
            Event::StepWaiting { turn, step } | Event::StepApproved { turn, step } => {
                for open in self.open_steps.iter_mut().filter(|open| open.is(*turn, *step)) {
                    open.waiting = matches!(record.event, Event::StepWaiting { .. });
                }
            }
            Event::StepEnd { turn, step, background, .. } => {
                for ended in self.open_steps.extract_if(.., |open| open.is(*turn, *step)) {
                    if let Some(call) = &ended.call {
                        self.ended_calls.push(Text::fingerprint(call));
                    }
                }
                self.ended_calls.drain(..self.ended_calls.len().saturating_sub(RECENT_CALLS));
                if let Some(open) = &mut self.open {
                    open.background |= background;
                }
                self.background |= background;
            }
            _ => {}
        }
    }

    fn recent_turn(&mut self, number: u32) -> Option<&mut RecentTurn> {
        self.recent.iter_mut().rfind(|recent| recent.turn == number)
    }
}
