//! What is protected, and what is not.

use super::Query;
use crate::{
    base::error::{Error, Result},
    git::Repository,
    git_state::KeptObjects,
    history::{Event, History},
    repo::ScanScope,
    saved::{SavedPath, SavedSet},
    snapshot::LeftOut,
    store::Store,
};

/// The state of a workspace and its store.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// The bytes that the store takes on disk, without files shared with the project's git.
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
    /// How many of those files are ignored data.
    pub data_files: u64,
    /// How many of those bytes are.
    pub data_bytes: u64,
    /// The settings let checkpoints hold ignored data.
    pub captures_data: bool,
    /// How much of the project's git checkpoints keep, if the workspace has a repository.
    pub git: Option<GitCover>,
    /// What it would leave out, sorted by reason.
    pub left_out: Vec<LeftOut>,
    /// What commands have deleted that no checkpoint holds, and that the store has saved, oldest
    /// first. Its size is part of the store's.
    pub saved: Vec<SavedPath>,
    /// Why it would fail, if it would.
    pub obstacle: Option<Error>,
}

/// How much of the project's git checkpoints keep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum GitCover {
    /// Its state, and all its history.
    Whole,
    /// Its state, and the commits that no remote has.
    Unpushed,
    /// Nothing, since `capture.git` is off.
    Off,
}

impl Query<'_> {
    fn git_cover(&self) -> Option<GitCover> {
        Repository::at(self.repo.root())?;
        Some(if !self.repo.settings.captures_git() {
            GitCover::Off
        } else if self.repo.store_if_open().is_some_and(KeptObjects::is_any_partial) {
            GitCover::Unpushed
        } else {
            GitCover::Whole
        })
    }

    fn status_of_history(&self, history: &History) -> Result<Status> {
        let ledger = history.ledger();
        let has_sessions = history.records().any(|it| matches!(it.event, Event::Baseline { .. }));
        let failed = history.failures().filter_map(|(_, it)| Some((it.time, it.failure.clone()?)));
        let mut failures: Vec<(i64, String)> = failed.collect();
        failures.dedup_by(|a, b| a.1 == b.1 && a.0 - b.0 < 5);
        Ok(Status {
            sessions: ledger.unexpired_sessions(),
            checkpoints: history.checkpoint_count(),
            session: has_sessions.then(|| self.caller.session_in(self.repo, ledger)).transpose()?,
            last_checkpoint: history.newest_checkpoint().map(|at| history.record(at).time),
            failures,
            saved: history.saved_sets().iter().flat_map(SavedSet::held_paths).collect(),
            ..Status::default()
        })
    }

    /// Looks at the store and the workspace, and records nothing.
    pub(crate) fn status(&self) -> Result<Status> {
        self.repo.require_allowed()?;
        let (mut status, scope) = self.repo.with_history(|history| {
            Ok((self.status_of_history(history)?, ScanScope::usual(history.ledger())))
        })?;
        let store = self.repo.store_if_open();
        status.store_size = store.map_or(0, Store::size);
        status.borrowing = store.is_some_and(Store::has_borrowed_packs);
        status.captures_data = self.repo.settings.limits().data.is_some();
        status.git = self.git_cover();
        self.repo.warn_of_store_inside();
        self.repo.warn_if_capture_is_narrowed();
        match self.repo.survey(&scope) {
            Ok(survey) => {
                status.files = survey.files;
                status.bytes = survey.bytes;
                status.data_files = survey.data.real_files();
                status.data_bytes = survey.data.bytes;
                status.left_out = survey.left_out;
            }
            Err(cause) => status.obstacle = Some(cause),
        }
        Ok(status)
    }
}
