//! Planning to merge a fork's changes into this workspace.

use std::collections::HashSet;

use gix_object::Kind;

use super::{attempt, links::translate_links, origin_of, since_fork, store_name, worktree};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        text::{headline, name_some},
    },
    diff,
    history::{AdoptedWork, Author, Effect, History, Origin, Position, Span},
    plan::{ForkChanges, Plan, UndoOptions},
    planning::Planning,
    record::Recorder,
    repo::Repo,
    snapshot::{Difference, Snapshot, compare},
    store::Objects,
};

/// Plans to make here the changes that were made in `fork` since it was forked, or last adopted.
pub(crate) fn plan_adoption(
    planning: Planning<'_>,
    fork_recorder: Recorder<'_>,
    options: UndoOptions,
) -> Result<Plan> {
    let (repo, fork) = (planning.repo, fork_recorder.repo);
    let shared = worktree::shared_repository(repo, fork).filter(|_| origin_of(fork).is_none());
    let (history, start, origin) = if shared.is_some() {
        (attempt::history_of(fork_recorder)?, None, None)
    } else {
        let (history, start, origin) = since_fork(fork)?;
        require_related(repo, fork, &origin)?;
        (history, Some(start), Some(origin))
    };
    let history = fork_recorder.with_now_recorded(history)?;
    let theirs = &fork.store()?.objects;
    let last = history.ledger().last_checkpoint.as_ref().expect("a fork has its first");
    fork.store()?.add_fork(last.id, repo.root())?;
    // With nothing new since, all is offered again: it may have been discarded here.
    let adopted = repo.with_history(|own| Ok(last_adopted(own, &history)))?;
    let adopted = adopted.filter(|&adopted| adopted != last.snapshot);
    let tip = last.snapshot;
    let first = match &shared {
        Some(shared) => worktree::base_of(fork, shared, tip)?,
        None => history.snapshot(start.expect("a fork has a start")),
    };
    let base = adopted.unwrap_or(first);
    // Taking back the way from the fork's tip to its base makes the fork's changes.
    let mut differences = compare(theirs, tip, base, &[])?;
    // What a fork's tests and servers have written is no work to adopt.
    let pins = &history.ledger().pins;
    let data: Vec<Difference> = differences
        .extract_if(.., |change| change.data && !pins.iter().any(|pin| pin.is_within(&change.path)))
        .collect();
    let unknown: Vec<_> =
        differences.extract_if(.., |difference| difference.is_unknown()).collect();
    if let Some(origin) = &origin {
        translate_links(repo, fork, origin, first, &mut differences)?;
    }
    let mut changes = ForkChanges {
        origin: origin.map(|origin| origin.checkpoint),
        work: work_in(fork, &history, start.unwrap_or(Position::FIRST), &differences)?,
        tip: last.id,
        differences,
        unknown,
        databases: Vec::new(),
    };
    changes.separate_databases(theirs, tip, base)?;
    copy_blobs(repo, theirs, &changes)?;
    let mut plan = planning.plan(|planner| planner.adopt(&changes, fork.root(), options))?;
    let is_file =
        |change: &&Difference| change.old.or(change.new).is_some_and(|node| node.blob().is_some());
    let files: Vec<_> = data.iter().filter(is_file).map(|change| &change.path).collect();
    if !files.is_empty() {
        let names = name_some(&files);
        plan.warnings.push(format!("the fork's changes to ignored data are not adopted: {names}"));
    }
    Ok(plan)
}

/// Who has made `differences` in the fork since `start`, if that was only the user or only agents.
fn work_in(
    fork: &Repo,
    history: &History,
    start: Position,
    differences: &[Difference],
) -> Result<Option<AdoptedWork>> {
    let is_file = |it: &&Difference| it.old.or(it.new).is_some_and(|node| node.blob().is_some());
    let paths: Vec<_> = differences.iter().filter(is_file).map(|it| it.path.clone()).collect();
    let segments = history.segments_between(start, Position::END);
    let changes = diff::authored(history, &fork.store()?.objects, segments, &paths)?.concat();
    let recorded: HashSet<_> = changes.iter().map(|change| &change.difference.path).collect();
    if !paths.iter().all(|path| recorded.contains(path)) {
        return Ok(None);
    }
    let mut authors: Vec<&Author> = changes.iter().map(|change| &change.by).collect();
    authors.retain(|by| **by != Author::Backturn);
    authors.dedup_by(|next, last| next.shares_turn_with(last));
    let is_agent = |by: &&Author| matches!(by, Author::Agent { .. });
    Ok(match authors[..] {
        [Author::User] => Some(AdoptedWork::User),
        [.., Author::Agent { session, turn, .. }] if authors.iter().all(is_agent) => {
            let prompt = history.turn(session, *turn).map(|turn| &history.prompt(turn).text);
            let what = match (authors.len(), prompt) {
                (1, Some(prompt)) => headline(prompt, 60),
                (count, _) => format!("{count} turns"),
            };
            let folder = fork.root().file_name().unwrap_or_default().display();
            let span = Span { session: session.clone(), turn: *turn, step: None };
            Some(AdoptedWork::Agent { span, title: format!("in {folder}: {what}") })
        }
        _ => None,
    })
}

fn copy_blobs(repo: &Repo, theirs: &Objects, changes: &ForkChanges) -> Result<()> {
    let locked = repo.lock()?;
    let batch = locked.store.batch();
    for id in changes.blobs() {
        if !locked.store.objects.contains(id) {
            batch.add(Kind::Blob, &theirs.read(id)?)?;
        }
    }
    batch.finish().map(drop)
}

/// The fork with this history, as of its last adoption in `own` that still stands.
fn last_adopted(own: &History, fork: &History) -> Option<Snapshot> {
    let gone = own.taken_back();
    let mut standing = own.adoptions().rev().filter(|(at, _)| !gone.contains(at));
    standing.find_map(|(_, operation)| {
        let Effect::Adopt { tip: Some(tip), .. } = operation.effect else { return None };
        let renamed = || fork.find_record(|record| record.formerly.contains(&tip));
        Some(fork.checkpoint(fork.position_of(tip).or_else(renamed)?)?.snapshot)
    })
}

/// A workspace adopts its own forks, and a fork those of the same origin.
fn require_related(repo: &Repo, fork: &Repo, origin: &Origin) -> Result<()> {
    let is_sibling = || origin_of(repo).is_some_and(|own| own.store == origin.store);
    if fork.root() != repo.root() && (store_name(repo)? == origin.store || is_sibling()) {
        return Ok(());
    }
    let message = format!(
        "{} is a fork of {}, not of {}",
        fork.root().display(),
        origin.workspace,
        repo.root().display()
    );
    Err(Error::new(ErrorKind::BadInput, message)
        .with_hint("Run `backturn adopt` in the workspace that it was forked from."))
}
