//! Opening any kind of entry, and asking what the standard library does not.

use std::{
    fs::File,
    io,
    os::windows::{ffi::OsStrExt, fs::OpenOptionsExt, io::AsRawHandle},
    path::Path,
};

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_READ_ATTRIBUTES, FileBasicInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx,
};

/// Turns the result of a call that returns zero on failure into an error.
pub(super) fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A path as the system's calls take it.
pub(super) fn wide(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}

/// Opens a file or a folder with this `access`, and follows symlinks.
pub(super) fn open(path: &Path, access: u32) -> io::Result<File> {
    File::options().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// Opens what `path` leads to only to ask about it, which gets in no other program's way.
pub(super) fn inspect(path: &Path) -> io::Result<File> {
    open(path, FILE_READ_ATTRIBUTES)
}

/// Like [`inspect`], but opens a symlink or a junction itself.
pub(super) fn inspect_entry(path: &Path) -> io::Result<File> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    File::options().access_mode(FILE_READ_ATTRIBUTES).custom_flags(flags).open(path)
}

/// What tells a file from all others.
pub(super) struct Numbers {
    pub volume: u64,
    pub index: u64,
    pub links: u64,
}

#[allow(unsafe_code)]
pub(super) fn numbers(file: &File) -> io::Result<Numbers> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the call writes only to `found`.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })?;
    Ok(Numbers {
        volume: found.dwVolumeSerialNumber.into(),
        index: u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow),
        links: found.nNumberOfLinks.into(),
    })
}

#[allow(unsafe_code)]
pub(super) fn times(file: &File) -> io::Result<FILE_BASIC_INFO> {
    let mut found = FILE_BASIC_INFO::default();
    let (buffer, size) = ((&raw mut found).cast(), size_of::<FILE_BASIC_INFO>() as u32);
    // SAFETY: the handle is open, and the call writes at most `size` bytes to `buffer`.
    check(unsafe {
        GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, buffer, size)
    })?;
    Ok(found)
}
