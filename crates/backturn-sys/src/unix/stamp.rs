//! What `stat` says about a file, and when that can stand in for its content.

use std::{
    os::fd::AsFd,
    time::{SystemTime, UNIX_EPOCH},
};

use rustix::fs::{FileType, Stat};

const SECOND: i64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    File,
    Link,
    Dir,
    /// A pipe, socket or device.
    Special,
}

impl From<FileType> for FileKind {
    fn from(file_type: FileType) -> Self {
        match file_type {
            FileType::RegularFile => Self::File,
            FileType::Symlink => Self::Link,
            FileType::Directory => Self::Dir,
            _ => Self::Special,
        }
    }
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
    pub fn of(file: impl AsFd) -> std::io::Result<Self> {
        Ok(rustix::fs::fstat(file)?.into())
    }

    /// Follows symlinks.
    pub fn at(path: &std::path::Path) -> Option<Self> {
        rustix::fs::stat(path).ok().map(Self::from)
    }

    /// Like [`Self::at`], but for a symlink it is the link's own stamp.
    pub fn of_entry(path: &std::path::Path) -> Option<Self> {
        rustix::fs::lstat(path).ok().map(Self::from)
    }

    pub fn kind(&self) -> FileKind {
        FileType::from_raw_mode(self.mode as _).into()
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }
}

impl From<Stat> for Stamp {
    // The fields' widths differ between platforms.
    #[allow(clippy::unnecessary_cast)]
    #[inline]
    fn from(stat: Stat) -> Self {
        let time = |seconds: i64, nanos: i64| seconds.wrapping_mul(SECOND).wrapping_add(nanos);
        Self {
            mode: stat.st_mode as u32,
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            mtime: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            ctime: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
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
        // Kernel ticks are at most 10 ms. Whole seconds suggest FAT or HFS+, with up to 2 s.
        let tick = if stamp.ctime % SECOND == 0 { 2 * SECOND } else { 0 } + SECOND / 50;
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
