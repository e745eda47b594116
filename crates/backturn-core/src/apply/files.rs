//! Reading and moving single files of the workspace, by paths from its root. An absolute path
//! leads outside it.

use std::io;

use backturn_sys::{
    dir::{CAN_REPLACE_ANY_FILE, Dir},
    fs::if_found,
    open_files::{Access, OpenFiles},
    stamp::{FileKind, Stamp},
};
use gix_object::Kind;

use crate::{
    base::{error::Result, fault, id::Id, path::RelPath},
    snapshot::Node,
    store::{Batch, hash_file},
};

/// A file or a symlink, as it was read from disk.
#[derive(Debug, Clone, Copy)]
pub(super) struct Hashed {
    pub id: Id,
    pub stamp: Stamp,
}

impl Hashed {
    pub(super) fn node(&self) -> Node {
        match self.stamp.kind() {
            FileKind::Link => Node::Link { id: self.id },
            _ => Node::File { id: self.id, mode: self.stamp.permissions() },
        }
    }
}

/// Opens folders of the workspace and keeps the last one open, since actions are sorted by path.
struct FolderCache<'a> {
    root: &'a Dir,
    last: Option<(RelPath, Dir)>,
}

impl FolderCache<'_> {
    fn parent_of(&mut self, path: &RelPath) -> io::Result<&Dir> {
        let parent = path.parent();
        let dir = match self.last.take() {
            Some((last, dir)) if last == parent => dir,
            _ => parent.open_folder(self.root)?,
        };
        Ok(&self.last.insert((parent, dir)).1)
    }
}

/// One thread's access to the workspace. No call follows a symlink.
pub(super) struct Files<'a> {
    /// For the path that a call is about, or that it moves from.
    source: FolderCache<'a>,
    /// For the path that a call moves to.
    target: FolderCache<'a>,
}

impl<'a> Files<'a> {
    pub(super) fn new(root: &'a Dir) -> Self {
        Self { source: FolderCache { root, last: None }, target: FolderCache { root, last: None } }
    }

    pub(super) fn parent_of(&mut self, path: &RelPath) -> io::Result<&Dir> {
        self.source.parent_of(path)
    }

    pub(super) fn stat(&mut self, path: &RelPath) -> Option<Stamp> {
        self.parent_of(path).and_then(|dir| dir.stat(path.name())).ok()
    }

    /// Reads a file or a symlink, and returns `None` if neither can be read at `path`. With a
    /// batch, the content is stored too.
    pub(super) fn hash(
        &mut self,
        path: &RelPath,
        batch: Option<&Batch<'_>>,
    ) -> Result<Option<Hashed>> {
        let Ok(dir) = self.parent_of(path) else { return Ok(None) };
        let Ok(stamp) = dir.stat(path.name()) else { return Ok(None) };
        if stamp.kind() == FileKind::Link {
            let Ok(target) = dir.read_link(path.name()) else { return Ok(None) };
            let id = match batch {
                Some(batch) => batch.add(Kind::Blob, &target)?,
                None => Id::of(Kind::Blob, &target)?,
            };
            return Ok(Some(Hashed { id, stamp }));
        }
        let Ok((file, stamp)) = dir.open_file(path.name()) else { return Ok(None) };
        let id = match batch {
            Some(batch) => batch.add_file(&file, stamp.size, false)?,
            None => hash_file(&file, stamp.size)?,
        };
        Ok(id.ok().map(|id| Hashed { id, stamp }))
    }

    pub(super) fn is_in_use(&mut self, path: &RelPath, open: &OpenFiles, access: Access) -> bool {
        let opened = self.parent_of(path).and_then(|dir| dir.open_file(path.name()));
        opened.is_ok_and(|(file, _)| open.holders(&file, access).is_some())
    }

    /// Moves an entry, and never over another.
    pub(super) fn rename(&mut self, from: &RelPath, to: &RelPath) -> io::Result<()> {
        fault::point("move")?;
        self.source.parent_of(from)?.rename(from.name(), self.target.parent_of(to)?, to.name())
    }

    /// Makes the files at `temporary` and at `path` trade places, so that `path` is never missing.
    /// Where the file system cannot do that in one step, the old file passes through `spare`,
    /// which is in the folder of `temporary`.
    pub(super) fn exchange(
        &mut self,
        temporary: &RelPath,
        path: &RelPath,
        spare: &RelPath,
    ) -> io::Result<()> {
        fault::point("move")?;
        let temporary_dir = self.source.parent_of(temporary)?;
        let dir = self.target.parent_of(path)?;
        let exchanged = match fault::point("read-exchange-support") {
            Ok(()) => temporary_dir.exchange(temporary.name(), dir, path.name()),
            Err(_) => Err(io::ErrorKind::Unsupported.into()),
        };
        if !exchanged.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::Unsupported) {
            return exchanged;
        }
        if CAN_REPLACE_ANY_FILE && dir.hard_link(path.name(), temporary_dir, spare.name()).is_ok() {
            temporary_dir.rename_over(temporary.name(), dir, path.name())?;
        } else {
            // The path is missing between these two calls.
            dir.rename(path.name(), temporary_dir, spare.name())?;
            temporary_dir.rename(temporary.name(), dir, path.name())?;
        }
        temporary_dir.rename(spare.name(), temporary_dir, temporary.name())
    }

    pub(super) fn create_dir(&mut self, path: &RelPath, mode: u32) -> io::Result<()> {
        fault::point("move")?;
        let parent = self.parent_of(path)?;
        parent.create_dir(path.name(), mode)?;
        parent.chown_like(path.name(), b".");
        Ok(())
    }

    /// Removes a folder only if it is empty.
    pub(super) fn remove_dir(&mut self, path: &RelPath) -> io::Result<()> {
        fault::point("move")?;
        self.parent_of(path)?.remove_dir(path.name())?;
        // A folder made later under that name is another folder.
        self.target.last = None;
        Ok(())
    }

    pub(super) fn remove_file(&mut self, path: &RelPath) -> io::Result<()> {
        fault::point("discard")?;
        if_found(self.parent_of(path).and_then(|dir| dir.remove_file(path.name()))).map(drop)
    }
}
