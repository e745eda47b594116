//! Taking back changes to ignored data. It goes back like any file, with two exceptions: what has
//! changed since stays without a conflict, and what is new stays unless an edit tool created it.

use std::collections::{BTreeMap, HashSet};

use super::{
    Database, Plan, Planner,
    databases::{Finder, Parts, Transition},
    selection::{Selection, went_out_of_sight},
    skipped::Cause,
};
use crate::{
    base::{error::Result, path::RelPath, path_tree::Pin},
    history::Position,
    snapshot::{Difference, Lookup, Node, Reason},
};

/// What the selected changes did to one file of ignored data.
pub(super) struct Trail {
    pub old: Option<Node>,
    pub new: Option<Node>,
    /// The checkpoint that has `old`, and the end of the change that followed it.
    pub from: Position,
    pub first_change: Position,
    /// The checkpoint that has `new`.
    pub to: Position,
    /// Someone else changed the file between two of the changes.
    pub is_broken: bool,
    /// A checkpoint on the way left out the file, or a folder above it.
    went_out_of_sight: bool,
}

/// A file of ignored data that comes back once the other paths have made room.
pub(super) struct DataReturn {
    path: RelPath,
    node: Node,
    from: Position,
}

fn as_file(node: Option<Node>) -> Option<Node> {
    node.filter(|node| node.blob().is_some())
}

fn is_about_a_file(difference: &Difference) -> bool {
    !difference.is_unknown() && as_file(difference.old).or(as_file(difference.new)).is_some()
}

impl Selection {
    /// The trail of each file that `is_wanted` accepts.
    pub(super) fn trails(
        &self,
        is_wanted: impl Fn(&Difference) -> bool,
    ) -> BTreeMap<RelPath, Trail> {
        let mut trails: BTreeMap<RelPath, Trail> = BTreeMap::new();
        for (&to, stretch) in &self.stretches {
            let unseen = stretch.differences.iter().filter(|change| went_out_of_sight(change));
            let unseen: Vec<&RelPath> = unseen.map(|change| &change.path).collect();
            let files = stretch.differences.iter().filter(|change| is_about_a_file(change));
            for change in files.filter(|change| is_wanted(change)) {
                let (old, new) = (as_file(change.old), as_file(change.new));
                let start = Trail {
                    old,
                    new,
                    from: stretch.from,
                    first_change: to,
                    to,
                    is_broken: false,
                    went_out_of_sight: unseen.iter().any(|folder| change.path.is_within(folder)),
                };
                match trails.get_mut(&change.path) {
                    Some(trail) if trail.new == old => {
                        trail.new = new;
                        trail.to = to;
                    }
                    // The version that someone else left is the one to bring back after a deletion.
                    Some(trail) => *trail = Trail { is_broken: true, ..start },
                    None => {
                        trails.insert(change.path.clone(), start);
                    }
                }
            }
        }
        trails
    }
}

