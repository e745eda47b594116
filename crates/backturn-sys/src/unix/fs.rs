//! Calls on files by path or by handle. For a workspace's own files, see [`crate::dir`].

use std::{
    fs::{self, File, Metadata, Permissions},
    io,
    os::fd::{AsFd, BorrowedFd},
    os::unix::fs::{
        DirBuilderExt, DirEntryExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt,
    },
    path::Path,
    sync::OnceLock,
    time::SystemTime,
};

pub use memmap2::Mmap;

/// Turns "no such file" into `None`.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cause),
    }
}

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

/// Sets a file's time to now, and makes the file if need be.
pub fn touch(path: &Path) -> io::Result<()> {
    private_file().open(path)?.set_modified(SystemTime::now())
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

/// The permissions that these Unix permission bits stand for.
pub fn permissions(mode: u32) -> Permissions {
    Permissions::from_mode(mode)
}

/// Creates a symlink at `link` that leads to `target`.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Removes a file, or a folder with all in it, even what is read-only.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match if_found(fs::symlink_metadata(path))? {
        Some(found) if found.is_dir() => {
            fs::set_permissions(path, permissions(0o700))?;
            for entry in fs::read_dir(path)? {
                remove_all(&entry?.path())?;
            }
            fs::remove_dir(path)
        }
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    }
}

/// What a system knows of a file beyond [`Metadata`]'s portable methods.
#[derive(Debug, Clone, Copy)]
pub struct Details {
    /// The file system that it is on.
    pub device: u64,
    pub inode: u64,
    /// How many names it has.
    pub links: u64,
    /// The bytes that it takes on disk.
    pub disk_size: u64,
    /// The id of its user.
    pub owner: u32,
    /// Its permission bits.
    pub mode: u32,
}

impl Details {
    pub fn of(metadata: &Metadata) -> Self {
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

/// A reader that calls [`read_at`].
pub struct ReadAt<'a> {
    file: &'a File,
    offset: u64,
}

impl<'a> ReadAt<'a> {
    pub fn new(file: &'a File, offset: u64) -> Self {
        Self { file, offset }
    }
}

impl io::Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = read_at(self.file, buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// Maps a file that is only ever appended to, or replaced by a rename.
#[allow(unsafe_code)]
pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: a mapping is only unsound if the mapped bytes change or are cut off. The engine maps
    // packs, which are immutable, and the stat cache, which it never rewrites in place.
    unsafe { Mmap::map(file) }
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
