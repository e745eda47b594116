//! The history: a list of records, and the turns and steps that they describe.
//!
//! Moments are named by their position in that list.

mod commits;
mod excerpt;
mod extent;
mod file;
mod ledger;
mod liveness;
mod newer;
mod point;
mod record;
mod repair;
mod rewrite;
mod running;
mod segment;
mod undo_state;
mod writer;

use std::collections::HashMap;

use crate::{
    base::{error::Result, id::Id, path::RelPath},
    snapshot::Snapshot,
    store::{Lease, Leased, Store, layout},
};

pub(crate) use commits::write as write_commit;
pub(crate) use extent::{Extent, Undone};
pub(crate) use ledger::{Ledger, OpenStep, RecentTurn, SessionState};
pub(crate) use liveness::file_version;
pub(crate) use point::Meaning;
pub(crate) use record::{
    Checkpoint, Effect, Event, Exceptions, Line, Operation, Origin, OutsideFile, OutsideWrite,
    Record, Span, Switch, Text, Wait,
};
pub use record::{Link, Parent, Transcript};
pub(crate) use repair::{Repair, copy_history};
pub(crate) use rewrite::Rewrite;
pub(crate) use running::Runner;
pub use segment::Author;
pub(crate) use segment::{Authored, Segment};
pub(crate) use writer::Writer;

#[derive(Debug, Default)]
pub(crate) struct History {
    pub records: Vec<Record>,
    pub ledger: Ledger,
    /// Every session's turns, in the order that they began.
    pub turns: Vec<Turn>,
    /// The stretches between one checkpoint and the next, in order.
    pub segments: Vec<Segment>,
    /// The sessions' first records.
    pub baselines: HashMap<String, usize>,
    pub parents: HashMap<String, Parent>,
    /// Where each checkpoint is first recorded.
    positions: HashMap<Id, usize>,
    tracker: segment::Tracker,
}

#[derive(Debug)]
pub(crate) struct Turn {
    pub session: String,
    pub number: u32,
    pub begin: usize,
    pub end: Option<usize>,
    /// It reports its steps, so what changes outside them is not its work.
    pub stepwise: bool,
    /// Every change during it was its own, which its steps can no longer show.
    pub sole_author: bool,
    pub steps: Vec<Step>,
    /// The prompts that were typed while it was under way.
    pub interjections: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Step {
    pub number: u32,
    pub tool: String,
    pub paths: Option<Vec<RelPath>>,
    pub begin: usize,
    /// Whether it waited for approval, and if so whether the end of the wait is known.
    pub waits: bool,
    pub approved: Option<usize>,
    pub wait: Option<Box<Wait>>,
    pub end: Option<usize>,
    /// Its start or its end was never reported, so others may have been at work in between.
    pub has_unreported_edge: bool,
    /// What it wrote outside the workspace.
    pub outside: Vec<OutsideWrite>,
}

impl History {
    /// Reads the history without the lock. `None` means that it needs a writer's attention first.
    pub(crate) fn read(store: &Store) -> Result<Option<Self>> {
        let history = Self::from_file(store)?;
        Ok(Self::is_sound(store, &history.ledger).then_some(history))
    }

    /// A failure to tell is left for the writer to report.
    fn is_sound(store: &Store, ledger: &Ledger) -> bool {
        store.objects.refresh().is_ok()
            && ledger.agrees_with(store)
            && store.torn_packs().is_ok_and(|torn| torn.is_empty())
            && !store.file(layout::NEEDS_REPAIR).exists()
    }

    /// Reads the history under the lock, repairing it if need be.
    pub(crate) fn read_locked(writer: &mut Writer<'_>) -> Result<Self> {
        let history = Self::from_file(&writer.store)?;
        if !history.ledger.damaged && history.ledger.lines == writer.ledger.lines {
            return Ok(history);
        }
        writer.repair()?;
        Self::from_file(&writer.store)
    }

    pub(crate) fn revision(store: &Store) -> u64 {
        file::size(store)
    }

    /// Whatever the file holds, with no check that it is sound.
    pub(crate) fn from_file(store: &Store) -> Result<Self> {
        const USUAL_RECORD: u64 = 400;
        let expected = (file::size(store) / USUAL_RECORD).min(1 << 20) as usize;
        let mut history = Self::default();
        history.records.reserve(expected);
        history.positions.reserve(expected);
        let ending = file::read_from(store, 0, |line| history.push_line(line))?;
        history.ledger.end_with(ending);
        Ok(history)
    }

