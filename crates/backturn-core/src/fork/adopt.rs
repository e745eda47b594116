//! Planning to merge a fork's changes into this workspace.

use gix_object::Kind;

use super::{links::translate_links, since_fork, store_name};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        text::name_some,
    },
    history::{Effect, History, Origin},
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
    let (history, start, origin) = since_fork(fork)?;
    require_related(repo, fork, &origin)?;
    let history = fork_recorder.with_now_recorded(history)?;
    let theirs = &fork.store()?.objects;
    let last = history.ledger().last_checkpoint.as_ref().expect("a fork has its first");
    fork.store()?.add_fork(last.id, repo.root())?;
    // With nothing new since, all is offered again: it may have been discarded here.
    let adopted = last_adopted(repo, &history)?.filter(|&adopted| adopted != last.snapshot);
    let (base, tip) = (adopted.unwrap_or(history.snapshot(start)), last.snapshot);
    // Taking back the way from the fork's tip to its base makes the fork's changes.
    let mut differences = compare(theirs, tip, base, &[])?;
    // What a fork's tests and servers have written is no work to adopt.
    let pins = &history.ledger().pins;
    let data: Vec<Difference> = differences
        .extract_if(.., |change| change.data && !pins.iter().any(|pin| pin.is_within(&change.path)))
        .collect();
    let unknown: Vec<_> =
        differences.extract_if(.., |difference| difference.is_unknown()).collect();
    translate_links(repo, fork, &origin, history.snapshot(start), &mut differences)?;
    let mut changes = ForkChanges {
        origin: origin.checkpoint,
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

/// The fork with this history, as of its last adoption here that still stands.
fn last_adopted(repo: &Repo, fork: &History) -> Result<Option<Snapshot>> {
    let own = repo.history()?;
    let gone = own.taken_back();
    let mut standing = own.adoptions().rev().filter(|(at, _)| !gone.contains(at));
    Ok(standing.find_map(|(_, operation)| {
        let Effect::Adopt { tip: Some(tip) } = operation.effect else { return None };
        let renamed = || fork.find_record(|record| record.formerly.contains(&tip));
        Some(fork.checkpoint(fork.position_of(tip).or_else(renamed)?)?.snapshot)
    }))
}

/// A workspace adopts its own forks, and a fork those of the same origin.
fn require_related(repo: &Repo, fork: &Repo, origin: &Origin) -> Result<()> {
    let is_sibling = || {
        repo.history()
            .is_ok_and(|history| history.origin().is_some_and(|(_, own)| own.store == origin.store))
    };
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
