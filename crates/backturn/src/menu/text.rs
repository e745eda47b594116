//! Text as the menu shows it: escaped, wrapped and framed.

use std::fmt::Display;

use backturn_core::{Author, FileChange, is_unprintable};
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Block, BorderType},
};

use crate::render::changes;

/// Returns `text` with an escape for every character that a terminal would act on.
pub(super) fn escape(text: impl Display) -> String {
    let mut escaped = String::new();
    for character in text.to_string().chars() {
        if character == '\t' {
            escaped += "    ";
        } else if is_unprintable(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Escapes `text` and breaks it into lines of at most `width` cells, between words where it can.
pub(super) fn wrap(text: impl Display, width: usize) -> Vec<String> {
    // A hyphen is mostly part of a path or a flag, which should stay in one piece.
    let options =
        textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&escape(text), options).into_iter().map(String::from).collect()
}

/// Like [`wrap`], as lines in `style`.
pub(super) fn paragraph(text: impl Display, width: usize, style: Style) -> Vec<Line<'static>> {
    wrap(text, width).into_iter().map(|line| Span::styled(line, style).into()).collect()
}

/// `line`, cut to `width` cells and ended with an ellipsis if it is longer.
pub(super) fn fit(line: Line<'_>, width: usize) -> Line<'_> {
    if line.width() <= width {
        return line;
    }
    let mut fitted = Line::default().style(line.style);
    let mut room = width.saturating_sub(1);
    for span in line.spans {
        let mut end = 0;
        for grapheme in span.styled_graphemes(Style::new()) {
            let Some(left) = room.checked_sub(Span::raw(grapheme.symbol).width()) else { break };
            (room, end) = (left, end + grapheme.symbol.len());
        }
        if end < span.content.len() {
            let start = &span.content[..span.content.floor_char_boundary(end)];
            fitted.push_span(Span::styled(format!("{start}…"), span.style));
            break;
        }
        fitted.push_span(span);
    }
    fitted
}

/// Like [`fit`], for any text, which is escaped first.
pub fn fit_text(text: &str, width: usize) -> String {
    fit(escape(text).into(), width).to_string()
}

pub(super) fn titled_border(title: &str) -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Style::new().dim())
        .title(format!(" {} ", escape(title)).bold().not_dim())
}

pub(super) fn line_counts(added: u64, removed: u64) -> [Span<'static>; 2] {
    [format!(" +{added}").green(), format!(" -{removed}").red()]
}

/// One line for a changed file: the kind of change, the path, the line counts and the author.
pub(super) fn file_line(change: &FileChange) -> Line<'static> {
    let mut line = Line::from(format!("{} ", changes::letter(change)).yellow());
    line.push_span(escape(changes::name(change)));
    if let Some((added, removed)) = change.lines {
        line.extend(line_counts(added.into(), removed.into()));
    }
    if let Some((old, new)) = change.mode_change() {
        line.push_span(format!(" mode {old:o} -> {new:o}").dim());
    }
    for author in [&change.by].into_iter().chain(&change.also_by) {
        match author {
            Author::User => line.push_span(" (you)".magenta()),
            Author::Unclear => line.push_span(" (unclear)".magenta()),
            _ => {}
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cut_text_ends_in_an_ellipsis_within_its_cells() {
        assert_eq!(fit_text("abcd", 4), "abcd");
        assert_eq!(fit_text("abcde", 4), "abc…");
        assert_eq!(fit_text("日本語", 4), "日…");
    }

    #[test]
    fn wrapping_counts_cells_and_keeps_paths_whole() {
        assert_eq!(wrap("see my-file.rs now", 10), ["see", "my-file.rs", "now"]);
        assert_eq!(wrap("日本語です", 4), ["日本", "語で", "す"]);
        assert_eq!(wrap("a\x1b[2Jb", 20), [r"a\u{1b}[2Jb"]);
        assert_eq!(wrap("", 0), [""]);
    }
}
