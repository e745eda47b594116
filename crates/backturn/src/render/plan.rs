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

/// What the user should know even if nothing changes.
pub fn leftovers(out: &mut Out<'_>, plan: &Plan) {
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
