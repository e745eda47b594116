//! The engine's advice names commands and flags. On the page it names the page's own controls.

use backturn_core::Workspace;
use serde_json::{Value, json};

use crate::{failure::Result, go_back::FrontEnd, render::json};

/// Where a text has the first words, all from there on gives way to the second.
const ENDINGS: [(&str, &str); 24] = [
    ("Add --git to take back", "Choose “Take back git too”, or revert a later step alone."),
    ("Decide with --on-conflict", "Decide each conflict in the plan."),
    (
        "If it is the right one, go ahead with --force",
        "If it is the right one, confirm it in the plan.",
    ),
    (
        "Wait for it or stop it, or go ahead with",
        "Wait for it or stop it, or confirm it in a new plan.",
    ),
    (", or leave out --git", ", or leave git as it is."),
    (", or rewind with --conversation", ", or restore the conversation only."),
    ("run the command again with --git", "choose “Take back git too”"),
    (
        "`backturn restore` brings back",
        "“Restore this file” brings back the version in a checkpoint",
    ),
    (", or use `backturn restore", ", or use “Restore to here”"),
    (
        "; `backturn restore ",
        "; “Restore this file”, at an earlier entry, brings back that version",
    ),
    ("; `backturn --session ", "; choose that session to undo it"),
    ("; `backturn revert ", "; open that turn, and choose “Revert this turn”"),
    (" To go further back, `backturn undo", " To go further back, revert the turn before."),
    (
        "`backturn log` lists the points",
        "A point is 7, before:7, 7.2, SESSION/7, a label, an id, at:15:10 or now.",
    ),
    (
        "`backturn log` lists what is left",
        "The timeline has what is left. A label keeps a checkpoint.",
    ),
    ("`backturn log` lists", "Look for it in the timeline."),
    ("; `backturn log` lists", " from the timeline."),
    (", as `backturn log` shows", ", as the timeline shows it."),
    ("`backturn log ", "The search field finds the turns that changed a path."),
    ("`backturn diff ", "The turn's list of files says who changed each."),
    ("`backturn show POINT .`", "The view “Compare” shows what a checkpoint holds."),
    ("`backturn sessions`", "Choose one in the list of sessions."),
    ("`backturn recover` lists", "The view “Deleted” lists what can come back."),
    ("which `backturn log --stat` lists", "which the turn lists"),
];

pub(super) fn for_page(text: &str) -> String {
    let text = text.replace("nothing without --git", "nothing unless git goes back too");
    if text.starts_with("`backturn ") && text.contains(" --git` takes that back") {
        return "Choose “Take back git too”.".to_owned();
    }
    let matches = ENDINGS.iter().filter_map(|(words, ending)| Some((text.find(words)?, ending)));
    match matches.min_by_key(|(start, _)| *start) {
        Some((start, ending)) => format!("{}{ending}", &text[..start]),
        None => text,
    }
}

/// Adds the notices for the user to an answer, or to its failure.
pub(super) fn with_notices(
    workspace: &Workspace,
    answer: impl FnOnce() -> Result<Value>,
) -> Result<Value> {
    let answer = answer();
    let notices = FrontEnd::Page.take_notices(workspace);
    let notices: Vec<String> = notices.iter().map(|notice| for_page(notice)).collect();
    match answer {
        Ok(answer) => Ok(json::join(answer, json!({"notices": notices}))),
        Err(failure) => Err(failure.with_details(notices)),
    }
}
