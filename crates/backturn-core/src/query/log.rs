//! The history as a list of what happened: turns, the edits between them, saves and operations.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::{
    Query,
    pending::{Listing, PendingEntry},
    search,
};
use crate::{
    base::{
        error::{ErrorKind, Result},
        id::Id,
        path::RelPath,
        text::short_session_id,
        threads::on_all_cores,
    },
    diff::{self, Diff, losses},
    history::{Effect, Event, Extent, History, Position, Turn, Undone},
    repo::{Notice, ScanScope},
    store::Objects,
};

/// Which entries to list.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct LogQuery {
    /// Those of every session, not just this one.
    pub all_sessions: bool,
    /// Only those that changed something at or below one of these paths.
    pub paths: Vec<RelPath>,
    /// Only turns whose prompt, or one of whose commands, has this text, in any letter case.
    pub text: Option<String>,
    /// Only back to the turn or save that is this far from the end.
    pub limit: Option<usize>,
    /// Only those that added or removed this text, each with only the files in which it did.
    pub changed_text: Option<String>,
    /// Only those that ended at or after this time, in milliseconds since 1970.
    pub since: Option<i64>,
    /// Also the edits since the last checkpoint, which takes a scan of the workspace.
    pub until_now: bool,
}

impl LogQuery {
    fn filters_by_content(&self) -> bool {
        !self.paths.is_empty() || self.text.is_some() || self.changed_text.is_some()
    }
}

/// What an entry is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A session's first checkpoint.
    Baseline,
    /// A prompt and what followed.
    Turn,
    /// Changes between turns.
    Edits,
    /// A checkpoint that was asked for, with the changes since the last if no turn was open.
    Save,
    /// A restore, an undo or the like.
    Operation,
    /// A capture that failed.
    Failure,
}

impl EntryKind {
    /// A stable name, as used in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Turn => "turn",
            Self::Edits => "edits",
            Self::Save => "save",
            Self::Operation => "operation",
            Self::Failure => "failure",
        }
    }
}

/// One line of the log.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Entry {
    /// What it is about.
    pub kind: EntryKind,
    /// The session that recorded it.
    pub session: String,
    /// The turn's number; 0 for a baseline.
    pub turn: Option<u32>,
    /// The point that names a turn or a baseline from the current session, such as `3` or `ab12cd34/3`.
    pub name: Option<String>,
    /// A rewind or a summary has taken the turn out of the conversation, and left its changes.
    pub left_conversation: bool,
    /// It is an operation that a redo has taken back whole, or that redo.
    pub cancelled: bool,
    /// When it began, in milliseconds since 1970.
    pub time: i64,
    /// The checkpoint at its end.
    pub id: Option<Id>,
    /// That checkpoint's labels.
    pub labels: Vec<String>,
    /// A turn's prompt, or a few words on anything else.
    pub text: String,
    /// The further prompts that were typed during a turn.
    pub interjections: Vec<String>,
    /// A turn's reply.
    pub reply: Option<String>,
    /// The exit status of a turn's command.
    pub exit: Option<i32>,
    /// The turn has not ended, so its changes are those until now.
    pub open: bool,
    /// The turn was stopped, or its end was never reported.
    pub interrupted: bool,
    /// An undo, a revert or a restore has taken back all that the turn did.
    pub taken_back: bool,
    /// Some of the turn has been taken back, and some of it stands.
    pub partly_taken_back: bool,
    /// Its start or its end was pruned, so its changes cannot be shown.
    pub expired: bool,
    /// Why a checkpoint that it should have is missing.
    pub failure: Option<String>,
    /// A turn's steps.
    pub steps: Vec<StepEntry>,
    /// What changed.
    pub diff: Diff,
}

/// One tool call of a turn.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StepEntry {
    /// Its number, from 1.
    pub number: u32,
    /// The tool's name.
    pub tool: String,
    /// The command line that a shell tool ran, if its agent said.
    pub command: Option<String>,
    /// The paths that an edit tool named.
    pub paths: Vec<RelPath>,
}

