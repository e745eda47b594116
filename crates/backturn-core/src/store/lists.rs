//! The small lists that a store keeps beside its history: forgotten paths, and forks.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use backturn_sys::fs::if_found;

use super::{LockedStore, Store, Sync, layout};
use crate::base::{
    error::{Doing, Error, Result},
    id::Id,
    path::RelPath,
};

/// A folder that was forked from this workspace, or has adopted from it.
pub(crate) struct Fork {
    /// The checkpoint that it depends on.
    pub checkpoint: Id,
    pub dir: PathBuf,
}

impl Store {
    /// The paths that are no longer captured. A list that cannot be read stops every capture,
    /// since a capture would store the secrets again.
    pub(crate) fn forgotten_paths(&self) -> Result<BTreeSet<RelPath>> {
        let path = self.file(layout::FORGOTTEN);
        let Some(json) = if_found(fs::read(&path)).doing("read", &path)? else {
            return Ok(BTreeSet::new());
        };
        serde_json::from_slice(&json)
            .map_err(|_| Error::damaged(format!("{} is no list of paths", path.display())))
    }

    /// The forgotten paths, each also as the disk now spells it in the workspace at `root`.
    pub(crate) fn forgotten_spellings(&self, root: &Path) -> Result<BTreeSet<RelPath>> {
        let paths = self.forgotten_paths()?.into_iter();
        Ok(paths.flat_map(|path| [path.as_on_disk(root), path]).collect())
    }

    /// Makes pruning keep `checkpoint` for as long as the folder `dir` exists.
    pub(crate) fn add_fork(&self, checkpoint: Id, dir: &Path) -> Result<()> {
        let row = (checkpoint, RelPath::from_path(dir));
        self.append(layout::FORKS, &(serde_json::to_string(&row).expect("plain data") + "\n"))
    }

    /// The forks whose folders still exist.
    pub(crate) fn forks(&self) -> Vec<Fork> {
        let text = fs::read_to_string(self.file(layout::FORKS)).unwrap_or_default();
        let rows = text.lines().filter_map(|line| serde_json::from_str::<(Id, RelPath)>(line).ok());
        rows.map(|(checkpoint, dir)| Fork { checkpoint, dir: dir.as_ref().to_owned() })
            .filter(|fork| fork.dir.is_dir())
            .collect()
    }
}

impl LockedStore<'_> {
    pub(crate) fn set_forgotten_paths(&self, paths: &BTreeSet<RelPath>) -> Result<()> {
        // The stat cache's verdicts follow the old list.
        self.remove(layout::STAT_CACHE)?;
        let json = serde_json::to_vec(paths).expect("plain data");
        self.replace(&self.file(layout::FORGOTTEN), &json, Sync::Wait)
    }
}
