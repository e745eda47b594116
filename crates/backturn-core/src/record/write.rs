//! Writing the events of one call to the history, with a checkpoint if they need one.

use backturn_sys::stamp::Stamp;

use super::{Recorded, Recorder, Recording};
use crate::{
    base::{
        error::{Error, Result},
        id::Id,
        path::RelPath,
        path_tree::Pin,
        time::now_ms,
    },
    diff::losses,
    history::{Event, Ledger, Record, SessionState, Span, Wait},
    publish,
    repo::{Locked, Notice, ScanScope, ToolReport},
    scan::{IGNORE_FILE, ScanReport},
    settings::PROJECT_FILE,
    store::Batch,
};

/// The events of one call, which share a checkpoint.
struct Write {
    session: String,
    /// The session before these events, unless it begins with them.
    known: Option<SessionState>,
    events: Vec<Event>,
    report: Option<ToolReport>,
}

/// A checkpoint that is now in the history.
struct Committed {
    id: Id,
    survey: ScanReport,
    /// What it left out differs from what the checkpoint before did.
    may_show_losses: bool,
}

impl Recorder<'_> {
    /// Records the events that `build` adds, after the baseline if the session is new. Returns
    /// `None` if they need no checkpoint, and then nothing is scanned.
    pub(super) fn record_in(
        &self,
        choose_session: impl FnOnce(&Locked<'_>) -> String,
        build: impl FnOnce(&mut Recording<'_>) -> Result<()>,
    ) -> Result<Option<Recorded>> {
        let store = self.repo.store_or_create()?;
        let _place_in_line = self.wait_in_line(store);
        let mut locked = self.repo.lock()?;
        let session = choose_session(&locked);
        let known = locked.ledger.sessions.get(&session).cloned();
        let batch = locked.store.batch();
        let mut recording = Recording {
            store,
            ledger: &locked.ledger,
            batch: &batch,
            session: session.clone(),
            state: known.clone().unwrap_or_default(),
            events: Vec::new(),
            origin: None,
            parent: None,
            report: None,
            went_back: Vec::new(),
        };
        build(&mut recording)?;
        let Recording { mut events, origin, parent, report, went_back, .. } = recording;
        if known.is_none() {
            let origin = origin.map(Box::new);
            let agent = self.caller.agent_name().map(String::from);
            events.insert(
                0,
                Event::Baseline { origin, agent, parent, transcript: None, messages: None },
            );
        }

        let write = Write { session, known, events, report };
        if !write.events.iter().any(Event::needs_checkpoint) {
            log::debug!(
                "session {}: {} events need no checkpoint",
                write.session,
                write.events.len()
            );
            return write_without_checkpoint(&mut locked, batch, write).map(|()| None);
        }
        let recorded = self.write_with_checkpoint(&mut locked, batch, write)?;
        Ok(Some(Recorded { went_back, ..recorded }))
    }

    fn write_with_checkpoint(
        &self,
        locked: &mut Locked<'_>,
        batch: Batch<'_>,
        mut write: Write,
    ) -> Result<Recorded> {
        let scope = write.scope(&locked.ledger);
        self.find_changes_during_waits(locked, &mut write.events, &scope);
        let mut events = write.after_overdue_ends(locked);
        let report = write.report.as_ref().map(|report| (&*write.session, report));
        let has_outside_files = locked.track_outside_files(&mut events, report);
        let committed = match self.capture_and_commit(locked, batch, events.clone(), &scope) {
            Ok(committed) => committed,
            Err(cause) => {
                log::debug!("session {}: the capture failed: {cause}", write.session);
                record_failure(locked, &write, events, &cause);
                locked.sweep_outside_copies();
                return Err(cause);
            }
        };
        if has_outside_files {
            locked.sweep_outside_copies();
        }

        if events
            .iter()
            .any(|(_, event)| matches!(event, Event::Baseline { .. } | Event::TurnEnd { .. }))
        {
            publish::publish_turns(locked);
        }
        let open_turn = write.known.as_ref().and_then(|state| state.open.as_ref());
        if committed.may_show_losses || open_turn.is_some_and(|open| open.may_have_losses) {
            // The turn is recorded, and the log names its losses whatever happens here.
            let _ = tell_of_losses(locked, &write.session, &events);
        }
        self.tell_of_settings(&write);

        let last_turn = write.known.as_ref().map_or(0, |state| state.turns);
        let (turn, step) =
            write.events.iter().rev().find_map(turn_and_step).unwrap_or((last_turn, None));
        log::debug!(
            "session {}: recorded {:.10} in turn {turn}, step {step:?}",
            write.session,
            committed.id
        );
        Ok(Recorded {
            id: committed.id,
            session: write.session,
            turn,
            step,
            files: committed.survey.files,
            left_out: committed.survey.left_out,
            went_back: Vec::new(),
        })
    }

    fn capture_and_commit(
        &self,
        locked: &mut Locked<'_>,
        batch: Batch<'_>,
        mut events: Vec<(String, Event)>,
        scope: &ScanScope,
    ) -> Result<Committed> {
        let mut captured = locked.capture(&batch, scope)?;
        captured.checkpoint.overlaps_agent_work = self.was_let_go(&locked.store);
        let id = captured.checkpoint.id;
        let mut may_show_losses = false;
        for (_, event) in &mut events {
            may_show_losses |= locked.ledger.may_show_losses(Some(&captured.checkpoint), event);
            if let Event::Label { of, .. } = event {
                *of = id;
            }
        }
        let survey = locked.commit(batch, captured, events)?;
        Ok(Committed { id, survey, may_show_losses })
    }

    /// Gives each step that waited for approval the paths that changed before it began to run.
    fn find_changes_during_waits(
        &self,
        locked: &Locked<'_>,
        events: &mut [Event],
        scope: &ScanScope,
    ) {
        for event in events {
            if let Event::StepEnd { wait: slot, .. } = event
                && let Some(wait) = slot.take()
                // If this scan fails, the step's changes are unclear.
                && let Ok(changed) = self.changed_before(wait.until, locked, scope)
            {
                *slot = Some(Box::new(Wait { changed, ..*wait }));
            }
        }
    }

    /// A cloned project may switch protection off, so each session hears of its settings once, and
    /// again whenever they change.
    fn tell_of_settings(&self, write: &Write) {
        let known = write.known.as_ref();
        let last_told = if self.caller.agent_name().is_none() {
            known.map(|state| state.last_used)
        } else if write.events.iter().any(|event| matches!(event, Event::TurnBegin { .. })) {
            known.and_then(|state| state.recent.last()).map(|turn| turn.time)
        } else {
            // An agent only passes on to its user what it hears with a prompt.
            return;
        };
        let has_changed = |name: &[u8]| {
            let stamp = Stamp::at(&self.repo.root().join(RelPath::from_bytes(name)));
            stamp.is_some_and(|stamp| last_told.is_none_or(|told| stamp.ctime / 1_000_000 > told))
        };
        if has_changed(PROJECT_FILE.as_bytes()) {
            self.repo.warn_if_capture_is_narrowed();
        }
        if has_changed(IGNORE_FILE) {
            self.repo.notify(Notice::IgnoreFileChanged);
        }
        for cause in &self.repo.settings.skipped {
            self.repo.notify(Notice::SettingsSkipped { cause: cause.clone() });
        }
    }
}

impl Write {
    /// The usual scope, with the paths that these events name, and with the daemon's help.
    fn scope(&self, ledger: &Ledger) -> ScanScope {
        let ends_turn = self.events.iter().any(|event| matches!(event, Event::TurnEnd { .. }));
        let mut scope = ScanScope::usual(ledger).watched(ends_turn);
        for path in self.events.iter().flat_map(named_paths) {
            scope.pins.insert(path, Pin::Named);
        }
        scope
    }

    /// These events, after those that end what dead agents have left open.
    fn after_overdue_ends(&self, locked: &Locked<'_>) -> Vec<(String, Event)> {
        let mut events = locked.ledger.overdue_end_events(&locked.store);
        // Events about turns have already ended whatever this session had open.
        if self.events.iter().any(|event| turn_and_step(event).is_some()) {
            events.retain(|(session, _)| *session != self.session);
        }
        events.extend(self.events.iter().map(|event| (self.session.clone(), event.clone())));
        events
    }
}

fn write_without_checkpoint(locked: &mut Locked<'_>, batch: Batch<'_>, write: Write) -> Result<()> {
    if write.events.is_empty() {
        return Ok(());
    }
    let record = |event| Record::new(now_ms(), &write.session, event, None);
    let written = locked.append(batch, write.events.into_iter().map(record).collect())?;
    let _ = locked.store.compact(written); // The next write tries again.
    Ok(())
}

fn record_failure(
    locked: &mut Locked<'_>,
    write: &Write,
    mut events: Vec<(String, Event)>,
    cause: &Error,
) {
    events.retain(|(_, event)| !matches!(event, Event::Save {} | Event::Label { .. }));
    // A baseline that failed is tried again by the next call, unless a turn has to hang on it.
    if !events.iter().any(|(_, event)| turn_and_step(event).is_some()) {
        let session = if write.known.is_some() { write.session.clone() } else { String::new() };
        events = vec![(session, Event::Failure {})];
    }
    locked.commit_failure(events, cause);
}

/// Tells the user what the turn that `events` end has destroyed, if they end one of `session`.
fn tell_of_losses(
    locked: &mut Locked<'_>,
    session: &str,
    events: &[(String, Event)],
) -> Result<()> {
    for (_, event) in events.iter().filter(|(other, _)| other == session) {
        let Event::TurnEnd { turn, .. } = *event else { continue };
        let span = Span { session: session.to_owned(), turn, step: None };
        let (removed_git, lost) = locked.with_history(|locked, history| {
            let segments = history.segments_of(&span);
            let removed_git = segments.iter().any(|segment| history.removes_git(segment));
            Ok((removed_git, losses::of_span(history, &locked.store.objects, &span)))
        })?;
        if removed_git && !locked.repo.is_missing() {
            locked.repo.notify(Notice::TurnRemovedGit { turn });
        }
        let lost = lost?;
        if !lost.is_empty() {
            locked.repo.notify(Notice::TurnLostData { turn, lost });
        }
    }
    Ok(())
}

fn turn_and_step(event: &Event) -> Option<(u32, Option<u32>)> {
    match *event {
        Event::TurnBegin { turn, .. } | Event::TurnEnd { turn, .. } => Some((turn, None)),
        Event::StepBegin { turn, step, .. }
        | Event::StepApproved { turn, step }
        | Event::StepEnd { turn, step, .. } => Some((turn, Some(step))),
        _ => None,
    }
}

/// The paths that must be captured from this event on, even if git ignores them.
fn named_paths(event: &Event) -> &[RelPath] {
    match event {
        Event::StepBegin { paths: Some(paths), .. } => paths,
        Event::Baseline { origin: Some(origin), .. } => &origin.pins,
        _ => &[],
    }
}