impl Query<'_> {
    /// What happened, oldest first.
    pub(crate) fn log(&self, query: &LogQuery) -> Result<Vec<Entry>> {
        self.repo.with_history(|history| self.log_of(history, query))
    }

    fn log_of(&self, history: &mut History, query: &LogQuery) -> Result<Vec<Entry>> {
        if history.ledger().sessions.is_empty() && self.caller.named_session.is_none() {
            return Ok(Vec::new());
        }
        let session = (!query.all_sessions)
            .then(|| self.caller.session_in(self.repo, history.ledger()))
            .transpose()?;
        let is_listed = |turn: &Turn| session.as_ref().is_none_or(|id| *id == turn.session);
        let has_open_turn = history.unfinished_turns().any(is_listed);
        if has_open_turn || query.until_now {
            // It shows what a checkpoint would record now, so it asks the daemon as one does.
            match self.repo.extend_until_now(history, |it| ScanScope::usual(it).watched(false)) {
                Ok(()) => {}
                Err(cause) if has_open_turn => self.repo.notify(Notice::OpenTurnNotShown { cause }),
                // What is recorded can still be listed, as on a full disk or if the folder is gone.
                Err(cause) => ::log::debug!("the log lacks the newest edits: {cause}"),
            }
        }
        if let Ok(viewpoint) = self.caller.session_in(self.repo, history.ledger()) {
            history.view_from(&viewpoint);
        }
        let history = &*history;
        let mut lister = Lister::new(history, &self.repo.store()?.objects);
        lister.mark_turns_left_by(session.as_deref());
        let listing = Listing::new(history, session.as_deref());
        if query.limit.is_none() {
            listing.read_ahead();
        }
        let is_recent = |it: &PendingEntry| query.since.is_none_or(|at| it.end_time(history) >= at);
        let mut pending = listing.newest_first().filter(is_recent).peekable();
        let mut entries = Vec::new();
        let mut wanted = query.limit.unwrap_or(usize::MAX);
        let counts = |kind| matches!(kind, EntryKind::Turn | EntryKind::Save);
        // Filters may drop entries, so more are filled in until there are enough.
        while wanted > 0 && pending.peek().is_some() {
            let is_exact = entries.is_empty() && !query.filters_by_content();
            let mut room = if is_exact { wanted } else { wanted.max(64) };
            let mut share = Vec::new();
            while room > 0
                && let Some(entry) = pending.next()
            {
                room -= usize::from(counts(entry.kind));
                share.push(entry);
            }
            let fill = |pending: &PendingEntry| lister.entry(pending, query);
            let filled: Result<Vec<_>> = on_all_cores(|| share.par_iter().map(fill).collect());
            for entry in filled?.into_iter().flatten() {
                if wanted > 0 {
                    wanted -= usize::from(counts(entry.kind));
                    entries.push(entry);
                }
            }
        }
        entries.reverse();
        Ok(entries)
    }
}

pub(super) struct Lister<'a> {
    history: &'a History,
    objects: &'a Objects,
    labels: HashMap<Id, Vec<String>>,
    taken_back: HashSet<Position>,
    undone: Undone<'a>,
    cancelled: HashSet<Position>,
    left_conversation: HashSet<Position>,
}

impl<'a> Lister<'a> {
    pub(super) fn new(history: &'a History, objects: &'a Objects) -> Self {
        let mut labels: HashMap<Id, Vec<String>> = HashMap::new();
        for (text, id) in history.labels() {
            let texts = labels.entry(id).or_default();
            texts.retain(|other| other != text);
            texts.push(text.to_owned());
        }
        Self {
            history,
            objects,
            labels,
            taken_back: history.taken_back(),
            undone: Undone::new(history),
            cancelled: history.cancelled_operations(),
            left_conversation: HashSet::new(),
        }
    }

    /// Says which session's log this is, if it is one session's.
    pub(super) fn mark_turns_left_by(&mut self, session: Option<&str>) {
        if let Some(session) = session {
            let standing = self.history.turns_left_standing(session);
            self.left_conversation = standing.iter().map(|turn| turn.begin).collect();
        }
    }

