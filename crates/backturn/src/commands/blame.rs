use std::path::PathBuf;

use backturn_core::{
    Author,
    internal::{BlameRun, ReviewExt, short_session_id},
};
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
        let blame = workspace.blame_by_runs(&path)?;
        let lines = blame.lines().zip(1_usize..);
        if context.ui.is_json {
            let objects = lines.map(|((text, run), number)| {
                let BlameRun { by, prompt, .. } = &blame.runs[run];
                let mut fields = json::join(json!({"line": number}), json::author(by));
                fields["prompt"] = prompt.as_deref().into();
                fields["text"] = String::from_utf8_lossy(text).into();
                fields
            });
            context.ui.json_with_list(json::path(&path), "lines", objects);
            return Ok(());
        }

        let current = workspace.session()?;
        let point = |run: &BlameRun| match &run.by {
            Author::Agent { session, turn, .. } if *session == current => format!("turn {turn}"),
            Author::Agent { session, turn, .. } => format!("{}/{turn}", short_session_id(session)),
            other => other.as_str().to_owned(),
        };
        let agents_runs = blame.runs.iter().filter(|run| matches!(run.by, Author::Agent { .. }));
        let point_width = agents_runs.map(|run| point(run).chars().count()).max().unwrap_or(0);
        let who = |run: &BlameRun| match &run.prompt {
            Some(prompt) => format!("{:point_width$} {}", point(run), render::headline(prompt, 24)),
            None => point(run),
        };
        let labels: Vec<String> = blame.runs.iter().map(who).collect();
        let width = labels.iter().map(|who| who.chars().count()).max().unwrap_or(0);
        let labels: Vec<String> = labels.iter().map(|who| format!("{who:width$}")).collect();
        let digits = blame.runs.iter().map(|run| run.lines).sum::<usize>().to_string().len();
        let mut out = context.ui.paged();
        for ((text, run), number) in lines {
            let color = match blame.runs[run].by {
                Author::Agent { .. } => style::PLACE,
                Author::Baseline => style::FAINT,
                _ => style::NOTE,
            };
            out.put(color, &labels[run])
                .put(style::FAINT, format!(" {number:>digits$} | "))
                .bytes(style::PLAIN, text)
                .end();
        }
        Ok(())
    }
}
