//! Running a program so that it can be ended together with all that it starts.

use std::{
    io,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    process::{Child, Command},
    ptr,
};

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, TerminateJobObject,
};

pub struct ProcessGroup {
    pub leader: Child,
    job: OwnedHandle,
}

impl ProcessGroup {
    #[allow(unsafe_code)]
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // SAFETY: the call gets no memory to read.
        let job = unsafe { CreateJobObjectW(ptr::null(), ptr::null()) };
        if job.is_null() {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the handle is new, and nothing else closes it.
        let job = unsafe { OwnedHandle::from_raw_handle(job) };
        let leader = command.spawn()?;
        // SAFETY: both handles are open. This fails if the program has ended already.
        unsafe { AssignProcessToJobObject(job.as_raw_handle(), leader.as_raw_handle()) };
        Ok(Self { leader, job })
    }

    /// Windows has no request that every program heeds, so this ends the group at once.
    #[allow(unsafe_code)]
    pub fn ask_to_end(&self) {
        // SAFETY: the handle is open, and the call touches no memory.
        unsafe { TerminateJobObject(self.job.as_raw_handle(), 1) };
    }

    /// Kills the group, and waits for its leader.
    pub fn kill(&mut self) -> io::Result<()> {
        self.ask_to_end();
        let _ = self.leader.kill(); // It has mostly ended with the job.
        self.leader.wait().map(drop)
    }
}
