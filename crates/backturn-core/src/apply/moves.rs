//! The writes to the workspace.

use std::{
    collections::{BTreeSet, HashMap},
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
};

use gix_object::Kind;
use rayon::prelude::*;

use super::{
    journal::{Journal, Phase},
    stale,
};
use crate::{
    error::{Doing, Error, Result, if_found},
    fault,
    id::Id,
    path::RelPath,
    plan::Action,
    platform::{self, Dir, FileKind, Stamp},
    snapshot::Node,
    store::{Batch, Store, hash_file},
    workspace::Workspace,
};

/// For more files or folders than this, one sync of the whole file system is quicker.
const MOST_SYNCED_SINGLY: usize = 64;

pub(super) fn open_root(workspace: &Workspace) -> Result<Dir> {
    Dir::open(workspace.root()).doing("open", workspace.root())
}

/// Opens folders of the workspace, and keeps the last, since actions come sorted by path.
pub(super) struct Folders<'a> {
    root: &'a Dir,
    last: Option<(RelPath, Dir)>,
}

impl<'a> Folders<'a> {
    pub(super) fn new(root: &'a Dir) -> Self {
        Self { root, last: None }
    }

    pub(super) fn open(&mut self, path: &RelPath) -> io::Result<&Dir> {
        let dir = match self.last.take() {
            Some((last, dir)) if last == *path => dir,
            _ => self.root.descend(path)?,
        };
        Ok(&self.last.insert((path.clone(), dir)).1)
    }

    /// The id of a file's or a link's content, and its stamp; `None` if there is neither. With a
    /// batch, the content is stored too.
    pub(super) fn hash(
        &mut self,
        path: &RelPath,
        batch: Option<&Batch<'_>>,
    ) -> Result<Option<(Id, Stamp)>> {
        let Ok(dir) = self.open(&path.parent()) else { return Ok(None) };
        if let Ok(stamp) = dir.stat(path.name())
            && stamp.kind() == FileKind::Link
        {
            let Ok(target) = dir.read_link(path.name()) else { return Ok(None) };
            return Ok(Some((
                batch.map_or_else(
                    || Id::of(Kind::Blob, &target),
                    |batch| batch.add(Kind::Blob, &target),
                )?,
                stamp,
            )));
        }
        let Ok((file, stamp)) = dir.open_file(path.name()) else { return Ok(None) };
        let id = batch.map_or_else(
            || hash_file(&file, stamp.size),
            |batch| batch.add_file(&file, stamp.size, false),
        )?;
        Ok(id.ok().map(|id| (id, stamp)))
    }
}

/// An action, with its temporary names.
pub(super) struct Move<'a> {
    pub action: &'a Action,
    /// The new file until it is in place, in the nearest folder that is there before and after.
    pub staged: RelPath,
    /// The old file once it is out of the way, in the same folder.
    pub aside: RelPath,
}

impl Move<'_> {
    pub(super) fn old_blob(&self) -> Option<Id> {
        self.action.before?.blob()
    }

    pub(super) fn new_blob(&self) -> Option<Id> {
        self.action.after?.blob()
    }

    /// The permissions of the folder that is there before, and of the one after.
    pub(super) fn folder_modes(&self) -> (Option<u32>, Option<u32>) {
        let mode = |node: Option<Node>| node.filter(|node| node.folder().is_some())?.mode();
        (mode(self.action.before), mode(self.action.after))
    }
}

pub(super) struct Mover<'a> {
    pub workspace: &'a Workspace,
    pub store: &'a Store,
    pub journal: &'a Journal,
    pub root: Dir,
    pub moves: Vec<Move<'a>>,
}

impl<'a> Mover<'a> {
    pub(super) fn new(
        workspace: &'a Workspace,
        store: &'a Store,
        journal: &'a Journal,
    ) -> Result<Self> {
        let actions: HashMap<&RelPath, &Action> =
            journal.actions.iter().map(|action| (&action.path, action)).collect();
        let lasts = |folder: &RelPath| {
            actions.get(folder).is_none_or(|action| {
                [action.before, action.after]
                    .iter()
                    .all(|node| matches!(node, Some(Node::Dir { .. })))
            })
        };
        let moves = journal.actions.iter().enumerate().map(|(number, action)| {
            let anchor = action.path.ancestors().find(lasts).unwrap_or_default();
            let name = |ending: &str| {
                anchor
                    .join(format!(".backturn-{:.12}-{number}.{ending}", journal.safety).as_bytes())
            };
            Move { action, staged: name("new"), aside: name("old") }
        });
        Ok(Self { workspace, store, journal, root: open_root(workspace)?, moves: moves.collect() })
    }

