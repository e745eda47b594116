//! `git.refs`: each turn as a commit in the project's own repository.
//!
//! The commit holds no ignored file and no prompt. Its parent is the turn's start and has none
//! itself, so `git show` shows the turn, and any one can be dropped.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{
    base::{
        error::{Doing, Error, ErrorKind, Result},
        id::{HASH, Id},
    },
    git::{self, Config, Repository},
    history::{History, write_commit},
    repo::Locked,
    repo::Notice,
    snapshot::{Entry, Node, Snapshot},
    store::{Export, LockedStore, RefNames, Store, Sync, layout},
};

/// A ref that this store made. No other is ever removed: worktrees share their refs.
#[derive(Serialize, Deserialize)]
struct Published {
    name: String,
    commit: Id,
    /// The checkpoints that it was made from.
    sources: Vec<Id>,
}

impl Published {
    fn line(&self) -> String {
        serde_json::to_string(self).expect("plain data") + "\n"
    }
}

pub(crate) fn has_published(store: &Store) -> bool {
    store.file(layout::PUBLISHED).exists()
}

/// Removes the refs whose checkpoints have expired or changed.
pub(crate) fn withdraw_stale(
    root: &Path,
    store: &LockedStore<'_>,
    history: &History,
) -> Result<()> {
    let path = store.file(layout::PUBLISHED);
    let (Ok(text), Some(git_repo)) = (fs::read_to_string(&path), Repository::at(root)) else {
        return Ok(());
    };
    let (current, stale): (Vec<_>, Vec<_>) = (text.lines())
        .filter_map(|line| serde_json::from_str::<Published>(line).ok())
        .partition(|entry| entry.sources.iter().all(|&id| history.position_of(id).is_some()));
    let stale: HashMap<String, Id> =
        stale.into_iter().map(|entry| (entry.name, entry.commit)).collect();
    git::refs::remove(&git_repo.common_dir, &stale)
        .doing("remove refs from", &git_repo.common_dir)?;
    store.replace(
        &path,
        current.iter().map(Published::line).collect::<String>().as_bytes(),
        Sync::Wait,
    )
}

/// Publishes the turns that the newest checkpoint ends. They are recorded whatever happens here.
pub(crate) fn publish_turns(locked: &mut Locked<'_>) {
    let repo = locked.repo;
    let publishes = repo.settings.publishes_refs() && !repo.is_missing();
    let Some(git_repo) = Repository::at(repo.root()).filter(|_| publishes) else {
        return;
    };
    if let Err(cause) = publish_to(&git_repo, locked) {
        repo.notify(Notice::TurnNotPublished { cause });
    }
}

fn refusal(why: String) -> Result<()> {
    Err(Error::new(ErrorKind::Refused, why))
}

fn publish_to(git_repo: &Repository, locked: &mut Locked<'_>) -> Result<()> {
    if Config::load(&locked.repo.env, Some(git_repo)).hash != HASH
        || git_repo.common_dir.join("reftable").is_dir()
    {
        return refusal(
            "git.refs works only where git uses SHA-1 and keeps its refs as files".to_owned(),
        );
    }
    locked.with_history(|locked, history| publish_newest(git_repo, &locked.store, history))
}

fn publish_newest(git_repo: &Repository, store: &Store, history: &History) -> Result<()> {
    let newest = history.ledger().last_checkpoint.as_ref();
    let records = history.records().rev().take_while(|record| record.checkpoint.as_ref() == newest);
    for (record, turn) in records.filter_map(|record| Some((record, record.ends_turn()?))) {
        let name = RefNames::of(&git_repo.common_dir).turn(&record.session, turn);
        if git::read_ref(&git_repo.common_dir, &name).is_some() {
            return refusal(format!("{name} exists, perhaps from another worktree"));
        }
        let start =
            history.turn(&record.session, turn).and_then(|turn| history.checkpoint(turn.begin));
        let export = Export::open(&store.objects, git_repo.common_dir.join("objects"))?;
        let mut copier =
            Copier { store, export: &export, batch: export.batch(), seen: HashSet::new() };
        let (mut commit, mut sources) = (None, Vec::new());
        for checkpoint in start.into_iter().chain(newest) {
            let edge = if Some(checkpoint) == newest { "end" } else { "start" };
            let tree = copier.copy_visible(checkpoint.snapshot)?;
            let message = format!("backturn: the {edge} of turn {turn}");
            commit =
                Some(write_commit(&copier.batch, tree, commit.as_slice(), record.time, &message)?);
            sources.push(checkpoint.id);
        }
        export.finish(copier.batch)?;
        let Some(commit) = commit else { continue };

        let entry = Published { name, commit, sources };
        store.append(layout::PUBLISHED, &entry.line())?;
        git::refs::create(&git_repo.common_dir, &entry.name, commit)
            .doing("write", git_repo.common_dir.join(&entry.name))?;
    }
    Ok(())
}

struct Copier<'a> {
    store: &'a Store,
    export: &'a Export<'a>,
    batch: crate::store::Batch<'a>,
    seen: HashSet<Id>,
}

impl Copier<'_> {
    /// Copies a folder without its ignored files, and returns its tree.
    fn copy_visible(&mut self, folder: Snapshot) -> Result<Id> {
        // Without notes, nothing in it is marked as ignored.
        if folder.notes == Id::EMPTY_TREE
            && (self.export.has(folder.tree) || !self.seen.insert(folder.tree))
        {
            return Ok(folder.tree);
        }
        let mut visible = Vec::new();
        for entry in folder.entries(&self.store.objects)?.into_iter().filter(|entry| !entry.ignored)
        {
            let node = match entry.node {
                Node::Dir { snapshot, .. } => {
                    let tree = self.copy_visible(snapshot)?;
                    (tree != Id::EMPTY_TREE).then_some(Node::Dir {
                        snapshot: Snapshot { tree, ..Snapshot::EMPTY },
                        mode: 0o755,
                    })
                }
                Node::File { id, mode } => {
                    Some(Node::File { id, mode: if mode & 0o100 == 0 { 0o644 } else { 0o755 } })
                }
                Node::Link { .. } => Some(entry.node),
                Node::LeftOut(_) => None,
            };
            node.and_then(|node| node.blob())
                .map_or(Ok(()), |id| self.export.copy(id, &self.batch))?;
            visible.extend(node.map(|node| Entry { node, ..entry }));
        }
        Ok(Snapshot::of_entries(&self.batch, &visible)?.tree)
    }
}
