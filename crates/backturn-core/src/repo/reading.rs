//! The two ways to read the history: through its index for a part, or all of it at once.

use super::{Locked, Repo, ScanScope};
use crate::{
    base::error::Result,
    history::{History, Ledger},
    store::layout,
};

impl Repo {
    /// Gives `read` a history that costs only as much as it looks at. If it meets a damaged line,
    /// its result is dropped and it is run again on the repaired history.
    pub(crate) fn with_history<T>(
        &self,
        mut read: impl FnMut(&mut History) -> Result<T>,
    ) -> Result<T> {
        if let Some(store) = self.store_if_open() {
            let ledger = Ledger::load(store)?;
            if History::is_sound(store, &ledger)
                && !store.has_journal()
                && let Some(mut history) = History::through_index(store, ledger)
            {
                let result = read(&mut history);
                if !history.has_met_damage() {
                    return result;
                }
                store.remove(layout::HISTORY_INDEX)?;
            }
        }
        read(&mut self.history()?)
    }

    /// Ends the history that [`Self::with_history`] gave with the workspace as it is now. This
    /// takes the lock, and first catches up with what was recorded meanwhile.
    pub(crate) fn extend_until_now(
        &self,
        history: &mut History,
        scope: impl FnOnce(&Ledger) -> ScanScope,
    ) -> Result<()> {
        let mut locked = self.lock()?;
        if !history.ledger().ends_like(&locked.ledger) {
            *history = locked.history()?;
        }
        locked.add_now(history, &scope(&locked.ledger)).map(drop)
    }

    /// The whole history. This waits for the lock only if there is something to repair or to recover.
    pub(crate) fn history(&self) -> Result<History> {
        let Some(store) = self.store_if_open() else { return Ok(History::default()) };
        match History::read(store)? {
            Some(history) if !store.has_journal() => Ok(history),
            _ => self.lock()?.history(),
        }
    }

    /// The whole history, up to the workspace as it is now. This takes the lock.
    pub(crate) fn history_until_now(&self) -> Result<History> {
        let mut locked = self.lock()?;
        let mut history = locked.history()?;
        locked.add_now(&mut history, &locked.usual_scope())?;
        Ok(history)
    }
}

impl Locked<'_> {
    /// Like [`Repo::with_history`].
    pub(crate) fn with_history<T>(
        &mut self,
        mut read: impl FnMut(&Self, &mut History) -> Result<T>,
    ) -> Result<T> {
        if let Some(mut history) = History::through_index(&self.store, self.ledger.clone()) {
            let result = read(self, &mut history);
            if !history.has_met_damage() {
                return result;
            }
            self.store.remove(layout::HISTORY_INDEX)?;
        }
        let mut history = self.history()?;
        read(self, &mut history)
    }

    /// The whole history, repaired if need be.
    pub(crate) fn history(&mut self) -> Result<History> {
        let history = History::read_locked(self)?;
        self.report_repairs();
        Ok(history)
    }
}
