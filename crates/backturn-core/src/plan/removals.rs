//! Searching the history for what was deleted. `recover` lists these removals, and plans from them.

use std::collections::HashSet;

use super::{databases::Finder, saved::is_asked_for};
use crate::{
    base::{error::Result, path::RelPath},
    diff::{ChangeKind, FileChange, LostPath, losses, moves::Moves, renames},
    history::{Author, Checkpoint, Effect, History, Position, SavedEntry, Segment},
    saved::{Coverage, Entry, SavedSet},
    snapshot::{Difference, Lookup, Node, Reason, Snapshot, compare},
    store::Objects,
};

/// Says whether anything is at a path of the workspace now. A checkpoint cannot say that of a
/// path in a folder which it leaves out.
pub(crate) type Exists<'a> = &'a dyn Fn(&RelPath) -> bool;

/// What went away between two neighbouring checkpoints.
pub(crate) struct Removal<'a> {
    pub segment: &'a Segment,
    /// The workspace's own folder was deleted.
    pub is_whole_workspace: bool,
    /// `.git` went with it and is still missing, and the earlier checkpoint knows its state.
    pub has_repository: bool,
    /// What the earlier checkpoint holds of it, folders before their content.
    pub held: Vec<Removed>,
    /// What no checkpoint holds of it, and was saved by hard links just before.
    pub saved: Vec<RemovedAndSaved<'a>>,
    /// What neither holds of it, and is still missing.
    pub lost: Vec<LostPath>,
    /// The dependencies and build output among it.
    pub regenerable: Vec<RelPath>,
}

/// A file, symlink or folder that a checkpoint holds and the next one lacks.
pub(crate) struct Removed {
    pub path: RelPath,
    pub node: Node,
    /// Nothing has taken its place since.
    pub is_missing: bool,
    /// The file only got another name, or the folder held nothing but such files.
    pub was_renamed: bool,
}

/// A file, symlink or folder that a saved set holds.
pub(crate) struct RemovedAndSaved<'a> {
    pub saved: SavedEntry<'a>,
    /// Nothing has taken its place since.
    pub is_missing: bool,
}

impl Removal<'_> {
    /// The saved entries that nothing has taken the place of, folders before their content.
    pub(crate) fn missing_saved(&self) -> impl Iterator<Item = &Entry> {
        self.saved.iter().filter(|each| each.is_missing).map(|each| each.saved.entry)
    }
}

impl Removed {
    pub(crate) fn is_file(&self) -> bool {
        self.node.blob().is_some()
    }
}

/// Finds the removals in a history that ends with the workspace as it is now.
#[derive(Clone, Copy)]
pub(crate) struct Removals<'a> {
    pub history: &'a History,
    pub objects: &'a Objects,
    pub exists: Exists<'a>,
}

