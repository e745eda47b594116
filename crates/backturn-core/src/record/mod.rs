//! Recording a checkpoint with the events that it belongs to.

mod bursts;
mod labels;
mod outside;
mod saving;
mod sessions;
mod steps;
mod turns;
mod write;

pub use steps::{StepFinish, StepStart};
pub use turns::{RunningTurn, TurnFinish, TurnStart};

pub(crate) use self::labels::IfTaken;
use crate::{
    base::{error::Result, id::Id, path::RelPath},
    history::{Event, History, Ledger, Origin, Parent, SessionState},
    repo::{Caller, Locked, Repo, ToolReport},
    snapshot::LeftOut,
    store::{Batch, Store},
};

/// Records checkpoints for one caller.
#[derive(Clone, Copy)]
pub(crate) struct Recorder<'a> {
    pub repo: &'a Repo,
    pub caller: &'a Caller,
}

/// A checkpoint that was just recorded.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Recorded {
    /// Its id.
    pub id: Id,
    /// The session that it is in.
    pub session: String,
    /// The turn that it belongs to or follows; 0 before the first.
    pub turn: u32,
    /// The step that it begins or ends.
    pub step: Option<u32>,
    /// How many files it holds.
    pub files: u64,
    /// The paths that a user would expect it to hold, and that it does not.
    pub left_out: Vec<LeftOut>,
    /// At the start of a turn: what backturn has changed since the session's last one.
    pub went_back: Vec<RelPath>,
}

/// What one call is about to record.
pub(super) struct Recording<'a> {
    pub store: &'a Store,
    pub ledger: &'a Ledger,
    pub batch: &'a Batch<'a>,
    pub session: String,
    /// The session before these events.
    pub state: SessionState,
    pub events: Vec<Event>,
    /// For a session that begins here.
    pub origin: Option<Origin>,
    pub parent: Option<Parent>,
    /// For the steps that end here, if their agent says so itself.
    pub report: Option<ToolReport>,
    pub went_back: Vec<RelPath>,
}

impl Recorder<'_> {
    /// Takes a checkpoint now, and gives it `label` if there is one.
    pub(crate) fn save(&self, label: Option<&str>) -> Result<Recorded> {
        label.map(|text| self.check_label(text)).transpose()?;
        let recorded = self.record(
            |_, _| true,
            |recording| {
                recording.events.push(Event::Save {});
                recording.events.extend(label.map(|text| Event::Label {
                    text: text.to_owned(),
                    of: Id::NULL,
                    removed: false,
                }));
                Ok(())
            },
        )?;
        Ok(recorded.expect("there was an event"))
    }

    /// Takes a checkpoint in a session that exists.
    pub(crate) fn save_in(&self, session: &str) -> Result<Id> {
        let save = |recording: &mut Recording<'_>| {
            recording.events.push(Event::Save {});
            Ok(())
        };
        Ok(self.record_in(|_| session.to_owned(), save)?.expect("there was an event").id)
    }

    /// Gives the changes since the last checkpoint a name, if `history`, which ends now, has any.
    pub(crate) fn with_now_recorded(&self, history: History) -> Result<History> {
        let last = history.ledger().last_checkpoint.as_ref().map(|last| last.snapshot);
        if last == history.now().map(|now| history.snapshot(now)) {
            return Ok(history);
        }
        self.save_in(&self.caller.session_in(self.repo, history.ledger())?)?;
        self.repo.whole_history_until_now()
    }

    /// Records the first checkpoint of a fork.
    pub(crate) fn record_origin(&self, origin: Origin) -> Result<Recorded> {
        let recorded = self.record(
            |_, _| false,
            |recording| {
                recording.origin = Some(origin);
                Ok(())
            },
        )?;
        Ok(recorded.expect("a session began"))
    }

    /// Like [`Self::record_in`]. Unless a session was named, the usual one is continued if it
    /// `suits`, and otherwise a new one begins.
    pub(super) fn record(
        &self,
        suits: impl Fn(&Store, &SessionState) -> bool,
        build: impl FnOnce(&mut Recording<'_>) -> Result<()>,
    ) -> Result<Option<Recorded>> {
        self.record_in(|locked| self.session_to_record(locked, suits), build)
    }

    fn session_to_record(
        &self,
        locked: &Locked<'_>,
        suits: impl Fn(&Store, &SessionState) -> bool,
    ) -> String {
        let ledger = &locked.ledger;
        let usual = self.caller.default_session(ledger);
        let usual = usual
            .filter(|id| ledger.sessions.get(id).is_some_and(|state| suits(&locked.store, state)));
        self.caller
            .named_session
            .as_ref()
            .or(usual)
            .cloned()
            .unwrap_or_else(|| ledger.unused_session())
    }
}
