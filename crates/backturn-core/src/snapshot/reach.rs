//! The objects that snapshots need.

use std::collections::HashSet;

use super::{Snapshot, listing::read_tree};
use crate::{
    base::{
        error::{Error, Result},
        id::Id,
    },
    store::Objects,
};

/// A set of objects that holds everything below each of its trees, as far as that can be read.
#[derive(Default)]
pub(crate) struct Needed {
    ids: HashSet<Id>,
    /// Kept without what is below them.
    spared: HashSet<Id>,
    /// In the order found, each with the end of a path at which it was, to choose deltas by.
    pub listed: Vec<(Id, Hint)>,
    /// Why some tree could not be read.
    pub damage: Option<Error>,
}

/// Git looks at no more of a path than this. It is padded with spaces.
pub(crate) type Hint = [u8; 16];
const NO_HINT: Hint = [b' '; 16];

impl Needed {
    pub(crate) fn contains(&self, id: Id) -> bool {
        self.ids.contains(&id) || self.spared.contains(&id)
    }

    /// Keeps an object of any kind. If it is a tree, it is still walked once it is needed.
    pub(crate) fn spare(&mut self, id: Id) {
        if !self.ids.contains(&id) && self.spared.insert(id) {
            self.listed.push((id, NO_HINT));
        }
    }

    /// Whether the object was added, with all below it.
    pub(crate) fn has_walked(&self, id: Id) -> bool {
        self.ids.contains(&id)
    }

    /// Adds an object that needs no others.
    pub(crate) fn add(&mut self, id: Id) {
        self.insert(id, NO_HINT);
    }

    fn insert(&mut self, id: Id, hint: Hint) -> bool {
        let is_new = self.ids.insert(id);
        self.listed.extend(is_new.then_some((id, hint)));
        is_new
    }

    pub(crate) fn add_snapshot(&mut self, objects: &Objects, snapshot: Snapshot) {
        [snapshot.tree, snapshot.notes].into_iter().for_each(|tree| self.add_tree(objects, tree));
    }

    pub(crate) fn add_tree(&mut self, objects: &Objects, tree: Id) {
        let mut pending = Vec::from_iter(self.insert(tree, NO_HINT).then_some((tree, NO_HINT)));
        while let Some((tree, above)) = pending.pop() {
            let entries = read_tree(objects, tree).map_err(|cause| self.damage = Some(cause));
            for (mode, name, id) in entries.unwrap_or_default() {
                if self.has_walked(id) {
                    continue;
                }
                let path = [&above[..], b"/", &name].concat();
                let hint = path.last_chunk().unwrap_or(&NO_HINT).map(|byte| byte.max(b' '));
                self.insert(id, hint);
                pending.extend(mode.is_tree().then_some((id, hint)));
            }
        }
    }

    /// Fails if objects may be missing from the set, so that none may be deleted by it.
    pub(crate) fn require_complete(&mut self) -> Result<()> {
        self.damage.take().map_or(Ok(()), Err)
    }
}
