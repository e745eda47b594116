//! Running a command in each fork at once, each as a turn.

use std::{
    ffi::OsString,
    io::{self, BufRead, BufReader, PipeReader},
    path::Path,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    time::Duration,
};

use backturn_core::{
    Workspace,
    internal::{FanOutExt, WorkspaceExt},
};

use super::progress::{Progress, REDRAW_INTERVAL};
use crate::{
    child::{self, Ending},
    context::SESSION_VARIABLE,
    failure::{Failure, Result},
    test_command::WorkspaceCopy,
    ui::Ui,
};

/// The exit status that a shell reports for a command that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;
/// A turn's reply is the end of the command's standard output, up to this many bytes.
const LONGEST_REPLY: usize = 4000;

/// What to run in one fork.
pub struct Task<'a> {
    /// What to call the fork in messages.
    pub name: String,
    pub fork: &'a Workspace,
    pub command: Vec<OsString>,
    /// The session that holds the fork's copy of the conversation.
    pub conversation: Option<&'a str>,
}

/// What a fork's thread tells the main thread, which does all the printing.
enum Report {
    Line { fork: usize, text: Vec<u8> },
    Ended { fork: usize, status: Result<u8> },
}

struct Job<'a> {
    index: usize,
    task: &'a Task<'a>,
    original: &'a Path,
    reports: Sender<Report>,
}

/// Returns each task's exit status. With `may_redraw`, a terminal gets a row for each task in place
/// of all its output.
pub fn run_all(
    ui: &Ui,
    original: &Path,
    tasks: &[Task<'_>],
    prompt: &str,
    may_redraw: bool,
) -> Vec<Result<u8>> {
    let names = tasks.iter().map(|task| task.name.clone()).collect();
    let mut progress = Progress::new(ui, names, may_redraw);
    let mut statuses = std::collections::BTreeMap::new();
    let (reports, received) = mpsc::channel();
    std::thread::scope(|scope| {
        for (index, task) in tasks.iter().enumerate() {
            let job = Job { index, task, original, reports: reports.clone() };
            scope.spawn(move || {
                let status = job.run_as_turn(prompt);
                job.reports.send(Report::Ended { fork: index, status })
            });
        }
        drop(reports);
        while statuses.len() < tasks.len() {
            match received.recv_timeout(REDRAW_INTERVAL) {
                Ok(Report::Line { fork, text }) => progress.add_line(fork, &text),
                Ok(Report::Ended { fork, status }) => {
                    progress.end(fork, status.as_ref().map_or_else(Failure::status, |it| *it));
                    statuses.insert(fork, status);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            progress.draw_if_due();
        }
    });
    progress.finish();
    statuses.into_values().collect()
}

impl Job<'_> {
    fn run_as_turn(&self, prompt: &str) -> Result<u8> {
        let fork = self.task.fork;
        let turn = fork.begin_command(prompt)?;
        let (outcome, reply) = match self.run_command(&turn.began.session) {
            Ok((status, reply)) => (Ok(status), reply),
            Err(failure) => (Err(failure), String::new()),
        };
        let status = outcome.as_ref().map_or_else(Failure::status, |status| *status);
        let moved = fork.follow_folder()?;
        moved.as_ref().unwrap_or(fork).end_command_with_reply(turn, status.into(), reply)?;
        outcome
    }

    /// Returns the command's exit status, and the end of its standard output.
    fn run_command(&self, session: &str) -> Result<(u8, String)> {
        let no_pipe = |cause| Failure::io("make a pipe", cause, "Make fewer forks at once.");
        let (output, output_end) = io::pipe().map_err(no_pipe)?;
        let (errors, errors_end) = io::pipe().map_err(no_pipe)?;
        let root = self.task.fork.root();
        let mut command = child::command(&self.task.command, root);
        WorkspaceCopy { original: self.original, root }.redirect_variables(&mut command);
        command.env(SESSION_VARIABLE, session).env("BACKTURN_FORK", (self.index + 1).to_string());
        command.envs(self.task.conversation.map(|id| ("BACKTURN_CONVERSATION", id)));
        command.stdout(output_end).stderr(errors_end);
        let mut process = child::spawn_unattended(&mut command)?;
        // This closes our copies of the pipes' writing ends, so that the readers see their end.
        drop(command);

        let (output, errors) = (self.relay(output), self.relay(errors));
        let ending = child::wait_unattended(&mut process, None)?;
        // A server that the command left running may hold the pipes for ever.
        let patience = Duration::from_secs(1);
        let reply = output.recv_timeout(patience).unwrap_or_default();
        let _ = errors.recv_timeout(patience);
        let status = match ending {
            Ending::Exited(status) => status,
            Ending::Interrupted | Ending::TimedOut => INTERRUPTED,
        };
        Ok((status, String::from_utf8_lossy(&reply).trim().to_owned()))
    }

    /// Reports each line from `pipe`. When that ends, the receiver gets its last bytes.
    fn relay(&self, pipe: PipeReader) -> mpsc::Receiver<Vec<u8>> {
        let (fork, reports) = (self.index, self.reports.clone());
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut last_bytes = Vec::new();
            for text in BufReader::new(pipe).split(b'\n').map_while(io::Result::ok) {
                last_bytes.extend(text.iter().chain(b"\n"));
                last_bytes.drain(..last_bytes.len().saturating_sub(LONGEST_REPLY));
                if reports.send(Report::Line { fork, text }).is_err() {
                    break;
                }
            }
            sender.send(last_bytes)
        });
        receiver
    }
}
