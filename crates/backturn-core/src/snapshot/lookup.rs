//! Finding what a snapshot has at a path.

use std::{collections::HashMap, sync::Arc};

use super::{Entry, Node, Reason, Snapshot};
use crate::{
    base::{error::Result, path::RelPath},
    store::Objects,
};

/// Looks up many paths of one snapshot, reading each folder once.
pub(crate) struct Lookup<'a> {
    objects: &'a Objects,
    root: Snapshot,
    listings: HashMap<Snapshot, Arc<[Entry]>>,
}

impl<'a> Lookup<'a> {
    pub(crate) fn new(objects: &'a Objects, root: Snapshot) -> Self {
        Self { objects, root, listings: Default::default() }
    }

    pub(crate) fn root(&self) -> Snapshot {
        self.root
    }

    pub(crate) fn entries(&mut self, folder: Snapshot) -> Result<&[Entry]> {
        use std::collections::hash_map::Entry::{Occupied, Vacant};
        Ok(match self.listings.entry(folder) {
            Occupied(known) => known.into_mut(),
            Vacant(slot) => slot.insert(folder.shared_entries(self.objects)?),
        })
    }

    /// Whether some rule ignores `path`, captured or not.
    pub(crate) fn is_ignored(&mut self, path: &RelPath) -> Result<bool> {
        let folder = match self.get(&path.parent())? {
            Some(Node::Dir { snapshot, .. }) => snapshot,
            other => return Ok(matches!(other, Some(Node::LeftOut(_)))),
        };
        let entry = self.entries(folder)?.iter().find(|entry| entry.name == path.name());
        Ok(entry.is_some_and(|entry| {
            entry.ignored
                || entry.data
                || matches!(entry.node, Node::LeftOut(Reason::Ignored | Reason::Excluded))
        }))
    }

    /// Whether `path` is ignored data, captured or not. So is anything in such data that is left out.
    pub(crate) fn is_data(&mut self, path: &RelPath) -> Result<bool> {
        if path.is_outside() {
            return Ok(false);
        }
        let folder = match self.get(&path.parent())? {
            Some(Node::Dir { snapshot, .. }) => snapshot,
            Some(Node::LeftOut(_)) => return self.is_data(&path.parent()),
            _ => return Ok(false),
        };
        let entries = self.entries(folder)?;
        let found = entries.binary_search_by(|entry| entry.name[..].cmp(path.name()));
        Ok(found.is_ok_and(|position| entries[position].data))
    }

    /// What is at `path`. Anything below a folder that was left out is left out too.
    pub(crate) fn get(&mut self, path: &RelPath) -> Result<Option<Node>> {
        let mut node = Node::Dir { snapshot: self.root, mode: 0o755 };
        for name in path.names() {
            let folder = match node {
                Node::Dir { snapshot, .. } => snapshot,
                Node::LeftOut(_) => break,
                Node::File { .. } | Node::Link { .. } => return Ok(None),
            };
            let entries = self.entries(folder)?;
            match entries.binary_search_by(|entry| entry.name[..].cmp(name)) {
                Ok(position) => node = entries[position].node,
                Err(_) => return Ok(None),
            }
        }
        Ok(Some(node))
    }
}
