//! Reading the files outside the workspace that a plan asks for.

use super::Planning;
use crate::{
    base::{error::Result, path::RelPath},
    history::{Ledger, OpenStep},
    plan::{OutsideState, Plan},
    record::Recorder,
    repo::{Locked, OutsideReader},
};

/// Whether an agent has died while it held outside files. A scan shows what such a step did in the
/// workspace, but only its end records what it did outside.
pub(super) fn has_abandoned_step(locked: &Locked<'_>) -> bool {
    locked.ledger.sessions.at_work().any(|(_, state)| {
        let is_abandoned = |open: &OpenStep| {
            !open.outside.is_empty() && (open.is_abandoned() || state.has_died(&locked.store))
        };
        state.open_steps.iter().any(is_abandoned)
    })
}

impl Planning<'_> {
    /// Any checkpoint ends the steps that were abandoned.
    pub(super) fn end_abandoned_steps(&self, session: &str) -> Result<()> {
        Recorder { repo: self.repo, caller: self.caller }.save_in(session).map(drop)
    }
}

/// Adds `paths` to `state`, and stores their content.
pub(super) fn look_at(
    locked: &Locked<'_>,
    paths: impl Iterator<Item = RelPath>,
    state: &mut OutsideState,
) -> Result<()> {
    let reader = OutsideReader::new(locked.repo, &locked.store)?;
    let batch = locked.store.batch();
    for path in paths {
        reader.look_at(&path, &batch, state)?;
    }
    batch.finish().map(drop)
}

/// Names the outside files that have changed during a step which is still open.
pub(super) fn warn_of_open_steps(ledger: &Ledger, plan: &mut Plan) {
    let steps = ledger.sessions.at_work().flat_map(|(_, state)| &state.open_steps);
    for file in steps.flat_map(|open| &open.outside) {
        if file.change_without_content().is_some() {
            plan.warnings.push(format!(
                "{} has changed during a tool call that has not ended; that change can only go \
                 back once the call has ended",
                file.path
            ));
        }
    }
}
