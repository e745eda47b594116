//! The part of applying a plan that differs for files outside the workspace.

use super::stale;
use crate::{
    base::error::Result,
    history::OutsideChange,
    plan::{Action, Plan},
    repo::{Locked, OutsideReader},
    store::Batch,
};

/// The changes that `actions` make outside the workspace.
pub(super) fn changes(actions: &[Action]) -> Vec<OutsideChange> {
    let outside = actions.iter().filter(|action| action.path.is_outside());
    outside
        .map(|action| OutsideChange::new(action.path.clone(), action.before, action.after))
        .collect()
}

/// Stores the outside paths of `plan` as they are now, and returns them for the safety checkpoint.
/// Fails if one has changed since the plan was made.
pub(super) fn store_the_present(
    locked: &Locked<'_>,
    plan: &Plan,
    batch: &Batch<'_>,
) -> Result<Vec<OutsideChange>> {
    let mut held = changes(&plan.actions);
    if held.is_empty() {
        return Ok(held);
    }
    let reader = OutsideReader::new(locked.repo, &locked.store)?;
    for version in &mut held {
        if reader.store(&version.path, batch)? != version.old {
            return Err(stale(&version.path));
        }
        version.new = version.old;
    }
    Ok(held)
}
