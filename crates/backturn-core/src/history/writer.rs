//! Adding to the history. The order of writing is objects, the history file, then refs, so that
//! a crash leaves at worst some unused objects, or refs that the next writer brings up to date.

use super::{
    History, commits, file,
    ledger::Ledger,
    record::{Line, Record},
    repair::{self, Repair},
};
use crate::{
    base::{error::Result, id::Id, progress::Progress},
    snapshot::Snapshot,
    store::{Batch, HISTORY_REF, LockedStore, RefNames, Store, Written, layout},
};

/// After so many turns, their refs are packed and the index is brought up to date.
const TURNS_BETWEEN_TIDYING: u64 = 64;

/// Holds the store's lock.
pub(crate) struct Writer<'a> {
    pub store: LockedStore<'a>,
    pub ledger: Ledger,
    /// What had to be mended, for the user.
    pub repairs: Vec<Repair>,
}

impl<'a> Writer<'a> {
    /// Waits for the lock, then mends whatever a crash left.
    pub(crate) fn open(store: &'a Store, progress: &Progress) -> Result<Self> {
        let store = store.lock(progress)?;
        store.set_aside_torn_packs(layout::NEEDS_REPAIR)?;
        let ledger = Ledger::load(&store)?;
        let needs_repair = !ledger.agrees_with(&store) || store.file(layout::NEEDS_REPAIR).exists();
        let mut writer = Self { store, ledger, repairs: Vec::new() };
        if needs_repair {
            writer.repair()?;
        }
        let _ = writer.ledger.save_if_due(&writer.store); // The next writer tries again.
        Ok(writer)
    }

    pub(super) fn repair(&mut self) -> Result<()> {
        self.repairs.extend(repair::repair(&self.store)?);
        self.ledger = Ledger::load(&self.store)?;
        Ok(())
    }

    /// The commit for a checkpoint that the next line will record.
    pub(crate) fn commit_checkpoint(
        &self,
        batch: &Batch<'_>,
        snapshot: Snapshot,
        time: i64,
    ) -> Result<Id> {
        commits::write_checkpoint(batch, snapshot, time, self.ledger.lines + 1)
    }

    /// Records `records`, with the objects of `batch`. Success means that they are in the history.
    pub(crate) fn append(&mut self, batch: Batch<'_>, records: Vec<Record>) -> Result<Written> {
        self.store.migrate()?;
        let mut line = self.next_line(records);
        line.commit = Some(commits::write_line(&batch, &line, self.ledger.last_commit())?);
        let written = batch.finish()?;
        let round = self.ledger.turn_refs / TURNS_BETWEEN_TIDYING;
        self.append_line(&line)?;
        // These all follow from the history file, and a later writer catches up on them.
        let has_refs = add_refs(&self.store, &line).is_ok();
        let _ = self.ledger.save_if_due(&self.store);
        if has_refs && self.ledger.turn_refs / TURNS_BETWEEN_TIDYING > round {
            let _ = self.store.pack_turn_refs(&self.store.turn_refs());
            // Reading through the index saves it, which spares the next reader these lines.
            History::through_index(&self.store, self.ledger.clone());
        }
        self.store.keep_reserve();
        Ok(written)
    }

    /// Records a failure, in the history file alone if objects cannot be written.
    pub(crate) fn append_failure(&mut self, records: Vec<Record>) -> Result<()> {
        if self.append(self.store.batch(), records.clone()).is_ok() {
            return Ok(());
        }
        self.store.migrate()?;
        self.append_line(&self.next_line(records))
    }

    fn next_line(&self, records: Vec<Record>) -> Line {
        Line {
            n: self.ledger.lines + 1,
            commit: None,
            quiet: false,
            records: records.into(),
            verbatim: None,
        }
    }

    fn append_line(&mut self, line: &Line) -> Result<()> {
        self.ledger.end = file::append(&self.store, line, self.ledger.end)?;
        self.ledger.apply(line);
        Ok(())
    }

    /// Waits until everything recorded so far is on disk.
    pub(crate) fn sync(&self) -> Result<()> {
        self.store.sync_objects()?;
        file::sync(&self.store)
    }
}

/// The refs of the turns that `lines` end. One whose capture failed names nothing.
fn turn_refs(store: &Store, lines: &[Line]) -> impl Iterator<Item = (String, Option<Id>)> {
    let names = RefNames::of(store.dir());
    lines.iter().flat_map(|line| &line.records).filter_map(move |record| {
        let id = record.checkpoint.as_ref().map(|checkpoint| checkpoint.id);
        Some((names.turn(&record.session, record.ends_turn()?), id))
    })
}

/// The history's own ref goes last: once it is right, so are the others.
fn add_refs(store: &LockedStore<'_>, line: &Line) -> Result<()> {
    for (name, id) in turn_refs(store, std::slice::from_ref(line)) {
        store.set_ref(&name, id)?;
    }
    store.set_ref(HISTORY_REF, line.commit)
}

/// Leaves the store with just the refs of `lines`.
pub(super) fn replace_refs(store: &LockedStore<'_>, lines: &[Line]) -> Result<()> {
    store.pack_turn_refs(&turn_refs(store, lines).collect())?;
    store.set_ref(HISTORY_REF, lines.iter().rev().find_map(|line| line.commit))
}
