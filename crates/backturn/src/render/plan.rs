//! The words for a plan: its preview, and the verdict once it is carried out.

use backturn_agents::{Mode, Summarized};
use backturn_core::{Conflict, Error, Kept, Plan};

use super::{SHORT_LIST, changes, count, git, left_out, list};
use crate::{
    child::command_line,
    go_back::{Continuation, Proposal},
    ui::{Out, style},
};

/// The changes themselves are what the user agrees to, so more of them are shown.
const LONG_LIST: usize = 100;

/// Prints what a proposal would do to the files and to the conversation. With `whole`, no list is cut.
pub fn proposal(out: &mut Out<'_>, proposal: &Proposal, whole: bool) {
    preview(out, proposal.plan(), whole);
    if let Some(mode) = proposal.rewind_mode() {
        out.text(effect_on_conversation(mode)).end();
    }
    if let Some(notice) = summary_destination(proposal) {
        out.text(notice).end();
    }
}

/// The sentence that says who gets to read the conversation, if the proposal needs a summary.
pub fn summary_destination(proposal: &Proposal) -> Option<String> {
    let destination = proposal.rewind()?.summary_destination()?;
    Some(format!("For the summary, the conversation is sent to {destination}."))
}

/// The sentence above the new plan, where that takes the place of a stale one on the screen.
pub fn stale(cause: &Error) -> String {
    format!("{cause}. This is the new plan.")
}

/// How much a summary has shortened a conversation, as a phrase without its subject.
pub fn summary_sizes(summary: &Summarized) -> String {
    format!("had {} characters, and now has {}", summary.before, summary.after)
}

fn preview(out: &mut Out<'_>, plan: &Plan, whole: bool) {
    let (long, short) = if whole { (usize::MAX, usize::MAX) } else { (LONG_LIST, SHORT_LIST) };
    out.put(style::STRONG, title(plan)).end();
    losses(out, plan, long);

    match plan.changes.len() {
        0 => out.text("No file changes.").end(),
        1 => out.text("1 file changes:").end(),
        number => out.text(format!("{} change:", count(number, "file"))).end(),
    }
    let (inside, outside) = changes::split_outside(&plan.changes);
    list(out, inside, long, |out, change| changes::line(out, "  ", change).end());
    if inside.len() > long.saturating_add(1) {
        out.put(style::FAINT, "  --dry-run lists them all").end();
    }
    if !outside.is_empty() {
        out.put(style::NOTE, "Outside the workspace:").end();
        for change in outside {
            changes::line(out, "  ", change).end();
        }
    }
    git::plan(out, plan, long);
    let kept = kept(plan);
    if !kept.is_empty() {
        out.text("Later changes that are kept:").end();
        list(out, &kept, short, |out, kept| {
            let by = if kept.by.is_empty() {
                String::new()
            } else {
                format!("  ({})", changes::authors(&kept.by))
            };
            out.text(format!("  {}", kept.path)).put(style::FAINT, by).end();
        });
    }
    if !plan.unclear.is_empty() {
        out.text(
            "Kept, since it is unclear whose they are (`revert TURN --unclear` takes them too):",
        )
        .end();
        list(out, &plan.unclear, short, |out, path| out.text(format!("  {path}")).end());
    }
    if !plan.conflicts.is_empty() {
        out.put(
            style::BAD,
            if plan.blocked { "Conflicts:" } else { "Conflicts, settled as you chose:" },
        )
        .end();
        list(out, &plan.conflicts, long, |out, each| out.text("  ").text(conflict(each)).end());
    }
    leftovers(out, plan);
}

/// The later changes in the files that the plan changes. That other files stay is no news.
pub fn kept(plan: &Plan) -> Vec<&Kept> {
    let changed =
        plan.changes.iter().flat_map(|change| change.old_path.iter().chain([&change.path]));
    let changed: std::collections::HashSet<_> = changed.collect();
    plan.kept.iter().filter(|kept| changed.contains(&kept.path)).collect()
}

/// What cannot be brought back, which is said before all else.
pub fn losses(out: &mut Out<'_>, plan: &Plan, limit: usize) {
    list(out, &plan.lost, limit, |out, lost| {
        out.put(style::BAD, format!("{}: {}", lost.path, lost.describe()))
            .put(style::FAINT, format!("  ({})", lost.reason.describe()))
            .end();
    });
}

