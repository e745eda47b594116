//! Choosing among a plan's hunks.

use std::sync::Arc;

use super::Planning;
use crate::{
    base::{error::Result, path::RelPath},
    plan::{Plan, PlannedHunk},
    store::Leased,
};

impl Planning<'_> {
    /// The hunks of each of the plan's changes.
    pub(crate) fn hunks_of(&self, plan: &Plan) -> Result<Vec<Vec<PlannedHunk>>> {
        let objects = &self.repo.store()?.objects;
        self.repo.with_history(|history| {
            plan.changes.iter().map(|change| plan.hunks(history, objects, change)).collect()
        })
    }

    /// Cuts the change at `path` down to `chosen`, which are some of its hunks, in order.
    pub(crate) fn narrow(
        &self,
        plan: &mut Plan,
        path: &RelPath,
        chosen: &[&PlannedHunk],
    ) -> Result<()> {
        let locked = self.repo.lock()?;
        let batch = locked.store.batch();
        plan.narrow((&locked.store.objects, &batch), path, chosen)?;
        batch.finish()?;
        let narrowed = plan.actions.iter().filter(|action| action.path == *path);
        let blobs = narrowed.filter_map(|action| action.after?.blob()).collect();
        plan.leases.extend(locked.store.lease(&Leased { trees: Vec::new(), blobs }).map(Arc::new));
        Ok(())
    }
}
