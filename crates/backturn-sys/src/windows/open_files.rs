//! Finding out whether a file is open, by the sharing rules that Windows enforces.

use std::{
    fs::File,
    os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle},
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::{ERROR_SHARING_VIOLATION, GENERIC_READ, INVALID_HANDLE_VALUE},
    Storage::FileSystem::{DELETE, FILE_SHARE_DELETE, FILE_SHARE_READ, ReOpenFile},
};

use super::errno;
use crate::open_files::{Access, Holder};

/// What has a file open if no [`Holder`] is known.
pub const UNNAMED_HOLDER: &str = "another program, such as an editor or a server";

#[derive(Default)]
pub struct OpenFiles(());

impl OpenFiles {
    /// Returns `None` if no program writes `file` or forbids moving it, as most that open a file
    /// do. The list is always empty, since the system does not name the program.
    pub fn holders(&self, file: &File, _: Access) -> Option<Vec<Holder>> {
        // A virus scanner lets go within this time.
        for milliseconds in [0, 20, 180] {
            std::thread::sleep(Duration::from_millis(milliseconds));
            if !is_held(file) {
                return None;
            }
        }
        Some(Vec::new())
    }
}

#[allow(unsafe_code)]
fn is_held(file: &File) -> bool {
    let (access, sharing) = (GENERIC_READ | DELETE, FILE_SHARE_READ | FILE_SHARE_DELETE);
    // SAFETY: the handle is open.
    let again = unsafe { ReOpenFile(file.as_raw_handle(), access, sharing, 0) };
    if again == INVALID_HANDLE_VALUE {
        return errno::is_among(&std::io::Error::last_os_error(), &[ERROR_SHARING_VIOLATION]);
    }
    // SAFETY: the handle is new, and nothing else closes it.
    drop(unsafe { OwnedHandle::from_raw_handle(again) });
    false
}
