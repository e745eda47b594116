//! Planning a restore: exactly the state of a checkpoint, as far as both sides captured it.

use super::{
    Database, Plan, Planner,
    databases::{Finder, Replacement},
    in_the_way,
    reversal::is_uncaptured_removal,
    skipped::Cause,
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        id::Id,
        path::RelPath,
        path_tree::Pin,
    },
    diff::losses,
    history::{Checkpoint, Effect, Event, Position},
    saved::{Coverage, Entry},
    snapshot::{Difference, Lookup, Node, Reason, Snapshot, compare},
};

impl Planner<'_> {
    pub(crate) fn restore(&mut self, at: Position, words: &str, paths: &[RelPath]) -> Result<Plan> {
        let target = self.history.checkpoint(at).expect("a resolved point has a checkpoint");
        let what = match paths {
            [] => String::new(),
            [only] => format!(" of {only}"),
            _ => format!(" of {} paths", paths.len()),
        };
        let mut plan = Plan::new(
            format!("restore{what} to {words}"),
            Effect::Restore { to: target.id, only: paths.to_vec() },
        );
        let now = self.history.snapshot(self.now);
        let mut model = Lookup::new(self.objects, target.snapshot);
        for path in paths.iter().filter(|path| !path.is_outside()) {
            if model.get(path)?.is_none() && self.draft.get(path)?.is_none() {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("there is no {path}, now or at {words}"),
                )
                .with_hint("`backturn show POINT .` lists what a checkpoint holds."));
            }
        }
        let mut differences = compare(self.objects, now, target.snapshot, paths)?;
        if target.overlaps_agent_work {
            differences.retain(|difference| difference.new.is_some());
            plan.warnings.push("the agent was already at work when that checkpoint was taken, so files that it lacks are not deleted".to_owned());
        }
        if self.leaves_data_alone {
            let pins = &self.history.ledger().pins;
            differences.retain(|difference| !difference.data || pins.contains(&difference.path));
        }
        let mut replacements = self.split_off_databases_to_restore(
            &mut differences,
            target.snapshot,
            paths,
            &mut plan,
        )?;
        self.spare_new_data(at, &mut differences, &mut replacements, &mut plan)?;
        for replacement in &replacements {
            self.clear_database(replacement);
        }
        differences.iter().rev().try_for_each(|difference| self.clear(difference, &differences))?;
        for difference in &differences {
            self.fill(difference, &mut model, paths, &mut plan)?;
        }
        for replacement in &replacements {
            self.fill_database(replacement, &mut plan)?;
        }
        self.rescue(at, &mut model, paths)?;
        self.restore_saved(at, paths, &mut plan)?;
        let saved = Coverage::new(&self.history.saved_between(at, self.now), Entry::is_held);
        self.name_losses_since(target, &saved, paths, &mut plan)?;

        self.warn_of_moves(&mut plan, at);
        if paths.is_empty() {
            self.draft_git_since(at, &mut plan)?;
        }
        if self.history.checkpoint(self.now).is_some_and(|now| now.folder != target.folder)
            && self.are_strangers(now, target.snapshot)?
        {
            let message = format!("{} seems to hold a different project now", self.root.display());
            plan.doubt(
                Error::new(ErrorKind::Refused, message)
                    .with_hint("If it is the right one, go ahead with --force."),
            );
        }
        Ok(plan)
    }

    /// Takes the changes to databases out of `differences`. Naming one file of a database in
    /// `paths` restores all of it.
    pub(super) fn split_off_databases_to_restore(
        &mut self,
        differences: &mut Vec<Difference>,
        target: Snapshot,
        paths: &[RelPath],
        plan: &mut Plan,
    ) -> Result<Vec<Replacement>> {
        let mut finder = Finder::new(self.objects, &[self.history.snapshot(self.now), target]);
        let mut databases: Vec<Database> = Vec::new();
        for path in differences.iter().map(|difference| &difference.path).chain(paths) {
            if !databases.iter().any(|database| database.contains(path)) {
                databases.extend(finder.database_of(path)?);
            }
        }
        differences
            .retain(|change| !databases.iter().any(|database| database.contains(&change.path)));
        let mut replacements = Vec::new();
        for mut database in databases {
            let parts = database.parts_in(self.objects, target)?;
            if self.can_replace(&mut database, &parts, plan)? {
                plan.databases.push(database.clone());
                replacements.push(Replacement { database, target: parts, model: target });
            }
        }
        Ok(replacements)
    }

    /// Lists what the target left out and is gone or overwritten by now.
    fn name_losses_since(
        &mut self,
        target: &Checkpoint,
        saved: &Coverage<'_>,
        paths: &[RelPath],
        plan: &mut Plan,
    ) -> Result<()> {
        let now = self.history.checkpoint(self.now).expect("the history ends with the present");
        let mut lost = losses::between(self.objects, target, now, saved)?;
        let mut removals = Vec::new();
        if target.snapshot.notes != now.snapshot.notes {
            removals = compare(self.objects, target.snapshot, now.snapshot, &[])?;
            removals.retain(|difference| difference.is_unknown() && !saved.has(&difference.path));
        }
        let moves = self.restore_moved(target, paths, plan)?;
        moves.remove_from(&mut lost);
        removals.retain(|difference| !moves.has_left(&difference.path));
        plan.regenerable = losses::regenerable(&removals, &lost);
        plan.regenerable.retain(|path| path.passes(paths));
        let mut comes_back = Vec::new();
        for each in &lost {
            if self.draft.is_edited(&each.path) {
                comes_back.push(each.path.clone());
            }
        }
        lost.retain(|lost| {
            !comes_back.contains(&lost.path)
                && (lost.path.passes(paths)
                    || paths.iter().any(|named| named.is_within(&lost.path)))
        });
        for path in lost.iter().map(|lost| &lost.path).chain(&plan.regenerable) {
            self.draft.unleave(path);
        }
        plan.lost = lost;
        let removed = removals.iter().filter(|difference| is_uncaptured_removal(difference));
        self.warn_of_possible_rename(
            removed.map(|difference| &difference.path),
            "someone removed",
            plan,
        )
    }

    /// Removes what the target does not have. A folder that holds anything left out stays.
    fn clear(&mut self, difference: &Difference, all: &[Difference]) -> Result<()> {
        let Difference { path, old, new, on_the_way, .. } = difference;
        match (*old, *new) {
            _ if *on_the_way => {}
            (Some(Node::LeftOut(reason)), None) => self.draft.leave(path, reason),
            (old, Some(Node::LeftOut(reason)))
                if reason.is_surprising() || old.is_some_and(|old| old.left_out().is_none()) =>
            {
                self.draft.leave(path, reason)
            }
            (None | Some(Node::LeftOut(_)), _)
            | (_, Some(Node::LeftOut(_)))
            | (Some(Node::Dir { .. }), Some(Node::Dir { .. })) => {}
            (Some(Node::Dir { .. }), new) if self.draft.holds_anything(path)? => {
                let inside = all.iter().filter(|other| new.is_some() && other.path.is_within(path));
                for (path, reason) in
                    inside.filter_map(|other| Some((&other.path, other.old?.left_out()?)))
                {
                    if !self.draft.want(path, reason, Pin::Whole) {
                        return Err(in_the_way(path, reason.describe()));
                    }
                }
            }
            _ => self.draft.set(path, None),
        }
        Ok(())
    }

    /// Puts in what the target has.
    fn fill(
        &mut self,
        difference: &Difference,
        model: &mut Lookup<'_>,
        paths: &[RelPath],
        plan: &mut Plan,
    ) -> Result<()> {
        let Some(node) = difference.new.filter(|node| node.left_out().is_none()) else {
            return Ok(());
        };
        let path = &difference.path;
        let Some(reason) = difference.old.and_then(|old| old.left_out()) else {
            return if difference.on_the_way { Ok(()) } else { self.put(path, node, model) };
        };
        if matches!(reason, Reason::Sparse | Reason::Worktree | Reason::Store | Reason::Repository)
        {
            plan.skip(std::slice::from_ref(path), Cause::NotStorable(reason));
            return Ok(());
        }
        let within = paths.iter().filter(|wanted| wanted.is_within(path)).cloned().collect();
        let filter = if difference.on_the_way { within } else { vec![path.clone()] };
        let below = compare(self.objects, Snapshot::EMPTY, model.root(), &filter)?;
        let mut helped = false;
        for held in below.iter().filter(|held| !held.is_unknown() && !held.on_the_way) {
            helped |= self.draft.want(&held.path, reason, Pin::Forced);
        }
        if helped || below.iter().all(|held| held.on_the_way) {
            Ok(())
        } else if difference.data {
            plan.skip(std::slice::from_ref(path), Cause::NotStorable(reason));
            Ok(())
        } else {
            Err(in_the_way(path, reason.describe()))
        }
    }

    fn put(&mut self, path: &RelPath, node: Node, model: &mut Lookup<'_>) -> Result<()> {
        if node.folder().is_none() && self.draft.holds_anything(path)? {
            return Err(in_the_way(path, "it is a folder whose files are not all captured"));
        }
        if let Some(blocker) = self.draft.make_way(path, model, true)? {
            return Err(in_the_way(&blocker, "it is not captured"));
        }
        self.draft.set(path, Some(node));
        Ok(())
    }

    /// An ignored file is first captured just before an edit tool writes it. If it had not changed
    /// since the target, that copy is the target's too.
    fn rescue(&mut self, at: Position, model: &mut Lookup<'_>, paths: &[RelPath]) -> Result<()> {
        let history = self.history;
        for later in history.positions_from(at.next()) {
            let record = history.record(later);
            let (Event::StepBegin { rescued, .. }, Some(checkpoint)) =
                (&record.event, &record.checkpoint)
            else {
                continue;
            };
            for (path, _) in rescued
                .iter()
                .filter(|(path, since)| *since <= history.record(at).time && path.passes(paths))
            {
                let mut then = Lookup::new(self.objects, checkpoint.snapshot);
                if let (
                    Some(Node::LeftOut(_)),
                    Some(node @ (Node::File { .. } | Node::Link { .. })),
                ) = (model.get(path)?, then.get(path)?)
                    && self.draft.get(path)?.is_none_or(|now| now.blob().is_some())
                    && self.draft.make_way(path, &mut then, false)?.is_none()
                {
                    self.draft.set(path, Some(node));
                    self.draft.unleave(path);
                }
            }
        }
        Ok(())
    }

    /// Whether the workspace has files, and under half of them are as in the target.
    fn are_strangers(&self, now: Snapshot, target: Snapshot) -> Result<bool> {
        let files = |other| -> Result<usize> {
            let differences = compare(self.objects, now, other, &[])?;
            Ok(differences
                .iter()
                .filter_map(|difference| difference.old?.blob())
                .collect::<Vec<Id>>()
                .len())
        };
        Ok(files(target)? * 2 > files(Snapshot::EMPTY)?)
    }
}
