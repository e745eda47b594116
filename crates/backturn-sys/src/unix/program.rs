//! Programs on disk, and how a running one was started.

use std::{
    ffi::{OsStr, OsString},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

pub use running::arguments;
pub(super) use running::name;

/// The program `name` in `folder`, if that has a file of the name which is marked as one.
pub fn find_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let path = folder.join(name);
    let file = path.metadata().ok()?;
    (file.is_file() && file.permissions().mode() & 0o111 != 0).then_some(path)
}

/// What to start for a `program` that was typed in a folder. Here the system finds it by itself.
pub fn resolve(program: &OsStr, _: &Path) -> OsString {
    program.to_owned()
}

/// A spelling of `path` that needs no quotes in any of the system's shells, if it has one besides
/// its own.
pub fn short_path(_: &Path) -> Option<PathBuf> {
    None
}

/// The variables that a running process was started with.
pub fn initial_variables(pid: u32) -> Vec<(String, String)> {
    let entries = running::environment(pid).unwrap_or_default();
    let pairs = entries.iter().filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[cfg(not(target_os = "macos"))]
mod running {
    /// The command line of a running process.
    pub fn arguments(pid: u32) -> Option<Vec<String>> {
        read_list(pid, "cmdline")
    }

    pub fn environment(pid: u32) -> Option<Vec<String>> {
        read_list(pid, "environ")
    }

    pub fn name(pid: u32) -> String {
        read_list(pid, "comm").unwrap_or_default().concat().trim().to_owned()
    }

    fn read_list(pid: u32, file: &str) -> Option<Vec<String>> {
        let bytes = std::fs::read(format!("/proc/{pid}/{file}")).ok()?;
        Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect())
    }
}

#[cfg(target_os = "macos")]
mod running {
    use std::ffi::OsString;

    use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

    /// The command line of a running process.
    pub fn arguments(pid: u32) -> Option<Vec<String>> {
        inspect(pid, |process| as_text(process.cmd()))
    }

    pub fn environment(pid: u32) -> Option<Vec<String>> {
        inspect(pid, |process| as_text(process.environ()))
    }

    pub fn name(pid: u32) -> String {
        inspect(pid, |process| process.name().to_string_lossy().into_owned()).unwrap_or_default()
    }

    fn inspect<T>(pid: u32, read: impl FnOnce(&Process) -> T) -> Option<T> {
        let pid = Pid::from_u32(pid);
        let details = ProcessRefreshKind::nothing()
            .with_cmd(UpdateKind::Always)
            .with_environ(UpdateKind::Always);
        let mut system = System::new().ok()?;
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, details);
        system.process(pid).map(read)
    }

    fn as_text(words: &[OsString]) -> Vec<String> {
        words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }
}
