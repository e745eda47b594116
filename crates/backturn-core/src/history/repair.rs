//! Bringing the history file, the chain of commits and the refs back into agreement.
//!
//! Each of the first two can rebuild the other. A checkpoint whose objects did not survive is
//! marked as lost, and is never replaced by another.

use std::collections::{BTreeMap, HashSet};

use super::{
    commits, file,
    ledger::RECENT_LINES,
    newer,
    record::{Checkpoint, Line, Record},
    writer::replace_refs,
};
use crate::{
    base::{error::Result, id::Id},
    store::{HISTORY_REF, LockedStore, Objects, ReachableObjects, Store, layout},
};

/// Damage that was mended, and that the user should hear of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repair {
    /// The history file was rebuilt from the commits.
    FileRebuilt,
    /// So many of the newest checkpoints were marked as lost.
    CheckpointsLost(usize),
}

pub(super) fn repair(store: &LockedStore<'_>) -> Result<Vec<Repair>> {
    let file::Contents { lines: listed, unreadable } = file::read_all(store)?;
    let in_file: HashSet<Id> = listed.iter().filter_map(|line| line.commit).collect();
    let tips = [store.read_ref(HISTORY_REF), listed.iter().rev().find_map(|line| line.commit)];
    let mut lines: BTreeMap<u64, Line> = listed.into_iter().map(|line| (line.n, line)).collect();
    let mut recovered = 0;
    for tip in tips.into_iter().flatten() {
        let has_gaps = lines.keys().next_back().is_some_and(|&last| last != lines.len() as u64);
        let chain = commits::read_chain(&store.objects, tip).map(|text| {
            // The commit is whole, so the line is not damaged, and must not be dropped.
            file::parse_losslessly(&store.objects, &text).ok_or_else(newer::unreadable_line)
        });
        let chain: Vec<Line> = chain
            .take_while(|line| {
                let commit = line.as_ref().ok().and_then(|line| line.commit);
                has_gaps || commit.is_none_or(|id| !in_file.contains(&id))
            })
            .collect::<Result<_>>()?;
        for line in chain {
            lines.entry(line.n).or_insert_with(|| {
                recovered += 1;
                line
            });
        }
    }
    let mut lines: Vec<Line> = lines.into_values().collect();

    let mut repairs = Vec::new();
    if recovered > 0 {
        repairs.push(Repair::FileRebuilt);
    }
    let committed = lines.iter().enumerate().filter(|(_, line)| line.commit.is_some());
    let recent = committed.rev().take(RECENT_LINES).last().map_or(0, |(position, _)| position);
    let is_missing =
        |line: &Line| line.commit.is_some_and(|commit| !store.objects.contains(commit));
    if store.file(layout::NEEDS_REPAIR).exists() || lines[recent..].iter().any(is_missing) {
        newer::require_understood(&lines[recent..])?;
        store.remove(layout::STAT_CACHE)?;
        let lost = recommit(store, &mut lines, recent)?;
        if lost > 0 {
            repairs.push(Repair::CheckpointsLost(lost));
        }
    }
    if !unreadable.is_empty() {
        store.keep_as_evidence("history", &unreadable)?;
    }
    install(store, &lines)?;
    store.remove(layout::NEEDS_REPAIR)?;
    Ok(repairs)
}

/// Makes `lines` the store's whole history.
pub(super) fn install(store: &LockedStore<'_>, lines: &[Line]) -> Result<()> {
    store.remove(layout::LEDGER_CACHE)?;
    store.remove(layout::HISTORY_INDEX)?;
    file::replace(store, lines)?;
    replace_refs(store, lines)
}

/// Gives `to`, which has the objects of `from`, the history up to the last checkpoint of `folder`.
pub(crate) fn copy_history(from: &Store, to: &LockedStore<'_>, folder: u32) -> Result<()> {
    let mut lines = file::read_all(from)?.lines;
    let of_folder =
        |record: &Record| record.checkpoint.as_ref().is_some_and(|point| point.folder == folder);
    let last = lines.iter().rposition(|line| line.records.iter().any(of_folder));
    lines.truncate(last.map_or(lines.len(), |last| last + 1));
    install(to, &lines)
}

/// Writes the commits of `lines[from..]` again without what is missing; returns how many
/// checkpoints are lost.
fn recommit(store: &LockedStore<'_>, lines: &mut [Line], from: usize) -> Result<usize> {
    let batch = store.batch();
    let mut previous = lines[..from].iter().rev().find_map(|line| line.commit);
    let (mut whole, mut lost) = (ReachableObjects::default(), HashSet::new());
    for line in &mut lines[from..] {
        for record in &mut line.records {
            if let Some(checkpoint) = &record.checkpoint
                && !is_whole(&store.objects, checkpoint, &mut whole)
            {
                lost.insert(checkpoint.id);
                record.lost = record.checkpoint.take().map(Box::new);
                record.failure =
                    Some("its data did not reach the disk, or was removed from it".to_owned());
            }
            if record.blob().is_some_and(|blob| !store.objects.contains(blob)) {
                record.forget_blob();
            }
            record.lose_outside_blobs(|blob| !store.objects.contains(blob));
        }
        previous = Some(commits::write_line(&batch, line, previous)?);
        line.commit = previous;
    }
    batch.finish()?;
    store.sync_objects()?;
    Ok(lost.len())
}

/// `whole` holds the objects already found to be present with all below them.
fn is_whole(objects: &Objects, checkpoint: &Checkpoint, whole: &mut ReachableObjects) -> bool {
    let known = whole.listed.len();
    whole.add(checkpoint.id);
    if let Some(inventory) = checkpoint.inventory_blob() {
        whole.add(inventory);
    }
    if let Some(git) = checkpoint.git_tree() {
        whole.add_tree(objects, git);
    }
    whole.add_snapshot(objects, checkpoint.snapshot);
    let present = whole.damage.is_none()
        && whole.listed[known..]
            .iter()
            .all(|&(id, _)| id == Id::EMPTY_TREE || objects.contains(id));
    if !present {
        *whole = ReachableObjects::default();
    }
    present
}
