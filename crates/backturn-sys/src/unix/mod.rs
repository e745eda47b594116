//! Linux and macOS.

pub mod background;
pub mod child;
pub mod deadline;
pub mod dir;
pub mod errno;
pub mod fs;
pub mod identity;
#[cfg(target_os = "linux")]
pub mod inotify;
#[cfg(target_os = "linux")]
pub mod ipc;
pub mod lock;
pub mod log_file;
#[cfg(target_os = "macos")]
mod macos;
pub mod open_files;
pub mod path;
pub mod process;
pub mod process_group;
pub mod program;
pub mod pty;
mod select;
pub mod signal;
mod stamp;
pub mod terminal;
