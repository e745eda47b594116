//! Attempts: the forks and the git worktrees of a workspace, side by side.

use std::{collections::BTreeMap, path::PathBuf};

use backturn_sys::fs::remove_all;

use super::{origin_of, since_fork, store_name, worktree};
use crate::{
    base::{
        error::{Doing, Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
        text::name_some,
    },
    diff::{self, Diff, FileChange, PatchLine},
    history::{Author, Event, History},
    record::Recorder,
    repo::Repo,
    snapshot::{Difference, Inventory, Listed, Node, Reason, Snapshot, compare},
    store::Objects,
};

/// What was done in a fork or a git worktree.
#[derive(Debug, Clone)]
pub struct Attempt {
    /// What has changed since it began, with lines counted.
    pub diff: Diff,
    /// The reply of its last turn.
    pub reply: Option<String>,
    /// How long its turns took, if it has any that have ended.
    pub milliseconds: Option<i64>,
}

/// A fork of a workspace.
#[derive(Debug, Clone)]
pub struct KnownFork {
    /// Its folder.
    pub dir: PathBuf,
    /// The checkpoint that it was made from.
    pub origin: Id,
}

/// The forks of `repo` that are still where they were made, oldest first.
pub(crate) fn forks_of(repo: &Repo) -> Result<Vec<KnownFork>> {
    if repo.store_path().is_none() {
        return Ok(Vec::new());
    }
    let name = store_name(repo)?;
    let mut forks: Vec<KnownFork> = Vec::new();
    // The list also has the folders that have adopted from here, and a path may be another's by now.
    for listed in repo.store()?.forks() {
        let origin = || {
            let fork =
                Repo::open(&repo.env, &listed.dir).ok().filter(|it| it.root() == listed.dir)?;
            origin_of(&fork).filter(|origin| origin.store == name).map(|origin| origin.checkpoint)
        };
        if let Some(origin) = origin().filter(|_| forks.iter().all(|it| it.dir != listed.dir)) {
            forks.push(KnownFork { dir: listed.dir, origin });
        }
    }
    Ok(forks)
}

/// The history of `other` until now. A folder that has none yet gets its first checkpoint.
pub(super) fn history_of(other: Recorder<'_>) -> Result<History> {
    if other.repo.with_history(|history| Ok(history.ledger().sessions.is_empty()))? {
        other.save(None)?;
    }
    other.repo.whole_history_until_now()
}

/// What was done in `other`, which is a fork, or a git worktree of the repository of `own`.
pub(crate) fn attempt(own: &Repo, other: Recorder<'_>) -> Result<Attempt> {
    let shared =
        worktree::shared_repository(own, other.repo).filter(|_| origin_of(other.repo).is_none());
    let (history, diff) = match shared {
        None => (since_fork(other.repo)?.0, super::changes(other.repo)?),
        Some(shared) => {
            let history = history_of(other)?;
            let tip = history.snapshot(history.last_position());
            let base = worktree::base_of(other.repo, &shared, tip)?;
            let objects = &other.repo.store()?.objects;
            let mut files = diff::present(objects, changes_of(compare(objects, base, tip, &[])?))?;
            diff::count_lines(objects, &mut files)?;
            (history, Diff { files, ..Diff::default() })
        }
    };
    let ended = history.turns().filter_map(|turn| Some((turn.begin, turn.end?)));
    let times = ended.map(|(begin, end)| history.record(end).time - history.record(begin).time);
    let reply =
        match history.turns().next_back().and_then(|turn| Some(&history.record(turn.end?).event)) {
            Some(Event::TurnEnd { reply: Some(reply), .. }) => {
                Some(reply.read(&other.repo.store()?.objects)?)
            }
            _ => None,
        };
    Ok(Attempt { diff, reply, milliseconds: times.reduce(|sum, time| sum + time) })
}

fn changes_of(differences: Vec<Difference>) -> Vec<FileChange> {
    let known = differences.into_iter().filter(|it| !it.is_unknown() && !it.data);
    known.flat_map(|difference| FileChange::split(difference, Author::Unclear)).collect()
}

/// Gives `out` the patch that turns the files of `first` into those of `second`.
pub(crate) fn write_difference(
    first: Recorder<'_>,
    second: Recorder<'_>,
    out: &mut dyn FnMut(PatchLine, &[u8]),
) -> Result<()> {
    let side = |recorder: Recorder<'_>| {
        history_of(recorder).map(|history| history.snapshot(history.last_position()))
    };
    let snapshots = [side(first)?, side(second)?];
    let objects = [&first.repo.store()?.objects, &second.repo.store()?.objects];
    let mut differences = Vec::new();
    compare_across(objects, &RelPath::default(), snapshots, &mut differences)?;
    for change in changes_of(differences).into_iter().filter(|change| !change.is_folder()) {
        let read = |side: usize, blob: Option<Id>| {
            blob.map_or(Ok(Vec::new()), |id| objects[side].read(id))
        };
        let (old, new) = change.blobs();
        diff::write_contents(&change, (&read(0, old)?, &read(1, new)?), false, out);
    }
    Ok(())
}

