//! The calls about the timeline: its outline, one entry, a search and the map.
//!
//! Reading a long history takes a moment, so the timeline that the outline was made from stays
//! open for the calls that follow.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex, PoisonError},
};

use backturn_core::{
    Diff, Entry, EntryKind, ErrorKind, RelPath, Timeline, Workspace,
    internal::{ReviewExt, short_session_id},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{advice::with_notices, views};
use crate::{
    failure::{Failure, Result},
    render::{
        self, json,
        story::{self, Line},
    },
    search,
};

const TITLE_LENGTH: usize = 120;
const MAP_COLUMNS: usize = 40;

self_cell::self_cell!(
    struct OwnedTimeline {
        owner: Workspace,
        #[covariant]
        dependent: Timeline,
    }
);

/// A timeline, as of one moment.
struct Reading {
    owned: OwnedTimeline,
    /// Each entry's key, and the reverse.
    keys: Vec<String>,
    indexes: HashMap<String, usize>,
}

#[derive(Clone, Copy)]
enum Scope {
    Session = 0,
    AllSessions = 1,
}

/// The last reading of each scope.
#[derive(Default)]
pub(super) struct History([Mutex<Option<Arc<Reading>>>; 2]);

impl Reading {
    fn new(workspace: Workspace, scope: Scope) -> Result<Self> {
        let owned = OwnedTimeline::try_new(workspace, |workspace| match scope {
            Scope::Session => workspace.timeline(None),
            Scope::AllSessions => workspace.whole_timeline(),
        })?;
        let keys: Vec<String> = owned.borrow_dependent().entries().iter().map(key_of).collect();
        let indexes = keys.iter().cloned().zip(0..).collect();
        Ok(Self { owned, keys, indexes })
    }

    fn timeline(&self) -> &Timeline<'_> {
        self.owned.borrow_dependent()
    }

    fn row(&self, index: usize) -> Row<'_> {
        let entry = &self.timeline().entries()[index];
        Row {
            key: &self.keys[index],
            kind: entry.kind.as_str(),
            name: entry.name.as_deref(),
            title: title_of(entry),
            time: entry.time,
            labels: &entry.labels,
            states: states_of(entry),
        }
    }
}

/// An entry as a row of a list. There may be tens of thousands, so it is kept small.
#[derive(Serialize)]
struct Row<'a> {
    key: &'a str,
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    title: String,
    time: i64,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    labels: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    states: Vec<String>,
}

/// An entry's name in the page's address. Unlike an index, it lasts while the history changes.
fn key_of(entry: &Entry) -> String {
    match (entry.turn, entry.id) {
        (Some(turn), _) => format!("{}/{turn}", entry.session),
        (None, Some(id)) => format!("{}-{id:.12}", entry.kind.as_str()),
        (None, None) if entry.kind == EntryKind::Edits => "edits-now".to_owned(),
        (None, None) => format!("{}-{}", entry.kind.as_str(), entry.time),
    }
}

fn title_of(entry: &Entry) -> String {
    let untitled = match entry.kind {
        _ if !entry.text.trim().is_empty() => return render::headline(&entry.text, TITLE_LENGTH),
        EntryKind::Baseline => {
            return format!("Start of session {}", short_session_id(&entry.session));
        }
        EntryKind::Turn => "(no prompt)",
        EntryKind::Edits => "Your edits",
        EntryKind::Failure => "A capture that failed",
        _ => "Saved",
    };
    untitled.to_owned()
}

fn states_of(entry: &Entry) -> Vec<String> {
    let states = [
        (entry.open, "under way"),
        (entry.interrupted, "interrupted"),
        (entry.taken_back, "taken back"),
        (entry.partly_taken_back, "partly taken back"),
        (entry.left_conversation, "no longer in the conversation"),
        (entry.expired, "expired"),
        (entry.failure.is_some(), "capture failed"),
    ];
    let failed =
        entry.exit.filter(|&exit| exit != 0).map(|exit| format!("failed with status {exit}"));
    let states = states.into_iter().filter(|(holds, _)| *holds).map(|(_, words)| words.to_owned());
    failed.into_iter().chain(states).collect()
}

impl History {
    /// The last reading, if it is of the same session. The page asks for the outline whenever the
    /// history has changed, and that drops it.
    fn read(&self, workspace: Workspace, scope: Scope) -> Result<Arc<Reading>> {
        // Calls that come together wait here, and share one scan of the workspace.
        let mut last = self.0[scope as usize].lock().unwrap_or_else(PoisonError::into_inner);
        let session = workspace.session()?;
        if let Some(last) = last.as_ref().filter(|last| last.timeline().session() == session) {
            return Ok(Arc::clone(last));
        }
        Ok(Arc::clone(last.insert(Arc::new(Reading::new(workspace, scope)?))))
    }

