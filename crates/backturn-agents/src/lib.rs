//! backturn's adapters for Claude Code, Codex, Gemini CLI and opencode: hook events in, forked
//! conversations out, and the summaries that go into them.
//!
//! Each agent is one module behind one trait, `Adapter`. Like the engine, this is silent.

#![warn(missing_docs)]

mod adapter;
mod claude;
mod codex;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzz;
mod gemini;
mod hook;
mod install;
mod jsonl;
mod launch;
mod opencode;
mod payload;
mod process;
mod reading;
mod rewind;
mod summary;

pub use adapter::{Agent, HOOKS_VARIABLE};
pub use hook::{Answer, Hook, Moment};
pub use install::{Concern, FileEdit, Health, Place, Setup};
pub use launch::Launch;
pub use reading::messages;
pub use rewind::{Mode, Rewind, Rewound, Summarized};
