use std::path::PathBuf;

use backturn_core::{Content, RelPath, Shown, internal::WorkspaceExt};
use bstr::ByteSlice;
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::Result,
    render::{self, json},
    ui::{Out, style},
};

/// Show a point with its prompt, reply and changes; or a file or folder as it was then
#[derive(clap::Args)]
pub struct Show {
    /// The checkpoint
    point: String,
    /// A file to print, or a folder to list
    path: Option<PathBuf>,
    /// List the changed files in place of the patch
    #[arg(long, conflicts_with = "path")]
    stat: bool,
}

impl Show {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let Some(path) = &self.path else {
            return super::diff::print(
                context,
                workspace,
                workspace.show(&self.point)?,
                self.stat,
                heading,
            );
        };
        let ui = context.ui;
        let path = workspace.locate_recorded(path)?;
        let content = workspace.content(&self.point, &path)?;
        let mut fields = describe(&path, &content);
        let mut out = ui.paged();
        match content {
            Content::File { id, .. } if !ui.is_json && !ui.is_for_people() => {
                let _ = workspace.write_content(id, &mut out)?; // `out` reports its own failures.
            }
            Content::File { id, .. } => {
                let mut bytes = Vec::new();
                workspace.write_content(id, &mut bytes)?.expect("writing to memory");
                if ui.is_json {
                    fields = json::join(fields, json::bytes("content", &bytes));
                } else if bytes.contains(&0) {
                    out.text(format!("{path} is binary; redirect the output to get its bytes"))
                        .end();
                } else {
                    for line in bytes.lines() {
                        out.bytes(style::PLAIN, line).end();
                    }
                }
            }
            Content::Folder(entries) => {
                fields["entries"] = json::list(&entries, |(path, content)| describe(path, content));
                for (path, content) in &entries {
                    line(&mut out, path, content);
                }
            }
            other => line(&mut out, &path, &other),
        }
        ui.json(&fields);
        Ok(())
    }
}

fn describe(path: &RelPath, content: &Content) -> Value {
    let fields = match content {
        Content::File { id, mode, .. } => {
            json!({"type": "file", "id": id, "mode": format!("{mode:o}")})
        }
        Content::Link(target) => json::join(json!({"type": "link"}), json::bytes("target", target)),
        Content::LeftOut(reason) => json!({"type": "left-out", "reason": reason.as_str()}),
        _ => json!({"type": "folder"}),
    };
    json::join(json::path(path), fields)
}

fn line(out: &mut Out<'_>, path: &RelPath, content: &Content) {
    out.text(path);
    match content {
        Content::Folder(_) => out.text("/"),
        Content::Link(target) => out.text(" -> ").bytes(style::PLAIN, target),
        Content::LeftOut(reason) => {
            out.put(style::FAINT, format!("  (left out: {})", reason.describe()))
        }
        _ => out,
    }
    .end();
}

fn print_message(out: &mut Out<'_>, heading: &str, text: &str) {
    if !text.is_empty() {
        out.text(heading).end();
        out.block("    ", text);
    }
}

/// Prints what comes before a point's changes: its title, its time, and its turn's messages.
pub(super) fn heading(out: &mut Out<'_>, shown: &Shown) {
    out.put(style::STRONG, &shown.title).end();
    let id = shown.id.map(|id| format!("checkpoint {id:.10}, ")).unwrap_or_default();
    out.put(style::FAINT, format!("{id}{}", render::time(shown.time))).end();
    if let Some(turn) = &shown.turn {
        for label in &turn.labels {
            out.text("Label: ").text(label).end();
        }
        print_message(out, "Prompt:", &turn.text);
        for text in &turn.interjections {
            print_message(out, "Typed meanwhile:", text);
        }
        print_message(out, "Reply:", turn.reply.as_deref().unwrap_or_default());
        for step in &turn.steps {
            let paths: String = step.paths.iter().map(|path| format!(" {path}")).collect();
            out.text(format!("Step {}: {}{paths}", step.number, step.tool)).end();
            if let Some(command) = &step.command {
                out.block("    ", command);
            }
        }
        if let Some(status) = turn.exit {
            out.text(format!("Exit status: {status}")).end();
        }
    }
    out.end();
}
