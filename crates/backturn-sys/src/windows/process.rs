//! This process, and whether another one is still there.

use std::{
    io,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    process::Command,
};

use serde::{Deserialize, Serialize};
use windows_sys::Win32::{
    Foundation::{ERROR_INVALID_PARAMETER, WAIT_OBJECT_0},
    System::Threading::{
        GetCurrentProcess, OpenProcess, PROCESS_SYNCHRONIZE, TerminateProcess, WaitForSingleObject,
    },
};

use super::{errno, handle::check};

/// The namespace of every Windows process. No Unix has this one, so neither system judges the
/// other's processes in a store that they share.
const NAMESPACE: u64 = 1;

/// A process, as it is recorded in a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    namespace: u64,
}

impl Process {
    pub fn new(pid: u32) -> Self {
        Self { pid, namespace: NAMESPACE }
    }

    /// Whether the process has certainly ended.
    #[allow(unsafe_code)]
    pub fn is_gone(self) -> bool {
        if self.namespace != NAMESPACE {
            return false;
        }
        // SAFETY: the call touches no memory.
        let opened = unsafe { OpenProcess(PROCESS_SYNCHRONIZE, 0, self.pid) };
        if opened.is_null() {
            return errno::is_among(&io::Error::last_os_error(), &[ERROR_INVALID_PARAMETER]);
        }
        // SAFETY: the handle is new, and nothing else closes it.
        unsafe {
            let process = OwnedHandle::from_raw_handle(opened);
            WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_OBJECT_0
        }
    }
}

/// Users have no numbers here, so this is also the owner of every file.
pub fn user_id() -> u32 {
    0
}

/// Windows has no limit on open files that a scan could reach.
pub fn raise_file_limit() {}

pub fn pass_on_original_file_limit(_: &mut Command) {}

/// Ends this process at once, with no clean-up, as a crash would. For tests that inject faults.
#[allow(unsafe_code)]
pub fn kill_self() -> io::Result<()> {
    const AS_IF_KILLED: u32 = 137;
    // SAFETY: neither call touches memory.
    check(unsafe { TerminateProcess(GetCurrentProcess(), AS_IF_KILLED) })
}

/// No other process could let this one go on.
pub fn stop_self() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Hooks are not told their agent's process here, so nothing could be looked up by this id.
pub fn parent_id() -> Option<u32> {
    None
}
