//! Which objects must stay, and dropping the rest while recording goes on.

use crate::{
    base::{environment::Environment, error::Result, id::Id},
    history::{History, Record, Writer},
    scan::Cache,
    store::{HISTORY_REF, ReachableObjects, Store},
};

/// Adds the checkpoints, the newest first so that older ones become deltas of them.
pub(super) fn add_checkpoints(store: &Store, history: &History, needed: &mut ReachableObjects) {
    add_records(store, history.records().rev(), needed);
}

/// Adds the objects that `records` name.
pub(super) fn add_records<'a>(
    store: &Store,
    records: impl Iterator<Item = &'a Record>,
    needed: &mut ReachableObjects,
) {
    for record in records {
        for blob in record.outside_blobs() {
            needed.add(blob);
        }
        if let Some(checkpoint) = &record.checkpoint {
            needed.add(checkpoint.id);
            if let Some(inventory) = checkpoint.inventory_blob() {
                needed.add(inventory);
            }
            needed.add_snapshot(&store.objects, checkpoint.snapshot);
            if let Some(git) = checkpoint.git_tree() {
                needed.add_tree(&store.objects, git);
            }
        }
        record.blob().into_iter().for_each(|blob| needed.add(blob));
    }
}

/// Adds what the history file has now. This takes no lock, so it may miss the newest.
fn add_history(store: &Store, needed: &mut ReachableObjects) -> Result<()> {
    let history = History::from_file(store)?;
    store.objects.refresh()?;
    add_checkpoints(store, &history, needed);
    store
        .read_ref(HISTORY_REF)
        .map_or(Ok(()), |tip| History::add_chain(&store.objects, tip, needed))
}

/// Completes `needed`, and makes sure that all of it is on disk.
pub(super) fn complete(writer: &Writer<'_>, needed: &mut ReachableObjects) -> Result<()> {
    writer.sync()?;
    add_history(&writer.store, needed)?;
    // The next scan takes the cache's word that these are stored.
    if let Some(snapshot) = Cache::drop_witnesses(&writer.store)? {
        needed.add_snapshot(&writer.store.objects, snapshot);
    }
    needed.require_complete()
}

/// Adds what waiting plans and open timelines need.
fn add_leased(store: &Store, needed: &mut ReachableObjects) {
    // `forget` heeds no lease, so some of these objects may be gone. That must not stop a prune.
    let mut leased = ReachableObjects::default();
    for lease in store.leased_objects() {
        for tree in lease.trees {
            if !needed.has_walked(tree) {
                leased.add_tree(&store.objects, tree);
            }
        }
        for blob in lease.blobs {
            leased.add(blob);
        }
    }
    for (id, _) in leased.listed {
        if !needed.contains(id) && store.objects.contains(id) {
            needed.spare(id);
        }
    }
}

/// Drops every object that nothing needs, but for `spared`. The caller is the only one doing upkeep.
pub(super) fn collect(env: &Environment, store: &Store, spared: Vec<Id>) -> Result<()> {
    let mut needed = ReachableObjects::default();
    add_history(store, &mut needed)?;
    let lock = |needed: &mut ReachableObjects| -> Result<Writer<'_>> {
        let writer = Writer::open(store, &env.progress)?;
        complete(&writer, needed)?;
        add_leased(store, needed);
        Ok(writer)
    };
    let old = lock(&mut needed).map(|writer| writer.store.old_packs())?;
    spared.into_iter().for_each(|id| needed.spare(id));
    let (mut old, free) = (old.worth_rewriting(&needed), store.free_space());
    // On a full disk, a pack is only rewritten for what that drops.
    let has_room = old.needed_bytes(&needed) < free;
    if !has_room {
        old = old.with_garbage(&needed);
    }

    let mut is_copied = false;
    let pieces = old.in_pieces(&needed, free);
    // A pack's space is only free once no value has it open.
    let mut all = has_room.then_some(old);
    for (number, piece) in pieces.into_iter().enumerate() {
        // The first piece holds nothing that is needed, and goes without a copy.
        if let Some(all) = all.take_if(|_| number == 1) {
            is_copied = store.copy_densely(env, &all, &needed)?;
        }
        if number > 0 && !is_copied {
            store.copy_plainly(&piece, &needed)?;
        }
        let writer = lock(&mut needed)?;
        writer.store.drop_packs(&piece, &needed)?;
    }
    drop(all);
    let writer = lock(&mut needed)?;
    writer.store.drop_leftovers(&needed)
}
