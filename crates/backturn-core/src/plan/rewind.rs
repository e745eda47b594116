//! Planning a rewind: the files, the conversation or both, to just before a prompt.
//!
//! The conversation's half is a new session. It is recorded in the same write as the files' half,
//! so both happen or neither does.

use std::{collections::HashMap, path::PathBuf};

use super::{Plan, UndoOptions, selection::Selection, undo::Candidate};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        path::RelPath,
    },
    history::{Effect, Event, History, Link, Meaning, Parent, Span, Switch, Transcript, Turn},
    workspace::{Conversation, Message, Role, Workspace},
};

/// The moment just before a prompt was sent.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RewindPoint {
    /// The turn's number.
    pub turn: u32,
    /// Its prompt.
    pub prompt: String,
    /// The agent's own name for it.
    pub key: Option<String>,
    /// The agent's file as it was at that moment.
    pub transcript: Option<Transcript>,
    /// The conversation that is being left.
    pub current: Conversation,
    /// Those that may hold the prompt, best first. An inherited one is also in its first session.
    pub sources: Vec<Conversation>,
    span: Span,
    words: String,
}

/// What a rewind does to the files.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Files {
    /// Nothing.
    Stay,
    /// The agent's changes from that turn on go back, and everyone else's stay.
    Undo(UndoOptions),
    /// They become exactly what they were.
    Exact,
}

/// What a rewound conversation holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cut {
    /// The messages before the prompt.
    Before,
    /// Those, and then this summary of the rest.
    SummaryAfter(String),
    /// This summary of those, and then the rest.
    SummaryBefore(String),
}

/// A conversation that was forked in an agent's own format.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Forked {
    /// The new session's id.
    pub session: String,
    /// The file in which the agent will look for it.
    pub transcript: Option<PathBuf>,
    /// The file in which it is until the plan is applied, in the same folder.
    pub staged: Option<PathBuf>,
}

impl RewindPoint {
    /// A rewind to here in words, as in [`Plan::summary`].
    pub fn describe(&self, cut: &Cut, with_code: bool) -> String {
        let what = match cut {
            Cut::Before if with_code => "rewind of code and conversation to before",
            Cut::Before => "rewind of the conversation to before",
            Cut::SummaryAfter(_) => "summary of the conversation from",
            Cut::SummaryBefore(_) => "summary of the conversation before",
        };
        format!("{what} {}", self.words)
    }
}

impl Workspace {
    /// The moment just before the prompt of `turn`, which may be another session's.
    pub fn rewind_point(&self, turn: &str) -> Result<RewindPoint> {
        let history = self.history()?;
        let session = self.session_in(&history.ledger)?;
        let span = match history.find(&session, turn)?.meaning {
            Meaning::Before(span) if span.step.is_none() => span,
            _ => history.find_span(&session, turn, false)?,
        };
        let found = history.turn(&span.session, span.turn).expect("a span comes from a turn");
        let Event::TurnBegin { key, transcript, .. } = &history.records[found.begin].event else {
            unreachable!("a turn is made from its first record")
        };
        let related = history.lineage(&session).contains_key(span.session.as_str());
        let current = history.conversation(if related { &session } else { &span.session });
        let inherits = history.turns_of(&current.session).any(|other| other.begin == found.begin);
        let owner = history.conversation(&span.session);
        // An agent's own rewind may have moved the session to another file since.
        let then = transcript.as_ref().map(|then| Conversation {
            transcript: Some(then.path.clone().into()),
            ..owner.clone()
        });
        let mut sources: Vec<_> =
            inherits.then(|| current.clone()).into_iter().chain([owner]).chain(then).collect();
        sources.dedup();
        Ok(RewindPoint {
            turn: span.turn,
            prompt: history.prompt(found).read(&self.store()?.objects)?,
            key: key.clone(),
            transcript: transcript.as_deref().cloned(),
            current,
            sources,
            words: history.describe_span(found, None),
            span,
        })
    }

    /// Plans the files' half of a rewind. [`Self::continue_in`] adds the conversation's.
    pub fn plan_rewind(&self, point: &RewindPoint, files: Files) -> Result<Plan> {
        self.plan(|planner| {
            let history = planner.history;
            let gone = || {
                Error::new(ErrorKind::Stale, "that turn is no longer in the history")
                    .with_hint("`backturn log` lists the turns.")
            };
            let begin = history.bounds(&point.span).ok_or_else(gone)?.0;
            let plan = match files {
                Files::Stay => Plan::new(String::new(), Effect::Talk {}),
                Files::Exact => {
                    require_checkpoints(history, [begin])?;
                    planner.restore(begin, &point.words, &[])?
                }
                Files::Undo(options) => {
                    let lineage = history.lineage(&point.current.session);
                    let is_rewound = |turn: &&Turn| {
                        let until = lineage.get(turn.session.as_str());
                        until.is_some_and(|&until| (begin..until).contains(&turn.begin))
                    };
                    let mut selection = Selection::default();
                    let turns = history.turns.iter().filter(is_rewound);
                    for candidate in planner.candidates_among(turns, options).into_values() {
                        if let Candidate::Turn(turn) = candidate {
                            require_checkpoints(history, needed_positions(turn, options))?;
                        }
                        selection.merge(planner.select(&candidate, options)?);
                    }
                    planner.take_back("rewind", selection, &[], options)?
                }
            };
            let summary = format!("rewind of the code to before {}", point.words);
            Ok(Plan { summary, is_rewind: true, session: point.current.session.clone(), ..plan })
        })
    }