    /// Writes every new file under its temporary name, and waits for the disk.
    pub(super) fn stage(&self) -> Result<()> {
        // A folder that the plan changes anyway is opened up to its owner, and to no one else.
        for each in &self.moves {
            let mode = match each.folder_modes() {
                (Some(old), Some(new)) => old & new,
                (Some(old), None) if old & 0o700 != 0o700 => old,
                _ => continue,
            };
            self.set_mode(&each.action.path, mode | 0o700)
                .doing("change the mode of", &each.action.path)?;
        }
        let new: Vec<&Move<'_>> =
            self.moves.iter().filter(|each| each.new_blob().is_some()).collect();
        let task = self.workspace.env.progress.begin("Writing files", Some(new.len() as u64));
        let write = |folders: &mut Folders<'_>, each: &&Move<'_>| {
            task.advance(1);
            Ok(self.write(folders, each)?.filter(|_| new.len() <= MOST_SYNCED_SINGLY))
        };
        let files: Result<Vec<_>> = platform::on_all_cores(|| {
            new.par_iter().map_init(|| Folders::new(&self.root), write).collect()
        });
        let mut files = files?.into_iter().flatten();
        let synced = if new.len() > MOST_SYNCED_SINGLY {
            self.root.sync_file_system()
        } else {
            files.try_for_each(|file| file.sync_all())
        };
        synced.doing("sync", self.workspace.root())
    }

