//! Giving each file at risk a second name in the store.

use std::{collections::BTreeSet, io, time::Instant};

use backturn_sys::{self as sys, dir::Dir, stamp::Stamp};

use super::{Deleter, Entry, FileVersion, Manifest, Request, SetFolder, list::list, settle};
use crate::{
    base::{
        error::{Doing, Result},
        fault,
        path::RelPath,
    },
    snapshot::Inventory,
    store::{LockedStore, Store, layout},
};

/// What is at risk and could not be saved.
#[derive(Debug, Default)]
pub(crate) struct Unprotected {
    pub paths: BTreeSet<RelPath>,
    /// Why the first of them could not.
    pub cause: String,
}

impl Unprotected {
    pub(super) fn add(&mut self, path: &RelPath, cause: &io::Error) {
        if self.paths.is_empty() {
            self.cause = match cause.kind() {
                io::ErrorKind::TimedOut => "there was no time to link it all".to_owned(),
                io::ErrorKind::CrossesDevices => {
                    "the store is on another file system; `store.path` can move it".to_owned()
                }
                _ => cause.to_string(),
            };
        }
        self.paths.insert(path.clone());
    }

    /// Replaces the paths by the ones that `backturn status` lists as left out.
    fn name_as_left_out(&mut self, uncaptured: &Inventory) {
        let outermost = |path: &RelPath| {
            let folders = path.ancestors().filter(|folder| uncaptured.get(folder).is_some());
            folders.last().unwrap_or_else(|| path.clone())
        };
        self.paths = self.paths.iter().map(outermost).collect();
    }
}

/// Links what `request` puts at risk, for the step `by`. Returns what it could not link.
pub(crate) fn link(store: &LockedStore<'_>, request: &Request<'_>, by: &Deleter) -> Unprotected {
    let mut unprotected = Unprotected::default();
    let Ok(root) = Dir::open(request.root) else { return unprotected };
    let listed = list(request, &root, &mut unprotected);
    if !listed.entries.is_empty() {
        match begin_set(store, by, &listed) {
            Ok(set) => {
                link_files(request, &root, &set, &listed.entries, &mut unprotected);
                note_change_of_links(store);
            }
            Err(cause) => {
                unprotected.cause = cause.to_string();
                unprotected.paths.extend(listed.entries.into_iter().map(|entry| entry.path));
            }
        }
    }
    unprotected.name_as_left_out(request.uncaptured);
    unprotected
}

/// Notes that links were made or dropped just now, which has changed their files' ctimes.
pub(super) fn note_change_of_links(store: &Store) {
    let _ = sys::fs::touch(&store.file(layout::LINKED)); // Without it, files only look newer.
}

/// When the file with this stamp last changed, in nanoseconds. That is its ctime, unless one of
/// backturn's own links may have set that.
pub(crate) fn last_change(store: &Store, stamp: &Stamp) -> i64 {
    match Stamp::at(&store.file(layout::LINKED)) {
        Some(marker) if stamp.ctime <= marker.mtime => stamp.mtime.min(stamp.ctime),
        _ => stamp.ctime,
    }
}

/// Makes the set's folder. Its watch list comes first, so that no crash leaves unknown links.
fn begin_set(store: &LockedStore<'_>, by: &Deleter, listed: &Manifest) -> Result<Dir> {
    let folder = SetFolder::named(store, &format!("{:013}-{:08x}", by.time, fastrand::u32(..)));
    settle::watch(store, &folder, by, listed)?;
    let create = sys::fs::create_private_dir(&folder.path).and_then(|()| folder.open());
    create.doing("create", &folder.path)
}

fn link_files(
    request: &Request<'_>,
    root: &Dir,
    set: &Dir,
    entries: &[Entry],
    unprotected: &mut Unprotected,
) {
    let mut files: Vec<(&RelPath, &FileVersion)> =
        entries.iter().filter_map(|entry| Some((&entry.path, entry.file()?))).collect();
    // If the time runs out, the large files are safe. The rest stay together by folder.
    files.sort_by_key(|(_, version)| version.size < 1 << 20);
    let mut linker = Linker { request, set, can_clone: true };
    for siblings in files.chunk_by(|a, b| a.0.parent() == b.0.parent()) {
        let Ok(dir) = root.descend(&siblings[0].0.parent()) else { continue };
        for (path, version) in siblings {
            match linker.link_or_clone(&dir, path.name(), version) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    unprotected.add(path, &cause);
                }
                _ => {}
            }
        }
    }
}

struct Linker<'a> {
    request: &'a Request<'a>,
    set: &'a Dir,
    /// No attempt to clone has failed yet.
    can_clone: bool,
}

impl Linker<'_> {
    fn link_or_clone(&mut self, dir: &Dir, name: &[u8], version: &FileVersion) -> io::Result<()> {
        if Instant::now() >= self.request.deadline {
            return Err(io::ErrorKind::TimedOut.into());
        }
        fault::point("save-link")?;
        let linked = if self.request.risk.forbids_link_to(name) {
            Err(io::Error::other("the command compresses it, and would refuse a linked file"))
        } else {
            dir.hard_link(name, self.set, &version.name())
        };
        // A clone can cross the subvolumes of one file system, and needs no right to write.
        if linked.is_err() && self.can_clone {
            self.can_clone = self.clone_file(dir, name, version).is_ok();
            if self.can_clone {
                return Ok(());
            }
        }
        linked
    }

    fn clone_file(&self, dir: &Dir, name: &[u8], version: &FileVersion) -> io::Result<()> {
        let (original, _) = dir.open_file(name)?;
        let clone = self.set.create_clone(&version.name(), &original)?;
        let cloned = original.metadata().and_then(|found| clone.set_modified(found.modified()?));
        if cloned.is_err() {
            self.set.remove_file(&version.name())?;
        }
        cloned
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::progress::Progress,
        saved::Risk,
        snapshot::{Listed, Reason},
    };

    #[test]
    fn past_the_time_limit_all_that_is_at_risk_is_named() {
        let project = tempfile::tempdir().unwrap();
        let store_dir = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(project.path().join("data/rows")).unwrap();
        std::fs::write(project.path().join("big"), "content").unwrap();
        let mut uncaptured = Inventory::default();
        let file = Listed::File { size: 7, mtime: 0, inode: 0 };
        uncaptured.insert(RelPath::from_bytes("big"), Reason::TooLarge, file);
        uncaptured.insert(RelPath::from_bytes("data"), Reason::Ignored, Listed::UnlistedFolder);
        let request = Request {
            root: project.path(),
            risk: &Risk::of("git clean -xfd", |_| false).unwrap(),
            uncaptured: &uncaptured,
            forgotten: &BTreeSet::new(),
            own_folders: [store_dir.path(); 2],
            deadline: Instant::now(),
        };
        let store = Store::create(store_dir.path()).unwrap();
        let by = Deleter { session: "s".to_owned(), turn: 1, step: None, time: 0 };

        let unprotected = link(&store.lock(&Progress::default()).unwrap(), &request, &by);
        let paths: Vec<String> = unprotected.paths.iter().map(ToString::to_string).collect();
        assert_eq!(paths, ["big", "data"]);
        assert!(unprotected.cause.contains("no time"));
    }
}
