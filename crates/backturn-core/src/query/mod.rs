//! Answering questions about the history: the log, diffs, blame, sessions and status.
//!
//! A query takes no lock, unless it needs the workspace as it is now or finds something to repair.

mod conversation;
mod deletions;
mod export;
mod log;
mod look;
mod outside_deletions;
mod pending;
mod privacy;
mod search;
mod sessions;
mod status;
mod timeline;

pub use conversation::{Conversation, Message, Role};
pub use deletions::Deletion;
pub use log::{Entry, EntryKind, LogQuery, StepEntry};
pub(crate) use look::shown;
pub use look::{Content, Shown};
pub use sessions::Session;
pub use status::{GitCover, Status};
pub use timeline::Timeline;

use crate::repo::{Caller, Repo};

/// Answers one caller's questions.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub repo: &'a Repo,
    pub caller: &'a Caller,
}
