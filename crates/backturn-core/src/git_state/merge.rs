//! Taking changes back out of a repository that has moved on, as with the lines of a file: what has
//! not changed since goes back, and what has is a conflict.

use std::collections::{BTreeSet, HashMap};

use bstr::BString;
use gix_object::Kind;

use super::{
    Ancestry, GitState, RefName, StoredFile,
    changes::{changed_refs, changes, stashes_not_in},
    head_name, is_remote_tracking,
    read::OPERATION_DETAILS,
    staged::Staged,
};
use crate::{
    base::{
        error::Result,
        id::Id,
        merge::{OnConflict, merge},
        path::RelPath,
    },
    store::{Batch, Objects},
};

/// A state, from which changes are taken back one after the other, the newest first.
pub(crate) struct Merge<'a> {
    objects: &'a Objects,
    batch: &'a Batch<'a>,
    /// In a conflict, the change goes back anyway. Otherwise what is there stays.
    overwrites: bool,
    state: GitState,
    /// The state's index, once a change has needed its entries.
    staged: Option<Staged>,
    /// The content of merged files, which cannot be read from the batch.
    merged: HashMap<Id, Vec<u8>>,
    outcome: MergeOutcome,
}

#[derive(Default)]
pub(crate) struct MergeOutcome {
    pub state: GitState,
    /// Each is a path that starts with `.git`, such as `.git/refs/heads/main`.
    pub conflicts: BTreeSet<RelPath>,
    /// The branches that stay, since another work tree is on them.
    pub in_use: BTreeSet<RefName>,
    /// The paths that were staged differently since, and stay so.
    pub restaged: BTreeSet<BString>,
}

impl<'a> Merge<'a> {
    pub(crate) fn new(
        objects: &'a Objects,
        batch: &'a Batch<'a>,
        now: GitState,
        on_conflict: OnConflict,
    ) -> Self {
        Self {
            objects,
            batch,
            overwrites: on_conflict == OnConflict::Overwrite,
            state: now,
            staged: None,
            merged: HashMap::new(),
            outcome: MergeOutcome::default(),
        }
    }

    pub(crate) fn finish(mut self) -> Result<MergeOutcome> {
        self.store_index()?;
        Ok(MergeOutcome { state: self.state, ..self.outcome })
    }

    fn store_index(&mut self) -> Result<()> {
        if let Some(staged) = &self.staged {
            self.state.index = staged.store(self.batch)?;
        }
        Ok(())
    }

    /// Notes a conflict at `name` in git's folder, and returns whether the change goes back anyway.
    fn conflict(&mut self, name: &[u8]) -> bool {
        let dot_git = RelPath::from_bytes(".git");
        self.outcome.conflicts.insert(if name.is_empty() { dot_git } else { dot_git.join(name) });
        self.overwrites
    }

    /// Takes back the change from `old` to `new`.
    pub(crate) fn take_back(&mut self, old: &GitState, new: &GitState) -> Result<()> {
        if !old.exists || !self.state.exists {
            return self.take_back_whole(old, new);
        }
        // Refs and objects of one format cannot go into a repository of another.
        if self.state.format != old.format && self.state.files.contains_key("config") {
            return self.take_back_whole(old, new);
        }
        self.state.format = old.format;
        self.state.lacks_objects &= old.lacks_objects;
        self.state.shallow = self.state.shallow.or(old.shallow.filter(|_| !new.exists));
        let is_on_same_commit = self.state.head_commit() == new.head_commit();
        self.take_back_refs(old, new);
        // An index and an operation only make sense beside their own commit.
        let moved_head = old.head_commit() != new.head_commit();
        let is_back = self.state.head_commit() == old.head_commit();
        if is_back || !moved_head {
            self.take_back_index(old, new, moved_head && !is_on_same_commit)?;
            self.take_back_operation(old, new);
        }
        self.take_back_stash(old, new);
        self.take_back_files(old, new)
    }

