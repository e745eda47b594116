//! Paths, which are bytes already.

use std::{
    borrow::Cow,
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// The usual folder for a program's data, from the home folder.
pub const DATA_DIR: &str =
    if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };

/// The path that these bytes spell, whether or not they are UTF-8.
pub fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The inverse of [`from_bytes`].
pub fn to_bytes(path: &Path) -> Cow<'_, [u8]> {
    path.as_os_str().as_bytes().into()
}

/// How many bytes of an absolute path name its topmost folder. It is 0 for a relative path.
#[inline]
pub fn top_length(path: &[u8]) -> usize {
    path.starts_with(b"/").into()
}

/// Whether a file can have this name on this system.
pub fn is_possible_name(_: &[u8]) -> bool {
    true
}

pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}
