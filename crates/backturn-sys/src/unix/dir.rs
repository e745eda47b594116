//! Open folders. Every call names one entry of one folder and none follows a symlink, so nothing
//! outside the workspace is reached even while others rearrange it.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags},
    io::Errno,
};

use crate::{
    fs::if_found,
    stamp::{FileKind, Stamp},
};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Whether [`Dir::sync_file_system`] also waits for the content of files.
pub const CAN_SYNC_ALL_FILES: bool = true;

/// Whether [`Dir::rename_over`] also replaces a file that is open or read-only.
pub const CAN_REPLACE_ANY_FILE: bool = true;

/// A folder's entry, by its name.
pub type NamedEntry = (Vec<u8>, FileKind);

#[derive(Debug)]
pub struct Dir(OwnedFd);

impl Dir {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, FOLDER, Mode::empty())?))
    }

    pub fn child(&self, name: &[u8]) -> io::Result<Self> {
        Ok(Self(fs::openat(&self.0, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?))
    }

    /// Opens the folder at a relative path, one name at a time. An empty path is this folder.
    pub fn descend(&self, path: &impl AsRef<Path>) -> io::Result<Self> {
        let bytes = crate::path::to_bytes(path.as_ref());
        let mut names = bytes.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        let first = self.child(names.next().unwrap_or(b"."))?;
        names.try_fold(first, |dir, name| dir.child(name))
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        Stamp::of(&self.0)
    }

    // A scan calls this once for each file, and a return just after a system call is slow.
    #[inline]
    pub fn stat(&self, name: &[u8]) -> io::Result<Stamp> {
        Ok(fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
    }

    pub fn has(&self, name: &[u8]) -> io::Result<bool> {
        Ok(if_found(self.stat(name))?.is_some())
    }

    /// Whether this process may create and remove entries here.
    pub fn is_writable(&self) -> bool {
        let access = fs::Access::WRITE_OK | fs::Access::EXEC_OK;
        fs::accessat(&self.0, ".", access, AtFlags::empty()).is_ok()
    }

    /// Whether this is the very folder at `path`.
    pub fn is(&self, path: &Path) -> bool {
        let key = |stat: fs::Stat| (stat.st_dev, stat.st_ino);
        fs::fstat(&self.0).is_ok_and(|own| fs::stat(path).map(key) == Ok(key(own)))
    }

    /// Whether something is mounted on an entry, which therefore cannot be moved or removed.
    #[cfg(target_os = "linux")]
    pub fn is_mount_point(&self, name: &[u8]) -> bool {
        fs::statx(&self.0, name, AtFlags::SYMLINK_NOFOLLOW, fs::StatxFlags::empty())
            .is_ok_and(|found| found.stx_attributes.contains(fs::StatxAttributes::MOUNT_ROOT))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn is_mount_point(&self, name: &[u8]) -> bool {
        match (fs::fstat(&self.0), fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)) {
            (Ok(folder), Ok(entry)) => folder.st_dev != entry.st_dev,
            _ => false,
        }
    }

    /// The folder's entries, sorted by name.
    pub fn list(&self) -> io::Result<Vec<NamedEntry>> {
        Ok(self.list_up_to(usize::MAX)?.unwrap_or_default())
    }

    /// Like [`Self::list`], but gives up and returns `None` if there are more than `limit`.
    pub fn list_up_to(&self, limit: usize) -> io::Result<Option<Vec<NamedEntry>>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            if name == b"." || name == b".." {
                continue;
            }
            if entries.len() == limit {
                return Ok(None);
            }
            let kind = match entry.file_type() {
                // If this fails too, so will the scan's own stat, which records the reason.
                FileType::Unknown => self.stat(name).map_or(FileKind::File, |stamp| stamp.kind()),
                known => known.into(),
            };
            entries.push((name.to_vec(), kind));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        // A name replaced during the listing can appear twice.
        entries.dedup_by(|a, b| a.0 == b.0);
        Ok(Some(entries))
    }

    /// Opens a regular file to read. Anything else, even a pipe, is "not found" without waiting.
    pub fn open_file(&self, name: &[u8]) -> io::Result<(File, Stamp)> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match fs::openat(&self.0, name, flags, Mode::empty()) {
            Err(Errno::LOOP) => return Err(io::ErrorKind::NotFound.into()),
            opened => File::from(opened?),
        };
        let stamp = Stamp::of(&file)?;
        if stamp.kind() != FileKind::File {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok((file, stamp))
    }

    /// The first `limit` bytes of a regular file.
    pub fn read(&self, name: &[u8], limit: u64) -> io::Result<Vec<u8>> {
        use io::Read;
        let mut bytes = Vec::new();
        self.open_file(name)?.0.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn read_link(&self, name: &[u8]) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.0, name, Vec::new())?.into_bytes())
    }

    /// Creates a file that must not exist yet, with as much of `mode` as the umask allows.
    pub fn create_file(&self, name: &[u8], mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(fs::openat(&self.0, name, flags, Mode::from_raw_mode((mode & 0o777) as _))?.into())
    }

    /// Creates a file that must not exist yet, for its owner alone, which shares the content and
    /// the disk space of `original`. Fails if the file system cannot do that.
    #[cfg(not(target_os = "macos"))]
    pub fn create_clone(&self, name: &[u8], original: &File) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let clone = fs::openat(&self.0, name, flags, Mode::RUSR | Mode::WUSR)?;
        if let Err(cause) = fs::ioctl_ficlone(&clone, original) {
            self.remove_file(name)?;
            return Err(cause.into());
        }
        Ok(clone.into())
    }

    #[cfg(target_os = "macos")]
    pub fn create_clone(&self, name: &[u8], original: &File) -> io::Result<File> {
        fs::fclonefileat(original, &self.0, name, fs::CloneFlags::NOOWNERCOPY)?;
        // The clone has the mode of the original.
        let (clone, _) = self.open_file(name)?;
        crate::fs::set_mode(&clone, 0o600)?;
        Ok(clone)
    }

    pub fn create_link(&self, name: &[u8], target: &[u8]) -> io::Result<()> {
        Ok(fs::symlinkat(target, &self.0, name)?)
    }

    /// Creates a folder that its owner may write in, with as much of `mode` as the umask allows.
    pub fn create_dir(&self, name: &[u8], mode: u32) -> io::Result<()> {
        Ok(fs::mkdirat(&self.0, name, Mode::from_raw_mode((mode & 0o777) as _) | Mode::RWXU)?)
    }

    pub fn remove_file(&self, name: &[u8]) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    /// Removes a folder only if it is empty.
    pub fn remove_dir(&self, name: &[u8]) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR)?)
    }

    /// Moves an entry, and never over another.
    pub fn rename(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        match fs::renameat_with(&self.0, name, &to.0, new_name, RenameFlags::NOREPLACE) {
            // Network file systems lack the flag, which leaves a short gap after the check.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                if to.has(new_name)? {
                    return Err(io::ErrorKind::AlreadyExists.into());
                }
                Ok(fs::renameat(&self.0, name, &to.0, new_name)?)
            }
            renamed => Ok(renamed?),
        }
    }

    /// Makes two entries trade places in one step. Fails as `Unsupported` on a file system that
    /// cannot, such as a network one.
    pub fn exchange(&self, name: &[u8], other: &Self, other_name: &[u8]) -> io::Result<()> {
        match fs::renameat_with(&self.0, name, &other.0, other_name, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                Err(io::ErrorKind::Unsupported.into())
            }
            exchanged => Ok(exchanged?),
        }
    }

    /// Moves an entry over another, whose content is gone unless it has a second name.
    pub fn rename_over(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        Ok(fs::renameat(&self.0, name, &to.0, new_name)?)
    }

    /// Gives a file or a symlink a second name.
    pub fn hard_link(&self, name: &[u8], to: &Self, new_name: &[u8]) -> io::Result<()> {
        Ok(fs::linkat(&self.0, name, &to.0, new_name, AtFlags::empty())?)
    }

    pub fn set_permissions(&self, permissions: u32) -> io::Result<()> {
        Ok(fs::fchmod(&self.0, Mode::from_raw_mode(permissions as _))?)
    }

    /// As root, gives `name` to the owner of the entry `model`, so that `sudo` leaves no
    /// root-owned files in a user's project.
    pub fn chown_like(&self, name: &[u8], model: &[u8]) {
        if !rustix::process::geteuid().is_root() {
            return;
        }
        let nofollow = AtFlags::SYMLINK_NOFOLLOW;
        if let Ok(model) = fs::statat(&self.0, model, nofollow)
            && (model.st_uid, model.st_gid) != (0, 0)
        {
            let (user, group) = (fs::Uid::from_raw(model.st_uid), fs::Gid::from_raw(model.st_gid));
            // Owners are no part of a checkpoint, and some file systems have none.
            let _ = fs::chownat(&self.0, name, Some(user), Some(group), nofollow);
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        match super::fs::sync_descriptor(self.0.as_fd()) {
            // Some file systems cannot sync a folder, and have no need to.
            Err(Errno::INVAL | Errno::NOTSUP) => Ok(()),
            synced => Ok(synced?),
        }
    }

    /// Waits for everything written to this folder's file system.
    pub fn sync_file_system(&self) -> io::Result<()> {
        #[cfg(not(target_os = "macos"))]
        fs::syncfs(&self.0)?;
        #[cfg(target_os = "macos")]
        super::macos::sync_volume(self.0.as_fd())?;
        Ok(())
    }
}
