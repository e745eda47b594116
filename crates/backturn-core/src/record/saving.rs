//! Saving uncaptured data just before a command that looks as if it deletes.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use super::{Recorder, RunningTurn, StepStart};
use crate::{
    base::{
        error::Result,
        time::{now_ms, now_us},
    },
    history::{Ledger, Span},
    repo::Notice,
    saved::{self, Deleter, Request, Risk},
    snapshot::Inventory,
};

/// An agent waits 10 s for its hook, and the hook at the step's end has as many links to drop.
const HOOK_TIME_LIMIT: Duration = Duration::from_secs(7);
const TIME_LIMIT_WITHOUT_HOOK: Duration = Duration::from_secs(60);

impl Recorder<'_> {
    /// Saves what the command of the step that has just begun may delete.
    pub(super) fn save_before_step(&self, start: &StepStart) {
        let Some(command) = &start.command else { return };
        self.save_before(command, |ledger| {
            let named = self.caller.named_session.as_ref();
            let session = named.or(self.caller.default_session(ledger))?;
            let open_steps = &ledger.sessions.get(session)?.open_steps;
            let open = open_steps.iter().rfind(|open| open.call == start.call)?;
            Some(Span { session: session.clone(), turn: open.turn, step: Some(open.step) })
        });
    }

    /// Saves what `command`, which is all of `turn`, may delete.
    pub(crate) fn save_before_command(&self, turn: &RunningTurn, command: &str) {
        let began = &turn.began;
        self.save_before(command, |_| {
            Some(Span { session: began.session.clone(), turn: began.turn, step: None })
        });
    }

    /// This only ever adds protection, so a failure is told to the user and stops nothing.
    fn save_before(&self, command: &str, find_span: impl FnOnce(&Ledger) -> Option<Span>) {
        let is_symlink = |path: &Path| {
            self.repo.start.join(path).is_symlink() || self.repo.root().join(path).is_symlink()
        };
        if let Some(risk) = Risk::of(command, is_symlink)
            && !self.repo.is_missing()
            && let Err(cause) = self.link_what_is_at_risk(&risk, find_span)
        {
            self.repo.notify(Notice::NotSaved { paths: Vec::new(), cause: cause.to_string() });
        }
    }

    fn link_what_is_at_risk(
        &self,
        risk: &Risk,
        find_span: impl FnOnce(&Ledger) -> Option<Span>,
    ) -> Result<()> {
        let locked = self.repo.lock()?;
        let last_checkpoint = locked.ledger.last_checkpoint.as_ref();
        let Some(inventory) = last_checkpoint.and_then(|checkpoint| checkpoint.inventory_blob())
        else {
            return Ok(());
        };
        let Some(Span { session, turn, step }) = find_span(&locked.ledger) else { return Ok(()) };
        let request = Request {
            root: self.repo.root(),
            risk,
            uncaptured: &Inventory::read(&locked.store.objects, inventory)?,
            forgotten: &locked.store.forgotten_spellings(self.repo.root())?,
            own_folders: [&self.repo.env.data_dir, locked.store.dir()],
            deadline: Instant::now() + self.time_for_saving(),
        };
        let by = Deleter { session, turn, step, time: now_ms() };
        let unprotected = saved::link(&locked.store, &request, &by);
        log::debug!("linked what is at risk, but for {} paths", unprotected.paths.len());
        if !unprotected.paths.is_empty() {
            let paths = unprotected.paths.into_iter().collect();
            self.repo.notify(Notice::NotSaved { paths, cause: unprotected.cause });
        }
        Ok(())
    }

    fn time_for_saving(&self) -> Duration {
        let Some(hook) = &self.caller.hook else { return TIME_LIMIT_WITHOUT_HOOK };
        let spent = Duration::from_micros((now_us() - hook.arrived).max(0) as u64);
        // Past the limit, the agent is either waiting for its baseline or has been let go.
        HOOK_TIME_LIMIT.checked_sub(spent).unwrap_or(HOOK_TIME_LIMIT)
    }
}
