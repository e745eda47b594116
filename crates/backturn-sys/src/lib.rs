//! Every call of backturn that differs between operating systems.
//!
//! The other crates name no system API. Each system has a folder of modules here, with the same
//! functions and types. This crate is internal to backturn, and has no stable API.

#[cfg(unix)]
mod unix;

#[cfg(unix)]
pub use unix::*;
