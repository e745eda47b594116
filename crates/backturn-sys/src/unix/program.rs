//! Programs on disk, and how a running one was started.

use std::{os::unix::fs::PermissionsExt, path::Path, process::Command};

/// Whether `path` leads to a file that is marked as a program.
pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The command line of a running process.
pub fn arguments(pid: u32) -> Option<Vec<String>> {
    if cfg!(target_os = "linux") {
        return list_in_proc(pid, "cmdline");
    }
    // `ps` quotes nothing, so it does not show where an argument with a space in it ends.
    let mut ps = Command::new("/bin/ps");
    let output = ps.args(["-ww", "-o", "args=", "-p", &pid.to_string()]).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).split_whitespace().map(String::from).collect())
}

/// The variables that a running process was started with. Only Linux tells them.
pub fn initial_variables(pid: u32) -> Vec<(String, String)> {
    let entries = list_in_proc(pid, "environ").unwrap_or_default();
    let pairs = entries.iter().filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn list_in_proc(pid: u32, file: &str) -> Option<Vec<String>> {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect())
}
