//! What is protected, and what is not.

use super::{Reach, Workspace};
use crate::{
    base::{
        error::{Error, Result},
        path_tree::{PathTree, Pin},
    },
    history::Event,
    scan::{self, Request, Survey},
    snapshot::LeftOut,
    store::Store,
};

/// The state of a workspace and its store.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// The bytes that the store takes on disk, without packs shared with the project's git.
    pub store_size: u64,
    /// The store still shares packs with the project's git.
    pub borrowing: bool,
    /// How many sessions it holds.
    pub sessions: usize,
    /// How many checkpoints.
    pub checkpoints: usize,
    /// The session that calls are about.
    pub session: Option<String>,
    /// When the last checkpoint was, in milliseconds since 1970.
    pub last_checkpoint: Option<i64>,
    /// The captures that failed, each with its time and cause.
    pub failures: Vec<(i64, String)>,
    /// How many files a checkpoint would hold now.
    pub files: u64,
    /// How many bytes.
    pub bytes: u64,
    /// What it would leave out, sorted by reason.
    pub left_out: Vec<LeftOut>,
    /// Why it would fail, if it would.
    pub obstacle: Option<Error>,
}

impl Workspace {
    /// Looks at the store and the workspace, and records nothing.
    pub fn status(&self) -> Result<Status> {
        self.require_allowed()?;
        let history = self.history()?;
        let store = self.store.get();
        let times = || {
            history
                .records
                .iter()
                .filter(|record| record.checkpoint.is_some())
                .map(|record| record.time)
        };
        let failed = history
            .records
            .iter()
            .filter_map(|record| Some((record.time, record.failure.clone()?)));
        let has_sessions =
            history.records.iter().any(|record| matches!(record.event, Event::Baseline { .. }));
        let mut status = Status {
            store_size: store.map_or(0, Store::size),
            borrowing: store.is_some_and(Store::has_borrowed_packs),
            sessions: history.ledger.sessions.len(),
            checkpoints: history.segments.len() + usize::from(times().next().is_some()),
            session: has_sessions.then(|| self.session_in(&history.ledger)).transpose()?,
            last_checkpoint: times().next_back(),
            failures: failed.collect(),
            ..Status::default()
        };
        status.failures.dedup_by(|a, b| a.1 == b.1 && a.0 - b.0 < 5);
        self.warn_of_store_inside();
        self.narrowing().into_iter().for_each(|notice| self.notice(notice));
        match self.survey(PathTree::of(&history.ledger.pins, Pin::Named)) {
            Ok(survey) => {
                (status.files, status.bytes, status.left_out) =
                    (survey.files, survey.bytes, survey.left_out)
            }
            Err(cause) => status.obstacle = Some(cause),
        }
        Ok(status)
    }

    /// What a checkpoint would hold and leave out, without reading any file.
    pub(crate) fn survey(&self, pins: PathTree) -> Result<Survey> {
        let reach = Reach { pins, ..Reach::default() };
        scan::survey(&Request { list_all_left_out: true, ..self.request(&reach) }, self.store.get())
    }
}
