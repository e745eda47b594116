//! The rows of the menu's list, and which one is selected.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use backturn_core::{Entry, EntryKind};

use crate::{
    render::story::{self, Line},
    search,
};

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
    /// Every way back has a row of its own.
    is_expanded: bool,
    /// The entries that each folded row stands for, by the last of them, which is the row's own.
    pub folds: HashMap<usize, Range<usize>>,
    pub search: String,
    /// The entries that match the search by their changes or their time. Finding those takes a
    /// moment, so it waits for Enter.
    further_matches: HashSet<usize>,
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
            is_expanded: false,
            folds: HashMap::new(),
            search: String::new(),
            further_matches: HashSet::new(),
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

    /// Afterwards `selected_entry` is selected if it still has a row, and otherwise the last turn.
    fn rebuild_rows(&mut self, selected_entry: Option<usize>) {
        let search = self.search.to_lowercase();
        self.rows.clear();
        self.folds.clear();
        let lines = if self.is_expanded || !search.is_empty() {
            (0..self.entries.len()).map(Line::Entry).collect()
        } else {
            story::lines(self.entries)
        };
        for line in lines {
            let index = match line {
                Line::Entry(index) => index,
                Line::Fold(range) => {
                    let last = range.end - 1;
                    self.folds.insert(last, range);
                    last
                }
            };
            let entry = &self.entries[index];
            if !search.is_empty() && !self.is_match(index, &search) {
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
        let is_turn =
            |row: &Row| row.step.is_none() && self.entries[row.entry].kind == EntryKind::Turn;
        let last_turn = self.rows.iter().rposition(is_turn);
        self.select(position.or(last_turn).unwrap_or(usize::MAX));
    }

    fn is_match(&self, index: usize, text: &str) -> bool {
        let entry = &self.entries[index];
        let is_turn = entry.kind == EntryKind::Turn;
        search::mentions(entry, text) || (is_turn && self.further_matches.contains(&index))
    }

    pub(super) fn add_matches(&mut self, entries: impl IntoIterator<Item = usize>) {
        self.further_matches.extend(entries);
        self.rebuild_rows(self.selected().map(|row| row.entry));
    }

    /// The entries that the selected row stands for, if it is a fold.
    pub(super) fn selected_fold(&self) -> Option<&Range<usize>> {
        self.folds.get(&self.selected()?.entry)
    }

    pub(super) fn toggle_expanded(&mut self) {
        self.is_expanded = !self.is_expanded;
        self.rebuild_rows(self.selected().map(|row| row.entry));
    }

    fn select(&mut self, position: usize) {
        self.position = position.min(self.rows.len().saturating_sub(1));
        self.diff_top = 0;
    }

    pub(super) fn search_for(&mut self, text: String) {
        self.search = text;
        self.further_matches.clear();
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
