//! Other processes: the user's commands, and backturn's own background work.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::Path,
    process::{Child, Command, Stdio},
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use backturn_core::{Workspace, internal::WorkspaceExt};
use backturn_sys::{
    background, child as sys, path::RealPath, process, process_group::ProcessGroup, program, signal,
};

use crate::failure::{Failure, Result};

/// How long an unattended command gets to end in order before it is killed.
const GRACE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Builds the command for `words`, which are a program and its arguments, to be run in `dir`.
pub fn command(words: &[OsString], dir: &Path) -> Command {
    let typed = words.first().map_or(OsStr::new(""), OsString::as_os_str);
    let mut command = Command::new(program::resolve(typed, dir));
    command.args(words.iter().skip(1)).current_dir(dir);
    process::pass_on_original_file_limit(&mut command);
    if let Ok(dir) = dir.real_path() {
        command.env("PWD", dir);
    }
    command
}

/// Builds a command that runs backturn itself, as if started in `dir`.
pub fn backturn(dir: &Path) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("-C").arg(dir);
    process::pass_on_original_file_limit(&mut command);
    Ok(command)
}

/// Quotes `words` as one would type them in a shell.
pub fn command_line(words: &[impl AsRef<OsStr>]) -> String {
    let words: Vec<_> = words.iter().map(|word| word.as_ref().to_string_lossy()).collect();
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(AsRef::as_ref)).expect("only a nul byte can fail to be quoted")
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|cause| cannot_start(command, cause))
}

/// The failure to start `command`, with the exit status that a shell would give.
pub fn cannot_start(command: &Command, cause: io::Error) -> Failure {
    let status = if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    let hint = if sys::HAS_POSIX_SHELLS {
        "Check the program's name and your PATH. For a pipe or a redirect, use `sh -c '…'`."
    } else {
        "Check the program's name and your PATH. For a shell's own command, use `cmd /c \"…\"`."
    };
    Failure::io(format!("run {}", command.get_program().display()), cause, hint).with_status(status)
}

fn cannot_wait(cause: io::Error) -> Failure {
    Failure::io("wait for the command", cause, "Try again.")
}

/// Runs a command and returns its exit status. A signal ends the command, and not this process.
pub fn run_in_foreground(command: &mut Command) -> Result<u8> {
    let foreground = sys::Foreground::prepare().map_err(cannot_wait)?;
    let status = foreground.wait(&mut spawn(command)?).map_err(cannot_wait)?;
    Ok(sys::exit_code(status))
}

/// How a command that runs unattended ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    TimedOut,
    Interrupted,
}

/// Starts a command with no input, in a process group of its own.
pub fn spawn_unattended(command: &mut Command) -> Result<ProcessGroup> {
    signal::hold_termination();
    ProcessGroup::spawn(command.stdin(Stdio::null())).map_err(|cause| cannot_start(command, cause))
}

/// Waits for a child of [`spawn_unattended`]. If time runs out or the user interrupts, the child is
/// ended with all that it started.
pub fn wait_unattended(group: &mut ProcessGroup, timeout: Option<Duration>) -> Result<Ending> {
    let began = Instant::now();
    let ending = loop {
        if signal::hold_termination().load(Relaxed) {
            break Ending::Interrupted;
        }
        if timeout.is_some_and(|timeout| began.elapsed() > timeout) {
            break Ending::TimedOut;
        }
        if let Some(status) = group.leader.try_wait().map_err(cannot_wait)? {
            return Ok(Ending::Exited(sys::exit_code(status)));
        }
        std::thread::sleep(POLL_INTERVAL);
    };
    end_group(group).map_err(cannot_wait)?;
    Ok(ending)
}

fn end_group(group: &mut ProcessGroup) -> io::Result<()> {
    group.ask_to_end();
    let asked = Instant::now();
    while group.leader.try_wait()?.is_none() && asked.elapsed() < GRACE {
        std::thread::sleep(POLL_INTERVAL);
    }
    group.kill()
}

/// Starts backturn again, holding none of this process's pipes, and does not wait for it.
pub fn start_detached(root: &Path, arguments: &[&str]) -> io::Result<()> {
    let mut command = backturn(root)?;
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    background::prepare_to_outlive(&mut command);
    command.spawn()?;
    Ok(())
}

/// Starts the daemon and the store's slow upkeep in the background, if either is due.
pub fn start_upkeep(workspace: &Workspace) {
    // Both find the workspace by its path, which may lead to another folder by now.
    if workspace.is_missing() {
        return;
    }
    // Scans work without the daemon, and the next command tries the upkeep again.
    let start = |arguments: &[&str]| {
        if let Err(cause) = start_detached(workspace.root(), arguments) {
            log::debug!("cannot start `{}`: {cause}", arguments[0]);
        }
    };
    if workspace.wants_daemon() {
        start(&["daemon", "run"]);
    }
    if workspace.needs_tidying() {
        start(&["tidy", "--background"]);
    }
}
