//! A first-come, first-served queue between processes.

use std::{fs::File, io, os::windows::io::AsRawHandle};

use windows_sys::Win32::{
    Storage::FileSystem::{LOCKFILE_EXCLUSIVE_LOCK, LockFileEx, UnlockFile},
    System::IO::OVERLAPPED,
};

use super::handle::check;

/// Waits until every process with a lower `ticket` has closed `file`. Each process locks the byte
/// at its own ticket, and then waits for all the bytes before it.
#[allow(unsafe_code)]
pub fn wait_in_line(file: &File, ticket: i64) -> io::Result<()> {
    lock_range(file, LOCKFILE_EXCLUSIVE_LOCK, ticket, 1)?;
    lock_range(file, 0, 0, ticket)?;
    let (low, high) = halves(ticket);
    // SAFETY: the handle is open, and the call touches no memory.
    check(unsafe { UnlockFile(file.as_raw_handle(), 0, 0, low, high) })
}

#[allow(unsafe_code)]
fn lock_range(file: &File, flags: u32, start: i64, length: i64) -> io::Result<()> {
    let mut place = OVERLAPPED::default();
    (place.Anonymous.Anonymous.Offset, place.Anonymous.Anonymous.OffsetHigh) = halves(start);
    let (low, high) = halves(length);
    // SAFETY: the handle is open and synchronous, so the call is done with `place` when it returns.
    check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, low, high, &mut place) })
}

fn halves(number: i64) -> (u32, u32) {
    (number as u32, (number >> 32) as u32)
}
