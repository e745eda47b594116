//! Turns for an editor, which says nothing of what it does: each burst of changes is one.

use super::{Reach, Recorded, TurnFinish, Workspace};
use crate::{
    base::{error::Result, id::Id, time::now_ms},
    history::{Event, Record, Text},
};

impl Workspace {
    /// A name for the workspace's state, or `None` if that is the last checkpoint's.
    pub fn unrecorded_state(&self) -> Result<Option<(Id, Id)>> {
        let writer = self.writer()?;
        let (now, _) = self.capture_unrecorded(&writer, &Reach::usual(&writer).watched(false))?;
        let is_recorded = writer
            .ledger
            .last_checkpoint
            .as_ref()
            .is_some_and(|last| last.snapshot == now.snapshot);
        Ok((!is_recorded).then_some((now.snapshot.tree, now.snapshot.notes)))
    }

    /// Records all that has changed since the last checkpoint as a turn of the usual session.
    pub fn record_as_turn(&self, prompt: &str) -> Result<Option<Recorded>> {
        let mut writer = self.writer()?;
        let (session, batch) = (self.session_in(&writer.ledger)?, writer.store.batch());
        let begin = Event::TurnBegin {
            turn: writer.ledger.sessions[&session].turns + 1,
            prompt: Text::store(prompt, &batch)?,
            runner: None,
            process: self.agent_process(),
            stepwise: false,
            key: None,
            transcript: None,
        };
        let record = Record::new(now_ms(), &session, begin, writer.ledger.last_checkpoint.clone());
        writer.append(batch, vec![record])?;
        drop(writer);
        self.end_turn(&TurnFinish::default())
    }
}
