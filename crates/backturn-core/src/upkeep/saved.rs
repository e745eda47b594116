//! Saved sets under `prune`, `forget` and `check`.

use std::collections::HashSet;

use backturn_sys::{fs::if_found, stamp::Stamp};

use crate::{
    base::{
        error::{Doing, Result},
        id::Id,
        path::RelPath,
        text::name_some,
        time::now_ms,
    },
    history::{History, Span},
    saved::{self, Entry, SavedPath, SavedSet, SetFolder},
    settings::Retention,
    store::{self, LockedStore, Store, layout},
};

/// The daily prune leaves a set this long although it is over the limit. The user may not have
/// noticed the deletion yet.
const GRACE_MS: i64 = 24 * 60 * 60 * 1000;

/// The saved sets that a prune lets go.
#[derive(Default)]
pub(super) struct SavedExpiry<'a> {
    /// Their files do not fit in the limit on size.
    over_budget: Vec<&'a SavedSet>,
    /// Their turns have expired.
    outdated: Vec<&'a SavedSet>,
    /// The part of the limit that the remaining sets take.
    pub bytes_kept: u64,
}

impl<'a> SavedExpiry<'a> {
    /// Saved files are the only copies, so they get the first share of the limit, the newest first.
    pub(super) fn by_size(history: &'a History, limits: Retention, is_asked: bool) -> Self {
        let mut expiry = Self::default();
        for set in history.saved_sets().iter().rev() {
            let bytes = set.disk_size();
            if expiry.bytes_kept + bytes <= limits.size {
                expiry.bytes_kept += bytes;
            } else if is_asked || now_ms() - set.by.time > GRACE_MS {
                expiry.over_budget.push(set);
            }
        }
        expiry
    }

    /// Adds the sets whose turns lose their first checkpoint with `expiring`, or have lost it.
    pub(super) fn add_outdated(&mut self, history: &'a History, expiring: &HashSet<Id>) {
        for set in history.saved_sets() {
            let turn = history.bounds(&Span { step: None, ..Span::of_deleter(&set.by) });
            let has_expired = turn.is_none_or(|(begin, _)| {
                history.record(begin).has_expired()
                    || history.checkpoint(begin).is_some_and(|first| expiring.contains(&first.id))
            });
            if has_expired {
                self.over_budget.retain(|other| other.folder.name != set.folder.name);
                self.outdated.push(set);
            }
        }
    }

    /// What can no longer be brought back afterwards.
    pub(super) fn paths(&self) -> Vec<SavedPath> {
        self.over_budget.iter().chain(&self.outdated).flat_map(|set| set.held_paths()).collect()
    }

    pub(super) fn carry_out(&self, store: &LockedStore<'_>) -> Result<()> {
        for set in &self.outdated {
            store::remove(&set.folder.path)?;
        }
        // What has come back stays listed, so that the log does not call it lost.
        for set in &self.over_budget {
            give_up(store, &set.folder, Entry::is_held)?;
        }
        Ok(())
    }
}

/// Removes the entries that `goes` picks from a set. The links go first, since the manifest may
/// only fit on a full disk once they have.
fn give_up(
    store: &LockedStore<'_>,
    folder: &SetFolder,
    goes: impl Fn(&Entry) -> bool,
) -> Result<()> {
    let Ok((by, mut manifest)) = folder.read_manifest() else { return Ok(()) };
    let count = manifest.entries.len();
    let dropped: Vec<Entry> =
        manifest.entries.iter().filter(|entry| goes(entry)).cloned().collect();
    manifest.give_up(goes);
    if manifest.entries.len() == count {
        return Ok(());
    }
    for version in dropped.iter().filter_map(Entry::file) {
        store::remove(&folder.path_of(version))?;
    }
    let is_watched = saved::watched_sets(store).iter().any(|set| set.folder.name == folder.name);
    if manifest.entries.is_empty() && !is_watched {
        return store::remove(&folder.path);
    }
    folder.write_manifest(store, &by, &manifest)
}

/// What the store has saved at or below `path`.
pub(super) fn held_at(history: &History, path: &RelPath) -> Vec<SavedPath> {
    let mut paths = Vec::new();
    for set in history.saved_sets() {
        let entries = set.held().filter(|entry| entry.path.is_within(path));
        paths.extend(saved::summarize(entries.map(|entry| (&set.by, entry))));
    }
    paths
}

pub(super) fn forget(store: &LockedStore<'_>, path: &RelPath) -> Result<()> {
    let is_forgotten = |entry: &Entry| entry.path.is_within(path);
    saved::edit_watch_lists(store, is_forgotten)?;
    for folder in SetFolder::all_in(&store.file(layout::SAVED)) {
        give_up(store, &folder, is_forgotten)?;
    }
    Ok(())
}

/// Whether the store should have the file of `entry`, and has not.
fn is_missing(folder: &SetFolder, entry: &Entry) -> bool {
    entry.file().is_some_and(|version| {
        entry.is_held() && Stamp::of_entry(&folder.path_of(version)).is_none()
    })
}

/// The sets whose steps have ended.
fn settled_sets(store: &Store) -> Vec<SetFolder> {
    let watched = saved::watched_sets(store);
    let mut folders = SetFolder::all_in(&store.file(layout::SAVED));
    folders.retain(|folder| watched.iter().all(|set| set.folder.name != folder.name));
    folders
}

/// What is wrong with the saved sets, in words. The caller holds the write lock.
pub(super) fn damage(store: &Store) -> Vec<String> {
    let mut damage = Vec::new();
    for folder in settled_sets(store) {
        let Ok((_, manifest)) = folder.read_manifest() else {
            damage.push(format!("the list of saved files in {} is damaged", folder.path.display()));
            continue;
        };
        let missing = manifest.entries.iter().filter(|entry| is_missing(&folder, entry));
        let paths: Vec<&RelPath> = missing.map(|entry| &entry.path).collect();
        if !paths.is_empty() {
            damage.push(format!("saved files are missing from the store: {}", name_some(&paths)));
        }
    }
    damage
}

/// Stops listing the files that are missing. Files whose list is damaged move to `torn/`, where
/// their owner can still look through them.
pub(super) fn repair(store: &LockedStore<'_>) -> Result<()> {
    for folder in settled_sets(store) {
        if folder.read_manifest().is_ok() {
            give_up(store, &folder, |entry| is_missing(&folder, entry))?;
            continue;
        }
        let torn = store.file(layout::TORN);
        let set_aside = || {
            backturn_sys::fs::create_private_dir(&torn)?;
            if_found(std::fs::rename(&folder.path, torn.join(format!("saved-{}", folder.name))))
        };
        set_aside().doing("move", &folder.path)?;
    }
    Ok(())
}
