//! Identities from file ids.

use std::{fs::File, io, os::windows::io::AsRawHandle, path::Path, ptr};

use windows_sys::Win32::Storage::FileSystem::GetVolumeInformationByHandleW;

use super::handle;
use crate::identity::{reusable, unique};

/// The identity of the folder at `path`.
///
/// Programs set creation times freely, so those prove nothing. The ids of NTFS count each reuse,
/// and the volume's serial number stands for the birth. On FAT an id is a place on the disk.
pub fn of(path: &Path) -> io::Result<String> {
    let folder = handle::inspect(path)?;
    let numbers = handle::numbers(&folder)?;
    Ok(if has_lasting_ids(&folder) {
        unique(numbers.index, numbers.volume.into())
    } else {
        reusable(numbers.index, numbers.volume)
    })
}

#[allow(unsafe_code)]
fn has_lasting_ids(file: &File) -> bool {
    const FILE_SUPPORTS_OPEN_BY_FILE_ID: u32 = 0x0100_0000;
    let (mut flags, no_text, no_number) = (0, ptr::null_mut(), ptr::null_mut());
    // SAFETY: the handle is open, and the call writes only to `flags`, since it gets no buffers.
    let outcome = unsafe {
        let file = file.as_raw_handle();
        GetVolumeInformationByHandleW(
            file, no_text, 0, no_number, no_number, &mut flags, no_text, 0,
        )
    };
    outcome != 0 && flags & FILE_SUPPORTS_OPEN_BY_FILE_ID != 0
}

/// Only Linux has overlays.
pub fn was_copied_up(_: &Path, _: &str) -> bool {
    false
}
