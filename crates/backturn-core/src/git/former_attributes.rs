//! The `.gitattributes` files of the commits that were checked out in a work tree before.
//!
//! Git does not look at a file again when its attributes change, so the index can still name a
//! blob that was made under attributes which are long gone.

use std::collections::HashSet;

use bstr::ByteSlice;
use gix_object::{CommitRefIter, TreeRefIter};

use super::{Head, Index, Repository, read_file};
use crate::base::{
    id::{HASH, Id},
    path::RelPath,
};

/// The search is on the agent's path, so it ends after reading this many commits and trees.
const MOST_OBJECTS: usize = 2000;

pub(super) struct AttributesFile {
    pub folder: RelPath,
    pub text: Vec<u8>,
}

/// Searches the commits of `HEAD`'s reflog, the newest first. Folders that are the same in the
/// index are skipped, so a fresh clone costs one read.
pub(super) fn find(
    repo: &Repository,
    index: &Index,
    read_object: &dyn Fn(Id) -> Option<Vec<u8>>,
) -> Vec<AttributesFile> {
    let mut seen: HashSet<(RelPath, Id)> = index.cached_trees().into_iter().collect();
    let mut found = Vec::new();
    let mut objects_read = 0;
    for commit in checked_out_commits(repo) {
        objects_read += 1;
        let Some(commit) = read_object(commit) else { continue };
        let Ok(root) = CommitRefIter::from_bytes(&commit, HASH).tree_id() else { continue };
        let mut pending = Vec::from_iter(Id::from_oid(&root).map(|id| (RelPath::default(), id)));
        while let Some((folder, tree)) = pending.pop() {
            if objects_read >= MOST_OBJECTS {
                return found;
            }
            if !seen.insert((folder.clone(), tree)) {
                continue;
            }
            objects_read += 1;
            let tree = read_object(tree).unwrap_or_default();
            for entry in TreeRefIter::from_bytes(&tree, HASH).map_while(Result::ok) {
                let Some(id) = Id::from_oid(entry.oid) else { continue };
                if entry.mode.is_tree() {
                    pending.push((folder.join(entry.filename), id));
                } else if entry.filename == ".gitattributes"
                    && seen.insert((folder.clone(), id))
                    && let Some(text) = read_object(id)
                {
                    found.push(AttributesFile { folder: folder.clone(), text });
                }
            }
        }
    }
    found
}

/// `HEAD`'s commit and those of its reflog, the newest first, each once.
fn checked_out_commits(repo: &Repository) -> Vec<Id> {
    let head = Head::read(repo).and_then(|head| head.commit);
    let mut commits = Vec::from_iter(head.and_then(|hex| Id::from_hex(hex.as_bytes())));
    let reflog = read_file(&repo.git_dir.join("logs/HEAD")).unwrap_or_default();
    for line in reflog.lines().rev().take(MOST_OBJECTS) {
        // A line starts with the commit that `HEAD` left.
        commits.extend(line.fields_with(|c| c == ' ').next().and_then(Id::from_hex));
    }
    let mut seen = HashSet::from([Id::NULL]);
    commits.retain(|&commit| seen.insert(commit));
    commits
}
