//! Reading one path outside the workspace, without following any symlink.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use backturn_sys::{
    dir::Dir,
    path::RealPath,
    stamp::{FileKind, Stamp},
};
use gix_object::Kind;

use crate::{
    base::{
        error::Result,
        id::Id,
        path::{RelPath, is_reserved},
    },
    plan::{Obstacle, OutsideState, Present},
    repo::Repo,
    snapshot::{Node, Reason, Snapshot},
    store::{Batch, Store, hash_file, layout},
};

/// A folder with more entries than this is not going to be emptied by a plan.
const MOST_LISTED: usize = 10_000;

/// Reads outside paths, and knows which ones must never be stored or written.
pub(crate) struct OutsideReader<'a> {
    repo: &'a Repo,
    forgotten: BTreeSet<RelPath>,
    /// backturn's data and settings.
    own_paths: Vec<PathBuf>,
}

/// What was found on the way to a path, and at its end.
pub(super) struct Entry {
    /// The folders above it that exist, the outermost first.
    pub folders: Vec<(RelPath, Node)>,
    /// The last of those folders.
    nearest_folder: Option<Dir>,
    /// Something other than a folder that is where the next folder would be.
    pub blocker: Option<RelPath>,
    pub stamp: Option<Stamp>,
    pub content: Content,
}

pub(super) enum Content {
    Absent,
    Folder,
    File(File),
    Link(Vec<u8>),
    LeftOut(Reason),
}

fn folder_node(stamp: Stamp) -> Node {
    Node::Dir { snapshot: Snapshot::EMPTY, mode: stamp.permissions() }
}

impl Entry {
    fn open(path: &RelPath) -> Self {
        let mut entry = Self {
            folders: Vec::new(),
            nearest_folder: None,
            blocker: None,
            stamp: None,
            content: Content::Absent,
        };
        entry.content = match entry.walk_to(path) {
            Ok(content) => content,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && entry.stamp.is_none() => {
                Content::Absent
            }
            Err(_) => {
                // A folder on the way may let one through without being readable.
                entry.stamp = entry.stamp.or_else(|| Stamp::of_entry(path.as_ref()));
                Content::LeftOut(Reason::Unreadable)
            }
        };
        entry
    }

    fn walk_to(&mut self, path: &RelPath) -> io::Result<Content> {
        let mut folders: Vec<RelPath> = path.ancestors().collect();
        while let Some(folder) = folders.pop() {
            let dir = match &self.nearest_folder {
                None => Dir::open(folder.as_ref())?,
                Some(above) if above.stat(folder.name())?.kind() == FileKind::Dir => {
                    above.child(folder.name())?
                }
                Some(_) => {
                    self.blocker = Some(folder);
                    return Ok(Content::Absent);
                }
            };
            self.folders.push((folder, folder_node(dir.stamp()?)));
            self.nearest_folder = Some(dir);
        }
        let dir = self.nearest_folder.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
        let stamp = dir.stat(path.name())?;
        self.stamp = Some(stamp);
        Ok(match stamp.kind() {
            FileKind::Dir => Content::Folder,
            FileKind::Link => Content::Link(dir.read_link(path.name())?),
            FileKind::Special => Content::LeftOut(Reason::Special),
            FileKind::File => {
                let (file, stamp) = dir.open_file(path.name())?;
                self.stamp = Some(stamp);
                Content::File(file)
            }
        })
    }

    /// The size and the ctime, which any write changes.
    pub(super) fn version(&self) -> Option<(u64, i64)> {
        self.stamp.map(|stamp| (stamp.size, stamp.ctime))
    }

    /// The entry as a node. With a batch, its content is stored too.
    pub(super) fn node(&self, batch: Option<&Batch<'_>>) -> Result<Option<Node>> {
        let stamp = self.stamp.unwrap_or_default();
        let node = match &self.content {
            Content::Absent => return Ok(None),
            Content::Folder => folder_node(stamp),
            Content::LeftOut(reason) => Node::LeftOut(*reason),
            Content::Link(target) => match batch {
                Some(batch) => Node::Link { id: batch.add(Kind::Blob, target)? },
                None => Node::Link { id: Id::of(Kind::Blob, target)? },
            },
            Content::File(file) => {
                let read = match (io::Seek::rewind(&mut &*file), batch) {
                    (Err(cause), _) => Err(cause),
                    (Ok(()), Some(batch)) => batch.add_file(file, stamp.size, true)?,
                    (Ok(()), None) => hash_file(file, stamp.size)?,
                };
                match read {
                    Ok(id) => Node::File { id, mode: stamp.permissions() },
                    Err(_) => Node::LeftOut(Reason::Unreadable),
                }
            }
        };
        Ok(Some(node))
    }
}

