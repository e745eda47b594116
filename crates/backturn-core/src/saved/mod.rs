//! Saving what no checkpoint holds by hard links, just before a command that may delete it.
//!
//! [`guess`] decides from the command line what is at risk, [`list`] finds those files, and
//! [`link`] gives each a second name in the store. When the step ends, [`settle`] drops the links
//! to the files that have survived. What remains is a [`SavedSet`]: what that step deleted.

mod guess;
mod link;
mod list;
mod manifest;
mod sets;
mod settle;

pub(crate) use guess::Risk;
pub use guess::looks_like_deletion;
pub(crate) use link::{Unprotected, last_change, link};
pub(crate) use list::Request;
pub(crate) use manifest::{Content, Deleter, Entry, FileVersion, Manifest, SetFolder};
pub use sets::SavedPath;
pub(crate) use sets::{Coverage, SavedSet, SavedSets, summarize};
pub(crate) use settle::{edit_watch_lists, settle, watched_sets};
