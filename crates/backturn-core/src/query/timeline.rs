//! The history held open, for a front end that shows a little of it at a time.

use rayon::prelude::*;

use super::{
    Entry, Query,
    log::Lister,
    pending::{PendingEntry, pending_entries},
    search,
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        threads::on_all_cores,
    },
    diff::{self, Diff},
    history::{History, Link, Position},
    store::{Lease, Objects, Store, layout},
};

/// A session's entries and those of the sessions that it was cleared from, as of one moment.
/// Their changes are only worked out when asked for.
#[derive(Debug)]
pub struct Timeline<'a> {
    history: History,
    store: &'a Store,
    session: String,
    pending: Vec<PendingEntry>,
    entries: Vec<Entry>,
    /// Keeps the scan of the workspace as it is now from being pruned.
    _lease: Option<Lease>,
}

impl<'a> Query<'a> {
    /// The timeline of `session`, or else of the usual one, up to the workspace as it is now.
    pub(crate) fn timeline(&self, session: Option<&str>) -> Result<Timeline<'a>> {
        self.timeline_with(session, false)
    }

    /// A timeline with the entries of every session, whose turns are named as the usual one sees them.
    pub(crate) fn whole_timeline(&self) -> Result<Timeline<'a>> {
        self.timeline_with(None, true)
    }

    fn timeline_with(&self, session: Option<&str>, all_sessions: bool) -> Result<Timeline<'a>> {
        let store = self.repo.store()?;
        let (history, (session, lease, (pending, entries))) =
            self.repo.keep_history_after(|history| {
                self.repo.try_to_extend_until_now(history);
                let lease = history.lease_now(store, Vec::new(), Vec::new());
                let session = match session {
                    Some(name) => history.ledger().find_session(name)?.to_owned(),
                    None => self.caller.session_in(self.repo, history.ledger())?,
                };
                history.view_from(&session);
                let listed = (!all_sessions).then_some(session.as_str());
                let outlines = outlines(history, &store.objects, listed)?;
                Ok((session, lease, outlines))
            })?;
        Ok(Timeline { history, store, session, pending, entries, _lease: lease })
    }

    /// A number that changes whenever something is recorded.
    pub(crate) fn revision(&self) -> u64 {
        self.repo.store().map_or(0, History::revision)
    }
}

/// The entries of `session` and of the sessions that it was cleared from, or else of every session.
fn outlines(
    history: &History,
    objects: &Objects,
    session: Option<&str>,
) -> Result<(Vec<PendingEntry>, Vec<Entry>)> {
    let mut all = pending_entries(history, session);
    for parent in session.into_iter().flat_map(|session| history.ancestors_of(session)) {
        let is_pruned = history.start_of(&parent.session).is_none();
        if parent.link == Link::Cleared && !is_pruned {
            let start = all.first().map_or(Position::END, |entry| entry.at);
            let mut earlier = pending_entries(history, Some(&parent.session));
            earlier.retain(|entry| entry.at < start);
            all.splice(..0, earlier);
        }
    }
    let is_shown = |entry: &PendingEntry| !entry.is_idle(history, objects);
    let all: Vec<PendingEntry> = on_all_cores(|| all.into_par_iter().filter(is_shown).collect());
    let mut lister = Lister::new(history, objects);
    lister.mark_turns_left_by(session);
    let outline = |entry| lister.outline(entry);
    let entries = on_all_cores(|| all.par_iter().map(outline).collect::<Result<_>>())?;
    Ok((all, entries))
}

impl Timeline<'_> {
    /// The session.
    pub fn session(&self) -> &str {
        &self.session
    }

    /// Its entries, oldest first, each with an empty `diff`.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The indexes of the entries that added or removed `text`, or changed a path that has it or
    /// that it matches as a glob.
    pub(crate) fn search_changes(&self, text: &str) -> Vec<usize> {
        let (objects, lower_case) = (&self.store.objects, text.to_lowercase());
        let has_match = |pending: &PendingEntry| {
            let diff = pending.changes(&self.history, objects, None, &[]).unwrap_or_default();
            diff.files.iter().any(|change| {
                change.path.to_string().to_lowercase().contains(&lower_case)
                    || search::matches_glob(text.as_bytes(), &change.path)
                    || search::adds_or_removes(objects, change, text).unwrap_or(false)
            })
        };
        on_all_cores(|| self.pending.par_iter().positions(has_match).collect())
    }

    /// What the entry at `index` changed, or one of its steps did, with lines counted.
    pub fn changes(&self, index: usize, step: Option<u32>) -> Result<Diff> {
        let gone = || {
            Error::new(ErrorKind::NotFound, "there is no such entry")
                .with_hint("Read the timeline again.")
        };
        let (pending, objects) = (self.pending.get(index).ok_or_else(gone)?, &self.store.objects);
        let diff = pending.changes(&self.history, objects, step, &[]);
        if self.history.has_met_damage() {
            // Without the index, the next reader parses every line, and so repairs this one.
            self.store.remove(layout::HISTORY_INDEX)?;
            return Err(Error::new(ErrorKind::Damaged, "a line of the history is damaged")
                .with_hint("Open the list again, which repairs it."));
        }
        let mut diff = diff?;
        diff::count_lines(objects, &mut diff.files)?;
        Ok(diff)
    }
}
