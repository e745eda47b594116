//! Windows.

pub mod background;
pub mod child;
pub mod deadline;
pub mod dir;
pub mod errno;
pub mod fs;
mod handle;
pub mod identity;
pub mod lock;
pub mod log_file;
pub mod open_files;
pub mod path;
pub mod process;
pub mod process_group;
pub mod program;
pub mod pty;
pub mod signal;
mod stamp;
pub mod terminal;
