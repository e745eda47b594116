//! The writes that carry out a plan: new files are staged, and then trade places with the old.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{self, Write},
};

use backturn_sys::{
    self as sys,
    dir::{CAN_SYNC_ALL_FILES, Dir},
    fs::if_found,
    open_files::{Access, OpenFiles},
    stamp::Stamp,
};
use rayon::prelude::*;

use super::{
    files::Files,
    journal::{Fingerprint, Journal},
    stale,
};
use crate::{
    base::{
        error::{Doing, Error, Result},
        fault,
        path::RelPath,
        threads::on_all_cores,
    },
    plan::{Action, Plan},
    repo::Notice,
    repo::Repo,
    snapshot::Node,
    store::Store,
};

/// For more files or folders than this, one sync of the whole file system is quicker.
const MOST_SYNCED_SINGLY: usize = 64;
/// Fewer files are deleted in order, sooner than another thread wakes.
const FEWEST_DELETED_PER_THREAD: usize = 4;
/// The permission bits that let a folder's owner list, change and enter it.
const OWNER_ALL: u32 = 0o700;

pub(super) fn open_root(repo: &Repo) -> Result<Dir> {
    Dir::open(repo.root()).doing("open", repo.root())
}

/// The folders that `plan` writes in without changing them, and that their owner cannot write
/// in, each with its mode.
pub(super) fn read_only_folders(root: &Dir, plan: &Plan) -> Vec<(RelPath, u32)> {
    let mut parents: BTreeSet<RelPath> =
        plan.actions.iter().map(|action| action.path.parent()).collect();
    parents.extend(plan.transfers.moving().map(|item| item.entry.path.parent()));
    for action in &plan.actions {
        parents.remove(&action.path);
    }
    // The modes of folders outside the workspace are not backturn's to change.
    parents.retain(|folder| !folder.is_outside());
    let read_only = |folder: RelPath| {
        let mode = root.descend(&folder).and_then(|dir| dir.stamp()).ok()?.permissions();
        (mode & OWNER_ALL != OWNER_ALL).then_some((folder, mode))
    };
    parents.into_iter().filter_map(read_only).collect()
}

pub(super) fn is_file(node: Option<Node>) -> bool {
    node.is_some_and(|node| node.blob().is_some())
}

pub(super) fn folder_mode(node: Option<Node>) -> Option<u32> {
    node.filter(|node| node.folder().is_some())?.mode()
}

/// An action, with its temporary names. They lie in the nearest folder that is there both before
/// and after the plan.
pub(super) struct Move<'a> {
    pub action: &'a Action,
    /// The action's place in the journal.
    pub index: usize,
    /// The temporary names without their endings.
    stem: RelPath,
}

impl Move<'_> {
    fn temporary(&self, ending: &str) -> RelPath {
        RelPath::from_bytes([self.stem.as_bytes(), ending.as_bytes()].concat())
    }

    /// Holds the new file until it is in place, and then the old file that it replaced.
    pub(super) fn staged(&self) -> RelPath {
        self.temporary(".new")
    }

    /// Holds an old file that no file replaces.
    pub(super) fn aside(&self) -> RelPath {
        self.temporary(".old")
    }

    /// Holds a file for a moment, on a file system that cannot exchange two.
    pub(super) fn spare(&self) -> RelPath {
        self.temporary(".swap")
    }

    /// Holds a file that recovery is still writing.
    pub(super) fn partial(&self) -> RelPath {
        self.temporary(".part")
    }

    /// Where the old file is once it has left its path.
    fn old_file(&self) -> RelPath {
        if is_file(self.action.after) { self.staged() } else { self.aside() }
    }
}

pub(super) struct Mover<'a> {
    pub repo: &'a Repo,
    pub store: &'a Store,
    pub journal: &'a Journal,
    pub root: Dir,
    pub moves: Vec<Move<'a>>,
}

