//! Copies of the workspace in other folders, for forks and for bisecting.
//!
//! Such a folder is backturn's own while it is written, so no journal guards it.

mod dependencies;
mod links;
mod mirrors;

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use backturn_sys::{
    self as sys,
    dir::Dir,
    fs::{remove_all, symlink},
    stamp::Stamp,
};
use rayon::prelude::*;

use self::links::{Layout, Relinker};
use crate::{
    base::{
        error::{Doing, Result},
        id::Id,
        path::RelPath,
        threads::on_all_cores,
    },
    repo::Repo,
    snapshot::{Node, Snapshot, compare},
    store::hash_file,
};

pub(crate) use self::mirrors::sweep_mirrors;

/// A folder that is brought to one snapshot after another.
pub(crate) struct Checkout<'a> {
    repo: &'a Repo,
    pub dir: PathBuf,
    written: HashMap<RelPath, (Node, Option<Stamp>)>,
    can_clone: AtomicBool,
    relinker: Relinker<'a>,
    /// Whether the copy gets ignored data.
    pub takes_data: bool,
    /// The top of each tree of ignored data in the workspace, once it was needed.
    data_roots: Option<Vec<RelPath>>,
    /// Those that were copied from the workspace, since the snapshot lacked them.
    borrowed_data: Vec<RelPath>,
}

impl<'a> Checkout<'a> {
    /// `dir` must exist.
    pub(crate) fn new(repo: &'a Repo, dir: PathBuf) -> Result<Self> {
        let relinker = Relinker::new(repo, &dir).doing("open", &dir)?;
        Ok(Self {
            repo,
            dir,
            written: HashMap::new(),
            can_clone: true.into(),
            relinker,
            takes_data: true,
            data_roots: None,
            borrowed_data: Vec::new(),
        })
    }

    /// Writes the files that differ from `snapshot`, whether by the last update or by a command
    /// since. Files that no snapshot had, such as a build's, stay.
    pub(crate) fn update(&mut self, snapshot: Snapshot) -> Result<()> {
        let all = compare(&self.repo.store()?.objects, Snapshot::EMPTY, snapshot, &[])?;
        self.remove_borrowed_data()?;
        let captured = all.into_iter().filter(|held| self.takes_data || !held.data);
        let captured = captured.filter_map(|held| {
            Some((held.path, held.new.filter(|node| node.left_out().is_none())?.shallow()))
        });
        let wanted: Vec<(RelPath, Node)> = captured.collect();
        self.relinker.layout = self.layout_of(&wanted)?;
        let paths: HashMap<&RelPath, &Node> =
            wanted.iter().map(|(path, node)| (path, node)).collect();

        let (folders, files): (Vec<_>, Vec<_>) =
            wanted.iter().partition(|(_, node)| node.folder().is_some());
        let mut gone: Vec<_> =
            self.written.extract_if(|path, _| !paths.contains_key(path)).collect();
        gone.sort_by(|a, b| b.0.cmp(&a.0));
        let root = Dir::open(&self.dir).doing("open", &self.dir)?;
        for (path, (node, _)) in gone {
            // A command may have put a link where a folder was, or its own files into one.
            if let Ok(parent) = root.descend(&path.parent()) {
                let _ = parent.set_permissions(0o700);
                let _ = if node.folder().is_some() {
                    parent.remove_dir(path.name())
                } else {
                    parent.remove_file(path.name())
                };
            }
        }
        for (path, _) in &folders {
            let place = self.dir.join(path);
            let make = || {
                if !fs::symlink_metadata(&place).is_ok_and(|found| found.is_dir()) {
                    remove_all(&place).and_then(|()| fs::create_dir(&place))?;
                }
                sys::fs::set_mode_at(&place, 0o700)
            };
            make().doing("create", &place)?;
        }

        let task = self.repo.env.progress.begin("Writing a copy", Some(files.len() as u64));
        let write = |(path, node): &&(RelPath, Node)| {
            task.advance(1);
            let place = self.dir.join(path);
            // Where a link leads depends on the other links, so each is looked at every time.
            let is_link = matches!(node, Node::Link { .. });
            if is_link || self.written.get(path) != Some(&(*node, Stamp::of_entry(&place))) {
                self.write(path, *node, &place)?;
            }
            Ok((path.clone(), (*node, Stamp::of_entry(&place))))
        };
        let written: Result<Vec<_>> = on_all_cores(|| files.par_iter().map(write).collect());
        self.written.extend(written?);
        for (path, node) in folders.into_iter().rev() {
            let place = self.dir.join(path);
            sys::fs::set_mode_at(&place, node.mode().unwrap_or(0o755))
                .doing("change the mode of", &place)?;
            self.written.insert(path.clone(), (*node, None));
        }
        Ok(())
    }

    fn layout_of(&self, entries: &[(RelPath, Node)]) -> Result<Layout> {
        let mut layout = Layout::new();
        for (path, node) in entries {
            let target = match node {
                Node::Link { id } => Some(self.read_target(*id)?),
                Node::Dir { .. } => None,
                Node::File { .. } | Node::LeftOut(_) => continue,
            };
            layout.insert(PathBuf::from(path.as_ref()), target);
        }
        Ok(layout)
    }

    fn read_target(&self, id: Id) -> Result<PathBuf> {
        Ok(sys::path::from_bytes(&self.repo.store()?.objects.read(id)?).into())
    }

    fn write(&self, path: &RelPath, node: Node, place: &Path) -> Result<()> {
        let objects = &self.repo.store()?.objects;
        let written = match node {
            Node::Link { id } => {
                let target = self.relinker.target_in_copy(path.as_ref(), &self.read_target(id)?);
                let target = target.doing("write", place)?;
                if fs::read_link(place).is_ok_and(|found| found.as_os_str() == target.as_os_str()) {
                    return Ok(());
                }
                remove_all(place).doing("replace", place)?;
                match symlink(&target, place) {
                    // As in the workspace itself, a plain file stands in.
                    Err(cause) if sys::errno::is_refused(&cause) => {
                        fs::write(place, sys::path::to_bytes(&target))
                    }
                    linked => linked,
                }
            }
            Node::File { id, mode } => {
                remove_all(place).doing("replace", place)?;
                let file = match self.clone_from_workspace(path, id)? {
                    Some(clone) => clone,
                    None => {
                        let created = sys::fs::private_file().create_new(true).open(place);
                        let mut file = created.doing("create", place)?;
                        objects.stream(id, &mut file)?.doing("write", place)?;
                        file
                    }
                };
                sys::fs::set_mode(&file, mode)
            }
            Node::Dir { .. } | Node::LeftOut(_) => Ok(()),
        };
        written.doing("write", place)
    }

    /// Creates the file at `path` as a clone of the workspace's own, if that has the content `id`.
    fn clone_from_workspace(&self, path: &RelPath, id: Id) -> Result<Option<File>> {
        let open = || Dir::open(self.repo.root())?.descend(&path.parent())?.open_file(path.name());
        let Some((source, _)) = self.can_clone.load(Relaxed).then(open).and_then(io::Result::ok)
        else {
            return Ok(None);
        };
        let folder = Dir::open(&self.dir.join(path.parent())).doing("write", path)?;
        let Ok(clone) = folder.create_clone(path.name(), &source) else {
            self.can_clone.store(false, Relaxed);
            return Ok(None);
        };
        let size = clone.metadata().doing("read", path)?.len();
        if hash_file(&clone, size)?.is_ok_and(|found| found == id) {
            return Ok(Some(clone));
        }
        folder.remove_file(path.name()).doing("write", path)?;
        Ok(None)
    }
}
