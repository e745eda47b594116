//! Which session a call is about, and which sessions are alive.

use std::collections::HashMap;

use backturn_sys::process::Process;

use super::Workspace;
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        time::now_ms,
    },
    history::{Event, Ledger, OpenStep, Parent, Runner, SessionState},
    store::Store,
};

/// Agents do not always report an end. After this long without a word, none is expected.
const SILENCE_MS: i64 = 60 * 60 * 1000;

/// One conversation with one agent.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Session {
    /// Its id.
    pub id: String,
    /// The agent's name, if its hooks record the session.
    pub agent: Option<String>,
    /// The session that it was cleared, forked or rewound from.
    pub parent: Option<Parent>,
    /// When it began, in milliseconds since 1970.
    pub started: i64,
    /// When it was last used.
    pub last_used: i64,
    /// When its last checkpoint was.
    pub last_checkpoint: Option<i64>,
    /// The number of its last turn.
    pub turns: u32,
    /// Its agent is at work, or is waiting for a prompt.
    pub live: bool,
    /// The start of its first prompt.
    pub first_prompt: Option<String>,
}

impl SessionState {
    pub(super) fn has_runner(&self, store: &Store) -> bool {
        self.open
            .as_ref()
            .and_then(|open| open.runner.as_ref())
            .is_some_and(|name| Runner::is_alive(store, name))
    }

    pub(super) fn has_died(&self, store: &Store) -> bool {
        let had_runner = self.open.as_ref().is_some_and(|open| open.runner.is_some());
        if had_runner {
            !self.has_runner(store)
        } else {
            self.process.is_some_and(Process::is_gone)
        }
    }

    pub(crate) fn is_live(&self, store: &Store) -> bool {
        let expects_more = self.open.is_some() || (self.process.is_some() && !self.closed);
        self.has_runner(store)
            || (expects_more && !self.has_died(store) && now_ms() - self.last_used < SILENCE_MS)
    }

    /// The events that end the open steps that `ends` picks.
    pub(super) fn end_steps(&self, ends: impl Fn(&OpenStep) -> bool) -> Vec<Event> {
        self.open_steps.iter().filter(|open| ends(open)).map(|open| open.end(false)).collect()
    }

    /// The same for steps that may have ended long ago. One without a name was to end like this.
    pub(super) fn give_up_steps(&self, ends: impl Fn(&OpenStep) -> bool) -> Vec<Event> {
        let ending = self.open_steps.iter().filter(|open| ends(open));
        ending.map(|open| open.end(open.call.is_some())).collect()
    }

    /// The event that ends an open turn whose own end never came.
    pub(super) fn interrupt(&self) -> Option<Event> {
        let background = self.open.as_ref()?.background;
        Some(Event::TurnEnd {
            turn: self.turns,
            reply: None,
            exit: None,
            interrupted: true,
            background,
        })
    }

    /// The events that end whatever will not report its own end.
    fn obituary(&self, store: &Store) -> Vec<Event> {
        if self.open.is_none() && self.open_steps.is_empty() {
            Vec::new()
        } else if self.has_died(store) {
            self.give_up_steps(|_| true).into_iter().chain(self.interrupt()).collect()
        } else {
            self.give_up_steps(OpenStep::is_abandoned)
        }
    }
}

impl OpenStep {
    fn end(&self, late: bool) -> Event {
        Event::StepEnd {
            turn: self.turn,
            step: self.step,
            background: false,
            late,
            wait: None,
            outside: self.outside_writes(),
        }
    }

    fn is_abandoned(&self) -> bool {
        now_ms() - self.since > SILENCE_MS
    }
}

impl Workspace {
    /// Makes calls use the session `id`, which the first checkpoint in it creates. Without this,
    /// they use the caller's session, or else the one that was used last.
    pub fn with_session(self, id: impl Into<String>) -> Result<Self> {
        let id = id.into();
        if id.is_empty() {
            return Err(Error::new(ErrorKind::BadInput, "a session's id cannot be empty")
                .with_hint("Give it any other text, or leave it out to use the newest session."));
        }
        Ok(Self { chosen: Some(id), ..self })
    }

    /// Says that this process runs inside the session `id`, if there is one of that name. That
    /// session becomes the default, and its running tool is no reason to refuse a change.
    pub fn called_from(mut self, id: impl Into<String>) -> Self {
        self.callers.push(id.into());
        self
    }

