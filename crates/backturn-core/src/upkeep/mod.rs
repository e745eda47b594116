//! Looking after a store: pruning it, removing a path from it, checking and repairing it.

mod check;
mod expiry;
#[cfg(test)]
mod expiry_tests;
mod forget;
mod garbage;
mod git;
mod outside;
mod prune;
mod quotes;
mod saved;
mod size_limit;
mod tidy;
mod workspaces;

pub use check::{Checked, Loss};
pub use forget::Forgetting;
pub use prune::{PruneOptions, Pruned};
pub use workspaces::{KnownWorkspace, find_known_workspace, known_workspaces};

use crate::{
    base::{error::Result, progress::Progress},
    repo::Repo,
    store::{Lock, Store, layout},
};

/// Looks after one repository's store.
#[derive(Clone, Copy)]
pub(crate) struct Upkeep<'a> {
    pub repo: &'a Repo,
}

/// Waits to be the only one doing upkeep. Recording goes on meanwhile.
fn lock_upkeep(store: &Store, progress: &Progress) -> Result<Lock> {
    Lock::acquire(&store.file(layout::UPKEEP_LOCK), progress)
}
