//! What forgetting, pruning and checking do about the files outside the workspace.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{
    base::{id::Id, path::RelPath},
    history::{Event, History, OutsideChange, Position, Record},
    snapshot::{Node, Reason},
    store::Objects,
};

/// The record whose checkpoint decides how long the outside versions of the record at `at` are
/// kept. A step's versions serve its whole turn, so they outlast the step's own checkpoint.
fn keeper(history: &History, at: Position) -> Position {
    let record = history.record(at);
    match record.event {
        Event::StepEnd { turn, .. } => {
            history.turn(&record.session, turn).map_or(at, |turn| turn.begin)
        }
        _ => at,
    }
}

/// Whether the outside versions of the record at `at` go when the checkpoints in `expiring` do.
pub(super) fn expires(history: &History, at: Position, expiring: &HashSet<Id>) -> bool {
    let record = history.record(at);
    if record.outside().is_empty() {
        return false;
    }
    let keeper = history.record(keeper(history, at));
    // Where the keeper's capture failed, the record's own checkpoint decides.
    let checkpoint = keeper.checkpoint.as_ref().or(record.checkpoint.as_ref());
    keeper.has_expired() || checkpoint.is_some_and(|checkpoint| expiring.contains(&checkpoint.id))
}

/// The blobs of outside files that each checkpoint keeps in the store.
pub(super) fn blobs_by_checkpoint(history: &History) -> HashMap<Id, Vec<Id>> {
    let mut blobs: HashMap<Id, Vec<Id>> = HashMap::new();
    for (at, record) in history.numbered_records() {
        if !record.outside().is_empty()
            && let Some(checkpoint) = history.checkpoint(keeper(history, at))
        {
            blobs.entry(checkpoint.id).or_default().extend(record.outside_blobs());
        }
    }
    blobs
}

/// The versions that `record` holds at or below `path`.
pub(super) fn blobs_of(record: &Record, path: &RelPath) -> Vec<Id> {
    let changes = record.outside().iter().filter(|change| change.path.is_within(path));
    changes.flat_map(OutsideChange::blobs).collect()
}

pub(super) fn forget(record: &mut Record, path: &RelPath) {
    for change in record.outside_mut().into_iter().flatten() {
        if change.path.is_within(path) {
            change.leave_out(Reason::Forgotten, |_| true);
        }
    }
}

/// The outside paths of which the history has forgotten a version.
pub(super) fn forgotten_paths(history: &History) -> BTreeSet<RelPath> {
    let forgotten = Some(Node::LeftOut(Reason::Forgotten));
    let changes = history.records().flat_map(Record::outside);
    let changes = changes.filter(|change| change.old == forgotten || change.new == forgotten);
    changes.map(|change| change.path.clone()).collect()
}

/// The outside paths of which `record` names a version that cannot be read.
pub(super) fn damaged_paths(objects: &Objects, record: &Record) -> Vec<RelPath> {
    let is_damaged = |change: &&OutsideChange| change.blobs().any(|id| !objects.is_sound(id));
    record.outside().iter().filter(is_damaged).map(|change| change.path.clone()).collect()
}
