//! Running an agent's program, or the user's command, to its end.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::HOOKS_VARIABLE;

pub(crate) fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// A relative entry of the `PATH` would let a cloned project supply the program.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(|path| is_program(path))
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

/// The command line of a running process.
pub(crate) fn arguments(process: u32) -> Option<Vec<String>> {
    if cfg!(target_os = "linux") {
        return listed_in_proc(process, "cmdline");
    }
    // `ps` does not show where an argument with a space in it ends.
    let mut ps = Command::new("/bin/ps");
    let output = ps.args(["-ww", "-o", "args=", "-p", &process.to_string()]).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).split_whitespace().map(String::from).collect())
}

/// The variables that a running process was started with. Only Linux tells them.
pub(crate) fn initial_variables(process: u32) -> Vec<(String, String)> {
    let entries = listed_in_proc(process, "environ").unwrap_or_default();
    let pairs = entries.iter().filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn listed_in_proc(process: u32, list: &str) -> Option<Vec<String>> {
    let bytes = std::fs::read(format!("/proc/{process}/{list}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect())
}

pub(crate) struct Finished {
    /// What it printed, from the start.
    pub output: File,
    /// If it failed: its status, and the end of what it said on stderr.
    pub failure: Option<String>,
}

/// Fails as `TimedOut` after `limit`, and as `Interrupted` once `stop` is set.
pub(crate) fn run(
    command: &mut Command,
    input: &[u8],
    limit: Duration,
    stop: &AtomicBool,
) -> io::Result<Finished> {
    // Files, unlike pipes, cannot fill up, and are not kept open by a stray grandchild.
    let (mut given, mut output, mut errors) =
        (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    given.write_all(input)?;
    given.rewind()?;
    let mut child = command
        .stdin(given)
        .stdout(output.try_clone()?)
        .stderr(errors.try_clone()?)
        .process_group(0)
        .spawn()?;
    let began = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if stop.load(Relaxed) || began.elapsed() > limit {
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL); // It may just have ended.
            child.wait()?;
            return Err(if stop.load(Relaxed) {
                io::ErrorKind::Interrupted
            } else {
                io::ErrorKind::TimedOut
            }
            .into());
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    output.rewind()?;
    errors.seek(io::SeekFrom::Start(errors.metadata()?.len().saturating_sub(400)))?;
    let mut said = Vec::new();
    errors.read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said).split_whitespace().collect::<Vec<_>>().join(" ");
    Ok(Finished {
        output,
        failure: (!status.success())
            .then(|| format!("{status}; {said}").trim_end_matches("; ").to_owned()),
    })
}
