//! The calls that work in copies of the workspace: bisect and forks.

use std::path::PathBuf;

use super::Workspace;
use crate::{
    base::error::Result,
    bisect::{self, BisectOptions, Culprit, Probe, Verdict},
    diff::Diff,
    fork,
    plan::{Plan, UndoOptions},
};

impl Workspace {
    /// Searches by halves for the change at which `test` began to fail, after trying both ends.
    pub fn bisect(
        &self,
        options: &BisectOptions,
        test: impl FnMut(Probe<'_>) -> Verdict,
    ) -> Result<Culprit> {
        bisect::bisect(self.planning(), options, test)
    }

    /// Makes each of `dirs` a workspace that holds the checkpoint at `point`. They must be absent
    /// or empty. With `dependencies`, ignored files such as `node_modules` are copied there too.
    pub fn fork(
        &self,
        point: &str,
        dirs: &[PathBuf],
        dependencies: bool,
    ) -> Result<Vec<Workspace>> {
        let forks = fork::create(self.recorder(), point, dirs, dependencies)?;
        forks.into_iter().map(Self::around).collect()
    }

    /// What has changed in this fork since it was made, with lines counted.
    pub fn changes_since_fork(&self) -> Result<Diff> {
        fork::changes(&self.repo)
    }

    /// Plans to make here the changes that were made in `fork` since it was forked, or last adopted.
    pub fn plan_adopt(&self, fork: &Workspace, options: UndoOptions) -> Result<Plan> {
        fork::plan_adoption(self.planning(), fork.recorder(), options)
    }
}
