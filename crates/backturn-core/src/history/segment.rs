//! Whose change it was. Between two checkpoints the set of running turns and tools is constant,
//! and that set decides. docs/guide.md has the rules as a table.

use std::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{History, Operation, Position, Span, Step, Turn, Wait, index::TurnList};
use crate::{
    base::{error::Result, path::RelPath},
    snapshot::{Difference, Node, compare},
    store::Objects,
};

/// Who made a change.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Author {
    /// An agent, in this turn and, if the turn reports steps, this step.
    #[non_exhaustive]
    Agent {
        /// The agent's session.
        session: String,
        /// The turn's number.
        turn: u32,
        /// The step's number.
        step: Option<u32>,
    },
    /// Anyone or anything but an agent and backturn.
    User,
    /// A restore, an undo or the like, whoever asked for it.
    Backturn,
    /// It could have been more than one of those.
    Unclear,
    /// No one: it was there when recording began. Only blame says this.
    Baseline,
}

impl Author {
    /// A stable name, as used in JSON output.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Agent { .. } => "agent",
            Self::User => "user",
            Self::Backturn => "backturn",
            Self::Unclear => "unclear",
            Self::Baseline => "baseline",
        }
    }

    fn agent(turn: &Turn, step: Option<&Step>) -> Self {
        Self::Agent {
            session: turn.session.clone(),
            turn: turn.number,
            step: step.map(|step| step.number),
        }
    }

    /// Whether the two are the same but for their step.
    pub(crate) fn shares_turn_with(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Agent { session, turn, .. },
                Self::Agent { session: other_session, turn: other_turn, .. },
            ) => session == other_session && turn == other_turn,
            _ => self == other,
        }
    }

    /// Whether this is the agent, at work in `span`.
    pub(crate) fn is_in(&self, span: &Span) -> bool {
        matches!(self, Self::Agent { session, turn, step }
            if *session == span.session && *turn == span.turn && (span.step.is_none() || span.step == *step))
    }
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent { session, turn, step } => {
                let step = step.map(|step| format!(".{step}")).unwrap_or_default();
                write!(f, "agent, {}/{turn}{step}", crate::base::text::short_session_id(session))
            }
            other => f.write_str(other.as_str()),
        }
    }
}

/// The stretch from one checkpoint to the next.
#[derive(Debug, Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Segment {
    /// The last record with the earlier checkpoint.
    pub from: Position,
    /// The first record with the later one.
    pub to: Position,
    /// The turns that were open at any time in it.
    pub(super) open: TurnList,
    /// The turns that had left a command running.
    pub(super) background: TurnList,
    /// A number, since the index has no room for a `bool`.
    pub(super) uncertain_edge: u32,
}

impl Segment {
    /// Whether a turn or a step began or ended in it, and that capture failed or came late.
    fn has_uncertain_edge(&self) -> bool {
        self.uncertain_edge != 0
    }
}

/// A difference between a segment's ends, and who made it.
#[derive(Debug, Clone)]
pub(crate) struct Authored {
    pub difference: Difference,
    pub by: Author,
}

impl Step {
    pub(super) fn runs_in(&self, segment: &Segment) -> bool {
        self.begin <= segment.from && self.end.is_none_or(|end| end >= segment.to)
    }

    fn has_run(&self) -> bool {
        !self.has_unreported_edge && (!self.waits || self.approved.is_some() || self.wait.is_some())
    }

    /// The folders that lead to a named path count too, since the tool makes them.
    fn names(&self, difference: &Difference) -> bool {
        let made_folder =
            difference.old.is_none() && matches!(difference.new, Some(Node::Dir { .. }));
        let path = &difference.path;
        self.paths
            .iter()
            .flatten()
            .any(|named| path.is_within(named) || (made_folder && named.is_within(path)))
    }
}

impl History {
    /// What changed in `segment` at or below `filter`, without paths that either end left out.
    pub(crate) fn authored(
        &self,
        objects: &Objects,
        segment: &Segment,
        filter: &[RelPath],
    ) -> Result<Vec<Authored>> {
        let differences =
            compare(objects, self.snapshot(segment.from), self.snapshot(segment.to), filter)?;
        self.attribute(objects, segment, differences)
    }

    /// Like [`Self::authored`], for differences that are already known.
    pub(crate) fn attribute(
        &self,
        objects: &Objects,
        segment: &Segment,
        mut differences: Vec<Difference>,
    ) -> Result<Vec<Authored>> {
        differences.retain(|difference| !difference.is_unknown() && !difference.on_the_way);
        let operation = self.record(segment.to).operation().filter(|_| !differences.is_empty());
        let planned = operation
            .map(|operation| Operation::read_paths(operation.paths, objects))
            .transpose()?
            .unwrap_or_default();
        let authored = differences.into_iter().map(|difference| {
            let by = if planned.contains(&difference.path) {
                Author::Backturn
            } else {
                self.author(segment, &difference)
            };
            Authored { difference, by }
        });
        Ok(authored.collect())
    }

