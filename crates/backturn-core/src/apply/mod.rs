//! Carrying out a plan: check, store the present, write the journal, move, record.
//!
//! Nothing is overwritten. New files are written under temporary names and then trade places with
//! the old ones, which are deleted only when all new files are in place.

mod files;
mod git;
mod journal;
mod moves;
mod outside;
mod recovery;
mod saved;
mod stand_ins;

#[cfg(feature = "fuzzing")]
pub(crate) use journal::Journal as AnyJournal;

use std::time::Duration;

use backturn_sys::{
    dir::Dir,
    open_files::{Access, OpenFiles},
    stamp::Stamp,
};
use rayon::prelude::*;

use self::{
    files::Files,
    journal::{Journal, Phase},
    moves::Mover,
    recovery::{Goal, Recovery},
    saved::Carrier,
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
        path_tree::Pin,
        text::name_some,
        threads::{beside, on_all_cores},
    },
    history::{Effect, Event, Operation},
    plan::{Action, Database, Plan},
    repo::{Caller, Locked, Notice, Repo, ScanScope},
    snapshot::{Lookup, Node},
    store::{LockedStore, Store, layout},
};

/// A plan this new has just seen the workspace, so only its own paths are looked at again.
const FRESH: Duration = Duration::from_secs(1);

/// A plan that was carried out.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Applied {
    /// The checkpoint of the workspace just before.
    pub safety: Id,
}

/// Carries out `plan` whole, or not at all. Returns `None` for an empty plan.
pub(crate) fn apply(
    repo: &Repo,
    caller: &Caller,
    plan: &Plan,
    force: bool,
) -> Result<Option<Applied>> {
    let mut locked = repo.lock()?;
    check(&locked, caller, plan, force)?;
    if plan.is_empty() {
        return Ok(None);
    }
    if repo.is_missing() && matches!(plan.effect, Effect::Recover { .. }) {
        drop(locked);
        return repo.with_folder_made_again(|repo| apply(repo, caller, plan, force));
    }
    let mut scope = ScanScope { pins: plan.pins.clone(), ..ScanScope::default() };
    locked.ledger.pins.iter().for_each(|path| scope.pins.insert(path, Pin::Named));
    // Saved data changes what the checkpoints leave out, anywhere in the workspace.
    let scans_all = !plan.transfers.is_empty();
    let own_paths = || {
        let of_databases = plan.databases.iter().flat_map(Database::files);
        paths_in_workspace(&plan.actions).chain(of_databases)
    };
    if plan.made.elapsed() < FRESH && !scans_all {
        scope = scope.focused_on(own_paths());
    } else {
        force_capture(&mut scope, &plan.actions);
    }
    let root = moves::open_root(repo)?;
    let safety = store_the_present(&mut locked, plan, &scope)?;
    git::verify(&locked, plan)?;
    let checked = verify(repo, &locked.store, &root, plan)?;

    let mut journal = Journal::new(plan, safety, moves::read_only_folders(&root, plan));
    if let Err(cause) = put_in_place(&locked, &mut journal, &checked) {
        return Err(recover_from_failure(&mut locked, cause));
    }
    let mover = Mover::new(repo, &locked.store, &journal)?;
    mover.delete_old_files(&checked);
    if let Some(carrier) = Carrier::new(repo, &locked.store, &journal)? {
        carrier.finish(Goal::After).map_err(|cause| unrecorded(cause, &journal))?;
    }
    mover.set_folder_modes(Goal::After.side());
    git::finish(repo, &locked.store, &journal);
    stand_ins::note(&locked, &journal).map_err(|cause| unrecorded(cause, &journal))?;
    force_capture(&mut scope, &plan.actions);
    if !scans_all {
        scope = scope.focused_on(own_paths());
    }
    record(&mut locked, &journal, &scope)?;
    Ok(Some(Applied { safety }))
}

/// Whether a plan's files are all in place, so that the next holder of the lock completes it.
pub(crate) fn is_completing(store: &Store) -> bool {
    Journal::phase(store) == Some(Phase::Done)
}

