//! Listing the data that a scan left out, for the checkpoint's inventory.

use std::collections::VecDeque;

use backturn_sys::{
    dir::Dir,
    stamp::{FileKind, Stamp},
};

use super::evidence;
use crate::{
    base::{database, path::RelPath},
    snapshot::{Inventory, LeftOut, Listed, Reason},
};

/// No daemon watches these paths, so each checkpoint looks at all of them. Once the inventory has
/// this many entries, further folders are listed without their content.
const MOST_ENTRIES: usize = 5000;

/// `left_out` is sorted, so that the same workspace always gives the same inventory.
pub(super) fn take(root: &Dir, left_out: &[LeftOut]) -> Inventory {
    let mut inventory = Inventory::default();
    let mut folders = VecDeque::new();
    for same_folder in left_out.chunk_by(|a, b| a.path.parent() == b.path.parent()) {
        let Ok(dir) = root.descend(&same_folder[0].path.parent()) else { continue };
        for LeftOut { path, reason } in same_folder {
            let Ok(stamp) = dir.stat(path.name()) else { continue };
            let Some(listed) = describe(&stamp) else { continue };
            inventory.insert(path.clone(), *reason, listed);
            if stamp.kind() == FileKind::Dir
                && matches!(reason, Reason::Ignored | Reason::Excluded | Reason::OverBudget)
            {
                folders.push_back((path.clone(), *reason));
            }
        }
    }
    // Breadth first, so that the limit cuts off the deepest folders.
    while let Some((folder, reason)) =
        folders.pop_front().filter(|_| inventory.len() < MOST_ENTRIES)
    {
        folders.extend(
            list(root, &folder, reason, &mut inventory).into_iter().map(|below| (below, reason)),
        );
    }
    inventory
}

/// Adds a folder's entries if they all fit, and returns its subfolders that hold data.
fn list(root: &Dir, folder: &RelPath, reason: Reason, inventory: &mut Inventory) -> Vec<RelPath> {
    let Ok(dir) = root.descend(folder) else { return Vec::new() };
    let Ok(Some(entries)) = dir.list_up_to(MOST_ENTRIES - inventory.len()) else {
        return Vec::new();
    };
    let has = |name: &[u8]| entries.binary_search_by(|(other, _)| other[..].cmp(name)).is_ok();
    inventory.insert(folder.clone(), reason, Listed::Folder);
    let mut subfolders = Vec::new();
    for (name, kind) in &entries {
        let path = folder.join(name);
        let listed = match kind {
            FileKind::Dir if evidence::is_generated_folder(&dir, name, has) => {
                Listed::GeneratedFolder
            }
            FileKind::Dir => {
                subfolders.extend((name != b".git").then(|| path.clone()));
                Listed::UnlistedFolder
            }
            _ if !is_data_file(name, has) => continue,
            _ => match dir.stat(name).ok().as_ref().and_then(describe) {
                Some(listed) => listed,
                None => continue,
            },
        };
        inventory.insert(path, reason, listed);
    }
    subfolders
}

/// A database's side files come and go as it is opened and closed, which loses nothing.
pub(super) fn is_data_file(name: &[u8], has_sibling: impl Fn(&[u8]) -> bool) -> bool {
    !evidence::is_generated_file(name, &has_sibling)
        && !database::main_file_of(name).is_some_and(has_sibling)
}

fn describe(stamp: &Stamp) -> Option<Listed> {
    match stamp.kind() {
        FileKind::File | FileKind::Link => {
            Some(Listed::File { size: stamp.size, mtime: stamp.mtime, inode: stamp.inode })
        }
        FileKind::Dir => Some(Listed::UnlistedFolder),
        FileKind::Special => None,
    }
}
