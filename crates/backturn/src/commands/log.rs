use std::path::PathBuf;

use backturn_core::{
    Author, ChangeKind, Entry, EntryKind, LogQuery, StepEntry,
    internal::{RecoverExt, looks_like_deletion},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::Result,
    render::{self, changes, json},
    ui::{Out, style},
};

/// List the turns, and what happened between them, oldest first
#[derive(clap::Args)]
pub struct Log {
    /// Only what changed something at or below these paths
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only turns whose prompt or commands have this text, in any letter case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Only the last COUNT turns and saves
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Every session, not just this one
    #[arg(short, long)]
    all: bool,
    /// Also list each entry's steps and files
    #[arg(long)]
    stat: bool,
}

impl Log {
    pub fn run(self, context: &Context<'_>) -> Result {
        let mut query = LogQuery::default();
        query.paths = context.locate(&self.paths)?;
        query.text = self.grep;
        query.limit = self.limit;
        query.all_sessions = self.all;
        let entries = context.workspace()?.log(&query)?;
        if context.ui.is_json {
            let all: Vec<Value> = entries.iter().map(json::entry).collect();
            let turns: Vec<&Value> = all.iter().filter(|entry| entry["kind"] == "turn").collect();
            context.ui.json(&json!({"turns": turns, "entries": all}));
            return Ok(());
        }
        if entries.is_empty() {
            let is_filtered = query.text.is_some() || !query.paths.is_empty();
            let note = if is_filtered {
                "No turn matches.".to_owned()
            } else if let Some(hint) = context.workspace()?.hint_at_deleted_workspace() {
                format!("Nothing is recorded for this folder. {hint}")
            } else {
                format!("Nothing is recorded yet. {}", crate::render::HOW_TO_BEGIN)
            };
            context.ui.err().text(note).end();
            return Ok(());
        }

        let name = |entry: &Entry| match entry.turn {
            Some(turn) if self.all => format!("{}/{turn}", entry.session),
            turn => turn.map(|turn| turn.to_string()).unwrap_or_default(),
        };
        let width = |cell: &dyn Fn(&Entry) -> String| {
            entries.iter().map(|entry| cell(entry).chars().count()).max().unwrap_or(0)
        };
        let name_width = width(&name);
        let size_width = width(&size);
        let mut out = context.ui.paged();
        for entry in &entries {
            out.put(style::PLACE, format!("{:>name_width$}  ", name(entry)))
                .put(style::FAINT, render::time(entry.time));
            if let Some(lost) = changes::losses(&entry.diff.lost) {
                out.text("  ").put(style::BAD, format!("{lost}."));
            }
            describe(out.text(format!("  {:size_width$}  ", size(entry))), entry);
            let indent = " ".repeat(name_width + 2);
            for step in &entry.steps {
                let found = query.text.as_deref().and_then(|text| step_with_match(step, text));
                let is_listed =
                    self.stat || (query.text.is_none() && may_have_deleted(entry, step));
                let Some(text) = found.or_else(|| is_listed.then(|| render::step(step))) else {
                    continue;
                };
                out.text(&indent)
                    .put(style::PLACE, format!("{}.{}", name(entry), step.number))
                    .text(format!(" {text}"))
                    .end();
            }
            if self.stat {
                changes::stat(&mut out, &indent, &entry.diff.files);
            }
        }
        Ok(())
    }
}

/// Whether the turn deleted something, and the command of `step` looks as if it did that.
fn may_have_deleted(entry: &Entry, step: &StepEntry) -> bool {
    let diff = &entry.diff;
    let has_deletions = !diff.lost.is_empty()
        || !diff.saved.is_empty()
        || diff.files.iter().any(|change| change.kind() == ChangeKind::Deleted);
    has_deletions && step.command.as_deref().is_some_and(looks_like_deletion)
}

/// The line for a step whose command has `text`. If the usual line is cut before the match, this
/// one starts at the command's line that has it.
fn step_with_match(step: &StepEntry, text: &str) -> Option<String> {
    let text = text.to_lowercase();
    let has_text = |searched: &str| searched.to_lowercase().contains(&text);
    let command = step.command.as_deref().filter(|command| has_text(command))?;
    let usual = render::step(step);
    Some(match command.lines().skip(1).find(|line| has_text(line)) {
        Some(line) if !has_text(&usual) => {
            format!("{}: … {}", step.tool, render::command_in_short(line))
        }
        _ => usual,
    })
}

/// The column for the size of an entry's changes. It is empty where that is not known.
fn size(entry: &Entry) -> String {
    let is_known = !entry.expired && entry.failure.is_none();
    if (entry.kind == EntryKind::Turn && is_known) || !entry.diff.files.is_empty() {
        changes::summary_of(&entry.diff)
    } else {
        String::new()
    }
}

/// Prints the rest of an entry's line: its title, its labels and its remarks.
fn describe(out: &mut Out<'_>, entry: &Entry) {
    let files = &entry.diff.files;
    let has =
        |by: Author| files.iter().any(|change| change.by == by || change.also_by.contains(&by));
    let id = entry.id.map(|id| format!(" {id:.10}")).unwrap_or_default();
    // The first of git's movements may serve as the title. The others are remarks.
    let mut git = entry.diff.git.iter().cloned();
    match entry.kind {
        EntryKind::Turn => out.text(render::headline(&entry.text, 72)),
        EntryKind::Edits if !entry.diff.git.is_empty() => {
            out.put(style::FAINT, git.next().unwrap_or_default())
        }
        EntryKind::Edits if has(Author::Unclear) => {
            out.put(style::FAINT, format!("edits between turns, unclear whose{id}"))
        }
        EntryKind::Edits => out.put(style::FAINT, format!("your edits{id}")),
        EntryKind::Save => out.put(style::FAINT, format!("save{id}")),
        EntryKind::Baseline => {
            out.put(style::FAINT, if entry.text.is_empty() { "baseline" } else { &entry.text })
        }
        _ => out.put(style::FAINT, &entry.text),
    };
    for label in &entry.labels {
        out.put(style::STRONG, format!("  [{}]", render::headline(label, 72)));
    }
    let is_turn = entry.kind == EntryKind::Turn;
    let remarks = [
        (files.iter().any(|change| change.path.is_outside()), "with files outside the workspace"),
        (entry.open, "under way"),
        (entry.expired, "partly expired"),
        (entry.interrupted, "interrupted"),
        (entry.taken_back, "taken back"),
        (entry.partly_taken_back, "partly taken back"),
        (is_turn && has(Author::User), "with your edits"),
        (is_turn && has(Author::Unclear), "with unclear changes"),
    ];
    let remarks =
        remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.to_owned());
    let exit = entry.exit.filter(|&status| status != 0).map(|status| format!("exit {status}"));
    let data = changes::changed_data(&entry.diff);
    let removed = changes::regenerable(&entry.diff.regenerable).into_iter().chain(data);
    let saved = changes::saved(&entry.diff.saved);
    for remark in remarks.chain(exit).chain(git).chain(saved).chain(removed) {
        out.put(style::NOTE, format!("  ({remark})"));
    }
    if let Some(cause) = &entry.failure {
        out.put(style::BAD, format!("  capture failed: {cause}"));
    }
    out.end();
}