/// Fails if the plan must not be applied, as far as that can be told without looking at a file.
pub(crate) fn check(locked: &Locked<'_>, caller: &Caller, plan: &Plan, force: bool) -> Result<()> {
    if plan.blocked {
        let count = plan.conflicts.len();
        let message = format!(
            "{count} {} with other changes; nothing was changed",
            if count == 1 { "file conflicts" } else { "files conflict" }
        );
        return Err(Error::new(ErrorKind::Conflict, message)
            .with_hint("Decide with --on-conflict keep, revert or markers."));
    }
    if let Some((taken, _)) =
        plan.afterwards.iter().find(|(id, _)| locked.ledger.sessions.contains(id))
    {
        return Err(Error::new(
            ErrorKind::Stale,
            format!("a session {taken} has begun since the plan was made"),
        )
        .with_hint("Nothing was changed. Run the command again."));
    }
    if let Some(refusal) = plan.why_futile() {
        return Err(refusal);
    }
    git::check(locked.repo, plan)?;
    if force || (!plan.changes_files() && !plan.changes_git()) {
        return Ok(());
    }
    if let Some(doubt) = plan.doubt.as_ref().filter(|_| plan.doubtful) {
        return Err(doubt.clone());
    }
    caller.require_idle(&locked.store, &locked.ledger)
}

fn paths_in_workspace(actions: &[Action]) -> impl Iterator<Item = &RelPath> {
    actions.iter().map(|action| &action.path).filter(|path| !path.is_outside())
}

/// The ignore rules may have changed since the plan was made, even by the plan itself.
fn force_capture(scope: &mut ScanScope, actions: &[Action]) {
    for path in paths_in_workspace(actions) {
        scope.pins.insert(path, Pin::Forced);
    }
}

fn stale(path: &RelPath) -> Error {
    Error::new(ErrorKind::Stale, format!("{path} has changed since the plan was made"))
        .with_hint("Nothing was changed. Look at the new plan, and run the command again.")
}

/// Records the safety checkpoint, and returns its id.
fn store_the_present(locked: &mut Locked<'_>, plan: &Plan, scope: &ScanScope) -> Result<Id> {
    let store = locked.store.for_reading();
    let batch = locked.store.batch();
    plan.blob.as_ref().map(|blob| batch.add(gix_object::Kind::Blob, blob)).transpose()?;
    let outside = outside::store_the_present(locked, plan, &batch)?;
    let captured = locked.capture(&batch, scope)?;
    let (safety, snapshot) = (captured.checkpoint.id, captured.checkpoint.snapshot);
    let mut events = locked.ledger.overdue_end_events(store);
    let has_outside_files = locked.track_outside_files(&mut events, None);
    events.push((plan.session.clone(), Event::Safety { outside }));
    locked.commit(batch, captured, events)?;
    if has_outside_files {
        locked.sweep_outside_copies();
    }

    let mut now = Lookup::new(&store.objects, snapshot);
    for action in plan.actions.iter().filter(|action| !action.path.is_outside()) {
        if now.get(&action.path)?.map(Node::shallow) != action.before {
            return Err(stale(&action.path));
        }
    }
    for database in &plan.databases {
        if !database.is_as_planned(&store.objects, snapshot)? {
            return Err(stale(&database.path));
        }
    }
    Ok(safety)
}

/// Trusts neither the stat cache nor the store with a file that is about to go: the file must be
/// what the checkpoint says, no program may have opened it for writing, and the stored copy must
/// be readable. Returns the stamp of each action's old file.
fn verify(
    repo: &Repo,
    store: &LockedStore<'_>,
    root: &Dir,
    plan: &Plan,
) -> Result<Vec<Option<Stamp>>> {
    let open = OpenFiles::default();
    for database in &plan.databases {
        if database.files().any(|path| Files::new(root).is_in_use(path, &open, Access::ReadOrWrite))
        {
            return Err(stale(&database.path));
        }
    }
    let progress = &repo.env.progress;
    let task = progress.begin("Checking stored copies", Some(plan.actions.len() as u64));
    let repairs = store.batch().without_reuse();
    let verify = |files: &mut Files<'_>, action: &Action| {
        task.advance(1);
        let Some(id) = action.before.and_then(|node| node.blob()) else { return Ok(None) };
        if files.is_in_use(&action.path, &open, Access::Write) {
            return Err(stale(&action.path));
        }
        let repairs = (!store.objects.is_sound(id)).then_some(&repairs);
        match files.hash(&action.path, repairs)? {
            Some(found) if found.id == id => Ok(Some(found.stamp)),
            _ => store.remove(layout::STAT_CACHE).and(Err(stale(&action.path))),
        }
    };
    let stamps: Result<_> =
        on_all_cores(|| plan.actions.par_iter().map_init(|| Files::new(root), verify).collect());
    let stamps = stamps?;
    repairs.finish()?;
    Ok(stamps)
}

