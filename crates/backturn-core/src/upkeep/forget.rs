//! Removing a path, such as a leaked secret, from every checkpoint and from those to come.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::PathBuf,
};

use backturn_sys::fs::if_found;

use super::{garbage, publish, quotes::Quotes, take_on};
use crate::{
    base::{
        error::{Doing, Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
    },
    bisect, diff,
    history::{Draft, History},
    scan::CACHE_FILE,
    snapshot::{Lookup, Needed, Node, Reason, Snapshot},
    store::{self, Objects, Store, Sync},
    workspace::{Reach, Workspace},
};

/// A JSON list of the paths that are no longer captured.
const FORGOTTEN_FILE: &str = "forgotten.json";

/// What forgetting a path removes, and what it cannot.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Forgetting {
    /// How many checkpoints hold it.
    pub checkpoints: usize,
    /// The workspace has nothing at the path, so the store may have the last copy.
    pub absent: bool,
    /// How many prompts, replies and labels quote a line or a value of it, which is blanked out.
    pub quoted: usize,
    /// The other paths at which a checkpoint holds the same content, or which it was renamed from or
    /// to. They stay.
    pub copies: Vec<RelPath>,
    /// The forks of this workspace, and those that have adopted from it. Each has a store of its own.
    pub forks: Vec<PathBuf>,
    /// Turns were published in the project's git, whose objects are not backturn's to delete.
    pub published: bool,
}

/// A list that cannot be read stops every capture, since one would store the secrets again.
pub(crate) fn forgotten_paths(store: &Store) -> Result<BTreeSet<RelPath>> {
    let path = store.file(FORGOTTEN_FILE);
    let Some(json) = if_found(fs::read(&path)).doing("read", &path)? else {
        return Ok(BTreeSet::new());
    };
    serde_json::from_slice(&json)
        .map_err(|_| Error::damaged(format!("{} is no list of paths", path.display())))
}

/// Rebuilds a damaged list from what `snapshot` left out.
pub(super) fn mend_list(store: &Store, snapshot: Option<Snapshot>) -> Result<()> {
    if forgotten_paths(store).is_ok() {
        return Ok(());
    }
    let mut paths = BTreeSet::new();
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
    save_list(store, &paths)
}

fn save_list(store: &Store, paths: &BTreeSet<RelPath>) -> Result<()> {
    // Its verdicts follow the old list.
    store.remove(CACHE_FILE)?;
    store.replace(
        &store.file(FORGOTTEN_FILE),
        &serde_json::to_vec(paths).expect("plain data"),
        Sync::Wait,
    )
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
    for checkpoint in history.records.iter().filter_map(|record| record.checkpoint.as_ref()) {
        let node = Lookup::new(objects, checkpoint.snapshot).get(path)?;
        if let Some(node) = node.filter(|node| node.left_out().is_none()) {
            holders.insert(checkpoint.id);
            note(path, node);
            node.folder()
                .map_or(Ok(()), |folder| walk(objects, folder, path, &mut seen, &mut note))?;
        }
    }
    content.remove(&Id::EMPTY_BLOB);
    Ok((holders, content))
}