    fn write(&self, folders: &mut Folders<'_>, each: &Move<'_>) -> Result<Option<std::fs::File>> {
        let (path, name) = (&each.action.path, each.staged.name());
        let dir = fault::point("stage")
            .and_then(|()| folders.open(&each.staged.parent()))
            .doing("write", path)?;
        let replaces_neighbour =
            each.action.before.is_some() && each.staged.parent() == path.parent();
        let give = || dir.give(name, (dir, if replaces_neighbour { path.name() } else { b"." }));
        match each.action.after {
            Some(Node::File { id, mode }) => {
                let mut file = dir.create_file(name).doing("write", path)?;
                self.store.objects.stream(id, &mut file)?.doing("write", path)?;
                // A change of owner clears the set-user-id bit, so it goes first.
                give();
                file.set_permissions(Permissions::from_mode(mode))
                    .doing("change the mode of", path)?;
                Ok(Some(file))
            }
            Some(Node::Link { id }) => {
                dir.create_link(name, &self.store.objects.read(id)?).doing("write", path)?;
                give();
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    /// Moves old files aside and new ones into place. `stamps` are the old files', as checked.
    pub(super) fn swap(&self, stamps: &[Option<Stamp>]) -> Result<()> {
        Journal::advance(self.store, Phase::Staging, Phase::Moving)?;
        let task = self
            .workspace
            .env
            .progress
            .begin("Moving files into place", Some(2 * self.moves.len() as u64));
        // Anything but what the plan expects means that someone else is at work.
        let failed = |verb: &str, path: &RelPath, cause: io::Error| {
            use io::ErrorKind::*;
            if matches!(cause.kind(), NotFound | AlreadyExists | DirectoryNotEmpty | NotADirectory)
            {
                stale(path)
            } else {
                Error::io(verb, path, cause)
            }
        };
        // All removals come first, so that a name can change just its letter case.
        let mut folders = (Folders::new(&self.root), Folders::new(&self.root));
        for (each, checked) in self.moves.iter().zip(stamps).rev() {
            task.advance(1);
            let path = &each.action.path;
            if let Some(checked) = checked {
                rename(&mut folders, path, &each.aside)
                    .map_err(|cause| failed("replace", path, cause))?;
                let moved = folders
                    .1
                    .open(&each.aside.parent())
                    .and_then(|dir| dir.stat(each.aside.name()));
                // The rename itself has changed its ctime.
                if !moved.is_ok_and(|moved| Stamp { ctime: checked.ctime, ..moved } == *checked) {
                    return Err(stale(path));
                }
            } else if let (Some(_), None) = each.folder_modes() {
                let removed = fault::point("move")
                    .and_then(|()| folders.0.open(&path.parent())?.remove_dir(path.name()));
                removed.map_err(|cause| failed("remove", path, cause))?;
            }
        }
        let mut folders = (Folders::new(&self.root), Folders::new(&self.root));
        for each in &self.moves {
            task.advance(1);
            let path = &each.action.path;
            let placed = match each.folder_modes() {
                (None, Some(_)) => create_dir(&mut folders.0, path),
                _ if each.new_blob().is_some() => rename(&mut folders, &each.staged, path),
                _ => Ok(()),
            };
            placed.map_err(|cause| failed("write", path, cause))?;
        }
        self.sync_folders()?;
        Journal::advance(self.store, Phase::Moving, Phase::Done)
    }

    pub(super) fn sync_folders(&self) -> Result<()> {
        let touched: BTreeSet<RelPath> = self
            .moves
            .iter()
            .flat_map(|each| [each.action.path.parent(), each.aside.parent()])
            .collect();
        let synced = if touched.len() > MOST_SYNCED_SINGLY {
            self.root.sync_file_system()
        } else {
            touched
                .iter()
                .filter_map(|path| self.root.descend(path).ok())
                .try_for_each(|dir| dir.sync())
        };
        synced.doing("sync", self.workspace.root())
    }

    /// Deletes the old files and gives folders their modes. There is no going back by now, so
    /// trouble is reported and passed over. After a crash, a file may have been edited meanwhile.
    pub(super) fn clean_up(&self, after_crash: bool) {
        let mut folders = Folders::new(&self.root);
        for each in self.moves.iter().filter(|each| each.old_blob().is_some()) {
            self.discard_aside(&mut folders, each, after_crash);
        }
        for each in self.moves.iter().rev() {
            if let (_, Some(mode)) = each.folder_modes()
                && let Err(cause) = if_found(self.set_mode(&each.action.path, mode))
            {
                self.workspace
                    .notice(format!("cannot give {} the mode {mode:o}: {cause}", each.action.path));
            }
        }
    }

    pub(super) fn discard_aside(
        &self,
        folders: &mut Folders<'_>,
        each: &Move<'_>,
        only_if_stored: bool,
    ) {
        if only_if_stored
            && matches!(folders.hash(&each.aside, None), Ok(Some((id, _))) if Some(id) != each.old_blob())
        {
            return self.workspace.notice(format!(
                "a version of {} that is in no checkpoint is kept as {}",
                each.action.path, each.aside
            ));
        }
        if let Err(cause) = remove_file(folders, &each.aside) {
            self.workspace.notice(format!(
                "cannot delete {}, which is no longer needed: {cause}",
                each.aside
            ));
        }
    }

    pub(super) fn set_mode(&self, folder: &RelPath, mode: u32) -> io::Result<()> {
        fault::point("chmod")?;
        self.root.descend(folder)?.set_permissions(mode)
    }
}

pub(super) fn rename(
    folders: &mut (Folders<'_>, Folders<'_>),
    from: &RelPath,
    to: &RelPath,
) -> io::Result<()> {
    fault::point("move")?;
    folders.0.open(&from.parent())?.rename(from.name(), folders.1.open(&to.parent())?, to.name())
}

pub(super) fn create_dir(folders: &mut Folders<'_>, path: &RelPath) -> io::Result<()> {
    fault::point("move")?;
    let parent = folders.open(&path.parent())?;
    parent.create_dir(path.name())?;
    parent.give(path.name(), (parent, b"."));
    Ok(())
}

pub(super) fn remove_file(folders: &mut Folders<'_>, path: &RelPath) -> io::Result<()> {
    fault::point("discard")?;
    if_found(folders.open(&path.parent()).and_then(|dir| dir.remove_file(path.name()))).map(drop)
}