/// Takes the plan through its phases, up to the point of no return.
fn put_in_place(
    locked: &Locked<'_>,
    journal: &mut Journal,
    checked: &[Option<Stamp>],
) -> Result<()> {
    let (repo, store) = (locked.repo, &locked.store);
    let stage = || {
        journal.save(store, Phase::Staging)?;
        let mover = Mover::new(repo, store, journal)?;
        mover.make_folders_writable()?;
        mover.stage()
    };
    // Staging replaces nothing, so the safety checkpoint can go to the disk meanwhile.
    let (synced, written) = beside(|| locked.sync(), stage);
    journal.written = synced.and(written)?;
    journal.save(store, Phase::Moving)?;
    // Saved data leaves before other files take its place, and arrives once they have made room.
    let carrier = Carrier::new(repo, store, journal)?;
    if let Some(carrier) = carrier.as_ref().filter(|_| journal.transfers.is_withdrawal) {
        carrier.add_names(false)?;
    }
    Mover::new(repo, store, journal)?.swap(checked)?;
    git::put_in_place(repo, store, journal)?;
    if let Some(carrier) = carrier.as_ref().filter(|_| !journal.transfers.is_withdrawal) {
        carrier.add_names(false)?;
    }
    Journal::mark_done(store)
}

/// The error for a failure that comes after the point of no return.
fn unrecorded(cause: Error, journal: &Journal) -> Error {
    cause.with_details([format!(
        "The files of the {} are in place. The next command records it.",
        journal.summary
    )])
}

/// Records the operation of a journal whose files are in place, and removes the journal.
fn record(locked: &mut Locked<'_>, journal: &Journal, scope: &ScanScope) -> Result<()> {
    let unrecorded = |cause: Error| unrecorded(cause, journal);
    let append = |locked: &mut Locked<'_>| {
        let batch = locked.store.batch().synced();
        let paths = journal.actions.iter().map(|action| &action.path);
        let operation = Operation {
            safety: journal.safety,
            summary: journal.summary.clone(),
            paths: Operation::store_paths(paths, &batch)?,
            effect: journal.effect.clone(),
            switch: journal.switch.clone(),
            exceptions: journal.exceptions.clone(),
            outside: outside::changes(&journal.actions),
            git: journal.git.as_ref().map(|git| git.spans.clone()),
        };
        let mut events = vec![(journal.session.clone(), Event::Operation(Box::new(operation)))];
        events.extend(journal.afterwards.iter().cloned());
        match locked.capture(&batch, scope) {
            Ok(captured) => locked.commit(batch, captured, events).map(drop),
            // A limit would refuse every later attempt too, and with it every later command.
            Err(cause) if cause.kind() == ErrorKind::Refused => {
                batch.finish().map(|_| locked.commit_failure(events, &cause))
            }
            Err(cause) => Err(cause),
        }
    };
    journal.publish_fork().map_err(unrecorded)?;
    // A crash after the record and before the journal's removal leaves both.
    if locked.ledger.last_operation != Some(journal.safety) {
        append(locked).map_err(unrecorded)?;
    }
    locked.sync().and_then(|()| Journal::remove(&locked.store)).map_err(unrecorded)
}

/// Where recovery has left a plan.
struct Recovered {
    goal: Goal,
    /// The paths that are not at that side of the plan, since someone else has changed them.
    differing: Vec<RelPath>,
}

