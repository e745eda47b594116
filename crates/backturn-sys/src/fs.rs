//! Calls on files by path or by handle. For a workspace's own files, see [`crate::dir`].

use std::{
    fs::{self, File},
    io,
    path::Path,
    time::SystemTime,
};

pub use memmap2::Mmap;

pub use crate::system::fs::*;

/// The extension of a file that [`replace`] or [`remove_file`] has moved out of the way, and could
/// not yet delete. That happens only on Windows.
pub const SET_ASIDE: &str = "removed";

/// Turns "no such file" into `None`.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(cause),
    }
}

/// Sets a file's time to now, and makes the file if need be.
pub fn touch(path: &Path) -> io::Result<()> {
    private_file().open(path)?.set_modified(SystemTime::now())
}

/// Sets a file's permission bits, as far as its file system allows.
pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    unless_refused(permissions_of(file, mode).and_then(|wanted| file.set_permissions(wanted)))
}

/// Like [`set_mode`], for the file or folder that `path` leads to.
pub fn set_mode_at(path: &Path, mode: u32) -> io::Result<()> {
    unless_refused(permissions_at(path, mode).and_then(|wanted| fs::set_permissions(path, wanted)))
}

fn unless_refused(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|cause| if crate::errno::is_refused(&cause) { Ok(()) } else { Err(cause) })
}

/// Removes a file, or a folder with all in it, even what is read-only.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match if_found(fs::symlink_metadata(path))? {
        Some(found) if found.is_dir() => {
            set_mode_at(path, 0o700)?;
            for entry in fs::read_dir(path)? {
                remove_all(&entry?.path())?;
            }
            fs::remove_dir(path)
        }
        Some(_) => remove_file(path),
        None => Ok(()),
    }
}

/// What a system knows of a file beyond the portable methods of [`fs::Metadata`].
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
