//! Plans: what a command would do to the workspace, as one value for the preview and the run.

mod adoption;
mod data;
mod data_harm;
mod data_restore;
mod databases;
mod draft;
mod following;
mod git;
mod hunks;
mod moves;
mod outside;
mod planner;
mod recover;
mod recover_outside;
mod removals;
mod restore;
mod reversal;
mod rewind;
mod saved;
mod selection;
mod skipped;
mod take_back;
#[cfg(test)]
mod tests;
mod undo;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Instant,
};

use serde::{Deserialize, Serialize};

use crate::{
    base::path_tree::PathTree,
    base::{
        error::{Error, ErrorKind},
        path::RelPath,
        text::name_some,
    },
    diff::{ChangeKind, FileChange, LostPath, summarize_losses},
    history::{Author, Effect, Event, Exceptions, Switch},
    snapshot::{LeftOut, Node},
    store::Lease,
};

pub(crate) use adoption::ForkChanges;
pub(crate) use databases::Database;
pub(crate) use draft::Draft;
pub(crate) use git::GitMove;
pub use git::GitPlan;
pub use hunks::{PlannedHunk, lines_overlap};
pub(crate) use outside::{Obstacle, OutsideState, Present};
pub(crate) use planner::{Inputs, Outcome, Planner};
pub(crate) use removals::{Removal, Removals};
pub use rewind::Files;
pub(crate) use saved::{SavedObstacle, Transfer, Transfers};
pub(crate) use skipped::DiskObstacle;
pub use skipped::Skipped;
pub use take_back::{Conflict, ConflictKind};
pub(crate) use undo::Remainders;
pub use undo::UndoOptions;

/// Changes to the workspace that have not been made yet. [`Workspace::apply`](crate::Workspace::apply) makes them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan {
    /// What it is, such as `undo of turn 3`.
    pub summary: String,
    /// What was destroyed and cannot be brought back, since no checkpoint holds it.
    pub lost: Vec<LostPath>,
    /// The dependencies, build output, caches and logs that were removed and stay so. Their tools
    /// can make them again.
    pub regenerable: Vec<RelPath>,
    /// What should go back and stays as it is, such as a database that a server has open.
    pub skipped: Vec<Skipped>,
    /// What will change, from the workspace as it is. The files
    /// [outside the workspace](RelPath::is_outside) come last.
    pub changes: Vec<FileChange>,
    /// What has changed in the project's git, and can go back too.
    pub git: Option<GitPlan>,
    /// The later changes that an undo keeps.
    pub kept: Vec<Kept>,
    /// Changes that may or may not be the agent's, and stay.
    pub unclear: Vec<RelPath>,
    /// Where the plan meets someone else's changes.
    pub conflicts: Vec<Conflict>,
    /// There are conflicts, and no choice was made about them, so the plan cannot be applied.
    pub blocked: bool,
    /// Paths that stay as they are because a checkpoint left them out.
    pub left: Vec<LeftOut>,
    /// What else the user should know first.
    pub warnings: Vec<String>,
    /// The folder may hold another project or another branch now, so the plan is only applied if
    /// forced.
    pub doubtful: bool,
    /// Why it is doubtful.
    pub(crate) doubt: Option<Error>,
    /// The warnings, and the cause of a doubt, that are only true if `HEAD` does not go back.
    if_head_stays: Vec<String>,
    pub(crate) exceptions: Exceptions,
    /// The databases that its actions and conflicts belong to.
    pub(crate) databases: Vec<Database>,
    /// It may have a conversation's half, so it can go ahead even if no file goes back.
    pub(crate) is_rewind: bool,
    /// How many files of ignored data the changes added, which stay.
    new_data_files: usize,
    /// It only tries again what an earlier undo had to skip.
    is_retry: bool,
    /// For an undo, the count that takes back one more turn, if there is one.
    count_to_go_further: Option<usize>,
    pub(crate) switch: Option<Switch>,
    pub(crate) actions: Vec<Action>,
    /// The data that was saved by hard links, and that it moves.
    pub(crate) transfers: Transfers,
    pub(crate) effect: Effect,
    pub(crate) session: String,
    /// What to record together with the operation.
    pub(crate) afterwards: Vec<(String, Event)>,
    /// A blob that those events refer to.
    pub(crate) blob: Option<Vec<u8>>,
    /// A file outside the workspace, and the name that it gets once all else is in place.
    pub(crate) staged: Option<(RelPath, RelPath)>,
    /// The paths that the plan's scan captured despite the rules.
    pub(crate) pins: PathTree,
    /// The paths in the workspace on whose present state it depends.
    pub(crate) consulted: BTreeSet<RelPath>,
    pub(crate) made: Instant,
    /// Keeps what the plan needs from being pruned while it waits for an answer.
    pub(crate) leases: Vec<Arc<Lease>>,
}