/// Moves the files of an unfinished plan to one of its sides. The journal stays.
fn recover_files(
    mover: &Mover<'_>,
    carrier: Option<&Carrier<'_>>,
    phase: Phase,
    after_crash: bool,
) -> Result<Recovered> {
    let journal = mover.journal;
    let recovered = if phase == Phase::Staging {
        let mut files = Files::new(&mover.root);
        for staged in mover.moves.iter().map(|each| each.staged()) {
            if files.stat(&staged).is_some() {
                mover.delete_temporary(&mut files, &staged);
            }
        }
        Recovered { goal: Goal::Before, differing: Vec::new() }
    } else {
        let recovery = Recovery::survey(mover)?;
        let recovered = if phase == Phase::Done {
            let differing = recovery.differing(mover.moves.iter(), Goal::After)?;
            Recovered { goal: Goal::After, differing }
        } else {
            let goal = if after_crash { recovery.goal_after_crash() } else { Goal::Before };
            // Saved data that has just come back may be where the old files must go.
            if let Some(carrier) = carrier
                && goal == Goal::Before
                && !journal.transfers.is_withdrawal
            {
                carrier.finish(goal)?;
            }
            let differing = recovery.move_to(goal, !after_crash)?;
            if goal == Goal::After {
                carrier.map_or(Ok(()), |carrier| carrier.add_names(true))?;
                Journal::mark_done(mover.store)?;
            }
            Recovered { goal, differing }
        };
        recovery.remove_temporaries();
        carrier.map_or(Ok(()), |carrier| carrier.finish(recovered.goal))?;
        recovered
    };
    mover.set_folder_modes(recovered.goal.side());
    Ok(recovered)
}

/// Completes or rolls back the plan in the journal, if there is one. `report` is called before the
/// journal goes, so that no crash can lose what it keeps.
fn recover_journal(
    locked: &mut Locked<'_>,
    after_crash: bool,
    report: impl FnOnce(&Journal, &Recovered),
) -> Result<()> {
    let repo = locked.repo;
    let store = locked.store.for_reading();
    let Some((mut journal, phase)) = Journal::load(repo, store)? else { return Ok(()) };
    let mover = Mover::new(repo, store, &journal)?;
    let carrier = Carrier::new(repo, &locked.store, &journal)?;
    let recovered = recover_files(&mover, carrier.as_ref(), phase, after_crash);
    let mut recovered = recovered.map_err(|cause| {
        cause.with_details([format!(
            "The {} is still half done; the next command tries again. \
             Checkpoint {:.10} holds the workspace from before it.",
            journal.summary, journal.safety
        )])
    })?;
    if phase != Phase::Staging {
        recovered.differing.extend(git::recover(repo, &locked.store, &journal, recovered.goal));
    }
    report(&journal, &recovered);
    if recovered.goal == Goal::Before {
        journal.discard_fork();
        return Journal::remove(store);
    }
    git::finish(repo, &locked.store, &journal);
    stand_ins::note(locked, &journal)?;
    let mut scope = locked.usual_scope();
    force_capture(&mut scope, &journal.actions);
    // What someone else has written since is their change, which a redo must keep.
    journal.actions.retain(|action| !recovered.differing.contains(&action.path));
    journal.exceptions.declined.extend(recovered.differing);
    record(locked, &journal, &scope)
}

/// Rolls back a plan that has just failed, and returns the error that says what is so now.
fn recover_from_failure(locked: &mut Locked<'_>, cause: Error) -> Error {
    let mut error = cause.clone().with_details(["Everything was put back as it was.".to_owned()]);
    // The hint of a stale plan says that nothing was changed, and so does its exit status.
    let with_changes =
        |detail: String| Error::new(ErrorKind::Io, cause.to_string()).with_details([detail]);
    let recovered = recover_journal(locked, false, |journal, recovered| {
        if recovered.goal == Goal::After {
            error = with_changes(format!("The {} has happened all the same.", journal.summary));
        } else if !recovered.differing.is_empty() {
            error = with_changes(format!(
                "The {} was rolled back, except for what another program has written to: {}",
                journal.summary,
                name_some(&recovered.differing)
            ))
            .with_hint(format!("Checkpoint {:.10} has those paths from before.", journal.safety));
        }
    });
    match recovered {
        Ok(()) => error,
        Err(second) => with_changes(second.to_string()).with_details(second.details().to_vec()),
    }
}

/// Completes or rolls back a plan whose process died. The writer holds the lock, so it has.
pub(crate) fn recover(locked: &mut Locked<'_>) -> Result<()> {
    let repo = locked.repo;
    recover_journal(locked, true, |journal, recovered| {
        repo.notify(Notice::PlanRecovered {
            summary: journal.summary.clone(),
            is_completed: recovered.goal == Goal::After,
            differing: recovered.differing.clone(),
            safety: journal.safety,
        });
    })
}
