//! Draws a dialog in the middle of the screen, with its key hints on the last row.

use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    style::{Style, Stylize},
    text::Line,
    widgets::{Clear, Padding, Paragraph},
};

use super::{
    dialog::{Choices, Dialog, Effect, InputPurpose},
    text::{escape, fit, fit_text, paragraph, titled_border, wrap},
};

const MAX_WIDTH: u16 = 76;
/// The columns that the border and the padding take.
const MARGINS: u16 = 4;

/// What a dialog shows.
pub(super) struct Content {
    pub title: String,
    pub lines: Vec<Line<'static>>,
    /// The index of the line that must stay in view if not all lines fit.
    pub focus: usize,
    pub key_hints: String,
}

impl Dialog {
    pub(super) fn draw(&self, frame: &mut Frame<'_>, last_row: Rect) {
        let screen = frame.area();
        let outer_width = MAX_WIDTH.min(screen.width);
        let width = usize::from(outer_width.saturating_sub(MARGINS));
        frame.render_widget(Clear, last_row);
        let content = match self {
            // A search is typed on the last row, so that the list stays visible as it narrows.
            Self::Input { purpose: InputPurpose::Search, text } => {
                let line = Line::from(vec![escape(format!(" /{text}")).into(), " ".reversed()]);
                frame.render_widget(line, last_row);
                return;
            }
            Self::Input { purpose: InputPurpose::Label { .. }, text } => {
                input("Label", text, width)
            }
            Self::Input { purpose: InputPurpose::SummaryInstructions(_), text } => {
                input("What should the summary keep? (optional)", text, width)
            }
            Self::Notice { title, lines } => notice(title, lines, width),
            Self::Choices(choices) => choice_list(choices, width),
            Self::Review(review) => review.content(width, screen.height.into()),
        };

        let wanted_height = u16::try_from(content.lines.len() + 2).unwrap_or(u16::MAX);
        let height = wanted_height.min(screen.height.saturating_sub(1));
        let area = screen.centered(Constraint::Length(outer_width), Constraint::Length(height));
        let focus = content.focus.min(content.lines.len().saturating_sub(1));
        let top = focus.saturating_sub(usize::from(height.saturating_sub(3)));
        let border =
            titled_border(&fit_text(&content.title, width)).padding(Padding::horizontal(1));
        let room = usize::from(height.saturating_sub(2));
        let mut lines: Vec<_> =
            content.lines.into_iter().skip(top).map(|it| fit(it, width)).collect();
        if lines.len() > room && focus - top + 1 < room {
            lines[room - 1] = "…".dim().into();
        }
        frame.render_widget(Clear, area);
        frame.render_widget(Paragraph::new(lines).block(border), area);
        let key_hints = fit_text(&format!(" {}", content.key_hints), last_row.width.into());
        frame.render_widget(key_hints.dim(), last_row);
    }
}

fn input(title: &str, text: &str, width: usize) -> Content {
    // A placeholder is wrapped in the cursor's cell, since wrapping drops spaces at the end.
    let mut wrapped = wrap(format!("{text}_"), width);
    let mut last = wrapped.pop().unwrap_or_default();
    last.pop();
    let mut lines: Vec<Line<'_>> = wrapped.into_iter().map(Line::from).collect();
    lines.push(Line::from(vec![last.into(), " ".reversed()]));
    Content {
        title: title.to_owned(),
        focus: lines.len() - 1,
        lines,
        key_hints: "Enter go on   Esc cancel".to_owned(),
    }
}

fn notice(title: &str, lines: &[String], width: usize) -> Content {
    Content {
        title: title.to_owned(),
        lines: lines.iter().flat_map(|line| paragraph(line, width, Style::new())).collect(),
        focus: 0,
        key_hints: "any key closes this".to_owned(),
    }
}

fn choice_list(choices: &Choices, width: usize) -> Content {
    const INDENT: &str = "     ";
    let mut lines = Vec::new();
    let mut focus = 0;
    for (index, choice) in choices.items.iter().enumerate() {
        let is_selected = index == choices.selected;
        let pointer = if is_selected { '❯' } else { ' ' };
        let text = escape(format!("{pointer} {}. {}", index + 1, choice.label));
        if let Effect::Unavailable(reason) = &choice.effect {
            lines.push(text.dim().into());
            for line in wrap(reason, width.saturating_sub(INDENT.len())).iter().take(2) {
                lines.push(format!("{INDENT}{line}").dim().italic().into());
            }
        } else if is_selected {
            focus = lines.len();
            lines.push(text.cyan().bold().into());
        } else {
            lines.push(text.into());
        }
    }
    let key_hints = "Enter choose   Esc back".to_owned();
    Content { title: choices.title.clone(), lines, focus, key_hints }
}