/// A later change that stays.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Kept {
    /// Where.
    pub path: RelPath,
    /// Who made it. This is empty for changes made hundreds of checkpoints ago.
    pub by: Vec<Author>,
}

/// One path's change. Folders come without their content, and neither side was left out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Action {
    pub path: RelPath,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

impl Plan {
    pub(crate) fn new(summary: String, effect: Effect) -> Self {
        Self {
            summary,
            changes: Vec::new(),
            git: None,
            if_head_stays: Vec::new(),
            kept: Vec::new(),
            unclear: Vec::new(),
            conflicts: Vec::new(),
            blocked: false,
            left: Vec::new(),
            warnings: Vec::new(),
            lost: Vec::new(),
            regenerable: Vec::new(),
            skipped: Vec::new(),
            doubtful: false,
            doubt: None,
            exceptions: Exceptions::default(),
            databases: Vec::new(),
            is_rewind: false,
            new_data_files: 0,
            is_retry: false,
            count_to_go_further: None,
            actions: Vec::new(),
            transfers: Transfers::default(),
            effect,
            session: String::new(),
            afterwards: Vec::new(),
            switch: None,
            blob: None,
            staged: None,
            pins: PathTree::default(),
            consulted: BTreeSet::new(),
            made: Instant::now(),
            leases: Vec::new(),
        }
    }

    fn doubt(&mut self, cause: Error) {
        self.doubtful = true;
        self.doubt = Some(cause);
    }

    /// Takes `change` out of the plan, with whatever cannot happen without it, such as the other
    /// files of a database. The next undo offers it again.
    pub fn leave_out(&mut self, change: &FileChange) {
        self.postpone(&[&change.path, change.source()]);
    }

    fn postpone(&mut self, paths: &[&RelPath]) {
        let mut paths: Vec<RelPath> = paths.iter().map(|&path| path.clone()).collect();
        let databases = self
            .databases
            .extract_if(.., |database| paths.iter().any(|path| database.contains(path)));
        for database in databases.collect::<Vec<_>>() {
            self.actions.retain(|action| !database.contains(&action.path));
            self.actions.retain(|action| !removes_folder_of(action, &database.path));
            paths.extend(database.roots());
        }
        for path in &paths {
            self.transfers.postpone(path);
            let own = self.actions.iter().find(|action| action.path == *path);
            let exists = own.is_some_and(|own| own.before.is_some());
            let blocks =
                own.is_some_and(|own| own.before.is_none_or(|node| node.folder().is_none()));
            // A file that stays needs its folders, and leaves no room for a folder of its name.
            self.actions.retain(|action| {
                let needs_room = action.path == *path || (blocks && action.path.is_within(path));
                !(needs_room || (exists && removes_folder_of(action, path)))
            });
        }
        paths.dedup();
        self.exceptions.postponed.extend(paths);
        let mut planned: HashSet<&RelPath> =
            self.actions.iter().map(|action| &action.path).collect();
        planned.extend(self.transfers.moving().map(|item| &item.entry.path));
        self.changes.retain(|other| planned.contains(&other.path));
    }

