//! backturn's adapters for the agents that [`Agent::all`] lists: hook events in, forked
//! conversations out, and the summaries that go into them. Like the engine, this prints nothing.
//!
//! - [`Rewind`] takes a session's code and conversation back to just before a prompt.
//! - [`messages`] reads a session's conversation.
//! - [`Agent::plan_install`] registers backturn with an agent, and [`Agent::health`] checks that.
//! - [`Agent::hear`] parses what an agent sends to its hook, and [`Hook::record`] records it.

#![warn(missing_docs)]

mod agent;
mod claude;
mod codex;
mod command_line;
mod conversation;
mod copilot;
mod cursor;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzz;
mod gemini;
mod hook;
mod install;
#[doc(hidden)]
pub mod internal;
mod jsonl;
mod launch;
#[cfg(test)]
mod minimal_agent;
mod opencode;
mod pi;
mod process;
mod qwen;
mod reading;
mod record_log;
mod relocation;
mod rewind;
mod session_files;
mod summary;
mod version;

pub use agent::Agent;
#[doc(hidden)]
pub use agent::HOOKS_VARIABLE;
pub use conversation::messages;
#[doc(hidden)]
pub use hook::Moment;
pub use hook::{Answer, Hook};
pub use install::{Concern, FileEdit, Health, Place, Setup};
#[doc(hidden)]
pub use launch::Launch;
pub use rewind::{Mode, Rewind, Rewound, Summarized};
