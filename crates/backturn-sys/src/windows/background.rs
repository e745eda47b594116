//! Work that goes on after the command that started it has ended.

use std::{
    io::{self, PipeReader, PipeWriter},
    os::windows::{io::AsRawHandle, process::CommandExt},
    process::Command,
};

use windows_sys::Win32::{
    Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::Threading::{
        BELOW_NORMAL_PRIORITY_CLASS, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, GetCurrentProcess,
        SetPriorityClass,
    },
};

/// Here the parent has done this, with [`prepare_to_outlive`].
pub fn detach() {}

/// Sets `command` up to run out of reach of this console and of its Ctrl-C.
#[allow(unsafe_code)]
pub fn prepare_to_outlive(command: &mut Command) {
    // A child gets every handle that can be inherited, whatever its own streams are, and the agent
    // would wait for it to close them. A child that is meant to have them gets copies.
    for stream in
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()]
    {
        // SAFETY: the call touches no memory, and only fails for a stream that is missing.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
    command.creation_flags(CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP);
}

/// Makes this process yield to other work.
#[allow(unsafe_code)]
pub fn lower_priority() {
    // SAFETY: neither call touches memory. If it fails, the work is only less polite.
    unsafe { SetPriorityClass(GetCurrentProcess(), BELOW_NORMAL_PRIORITY_CLASS) };
}

/// Whether [`fork_worker`] can be used.
pub const CAN_FORK: bool = false;

/// Windows cannot copy a process.
///
/// # Safety
///
/// There is nothing to heed here. The call is `unsafe` as it is on Unix.
#[allow(unsafe_code)]
pub unsafe fn fork_worker(_: impl FnOnce(PipeWriter)) -> io::Result<PipeReader> {
    Err(io::ErrorKind::Unsupported.into())
}
