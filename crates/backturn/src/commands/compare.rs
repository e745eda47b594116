use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use backturn_core::Workspace;
use serde_json::{Value, json};

use crate::{
    child::Ending,
    context::Context,
    failure::{Failure, Result},
    render::{changes, json},
    trial::TrialArgs,
    ui::style,
};

/// Tabulate what each fork changed, and whether a test command passes there
#[derive(clap::Args)]
pub struct Compare {
    /// The forks' folders
    #[arg(value_name = "DIR", required = true)]
    forks: Vec<PathBuf>,
    #[command(flatten)]
    trial: TrialArgs,
    /// The test, which runs in each fork in turn
    #[arg(value_name = "CMD", last = true)]
    command: Vec<OsString>,
}

impl Compare {
    pub fn run(self, context: &Context<'_>) -> Result {
        let forks: Vec<_> =
            self.forks.iter().map(|dir| context.other_workspace(dir)).collect::<Result<_>>()?;
        let diffs: Vec<_> = forks
            .iter()
            .map(Workspace::changes_since_fork)
            .collect::<backturn_core::Result<_>>()?;
        let here = Workspace::root_of(&context.env, context.dir())?;
        let (mut objects, mut outcomes) = (Vec::<Value>::new(), Vec::new());
        for (fork, diff) in forks.iter().zip(&diffs) {
            let mut fields =
                json::join(json!({"workspace": fork.root().to_string_lossy()}), json::diff(diff));
            if !self.command.is_empty() {
                let trial = self.trial.run(&self.command, fork.root(), (&here, fork.root()));
                let trial = trial.map_err(|failure| failure.with_status(crate::failure::ERROR))?;
                let exit = match trial.ending {
                    Ending::Interrupted => {
                        return Err(Failure::refused(
                            "the comparison was stopped",
                            "Run it again to finish it.",
                        ));
                    }
                    Ending::Exited(status) => Some(status),
                    Ending::TimedOut => None,
                };
                fields = json::join(fields, json!({"passed": exit == Some(0), "exit": exit}));
                outcomes.push(trial.outcome());
            }
            objects.push(fields);
        }
        context.ui.json(&json!({"forks": objects}));

        let mut files: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (column, change) in diffs
            .iter()
            .enumerate()
            .flat_map(|(column, diff)| diff.files.iter().map(move |change| (column, change)))
        {
            let lines = change
                .lines
                .map(|(added, removed)| format!(" +{added} -{removed}"))
                .unwrap_or_default();
            files
                .entry(changes::name(change))
                .or_insert_with(|| vec!["-".to_owned(); forks.len()])[column] =
                format!("{}{lines}", changes::letter(change));
        }
        let mut rows = vec![(
            style::PLACE,
            String::new(),
            self.forks.iter().map(|dir| dir.display().to_string()).collect(),
        )];
        rows.extend(files.into_iter().map(|(name, cells)| (style::PLAIN, name, cells)));
        rows.push((
            style::STRONG,
            "In all".to_owned(),
            diffs.iter().map(|diff| changes::summary(&diff.files)).collect(),
        ));
        rows.extend((!outcomes.is_empty()).then(|| (style::STRONG, "Test".to_owned(), outcomes)));

        let first = rows.iter().map(|(_, name, _)| name.chars().count()).max().unwrap_or(0);
        let width = rows
            .iter()
            .flat_map(|(.., cells)| cells)
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0);
        let mut out = context.ui.paged();
        for (color, name, cells) in rows {
            let cells: String = cells.iter().map(|cell| format!("   {cell:width$}")).collect();
            out.put(color, format!("{name:first$}{}", cells.trim_end())).end();
        }
        Ok(())
    }
}
