//! Taking a database back whole or not at all, whoever seems to have written each of its files.

use std::{collections::BTreeMap, io};

use gix_object::Kind;
use serde::{Deserialize, Serialize};

use super::{Conflict, ConflictKind, Plan, Planner, skipped::Cause};
use crate::{
    base::{
        database::{self, HEADER_LENGTH, SHARED_MEMORY_SUFFIX, SIDE_FILE_SUFFIXES, WAL_SUFFIX},
        error::Result,
        id::Id,
        merge::OnConflict,
        path::RelPath,
        path_tree::Pin,
    },
    snapshot::{Lookup, Node, Reason, Snapshot, compare},
    store::Objects,
};

/// A larger database is compared by its files' bytes, without replaying its log.
const LARGEST_REPLAYED: u64 = 256 << 20;

/// A database's files and folders in one snapshot. Some may be left out.
pub(super) type Parts = BTreeMap<RelPath, Node>;

/// A main file with its side files, or the data folder of a database server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Database {
    pub path: RelPath,
    is_folder: bool,
    /// Its parts when the plan was made.
    #[serde(skip)]
    present: Parts,
}

/// A database as it was before and after some change.
pub(super) struct Transition {
    pub before: Parts,
    pub after: Parts,
}

/// A database that a plan will replace with an earlier version.
pub(super) struct Replacement {
    pub database: Database,
    pub target: Parts,
    /// The snapshot that has the folders above it.
    pub model: Snapshot,
}

impl Database {
    /// The paths that its parts lie at or below.
    pub(super) fn roots(&self) -> Vec<RelPath> {
        let mut roots = vec![self.path.clone()];
        if !self.is_folder {
            roots.extend(SIDE_FILE_SUFFIXES.map(|suffix| database::side_file(&self.path, suffix)));
        }
        roots
    }

    /// Whether it is a server's data folder, and not a main file with its side files.
    pub(super) fn is_folder(&self) -> bool {
        self.is_folder
    }

    pub(crate) fn contains(&self, path: &RelPath) -> bool {
        path.is_within(&self.path)
            || (!self.is_folder
                && database::main_file_of(path.as_bytes()) == Some(self.path.as_bytes()))
    }

    /// The files that it had when the plan was made.
    pub(crate) fn files(&self) -> impl Iterator<Item = &RelPath> {
        self.present.iter().filter(|(_, node)| node.folder().is_none()).map(|(path, _)| path)
    }

    /// Whether no part has come, gone or changed since the plan was made, planned or not.
    pub(crate) fn is_as_planned(&self, objects: &Objects, now: Snapshot) -> Result<bool> {
        Ok(self.parts_in(objects, now)? == self.present)
    }

    pub(super) fn parts_in(&self, objects: &Objects, snapshot: Snapshot) -> Result<Parts> {
        let mut parts = Parts::new();
        for difference in compare(objects, Snapshot::EMPTY, snapshot, &self.roots())? {
            match difference.new {
                // A server's socket holds no data.
                Some(Node::LeftOut(Reason::Special)) | None => {}
                Some(node @ Node::LeftOut(_)) if difference.on_the_way => {
                    parts.insert(self.path.clone(), node);
                }
                Some(_) if difference.on_the_way => {}
                Some(node) => {
                    parts.insert(difference.path, node.shallow());
                }
            }
        }
        Ok(parts)
    }

    /// Whether two versions hold the same data. Opening or closing a SQLite database rewrites its
    /// files, and changes no data.
    pub(super) fn has_same_data(&self, objects: &Objects, a: &Parts, b: &Parts) -> Result<bool> {
        if first_left_out(a).or(first_left_out(b)).is_some() {
            return Ok(false);
        }
        Ok(a == b || self.with_log_replayed(objects, a)? == self.with_log_replayed(objects, b)?)
    }

