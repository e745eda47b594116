//! Replacing the whole history with an edited one, as pruning, forgetting and repairing do.

use std::collections::{HashMap, hash_map::Entry};

use super::{
    Effect, Event, Position, Record, Writer, commits, file, ledger::Ledger, newer, record::Line,
    repair,
};
use crate::{
    base::{error::Result, id::Id},
    snapshot::Snapshot,
    store::{Batch, HISTORY_REF, LockedStore, layout},
};

/// The history's lines, open to change. Records keep their positions until it is installed.
pub(crate) struct Rewrite {
    lines: Vec<Line>,
}

impl Rewrite {
    /// The caller has read the history under this lock, so the file is sound.
    pub(crate) fn of(writer: &Writer<'_>) -> Result<Self> {
        let lines = file::read_all(&writer.store)?.lines;
        newer::require_understood(&lines)?;
        Ok(Self { lines })
    }

    pub(crate) fn records(&mut self) -> impl Iterator<Item = &mut Record> {
        self.lines.iter_mut().flat_map(|line| &mut line.records)
    }

    /// Every record, with its position in the history that was read.
    pub(crate) fn numbered_records(&mut self) -> impl Iterator<Item = (Position, &mut Record)> {
        Position::FIRST.until(Position::END).zip(self.records())
    }

    /// Drops the records whose positions `keeps` refuses.
    pub(crate) fn retain(&mut self, mut keeps: impl FnMut(Position) -> bool) {
        let mut positions = Position::FIRST.until(Position::END);
        for line in &mut self.lines {
            line.records.retain(|_| positions.next().is_some_and(&mut keeps));
        }
        // The last line stays, so that no number is used twice.
        let last = self.lines.last().map(|line| line.n);
        self.lines.retain(|line| !line.records.is_empty() || Some(line.n) == last);
    }

    /// Gives each checkpoint the snapshot that `replace` returns for its present one. A checkpoint
    /// whose snapshot changes, or whose commit `is_whole` refuses, gets a new commit and so a new
    /// id. The labels and operations that named the old id then name the new one.
    pub(crate) fn replace_snapshots(
        &mut self,
        batch: &Batch<'_>,
        mut is_whole: impl FnMut(Id) -> bool,
        mut replace: impl FnMut(Snapshot) -> Result<Snapshot>,
    ) -> Result<()> {
        let mut replaced: HashMap<Snapshot, Snapshot> = HashMap::new();
        let mut renamed: HashMap<Id, Id> = HashMap::new();
        for line in &mut self.lines {
            for record in &mut line.records {
                let Some(checkpoint) = &mut record.checkpoint else { continue };
                let snapshot = match replaced.entry(checkpoint.snapshot) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(slot) => *slot.insert(replace(checkpoint.snapshot)?),
                };
                if snapshot != checkpoint.snapshot || !is_whole(checkpoint.id) {
                    let id = commits::write_checkpoint(batch, snapshot, record.time, line.n)?;
                    let id = *renamed.entry(checkpoint.id).or_insert(id);
                    record.formerly.push(checkpoint.id);
                    checkpoint.id = id;
                    checkpoint.snapshot = snapshot;
                }
            }
        }
        for id in self.records().flat_map(|record| mentions(&mut record.event)) {
            *id = renamed.get(id).copied().unwrap_or(*id);
        }
        Ok(())
    }

    /// Puts the refs in one file, since each takes a block of the disk. Nothing else changes.
    pub(crate) fn pack_refs(&self, store: &LockedStore<'_>) -> Result<()> {
        super::writer::replace_refs(store, &self.lines)
    }

    /// Makes this the store's history, with the objects of `batch`. A crash leaves it or the old one.
    pub(crate) fn install(mut self, writer: &mut Writer<'_>, batch: Batch<'_>) -> Result<()> {
        let store = &writer.store;
        let mut previous = None;
        for line in &mut self.lines {
            previous = Some(commits::write_line(&batch, line, previous)?);
            line.commit = previous;
        }
        batch.finish()?;
        writer.sync()?;
        // The ref goes first. Otherwise a repair after a crash here would bring the dropped lines
        // back from the old chain of commits.
        store.set_ref(HISTORY_REF, None)?;
        store.sync_refs()?;
        repair::install(store, &self.lines)?;
        store.remove(layout::NEEDS_REPAIR)?;
        writer.ledger = Ledger::load(store)?;
        let _ = writer.ledger.save_if_due(store); // The next writer tries again.
        Ok(())
    }
}

/// The checkpoints of this store that an event names.
fn mentions(event: &mut Event) -> Vec<&mut Id> {
    match event {
        Event::Label { of, .. } => vec![of],
        Event::Operation(operation) => {
            let others = match &mut operation.effect {
                Effect::Restore { to: id, .. }
                | Effect::Recover { from: id, .. }
                | Effect::Redo { of: id } => vec![id],
                Effect::TakeBack { adoptions, .. } => adoptions.iter_mut().collect(),
                Effect::Adopt { .. } | Effect::ConversationOnly {} | Effect::BisectMove {} => {
                    Vec::new()
                }
            };
            others.into_iter().chain([&mut operation.safety]).collect()
        }
        _ => Vec::new(),
    }
}
