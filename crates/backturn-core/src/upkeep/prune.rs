//! Pruning: checkpoints past the limits expire, and so do the stores of deleted projects.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use backturn_sys::{self as sys, stamp::Stamp};

use super::{Upkeep, expiry::Expiry, garbage, git, lock_upkeep, saved::SavedExpiry, size_limit};
use crate::{
    base::{
        error::{Error, Result},
        id::Id,
        time::{now_ms, now_us},
    },
    history::{History, Rewrite, Writer},
    publish,
    repo::{Registry, sweep_copies},
    saved::SavedPath,
    store::{HISTORY_REF, ReachableObjects, Store, layout},
};

const HOUR_NS: i64 = 3_600_000_000_000;

/// How to prune.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct PruneOptions {
    /// Every workspace's store, not just this one's.
    pub all: bool,
    /// Say what would go, and change nothing.
    pub dry_run: bool,
}

/// What a prune did to one store, or would do.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Pruned {
    /// The store.
    pub store: PathBuf,
    /// The folder that it serves, unless that note is damaged.
    pub workspace: Option<PathBuf>,
    /// That folder no longer exists.
    pub orphaned: bool,
    /// The whole store goes.
    pub removed: bool,
    /// How many checkpoints go.
    pub checkpoints: usize,
    /// The sessions of which none stays.
    pub sessions: Vec<String>,
    /// The deleted data that was saved, and that goes.
    pub saved: Vec<SavedPath>,
    /// The bytes that it took before.
    pub size: u64,
    /// The bytes given back. A dry run's figure leaves out what compression gains.
    pub freed: u64,
    /// Why it could not be pruned, or not wholly.
    pub failure: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Preview,
    Asked,
    Daily,
    /// The store has grown past its limit since the daily prune.
    Outgrown,
}

impl Mode {
    fn is_unattended(self) -> bool {
        matches!(self, Self::Daily | Self::Outgrown)
    }
}

pub(super) fn is_due(store: &Store) -> bool {
    let last =
        Stamp::at(&store.file(layout::PRUNED)).or_else(|| Stamp::at(&store.file(layout::FORMAT)));
    last.is_some_and(|last| (now_us() * 1000).abs_diff(last.mtime) > 24 * HOUR_NS as u64)
}