    /// Whether it changes anything in the workspace.
    pub(crate) fn changes_files(&self) -> bool {
        !self.actions.is_empty() || !self.transfers.is_empty()
    }

    /// Why there is no use in applying it, even by force: something should go back, and nothing can.
    pub(crate) fn why_futile(&self) -> Option<Error> {
        if self.changes_files() || !self.conflicts.is_empty() || self.is_rewind {
            return None;
        }
        if self.changes_git() {
            return None;
        }
        if let Some(refusal) = self.refusal_without_git() {
            return Some(refusal);
        }
        let has_losses = match self.effect {
            Effect::BisectMove {} => return None,
            // Programs overwrite their own data all the time, which is no news to a restore.
            Effect::Restore { .. } => self.lost.iter().any(|lost| lost.kind == ChangeKind::Deleted),
            _ => !self.lost.is_empty(),
        };
        let (cause, hint) = if has_losses {
            (
                summarize_losses(&self.lost),
                "`backturn status` lists what is not protected.".to_owned(),
            )
        } else if let Some(skipped) = self.skipped.first() {
            (
                format!("{} stays as it is", skipped.path),
                format!("{}: {}.", skipped.path, skipped.describe()),
            )
        } else {
            return None;
        };
        Some(self.refuse(format!("can take back nothing ({cause})"), hint))
    }

    /// For an undo or a revert of turns that only dropped something from git.
    fn refusal_without_git(&self) -> Option<Error> {
        let git = self.git.as_ref().filter(|_| matches!(self.effect, Effect::TakeBack { .. }))?;
        let losses: Vec<&str> =
            self.standing_git_losses().iter().map(|loss| &*loss.words).collect();
        let cause = format!("can take back nothing without --git ({})", name_some(&losses));
        (!losses.is_empty())
            .then(|| self.refuse(cause, format!("`{}` takes that back.", git.command)))
    }

    fn refuse(&self, cause: String, mut hint: String) -> Error {
        if let Some(count) = self.count_to_go_further {
            hint +=
                &format!(" To go further back, `backturn undo {count}` includes the turn before.");
        }
        Error::new(ErrorKind::Refused, format!("the {} {cause}", self.summary)).with_hint(hint)
    }

    /// Whether it only tries again what an earlier undo skipped, and still can do none of that.
    pub(crate) fn is_futile_retry(&self) -> bool {
        self.is_retry
            && !self.changes_git()
            && !self.changes_files()
            && self.conflicts.is_empty()
            && !self.skipped.is_empty()
    }

    /// The session in which the conversation goes on, if the plan moves to another.
    pub fn continues_in(&self) -> Option<&str> {
        self.switch.as_ref().map(|switch| switch.to.as_str())
    }

    /// Whether applying it would neither change a file nor be recorded. An undo whose changes are
    /// gone already is still recorded, so that the next one goes further back.
    pub fn is_empty(&self) -> bool {
        let moves_on = match &self.effect {
            Effect::TakeBack { spans, adoptions, only, .. } => {
                only.is_empty()
                    && (spans.iter().any(|span| span.step.is_none()) || !adoptions.is_empty())
            }
            Effect::Redo { .. } => true,
            _ => false,
        };
        let is_all_unticked = self.skipped.is_empty() && !self.exceptions.postponed.is_empty();
        !self.changes_files()
            && self.git_move().is_none()
            && self.afterwards.is_empty()
            && self.why_futile().is_none()
            && (!moves_on || is_all_unticked)
    }
}

/// Whether `action` would leave no folder where `path` needs one.
fn removes_folder_of(action: &Action, path: &RelPath) -> bool {
    path.is_within(&action.path) && action.after.is_none_or(|node| node.folder().is_none())
}

fn in_the_way(path: &RelPath, why: &str) -> Error {
    Error::new(
        ErrorKind::Refused,
        format!("{path} is in the way, and cannot be stored first: {why}"),
    )
    .with_hint(
        "Move it or make it readable, or name the other paths to bring back. Nothing was changed.",
    )
}
