//! What `stat` says about a file, and when that can stand in for its content.

use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) const SECOND: i64 = 1_000_000_000;

// The bits of a mode that give the type, as Unix and git have them.
const TYPE: u32 = 0o170_000;
pub(crate) const FILE: u32 = 0o100_000;
pub(crate) const LINK: u32 = 0o120_000;
pub(crate) const FOLDER: u32 = 0o040_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    File,
    Link,
    Dir,
    /// A pipe, socket or device.
    Special,
}

/// Any write changes a file's stamp, since a program cannot set `ctime`. Times are nanoseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    /// The type and the permission bits.
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub mtime: i64,
    pub ctime: i64,
}

impl Stamp {
    pub fn kind(&self) -> FileKind {
        match self.mode & TYPE {
            FILE => FileKind::File,
            LINK => FileKind::Link,
            FOLDER => FileKind::Dir,
            _ => FileKind::Special,
        }
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }
}

/// The moment before a scan began.
#[derive(Debug, Clone, Copy)]
pub struct Clock(i64);

impl Clock {
    pub fn now() -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH);
        Self(since.map_or(0, |since| since.as_nanos() as i64))
    }

    /// Whether a later write is sure to change `stamp`. One in the same tick of the file system's
    /// clock would not, so a file changed just before the scan is read again by the next.
    pub fn trusts(self, stamp: &Stamp) -> bool {
        // Kernel ticks are at most 16 ms. Whole seconds suggest FAT or HFS+, with up to 2 s.
        let is_coarse = stamp.ctime % SECOND == 0;
        // The drivers of such disks do not all change a folder's times when a name in it changes.
        if is_coarse && stamp.kind() == FileKind::Dir {
            return false;
        }
        let tick = if is_coarse { 2 * SECOND } else { 0 } + SECOND / 50;
        let settled = self.0 - tick;
        // FAT has no true ctime. An mtime far ahead was set on purpose, and says nothing.
        stamp.ctime < settled && !(settled..self.0 + 60 * SECOND).contains(&stamp.mtime)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_from_the_current_tick_is_not_trusted() {
        let now = 1000 * SECOND + 500;
        let trusts = |ctime, mtime| Clock(now).trusts(&Stamp { ctime, mtime, ..Stamp::default() });
        assert!(trusts(now - SECOND, now - SECOND));
        assert!(!trusts(now - 1_000_000, 0), "an old mtime put back does not hide a new ctime");
        assert!(!trusts(999 * SECOND, 999 * SECOND), "whole seconds mean a coarse clock");
        assert!(trusts(now - SECOND, now + 9000 * SECOND), "a file dated in the future");
    }
}
