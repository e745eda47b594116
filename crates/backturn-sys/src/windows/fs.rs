//! The calls of [`crate::fs`] on Windows.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::windows::fs::{FileExt, FileTypeExt, symlink_dir, symlink_file},
    path::{Path, PathBuf},
    ptr,
    time::{Duration, SystemTime},
};

use windows_sys::Win32::{
    Foundation::{ERROR_NOT_SUPPORTED, GENERIC_WRITE},
    Storage::FileSystem::{FILE_WRITE_ATTRIBUTES, GetDiskFreeSpaceExW},
};

use super::{errno, handle};
use crate::{fs::Details, stamp::Stamp};

/// Whether this system has permission bits at all.
pub const HAS_MODES: bool = false;

/// Creates `path` and its missing parents. They inherit their access rights, which below the
/// user's profile admit that user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Options that read and write a file, and create it with the access rights of its folder.
pub fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options
}

/// Waits until a file is on disk. It must be open for writing.
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Waits until a file, or a folder's list of names, is on disk.
pub fn sync_path(path: &Path) -> io::Result<()> {
    match handle::open(path, GENERIC_WRITE).and_then(|file| file.sync_all()) {
        // Only a handle that can write can flush. A read-only file, such as a pack of git's, has
        // none, and not every file system has one for a folder.
        Err(_) if path.metadata().is_ok_and(|it| it.is_dir() || it.permissions().readonly()) => {
            Ok(())
        }
        synced => synced,
    }
}

pub(crate) fn permissions_of(file: &File, mode: u32) -> io::Result<Permissions> {
    Ok(with_mode(&file.metadata()?, mode))
}

pub(crate) fn permissions_at(path: &Path, mode: u32) -> io::Result<Permissions> {
    Ok(with_mode(&path.metadata()?, mode))
}

fn with_mode(metadata: &fs::Metadata, mode: u32) -> Permissions {
    let mut permissions = metadata.permissions();
    permissions.set_readonly(!metadata.is_dir() && mode & 0o200 == 0);
    permissions
}

/// Repeats `call` for about a second while a file is held open. Virus scanners and indexers open
/// each file that was just written, and soon let go.
pub(super) fn patiently<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for milliseconds in [1, 4, 15, 60, 240, 700] {
        match call() {
            Err(cause) if errno::may_be_held_open(&cause) => {
                std::thread::sleep(Duration::from_millis(milliseconds));
            }
            outcome => return outcome,
        }
    }
    call()
}

/// Moves a file of a store over another, which a reader may have open or mapped.
pub fn replace(from: &Path, to: &Path) -> io::Result<()> {
    // Such a file cannot always be replaced, but it can always be renamed.
    match fs::rename(from, to) {
        Err(cause) if errno::may_be_held_open(&cause) && to.is_file() => {
            let aside = set_aside(to)?;
            patiently(|| fs::rename(from, to)).inspect_err(|_| drop(fs::rename(&aside, to)))?;
            let _ = fs::remove_file(aside); // The store's next writer tries again.
            Ok(())
        }
        Err(cause) if errno::may_be_held_open(&cause) => patiently(|| fs::rename(from, to)),
        moved => moved,
    }
}

/// Removes a file or a symlink, which a reader may have open or mapped.
pub fn remove_file(path: &Path) -> io::Result<()> {
    if path.extension().is_some_and(|extension| extension == crate::fs::SET_ASIDE) {
        return delete(path);
    }
    // A deleted file may keep its name until its last reader has closed it.
    let _ = delete(&set_aside(path)?); // The store's next writer tries again.
    Ok(())
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let aside = path.with_added_extension(format!("{now:x}.{}", crate::fs::SET_ASIDE));
    patiently(|| fs::rename(path, &aside)).map(|()| aside)
}

/// Deletes a file or any kind of link, even a read-only one.
pub(super) fn delete(path: &Path) -> io::Result<()> {
    let found = path.symlink_metadata()?;
    if found.file_type().is_symlink_dir() {
        return fs::remove_dir(path);
    }
    fs::remove_file(path).or_else(|cause| {
        // NTFS deletes it as it is, and so leaves the attribute to the file's other names.
        if found.is_file() && found.permissions().readonly() {
            fs::set_permissions(path, with_mode(&found, 0o600))?;
            return fs::remove_file(path);
        }
        Err(cause)
    })
}

/// Sets the time of a file's last change.
pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    handle::open(path, FILE_WRITE_ATTRIBUTES)?.set_modified(time)
}

/// The bytes that a user may still write to the file system of the folder `path`.
#[allow(unsafe_code)]
pub fn free_space(path: &Path) -> io::Result<u64> {
    let (path, mut free) = (handle::wide(path), 0);
    // SAFETY: `path` ends in a nul, and the call writes only to `free`.
    handle::check(unsafe {
        GetDiskFreeSpaceExW(path.as_ptr(), &mut free, ptr::null_mut(), ptr::null_mut())
    })?;
    Ok(free)
}

/// Creates a small file that holds the path `target`. Few users may make symlinks.
pub fn write_pointer(path: &Path, target: &Path) -> io::Result<()> {
    let mut file = private_file().create_new(true).open(path)?;
    file.write_all(&crate::path::to_bytes(target)).and_then(|()| sync(&file))
}

/// The path that [`write_pointer`] has put at `path`.
pub fn read_pointer(path: &Path) -> io::Result<PathBuf> {
    Ok(crate::path::from_bytes(&fs::read(path)?).to_owned())
}

/// Creates a symlink at `link` that leads to `target`.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    let link = link.as_ref();
    // The system follows a link only if its target has backslashes.
    let target: PathBuf = target.as_ref().components().collect();
    if link.parent().is_some_and(|folder| folder.join(&target).is_dir()) {
        symlink_dir(target, link)?;
    } else {
        symlink_file(target, link)?;
    }
    // Wine reports success, and makes nothing.
    if link.is_symlink() { Ok(()) } else { Err(errno::error(ERROR_NOT_SUPPORTED)) }
}

impl Details {
    pub fn of(file: &File) -> io::Result<Self> {
        let (numbers, stamp) = (handle::numbers(file)?, Stamp::of(file)?);
        Ok(Self {
            device: numbers.volume,
            inode: numbers.index,
            links: numbers.links,
            disk_size: stamp.size,
            owner: super::process::user_id(),
            mode: stamp.permissions(),
        })
    }

    /// Follows symlinks.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::of(&handle::inspect(path)?)
    }

    /// Like [`Self::at`], but for a symlink they are the link's own.
    pub fn of_entry(path: &Path) -> io::Result<Self> {
        Self::of(&handle::inspect_entry(path)?)
    }
}

/// An entry's file id, or 0 if it is gone.
pub fn inode_of(entry: &fs::DirEntry) -> u64 {
    Stamp::of_entry(&entry.path()).map_or(0, |stamp| stamp.inode)
}

/// Reads at `offset`, so that threads can share the file. This moves the file's position.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

/// Writes all of `bytes` at `offset`. This moves the file's position.
pub fn write_all_at(file: &File, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        let written = file.seek_write(bytes, offset)?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        (bytes, offset) = (&bytes[written..], offset + written as u64);
    }
    Ok(())
}

/// Windows has no documented name for the time since it started.
pub fn boot_id() -> Option<Vec<u8>> {
    None
}
