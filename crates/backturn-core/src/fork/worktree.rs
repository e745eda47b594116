//! A git worktree as an attempt. It has no checkpoint of its start, so that is made from the commit
//! which it shares with the workspace.

use std::collections::BTreeMap;

use backturn_sys::path::RealPath;
use gix_object::Kind;

use crate::{
    base::{error::Result, path::RelPath},
    git::Repository,
    git_state::{CommittedFile, CommonBase},
    repo::Repo,
    snapshot::{Entry, Node, Snapshot},
    store::{Batch, Objects},
};

/// The repositories of the two folders, if they are different work trees of one.
pub(super) fn shared_repository(own: &Repo, other: &Repo) -> Option<(Repository, Repository)> {
    let (ours, theirs) = (Repository::at(own.root())?, Repository::at(other.root())?);
    let is_shared = ours.common_dir.real_path().ok()? == theirs.common_dir.real_path().ok()?;
    (is_shared && own.root() != other.root()).then_some((ours, theirs))
}

/// Stores in `worktree` its snapshot `tip` with every file that git sees as the shared commit has it.
pub(super) fn base_of(
    worktree: &Repo,
    (ours, theirs): &(Repository, Repository),
    tip: Snapshot,
) -> Result<Snapshot> {
    let base = CommonBase::of(&worktree.env, theirs, ours)?;
    let files = base.files()?;
    let locked = worktree.lock()?;
    let batch = locked.store.batch();
    let builder = Builder { base: &base, objects: &locked.store.objects, batch: &batch };
    let snapshot = builder.folder(&RelPath::default(), tip, files.iter().collect())?;
    batch.finish()?;
    Ok(snapshot)
}

struct Builder<'a> {
    base: &'a CommonBase<'a>,
    objects: &'a Objects,
    batch: &'a Batch<'a>,
}

impl Builder<'_> {
    /// The folder at `path`, which holds `now` and of which the commit has `files`.
    fn folder(
        &self,
        path: &RelPath,
        now: Snapshot,
        files: Vec<&CommittedFile>,
    ) -> Result<Snapshot> {
        let mut committed: BTreeMap<&[u8], Vec<&CommittedFile>> = BTreeMap::new();
        for file in files {
            let name = file.path.below(path).split(|&byte| byte == b'/').next().unwrap_or_default();
            committed.entry(name).or_default().push(file);
        }
        let mut present: BTreeMap<Vec<u8>, Entry> = now
            .entries(self.objects)?
            .into_iter()
            .map(|entry| (entry.name.clone(), entry))
            .collect();
        let mut entries = Vec::new();
        for (name, files) in committed {
            let entry = present.remove(name);
            let node =
                self.node(&path.join(name), entry.as_ref().map(|entry| entry.node), files)?;
            let ignored = entry.is_some_and(|entry| entry.ignored);
            entries.extend(node.map(|node| Entry {
                name: name.to_vec(),
                node,
                ignored,
                data: false,
            }));
        }
        // What git does not see is in no commit, and so is no change.
        for (name, mut entry) in present {
            let is_unseen = entry.ignored || entry.data || entry.node.left_out().is_some();
            if let Node::Dir { snapshot, .. } = &mut entry.node
                && !is_unseen
            {
                let was_empty = *snapshot == Snapshot::EMPTY;
                *snapshot = self.folder(&path.join(&name), *snapshot, Vec::new())?;
                entries.extend((was_empty || *snapshot != Snapshot::EMPTY).then_some(entry));
            } else if is_unseen {
                entries.push(entry);
            }
        }
        entries.sort_by(|first, second| first.name.cmp(&second.name));
        Snapshot::of_entries(self.batch, &entries)
    }

    fn node(
        &self,
        path: &RelPath,
        now: Option<Node>,
        files: Vec<&CommittedFile>,
    ) -> Result<Option<Node>> {
        const SUBMODULE: &str = "160000";
        let file = match files[..] {
            _ if now.is_some_and(|node| node.left_out().is_some()) => return Ok(now),
            [file] if file.path == *path => file,
            _ => {
                let (folder, mode) = match now {
                    Some(Node::Dir { snapshot, mode }) => (snapshot, mode),
                    _ => (Snapshot::EMPTY, 0o755),
                };
                return Ok(Some(Node::Dir { snapshot: self.folder(path, folder, files)?, mode }));
            }
        };
        if file.mode == SUBMODULE {
            return Ok(now);
        }
        let id = match now.and_then(|node| node.blob()) {
            Some(id) if id.to_string() == file.id => id,
            _ => self.batch.add(Kind::Blob, &self.base.content(file)?)?,
        };
        // Git knows only whether a file is executable.
        let is_executable = file.mode == "100755";
        Ok(Some(match now {
            _ if file.mode == "120000" => Node::Link { id },
            Some(Node::File { mode, .. }) if (mode & 0o100 != 0) == is_executable => {
                Node::File { id, mode }
            }
            _ => Node::File { id, mode: if is_executable { 0o755 } else { 0o644 } },
        }))
    }
}
