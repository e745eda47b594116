//! Scanning the workspace into the store, with or without a record of it.

use std::sync::atomic::Ordering::Relaxed;

use super::{Presence, Workspace};
use crate::{
    base::{
        error::Result,
        id::Id,
        path::RelPath,
        path_tree::{PathTree, Pin},
        time::now_ms,
    },
    history::{Checkpoint, Event, History, Record, Writer},
    scan::{self, CacheUpdate, Focus, Request, Survey},
    snapshot::Snapshot,
    store::{Batch, Store, Written},
};

/// How far a scan goes beyond the rules, and how much of the workspace it looks at.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reach {
    pub pins: PathTree,
    pub focus: Focus,
}

impl Reach {
    /// All of the workspace, with every file that an edit tool has named.
    pub(crate) fn usual(writer: &Writer<'_>) -> Self {
        Self { pins: PathTree::of(&writer.ledger.pins, Pin::Named), focus: Focus::All }
    }

    /// Takes the daemon's word for what has changed, if there is a daemon.
    pub(crate) fn watched(self, ends_turn: bool) -> Self {
        Self { focus: Focus::Changed { ends_turn }, ..self }
    }

    pub(crate) fn focused_on<'a>(self, paths: impl IntoIterator<Item = &'a RelPath>) -> Self {
        let mut focus = PathTree::default();
        for path in paths {
            focus.insert(path, Pin::Named);
            focus.insert(&path.parent(), Pin::Forced);
        }
        Self { focus: Focus::Only(focus), ..self }
    }

    /// Adds `pins`, and looks at nothing but them.
    pub(crate) fn focused_on_pins(mut self, pins: &[(RelPath, Pin)]) -> Self {
        let mut focus = PathTree::default();
        for (path, pin) in pins {
            self.pins.insert(path, *pin);
            focus.insert(path, *pin);
        }
        Self { focus: Focus::Only(focus), ..self }
    }
}

/// A checkpoint whose objects are still in their batch.
pub(crate) struct Captured {
    pub checkpoint: Checkpoint,
    pub survey: Survey,
    cache: Option<CacheUpdate>,
}

impl Workspace {
    pub(crate) fn request<'a>(&'a self, reach: &'a Reach) -> Request<'a> {
        Request {
            env: &self.env,
            root: self.root(),
            settings: &self.settings,
            pins: &reach.pins,
            focus: &reach.focus,
            list_all_left_out: false,
            first: false,
        }
    }

    fn scan(
        &self,
        writer: &Writer<'_>,
        batch: &Batch<'_>,
        request: &Request<'_>,
    ) -> Result<Captured> {
        let (snapshot, survey, cache) = if self.presence == Presence::Removed {
            (Snapshot::EMPTY, Survey::default(), None)
        } else {
            let (snapshot, survey, cache) = scan::capture(request, writer.store, batch)?;
            (snapshot, survey, Some(cache))
        };
        let overlaps = self.was_let_go(writer.store);
        let (folder, head) = (self.folder.mark(), survey.head.clone().map(Into::into));
        let inventory = Some(survey.inventory.store(batch)?);
        Ok(Captured {
            checkpoint: Checkpoint { id: Id::NULL, snapshot, folder, head, overlaps, inventory },
            survey,
            cache,
        })
    }

    /// Takes the checkpoint that [`Self::commit`] will record.
    pub(crate) fn capture(
        &self,
        writer: &Writer<'_>,
        batch: &Batch<'_>,
        reach: &Reach,
    ) -> Result<Captured> {
        let request =
            Request { first: writer.ledger.last_checkpoint.is_none(), ..self.request(reach) };
        let mut captured = self.scan(writer, batch, &request)?;
        captured.checkpoint.id =
            writer.commit_checkpoint(batch, captured.checkpoint.snapshot, now_ms())?;
        Ok(captured)
    }

    /// Records `events`, each with its session, as all happening at one checkpoint.
    pub(crate) fn commit(
        &self,
        writer: &mut Writer<'_>,
        batch: Batch<'_>,
        captured: Captured,
        events: Vec<(String, Event)>,
    ) -> Result<Survey> {
        let time = now_ms();
        let record = |(session, event): (String, Event)| {
            Record::new(time, &session, event, Some(captured.checkpoint.clone()))
        };
        let written = writer.append(batch, events.into_iter().map(record).collect())?;
        self.after_write(writer.store, captured.cache, written);
        Ok(captured.survey)
    }

    /// This only makes later calls quicker, and is tried again then.
    fn after_write(&self, store: &Store, cache: Option<CacheUpdate>, written: Written) {
        let Some(cache) = cache else { return };
        let has_daemon = cache.has_daemon();
        self.has_daemon.store(has_daemon, Relaxed);
        let _ = cache.save(store, written.witness);
        if !has_daemon || written.large || store.has_too_many_fresh_packs() {
            let _ = store.compact(written);
        }
    }

    /// Records that `events` happened, and that their checkpoint failed.
    pub(crate) fn commit_failure(
        &self,
        writer: &mut Writer<'_>,
        events: Vec<(String, Event)>,
        cause: &crate::Error,
    ) {
        let record = |(session, event): (String, Event)| {
            let mut record = Record::new(now_ms(), &session, event, None);
            record.failure = Some(cause.to_string());
            if record.blob().is_some_and(|blob| !writer.store.objects.contains(blob)) {
                record.forget_blob();
            }
            record
        };
        let records = events.into_iter().map(record).collect();
        // With a disk too full for one line, the caller's error is all that can be said.
        let _ = writer.append_failure(records);
    }

    /// The workspace as it is now. Its content is stored, but not recorded.
    pub(crate) fn capture_unrecorded(
        &self,
        writer: &Writer<'_>,
        reach: &Reach,
    ) -> Result<(Checkpoint, Survey)> {
        let batch = writer.store.batch();
        let captured = self.scan(writer, &batch, &self.request(reach))?;
        let written = batch.finish()?;
        self.after_write(writer.store, captured.cache, written);
        Ok((captured.checkpoint, captured.survey))
    }

    /// Ends `history` with the workspace as it is now.
    pub(crate) fn add_now(
        &self,
        writer: &Writer<'_>,
        history: &mut History,
        reach: &Reach,
    ) -> Result<Survey> {
        let (checkpoint, survey) = self.capture_unrecorded(writer, reach)?;
        for (session, event) in self.obituaries(writer.store, &writer.ledger) {
            if let Event::StepEnd { turn, step, late: true, .. } = event {
                history.give_up_on(&session, (turn, step));
            }
        }
        history.set_now(now_ms(), checkpoint);
        Ok(survey)
    }

    /// The history, up to the workspace as it is now.
    pub(crate) fn history_until_now(&self) -> Result<History> {
        let mut writer = self.writer()?;
        let mut history = self.locked_history(&mut writer)?;
        self.add_now(&writer, &mut history, &Reach::usual(&writer))?;
        Ok(history)
    }
}
