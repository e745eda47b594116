//! Opening a log that several processes append to.

use std::{fs::File, io, os::windows::io::AsHandle, path::Path};

use crate::fs::{Details, private_file};

/// Opens `path` for appending, and creates it if need be.
///
/// It refuses anything but a regular file, since a write to a pipe or a console can block. It also
/// refuses this process's stdout, whose reader expects something else.
pub fn open(path: &Path) -> io::Result<File> {
    let file = private_file().append(true).open(path)?;
    let key = |file: &File| Details::of(file).ok().map(|found| (found.device, found.inode));
    let Some(log) = key(&file) else { return Err(io::Error::other("it is not a regular file")) };
    let stdout = io::stdout().as_handle().try_clone_to_owned().map(File::from);
    if stdout.is_ok_and(|stdout| key(&stdout) == Some(log)) {
        return Err(io::Error::other("it is this command's own output"));
    }
    Ok(file)
}
