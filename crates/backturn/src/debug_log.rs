//! The debug log, which `BACKTURN_LOG` turns on for commands, hooks and their workers alike.
//!
//! A message may name sessions, paths and causes of failure. It must never hold a prompt, a reply,
//! a command line or the content of a file.

use std::{fs::File, io::Write, path::PathBuf};

use backturn_core::Environment;
use log::LevelFilter;

use crate::failure::{Failure, Result};

pub const VARIABLE: &str = "BACKTURN_LOG";

/// The file that the log goes to if the variable is 1.
pub fn default_path(env: &Environment) -> PathBuf {
    env.data_dir().join("debug.log")
}

/// Opens the file that the variable asks for. Returns `None` if the log is off.
pub fn open() -> Result<Option<(PathBuf, File)>> {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    let path = match value.to_str() {
        Some("" | "0" | "off" | "false") => return Ok(None),
        Some("1" | "on" | "true" | "debug" | "trace") => {
            let env = Environment::from_process()?;
            // If this fails, so does opening the file, which reports it.
            let _ = backturn_sys::fs::create_private_dir(env.data_dir());
            default_path(&env)
        }
        _ => PathBuf::from(value),
    };
    match backturn_sys::log_file::open(&path) {
        Ok(file) => Ok(Some((path, file))),
        Err(cause) => Err(Failure::io(
            format!("write the debug log to {}", path.display()),
            cause,
            "Set BACKTURN_LOG to 1, or to a file that you may write to.",
        )),
    }
}

/// Sends `log` messages to the file, if the log is on. A failure must not stop the caller's work.
pub fn start() -> Result {
    let Some((_, file)) = open()? else { return Ok(()) };
    // The logger appends each line with one write, so lines of several processes do not mix.
    env_logger::Builder::new()
        // The prefix matches all of backturn's crates, and none of their dependencies.
        .filter_module("backturn", LevelFilter::Debug)
        .target(env_logger::Target::Pipe(Box::new(file)))
        .format(|line, record| {
            let time = jiff::Timestamp::now();
            let pid = std::process::id();
            // A name with a newline or an escape sequence must not forge a line.
            let message =
                record.args().to_string().replace(backturn_core::is_unprintable, "\u{fffd}");
            writeln!(line, "{time:.3} [{pid}] {}: {message}", record.target())
        })
        .init();
    Ok(())
}
