//! The parsers, for the targets in `fuzz/`. This is no part of the API. None may panic or hang.

use crate::{
    apply::AnyJournal as Journal,
    base::moment::{WholeDay, parse_moment},
    git,
    history::{History, Line},
    saved::Risk,
    scan,
};

const HISTORY: &str = r#"{"n":1,"records":[{"time":1,"session":"a/b","event":{"baseline":{}}}]}
{"n":2,"records":[{"time":1,"session":"a/b","event":{"turn_begin":{"turn":1,"prompt":{"text":"é"}}}}]}
{"n":3,"records":[{"time":1,"session":"a/b","event":{"step_begin":{"turn":1,"step":1,"tool":"x"}}}]}
{"n":4,"records":[{"time":1,"session":"old","event":{"expired":{"turns":3}}}]}"#;

fn read_history(text: &str) -> History {
    let mut history = History::default();
    let lines = text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok());
    lines.for_each(|line| history.push_line(line));
    history
}

/// Any text as the name of a point.
pub fn points(bytes: &[u8]) {
    let (history, name) = (read_history(HISTORY), String::from_utf8_lossy(bytes));
    let _ = (history.resolve("a/b", &name), history.find_span("old", &name, true));
}

/// Any lines as the history file.
pub fn history(bytes: &[u8]) {
    let history = read_history(&String::from_utf8_lossy(bytes));
    let _ = (history.taken_back(), history.redoable().count());
    for (at, _) in history.numbered_records() {
        history.describe(at);
    }
    for turn in history.turns() {
        let session = &turn.session;
        let _ = (history.name_of(turn), history.start_of(session), history.lineage(session));
        history.segments_of(&turn.span(None));
    }
}

/// Any text as a command that an agent is about to run.
pub fn shell_command(bytes: &[u8]) {
    Risk::of(&String::from_utf8_lossy(bytes), |path| path.as_os_str().len() % 2 == 0);
}

/// Any text as a time that a person has typed.
pub fn time(bytes: &[u8]) {
    for whole_day in [WholeDay::Start, WholeDay::Ambiguous] {
        let _ = parse_moment(&String::from_utf8_lossy(bytes), whole_day);
    }
}

/// Any bytes as one table of a repository that keeps its refs in the reftable format.
pub fn reftable(bytes: &[u8]) {
    git::read_any_reftable(bytes);
}

/// Any bytes as a record of the stat cache, with a checksum that lets them in.
pub fn stat_cache(bytes: &[u8]) {
    scan::read_any_record(bytes.to_vec());
}

/// Any bytes as a journal. What is read must be written back the same.
pub fn journal(bytes: &[u8]) {
    let encode =
        |bytes: &[u8]| serde_json::to_vec(&serde_json::from_slice::<Journal>(bytes).ok()?).ok();
    if let Some(once) = encode(bytes) {
        assert_eq!(encode(&once), Some(once));
    }
}
