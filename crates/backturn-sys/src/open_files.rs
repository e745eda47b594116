//! Finding out whether a running program has a file open, and which program that is.

pub use crate::system::open_files::{OpenFiles, UNNAMED_HOLDER};

/// Which kind of open file descriptor counts as a use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Write,
    ReadOrWrite,
}

/// A process that has a file open.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Holder {
    pub pid: u32,
    pub name: String,
}
