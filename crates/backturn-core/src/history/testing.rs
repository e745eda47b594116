//! Writes histories for tests, with no workspace on disk.

use std::collections::BTreeMap;

use gix_object::Kind;
use serde_json::{Value, json};

use super::{Event, History, Record, Writer};
use crate::{
    base::{id::Id, progress::Progress, time::now_ms},
    snapshot::{Entry, Node, Snapshot},
    store::Store,
};

/// A store, and the files that its next checkpoint will hold.
pub(crate) struct Script {
    pub store: Store,
    /// The time of the next record, in milliseconds since 1970.
    pub time: i64,
    files: BTreeMap<String, Vec<u8>>,
    _dir: tempfile::TempDir,
}

impl Script {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::create(dir.path()).unwrap();
        Self { store, time: now_ms(), files: BTreeMap::new(), _dir: dir }
    }

    pub(crate) fn write(&mut self, name: &str, content: impl Into<Vec<u8>>) {
        self.files.insert(name.to_owned(), content.into());
    }

    /// Records `event`, as the history file spells it, with a checkpoint. Returns that checkpoint.
    pub(crate) fn record(&mut self, session: &str, event: Value) -> Id {
        self.record_with(session, event, |_| {})
    }

    /// Like [`Self::record`], and lets `adjust` change the record first.
    pub(crate) fn record_with(
        &mut self,
        session: &str,
        event: Value,
        adjust: impl FnOnce(&mut Record),
    ) -> Id {
        let mut writer = self.writer();
        let batch = writer.store.batch();
        let mut entries = Vec::new();
        for (name, content) in &self.files {
            let node = Node::File { id: batch.add(Kind::Blob, content).unwrap(), mode: 0o644 };
            entries.push(Entry { name: name.as_bytes().into(), node, ignored: false, data: false });
        }
        let snapshot = Snapshot::of_entries(&batch, &entries).unwrap();
        let id = writer.commit_checkpoint(&batch, snapshot, self.time).unwrap();
        // Ids can only be read from text.
        let checkpoint = json!({"id": id, "snapshot": snapshot, "folder": 0}).to_string();
        let event: Event = serde_json::from_str(&event.to_string()).unwrap();
        let checkpoint = Some(serde_json::from_str(&checkpoint).unwrap());
        let mut record = Record::new(self.time, session, event, checkpoint);
        adjust(&mut record);
        writer.append(batch, vec![record]).unwrap();
        drop(writer);
        self.time += 1;
        id
    }

    pub(crate) fn begin_session(&mut self, session: &str) -> Id {
        self.record(session, json!({"baseline": {}}))
    }

    /// Begins a turn that reports its steps.
    pub(crate) fn begin_turn(&mut self, session: &str, turn: u32) -> Id {
        let fields = json!({"turn": turn, "prompt": {"text": "go"}, "stepwise": true});
        self.record(session, json!({"turn_begin": fields}))
    }

    pub(crate) fn end_turn(&mut self, session: &str, turn: u32) -> Id {
        self.record(session, json!({"turn_end": {"turn": turn}}))
    }

    pub(crate) fn begin_shell(&mut self, session: &str, turn: u32, step: u32) -> Id {
        self.record(session, json!({"step_begin": {"turn": turn, "step": step, "tool": "Bash"}}))
    }

    pub(crate) fn begin_edit(&mut self, session: &str, turn: u32, step: u32, path: &str) -> Id {
        let fields = json!({"turn": turn, "step": step, "tool": "Edit", "paths": [path]});
        self.record(session, json!({"step_begin": fields}))
    }

    pub(crate) fn end_step(&mut self, session: &str, turn: u32, step: u32) -> Id {
        self.record(session, json!({"step_end": {"turn": turn, "step": step}}))
    }

    pub(crate) fn writer(&self) -> Writer<'_> {
        Writer::open(&self.store, &Progress::default()).unwrap()
    }

    pub(crate) fn history(&self) -> History {
        History::read_locked(&mut self.writer()).unwrap()
    }

    /// Every change in order, each as `PATH: AUTHOR`.
    pub(crate) fn authors(&self) -> Vec<String> {
        let history = self.history();
        let mut authors = Vec::new();
        for segment in history.segments() {
            for change in history.authored(&self.store.objects, segment, &[]).unwrap() {
                authors.push(format!("{}: {}", change.difference.path, change.by));
            }
        }
        authors
    }
}
