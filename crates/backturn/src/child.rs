//! Other processes: the user's commands, backturn's own upkeep, and the signals between them.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use backturn_core::Workspace;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
};

use crate::failure::{Failure, Result};

/// The signals that would end this process. One that is ignored, as under `nohup`, stays so.
pub fn fatal_signals() -> impl Iterator<Item = i32> {
    #[allow(unsafe_code)]
    let is_ignored = |signal: i32| {
        // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    };
    [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(move |&signal| !is_ignored(signal))
}

/// From now on Ctrl-C and the like only set the returned flag, so that work can end in order.
pub fn hold_signals() -> &'static AtomicBool {
    static RECEIVED: OnceLock<Arc<AtomicBool>> = OnceLock::new();
    RECEIVED.get_or_init(|| {
        let received = Arc::new(AtomicBool::new(false));
        for signal in fatal_signals() {
            // If this fails, the signal ends the process, and the next command recovers.
            let _ = signal_hook::flag::register(signal, received.clone());
        }
        received
    })
}

/// `words` are a program and its arguments, to be run in `dir`.
pub fn command(words: &[OsString], dir: &Path) -> Command {
    let mut command = Command::new(words.first().map_or(OsStr::new(""), OsString::as_os_str));
    command.args(words.iter().skip(1)).current_dir(dir);
    if let Ok(dir) = dir.canonicalize() {
        command.env("PWD", dir);
    }
    command
}

/// Quotes `words` as one would type them in a shell.
pub fn command_line(words: &[impl AsRef<OsStr>]) -> String {
    let words: Vec<_> = words.iter().map(|word| word.as_ref().to_string_lossy()).collect();
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(AsRef::as_ref)).expect("only a nul byte can fail to be quoted")
}

/// Fails with the status that a shell would give.
pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|cause| not_started(command, cause))
}

pub fn not_started(command: &Command, cause: io::Error) -> Failure {
    let status = if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    let hint = "Check the program's name and your PATH. For a pipe or a redirect, use `sh -c '…'`.";
    Failure::io(format!("run {}", command.get_program().display()), cause, hint).with_status(status)
}

/// As a shell reports it.
pub fn status_number(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

fn cannot_wait(cause: io::Error) -> Failure {
    Failure::io("wait for the command", cause, "Try again.")
}

/// Runs a command in the foreground, and outlives any signal that ends it.
pub fn run_in_front(command: &mut Command) -> Result<u8> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(fatal_signals().chain([SIGCHLD]))
        .map_err(cannot_wait)?;
    let mut child = spawn(command)?;
    loop {
        if let Some(status) = child.try_wait().map_err(cannot_wait)? {
            return Ok(status_number(status));
        }
        for received in signals.wait().filter(|received| received.si_signo != SIGCHLD) {
            // What is typed at the terminal has reached the command already.
            let is_typed = matches!(received.si_signo, SIGINT | SIGQUIT) && received.si_code > 0;
            if let Some(signal) = Signal::from_named_raw(received.si_signo).filter(|_| !is_typed) {
                let _ = kill_process(Pid::from_child(&child), signal); // It may just have ended.
            }
        }
    }
}

/// How a command that runs unattended ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    TimedOut,
    Interrupted,
}

/// Starts a command with no input, in a process group of its own.
pub fn spawn_unattended(command: &mut Command) -> Result<Child> {
    hold_signals();
    spawn(command.stdin(Stdio::null()).process_group(0))
}

/// Waits for a child of [`spawn_unattended`]. If time runs out or the user interrupts, it is ended
/// with all that it started.
pub fn wait_unattended(child: &mut Child, limit: Option<Duration>) -> Result<Ending> {
    const GRACE: Duration = Duration::from_secs(2);
    let (began, group) = (Instant::now(), Pid::from_child(child));
    let mut stopping: Option<(Ending, Instant)> = None;
    loop {
        let status = child.try_wait().map_err(cannot_wait)?;
        match stopping {
            Some((ending, since)) if status.is_some() || since.elapsed() > GRACE => {
                let _ = kill_process_group(group, Signal::KILL); // It may be empty by now.
                return child.wait().map(|_| ending).map_err(cannot_wait);
            }
            Some(_) => {}
            None if hold_signals().load(Relaxed)
                || limit.is_some_and(|limit| began.elapsed() > limit) =>
            {
                let _ = kill_process_group(group, Signal::TERM); // As above.
                stopping = Some((
                    if hold_signals().load(Relaxed) {
                        Ending::Interrupted
                    } else {
                        Ending::TimedOut
                    },
                    Instant::now(),
                ));
            }
            None => {
                if let Some(status) = status {
                    return Ok(Ending::Exited(status_number(status)));
                }
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Starts this program again, holding none of this process's pipes. It is not waited for.
pub fn start_detached(root: &Path, arguments: &[&str]) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("-C").arg(root).args(arguments);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

/// Has background processes watch the workspace and do the store's slow upkeep, if either is due.
pub fn start_upkeep(workspace: &Workspace) {
    // They find the workspace by its path, which may lead to another folder by now.
    if workspace.is_missing() {
        return;
    }
    if workspace.wants_daemon() {
        let _ = start_detached(workspace.root(), &["daemon", "run"]); // Scans work without it.
    }
    if workspace.needs_tidying() {
        let _ = start_detached(workspace.root(), &["tidy", "--background"]); // The next command tries again.
    }
}
