//! Whether a turn that changed nothing but ignored data is the one that an undo takes back.
//!
//! A dev server's writes count as the agent's while one of its shell commands runs. They must not
//! make the turn count, and a script that empties a database must. So the turn counts if it deleted
//! data, if it aimed at a file, or if it overwrote one that no program has used since.

use super::{
    Database, Planner,
    data::Trail,
    databases::Finder,
    selection::{Selection, went_out_of_sight},
};
use crate::{
    base::{error::Result, path::RelPath},
    diff::losses,
    snapshot::{Difference, Inventory, Lookup, Node, Reason, Snapshot, compare},
};

/// A larger file that has grown is taken to have been appended to.
const LARGEST_COMPARED: u64 = 16 << 20;

impl Planner<'_> {
    pub(super) fn has_harmed_data(&mut self, selection: &Selection) -> Result<bool> {
        let history = self.history;
        let mut trails = selection.trails(|difference| difference.data);
        trails.retain(|_, trail| trail.old != trail.new);
        let (Some((_, first)), Some((&end, _))) =
            (selection.stretches.first_key_value(), selection.stretches.last_key_value())
        else {
            return Ok(false);
        };
        let ends = [history.snapshot(first.from), history.snapshot(end)];
        let mut finder = Finder::new(self.objects, &ends);
        let mut databases: Vec<Database> = Vec::new();
        for (path, trail) in &trails {
            let is_harmed = if history.edit_tool_named(trail.first_change, path) {
                true
            } else if databases.iter().any(|database| database.contains(path)) {
                false
            } else if let Some(database) = finder.database_of(path)? {
                databases.push(database.clone());
                self.has_harmed_database(&database, trail)?
            } else {
                self.has_harmed_file(path, trail)?
            };
            if is_harmed {
                return Ok(true);
            }
        }
        for (&to, stretch) in &selection.stretches {
            for change in &stretch.differences {
                if change.data
                    && went_out_of_sight(change)
                    && (history.command_mentioned(to, &change.path)
                        || self.is_harmed_out_of_sight(change, selection)?)
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn is_aimed_at(&self, path: &RelPath, trail: &Trail) -> bool {
        [trail.first_change, trail.to].iter().any(|&end| {
            self.history.command_mentioned(end, path) || self.history.edit_tool_named(end, path)
        })
    }

    fn has_harmed_file(&mut self, path: &RelPath, trail: &Trail) -> Result<bool> {
        let present = self.draft.get(path)?;
        let Some(old) = trail.old.filter(|_| present != trail.old) else { return Ok(false) };
        let Some(new) = trail.new else { return Ok(true) };
        if self.is_aimed_at(path, trail) {
            return Ok(true);
        }
        let is_untouched = !trail.is_broken && present == trail.new && !(self.is_in_use)(path);
        Ok(is_untouched && !self.was_appended_to(old, new)?)
    }

    fn was_appended_to(&self, old: Node, new: Node) -> Result<bool> {
        let (Some(old), Some(new)) = (old.blob(), new.blob()) else { return Ok(false) };
        if self.objects.size(new)? <= self.objects.size(old)? {
            return Ok(false);
        }
        let Some(new) = self.objects.read_up_to(new, LARGEST_COMPARED)? else { return Ok(true) };
        Ok(new.starts_with(&self.objects.read(old)?))
    }

    /// `trail` is that of any one of the database's files.
    fn has_harmed_database(&mut self, database: &Database, trail: &Trail) -> Result<bool> {
        let (history, objects) = (self.history, self.objects);
        let before = database.parts_in(objects, history.snapshot(trail.from))?;
        let after = database.parts_in(objects, history.snapshot(trail.to))?;
        let present = database.parts_in(objects, history.snapshot(self.now))?;
        if before.is_empty()
            || database.has_same_data(objects, &before, &after)?
            || database.has_same_data(objects, &before, &present)?
        {
            return Ok(false);
        }
        if after.is_empty() || self.is_aimed_at(&database.path, trail) {
            return Ok(true);
        }
        Ok(!trail.is_broken
            && !present.keys().any(|path| (self.is_in_use)(path))
            && database.has_same_data(objects, &after, &present)?)
    }

    /// Whether data that the checkpoints stopped holding may have been destroyed. Outgrowing the
    /// budget or the size limit alone destroys nothing.
    fn is_harmed_out_of_sight(&self, change: &Difference, selection: &Selection) -> Result<bool> {
        let (Some(old), Some(Node::LeftOut(reason))) = (change.old, change.new) else {
            return Ok(false);
        };
        let end = selection.stretches.keys().next_back();
        let Some(end) = end.and_then(|&end| self.history.checkpoint(end)) else { return Ok(false) };
        if Lookup::new(self.objects, end.snapshot).get(&change.path)?.is_none()
            || !matches!(reason, Reason::OverBudget | Reason::TooLarge | Reason::Vanished)
        {
            return Ok(old.holds_a_file());
        }
        let (Some(folder), Some(inventory)) = (old.folder(), end.inventory) else {
            return Ok(false);
        };
        let inventory = Inventory::read(self.objects, inventory)?;
        let held = compare(self.objects, folder, Snapshot::EMPTY, &[])?;
        Ok(held.iter().any(|file| {
            file.old.is_some_and(|node| node.blob().is_some())
                && losses::lacks(&inventory, &change.path.join(file.path.as_bytes()))
        }))
    }
}
