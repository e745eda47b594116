use std::path::PathBuf;

use backturn_core::{Author, BlameLine};
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::Result,
    render::{self, json},
    ui::style,
};

/// Say who wrote each line of a file: which turn, you, or no one since the baseline
#[derive(clap::Args)]
pub struct Blame {
    /// The file, which is followed back through renames
    path: PathBuf,
}

impl Blame {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let path = workspace.locate(&self.path)?;
        let lines = workspace.blame(&path)?;
        if context.ui.is_json {
            let each = |(line, number): (&BlameLine, u32)| {
                let fields = json::join(json!({"line": number}), json::author(&line.by));
                json::join(
                    fields,
                    json!({"prompt": line.prompt, "text": String::from_utf8_lossy(&line.text)}),
                )
            };
            context.ui.json(&json::join(
                json::path(&path),
                json!({"lines": lines.iter().zip(1..).map(each).collect::<Value>()}),
            ));
            return Ok(());
        }

        let current = workspace.session()?;
        let who = |line: &BlameLine| match &line.by {
            Author::Agent { session, turn, .. } => {
                let session =
                    if *session == current { "turn ".to_owned() } else { format!("{session:.8}/") };
                format!(
                    "{session}{turn} {}",
                    render::headline(line.prompt.as_deref().unwrap_or_default(), 24)
                )
            }
            other => other.as_str().to_owned(),
        };
        let runs: Vec<(String, &[BlameLine])> =
            lines.chunk_by(|a, b| a.by == b.by).map(|run| (who(&run[0]), run)).collect();
        let width = runs.iter().map(|(who, _)| who.chars().count()).max().unwrap_or(0);
        let (digits, mut number) = (lines.len().to_string().len(), 0);
        let mut out = context.ui.paged();
        for (who, run) in runs {
            let who = format!("{who:width$}");
            for line in run {
                number += 1;
                let color = match line.by {
                    Author::Agent { .. } => style::PLACE,
                    Author::Baseline => style::FAINT,
                    _ => style::NOTE,
                };
                out.put(color, &who)
                    .put(style::FAINT, format!(" {number:>digits$} | "))
                    .bytes(style::PLAIN, &line.text)
                    .end();
            }
        }
        Ok(())
    }
}
