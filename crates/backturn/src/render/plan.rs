//! The preview of a plan.

use backturn_agents::{Agent, Mode};
use backturn_core::{Conflict, Plan};
use serde_json::{Value, json};

use super::{SHORT_LIST, changes, count, left_out, list};
use crate::{
    child::command_line,
    ui::{Out, style},
};

/// The changes themselves are what the user agrees to, so more of them are shown.
const LONG_LIST: usize = 100;

/// With `whole`, no list is cut.
pub fn preview(out: &mut Out<'_>, plan: &Plan, whole: bool) {
    let (long, short) = if whole { (usize::MAX, usize::MAX) } else { (LONG_LIST, SHORT_LIST) };
    out.put(style::STRONG, title(plan)).end();
    losses(out, plan, long);

    match plan.changes.len() {
        0 => out.text("No file changes.").end(),
        1 => out.text("1 file changes:").end(),
        number => out.text(format!("{} change:", count(number, "file"))).end(),
    }
    list(out, &plan.changes, long, |out, change| changes::line(out, "  ", change).end());
    if plan.changes.len() > long.saturating_add(1) {
        out.put(style::FAINT, "  --dry-run lists them all").end();
    }
    if !plan.kept.is_empty() {
        out.text("Later changes that are kept:").end();
        list(out, &plan.kept, short, |out, kept| {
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

/// What cannot be brought back, which is said before all else.
pub fn losses(out: &mut Out<'_>, plan: &Plan, limit: usize) {
    list(out, &plan.lost, limit, |out, lost| {
        out.put(style::BAD, format!("{}: {}", lost.path, lost.describe()))
            .put(style::FAINT, format!("  ({})", lost.reason.describe()))
            .end();
    });
}

/// What to say of a plan that was carried out. It is "Done" only if all of it went back.
pub fn verdict(plan: &Plan, rewinds_conversation: bool) -> String {
    let lost = changes::losses(&plan.lost);
    let stays = plan.skipped.iter().map(|skipped| skipped.path.to_string());
    let stays = stays.take(SHORT_LIST).collect::<Vec<_>>().join(", ");
    let stays = (!stays.is_empty()).then(|| format!("still to go back: {stays}"));
    let exceptions = [lost, stays].into_iter().flatten().collect::<Vec<_>>().join("; ");
    let has_effect =
        !plan.changes.is_empty() || plan.continues_in().is_some() || rewinds_conversation;
    match (has_effect, exceptions.is_empty()) {
        (true, true) => "Done.".to_owned(),
        (true, false) => format!("Only a part went back ({exceptions})."),
        (false, true) => "No file was changed.".to_owned(),
        (false, false) => format!("No file was changed ({exceptions})."),
    }
}

/// The same with the plan's name, for where the plan is no longer on the screen.
pub fn verdict_with_name(plan: &Plan, rewinds_conversation: bool) -> String {
    format!("{}: the {}.", verdict(plan, rewinds_conversation).trim_end_matches('.'), plan.summary)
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
    plan.warnings.iter().for_each(|warning| out.put(style::NOTE, "Note: ").text(warning).end());
}

/// The command that goes on in `session`. A program that reports its own turns starts by reading
/// the messages.
pub fn resume(agent: Option<Agent>, session: &str) -> Vec<String> {
    let read = || ["backturn", "--session", session, "conversation"].map(String::from).to_vec();
    agent.map_or_else(read, |agent| agent.resume(session))
}

/// Says how the conversation goes on, and returns the same as JSON.
pub fn way_on(out: &mut Out<'_>, agent: Option<Agent>, session: &str) -> Value {
    let words = resume(agent, session);
    let how = if agent.is_some() { "To resume it" } else { "To read it" };
    out.text("The conversation goes on in session ")
        .put(style::PLACE, session)
        .text(format!(". {how}:"))
        .end();
    out.text("  ").put(style::STRONG, command_line(&words)).end();
    json!({"session": session, "resume": words})
}

pub fn title(plan: &Plan) -> String {
    let mut summary = plan.summary.clone();
    summary.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    summary
}

pub fn conflict(conflict: &Conflict) -> String {
    format!("{}{}: {}", conflict.path, lines(conflict), conflict.kind.describe())
}

fn lines(conflict: &Conflict) -> String {
    let ranges = conflict.lines.iter().map(|lines| {
        if lines.len() > 1 {
            format!("{}-{}", lines.start, lines.end - 1)
        } else {
            lines.start.to_string()
        }
    });
    match &ranges.collect::<Vec<_>>()[..] {
        [] => String::new(),
        [only] if !only.contains('-') => format!(", line {only}"),
        ranges => format!(", lines {}", ranges.join(", ")),
    }
}

/// What a rewind does to the conversation.
pub fn conversation_half(mode: Mode) -> &'static str {
    match mode {
        Mode::Code => {
            "The conversation stays. With its next prompt the agent is told which files went back."
        }
        Mode::Summarize => {
            "A new session gets the earlier messages, and a model's summary of the rest. The original stays whole."
        }
        Mode::SummarizeBefore => {
            "A new session gets a model's summary of the earlier messages, and then the rest. The original stays whole."
        }
        _ => "A new session gets the messages before that prompt. The original stays whole.",
    }
}
