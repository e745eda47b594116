//! The commits that backturn writes, all with its own identity.
//!
//! A checkpoint has no parents, so that any one can be dropped. Each line of history is also a
//! commit, whose parents are the line before and its checkpoints: that chain keeps everything
//! reachable for git, and lets the history file be rebuilt.

use std::fmt::Write;

use gix_object::{CommitRef, Kind, tree::EntryKind};

use super::record::Line;
use crate::{
    base::{
        error::{Error, Result},
        id::{HASH, Id},
    },
    snapshot::{Snapshot, write_tree},
    store::{Batch, Objects, ReachableObjects},
};

const HISTORY_SUBJECT: &str = "backturn history\n\n";

pub(crate) fn write(
    batch: &Batch<'_>,
    tree: Id,
    parents: &[Id],
    time: i64,
    message: &str,
) -> Result<Id> {
    if tree == Id::EMPTY_TREE {
        batch.add(Kind::Tree, b"")?;
    }
    let mut commit = format!("tree {tree}\n");
    // Writing to a string cannot fail.
    for parent in parents {
        let _ = writeln!(commit, "parent {parent}");
    }
    let signature = format!("backturn <backturn@localhost> {} +0000", time.max(0) / 1000);
    let _ = write!(commit, "author {signature}\ncommitter {signature}\n\n{message}\n");
    batch.add(Kind::Commit, commit.as_bytes())
}

/// `line` is the number of the line that will record it, which makes every id distinct.
pub(super) fn write_checkpoint(
    batch: &Batch<'_>,
    snapshot: Snapshot,
    time: i64,
    line: u64,
) -> Result<Id> {
    let message = format!("backturn checkpoint {line}\n\nNotes: {}", snapshot.notes);
    write(batch, snapshot.tree, &[], time, &message)
}

pub(super) fn write_line(batch: &Batch<'_>, line: &Line, previous: Option<Id>) -> Result<Id> {
    let checkpoints = || line.records.iter().filter_map(|record| record.checkpoint.as_ref());
    let mut parents: Vec<Id> =
        previous.into_iter().chain(checkpoints().map(|point| point.id)).collect();
    parents.dedup();

    let trees = checkpoints().flat_map(|point| [Some(point.snapshot.notes), point.git_tree()]);
    let trees = trees.flatten().map(|id| (EntryKind::Tree, id));
    let blobs = line.records.iter().filter_map(|record| record.blob());
    let inventories = checkpoints().filter_map(|point| point.inventory_blob());
    let outside = line.records.iter().flat_map(|record| record.outside_blobs());
    let blobs = blobs.chain(outside).chain(inventories).map(|id| (EntryKind::Blob, id));

    let mut held: Vec<_> = (trees.chain(blobs))
        .filter(|(_, id)| *id != Id::EMPTY_TREE)
        .map(|(kind, id)| (id.to_string(), kind, id))
        .collect();
    held.sort();
    held.dedup();
    let tree = write_tree(batch, held.iter().map(|(name, kind, id)| (*kind, name.as_bytes(), id)))?;

    let json = serde_json::to_string(&Line { commit: None, ..line.clone() }).expect("plain data");
    let time = line.records.first().map_or(0, |record| record.time);
    write(batch, tree, &parents, time, &format!("{HISTORY_SUBJECT}{json}"))
}

/// The JSON in a history commit's message, and the history commit before it.
pub(super) fn read_line_text(objects: &Objects, id: Id) -> Option<(Vec<u8>, Option<Id>)> {
    let bytes = objects.read(id).ok()?;
    let commit = CommitRef::from_bytes(&bytes, HASH).ok()?;
    let json = commit.message.strip_prefix(HISTORY_SUBJECT.as_bytes())?;
    Some((json.to_vec(), commit.parents().next().and_then(|parent| Id::from_oid(&parent))))
}

/// The chain that ends at `tip` as lines of the history file, newest first, as far as its commits
/// can be read.
pub(super) fn read_chain(objects: &Objects, tip: Id) -> impl Iterator<Item = Vec<u8>> {
    let mut next = Some(tip);
    std::iter::from_fn(move || {
        let id = next.take()?;
        let (json, previous) = read_line_text(objects, id)?;
        next = previous;
        let mut fields: serde_json::Map<_, _> = serde_json::from_slice(&json).ok()?;
        fields.insert("commit".to_owned(), id.to_string().into());
        Some([serde_json::to_vec(&fields).ok()?, b"\n".to_vec()].concat())
    })
}

impl super::History {
    /// Adds the chain that ends at `tip`, without its checkpoints.
    pub(crate) fn add_chain(
        objects: &Objects,
        tip: Id,
        needed: &mut ReachableObjects,
    ) -> Result<()> {
        let mut next = Some(tip);
        while let Some(id) = next.filter(|&id| !needed.has_walked(id)) {
            let bytes = objects.read(id)?;
            let commit = CommitRef::from_bytes(&bytes, HASH)
                .map_err(|_| Error::damaged(format!("commit {id} is malformed")))?;
            needed.add(id);
            Id::from_oid(&commit.tree())
                .into_iter()
                .for_each(|tree| needed.add_tree(objects, tree));
            next = commit.parents().next().and_then(|parent| Id::from_oid(&parent));
        }
        Ok(())
    }
}
