//! Computing a plan from values. Nothing here looks at the workspace's folder.

use std::{collections::HashSet, path::Path};

use super::{Action, Database, Draft, OutsideState, Plan};
use crate::{
    base::{
        error::Result,
        path::RelPath,
        path_tree::{PathTree, Pin},
    },
    diff::{self, ChangeKind, FileChange},
    history::{Author, History, Position},
    snapshot::{Difference, Inventory, Reason},
    store::{Batch, Objects},
};

/// In a larger plan, lines are not counted.
const MOST_COUNTED: usize = 200;

/// All that a plan is computed from.
pub(crate) struct Inputs<'a> {
    /// It ends with the workspace as it is now.
    pub history: &'a History,
    pub objects: &'a Objects,
    pub session: &'a str,
    /// The workspace's folder, for messages.
    pub root: &'a Path,
    /// The paths that the last scan captured despite the rules.
    pub pins: &'a PathTree,
    /// The data that a checkpoint would leave out now.
    pub uncaptured: &'a Inventory,
    /// The paths outside the workspace that were asked for.
    pub outside: &'a OutsideState,
    /// Whether a program has this file open for writing.
    pub is_in_use: &'a dyn Fn(&RelPath) -> bool,
}

pub(crate) enum Outcome {
    Planned(Box<Plan>),
    /// The plan depends on these paths, which the scan left out or which lie outside the workspace.
    MustCapture(Vec<(RelPath, Pin)>),
}

/// What a planner works with. The history ends with the workspace as it is now.
pub(crate) struct Planner<'a> {
    pub root: &'a Path,
    pub history: &'a History,
    pub objects: &'a Objects,
    /// For content that only exists in the plan.
    pub batch: &'a Batch<'a>,
    pub session: &'a str,
    pub now: Position,
    /// The data that a checkpoint would leave out now, before any was captured for the plan.
    pub uncaptured: &'a Inventory,
    pub is_in_use: &'a dyn Fn(&RelPath) -> bool,
    /// A restore does not touch ignored data, except for the files that edit tools have named.
    pub leaves_data_alone: bool,
    pub draft: Draft<'a>,
}

impl Planner<'_> {
    /// Lets `decide` draft its changes, and completes its plan. Content that exists only in the
    /// plan is stored through `batch`.
    pub(crate) fn run(
        inputs: Inputs<'_>,
        batch: Batch<'_>,
        decide: impl FnOnce(&mut Planner<'_>) -> Result<Plan>,
    ) -> Result<Outcome> {
        let Inputs { history, objects, session, root, pins, uncaptured, outside, is_in_use } =
            inputs;
        let now = history.last_position();
        let draft = Draft::new(objects, history.snapshot(now), pins, outside);
        let mut planner = Planner {
            root,
            history,
            objects,
            batch: &batch,
            session,
            now,
            uncaptured,
            is_in_use,
            leaves_data_alone: false,
            draft,
        };
        let decided = decide(&mut planner);
        let mut draft = planner.draft;
        let wanted = std::mem::take(&mut draft.wanted);
        // Even a failure may only be for lack of those files.
        if !wanted.is_empty() {
            return Ok(Outcome::MustCapture(wanted));
        }

        let mut plan = decided?;
        (plan.actions, plan.left) = draft.finish()?;
        plan.consulted = draft.consulted;
        plan.consulted.extend(plan.databases.iter().flat_map(Database::files).cloned());
        batch.finish()?;
        plan.changes = present(objects, &plan.actions)?;
        plan.databases.retain(|database| {
            plan.actions.iter().any(|action| database.contains(&action.path))
                || plan.conflicts.iter().any(|conflict| database.contains(&conflict.path))
        });
        if plan.session.is_empty() {
            session.clone_into(&mut plan.session);
        }
        plan.pins = pins.clone();
        Ok(Outcome::Planned(Box::new(plan)))
    }

    /// A file that the plan deletes may be the only copy of an uncaptured one, under a new name.
    pub(super) fn warn_of_possible_rename<'p>(
        &mut self,
        mut removed: impl Iterator<Item = &'p RelPath>,
        who_removed: &str,
        plan: &mut Plan,
    ) -> Result<()> {
        let deleted = plan
            .lost
            .iter()
            .find(|lost| lost.kind == ChangeKind::Deleted && lost.reason != Reason::Repository);
        let path = deleted.map(|lost| lost.path.clone()).or_else(|| removed.next().cloned());
        if let Some(path) = path
            && self.draft.deletes_a_file()?
        {
            plan.warnings.push(format!(
                "{who_removed} {path}, which no checkpoint holds. If it only has a new name, \
                 this deletes it, and `backturn redo` brings it back"
            ));
        }
        Ok(())
    }

    /// Warns if `HEAD` has moved since the checkpoint at `at`, or the folder is another one.
    pub(super) fn warn_of_moves(&self, plan: &mut Plan, at: Position) {
        let (Some(then), Some(now)) =
            (self.history.checkpoint(at), self.history.checkpoint(self.now))
        else {
            return;
        };
        if then.folder != now.folder {
            plan.warnings.push(format!(
                "{} was made anew since then, and may hold a different project",
                self.root.display()
            ));
        }
        let known = plan.warnings.len();
        match (&then.head, &now.head) {
            (Some(old), Some(new))
                if old.repository != new.repository
                    && then.folder == now.folder
                    && !old.same_place(new) =>
            {
                plan.warnings.push(format!("its git repository was made anew since then ({old} -> {new}), and may be a different project's"));
            }
            (Some(old), Some(new)) if !old.same_place(new) => {
                plan.warnings.push(format!(
                    "HEAD has moved since then ({old} -> {new}), and stays where it is"
                ));
            }
            _ => {}
        }
        plan.if_head_stays.extend_from_slice(&plan.warnings[known..]);
    }
}

fn present(objects: &Objects, actions: &[Action]) -> Result<Vec<FileChange>> {
    let parents: HashSet<RelPath> = actions.iter().map(|action| action.path.parent()).collect();
    let changes = actions.iter().flat_map(|Action { path, before, after }| {
        let difference = Difference {
            path: path.clone(),
            old: *before,
            new: *after,
            ignored: false,
            data: false,
            on_the_way: false,
        };
        FileChange::split(difference, Author::Backturn)
    });
    let is_implied = |change: &FileChange| {
        change.is_folder() && change.mode_change().is_none() && parents.contains(&change.path)
    };
    let (mut outside, inside): (Vec<_>, Vec<_>) =
        changes.filter(|change| !is_implied(change)).partition(|change| change.path.is_outside());
    let mut changes = diff::present(objects, inside)?;
    for change in &mut outside {
        change.ignored = true;
    }
    changes.append(&mut outside);
    if changes.len() <= MOST_COUNTED {
        diff::count_lines(objects, &mut changes)?;
    }
    Ok(changes)
}
