//! A way back that a front end asks for, and the plans that wait for a yes.

use std::{
    collections::VecDeque,
    sync::{Mutex, PoisonError},
};

use backturn_core::{
    Applied, Error, ErrorKind, OnConflict, Plan, RelPath, Result, UndoOptions, Workspace,
};
use serde::Deserialize;

/// Older plans are forgotten.
const MOST_PENDING: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    /// Keep what is there now
    Keep,
    /// Make the change anyway; the safety checkpoint has what it replaces
    Revert,
    /// Write both, between conflict markers
    Markers,
}

pub fn undo_options(on_conflict: Option<Choice>, include_unclear: bool) -> UndoOptions {
    let mut options = UndoOptions::default();
    options.include_unclear = include_unclear;
    options.on_conflict = on_conflict.map(|choice| match choice {
        Choice::Keep => OnConflict::Keep,
        Choice::Revert => OnConflict::Overwrite,
        Choice::Markers => OnConflict::Markers,
    });
    options
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Undo,
    Revert,
    Restore,
    Redo,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Request {
    pub action: Verb,
    #[serde(default)]
    pub point: String,
    pub count: Option<usize>,
    #[serde(default)]
    pub paths: Vec<String>,
    pub on_conflict: Option<Choice>,
    #[serde(default)]
    pub unclear: bool,
}

impl Request {
    pub fn new(action: Verb, point: String) -> Self {
        Self { action, point, count: None, paths: Vec::new(), on_conflict: None, unclear: false }
    }

    pub fn plan(&self, workspace: &Workspace) -> Result<Plan> {
        let paths =
            self.paths.iter().map(|path| from_root(workspace, path)).collect::<Result<Vec<_>>>()?;
        let options = undo_options(self.on_conflict, self.unclear);
        match self.action {
            Verb::Undo | Verb::Redo if !paths.is_empty() => {
                Err(Error::new(ErrorKind::BadInput, "undo and redo take no paths")
                    .with_hint("Use revert or restore."))
            }
            Verb::Undo => workspace.plan_undo(self.count.unwrap_or(1), options),
            Verb::Revert => workspace.plan_revert(&self.point, &paths, options),
            Verb::Restore => workspace.plan_restore(&self.point, &paths),
            Verb::Redo => workspace.plan_redo(options),
        }
    }
}

/// A path that is absolute, or starts at the workspace's root.
pub fn from_root(workspace: &Workspace, path: &str) -> Result<RelPath> {
    workspace.locate(workspace.root().join(path))
}

/// A secret of 128 bits, in hex.
pub fn token() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("cannot get random numbers: {cause}"))
            .with_hint("Try again.")
    })?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Plans that were shown, each of which its token carries out once.
#[derive(Default)]
pub struct Pending(Mutex<VecDeque<(String, Plan)>>);

impl Pending {
    /// `None` for a plan that has nothing to do, or cannot be applied.
    pub fn offer(&self, plan: &Plan) -> Result<Option<String>> {
        if plan.is_empty() || plan.blocked || plan.refusal().is_some() {
            return Ok(None);
        }
        let (token, mut plans) = (token()?, self.0.lock().unwrap_or_else(PoisonError::into_inner));
        plans.push_front((token.clone(), plan.clone()));
        plans.truncate(MOST_PENDING);
        Ok(Some(token))
    }

    pub fn apply(&self, workspace: &Workspace, token: &str) -> Result<(Plan, Option<Applied>)> {
        let mut plans = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = plans
            .iter()
            .position(|(own, _)| own == token)
            .and_then(|position| plans.remove(position));
        let (_, plan) = found.ok_or_else(|| {
            Error::new(ErrorKind::Refused, "no plan has that token, or it was used")
                .with_hint("Nothing was changed. Ask for a new plan.")
        })?;
        let applied = workspace.apply(&plan, false)?;
        Ok((plan, applied))
    }
}
