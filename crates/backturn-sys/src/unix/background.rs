//! Work that goes on after the command that started it has ended.

use std::{
    fs::File,
    io::{self, PipeReader, PipeWriter},
    panic::{AssertUnwindSafe, catch_unwind},
    process::Command,
};

use rustix::{process, stdio};

/// Puts this process out of reach of its terminal, and of signals to its parent's group.
pub fn detach() {
    let _ = process::setsid(); // It fails only if this process leads a group already.
}

/// Sets `command` up to outlive this process. Here the new process does that, with [`detach`].
pub fn prepare_to_outlive(_: &mut Command) {}

/// Makes this process yield to other work.
pub fn lower_priority() {
    let _ = process::nice(15); // Without it, the work is only less polite.
}

/// Whether [`fork_worker`] can be used. On macOS, the system's libraries do not work in a copy of
/// a process until it has started a new program.
pub const CAN_FORK: bool = cfg!(target_os = "linux");

/// Runs `work` in a detached copy of this process, which holds none of its standard streams, and so
/// may outlive it unnoticed. Returns the reading end of the pipe that `work` is given.
///
/// # Safety
///
/// This process must have no other thread. The copy has only the calling thread, so a lock that
/// another thread held would never be released there.
#[allow(unsafe_code)]
pub unsafe fn fork_worker(work: impl FnOnce(PipeWriter)) -> io::Result<PipeReader> {
    if !CAN_FORK {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let (reader, writer) = io::pipe()?;
    // SAFETY: the caller has no other thread, so the child is a whole copy of this process.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            drop(reader);
            detach();
            let _ = discard_standard_streams(); // At worst, someone waits for the worker too.
            // A panic must not unwind into the parent's code. The parent sees the pipe close.
            let _ = catch_unwind(AssertUnwindSafe(|| work(writer)));
            std::process::exit(0)
        }
        _ => Ok(reader),
    }
}

fn discard_standard_streams() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    stdio::dup2_stdin(&null)?;
    stdio::dup2_stdout(&null)?;
    Ok(stdio::dup2_stderr(&null)?)
}
