use std::path::PathBuf;

use backturn_core::{Author, BlameLine, internal::short_session_id};
use serde_json::json;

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
            let mut objects = Vec::new();
            for (line, number) in lines.iter().zip(1..) {
                let mut fields = json::join(json!({"line": number}), json::author(&line.by));
                fields["prompt"] = line.prompt.as_deref().into();
                fields["text"] = String::from_utf8_lossy(&line.text).into();
                objects.push(fields);
            }
            context.ui.json(&json::join(json::path(&path), json!({"lines": objects})));
            return Ok(());
        }

        let current = workspace.session()?;
        let point = |line: &BlameLine| match &line.by {
            Author::Agent { session, turn, .. } if *session == current => format!("turn {turn}"),
            Author::Agent { session, turn, .. } => format!("{}/{turn}", short_session_id(session)),
            other => other.as_str().to_owned(),
        };
        // A run is a stretch of lines by one author, whose label is worked out once.
        let runs: Vec<&[BlameLine]> = lines.chunk_by(|a, b| a.by == b.by).collect();
        let agents_runs = runs.iter().filter(|run| matches!(run[0].by, Author::Agent { .. }));
        let point_width = agents_runs.map(|run| point(&run[0]).chars().count()).max().unwrap_or(0);
        let who = |line: &BlameLine| match &line.prompt {
            Some(prompt) => {
                format!("{:point_width$} {}", point(line), render::headline(prompt, 24))
            }
            None => point(line),
        };
        let runs: Vec<(String, &[BlameLine])> =
            runs.into_iter().map(|run| (who(&run[0]), run)).collect();
        let width = runs.iter().map(|(who, _)| who.chars().count()).max().unwrap_or(0);
        let digits = lines.len().to_string().len();
        let mut number = 0;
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
