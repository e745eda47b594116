//! Removing a path, such as a leaked secret, from every checkpoint and from those to come.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
};

use backturn_sys::stamp::Stamp;

use super::{Upkeep, garbage, git, lock_upkeep, outside, quotes::Quotes, saved};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
    },
    diff,
    history::{History, Rewrite},
    publish,
    repo::{Locked, drop_copies_of},
    saved::SavedPath,
    snapshot::{Lookup, Node, Reason, Snapshot},
    store::{self, LockedStore, Objects, ReachableObjects, layout},
};

/// What forgetting a path removes, and what it cannot.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Forgetting {
    /// How many checkpoints hold it.
    pub checkpoints: usize,
    /// What the store has saved of it, outside its checkpoints, since a command deleted it.
    pub saved: Vec<SavedPath>,
    /// The workspace has nothing at the path, so the store may have the last copy.
    pub absent: bool,
    /// How many prompts, replies, commands and labels quote a line or a value of it, which is
    /// blanked out.
    pub quoted: usize,
    /// The other paths at which a checkpoint holds the same content, or which it was renamed from or
    /// to. They stay.
    pub copies: Vec<RelPath>,
    /// The forks of this workspace, and those that have adopted from it. Each has a store of its own.
    pub forks: Vec<PathBuf>,
    /// Turns were published in the project's git, whose objects are not backturn's to delete.
    pub published: bool,
    /// It is in the commits or the index that the store keeps of the project's git. All of git's
    /// earlier states go, so `--git` cannot go back past this moment.
    pub drops_git_states: bool,
}

/// Rebuilds a damaged list from what the last checkpoint and the outside changes leave out.
pub(super) fn mend_list(store: &LockedStore<'_>, history: &History) -> Result<()> {
    if store.forgotten_paths().is_ok() {
        return Ok(());
    }
    let mut paths = outside::forgotten_paths(history);
    let snapshot = history.ledger().last_checkpoint.as_ref().map(|last| last.snapshot);
    let _ = snapshot.map(|snapshot| {
        walk(
            &store.objects,
            snapshot,
            &RelPath::default(),
            &mut HashSet::new(),
            &mut |path, node| {
                paths.extend((node == Node::LeftOut(Reason::Forgotten)).then(|| path.clone()));
            },
        )
    }); // What cannot be read names nothing.
    store.set_forgotten_paths(&paths)
}

/// Shows `each` everything below `folder`, but for the folders that were `seen` at the same path.
fn walk(
    objects: &Objects,
    folder: Snapshot,
    path: &RelPath,
    seen: &mut HashSet<(Snapshot, RelPath)>,
    each: &mut dyn FnMut(&RelPath, Node),
) -> Result<()> {
    if seen.insert((folder, path.clone())) {
        for entry in folder.entries(objects)? {
            let path = path.join(&entry.name);
            each(&path, entry.node);
            entry.node.folder().map_or(Ok(()), |below| walk(objects, below, &path, seen, each))?;
        }
    }
    Ok(())
}

/// The checkpoints that hold `path`, and every content that it has in them but the empty one.
fn holders_of(
    path: &RelPath,
    objects: &Objects,
    history: &History,
) -> Result<(HashSet<Id>, HashSet<Id>)> {
    let (mut holders, mut content, mut seen) = (HashSet::new(), HashSet::new(), HashSet::new());
    let mut note = |_: &RelPath, node: Node| content.extend(node.blob());
    for checkpoint in history.records().filter_map(|record| record.checkpoint.as_ref()) {
        let node = Lookup::new(objects, checkpoint.snapshot).get(path)?;
        if let Some(node) = node.filter(|node| node.left_out().is_none()) {
            holders.insert(checkpoint.id);
            note(path, node);
            node.folder()
                .map_or(Ok(()), |folder| walk(objects, folder, path, &mut seen, &mut note))?;
        }
    }
    for record in history.records() {
        let blobs = outside::blobs_of(record, path);
        if !blobs.is_empty() {
            holders.extend(record.checkpoint.as_ref().map(|checkpoint| checkpoint.id));
            content.extend(blobs);
        }
    }
    content.remove(&Id::EMPTY_BLOB);
    Ok((holders, content))
}

