//! Which entries of the history to show, so that the turns come first. `log`, the menu and the page
//! all follow this.

use std::ops::Range;

use backturn_core::{Entry, EntryKind};

/// One line of the history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Line {
    /// The entry with this index.
    Entry(usize),
    /// Several ways back in a row, with the edits and saves between them.
    Fold(Range<usize>),
}

/// An adoption brings work, as a turn does. A label or a failure must stay in view too.
fn is_way_back(entry: &Entry) -> bool {
    entry.kind == EntryKind::Operation && !entry.text.starts_with("adoption") && can_fold(entry)
}

fn can_fold(entry: &Entry) -> bool {
    let is_minor = match entry.kind {
        EntryKind::Operation => !entry.text.starts_with("adoption") || entry.cancelled,
        EntryKind::Edits | EntryKind::Save => entry.diff.git.is_empty() && entry.id.is_some(),
        EntryKind::Baseline => entry.text.starts_with("rewound"),
        _ => false,
    };
    is_minor && entry.labels.is_empty() && entry.failure.is_none()
}

/// The lines for `entries`. An operation and its redo get none.
pub fn lines(entries: &[Entry]) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut start = 0;
    for run in entries.chunk_by(|first, second| can_fold(first) && can_fold(second)) {
        let indexes = start..start + run.len();
        start = indexes.end;
        let shown: Vec<usize> = indexes.filter(|&index| !is_hidden(&entries[index])).collect();
        let ways_back: Vec<usize> =
            shown.iter().copied().filter(|&index| is_way_back(&entries[index])).collect();
        let fold = match ways_back[..] {
            [first, .., last] => first..last + 1,
            _ => 0..0,
        };
        for index in shown {
            if !fold.contains(&index) {
                lines.push(Line::Entry(index));
            } else if index == fold.start {
                lines.push(Line::Fold(fold.clone()));
            }
        }
    }
    lines
}

/// The start of a rewound session says no more than the rewind beside it.
fn is_hidden(entry: &Entry) -> bool {
    can_fold(entry) && (entry.cancelled || entry.kind == EntryKind::Baseline)
}

/// What a fold holds, such as `2 undos, 1 restore, your edits`.
pub fn describe_fold(entries: &[Entry]) -> String {
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for entry in entries.iter().filter(|entry| is_way_back(entry) && !entry.cancelled) {
        let noun = entry.text.split([' ', ',']).next().unwrap_or_default();
        match counts.iter_mut().find(|(known, _)| *known == noun) {
            Some((_, count)) => *count += 1,
            None => counts.push((noun, 1)),
        }
    }
    let counted = |(noun, count): (&str, usize)| match noun.strip_suffix('y') {
        Some(stem) if count > 1 => format!("{count} {stem}ies"),
        _ => super::count(count, noun),
    };
    let mut parts: Vec<String> = counts.into_iter().map(counted).collect();
    for (kind, words) in [(EntryKind::Edits, "edits between turns"), (EntryKind::Save, "saves")] {
        parts.extend(entries.iter().any(|entry| entry.kind == kind).then(|| words.to_owned()));
    }
    parts.join(", ")
}
