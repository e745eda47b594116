//! Noticing that a file which was left out is captured now, under another name.

use std::collections::HashMap;

use backturn_sys::stamp::Stamp;

use super::CacheUpdate;
use crate::{
    base::path::RelPath,
    snapshot::{Inventory, Listed, Move},
};

/// Adds to `inventory` each file of the `earlier` one that is gone from its path in the workspace
/// at `root`, and that the scan behind `cache` has captured elsewhere. A move keeps a file's inode,
/// size and time, so these identify it.
pub(crate) fn note_moves(
    root: &std::path::Path,
    earlier: &Inventory,
    inventory: &mut Inventory,
    cache: &CacheUpdate,
) {
    let mut gone: HashMap<Listed, &RelPath> = HashMap::new();
    for (path, _, listed) in earlier.iter() {
        if matches!(listed, Listed::File { .. })
            && inventory.get(path).is_none()
            && Stamp::of_entry(&root.join(path)).is_none()
        {
            gone.insert(listed, path);
        }
    }
    if gone.is_empty() {
        return;
    }
    let mut moves = Vec::new();
    let Some(root_record) = cache.root() else { return };
    let mut folders = vec![(RelPath::default(), root_record)];
    while let Some((folder, record)) = folders.pop() {
        for (name, cached) in record.iter() {
            if let Some(below) = cached.entry.folder().and_then(|offset| cache.record(offset)) {
                folders.push((folder.join(name), below));
            } else if cached.entry.blob().is_some()
                && let Some((version, from)) = gone.remove_entry(&cached.entry.stamp.as_listed())
            {
                moves.push(Move { from: from.clone(), to: folder.join(name), version });
            }
        }
    }
    inventory.moves = moves;
}