    /// The changes in `segment` that the agent made in `span`, and the unclear ones. They include
    /// those that one end left out.
    pub(crate) fn work_in(
        &self,
        objects: &Objects,
        segment: &Segment,
        span: &Span,
    ) -> Result<Vec<(Difference, Author)>> {
        let mut known =
            compare(objects, self.snapshot(segment.from), self.snapshot(segment.to), &[])?;
        let unknown: Vec<_> = known.extract_if(.., |difference| difference.is_unknown()).collect();
        let mut work = Vec::new();
        for Authored { difference, by } in self.attribute(objects, segment, known)? {
            work.push((difference, by));
        }
        for difference in unknown {
            let author = self.author(segment, &difference);
            work.push((difference, author));
        }
        work.retain(|(_, author)| author.is_in(span) || *author == Author::Unclear);
        Ok(work)
    }

    pub(crate) fn author(&self, segment: &Segment, difference: &Difference) -> Author {
        if segment.has_uncertain_edge() {
            return Author::Unclear;
        }
        let (mut editors, mut shells, mut formatters) = (Vec::new(), Vec::new(), Vec::new());
        for turn in self.open_turns(segment) {
            if turn.sole_author && turn.covers(segment) {
                editors.push(Author::agent(turn, None));
            }
            if !turn.stepwise && turn.covers(segment) {
                shells.push(Author::agent(turn, None));
            }
            for step in turn.steps.iter().filter(|step| step.runs_in(segment)) {
                let was_waiting = |wait: &Wait| {
                    self.record(segment.to).time < wait.until
                        || wait.changed.contains(&difference.path)
                };
                let by = match (step.approved, &step.wait) {
                    (Some(approved), _) if approved >= segment.to => continue,
                    (_, Some(wait)) if was_waiting(wait) => continue,
                    (None, None) if step.waits => Author::Unclear,
                    _ if step.has_unreported_edge => Author::Unclear,
                    _ => Author::agent(turn, Some(step)),
                };
                match step.paths {
                    None => shells.push(by),
                    Some(_) if step.names(difference) => editors.push(by),
                    Some(_) => {}
                }
            }
            let rewritten = matches!(
                (difference.old, difference.new),
                (Some(Node::File { .. }), Some(Node::File { .. }))
            );
            let last = turn.steps.iter().rfind(|step| step.begin <= segment.from);
            let just_edited = last.filter(|step| {
                rewritten && !step.runs_in(segment) && step.has_run() && step.names(difference)
            });
            formatters.extend(just_edited.map(|step| Author::agent(turn, Some(step))));
        }
        let is_quiet = self.index.list(segment.background).is_empty();
        let bystander = if is_quiet { Author::User } else { Author::Unclear };
        [editors, shells, formatters].into_iter().find_map(agreed).unwrap_or(bystander)
    }

    /// The turns that were open at any time in `segment`.
    pub(super) fn open_turns<'a>(&'a self, segment: &'a Segment) -> impl Iterator<Item = &'a Turn> {
        self.index.list(segment.open).iter().map(|&turn| self.turn_at(turn))
    }

    pub(crate) fn is_between_turns(&self, segment: &Segment) -> bool {
        !self.open_turns(segment).any(|turn| turn.covers(segment))
    }

    /// Whether an unclear change in `segment` may have been made in `span`.
    pub(crate) fn may_have_acted(&self, span: &Span, segment: &Segment) -> bool {
        let present =
            self.index.list(segment.open).iter().chain(self.index.list(segment.background));
        let namesakes = present.filter(|&&turn| self.index.turn(turn).number == span.turn);
        namesakes.map(|&turn| self.turn_at(turn)).any(|turn| {
            let step = |number| {
                turn.step(number)
                    .is_some_and(|step| step.runs_in(segment) || segment.has_uncertain_edge())
            };
            turn.session == span.session && span.step.is_none_or(step)
        })
    }
}

/// The one author that the candidates come to. Parallel tools of one turn are still that turn.
fn agreed(mut candidates: Vec<Author>) -> Option<Author> {
    let last = candidates.pop()?;
    Some(if candidates.iter().all(|other| other.shares_turn_with(&last)) {
        last
    } else {
        Author::Unclear
    })
}
