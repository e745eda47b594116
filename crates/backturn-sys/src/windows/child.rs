//! Running other programs in the foreground, or in place of this one.

use std::{
    io,
    os::windows::process::CommandExt,
    process::{Child, Command, ExitStatus},
};

use super::signal::hold_termination;

/// Whether every shell on this system quotes as `sh` does.
pub const HAS_POSIX_SHELLS: bool = false;

/// The command that has the system's shell run `line`.
pub fn shell_command(line: &str) -> Command {
    let mut command = Command::new("cmd.exe");
    // With /s, cmd takes all between the outer quotes as it is.
    command.raw_arg(format!("/d /s /c \"{line}\""));
    command
}

/// Empties the environment of `command`, but for what any program needs to start.
pub fn clear_environment(command: &mut Command) -> &mut Command {
    command.env_clear().envs(std::env::var_os("SystemRoot").map(|value| ("SystemRoot", value)))
}

/// The number that a shell would report for `status`. A code over 255 stays a failure.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)
}

/// Lets this process outlive a child at a Ctrl-C, which the console sends to both.
pub struct Foreground(());

impl Foreground {
    /// Call this before the child is started, so that no request is missed.
    pub fn prepare() -> io::Result<Self> {
        hold_termination();
        Ok(Self(()))
    }

    pub fn wait(self, child: &mut Child) -> io::Result<ExitStatus> {
        child.wait()
    }
}

/// Runs `command`, and ends with its exit code. It returns only if the command cannot be started.
pub fn replace_this_process(command: &mut Command) -> io::Error {
    hold_termination();
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(cause) => cause,
    }
}

/// The command that opens `url` in the user's browser. No shell sees the address.
pub fn browser_command(url: &str) -> Command {
    let mut command = Command::new("rundll32.exe");
    command.args(["url.dll,FileProtocolHandler", url]);
    command
}