/// The paths that something at or below `path` was renamed from or to, perhaps with edits.
fn other_names(path: &RelPath, objects: &Objects, history: &History) -> Result<Vec<RelPath>> {
    let mut names = Vec::new();
    for segment in history.segments() {
        let own = history.authored(objects, segment, std::slice::from_ref(path))?;
        if own.iter().any(|change| change.difference.old.xor(change.difference.new).is_some()) {
            let diff = diff::between(history, objects, (segment.from, segment.to), &[], None)?;
            for change in diff.files.into_iter().chain(diff.data) {
                match change.old_path {
                    Some(old) if old.is_within(path) => names.push(change.path),
                    Some(old) if change.path.is_within(path) => names.push(old),
                    _ => {}
                }
            }
        }
    }
    names.retain(|name| !name.is_within(path));
    Ok(names)
}

/// Refuses unless the disk has room to write the history anew, and to copy any one pack.
fn require_space(store: &LockedStore<'_>) -> Result<()> {
    let missing = (store.space_for_rewrite() + store.old_packs().largest())
        .saturating_sub(store.free_space());
    if missing == 0 {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Refused, "the store's disk is too full to forget anything").with_hint(
        format!(
            "Nothing was changed. Free {} MiB there, perhaps with `backturn prune`, then try again.",
            missing.div_ceil(1 << 20)
        ),
    ))
}

/// Replaces the history with one that lacks `paths`, and lists them as forgotten. If the history
/// cannot be replaced, the list stays as it was.
fn rewrite_without(
    locked: &mut Locked<'_>,
    history: &History,
    paths: &[RelPath],
    drops_git_states: bool,
) -> Result<()> {
    let objects = &locked.store.for_reading().objects;
    let (mut rewrite, batch) = (Rewrite::of(locked)?, locked.store.batch());
    rewrite.replace_snapshots(
        &batch,
        |_| true,
        |snapshot| snapshot.leaving_out((objects, &batch), paths, Reason::Forgotten),
    )?;
    for path in paths {
        let quotes = Quotes::of(objects, &holders_of(path, objects, history)?.1)?;
        for record in rewrite.records() {
            quotes.redact(record, objects, Some(&batch))?;
            outside::forget(record, path);
        }
    }
    if drops_git_states {
        git::forget_states(&mut rewrite);
    }

    let before = locked.store.forgotten_paths()?;
    let history_file = locked.store.file(layout::HISTORY);
    let old_history = Stamp::at(&history_file);
    // The list goes first, or after a crash the next checkpoint would store the secret again.
    locked.store.set_forgotten_paths(&before.iter().chain(paths).cloned().collect())?;
    rewrite.install(locked, batch).inspect_err(|_| {
        if Stamp::at(&history_file) == old_history {
            let _ = locked.store.set_forgotten_paths(&before); // The first error says why not.
        }
    })
}

