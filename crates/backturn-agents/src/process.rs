//! Running an agent's program, or the user's command, to its end.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use backturn_sys::{process_group::ProcessGroup, program};

use crate::HOOKS_VARIABLE;

/// A failure quotes this many bytes from the end of the program's stderr.
const STDERR_TAIL: u64 = 400;

/// Searches the `PATH`. A relative entry is skipped, since it would let a cloned project supply
/// the program.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders)
        .filter(|folder| folder.is_absolute())
        .find_map(|folder| program::find_in(&folder, name))
}

/// An agent's program, to be run in `dir` without backturn recording it.
pub(crate) fn agent_command(name: &str, dir: &Path) -> io::Result<Command> {
    let program = find_program(name).ok_or_else(|| {
        io::Error::new(io::ErrorKind::NotFound, format!("there is no `{name}` on the PATH"))
    })?;
    let mut command = Command::new(program);
    command.current_dir(dir).env("PWD", dir).env(HOOKS_VARIABLE, "off");
    Ok(command)
}

pub(crate) struct Finished {
    /// The program's stdout, positioned at its start.
    pub output: File,
    /// If the program failed: its status, and the end of its stderr.
    pub failure: Option<String>,
}

/// Runs `command` with `input` on its stdin. Fails as `TimedOut` after `timeout`, and as
/// `Interrupted` once `stop` is set.
pub(crate) fn run(
    command: &mut Command,
    input: &[u8],
    timeout: Duration,
    stop: &AtomicBool,
) -> io::Result<Finished> {
    // Files, unlike pipes, cannot fill up, and are not kept open by a stray grandchild.
    let mut stdin = tempfile::tempfile()?;
    let mut stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);

    let status = wait(ProcessGroup::spawn(command)?, timeout, stop)?;
    stdout.rewind()?;
    let failure = if status.success() { None } else { Some(describe_failure(status, stderr)?) };
    Ok(Finished { output: stdout, failure })
}

fn wait(mut group: ProcessGroup, timeout: Duration, stop: &AtomicBool) -> io::Result<ExitStatus> {
    let began = Instant::now();
    let reason = loop {
        if let Some(status) = group.leader.try_wait()? {
            return Ok(status);
        }
        if stop.load(Relaxed) {
            break io::ErrorKind::Interrupted;
        }
        if began.elapsed() > timeout {
            break io::ErrorKind::TimedOut;
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    group.kill()?;
    Err(reason.into())
}

fn describe_failure(status: ExitStatus, mut stderr: File) -> io::Result<String> {
    let start = stderr.metadata()?.len().saturating_sub(STDERR_TAIL);
    stderr.seek(io::SeekFrom::Start(start))?;
    let mut tail = Vec::new();
    stderr.read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let words: Vec<&str> = tail.split_whitespace().collect();
    Ok(if words.is_empty() { status.to_string() } else { format!("{status}; {}", words.join(" ")) })
}
