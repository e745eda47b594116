//! What a checkpoint holds at a path, as plain values.

use serde::{Deserialize, Serialize};

use super::id::Id;

/// One name in a folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Entry<Name = Vec<u8>> {
    pub name: Name,
    pub node: Node,
    /// Captured although git ignores it, so it may be a secret.
    pub ignored: bool,
    /// It is ignored data, which goes back by rules of its own. It may be left out all the same.
    pub data: bool,
}

/// A folder and everything below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub tree: Id,
    pub notes: Id,
}

/// What is at a path. Modes are permission bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Node {
    File {
        id: Id,
        mode: u32,
    },
    Link {
        id: Id,
    },
    Dir {
        snapshot: Snapshot,
        mode: u32,
    },
    /// Something is there, or may be, but it was not captured.
    LeftOut(Reason),
}

/// Why a checkpoint does not hold a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reason {
    /// Larger than the size limit.
    TooLarge,
    /// The system refused to read it.
    Unreadable,
    /// It went away, or kept changing, during the scan.
    Vanished,
    /// A pipe, socket or device.
    Special,
    /// A name that some file systems take for `.git`.
    ReservedName,
    /// Nested too deeply.
    TooDeep,
    /// A rule in `.backturnignore`.
    Excluded,
    /// One of git's ignore rules.
    Ignored,
    /// A dependency or cache folder, outside git.
    Dependency,
    /// Another git worktree.
    Worktree,
    /// Outside a sparse checkout.
    Sparse,
    /// backturn's own data.
    Store,
    /// A `.git`, `.jj` or `.hg`.
    Repository,
    /// Removed by `forget`.
    Forgotten,
    /// Captured, and then lost to damage in the store.
    Lost,
    /// Outside the workspace.
    Outside,
    /// Ignored data that does not fit in the budget for it.
    OverBudget,
}

impl Reason {
    /// In order of declaration. The names are part of the store format.
    const TABLE: [(Self, &str, &str); 17] = [
        (Self::TooLarge, "too-large", "over the size limit"),
        (Self::Unreadable, "unreadable", "unreadable"),
        (Self::Vanished, "vanished", "vanished during the scan"),
        (Self::Special, "special", "a pipe, socket or device"),
        (Self::ReservedName, "reserved-name", "a name that can mean .git"),
        (Self::TooDeep, "too-deep", "nested too deeply"),
        (Self::Excluded, "excluded", "excluded by .backturnignore"),
        (Self::Ignored, "ignored", "ignored by git's rules"),
        (Self::Dependency, "dependency", "a dependency or cache folder"),
        (Self::Worktree, "worktree", "another git worktree"),
        (Self::Sparse, "sparse", "outside the sparse checkout"),
        (Self::Store, "store", "backturn's own data"),
        (Self::Repository, "repository", "version-control data"),
        (Self::Forgotten, "forgotten", "removed by `backturn forget`"),
        (Self::Lost, "lost", "lost to damage in the store"),
        (Self::Outside, "outside", "outside the workspace"),
        (Self::OverBudget, "over-budget", "over the budget for ignored data"),
    ];

    /// A stable name, as used in JSON output.
    pub fn as_str(self) -> &'static str {
        Self::TABLE[self as usize].1
    }

    /// A few words for people.
    pub fn describe(self) -> &'static str {
        Self::TABLE[self as usize].2
    }

    /// Whether a user would expect the path to be captured, and so should be told.
    pub fn is_surprising(self) -> bool {
        self <= Self::TooDeep || self == Self::Lost
    }

    /// Whether a path that was left out for this reason may hold something that only it has.
    pub(crate) fn may_hide_data(self) -> bool {
        !matches!(
            self,
            Self::Vanished | Self::Special | Self::Dependency | Self::Sparse | Self::Store
        )
    }

    pub(crate) fn from_name(name: &[u8]) -> Option<Self> {
        Self::TABLE.iter().find(|row| row.1.as_bytes() == name).map(|row| row.0)
    }

    /// The inverse of `as u8`.
    pub(crate) fn from_number(number: u8) -> Option<Self> {
        Self::TABLE.get(usize::from(number)).map(|row| row.0)
    }
}

impl Node {
    /// The content of a file or a link.
    pub(crate) fn blob(&self) -> Option<Id> {
        match *self {
            Self::File { id, .. } | Self::Link { id } => Some(id),
            Self::Dir { .. } | Self::LeftOut(_) => None,
        }
    }

    pub(crate) fn mode(&self) -> Option<u32> {
        match *self {
            Self::File { mode, .. } | Self::Dir { mode, .. } => Some(mode),
            Self::Link { .. } | Self::LeftOut(_) => None,
        }
    }

    pub(crate) fn folder(&self) -> Option<Snapshot> {
        match *self {
            Self::Dir { snapshot, .. } => Some(snapshot),
            _ => None,
        }
    }

    pub(crate) fn left_out(&self) -> Option<Reason> {
        match *self {
            Self::LeftOut(reason) => Some(reason),
            _ => None,
        }
    }

    /// Whether it is a captured file, or a folder with one below it.
    pub(crate) fn holds_a_file(&self) -> bool {
        self.blob().is_some() || self.folder().is_some_and(|folder| folder.tree != Id::EMPTY_TREE)
    }

    /// The node without what is below it, so that two folders are equal if their modes are.
    pub(crate) fn shallow(self) -> Self {
        match self {
            Self::Dir { mode, .. } => Self::Dir { snapshot: Snapshot::EMPTY, mode },
            other => other,
        }
    }
}

impl Snapshot {
    pub(crate) const EMPTY: Self = Self { tree: Id::EMPTY_TREE, notes: Id::EMPTY_TREE };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_of_reasons_is_in_order_and_agrees_with_json() {
        for (number, (reason, name, _)) in Reason::TABLE.into_iter().enumerate() {
            assert_eq!(reason as usize, number);
            assert_eq!(serde_json::to_value(reason).unwrap(), name);
        }
    }
}
