//! The five ways to rewind, and why some may not apply to a turn.

use backturn_agents::{Mode, Rewind};
use backturn_core::{Files, RewindPoint, UndoOptions, Workspace};

use crate::render;

const MODES: [(Mode, &str, &str); 5] = [
    (Mode::Both, "both", "Restore code and conversation"),
    (Mode::Conversation, "conversation", "Restore conversation only"),
    (Mode::Code, "code", "Restore code only"),
    (Mode::Summarize, "summarize", "Summarize from here"),
    (Mode::SummarizeBefore, "summarize_before", "Summarize up to here"),
];

pub struct RewindChoice {
    pub mode: Mode,
    /// The mode's name in JSON.
    pub name: &'static str,
    pub label: &'static str,
    /// Why it cannot be chosen.
    pub obstacle: Option<String>,
}

pub fn rewind_choices(workspace: &Workspace, point: &RewindPoint) -> Vec<RewindChoice> {
    let why_no_code = why_code_cannot_rewind(workspace, point);
    let checks = Rewind::check(workspace, point, &MODES.map(|(mode, ..)| mode));
    let mut choices = Vec::new();
    for ((mode, name, label), check) in MODES.into_iter().zip(checks) {
        let obstacle = match check {
            Err(cause) => Some(cause.to_string()),
            Ok(_) => why_no_code.clone().filter(|_| mode.changes_files()),
        };
        choices.push(RewindChoice { mode, name, label, obstacle });
    }
    choices
}

fn why_code_cannot_rewind(workspace: &Workspace, point: &RewindPoint) -> Option<String> {
    let plan = match workspace.plan_rewind(point, Files::Undo(UndoOptions::default())) {
        Ok(plan) => plan,
        Err(cause) => return Some(cause.to_string()),
    };
    let concerns_no_file = plan.changes.is_empty()
        && plan.conflicts.is_empty()
        && plan.unclear.is_empty()
        && plan.git.is_none()
        && plan.skipped.is_empty();
    if !concerns_no_file {
        return None;
    }
    let losses = render::changes::losses(&plan.lost);
    Some(losses.unwrap_or("the agent has changed no files since".to_owned()))
}
