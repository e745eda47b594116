//! Adding everything below a snapshot to a set of reachable objects.

use super::{Snapshot, listing::read_tree};
use crate::{
    base::id::Id,
    store::{NO_HINT, Objects, ReachableObjects},
};

impl ReachableObjects {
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
}
