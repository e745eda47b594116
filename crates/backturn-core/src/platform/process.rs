//! Telling whether another process is still there.

use rustix::{io::Errno, process};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Process {
    pub pid: u32,
    /// Containers and sandboxes number their processes apart.
    namespace: u64,
}

fn own_namespace() -> u64 {
    super::Stamp::at("/proc/self/ns/pid".as_ref()).map_or(0, |stamp| stamp.inode)
}

impl Process {
    pub(crate) fn new(pid: u32) -> Self {
        Self { pid, namespace: own_namespace() }
    }

    /// Only true if that is certain.
    pub(crate) fn is_gone(self) -> bool {
        let pid = i32::try_from(self.pid).ok().and_then(process::Pid::from_raw);
        self.namespace == own_namespace()
            && pid.is_some_and(|pid| process::test_kill_process(pid) == Err(Errno::SRCH))
    }
}
