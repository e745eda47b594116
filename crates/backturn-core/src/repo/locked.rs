//! The repository under its write lock: scanning the workspace into the store, and recording that.

use std::{
    ops::{Deref, DerefMut},
    sync::atomic::Ordering::Relaxed,
};

use super::{Notice, Presence, Repo, ScanScope, daemon_client, folder};
use crate::{
    base::{
        error::{Error, Result},
        id::Id,
        threads::on_all_cores,
        time::now_ms,
    },
    git_state,
    history::{Checkpoint, Event, History, Record, Writer},
    scan::{self, CacheUpdate, Focus, Request, ScanReport},
    snapshot::{Inventory, Snapshot},
    store::{Batch, Written},
};

/// The store's size is looked at after each large write, and after this many small ones.
const SMALL_WRITES_BETWEEN_LOOKS: u64 = 8;

/// A repository whose write lock this process holds, and in which no crash has left a plan half
/// done. It dereferences to the history's [`Writer`].
pub(crate) struct Locked<'a> {
    pub repo: &'a Repo,
    writer: Writer<'a>,
}

impl<'a> Deref for Locked<'a> {
    type Target = Writer<'a>;

    fn deref(&self) -> &Writer<'a> {
        &self.writer
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.writer
    }
}

/// A checkpoint whose objects are still in their batch.
pub(crate) struct Captured {
    pub checkpoint: Checkpoint,
    survey: ScanReport,
    cache: Option<CacheUpdate>,
}

impl Repo {
    /// Waits for the store's write lock, and repairs or recovers whatever a crash has left.
    pub(crate) fn lock(&self) -> Result<Locked<'_>> {
        let writer = Writer::open(self.store()?, &self.env.progress)?;
        let mut locked = Locked { repo: self, writer };
        locked.report_repairs();
        // Whatever has taken the place of a missing folder is not this workspace's to change.
        if let Some(recover) = self.recover.filter(|_| !self.is_missing()) {
            recover(&mut locked)?;
        }
        Ok(locked)
    }

    /// What a checkpoint would hold and leave out, without reading any file.
    pub(crate) fn survey(&self, scope: &ScanScope) -> Result<ScanReport> {
        let request = Request { list_all_left_out: true, ..self.request(scope) };
        scan::survey(&request, self.store_if_open())
    }

    pub(crate) fn request<'a>(&'a self, scope: &'a ScanScope) -> Request<'a> {
        Request {
            env: &self.env,
            root: self.root(),
            settings: &self.settings,
            pins: &scope.pins,
            focus: &scope.focus,
            list_all_left_out: false,
            first: false,
        }
    }
}

