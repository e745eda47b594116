//! One hunk of a plan, to untick it or to decide its conflict.

use backturn_core::{FileChange, PatchLine};
use ratatui::{
    style::{Style, Stylize},
    text::Line,
};

use super::{
    draw_dialog::Content,
    text::{escape, paragraph},
};
use crate::{
    go_back::Pick,
    render::{self, changes},
};

/// What the dialog shows of `pick`, the hunk `number` of `total`, from its line `top` on.
pub(super) fn content(
    change: &FileChange,
    pick: &Pick,
    (number, total): (usize, usize),
    top: usize,
    width: usize,
) -> Content {
    let state = match (pick.goes_back, pick.is_conflict) {
        (None, _) => "[?] This has changed since. Which version do you want?".red(),
        (Some(true), true) => "[x] It goes back, and replaces the later change.".yellow(),
        (Some(true), false) => "[x] This goes back.".cyan(),
        (Some(false), _) => "[ ] This stays as it is now.".cyan(),
    };
    let mut lines = vec![Line::from(state)];
    if pick.hunk.may_be_users {
        let mark = format!("It was {}.", render::hunks::MAY_BE_YOURS);
        lines.extend(paragraph(mark, width, Style::new().magenta()));
    }
    let body = if pick.is_conflict { both_versions(pick) } else { patch(pick) };
    let top = top.min(body.len().saturating_sub(1));
    lines.extend(body.into_iter().skip(top));
    let choice = if pick.is_conflict { "n keep what is there   y go back" } else { "Space tick" };
    Content {
        title: format!("Hunk {number} of {total}: {}", changes::name(change)),
        lines,
        focus: 0,
        key_hints: format!("{choice}   ↑↓ other hunks   J K scroll   Esc the plan"),
    }
}

fn line(kind: PatchLine, text: &[u8]) -> Line<'static> {
    let text = escape(String::from_utf8_lossy(text).trim_end_matches('\r'));
    match kind {
        PatchLine::Added => text.green().into(),
        PatchLine::Removed => text.red().into(),
        PatchLine::Context => text.into(),
        _ => text.dim().into(),
    }
}

fn patch(pick: &Pick) -> Vec<Line<'static>> {
    pick.hunk.text.iter().map(|(kind, text)| line(*kind, text)).collect()
}

/// The lines as they are now, and as they would be, each among the lines around them.
fn both_versions(pick: &Pick) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for (heading, own) in [("Now:", PatchLine::Removed), ("After going back:", PatchLine::Added)] {
        lines.push(heading.bold().into());
        let is_shown =
            |kind: PatchLine| [own, PatchLine::Context, PatchLine::Comment].contains(&kind);
        let shown = pick.hunk.text.iter().filter(|(kind, _)| is_shown(*kind));
        lines.extend(shown.map(|(kind, text)| line(*kind, text)));
    }
    lines
}
