//! Planning to make a fork's changes in this workspace.

use std::path::Path;

use super::{
    Database, Plan, Planner, UndoOptions,
    databases::{Finder, Parts, Replacement, Transition},
    take_back::{TakeBack, add_to_rounds},
};
use crate::{
    base::{error::Result, id::Id},
    history::{AdoptedWork, Effect},
    snapshot::{Difference, Node, Snapshot},
    store::Objects,
};

/// The way from a fork's tip back to its base. Taking that back here makes the fork's changes.
pub(crate) struct ForkChanges {
    /// The checkpoint of this workspace that the fork was made from. A git worktree has none.
    pub origin: Option<Id>,
    pub work: Option<AdoptedWork>,
    /// The fork's newest checkpoint.
    pub tip: Id,
    pub differences: Vec<Difference>,
    /// The differences with a side that no checkpoint holds.
    pub unknown: Vec<Difference>,
    /// Each changed database, with its parts at the tip and at the base.
    pub databases: Vec<(Database, Parts, Parts)>,
}

impl ForkChanges {
    /// Takes the files of each database out of the differences, since it is adopted as one unit.
    pub(crate) fn separate_databases(
        &mut self,
        theirs: &Objects,
        tip: Snapshot,
        base: Snapshot,
    ) -> Result<()> {
        let Self { differences, unknown, databases, .. } = self;
        let mut finder = Finder::new(theirs, &[tip, base]);
        for Difference { path, .. } in differences.iter().chain(&*unknown) {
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
        Ok(())
    }

    /// The content that planning will read.
    pub(crate) fn blobs(&self) -> impl Iterator<Item = Id> {
        let changed = self.differences.iter().flat_map(|change| [change.old, change.new]).flatten();
        let parts =
            self.databases.iter().flat_map(|(_, tip, base)| tip.values().chain(base.values()));
        changed.chain(parts.copied()).filter_map(|node| node.blob())
    }
}

impl Planner<'_> {
    pub(crate) fn adopt(
        &mut self,
        changes: &ForkChanges,
        fork_root: &Path,
        options: UndoOptions,
    ) -> Result<Plan> {
        let mut plan = Plan::new(
            format!("adoption of {}", fork_root.display()),
            Effect::Adopt { tip: Some(changes.tip), work: changes.work.clone() },
        );
        let mut rounds = Vec::new();
        let since = changes.origin.and_then(|id| self.history.position_of(id)).unwrap_or(self.now);
        add_to_rounds(&mut rounds, Snapshot::EMPTY, since, changes.differences.clone());
        let mut replacements = Vec::new();
        for (database, at_tip, at_base) in changes.databases.iter().cloned() {
            let transitions = vec![Transition { before: at_tip, after: at_base }];
            if let Some((database, target)) =
                self.take_back_database(database, transitions, options.on_conflict, &mut plan)?
            {
                let replacement = Replacement { database, target, model: Snapshot::EMPTY };
                self.clear_database(&replacement);
                replacements.push(replacement);
            }
        }
        TakeBack::new(self, options.on_conflict, "fork").run(rounds, &[], &mut plan)?;
        for replacement in &replacements {
            self.fill_database(replacement, &mut plan)?;
        }
        for difference in &changes.unknown {
            if let Some(Node::LeftOut(reason)) = difference.old
                && (reason.is_surprising()
                    || difference.new.is_some_and(|node| node.left_out().is_none()))
            {
                self.draft.leave(&difference.path, reason);
            }
        }
        Ok(plan)
    }
}
