//! Looking after a store: pruning it, removing a path from it, checking and repairing it.

mod check;
mod expiry;
mod forget;
mod garbage;
mod prune;
mod publish;
mod quotes;
mod tidy;
mod verify;

pub use check::{Checked, Loss};
pub(crate) use expiry::note_fork;
pub use forget::Forgetting;
pub(crate) use forget::forgotten_paths;
pub(crate) use garbage::lease;
pub use prune::{PruneOptions, Pruned};
pub(crate) use verify::unverifiable_warning;

use crate::{
    base::{error::Result, progress::Progress},
    store::{Lock, Store},
};

const UPKEEP_LOCK: &str = "tidy.lock";

/// Waits to be the only one doing upkeep. Recording goes on meanwhile.
fn take_on(store: &Store, progress: &Progress) -> Result<Lock> {
    Lock::acquire(&store.file(UPKEEP_LOCK), progress)
}
