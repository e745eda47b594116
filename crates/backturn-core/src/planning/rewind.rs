//! Planning a rewind: the files, the conversation or both, to just before a prompt.
//!
//! The conversation's half is a new session. It is recorded in the same write as the files' half,
//! so both happen or neither does.

use std::path::PathBuf;

use super::Planning;
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
    },
    history::{
        Effect, Event, History, Ledger, Link, Meaning, Parent, Position, Span, Switch, Transcript,
        Turn,
    },
    plan::{Files, Plan, Planner},
    query::{Conversation, Message, Role},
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
    /// It lies after the session's last turn, so there is no such prompt, and a fork has it all.
    #[doc(hidden)]
    pub is_end: bool,
    span: Span,
    words: String,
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

impl Planning<'_> {
    /// The moment just before the prompt of `turn`, which may be another session's.
    pub(crate) fn rewind_point(&self, turn: &str) -> Result<RewindPoint> {
        self.repo.with_history(|history| self.rewind_point_in(history, turn))
    }

    fn rewind_point_in(&self, history: &mut History, turn: &str) -> Result<RewindPoint> {
        let session = self.caller.session_in(self.repo, history.ledger())?;
        history.view_from(&session);
        let span = match history.find(&session, turn)?.meaning {
            Meaning::Before(span) if span.step.is_none() => span,
            _ => history.find_span(&session, turn, false)?,
        };
        let found = history.turn(&span.session, span.turn).expect("a span comes from a turn");
        let Event::TurnBegin { key, transcript, .. } = &history.record(found.begin).event else {
            return Err(Error::damaged(format!("the start of turn {} is lost", span.turn)));
        };
        let related = history.lineage(&session).contains_key(span.session.as_str());
        let current = history.conversation(if related { &session } else { &span.session });
        let inherits = history.has_turn(&history.own_turns(&current.session), found.begin);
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
            prompt: history.prompt(found).read(&self.repo.store()?.objects)?,
            key: key.clone(),
            transcript: transcript.as_deref().cloned(),
            current,
            sources,
            is_end: false,
            words: history.describe_span(found, None),
            span,
        })
    }

    /// Where the conversation stood at `point`, which must lie between two turns.
    pub(crate) fn conversation_at(&self, point: &str) -> Result<RewindPoint> {
        self.repo.with_history(|history| self.conversation_in(history, point))
    }

    fn conversation_in(&self, history: &mut History, point: &str) -> Result<RewindPoint> {
        let usual = self.caller.session_in(self.repo, history.ledger())?;
        let found = history.find(&usual, point)?;
        let at = found.at.unwrap_or(Position::END);
        let session = match &found.meaning {
            Meaning::After(span) | Meaning::Before(span) => {
                let is_inherited = |turn: &Turn| turn.span(span.step) == *span;
                let own = history.turn(&usual, span.turn);
                if own.is_some_and(is_inherited) { &usual } else { &span.session }
            }
            Meaning::Other => &usual,
        };
        let is_inside = |turn: &Turn| turn.begin < at && turn.end.is_none_or(|end| at < end);
        let (before, next) = history.turns_around(session, at);
        if let Some(turn) = before.filter(|turn| is_inside(turn)) {
            let message = format!(
                "`{point}` lies inside turn {}, where no conversation can be cut",
                turn.number
            );
            return Err(Error::new(ErrorKind::BadInput, message)
                .with_hint(format!("Use before:{}, or the end of a turn.", turn.number)));
        }
        if let Some(next) = next {
            let name = format!("{session}/{}", next.number);
            return self.rewind_point_in(history, &name);
        }
        let current = history.conversation(session);
        let turn = history.turns_of(session).next_back().map_or(0, |turn| turn.number) + 1;
        Ok(RewindPoint {
            turn,
            prompt: String::new(),
            // No prompt has this key.
            key: Some(String::new()),
            transcript: None,
            sources: vec![current.clone()],
            current,
            is_end: true,
            span: Span { session: session.clone(), turn, step: None },
            words: found.words,
        })
    }

    /// Plans the files' half of a rewind.
    pub(crate) fn plan_rewind(&self, point: &RewindPoint, files: Files) -> Result<Plan> {
        let rewind = |planner: &mut Planner<'_>| {
            planner.rewind(&point.span, &point.words, &point.current.session, files)
        };
        match files {
            Files::Undo(options) => self.plan_with(options, rewind),
            Files::Stay => self.plan_with(Default::default(), rewind),
            Files::Exact => self.plan(rewind),
        }
    }

    /// The messages that the store has before the prompt, and those from it on.
    pub(crate) fn messages_around(
        &self,
        point: &RewindPoint,
    ) -> Result<(Vec<Message>, Vec<Message>)> {
        let objects = &self.repo.store()?.objects;
        for source in &point.sources {
            let mut before = self.repo.with_history(|it| it.messages(objects, &source.session))?;
            if let Some(cut) = before.iter().position(|message| message.turn == Some(point.turn)) {
                let after = before.split_off(cut);
                return Ok((before, after));
            }
        }
        Err(Error::damaged(format!("the messages of {} are missing", point.words)))
    }

    /// Makes `plan` also begin a session that holds `cut` of the conversation, which
    /// [`Plan::continues_in`] then names.
    pub(crate) fn continue_in(
        &self,
        plan: &mut Plan,
        point: &RewindPoint,
        cut: &Cut,
        forked: Option<Forked>,
    ) -> Result<()> {
        let ledger = Ledger::load(self.repo.store()?)?;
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
        let Forked { session, transcript, staged } = forked
            .unwrap_or_else(|| Forked { session: ledger.unused_session(), ..Forked::default() });
        let source = &point.sources[0];
        let turns = match cut {
            Cut::SummaryBefore(_) => {
                ledger.sessions.get(&source.session).map_or(0, |state| state.turns)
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
                .map(|blob| Id::of(gix_object::Kind::Blob, blob))
                .transpose()?,
        };
        plan.summary = point.describe(cut, plan.effect != Effect::ConversationOnly {});
        let bytes = |path: PathBuf| RelPath::from_path(&path);
        plan.staged = staged.map(bytes).zip(transcript.map(bytes));
        plan.switch = Some(Switch { from: point.current.session.clone(), to: session.clone() });
        plan.afterwards = vec![(session, baseline)];
        Ok(())
    }
}
