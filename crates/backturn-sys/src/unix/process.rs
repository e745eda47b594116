//! This process, and whether another one is still there.

use rustix::{io::Errno, process};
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

/// Ends this process at once, with no clean-up, as a crash would. For tests that inject faults.
pub fn kill_self() -> std::io::Result<()> {
    Ok(process::kill_process(process::getpid(), process::Signal::KILL)?)
}

/// Pauses this process until another one lets it go on. For tests that inject faults.
pub fn stop_self() -> std::io::Result<()> {
    Ok(process::kill_process(process::getpid(), process::Signal::STOP)?)
}
