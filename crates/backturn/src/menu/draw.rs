//! The list on the left, the selected row's changes on the right, and the keys below.

use backturn_core::{Author, Entry, EntryKind, FileChange, PatchLine, is_unprintable};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize,
    text::{Line, Span},
    widgets::{Block, BorderType, Padding, Paragraph},
};

use super::{Menu, highlight::Highlighter, list::Row};
use crate::render::{self, changes};

const KEYS: &str = " Enter rewind   ↑↓ move   → steps   Tab diff   / search   ? help   Esc close";
const PROMPT_LINES: usize = 4;
const LISTED_FILES: usize = 12;

/// Any text, with nothing in it that a terminal would act on.
pub(super) fn safe(text: impl std::fmt::Display) -> String {
    let escape = |c: char| match c {
        '\t' => "    ".to_owned(),
        c if is_unprintable(c) => c.escape_default().to_string(),
        c => c.to_string(),
    };
    text.to_string().chars().map(escape).collect()
}

pub(super) fn frame_of(title: &str) -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(ratatui::style::Style::new().dim())
        .title(format!(" {} ", safe(title)).bold().not_dim())
}

fn counts(added: u64, removed: u64) -> [Span<'static>; 2] {
    [format!(" +{added}").green(), format!(" -{removed}").red()]
}

pub(super) fn file_line(change: &FileChange) -> Line<'static> {
    let mut line = Line::from(vec![
        format!("{} ", changes::letter(change)).yellow(),
        safe(changes::name(change)).into(),
    ]);
    line.extend(
        change.lines.into_iter().flat_map(|(added, removed)| counts(added.into(), removed.into())),
    );
    line.extend(change.mode_change().map(|(old, new)| format!(" mode {old:o} -> {new:o}").dim()));
    let others = [&change.by].into_iter().chain(&change.also_by).filter_map(|by| match by {
        Author::User => Some(" (you)"),
        Author::Unclear => Some(" (unclear)"),
        _ => None,
    });
    line.extend(others.map(|who| who.magenta()));
    line
}

fn title(entry: &Entry) -> Span<'static> {
    match entry.kind {
        EntryKind::Turn if entry.text.trim().is_empty() => "(no prompt)".dim(),
        EntryKind::Turn if entry.taken_back => {
            safe(render::headline(&entry.text, 200)).crossed_out()
        }
        EntryKind::Turn => safe(render::headline(&entry.text, 200)).into(),
        EntryKind::Edits => "your edits".magenta(),
        EntryKind::Baseline => safe(format!("start of session {:.8}", entry.session)).dim(),
        EntryKind::Operation => safe(&entry.text).dim(),
        kind => kind.as_str().dim(),
    }
}