impl Planner<'_> {
    /// Whether what the change ending at `end` added at `path` may be deleted, though it is data.
    fn may_delete_data(&self, selection: &Selection, end: Position, path: &RelPath) -> bool {
        selection.operations.contains(&end) || self.history.edit_tool_named(end, path)
    }

    /// Takes the files of ignored data out of `selection`, and decides each. Deletions are drafted
    /// at once, so that their folders can go too.
    pub(super) fn split_off_data(
        &mut self,
        selection: &mut Selection,
        only: &[RelPath],
        plan: &mut Plan,
    ) -> Result<Vec<DataReturn>> {
        let mut paths = HashSet::new();
        for difference in selection.differences().filter(|change| is_about_a_file(change)) {
            if difference.data || self.draft.is_data(&difference.path)? {
                paths.insert(difference.path.clone());
            }
        }
        // Where a file and a folder took each other's place, the folder's content decides. The
        // planner for ordinary files knows that, and `fill_data` turns its conflicts into skips.
        for (&to, stretch) in &selection.stretches {
            for Difference { path, old, new, .. } in &stretch.differences {
                let is_folder = |node: &Option<Node>| matches!(node, Some(Node::Dir { .. }));
                if (is_folder(new) && as_file(*old).is_some())
                    || (is_folder(old)
                        && as_file(*new).is_some()
                        && self.may_delete_data(selection, to, path))
                {
                    paths.remove(path);
                }
            }
        }
        let mut returns = Vec::new();
        for (path, trail) in selection.trails(|difference| paths.contains(&difference.path)) {
            if trail.old == trail.new || !path.passes(only) {
                continue;
            }
            if trail.old.is_none() && !self.may_delete_data(selection, trail.first_change, &path) {
                plan.new_data_files += usize::from(self.draft.get(&path)?.is_some());
            } else if self.can_take_back_data(&path, &trail, plan)? {
                match trail.old {
                    Some(node) => returns.push(DataReturn { path, node, from: trail.from }),
                    None => self.draft.set(&path, None),
                }
            }
        }

        let history = self.history;
        for (&to, stretch) in &mut selection.stretches {
            let may_delete = |path: &RelPath| {
                selection.operations.contains(&to) || history.edit_tool_named(to, path)
            };
            stretch.differences.retain(|change| match change.old {
                _ if is_about_a_file(change) => !paths.contains(&change.path),
                None if change.data => may_delete(&change.path),
                _ => true,
            });
        }
        Ok(returns)
    }

    /// Whether the file is as its trail left it. Otherwise the plan says why it stays.
    fn can_take_back_data(
        &mut self,
        path: &RelPath,
        trail: &Trail,
        plan: &mut Plan,
    ) -> Result<bool> {
        let paths = std::slice::from_ref(path);
        let present = self.draft.get(path)?;
        match present {
            Some(Node::LeftOut(reason)) if reason != Reason::TooLarge => {
                if !self.draft.want(path, reason, Pin::Forced) {
                    plan.skip(paths, Cause::NotStorable(reason));
                }
            }
            _ if present == trail.old => {}
            Some(Node::Dir { .. }) => plan.skip(paths, Cause::InTheWay(path.clone())),
            _ if present == trail.new
                && (!trail.is_broken || present.is_none())
                && !self.is_part_of_present_database(path, trail)? =>
            {
                return Ok(true);
            }
            _ => plan.skip(paths, self.data_changed_since(trail.from)),
        }
        Ok(false)
    }

    /// A database is only left to this module if its folder went out of the checkpoints, so that it
    /// could not be compared as a whole. One of its files alone must not go back.
    fn is_part_of_present_database(&mut self, path: &RelPath, trail: &Trail) -> Result<bool> {
        let (history, objects) = (self.history, self.objects);
        if !trail.went_out_of_sight {
            return Ok(false);
        }
        let mut finder = Finder::new(objects, &[history.snapshot(trail.from)]);
        let Some(database) = finder.database_of(path)? else { return Ok(false) };
        Ok(!database.parts_in(objects, history.snapshot(self.now))?.is_empty())
    }

    pub(super) fn data_changed_since(&self, at: Position) -> Cause {
        let checkpoint = self.history.checkpoint(at).expect("a change starts at a checkpoint").id;
        Cause::DataChanged { checkpoint }
    }

    /// Puts in the files that come back, and lets no other path be in conflict with ignored data.
    pub(super) fn fill_data(&mut self, returns: Vec<DataReturn>, plan: &mut Plan) -> Result<()> {
        let mut models = BTreeMap::new();
        for DataReturn { path, node, from } in returns {
            let model = models
                .entry(from)
                .or_insert_with(|| Lookup::new(self.objects, self.history.snapshot(from)));
            match self.draft.make_way(&path, model, false)? {
                Some(blocker) => plan.skip(&[path], Cause::InTheWay(blocker)),
                None => self.draft.set(&path, Some(node)),
            }
        }
        for conflict in std::mem::take(&mut plan.conflicts) {
            if !self.draft.changes(&conflict.path)? && self.draft.holds_only_data(&conflict.path)? {
                let cause = Cause::InTheWay(conflict.path.clone());
                plan.skip(&[conflict.path], cause);
            } else {
                plan.conflicts.push(conflict);
            }
        }
        plan.blocked &= !plan.conflicts.is_empty();
        match plan.new_data_files {
            0 => {}
            1 => plan.warnings.push("1 new file of ignored data stays".to_owned()),
            count => plan.warnings.push(format!("{count} new files of ignored data stay")),
        }
        Ok(())
    }

    /// Takes back a database that is ignored data, over `transitions`. Returns its earlier parts.
    pub(super) fn take_back_data_database(
        &mut self,
        database: &Database,
        mut transitions: Vec<Transition>,
        selection: &Selection,
        plan: &mut Plan,
    ) -> Result<Option<(Database, Parts)>> {
        let mut stretches: Vec<(Position, Position)> = Vec::new();
        for (&to, stretch) in &selection.stretches {
            if stretch.differences.iter().any(|change| database.contains(&change.path)) {
                stretches.push((stretch.from, to));
            }
        }
        // A deleted database comes back as its server last left it.
        if transitions.last().is_some_and(|last| last.after.is_empty())
            && let Some(gap) = transitions.windows(2).rposition(|two| two[0].after != two[1].before)
        {
            transitions.drain(..=gap);
            stretches.drain(..=gap);
        }
        let (Some(first), Some(&(from, to))) = (transitions.first(), stretches.first()) else {
            return Ok(None);
        };
        if first.before.is_empty() && !self.may_delete_data(selection, to, &database.path) {
            plan.new_data_files += usize::from(self.draft.get(&database.path)?.is_some());
            return Ok(None);
        }
        let conflicts = plan.conflicts.len();
        let decided = self.take_back_database(database.clone(), transitions, None, plan)?;
        if plan.conflicts.len() > conflicts {
            plan.conflicts.truncate(conflicts);
            plan.skip(std::slice::from_ref(&database.path), self.data_changed_since(from));
        }
        Ok(decided)
    }

    /// Whether `database` is ignored data now, or was in any of the selected changes.
    pub(super) fn is_data_database(
        &mut self,
        database: &Database,
        selection: &Selection,
    ) -> Result<bool> {
        Ok(selection
            .differences()
            .any(|change| change.data && change.path.is_within(&database.path))
            || self.draft.is_data(&database.path)?)
    }
}
