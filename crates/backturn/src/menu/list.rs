//! The rows of the list, and which one is selected.

use std::collections::HashSet;

use backturn_core::{Entry, EntryKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Row {
    pub entry: usize,
    pub step: Option<u32>,
}

pub(super) struct List<'a> {
    pub entries: &'a [Entry],
    pub rows: Vec<Row>,
    pub position: usize,
    /// The first row on the screen.
    pub top: usize,
    pub unfolded: HashSet<usize>,
    pub search: String,
    /// The first line of the diff on the screen.
    pub diff_top: usize,
    /// How many lines fit, as of the last drawing.
    pub page: usize,
}

impl<'a> List<'a> {
    /// With the entry at `place` selected, or else the last turn that stands.
    pub(super) fn new(entries: &'a [Entry], place: Option<usize>) -> Self {
        let mut list = Self {
            entries,
            rows: Vec::new(),
            position: 0,
            top: 0,
            unfolded: HashSet::new(),
            search: String::new(),
            diff_top: 0,
            page: 20,
        };
        list.arrange(place.or(entries.iter().rposition(|entry| entry.kind == EntryKind::Turn)));
        list
    }

    pub(super) fn selected(&self) -> Option<Row> {
        self.rows.get(self.position).copied()
    }

    fn arrange(&mut self, keep: Option<usize>) {
        let wanted = self.search.to_lowercase();
        let matches = |entry: &Entry| {
            let paths = entry.steps.iter().flat_map(|step| &step.paths).map(ToString::to_string);
            wanted.is_empty()
                || [&entry.text]
                    .into_iter()
                    .chain(&entry.labels)
                    .cloned()
                    .chain(paths)
                    .any(|text| text.to_lowercase().contains(&wanted))
        };
        let rows = self.entries.iter().enumerate().filter(|(_, entry)| matches(entry)).flat_map(
            |(index, entry)| {
                let steps = if self.unfolded.contains(&index) { &entry.steps[..] } else { &[] };
                [None]
                    .into_iter()
                    .chain(steps.iter().map(|step| Some(step.number)))
                    .map(move |step| Row { entry: index, step })
            },
        );
        self.rows = rows.collect();
        let kept = self.rows.iter().position(|row| Some(row.entry) == keep);
        (self.position, self.diff_top) = (kept.unwrap_or(self.rows.len().saturating_sub(1)), 0);
    }

    pub(super) fn search_for(&mut self, text: String) {
        self.search = text;
        self.arrange(self.selected().map(|row| row.entry));
    }

    /// With `None`, the other way than it is.
    pub(super) fn unfold(&mut self, wanted: Option<bool>) {
        let Some(Row { entry, .. }) = self.selected() else { return };
        if wanted.unwrap_or(!self.unfolded.contains(&entry)) {
            self.unfolded.insert(entry)
        } else {
            self.unfolded.remove(&entry)
        };
        self.arrange(Some(entry));
    }

    pub(super) fn step(&mut self, rows: isize) {
        (self.position, self.diff_top) =
            (self.position.saturating_add_signed(rows).min(self.rows.len().saturating_sub(1)), 0);
    }

    pub(super) fn scroll_diff(&mut self, lines: isize) {
        self.diff_top = self.diff_top.saturating_add_signed(lines);
    }

    /// The rows to draw, if `count` fit, with the selected one among them.
    pub(super) fn visible(&mut self, count: usize) -> std::ops::Range<usize> {
        self.top = self
            .top
            .clamp((self.position + 1).saturating_sub(count.max(1)), self.position)
            .min(self.rows.len().saturating_sub(count));
        self.top..(self.top + count).min(self.rows.len())
    }
}
