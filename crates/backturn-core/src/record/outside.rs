//! Noticing what an edit tool writes outside the workspace.

use std::path::Path;

use super::Recorder;
use crate::{
    base::path::RelPath,
    history::{OutsideFile, file_version},
};

impl Recorder<'_> {
    /// The file that a write to `path` would reach, if that is outside the workspace.
    pub(super) fn outside_file(&self, path: &Path) -> Option<OutsideFile> {
        let whole = self.repo.start.join(path);
        let real = whole.ancestors().find_map(|above| {
            Some(above.canonicalize().ok()?.join(whole.strip_prefix(above).ok()?))
        })?;
        let real: std::path::PathBuf = real.components().collect();
        if self.repo.locate(&real).is_ok() {
            return None;
        }
        let path = RelPath::from_path(&real);
        Some(OutsideFile { version: file_version(&path), path })
    }
}
