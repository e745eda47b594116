//! Running other programs in the foreground, or in place of this one.

use std::{
    fs::File,
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, ExitStatus},
};

use rustix::{
    process::{self, Pid, Signal, kill_process},
    termios,
};
use signal_hook::{
    consts::{SIGCHLD, SIGINT, SIGQUIT},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
};

use crate::signal::terminating_signals;

/// Whether every shell on this system quotes as `sh` does.
pub const HAS_POSIX_SHELLS: bool = true;

/// The command that has the system's shell run `line`.
pub fn shell_command(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]);
    command
}

/// Empties the environment of `command`, but for what any program needs to start.
pub fn clear_environment(command: &mut Command) -> &mut Command {
    command.env_clear()
}

/// The number that a shell would report for `status`.
pub fn exit_code(status: ExitStatus) -> u8 {
    let by_signal = status.signal().map(|signal| 128 + signal);
    status.code().or(by_signal).unwrap_or(1) as u8
}

/// Passes requests to end this process on to a child, so that this process outlives the child.
pub struct Foreground(SignalsInfo<WithRawSiginfo>);

impl Foreground {
    /// Call this before the child is started, so that no request is missed.
    pub fn prepare() -> io::Result<Self> {
        SignalsInfo::new(terminating_signals().chain([SIGCHLD])).map(Self)
    }

    pub fn wait(mut self, child: &mut Child) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            for received in self.0.wait() {
                // A signal that was typed at the terminal has reached the child already.
                if received.si_signo == SIGCHLD || is_typed(&received) {
                    continue;
                }
                if let Some(signal) = Signal::from_named_raw(received.si_signo) {
                    let _ = kill_process(Pid::from_child(child), signal); // It may just have ended.
                }
            }
        }
    }
}

fn is_typed(signal: &libc::siginfo_t) -> bool {
    if !matches!(signal.si_signo, SIGINT | SIGQUIT) {
        return false;
    }
    if cfg!(target_os = "linux") {
        return signal.si_code > 0;
    }
    // macOS does not say that the terminal sent a signal. It only sends them to its foreground.
    let terminal = File::open("/dev/tty");
    terminal.is_ok_and(|terminal| termios::tcgetpgrp(terminal) == Ok(process::getpgrp()))
}

/// Runs `command` in place of this process. It returns only if the command cannot be started.
pub fn replace_this_process(command: &mut Command) -> io::Error {
    command.exec()
}

/// The command that opens `url` in the user's browser.
pub fn browser_command(url: &str) -> Command {
    let mut command = Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
    command.arg(url);
    command
}
