//! Turns, moments and operations in words. No description quotes another one whole.

use std::{collections::HashMap, sync::OnceLock};

use super::{Effect, Event, History, Operation, Position, Span, Turn};
use crate::base::text::{headline, short_session_id};

/// The session whose turns are described by their numbers alone.
#[derive(Debug, Default)]
pub(super) struct Viewpoint {
    /// `None` stands for the newest.
    session: Option<String>,
    /// By their numbers, where the turns begin that have left its conversation and still stand.
    standing: OnceLock<HashMap<u32, Position>>,
}

impl Operation {
    /// The noun for it, such as `undo` or `rewind`, which is the first word of its summary.
    pub(crate) fn noun(&self) -> &str {
        self.summary.split([' ', ',']).next().unwrap_or_default()
    }
}

impl History {
    /// Makes descriptions leave out the name of `session`, in place of that of the newest one.
    pub(crate) fn view_from(&mut self, session: &str) {
        self.viewpoint = Viewpoint { session: Some(session.to_owned()), ..Viewpoint::default() };
    }

    fn viewpoint(&self) -> &str {
        self.viewpoint.session.as_ref().or(self.ledger.newest.as_ref()).map_or("", String::as_str)
    }

    /// The shortest point that names `turn`: its number, or `SESSION/NUMBER`.
    pub(crate) fn name_of(&self, turn: &Turn) -> String {
        let viewpoint = self.viewpoint();
        let standing = || {
            let turns = self.turns_left_standing(viewpoint).into_iter();
            turns.map(|turn| (turn.number, turn.begin)).collect()
        };
        // This is `turn_named`, without working out the standing turns for each name.
        let numbered = || match self.turn(viewpoint, turn.number) {
            Some(own) => Some(own.begin),
            None => self.viewpoint.standing.get_or_init(standing).get(&turn.number).copied(),
        };
        if turn.session == viewpoint || numbered() == Some(turn.begin) {
            return turn.number.to_string();
        }
        format!("{}/{}", short_session_id(&turn.session), turn.number)
    }

    /// Like [`Self::name_of`], for the baseline at `at`.
    pub(crate) fn name_of_baseline(&self, at: Position) -> String {
        if self.start_of(self.viewpoint()) == Some(at) {
            return "0".to_owned();
        }
        format!("{}/0", short_session_id(&self.record(at).session))
    }

    pub(super) fn describe_baseline(&self, session: &str) -> String {
        if session == self.viewpoint() {
            return "the baseline".to_owned();
        }
        format!("the baseline of session {}", short_session_id(session))
    }

    pub(crate) fn describe_span(&self, turn: &Turn, step: Option<u32>) -> String {
        let mut words = String::new();
        if let Some(step) = step.and_then(|number| turn.step(number)) {
            let mut action = headline(&step.tool, 30);
            if let Some(command) = &step.command {
                action += &format!(": {}", headline(&command.text, 60));
            }
            words += &format!("step {} ({action}) of ", step.number);
        }
        words += &format!("turn {}", self.name_of(turn));
        let prompt = headline(&self.prompt(turn).text, 60);
        if !prompt.is_empty() {
            words += &format!(" \"{prompt}\"");
        }
        words
    }

    /// One turn or step with its prompt, or several by their numbers. `None` if there are none.
    pub(crate) fn describe_spans(&self, spans: &[Span]) -> Option<String> {
        let turn = |span: &Span| self.turn(&span.session, span.turn);
        match spans {
            [] => None,
            [only] => Some(self.describe_span(turn(only)?, only.step)),
            [first, .., last] => Some(format!(
                "{} turns, from {} to {}",
                spans.len(),
                self.name_of(turn(first)?),
                self.name_of(turn(last)?)
            )),
        }
    }

    /// The summary of a redo that takes `operation` back.
    pub(crate) fn describe_redo(&self, operation: &Operation) -> String {
        let turns = match &operation.effect {
            Effect::TakeBack { spans, .. } if operation.switch.is_none() => {
                self.describe_spans(spans)
            }
            _ => None,
        };
        match turns {
            Some(turns) => format!("redo of {turns}"),
            None => format!("redo, which takes back the {}", operation.noun()),
        }
    }

    /// Says in words which moment the record at `at` is.
    pub(crate) fn describe(&self, at: Position) -> String {
        let record = self.record(at);
        let of = |edge: &str, turn: u32, step: Option<u32>| match self.turn(&record.session, turn) {
            Some(turn) => format!("the {edge} of {}", self.describe_span(turn, step)),
            None => format!("the {edge} of turn {turn}"),
        };
        let around = |side: &str, operation: &Operation| {
            let id = self.checkpoint(at).map(|checkpoint| format!(" ({:.10})", checkpoint.id));
            format!("just {side} the {}{}", operation.noun(), id.unwrap_or_default())
        };
        match &record.event {
            Event::Baseline { .. } => self.describe_baseline(&record.session),
            Event::TurnBegin { turn, .. } => of("start", *turn, None),
            Event::TurnEnd { turn, .. } => of("end", *turn, None),
            Event::StepBegin { turn, step, .. } => of("start", *turn, Some(*step)),
            Event::StepApproved { turn, step } => of("approval", *turn, Some(*step)),
            Event::StepEnd { turn, step, .. } => of("end", *turn, Some(*step)),
            Event::Safety { .. } => {
                match self.record_if_any(at.next()).and_then(|next| next.operation()) {
                    Some(operation) => around("before", operation),
                    None => "just before a change that was rolled back".to_owned(),
                }
            }
            Event::Operation(operation) => around("after", operation),
            Event::Now => "now".to_owned(),
            _ => format!("a save {}", self.describe_place(at)),
        }
    }

    /// Where `at` lies among the turns of its session, such as `after turn 4`.
    pub(crate) fn describe_place(&self, at: Position) -> String {
        let session = &self.record(at).session;
        let session = if session.is_empty() { self.viewpoint() } else { session };
        match self.turns_of(session).rfind(|turn| turn.begin < at) {
            Some(turn) if turn.end.is_some_and(|end| end < at) => {
                format!("after turn {}", self.name_of(turn))
            }
            Some(turn) => format!("during turn {}", self.name_of(turn)),
            None => "before turn 1".to_owned(),
        }
    }
}
