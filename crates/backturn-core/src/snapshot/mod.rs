//! The state of a workspace at one moment, as two git trees.
//!
//! The first holds the files, exactly as git would store them. The second, the notes, holds what
//! a git tree cannot: other modes, empty folders, and what was left out and why.

mod compare;
mod edit;
mod inventory;
mod listing;
mod lookup;
mod reachable;

pub use crate::base::entry::Reason;
pub(crate) use crate::base::entry::{Entry, Node, Snapshot};
use crate::base::path::RelPath;

pub(crate) use compare::{Difference, compare};
pub(crate) use edit::Losses;
pub(crate) use inventory::{Inventory, Listed, Move};
pub(crate) use listing::{read_tree, write_folder, write_tree};
pub(crate) use lookup::Lookup;

/// A path that a checkpoint does not hold, or that a plan leaves alone for that reason.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct LeftOut {
    /// Why.
    pub reason: Reason,
    /// Where. A folder stands for everything in it.
    pub path: RelPath,
}