impl<'a> Mover<'a> {
    pub(super) fn new(repo: &'a Repo, store: &'a Store, journal: &'a Journal) -> Result<Self> {
        let actions: HashMap<&RelPath, &Action> =
            journal.actions.iter().map(|action| (&action.path, action)).collect();
        let lasts = |folder: &RelPath| {
            actions.get(folder).is_none_or(|action| {
                folder_mode(action.before).is_some() && folder_mode(action.after).is_some()
            })
        };
        let moves = journal.actions.iter().enumerate().map(|(index, action)| {
            let folder = action.path.ancestors().find(lasts).unwrap_or_default();
            let stem = folder.join(format!(".backturn-{:.12}-{index}", journal.safety).as_bytes());
            Move { action, index, stem }
        });
        Ok(Self { repo, store, journal, root: open_root(repo)?, moves: moves.collect() })
    }

    /// Lets the owner, and no one else, write in every folder that the plan writes in.
    pub(super) fn make_folders_writable(&self) -> Result<()> {
        for (folder, mode) in &self.journal.read_only_folders {
            // Only its owner may do this. For anyone else, the write itself says what is wrong.
            let _ = self.set_mode(folder, mode | OWNER_ALL);
        }
        for Action { path, before, after } in &self.journal.actions {
            let mode = match (folder_mode(*before), folder_mode(*after)) {
                (Some(old), Some(new)) => old & new,
                (Some(old), None) if old & OWNER_ALL != OWNER_ALL => old,
                _ => continue,
            };
            match if_found(self.set_mode(path, mode | OWNER_ALL)) {
                // A disk without modes lets anyone write. On any other, the write says what is wrong.
                Err(cause) if sys::errno::is_refused(&cause) => {}
                changed => drop(changed.doing("change the mode of", path)?),
            }
        }
        Ok(())
    }

    /// Writes every new file under its temporary name, and waits for the disk.
    pub(super) fn stage(&self) -> Result<Vec<Option<Fingerprint>>> {
        let count = self.moves.iter().filter(|each| is_file(each.action.after)).count();
        let task = self.repo.env.progress.begin("Writing files", Some(count as u64));
        let write = |files: &mut Files<'_>, each: &Move<'_>| {
            let Some(node) = each.action.after.filter(|node| node.blob().is_some()) else {
                return Ok((None, None));
            };
            task.advance(1);
            let file = self.write(files, each.action, node, &each.staged())?;
            let fingerprint = files.stat(&each.staged()).map(Fingerprint::from);
            // Another file system may hold an outside file, so it is always synced by itself.
            let is_synced_singly = each.action.path.is_outside() || !CAN_SYNC_ALL_FILES;
            if let Some(file) = file.as_ref().filter(|_| is_synced_singly) {
                sys::fs::sync(file).doing("sync", &each.action.path)?;
                return Ok((fingerprint, None));
            }
            Ok((fingerprint, file.filter(|_| count <= MOST_SYNCED_SINGLY)))
        };
        let written: Result<Vec<_>> = on_all_cores(|| {
            self.moves.par_iter().map_init(|| Files::new(&self.root), write).collect()
        });
        let (fingerprints, open_files): (Vec<_>, Vec<_>) = written?.into_iter().unzip();
        let synced = if count > MOST_SYNCED_SINGLY {
            self.root.sync_file_system()
        } else {
            on_all_cores(|| open_files.par_iter().flatten().try_for_each(sys::fs::sync))
        };
        synced.doing("sync", self.repo.root())?;
        Ok(fingerprints)
    }