    /// Ends the history with the workspace as it is now, in place of any earlier such ending.
    pub(crate) fn set_now(&mut self, time: i64, checkpoint: Checkpoint) {
        match self.now() {
            Some(now) => self.records[now].checkpoint = Some(checkpoint),
            None => self.push(Record::new(time, "", Event::Now, Some(checkpoint))),
        }
    }

    /// Takes note of a step that will never report its end, before that is recorded.
    pub(crate) fn give_up_on(&mut self, session: &str, turn: u32, step: u32) {
        let turn =
            self.turns.iter_mut().rfind(|other| other.number == turn && other.session == session);
        turn.and_then(|turn| turn.step_mut(step))
            .into_iter()
            .for_each(|step| step.has_unreported_edge = true);
    }

    /// Keeps `blobs`, and the unrecorded scan that ends the history, from being pruned.
    pub(crate) fn lease_now(&self, store: &Store, mut blobs: Vec<Id>) -> Option<Lease> {
        let now = self.checkpoint(self.now()?)?;
        blobs.extend(now.inventory_blob());
        store.lease(&Leased { trees: vec![now.snapshot.tree, now.snapshot.notes], blobs })
    }

    pub(crate) fn now(&self) -> Option<usize> {
        matches!(self.records.last()?.event, Event::Now).then(|| self.records.len() - 1)
    }

    pub(crate) fn push_line(&mut self, line: Line) {
        self.ledger.apply(&line);
        line.records.into_iter().for_each(|record| self.push(record));
    }

    fn push(&mut self, record: Record) {
        let at = self.records.len();
        if let Some(checkpoint) = &record.checkpoint {
            self.positions.entry(checkpoint.id).or_insert(at);
        }
        if !record.session.is_empty() && !self.baselines.contains_key(&record.session) {
            self.baselines.insert(record.session.clone(), at);
        }
        self.segments.extend(self.tracker.arrive(at, &record));

        let own = |number: u32| {
            self.turns
                .iter()
                .rposition(|turn| turn.number == number && turn.session == record.session)
        };
        let turn = match &record.event {
            Event::Baseline { parent: Some(parent), .. } => {
                self.parents.insert(record.session.clone(), parent.clone());
                None
            }
            Event::TurnBegin { turn, stepwise, .. } => {
                let (session, stepwise) = (record.session.clone(), *stepwise);
                self.turns.push(Turn {
                    session,
                    number: *turn,
                    begin: at,
                    end: None,
                    stepwise,
                    sole_author: record.sole_author,
                    steps: Vec::new(),
                    interjections: Vec::new(),
                });
                Some(self.turns.len() - 1)
            }
            event => event.turn().and_then(own),
        };
        if let Some(turn) = turn {
            let earlier = self.segments.last().map_or(at, |segment| segment.from);
            self.turns[turn].apply((earlier, at), &record.event);
        }
        self.tracker.depart(&record, turn, &self.turns);
        self.records.push(record);
    }

    pub(crate) fn checkpoint(&self, at: usize) -> Option<&Checkpoint> {
        self.records[at].checkpoint.as_ref()
    }

    /// The snapshot at a position that is known to have one, such as a segment's end.
    pub(crate) fn snapshot(&self, at: usize) -> Snapshot {
        self.checkpoint(at).expect("only positions with a checkpoint are passed").snapshot
    }

    pub(crate) fn checkpoint_count(&self) -> usize {
        self.positions.len()
    }

    pub(crate) fn position_of(&self, checkpoint: Id) -> Option<usize> {
        self.positions.get(&checkpoint).copied()
    }

    /// A session's own turns, after those that it inherits.
    pub(crate) fn turns_of(
        &self,
        session: &str,
    ) -> impl DoubleEndedIterator<Item = &Turn> + use<'_> {
        let mut lineage = vec![(session.to_owned(), u32::MAX)];
        while let Some((session, limit)) = lineage.last()
            && let Some(parent) = self.parents.get(session)
            && lineage.len() <= self.parents.len()
        {
            lineage.push((parent.session.clone(), parent.turns.min(*limit)));
        }
        self.turns.iter().filter(move |turn| {
            lineage.iter().any(|(session, limit)| turn.session == *session && turn.number <= *limit)
        })
    }

    /// Where a session's history starts, with the turns that it inherits.
    pub(crate) fn start_of(&self, session: &str) -> Option<usize> {
        let first = self.turns_of(session).next().map_or(session, |turn| &turn.session);
        self.baselines.get(first).copied()
    }

    pub(crate) fn turn(&self, session: &str, number: u32) -> Option<&Turn> {
        self.turns_of(session).rfind(|turn| turn.number == number)
    }

