//! Fitting a plan's saved entries to the folder as it is. Nothing is ever overwritten for them.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
};

use backturn_sys::{
    open_files::{Access, OpenFiles},
    stamp::{FileKind, Stamp},
};

use crate::{
    base::{database, path::RelPath},
    diff::ChangeKind,
    git_state::NO_REPOSITORY,
    history::{History, Span},
    plan::{Plan, SavedObstacle, Transfer},
    saved::{Content, Entry, SetFolder},
    snapshot::{Lookup, Node},
    store::Store,
};

/// What will be at a path once a plan's other actions are carried out.
#[derive(Clone, Copy, PartialEq)]
enum Occupant {
    Nothing,
    Folder,
    Other,
}

pub(super) struct Fitter<'a> {
    pub root: &'a Path,
    pub store: &'a Store,
    pub history: &'a History,
}

impl Fitter<'_> {
    pub(super) fn fit(&self, plan: &mut Plan) {
        if plan.transfers.items.is_empty() {
            return;
        }
        let mut items = std::mem::take(&mut plan.transfers.items);
        // What is in a `.git` that is set aside goes with it, and comes back with it.
        if plan.git_move().is_some_and(|git| git.after == NO_REPOSITORY) {
            items.retain(|item| item.entry.path.names().next() != Some(b".git"));
        }
        items.sort_by(|a, b| a.entry.path.cmp(&b.entry.path));
        items.dedup_by(|a, b| a.entry.path == b.entry.path);
        let mut obstacles = if plan.transfers.is_withdrawal {
            self.check_withdrawals(&mut items)
        } else {
            self.check_saved_files(&mut items, plan);
            self.check_places(&mut items, plan)
        };
        keep_together(&items, &mut obstacles);

        let mut staying: BTreeMap<SavedObstacle, Vec<RelPath>> = BTreeMap::new();
        for item in items.extract_if(.., |item| obstacles.contains_key(&item.entry.path)) {
            staying.entry(obstacles[&item.entry.path]).or_default().push(item.entry.path);
        }
        for (obstacle, paths) in staying {
            plan.skip_saved(&paths, obstacle);
        }
        if plan.transfers.is_withdrawal {
            self.keep_folders_in_use(&mut items, plan);
        } else {
            self.add_folders_above(&mut items, plan);
        }
        plan.set_transfers(items);
    }

    fn stamp(&self, path: &RelPath) -> Option<Stamp> {
        Stamp::of_entry(&self.root.join(path))
    }

    /// A program that still had a deleted file open may have written to it since.
    fn check_saved_files(&self, items: &mut Vec<Transfer>, plan: &mut Plan) {
        items.retain_mut(|item| {
            let Content::File(version) = &mut item.entry.content else { return true };
            let link = SetFolder::named(self.store, &item.set).path_of(version);
            let Some(stamp) = Stamp::of_entry(&link) else {
                plan.add_saved_loss(&item.entry, ChangeKind::Deleted);
                return false;
            };
            if !version.matches(&stamp) {
                version.size = stamp.size;
                version.mtime = stamp.mtime;
                version.was_overwritten = true;
                plan.add_saved_loss(&item.entry, ChangeKind::Modified);
            }
            true
        });
    }

    /// Marks the items that are in place, and returns what keeps others from coming back.
    fn check_places(&self, items: &mut [Transfer], plan: &Plan) -> HashMap<RelPath, SavedObstacle> {
        let mut after = Outcome::of(self.root, plan);
        let mut obstacles = HashMap::new();
        for item in items {
            let entry = &item.entry;
            let is_free = match after.at(&entry.path) {
                Occupant::Nothing => {
                    entry.path.ancestors().all(|folder| after.at(&folder) != Occupant::Other)
                }
                Occupant::Folder => {
                    item.is_in_place = true;
                    let is_empty = || {
                        let listing = self.root.join(&entry.path).read_dir();
                        listing.is_ok_and(|mut listing| listing.next().is_none())
                    };
                    entry.is_folder() && (!entry.is_indivisible_folder() || is_empty())
                }
                Occupant::Other => {
                    item.is_in_place = true;
                    self.is_unchanged(entry)
                }
            };
            if !is_free {
                obstacles.insert(entry.path.clone(), SavedObstacle::Occupied);
            }
        }
        obstacles
    }

    /// Whether the workspace has the file or the symlink of `entry` at its path.
    fn is_unchanged(&self, entry: &Entry) -> bool {
        match &entry.content {
            Content::File(version) => {
                self.stamp(&entry.path).is_some_and(|now| version.matches(&now))
            }
            Content::Link { target } => {
                self.root.join(&entry.path).read_link().is_ok_and(|now| now == target.as_ref())
            }
            Content::Folder { .. } => false,
        }
    }

    /// Drops the items that are gone, and returns what keeps others from going into the store.
    fn check_withdrawals(&self, items: &mut Vec<Transfer>) -> HashMap<RelPath, SavedObstacle> {
        let mut obstacles = HashMap::new();
        let open_files = OpenFiles::default();
        let is_being_written = |path: &RelPath| {
            let file = std::fs::File::open(self.root.join(path));
            file.is_ok_and(|file| open_files.holders(&file, Access::Write).is_some())
        };
        items.retain(|item| self.stamp(&item.entry.path).is_some());
        let paths: HashSet<&RelPath> = items.iter().map(|item| &item.entry.path).collect();
        let mut indivisible: Option<&RelPath> = None;
        for Transfer { entry, .. } in &*items {
            if entry.is_indivisible_folder() {
                indivisible = Some(&entry.path);
            }
            let has_changed = match entry.content {
                // Any other folder is only removed if it is empty by then.
                Content::Folder { .. } => {
                    indivisible.is_some_and(|folder| entry.path.is_within(folder))
                        && self.has_other_entries(&entry.path, &paths)
                }
                Content::File(_) => !self.is_unchanged(entry) || is_being_written(&entry.path),
                Content::Link { .. } => !self.is_unchanged(entry),
            };
            if has_changed {
                obstacles.insert(entry.path.clone(), SavedObstacle::Changed);
            }
        }
        obstacles
    }

    /// Takes out of a withdrawal each folder that will not be empty.
    fn keep_folders_in_use(&self, items: &mut Vec<Transfer>, plan: &Plan) {
        let removals = plan.actions.iter().filter(|action| action.after.is_none());
        let mut going: HashSet<&RelPath> = removals.map(|action| &action.path).collect();
        going.extend(items.iter().map(|item| &item.entry.path));
        let mut staying = HashSet::new();
        for Transfer { entry, .. } in items.iter().rev() {
            if entry.is_folder() && self.has_other_entries(&entry.path, &going) {
                going.remove(&entry.path);
                staying.insert(entry.path.clone());
            }
        }
        items.retain(|item| !staying.contains(&item.entry.path));
    }

    fn has_other_entries(&self, folder: &RelPath, known: &HashSet<&RelPath>) -> bool {
        let mut entries = self.root.join(folder).read_dir().into_iter().flatten().flatten();
        entries.any(|entry| !known.contains(&folder.join(entry.file_name().as_encoded_bytes())))
    }

    /// Adds the missing folders that lead to `items`, as the step that deleted those found them.
    fn add_folders_above(&self, items: &mut Vec<Transfer>, plan: &Plan) {
        let mut after = Outcome::of(self.root, plan);
        let mut known: HashSet<RelPath> =
            items.iter().map(|item| item.entry.path.clone()).collect();
        let mut folders = Vec::new();
        for item in &*items {
            for folder in item.entry.path.ancestors() {
                if !known.insert(folder.clone()) || after.at(&folder) != Occupant::Nothing {
                    break;
                }
                let span = Span::of_deleter(&plan.transfers.deleters[&item.set]);
                let mode = self.mode_before(&span, &folder).unwrap_or(0o755);
                folders.push(Transfer::folder_above(item, folder, mode));
            }
        }
        items.extend(folders);
        items.sort_by(|a, b| a.entry.path.cmp(&b.entry.path));
    }

    fn mode_before(&self, span: &Span, folder: &RelPath) -> Option<u32> {
        let checkpoint = self.history.checkpoint(self.history.bounds(span)?.0)?;
        Lookup::new(&self.store.objects, checkpoint.snapshot).get(folder).ok()??.mode()
    }
}

