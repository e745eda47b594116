//! The rows of the menu's list, and which one is selected.

use std::{collections::HashSet, ops::Range};

use backturn_core::{Entry, EntryKind};

/// An entry of the timeline, or one step of an unfolded turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Row {
    /// The entry's index in the timeline.
    pub entry: usize,
    pub step: Option<u32>,
}

pub(super) struct List<'a> {
    pub entries: &'a [Entry],
    /// The rows that match the search.
    pub rows: Vec<Row>,
    /// The index of the selected row.
    pub position: usize,
    /// The index of the first row on the screen.
    top: usize,
    /// The entries whose steps are shown.
    pub unfolded: HashSet<usize>,
    pub search: String,
    /// The index of the diff's first line on the screen.
    pub diff_top: usize,
    /// How many lines fitted in the list when it was last drawn.
    pub page_height: usize,
}

impl<'a> List<'a> {
    /// Selects the entry with the index `selected`, or else the last turn.
    pub(super) fn new(entries: &'a [Entry], selected: Option<usize>) -> Self {
        let mut list = Self {
            entries,
            rows: Vec::new(),
            position: 0,
            top: 0,
            unfolded: HashSet::new(),
            search: String::new(),
            diff_top: 0,
            page_height: 20,
        };
        let last_turn = entries.iter().rposition(|entry| entry.kind == EntryKind::Turn);
        list.rebuild_rows(selected.or(last_turn));
        list
    }

    pub(super) fn selected(&self) -> Option<Row> {
        self.rows.get(self.position).copied()
    }

    /// Afterwards `selected_entry` is selected if it still has a row, and otherwise the last row.
    fn rebuild_rows(&mut self, selected_entry: Option<usize>) {
        let search = self.search.to_lowercase();
        self.rows.clear();
        for (index, entry) in self.entries.iter().enumerate() {
            if !search.is_empty() && !mentions(entry, &search) {
                continue;
            }
            self.rows.push(Row { entry: index, step: None });
            if self.unfolded.contains(&index) {
                for step in &entry.steps {
                    self.rows.push(Row { entry: index, step: Some(step.number) });
                }
            }
        }
        let position = self.rows.iter().position(|row| Some(row.entry) == selected_entry);
        self.select(position.unwrap_or(usize::MAX));
    }

    fn select(&mut self, position: usize) {
        self.position = position.min(self.rows.len().saturating_sub(1));
        self.diff_top = 0;
    }

    pub(super) fn search_for(&mut self, text: String) {
        self.search = text;
        self.rebuild_rows(self.selected().map(|row| row.entry));
    }

    /// Shows or hides the steps of the selected entry.
    pub(super) fn set_unfolded(&mut self, is_unfolded: bool) {
        let Some(Row { entry, .. }) = self.selected() else { return };
        if is_unfolded {
            self.unfolded.insert(entry);
        } else {
            self.unfolded.remove(&entry);
        }
        self.rebuild_rows(Some(entry));
    }

    pub(super) fn toggle_unfolded(&mut self) {
        if let Some(row) = self.selected() {
            self.set_unfolded(!self.unfolded.contains(&row.entry));
        }
    }

    pub(super) fn move_selection(&mut self, rows: isize) {
        self.select(self.position.saturating_add_signed(rows));
    }

    pub(super) fn scroll_diff(&mut self, lines: isize) {
        self.diff_top = self.diff_top.saturating_add_signed(lines);
    }

    /// Scrolls as little as brings the selected row among the `count` rows that fit, and returns
    /// the indexes of those rows.
    pub(super) fn scroll_to_selection(&mut self, count: usize) -> Range<usize> {
        let lowest_top = (self.position + 1).saturating_sub(count.max(1));
        let last_page = self.rows.len().saturating_sub(count);
        self.top = self.top.clamp(lowest_top, self.position).min(last_page);
        self.top..(self.top + count).min(self.rows.len())
    }
}

/// Whether the entry's prompt, a label, a command or an edited path contains the lower-case text
/// `search`.
fn mentions(entry: &Entry, search: &str) -> bool {
    let matches = |text: &str| text.to_lowercase().contains(search);
    let mut paths = entry.steps.iter().flat_map(|step| &step.paths);
    matches(&entry.text)
        || entry.labels.iter().any(|label| matches(label))
        || entry.steps.iter().any(|step| step.command.as_deref().is_some_and(matches))
        || paths.any(|path| matches(&path.to_string()))
}
