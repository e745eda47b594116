//! Paths that a person or a tool has typed, on a disk that takes other spellings for the same name.

use std::collections::HashSet;

use backturn_sys::spelling::{fold, folds_case};

use super::Repo;
use crate::{
    base::{error::Result, path::RelPath},
    history::History,
    snapshot::Snapshot,
    store::Objects,
};

impl Repo {
    /// `path` as the disk spells it. If it is gone, it is as the newest checkpoint with it does.
    pub(crate) fn respell(&self, path: &RelPath) -> Result<RelPath> {
        let on_disk = path.as_on_disk(self.root());
        if self.has_entry_at(&on_disk) {
            return Ok(on_disk);
        }
        let recorded = self.all_spellings(std::slice::from_ref(&on_disk))?;
        Ok(recorded.into_iter().next().unwrap_or(on_disk))
    }

    /// Each of `paths` in every spelling that it has had, the newest first.
    pub(crate) fn all_spellings(&self, paths: &[RelPath]) -> Result<Vec<RelPath>> {
        if !self.has_other_spellings(paths) {
            return Ok(paths.to_vec());
        }
        let snapshots = self.with_history(|history| Ok(snapshots_of(history)))?;
        let mut spellings = self.spellings_in(&snapshots, paths)?;
        // The present spelling may not be recorded yet.
        let unrecorded = |path: &&RelPath| !spellings.contains(path) && self.has_entry_at(path);
        spellings.extend(paths.iter().filter(unrecorded).cloned().collect::<Vec<_>>());
        Ok(spellings)
    }

    /// Each of `paths` as `snapshots` spell it, or as it is if none of them has it.
    pub(crate) fn spellings_in(
        &self,
        snapshots: &[Snapshot],
        paths: &[RelPath],
    ) -> Result<Vec<RelPath>> {
        if !self.has_other_spellings(paths) {
            return Ok(paths.to_vec());
        }
        let mut spellings = Vec::new();
        for path in paths {
            let found = find(&self.store()?.objects, snapshots, path)?;
            spellings.extend(if found.is_empty() { vec![path.clone()] } else { found });
        }
        Ok(spellings)
    }

    fn has_other_spellings(&self, paths: &[RelPath]) -> bool {
        !paths.iter().all(RelPath::is_root)
            && self.store_if_open().is_some()
            && folds_case(self.root())
    }
}

/// The newest first.
fn snapshots_of(history: &History) -> Vec<Snapshot> {
    history.read_all_ahead();
    let checkpoints = history.records().rev().filter_map(|it| it.checkpoint.as_ref());
    checkpoints.map(|checkpoint| checkpoint.snapshot).collect()
}

fn find(objects: &Objects, snapshots: &[Snapshot], path: &RelPath) -> Result<Vec<RelPath>> {
    // Each path that fits so far, with what it holds if it is a folder.
    let mut found: Vec<(RelPath, Option<Snapshot>)> =
        snapshots.iter().map(|&snapshot| (RelPath::default(), Some(snapshot))).collect();
    for name in path.names().map(fold) {
        let mut seen = HashSet::new();
        for (folder, content) in std::mem::take(&mut found) {
            let Some(content) = content.filter(|&it| seen.insert((folder.clone(), it))) else {
                continue;
            };
            for entry in content.entries(objects)? {
                if fold(&entry.name) == name {
                    found.push((folder.join(&entry.name), entry.node.folder()));
                }
            }
        }
    }
    let mut seen = HashSet::new();
    Ok(found.into_iter().map(|(path, _)| path).filter(|path| seen.insert(path.clone())).collect())
}
