//! Planning to merge a fork's changes into this workspace.

use gix_object::Kind;

use super::{
    Database, Plan, UndoOptions,
    databases::{Finder, Parts, Replacement, Transition},
    take_back::{TakeBack, add_to_rounds},
};
use crate::{
    base::error::{Error, ErrorKind, Result},
    history::{Effect, History, Origin},
    snapshot::{Difference, Node, Snapshot, compare},
    upkeep::note_fork,
    workspace::Workspace,
};

impl Workspace {
    /// Plans to make here the changes that were made in `fork` since it was forked, or last adopted.
    pub fn plan_adopt(&self, fork: &Workspace, options: UndoOptions) -> Result<Plan> {
        let (history, start, origin) = fork.since_fork()?;
        self.require_related(fork, &origin)?;
        let history = fork.with_now_recorded(history)?;
        let theirs = &fork.store()?.objects;
        let last = history.ledger.last_checkpoint.as_ref().expect("a fork has its first");
        note_fork(fork.store()?, last.id, self.root())?;
        // With nothing new since, all is offered again: it may have been discarded here.
        let adopted = self.last_adopted(&history)?.filter(|&adopted| adopted != last.snapshot);
        let (base, tip) = (adopted.unwrap_or(history.snapshot(start)), last.snapshot);
        // Taking back the way from the fork's tip to its base makes the fork's changes.
        let mut differences = compare(theirs, tip, base, &[])?;
        let unknown: Vec<_> =
            differences.extract_if(.., |difference| difference.is_unknown()).collect();
        self.translate_links(fork, &origin, history.snapshot(start), &mut differences)?;
        let mut finder = Finder::new(theirs, &[tip, base]);
        let mut databases: Vec<(Database, Parts, Parts)> = Vec::new();
        for Difference { path, .. } in differences.iter().chain(&unknown) {
            if !databases.iter().any(|(database, ..)| database.contains(path))
                && let Some(database) = finder.database_of(path)?
            {
                let at_tip = database.parts_in(theirs, tip)?;
                let at_base = database.parts_in(theirs, base)?;
                databases.push((database, at_tip, at_base));
            }
        }
        differences.retain(|change| {
            !databases.iter().any(|(database, ..)| database.contains(&change.path))
        });
        {
            let writer = self.writer()?;
            let batch = writer.store.batch();
            let changed = differences.iter().flat_map(|change| [change.old, change.new]).flatten();
            let parts =
                databases.iter().flat_map(|(_, tip, base)| tip.values().chain(base.values()));
            for id in changed.chain(parts.copied()).filter_map(|node| node.blob()) {
                if !writer.store.objects.contains(id) {
                    batch.add(Kind::Blob, &theirs.read(id)?)?;
                }
            }
            batch.finish()?;
        }
        self.plan(|planner| {
            let mut plan = Plan::new(
                format!("adoption of {}", fork.root().display()),
                Effect::Adopt { tip: Some(last.id) },
            );
            let mut rounds = Vec::new();
            let since = planner.history.position_of(origin.checkpoint).unwrap_or(planner.now);
            add_to_rounds(&mut rounds, Snapshot::EMPTY, since, differences.clone());
            let mut replacements = Vec::new();
            for (database, at_tip, at_base) in databases.iter().cloned() {
                let transitions = vec![Transition { before: at_tip, after: at_base }];
                if let Some((database, target)) = planner.take_back_database(
                    database,
                    transitions,
                    options.on_conflict,
                    &mut plan,
                )? {
                    let replacement = Replacement { database, target, model: Snapshot::EMPTY };
                    planner.clear_database(&replacement);
                    replacements.push(replacement);
                }
            }
            TakeBack::new(planner, options.on_conflict, "fork").run(rounds, &[], &mut plan)?;
            for replacement in &replacements {
                planner.fill_database(replacement, &mut plan)?;
            }
            for difference in &unknown {
                if let Some(Node::LeftOut(reason)) = difference.old
                    && (reason.is_surprising()
                        || difference.new.is_some_and(|node| node.left_out().is_none()))
                {
                    planner.draft.leave(&difference.path, reason);
                }
            }
            Ok(plan)
        })
    }

    /// The fork with this history, as of its last adoption here that still stands.
    fn last_adopted(&self, fork: &History) -> Result<Option<Snapshot>> {
        let own = self.history()?;
        let gone = own.taken_back();
        let mut standing = own.adoptions().rev().filter(|(at, _)| !gone.contains(at));
        Ok(standing.find_map(|(_, operation)| {
            let Effect::Adopt { tip: Some(tip) } = operation.effect else { return None };
            let renamed = || fork.records.iter().position(|record| record.formerly.contains(&tip));
            Some(fork.checkpoint(fork.position_of(tip).or_else(renamed)?)?.snapshot)
        }))
    }

    /// A workspace adopts its own forks, and a fork those of the same origin.
    fn require_related(&self, fork: &Workspace, origin: &Origin) -> Result<()> {
        let is_sibling = || {
            self.history().is_ok_and(|history| {
                history.origin().is_some_and(|(_, own)| own.store == origin.store)
            })
        };
        if fork.root() != self.root() && (self.store_name()? == origin.store || is_sibling()) {
            return Ok(());
        }
        let message = format!(
            "{} is a fork of {}, not of {}",
            fork.root().display(),
            origin.workspace,
            self.root().display()
        );
        Err(Error::new(ErrorKind::BadInput, message)
            .with_hint("Run `backturn adopt` in the workspace that it was forked from."))
    }
}