/// Like [`compare`], for snapshots that are in two stores.
fn compare_across(
    objects: [&Objects; 2],
    folder: &RelPath,
    snapshots: [Snapshot; 2],
    found: &mut Vec<Difference>,
) -> Result<()> {
    let mut differences: BTreeMap<RelPath, Difference> = BTreeMap::new();
    for side in 0..2 {
        for entry in snapshots[side].entries(objects[side])? {
            let path = folder.join(&entry.name);
            let difference = differences.entry(path.clone()).or_insert(Difference {
                path,
                old: None,
                new: None,
                ignored: false,
                data: false,
                on_the_way: false,
            });
            *(if side == 0 { &mut difference.old } else { &mut difference.new }) = Some(entry.node);
            difference.data |= entry.data;
        }
    }
    for difference in differences.into_values() {
        if difference.old == difference.new || difference.is_unknown() || difference.data {
            continue;
        }
        let below = |node: Option<Node>| node.and_then(|it| it.folder()).unwrap_or(Snapshot::EMPTY);
        let folders = [below(difference.old), below(difference.new)];
        let path = difference.path.clone();
        found.push(difference);
        compare_across(objects, &path, folders, found)?;
    }
    Ok(())
}

/// Deletes a fork's folder, once a checkpoint holds all the work in it. Its store stays, so
/// `recover` brings it back.
pub(crate) fn remove(fork: Recorder<'_>) -> Result<()> {
    let (repo, root) = (fork.repo, fork.repo.root());
    let refuse = |why: String| {
        Err(Error::new(ErrorKind::Refused, format!("{} stays, since {why}", root.display()))
            .with_hint("Delete it yourself once you need nothing from it."))
    };
    let (history, start, _) = since_fork(repo)?;
    let store = repo.store()?;
    if history.ledger().sessions.live(store).next().is_some() {
        return refuse("an agent is still open in it".to_owned());
    }
    if store.dir().starts_with(root) {
        return refuse("its checkpoints are inside it".to_owned());
    }
    // Even if no file has changed, git may have a new commit.
    fork.save(None)?;
    crate::borrowed::verify_all(repo)?;
    let history = repo.whole_history()?;
    let inventory = |id: Option<Id>| id.map(|id| Inventory::read(&store.objects, id)).transpose();
    let then =
        inventory(history.checkpoint(start).and_then(|it| it.inventory))?.unwrap_or_default();
    let last = history.ledger().last_checkpoint.as_ref();
    let now = inventory(last.and_then(|it| it.inventory))?.unwrap_or_default();
    let may_be_work = |(path, reason, listed): &(&RelPath, Reason, Listed)| match listed {
        _ if *reason == Reason::Repository && path.as_bytes() == b".git" => false,
        Listed::File { .. } => then.get(path).is_none_or(|then| listed.was_written_since(then)),
        Listed::UnlistedFolder => true,
        Listed::Folder | Listed::GeneratedFolder => false,
    };
    let unheld: Vec<&RelPath> = now.iter().filter(may_be_work).map(|(path, ..)| path).collect();
    if !unheld.is_empty() {
        return refuse(format!("no checkpoint holds {}", name_some(&unheld)));
    }
    let git = last.map(|it| it.git);
    let has_git = root.join(".git").exists();
    if has_git && (git == Some(None) || crate::git_state::KeptObjects::is_any_partial(store)) {
        return refuse("no checkpoint holds all of its git".to_owned());
    }
    repo.lock()?.store.sync_objects()?;
    remove_all(root).doing("remove", root)
}
