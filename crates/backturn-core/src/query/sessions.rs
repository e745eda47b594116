//! Which session a call is about, and which sessions are alive.

use std::collections::HashMap;

use super::Query;
use crate::{
    base::error::Result,
    history::{Ledger, Parent, Position},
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
        let history = self.repo.history()?;
        let captured = history.records().filter(|record| record.checkpoint.is_some());
        let last_checkpoints: HashMap<&str, i64> =
            captured.map(|record| (record.session.as_str(), record.time)).collect();
        let mut sessions = Vec::new();
        for (id, state) in history.ledger().sessions.iter() {
            let start = history.baseline_of(id).unwrap_or(Position::FIRST);
            if history.record(start).has_expired() && !last_checkpoints.contains_key(id) {
                continue;
            }
            let session = Session {
                id: id.to_owned(),
                agent: state.agent.clone(),
                parent: history.parent_of(id).cloned(),
                started: history.record(start).time,
                last_used: state.last_used,
                last_checkpoint: last_checkpoints.get(id).copied(),
                turns: state.turns,
                live: state.is_live(self.repo.store()?),
                first_own_prompt: (history.turns_of(id).find(|turn| turn.session == id))
                    .map(|turn| history.prompt(turn).text.clone()),
                first_prompt: history
                    .turns_of(id)
                    .next()
                    .map(|turn| history.prompt(turn).text.clone()),
            };
            // Of sessions that were used in the same millisecond, the newest comes last.
            let is_newest = history.ledger().newest.as_deref() == Some(id);
            sessions.push(((state.last_used, is_newest, start), session));
        }
        sessions.sort_by_key(|(order, _)| *order);
        Ok(sessions.into_iter().map(|(_, session)| session).collect())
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
        Ok(self.sessions()?.into_iter().filter(|session| session.live).collect())
    }
}