impl Locked<'_> {
    pub(super) fn report_repairs(&mut self) {
        for repair in self.writer.repairs.drain(..) {
            log::debug!("repaired the history: {repair:?}");
            self.repo.notify(Notice::Repaired(repair));
        }
    }

    /// All of the workspace, with every file that an edit tool has named.
    pub(crate) fn usual_scope(&self) -> ScanScope {
        ScanScope::usual(&self.ledger)
    }

    /// Takes the checkpoint that [`Self::commit`] will record.
    pub(crate) fn capture(&self, batch: &Batch<'_>, scope: &ScanScope) -> Result<Captured> {
        let first = self.ledger.last_checkpoint.is_none();
        let mut captured = self.scan(batch, &Request { first, ..self.repo.request(scope) })?;
        captured.checkpoint.id =
            self.commit_checkpoint(batch, captured.checkpoint.snapshot, now_ms())?;
        Ok(captured)
    }

    /// Records `events`, each with its session, as all happening at one checkpoint.
    pub(crate) fn commit(
        &mut self,
        batch: Batch<'_>,
        captured: Captured,
        events: Vec<(String, Event)>,
    ) -> Result<ScanReport> {
        let time = now_ms();
        let record = |(session, event): (String, Event)| {
            Record::new(time, &session, event, Some(captured.checkpoint.clone()))
        };
        let written = self.append(batch, events.into_iter().map(record).collect())?;
        self.settle_ended_steps();
        if written.large || self.ledger.lines.is_multiple_of(SMALL_WRITES_BETWEEN_LOOKS) {
            self.repo.has_grown.store(true, Relaxed);
        }
        self.update_caches(captured.cache, written);
        Ok(captured.survey)
    }

    /// Records that `events` happened, and that their checkpoint failed.
    pub(crate) fn commit_failure(&mut self, events: Vec<(String, Event)>, cause: &Error) {
        let mut records = Vec::new();
        for (session, event) in events {
            let mut record = Record::new(now_ms(), &session, event, None);
            record.failure = Some(cause.to_string());
            if record.blob().is_some_and(|blob| !self.store.objects.contains(blob)) {
                record.forget_blob();
            }
            records.push(record);
        }
        // With a disk too full for one line, the caller's error is all that can be said.
        let _ = self.append_failure(records);
        self.settle_ended_steps();
    }

    /// The workspace as it is now. Its content is stored, but not recorded.
    pub(crate) fn capture_unrecorded(&self, scope: &ScanScope) -> Result<(Checkpoint, ScanReport)> {
        let batch = self.store.batch();
        let captured = self.scan(&batch, &self.repo.request(scope))?;
        self.update_caches(captured.cache, batch.finish()?);
        Ok((captured.checkpoint, captured.survey))
    }

    /// Fills the stat cache again after it was dropped, so that the next checkpoint is quick. If
    /// the scan fails, that checkpoint says why.
    pub(crate) fn refill_stat_cache(&self) {
        let _ = self.capture_unrecorded(&self.usual_scope());
    }

    /// Ends `history` with the workspace as it is now.
    pub(crate) fn add_now(&self, history: &mut History, scope: &ScanScope) -> Result<ScanReport> {
        let (checkpoint, survey) = self.capture_unrecorded(scope)?;
        for (session, event) in self.ledger.overdue_end_events(&self.store) {
            if let Event::StepEnd { turn, step, unreported: true, .. } = event {
                history.give_up_on(&session, turn, step);
            }
        }
        self.settle_all_steps();
        history.set_now(now_ms(), checkpoint);
        Ok(survey)
    }

    fn scan(&self, batch: &Batch<'_>, request: &Request<'_>) -> Result<Captured> {
        let (files, git) = if request.first {
            // Listing a large index takes a third as long as the scan, which leaves a core idle at times.
            on_all_cores(|| {
                rayon::join(|| self.scan_files(batch, request), || self.capture_git(batch))
            })
        } else {
            let files = self.scan_files(batch, request)?;
            (Ok(files), self.capture_git(batch))
        };
        let (snapshot, mut survey, cache) = files?;
        let inventory = self.store_inventory(batch, &mut survey.inventory, cache.as_ref())?;
        let checkpoint = Checkpoint {
            id: Id::NULL,
            snapshot,
            folder: folder::recorded_fingerprint(&self.store, &self.repo.folder),
            head: survey.head.clone().map(Into::into),
            overlaps_agent_work: false,
            inventory: Some(inventory),
            git,
        };
        Ok(Captured { checkpoint, survey, cache })
    }

    fn scan_files(
        &self,
        batch: &Batch<'_>,
        request: &Request<'_>,
    ) -> Result<(Snapshot, ScanReport, Option<CacheUpdate>)> {
        if self.repo.presence == Presence::Removed {
            return Ok((Snapshot::EMPTY, ScanReport::default(), None));
        }
        let store = &self.store;
        let (snapshot, mut survey, cache) =
            scan::capture(request, store, batch, |root, since, ends_turn| {
                daemon_client::changes(&self.repo.env, store, root, since, ends_turn)
            })?;
        log::debug!("scanned {} files; the daemon answered: {}", survey.files, cache.has_daemon());
        // A scan of a few named paths does not ask the daemon, and so learns nothing about it.
        if !matches!(request.focus, Focus::Only(_)) {
            self.repo.has_daemon.store(cache.has_daemon(), Relaxed);
        }
        if !survey.newly_over_budget.is_empty() {
            let units = std::mem::take(&mut survey.newly_over_budget);
            self.repo.notify(Notice::DataOverBudget { units });
        }
        Ok((snapshot, survey, Some(cache)))
    }

    /// The state of the project's git. The files are worth a checkpoint even if this fails.
    fn capture_git(&self, batch: &Batch<'_>) -> Option<Id> {
        let repo = self.repo;
        if !repo.settings.captures_git() {
            return None;
        }
        if repo.presence == Presence::Removed {
            return Some(git_state::NO_REPOSITORY);
        }
        match git_state::capture(&repo.env, &repo.settings, repo.root(), &self.store, batch) {
            Ok(captured) => {
                if captured.became_partial {
                    repo.notify(Notice::GitKeptInPart);
                }
                Some(captured.state)
            }
            Err(cause) => {
                repo.notify(Notice::GitNotKept { cause });
                None
            }
        }
    }

    /// Stores `inventory`, with the files that have moved out of the last checkpoint's.
    fn store_inventory(
        &self,
        batch: &Batch<'_>,
        inventory: &mut Inventory,
        cache: Option<&CacheUpdate>,
    ) -> Result<Id> {
        let id = inventory.store(batch)?;
        let earlier = self.ledger.last_checkpoint.as_ref().and_then(Checkpoint::inventory_blob);
        if let (Some(earlier), Some(cache)) = (earlier.filter(|&earlier| earlier != id), cache)
            // `check` reports a damaged inventory, which must not stop a checkpoint.
            && let Ok(earlier) = Inventory::read(&self.store.objects, earlier)
        {
            scan::note_moves(self.repo.root(), &earlier, inventory, cache);
        }
        if inventory.moves.is_empty() { Ok(id) } else { inventory.store(batch) }
    }

    /// Saves the stat cache and merges packs. Both only make later calls quicker, and a failure is
    /// left for those to try again.
    fn update_caches(&self, cache: Option<CacheUpdate>, written: Written) {
        let Some(cache) = cache else { return };
        let has_daemon = self.repo.has_daemon.load(Relaxed);
        let _ = cache.save(&self.store, written.witness, has_daemon);
        if !has_daemon || written.large || self.store.has_too_many_fresh_packs() {
            let _ = self.store.compact(written);
        }
    }
}
