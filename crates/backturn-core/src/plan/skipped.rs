//! Paths that a plan leaves as they are although a checkpoint holds what they should go back to.

use std::collections::HashSet;

use backturn_sys::open_files::{Access, Holder, UNNAMED_HOLDER};

use super::{ConflictKind, Plan, SavedObstacle};
use crate::{
    base::{id::Id, path::RelPath},
    snapshot::{Node, Reason},
};

/// A path that should go back, and cannot for now. The rest of its plan goes ahead.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Skipped {
    /// The file, or a database with its side files.
    pub path: RelPath,
    cause: Cause,
}

#[derive(Debug, Clone)]
pub(super) enum Cause {
    /// These programs have it open. There are none if the program is hidden.
    InUse(Vec<Holder>),
    /// It is ignored data that a program keeps writing.
    BeingWritten,
    /// It is ignored data that has changed since. This checkpoint has the earlier version.
    DataChanged {
        checkpoint: Id,
    },
    /// What is there now cannot be stored first.
    NotStorable(Reason),
    /// Checkpoints stopped holding it, so someone else may have changed it since.
    NotComparable(Reason),
    /// It was saved by hard links, and cannot move between the store and the workspace.
    Saved(SavedObstacle),
    /// Something else is where its folder must be.
    InTheWay(RelPath),
    /// It was deleted after this checkpoint, and something else has its path now.
    Replaced {
        checkpoint: Id,
    },
    /// It lies outside the workspace, in this folder that the user may not write in.
    ReadOnlyFolder(RelPath),
    Disk(DiskObstacle),
}

/// What keeps a disk from changing one path.
#[derive(Debug, Clone)]
pub(crate) enum DiskObstacle {
    /// Something is mounted there, as `docker run -v` does with a single file.
    MountPoint,
    /// The system has no such names.
    ImpossibleName,
    /// This other spelling of its name is taken, and stays.
    Twin(RelPath),
}

impl Skipped {
    /// A stable name for the cause, as used in JSON output.
    pub fn reason(&self) -> &'static str {
        match self.cause {
            Cause::InUse(_) | Cause::BeingWritten => "in-use",
            Cause::DataChanged { .. } => "changed-since",
            Cause::NotStorable(_) => "not-storable",
            Cause::NotComparable(_) => "not-comparable",
            Cause::Disk(DiskObstacle::MountPoint) => "mount-point",
            Cause::Disk(DiskObstacle::ImpossibleName) => "impossible-name",
            Cause::Disk(DiskObstacle::Twin(_)) => "in-the-way",
            Cause::Replaced { .. } => "replaced",
            Cause::ReadOnlyFolder(_) => "read-only-folder",
            Cause::InTheWay(_) | Cause::Saved(SavedObstacle::Occupied) => "in-the-way",
            Cause::Saved(SavedObstacle::NeedsGit) => "needs-git",
            Cause::Saved(SavedObstacle::Changed) => "changed",
        }
    }

    /// The cause and the next step, for people.
    pub fn describe(&self) -> String {
        match &self.cause {
            Cause::InUse(holders) if holders.is_empty() => {
                format!("in use by {UNNAMED_HOLDER}; stop it, then try again")
            }
            Cause::InUse(holders) => {
                let names = holders
                    .iter()
                    .map(|holder| format!("{} (process {})", holder.name, holder.pid));
                format!(
                    "in use by {}; stop it, then try again",
                    crate::base::text::name_some(&names.collect::<Vec<_>>())
                )
            }
            Cause::BeingWritten => {
                "a program keeps writing it; stop that, then try again".to_owned()
            }
            Cause::DataChanged { checkpoint } => format!(
                "ignored data that has changed since; `backturn restore {checkpoint:.10} PATH` \
                 brings back the earlier version"
            ),
            Cause::NotStorable(reason) => format!(
                "what is there now cannot be stored first ({}); move it away, then try again",
                reason.describe()
            ),
            Cause::NotComparable(reason) => format!(
                "may have changed since ({}); `backturn restore` brings back the version in a checkpoint",
                reason.describe()
            ),
            Cause::Replaced { checkpoint } => format!(
                "something else is there now; `backturn restore {checkpoint:.10} PATH` stores that, \
                 and brings back the deleted version"
            ),
            Cause::Disk(DiskObstacle::MountPoint) => "it is a mount point, which cannot be \
                replaced; unmount it and try again, or copy from `backturn show POINT PATH`"
                .to_owned(),
            Cause::Disk(DiskObstacle::ImpossibleName) => {
                "no file can have that name here; `backturn show POINT PATH` prints it".to_owned()
            }
            Cause::Disk(DiskObstacle::Twin(twin)) => format!(
                "this disk takes {twin} for the same name; rename that or move it away, then try again"
            ),
            Cause::ReadOnlyFolder(folder) => {
                format!("{folder} is not writable; change that, then try again")
            }
            Cause::InTheWay(blocker) if *blocker == self.path => {
                "something else is in its place; move that away, then try again".to_owned()
            }
            Cause::Saved(SavedObstacle::Occupied) => {
                "the deleted version is saved, but something else is in its place; \
                 move that away, then try again"
                    .to_owned()
            }
            Cause::Saved(SavedObstacle::NeedsGit) => {
                "it is saved, but is git's own data; run the command again with --git".to_owned()
            }
            Cause::Saved(SavedObstacle::Changed) => {
                "it has changed since it came back, and no checkpoint holds it".to_owned()
            }
            Cause::InTheWay(blocker) => {
                format!("{blocker} is in its way; move that, then try again")
            }
        }
    }
}

