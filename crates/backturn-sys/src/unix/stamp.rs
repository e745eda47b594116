//! Stamps from `stat`.

use std::os::fd::AsFd;

use rustix::fs::{FileType, Stat};

use crate::stamp::{FileKind, SECOND, Stamp};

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
