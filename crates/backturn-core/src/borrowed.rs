//! Comparing borrowed blobs with their files, and mending the checkpoints that hold a wrong one.
//!
//! A blob differs from its file if git converted it under attributes that have left no trace.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
};

use backturn_sys::{dir::Dir, stamp::Stamp};
use rayon::prelude::*;

use crate::{
    base::{
        error::{Doing, Result},
        id::Id,
        path::RelPath,
        threads::on_all_cores,
    },
    history::Rewrite,
    plan::Action,
    publish,
    repo::Notice,
    repo::{Locked, Repo},
    snapshot::{Lookup, Node, Reason, Snapshot, compare},
    store::{Batch, Objects, Store, Sync, Unverified, hash_file, layout},
};

/// Blobs, by the path at which the first checkpoint holds each.
type Blobs = BTreeMap<RelPath, Id>;

#[derive(Clone, Copy, PartialEq)]
enum Comparison {
    Same,
    Differs,
    /// The file has changed or gone since its blob was borrowed.
    TooLate,
}

/// What to put in place of a wrong blob.
struct Correction {
    wrong: Id,
    /// `None` if the file's true content is not known.
    right: Option<Id>,
}

/// The workspace's files, as far as they are still those whose blobs were borrowed.
struct BorrowedFiles {
    /// `None` if the workspace's folder is gone, and with it every file.
    root: Option<Dir>,
    list: Unverified,
}

impl BorrowedFiles {
    fn open(repo: &Repo, store: &Store) -> Result<Self> {
        let mut root = None;
        if !repo.is_missing() {
            root = Some(Dir::open(repo.root()).doing("open", repo.root())?);
        }
        Ok(Self { root, list: store.unverified()? })
    }

    /// Gives the file to `read`, and returns its id only if nobody wrote to it before or meanwhile.
    fn read_untouched(
        &self,
        path: &RelPath,
        read: impl FnOnce(&File, u64) -> Result<std::io::Result<Id>>,
    ) -> Result<Option<Id>> {
        let Some(root) = &self.root else { return Ok(None) };
        let opened = root.descend(&path.parent()).and_then(|dir| dir.open_file(path.name()));
        let Ok((file, stamp)) = opened else { return Ok(None) };
        if !self.list.is_untouched(path, &stamp) {
            return Ok(None);
        }
        let id = read(&file, stamp.size)?.ok();
        Ok(id.filter(|_| Stamp::of(&file).is_ok_and(|after| after == stamp)))
    }

    fn compare(&self, path: &RelPath, blob: Id) -> Result<Comparison> {
        Ok(match self.read_untouched(path, hash_file)? {
            Some(id) if id == blob => Comparison::Same,
            Some(_) => Comparison::Differs,
            None => Comparison::TooLate,
        })
    }
}

/// Compares each blob that the first checkpoint borrowed unread with its file, unless that was
/// done already. The caller does not hold the write lock, and recording can go on meanwhile.
pub(crate) fn verify_all(repo: &Repo) -> Result<()> {
    let Some(store) = repo.store().ok().filter(|store| store.has_unverified()) else {
        return Ok(());
    };
    let (first, files) = {
        // The first checkpoint may still be under way.
        let mut locked = repo.lock()?;
        let Some(first) = first_snapshot(&mut locked)? else {
            return locked.store.clear_unverified();
        };
        (first, BorrowedFiles::open(repo, store)?)
    };
    let mut borrowed = Vec::new();
    for added in compare(&store.objects, Snapshot::EMPTY, first, &[])? {
        if let Some(Node::File { id, .. }) = added.new
            && files.list.contains(&added.path)
        {
            borrowed.push((added.path, id));
        }
    }

    let task = repo.env.progress.begin("Comparing files with git", Some(borrowed.len() as u64));
    let compare_one = |(path, blob): &(RelPath, Id)| {
        task.advance(1);
        files.compare(path, *blob)
    };
    let comparisons: Vec<Comparison> =
        on_all_cores(|| borrowed.par_iter().map(compare_one).collect::<Result<_>>())?;
    drop(task);

    let mut locked = repo.lock()?;
    if !store.has_unverified() {
        // Another process was quicker.
        return Ok(());
    }
    let mut wrong = Blobs::new();
    let mut unverifiable = Blobs::new();
    for ((path, blob), comparison) in borrowed.into_iter().zip(comparisons) {
        if comparison == Comparison::Differs {
            wrong.insert(path, blob);
        } else if comparison == Comparison::TooLate && store.is_only_borrowed(blob) {
            // A blob in a pack of the store's own was read from a real file since.
            unverifiable.insert(path, blob);
        }
    }
    if !unverifiable.is_empty() {
        let json = serde_json::to_vec(&Vec::from_iter(&unverifiable)).expect("plain data");
        locked.store.replace(&store.file(layout::UNVERIFIABLE), &json, Sync::Wait)?;
    }
    if !wrong.is_empty() {
        mend_checkpoints(&mut locked, &files, &wrong, &unverifiable)?;
    }
    locked.store.clear_unverified()
}

