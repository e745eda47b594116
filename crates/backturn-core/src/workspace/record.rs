//! Recording a checkpoint with the events that it belongs to.

use backturn_sys::stamp::Stamp;

use super::{Reach, Workspace};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
        path_tree::Pin,
        time::now_ms,
    },
    diff::{LostPath, losses},
    history::{Event, History, Ledger, Origin, Parent, Record, SessionState, Span, Wait, Writer},
    scan::IGNORE_FILE,
    settings::PROJECT_FILE,
    snapshot::LeftOut,
    store::{Batch, Store},
};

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
    pub went_back: Vec<RelPath>,
}

impl Workspace {
    /// Takes a checkpoint now, and gives it `label` if there is one.
    pub fn save(&self, label: Option<&str>) -> Result<Recorded> {
        label.map(|text| self.check_label(text)).transpose()?;
        let recorded = self.record(
            |_, _| true,
            |recording| {
                recording.events.push(Event::Save {});
                recording
                    .events
                    .extend(label.map(|text| Event::Label { text: text.to_owned(), of: Id::NULL }));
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
        let last = history.ledger.last_checkpoint.as_ref().map(|last| last.snapshot);
        if last == history.now().map(|now| history.snapshot(now)) {
            return Ok(history);
        }
        self.save_in(&self.session_in(&history.ledger)?)?;
        self.history_until_now()
    }

    /// Gives the checkpoint at `point` a label, and returns its id.
    pub fn label(&self, point: &str, text: &str) -> Result<Id> {
        self.check_label(text)?;
        if point == "now" {
            return Ok(self.save(Some(text))?.id);
        }
        let mut writer = self.writer()?;
        let history = self.locked_history(&mut writer)?;
        let (at, _) = history.resolve(&self.session_in(&history.ledger)?, point)?;
        let of = history.checkpoint(at).map_or(Id::NULL, |checkpoint| checkpoint.id);
        let record = Record::new(now_ms(), "", Event::Label { text: text.to_owned(), of }, None);
        let written = writer.append(writer.store.batch(), vec![record])?;
        let _ = writer.store.compact(written); // The next write tries again.
        Ok(of)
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
        self.record_in(|writer| self.session_to_record(writer, suits), build)
    }

    /// Records the events that `build` adds, after the baseline if the session is new. Returns
    /// `None` if they need no checkpoint, and then nothing is scanned.
    pub(super) fn record_in(
        &self,
        session: impl FnOnce(&Writer<'_>) -> String,
        build: impl FnOnce(&mut Recording<'_>) -> Result<()>,
    ) -> Result<Option<Recorded>> {
        let store = self.store_or_create()?;
        let _place = self.wait_in_line(store);
        let mut writer = self.writer()?;
        let session = session(&writer);
        let known = writer.ledger.sessions.get(&session).cloned();
        let batch = store.batch();
        let mut recording = Recording {
            store,
            ledger: &writer.ledger,
            batch: &batch,
            session: session.clone(),
            state: known.clone().unwrap_or_default(),
            events: Vec::new(),
            origin: None,
            parent: None,
            went_back: Vec::new(),
        };
        build(&mut recording)?;
        let Recording { mut events, origin, parent, went_back, state, .. } = recording;
        if known.is_none() {
            let (origin, agent) = (origin.map(Box::new), self.agent_name().map(String::from));
            events.insert(
                0,
                Event::Baseline { origin, agent, parent, transcript: None, messages: None },
            );
        } else if !events.iter().any(Event::needs_checkpoint) {
            let record = |event| Record::new(now_ms(), &session, event, None);
            if !events.is_empty() {
                let written = writer.append(batch, events.into_iter().map(record).collect())?;
                let _ = store.compact(written); // The next write tries again.
            }
            return Ok(None);
        }
        // An agent only passes on to its user what it hears with a prompt.
        let begins_turn = events.iter().any(|event| matches!(event, Event::TurnBegin { .. }));
        let last_told = match self.agent_name() {
            None => Some(known.as_ref().map(|state| state.last_used)),
            Some(_) => begins_turn.then(|| state.recent.last().map(|turn| turn.time)),
        };
        let (turn, step) = events.iter().rev().find_map(numbers).unwrap_or((state.turns, None));

        let mut reach = Reach::usual(&writer)
            .watched(events.iter().any(|event| matches!(event, Event::TurnEnd { .. })));
        events.iter().flat_map(pins).for_each(|path| reach.pins.insert(path, Pin::Named));
        for event in &mut events {
            if let Event::StepEnd { wait, .. } = event {
                // If this fails, so does the capture; the step's changes are then unclear.
                *wait = wait.take().and_then(|wait| {
                    let changed = self.changed_before(wait.until, &writer, &reach).ok()?;
                    Some(Box::new(Wait { changed, ..*wait }))
                });
            }
        }
        let mut all = self.obituaries(store, &writer.ledger);
        // The session's own ends are decided by its events, if it has any that are about turns.
        all.retain(|(id, _)| {
            *id != session || !events.iter().any(|event| numbers(event).is_some())
        });
        all.extend(events.into_iter().map(|event| (session.clone(), event)));

        let ends_turn = all
            .iter()
            .any(|(_, event)| matches!(event, Event::Baseline { .. } | Event::TurnEnd { .. }));
        let ended_turn = all.iter().find_map(|(id, event)| match event {
            Event::TurnEnd { turn, .. } if *id == session => Some(*turn),
            _ => None,
        });
        let mut may_have_losses = state.open.as_ref().is_some_and(|open| open.may_have_losses);
        let outcome = self.capture(&writer, &batch, &reach).and_then(|captured| {
            let checkpoint = Some(&captured.checkpoint);
            may_have_losses |=
                all.iter().any(|(_, event)| writer.ledger.may_show_losses(checkpoint, event));
            let (id, mut events) = (captured.checkpoint.id, all.clone());
            for (_, event) in &mut events {
                if let Event::Label { of, .. } = event {
                    *of = id;
                }
            }
            Ok((id, self.commit(&mut writer, batch, captured, events)?))
        });
        let (id, survey) = outcome.inspect_err(|cause| {
            all.retain(|(_, event)| !matches!(event, Event::Save {} | Event::Label { .. }));
            // A baseline that failed is tried again, unless a turn has to hang on it.
            if !all.iter().any(|(_, event)| numbers(event).is_some()) {
                all = vec![(
                    if known.is_some() { session.clone() } else { String::new() },
                    Event::Failure {},
                )];
            }
            self.commit_failure(&mut writer, std::mem::take(&mut all), cause);
        })?;
        if ends_turn {
            self.publish_turns(&mut writer);
        }
        if let Some(turn) = ended_turn.filter(|_| may_have_losses) {
            // The turn is recorded, and the log names its losses whatever happens here.
            let _ = self
                .tell_of_losses(&mut writer, &Span { session: session.clone(), turn, step: None });
        }
        if let Some(when) = last_told {
            self.tell_of_narrowing(when);
            for cause in &self.settings.skipped {
                self.notice(format!("{cause}; checkpoints go on without those settings"));
            }
        }
        Ok(Some(Recorded {
            id,
            session,
            turn,
            step,
            files: survey.files,
            left_out: survey.left_out,
            went_back,
        }))
    }

    fn tell_of_losses(&self, writer: &mut Writer<'_>, turn: &Span) -> Result<()> {
        let history = self.locked_history(writer)?;
        let lost = losses::of_span(&history, &writer.store.objects, turn)?;
        if !lost.is_empty() {
            self.keep_notice(format!("in turn {}, {}", turn.turn, LostPath::summarize(&lost)));
        }
        Ok(())
    }

    fn session_to_record(
        &self,
        writer: &Writer<'_>,
        suits: impl Fn(&Store, &SessionState) -> bool,
    ) -> String {
        let ledger = &writer.ledger;
        let usual = self.caller(ledger).or(ledger.newest.as_ref());
        let usual = usual
            .filter(|id| ledger.sessions.get(*id).is_some_and(|state| suits(writer.store, state)));
        self.chosen.as_ref().or(usual).cloned().unwrap_or_else(|| ledger.unused_session())
    }

    /// A cloned project may switch protection off, so each session hears of it, and of any change.
    fn tell_of_narrowing(&self, last_told: Option<i64>) {
        let is_news = |name: &[u8]| {
            let stamp = Stamp::at(&self.root().join(RelPath::from_bytes(name)));
            stamp.is_some_and(|stamp| last_told.is_none_or(|told| stamp.ctime / 1_000_000 > told))
        };
        if let Some(notice) = self.narrowing().filter(|_| is_news(PROJECT_FILE.as_bytes())) {
            self.notice(notice);
        }
        if is_news(IGNORE_FILE) {
            self.notice("the project's .backturnignore changes what is captured; `backturn status` lists what is left out".to_owned());
        }
    }

    pub(super) fn narrowing(&self) -> Option<String> {
        let keys = self.settings.narrowed().join(", ");
        (!keys.is_empty())
            .then(|| format!("the project's {PROJECT_FILE} narrows what is captured, by {keys}"))
    }

    fn check_label(&self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Err(Error::new(ErrorKind::BadInput, "a label cannot be empty")
                .with_hint("Give it some text."));
        }
        if History::is_point_without_label(text) {
            self.notice(format!(
                "`{text}` also names another point, so call this one `label:{text}`"
            ));
        }
        Ok(())
    }
}

fn numbers(event: &Event) -> Option<(u32, Option<u32>)> {
    match *event {
        Event::TurnBegin { turn, .. } | Event::TurnEnd { turn, .. } => Some((turn, None)),
        Event::StepBegin { turn, step, .. }
        | Event::StepApproved { turn, step }
        | Event::StepEnd { turn, step, .. } => Some((turn, Some(step))),
        _ => None,
    }
}

fn pins(event: &Event) -> &[RelPath] {
    match event {
        Event::StepBegin { paths: Some(paths), .. } => paths,
        Event::Baseline { origin: Some(origin), .. } => &origin.pins,
        _ => &[],
    }
}
