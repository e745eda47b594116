//! `-p` and `--lines`: choosing a plan's hunks on the command line.

use std::ops::Range;

use backturn_core::{ErrorKind, Workspace};

use crate::{
    failure::{Failure, Result},
    go_back::{Pick, Proposal},
    render::{self, changes},
    ui::{NO_TERMINAL, Ui, style},
};

const ANSWERS: &str = "\
y  take this hunk back
n  leave it as it is
a  take back this one and the rest of the file, apart from conflicts
d  leave this one and the rest of the file
q  leave this one and all that follow";

#[derive(clap::Args, Default)]
pub struct HunkArgs {
    /// Ask about each hunk, and each conflict
    #[arg(short, long, conflicts_with = "git")]
    patch: bool,
    /// Only the hunks at these lines of the file as it is now
    #[arg(long, value_name = "A[-B]", value_parser = parse_lines, conflicts_with_all = ["patch", "git"])]
    lines: Option<Range<usize>>,
}

fn parse_lines(text: &str) -> std::result::Result<Range<usize>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..last.saturating_add(1)),
        _ => Err("give a line or a range of lines, from 1, such as 12 or 12-20"),
    }
}

impl HunkArgs {
    pub fn chooses(&self) -> bool {
        self.patch || self.lines.is_some()
    }

    /// Cuts `proposal` down to the hunks that the user chooses.
    pub fn choose(&self, ui: &Ui, workspace: &Workspace, proposal: &mut Proposal) -> Result {
        if self.patch && !ui.can_ask() {
            let hint = "Choose hunks with --lines A-B, which `--dry-run --diff` shows.";
            return Err(Failure::refused(NO_TERMINAL, hint));
        }
        let title = render::plan::title(proposal.plan());
        let (plan, picks) = proposal.split_into_hunks(workspace)?;
        if let Some(lines) = &self.lines {
            picks.keep_only_lines(&plan.changes, lines)?;
            if picks.undecided() > 0 {
                let message = "those lines have changed since; nothing was changed";
                let hint =
                    "Decide with --on-conflict revert or markers, or see both versions with -p.";
                return Err(Failure::of_kind(ErrorKind::Conflict, message, Some(hint)));
            }
        } else {
            ui.out().put(style::STRONG, title).end();
            let total = picks.0.len();
            let mut has_quit = false;
            let mut number = 0;
            for of_file in picks.0.chunk_by_mut(|first, second| first.file == second.file) {
                let mut for_rest = has_quit.then_some(false);
                for pick in of_file {
                    number += 1;
                    if let Some(goes_back) = for_rest.filter(|&all| !(all && pick.is_conflict)) {
                        pick.goes_back = Some(goes_back);
                        continue;
                    }
                    let mut out = ui.out();
                    out.end();
                    changes::line(&mut out, "", &plan.changes[pick.file]).end();
                    drop(out);
                    let answer = ask_about(ui, pick, &format!("({number}/{total})"));
                    pick.goes_back = Some(matches!(answer, 'y' | 'a'));
                    has_quit |= answer == 'q';
                    if answer != 'y' && answer != 'n' {
                        for_rest = pick.goes_back;
                    }
                }
            }
            ui.out().end();
        }
        proposal.keep_only_picks(workspace)
    }
}

/// Returns one of the letters of [`ANSWERS`].
fn ask_about(ui: &Ui, pick: &Pick, position: &str) -> char {
    let mut out = ui.out();
    if pick.is_conflict {
        let note = "# conflict: the lines with - have changed since, and going back replaces them";
        out.put(style::BAD, note).end();
    }
    render::hunks::hunk(&mut out, &pick.hunk);
    drop(out);
    loop {
        let question = format!("{position} Take this back? [y,n,a,d,q,?]");
        let Some(answer) = ui.ask_until_end(&question) else { return 'q' };
        match answer.to_lowercase().as_str() {
            "y" | "yes" => return 'y',
            "n" | "no" => return 'n',
            "a" => return 'a',
            "d" => return 'd',
            "q" => return 'q',
            _ => ui.err().block("", ANSWERS),
        }
    }
}
