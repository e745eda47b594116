//! The engine's values as text and as JSON.

pub mod changes;
pub mod git;
pub mod hunks;
pub mod json;
pub mod plan;
pub mod story;

use std::{fmt::Display, sync::LazyLock};

use backturn_core::{LeftOut, Recorded, SavedPath, Session, StepEntry, internal::short_session_id};
use jiff::{Timestamp, tz::TimeZone};

use crate::ui::{Out, Ui, style};

/// What to do where nothing is recorded yet.
pub const HOW_TO_BEGIN: &str =
    "`backturn install` sets up your agents, and `backturn run -- CMD` records any command.";

/// Lists are cut to this many lines, unless all are asked for.
pub const SHORT_LIST: usize = 20;

/// Such as `1 file` or `3 files`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The first line of `text`, cut to `limit` characters.
pub fn headline(text: &str, limit: usize) -> String {
    let text = text.trim();
    let line: String = text.lines().next().unwrap_or_default().chars().take(limit).collect();
    if line.len() < text.len() { line + "…" } else { line }
}

/// A step's tool with its paths or its command, on one line. A long command is cut.
pub fn step(step: &StepEntry) -> String {
    let mut text = step.tool.clone();
    for path in &step.paths {
        text += &format!(" {path}");
    }
    if let Some(command) = &step.command {
        text += &format!(": {}", command_in_short(command));
    }
    text
}

/// The start of a command, with its lines joined, since the first one is often just a `cd`.
pub fn command_in_short(command: &str) -> String {
    const MOST_CHARACTERS: usize = 160;
    let lines = command.lines().map(str::trim).filter(|line| !line.is_empty());
    headline(&lines.collect::<Vec<_>>().join(" ↵ "), MOST_CHARACTERS)
}

/// What tells a session from its siblings, in up to `limit` characters.
pub fn session_title(session: &Session, limit: usize) -> String {
    match &session.first_own_prompt {
        Some(prompt) => headline(prompt, limit),
        None => "(no prompt yet)".to_owned(),
    }
}

/// One numbered line for each session, for the user to choose from.
pub fn numbered_sessions(sessions: &[Session]) -> Vec<String> {
    let mut lines = Vec::new();
    for (session, number) in sessions.iter().zip(1..) {
        let turns = count(session.turns, "turn");
        let agent = session.agent.as_ref().map(|agent| format!("{agent}  ")).unwrap_or_default();
        let (id, title) = (short_session_id(&session.id), session_title(session, 50));
        lines.push(format!("{number}. {id}  {agent}{turns}  {title}"));
    }
    lines
}

pub fn timestamp(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

/// The local date and time, always of the same width.
pub fn time(milliseconds: i64) -> String {
    static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);
    ZONE.to_datetime(timestamp(milliseconds)).strftime("%b %d %H:%M").to_string()
}

/// Prints up to `limit` of `items` with `line`, and then how many more there are.
pub fn list<T>(
    out: &mut Out<'_>,
    items: &[T],
    limit: usize,
    mut line: impl FnMut(&mut Out<'_>, &T),
) {
    // A single item past the limit takes no more room than "… and 1 more" would.
    let limit = if items.len() <= limit.saturating_add(1) { items.len() } else { limit };
    for item in &items[..limit] {
        line(out, item);
    }
    if items.len() > limit {
        out.put(style::FAINT, format!("  … and {} more", items.len() - limit)).end();
    }
}

pub fn left_out(out: &mut Out<'_>, paths: &[LeftOut], limit: usize) {
    list(out, paths, limit, |out, left| {
        out.text(format!("  {}  ", left.path)).put(style::FAINT, left.reason.describe()).end()
    });
}

/// Lists saved data, each path with the turn or the step that deleted it.
pub fn saved(out: &mut Out<'_>, paths: &[SavedPath], limit: usize) {
    list(out, paths, limit, |out, saved| {
        let step = saved.step.map(|step| format!(".{step}")).unwrap_or_default();
        out.text(format!("  {}  ", saved.describe()))
            .put(
                style::FAINT,
                format!("deleted in {}/{}{step}", short_session_id(&saved.session), saved.turn),
            )
            .end();
    });
}

/// Names what a checkpoint lacks that the user would expect it to hold.
pub fn warn_of_left_out(ui: &Ui, recorded: &Recorded) {
    if !recorded.left_out.is_empty() {
        ui.warn("left out of the checkpoint:");
        left_out(&mut ui.err(), &recorded.left_out, 5);
    }
}
