//! Folders. Every call names one entry of one folder, and none follows a symlink or a junction.
//!
//! A folder is kept as its path, since an open handle would stop the agent from deleting it or
//! renaming those above it. The path begins with `\\?\`, so it may be long, and names such as `nul`
//! and `a.` mean themselves.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use windows_sys::Win32::{
    Foundation::{ERROR_DIRECTORY, ERROR_INVALID_NAME},
    Storage::FileSystem::{FILE_ADD_FILE, MOVEFILE_WRITE_THROUGH, MoveFileExW},
};

use super::{errno, fs::patiently, handle};
use crate::{
    fs::{Details, if_found},
    path::{from_bytes, is_possible_name, to_bytes},
    stamp::{FileKind, Stamp},
};

/// Whether [`Dir::sync_file_system`] also waits for the content of files. Only an administrator
/// may flush a whole volume.
pub const CAN_SYNC_ALL_FILES: bool = false;

/// Whether [`Dir::rename_over`] also replaces a file that is open or read-only.
pub const CAN_REPLACE_ANY_FILE: bool = false;

/// A folder's entry, by its name.
pub type NamedEntry = (Vec<u8>, FileKind);

#[derive(Debug)]
pub struct Dir(PathBuf);

impl Dir {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        if path.metadata()?.is_dir() { Ok(Self(path)) } else { Err(errno::error(ERROR_DIRECTORY)) }
    }

    fn path_of(&self, name: &[u8]) -> io::Result<PathBuf> {
        if !is_possible_name(name) {
            return Err(errno::error(ERROR_INVALID_NAME));
        }
        Ok(self.0.join(from_bytes(name)))
    }

    pub fn child(&self, name: &[u8]) -> io::Result<Self> {
        match self.stat(name)?.kind() {
            FileKind::Dir => self.path_of(name).map(Self),
            _ => Err(errno::error(ERROR_DIRECTORY)),
        }
    }

    /// Opens the folder at a relative path, one name at a time. An empty path is this folder.
    pub fn descend(&self, path: &impl AsRef<Path>) -> io::Result<Self> {
        let bytes = path.as_ref().as_os_str().as_encoded_bytes();
        let mut names = bytes.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        names.try_fold(Self(self.0.clone()), |dir, name| dir.child(name))
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        Stamp::of(&handle::inspect(&self.0)?)
    }

    pub fn stat(&self, name: &[u8]) -> io::Result<Stamp> {
        Stamp::of(&handle::inspect_entry(&self.path_of(name)?)?)
    }

    pub fn has(&self, name: &[u8]) -> io::Result<bool> {
        Ok(if_found(self.stat(name))?.is_some())
    }

    /// Whether this process may create entries here.
    pub fn is_writable(&self) -> bool {
        handle::open(&self.0, FILE_ADD_FILE).is_ok()
    }

    /// Whether this is the very folder at `path`.
    pub fn is(&self, path: &Path) -> bool {
        let key = |path| Details::at(path).ok().map(|found| (found.device, found.inode));
        key(&self.0).is_some_and(|own| key(path) == Some(own))
    }

    /// A volume that is mounted on a folder is a link here.
    pub fn is_mount_point(&self, _: &[u8]) -> bool {
        false
    }

    /// The folder's entries, sorted by name.
    pub fn list(&self) -> io::Result<Vec<NamedEntry>> {
        Ok(self.list_up_to(usize::MAX)?.unwrap_or_default())
    }

    /// Like [`Self::list`], but gives up and returns `None` if there are more than `limit`.
    pub fn list_up_to(&self, limit: usize) -> io::Result<Option<Vec<NamedEntry>>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            if entries.len() == limit {
                return Ok(None);
            }
            let entry = entry?;
            let kind = match entry.file_type()? {
                kind if kind.is_symlink() => FileKind::Link,
                kind if kind.is_dir() => FileKind::Dir,
                _ => FileKind::File,
            };
            entries.push((entry.file_name().into_encoded_bytes(), kind));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        // A name replaced during the listing can appear twice.
        entries.dedup_by(|a, b| a.0 == b.0);
        Ok(Some(entries))
    }

    /// Opens a regular file to read. Anything else is "not found".
    pub fn open_file(&self, name: &[u8]) -> io::Result<(File, Stamp)> {
        // The file is then opened in the ordinary way, or one in the cloud would not be fetched.
        let entry = self.stat(name)?;
        if entry.kind() != FileKind::File {
            return Err(io::ErrorKind::NotFound.into());
        }
        let file = File::open(self.path_of(name)?)?;
        let stamp = Stamp::of(&file)?;
        if stamp.inode == entry.inode {
            Ok((file, stamp))
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }

    /// The first `limit` bytes of a regular file.
    pub fn read(&self, name: &[u8], limit: u64) -> io::Result<Vec<u8>> {
        use io::Read;
        let mut bytes = Vec::new();
        self.open_file(name)?.0.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn read_link(&self, name: &[u8]) -> io::Result<Vec<u8>> {
        Ok(to_bytes(&fs::read_link(self.path_of(name)?)?).into_owned())
    }

    /// Creates a file that must not exist yet.
    pub fn create_file(&self, name: &[u8], _mode: u32) -> io::Result<File> {
        File::create_new(self.path_of(name)?)
    }

    /// NTFS cannot share content between files.
    pub fn create_clone(&self, _: &[u8], _: &File) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn create_link(&self, name: &[u8], target: &[u8]) -> io::Result<()> {
        super::fs::symlink(from_bytes(target), self.path_of(name)?)
    }

    pub fn create_dir(&self, name: &[u8], _mode: u32) -> io::Result<()> {
        fs::create_dir(self.path_of(name)?)
    }

    pub fn remove_file(&self, name: &[u8]) -> io::Result<()> {
        let path = self.path_of(name)?;
        patiently(|| super::fs::delete(&path))
    }

    /// Removes a folder only if it is empty.
    pub fn remove_dir(&self, name: &[u8]) -> io::Result<()> {
        let folder = self.child(name)?;
        patiently(|| fs::remove_dir(&folder.0))
    }

    /// Moves an entry, and never over another.
    #[allow(unsafe_code)]
    pub fn rename(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        let (from, to) = (handle::wide(&self.path_of(name)?), handle::wide(&to.path_of(new_name)?));
        patiently(|| {
            // SAFETY: both paths end in a nul, and the call only reads them.
            handle::check(unsafe {
                MoveFileExW(from.as_ptr(), to.as_ptr(), MOVEFILE_WRITE_THROUGH)
            })
        })
    }

    /// Windows cannot make two entries trade places in one step.
    pub fn exchange(&self, _: &[u8], _: &Self, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Moves an entry over another, whose content is gone unless it has a second name.
    pub fn rename_over(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        fs::rename(self.path_of(name)?, to.path_of(new_name)?)
    }

    /// Gives a file or a symlink a second name.
    pub fn hard_link(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        fs::hard_link(self.path_of(name)?, to.path_of(new_name)?)
    }

    /// A folder has no mode here.
    pub fn set_permissions(&self, _: u32) -> io::Result<()> {
        Ok(())
    }

    /// A new entry inherits its access rights, whoever makes it.
    pub fn chown_like(&self, _: &[u8], _: &[u8]) {}

    pub fn sync(&self) -> io::Result<()> {
        super::fs::sync_path(&self.0)
    }

    /// Waits for the names that have changed on this folder's volume, which NTFS logs in order.
    pub fn sync_file_system(&self) -> io::Result<()> {
        self.sync()
    }
}
