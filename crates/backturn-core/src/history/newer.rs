//! History lines that a later release wrote. They are kept byte for byte, and never rewritten.

use serde_json::Value;

use super::{
    commits,
    record::{Event, Line},
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
    },
    store::Objects,
};

/// Reads a line that failed to parse, with [`Event::Unknown`] for each event that is not known.
/// Returns `None` if the line's commit has another text, which means that the line is damaged.
pub(super) fn parse_with_unknown_events(objects: &Objects, text: &[u8]) -> Option<Line> {
    let mut fields: Value = serde_json::from_slice(text).ok()?;
    let commit = fields.as_object_mut()?.remove("commit")?;
    let commit = Id::from_hex(commit.as_str()?.as_bytes())?;
    let (committed, _) = commits::read_line_text(objects, commit)?;
    if serde_json::from_slice::<Value>(&committed).ok()? != fields {
        return None;
    }
    parse_leniently(text)
}

/// Like [`parse_with_unknown_events`], for a line that is known not to be damaged.
pub(super) fn parse_leniently(text: &[u8]) -> Option<Line> {
    let mut fields: Value = serde_json::from_slice(text).ok()?;
    let mut unknown = Vec::new();
    for (index, record) in fields.get_mut("records")?.as_array_mut()?.iter_mut().enumerate() {
        let event = record.get_mut("event")?;
        // Ids can only be read from text.
        if serde_json::from_str::<Event>(&event.to_string()).is_err() {
            *event = serde_json::to_value(Event::Save {}).ok()?;
            unknown.push(index);
        }
    }
    let mut line: Line = serde_json::from_str(&fields.to_string()).ok()?;
    for index in unknown {
        line.records[index].event = Event::Unknown;
    }
    Some(Line { verbatim: Some(text.into()), ..line })
}

/// Keeps `text` with the line that was parsed from it, if it has fields that the line does not.
pub(super) fn keep_unknown_fields(line: &mut Line, text: &[u8]) {
    let understood = serde_json::to_vec(line).unwrap_or_default();
    let as_value = |text: &[u8]| serde_json::from_slice::<Value>(text).ok();
    if understood != text.trim_ascii_end() && as_value(&understood) != as_value(text) {
        line.verbatim = Some(text.into());
    }
}

/// Fails if writing `lines` anew would drop a part of one, or the objects that it names.
pub(super) fn require_understood(lines: &[Line]) -> Result<()> {
    let Some(line) = lines.iter().find(|line| line.verbatim.is_some()) else { return Ok(()) };
    let message = format!(
        "line {} of the history is from a newer backturn, so this one cannot rewrite the history",
        line.n
    );
    Err(Error::new(ErrorKind::NewerFormat, message)
        .with_hint("Upgrade backturn. Nothing was removed from the store."))
}

/// The error for a committed line of which not even the outline is understood.
pub(super) fn unreadable_line() -> Error {
    Error::new(ErrorKind::NewerFormat, "the history has a line from a newer backturn")
        .with_hint("Upgrade backturn. The store was not changed.")
}
