//! Reading a history from its store: whole, or through the saved index.

use std::fs::File;

use super::{
    History, Ledger, Line, Writer,
    file::{self, Imprint},
    index::Index,
    pages::Pages,
    slots::Slots,
};
use crate::{
    base::error::Result,
    saved::SavedSets,
    store::{Store, layout},
};

/// The index is saved once it has this many lines more than its saved copy.
const SAVE_AFTER: u64 = 64;

impl History {
    /// Reads every line without the lock. `None` means that it needs a writer's attention first.
    pub(crate) fn read(store: &Store) -> Result<Option<Self>> {
        let history = Self::from_file(store)?;
        Ok(Self::is_sound(store, &history.ledger).then_some(history))
    }

    /// A failure to tell is left for the writer to report.
    pub(crate) fn is_sound(store: &Store, ledger: &Ledger) -> bool {
        store.objects.refresh().is_ok()
            && ledger.agrees_with(store)
            && store.torn_packs().is_ok_and(|torn| torn.is_empty())
            && !store.file(layout::NEEDS_REPAIR).exists()
    }

    /// Reads every line under the lock, and repairs the history if need be.
    pub(crate) fn read_locked(writer: &mut Writer<'_>) -> Result<Self> {
        let history = Self::from_file(&writer.store)?;
        if !history.ledger.damaged && history.ledger.lines == writer.ledger.lines {
            return Ok(history);
        }
        writer.repair()?;
        Self::from_file(&writer.store)
    }

    pub(crate) fn revision(store: &Store) -> u64 {
        file::size(store)
    }

    /// Whatever the file holds, with no check that it is sound.
    pub(crate) fn from_file(store: &Store) -> Result<Self> {
        const USUAL_RECORD: u64 = 400;
        let mut history = Self { saved: SavedSets::of(store), ..Self::default() };
        history.records.reserve((file::size(store) / USUAL_RECORD).min(1 << 20) as usize);
        let ending = file::read_from(store, 0, |line, imprint| {
            history.ledger.apply(&line);
            history.add_line(line, imprint);
        })?;
        history.ledger.end_with(ending);
        history.index.settle();
        Ok(history)
    }

    /// The history that `ledger` sums up, of which only the lines since the saved index are parsed
    /// now. The caller must ask [`Self::has_met_damage`] before it trusts what it has read.
    /// Returns `None` if those lines are damaged, or if the file was replaced meanwhile.
    pub(crate) fn through_index(store: &Store, ledger: Ledger) -> Option<Self> {
        let file = File::open(store.file(layout::HISTORY)).ok()?;
        let mut history = Self { saved: SavedSets::of(store), ..Self::default() };
        if let Some(index) = Index::load(store)
            && let Some(pages) = Pages::open(file.try_clone().ok()?, &index)
        {
            history.turns = Slots::with_room_for(index.turns.len());
            history.index = index;
            history.pages = Some(pages);
        }
        let rest = history.index.head.bytes..ledger.end;
        let add = |line, imprint| history.add_line(line, imprint);
        let ending = file::read_part(&store.objects, &file, rest, add).ok()?;

        let head = &history.index.head;
        let is_whole = !ending.damaged && !head.is_out_of_order && head.bytes == ledger.end;
        if !is_whole || head.last_commit != ledger.last_commit() {
            return None;
        }
        if history.index.new_lines >= SAVE_AFTER {
            // Without it, the next reader only parses those lines again.
            let _ = store.replace_cache(layout::HISTORY_INDEX, &history.index.encode());
        }
        history.index.settle();
        history.ledger = ledger;
        Some(history)
    }

    /// Gives `read` whatever the file holds, with no repair. This is for a look into the store of
    /// another workspace.
    pub(crate) fn peek<T>(store: &Store, read: impl Fn(&Self) -> T) -> Result<T> {
        if let Some(history) = Self::through_index(store, Ledger::load(store)?) {
            let result = read(&history);
            if !history.has_met_damage() {
                return Ok(result);
            }
        }
        Ok(read(&Self::from_file(store)?))
    }

    /// Whether some records are only read when they are asked for.
    pub(crate) fn is_indexed(&self) -> bool {
        self.pages.is_some()
    }

    /// Whether a line that was read through the index was not what the index had seen.
    pub(crate) fn has_met_damage(&self) -> bool {
        self.pages.as_ref().is_some_and(Pages::has_met_damage)
    }

    /// Adds a line that no file holds.
    #[cfg(any(test, feature = "fuzzing"))]
    pub(crate) fn push_line(&mut self, line: Line) {
        self.ledger.apply(&line);
        self.add_line(line, Imprint::of(b""));
    }

    fn add_line(&mut self, line: Line, imprint: Imprint) {
        self.index.add_line(&line, imprint);
        for record in line.records {
            self.push(record);
        }
    }
}