    /// The words for an entry that is no turn.
    fn text(&self, pending: &PendingEntry) -> String {
        let history = self.history;
        let record = history.record(pending.at);
        match (&record.event, pending.kind) {
            (_, EntryKind::Edits | EntryKind::Failure) | (Event::Save {}, _) => String::new(),
            (Event::Operation(operation), _) => {
                // The stored summary of an older release quotes the other operation's whole.
                let redone = match operation.effect {
                    Effect::Redo { of } => history.operations().find(|(_, it)| it.safety == of),
                    _ => None,
                };
                redone.map_or(operation.summary.clone(), |(_, it)| history.describe_redo(it))
            }
            (Event::Baseline { origin: Some(origin), .. }, _) => {
                format!("fork of {} at {:.10}", origin.workspace, origin.checkpoint)
            }
            (Event::Baseline { parent: Some(parent), .. }, EntryKind::Baseline) => {
                format!("{} from {}", parent.link.as_str(), short_session_id(&parent.session))
            }
            (_, EntryKind::Save) => history.describe(pending.at),
            _ => String::new(),
        }
    }

    fn extent(&self, turn: &Turn) -> Result<Extent> {
        Ok(match self.extent_by_whole_files(turn)? {
            Extent::Nothing if self.undone.has_split(turn) => Extent::Part,
            extent => extent,
        })
    }

    fn extent_by_whole_files(&self, turn: &Turn) -> Result<Extent> {
        let is_undone_as_a_whole = self.taken_back.contains(&turn.begin);
        if !is_undone_as_a_whole && !self.undone.concerns(turn) {
            return Ok(Extent::Nothing);
        }
        let has_lasting_effect = self.undone.has_standing_commit(turn)
            || diff::git::has_standing_change(self.history, self.objects, turn)?
            || !losses::of_span(self.history, self.objects, &turn.span(None))?.is_empty();
        let saved = self.history.saved_deletions(self.objects, &turn.span(None))?;
        let has_saved_part = saved.iter().any(|each| each.entry.is_held());
        let has_returned_part = saved.iter().any(|each| !each.entry.is_held());
        let has_lasting_effect = has_lasting_effect || has_saved_part;
        Ok(match self.undone.extent_of_files(self.objects, turn)? {
            None if has_returned_part && !has_lasting_effect => Extent::Whole,
            None | Some(Extent::Nothing) if has_returned_part => Extent::Part,
            None if is_undone_as_a_whole && !has_lasting_effect => Extent::Whole,
            None => Extent::Nothing,
            Some(Extent::Whole) if has_lasting_effect => Extent::Part,
            Some(extent) => extent,
        })
    }

