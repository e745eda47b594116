use std::path::PathBuf;

use backturn_core::{
    Author, ChangeKind, Entry, EntryKind, LogQuery, StepEntry, Workspace,
    internal::{RecoverExt, ReviewExt, WholeDay, looks_like_deletion, parse_moment},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::Result,
    render::{
        self, changes, json,
        story::{self, Line},
    },
    ui::{Out, style},
};

/// List the turns, and what happened between them, oldest first
#[derive(clap::Args)]
pub struct Log {
    /// Only what changed something at or below these paths, or at paths that match these globs
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only turns whose prompt or commands have this text, in any letter case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Only what added or removed this text
    #[arg(short = 'S', value_name = "TEXT", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    changed_text: Option<String>,
    /// Only since this time: 15:10, "2 hours ago", yesterday, "2026-03-01 18:00"
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only the last COUNT turns and saves
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Every session, as one timeline
    #[arg(short, long)]
    all: bool,
    /// Also list each entry's steps and files
    #[arg(long)]
    stat: bool,
    /// Also show each entry's patch
    #[arg(short, long)]
    patch: bool,
    /// List every undo, redo, restore and rewind, in place of folding them
    #[arg(short, long)]
    expand: bool,
}

impl Log {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let mut query = LogQuery::default();
        query.paths = context.locate(&self.paths)?;
        query.text = self.grep.clone();
        query.changed_text = self.changed_text.clone();
        query.since =
            self.since.as_ref().map(|it| parse_moment(it, WholeDay::Start)).transpose()?;
        query.limit = self.limit;
        query.all_sessions = self.all;
        query.until_now = workspace.is_scan_quick();
        let entries = workspace.log(&query)?;
        if context.ui.is_json {
            return self.print_json(context, &entries);
        }
        if entries.is_empty() {
            context.ui.err().text(self.why_empty(workspace)).end();
            return Ok(());
        }
        let mut out = context.ui.paged();
        self.print(&mut out, context, &entries)?;
        if !query.until_now && context.ui.is_for_people() {
            let note =
                "Edits since the last checkpoint are not listed here; `backturn save` finds them.";
            out.put(style::FAINT, note).end();
        }
        Ok(())
    }

    fn searches(&self) -> bool {
        self.grep.is_some() || self.changed_text.is_some() || !self.paths.is_empty()
    }

    fn why_empty(&self, workspace: &Workspace) -> String {
        let sessions = workspace.sessions().unwrap_or_default().len();
        if self.searches() || (self.since.is_some() && sessions > 0) {
            let hint =
                if sessions > 1 && !self.all { " --all searches every session." } else { "" };
            format!("No turn matches.{hint}")
        } else if let Some(hint) = workspace.hint_at_deleted_workspace() {
            format!("Nothing is recorded for this folder. {hint}")
        } else {
            format!("Nothing is recorded yet. {}", render::HOW_TO_BEGIN)
        }
    }

    fn print_json(&self, context: &Context<'_>, entries: &[Entry]) -> Result {
        let mut all: Vec<Value> = entries.iter().map(json::entry).collect();
        for (fields, entry) in all.iter_mut().zip(entries).filter(|_| self.patch) {
            fields["patch"] = changes::patch_text(context.workspace()?, &entry.diff)?.into();
        }
        let turns: Vec<&Value> = all.iter().filter(|entry| entry["kind"] == "turn").collect();
        context.ui.json(&json!({"turns": turns, "entries": all}));
        Ok(())
    }

    fn print(&self, out: &mut Out<'_>, context: &Context<'_>, entries: &[Entry]) -> Result {
        let lines = if self.expand || self.searches() {
            (0..entries.len()).map(Line::Entry).collect()
        } else {
            story::lines(entries)
        };
        let shown = || {
            lines.iter().filter_map(|line| match line {
                Line::Entry(index) => Some(&entries[*index]),
                Line::Fold(_) => None,
            })
        };
        let name = |entry: &Entry| entry.name.clone().unwrap_or_default();
        let name_width = shown().map(|entry| name(entry).chars().count()).max().unwrap_or(0);
        let size_width = shown().map(|entry| size(entry).chars().count()).max().unwrap_or(0);
        for line in &lines {
            let entry = match line {
                Line::Entry(index) => &entries[*index],
                Line::Fold(range) => {
                    let time = render::time(entries[range.end - 1].time);
                    let held = story::describe_fold(&entries[range.clone()]);
                    let text = format!("{:name_width$}  {time}  {:size_width$}  {held}", "", "");
                    out.put(style::FAINT, text).put(style::FAINT, "  (--expand lists them)").end();
                    continue;
                }
            };
            out.put(style::PLACE, format!("{:>name_width$}  ", name(entry)))
                .put(style::FAINT, render::time(entry.time));
            if let Some(lost) = changes::losses(&entry.diff.lost) {
                out.text("  ").put(style::BAD, format!("{lost}."));
            }
            describe(out.text(format!("  {:size_width$}  ", size(entry))), entry);
            self.print_details(out, entry, &" ".repeat(name_width + 2));
            if self.patch && !entry.diff.files.is_empty() {
                changes::patch(out, context.workspace()?, &entry.diff, true)?;
                out.end();
            }
        }
        Ok(())
    }

    /// Prints the steps and the files that are asked for, or that explain why the entry is listed.
    fn print_details(&self, out: &mut Out<'_>, entry: &Entry, indent: &str) {
        for step in &entry.steps {
            let found = self.grep.as_deref().and_then(|text| step_with_match(step, text));
            let is_listed = self.stat || (self.grep.is_none() && may_have_deleted(entry, step));
            let Some(text) = found.or_else(|| is_listed.then(|| render::step(step))) else {
                continue;
            };
            let name = format!("{}.{}", entry.name.as_deref().unwrap_or_default(), step.number);
            out.text(indent).put(style::PLACE, name).text(format!(" {text}")).end();
        }
        let has_glob = self.paths.iter().any(|path| path.to_string_lossy().contains(['*', '?']));
        if self.stat {
            changes::stat(out, indent, &entry.diff.files);
        } else if (self.changed_text.is_some() || has_glob) && !self.patch {
            render::list(out, &entry.diff.files, render::SHORT_LIST, |out, change| {
                changes::line(out, indent, change).end();
            });
        }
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
    let id = entry.id.map_or(", not yet in a checkpoint".to_owned(), |id| format!(" {id:.10}"));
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
        (entry.left_conversation, "no longer in the conversation"),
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
