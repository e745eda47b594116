//! The two ways to read the history: through its index, or all of it at once.

use super::{Locked, Repo, ScanScope};
use crate::{
    base::error::Result,
    history::{History, Ledger},
    store::layout,
};

impl Repo {
    /// Gives `read` a history that costs only as much as it looks at. If it meets a damaged line,
    /// its result is dropped and it is run again on the repaired history. So `read` must record
    /// nothing, and a notice about what it found is given afterwards.
    pub(crate) fn with_history<T>(&self, read: impl FnMut(&mut History) -> Result<T>) -> Result<T> {
        self.keep_history_after(read).map(|(_, result)| result)
    }

    /// Like [`Self::with_history`], for a reader that goes on later. It must then ask
    /// [`History::has_met_damage`] itself.
    pub(crate) fn keep_history_after<T>(
        &self,
        mut read: impl FnMut(&mut History) -> Result<T>,
    ) -> Result<(History, T)> {
        if let Some(store) = self.store_if_open() {
            let ledger = Ledger::load(store)?;
            if History::is_sound(store, &ledger)
                && !store.has_journal()
                && let Some(mut history) = History::through_index(store, ledger)
            {
                let result = read(&mut history);
                if !history.has_met_damage() {
                    return result.map(|result| (history, result));
                }
                store.remove(layout::HISTORY_INDEX)?;
            }
        }
        let mut history = self.whole_history()?;
        read(&mut history).map(|result| (history, result))
    }

    /// Ends `history` with the workspace as it is now. This takes the lock, and first catches up
    /// with what was recorded meanwhile.
    pub(crate) fn extend_until_now(
        &self,
        history: &mut History,
        scope: impl FnOnce(&Ledger) -> ScanScope,
    ) -> Result<()> {
        let mut locked = self.lock()?;
        // A history that has met damage stays, since it has yet to say so.
        if !history.ledger().ends_like(&locked.ledger) && !history.has_met_damage() {
            let indexed = history.is_indexed().then(|| locked.indexed_history()).flatten();
            *history = indexed.map_or_else(|| locked.whole_history(), Ok)?;
        }
        locked.add_now(history, &scope(&locked.ledger)).map(drop)
    }

    /// Like [`Self::extend_until_now`], for a list that is worth showing without the newest edits,
    /// as on a full disk or if the folder is gone.
    pub(crate) fn try_to_extend_until_now(&self, history: &mut History) {
        if let Err(cause) = self.extend_until_now(history, ScanScope::usual) {
            log::debug!("the history lacks the newest edits: {cause}");
        }
    }

    /// Every record, for work that needs them all, or that could not be begun again. This waits for
    /// the lock only if there is something to repair or to recover.
    pub(crate) fn whole_history(&self) -> Result<History> {
        let Some(store) = self.store_if_open() else { return Ok(History::default()) };
        match History::read(store)? {
            Some(history) if !store.has_journal() => Ok(history),
            _ => self.lock()?.whole_history(),
        }
    }

    /// Like [`Self::whole_history`], up to the workspace as it is now. This takes the lock.
    pub(crate) fn whole_history_until_now(&self) -> Result<History> {
        let mut history = self.whole_history()?;
        self.extend_until_now(&mut history, ScanScope::usual)?;
        Ok(history)
    }
}

impl Locked<'_> {
    /// Like [`Repo::with_history`].
    pub(crate) fn with_history<T>(
        &mut self,
        mut read: impl FnMut(&Self, &mut History) -> Result<T>,
    ) -> Result<T> {
        if let Some(mut history) = self.indexed_history() {
            let result = read(self, &mut history);
            if !history.has_met_damage() {
                return result;
            }
            self.store.remove(layout::HISTORY_INDEX)?;
        }
        let mut history = self.whole_history()?;
        read(self, &mut history)
    }

    fn indexed_history(&self) -> Option<History> {
        History::through_index(&self.store, self.ledger.clone())
    }

    /// Every record, repaired if need be.
    pub(crate) fn whole_history(&mut self) -> Result<History> {
        let history = History::read_locked(self)?;
        self.report_repairs();
        Ok(history)
    }
}
