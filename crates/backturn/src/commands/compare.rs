use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use anstyle::Style;
use backturn_core::{Diff, ErrorKind, Workspace, internal::FanOutExt};
use serde_json::json;

use crate::{
    child::Ending,
    context::Context,
    failure::{Failure, Result},
    fan_out,
    render::{self, changes, json},
    test_command::TestArgs,
    test_command::WorkspaceCopy,
    ui::{Out, style},
};

/// Tabulate what each fork changed and answered, and whether a test command passes there
#[derive(clap::Args)]
pub struct Compare {
    /// Forks by number or folder, or git worktrees [default: all forks of this workspace]
    #[arg(value_name = "N|DIR")]
    forks: Vec<PathBuf>,
    /// Show how the files of two attempts differ
    #[arg(long, conflicts_with = "command")]
    diff: bool,
    #[command(flatten)]
    test: TestArgs,
    /// The test, which runs in each fork in turn
    #[arg(value_name = "CMD", last = true)]
    command: Vec<OsString>,
}

/// A longer reply is cut.
const REPLY_LINES: usize = 5;

/// A row of the table, which has one cell for each fork.
struct Row {
    style: Style,
    heading: String,
    cells: Vec<String>,
}

impl Compare {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let (names, forks): (Vec<String>, Vec<Workspace>) =
            self.open_forks(context)?.into_iter().unzip();
        if self.diff {
            return print_difference(context, &forks);
        }
        let attempts = forks.iter().map(|fork| workspace.attempt_in(fork));
        let attempts = attempts.collect::<backturn_core::Result<Vec<_>>>()?;
        let diffs: Vec<&Diff> = attempts.iter().map(|attempt| &attempt.diff).collect();
        let original = workspace.root();
        let mut objects = Vec::new();
        let mut test_results = Vec::new();
        for (fork, attempt) in forks.iter().zip(&attempts) {
            let fields = json!({
                "workspace": fork.root().to_string_lossy(),
                "number": fan_out::number_of(fork.root()),
                "reply": attempt.reply,
                "milliseconds": attempt.milliseconds,
            });
            let mut fields = json::join(fields, json::diff(&attempt.diff));
            if !self.command.is_empty() {
                let copy = WorkspaceCopy { original, root: fork.root() };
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

        let mut rows =
            vec![Row { style: style::PLACE, heading: String::new(), cells: names.clone() }];
        rows.extend(file_rows(&diffs));
        let totals = diffs.iter().map(|diff| changes::summary(&diff.files)).collect();
        rows.push(Row { style: style::STRONG, heading: "In all".to_owned(), cells: totals });
        if attempts.iter().any(|attempt| attempt.milliseconds.is_some()) {
            let times =
                attempts.iter().map(|it| it.milliseconds.map_or("-".into(), fan_out::duration));
            rows.push(Row {
                style: style::STRONG,
                heading: "Time".to_owned(),
                cells: times.collect(),
            });
        }
        if !test_results.is_empty() {
            rows.push(Row {
                style: style::STRONG,
                heading: "Test".to_owned(),
                cells: test_results,
            });
        }
        let mut out = context.ui.paged();
        print_table(&mut out, &rows);
        for (name, attempt) in names.iter().zip(&attempts) {
            let Some(reply) = &attempt.reply else { continue };
            out.end();
            out.put(style::PLACE, name).text(" replied:").end();
            let lines: Vec<&str> = reply.lines().filter(|line| !line.trim().is_empty()).collect();
            render::list(&mut out, &lines, REPLY_LINES, |out, line| {
                out.text("  ").text(line).end()
            });
        }
        Ok(())
    }

    /// The attempts to compare, each with its name.
    fn open_forks(&self, context: &Context<'_>) -> Result<Vec<(String, Workspace)>> {
        let mut forks = Vec::new();
        for typed in &self.forks {
            let fork = Workspace::open(&context.env, fan_out::folder_of(context, typed)?)?;
            forks.push((typed.display().to_string(), fork));
        }
        if forks.is_empty() {
            for fork in context.workspace()?.forks()? {
                forks.push((
                    fan_out::short_name(&fork.dir),
                    Workspace::open(&context.env, &fork.dir)?,
                ));
            }
        }
        if forks.is_empty() {
            let hint = "Make some with `backturn fork now --count 3`, or name a git worktree.";
            return Err(Failure::of_kind(
                ErrorKind::NotFound,
                "this workspace has no forks",
                Some(hint),
            ));
        }
        Ok(forks)
    }
}

fn print_difference(context: &Context<'_>, forks: &[Workspace]) -> Result {
    let [first, second] = forks else {
        let message = format!("--diff needs two attempts, and there are {}", forks.len());
        return Err(Failure::usage(message, "Name two, as in `backturn compare 1 2 --diff`."));
    };
    let ui = context.ui;
    let mut patch = Vec::new();
    let mut out = ui.paged();
    first.write_difference(second, &mut |kind, line| {
        patch.extend(line.iter().chain(b"\n"));
        if ui.is_for_people() {
            out.bytes(render::hunks::style_of(kind), line).end();
        } else {
            out.raw(line).end();
        }
    })?;
    if patch.is_empty() {
        ui.err().text("The two have the same files.").end();
    }
    ui.json(&json::bytes("patch", &patch));
    Ok(())
}

/// One row for each file that any fork has changed, sorted by name.
fn file_rows(diffs: &[&Diff]) -> impl Iterator<Item = Row> {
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
