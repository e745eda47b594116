//! Finding the programs that have a file open, among the descriptors of all processes.

use std::{collections::HashMap, fs::File, os::unix::fs::MetadataExt, sync::OnceLock};

#[cfg(target_os = "macos")]
use super::macos::open_descriptors;
use super::program;
use crate::open_files::{Access, Holder};

/// What has a file open if no [`Holder`] is known.
pub const UNNAMED_HOLDER: &str = "a program of another user or in a container";

pub(super) struct Descriptor {
    pub pid: u32,
    pub file: FileKey,
    pub can_write: bool,
}

/// A device number and an inode number.
type FileKey = (u64, u64);

/// The files that other processes have open. The list is read once, when it is first needed.
#[derive(Default)]
pub struct OpenFiles(OnceLock<HashMap<FileKey, Vec<Descriptor>>>);

impl OpenFiles {
    /// Returns `None` if no program uses `file`. The list is empty if the program is hidden from
    /// this one, as is a process of another user or in another container.
    pub fn holders(&self, file: &File, access: Access) -> Option<Vec<Holder>> {
        let has_writer = has_writer(file);
        if access == Access::Write && has_writer == Some(false) {
            return None;
        }
        let metadata = file.metadata().ok()?;
        let descriptors =
            self.0.get_or_init(descriptors_by_file).get(&(metadata.dev(), metadata.ino()));
        let mut pids: Vec<u32> = (descriptors.into_iter().flatten())
            .filter(|descriptor| descriptor.can_write || access == Access::ReadOrWrite)
            .map(|descriptor| descriptor.pid)
            .collect();
        pids.dedup();
        if pids.is_empty() && has_writer != Some(true) {
            return None;
        }
        Some(pids.into_iter().map(|pid| Holder { pid, name: program::name(pid) }).collect())
    }
}

/// Asks the kernel, which grants a read lease only on a file that no one has open for writing.
/// That covers hidden processes and writable mappings. Returns `None` if the kernel does not say.
#[cfg(target_os = "linux")]
fn has_writer(file: &File) -> Option<bool> {
    use std::{io, os::fd::AsRawFd};
    const F_SETSIG: libc::c_int = 10;

    // A network file system also refuses a lease when it merely cannot tell.
    if !super::inotify::is_local(&rustix::fs::fstatfs(file).ok()?) {
        return None;
    }
    #[allow(unsafe_code)]
    let fcntl = |command: libc::c_int, argument: libc::c_int| {
        // SAFETY: the descriptor is open, and these commands take an integer and touch no memory.
        let outcome = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
        if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // Opening a leased file signals the lease's holder. The default signal would end this process.
    fcntl(F_SETSIG, libc::SIGURG).ok()?;
    match fcntl(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(()) => fcntl(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|()| false),
        Err(cause) => (cause.kind() == io::ErrorKind::WouldBlock).then_some(true),
    }
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_: &File) -> Option<bool> {
    None
}

fn descriptors_by_file() -> HashMap<FileKey, Vec<Descriptor>> {
    let own_pid = std::process::id();
    let mut files: HashMap<FileKey, Vec<Descriptor>> = HashMap::new();
    for descriptor in open_descriptors() {
        if descriptor.pid != own_pid {
            files.entry(descriptor.file).or_default().push(descriptor);
        }
    }
    files
}

/// Processes and descriptors that cannot be read have ended, or belong to another user.
#[cfg(not(target_os = "macos"))]
fn open_descriptors() -> Vec<Descriptor> {
    use std::fs;

    let mut descriptors = Vec::new();
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = process.file_name().to_str().and_then(|name| name.parse().ok());
        let Some(pid) = pid else { continue };
        for link in fs::read_dir(process.path().join("fd")).into_iter().flatten().flatten() {
            if let (Ok(file), Ok(link)) = (fs::metadata(link.path()), link.metadata())
                && file.is_file()
            {
                // The link's own permission bits say how the file was opened.
                let can_write = link.mode() & 0o200 != 0;
                descriptors.push(Descriptor { pid, file: (file.dev(), file.ino()), can_write });
            }
        }
    }
    descriptors
}
