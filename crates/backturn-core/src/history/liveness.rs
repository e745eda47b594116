//! Whether a session's agent is still at work, and the events that end what it has left open.

use backturn_sys::process::Process;

use super::{Event, Ledger, OpenStep, Runner, SessionState};
use crate::{base::time::now_ms, store::Store};

/// Agents do not always report an end. After this long without a word, none is expected.
const SILENCE_MS: i64 = 60 * 60 * 1000;

pub(super) fn is_recent(time: i64) -> bool {
    now_ms() - time < SILENCE_MS
}

impl SessionState {
    pub(super) fn has_work_under_way(&self) -> bool {
        self.open.is_some() || !self.open_steps.is_empty()
    }

    /// Whether the session has an agent's process that has not said that it quit.
    pub(super) fn may_wait_for_prompt(&self) -> bool {
        self.process.is_some() && !self.closed
    }

    /// Whether the command of `backturn run` that began the open turn is still running.
    pub(crate) fn has_runner(&self, store: &Store) -> bool {
        self.open
            .as_ref()
            .and_then(|open| open.runner.as_ref())
            .is_some_and(|name| Runner::is_alive(store, name))
    }

    /// Whether the process that would report the session's next event is known to be gone.
    pub(crate) fn has_died(&self, store: &Store) -> bool {
        let had_runner = self.open.as_ref().is_some_and(|open| open.runner.is_some());
        if had_runner {
            !self.has_runner(store)
        } else {
            self.process.is_some_and(Process::is_gone)
        }
    }

    /// A command that reports no steps counts as one long tool.
    pub(crate) fn is_running_a_tool(&self, store: &Store) -> bool {
        let has_open_step = self.open_steps.iter().any(|open| !open.is_abandoned());
        let is_stepless = self.recent.last().is_some_and(|turn| turn.steps == 0);
        (has_open_step && !self.has_died(store)) || (is_stepless && self.has_runner(store))
    }

    /// Whether the session's agent is at work, or is waiting for a prompt.
    pub(crate) fn is_live(&self, store: &Store) -> bool {
        let expects_more = self.open.is_some() || self.may_wait_for_prompt();
        self.has_runner(store)
            || (expects_more && is_recent(self.last_used) && !self.has_died(store))
    }

    /// The events that end the open steps that `ends` picks.
    pub(crate) fn end_steps(&self, ends: impl Fn(&OpenStep) -> bool) -> Vec<Event> {
        self.open_steps.iter().filter(|open| ends(open)).map(|open| open.end(false)).collect()
    }

    /// Like [`Self::end_steps`], for steps that may have ended long ago, which makes their changes
    /// unclear. A step without a call id is the exception: no report of its end was ever expected.
    pub(crate) fn give_up_steps(&self, ends: impl Fn(&OpenStep) -> bool) -> Vec<Event> {
        let ending = self.open_steps.iter().filter(|open| ends(open));
        ending.map(|open| open.end(open.call.is_some())).collect()
    }

    /// The event that ends an open turn whose own end never came.
    pub(crate) fn interrupt(&self) -> Option<Event> {
        let background = self.open.as_ref()?.background;
        Some(Event::TurnEnd {
            turn: self.turns,
            reply: None,
            exit: None,
            interrupted: true,
            background,
            open_shell: false,
        })
    }

    /// The events that end whatever will not report its own end.
    fn overdue_end_events(&self, store: &Store) -> Vec<Event> {
        if self.has_died(store) {
            self.give_up_steps(|_| true).into_iter().chain(self.interrupt()).collect()
        } else {
            self.give_up_steps(OpenStep::is_abandoned)
        }
    }
}

impl OpenStep {
    fn end(&self, unreported: bool) -> Event {
        Event::StepEnd {
            turn: self.turn,
            step: self.step,
            background: false,
            unreported,
            wait: None,
            wrote: Vec::new(),
            outside: Vec::new(),
            outside_changes: Vec::new(),
        }
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        now_ms() - self.since > SILENCE_MS
    }
}

impl Ledger {
    /// The events, each with its session, that end the turns and steps whose agent is gone. They
    /// are recorded with the next checkpoint.
    pub(crate) fn overdue_end_events(&self, store: &Store) -> Vec<(String, Event)> {
        let mut events = Vec::new();
        for (id, state) in self.sessions.at_work() {
            events.extend(
                state.overdue_end_events(store).into_iter().map(|event| (id.clone(), event)),
            );
        }
        events
    }
}