impl Menu<'_> {
    pub(super) fn draw(&mut self, frame: &mut Frame<'_>) {
        let [body, keys] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        let [left, right] = Layout::horizontal([
            Constraint::Length((body.width * 2 / 5).clamp(38, 64).min(body.width / 2)),
            Constraint::Fill(1),
        ])
        .areas(body);
        self.draw_list(frame, left);
        self.draw_changes(frame, right);
        frame.render_widget(
            self.status.as_ref().map_or(KEYS.dim(), |status| safe(format!(" {status}")).bold()),
            keys,
        );
        if let Some(dialog) = &self.dialog {
            dialog.draw(frame, keys);
        }
    }

    fn draw_list(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let title = match &self.list.search {
            search if search.is_empty() => format!("Session {:.13}", self.timeline.session()),
            search => format!("Matching \"{search}\""),
        };
        let block = frame_of(&title);
        self.list.page = block.inner(area).height.into();
        let (visible, width) =
            (self.list.visible(self.list.page / 2), usize::from(block.inner(area).width));
        if let Some(selected) = self.list.selected() {
            self.loader.want(selected, &self.list.rows[visible.clone()]);
        }
        let digits = self.list.rows[visible.clone()]
            .iter()
            .filter_map(|row| self.list.entries[row.entry].turn)
            .max()
            .unwrap_or(0)
            .to_string()
            .len();
        let mut lines = Vec::new();
        for position in visible {
            let [mut first, second] = self.row_lines(self.list.rows[position], digits);
            if position == self.list.position {
                first.spans[0] = "❯".into();
                first.push_span(" ".repeat(width.saturating_sub(first.width())));
                first = Line::from(first.to_string().reversed());
            }
            lines.extend([first, second]);
        }
        lines.extend(self.list.rows.is_empty().then(|| Line::from(" Nothing matches.".dim())));
        frame.render_widget(Paragraph::new(lines).block(block), area);
    }

    fn row_lines(&self, row: Row, digits: usize) -> [Line<'static>; 2] {
        let entry = &self.list.entries[row.entry];
        let mut second = Line::from(" ".repeat(digits + 4));
        let first = match entry.steps.iter().find(|step| Some(step.number) == row.step) {
            Some(step) => {
                let paths: String = step.paths.iter().map(|path| format!(" {path}")).collect();
                second.push_span(" ");
                let number =
                    format!("{:digits$}   {}.{} ", "", entry.turn.unwrap_or(0), step.number);
                Line::from(vec![
                    " ".into(),
                    number.cyan(),
                    safe(format!("{}{paths}", step.tool)).into(),
                ])
            }
            None => {
                let fold = match () {
                    () if entry.steps.is_empty() => ' ',
                    () if self.list.unfolded.contains(&row.entry) => '▾',
                    () => '▸',
                };
                let number = entry.turn.map(|turn| turn.to_string()).unwrap_or_default();
                let mut first = Line::from(vec![
                    " ".into(),
                    format!("{number:>digits$} ").cyan(),
                    format!("{fold} ").dim(),
                ]);
                first.extend(entry.labels.iter().map(|label| {
                    safe(format!("[{}] ", render::headline(label, 24))).yellow().bold()
                }));
                first.push_span(title(entry));
                second.push_span(render::time(entry.time).dim());
                first
            }
        };
        // These come before the counts, which a narrow list may cut off.
        let remarks = [
            (entry.open, " under way"),
            (entry.interrupted, " interrupted"),
            (entry.taken_back, " taken back"),
            (entry.partly_taken_back, " partly taken back"),
            (entry.failure.is_some(), " capture failed"),
        ];
        second.extend(
            remarks
                .into_iter()
                .filter(|(applies, _)| *applies && row.step.is_none())
                .map(|(_, remark)| remark.yellow()),
        );
        if let Some(Ok(diff)) =
            self.loader.changes.get(&row).filter(|_| entry.kind != EntryKind::Baseline)
        {
            let files = &diff.files;
            let (added, removed) = changes::totals(files);
            if let Some(lost) = diff.lost.first() {
                // It takes the place of the time, since a narrow list has no room for both.
                second.spans.truncate(1);
                second.push_span(lost.describe().red());
            } else if files.is_empty() {
                second.push_span(format!(" {}", changes::summary_of(diff)).dim())
            } else {
                second.extend(counts(added, removed))
            }
            second.extend(
                (entry.kind == EntryKind::Turn
                    && files.iter().any(|change| change.by == Author::User))
                .then(|| " + yours".magenta()),
            );
        }
        [first, second]
    }

    fn draw_changes(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let Some(row) = self.list.selected() else {
            return frame.render_widget(frame_of("Changes"), area);
        };
        let (entry, loaded) = (&self.list.entries[row.entry], self.loader.changes.get(&row));
        let diff = loaded.and_then(|loaded| loaded.as_ref().ok());
        let files = diff.map_or(&[][..], |diff| &diff.files);
        let block =
            frame_of(&diff.map_or("…".to_owned(), changes::summary_of)).padding(Padding::left(1));
        let inner = block.inner(area);

        let prompt = entry.text.lines().take(PROMPT_LINES).flat_map(|line| {
            super::dialog::wrap(&safe(render::headline(line, 1000)), inner.width.into())
        });
        let wrapped = |text: String| super::dialog::wrap(&safe(text), inner.width.into());
        let lost = diff.and_then(|diff| changes::losses(&diff.lost));
        let mut head: Vec<Line<'_>> =
            lost.into_iter().flat_map(wrapped).map(|line| line.red().bold().into()).collect();
        head.extend(prompt.take(PROMPT_LINES).map(|line| Line::from(line.bold())));
        let removed = diff.and_then(|diff| changes::regenerable(&diff.regenerable));
        head.extend(removed.into_iter().flat_map(wrapped).map(|line| Line::from(line.yellow())));
        head.extend(
            entry
                .failure
                .iter()
                .chain(loaded.and_then(|loaded| loaded.as_ref().err()))
                .map(|cause| safe(cause).red().into()),
        );
        head.extend(
            loaded
                .into_iter()
                .flatten()
                .flat_map(|diff| &diff.git)
                .map(|movement| safe(movement).yellow().into()),
        );
        if files.len() > 1 {
            head.extend(files.iter().take(LISTED_FILES).map(file_line));
            head.extend(
                (files.len() > LISTED_FILES)
                    .then(|| format!("… and {} more", files.len() - LISTED_FILES).dim().into()),
            );
        }
        head.extend((!head.is_empty()).then(Line::default));

        let patch = self
            .loader
            .patch
            .as_ref()
            .filter(|patch| patch.row == row)
            .map_or(&[][..], |patch| &patch.lines);
        let (height, total) = (usize::from(inner.height), head.len() + patch.len());
        self.list.diff_top = self.list.diff_top.min(total.saturating_sub(height));
        let skipped = self.list.diff_top.saturating_sub(head.len());
        let mut highlighter: Option<(usize, Highlighter)> = None;
        let body = patch[skipped..].iter().filter_map(|(kind, file, text)| {
            let (change, text) = (files.get(*file)?, safe(text.trim_end_matches('\r')));
            let sign = match kind {
                PatchLine::Header => return Some(file_line(change).bold().underlined()),
                PatchLine::Added => "+".green().reversed(),
                PatchLine::Removed => "-".red().reversed(),
                PatchLine::Context if text.starts_with(' ') => " ".into(),
                _ => {
                    highlighter = None;
                    return Some(text.dim().into());
                }
            };
            highlighter.take_if(|(own, _)| own != file);
            let (_, colors) = highlighter
                .get_or_insert_with(|| (*file, Highlighter::for_file(change.path.as_ref())));
            let code = text.get(1..).unwrap_or_default();
            let code = if *kind == PatchLine::Removed {
                vec![code.to_owned().red()]
            } else {
                colors.spans(code)
            };
            Some([sign, " ".into()].into_iter().chain(code).collect())
        });
        let lines: Vec<Line<'_>> =
            head.into_iter().skip(self.list.diff_top).chain(body).take(height).collect();
        let place =
            (total > height).then(|| format!(" {}/{total} ", self.list.diff_top + lines.len()));
        frame.render_widget(
            Paragraph::new(lines)
                .block(block.title_bottom(Line::from(place.unwrap_or_default()).right_aligned())),
            area,
        );
    }
}
