//! What a search in the menu or on the page finds.

use backturn_core::{
    Entry, EntryKind, Timeline,
    internal::{WholeDay, parse_moment, search_changes},
};

use crate::failure::Result;

/// Whether a label of the entry has `lower_case_text`, or a turn's prompt, command or edited path.
pub fn mentions(entry: &Entry, lower_case_text: &str) -> bool {
    let has_text = |text: &str| text.to_lowercase().contains(lower_case_text);
    let mut prompts = [&entry.text].into_iter().chain(&entry.interjections);
    let mut paths = entry.steps.iter().flat_map(|step| &step.paths);
    entry.labels.iter().any(|label| has_text(label))
        || (entry.kind == EntryKind::Turn && prompts.any(|prompt| has_text(prompt)))
        || entry.steps.iter().any(|step| step.command.as_deref().is_some_and(has_text))
        || paths.any(|path| has_text(&path.to_string()))
}

/// The indexes of the entries that match `since:TIME` or `at:TIME`, or else `text` by their changes.
pub fn by_time_or_changes(timeline: &Timeline<'_>, text: &str) -> Result<Vec<usize>> {
    let entries = timeline.entries();
    let turns = (0..entries.len()).filter(|&index| entries[index].kind == EntryKind::Turn);
    Ok(match text.split_once(':') {
        Some(("since", time)) => {
            let since = parse_moment(time, WholeDay::Start)?;
            turns.filter(|&index| entries[index].time >= since).collect()
        }
        Some(("at", time)) => {
            let moment = parse_moment(time, WholeDay::Ambiguous)?;
            turns.rev().find(|&index| entries[index].time <= moment).into_iter().collect()
        }
        _ => search_changes(timeline, text),
    })
}