    /// The segments that lie between two positions.
    pub(crate) fn segments_between(&self, from: usize, to: usize) -> &[Segment] {
        let start = self.segments.partition_point(|segment| segment.to <= from);
        let end = self.segments.partition_point(|segment| segment.to <= to);
        &self.segments[start..end.max(start)]
    }

    /// The segment that ends at this checkpoint.
    pub(crate) fn segment_to(&self, checkpoint: Id) -> Option<&Segment> {
        let at = self.position_of(checkpoint)?;
        self.segments
            .binary_search_by_key(&at, |segment| segment.to)
            .ok()
            .map(|found| &self.segments[found])
    }

    /// Where this workspace was last made as a fork, and from what.
    pub(crate) fn origin(&self) -> Option<(usize, &Origin)> {
        self.records.iter().enumerate().rev().find_map(|(at, record)| match &record.event {
            Event::Baseline { origin: Some(origin), .. } if record.checkpoint.is_some() => {
                Some((at, &**origin))
            }
            _ => None,
        })
    }

    pub(crate) fn prompt(&self, turn: &Turn) -> &Text {
        let mut prompts = self.prompts(turn);
        let first = prompts.next().expect("a turn is made from its first record");
        // A turn that was first heard of through a tool gets its prompt late.
        if first.text.is_empty() { prompts.next().unwrap_or(first) } else { first }
    }

    /// The prompt that began a turn, and those typed during it.
    pub(crate) fn prompts(&self, turn: &Turn) -> impl Iterator<Item = &Text> + use<'_> {
        let positions: Vec<usize> =
            [turn.begin].into_iter().chain(turn.interjections.iter().copied()).collect();
        positions.into_iter().filter_map(|at| match &self.records[at].event {
            Event::TurnBegin { prompt, .. } | Event::Interjection { prompt, .. } => Some(prompt),
            _ => None,
        })
    }

    /// Every label, with the checkpoint that it names.
    pub(crate) fn labels(&self) -> impl Iterator<Item = (&str, Id)> {
        self.records.iter().filter_map(|record| match &record.event {
            Event::Label { text, of } => Some((text.as_str(), *of)),
            _ => None,
        })
    }

    /// Every operation, with the position of the checkpoint after it.
    pub(crate) fn operations(&self) -> impl DoubleEndedIterator<Item = (usize, &Operation)> {
        self.records.iter().enumerate().filter_map(|(at, record)| Some((at, record.operation()?)))
    }
}

impl Turn {
    /// `earlier` is the position of the checkpoint before the one at `at`.
    fn apply(&mut self, (earlier, at): (usize, usize), event: &Event) {
        match event {
            Event::Interjection { .. } => self.interjections.push(at),
            Event::TurnEnd { .. } => self.end = Some(at),
            Event::StepBegin { step, tool, paths, waiting, unannounced, .. } => {
                self.stepwise |= self.end.is_none();
                let (tool, paths) = (tool.clone(), paths.clone());
                self.steps.push(Step {
                    number: *step,
                    tool,
                    has_unreported_edge: *unannounced && paths.is_none(),
                    paths,
                    begin: if *unannounced { earlier } else { at },
                    waits: *waiting,
                    approved: None,
                    wait: None,
                    outside: Vec::new(),
                    end: None,
                });
            }
            Event::StepWaiting { step, .. } => {
                self.step_mut(*step).into_iter().for_each(|step| step.waits = true)
            }
            Event::StepApproved { step, .. } => {
                self.step_mut(*step).into_iter().for_each(|step| step.approved = Some(at))
            }
            Event::StepEnd { step, late, wait, outside, .. } => {
                if let Some(step) = self.step_mut(*step) {
                    step.outside.clone_from(outside);
                    (step.end, step.wait, step.has_unreported_edge) =
                        (Some(at), wait.clone(), step.has_unreported_edge || *late);
                }
            }
            _ => {}
        }
    }

    fn step_mut(&mut self, number: u32) -> Option<&mut Step> {
        self.steps.iter_mut().rfind(|step| step.number == number)
    }

    /// Whether `segment` lies between the turn's start and its end. A subagent's step may come later.
    pub(crate) fn covers(&self, segment: &Segment) -> bool {
        self.begin < segment.to && self.end.is_none_or(|end| end > segment.from)
    }

    pub(crate) fn step(&self, number: u32) -> Option<&Step> {
        self.steps.iter().find(|step| step.number == number)
    }

    pub(crate) fn span(&self, step: Option<u32>) -> Span {
        Span { session: self.session.clone(), turn: self.number, step }
    }
}
