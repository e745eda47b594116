//! Turns for an editor, which says nothing of what it does: each burst of changes is one.

use super::{Recorded, Recorder, TurnFinish};
use crate::{
    base::{error::Result, id::Id, time::now_ms},
    history::{Event, Record, Text},
};

impl Recorder<'_> {
    /// A name for the workspace's state, or `None` if that is the last checkpoint's.
    pub(crate) fn unrecorded_state(&self) -> Result<Option<(Id, Id)>> {
        let locked = self.repo.lock()?;
        let (now, _) = locked.capture_unrecorded(&locked.usual_scope().watched(false))?;
        let is_recorded = locked
            .ledger
            .last_checkpoint
            .as_ref()
            .is_some_and(|last| last.snapshot == now.snapshot);
        Ok((!is_recorded).then_some((now.snapshot.tree, now.snapshot.notes)))
    }

    /// Records all that has changed since the last checkpoint as a turn of the usual session.
    pub(crate) fn record_as_turn(&self, prompt: &str) -> Result<Option<Recorded>> {
        let mut locked = self.repo.lock()?;
        let (session, batch) =
            (self.caller.session_in(self.repo, &locked.ledger)?, locked.store.batch());
        let begin = Event::TurnBegin {
            turn: locked.ledger.sessions[&session].turns + 1,
            prompt: Text::store(prompt, &batch)?,
            runner: None,
            process: self.caller.agent_process(),
            stepwise: false,
            key: None,
            transcript: None,
        };
        let record = Record::new(now_ms(), &session, begin, locked.ledger.last_checkpoint.clone());
        locked.append(batch, vec![record])?;
        drop(locked);
        self.end_turn(&TurnFinish::default())
    }
}
