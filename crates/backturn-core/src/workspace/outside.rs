//! Noticing what an edit tool writes outside the workspace.

use std::path::Path;

use backturn_sys::stamp::{FileKind, Stamp};

use super::Workspace;
use crate::{
    base::path::RelPath,
    history::{OpenStep, OutsideFile, OutsideWrite},
};

impl Workspace {
    /// The file that a write to `path` would reach, if that is outside the workspace.
    pub(super) fn outside_file(&self, path: &Path) -> Option<OutsideFile> {
        let whole = self.start.join(path);
        let real = whole.ancestors().find_map(|above| {
            Some(above.canonicalize().ok()?.join(whole.strip_prefix(above).ok()?))
        })?;
        let real: std::path::PathBuf = real.components().collect();
        if self.locate(&real).is_ok() {
            return None;
        }
        let path = RelPath::from_path(&real);
        Some(OutsideFile { version: version(&path), path })
    }
}

impl OpenStep {
    /// The files that it named outside the workspace and that have changed since it began.
    pub(super) fn outside_writes(&self) -> Vec<OutsideWrite> {
        let write = |file: &OutsideFile| {
            let now = version(&file.path);
            (now != file.version).then(|| OutsideWrite {
                path: file.path.clone(),
                existed: file.version.is_some(),
                exists: now.is_some(),
            })
        };
        self.outside.iter().filter_map(write).collect()
    }
}

fn version(path: &RelPath) -> Option<(u64, i64)> {
    let stamp = Stamp::at(path.as_ref()).filter(|stamp| stamp.kind() == FileKind::File)?;
    Some((stamp.size, stamp.ctime))
}
