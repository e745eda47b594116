//! Files outside the workspace: finding them, reading them, and keeping what a tool has changed.

mod copies;
mod entry;
mod steps;

use std::path::{Component, Path, PathBuf};

use backturn_sys::{path::RealPath, spelling::listed_name};

pub(crate) use copies::{drop_copies_of, sweep_copies};
pub(crate) use entry::OutsideReader;
pub(crate) use steps::ToolReport;

use super::Repo;
use crate::base::{error::Result, path::RelPath};

/// The kernel gives up on a longer chain of symlinks too.
const MOST_LINKS: usize = 40;

/// `path` with the symlinks among its folders resolved, as far as those folders exist.
fn with_real_folders(path: &Path) -> PathBuf {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return path.real_path().unwrap_or_else(|_| path.to_owned());
    };
    if let Ok(real) = folder.real_path() {
        return real.join(listed_name(&real, name).as_deref().unwrap_or(name));
    }
    let mut resolved = PathBuf::new();
    for component in folder.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
        if resolved.is_absolute()
            && let Ok(real) = resolved.real_path()
        {
            resolved = real;
        }
    }
    resolved.join(name)
}

impl Repo {
    /// The absolute form of a path that starts at the folder which the workspace was opened from.
    fn absolute(&self, path: &Path) -> PathBuf {
        let whole = self.start.join(path);
        std::path::absolute(&whole).unwrap_or(whole)
    }

    /// The places outside the workspace that a write to `path` may change. A tool may replace a
    /// symlink or write through it, even a dangling one, so each link on the way counts.
    pub(crate) fn outside_places(&self, path: &Path) -> Vec<RelPath> {
        let mut places = Vec::new();
        let mut next = self.absolute(path);
        for _ in 0..MOST_LINKS {
            let place = with_real_folders(&next);
            // A path such as /dev/stdout leads to this process's files, and not to the tool's.
            if place.starts_with(format!("/proc/{}", std::process::id())) {
                break;
            }
            let outside = RelPath::from_path(&place);
            if !place.starts_with(self.root()) && !places.contains(&outside) {
                places.push(outside);
            }
            let (Ok(target), Some(folder)) = (place.read_link(), place.parent()) else { break };
            next = folder.join(target);
        }
        places
    }

    /// Like [`Self::locate`], but a path that leads to an outside file of the history, or to a
    /// folder of such files, is accepted too. The result is then absolute.
    pub(crate) fn locate_recorded(&self, path: &Path) -> Result<RelPath> {
        let inside = self.locate(path);
        let mut places = self.outside_places(path);
        if inside.is_err() {
            // The path may be spelled as it was recorded, with a folder that is a symlink by now.
            let spelled: PathBuf = self.absolute(path).components().collect();
            places.insert(0, RelPath::from_path(&spelled));
        }
        places.retain(|place| !self.root().starts_with(place));
        if places.is_empty() {
            return inside;
        }
        let edits = self.with_history(|history| Ok(history.outside_edits()))?;
        // A symlink in the workspace stands for an outside file, but never for a whole folder.
        let is_recorded = |place: &RelPath| {
            edits.iter().any(|edit| match inside {
                Ok(_) => edit.change.path == *place && !edit.change.is_folder(),
                Err(_) => edit.change.path.is_within(place),
            })
        };
        match places.into_iter().find(is_recorded) {
            Some(place) => Ok(place),
            None => inside,
        }
    }

    /// Like [`Self::locate_recorded`], for any outside path but a folder that holds the workspace.
    pub(crate) fn locate_anywhere(&self, path: &Path) -> Result<RelPath> {
        self.locate_recorded(path).or_else(|cause| {
            let place = self.outside_places(path).pop();
            place.filter(|place| !self.root().starts_with(place)).ok_or(cause)
        })
    }
}
