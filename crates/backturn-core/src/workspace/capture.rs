//! Scanning the workspace into the store, with or without a record of it.

use super::Workspace;
use crate::{
    error::Result,
    history::{Checkpoint, Event, History, Record, Writer},
    id::Id,
    path::RelPath,
    path_tree::{PathTree, Pin},
    platform,
    scan::{self, CacheUpdate, Request, Survey},
    store::Batch,
};

/// How far a scan goes beyond the rules, and how much of the workspace it looks at.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reach {
    pub pins: PathTree,
    /// If given, everything else is taken to be as the last scan saw it.
    pub focus: Option<PathTree>,
}

impl Reach {
    /// All of the workspace, with every file that an edit tool has named.
    pub(crate) fn usual(writer: &Writer<'_>) -> Self {
        Self { pins: PathTree::of(&writer.ledger.pins, Pin::Named), focus: None }
    }

    pub(crate) fn focused_on<'a>(self, paths: impl IntoIterator<Item = &'a RelPath>) -> Self {
        Self { focus: Some(PathTree::of(paths, Pin::Named)), ..self }
    }

    /// Adds `pins`, and looks at nothing but them.
    pub(crate) fn focused_on_pins(mut self, pins: &[(RelPath, Pin)]) -> Self {
        let mut focus = PathTree::default();
        for (path, pin) in pins {
            self.pins.insert(path, *pin);
            focus.insert(path, *pin);
        }
        Self { focus: Some(focus), ..self }
    }
}

/// A checkpoint whose objects are still in their batch.
pub(crate) struct Captured {
    pub checkpoint: Checkpoint,
    pub survey: Survey,
    cache: CacheUpdate,
}

impl Workspace {
    pub(crate) fn request<'a>(&'a self, reach: &'a Reach) -> Request<'a> {
        Request {
            env: &self.env,
            root: self.root(),
            settings: &self.settings,
            pins: &reach.pins,
            focus: reach.focus.as_ref(),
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
        let (snapshot, survey, cache) = scan::capture(request, writer.store, batch)?;
        let overlaps = self.was_let_go(writer.store);
        let (folder, head) = (self.folder.mark(), survey.head.clone());
        Ok(Captured {
            checkpoint: Checkpoint { id: Id::NULL, snapshot, folder, head, overlaps },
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
            writer.commit_checkpoint(batch, captured.checkpoint.snapshot, platform::now_ms())?;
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
        let time = platform::now_ms();
        let record = |(session, event): (String, Event)| {
            Record::new(time, &session, event, Some(captured.checkpoint.clone()))
        };
        let written = writer.append(batch, events.into_iter().map(record).collect())?;
        // The checkpoint is recorded. These only make later calls quicker, and are tried again then.
        let _ = captured.cache.save(writer.store, written.witness);
        let _ = writer.store.compact(written);
        Ok(captured.survey)
    }

    /// Records that `events` happened, and that their checkpoint failed.
    pub(crate) fn commit_failure(
        &self,
        writer: &mut Writer<'_>,
        events: Vec<(String, Event)>,
        cause: &crate::Error,
    ) {
        let record = |(session, event): (String, Event)| {
            let mut record = Record::new(platform::now_ms(), &session, event, None);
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
    pub(super) fn capture_unrecorded(
        &self,
        writer: &Writer<'_>,
        reach: &Reach,
    ) -> Result<(Checkpoint, Survey)> {
        let batch = writer.store.batch();
        let captured = self.scan(writer, &batch, &self.request(reach))?;
        let written = batch.finish()?;
        // As in `commit`.
        let _ = captured.cache.save(writer.store, written.witness);
        let _ = writer.store.compact(written);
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
        history.set_now(platform::now_ms(), checkpoint);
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
