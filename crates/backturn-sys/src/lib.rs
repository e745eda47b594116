//! Every call of backturn that differs between operating systems.
//!
//! The other crates name no system API. Each system has a folder of modules here, with the same
//! functions and types, and what they share is beside those folders. This crate is internal to
//! backturn, and has no stable API.

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

pub mod fs;
pub mod identity;
pub mod ipc;
#[cfg(not(target_os = "linux"))]
mod no_daemon;
pub mod open_files;
pub mod path;
pub mod pty;
pub mod spelling;
pub mod stamp;
pub mod watch;

pub use system::{
    background, child, deadline, dir, errno, lock, log_file, process, process_group, program,
    signal, terminal,
};
