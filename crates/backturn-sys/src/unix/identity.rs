//! Identities from inode numbers and times of birth.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path, time::UNIX_EPOCH};

use crate::identity::{reusable, unique};

/// The identity of the folder at `path`.
///
/// Inode numbers are reused, so the time of birth goes with the number. Where there is no such
/// time, the device does, though that may change at the next mount.
pub fn of(path: &Path) -> io::Result<String> {
    let metadata = fs::metadata(path)?;
    // On macOS a folder's birth moves when an earlier time is set on it. APFS never reuses an inode
    // number, so the birth of the volume serves instead.
    #[cfg(target_os = "macos")]
    let born =
        super::macos::apfs_volume_of(path).and_then(|volume| birth(&volume.metadata().ok()?));
    #[cfg(not(target_os = "macos"))]
    let born = birth(&metadata);
    Ok(match born {
        Some(born) => unique(metadata.ino(), born),
        None => reusable(metadata.ino(), metadata.dev()),
    })
}

/// In nanoseconds since 1970. A whole second is too coarse to tell two folders apart.
fn birth(metadata: &fs::Metadata) -> Option<u128> {
    let born = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?;
    (born.subsec_nanos() != 0).then_some(born.as_nanos())
}

/// Whether the folder at `path` had the identity `earlier` in a lower layer of an overlay, as in a
/// container's image. The first write in it gives it a twin in the upper layer, and a new birth.
#[cfg(target_os = "linux")]
pub fn was_copied_up(path: &Path, earlier: &str) -> bool {
    const OVERLAYFS: u32 = 0x794c_7630;
    let is_overlay = rustix::fs::statfs(path).is_ok_and(|found| found.f_type as u32 == OVERLAYFS);
    // Only a folder that merges layers has one link. One that was deleted and made again has more.
    is_overlay
        && fs::metadata(path).is_ok_and(|folder| {
            folder.nlink() == 1 && earlier.split('-').next() == Some(&folder.ino().to_string())
        })
}

#[cfg(not(target_os = "linux"))]
pub fn was_copied_up(_: &Path, _: &str) -> bool {
    false
}
