//! Finding out what a step has deleted, and dropping the links to all else.
//!
//! While a step runs, its set has a watch list in `saving/`. Whoever records the step's end, or
//! any later event, settles the set. Each stage can be repeated after a crash.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use backturn_sys::{
    self as sys,
    dir::Dir,
    fs::{Details, if_found},
    stamp::{FileKind, Stamp},
};

use super::{Content, Deleter, Entry, FileVersion, Manifest, SetFolder, manifest::read_deleter};
use crate::{
    base::{
        database,
        error::{Doing, Result},
        fault,
        path::RelPath,
    },
    store::{LockedStore, Store, layout},
};

/// A set whose links have not been sorted out yet.
pub(crate) struct WatchedSet {
    pub folder: SetFolder,
    /// `None` if an earlier attempt to settle it has only the dropping of links left to do.
    pub by: Option<Deleter>,
    list: PathBuf,
}

pub(super) fn watch(
    store: &LockedStore<'_>,
    folder: &SetFolder,
    by: &Deleter,
    listed: &Manifest,
) -> Result<()> {
    let lists = store.file(layout::SAVING);
    sys::fs::create_private_dir(&lists).doing("create", &lists)?;
    listed.write(store, &lists.join(&folder.name), by)
}

/// This costs one failed system call unless some set is watched.
pub(crate) fn watched_sets(store: &Store) -> Vec<WatchedSet> {
    let lists = SetFolder::all_in(&store.file(layout::SAVING)).into_iter();
    let watched = |list: SetFolder| WatchedSet {
        folder: SetFolder::named(store, &list.name),
        by: read_deleter(&list.path).ok(),
        list: list.path,
    };
    lists.map(watched).collect()
}

/// Drops the links that `goes` picks from the sets whose steps still run.
pub(crate) fn edit_watch_lists(
    store: &LockedStore<'_>,
    goes: impl Fn(&Entry) -> bool,
) -> Result<()> {
    for set in watched_sets(store) {
        let Ok((by, mut listed)) = Manifest::read(&set.list) else { continue };
        if let Ok(links) = set.folder.open() {
            for version in listed.entries.iter().filter(|entry| goes(entry)).filter_map(Entry::file)
            {
                if_found(links.remove_file(&version.name()))
                    .doing("remove a link from", &set.folder.path)?;
            }
        }
        listed.give_up(&goes);
        listed.write(store, &set.list, &by)?;
    }
    Ok(())
}

/// Adds what has been deleted so far to the set's manifest. If its step `has_ended`, all other
/// links are dropped, and the set is no longer watched. Returns the newly deleted entries.
pub(crate) fn settle(
    store: &LockedStore<'_>,
    root: &Path,
    set: &WatchedSet,
    has_ended: bool,
) -> Result<Vec<Entry>> {
    let known = if_found(set.folder.read_manifest()).doing("read", &set.folder.path)?;
    let mut manifest = known.map(|(_, manifest)| manifest).unwrap_or_default();
    let mut news = Vec::new();
    let is_emptied = fs::metadata(&set.list).doing("read", &set.list)?.len() == 0;
    if !is_emptied
        && let Some(links) = if_found(set.folder.open()).doing("open", &set.folder.path)?
    {
        let (by, listed) = Manifest::read(&set.list).doing("read", &set.list)?;
        let deleted = Survey { root, set: &set.folder, links: &links }.deleted_among(listed);
        news = deleted.entries;
        news.retain(|entry| manifest.position(&entry.path).is_none());
        if !news.is_empty() {
            manifest.entries.extend(news.iter().cloned());
            manifest.entries.sort_by(|a, b| a.path.cmp(&b.path));
            manifest.missed = deleted.missed;
            set.folder.write_manifest(store, &by, &manifest)?;
        }
    }
    if has_ended {
        // Once links are missing, the list would make moved files look deleted and unsaved.
        let empty_list = || {
            fs::File::create(&set.list)?;
            fault::point("save-settle")
        };
        empty_list().doing("write", &set.list)?;
        set.folder.sweep(&manifest)?;
        super::link::note_change_of_links(store);
        fs::remove_file(&set.list).doing("remove", &set.list)?;
        let _ = fs::remove_dir(store.file(layout::SAVING)); // It stays while it has other lists.
    }
    Ok(news)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    /// It is still there, or its loss does not matter.
    Survived,
    /// It has another name now.
    Moved,
    /// It is gone, and the set has it.
    Deleted,
    /// It is gone, and was never linked.
    Unsaved,
}

struct Survey<'a> {
    root: &'a Path,
    set: &'a SetFolder,
    links: &'a Dir,
}