    /// An entry without its changes.
    pub(super) fn outline(&self, pending: &PendingEntry) -> Result<Entry> {
        let history = self.history;
        let record = history.record(pending.at);
        let end =
            pending.turn(history).map_or(Some(record), |turn| Some(history.record(turn.end?)));
        let id = end.and_then(|end| Some(end.checkpoint.as_ref()?.id)).filter(|&id| id != Id::NULL);
        let mut entry = Entry {
            kind: pending.kind,
            session: record.session.clone(),
            turn: (pending.kind == EntryKind::Baseline).then_some(0),
            name: match pending.turn(history) {
                Some(turn) => Some(history.name_of(turn)),
                None => (pending.kind == EntryKind::Baseline)
                    .then(|| history.name_of_baseline(pending.at)),
            },
            left_conversation: pending.kind == EntryKind::Turn
                && self.left_conversation.contains(&pending.at),
            cancelled: pending.kind == EntryKind::Operation && self.cancelled.contains(&pending.at),
            // The edits that no checkpoint has yet began after the last record.
            time: match pending.at.previous() {
                Some(last) if history.now() == Some(pending.at) => history.record(last).time,
                _ => record.time,
            },
            id,
            labels: id
                .filter(|_| pending.kind != EntryKind::Edits)
                .and_then(|id| self.labels.get(&id).cloned())
                .unwrap_or_default(),
            text: self.text(pending),
            interjections: Vec::new(),
            reply: None,
            exit: None,
            open: end.is_none(),
            interrupted: false,
            // Edits, and the entry for their label, share a position with the turn after them.
            taken_back: matches!(pending.kind, EntryKind::Turn | EntryKind::Operation)
                && self.taken_back.contains(&pending.at),
            partly_taken_back: false,
            expired: record.has_expired() || end.is_some_and(|end| end.has_expired()),
            failure: record.failure.clone().or_else(|| end?.failure.clone()),
            steps: Vec::new(),
            diff: Diff::default(),
        };
        if let Some(turn) = pending.turn(history) {
            // One damaged checkpoint must not hide the others.
            if let Ok(extent) = self.extent(turn) {
                entry.taken_back = extent == Extent::Whole;
                entry.partly_taken_back = extent == Extent::Part;
            }
            (entry.turn, entry.text) =
                (Some(turn.number), history.prompt(turn).read(self.objects)?);
            let further = history.prompts(turn).filter(|prompt| !prompt.text.is_empty()).skip(1);
            entry.interjections =
                further.map(|prompt| prompt.read(self.objects)).collect::<Result<_>>()?;
            for step in &turn.steps {
                let command = step.command.as_ref().map(|command| command.read(self.objects));
                let mut paths = step.paths.clone().unwrap_or_default();
                // A step whose start was not reported begins at a record that is not its own.
                let begin = history.record(step.begin);
                if let Event::StepBegin { step: number, outside, .. } = &begin.event
                    && *number == step.number
                    && begin.session == turn.session
                {
                    paths.extend(outside.iter().map(|file| file.path.clone()));
                }
                entry.steps.push(StepEntry {
                    number: step.number,
                    tool: step.tool.clone(),
                    command: command.transpose()?,
                    paths,
                });
            }
            if let Some(Event::TurnEnd { reply, exit, interrupted, .. }) = end.map(|end| &end.event)
            {
                entry.reply = reply.as_ref().map(|reply| reply.read(self.objects)).transpose()?;
                (entry.exit, entry.interrupted) = (*exit, *interrupted);
            }
        }
        Ok(entry)
    }

    /// `None` if the query leaves it out, or there is nothing to say.
    fn entry(&self, pending: &PendingEntry, query: &LogQuery) -> Result<Option<Entry>> {
        let mut entry = self.outline(pending)?;
        let has_text = |text: &String| {
            let text = text.to_lowercase();
            let commands = entry.steps.iter().filter_map(|step| step.command.as_ref());
            let mut searched = [&entry.text].into_iter().chain(commands);
            pending.kind == EntryKind::Turn
                && searched.any(|each| each.to_lowercase().contains(&text))
        };
        if !query.text.as_ref().is_none_or(has_text) {
            return Ok(None);
        }
        match self.changes(pending, query) {
            Ok(diff) => entry.diff = diff,
            // One damaged checkpoint must not hide the others.
            Err(cause) if matches!(cause.kind(), ErrorKind::Damaged | ErrorKind::NotFound) => {
                entry.failure =
                    entry.failure.or((!entry.open && !entry.expired).then(|| cause.to_string()));
            }
            Err(cause) => return Err(cause),
        }
        let is_empty = entry.diff.files.is_empty()
            && entry.diff.lost.is_empty()
            && entry.diff.saved.is_empty();
        let is_idle = pending.kind == EntryKind::Edits && is_empty && entry.diff.git.is_empty();
        let needs_changes = !query.paths.is_empty() || query.changed_text.is_some();
        Ok((!is_idle && (!needs_changes || !is_empty)).then_some(entry))
    }

    fn changes(&self, pending: &PendingEntry, query: &LogQuery) -> Result<Diff> {
        let mut diff = pending.changes(self.history, self.objects, None, &query.paths)?;
        if let Some(text) = &query.changed_text {
            let mut files = Vec::new();
            for change in diff.files {
                if search::adds_or_removes(self.objects, &change, text)? {
                    files.push(change);
                }
            }
            diff = Diff { files, ..Diff::default() };
        }
        diff::count_lines(self.objects, &mut diff.files)?;
        Ok(diff)
    }
}
