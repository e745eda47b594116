//! This process, and whether another one is still there.

use std::{os::unix::process::CommandExt, process::Command, sync::OnceLock};

use rustix::{
    io::Errno,
    process::{self, Resource, Rlimit},
};
use serde::{Deserialize, Serialize};

/// A process, as it is recorded in a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Containers and sandboxes number their processes apart.
    namespace: u64,
}

fn own_namespace() -> u64 {
    crate::stamp::Stamp::at("/proc/self/ns/pid".as_ref()).map_or(0, |stamp| stamp.inode)
}

impl Process {
    pub fn new(pid: u32) -> Self {
        Self { pid, namespace: own_namespace() }
    }

    /// Whether the process has certainly ended.
    pub fn is_gone(self) -> bool {
        let pid = i32::try_from(self.pid).ok().and_then(process::Pid::from_raw);
        self.namespace == own_namespace()
            && pid.is_some_and(|pid| process::test_kill_process(pid) == Err(Errno::SRCH))
    }
}

/// The id of the user that this process acts as.
pub fn user_id() -> u32 {
    process::geteuid().as_raw()
}

/// The limit on open files that this process was started with, if it has raised it.
static ORIGINAL_FILE_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Lets this process open as many files as a scan may need: each thread holds every folder above
/// the one that it reads. By default macOS allows only 256.
pub fn raise_file_limit() {
    // macOS refuses more than `OPEN_MAX`, even where the hard limit is infinite.
    const OPEN_MAX: u64 = 10_240;
    let original = process::getrlimit(Resource::Nofile);
    let wanted = original.maximum.map_or(OPEN_MAX, |maximum| maximum.min(OPEN_MAX));
    if original.current.is_some_and(|current| current < wanted)
        && process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..original })
            .is_ok()
    {
        ORIGINAL_FILE_LIMIT.get_or_init(|| original);
    }
}

/// Has `command` start with the limit on open files that the user set, and not the raised one.
#[allow(unsafe_code)]
pub fn pass_on_original_file_limit(command: &mut Command) {
    if let Some(&original) = ORIGINAL_FILE_LIMIT.get() {
        // SAFETY: between the fork and the exec this makes one system call, and allocates nothing.
        unsafe { command.pre_exec(move || Ok(process::setrlimit(Resource::Nofile, original)?)) };
    }
}

/// Ends this process at once, with no clean-up, as a crash would. For tests that inject faults.
pub fn kill_self() -> std::io::Result<()> {
    Ok(process::kill_process(process::getpid(), process::Signal::KILL)?)
}

/// Pauses this process until another one lets it go on. For tests that inject faults.
pub fn stop_self() -> std::io::Result<()> {
    // A signal to the whole process may go to another thread, and this one would run on meanwhile.
    signal_hook::low_level::raise(libc::SIGSTOP)
}

/// The id of the process that started this one.
pub fn parent_id() -> Option<u32> {
    Some(std::os::unix::process::parent_id())
}