    /// Writes `node` from the store to `temporary`. Returns the file, unless it is a symlink.
    pub(super) fn write(
        &self,
        files: &mut Files<'_>,
        action: &Action,
        node: Node,
        temporary: &RelPath,
    ) -> Result<Option<File>> {
        let path = &action.path;
        let name = temporary.name();
        fault::point("stage").doing("write", path)?;
        let dir = files.parent_of(temporary).doing("write", path)?;
        let replaces_neighbour = action.before.is_some() && temporary.parent() == path.parent();
        let owner_model = if replaces_neighbour { path.name() } else { b"." };
        match node {
            Node::File { id, mode } => {
                let mut file = dir.create_file(name, mode).doing("write", path)?;
                self.store.objects.stream(id, &mut file)?.doing("write", path)?;
                // A change of owner clears the set-user-id bit, so it goes first.
                dir.chown_like(name, owner_model);
                sys::fs::set_mode(&file, mode).doing("change the mode of", path)?;
                Ok(Some(file))
            }
            Node::Link { id } => {
                let target = self.store.objects.read(id)?;
                let stand_in = match dir.create_link(name, &target) {
                    // Git, too, writes the target into a plain file where it cannot make a symlink.
                    Err(cause) if sys::errno::is_refused(&cause) => dir
                        .create_file(name, 0o644)
                        .and_then(|mut file| file.write_all(&target).map(|()| Some(file))),
                    linked => linked.map(|()| None),
                };
                dir.chown_like(name, owner_model);
                stand_in.doing("write", path)
            }
            Node::Dir { .. } | Node::LeftOut(_) => Ok(None),
        }
    }

    /// Puts the new files in place. `checked` has, for each action, the stamp that its old file
    /// had when its stored copy was verified.
    pub(super) fn swap(&self, checked: &[Option<Stamp>]) -> Result<()> {
        let progress = &self.repo.env.progress;
        let task = progress.begin("Moving files into place", Some(self.moves.len() as u64));
        let (removals, placements): (Vec<_>, Vec<_>) =
            self.moves.iter().partition(|each| each.action.after.is_none());
        // All removals come first, so that a name can change just its letter case.
        let mut files = Files::new(&self.root);
        for each in removals.into_iter().rev().chain(placements) {
            task.advance(1);
            let path = &each.action.path;
            carry_out(&mut files, each).map_err(|cause| failure(path, cause))?;
            if !is_as_checked(&mut files, each, checked) {
                return Err(stale(path));
            }
        }
        // A program that opened an old file just before it moved may still be writing to it.
        let open = OpenFiles::default();
        for each in self.moves.iter().filter(|each| is_file(each.action.before)) {
            if files.is_in_use(&each.old_file(), &open, Access::Write)
                || !is_as_checked(&mut files, each, checked)
            {
                return Err(stale(&each.action.path));
            }
        }
        self.sync_folders()
    }

    pub(super) fn sync_folders(&self) -> Result<()> {
        let touched: BTreeSet<RelPath> = (self.moves.iter())
            .flat_map(|each| [each.action.path.parent(), each.stem.parent()])
            .collect();
        let (outside, touched): (Vec<_>, Vec<_>) =
            touched.into_iter().partition(RelPath::is_outside);
        for folder in outside {
            if let Ok(dir) = folder.open_folder(&self.root) {
                dir.sync().doing("sync", &folder)?;
            }
        }
        let synced = if touched.len() > MOST_SYNCED_SINGLY {
            self.root.sync_file_system()
        } else {
            let folders = touched.par_iter().filter_map(|path| self.root.descend(path).ok());
            on_all_cores(|| folders.try_for_each(|dir| dir.sync()))
        };
        synced.doing("sync", self.repo.root())
    }

    /// Deletes the old files, once all new ones are in place.
    pub(super) fn delete_old_files(&self, checked: &[Option<Stamp>]) {
        let delete = |files: &mut Files<'_>, each: &Move<'_>| {
            if is_as_checked(files, each, checked) {
                self.delete_temporary(files, &each.old_file());
            } else {
                self.discard_if_stored(files, each, &each.old_file());
            }
        };
        let moves = self.moves.par_iter().with_min_len(FEWEST_DELETED_PER_THREAD);
        let with_old_file = moves.filter(|each| is_file(each.action.before));
        on_all_cores(|| with_old_file.for_each_init(|| Files::new(&self.root), delete));
    }

