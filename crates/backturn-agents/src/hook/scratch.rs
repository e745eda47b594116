//! Recognizing the throwaway files that an agent writes outside the project.

use std::path::Path;

pub(crate) fn is_temporary_folder(folder: &Path) -> bool {
    folder == std::env::temp_dir()
        || ["/tmp", "/var/tmp", "/private/tmp"].iter().any(|usual| folder == Path::new(usual))
}

/// Whether a tool is about to create a file right in a temporary folder. A file that is there
/// already, or that lies in a folder of its own, may well be the user's.
pub(super) fn is_throwaway(path: &Path) -> bool {
    path.parent().is_some_and(is_temporary_folder) && path.symlink_metadata().is_err()
}
