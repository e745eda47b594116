//! The errors that [`io::ErrorKind`] cannot tell apart.

use std::io;

use rustix::io::Errno;

/// Whether the process has run out of file descriptors or memory, which is no fault of one path.
pub fn is_out_of_resources(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
}

/// Whether a path is no longer what it was a moment ago: it is gone, or has become or stopped
/// being a folder or a symlink.
pub fn is_path_replaced(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::INVAL)
    )
}

/// Whether a file system has refused a kind of call, such as `chmod` or `symlink`, as FAT and the
/// shares of many virtual machines do.
pub fn is_refused(error: &io::Error) -> bool {
    let refusals = [Errno::PERM, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP];
    Errno::from_io_error(error).is_some_and(|errno| refusals.contains(&errno))
}

/// Whether a call that follows no symlink has met one.
pub fn is_symlink_in_the_way(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::LOOP)
}

/// The error that the system itself would give for `kind`, for tests that inject faults. A kind
/// that it has no error for becomes a failure of the disk.
pub fn simulate(kind: io::ErrorKind) -> io::Error {
    let errno = match kind {
        io::ErrorKind::StorageFull => Errno::NOSPC,
        io::ErrorKind::PermissionDenied => Errno::ACCESS,
        io::ErrorKind::NotFound => Errno::NOENT,
        _ => Errno::IO,
    };
    errno.into()
}
