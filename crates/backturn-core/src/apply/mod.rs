//! Carrying out a plan: check, store the present, write the journal, move, record.
//!
//! Nothing is overwritten. New files are written under temporary names, old ones are renamed
//! aside, and only when all are in place are the old ones deleted.

mod journal;
mod moves;
mod roll_back;

#[cfg(feature = "fuzzing")]
pub(crate) use journal::Journal as AnyJournal;

use std::time::Duration;

use rayon::prelude::*;

use self::{
    journal::{Journal, Phase},
    moves::{Folders, Mover},
};
use crate::{
    error::{Error, ErrorKind, Result},
    history::{Event, Operation, Writer},
    id::Id,
    path::RelPath,
    path_tree::Pin,
    plan::{Action, Plan},
    platform::{self, Stamp},
    scan::CACHE_FILE,
    snapshot::{Lookup, Node},
    store::Store,
    workspace::{Reach, Workspace},
};

/// A plan this new has just scanned everything, so only its own paths are looked at again.
const FRESH: Duration = Duration::from_secs(1);

/// A plan that was carried out.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Applied {
    /// The checkpoint of the workspace just before.
    pub safety: Id,
}

impl Workspace {
    /// Carries out `plan` whole, or not at all. It fails as [`ErrorKind::Stale`] if a planned path
    /// has changed since. `force` overrules [`Plan::doubtful`] and another agent's running tool.
    /// Returns `None` for an empty plan.
    pub fn apply(&self, plan: &Plan, force: bool) -> Result<Option<Applied>> {
        let mut writer = self.writer()?;
        check(self, &writer, plan, force)?;
        if plan.is_empty() {
            return Ok(None);
        }
        let mut reach = plan.reach.clone();
        // What is written must be captured afterwards too, whatever the rules then say.
        plan.actions.iter().for_each(|action| reach.pins.insert(&action.path, Pin::Forced));
        writer.ledger.pins.iter().for_each(|path| reach.pins.insert(path, Pin::Named));
        if plan.made.elapsed() < FRESH {
            reach = reach.focused_on(plan.actions.iter().map(|action| &action.path));
        }
        let (safety, stamps) = store_the_present(self, &mut writer, plan, &reach)?;

        let journal = Journal::begin(writer.store, plan, safety)?;
        let mover = Mover::new(self, writer.store, &journal)?;
        if let Err(cause) = mover.stage().and_then(|()| mover.swap(&stamps)) {
            return Err(match recover_quietly(self, &mut writer) {
                Ok(()) => cause.with_details(["Everything was put back as it was.".to_owned()]),
                Err(second) => cause.with_details([second.to_string()]),
            });
        }
        finish(self, &mut writer, &mover, Some(reach))?;
        Ok(Some(Applied { safety }))
    }

    /// Whether a plan's files are all in place, so that the next call completes it even though
    /// [`Self::apply`] has failed.
    pub fn is_completing(&self) -> bool {
        self.store().is_ok_and(|store| Journal::phase(store) == Some(Phase::Done))
    }

    /// Fails as [`Self::apply`] would before it looks at any file.
    pub fn check_plan(&self, plan: &Plan, force: bool) -> Result<()> {
        check(self, &self.writer()?, plan, force)
    }
}

fn check(workspace: &Workspace, writer: &Writer<'_>, plan: &Plan, force: bool) -> Result<()> {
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
        plan.afterwards.iter().find(|(id, _)| writer.ledger.sessions.contains_key(id))
    {
        return Err(Error::new(
            ErrorKind::Stale,
            format!("a session {taken} has begun since the plan was made"),
        )
        .with_hint("Nothing was changed. Run the command again."));
    }
    if force || plan.actions.is_empty() {
        return Ok(());
    }
    if plan.doubtful {
        let message =
            format!("{} seems to hold a different project now", workspace.root().display());
        return Err(Error::new(ErrorKind::Refused, message)
            .with_hint("If it is the right one, go ahead with --force."));
    }
    workspace.require_idle(writer.store, &writer.ledger)
}

fn stale(path: &RelPath) -> Error {
    Error::new(ErrorKind::Stale, format!("{path} has changed since the plan was made"))
        .with_hint("Nothing was changed. Look at the new plan, and run the command again.")
}

/// Records the safety checkpoint, and waits until it is on disk. Returns it with the stamps of the
/// files that will be replaced.
fn store_the_present(
    workspace: &Workspace,
    writer: &mut Writer<'_>,
    plan: &Plan,
    reach: &Reach,
) -> Result<(Id, Vec<Option<Stamp>>)> {
    let store = writer.store;
    let batch = store.batch();
    plan.blob.as_ref().map(|blob| batch.add(gix_object::Kind::Blob, blob)).transpose()?;
    let captured = workspace.capture(writer, &batch, reach)?;
    let (safety, snapshot) = (captured.checkpoint.id, captured.checkpoint.snapshot);
    let mut events = workspace.obituaries(store, &writer.ledger);
    events.push((plan.session.clone(), Event::Safety {}));
    workspace.commit(writer, batch, captured, events)?;

    let mut now = Lookup::new(&store.objects, snapshot);
    for action in &plan.actions {
        if now.get(&action.path)?.map(Node::shallow) != action.before {
            return Err(stale(&action.path));
        }
    }
    let stamps = verify(workspace, store, &plan.actions)?;
    writer.sync()?;
    Ok((safety, stamps))
}

