//! Bringing the workspace to one side of a plan that failed or was killed half way.
//!
//! After a crash anything may have happened: `git clean` may have removed the temporary files, and
//! the user may have mended the tree by hand. So every decision rests on the content that is on
//! disk now, missing content comes from the store, and a path that someone else has changed stays
//! as it is. Recovery can itself be interrupted and repeated.

use std::{collections::HashSet, io};

use backturn_sys::{
    self as sys,
    open_files::{Access, OpenFiles},
    stamp::FileKind,
};

use super::{
    files::{Files, Hashed},
    journal::Fingerprint,
    moves::{Move, Mover, folder_mode, is_file},
};
use crate::{
    base::{
        error::{Doing, Result},
        path::RelPath,
    },
    plan::{Action, Database},
    scan::{StandIn, StandIns},
    snapshot::Node,
};

/// The side of the plan to bring the workspace to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Before,
    After,
}

impl Goal {
    pub(super) fn side(self) -> fn(&Action) -> Option<Node> {
        match self {
            Self::Before => |action| action.before,
            Self::After => |action| action.after,
        }
    }

    fn opposite(self) -> Self {
        match self {
            Self::Before => Self::After,
            Self::After => Self::Before,
        }
    }
}

/// What is at a path now.
#[derive(Debug, Clone, Copy)]
enum Found {
    Nothing,
    Folder,
    /// With the stand-in that it may be, for each side of the plan.
    File(Hashed, [Option<StandIn>; 2]),
    /// Something that cannot be read as a file.
    Other,
}

/// Reads the paths of one plan.
struct Reader<'a> {
    mover: &'a Mover<'a>,
    stand_ins: StandIns,
    /// The folded form of each path that the plan has in two spellings.
    twins: HashSet<RelPath>,
}

impl<'a> Reader<'a> {
    fn new(mover: &'a Mover<'a>) -> Self {
        let mut seen = HashSet::new();
        let folded = mover.journal.actions.iter().map(|action| action.path.folded());
        let twins = folded.filter(|path| !seen.insert(path.clone())).collect();
        Self { mover, stand_ins: StandIns::load(mover.store), twins }
    }

    /// What is at `path`, which is that of `each` or one of its temporary names.
    fn read(&self, files: &mut Files<'_>, each: &Move<'_>, path: &RelPath) -> Result<Found> {
        // A disk that folds case shows the same file under both of its names.
        if self.twins.contains(&path.folded()) && path.as_on_disk(self.mover.repo.root()) != *path {
            return Ok(Found::Nothing);
        }
        let stand_ins =
            [self.stand_ins.get(&each.action.path), self.mover.journal.stand_in_for(each.index)];
        Ok(match files.stat(path) {
            None => Found::Nothing,
            Some(stamp) if stamp.kind() == FileKind::Dir => Found::Folder,
            Some(_) => {
                files.hash(path, None)?.map_or(Found::Other, |it| Found::File(it, stand_ins))
            }
        })
    }
}

impl Found {
    fn is(&self, node: Option<Node>) -> bool {
        match self {
            Self::Nothing => node.is_none(),
            Self::Folder => folder_mode(node).is_some(),
            Self::File(found, stand_ins) => stand_ins.iter().any(|stand_in| {
                Some(stand_in.map_or(found.node(), |it| it.applied_to(found.node()))) == node
            }),
            Self::Other => false,
        }
    }

    fn exists(&self) -> bool {
        !matches!(self, Self::Nothing)
    }
}

/// What recovery finds of one move.
struct MoveState<'a> {
    each: &'a Move<'a>,
    at_path: Found,
    /// The temporary names that exist, each with what it holds.
    temporaries: Vec<(RelPath, Found)>,
    /// The file at the path is the very one that backturn wrote, unchanged.
    is_ours: bool,
}

impl MoveState<'_> {
    /// Whether the move surely never began. With `temporaries_are_intact`, no one can have removed
    /// the old file from its temporary name.
    fn is_untouched(&self, temporaries_are_intact: bool) -> bool {
        let Action { before, after, .. } = *self.each.action;
        match &self.temporaries[..] {
            [(_, staged)] => is_file(after) && staged.is(after) && folder_mode(before).is_none(),
            [] => is_file(before) && !is_file(after) && temporaries_are_intact,
            _ => false,
        }
    }

    /// The temporary name that holds the file for `goal`. Going back, an old file that a program
    /// has written to since is the right one.
    fn source(&self, goal: Goal) -> Option<&RelPath> {
        let after = self.each.action.after;
        let fits = |found: &Found| match goal {
            Goal::After => found.is(after),
            Goal::Before => !found.is(after),
        };
        self.temporaries.iter().find(|(_, found)| fits(found)).map(|(name, _)| name)
    }

    /// Whether the file at the path may make way for `goal`.
    fn may_go(&self, goal: Goal) -> bool {
        match goal {
            Goal::Before => self.is_ours,
            Goal::After => self.at_path.is(self.each.action.before),
        }
    }
}

