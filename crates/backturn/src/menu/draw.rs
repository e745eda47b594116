//! Draws the list on the left, the selected row's changes on the right, and the key hints below.

use backturn_core::{
    Author, Diff, Entry, EntryKind, FileChange, PatchLine, internal::short_session_id,
};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Padding, Paragraph},
};

use super::{
    Menu,
    highlight::Highlighter,
    list::Row,
    loader::LoadedLine,
    text::{escape, file_line, fit, fit_text, line_counts, paragraph, titled_border},
};
use crate::render::{self, changes};

const KEY_HINTS: &str =
    " Enter rewind   ↑↓ move   → steps   Tab diff   / search   ? help   Esc close";
const MAX_PROMPT_LINES: usize = 4;
const MAX_LISTED_FILES: usize = 12;

impl Menu<'_> {
    pub(super) fn draw(&mut self, frame: &mut Frame<'_>) {
        let [body, last_row] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        let list_width = (body.width * 2 / 5).clamp(38, 64).min(body.width / 2);
        let [left, right] =
            Layout::horizontal([Constraint::Length(list_width), Constraint::Fill(1)]).areas(body);
        self.draw_list(frame, left);
        self.draw_changes(frame, right);
        let status = match &self.status {
            Some(status) => fit_text(&format!(" {status}"), last_row.width.into()).bold(),
            None => KEY_HINTS.dim(),
        };
        frame.render_widget(status, last_row);
        if let Some(dialog) = &self.dialog {
            dialog.draw(frame, last_row);
        }
    }

    fn draw_list(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let title = if self.list.search.is_empty() {
            format!("Session {}", short_session_id(self.timeline.session()))
        } else {
            format!("Matching \"{}\"", self.list.search)
        };
        let border = titled_border(&fit_text(&title, usize::from(area.width).saturating_sub(4)));
        let inner = border.inner(area);
        let width = usize::from(inner.width);
        self.list.page_height = inner.height.into();
        let visible = self.list.scroll_to_selection(self.list.page_height);
        let rows = &self.list.rows[visible.clone()];
        if let Some(selected) = self.list.selected() {
            self.loader.request_missing(selected, rows);
        }
        let highest_turn = rows.iter().filter_map(|row| self.list.entries[row.entry].turn).max();
        let digits = highest_turn.unwrap_or(0).to_string().len();

        let mut lines = Vec::new();
        for (position, &row) in visible.zip(rows) {
            let ending = self.row_ending(row);
            let room = width.saturating_sub(ending.width());
            let mut line = fit(self.row_heading(row, digits), room);
            line.push_span(" ".repeat(room.saturating_sub(line.width())));
            line.extend(ending.spans);
            if position == self.list.position {
                let text: String = line.to_string().chars().skip(1).collect();
                line = Line::from(format!("❯{text}").reversed());
            }
            lines.push(line);
        }
        if self.list.rows.is_empty() {
            lines.push(" Nothing matches.".dim().into());
        }
        frame.render_widget(Paragraph::new(lines).block(border), area);
    }

    /// The start of a row. Its first cell is for the pointer, and turn numbers are `digits` wide.
    fn row_heading(&self, row: Row, digits: usize) -> Line<'static> {
        let entry = &self.list.entries[row.entry];
        let mut line = Line::from(" ");
        if let Some(range) = self.list.folds.get(&row.entry) {
            let held = render::story::describe_fold(&self.list.entries[range.clone()]);
            line.push_span(escape(format!("{:digits$} ▸ {held}", "")).dim());
            return line;
        }
        if let Some(step) = entry.steps.iter().find(|step| Some(step.number) == row.step) {
            let turn = entry.turn.unwrap_or(0);
            line.push_span(format!("{:digits$}   {turn}.{} ", "", step.number).cyan());
            line.push_span(escape(crate::render::step(step)));
            return line;
        }
        let number = entry.turn.map(|turn| turn.to_string()).unwrap_or_default();
        let fold_marker = if entry.steps.is_empty() {
            ' '
        } else if self.list.unfolded.contains(&row.entry) {
            '▾'
        } else {
            '▸'
        };
        line.push_span(format!("{number:>digits$} ").cyan());
        line.push_span(format!("{fold_marker} ").dim());
        for label in &entry.labels {
            line.push_span(escape(format!("[{}] ", render::headline(label, 24))).yellow().bold());
        }
        line.push_span(entry_title(entry));
        line
    }

    /// The end of a row: a loss, or else the entry's state, or else the size of its changes.
    fn row_ending(&self, row: Row) -> Line<'static> {
        let entry = &self.list.entries[row.entry];
        let diff = self.loader.changes.get(&row).and_then(|loaded| loaded.as_ref().ok());
        let state = states(entry).next().filter(|_| row.step.is_none());
        match (diff, state) {
            _ if self.list.folds.contains_key(&row.entry) => Line::default(),
            (Some(diff), _) if !diff.lost.is_empty() => " lost files".red().into(),
            (_, Some(state)) => format!(" {state}").yellow().into(),
            (Some(diff), _) if !diff.files.is_empty() => {
                let (added, removed) = changes::totals(&diff.files);
                Line::from_iter(line_counts(added, removed))
            }
            _ => Line::default(),
        }
    }

    fn draw_changes(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let Some(row) = self.list.selected() else {
            frame.render_widget(titled_border("Changes"), area);
            return;
        };
        if let Some(range) = self.list.selected_fold() {
            let border = titled_border("Enter lists them").padding(Padding::left(1));
            let width = border.inner(area).width.into();
            let held = self.list.entries[range.clone()].iter().filter(|entry| !entry.cancelled);
            let lines: Vec<_> = held.map(|entry| fit(entry_title(entry).into(), width)).collect();
            frame.render_widget(Paragraph::new(lines).block(border), area);
            return;
        }
        let loaded = self.loader.changes.get(&row);
        let diff = loaded.and_then(|loaded| loaded.as_ref().ok());
        let load_failure = loaded.and_then(|loaded| loaded.as_ref().err());
        let title = diff.map_or("…".to_owned(), changes::summary_of);
        let mut border = titled_border(&title).padding(Padding::left(1));
        let inner = border.inner(area);

        let no_changes = Diff::default();
        let diff = diff.unwrap_or(&no_changes);
        let entry = &self.list.entries[row.entry];
        let overview = overview(entry, diff, load_failure, inner.width.into());
        let patch: &[LoadedLine] = match &self.loader.patch {
            Some(patch) if patch.row == row => &patch.lines,
            _ => &[],
        };
        let height = usize::from(inner.height);
        let total = overview.len() + patch.len();
        let top = self.list.diff_top.min(total.saturating_sub(height));
        self.list.diff_top = top;

        let patch_top = top.saturating_sub(overview.len());
        let mut lines: Vec<Line<'_>> = overview.into_iter().skip(top).take(height).collect();
        lines.extend(patch_lines(&patch[patch_top..], &diff.files, height - lines.len()));
        if total > height {
            let position = format!(" {}/{total} ", top + lines.len());
            border = border.title_bottom(Line::from(position).right_aligned());
        }
        let lines: Vec<_> = lines.into_iter().map(|line| fit(line, inner.width.into())).collect();
        frame.render_widget(Paragraph::new(lines).block(border), area);
    }
}

