//! The files that an agent keeps beside a conversation, such as its task list. A fork gets its own.
//!
//! Without them only a part of the new session fails, which is no reason to refuse a rewind.

use std::{fs, io, path::Path};

/// Copies a file, or a folder with all that is in it. For files that the agent goes on writing.
pub(crate) fn copy(from: &Path, to: &Path) {
    let _ = duplicate(from, to, &|from, to| fs::copy(from, to).map(drop));
}

/// Like [`copy`], by hard links where the disk has them. For files that are written only once.
pub(crate) fn share(from: &Path, to: &Path) {
    let link =
        |from: &Path, to: &Path| fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop));
    let _ = duplicate(from, to, &link);
}

/// Removes a folder that [`copy`] or [`share`] has made. The agent expires what stays.
pub(crate) fn remove(folder: &Path) {
    let _ = fs::remove_dir_all(folder);
}

fn duplicate(
    from: &Path,
    to: &Path,
    copy_file: &dyn Fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_file() {
        to.parent().map_or(Ok(()), backturn_sys::fs::create_private_dir)?;
        copy_file(from, to)?;
    } else if kind.is_dir() {
        for entry in fs::read_dir(from)?.flatten() {
            let _ = duplicate(&entry.path(), &to.join(entry.file_name()), copy_file);
        }
    }
    Ok(())
}
