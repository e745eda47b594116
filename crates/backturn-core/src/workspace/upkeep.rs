//! The calls that look after the store.

use std::time::Duration;

use super::Workspace;
use crate::{
    base::{error::Result, path::RelPath},
    upkeep::{Checked, Forgetting, PruneOptions, Pruned, Upkeep},
};

impl Workspace {
    pub(super) fn upkeep(&self) -> Upkeep<'_> {
        Upkeep { repo: &self.repo }
    }

    /// Lets go of the checkpoints that are past the `retention.*` limits, and gives their space
    /// back. Recording can go on meanwhile.
    pub fn prune(&self, options: PruneOptions) -> Result<Vec<Pruned>> {
        self.upkeep().prune(options)
    }

    /// Whether [`Self::tidy`] has work to do that no process has taken on.
    pub fn needs_tidying(&self) -> bool {
        self.upkeep().needs_tidying()
    }

    /// Verifies and copies what the first checkpoint borrowed from the project's git, lets go of
    /// its packs, merges large packs, and prunes the stores that have not been for a day. All but
    /// the verifying starts after `delay`, and recording can go on meanwhile.
    pub fn tidy(&self, delay: Duration) -> Result<()> {
        self.upkeep().tidy(delay)
    }

    /// Reads every file of the store, and every object of every checkpoint.
    pub fn check(&self) -> Result<Checked> {
        self.upkeep().check()
    }

    /// Like [`Self::check`], and mends what it finds. Content is looked for in the damaged packs,
    /// the workspace and the project's git. A path that none of them has is marked as left out of
    /// its checkpoints, and the rest of those stays usable.
    pub fn repair(&self) -> Result<Checked> {
        self.upkeep().repair()
    }

    /// Says what [`Self::forget`] would do.
    pub fn plan_forget(&self, path: &RelPath) -> Result<Forgetting> {
        self.upkeep().plan_forget(path)
    }

    /// Removes `path` from every checkpoint and its content from the store, for good, and captures
    /// it no more. The checkpoints that held it get new ids. The workspace does not change.
    pub fn forget(&self, path: &RelPath) -> Result<()> {
        self.upkeep().forget(path)
    }

    /// Lets checkpoints hold `path` again from now on. Returns whether it was forgotten.
    pub fn capture_again(&self, path: &RelPath) -> Result<bool> {
        self.upkeep().capture_again(path)
    }
}