/// Spreads each obstacle to all of a repository or a database.
fn keep_together(items: &[Transfer], obstacles: &mut HashMap<RelPath, SavedObstacle>) {
    if obstacles.is_empty() {
        return;
    }
    let entries = || items.iter().map(|item| &item.entry);
    let indivisible: HashSet<&RelPath> =
        entries().filter(|entry| entry.is_indivisible_folder()).map(|entry| &entry.path).collect();
    let whole_of = |path: &RelPath| {
        let main_file = database::main_file_of(path.as_bytes()).map(RelPath::from_bytes);
        let folder = path.ancestors().find(|folder| indivisible.contains(folder));
        folder.or(main_file).unwrap_or_else(|| path.clone())
    };
    let mut blocked: HashMap<RelPath, SavedObstacle> = HashMap::new();
    for (path, &obstacle) in &*obstacles {
        let known = blocked.entry(whole_of(path)).or_insert(obstacle);
        *known = obstacle.min(*known);
    }
    for entry in entries() {
        if let Some(&obstacle) = blocked.get(&whole_of(&entry.path)) {
            obstacles.insert(entry.path.clone(), obstacle);
        }
    }
}

/// The workspace as a plan's other actions leave it.
struct Outcome<'a> {
    root: &'a Path,
    planned: HashMap<&'a RelPath, Option<Node>>,
    known: HashMap<RelPath, Occupant>,
}

impl<'a> Outcome<'a> {
    fn of(root: &'a Path, plan: &'a Plan) -> Self {
        let planned = plan.actions.iter().map(|action| (&action.path, action.after)).collect();
        Self { root, planned, known: HashMap::new() }
    }

    fn at(&mut self, path: &RelPath) -> Occupant {
        if let Some(&known) = self.known.get(path) {
            return known;
        }
        let is_folder = match self.planned.get(path).copied() {
            Some(after) => after.map(|node| node.folder().is_some()),
            // No symlink is followed, so nothing lies below what is not a folder.
            None if !path.parent().is_root() && self.at(&path.parent()) != Occupant::Folder => None,
            None => {
                Stamp::of_entry(&self.root.join(path)).map(|stamp| stamp.kind() == FileKind::Dir)
            }
        };
        let occupant = match is_folder {
            None => Occupant::Nothing,
            Some(true) => Occupant::Folder,
            Some(false) => Occupant::Other,
        };
        self.known.insert(path.clone(), occupant);
        occupant
    }
}
