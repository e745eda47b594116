use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use anstyle::Style;
use backturn_core::{Diff, Workspace};
use serde_json::json;

use crate::{
    child::Ending,
    context::Context,
    failure::{Failure, Result},
    render::{changes, json},
    test_command::TestArgs,
    test_command::WorkspaceCopy,
    ui::{Out, style},
};

/// Tabulate what each fork changed, and whether a test command passes there
#[derive(clap::Args)]
pub struct Compare {
    /// The forks' folders
    #[arg(value_name = "DIR", required = true)]
    forks: Vec<PathBuf>,
    #[command(flatten)]
    test: TestArgs,
    /// The test, which runs in each fork in turn
    #[arg(value_name = "CMD", last = true)]
    command: Vec<OsString>,
}

/// A row of the table, which has one cell for each fork.
struct Row {
    style: Style,
    heading: String,
    cells: Vec<String>,
}

impl Compare {
    pub fn run(self, context: &Context<'_>) -> Result {
        let mut forks = Vec::new();
        let mut diffs = Vec::new();
        for dir in &self.forks {
            let fork = Workspace::open(&context.env, context.path(dir))?;
            diffs.push(fork.changes_since_fork()?);
            forks.push(fork);
        }
        let original = Workspace::root_of(&context.env, context.dir())?;
        let mut objects = Vec::new();
        let mut test_results = Vec::new();
        for (fork, diff) in forks.iter().zip(&diffs) {
            let mut fields =
                json::join(json!({"workspace": fork.root().to_string_lossy()}), json::diff(diff));
            if !self.command.is_empty() {
                let copy = WorkspaceCopy { original: &original, root: fork.root() };
                let run = self.test.run(&self.command, fork.root(), copy);
                let run = run.map_err(|failure| failure.with_status(crate::failure::ERROR))?;
                let exit = match run.ending {
                    Ending::Exited(status) => Some(status),
                    Ending::TimedOut => None,
                    Ending::Interrupted => {
                        let hint = "Run it again to finish it.";
                        return Err(Failure::refused("the comparison was stopped", hint));
                    }
                };
                fields = json::join(fields, json!({"passed": exit == Some(0), "exit": exit}));
                test_results.push(run.describe());
            }
            objects.push(fields);
        }
        context.ui.json(&json!({"forks": objects}));

        let names = self.forks.iter().map(|dir| dir.display().to_string()).collect();
        let mut rows = vec![Row { style: style::PLACE, heading: String::new(), cells: names }];
        rows.extend(file_rows(&diffs));
        let totals = diffs.iter().map(|diff| changes::summary(&diff.files)).collect();
        rows.push(Row { style: style::STRONG, heading: "In all".to_owned(), cells: totals });
        if !test_results.is_empty() {
            rows.push(Row {
                style: style::STRONG,
                heading: "Test".to_owned(),
                cells: test_results,
            });
        }
        print_table(&mut context.ui.paged(), &rows);
        Ok(())
    }
}

/// One row for each file that any fork has changed, sorted by name.
fn file_rows(diffs: &[Diff]) -> impl Iterator<Item = Row> {
    let mut files: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (column, diff) in diffs.iter().enumerate() {
        for change in &diff.files {
            let mut cell = changes::letter(change).to_owned();
            if let Some((added, removed)) = change.lines {
                cell += &format!(" +{added} -{removed}");
            }
            let unchanged = || vec!["-".to_owned(); diffs.len()];
            files.entry(changes::name(change)).or_insert_with(unchanged)[column] = cell;
        }
    }
    files.into_iter().map(|(heading, cells)| Row { style: style::PLAIN, heading, cells })
}

fn print_table(out: &mut Out<'_>, rows: &[Row]) {
    let heading_width = rows.iter().map(|row| row.heading.chars().count()).max().unwrap_or(0);
    let cells = rows.iter().flat_map(|row| &row.cells);
    let cell_width = cells.map(|cell| cell.chars().count()).max().unwrap_or(0);
    for row in rows {
        let cells: String = row.cells.iter().map(|cell| format!("   {cell:cell_width$}")).collect();
        out.put(row.style, format!("{:heading_width$}{}", row.heading, cells.trim_end())).end();
    }
}
