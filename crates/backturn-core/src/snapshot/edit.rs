//! Snapshots made from others, with some paths left out.

use std::collections::HashMap;

use super::{Entry, Node, Reason, Snapshot, write_folder};
use crate::{
    base::{error::Result, id::Id, path::RelPath},
    store::{Batch, Objects},
};

impl Snapshot {
    /// Stores a folder of these entries, which are sorted by name.
    pub(crate) fn of_entries(batch: &Batch<'_>, entries: &[Entry]) -> Result<Self> {
        let borrowed: Vec<_> = (entries.iter())
            .map(|entry| Entry {
                name: &entry.name[..],
                node: entry.node,
                ignored: entry.ignored,
                data: entry.data,
            })
            .collect();
        write_folder(batch, &borrowed)
    }

    /// This snapshot with whatever it holds at `paths` left out, which is not the same as absent.
    pub(crate) fn leaving_out(
        self,
        (objects, batch): (&Objects, &Batch<'_>),
        paths: &[RelPath],
        reason: Reason,
    ) -> Result<Self> {
        if paths.is_empty() {
            return Ok(self);
        }
        let mut entries = self.entries(objects)?;
        for entry in entries.iter_mut().filter(|entry| entry.node.left_out().is_none()) {
            let own = RelPath::from_bytes(entry.name.clone());
            if paths.contains(&own) {
                (entry.node, entry.ignored) = (Node::LeftOut(reason), false);
            } else if let Node::Dir { snapshot, .. } = &mut entry.node {
                let below = paths.iter().filter(|path| path.is_within(&own));
                let below: Vec<_> =
                    below.map(|path| RelPath::from_bytes(path.below(&own))).collect();
                *snapshot = snapshot.leaving_out((objects, batch), &below, reason)?;
            }
        }
        Self::of_entries(batch, &entries)
    }
}

/// Finds the paths of many snapshots whose content cannot be read, looking at each folder once.
pub(crate) struct Losses<'a> {
    objects: &'a Objects,
    folders: HashMap<Snapshot, Vec<RelPath>>,
    blobs: HashMap<Id, bool>,
}

impl<'a> Losses<'a> {
    pub(crate) fn new(objects: &'a Objects) -> Self {
        Self { objects, folders: HashMap::new(), blobs: HashMap::new() }
    }

    /// The root's path stands for all of it.
    pub(crate) fn of(&mut self, snapshot: Snapshot) -> Vec<RelPath> {
        if let Some(known) = self.folders.get(&snapshot) {
            return known.clone();
        }
        let Ok(entries) = snapshot.entries(self.objects) else { return vec![RelPath::default()] };
        let mut lost = Vec::new();
        for Entry { name, node, .. } in entries {
            let path = RelPath::from_bytes(name);
            if let Some(id) = node.blob() {
                let is_sound = *self.blobs.entry(id).or_insert_with(|| self.objects.is_sound(id));
                lost.extend((!is_sound).then_some(path));
            } else if let Some(folder) = node.folder() {
                let below = self.of(folder).into_iter();
                lost.extend(below.map(|below| {
                    if below.is_root() { path.clone() } else { path.join(below.as_bytes()) }
                }));
            }
        }
        self.folders.insert(snapshot, lost.clone());
        lost
    }
}