/// The sentence for a plan that was carried out. It is "Done" only if all of it went back.
pub fn verdict(plan: &Plan, rewinds_conversation: bool) -> String {
    let mut exceptions = Vec::new();
    if let Some(lost) = changes::losses(&plan.lost) {
        exceptions.push(lost);
    }
    if !plan.skipped.is_empty() {
        let named = plan.skipped.iter().take(SHORT_LIST);
        let paths: Vec<String> = named.map(|skipped| skipped.path.to_string()).collect();
        exceptions.push(format!("still to go back: {}", paths.join(", ")));
    }
    let dropped = plan.standing_git_losses();
    if !dropped.is_empty() {
        exceptions.push(format!("git stays as it is: {}", git::in_one_line(dropped)));
    }
    let exceptions = exceptions.join("; ");
    let has_effect = !plan.changes.is_empty()
        || plan.changes_git()
        || plan.continues_in().is_some()
        || rewinds_conversation;
    match (has_effect, exceptions.is_empty()) {
        (true, true) => "Done.".to_owned(),
        (true, false) => format!("Only a part went back ({exceptions})."),
        (false, true) => "No file was changed.".to_owned(),
        (false, false) => format!("No file was changed ({exceptions})."),
    }
}

/// What the user should know even if nothing changes.
pub fn leftovers(out: &mut Out<'_>, plan: &Plan) {
    if !plan.skipped.is_empty() {
        out.put(style::NOTE, "Staying as they are, for now:").end();
        list(out, &plan.skipped, SHORT_LIST, |out, skipped| {
            out.text(format!("  {}: {}", skipped.path, skipped.describe())).end();
        });
    }
    if let Some(removed) = changes::regenerable(&plan.regenerable) {
        out.put(style::NOTE, "Note: ").text(removed).end();
    }
    if !plan.left.is_empty() {
        out.text("Left alone, since a checkpoint does not hold them:").end();
        left_out(out, &plan.left, SHORT_LIST);
    }
    for warning in &plan.warnings {
        out.put(style::NOTE, "Note: ").text(warning).end();
    }
}

/// Prints the session in which the conversation goes on, and the command that opens it.
pub fn how_to_resume(out: &mut Out<'_>, continuation: &Continuation) {
    let purpose = if continuation.agent.is_some() { "To resume it" } else { "To read it" };
    out.text("The conversation goes on in session ")
        .put(style::PLACE, backturn_core::internal::short_session_id(&continuation.session))
        .text(format!(". {purpose}:"))
        .end();
    out.text("  ").put(style::STRONG, command_line(&continuation.resume_command())).end();
}

/// Prints the prompt that a rewind took back, so that the user can send it again.
pub fn returned_prompt(out: &mut Out<'_>, prompt: &str) {
    out.text("Your prompt was:").end();
    out.block("  ", prompt);
}

/// The plan's summary, with a capital letter.
pub fn title(plan: &Plan) -> String {
    let mut summary = plan.summary.clone();
    if let Some(first_letter) = summary.get_mut(..1) {
        first_letter.make_ascii_uppercase();
    }
    summary
}

pub fn conflict(conflict: &Conflict) -> String {
    format!("{}{}: {}", conflict.path, line_numbers(conflict), conflict.kind.describe())
}

/// Such as `, line 3` or `, lines 3-5, 9`. It is empty if the whole file is in conflict.
fn line_numbers(conflict: &Conflict) -> String {
    let ranges = conflict.lines.iter().map(range);
    match &ranges.collect::<Vec<_>>()[..] {
        [] => String::new(),
        [only] if !only.contains('-') => format!(", line {only}"),
        ranges => format!(", lines {}", ranges.join(", ")),
    }
}

/// Such as `3` or `3-5`.
pub fn range(lines: &std::ops::Range<usize>) -> String {
    if lines.len() > 1 {
        format!("{}-{}", lines.start, lines.end - 1)
    } else {
        lines.start.to_string()
    }
}

/// What a rewind does to the conversation.
pub fn effect_on_conversation(mode: Mode) -> &'static str {
    match mode {
        Mode::Code => {
            "The conversation stays. With its next prompt the agent is told which files went back."
        }
        Mode::Summarize => {
            "A new session gets the earlier messages, and a model's summary of the rest. \
             The original stays whole."
        }
        Mode::SummarizeBefore => {
            "A new session gets a model's summary of the earlier messages, and then the rest. \
             The original stays whole."
        }
        _ => "A new session gets the messages before that prompt. The original stays whole.",
    }
}