pub(super) struct Recovery<'a> {
    mover: &'a Mover<'a>,
    reader: Reader<'a>,
    surveys: Vec<MoveState<'a>>,
    open: OpenFiles,
}

impl<'a> Recovery<'a> {
    /// Reads every planned path and every temporary file.
    pub(super) fn survey(mover: &'a Mover<'a>) -> Result<Self> {
        let mut files = Files::new(&mover.root);
        let reader = Reader::new(mover);
        let mut surveys = Vec::new();
        for each in &mover.moves {
            let mut temporaries = Vec::new();
            for name in [each.staged(), each.aside(), each.spare()] {
                let found = reader.read(&mut files, each, &name)?;
                temporaries.extend(found.exists().then_some((name, found)));
            }
            let at_path = reader.read(&mut files, each, &each.action.path)?;
            let written = mover.journal.written.get(each.index).copied().flatten();
            let is_ours = at_path.is(each.action.after)
                && matches!(at_path, Found::File(file, _) if Some(Fingerprint::from(file.stamp)) == written);
            surveys.push(MoveState { each, at_path, temporaries, is_ours });
        }
        Ok(Self { mover, reader, surveys, open: OpenFiles::default() })
    }

    /// The side to go to after a crash. A plan is rolled back, unless its result is there already
    /// or someone has worked towards that result since, as with `git checkout`. Rolling back would
    /// then take away files that they rely on.
    pub(super) fn goal_after_crash(&self) -> Goal {
        let is_done = |survey: &MoveState<'_>| survey.at_path.is(survey.each.action.after);
        let was_done_by_others = |survey: &MoveState<'_>| {
            is_file(survey.each.action.after) && is_done(survey) && !survey.is_ours
        };
        if self.surveys.iter().all(is_done) || self.surveys.iter().any(was_done_by_others) {
            Goal::After
        } else {
            Goal::Before
        }
    }

    /// Moves every path that no one else has changed to `goal`. Returns the paths that the plan
    /// had changed or should have, and that are not at `goal` when they are read again.
    pub(super) fn move_to(&self, goal: Goal, temporaries_are_intact: bool) -> Result<Vec<RelPath>> {
        let mut files = Files::new(&self.mover.root);
        let mut pending: Vec<&MoveState<'_>> = self.surveys.iter().collect();
        if goal == Goal::Before {
            pending.retain(|survey| !survey.is_untouched(temporaries_are_intact));
        }
        let frozen = self.databases_changed_by_others(&mut files);
        let (left, pending): (Vec<_>, Vec<_>) = pending.into_iter().partition(|survey| {
            frozen.iter().any(|database| database.contains(&survey.each.action.path))
        });

        for survey in pending.iter().rev() {
            self.clear(&mut files, survey, goal)?;
        }
        let mut unverified = left;
        for survey in pending {
            let is_old_file_back = self.fill(&mut files, survey, goal)? && goal == Goal::Before;
            let was_written_to = survey.temporaries.iter().any(|(_, found)| {
                !found.is(survey.each.action.before) && !found.is(survey.each.action.after)
            });
            if !(is_old_file_back && was_written_to) {
                unverified.push(survey);
            }
        }
        self.mover.sync_folders()?;
        self.differing(unverified.into_iter().map(|survey| survey.each), goal)
    }

    /// The paths of `moves` that are not at `goal`.
    pub(super) fn differing<'b>(
        &self,
        moves: impl Iterator<Item = &'b Move<'b>>,
        goal: Goal,
    ) -> Result<Vec<RelPath>> {
        let mut files = Files::new(&self.mover.root);
        let mut paths = Vec::new();
        for each @ Move { action, .. } in moves {
            if !self.reader.read(&mut files, each, &action.path)?.is(goal.side()(action)) {
                paths.push(action.path.clone());
            }
        }
        Ok(paths)
    }

    /// Removes the temporary files. One that holds what no checkpoint does is kept for the user.
    pub(super) fn remove_temporaries(&self) {
        let mut files = Files::new(&self.mover.root);
        for each in &self.mover.moves {
            if files.stat(&each.partial()).is_some() {
                self.mover.delete_temporary(&mut files, &each.partial());
            }
            for name in [each.staged(), each.aside(), each.spare()] {
                self.mover.discard_if_stored(&mut files, each, &name);
            }
        }
    }

    /// The databases that a program has opened or changed since. Moving only their other files
    /// would corrupt them.
    fn databases_changed_by_others(&self, files: &mut Files<'_>) -> Vec<&'a Database> {
        let mut is_changed = |survey: &MoveState<'_>| {
            let Action { path, before, after } = survey.each.action;
            let is_known = survey.at_path.is(*before) || survey.at_path.is(*after);
            (survey.at_path.exists() && !is_known)
                || files.is_in_use(path, &self.open, Access::ReadOrWrite)
        };
        let mut databases: Vec<&Database> = self.mover.journal.databases.iter().collect();
        databases.retain(|database| {
            let is_part = |survey: &&MoveState<'_>| database.contains(&survey.each.action.path);
            self.surveys.iter().filter(is_part).any(&mut is_changed)
        });
        databases
    }

    /// Empties a path at which `goal` has nothing, or has a folder for a file or the reverse.
    fn clear(&self, files: &mut Files<'_>, survey: &MoveState<'_>, goal: Goal) -> Result<()> {
        let MoveState { each, at_path, .. } = survey;
        let path = &each.action.path;
        let wanted = goal.side()(each.action);
        let unwanted = goal.opposite().side()(each.action);
        let cleared = match at_path {
            Found::Folder if folder_mode(unwanted).is_some() && folder_mode(wanted).is_none() => {
                files.remove_dir(path)
            }
            Found::File(..) if !is_file(wanted) && self.may_move(files, survey, goal) => {
                self.mover.discard_if_stored(files, each, &each.aside());
                files.rename(path, &each.aside())
            }
            _ => Ok(()),
        };
        unless_in_the_way(cleared).map(drop).doing("remove", path)
    }

    /// Puts at a path what `goal` has there. Returns whether it did.
    fn fill(&self, files: &mut Files<'_>, survey: &MoveState<'_>, goal: Goal) -> Result<bool> {
        let each = survey.each;
        let path = &each.action.path;
        let Some(wanted) = goal.side()(each.action) else { return Ok(false) };
        if let Node::Dir { mode, .. } = wanted {
            return unless_in_the_way(files.create_dir(path, mode)).doing("create", path);
        }
        let is_occupied = files.stat(path).is_some();
        if files.parent_of(path).is_err() || (is_occupied && !self.may_move(files, survey, goal)) {
            return Ok(false);
        }
        let source = match survey.source(goal) {
            Some(source) => source.clone(),
            None => self.write_from_store(files, each, wanted)?,
        };
        let placed = if is_occupied {
            let spare = if source == each.spare() { each.aside() } else { each.spare() };
            files.exchange(&source, path, &spare)
        } else {
            files.rename(&source, path)
        };
        unless_in_the_way(placed).doing("put back", path)
    }

    fn may_move(&self, files: &mut Files<'_>, survey: &MoveState<'_>, goal: Goal) -> bool {
        let path = &survey.each.action.path;
        matches!(survey.at_path, Found::File(..))
            && survey.may_go(goal)
            && !files.is_in_use(path, &self.open, Access::Write)
    }

    /// Returns the temporary name that now holds `node`. Half a file never has that name, since a
    /// later recovery would take it for someone's edit.
    fn write_from_store(
        &self,
        files: &mut Files<'_>,
        each: &Move<'_>,
        node: Node,
    ) -> Result<RelPath> {
        let path = &each.action.path;
        files.remove_file(&each.partial()).doing("write", path)?;
        if let Some(file) = self.mover.write(files, each.action, node, &each.partial())? {
            sys::fs::sync(&file).doing("write", path)?;
        }
        self.mover.discard_if_stored(files, each, &each.staged());
        files.rename(&each.partial(), &each.staged()).doing("write", path)?;
        Ok(each.staged())
    }
}

/// Returns false where someone else's change prevents a move, which is no failure of recovery.
fn unless_in_the_way(moved: io::Result<()>) -> io::Result<bool> {
    use io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotADirectory, NotFound};
    let Err(cause) = moved else { return Ok(true) };
    match cause.kind() {
        NotFound | NotADirectory | AlreadyExists | DirectoryNotEmpty => Ok(false),
        _ if sys::errno::is_symlink_in_the_way(&cause) => Ok(false),
        _ => Err(cause),
    }
}