    fn with_log_replayed(&self, objects: &Objects, parts: &Parts) -> Result<Parts> {
        let mut parts = parts.clone();
        parts.remove(&database::side_file(&self.path, SHARED_MEMORY_SUFFIX));
        let wal_path = database::side_file(&self.path, WAL_SUFFIX);
        if let (Some(&Node::File { id, mode }), Some(&Node::File { id: wal, .. })) =
            (parts.get(&self.path), parts.get(&wal_path))
            && let Some(main) = objects.read_up_to(id, LARGEST_REPLAYED)?
            && let Some(wal) = objects.read_up_to(wal, LARGEST_REPLAYED)?
        {
            let id = Id::of(Kind::Blob, &database::replay_wal(main, &wal))?;
            parts.insert(self.path.clone(), Node::File { id, mode });
            parts.remove(&wal_path);
        }
        Ok(parts)
    }
}

fn first_left_out(parts: &Parts) -> Option<Reason> {
    parts.values().find_map(Node::left_out)
}

/// Finds the databases that paths belong to, by the evidence in a few snapshots.
pub(super) struct Finder<'a> {
    objects: &'a Objects,
    snapshots: Vec<Lookup<'a>>,
    data_folders: BTreeMap<RelPath, bool>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(objects: &'a Objects, snapshots: &[Snapshot]) -> Self {
        let snapshots = snapshots.iter().map(|&snapshot| Lookup::new(objects, snapshot)).collect();
        Self { objects, snapshots, data_folders: BTreeMap::new() }
    }

    pub(super) fn database_of(&mut self, path: &RelPath) -> Result<Option<Database>> {
        let found = |path, is_folder| Some(Database { path, is_folder, present: Parts::new() });
        for folder in [path.clone()].into_iter().chain(path.ancestors()) {
            if self.is_data_folder(&folder)? {
                return Ok(found(folder, true));
            }
        }
        let Some(main) = database::main_file_of(path.as_bytes()).map(RelPath::from_bytes) else {
            return Ok(if self.is_main_file(path)? { found(path.clone(), false) } else { None });
        };
        let is_side_file = self.is_main_file(&main)? || self.has_header(path, |_| true)?;
        Ok(if is_side_file { found(main, false) } else { None })
    }

    fn is_data_folder(&mut self, folder: &RelPath) -> Result<bool> {
        if let Some(&known) = self.data_folders.get(folder) {
            return Ok(known);
        }
        let mut is_data_folder = false;
        for snapshot in &mut self.snapshots {
            if let Some(Node::Dir { snapshot: below, .. }) = snapshot.get(folder)? {
                let entries = snapshot.entries(below)?;
                is_data_folder |= database::is_data_folder(|name| {
                    entries.binary_search_by(|entry| entry.name[..].cmp(name)).is_ok()
                });
            }
        }
        self.data_folders.insert(folder.clone(), is_data_folder);
        Ok(is_data_folder)
    }

    fn is_main_file(&mut self, path: &RelPath) -> Result<bool> {
        if database::has_usual_extension(path.name()) {
            for snapshot in &mut self.snapshots {
                for suffix in SIDE_FILE_SUFFIXES {
                    let side_file = snapshot.get(&database::side_file(path, suffix))?;
                    if side_file.is_some_and(|node| node.blob().is_some()) {
                        return Ok(true);
                    }
                }
            }
        }
        self.has_header(path, database::has_size_of_main_file)
    }

    /// Whether some version of the file has a size that `fits`, and a database's header.
    fn has_header(&mut self, path: &RelPath, fits: fn(u64) -> bool) -> Result<bool> {
        for snapshot in &mut self.snapshots {
            let Some(Node::File { id, .. }) = snapshot.get(path)? else { continue };
            // A damaged object is reported by whatever needs its content.
            if self.objects.size(id).is_ok_and(fits) {
                let mut header = [0; HEADER_LENGTH];
                // Writing stops with an error once the header is full.
                let _ = self.objects.stream(id, &mut io::Cursor::new(&mut header[..]));
                if database::has_header(&header) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

impl Planner<'_> {
    /// Decides whether a database can go back over `transitions`, which are in order. That takes
    /// the data to be, now and between them, just as each transition left it.
    pub(super) fn take_back_database(
        &mut self,
        mut database: Database,
        transitions: Vec<Transition>,
        on_conflict: Option<OnConflict>,
        plan: &mut Plan,
    ) -> Result<Option<(Database, Parts)>> {
        let objects = self.objects;
        let mut changes = Vec::new();
        for transition in transitions {
            if transition.before != transition.after
                && !database.has_same_data(objects, &transition.before, &transition.after)?
            {
                changes.push(transition);
            }
        }
        let Some(target) = changes.first().map(|first| first.before.clone()) else {
            return Ok(None);
        };
        if let Some(reason) = changes.iter().find_map(|change| first_left_out(&change.after))
            && first_left_out(&target).is_none()
        {
            plan.skip(&database.roots(), Cause::NotComparable(reason));
            return Ok(None);
        }
        if !self.can_replace(&mut database, &target, plan)?
            || database.has_same_data(objects, &database.present, &target)?
        {
            return Ok(None);
        }
        let later_starts = changes.iter().skip(1).map(|change| &change.before);
        let mut is_untouched = true;
        for (change, next) in changes.iter().zip(later_starts.chain([&database.present])) {
            is_untouched &= database.has_same_data(objects, &change.after, next)?;
        }
        plan.databases.push(database.clone());
        if !is_untouched {
            let path = database.path.clone();
            plan.conflicts.push(Conflict {
                path,
                kind: ConflictKind::Unmergeable,
                lines: Vec::new(),
            });
            if on_conflict != Some(OnConflict::Overwrite) {
                plan.exceptions.declined.extend(database.roots());
                return Ok(None);
            }
        }
        Ok(Some((database, target)))
    }

    /// Whether all of `target` is held and all of the present is stored, so that one can replace
    /// the other. Otherwise the plan says why the database stays.
    pub(super) fn can_replace(
        &mut self,
        database: &mut Database,
        target: &Parts,
        plan: &mut Plan,
    ) -> Result<bool> {
        if let Some(reason) = first_left_out(target) {
            self.draft.leave(&database.path, reason);
            plan.exceptions.declined.extend(database.roots());
            return Ok(false);
        }
        database.present = database.parts_in(self.objects, self.history.snapshot(self.now))?;
        let Some(reason) = first_left_out(&database.present) else { return Ok(true) };
        let mut will_be_stored = false;
        for root in database.roots() {
            will_be_stored |= self.draft.want(&root, reason, Pin::Whole);
        }
        if !will_be_stored {
            plan.skip(&database.roots(), Cause::NotStorable(reason));
        }
        Ok(false)
    }

    /// Removes the parts that a replacement does not have. This comes before the other paths are
    /// drafted, so that a folder which holds only the database can go.
    pub(super) fn clear_database(&mut self, replacement: &Replacement) {
        let present = replacement.database.present.keys();
        for path in present.filter(|path| !replacement.target.contains_key(path)) {
            self.draft.set(path, None);
        }
    }

    /// Puts in a replacement's parts. This comes after the other paths, which make room for them.
    pub(super) fn fill_database(
        &mut self,
        replacement: &Replacement,
        plan: &mut Plan,
    ) -> Result<()> {
        let Replacement { database, target, model } = replacement;
        if target.is_empty() {
            return Ok(());
        }
        let mut model = Lookup::new(self.objects, *model);
        if let Some(blocker) = self.draft.make_way(&database.path, &mut model, false)? {
            plan.skip(&database.roots(), Cause::InTheWay(blocker));
            return Ok(());
        }
        for (path, node) in target {
            self.draft.set(path, Some(*node));
        }
        Ok(())
    }
}
