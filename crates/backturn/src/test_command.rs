//! Running the user's test command, for `bisect` and `compare`.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use backturn_sys::path::RealPath;

use crate::{
    child::{self, Ending},
    failure::{Failure, Result},
};

/// How much of a test's output is kept for showing.
const TAIL_BYTES: u64 = 4 << 10;
const TAIL_LINES: usize = 15;

#[derive(clap::Args)]
pub struct TestArgs {
    /// End a run of the command after this long, as a failure: 90, 90s, 5m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    timeout: Option<Duration>,
    /// Show the command's output as it runs
    #[arg(short, long)]
    verbose: bool,
}

pub struct TestRun {
    pub ending: Ending,
    /// The last lines of the command's output, unless all of it was shown.
    pub tail: Vec<String>,
}

fn parse_time(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok());
    time.filter(|time| !time.is_zero()).ok_or("give a time such as 90, 90s or 5m")
}

impl TestArgs {
    /// Runs `words` in `dir`, which is a folder of the copy.
    pub fn run(&self, words: &[OsString], dir: &Path, copy: WorkspaceCopy<'_>) -> Result<TestRun> {
        let cannot_keep = |cause| {
            Failure::io("keep the command's output", cause, "Check TMPDIR, or add --verbose.")
        };
        let mut command = child::command(words, dir);
        copy.redirect_variables(&mut command);
        let mut output = None;
        if self.verbose {
            command.stdout(io::stderr());
        } else {
            output = Some(capture_output(&mut command).map_err(cannot_keep)?);
        }
        let ending =
            child::wait_unattended(&mut child::spawn_unattended(&mut command)?, self.timeout)?;
        let tail = match output {
            Some(output) => read_tail(output).map_err(cannot_keep)?,
            None => Vec::new(),
        };
        Ok(TestRun { ending, tail })
    }
}

/// Sends the stdout and stderr of `command` to a temporary file, and returns that file.
fn capture_output(command: &mut Command) -> io::Result<File> {
    let file = tempfile::tempfile()?;
    command.stdout(file.try_clone()?).stderr(file.try_clone()?);
    Ok(file)
}

fn read_tail(mut output: File) -> io::Result<Vec<String>> {
    let start = output.stream_position()?.saturating_sub(TAIL_BYTES);
    output.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    output.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let mut lines: Vec<String> =
        String::from_utf8_lossy(&bytes).trim_end().lines().map(String::from).collect();
    lines.drain(..lines.len().saturating_sub(TAIL_LINES));
    Ok(lines)
}

/// A folder that stands in for a workspace, such as a fork.
#[derive(Clone, Copy)]
pub struct WorkspaceCopy<'a> {
    pub original: &'a Path,
    pub root: &'a Path,
}

impl WorkspaceCopy<'_> {
    /// Points an activated virtualenv and the like into the copy, or `command` would use the user's.
    pub fn redirect_variables(self, command: &mut Command) {
        for name in ["PATH", "VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH", "CARGO_TARGET_DIR"] {
            let Some(value) = std::env::var_os(name) else { continue };
            let paths =
                std::env::split_paths(&value).map(|path| self.counterpart(&path).unwrap_or(path));
            if let Ok(value) = std::env::join_paths(paths) {
                command.env(name, value);
            }
        }
    }

    /// The place of `path` in the copy, if it lies in the original, even by way of a symlink.
    fn counterpart(self, path: &Path) -> Option<PathBuf> {
        let is_original = |folder: &&Path| {
            folder.is_absolute() && folder.real_path().is_ok_and(|real| real == self.original)
        };
        let original = path.ancestors().find(is_original)?;
        Some(self.root.join(path.strip_prefix(original).ok()?))
    }
}

impl TestRun {
    pub fn describe(&self) -> String {
        match self.ending {
            Ending::Exited(0) => "passes".to_owned(),
            Ending::Exited(status) => format!("fails ({status})"),
            Ending::TimedOut => "timed out".to_owned(),
            Ending::Interrupted => "interrupted".to_owned(),
        }
    }
}