impl Survey<'_> {
    fn deleted_among(&self, mut listed: Manifest) -> Manifest {
        let mut fates: Vec<Fate> =
            listed.entries.iter_mut().map(|entry| self.fate_of(entry)).collect();
        self.keep_folders_whole(&listed, &mut fates);
        self.pass_over_leftovers(&listed, &mut fates);
        follow_files(&listed, &mut fates);

        let mut deleted = Manifest { entries: Vec::new(), missed: listed.missed };
        deleted.missed.retain(|path| self.stamp(path).is_none());
        let mut unsaved = HashSet::new();
        for (entry, fate) in listed.entries.into_iter().zip(fates) {
            match fate {
                Fate::Deleted => deleted.entries.push(entry),
                Fate::Unsaved => {
                    if !unsaved.contains(&entry.path.parent()) {
                        deleted.missed.push(entry.path.clone());
                    }
                    unsaved.insert(entry.path);
                }
                Fate::Survived | Fate::Moved => {}
            }
        }
        deleted
    }

    fn stamp(&self, path: &RelPath) -> Option<Stamp> {
        Stamp::of_entry(&self.root.join(path))
    }

    fn fate_of(&self, entry: &mut Entry) -> Fate {
        let present = self.stamp(&entry.path);
        match (&mut entry.content, present.map(|stamp| stamp.kind())) {
            (Content::File(version), _) => self.fate_of_file(version, present),
            (Content::Folder { .. }, Some(FileKind::Dir)) | (Content::Link { .. }, Some(_)) => {
                Fate::Survived
            }
            _ => Fate::Deleted,
        }
    }

    fn fate_of_file(&self, version: &mut FileVersion, present: Option<Stamp>) -> Fate {
        if present.is_some_and(|stamp| stamp.inode == version.inode && version.matches(&stamp)) {
            return Fate::Survived;
        }
        let Ok(saved) = self.links.stat(&version.name()) else {
            return if present.is_some() { Fate::Survived } else { Fate::Unsaved };
        };
        if present.is_some_and(|stamp| stamp.inode == saved.inode) {
            return Fate::Survived;
        }
        let link = Details::of_entry(&self.set.path_of(version));
        if link.is_ok_and(|link| link.links >= version.links) {
            return Fate::Moved;
        }
        version.was_overwritten = !version.matches(&saved);
        Fate::Deleted
    }

    /// A repository or a database deletes files of its own all the time, and putting those back
    /// would damage it. So it only counts as deleted as a whole.
    fn keep_folders_whole(&self, listed: &Manifest, fates: &mut [Fate]) {
        for (position, folder) in listed.entries.iter().enumerate() {
            if !folder.is_indivisible_folder() {
                continue;
            }
            let inside = positions_below(listed, &folder.path);
            let has_surviving_file = inside.clone().any(|inner| {
                fates[inner] == Fate::Survived && listed.entries[inner].file().is_some()
            });
            if has_surviving_file && fates[position] == Fate::Survived {
                fates[inside].fill(Fate::Survived);
            } else if !inside.is_empty() {
                // A new one may have taken its place, with folders of the same names.
                for inner in inside.chain([position]) {
                    if listed.entries[inner].is_folder() {
                        fates[inner] = Fate::Deleted;
                    }
                }
            }
        }
    }

    /// Logs and the side files of databases come and go. They only matter if the folder or the
    /// database that they belong to is gone too.
    fn pass_over_leftovers(&self, listed: &Manifest, fates: &mut [Fate]) {
        for (position, entry) in listed.entries.iter().enumerate() {
            let Some(version) = entry.file().filter(|_| fates[position] != Fate::Survived) else {
                continue;
            };
            let is_deleted = |path: &RelPath| {
                listed.position(path).is_some_and(|other| fates[other] == Fate::Deleted)
            };
            let main_file = database::main_file_of(entry.path.as_bytes()).map(RelPath::from_bytes);
            let is_leftover = match main_file {
                Some(main) => !is_deleted(&main) && self.stamp(&main).is_some(),
                None => version.is_generated && !is_deleted(&entry.path.parent()),
            };
            if is_leftover {
                fates[position] = Fate::Survived;
            }
        }
    }
}

/// The positions of the entries below `folder`, which are next to each other.
fn positions_below(listed: &Manifest, folder: &RelPath) -> std::ops::Range<usize> {
    let first_possible = folder.join(b"");
    let start = listed.entries.partition_point(|entry| entry.path < first_possible);
    let count = listed.entries[start..].partition_point(|entry| entry.path.is_within(folder));
    start..start + count
}

/// A folder or a symlink has no link count that would show a move. So one that is gone shares the
/// fate of the files that were nearest to it.
fn follow_files(listed: &Manifest, fates: &mut [Fate]) {
    let rank =
        |fate: Fate| [Fate::Moved, Fate::Unsaved, Fate::Deleted].iter().position(|&f| f == fate);
    let mut fates_of_folders: HashMap<RelPath, Fate> = HashMap::new();
    for (entry, &fate) in listed.entries.iter().zip(&*fates) {
        if entry.file().is_some() && fate != Fate::Survived {
            for folder in entry.path.ancestors() {
                let known = fates_of_folders.entry(folder).or_insert(fate);
                if rank(fate) > rank(*known) {
                    *known = fate;
                }
            }
        }
    }
    fates_of_folders.retain(|folder, _| {
        listed.position(folder).is_some_and(|position| fates[position] == Fate::Deleted)
    });
    for (entry, fate) in listed.entries.iter().zip(fates) {
        if entry.file().is_none() && *fate == Fate::Deleted {
            let mut folders = [entry.path.clone()].into_iter().chain(entry.path.ancestors());
            *fate =
                folders.find_map(|folder| fates_of_folders.get(&folder).copied()).unwrap_or(*fate);
        }
    }
}