/// The paths that something at or below `path` was renamed from or to, perhaps with edits.
fn other_names(path: &RelPath, objects: &Objects, history: &History) -> Result<Vec<RelPath>> {
    let mut names = Vec::new();
    for segment in &history.segments {
        let own = history.authored(objects, segment, std::slice::from_ref(path))?;
        if own.iter().any(|change| change.difference.old.xor(change.difference.new).is_some()) {
            for change in
                diff::between(history, objects, (segment.from, segment.to), &[], None)?.files
            {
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

impl Workspace {
    /// Says what [`Self::forget`] would do.
    pub fn plan_forget(&self, path: &RelPath) -> Result<Forgetting> {
        if path.is_root() {
            return Err(Error::new(ErrorKind::BadInput, "the whole workspace cannot be forgotten")
                .with_hint("Name a file or a folder in it. To drop everything, delete the store that `backturn status` names."));
        }
        let (store, history) = (self.store()?, self.history()?);
        let (holders, content) = holders_of(path, &store.objects, &history)?;
        let (quotes, mut quoted, mut seen) =
            (Quotes::of(&store.objects, &content)?, 0, HashSet::new());
        for record in &history.records {
            quoted += usize::from(quotes.strike(&mut record.clone(), &store.objects, None)?);
        }

        let mut copies = BTreeSet::new();
        let mut note = |other: &RelPath, node: Node| {
            if node.blob().is_some_and(|id| content.contains(&id)) && !other.is_within(path) {
                copies.insert(other.clone());
            }
        };
        for checkpoint in history.records.iter().filter_map(|record| record.checkpoint.as_ref()) {
            walk(&store.objects, checkpoint.snapshot, &RelPath::default(), &mut seen, &mut note)?;
        }
        copies.extend(other_names(path, &store.objects, &history)?);
        let absent = self.root().join(path).symlink_metadata().is_err();
        if holders.is_empty() && absent && !forgotten_paths(store)?.contains(path) {
            return Err(Error::new(ErrorKind::NotFound, format!("no checkpoint holds {path}"))
                .with_hint(
                    "Check its spelling; `backturn log PATH` lists the turns that changed a path.",
                ));
        }
        let forks: BTreeSet<_> =
            super::expiry::forks(store).into_iter().map(|(_, fork)| fork).collect();
        Ok(Forgetting {
            checkpoints: holders.len(),
            absent,
            quoted,
            copies: copies.into_iter().collect(),
            forks: forks.into_iter().collect(),
            published: publish::has_published(store),
        })
    }

    /// Removes `path` from every checkpoint and its content from the store, for good, and captures
    /// it no more. The checkpoints that held it get new ids. The workspace does not change.
    pub fn forget(&self, path: &RelPath) -> Result<()> {
        let store = self.store()?;
        let _only_one = take_on(store, &self.env.progress)?;
        self.return_borrowed_packs(store)?;
        // The lock is held throughout, or a merge of packs could carry the content along.
        let mut writer = self.writer()?;
        let history = self.locked_history(&mut writer)?;
        if bisect::is_under_way(store) {
            return Err(Error::new(ErrorKind::Refused, "a bisect is under way")
                .with_hint("Let it end first."));
        }
        store.require_readable_packs()?;
        let mut forgotten = forgotten_paths(store)?;
        forgotten.insert(path.clone());
        save_list(store, &forgotten)?;

        let (mut draft, batch) = (Draft::of(&writer)?, store.batch());
        draft.replace_snapshots(
            &batch,
            |_| true,
            |snapshot| {
                snapshot.leaving_out(
                    (&store.objects, &batch),
                    std::slice::from_ref(path),
                    Reason::Forgotten,
                )
            },
        )?;
        let quotes = Quotes::of(&store.objects, &holders_of(path, &store.objects, &history)?.1)?;
        draft
            .records()
            .try_for_each(|record| quotes.strike(record, &store.objects, Some(&batch)).map(drop))?;
        draft.install(&mut writer, batch)?;
        publish::withdraw_stale(self.root(), store, &History::read_locked(&mut writer)?)?;
        // This fills the cache again, off the agent's path. A workspace that cannot be scanned has none.
        let _ = self.capture_unrecorded(&writer, &Reach::usual(&writer));

        let mut needed = Needed::default();
        garbage::complete(&writer, &mut needed)?;
        store.drop_packs(&store.old_packs().with_garbage(&needed), &needed)?;
        store.drop_leftovers(&needed)?;

        ["torn", "scratch"].into_iter().try_for_each(|name| store::remove(&store.file(name)))
    }

    /// Lets checkpoints hold `path` again from now on. Returns whether it was forgotten.
    pub fn capture_again(&self, path: &RelPath) -> Result<bool> {
        let writer = self.writer()?;
        let mut forgotten = forgotten_paths(writer.store)?;
        let was_forgotten = forgotten.remove(path);
        if was_forgotten {
            save_list(writer.store, &forgotten)?;
        }
        Ok(was_forgotten)
    }
}