impl<'a> OutsideReader<'a> {
    pub(crate) fn new(repo: &'a Repo, store: &Store) -> Result<Self> {
        let mut own_paths = Vec::new();
        for path in [&repo.env.data_dir, &repo.env.settings_file] {
            own_paths.push(super::with_real_folders(path));
            own_paths.extend(path.real_path());
        }
        Ok(Self { repo, forgotten: store.forgotten_spellings(repo.root())?, own_paths })
    }

    /// Why `path` must be neither stored nor written, if it must not.
    pub(super) fn exclusion(&self, path: &RelPath) -> Option<Reason> {
        let absolute: &Path = path.as_ref();
        if self.forgotten.iter().any(|forgotten| path.is_within(forgotten)) {
            return Some(Reason::Forgotten);
        }
        let is_store = |folder: &Path| layout::path(folder, layout::OWNER).exists();
        if self.own_paths.iter().any(|own| absolute.starts_with(own))
            || absolute.ancestors().any(is_store)
        {
            return Some(Reason::Store);
        }
        // A bare repository, or one with a separate work tree, has no telling name.
        let is_git_dir = |folder: &Path| {
            ["HEAD", "objects", "refs"].iter().all(|name| folder.join(name).exists())
        };
        let mut names = path.names().skip(1);
        if names.any(|name| is_reserved(name) || matches!(name, b".jj" | b".hg"))
            || absolute.ancestors().any(is_git_dir)
        {
            return Some(Reason::Repository);
        }
        // The workspace may have moved around the path since it was recorded.
        absolute.starts_with(self.repo.root()).then_some(Reason::Outside)
    }

    pub(super) fn open(&self, path: &RelPath) -> Entry {
        let mut entry = Entry::open(path);
        if let Some(reason) = self.exclusion(path)
            && entry.stamp.is_some()
        {
            entry.content = Content::LeftOut(reason);
        }
        entry
    }

    /// Stores what is at `path` whatever its size, since a plan may replace it.
    pub(crate) fn store(&self, path: &RelPath, batch: &Batch<'_>) -> Result<Option<Node>> {
        self.store_entry(path, &Entry::open(path), batch)
    }

    fn store_entry(
        &self,
        path: &RelPath,
        entry: &Entry,
        batch: &Batch<'_>,
    ) -> Result<Option<Node>> {
        match self.exclusion(path) {
            Some(reason) => Ok(Some(Node::LeftOut(reason))),
            // What lies behind a symlink is unknown, which is not the same as absent.
            None if entry.blocker.is_some() => Ok(Some(Node::LeftOut(Reason::Vanished))),
            None => entry.node(Some(batch)),
        }
    }

    /// Like [`Self::store`], and adds all that a plan must know of `path` to `state`.
    pub(crate) fn look_at(
        &self,
        path: &RelPath,
        batch: &Batch<'_>,
        state: &mut OutsideState,
    ) -> Result<()> {
        let entry = Entry::open(path);
        let mut present = Present {
            node: self.store_entry(path, &entry, batch)?,
            changed_at: entry.stamp.map(|stamp| stamp.ctime / 1_000_000),
            entries: None,
            obstacle: None,
        };
        if let Some((dir, (folder, _))) = entry.nearest_folder.as_ref().zip(entry.folders.last()) {
            if !dir.is_writable() {
                present.obstacle = Some(Obstacle::ReadOnlyFolder(folder.clone()));
            }
            if matches!(entry.content, Content::Folder) {
                let listed = dir.child(path.name()).and_then(|dir| dir.list_up_to(MOST_LISTED));
                let entries = listed.ok().flatten();
                present.entries =
                    entries.map(|all| all.into_iter().map(|(name, _)| name).collect());
            }
        }
        if let Some(blocker) = entry.blocker {
            present.obstacle = Some(Obstacle::NoFolder(blocker));
        }
        state.folders.extend(entry.folders);
        state.paths.insert(path.clone(), present);
        Ok(())
    }
}
