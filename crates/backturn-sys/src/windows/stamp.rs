//! Stamps from a file's handle.

use std::{fs::File, io, path::Path};

use super::handle;
use crate::stamp::{FILE, FOLDER, LINK, SECOND, Stamp};

impl Stamp {
    pub fn of(file: &File) -> io::Result<Self> {
        let (metadata, times) = (file.metadata()?, handle::times(file)?);
        // The read-only attribute is all that there is of a mode. On a folder it means nothing.
        let mode = if metadata.is_symlink() {
            LINK | 0o777
        } else if metadata.is_dir() {
            FOLDER | 0o755
        } else if metadata.permissions().readonly() {
            FILE | 0o444
        } else {
            FILE | 0o644
        };
        let mtime = since_1970(times.LastWriteTime);
        // FAT has no time of change. A whole second tells the scan how coarse its clock is.
        let ctime = match times.ChangeTime {
            0 => mtime - mtime % SECOND,
            changed => since_1970(changed),
        };
        Ok(Self { mode, size: metadata.len(), inode: handle::numbers(file)?.index, mtime, ctime })
    }

    /// Follows symlinks.
    pub fn at(path: &Path) -> Option<Self> {
        Self::of(&handle::inspect(path).ok()?).ok()
    }

    /// Like [`Self::at`], but for a symlink it is the link's own stamp.
    pub fn of_entry(path: &Path) -> Option<Self> {
        Self::of(&handle::inspect_entry(path).ok()?).ok()
    }
}

/// Windows counts in steps of 100 nanoseconds from 1601.
fn since_1970(time: i64) -> i64 {
    const AT_1970: i64 = 116_444_736_000_000_000;
    time.saturating_sub(AT_1970).saturating_mul(100)
}
