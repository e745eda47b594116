//! Syntax colours for the few lines on the screen, from the terminal's own palette.

use std::{path::Path, sync::LazyLock};

use ratatui::{
    style::{Color, Style},
    text::Span,
};
use syntect::{easy::HighlightLines, highlighting::Theme};
use two_face::theme::EmbeddedThemeName;

use crate::syntax::{self, SYNTAXES};

static THEME: LazyLock<Theme> =
    LazyLock::new(|| two_face::theme::extra().get(EmbeddedThemeName::Ansi).clone());

pub(super) struct Highlighter(Option<HighlightLines<'static>>);

impl Highlighter {
    pub(super) fn for_file(path: &Path) -> Self {
        Self(syntax::of_file(path).map(|syntax| HighlightLines::new(syntax, &THEME)))
    }

    pub(super) fn spans(&mut self, line: &str) -> Vec<Span<'static>> {
        let pieces = self.0.as_mut().and_then(|lines| lines.highlight_line(line, &SYNTAXES).ok());
        let Some(pieces) = pieces else { return vec![line.to_owned().into()] };
        // This theme marks an index into the palette by an alpha of zero.
        let style = |color: syntect::highlighting::Color| {
            if color.a == 0 { Style::new().fg(Color::Indexed(color.r)) } else { Style::new() }
        };
        pieces
            .into_iter()
            .map(|(look, text)| Span::styled(text.to_owned(), style(look.foreground)))
            .collect()
    }
}
