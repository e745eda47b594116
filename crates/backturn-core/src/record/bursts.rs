//! Turns for an editor, which says nothing of what it does: each burst of changes is one.

use gix_object::Kind;

use super::{Recorded, Recorder, TurnFinish};
use crate::{
    base::{error::Result, id::Id, time::now_ms},
    history::{Event, Record, Text},
    snapshot::{Node, compare},
};

impl Recorder<'_> {
    /// A name for the workspace's state, or `None` if that is the last checkpoint's.
    pub(crate) fn unrecorded_state(&self) -> Result<Option<(Id, Id)>> {
        let locked = self.repo.lock()?;
        let (now, _) = locked.capture_unrecorded(&locked.usual_scope().watched(false))?;
        let Some(last) = &locked.ledger.last_checkpoint else {
            return Ok(Some((now.snapshot.tree, now.snapshot.notes)));
        };
        let mut differences = compare(&locked.store.objects, last.snapshot, now.snapshot, &[])?;
        if !differences.iter().any(|difference| difference.data) {
            let is_recorded = last.snapshot == now.snapshot;
            return Ok((!is_recorded).then_some((now.snapshot.tree, now.snapshot.notes)));
        }
        // A server's writes to ignored data neither begin a burst nor keep one from ending.
        differences.retain(|difference| !difference.data || difference.new.is_none());
        let mut changes = Vec::new();
        for difference in differences {
            changes.push((difference.path, difference.new.map(Node::shallow)));
        }
        let digest = Id::of(Kind::Blob, &serde_json::to_vec(&changes).expect("plain data"))?;
        Ok((!changes.is_empty()).then_some((digest, last.id)))
    }

    /// Records all that has changed since the last checkpoint as a turn of the usual session.
    pub(crate) fn record_as_turn(&self, prompt: &str) -> Result<Option<Recorded>> {
        let mut locked = self.repo.lock()?;
        let (session, batch) =
            (self.caller.session_in(self.repo, &locked.ledger)?, locked.store.batch());
        let begin = Event::TurnBegin {
            turn: locked.ledger.sessions.get(&session).map_or(0, |state| state.turns) + 1,
            prompt: Text::store(prompt, &batch)?,
            runner: None,
            process: self.caller.agent_process(),
            stepwise: false,
            key: None,
            transcript: None,
            after_commands: false,
        };
        let record = Record::new(now_ms(), &session, begin, locked.ledger.last_checkpoint.clone());
        locked.append(batch, vec![record])?;
        drop(locked);
        self.end_turn(&TurnFinish::default())
    }
}
