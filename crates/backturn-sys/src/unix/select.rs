//! Waiting for terminals. On macOS `poll` does not work on devices, and `select` does.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd},
    time::Duration,
};

use rustix::{
    event::{FdSetElement, FdSetIter, Timespec, fd_set_insert, fd_set_num_elements, select},
    io::Errno,
};

/// Waits until one of `readers` can be read or `writer` can be written, a signal arrives, or
/// `timeout` has passed. Returns for each of the readers whether it can be read.
#[allow(unsafe_code)]
pub(super) fn wait<const N: usize>(
    readers: [Option<BorrowedFd<'_>>; N],
    writer: Option<BorrowedFd<'_>>,
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    let all = readers.iter().chain([&writer]).flatten();
    let bound = all.map(|fd| fd.as_raw_fd() + 1).max().unwrap_or(0);
    let set_of = |members: &[Option<BorrowedFd<'_>>]| {
        let mut set = vec![FdSetElement::default(); fd_set_num_elements(members.len(), bound)];
        for member in members.iter().flatten() {
            fd_set_insert(&mut set, member.as_raw_fd());
        }
        set
    };
    let (mut readable, mut writable) = (set_of(&readers), set_of(&[writer]));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    // SAFETY: every descriptor in the sets is borrowed, so it stays open during the call.
    match unsafe { select(bound, Some(&mut readable), Some(&mut writable), None, timeout.as_ref()) }
    {
        Ok(_) => {}
        Err(Errno::INTR) => return Ok([false; N]),
        Err(cause) => return Err(cause.into()),
    }
    let is_readable = |fd: BorrowedFd<'_>| FdSetIter::new(&readable).any(|it| it == fd.as_raw_fd());
    Ok(readers.map(|reader| reader.is_some_and(is_readable)))
}
