//! Recording for an agent's hooks, which come from many short processes and cannot be made to wait.

use std::fs::{self, File};

use backturn_sys::{self as sys, process::Process};

use super::{Recorded, Workspace, record::Recording};
use crate::{
    base::{
        error::{Doing, Result},
        time::now_us,
    },
    history::{Event, Ledger, Link, Parent},
    store::Store,
};

/// Holds the last time at which an agent went on without its checkpoint.
const LET_GO_FILE: &str = "let-go";

#[derive(Debug)]
pub(super) struct Reporter {
    name: String,
    process: Option<Process>,
    /// When its hook was called, in microseconds since 1970.
    arrived: i64,
}

/// An agent has started or resumed a conversation.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SessionStart {
    /// How it follows from another, if it does.
    pub link: Option<Link>,
    /// That other session. If not given, it is the one that the same process has just left.
    pub parent: Option<String>,
}

impl Workspace {
    /// Says that the calls come from a hook of the agent `name`, whose process has the id
    /// `process`. They are then recorded in the order in which the hooks were called, a missing
    /// start is made up for, and a turn ends once that process is gone.
    pub fn for_agent(self, name: &str, process: Option<u32>) -> Self {
        let (name, process) = (name.to_owned(), process.map(Process::new));
        Self { reporter: Some(Reporter { name, process, arrived: now_us() }), ..self }
    }

    pub(super) fn agent_name(&self) -> Option<&str> {
        Some(&self.reporter.as_ref()?.name)
    }

    /// The id of the process that [`Self::for_agent`] named.
    #[doc(hidden)]
    pub fn agent_process_id(&self) -> Option<u32> {
        Some(self.agent_process()?.pid)
    }

    pub(super) fn agent_process(&self) -> Option<Process> {
        self.reporter.as_ref()?.process
    }

    /// Whether the agent's process has reported the start of a session, and so reports its tools.
    pub(super) fn was_announced(&self, ledger: &Ledger) -> bool {
        ledger.sessions.values().any(|state| {
            state.announced
                && state.agent.as_deref() == self.agent_name()
                && state.process == self.agent_process()
        })
    }

    /// Whether the session of [`Self::with_session`] has its baseline. This waits for no writer.
    pub fn has_baseline(&self) -> bool {
        let ledger = self.store().and_then(Ledger::load);
        ledger.is_ok_and(|ledger| {
            self.chosen.as_ref().is_some_and(|id| ledger.sessions.contains_key(id))
        })
    }

    /// Records the baseline of a new session. Returns `None` for one that is resumed.
    pub fn begin_session(&self, start: &SessionStart) -> Result<Option<Recorded>> {
        self.record(
            |_, _| false,
            |recording| {
                recording.parent = self.parent_of(recording, start);
                // What was open when the last process died ends before this one takes over.
                if recording.state.has_died(recording.store) {
                    recording.events = recording.state.give_up_steps(|_| true);
                    recording.events.extend(recording.state.interrupt());
                }
                recording.events.push(Event::Opened { process: self.agent_process() });
                Ok(())
            },
        )
    }

    fn parent_of(&self, recording: &Recording<'_>, start: &SessionStart) -> Option<Parent> {
        let (link, process) = (start.link?, self.agent_process());
        let candidates = recording.ledger.sessions.iter().filter(|(id, state)| {
            let was_left = state.process == process || state.handover.is_some();
            state.agent.as_deref() == self.agent_name()
                && start.parent.as_ref().map_or(was_left, |parent| parent == *id)
        });
        let (session, state) = candidates.max_by_key(|(_, state)| {
            (state.process == process, state.handover.is_some(), state.last_used)
        })?;
        let turns = if link == Link::Cleared { 0 } else { state.turns };
        Some(Parent { session: session.clone(), link, turns })
    }

    /// Records that the agent has quit, or with `handover` has moved to another conversation.
    pub fn close_session(&self, handover: Option<Link>) -> Result<()> {
        let Ok(store) = self.store() else { return Ok(()) };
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
        let ticket = self.reporter.as_ref()?.arrived;
        let file = sys::fs::private_file().open(store.file("hooks.lock")).ok()?;
        sys::lock::wait_in_line(&file, ticket).ok().map(|()| file)
    }

    /// Says that an agent has stopped waiting for its hook. The checkpoints still under way are
    /// marked as overlapping its work, and prove nothing absent.
    pub fn let_agent_go(&self) -> Result<()> {
        let path = self.store()?.file(LET_GO_FILE);
        // It is rewritten in place, always at one length, so that no reader finds it empty.
        let write = |file: File| sys::fs::write_all_at(&file, &now_us().to_le_bytes(), 0);
        sys::fs::private_file().open(&path).and_then(write).doing("write", &path)
    }

    pub(super) fn was_let_go(&self, store: &Store) -> bool {
        self.reporter.as_ref().is_some_and(|reporter| {
            let bytes = fs::read(store.file(LET_GO_FILE)).unwrap_or_default();
            bytes.first_chunk().is_some_and(|time| {
                (reporter.arrived..=now_us()).contains(&i64::from_le_bytes(*time))
            })
        })
    }
}
