//! Programs on disk, and how a running one was started.

use std::{
    ffi::{OsStr, OsString},
    os::windows::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

use super::handle;

/// What the standard library can start. npm installs its programs as `.cmd` files.
const EXTENSIONS: [&str; 4] = ["exe", "com", "cmd", "bat"];

/// The program `name` in `folder`, if there is one.
pub fn find_in(folder: &Path, name: &str) -> Option<PathBuf> {
    with_extension(&folder.join(name))
}

fn with_extension(path: &Path) -> Option<PathBuf> {
    let is_known = |given: &OsStr| EXTENSIONS.iter().any(|known| given.eq_ignore_ascii_case(known));
    if path.extension().is_some_and(is_known) {
        return path.is_file().then(|| path.to_owned());
    }
    EXTENSIONS.iter().map(|known| path.with_added_extension(known)).find(|path| path.is_file())
}

/// What to start for a `program` that was typed in `dir`. By itself the system finds only `.exe`
/// files, and takes a relative path from this process's folder.
pub fn resolve(program: &OsStr, dir: &Path) -> OsString {
    let found = if Path::new(program).components().count() > 1 {
        std::path::absolute(dir.join(program))
            .ok()
            .map(|path| with_extension(&path).unwrap_or(path))
    } else {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let mut folders = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
        folders.find_map(|folder| with_extension(&folder.join(program)))
    };
    found.map_or_else(|| program.to_owned(), PathBuf::into_os_string)
}

/// A spelling of `path` that needs no quotes in any of the system's shells, if it has one besides
/// its own. Most system drives keep such short names, as in `PROGRA~1`.
#[allow(unsafe_code)]
pub fn short_path(path: &Path) -> Option<PathBuf> {
    let (folder, mut short) = (handle::wide(path.parent()?), vec![0; 1024]);
    // SAFETY: `folder` ends in a nul, and the call writes at most the given length to `short`.
    let length = unsafe { GetShortPathNameW(folder.as_ptr(), short.as_mut_ptr(), 1024) } as usize;
    let short = OsString::from_wide(short.get(..length).filter(|short| !short.is_empty())?);
    Some(Path::new(&short).join(path.file_name()?))
}

/// Reading another process's command line takes undocumented calls.
pub fn arguments(_: u32) -> Option<Vec<String>> {
    None
}

/// So does reading its variables.
pub fn initial_variables(_: u32) -> Vec<(String, String)> {
    Vec::new()
}
