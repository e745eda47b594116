use backturn_core::format_size;
use serde_json::json;

use crate::{
    context::Context,
    failure::Result,
    render::{self, count, json},
    ui::style,
};

/// Without `--all`, each list is cut to this many lines.
const PER_REASON: usize = 8;

/// Say where the store is, what is left out and why, and whether any capture failed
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
            "left_out": json::list(&status.left_out, json::left_out),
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
            None => row(
                "Covered",
                format!("{}, {}", count(status.files, "file"), format_size(status.bytes)),
            ),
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
            None => row(
                "Store",
                "none yet; `backturn save` or `backturn run -- CMD` makes it".to_owned(),
            ),
        }
        if let Some(session) = status.session {
            row("Session", session);
        }
        row("Daemon", super::daemon::describe(&daemon));

        let limit = if self.all { usize::MAX } else { PER_REASON };
        for paths in status.left_out.chunk_by(|a, b| a.reason == b.reason) {
            let reason = paths[0].reason;
            out.put(
                if reason.is_surprising() { style::NOTE } else { style::STRONG },
                format!("Left out: {}", reason.describe()),
            )
            .end();
            render::list(&mut out, paths, limit, |out, left| {
                out.text(format!("  {}", left.path)).end()
            });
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
