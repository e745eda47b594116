//! Which session a call is about, and which sessions are alive.

use rayon::prelude::*;

use super::Query;
use crate::{
    base::{error::Result, threads::on_all_cores},
    history::{History, Ledger, Parent, Position, Turn},
    store::Store,
};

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
    /// The start of the first prompt that it does not inherit, which tells it from its siblings.
    pub first_own_prompt: Option<String>,
}

impl Query<'_> {
    /// The id of the session that calls are about.
    pub(crate) fn session(&self) -> Result<String> {
        self.caller.session_in(self.repo, &Ledger::load(self.repo.store()?)?)
    }

    /// Every session, the last used last.
    pub(crate) fn sessions(&self) -> Result<Vec<Session>> {
        let Some(store) = self.repo.store_if_open() else { return Ok(Vec::new()) };
        self.repo.with_history(|history| Ok(list(history, store, &history.ledger().sessions.ids())))
    }

    /// The live sessions, if there are several and nothing says which one is meant.
    pub(crate) fn rival_sessions(&self) -> Result<Vec<Session>> {
        let store = self.repo.store()?;
        if self.caller.has_named_session() {
            return Ok(Vec::new());
        }
        let ledger = Ledger::load(store)?;
        let is_chosen = self.caller.enclosing_session(&ledger).is_some();
        if is_chosen || ledger.sessions.live(store).nth(1).is_none() {
            return Ok(Vec::new());
        }
        self.repo.with_history(|history| {
            let live: Vec<&str> = history.ledger().sessions.live(store).collect();
            Ok(list(history, store, &live))
        })
    }
}

/// The sessions with these ids, the last used last.
fn list(history: &History, store: &Store, ids: &[&str]) -> Vec<Session> {
    let mut sessions: Vec<Session> =
        on_all_cores(|| ids.par_iter().filter_map(|id| describe(history, store, id)).collect());
    sessions.sort_by_cached_key(|session| {
        // Of sessions that were used in the same millisecond, the newest comes last.
        let is_newest = history.ledger().newest.as_ref() == Some(&session.id);
        (session.last_used, is_newest, history.baseline_of(&session.id))
    });
    sessions
}

/// Returns `None` if a prune has left no checkpoint of the session.
fn describe(history: &History, store: &Store, id: &str) -> Option<Session> {
    let state = history.ledger().sessions.get(id)?;
    let start = history.record(history.baseline_of(id).unwrap_or(Position::FIRST));
    let last_checkpoint = history.last_checkpoint_of(id).map(|record| record.time);
    if start.has_expired() && last_checkpoint.is_none() {
        return None;
    }
    let prompt = |turn: &Turn| history.prompt(turn).text.clone();
    Some(Session {
        id: id.to_owned(),
        agent: state.agent.clone(),
        parent: history.parent_of(id).cloned(),
        started: start.time,
        last_used: state.last_used,
        last_checkpoint,
        turns: state.turns,
        live: state.is_live(store),
        first_prompt: history.turns_of(id).next().map(prompt),
        first_own_prompt: history.first_own_turn(id).map(prompt),
    })
}
