//! Finding a store under `store.path` again, after the data folder and its links were wiped.
//!
//! Anyone can put a store into a repository, and a store can make backturn write files. So one is
//! taken back into use only on evidence that a clone, a copy or another project cannot have.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use backturn_sys::{self as sys, dir::Dir, fs::Details};

use super::{
    Notice, Repo,
    registry::{Folder, Registry, read_owner},
};
use crate::{
    base::error::Result,
    history::Ledger,
    snapshot::{Node, Snapshot, compare},
    store::{Store, hash_file, layout},
};

/// Where the manual suggests keeping a store. It is searched even if the setting was wiped too.
const USUAL_PLACE: &str = ".backturn";
/// How many files are compared to tell that a store outside the project is that project's.
const MOST_COMPARED: usize = 1000;

impl Repo {
    /// Links the data folder to the store that served `folder`, if the chosen place has one.
    /// Returns whether it does.
    pub(super) fn rediscover_store(&self, folder: &Folder) -> Result<bool> {
        let root = folder.path();
        let place = self.chosen_place(root).unwrap_or_else(|| root.join(USUAL_PLACE));
        let mut proven = Vec::new();
        let mut unproven = Vec::new();
        for entry in fs::read_dir(&place).into_iter().flatten().flatten() {
            let dir = entry.path();
            // A name with an extension is that of a store half moved or half deleted.
            if dir.extension().is_some() || !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                continue;
            }
            let Some(owner) = read_owner(&dir) else { continue };
            if self.has_served(&dir, &owner, folder) {
                proven.push(dir);
            } else if owner.path() == root {
                unproven.push(dir);
            }
        }

        let Some(dir) = proven.into_iter().max_by_key(|dir| last_written(dir)) else {
            for dir in unproven {
                self.notify(Notice::StoreNotTrusted {
                    store: dir.clone(),
                    stores_dir: self.env.data_dir.join("stores"),
                });
            }
            return Ok(false);
        };
        Registry(&self.env).register(&dir, folder)
    }

    /// Whether the store in `dir`, whose own note names `owner`, is certainly that of `folder`.
    fn has_served(&self, dir: &Path, owner: &Folder, folder: &Folder) -> bool {
        let (Ok(store), Ok(root)) = (fs::metadata(dir), fs::metadata(folder.path())) else {
            return false;
        };
        let store = Details::of(&store);
        if store.owner != sys::process::user_id() && store.owner != Details::of(&root).owner {
            return false;
        }
        if owner.is_same_folder_as(folder) {
            // A snapshot of a file system has the identities of its original.
            return owner == folder || !owner.is_still_there();
        }
        if owner.path() != folder.path() || owner.find_among_siblings().is_some() {
            return false;
        }
        if Registry(&self.env).has_entry_for(dir) {
            return true;
        }
        // Git cannot check out a folder as owner-only.
        if store.mode & 0o077 != 0 {
            return false;
        }
        if is_inside(dir, folder.path()) {
            owner.may_be_remount_of(folder)
        } else {
            // Containers that share one place often have their projects at the same path.
            matches_last_checkpoint(dir, folder.path()).unwrap_or(false)
        }
    }
}

/// Whether the project at `root` decides what is at `dir`, by holding it or a link on the way.
fn is_inside(dir: &Path, root: &Path) -> bool {
    let leads_out = dir.components().any(|part| part == Component::ParentDir);
    (dir.starts_with(root) && !leads_out)
        || dir.canonicalize().is_ok_and(|real| real.starts_with(root))
}

fn last_written(store: &Path) -> Option<(std::time::SystemTime, PathBuf)> {
    let history = fs::metadata(layout::path(store, layout::HISTORY)).ok()?;
    Some((history.modified().ok()?, store.to_owned()))
}

/// Whether the files of the store's last checkpoint are in `root`, unchanged. One without files
/// matches only an empty folder.
fn matches_last_checkpoint(dir: &Path, root: &Path) -> Result<bool> {
    let store = Store::open(dir)?;
    let (Some(last), Ok(root)) = (Ledger::load(&store)?.last_checkpoint, Dir::open(root)) else {
        return Ok(false);
    };
    let mut files = Vec::new();
    for held in compare(&store.objects, Snapshot::EMPTY, last.snapshot, &[])? {
        if let Some(Node::File { id, .. }) = held.new {
            files.push((held.path, id));
        }
    }
    if files.is_empty() {
        return Ok(root.list().is_ok_and(|entries| entries.is_empty()));
    }
    for (path, id) in files.iter().step_by(files.len().div_ceil(MOST_COMPARED)) {
        let opened = root.descend(&path.parent()).and_then(|dir| dir.open_file(path.name()));
        let Ok((file, stamp)) = opened else { return Ok(false) };
        if !hash_file(&file, stamp.size)?.is_ok_and(|found| found == *id) {
            return Ok(false);
        }
    }
    Ok(true)
}
