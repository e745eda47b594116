//! A name for a folder that survives a rename but not a copy. The names are kept in stores.

pub use crate::system::identity::{of, was_copied_up};

/// An identity that no other folder can have, since no inode is made twice at one time.
pub(crate) fn unique(inode: u64, born: u128) -> String {
    format!("{inode}-born-{born}")
}

/// An identity that may pass to another folder, after a deletion or at the next mount.
pub(crate) fn reusable(inode: u64, device: u64) -> String {
    format!("{inode}-on-{device}")
}

/// Whether no other folder can ever have had this identity.
pub fn is_unique(identity: &str) -> bool {
    identity.contains("-born-")
}

/// The inode number in an identity that is not unique.
pub fn inode_of_reusable(identity: &str) -> Option<&str> {
    Some(identity.split_once("-on-")?.0)
}