    /// The messages that the store has before the prompt, and those from it on.
    pub fn messages_around(&self, point: &RewindPoint) -> Result<(Vec<Message>, Vec<Message>)> {
        let history = self.history()?;
        for source in &point.sources {
            let mut before = history.messages(&self.store()?.objects, &source.session)?;
            if let Some(cut) = before.iter().position(|message| message.turn == Some(point.turn)) {
                let after = before.split_off(cut);
                return Ok((before, after));
            }
        }
        Err(Error::damaged(format!("the messages of {} are missing", point.words)))
    }

    /// Makes `plan` also begin a session that holds `cut` of the conversation, which
    /// [`Plan::continues_in`] then names. Without `forked`, its messages are kept in the store.
    pub fn continue_in(
        &self,
        plan: &mut Plan,
        point: &RewindPoint,
        cut: &Cut,
        forked: Option<Forked>,
    ) -> Result<()> {
        let history = self.history()?;
        if forked.is_none() {
            let (before, after) = self.messages_around(point)?;
            let summary = |text: &String| vec![Message::new(Role::Summary, text)];
            let messages = match cut {
                Cut::Before => before,
                Cut::SummaryAfter(text) => [before, summary(text)].concat(),
                Cut::SummaryBefore(text) => [summary(text), after].concat(),
            };
            plan.blob = Some(serde_json::to_vec(&messages).expect("plain data"));
        }
        let Forked { session, transcript, staged } = forked.unwrap_or_else(|| Forked {
            session: history.ledger.unused_session(),
            ..Forked::default()
        });
        let source = &point.sources[0];
        let turns = match cut {
            Cut::SummaryBefore(_) => {
                history.ledger.sessions.get(&source.session).map_or(0, |state| state.turns)
            }
            _ => point.turn - 1,
        };
        let baseline = Event::Baseline {
            origin: None,
            agent: source.agent.clone(),
            parent: Some(Parent { session: source.session.clone(), link: Link::Rewound, turns }),
            transcript: transcript.as_ref().map(|path| path.to_string_lossy().into_owned()),
            messages: plan
                .blob
                .as_ref()
                .map(|blob| crate::Id::of(gix_object::Kind::Blob, blob))
                .transpose()?,
        };
        plan.summary = point.describe(cut, plan.effect != Effect::Talk {});
        let bytes = |path: PathBuf| RelPath::from_path(&path);
        plan.staged = staged.map(bytes).zip(transcript.map(bytes));
        plan.switch = Some(Switch { from: point.current.session.clone(), to: session.clone() });
        plan.afterwards = vec![(session, baseline)];
        Ok(())
    }
}

/// The moments of a turn that must have checkpoints for its changes to go back. Without one in
/// the middle or at the end, the changes around that moment are unclear.
fn needed_positions(turn: &Turn, options: UndoOptions) -> Vec<usize> {
    let mut positions = vec![turn.begin];
    if !options.include_unclear {
        let steps = turn.steps.iter().filter(|_| !turn.sole_author);
        positions.extend(steps.flat_map(|step| [Some(step.begin), step.end]).flatten());
        positions.extend(turn.end);
    }
    positions
}

/// Refuses a rewind of the files past a moment that has no checkpoint. Going ahead would rewind
/// the conversation and leave the code.
fn require_checkpoints(
    history: &History,
    positions: impl IntoIterator<Item = usize>,
) -> Result<()> {
    for at in positions {
        if let Err(cause) = history.require_checkpoint(at, &history.describe(at)) {
            let message = format!("the code cannot be rewound, since {cause}");
            return Err(Error::new(ErrorKind::Refused, message).with_hint(
                "Nothing was changed. Rewind to another turn, rewind the conversation alone with \
                 --conversation, or take the files back with `backturn restore`.",
            ));
        }
    }
    Ok(())
}

impl History {
    /// The sessions whose work has led to `session`, each with the position until which it counts:
    /// its ancestors until their child began, and whatever was cleared from any of those.
    pub(crate) fn lineage<'a>(&'a self, session: &'a str) -> HashMap<&'a str, usize> {
        let mut lineage = HashMap::from([(session, usize::MAX)]);
        let mut child = session;
        while let Some(parent) =
            self.parents.get(child).filter(|parent| !lineage.contains_key(parent.session.as_str()))
        {
            lineage.insert(&parent.session, self.baselines[child]);
            child = &parent.session;
        }
        let mut cleared: Vec<_> =
            self.parents.iter().filter(|(_, parent)| parent.link == Link::Cleared).collect();
        cleared.sort_by_key(|(child, _)| self.baselines[*child]);
        for (child, parent) in cleared {
            if let Some(&until) = lineage.get(parent.session.as_str()) {
                lineage.entry(child).or_insert(until);
            }
        }
        lineage
    }
}
