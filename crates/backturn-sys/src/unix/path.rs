//! Paths as bytes, and the system's usual folders.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

/// The usual folder for a program's data, from the home folder.
pub const DATA_DIR: &str =
    if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };

/// The path that these bytes spell, whether or not they are UTF-8.
pub fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The inverse of [`from_bytes`].
pub fn to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
