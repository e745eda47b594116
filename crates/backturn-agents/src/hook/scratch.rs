//! Recognizing the throwaway files that an agent writes outside the project.

use std::path::Path;

use backturn_sys::path::RealPath;

pub(crate) fn is_temporary_folder(folder: &Path) -> bool {
    // On macOS each of these has a second name, below /private.
    let Ok(folder) = folder.real_path() else { return false };
    [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()]
        .iter()
        .any(|usual| usual.real_path().is_ok_and(|usual| usual == folder))
}

/// Whether a tool is about to create a file right in a temporary folder. A file that is there
/// already, or that lies in a folder of its own, may well be the user's.
pub(super) fn is_throwaway(path: &Path) -> bool {
    path.parent().is_some_and(is_temporary_folder) && path.symlink_metadata().is_err()
}
