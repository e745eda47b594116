use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    sync::mpsc::{self, Sender},
};

use backturn_core::Workspace;
use serde_json::json;

use crate::{
    child::{self, Ending},
    context::{Context, SESSION_VARIABLE},
    failure::{Failure, Result},
    render::{changes, json},
    trial,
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

enum Report {
    Line(Vec<u8>),
    Ended(Result<u8>),
}

impl Fork {
    pub fn run(self, context: &Context<'_>) -> Result {
        let (workspace, ui) = (context.workspace()?, context.ui);
        let forks = workspace.fork(&self.point, &self.dirs, !self.no_ignored)?;
        let mut fields =
            json::list(&forks, |fork| json!({"workspace": fork.root().to_string_lossy()}));
        forks
            .iter()
            .for_each(|fork| ui.out().text(format!("Forked to {}", fork.root().display())).end());

        let mut statuses = self.run_everywhere(context, workspace.root(), &forks);
        statuses.sort_by_key(|(index, _)| *index);
        for (index, status) in statuses {
            let status = status?;
            let followed = forks[index].follow_folder()?;
            let diff = followed.as_ref().unwrap_or(&forks[index]).changes_since_fork()?;
            ui.out()
                .put(style::PLACE, self.dirs[index].display())
                .text(format!(": exit {status}, {}", changes::summary_of(&diff)))
                .end();
            fields[index] = json::join(
                fields[index].take(),
                json::join(json!({"exit": status}), json::diff(&diff)),
            );
            if status != 0 {
                context.exit_with(crate::failure::ERROR);
            }
        }
        ui.json(&json!({"forks": fields}));
        Ok(())
    }

    /// Each fork's number, with its command's exit status.
    fn run_everywhere(
        &self,
        context: &Context<'_>,
        origin: &Path,
        forks: &[Workspace],
    ) -> Vec<(usize, Result<u8>)> {
        let (reports, received) = mpsc::channel();
        let forks = if self.command.is_empty() { &[] } else { forks };
        let mut statuses = Vec::new();
        std::thread::scope(|scope| {
            for (index, fork) in forks.iter().enumerate() {
                let reports = reports.clone();
                scope.spawn(move || {
                    reports.send((index, Report::Ended(self.run_in(fork, index, origin, &reports))))
                });
            }
            while statuses.len() < forks.len()
                && let Ok((index, report)) = received.recv()
            {
                match report {
                    Report::Line(line) => context
                        .ui
                        .err()
                        .put(style::PLACE, format!("{} | ", self.dirs[index].display()))
                        .bytes(style::PLAIN, &line)
                        .end(),
                    Report::Ended(status) => statuses.push((index, status)),
                }
            }
        });
        statuses
    }

    fn run_in(
        &self,
        fork: &Workspace,
        index: usize,
        origin: &Path,
        reports: &Sender<(usize, Report)>,
    ) -> Result<u8> {
        let turn = fork.begin_command(
            &self.prompt.clone().unwrap_or_else(|| child::command_line(&self.command)),
        )?;
        let run = || {
            let no_pipe = |cause| Failure::io("make a pipe", cause, "Make fewer forks at once.");
            let (output, input) = io::pipe().map_err(no_pipe)?;
            let mut command = child::command(&self.command, fork.root());
            trial::relocate(&mut command, origin, fork.root());
            command
                .env(SESSION_VARIABLE, &turn.began.session)
                .env("BACKTURN_FORK", (index + 1).to_string());
            let mut child = child::spawn_unattended(
                command.stdout(input.try_clone().map_err(no_pipe)?).stderr(input),
            )?;
            drop(command);

            let (reports, (at_end, ended)) = (reports.clone(), mpsc::channel::<()>());
            std::thread::spawn(move || {
                let _at_end = at_end;
                BufReader::new(output)
                    .split(b'\n')
                    .map_while(io::Result::ok)
                    .try_for_each(|line| reports.send((index, Report::Line(line))))
            });
            let ending = child::wait_unattended(&mut child, None)?;
            // A server that the command left running may hold the pipe for ever.
            let _ = ended.recv_timeout(std::time::Duration::from_secs(1));
            Ok(if let Ending::Exited(status) = ending { status } else { 130 })
        };
        let outcome = run();
        let followed = fork.follow_folder()?;
        followed.as_ref().unwrap_or(fork).end_command(
            turn,
            outcome.as_ref().map_or_else(Failure::status, |status| *status).into(),
        )?;
        outcome
    }
}
