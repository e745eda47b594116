//! Who is calling: which session a call is about, and whose running tool is its own.

use backturn_sys::process::Process;

use super::Repo;
use crate::{
    base::error::{Error, ErrorKind, Result},
    history::{Ledger, SessionState},
    store::Store,
};

#[derive(Debug, Default)]
pub(crate) struct Caller {
    /// The session that was asked for by name.
    pub named_session: Option<String>,
    /// The sessions that the calling process may be running inside, the nearest first.
    pub enclosing_sessions: Vec<String>,
    /// The caller is a person who watches the sessions, so no running tool is its own.
    pub is_bystander: bool,
    /// The agent whose hook is calling.
    pub hook: Option<HookCall>,
}

#[derive(Debug)]
pub(crate) struct HookCall {
    pub agent: String,
    pub process: Option<Process>,
    /// When the hook was called, in microseconds since 1970.
    pub arrived: i64,
}

impl Caller {
    pub(crate) fn agent_name(&self) -> Option<&str> {
        Some(&self.hook.as_ref()?.agent)
    }

    pub(crate) fn agent_process(&self) -> Option<Process> {
        self.hook.as_ref()?.process
    }

    pub(crate) fn has_named_session(&self) -> bool {
        self.named_session.is_some()
    }

    /// The recorded session that the calling process runs inside.
    pub(crate) fn enclosing_session(&self, ledger: &Ledger) -> Option<&String> {
        self.enclosing_sessions.iter().find(|id| ledger.sessions.contains(id))
    }

    /// The session that calls are about unless one is named: the caller's own, or else the newest.
    pub(crate) fn default_session<'a>(&'a self, ledger: &'a Ledger) -> Option<&'a String> {
        self.enclosing_session(ledger).or(ledger.newest.as_ref())
    }

    /// The existing session that calls are about.
    pub(crate) fn session_in(&self, repo: &Repo, ledger: &Ledger) -> Result<String> {
        match &self.named_session {
            _ if ledger.sessions.is_empty() => Err(repo.nothing_recorded()),
            Some(name) => ledger.find_session(name).map(str::to_owned),
            None => self.default_session(ledger).cloned().ok_or_else(|| repo.nothing_recorded()),
        }
    }

    /// Refuses while a tool is running, unless it is the caller's own.
    pub(crate) fn require_idle(&self, store: &Store, ledger: &Ledger) -> Result<()> {
        for (id, state) in ledger.sessions.at_work() {
            if state.is_running_a_tool(store) && !self.owns_tools_of(store, id, state) {
                let message =
                    format!("a tool of session {id} is still running, in turn {}", state.turns);
                return Err(Error::new(ErrorKind::Refused, message)
                    .with_hint("Wait for it or stop it, or go ahead with --force."));
            }
        }
        Ok(())
    }

    fn owns_tools_of(&self, store: &Store, id: &String, state: &SessionState) -> bool {
        // A program that reports its own turns says who it is by naming its session.
        let drives_it = self.named_session.as_ref() == Some(id)
            && state.agent.is_none()
            && !state.has_runner(store);
        !self.is_bystander && (drives_it || self.enclosing_sessions.contains(id))
    }
}