impl Upkeep<'_> {
    /// Lets go of the checkpoints that are past the `retention.*` limits, and gives their space
    /// back.
    pub(crate) fn prune(&self, options: PruneOptions) -> Result<Vec<Pruned>> {
        let mode = if options.dry_run { Mode::Preview } else { Mode::Asked };
        let stores = if options.all {
            Registry(&self.repo.env).stores()
        } else {
            vec![self.repo.store()?.dir().to_owned()]
        };
        Ok(stores.iter().map(|dir| self.prune_store(dir, mode)).collect())
    }

    pub(super) fn prune_what_is_due(&self) -> Result<()> {
        crate::repo::expire_bindings(&self.repo.env);
        crate::copy::sweep_mirrors(&self.repo.env);
        let stores = Registry(&self.repo.env).stores().into_iter();
        let due = stores.filter(|dir| Store::open(dir).is_ok_and(|store| is_due(&store)));
        let failures = due.filter_map(|dir| self.prune_store(&dir, Mode::Daily).failure);
        failures.reduce(|first, _| first).map_or(Ok(()), Err)
    }

    /// Prunes until the store is about within its limit, or holds nothing more that may go.
    pub(super) fn keep_within_size_limit(&self, store: &Store) -> Result<()> {
        let limit = self.repo.settings.retention().size;
        while size_limit::is_outgrown(store, limit) {
            // This comes first, so that what is recorded during the prune counts as new growth.
            size_limit::note_check(store)?;
            let pruned = self.prune_store(store.dir(), Mode::Outgrown);
            pruned.failure.map_or(Ok(()), Err)?;
            if pruned.checkpoints > 0 {
                size_limit::forget_check(store)?;
            }
        }
        Ok(())
    }

    fn prune_store(&self, dir: &Path, mode: Mode) -> Pruned {
        let workspace = Registry::owner_of(dir);
        let orphaned =
            workspace.as_ref().is_some_and(|root| matches!(root.try_exists(), Ok(false)));
        let mut pruned = Pruned { store: dir.to_owned(), workspace, orphaned, ..Pruned::default() };
        // A second view of the store would keep the dropped packs open, and their space taken.
        let outcome = match self.repo.store_if_open().filter(|own| own.dir() == dir) {
            Some(own) => self.carry_out(own, mode, &mut pruned),
            None => Store::open(dir).and_then(|store| self.carry_out(&store, mode, &mut pruned)),
        };
        pruned.failure = outcome.err();
        pruned
    }

    fn carry_out(&self, store: &Store, mode: Mode, pruned: &mut Pruned) -> Result<()> {
        let progress = &self.repo.env.progress;
        let mut limits = self.repo.settings.retention();
        let _only_one = lock_upkeep(store, progress)?;
        if mode == Mode::Daily && !is_due(store) {
            return Ok(());
        }
        pruned.size = store.size();
        let reserve = (mode != Mode::Preview).then(|| store.release_reserve());
        if matches!(mode, Mode::Asked | Mode::Daily) {
            size_limit::forget_check(store)?;
            // A disk too full for this must not stop what would make room.
            let _ = sys::fs::touch(&store.file(layout::PRUNED))
                .or_else(|_| sys::fs::touch(&store.file(layout::FORMAT)));
        }
        let is_own = self.repo.store_if_open().is_some_and(|own| own.dir() == store.dir());
        let history = if is_own {
            let mut locked = self.repo.lock()?;
            locked.settle_ended_steps();
            locked.whole_history()?
        } else {
            History::read_locked(&mut Writer::open(store, progress)?)?
        };

        let last_use = history.records().map(|record| record.time).max();
        let is_old = last_use.is_none_or(|time| limits.has_passed(time, now_ms()));
        if pruned.orphaned && is_old && history.labels().next().is_none() {
            pruned.checkpoints = history.checkpoint_count();
            pruned.sessions = history.ledger().sessions.ids().into_iter().map(Into::into).collect();
            (pruned.removed, pruned.freed) = (true, pruned.size);
            return if mode == Mode::Preview {
                Ok(())
            } else {
                Registry(&self.repo.env).remove(store)
            };
        }
        // What is half done names checkpoints and objects that the history does not.
        let is_busy = || store.has_journal() || store.has_bisect_under_way();
        if is_busy() {
            return Ok(());
        }

        let mut saved = SavedExpiry::by_size(&history, limits, !mode.is_unattended());
        limits.size -= saved.bytes_kept;
        let mut expiry = Expiry::plan(store, &history, limits);
        let slack = size_limit::slack(self.repo.settings.retention().size);
        if mode == Mode::Outgrown && bytes_to_free(store, &history, &expiry) < slack {
            return Ok(());
        }
        if mode == Mode::Preview {
            (pruned.checkpoints, pruned.sessions) =
                (expiry.checkpoints.len(), expiry.sessions(&history));
            saved.add_outdated(&history, &expiry.checkpoints);
            pruned.saved = saved.paths();
            pruned.freed = bytes_to_free(store, &history, &expiry)
                + pruned.saved.iter().map(|saved| saved.bytes).sum::<u64>();
            return Ok(());
        }
        let spared =
            if mode.is_unattended() { unrecorded_lately(store, &history) } else { Vec::new() };
        {
            let mut writer = Writer::open(store, progress)?;
            if is_busy() {
                return Ok(());
            }
            let current = History::read_locked(&mut writer)?;
            expiry.review(store, &history, &current, limits);
            sweep_copies(store, current.ledger())?;
            let mut rewrite = Rewrite::of(&writer)?;
            saved.add_outdated(&current, &expiry.checkpoints);
            pruned.saved = saved.paths();
            saved.carry_out(&writer.store)?;
            if !expiry.changes(&current) {
                rewrite.pack_refs(&writer.store)?;
            } else {
                expiry.apply(&current, &mut rewrite);
                let batch = writer.store.batch();
                rewrite.install(&mut writer, batch)?;
            }
            (pruned.checkpoints, pruned.sessions) =
                (expiry.checkpoints.len(), expiry.sessions(&current));
            if let Some(root) = &pruned.workspace {
                let remaining = History::read_locked(&mut writer)?;
                publish::withdraw_stale(root, &writer.store, &remaining)?;
            }
        }
        drop(history);
        if is_own {
            self.return_borrowed_packs(store)?;
        }
        let in_git =
            pruned.workspace.as_ref().map_or(Ok(()), |root| git::prune(self.repo, store, root));
        let collected = garbage::collect(&self.repo.env, store, spared).and(in_git);
        drop(reserve);
        pruned.freed = pruned.size.saturating_sub(store.size());
        collected
    }
}

/// The newest objects that no checkpoint has. A command that is reading the workspace as it is
/// now, such as `diff`, may need them.
fn unrecorded_lately(store: &Store, history: &History) -> Vec<Id> {
    let mut recorded = ReachableObjects::default();
    garbage::add_checkpoints(store, history, &mut recorded);
    let _ = store
        .read_ref(HISTORY_REF)
        .map(|tip| History::add_chain(&store.objects, tip, &mut recorded)); // More is spared.
    let mut young = store.objects_since(now_us() * 1000 - HOUR_NS);
    young.retain(|&id| !recorded.contains(id));
    young
}

fn bytes_to_free(store: &Store, history: &History, expiry: &Expiry) -> u64 {
    let (mut before, mut after) = (ReachableObjects::default(), ReachableObjects::default());
    garbage::add_checkpoints(store, history, &mut before);
    let staying = history.records().filter(|record| !expiry.takes(record));
    garbage::add_records(store, staying, &mut after);
    let going: HashSet<Id> =
        before.listed.iter().map(|(id, _)| *id).filter(|&id| !after.contains(id)).collect();
    store
        .object_sizes()
        .into_iter()
        .filter(|(id, _)| going.contains(id))
        .map(|(_, size)| size)
        .sum()
}