/// Trusts neither the stat cache nor the store with a file that is about to go: the file must be
/// what the checkpoint says, and the stored copy must be readable.
fn verify(workspace: &Workspace, store: &Store, actions: &[Action]) -> Result<Vec<Option<Stamp>>> {
    let task = workspace.env.progress.begin("Checking stored copies", Some(actions.len() as u64));
    let repairs = store.batch().without_reuse();
    let verify = |folders: &mut Folders<'_>, action: &Action| {
        task.advance(1);
        let Some(id) = action.before.and_then(|node| node.blob()) else { return Ok(None) };
        let repairs = (!store.objects.is_sound(id)).then_some(&repairs);
        match folders.hash(&action.path, repairs)? {
            Some((found, stamp)) if found == id => Ok(Some(stamp)),
            _ => store.remove(CACHE_FILE).and(Err(stale(&action.path))),
        }
    };
    let root = moves::open_root(workspace)?;
    let stamps: Result<_> = platform::on_all_cores(|| {
        actions.par_iter().map_init(|| Folders::new(&root), verify).collect()
    });
    let stamps = stamps?;
    repairs.finish()?;
    Ok(stamps)
}

/// Everything is in place: deletes the old files, and records the operation.
fn finish(
    workspace: &Workspace,
    writer: &mut Writer<'_>,
    mover: &Mover<'_>,
    reach: Option<Reach>,
) -> Result<()> {
    let journal = mover.journal;
    mover.clean_up(reach.is_none());
    let paths = || journal.actions.iter().map(|action| &action.path);
    let reach = reach.map(|reach| reach.focused_on(paths())).unwrap_or_else(|| {
        let mut reach = Reach::usual(writer);
        paths().for_each(|path| reach.pins.insert(path, Pin::Forced));
        reach
    });
    let unrecorded = |cause: Error| {
        cause.with_details([format!(
            "The files of the {} are in place. The next command records it.",
            journal.summary
        )])
    };
    let record = |writer: &mut Writer<'_>| {
        let store = writer.store;
        let batch = store.batch();
        let (safety, summary, effect) =
            (journal.safety, journal.summary.clone(), journal.effect.clone());
        let (paths, switch) = (Operation::store_paths(paths(), &batch)?, journal.switch.clone());
        let operation = Operation { safety, summary, paths, effect, switch };
        let mut events = vec![(journal.session.clone(), Event::Operation(Box::new(operation)))];
        events.extend(journal.afterwards.iter().cloned());
        match workspace.capture(writer, &batch, &reach) {
            Ok(captured) => workspace.commit(writer, batch, captured, events).map(drop),
            // A limit would refuse every later attempt too, and with it every later command.
            Err(cause) if cause.kind() == ErrorKind::Refused => {
                batch.finish().map(|_| workspace.commit_failure(writer, events, &cause))
            }
            Err(cause) => Err(cause),
        }
    };
    journal.publish_fork().map_err(unrecorded)?;
    // A crash after the record and before the journal's removal leaves both.
    if writer.ledger.last_operation != Some(journal.safety) {
        record(writer).map_err(unrecorded)?;
    }
    writer.sync().and_then(|()| Journal::remove(writer.store)).map_err(unrecorded)
}

pub(crate) fn was_interrupted(store: &Store) -> bool {
    Journal::phase(store).is_some()
}

fn recover_quietly(workspace: &Workspace, writer: &mut Writer<'_>) -> Result<()> {
    let Some((journal, phase)) = Journal::load(workspace, writer.store)? else { return Ok(()) };
    let mover = Mover::new(workspace, writer.store, &journal)?;
    if phase == Phase::Done {
        return finish(workspace, writer, &mover, None);
    }
    mover.roll_back(phase).map_err(|cause| {
        cause.with_details([format!("The {} is not rolled back yet; the next command tries again. Checkpoint {:.10} holds the workspace from before it.", journal.summary, journal.safety)])
    })
}

/// Finishes or rolls back a plan whose process died. The writer holds the lock, so it has.
pub(crate) fn recover(workspace: &Workspace, writer: &mut Writer<'_>) -> Result<()> {
    if let Some((journal, phase)) = Journal::load(workspace, writer.store)? {
        recover_quietly(workspace, writer)?;
        let outcome = if phase == Phase::Done { "completed" } else { "rolled back" };
        workspace
            .notice(format!("the {} was interrupted, and has been {outcome}", journal.summary));
    }
    Ok(())
}
