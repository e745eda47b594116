//! Where a session comes from, as its records say. These types are part of the store format.

use serde::{Deserialize, Serialize};

use super::record::is_default;
use crate::base::{id::Id, path::RelPath};

/// How a session came from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Link {
    /// The conversation was cleared, and began afresh.
    Cleared,
    /// The agent copied the conversation.
    Forked,
    /// backturn copied a part of it.
    Rewound,
}

impl Link {
    /// A stable name, as used in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cleared => "cleared",
            Self::Forked => "forked",
            Self::Rewound => "rewound",
        }
    }
}

/// The session that another came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Parent {
    /// Its id.
    pub session: String,
    /// What happened.
    pub link: Link,
    /// How many of its turns the new session inherits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub turns: u32,
}

/// The file in which an agent keeps a conversation, as it was when a prompt was sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transcript {
    /// Where it is.
    pub path: String,
    /// How many bytes it had.
    pub length: u64,
}

/// Where a fork came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub workspace: String,
    /// The name of that workspace's store, which outlasts a rename.
    pub store: String,
    pub checkpoint: Id,
    /// Files that the origin captured although git's rules ignore them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pins: Vec<RelPath>,
}
