//! The workspace as a plan would leave it: the present, with edits laid over it.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, OutsideState};
use crate::{
    base::{
        error::Result,
        path::RelPath,
        path_tree::{PathTree, Pin},
    },
    snapshot::{LeftOut, Lookup, Node, Reason, Snapshot},
    store::Objects,
};

pub(crate) struct Draft<'a> {
    now: Lookup<'a>,
    pins: &'a PathTree,
    pub(super) outside: &'a OutsideState,
    edits: BTreeMap<RelPath, Option<Node>>,
    left: BTreeSet<LeftOut>,
    /// Paths that must be captured before the plan can be made.
    pub(super) wanted: Vec<(RelPath, Pin)>,
    /// The paths in the workspace whose present state has been looked at.
    pub(super) consulted: BTreeSet<RelPath>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        objects: &'a Objects,
        now: Snapshot,
        pins: &'a PathTree,
        outside: &'a OutsideState,
    ) -> Self {
        Self {
            now: Lookup::new(objects, now),
            pins,
            outside,
            edits: BTreeMap::new(),
            left: BTreeSet::new(),
            wanted: Vec::new(),
            consulted: BTreeSet::new(),
        }
    }

    pub(super) fn get(&mut self, path: &RelPath) -> Result<Option<Node>> {
        match self.edits.get(path) {
            Some(edit) => Ok(*edit),
            None => self.present(path),
        }
    }

    /// What is at `path` now, without the edits.
    fn present(&mut self, path: &RelPath) -> Result<Option<Node>> {
        if path.is_outside() {
            return Ok(self.outside.node(path));
        }
        self.consulted.insert(path.clone());
        Ok(self.now.get(path)?.map(Node::shallow))
    }

    /// Whether all of the outside `paths` have been read. Those that have not are asked for.
    pub(super) fn can_see_outside<'p>(
        &mut self,
        paths: impl IntoIterator<Item = &'p RelPath>,
    ) -> bool {
        let known = self.wanted.len();
        for path in paths {
            if !self.outside.paths.contains_key(path) {
                self.wanted.push((path.clone(), Pin::Forced));
            }
        }
        self.wanted.len() == known
    }

    /// Changes a path that is known to be free for it: a folder is only replaced once it is empty.
    pub(super) fn set(&mut self, path: &RelPath, node: Option<Node>) {
        self.edits.insert(path.clone(), node.map(Node::shallow));
    }

    pub(super) fn is_edited(&self, path: &RelPath) -> bool {
        self.edits.contains_key(path)
    }

    /// Whether the edits make `path` something else than it is now.
    pub(super) fn changes(&mut self, path: &RelPath) -> Result<bool> {
        Ok(self.get(path)? != self.present(path)?)
    }

    /// Whether `path` is ignored data now.
    pub(super) fn is_data(&mut self, path: &RelPath) -> Result<bool> {
        self.now.is_data(path)
    }

    /// Whether `path` is ignored data, or a folder in which nothing else will be left.
    pub(super) fn holds_only_data(&mut self, path: &RelPath) -> Result<bool> {
        if self.is_data(path)? {
            return Ok(true);
        }
        let Some(folder) = self.now.get(path)?.and_then(|node| node.folder()) else {
            return Ok(false);
        };
        let mut below: Vec<RelPath> =
            self.now.entries(folder)?.iter().map(|entry| path.join(&entry.name)).collect();
        below.retain(|entry| self.edits.get(entry) != Some(&None));
        for entry in &below {
            if !self.holds_only_data(entry)? {
                return Ok(false);
            }
        }
        Ok(!below.is_empty())
    }

    /// Whether anything is in the folder at `path`, captured or not.
    pub(super) fn holds_anything(&mut self, path: &RelPath) -> Result<bool> {
        let mut edited =
            self.edits.range(path.join(b"")..).take_while(|(other, _)| other.is_within(path));
        if edited.any(|(_, edit)| edit.is_some()) {
            return Ok(true);
        }
        if path.is_outside() {
            let names = self.outside.paths.get(path).and_then(|present| present.entries.as_ref());
            let stays = |name: &Vec<u8>| !self.edits.contains_key(&path.join(name));
            return Ok(names.is_none_or(|names| names.iter().any(stays)));
        }
        let Some(folder) = self.now.get(path)?.and_then(|node| node.folder()) else {
            return Ok(false);
        };
        Ok(self
            .now
            .entries(folder)?
            .iter()
            .any(|entry| !self.edits.contains_key(&path.join(&entry.name))))
    }

    /// Makes the folders above `path`, as `model` has them. If something else is where one must
    /// be, nothing is made and its path is returned, unless it can be replaced and `replace` is set.
    pub(super) fn make_way(
        &mut self,
        path: &RelPath,
        model: &mut Lookup<'_>,
        replace: bool,
    ) -> Result<Option<RelPath>> {
        let mut missing = Vec::new();
        for folder in path.ancestors() {
            match self.get(&folder)? {
                Some(Node::Dir { .. }) => break,
                Some(node) if !replace || node.left_out().is_some() => return Ok(Some(folder)),
                _ => missing.push(folder),
            }
        }
        for folder in missing {
            let node = model.get(&folder)?.filter(|node| node.folder().is_some());
            self.set(&folder, node.or(Some(Node::Dir { snapshot: Snapshot::EMPTY, mode: 0o755 })));
        }
        Ok(None)
    }

    /// Asks for a path that the scan left out to be captured. Returns false if that cannot help.
    pub(super) fn want(&mut self, path: &RelPath, reason: Reason, pin: Pin) -> bool {
        let can_help = matches!(
            reason,
            Reason::Ignored
                | Reason::OverBudget
                | Reason::TooLarge
                | Reason::Dependency
                | Reason::Excluded
        );
        let pinned =
            path.names().try_fold(self.pins, PathTree::child).map_or(Pin::None, PathTree::here);
        let helps = can_help && pinned < pin;
        self.wanted.extend(helps.then(|| (path.clone(), pin)));
        helps
    }

    pub(super) fn leave(&mut self, path: &RelPath, reason: Reason) {
        self.left.insert(LeftOut { reason, path: path.clone() });
    }

    /// `path` is brought back after all.
    pub(super) fn unleave(&mut self, path: &RelPath) {
        self.left.retain(|left| left.path != *path);
    }

    pub(super) fn has_changes(&mut self) -> Result<bool> {
        for (path, after) in self.edits.clone() {
            if self.present(&path)? != after {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether it deletes a file that is there now.
    pub(super) fn deletes_a_file(&mut self) -> Result<bool> {
        for (path, after) in &self.edits {
            if after.is_none() && self.now.get(path)?.is_some_and(|node| node.blob().is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The actions, folders before what they hold, and what was left alone.
    pub(super) fn finish(&mut self) -> Result<(Vec<Action>, Vec<LeftOut>)> {
        let mut actions = Vec::new();
        for (path, after) in std::mem::take(&mut self.edits) {
            let before = self.present(&path)?;
            assert!(
                before.into_iter().chain(after).all(|node| node.left_out().is_none()),
                "a plan only touches what is stored"
            );
            if before != after {
                actions.push(Action { path, before, after });
            }
        }
        Ok((actions, std::mem::take(&mut self.left).into_iter().collect()))
    }
}
