//! A name for a folder that survives a rename but not a copy. The names are kept in stores.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path, time::UNIX_EPOCH};

/// The identity of the folder at `path`.
///
/// Inode numbers are reused, so the time of birth goes with the number. Where there is no such
/// time, the device does, though that may change at the next mount.
pub fn of(path: &Path) -> io::Result<String> {
    let metadata = fs::metadata(path)?;
    let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(match born.filter(|born| born.subsec_nanos() != 0) {
        Some(born) => format!("{}-born-{}", metadata.ino(), born.as_nanos()),
        None => format!("{}-on-{}", metadata.ino(), metadata.dev()),
    })
}

/// Whether no other folder can ever have had this identity.
pub fn is_unique(identity: &str) -> bool {
    identity.contains("-born-")
}

/// The inode number in an identity that is not unique.
pub fn inode_of_reusable(identity: &str) -> Option<&str> {
    Some(identity.split_once("-on-")?.0)
}
