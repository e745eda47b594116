use backturn_core::{GitCover, LeftOut, Reason, format_size};
use serde_json::json;

use crate::{
    context::Context,
    failure::Result,
    render::{self, count, json},
    ui::style,
};

/// Without `--all`, each list is cut to this many lines.
const PER_REASON: usize = 8;

/// Say what is not protected and how to change that, where the store is, and whether any capture failed
#[derive(clap::Args)]
pub struct Status {
    /// List every path that is left out, and every failure
    #[arg(short, long)]
    all: bool,
}

impl Status {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let mut status = workspace.status()?;
        status.failures.reverse();
        let daemon = workspace.daemon_status();
        // With `store.path`, the data folder has a link to it.
        let store = workspace.store_path().map(|path| path.read_link().unwrap_or(path.to_owned()));
        let failures = json::list(
            &status.failures,
            |(time, cause)| json!({"time": json::time(*time), "cause": cause}),
        );
        let left_out = json::list(&status.left_out, |left| {
            let remedy = remedy(left.reason, status.captures_data);
            json::join(json::left_out(left), json!({"remedy": remedy}))
        });
        context.ui.json(&json!({
            "workspace": workspace.root().to_string_lossy(),
            "store": store.as_ref().map(|path| path.to_string_lossy()),
            "store_size": status.store_size,
            "borrowing": status.borrowing,
            "session": status.session,
            "sessions": status.sessions,
            "checkpoints": status.checkpoints,
            "last_checkpoint": status.last_checkpoint.map(json::time),
            "file_count": status.files,
            "bytes": status.bytes,
            "data_file_count": status.data_files,
            "data_bytes": status.data_bytes,
            "git": status.git.map(|cover| describe_git(cover).0),
            "left_out": left_out,
            "saved": json::list(&status.saved, json::saved),
            "failures": failures,
            "daemon": super::daemon::to_json(&daemon),
            "obstacle": status.obstacle.as_ref().map(ToString::to_string),
        }));

        let mut out = context.ui.out();
        let mut row = |name: &str, value: String| {
            out.put(style::STRONG, format!("{name:<11}")).text(value).end()
        };
        row("Workspace", workspace.root().display().to_string());
        match &status.obstacle {
            Some(cause) => {
                row("Covered", format!("nothing: {cause}. {}", cause.hint().unwrap_or_default()))
            }
            None => {
                let mut covered = amount(status.files, status.bytes);
                if status.data_files > 0 {
                    let data = amount(status.data_files, status.data_bytes);
                    covered += &format!(", of which ignored data is {data}");
                }
                row("Covered", covered)
            }
        }
        if let Some(cover) = status.git {
            row("Git", describe_git(cover).1.to_owned());
        }
        match store {
            Some(path) => {
                row("Store", path.display().to_string());
                let shared = if status.borrowing {
                    ", and packs shared with the project's git for now"
                } else {
                    ""
                };
                row("Size", format!("{}{shared}", format_size(status.store_size)));
                let last = status
                    .last_checkpoint
                    .map(|time| format!(", the last on {}", render::time(time)))
                    .unwrap_or_default();
                row(
                    "History",
                    format!(
                        "{} in {}{last}",
                        count(status.checkpoints, "checkpoint"),
                        count(status.sessions, "session")
                    ),
                );
            }
            None => row("Store", format!("none yet. {}", crate::render::HOW_TO_BEGIN)),
        }
        if let Some(session) = status.session {
            row("Session", session);
        }
        row("Daemon", super::daemon::describe(&daemon));

        let limit = if self.all { usize::MAX } else { PER_REASON };
        let mut groups: Vec<&[LeftOut]> =
            status.left_out.chunk_by(|a, b| a.reason == b.reason).collect();
        groups.sort_by_key(|paths| is_regenerable(paths[0].reason, status.captures_data));
        if !groups.is_empty() {
            out.end();
            out.text("Checkpoints do not protect the following.").end();
        }
        for paths in groups {
            let reason = paths[0].reason;
            let is_notable = reason.is_surprising() || reason == Reason::OverBudget;
            let mut heading = format!("Left out: {}", reason.describe());
            if reason == Reason::Ignored && status.captures_data {
                heading += ", as dependencies, build output, caches or logs";
            }
            out.put(if is_notable { style::NOTE } else { style::STRONG }, heading).end();
            render::list(&mut out, paths, limit, |out, left| {
                out.text(format!("  {}", left.path)).end()
            });
            if let Some(remedy) = remedy(reason, status.captures_data) {
                out.put(style::FAINT, format!("  {remedy}")).end();
            }
        }
        if !status.saved.is_empty() {
            let size = format_size(status.saved.iter().map(|saved| saved.bytes).sum());
            out.put(style::STRONG, format!("Saved just before a command deleted it: {size}")).end();
            render::saved(&mut out, &status.saved, limit);
        }
        if !status.failures.is_empty() {
            out.put(style::BAD, "Failed captures, newest first:").end();
            render::list(&mut out, &status.failures, limit, |out, (time, cause)| {
                out.text(format!("  {}  {cause}", render::time(*time))).end()
            });
        }
        Ok(())
    }
}

/// The name for JSON, and the words for people.
fn describe_git(cover: GitCover) -> (&'static str, &'static str) {
    match cover {
        GitCover::Off => ("off", "not protected; set `capture.git` to true with `backturn config`"),
        GitCover::Unpushed => (
            "unpushed",
            "refs, stash, index and the commits that no remote has; to keep all history, let the \
             store link it, with `store.path` on the project's disk and `store.borrow_packs` on",
        ),
        _ => ("whole", "refs, stash, index and history, which go back with --git"),
    }
}

fn amount(files: u64, bytes: u64) -> String {
    format!("{}, {}", count(files, "file"), format_size(bytes))
}

/// Whether a tool can make again what is left out for `reason`, so that it matters least.
fn is_regenerable(reason: Reason, captures_data: bool) -> bool {
    reason == Reason::Dependency || (reason == Reason::Ignored && captures_data)
}

/// How to get protection for what is left out for `reason`, if there is a way.
fn remedy(reason: Reason, captures_data: bool) -> Option<&'static str> {
    Some(match reason {
        _ if is_regenerable(reason, captures_data) => {
            "To protect one, add the line `!PATH` to .backturnignore."
        }
        Reason::Ignored => {
            "To protect the data among them, set `capture.data` to true with `backturn config`, \
             and `capture.data_max_size` and `capture.data_max_files` above 0."
        }
        Reason::OverBudget => {
            "To protect them, raise `capture.data_max_size` or `capture.data_max_files` with \
             `backturn config set`."
        }
        Reason::TooLarge => {
            "To protect them, raise `capture.max_file_size` with `backturn config set`, or \
             `capture.include_max_size` for what `capture.include` matches."
        }
        Reason::Excluded => "To protect them, remove their rules from .backturnignore.",
        Reason::Unreadable => "To protect them, give yourself the permission to read them.",
        Reason::Worktree => "Each is a workspace of its own, with its own checkpoints.",
        Reason::Forgotten => "To protect one again, run `backturn forget --capture-again PATH`.",
        _ => return None,
    })
}
