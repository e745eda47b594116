//! Recording for an agent's hooks, which come from many short processes and cannot be made to wait.

use std::fs::{self, File};

use backturn_sys::{self as sys};

use super::{Recorded, Recorder, Recording};
use crate::{
    base::{
        error::{Doing, Result},
        time::now_us,
    },
    history::{Event, Ledger, Link, Parent, SessionState},
    repo::SessionStart,
    store::{Store, layout},
};

impl Recorder<'_> {
    /// Whether the agent's process has reported the start of a session, and so reports its tools.
    pub(super) fn was_announced(&self, ledger: &Ledger) -> bool {
        // It is nearly always the caller's own session, which spares reading the others.
        let own = self.caller.named_session.as_ref().and_then(|id| ledger.sessions.get(id));
        let is_announced = |state: &SessionState| {
            state.announced
                && state.agent.as_deref() == self.caller.agent_name()
                && state.process == self.caller.agent_process()
        };
        own.is_some_and(is_announced) || ledger.sessions.any_announced(is_announced)
    }

    /// Whether the session of [`Self::with_session`] has its baseline.
    pub(crate) fn has_baseline(&self) -> bool {
        let ledger = self.repo.store().and_then(Ledger::load);
        ledger.is_ok_and(|ledger| {
            self.caller.named_session.as_ref().is_some_and(|id| ledger.sessions.contains(id))
        })
    }

    /// Whether a command that `begin_command` announced is running in `session`.
    pub(crate) fn runs_command_in(&self, session: &str) -> bool {
        let Ok(store) = self.repo.store() else { return false };
        Ledger::load(store).is_ok_and(|ledger| {
            ledger.sessions.get(session).is_some_and(|state| state.has_runner(store))
        })
    }

    /// Records the baseline of a new session.
    pub(crate) fn begin_session(&self, start: &SessionStart) -> Result<Option<Recorded>> {
        self.record(
            |_, _| false,
            |recording| {
                recording.parent = self.parent_of(recording, start);
                // What was open when the last process died ends before this one takes over.
                if recording.state.has_died(recording.store) {
                    recording.events = recording.state.give_up_steps(|_| true);
                    recording.events.extend(recording.state.interrupt());
                }
                recording.events.push(Event::Opened { process: self.caller.agent_process() });
                Ok(())
            },
        )
    }

    fn parent_of(&self, recording: &Recording<'_>, start: &SessionStart) -> Option<Parent> {
        let (link, process) = (start.link?, self.caller.agent_process());
        let candidates = recording.ledger.sessions.iter().filter(|(id, state)| {
            let was_left = state.process == process || state.handover.is_some();
            state.agent.as_deref() == self.caller.agent_name()
                && start.parent.as_ref().map_or(was_left, |parent| parent == *id)
        });
        let (session, state) = candidates.max_by_key(|(_, state)| {
            (state.process == process, state.handover.is_some(), state.last_used)
        })?;
        let turns = if link == Link::Cleared { 0 } else { state.turns };
        Some(Parent { session: session.to_owned(), link, turns })
    }

    /// Records that the agent has quit, or with `handover` has moved to another conversation.
    pub(crate) fn close_session(&self, handover: Option<Link>) -> Result<()> {
        let Ok(store) = self.repo.store() else { return Ok(()) };
        drop(self.wait_in_line(store));
        if !self.has_baseline() {
            return Ok(());
        }
        let close = |recording: &mut Recording<'_>| {
            let state = &recording.state;
            recording.events = state.end_steps(|_| true);
            recording.events.extend(state.interrupt());
            recording.events.extend((!state.closed).then_some(Event::Closed { handover }));
            Ok(())
        };
        self.record(|_, _| true, close).map(drop)
    }

    /// Waits for the hooks that were called earlier. The place is kept until the file is dropped.
    pub(super) fn wait_in_line(&self, store: &Store) -> Option<File> {
        // Without a place, the write lock still keeps hooks apart, if not in order.
        let ticket = self.caller.hook.as_ref()?.arrived;
        let file = sys::fs::private_file().open(store.file(layout::HOOKS_LOCK)).ok()?;
        sys::lock::wait_in_line(&file, ticket).ok().map(|()| file)
    }

    /// Says that an agent has stopped waiting for its hook.
    pub(crate) fn let_agent_go(&self) -> Result<()> {
        let path = self.repo.store()?.file(layout::LET_GO);
        // It is rewritten in place, always at one length, so that no reader finds it empty.
        let write = |file: File| sys::fs::write_all_at(&file, &now_us().to_le_bytes(), 0);
        sys::fs::private_file().open(&path).and_then(write).doing("write", &path)
    }

    pub(super) fn was_let_go(&self, store: &Store) -> bool {
        self.caller.hook.as_ref().is_some_and(|hook| {
            let bytes = fs::read(store.file(layout::LET_GO)).unwrap_or_default();
            bytes
                .first_chunk()
                .is_some_and(|time| (hook.arrived..=now_us()).contains(&i64::from_le_bytes(*time)))
        })
    }
}