impl<'a> Removals<'a> {
    /// The removals at or below `path` in every session, the newest first. Each is worked out only
    /// when it is reached.
    pub(crate) fn below(self, path: &RelPath) -> impl Iterator<Item = Result<Removal<'a>>> {
        let segments = self.history.segments().iter().rev();
        segments.filter_map(move |segment| self.in_segment(segment, path).transpose())
    }

    /// Who deleted `path` in `removal`.
    pub(crate) fn author(&self, removal: &Removal<'_>, path: &RelPath) -> Result<Author> {
        let deletion = Difference {
            path: path.clone(),
            old: Some(Node::Dir { snapshot: Snapshot::EMPTY, mode: 0 }),
            new: None,
            ignored: false,
            data: false,
            on_the_way: false,
        };
        let mut authored = self.history.attribute(self.objects, removal.segment, vec![deletion])?;
        Ok(authored.pop().map_or(Author::Unclear, |change| change.by))
    }

    pub(super) fn is_redo(&self, removal: &Removal<'_>) -> bool {
        let operation = self.history.record(removal.segment.to).operation();
        operation.is_some_and(|operation| matches!(operation.effect, Effect::Redo { .. }))
    }

    fn checkpoint(&self, at: Position) -> &'a Checkpoint {
        self.history.checkpoint(at).expect("a segment ends at checkpoints")
    }

    fn in_segment(&self, segment: &'a Segment, path: &RelPath) -> Result<Option<Removal<'a>>> {
        // A bisect in place only visits old states, and comes back.
        let operation = self.history.record(segment.to).operation();
        if operation.is_some_and(|operation| matches!(operation.effect, Effect::BisectMove {})) {
            return Ok(None);
        }
        let before = self.checkpoint(segment.from);
        let after = self.checkpoint(segment.to);
        let is_whole_workspace = self.deletes_workspace(before, after);
        // A file in a new folder at the same path is another file, whatever its name.
        let remaining = if is_whole_workspace { Snapshot::EMPTY } else { after.snapshot };
        let filter = if path.is_root() { &[] } else { std::slice::from_ref(path) };
        let mut differences = compare(self.objects, before.snapshot, remaining, filter)?;
        differences.retain(|difference| !difference.on_the_way);

        let sets = self.history.saved_between(segment.from, segment.to);
        let coverage = Coverage::new(&sets, |_| true);
        let mut lost = losses::between(self.objects, before, after, &coverage)?;
        let mut regenerable = losses::regenerable(&differences, &lost);
        Moves::between(self.history, self.objects, segment.from, segment.to)?
            .remove_from(&mut lost);

        regenerable.retain(|path| !(self.exists)(path) && !coverage.has(path));
        lost.retain(|lost| {
            // backturn itself only moves a `.git` into the store.
            let is_set_aside = operation.is_some() && lost.reason == Reason::Repository;
            lost.kind == ChangeKind::Deleted
                && !is_set_aside
                && (lost.path.is_within(path) || path.is_within(&lost.path))
                && !(self.exists)(&lost.path)
        });

        let mut held = Vec::new();
        for Difference { path, old, new, .. } in differences {
            if let (Some(node), None) = (old, new)
                && node.left_out().is_none()
            {
                let is_missing = !(self.exists)(&path);
                held.push(Removed { path, node, is_missing, was_renamed: false });
            }
        }
        if held.iter().any(|removed| removed.is_missing) {
            held = self.without_parts_of_living_databases(held, before.snapshot, remaining)?;
            if !is_whole_workspace {
                self.note_renames(&mut held, before.snapshot, remaining)?;
            }
        }
        let dot_git = RelPath::from_bytes(".git");
        let has_repository = self.history.removes_git(segment)
            && dot_git.is_within(path)
            && !(self.exists)(&dot_git);
        let saved = self.saved_in(segment, filter);
        if held.is_empty() && saved.is_empty() && lost.is_empty() && !has_repository {
            return Ok(None);
        }
        Ok(Some(Removal {
            segment,
            is_whole_workspace,
            has_repository,
            held,
            saved,
            lost,
            regenerable,
        }))
    }

    fn saved_in(&self, segment: &Segment, filter: &[RelPath]) -> Vec<RemovedAndSaved<'a>> {
        let mut found = Vec::new();
        for set in self.history.saved_by_end_of(segment) {
            let filter = &[filter, &git_folders_of_worktrees(set, filter)].concat();
            // The folders that lead to a path only matter if the set has that path too.
            if !set.held().any(|entry| entry.path.passes(filter)) {
                continue;
            }
            for entry in set.held().filter(|entry| is_asked_for(entry, filter)) {
                let is_missing = !(self.exists)(&entry.path);
                found.push(RemovedAndSaved { saved: SavedEntry { set, entry }, is_missing });
            }
        }
        found
    }

    /// The checkpoint of a deleted workspace is empty, like that of an emptied one. It was deleted
    /// if its folder is gone by now, or is another folder.
    fn deletes_workspace(&self, before: &Checkpoint, after: &Checkpoint) -> bool {
        let now = self.checkpoint(self.history.last_position());
        before.folder != after.folder
            || (after.snapshot == Snapshot::EMPTY
                && (now.folder != before.folder || !(self.exists)(&RelPath::default())))
    }

    /// A database deletes its own logs as it works. Putting one back beside a later version of the
    /// database would corrupt it, so a part counts only if the database went too, and is still gone.
    fn without_parts_of_living_databases(
        &self,
        held: Vec<Removed>,
        before: Snapshot,
        after: Snapshot,
    ) -> Result<Vec<Removed>> {
        let now = self.history.snapshot(self.history.last_position());
        let mut earlier = Finder::new(self.objects, &[before]);
        let mut later = Finder::new(self.objects, &[after, now]);
        let mut after = Lookup::new(self.objects, after);
        let mut kept = Vec::new();
        for removed in held {
            let is_living = match earlier.database_of(&removed.path)? {
                Some(database) if removed.is_missing && database.is_folder() => {
                    later.database_of(&database.path)?.is_some()
                }
                Some(database) if removed.is_missing => {
                    (self.exists)(&database.path) || after.get(&database.path)?.is_some()
                }
                _ => false,
            };
            if !is_living {
                kept.push(removed);
            }
        }
        Ok(kept)
    }

    fn note_renames(&self, held: &mut [Removed], before: Snapshot, after: Snapshot) -> Result<()> {
        // The new name may lie anywhere, so this compares the whole workspace.
        let mut changes = Vec::new();
        for difference in compare(self.objects, before, after, &[])? {
            if !difference.is_unknown() {
                changes.extend(FileChange::split(difference, Author::Unclear));
            }
        }
        let paired = renames::pair(self.objects, changes)?;
        let old_names: HashSet<RelPath> =
            paired.into_iter().filter_map(|change| change.old_path).collect();

        let mut folders_with_renames = HashSet::new();
        let mut folders_with_deletions = HashSet::new();
        for file in held.iter_mut().filter(|removed| removed.is_file()) {
            file.was_renamed = old_names.contains(&file.path);
            if file.was_renamed {
                folders_with_renames.extend(file.path.ancestors());
            } else {
                folders_with_deletions.extend(file.path.ancestors());
            }
        }
        // Folders come before their content, so an empty one can follow the folder that it was in.
        let mut renamed_folders = HashSet::new();
        for folder in held.iter_mut().filter(|removed| !removed.is_file()) {
            folder.was_renamed = !folders_with_deletions.contains(&folder.path)
                && (folders_with_renames.contains(&folder.path)
                    || renamed_folders.contains(&folder.path.parent()));
            if folder.was_renamed {
                renamed_folders.insert(folder.path.clone());
            }
        }
        Ok(())
    }
}

/// The saved folders under `.git/worktrees` that belong to the worktrees at or below `paths`. A
/// worktree has its `HEAD` and index there, and git does not know it without them.
fn git_folders_of_worktrees(set: &SavedSet, paths: &[RelPath]) -> Vec<RelPath> {
    if paths.is_empty() {
        return Vec::new();
    }
    // The worktree itself may have come back already.
    let entries = set.manifest().entries.iter().map(|entry| &entry.path);
    let dot_git_files: Vec<&RelPath> =
        entries.filter(|path| path.name() == b".git" && path.passes(paths)).collect();
    let mut folders = Vec::new();
    for entry in set.held().filter(|entry| entry.path.name() == b"gitdir" && entry.is_git_data()) {
        // This file holds the path of its worktree's `.git` file.
        let Some(version) = entry.file() else { continue };
        let Ok(text) = std::fs::read(set.folder.path.join(version.number.to_string())) else {
            continue;
        };
        let is_named =
            |path: &&RelPath| text.trim_ascii_end().ends_with(&[b"/", path.as_bytes()].concat());
        if dot_git_files.iter().any(is_named) {
            folders.push(entry.path.parent());
        }
    }
    folders
}
