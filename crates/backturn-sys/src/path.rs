//! Paths as bytes with `/` between their names, and the system's usual folders.

use std::{
    io,
    path::{Path, PathBuf},
};

pub use crate::system::path::{DATA_DIR, from_bytes, is_possible_name, to_bytes, top_length};

pub trait RealPath {
    /// The one absolute name of what this path leads to: without symlinks, and spelled as the disk
    /// lists it. [`Path::canonicalize`] keeps the typed case on Linux, and adds `\\?\` on Windows.
    fn real_path(&self) -> io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> io::Result<PathBuf> {
        crate::system::path::resolve(self).map(|resolved| crate::spelling::on_disk(&resolved))
    }
}