/// Compares the files that an edit tool is about to write, while that is still possible.
pub(crate) fn verify_at(repo: &Repo, paths: impl Iterator<Item = RelPath>) -> Result<()> {
    let Some(store) = repo.store_if_open().filter(|store| store.has_unverified()) else {
        return Ok(());
    };
    let Some(first) = first_snapshot(&mut repo.lock()?)? else { return Ok(()) };
    let files = BorrowedFiles::open(repo, store)?;
    let mut first = Lookup::new(&store.objects, first);
    for path in paths {
        let Some(Node::File { id, .. }) = first.get(&path)? else { continue };
        match files.compare(&path, id)? {
            Comparison::Same => {
                // Storing it from the file is what marks the blob as verified.
                let locked = repo.lock()?;
                let batch = locked.store.batch();
                files.read_untouched(&path, |file, size| batch.add_file(file, size, false))?;
                batch.finish()?;
            }
            Comparison::Differs => return verify_all(repo),
            Comparison::TooLate => {}
        }
    }
    Ok(())
}

fn mend_checkpoints(
    locked: &mut Locked<'_>,
    files: &BorrowedFiles,
    wrong: &Blobs,
    unverifiable: &Blobs,
) -> Result<()> {
    let (repo, store) = (locked.repo, locked.store.for_reading());
    locked.whole_history()?;
    let batch = locked.store.batch();
    let mut corrections = BTreeMap::new();
    for (path, &blob) in wrong {
        let right = files.read_untouched(path, |file, size| batch.add_file(file, size, false))?;
        corrections.insert(path.clone(), Correction { wrong: blob, right });
    }
    // Attributes go by folder or by extension, so such files were probably converted too.
    let folders: HashSet<RelPath> = wrong.keys().map(RelPath::parent).collect();
    let extensions: HashSet<&[u8]> = wrong.keys().map(extension).collect();
    for (path, &blob) in unverifiable {
        if folders.contains(&path.parent()) || extensions.contains(extension(path)) {
            corrections.insert(path.clone(), Correction { wrong: blob, right: None });
        }
    }

    // The stat cache names the wrong blobs too, and must not outlive the mended history.
    store.remove(layout::STAT_CACHE)?;
    let mut rewrite = Rewrite::of(locked)?;
    let corrector = Corrector::new(&store.objects, &batch, &corrections);
    rewrite.replace_snapshots(
        &batch,
        |_| true,
        |snapshot| corrector.correct(snapshot, &RelPath::default()),
    )?;
    rewrite.install(locked, batch)?;
    let history = locked.whole_history()?;
    publish::withdraw_stale(repo.root(), &locked.store, &history)?;
    locked.refill_stat_cache();

    for (path, _) in corrections.iter().filter(|(_, correction)| correction.right.is_none()) {
        repo.notify(Notice::BorrowedBlobUnverifiable { path: path.clone() });
    }
    Ok(())
}

/// A warning if `actions` write a borrowed blob that could never be compared with its file.
pub(crate) fn unverifiable_warning(store: &Store, actions: &[Action]) -> Option<String> {
    let json = fs::read(store.file(layout::UNVERIFIABLE)).ok()?;
    let unverifiable = Blobs::from_iter(serde_json::from_slice::<Vec<(RelPath, Id)>>(&json).ok()?);
    let mut affected = actions.iter().filter(|action| {
        let written = action.after.and_then(|node| node.blob());
        written.is_some() && written == unverifiable.get(&action.path).copied()
    });
    let first = &affected.next()?.path;
    let paths = match affected.count() {
        0 => first.to_string(),
        others => format!("{first} and {others} more"),
    };
    Some(format!(
        "{paths} changed before the first checkpoint was verified, and will get the content that \
         git had, which is exact unless a filter or encoding had converted it"
    ))
}

fn first_snapshot(locked: &mut Locked<'_>) -> Result<Option<Snapshot>> {
    locked.with_history(|_, history| {
        Ok(history.records().find_map(|record| Some(record.checkpoint.as_ref()?.snapshot)))
    })
}

/// What follows the last dot of the file's name, or the whole name if it has none.
fn extension(path: &RelPath) -> &[u8] {
    path.name().rsplit(|&byte| byte == b'.').next().unwrap_or_default()
}

/// Rewrites snapshots without their wrong blobs.
struct Corrector<'a> {
    objects: &'a Objects,
    batch: &'a Batch<'a>,
    corrections: &'a BTreeMap<RelPath, Correction>,
    /// The folders above the paths to correct.
    folders: HashSet<RelPath>,
}

impl<'a> Corrector<'a> {
    fn new(
        objects: &'a Objects,
        batch: &'a Batch<'a>,
        corrections: &'a BTreeMap<RelPath, Correction>,
    ) -> Self {
        let folders = corrections.keys().flat_map(RelPath::ancestors).collect();
        Self { objects, batch, corrections, folders }
    }

    fn correct(&self, snapshot: Snapshot, folder: &RelPath) -> Result<Snapshot> {
        let mut entries = snapshot.entries(self.objects)?;
        for entry in &mut entries {
            let path = folder.join(&entry.name);
            match (entry.node, self.corrections.get(&path)) {
                (Node::Dir { snapshot, mode }, _) if self.folders.contains(&path) => {
                    entry.node = Node::Dir { snapshot: self.correct(snapshot, &path)?, mode };
                }
                (Node::File { id, mode }, Some(correction)) if id == correction.wrong => {
                    entry.node = match correction.right {
                        Some(id) => Node::File { id, mode },
                        None => Node::LeftOut(Reason::Lost),
                    };
                }
                _ => {}
            }
        }
        Snapshot::of_entries(self.batch, &entries)
    }
}
