//! The errors that [`io::ErrorKind`] cannot tell apart.

use std::io;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING, ERROR_DIRECTORY, ERROR_DISK_FULL,
    ERROR_FILE_NOT_FOUND, ERROR_INVALID_FUNCTION, ERROR_IO_DEVICE, ERROR_NO_SYSTEM_RESOURCES,
    ERROR_NOT_A_REPARSE_POINT, ERROR_NOT_ENOUGH_MEMORY, ERROR_NOT_SUPPORTED, ERROR_PATH_NOT_FOUND,
    ERROR_PRIVILEGE_NOT_HELD, ERROR_SHARING_VIOLATION, ERROR_TOO_MANY_OPEN_FILES,
    ERROR_USER_MAPPED_FILE,
};

pub(super) fn error(code: u32) -> io::Error {
    io::Error::from_raw_os_error(code as i32)
}

pub(super) fn is_among(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

/// Whether the process has run out of handles or memory, which is no fault of one path.
pub fn is_out_of_resources(error: &io::Error) -> bool {
    is_among(
        error,
        &[ERROR_TOO_MANY_OPEN_FILES, ERROR_NOT_ENOUGH_MEMORY, ERROR_NO_SYSTEM_RESOURCES],
    )
}

/// Whether a path is no longer what it was a moment ago: it is gone, or has become or stopped
/// being a folder or a symlink.
pub fn is_path_replaced(error: &io::Error) -> bool {
    is_among(error, &[ERROR_FILE_NOT_FOUND, ERROR_PATH_NOT_FOUND, ERROR_DELETE_PENDING])
        || is_among(error, &[ERROR_DIRECTORY, ERROR_NOT_A_REPARSE_POINT])
}

/// Whether a kind of call is refused, as symlinks are on FAT, and to most users everywhere.
pub fn is_refused(error: &io::Error) -> bool {
    is_among(error, &[ERROR_PRIVILEGE_NOT_HELD, ERROR_NOT_SUPPORTED, ERROR_INVALID_FUNCTION])
}

/// Whether a call that follows no symlink has met one. Here that is just "not a folder".
pub fn is_symlink_in_the_way(_: &io::Error) -> bool {
    false
}

/// Whether a call may have failed only because some program has the file open or mapped.
pub(super) fn may_be_held_open(error: &io::Error) -> bool {
    is_among(error, &[ERROR_SHARING_VIOLATION, ERROR_ACCESS_DENIED, ERROR_USER_MAPPED_FILE])
}

/// The error that the system itself would give for `kind`, for tests that inject faults. A kind
/// that it has no error for becomes a failure of the disk.
pub fn simulate(kind: io::ErrorKind) -> io::Error {
    error(match kind {
        io::ErrorKind::StorageFull => ERROR_DISK_FULL,
        io::ErrorKind::PermissionDenied => ERROR_ACCESS_DENIED,
        io::ErrorKind::NotFound => ERROR_FILE_NOT_FOUND,
        _ => ERROR_IO_DEVICE,
    })
}
