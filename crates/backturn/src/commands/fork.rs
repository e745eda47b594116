use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    sync::mpsc::{self, Sender},
    time::Duration,
};

use backturn_core::{Workspace, internal::WorkspaceExt};
use serde_json::json;

use crate::{
    child::{self, Ending},
    context::{Context, SESSION_VARIABLE},
    failure::{Failure, Result},
    render::{changes, json},
    test_command::WorkspaceCopy,
    ui::style,
};

/// Make independent workspaces from a checkpoint, and optionally run a command in each
///
/// The commands run side by side, each as a turn, with BACKTURN_FORK set to 1, 2 and so on. The
/// exit status is 1 if any of them fails.
#[derive(clap::Args)]
pub struct Fork {
    /// The checkpoint
    point: String,
    /// New or empty folders outside this workspace
    #[arg(value_name = "DIR", required = true)]
    dirs: Vec<PathBuf>,
    /// Do not copy ignored files, such as node_modules
    #[arg(long)]
    no_ignored: bool,
    /// The prompt of the command's turns [default: the command line]
    #[arg(short = 'm', long, requires = "command", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The program and its arguments
    #[arg(value_name = "CMD", last = true)]
    command: Vec<OsString>,
}

/// The exit status that a shell reports for a command that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

/// What a fork's thread tells the main thread, which does all the printing.
enum Report {
    Line { fork: usize, text: Vec<u8> },
    Ended { fork: usize, status: Result<u8> },
}

/// The command's run in one fork.
struct Job<'a> {
    /// The fork's index.
    index: usize,
    fork: &'a Workspace,
    original: &'a Path,
    command: &'a [OsString],
    reports: Sender<Report>,
}

impl Fork {
    pub fn run(self, context: &Context<'_>) -> Result {
        let ui = context.ui;
        let workspace = context.workspace()?;
        let forks = workspace.fork(&self.point, &self.dirs, !self.no_ignored)?;
        let mut objects = Vec::new();
        for fork in &forks {
            ui.out().text(format!("Forked to {}", fork.root().display())).end();
            objects.push(json!({"workspace": fork.root().to_string_lossy()}));
        }
        for (index, status) in self.run_in_each(context, workspace.root(), &forks) {
            let status = status?;
            // The command may have moved or replaced the fork's folder.
            let moved = forks[index].follow_folder()?;
            let diff = moved.as_ref().unwrap_or(&forks[index]).changes_since_fork()?;
            let result = format!(": exit {status}, {}", changes::summary_of(&diff));
            ui.out().put(style::PLACE, self.dirs[index].display()).text(result).end();
            objects[index]["exit"] = status.into();
            objects[index] = json::join(objects[index].take(), json::diff(&diff));
            if status != 0 {
                context.exit_with(crate::failure::ERROR);
            }
        }
        ui.json(&json!({"forks": objects}));
        Ok(())
    }

    /// Runs the command, if there is one, in all forks at once. Returns its exit status by fork.
    fn run_in_each(
        &self,
        context: &Context<'_>,
        original: &Path,
        forks: &[Workspace],
    ) -> BTreeMap<usize, Result<u8>> {
        let mut statuses = BTreeMap::new();
        if self.command.is_empty() {
            return statuses;
        }
        let prompt = &self.prompt.clone().unwrap_or_else(|| child::command_line(&self.command));
        let (reports, received) = mpsc::channel();
        std::thread::scope(|scope| {
            for (index, fork) in forks.iter().enumerate() {
                let job =
                    Job { index, fork, original, command: &self.command, reports: reports.clone() };
                scope.spawn(move || {
                    let status = job.run_as_turn(prompt);
                    job.reports.send(Report::Ended { fork: index, status })
                });
            }
            while statuses.len() < forks.len()
                && let Ok(report) = received.recv()
            {
                match report {
                    Report::Line { fork, text } => {
                        let prefix = format!("{} | ", self.dirs[fork].display());
                        context.ui.err().put(style::PLACE, prefix).bytes(style::PLAIN, &text).end();
                    }
                    Report::Ended { fork, status } => {
                        statuses.insert(fork, status);
                    }
                }
            }
        });
        statuses
    }
}

impl Job<'_> {
    fn run_as_turn(&self, prompt: &str) -> Result<u8> {
        let turn = self.fork.begin_command(prompt)?;
        let outcome = self.run_command(&turn.began.session);
        let status = outcome.as_ref().map_or_else(Failure::status, |status| *status);
        let moved = self.fork.follow_folder()?;
        moved.as_ref().unwrap_or(self.fork).end_command(turn, status.into())?;
        outcome
    }

    fn run_command(&self, session: &str) -> Result<u8> {
        let no_pipe = |cause| Failure::io("make a pipe", cause, "Make fewer forks at once.");
        let (reader, writer) = io::pipe().map_err(no_pipe)?;
        let root = self.fork.root();
        let mut command = child::command(self.command, root);
        WorkspaceCopy { original: self.original, root }.redirect_variables(&mut command);
        command.env(SESSION_VARIABLE, session).env("BACKTURN_FORK", (self.index + 1).to_string());
        command.stdout(writer.try_clone().map_err(no_pipe)?).stderr(writer);
        let mut process = child::spawn_unattended(&mut command)?;
        // This closes our copies of the pipe's writing end, so that the reader sees its end.
        drop(command);

        let fork = self.index;
        let reports = self.reports.clone();
        let (finished_sender, finished) = mpsc::channel();
        std::thread::spawn(move || {
            for text in BufReader::new(reader).split(b'\n').map_while(io::Result::ok) {
                if reports.send(Report::Line { fork, text }).is_err() {
                    break;
                }
            }
            finished_sender.send(())
        });
        let ending = child::wait_unattended(&mut process, None)?;
        // A server that the command left running may hold the pipe for ever.
        let _ = finished.recv_timeout(Duration::from_secs(1));
        match ending {
            Ending::Exited(status) => Ok(status),
            Ending::Interrupted | Ending::TimedOut => Ok(INTERRUPTED),
        }
    }
}
