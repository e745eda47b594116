//! Turns and their steps, as they follow from the records.

use super::{Event, History, Position, Segment, Span, Text, TurnIndex, Wait};
use crate::base::path::RelPath;

/// One prompt, and the work that followed it.
#[derive(Debug)]
pub(crate) struct Turn {
    pub session: String,
    pub number: u32,
    pub begin: Position,
    /// The earliest that the turn may have written. Commands that make a prompt run before `begin`.
    pub work_begins: Position,
    pub end: Option<Position>,
    /// The turn reports its steps, so what changes outside them is not its work.
    pub stepwise: bool,
    /// Every change during the turn was its own, which its expired steps can no longer show.
    pub sole_author: bool,
    pub steps: Vec<Step>,
    /// The prompts that were typed while the turn was under way.
    pub interjections: Vec<Position>,
}

/// One tool call that may write.
#[derive(Debug)]
pub(crate) struct Step {
    pub number: u32,
    pub tool: String,
    /// What a shell tool ran, if its agent said.
    pub command: Option<Text>,
    /// What an edit tool named. A shell tool names nothing, and may write anything.
    pub paths: Option<Vec<RelPath>>,
    pub begin: Position,
    /// The tool waited for the user's approval.
    pub waits: bool,
    /// Where that wait ended, if the agent reported it.
    pub approved: Option<Position>,
    /// The wait as it was worked out afterwards, if the agent did not report its end.
    pub wait: Option<Box<Wait>>,
    pub end: Option<Position>,
    /// The step's start or end was never reported, so others may have been at work in between.
    pub has_unreported_edge: bool,
}

impl History {
    /// Puts a turn together from its records.
    pub(super) fn assemble_turn(&self, index: TurnIndex) -> Turn {
        let row = self.index.turn(index);
        let mut turn = Turn {
            session: self.index.id_of(self.index.session(row.session)).to_owned(),
            number: row.number,
            begin: row.begin,
            work_begins: row.work_begins,
            end: None,
            stepwise: false,
            sole_author: row.has_sole_author(),
            steps: Vec::new(),
            interjections: Vec::new(),
        };
        for at in row.begin.until(row.last.next()) {
            let record = self.record(at);
            if record.event.turn() == Some(turn.number) && record.session == turn.session {
                let arriving = self.segments_between(Position::FIRST, at).last();
                turn.apply(&record.event, at, arriving.map_or(at, |segment| segment.from));
            }
        }
        turn
    }

    pub(crate) fn prompt(&self, turn: &Turn) -> &Text {
        static NONE: Text = Text { text: String::new(), whole: None };
        let mut prompts = self.prompts(turn);
        let first = prompts.next().unwrap_or(&NONE);
        // A turn that was first heard of through a tool gets its prompt late.
        if first.text.is_empty() { prompts.next().unwrap_or(first) } else { first }
    }

    /// The prompt that began a turn, and those typed during it.
    pub(crate) fn prompts(&self, turn: &Turn) -> impl Iterator<Item = &Text> + use<'_> {
        let positions: Vec<Position> =
            [turn.begin].into_iter().chain(turn.interjections.iter().copied()).collect();
        positions.into_iter().filter_map(|at| match &self.record(at).event {
            Event::TurnBegin { prompt, .. } | Event::Interjection { prompt, .. } => Some(prompt),
            _ => None,
        })
    }
}

impl Turn {
    /// Takes in an event of this turn, which is recorded at `at`. `previous_checkpoint` is the
    /// position of the checkpoint before that one.
    fn apply(&mut self, event: &Event, at: Position, previous_checkpoint: Position) {
        match event {
            Event::TurnBegin { stepwise, .. } => self.stepwise = *stepwise,
            Event::Interjection { .. } => self.interjections.push(at),
            Event::TurnEnd { .. } => self.end = Some(at),
            Event::StepBegin { step, tool, command, paths, waiting, unannounced, .. } => {
                self.stepwise |= self.end.is_none();
                self.steps.push(Step {
                    number: *step,
                    tool: tool.clone(),
                    command: command.clone(),
                    paths: paths.clone(),
                    begin: if *unannounced { previous_checkpoint } else { at },
                    waits: *waiting,
                    approved: None,
                    wait: None,
                    end: None,
                    has_unreported_edge: *unannounced && paths.is_none(),
                });
            }
            Event::StepWaiting { step, .. } => {
                if let Some(step) = self.step_mut(*step) {
                    step.waits = true;
                }
            }
            Event::StepApproved { step, .. } => {
                if let Some(step) = self.step_mut(*step) {
                    step.approved = Some(at);
                }
            }
            Event::StepEnd { step, unreported, wait, wrote, .. } => {
                if let Some(step) = self.step_mut(*step) {
                    if let Some(paths) = &mut step.paths {
                        paths.extend_from_slice(wrote);
                    }
                    step.end = Some(at);
                    step.wait.clone_from(wait);
                    step.has_unreported_edge |= *unreported;
                }
            }
            _ => {}
        }
    }

    pub(super) fn step_mut(&mut self, number: u32) -> Option<&mut Step> {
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
