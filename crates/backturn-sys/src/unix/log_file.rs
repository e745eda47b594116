//! Opening a log that several processes append to.

use std::{fs::File, io, path::Path};

use rustix::{fs::fstat, stdio::stdout};

/// Opens `path` for appending, creates it if need be, and makes it private to its owner.
///
/// It refuses anything but a regular file, since a write to a pipe or a terminal can block. It also
/// refuses this process's stdout, whose reader expects something else.
pub fn open(path: &Path) -> io::Result<File> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = crate::fs::private_file().append(true).open(path)?;
    let log = fstat(&file)?;
    if fstat(stdout()).is_ok_and(|out| out.st_dev == log.st_dev && out.st_ino == log.st_ino) {
        return Err(io::Error::other("it is this command's own output"));
    }
    if log.st_mode & 0o077 != 0 {
        file.set_permissions(crate::fs::permissions_of(&file, 0o600)?)?;
    }
    Ok(file)
}