impl Plan {
    /// Takes back the notes that git's own data stays, since the user has now asked for it.
    pub(super) fn unskip_saved_git_data(&mut self) {
        let needs_git =
            |skipped: &mut Skipped| matches!(skipped.cause, Cause::Saved(SavedObstacle::NeedsGit));
        for skipped in self.skipped.extract_if(.., needs_git) {
            self.exceptions.postponed.retain(|path| *path != skipped.path);
        }
    }

    /// Notes that `paths`, for which the plan has no actions, stay. The first names them all.
    pub(super) fn skip(&mut self, paths: &[RelPath], cause: Cause) {
        let exceptions = match cause {
            Cause::NotComparable(_)
            | Cause::DataChanged { .. }
            | Cause::Saved(SavedObstacle::Changed) => &mut self.exceptions.declined,
            _ => &mut self.exceptions.postponed,
        };
        exceptions.extend_from_slice(paths);
        self.skipped.extend(paths.first().map(|path| Skipped { path: path.clone(), cause }));
    }

    /// Takes out of the plan the action at `path`, and whatever only makes sense with it.
    pub(crate) fn skip_for_disk(&mut self, path: RelPath, obstacle: DiskObstacle) {
        let is_affected = |other: &RelPath| other.is_within(&path);
        // The file that would have taken one of these names keeps its own.
        let returning: HashSet<RelPath> = (self.actions.iter())
            .filter(|action| action.before.is_none() && is_affected(&action.path))
            .map(|action| action.path.folded())
            .collect();
        let mut staying: Vec<RelPath> = (self.actions.iter())
            .filter(|action| action.after.is_none() && returning.contains(&action.path.folded()))
            .map(|action| action.path.clone())
            .collect();
        for change in &self.changes {
            if is_affected(&change.path) || *change.source() == path {
                staying.extend([change.path.clone(), change.source().clone()]);
            }
        }
        self.postpone(&staying.iter().chain([&path]).collect::<Vec<_>>());
        self.skipped.push(Skipped { path, cause: Cause::Disk(obstacle) });
    }

    /// Takes out of the plan a file of ignored data that a program keeps writing.
    pub(crate) fn skip_busy_data(&mut self, path: RelPath) {
        // It may have gone already, with another file of its database.
        if self.actions.iter().any(|action| action.path == path) {
            self.postpone(&[&path]);
            self.skipped.push(Skipped { path, cause: Cause::BeingWritten });
        }
    }

    /// Takes out of the plan each file that a program has open for writing, and each database that
    /// one has open at all. Replacing it would send that program's later writes to a deleted file.
    ///
    /// `holders` says which programs have a path open in that way, if any has.
    pub(crate) fn skip_files_in_use(
        &mut self,
        holders: impl Fn(&RelPath, Access) -> Option<Vec<Holder>>,
    ) {
        let mut in_use: Vec<(RelPath, Vec<Holder>)> = Vec::new();
        for database in &self.databases {
            let found = database.files().find_map(|path| holders(path, Access::ReadOrWrite));
            in_use.extend(found.map(|found| (database.path.clone(), found)));
        }
        let replaced =
            self.actions.iter().filter(|action| matches!(action.before, Some(Node::File { .. })));
        let conflicting =
            self.conflicts.iter().filter(|conflict| conflict.kind != ConflictKind::Occupied);
        let mut seen = HashSet::new();
        for path in
            replaced.map(|action| &action.path).chain(conflicting.map(|conflict| &conflict.path))
        {
            if seen.insert(path) && !self.databases.iter().any(|database| database.contains(path)) {
                in_use.extend(holders(path, Access::Write).map(|found| (path.clone(), found)));
            }
        }

        for (path, holders) in in_use {
            // A renamed file keeps its name, so its old name does not come back either.
            let change = self.changes.iter().find(|change| *change.source() == path).cloned();
            match change {
                Some(change) => self.leave_out(&change),
                None => self.postpone(&[&path]),
            }
            self.conflicts.retain(|conflict| conflict.path != path);
            self.skipped.push(Skipped { path, cause: Cause::InUse(holders) });
        }
        self.blocked &= !self.conflicts.is_empty();
    }
}
