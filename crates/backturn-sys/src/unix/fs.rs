//! The calls of [`crate::fs`] on Unix.

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{self, Write},
    os::fd::{AsFd, BorrowedFd},
    os::unix::fs::{
        DirBuilderExt, DirEntryExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt,
    },
    path::{Path, PathBuf},
    sync::OnceLock,
};

use crate::{errno::is_refused, fs::Details};

/// Whether this system has permission bits at all. A single disk may still lack them.
pub const HAS_MODES: bool = true;

/// Creates `path` and its missing parents, for their owner alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that read and write a file, creating it for its owner alone.
pub fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).mode(0o600);
    options
}

/// Waits until a file is on disk. On macOS, [`File::sync_all`] fails on a network share.
pub fn sync(file: &File) -> io::Result<()> {
    Ok(sync_descriptor(file.as_fd())?)
}

/// Waits until a file, or a folder's list of names, is on disk.
pub fn sync_path(path: &Path) -> io::Result<()> {
    sync(&File::open(path)?)
}

pub(super) fn sync_descriptor(file: BorrowedFd<'_>) -> rustix::io::Result<()> {
    // On macOS, `fsync` leaves the data in the drive's cache. It is still all that some file
    // systems offer.
    #[cfg(target_os = "macos")]
    match rustix::fs::fcntl_fullfsync(file) {
        Err(rustix::io::Errno::NOTSUP | rustix::io::Errno::NOTTY | rustix::io::Errno::INVAL) => {}
        flushed => return flushed,
    }
    rustix::io::retry_on_intr(|| rustix::fs::fsync(file))
}

pub(crate) fn permissions_of(_: &File, mode: u32) -> io::Result<Permissions> {
    Ok(Permissions::from_mode(mode))
}

pub(crate) fn permissions_at(_: &Path, mode: u32) -> io::Result<Permissions> {
    Ok(Permissions::from_mode(mode))
}

/// Moves a file of a store over another, which a reader may have open or mapped.
pub fn replace(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// Removes a file or a symlink, which a reader may have open or mapped.
pub fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Sets the time of a file's last change.
pub fn set_modified(path: &Path, time: std::time::SystemTime) -> io::Result<()> {
    File::open(path)?.set_modified(time)
}

/// The bytes that a user may still write to the file system of `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let found = rustix::fs::statvfs(path)?;
    Ok(found.f_bavail.saturating_mul(found.f_frsize))
}

/// Creates a small file that holds the path `target`, as a symlink if the disk has those.
pub fn write_pointer(path: &Path, target: &Path) -> io::Result<()> {
    match symlink(target, path) {
        Err(cause) if is_refused(&cause) => {
            let mut file = private_file().create_new(true).open(path)?;
            file.write_all(&crate::path::to_bytes(target)).and_then(|()| sync(&file))
        }
        linked => linked,
    }
}

/// The path that [`write_pointer`] has put at `path`.
pub fn read_pointer(path: &Path) -> io::Result<PathBuf> {
    match fs::read_link(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
            Ok(crate::path::from_bytes(&fs::read(path)?).to_owned())
        }
        target => target,
    }
}

/// Creates a symlink at `link` that leads to `target`.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

impl Details {
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self::from_metadata(&file.metadata()?))
    }

    /// Follows symlinks.
    pub fn at(path: &Path) -> io::Result<Self> {
        Ok(Self::from_metadata(&path.metadata()?))
    }

    /// Like [`Self::at`], but for a symlink they are the link's own.
    pub fn of_entry(path: &Path) -> io::Result<Self> {
        Ok(Self::from_metadata(&path.symlink_metadata()?))
    }

    fn from_metadata(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            links: metadata.nlink(),
            disk_size: metadata.blocks() * 512,
            owner: metadata.uid(),
            mode: metadata.mode() & 0o7777,
        }
    }
}

/// An entry's inode number, which a listing gives without a further call.
pub fn inode_of(entry: &fs::DirEntry) -> u64 {
    entry.ino()
}

/// Reads at `offset` without moving the file's position, so that threads can share the file.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

/// Writes all of `bytes` at `offset`, without moving the file's position.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// A name for the time since the machine last started, where the system has one. Writes that were
/// not synced can only be torn if this has changed.
pub fn boot_id() -> Option<Vec<u8>> {
    static ID: OnceLock<Option<Vec<u8>>> = OnceLock::new();
    #[cfg(not(target_os = "macos"))]
    let read = || fs::read("/proc/sys/kernel/random/boot_id").ok();
    #[cfg(target_os = "macos")]
    let read = super::macos::boot_id;
    ID.get_or_init(read).clone()
}
