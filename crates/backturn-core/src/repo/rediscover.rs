//! Finding a store under `store.path` again, after the data folder and its links were wiped.
//!
//! Anyone can put a store into a repository, and a store can make backturn write files. So one is
//! taken back into use only on evidence that a clone, a copy or another project cannot have.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use backturn_sys::{self as sys, fs::Details, path::RealPath};

use super::{
    Notice, Repo,
    folder::{Folder, read_owner},
    likeness::Likeness,
    registry::Registry,
};
use crate::{base::error::Result, store::layout};

/// Where the manual suggests keeping a store. It is searched even if the setting was wiped too.
const USUAL_PLACE: &str = ".backturn";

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
        let (Ok(store), Ok(root)) = (Details::at(dir), Details::at(folder.path())) else {
            return false;
        };
        if store.owner != sys::process::user_id() && store.owner != root.owner {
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
            Likeness::of(dir, folder.path()).is_exact()
        }
    }
}

/// Whether the project at `root` decides what is at `dir`, by holding it or a link on the way.
fn is_inside(dir: &Path, root: &Path) -> bool {
    let leads_out = dir.components().any(|part| part == Component::ParentDir);
    (dir.starts_with(root) && !leads_out)
        || dir.real_path().is_ok_and(|real| real.starts_with(root))
}

fn last_written(store: &Path) -> Option<(std::time::SystemTime, PathBuf)> {
    let history = fs::metadata(layout::path(store, layout::HISTORY)).ok()?;
    Some((history.modified().ok()?, store.to_owned()))
}
