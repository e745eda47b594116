//! A first-come, first-served queue between processes.

use std::{fs::File, io, os::fd::AsRawFd};

/// Waits until every process with a lower `ticket` has closed `file`. Each process locks the byte
/// at its own ticket, and then waits for all the bytes before it.
pub fn wait_in_line(file: &File, ticket: i64) -> io::Result<()> {
    lock_range(file, libc::F_WRLCK as _, ticket, 1)?;
    lock_range(file, libc::F_RDLCK as _, 0, ticket)?;
    lock_range(file, libc::F_UNLCK as _, 0, ticket)
}

#[allow(unsafe_code)]
fn lock_range(file: &File, kind: libc::c_int, start: i64, length: i64) -> io::Result<()> {
    // SAFETY: all zeros are a valid `flock`, and the call only reads it.
    let outcome = unsafe {
        let mut range: libc::flock = std::mem::zeroed();
        range.l_type = kind as _;
        range.l_start = start as _;
        range.l_len = length as _;
        libc::fcntl(file.as_raw_fd(), libc::F_SETLKW, &range)
    };
    if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
