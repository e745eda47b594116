//! Planning for the files outside the workspace.
//!
//! They are merged like any other file. What differs is that their present state is read path by
//! path, on request, and that nothing but the changed paths and their folders is ever written.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{
    Kept, Plan, Planner, UndoOptions,
    skipped::Cause,
    take_back::{TakeBack, add_to_rounds},
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        path::RelPath,
        text::name_some,
        time::CLOCK_LAG_MS,
    },
    diff::{ChangeKind, LostPath},
    history::{Author, OutsideEdit, OutsideVersion, Position, Seen, net_outside_edits},
    snapshot::{Lookup, Node, Snapshot},
};

/// The outside paths that a plan has asked to see, as they are now.
#[derive(Debug, Default)]
pub(crate) struct OutsideState {
    pub paths: BTreeMap<RelPath, Present>,
    /// The folders above those paths, as far as they exist.
    pub folders: BTreeMap<RelPath, Node>,
}

/// What is at an outside path now. Its content is stored.
#[derive(Debug)]
pub(crate) struct Present {
    pub node: Option<Node>,
    /// When it last changed, in milliseconds since 1970.
    pub changed_at: Option<i64>,
    /// The names in a folder, unless they are too many to list.
    pub entries: Option<Vec<Vec<u8>>>,
    pub obstacle: Option<Obstacle>,
}

/// Why an outside path cannot be written.
#[derive(Debug, Clone)]
pub(crate) enum Obstacle {
    /// A symlink or a file has taken the place of this folder.
    NoFolder(RelPath),
    /// The user may not write in this folder.
    ReadOnlyFolder(RelPath),
}

impl OutsideState {
    pub(crate) fn node(&self, path: &RelPath) -> Option<Node> {
        match self.paths.get(path) {
            Some(present) => present.node,
            None => self.folders.get(path).copied(),
        }
    }
}