/// What is special about an entry, the most important first.
fn states(entry: &Entry) -> impl Iterator<Item = &'static str> {
    let states = [
        (entry.failure.is_some(), "capture failed"),
        (entry.open, "under way"),
        (entry.taken_back, "taken back"),
        (entry.partly_taken_back, "partly taken back"),
        (entry.interrupted, "interrupted"),
        (entry.left_conversation, "files only"),
    ];
    states.into_iter().filter_map(|(applies, state)| applies.then_some(state))
}

fn entry_title(entry: &Entry) -> Span<'static> {
    match entry.kind {
        EntryKind::Turn if entry.text.trim().is_empty() => "(no prompt)".dim(),
        EntryKind::Turn if entry.taken_back => {
            escape(render::headline(&entry.text, 200)).crossed_out()
        }
        EntryKind::Turn => escape(render::headline(&entry.text, 200)).into(),
        EntryKind::Edits => "your edits".magenta(),
        EntryKind::Baseline => {
            escape(format!("start of session {}", short_session_id(&entry.session))).dim()
        }
        EntryKind::Operation => escape(&entry.text).dim(),
        kind => kind.as_str().dim(),
    }
}

/// The lines above the patch: what is lost, the prompt, its time, any failure, and the changed files.
fn overview(
    entry: &Entry,
    diff: &Diff,
    load_failure: Option<&String>,
    width: usize,
) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    if let Some(lost) = changes::losses(&diff.lost) {
        lines.extend(paragraph(lost, width, Style::new().red().bold()));
    }
    let mut prompt = Vec::new();
    for line in entry.text.lines().take(MAX_PROMPT_LINES) {
        prompt.extend(paragraph(render::headline(line, 1000), width, Style::new().bold()));
    }
    let is_cut = prompt.len() > MAX_PROMPT_LINES || entry.text.lines().count() > MAX_PROMPT_LINES;
    prompt.truncate(MAX_PROMPT_LINES);
    if let Some(last) = prompt.last_mut().filter(|_| is_cut) {
        last.push_span("…");
    }
    lines.extend(prompt);
    let has_user_edits = diff.files.iter().any(|change| change.by == Author::User);
    let remarks = (entry.kind == EntryKind::Turn && has_user_edits).then_some("with your edits");
    let time = render::time(entry.time);
    let facts: Vec<&str> =
        [&*time].into_iter().chain(states(entry).map(|it| it as &str)).chain(remarks).collect();
    lines.push(facts.join(", ").dim().into());
    if let Some(saved) = changes::saved(&diff.saved) {
        lines.extend(paragraph(saved, width, Style::new().yellow()));
    }
    if let Some(removed) = changes::regenerable(&diff.regenerable) {
        lines.extend(paragraph(removed, width, Style::new().yellow()));
    }
    if let Some(changed) = changes::changed_data(diff) {
        lines.extend(paragraph(changed, width, Style::new().yellow()));
    }
    for cause in [entry.failure.as_ref(), load_failure].into_iter().flatten() {
        lines.push(escape(cause).red().into());
    }
    for movement in &diff.git {
        lines.push(escape(movement).yellow().into());
    }
    // A single file is named by its patch.
    if diff.files.len() > 1 {
        lines.extend(diff.files.iter().take(MAX_LISTED_FILES).map(file_line));
    }
    if diff.files.len() > MAX_LISTED_FILES {
        lines.push(format!("… and {} more", diff.files.len() - MAX_LISTED_FILES).dim().into());
    }
    if !lines.is_empty() {
        lines.push(Line::default());
    }
    lines
}

/// Colours the first `count` lines of `patch`. Syntax colours start afresh at each file and hunk.
fn patch_lines(patch: &[LoadedLine], files: &[FileChange], count: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    let mut highlighter = None;
    for loaded in patch.iter().take(count) {
        let Some(change) = files.get(loaded.file) else { continue };
        let text = escape(loaded.text.trim_end_matches('\r'));
        let sign = match loaded.kind {
            PatchLine::Added => "+".green().reversed(),
            PatchLine::Removed => "-".red().reversed(),
            PatchLine::Context if text.starts_with(' ') => " ".into(),
            PatchLine::Header => {
                highlighter = None;
                lines.push(file_line(change).bold().underlined());
                continue;
            }
            _ => {
                highlighter = None;
                lines.push(text.dim().into());
                continue;
            }
        };
        let code = text.get(1..).unwrap_or_default();
        let mut line = Line::from(vec![sign, " ".into()]);
        if loaded.kind == PatchLine::Removed {
            line.push_span(code.to_owned().red());
        } else {
            let highlighter =
                highlighter.get_or_insert_with(|| Highlighter::for_file(change.path.as_ref()));
            line.extend(highlighter.spans(code));
        }
        lines.push(line);
    }
    lines
}