    /// Says that the calls come from a person who watches the sessions, and from none of those.
    /// Any running tool is then a reason to refuse a change, whichever session is named.
    #[doc(hidden)]
    pub fn as_bystander(self) -> Self {
        Self { is_bystander: true, ..self }
    }

    pub(super) fn caller<'a>(&'a self, ledger: &Ledger) -> Option<&'a String> {
        self.callers.iter().find(|id| ledger.sessions.contains_key(*id))
    }

    /// The existing session that calls are about.
    pub(crate) fn session_in(&self, ledger: &Ledger) -> Result<String> {
        match &self.chosen {
            _ if ledger.sessions.is_empty() => Err(self.nothing_recorded()),
            Some(name) => ledger.find_session(name).map(str::to_owned),
            None => self
                .caller(ledger)
                .or(ledger.newest.as_ref())
                .cloned()
                .ok_or_else(|| self.nothing_recorded()),
        }
    }

    /// The id of the session that calls are about.
    pub fn session(&self) -> Result<String> {
        self.session_in(&Ledger::load(self.store()?)?)
    }

    /// Every session, the last used last.
    pub fn sessions(&self) -> Result<Vec<Session>> {
        let history = self.history()?;
        let captured = history.records.iter().filter(|record| record.checkpoint.is_some());
        let last_checkpoints: HashMap<&String, i64> =
            captured.map(|record| (&record.session, record.time)).collect();
        let mut sessions = Vec::new();
        for (id, state) in &history.ledger.sessions {
            let start = history.baselines.get(id).copied().unwrap_or_default();
            if history.records[start].has_expired() && !last_checkpoints.contains_key(id) {
                continue;
            }
            let session = Session {
                id: id.clone(),
                agent: state.agent.clone(),
                parent: history.parents.get(id).cloned(),
                started: history.records[start].time,
                last_used: state.last_used,
                last_checkpoint: last_checkpoints.get(id).copied(),
                turns: state.turns,
                live: state.is_live(self.store()?),
                first_prompt: history
                    .turns_of(id)
                    .next()
                    .map(|turn| history.prompt(turn).text.clone()),
            };
            sessions.push((
                (state.last_used, history.ledger.newest.as_ref() == Some(id), start),
                session,
            ));
        }
        sessions.sort_by_key(|(order, _)| *order);
        Ok(sessions.into_iter().map(|(_, session)| session).collect())
    }

    /// The live sessions, if there are several and nothing says which one is meant.
    pub fn rival_sessions(&self) -> Result<Vec<Session>> {
        let store = self.store()?;
        let ledger = Ledger::load(store)?;
        let settled = self.chosen.is_some() || self.caller(&ledger).is_some();
        if settled || ledger.sessions.values().filter(|state| state.is_live(store)).count() < 2 {
            return Ok(Vec::new());
        }
        Ok(self.sessions()?.into_iter().filter(|session| session.live).collect())
    }

    /// Ends, at the next checkpoint, the turns and steps whose agent is gone.
    pub(crate) fn obituaries(&self, store: &Store, ledger: &Ledger) -> Vec<(String, Event)> {
        let sessions = ledger.sessions.iter();
        sessions
            .flat_map(|(id, state)| {
                state.obituary(store).into_iter().map(|event| (id.clone(), event))
            })
            .collect()
    }

    /// Refuses while a tool is running, unless it is the caller's own.
    pub(crate) fn require_idle(&self, store: &Store, ledger: &Ledger) -> Result<()> {
        let busy = ledger.sessions.iter().find(|(id, state)| {
            let in_step =
                state.open_steps.iter().any(|open| !open.is_abandoned()) && !state.has_died(store);
            let stepless = state.recent.last().is_some_and(|turn| turn.steps == 0);
            // A program that drives its own turns says who it is by naming its session.
            let drives_it = self.chosen.as_ref() == Some(*id)
                && state.agent.is_none()
                && !state.has_runner(store);
            let is_callers_own = !self.is_bystander && (drives_it || self.callers.contains(id));
            (in_step || (stepless && state.has_runner(store))) && !is_callers_own
        });
        let Some((id, state)) = busy else { return Ok(()) };
        Err(Error::new(
            ErrorKind::Refused,
            format!("a tool of session {id} is still running, in turn {}", state.turns),
        )
        .with_hint("Wait for it or stop it, or go ahead with --force."))
    }
}
