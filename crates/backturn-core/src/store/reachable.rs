//! The set of objects that must stay in the store.

use std::collections::HashSet;

use crate::base::{
    error::{Error, Result},
    id::Id,
};

/// A set of objects that holds everything below each of its trees, as far as that can be read.
#[derive(Default)]
pub(crate) struct ReachableObjects {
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
pub(crate) const NO_HINT: Hint = [b' '; 16];

impl ReachableObjects {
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

    /// Returns whether the object is new to the set.
    pub(crate) fn insert(&mut self, id: Id, hint: Hint) -> bool {
        let is_new = self.ids.insert(id);
        self.listed.extend(is_new.then_some((id, hint)));
        is_new
    }

    /// Fails if objects may be missing from the set, so that none may be deleted by it.
    pub(crate) fn require_complete(&mut self) -> Result<()> {
        self.damage.take().map_or(Ok(()), Err)
    }
}
