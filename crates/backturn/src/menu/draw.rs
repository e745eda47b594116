//! Draws the list on the left, the selected row's changes on the right, and the key hints below.

use backturn_core::{Author, Diff, Entry, EntryKind, FileChange, PatchLine};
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
    text::{escape, file_line, line_counts, paragraph, titled_border},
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
            Some(status) => escape(format!(" {status}")).bold(),
            None => KEY_HINTS.dim(),
        };
        frame.render_widget(status, last_row);
        if let Some(dialog) = &self.dialog {
            dialog.draw(frame, last_row);
        }
    }

    fn draw_list(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let border = if self.list.search.is_empty() {
            titled_border(&format!("Session {:.13}", self.timeline.session()))
        } else {
            titled_border(&format!("Matching \"{}\"", self.list.search))
        };
        let inner = border.inner(area);
        self.list.page_height = inner.height.into();
        let visible = self.list.scroll_to_selection(self.list.page_height / 2);
        let rows = &self.list.rows[visible.clone()];
        if let Some(selected) = self.list.selected() {
            self.loader.request_missing(selected, rows);
        }
        let highest_turn = rows.iter().filter_map(|row| self.list.entries[row.entry].turn).max();
        let digits = highest_turn.unwrap_or(0).to_string().len();

        let mut lines = Vec::new();
        for (position, &row) in visible.zip(rows) {
            let mut heading = self.row_heading(row, digits);
            if position == self.list.position {
                heading.spans[0] = "❯".into();
                let padding = usize::from(inner.width).saturating_sub(heading.width());
                heading.push_span(" ".repeat(padding));
                heading = Line::from(heading.to_string().reversed());
            }
            lines.push(heading);
            lines.push(self.row_details(row, digits));
        }
        if self.list.rows.is_empty() {
            lines.push(" Nothing matches.".dim().into());
        }
        frame.render_widget(Paragraph::new(lines).block(border), area);
    }

    /// A row's first line. Its first span is the cell for the pointer, and turn numbers are
    /// `digits` wide.
    fn row_heading(&self, row: Row, digits: usize) -> Line<'static> {
        let entry = &self.list.entries[row.entry];
        let mut line = Line::from(" ");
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

    /// A row's second line: its time, its state, and the size of its changes once they are loaded.
    fn row_details(&self, row: Row, digits: usize) -> Line<'static> {
        let entry = &self.list.entries[row.entry];
        let mut line = Line::from(" ".repeat(digits + 4));
        if row.step.is_some() {
            line.push_span(" ");
        } else {
            line.push_span(render::time(entry.time).dim());
            // The state comes before the line counts, which a narrow list may cut off.
            for (applies, state) in [
                (entry.open, " under way"),
                (entry.interrupted, " interrupted"),
                (entry.taken_back, " taken back"),
                (entry.partly_taken_back, " partly taken back"),
                (entry.failure.is_some(), " capture failed"),
            ] {
                if applies {
                    line.push_span(state.yellow());
                }
            }
        }
        let diff = match self.loader.changes.get(&row) {
            Some(Ok(diff)) if entry.kind != EntryKind::Baseline => diff,
            _ => return line,
        };
        if let Some(lost) = diff.lost.first() {
            // The loss takes the place of the time, since a narrow list has no room for both.
            line.spans.truncate(1);
            line.push_span(lost.describe().red());
        } else if diff.files.is_empty() {
            line.push_span(format!(" {}", changes::summary_of(diff)).dim());
        } else {
            let (added, removed) = changes::totals(&diff.files);
            line.extend(line_counts(added, removed));
        }
        let has_user_edits = diff.files.iter().any(|change| change.by == Author::User);
        if entry.kind == EntryKind::Turn && has_user_edits {
            line.push_span(" + yours".magenta());
        }
        line
    }

    fn draw_changes(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let Some(row) = self.list.selected() else {
            frame.render_widget(titled_border("Changes"), area);
            return;
        };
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
        frame.render_widget(Paragraph::new(lines).block(border), area);
    }
}

fn entry_title(entry: &Entry) -> Span<'static> {
    match entry.kind {
        EntryKind::Turn if entry.text.trim().is_empty() => "(no prompt)".dim(),
        EntryKind::Turn if entry.taken_back => {
            escape(render::headline(&entry.text, 200)).crossed_out()
        }
        EntryKind::Turn => escape(render::headline(&entry.text, 200)).into(),
        EntryKind::Edits => "your edits".magenta(),
        EntryKind::Baseline => escape(format!("start of session {:.8}", entry.session)).dim(),
        EntryKind::Operation => escape(&entry.text).dim(),
        kind => kind.as_str().dim(),
    }
}

/// The lines above the patch: what is lost, the prompt, any failure, and the changed files.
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
    lines.extend(prompt.into_iter().take(MAX_PROMPT_LINES));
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