impl Planner<'_> {
    /// Drafts taking back those of `edits` that lie at or below `only`. Returns the files in which
    /// later changes are kept.
    pub(super) fn take_back_outside(
        &mut self,
        mut edits: Vec<OutsideEdit>,
        only: &[RelPath],
        options: UndoOptions,
        label: &'static str,
        plan: &mut Plan,
    ) -> Result<Vec<Kept>> {
        edits.retain(|edit| edit.change.loss().is_none() && edit.change.path.passes(only));
        edits.sort_by_key(|edit| edit.at);
        let paths: BTreeSet<RelPath> = edits.iter().map(|edit| edit.change.path.clone()).collect();
        if paths.is_empty() || !self.draft.can_see_outside(&paths) {
            return Ok(Vec::new());
        }
        let scratch = self.history.scratch_paths();
        let mut rounds = Vec::new();
        let mut going_back = Vec::new();
        let mut changed_scratch = Vec::new();
        for OutsideEdit { change, .. } in net_outside_edits(edits.iter().cloned()) {
            let present = self.draft.get(&change.path)?;
            if present == change.old || !self.is_writable(&change.path, change.is_folder(), plan) {
                continue;
            }
            // The agent's own notes are no reason to hold up the user's undo.
            let is_scratch = scratch.contains(&change.path) && !change.is_folder();
            if is_scratch && only.is_empty() && !is_one_chain(&edits, &change.path, present) {
                if present.is_some() {
                    changed_scratch.push(change.path.clone());
                }
                plan.exceptions.declined.push(change.path);
                continue;
            }
            going_back.push(change);
        }
        for edit in &edits {
            if going_back.iter().any(|change| change.path == edit.change.path) {
                add_to_rounds(
                    &mut rounds,
                    Snapshot::EMPTY,
                    edit.at,
                    vec![edit.change.difference()],
                );
            }
        }
        TakeBack::new(self, options.on_conflict, label).run(rounds, only, plan)?;

        let mut kept = Vec::new();
        for change in going_back.into_iter().filter(|change| !change.is_folder()) {
            let has_conflict = plan.conflicts.iter().any(|conflict| conflict.path == change.path);
            if !has_conflict && self.draft.get(&change.path)? != change.old {
                kept.push(Kept { path: change.path, by: Vec::new() });
            }
        }
        if !changed_scratch.is_empty() {
            plan.warnings.push(format!(
                "the agent's own files stay where they have changed since: {}",
                name_some(&changed_scratch)
            ));
        }
        Ok(kept)
    }

    /// Whether some outside file is just as `edits` left it.
    pub(super) fn is_present_outside(&mut self, edits: &[OutsideEdit]) -> Result<bool> {
        for OutsideEdit { change, .. } in net_outside_edits(edits.iter().cloned()) {
            if !change.is_folder()
                && change.loss().is_none()
                && self.draft.can_see_outside([&change.path])
                && self.draft.get(&change.path)? == change.new
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the plan may write `path`. If not, the plan says why, unless the path is a folder
    /// and so is named through its file.
    fn is_writable(&self, path: &RelPath, is_folder: bool, plan: &mut Plan) -> bool {
        let Some(present) = self.draft.outside.paths.get(path) else { return false };
        let cause = match (present.obstacle.clone(), present.node) {
            (Some(Obstacle::NoFolder(folder)), _) => Cause::InTheWay(folder),
            (_, Some(Node::LeftOut(reason))) => Cause::NotStorable(reason),
            (Some(Obstacle::ReadOnlyFolder(folder)), _) => Cause::ReadOnlyFolder(folder),
            _ => return true,
        };
        if !is_folder {
            plan.skip(std::slice::from_ref(path), cause);
        }
        false
    }

    /// Adds to a restore the outside files at or below `only`, as they were at the checkpoint at
    /// `at`. Only those count that the current session or that checkpoint's has surely changed.
    pub(crate) fn restore_outside(
        &mut self,
        at: Position,
        only: &[RelPath],
        plan: &mut Plan,
    ) -> Result<()> {
        let mut versions = self.history.outside_versions_at(at);
        versions.retain(|path, _| path.passes(only));
        let own = self.outside_paths_of_session(at);
        if let Some(path) =
            only.iter().find(|path| path.is_outside() && !own.iter().any(|own| own.is_within(path)))
        {
            let message = format!("no edit tool of this session is known to have changed {path}");
            return Err(Error::new(ErrorKind::NotFound, message).with_hint(
                "`backturn log --all PATH` lists the turns that changed it. Name that session with \
                 --session, or use `backturn revert TURN --unclear`.",
            ));
        }
        // Without a change since, an old version says nothing about that moment.
        versions.retain(|_, version| version.seen != Seen::Earlier || !only.is_empty());
        let others = versions.extract_if(.., |path, _| !own.contains(path));
        let others: Vec<RelPath> = others
            .filter(|(_, version)| version.seen == Seen::Later)
            .map(|(path, _)| path)
            .collect();
        if !others.is_empty() {
            plan.warnings.push(format!(
                "files outside the workspace stay unless this session surely changed them: {}",
                name_some(&others)
            ));
            plan.exceptions.declined.extend(others);
        }
        self.name_outside_losses(at, &mut versions, plan);
        if !self.draft.can_see_outside(versions.keys()) {
            return Ok(());
        }

        // A folder can only go after the files in it.
        for (path, version) in versions.iter().rev() {
            if self.has_changed_since(path, *version, at)? {
                self.put_outside(path, version.node, plan)?;
            }
        }
        Ok(())
    }

    fn outside_paths_of_session(&self, target: Position) -> HashSet<RelPath> {
        let mut edits = self.history.outside_edits();
        if edits.is_empty() {
            return HashSet::new();
        }
        let mut sessions = self.history.lineage(self.session);
        sessions.extend(self.history.lineage(&self.history.record(target).session));
        edits.retain(|edit| edit.by != Author::Unclear && sessions.contains_key(&*edit.session));
        edits.into_iter().map(|edit| edit.change.path).collect()
    }

    /// Takes out of `versions` those that cannot come back, and names them.
    fn name_outside_losses(
        &self,
        at: Position,
        versions: &mut BTreeMap<RelPath, OutsideVersion>,
        plan: &mut Plan,
    ) {
        let later = self.history.outside_edits_between(at, self.now);
        let mut lost: Vec<LostPath> = crate::diff::outside::losses(&later);
        lost.retain(|lost| versions.contains_key(&lost.path));
        versions.retain(|path, version| {
            let is_left_out = version.node.is_some_and(|node| node.left_out().is_some());
            let was_added = |lost: &LostPath| lost.path == *path && lost.kind == ChangeKind::Added;
            !is_left_out && !lost.iter().any(was_added)
        });
        lost.retain(|lost| !versions.contains_key(&lost.path));
        plan.lost.extend(lost);
    }

    /// Whether `path` differs from `version`, and not because it did at the checkpoint already, as
    /// when a formatter has rewritten it.
    fn has_changed_since(
        &mut self,
        path: &RelPath,
        version: OutsideVersion,
        at: Position,
    ) -> Result<bool> {
        let changed_at = self.draft.outside.paths.get(path).and_then(|present| present.changed_at);
        let then = self.history.record(at).time;
        let is_older = changed_at.is_some_and(|time| time + CLOCK_LAG_MS < then);
        Ok(self.draft.get(path)? != version.node && (version.seen == Seen::Later || !is_older))
    }

    pub(super) fn put_outside(
        &mut self,
        path: &RelPath,
        node: Option<Node>,
        plan: &mut Plan,
    ) -> Result<()> {
        let present = self.draft.get(path)?;
        let is_folder = |node: Option<Node>| matches!(node, Some(Node::Dir { .. }));
        if !self.is_writable(path, is_folder(node.or(present)), plan) {
            return Ok(());
        }
        match node {
            None if is_folder(present) && self.draft.holds_anything(path)? => {}
            None => self.draft.set(path, None),
            Some(Node::Dir { .. }) if present.is_some() && !self.draft.is_edited(path) => {}
            Some(Node::File { .. } | Node::Link { .. }) if is_folder(present) => {
                plan.skip(std::slice::from_ref(path), Cause::InTheWay(path.clone()));
            }
            Some(_) => {
                let mut no_model = Lookup::new(self.objects, Snapshot::EMPTY);
                match self.draft.make_way(path, &mut no_model, false)? {
                    Some(blocker) => {
                        plan.skip(std::slice::from_ref(path), Cause::InTheWay(blocker))
                    }
                    None => self.draft.set(path, node),
                }
            }
        }
        Ok(())
    }
}

/// Whether each of the `edits` to `path` began where the last ended, and `present` is their result.
fn is_one_chain(edits: &[OutsideEdit], path: &RelPath, present: Option<Node>) -> bool {
    let mut expected = present;
    for edit in edits.iter().rev().filter(|edit| edit.change.path == *path) {
        if edit.change.new != expected {
            return false;
        }
        expected = edit.change.old;
    }
    true
}
