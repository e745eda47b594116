//! Plans: what a command would do to the workspace, as one value for the preview and the run.

mod adopt;
mod databases;
mod draft;
mod restore;
mod reversal;
mod rewind;
mod selection;
mod skipped;
mod take_back;
mod undo;

use std::{collections::HashSet, sync::Arc, time::Instant};

use backturn_sys::dir::Dir;
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        error::{Doing, Error, ErrorKind, Result},
        path::RelPath,
    },
    diff::{self, ChangeKind, FileChange, LostPath},
    history::{Author, Effect, Event, Exceptions, History, Switch},
    snapshot::{Difference, Inventory, LeftOut, Node, Reason},
    store::{Batch, Lease, Objects},
    upkeep,
    workspace::{Reach, Workspace},
};

pub(crate) use databases::Database;
pub(crate) use draft::Draft;
pub use rewind::{Cut, Files, Forked, RewindPoint};
pub use skipped::Skipped;
pub use take_back::{Conflict, ConflictKind};
pub use undo::UndoOptions;

/// In a larger plan, lines are not counted.
const MOST_COUNTED: usize = 200;

/// Changes to the workspace that have not been made yet. [`Workspace::apply`] makes them.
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
    /// What will change, from the workspace as it is.
    pub changes: Vec<FileChange>,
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
    pub(crate) exceptions: Exceptions,
    /// The databases that its actions and conflicts belong to.
    pub(crate) databases: Vec<Database>,
    /// It may have a conversation's half, so it can go ahead even if no file goes back.
    is_rewind: bool,
    /// For an undo, the count that takes back one more turn, if there is one.
    count_to_go_further: Option<usize>,
    pub(crate) switch: Option<Switch>,
    pub(crate) actions: Vec<Action>,
    pub(crate) effect: Effect,
    pub(crate) session: String,
    /// What to record together with the operation.
    pub(crate) afterwards: Vec<(String, Event)>,
    /// A blob that those events refer to.
    pub(crate) blob: Option<Vec<u8>>,
    /// A file outside the workspace, and the name that it gets once all else is in place.
    pub(crate) staged: Option<(RelPath, RelPath)>,
    pub(crate) reach: Reach,
    pub(crate) made: Instant,
    /// Keeps what the plan needs from being pruned while it waits for an answer.
    _lease: Option<Arc<Lease>>,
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
    fn new(summary: String, effect: Effect) -> Self {
        Self {
            summary,
            changes: Vec::new(),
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
            count_to_go_further: None,
            actions: Vec::new(),
            effect,
            session: String::new(),
            afterwards: Vec::new(),
            switch: None,
            blob: None,
            staged: None,
            reach: Reach::default(),
            made: Instant::now(),
            _lease: None,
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
        let planned: HashSet<&RelPath> = self.actions.iter().map(|action| &action.path).collect();
        self.changes.retain(|other| planned.contains(&other.path));
    }

    /// Why there is no use in applying it, even by force: something should go back, and nothing can.
    #[doc(hidden)]
    pub fn refusal(&self) -> Option<Error> {
        if !self.actions.is_empty() || !self.conflicts.is_empty() || self.is_rewind {
            return None;
        }
        let has_losses = match self.effect {
            Effect::Probe {} => return None,
            // Programs overwrite their own data all the time, which is no news to a restore.
            Effect::Restore { .. } => self.lost.iter().any(|lost| lost.kind == ChangeKind::Deleted),
            _ => !self.lost.is_empty(),
        };
        let (cause, mut hint) = if has_losses {
            (
                LostPath::summarize(&self.lost),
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
        if let Some(count) = self.count_to_go_further {
            hint +=
                &format!(" To go further back, `backturn undo {count}` includes the turn before.");
        }
        let message = format!("the {} can take back nothing ({cause})", self.summary);
        Some(Error::new(ErrorKind::Refused, message).with_hint(hint))
    }

    /// The turns that it takes back, each as `SESSION/TURN`.
    #[doc(hidden)]
    pub fn turns(&self) -> Vec<String> {
        let Effect::TakeBack { spans, .. } = &self.effect else { return Vec::new() };
        spans.iter().map(|span| format!("{}/{}", span.session, span.turn)).collect()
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
        self.actions.is_empty()
            && self.afterwards.is_empty()
            && self.refusal().is_none()
            && (!moves_on || is_all_unticked)
    }
}

/// Whether `action` would leave no folder where `path` needs one.
fn removes_folder_of(action: &Action, path: &RelPath) -> bool {
    path.is_within(&action.path) && action.after.is_none_or(|node| node.folder().is_none())
}

/// What a planner works with. The history ends with the workspace as it is now.
pub(crate) struct Planner<'a> {
    pub workspace: &'a Workspace,
    pub history: &'a History,
    pub objects: &'a Objects,
    /// For content that only exists in the plan.
    pub batch: &'a Batch<'a>,
    pub session: &'a str,
    pub now: usize,
    /// The data that a checkpoint would leave out now, before any was captured for the plan.
    pub uncaptured: &'a Inventory,
    pub draft: Draft<'a>,
}

impl Workspace {
    /// Scans, and lets `planner` draft its changes. If it must first see files that the scan left
    /// out, those are captured and it is asked again.
    pub(crate) fn plan(
        &self,
        mut planner: impl FnMut(&mut Planner<'_>) -> Result<Plan>,
    ) -> Result<Plan> {
        self.verify_borrowed_blobs()?;
        let mut writer = self.writer()?;
        let mut history = self.locked_history(&mut writer)?;
        let session = self.session_in(&history.ledger)?;
        let objects = &writer.store.objects;
        let mut reach = Reach::usual(&writer);
        let uncaptured = self.add_now(&writer, &mut history, &reach)?.inventory;
        loop {
            let (now, batch) = (history.records.len() - 1, writer.store.batch());
            let draft = Draft::new(objects, history.snapshot(now), &reach.pins);
            let mut context = Planner {
                workspace: self,
                history: &history,
                objects,
                batch: &batch,
                session: &session,
                now,
                uncaptured: &uncaptured,
                draft,
            };
            let outcome = planner(&mut context);
            let mut draft = context.draft;
            let wanted = std::mem::take(&mut draft.wanted);
            if wanted.is_empty() {
                let mut plan = outcome?;
                (plan.actions, plan.left) = draft.finish()?;
                batch.finish()?;
                plan.changes = present(objects, &plan.actions)?;
                plan.warnings.extend(upkeep::unverifiable_warning(writer.store, &plan.actions));
                plan.databases.retain(|database| {
                    let paths = plan.actions.iter().map(|action| &action.path);
                    paths
                        .chain(plan.conflicts.iter().map(|conflict| &conflict.path))
                        .any(|path| database.contains(path))
                });
                plan.skip_files_in_use(&Dir::open(self.root()).doing("open", self.root())?);
                return Ok(Plan {
                    session: if plan.session.is_empty() { session } else { plan.session.clone() },
                    reach: Reach { pins: reach.pins, ..Reach::default() },
                    made: Instant::now(),
                    _lease: upkeep::lease(writer.store, history.snapshot(now), &plan.actions)
                        .map(Arc::new),
                    ..plan
                });
            }
            reach = reach.focused_on_pins(&wanted);
            self.add_now(&writer, &mut history, &reach)?;
        }
    }
}

impl Planner<'_> {
    /// A file that the plan deletes may be the only copy of an uncaptured one, under a new name.
    fn warn_of_possible_rename<'p>(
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
    fn warn_of_moves(&self, plan: &mut Plan, at: usize) {
        let (Some(then), Some(now)) =
            (self.history.checkpoint(at), self.history.checkpoint(self.now))
        else {
            return;
        };
        if then.folder != now.folder {
            plan.warnings.push(format!(
                "{} was made anew since then, and may hold a different project",
                self.workspace.root().display()
            ));
        }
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
            on_the_way: false,
        };
        FileChange::split(difference, Author::Backturn)
    });
    let is_implied = |change: &FileChange| {
        change.is_folder() && change.mode_change().is_none() && parents.contains(&change.path)
    };
    let mut changes =
        diff::present(objects, changes.filter(|change| !is_implied(change)).collect())?;
    if changes.len() <= MOST_COUNTED {
        diff::count_lines(objects, &mut changes)?;
    }
    Ok(changes)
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