    /// For a repository that is made, removed or replaced as a whole.
    fn take_back_whole(&mut self, old: &GitState, new: &GitState) -> Result<()> {
        self.store_index()?;
        let is_same = |a: &GitState, b: &GitState| changes(self.objects, a, b).is_empty();
        if is_same(old, new) || is_same(old, &self.state) {
            return Ok(());
        }
        if is_same(new, &self.state) || self.conflict(b"") {
            self.state = old.clone();
            self.staged = None;
        }
        Ok(())
    }

    fn take_back_refs(&mut self, old: &GitState, new: &GitState) {
        let start = self.state.clone();
        let mut names = changed_refs(old, new);
        let has_switched = names.remove(&head_name());
        // A ref is deleted before another takes its name as a folder.
        let (returning, going): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| old.refs.contains_key(name));
        for name in going.into_iter().chain(returning) {
            self.take_back_ref(name, old, new);
        }
        if has_switched {
            // Leaving a branch that stays for the user's later commits would hide those commits.
            let is_left_in_conflict = new.branch().is_some_and(|branch| {
                !self.overwrites
                    && start.refs.get(branch) != new.refs.get(branch)
                    && self.state.refs.get(branch) != old.refs.get(branch)
            });
            match old.branch().filter(|branch| self.state.elsewhere.contains(branch)) {
                Some(branch) => drop(self.outcome.in_use.insert(branch.clone())),
                None if is_left_in_conflict => {}
                None => self.take_back_ref(&head_name(), old, new),
            }
        }
        // A branch that someone has switched to since must not vanish from under HEAD.
        if let Some(branch) = self.state.branch().cloned()
            && old.branch() != Some(&branch)
            && !self.state.refs.contains_key(&branch)
            && let Some(target) = start.refs.get(&branch)
        {
            if self.conflict(branch.as_bytes()) {
                self.state.refs.extend(old.head().map(|head| (head_name(), head.clone())));
            } else {
                self.state.refs.insert(branch, target.clone());
            }
        }
    }

    fn take_back_ref(&mut self, name: &RefName, old: &GitState, new: &GitState) {
        let (before, now) = (old.refs.get(name), self.state.refs.get(name));
        if now == before || (is_remote_tracking(name) && now.is_some()) {
            return;
        }
        if self.state.elsewhere.contains(name) {
            self.outcome.in_use.insert(name.clone());
            return;
        }
        if now != new.refs.get(name) && !self.conflict(name.as_bytes()) {
            return;
        }
        let Some(before) = before else {
            self.state.refs.remove(name);
            return;
        };
        let is_in_the_way =
            |other: &RefName| other != name && (other.is_within(name) || name.is_within(other));
        if self.state.refs.keys().any(is_in_the_way) {
            if !self.conflict(name.as_bytes()) {
                return;
            }
            self.state.refs.retain(|other, _| !is_in_the_way(other));
        }
        self.state.refs.insert(name.clone(), before.clone());
    }

    /// With `is_whole`, someone's later commit was dropped too, so its index must not stay.
    fn take_back_index(&mut self, old: &GitState, new: &GitState, is_whole: bool) -> Result<()> {
        let is_untouched = self.staged.is_none() && self.state.index == new.index;
        if is_untouched || (is_whole && self.overwrites) {
            self.state.index = old.index;
            self.staged = None;
            return Ok(());
        }
        if old.index == new.index {
            return Ok(());
        }
        let mut staged = match self.staged.take() {
            Some(staged) => staged,
            None => Staged::load(self.objects, self.state.index)?,
        };
        let (before, after) =
            (Staged::load(self.objects, old.index)?, Staged::load(self.objects, new.index)?);
        self.outcome.restaged.extend(staged.take_back(&before, &after));
        self.staged = Some(staged);
        Ok(())
    }

    fn take_back_operation(&mut self, old: &GitState, new: &GitState) {
        if old.operation == new.operation || self.state.operation == old.operation {
            return;
        }
        let names = self.state.operation.keys().chain(new.operation.keys());
        let mut essential = names.filter(|name| !OPERATION_DETAILS.contains(&name.as_str()));
        let changed_since =
            essential.find(|&name| self.state.operation.get(name) != new.operation.get(name));
        if changed_since.cloned().is_none_or(|name| self.conflict(name.as_bytes())) {
            self.state.operation = old.operation.clone();
        }
    }

    fn take_back_stash(&mut self, old: &GitState, new: &GitState) {
        let stash = &mut self.state.stash;
        for added in stashes_not_in(&new.stash, &old.stash) {
            stash.retain(|other| !other.is_same_as(added));
        }
        for dropped in stashes_not_in(&old.stash, &new.stash) {
            if !stash.iter().any(|other| other.is_same_as(dropped)) {
                let older: Vec<_> =
                    old.stash.iter().take_while(|other| *other != dropped).collect();
                let place = stash.iter().take_while(|other| older.contains(other)).count();
                stash.insert(place, dropped.clone());
            }
        }
    }

    fn take_back_files(&mut self, old: &GitState, new: &GitState) -> Result<()> {
        let names: BTreeSet<&String> = old.files.keys().chain(new.files.keys()).collect();
        for name in names {
            let before = old.files.get(name).copied();
            let after = new.files.get(name).copied();
            let now = self.state.files.get(name).copied();
            if before == after || now == before {
                continue;
            }
            let result = match (before, after, now) {
                _ if now == after => before,
                (Some(before), Some(after), Some(now)) => {
                    Some(self.merge_lines(name, before, after, now)?)
                }
                _ if self.conflict(name.as_bytes()) => before,
                _ => now,
            };
            match result {
                Some(file) => self.state.files.insert(name.clone(), file),
                None => self.state.files.remove(name),
            };
        }
        Ok(())
    }

    fn merge_lines(
        &mut self,
        name: &str,
        before: StoredFile,
        after: StoredFile,
        now: StoredFile,
    ) -> Result<StoredFile> {
        let ours = match self.merged.get(&now.id) {
            Some(content) => content.clone(),
            None => self.objects.read(now.id)?,
        };
        let (base, theirs) = (self.objects.read(after.id)?, self.objects.read(before.id)?);
        // Git could not read its settings with conflict markers in them.
        let merged = merge(&base, &ours, &theirs, OnConflict::Keep, ("", ""));
        let Some(merged) = merged.filter(|merged| merged.conflicts.is_empty()) else {
            return Ok(if self.conflict(name.as_bytes()) { before } else { now });
        };
        let id = self.batch.add(Kind::Blob, &merged.content)?;
        self.merged.insert(id, merged.content);
        Ok(StoredFile { id, mode: if now.mode == after.mode { before.mode } else { now.mode } })
    }
}

/// `new`, with whatever was dropped since `old` put back, and all that was added still there.
pub(crate) fn losses_put_back(objects: &Objects, old: &GitState, new: &GitState) -> GitState {
    if !old.exists {
        return new.clone();
    }
    if !new.exists || new.head().is_none() {
        return old.clone();
    }
    let ancestry = Ancestry::new(objects);
    let mut state = new.clone();
    state.lacks_objects &= old.lacks_objects;
    for name in changed_refs(old, new) {
        let Some(before) = old.refs.get(name).filter(|_| *name != head_name()) else { continue };
        let has_only_lost = new.refs.get(name).is_none_or(|after| {
            let tips = after.object().zip(before.object());
            tips.is_some_and(|(after, before)| ancestry.count_only_in(after, &[before]) == Some(0))
        });
        if has_only_lost {
            state.refs.insert(name.clone(), before.clone());
        }
    }
    if state.head_commit() != new.head_commit() && state.head_commit() == old.head_commit() {
        state.index = old.index;
    }
    state.stash = old.stash.clone();
    state.stash.extend(stashes_not_in(&new.stash, &old.stash).into_iter().cloned());
    state
}
