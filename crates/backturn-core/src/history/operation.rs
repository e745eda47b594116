//! The record of a change that backturn made, such as an undo or a restore. These types are part
//! of the store format.

use std::collections::HashSet;

use gix_object::Kind;
use serde::{Deserialize, Serialize};

use super::{OutsideChange, record::is_default};
use crate::{
    base::{error::Result, id::Id, path::RelPath},
    store::{Batch, Objects},
};

/// A plan that was carried out. It is recorded with the checkpoint just after it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Operation {
    /// The safety checkpoint, whose id also names the operation.
    pub safety: Id,
    pub summary: String,
    /// A blob of the paths that it changed, each ended by a NUL.
    pub paths: Id,
    pub effect: Effect,
    #[serde(default, skip_serializing_if = "is_default")]
    pub switch: Option<Switch>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exceptions: Exceptions,
    /// What it changed outside the workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outside: Vec<OutsideChange>,
    /// If it went back in git too: the turns and steps whose changes to git it took back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub git: Option<Vec<Span>>,
}

impl Operation {
    pub(crate) fn store_paths<'a>(
        paths: impl Iterator<Item = &'a RelPath>,
        batch: &Batch<'_>,
    ) -> Result<Id> {
        let bytes: Vec<u8> = paths.flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
        batch.add(Kind::Blob, &bytes)
    }

    pub(crate) fn read_paths(blob: Id, objects: &Objects) -> Result<HashSet<RelPath>> {
        let bytes = objects.read(blob)?;
        Ok(bytes
            .split(|&byte| byte == 0)
            .filter(|path| !path.is_empty())
            .map(RelPath::from_bytes)
            .collect())
    }
}

/// The paths that an operation was about, and left as they were. A folder stands for all in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exceptions {
    /// Those that were unticked or in use. The next undo offers them again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub postponed: Vec<RelPath>,
    /// Those that cannot go back, or where a conflict was settled for what was there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub declined: Vec<RelPath>,
    /// Of some postponed files, a few hunks did go back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_partial_files: bool,
}

impl Exceptions {
    pub(crate) fn is_empty(&self) -> bool {
        self.postponed.is_empty() && self.declined.is_empty()
    }

    pub(crate) fn contains(&self, path: &RelPath) -> bool {
        self.postponed.iter().chain(&self.declined).any(|other| path.is_within(other))
    }
}

/// The move to another conversation that a rewind makes, or that its redo does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Switch {
    pub from: String,
    pub to: String,
}

/// What an operation means for later undos and redos.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    Restore {
        to: Id,
        #[serde(default, skip_serializing_if = "is_default")]
        only: Vec<RelPath>,
    },
    /// An undo or a revert.
    TakeBack {
        spans: Vec<Span>,
        #[serde(default, skip_serializing_if = "is_default")]
        only: Vec<RelPath>,
        #[serde(default, skip_serializing_if = "is_default")]
        unclear: bool,
        /// Operations that adopted a fork, and go back too.
        #[serde(default, skip_serializing_if = "is_default")]
        adoptions: Vec<Id>,
    },
    /// What was deleted at or below `path` came back from the checkpoint `from`.
    Recover {
        from: Id,
        path: RelPath,
    },
    Redo {
        of: Id,
    },
    Adopt {
        /// The fork's checkpoint that was merged, from which its next adoption goes on.
        #[serde(default, skip_serializing_if = "is_default")]
        tip: Option<Id>,
        /// Whose changes they were in the fork, if they were one author's.
        #[serde(default, skip_serializing_if = "is_default")]
        work: Option<AdoptedWork>,
    },
    /// A rewind of the conversation alone.
    #[serde(rename = "talk")]
    ConversationOnly {},
    /// A move of `bisect --in-place`, the last of which puts everything back.
    #[serde(rename = "probe")]
    BisectMove {},
}

/// Who made the changes that an adoption brought.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AdoptedWork {
    User,
    /// `span` is the last of the fork's turns that made them, and `title` says what they were for.
    Agent {
        span: Span,
        title: String,
    },
}

/// A turn, or one of its steps.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub session: String,
    pub turn: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<u32>,
}
