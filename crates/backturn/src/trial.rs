//! Running the user's test command, for `bisect` and `compare`.

use std::{
    ffi::OsString,
    io::{Read, Seek, SeekFrom},
    path::Path,
    process::Command,
    time::Duration,
};

use crate::{
    child::{self, Ending},
    failure::{Failure, Result},
};

/// How much of a test's output is kept for showing.
const TAIL_BYTES: u64 = 4 << 10;
const TAIL_LINES: usize = 15;

#[derive(clap::Args)]
pub struct TrialArgs {
    /// End a run of the command after this long, as a failure: 90, 90s, 5m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    timeout: Option<Duration>,
    /// Show the command's output as it runs
    #[arg(short, long)]
    verbose: bool,
}

pub struct Trial {
    pub ending: Ending,
    /// The end of what it printed, unless that was shown.
    pub tail: Vec<String>,
}

fn parse_time(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok());
    time.filter(|time| !time.is_zero()).ok_or("give a time such as 90, 90s or 5m")
}

impl TrialArgs {
    /// Runs `words` in `dir`, a folder of `copy`, which stands in for the workspace at `original`.
    pub fn run(
        &self,
        words: &[OsString],
        dir: &Path,
        (original, copy): (&Path, &Path),
    ) -> Result<Trial> {
        let cannot_keep = |cause| {
            Failure::io("keep the command's output", cause, "Check TMPDIR, or add --verbose.")
        };
        let mut command = child::command(words, dir);
        relocate(&mut command, original, copy);
        let log = (!self.verbose).then(tempfile::tempfile).transpose().map_err(cannot_keep)?;
        match &log {
            Some(log) => command
                .stdout(log.try_clone().map_err(cannot_keep)?)
                .stderr(log.try_clone().map_err(cannot_keep)?),
            None => command.stdout(std::io::stderr()),
        };
        let ending =
            child::wait_unattended(&mut child::spawn_unattended(&mut command)?, self.timeout)?;

        let mut bytes = Vec::new();
        if let Some(mut log) = log {
            let start = log.stream_position().map_err(cannot_keep)?.saturating_sub(TAIL_BYTES);
            log.seek(SeekFrom::Start(start))
                .and_then(|_| log.take(TAIL_BYTES).read_to_end(&mut bytes))
                .map_err(cannot_keep)?;
        }
        let mut tail: Vec<String> =
            String::from_utf8_lossy(&bytes).trim_end().lines().map(String::from).collect();
        tail.drain(..tail.len().saturating_sub(TAIL_LINES));
        Ok(Trial { ending, tail })
    }
}

/// An activated virtualenv and the like must lead into the copy, or the user's would be used.
pub fn relocate(command: &mut Command, original: &Path, copy: &Path) {
    for name in ["PATH", "VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH", "CARGO_TARGET_DIR"] {
        let Some(value) = std::env::var_os(name) else { continue };
        let paths = std::env::split_paths(&value).map(|path| {
            // The workspace may be named by way of a symlink.
            let is_original = |above: &&Path| {
                above.is_absolute() && above.canonicalize().is_ok_and(|real| real == original)
            };
            let root = path.ancestors().find(is_original);
            let inside = root.and_then(|root| path.strip_prefix(root).ok());
            inside.map_or(path.clone(), |inside| copy.join(inside))
        });
        if let Ok(value) = std::env::join_paths(paths) {
            command.env(name, value);
        }
    }
}

impl Trial {
    pub fn outcome(&self) -> String {
        match self.ending {
            Ending::Exited(0) => "passes".to_owned(),
            Ending::Exited(status) => format!("fails ({status})"),
            Ending::TimedOut => "timed out".to_owned(),
            Ending::Interrupted => "interrupted".to_owned(),
        }
    }
}