impl Upkeep<'_> {
    /// Says what [`Self::forget`] would do.
    pub(crate) fn plan_forget(&self, path: &RelPath) -> Result<Forgetting> {
        let spellings = self.repo.all_spellings(std::slice::from_ref(path))?;
        let mut whole = self.plan_for_spelling(path)?;
        for other in spellings.iter().filter(|other| *other != path) {
            let part = self.plan_for_spelling(other)?;
            whole.checkpoints += part.checkpoints;
            whole.quoted = whole.quoted.max(part.quoted);
            whole.drops_git_states |= part.drops_git_states;
            whole.saved.extend(part.saved);
            whole.copies.extend(part.copies);
        }
        whole.copies.retain(|copy| !copy.passes(&spellings));
        whole.copies.sort();
        whole.copies.dedup();
        Ok(whole)
    }

    fn plan_for_spelling(&self, path: &RelPath) -> Result<Forgetting> {
        if path.is_root() {
            return Err(Error::new(ErrorKind::BadInput, "the whole workspace cannot be forgotten")
                .with_hint("Name a file or a folder in it. To drop everything, delete the store that `backturn status` names."));
        }
        let (store, history) = (self.repo.store()?, self.repo.whole_history()?);
        let (holders, content) = holders_of(path, &store.objects, &history)?;
        let (quotes, mut quoted, mut seen) =
            (Quotes::of(&store.objects, &content)?, 0, HashSet::new());
        for record in history.records() {
            quoted += usize::from(quotes.redact(&mut record.clone(), &store.objects, None)?);
        }

        let mut copies = BTreeSet::new();
        let mut note = |other: &RelPath, node: Node| {
            if node.blob().is_some_and(|id| content.contains(&id)) && !other.is_within(path) {
                copies.insert(other.clone());
            }
        };
        for checkpoint in history.records().filter_map(|record| record.checkpoint.as_ref()) {
            walk(&store.objects, checkpoint.snapshot, &RelPath::default(), &mut seen, &mut note)?;
        }
        for change in history.records().flat_map(|record| record.outside()) {
            for node in [change.old, change.new].into_iter().flatten() {
                note(&change.path, node);
            }
        }
        copies.extend(other_names(path, &store.objects, &history)?);
        let absent = self.repo.root().join(path).symlink_metadata().is_err();
        let drops_git_states = git::holds(self.repo, store, &history, path)?;
        let saved = saved::held_at(&history, path);
        if holders.is_empty()
            && saved.is_empty()
            && !drops_git_states
            && absent
            && !store.forgotten_paths()?.contains(path)
        {
            return Err(Error::new(ErrorKind::NotFound, format!("no checkpoint holds {path}"))
                .with_hint(
                    "Check its spelling; `backturn log PATH` lists the turns that changed a path.",
                ));
        }
        let forks: BTreeSet<_> = store.forks().into_iter().map(|fork| fork.dir).collect();
        Ok(Forgetting {
            checkpoints: holders.len(),
            saved,
            absent,
            quoted,
            copies: copies.into_iter().collect(),
            forks: forks.into_iter().collect(),
            published: publish::has_published(store),
            drops_git_states,
        })
    }

    /// Removes `path` from every checkpoint and its content from the store, for good, and captures
    /// it no more.
    pub(crate) fn forget(&self, path: &RelPath) -> Result<()> {
        let paths = self.repo.all_spellings(std::slice::from_ref(path))?;
        let store = self.repo.store()?;
        let _only_one = lock_upkeep(store, &self.repo.env.progress)?;
        let _reserve = store.release_reserve();
        self.return_borrowed_packs(store)?;
        // The lock is held throughout, or a merge of packs could carry the content along.
        let mut locked = self.repo.lock()?;
        let history = locked.whole_history()?;
        if store.has_bisect_under_way() {
            return Err(Error::new(ErrorKind::Refused, "a bisect is under way")
                .with_hint("Let it end first."));
        }
        store.require_readable_packs()?;
        locked.sync()?;
        require_space(&locked.store)?;

        let mut drops_git_states = false;
        for path in &paths {
            drops_git_states |= git::holds(self.repo, store, &history, path)?;
        }
        rewrite_without(&mut locked, &history, &paths, drops_git_states)?;
        self.erase(&mut locked, &paths, drops_git_states).map_err(|cause| {
            cause.with_details([format!(
                "No checkpoint holds {path} now, but its content may still be in the store. \
                 Run the same command again to finish."
            )])
        })
    }

    /// Deletes the content that no checkpoint names any more.
    fn erase(&self, locked: &mut Locked<'_>, paths: &[RelPath], in_git: bool) -> Result<()> {
        let store = locked.store.for_reading();
        for path in paths {
            saved::forget(&locked.store, path)?;
            drop_copies_of(store, &locked.ledger, path)?;
        }
        let history = locked.whole_history()?;
        publish::withdraw_stale(self.repo.root(), &locked.store, &history)?;
        locked.refill_stat_cache();

        if in_git {
            git::forget_objects(&locked.store)?;
        }
        let mut needed = ReachableObjects::default();
        garbage::complete(locked, &mut needed)?;
        let old = locked.store.old_packs().with_garbage(&needed);
        let pieces = old.in_pieces(&needed, store.free_space());
        // A pack's space is only free once no value has it open.
        drop(old);
        for piece in pieces {
            locked.store.drop_packs(&piece, &needed)?;
        }
        locked.store.drop_leftovers(&needed)?;
        for name in [layout::TORN, layout::SCRATCH] {
            store::remove(&store.file(name))?;
        }
        match locked.store.set_aside_files().first() {
            Some(path) => Err(Error::new(ErrorKind::Io, format!("{} is in use", path.display()))
                .with_hint("End the other backturn commands in this workspace, such as `web`.")),
            None => Ok(()),
        }
    }

    /// Lets checkpoints hold `path` again from now on.
    pub(crate) fn capture_again(&self, path: &RelPath) -> Result<bool> {
        let locked = self.repo.lock()?;
        let mut forgotten = locked.store.forgotten_paths()?;
        let on_disk = |path: &RelPath| path.as_on_disk(self.repo.root());
        let was_forgotten = forgotten.extract_if(.., |it| on_disk(it) == on_disk(path)).count() > 0;
        if was_forgotten {
            locked.store.set_forgotten_paths(&forgotten)?;
        }
        Ok(was_forgotten)
    }
}