    /// The sessions, and a row for each entry of one of them, up to the workspace as it is now.
    pub(super) fn outline(&self, workspace: Workspace) -> Result<Value> {
        let revision = workspace.revision();
        for last in &self.0 {
            last.lock().unwrap_or_else(PoisonError::into_inner).take();
        }
        let sessions = workspace.sessions()?;
        let mut answer = json!({
            "workspace": workspace.root().to_string_lossy(),
            "revision": revision,
            "sessions": json::list(&sessions, json::session),
            "rows": [],
            "lines": [],
        });
        if sessions.is_empty() {
            return with_notices(&workspace, || Ok(answer));
        }
        let reading = self.read(workspace, Scope::Session)?;
        let entries = reading.timeline().entries();
        let line = |line: Line| match line {
            Line::Entry(index) => json!(index),
            Line::Fold(range) => {
                json!({"last": range.end - 1, "fold": story::describe_fold(&entries[range])})
            }
        };
        answer["session"] = reading.timeline().session().into();
        answer["rows"] = (0..entries.len()).map(|index| json!(reading.row(index))).collect();
        answer["lines"] = story::lines(entries).into_iter().map(line).collect();
        with_notices(reading.owned.borrow_owner(), || Ok(answer))
    }

    /// For each of some rows, how much it changed and what it lost.
    pub(super) fn sizes(&self, workspace: Workspace, keys: &[String]) -> Result<Value> {
        let reading = self.read(workspace, Scope::Session)?;
        let size = |key: &String| {
            let diff = reading.timeline().changes(*reading.indexes.get(key)?, None).ok()?;
            let fields = json!({
                "size": render::changes::summary_of(&diff),
                "lost": render::changes::losses(&diff.lost),
                "git": diff.git.first(),
            });
            Some((key.clone(), fields))
        };
        Ok(Value::Object(keys.iter().filter_map(size).collect()))
    }

    /// All about one entry, with its changes or those of one of its steps.
    pub(super) fn entry(
        &self,
        open: impl Fn() -> Result<Workspace>,
        key: &str,
        step: Option<u32>,
    ) -> Result<Value> {
        // A search also finds the edits between two sessions, which belong to neither.
        for scope in [Scope::Session, Scope::AllSessions] {
            let reading = self.read(open()?, scope)?;
            let Some(&index) = reading.indexes.get(key) else { continue };
            let entry = &reading.timeline().entries()[index];
            let mut answer = json::join(json::outline(entry), json!(reading.row(index)));
            answer["diff"] = match reading.timeline().changes(index, step) {
                Ok(diff) => views::diff(&diff),
                Err(cause) => {
                    answer["failure"] = entry.failure.clone().unwrap_or(cause.to_string()).into();
                    Value::Null
                }
            };
            return Ok(answer);
        }
        let hint = Some("Choose another in the timeline.");
        Err(Failure::of_kind(ErrorKind::NotFound, "the history no longer has this entry", hint))
    }

    /// The rows of every session that match `text`, oldest first.
    pub(super) fn search(&self, workspace: Workspace, text: &str) -> Result<Value> {
        let reading = self.read(workspace, Scope::AllSessions)?;
        let entries = reading.timeline().entries();
        let mut found = BTreeSet::from_iter(search::by_time_or_changes(reading.timeline(), text)?);
        // An undo has the same text as the turn that it takes back.
        found.retain(|&index| entries[index].kind != EntryKind::Operation);
        let lower_case = text.to_lowercase();
        found.extend((0..entries.len()).filter(|&at| search::mentions(&entries[at], &lower_case)));
        let row = |index: usize| {
            json::join(json!(reading.row(index)), json!({"session": entries[index].session}))
        };
        Ok(json!({"rows": found.into_iter().map(row).collect::<Value>()}))
    }

    /// Which turn touched which file. Page 0 has the newest turns.
    pub(super) fn map(&self, workspace: Workspace, page: usize) -> Result<Value> {
        let reading = self.read(workspace, Scope::Session)?;
        let entries = reading.timeline().entries();
        let is_work = |&index: &usize| {
            matches!(entries[index].kind, EntryKind::Turn | EntryKind::Edits | EntryKind::Save)
        };
        let work: Vec<usize> = (0..entries.len()).filter(is_work).collect();
        let mut columns = Vec::new();
        let mut files: BTreeMap<RelPath, Vec<Value>> = BTreeMap::new();
        for &index in work.rchunks(MAP_COLUMNS).nth(page).unwrap_or_default() {
            let diff: Diff = reading.timeline().changes(index, None).unwrap_or_default();
            if diff.files.is_empty() {
                continue;
            }
            for change in &diff.files {
                let cell = json!({"column": columns.len(), "by": change.by.as_str(), "lines": change.lines});
                files.entry(change.path.clone()).or_default().push(cell);
            }
            columns.push(json::join(json!(reading.row(index)), json!({"count": diff.files.len()})));
        }
        let file = |(path, cells)| json::join(json::path(&path), json!({"cells": cells}));
        let files: Value = files.into_iter().map(file).collect();
        Ok(json!({"columns": columns, "files": files, "pages": work.len().div_ceil(MAP_COLUMNS)}))
    }
}