    /// Deletes a temporary file if the store has its content. Otherwise someone has written to
    /// it, so it gets a visible name, and the user is told.
    pub(super) fn discard_if_stored(
        &self,
        files: &mut Files<'_>,
        each: &Move<'_>,
        temporary: &RelPath,
    ) {
        if files.stat(temporary).is_none() {
            return;
        }
        let Action { path, before, after } = each.action;
        let content = files.hash(temporary, None).ok().flatten().map(|found| found.id);
        let is_stored = [before, after].into_iter().flatten().any(|node| node.blob() == content);
        if content.is_some() && is_stored {
            return self.delete_temporary(files, temporary);
        }
        let ending = format!(".kept-{:.8}", self.journal.safety);
        let visible = temporary.parent().join(&[path.name(), ending.as_bytes()].concat());
        let kept = if files.rename(temporary, &visible).is_ok() { &visible } else { temporary };
        self.repo.notify(Notice::WrittenDuringPlan {
            path: path.clone(),
            summary: self.journal.summary.clone(),
            kept_as: kept.clone(),
        });
    }

    pub(super) fn delete_temporary(&self, files: &mut Files<'_>, temporary: &RelPath) {
        if let Err(cause) = files.remove_file(temporary) {
            self.repo.notify(Notice::TemporaryFileStays { path: temporary.clone(), cause });
        }
    }

    /// Gives each folder its mode on one `side` of the plan. Trouble is reported and passed over,
    /// since every file is where it belongs by now.
    pub(super) fn set_folder_modes(&self, side: fn(&Action) -> Option<Node>) {
        let planned = self.journal.actions.iter().rev();
        let planned = planned.filter_map(|action| Some((&action.path, folder_mode(side(action))?)));
        let read_only = self.journal.read_only_folders.iter().map(|(folder, mode)| (folder, *mode));
        for (folder, mode) in planned.chain(read_only) {
            let stamp = folder.open_folder(&self.root).and_then(|dir| dir.stamp());
            if stamp.is_ok_and(|stamp| stamp.permissions() != mode)
                && let Err(cause) = self.set_mode(folder, mode)
            {
                self.repo.notify(Notice::FolderModeNotSet { folder: folder.clone(), mode, cause });
            }
        }
    }

    fn set_mode(&self, folder: &RelPath, mode: u32) -> io::Result<()> {
        fault::point("chmod")?;
        folder.open_folder(&self.root)?.set_permissions(mode)
    }
}

/// Changes one path. Where a file and a folder replace each other, the two calls follow at once.
fn carry_out(files: &mut Files<'_>, each: &Move<'_>) -> io::Result<()> {
    let Action { path, before, after } = each.action;
    match (before, after) {
        (Some(Node::Dir { .. }), Some(Node::Dir { .. })) => return Ok(()),
        _ if is_file(*before) && is_file(*after) => {
            files.exchange(&each.staged(), path, &each.spare())?;
            return fault::point("move");
        }
        (Some(Node::Dir { .. }), _) => files.remove_dir(path)?,
        (Some(_), _) => files.rename(path, &each.aside())?,
        (None, _) => {}
    }
    match after {
        Some(Node::Dir { mode, .. }) => files.create_dir(path, *mode),
        Some(_) => files.rename(&each.staged(), path),
        None => Ok(()),
    }
}

/// Whether the old file, which has left its path, is still the one whose copy was verified.
fn is_as_checked(files: &mut Files<'_>, each: &Move<'_>, checked: &[Option<Stamp>]) -> bool {
    checked[each.index].is_none_or(|checked| {
        files.stat(&each.old_file()).map(Fingerprint::from) == Some(checked.into())
    })
}

/// Finding anything but what the plan expects means that someone else is at work on the path.
pub(super) fn failure(path: &RelPath, cause: io::Error) -> Error {
    use io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotADirectory, NotFound};
    match cause.kind() {
        NotFound | AlreadyExists | DirectoryNotEmpty | NotADirectory => stale(path),
        _ => Error::io("replace", path, cause),
    }
}
