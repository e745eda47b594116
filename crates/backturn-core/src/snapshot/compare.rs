//! The paths at which two snapshots differ.

use std::cmp::Ordering;

use super::{Entry, Node, Snapshot};
use crate::{
    error::Result,
    path::RelPath,
    path_tree::{PathTree, Pin},
    store::Objects,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Difference {
    pub path: RelPath,
    pub old: Option<Node>,
    pub new: Option<Node>,
    /// Git ignores the path on one side or the other.
    pub ignored: bool,
    /// The filter names something below this path, not the path itself.
    pub on_the_way: bool,
}

impl Difference {
    /// Whether one side was left out, so that nothing is known about a change.
    pub(crate) fn is_unknown(&self) -> bool {
        [self.old, self.new].iter().any(|side| matches!(side, Some(Node::LeftOut(_))))
    }
}

/// Lists folders before what they hold. A folder that exists on one side only is listed with all
/// that it holds, unless the other side left the path out.
pub(crate) fn compare(
    objects: &Objects,
    old: Snapshot,
    new: Snapshot,
    filter: &[RelPath],
) -> Result<Vec<Difference>> {
    let mut found = Vec::new();
    compare_folders(
        objects,
        &RelPath::default(),
        (old, new),
        &PathTree::filter(filter),
        &mut found,
    )?;
    Ok(found)
}

fn compare_folders(
    objects: &Objects,
    folder: &RelPath,
    (old, new): (Snapshot, Snapshot),
    filter: &PathTree,
    found: &mut Vec<Difference>,
) -> Result<()> {
    if old == new {
        return Ok(());
    }
    for (old, new) in pair_up(&old.entries(objects)?, &new.entries(objects)?) {
        let Some(Entry { name, .. }) = old.or(new) else { continue };
        let ignored = old.into_iter().chain(new).any(|entry| entry.ignored);
        let (old, new) = (old.map(|entry| entry.node), new.map(|entry| entry.node));
        let Some(filter) = filter.child(name).filter(|_| old != new) else { continue };
        let path = folder.join(name);
        let on_the_way = filter.here() != Pin::Whole;
        let difference = Difference { path: path.clone(), old, new, ignored, on_the_way };
        let descend = !difference.is_unknown();
        if old.map(Node::shallow) != new.map(Node::shallow) {
            found.push(difference);
        }
        if descend {
            let below =
                |side: Option<Node>| side.and_then(|node| node.folder()).unwrap_or(Snapshot::EMPTY);
            compare_folders(objects, &path, (below(old), below(new)), filter, found)?;
        }
    }
    Ok(())
}

fn pair_up<'a>(
    mut old: &'a [Entry],
    mut new: &'a [Entry],
) -> impl Iterator<Item = (Option<&'a Entry>, Option<&'a Entry>)> {
    std::iter::from_fn(move || {
        let order = match (old.first(), new.first()) {
            (Some(old), Some(new)) => old.name.cmp(&new.name),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return None,
        };
        let old = if order.is_le() { old.split_off_first() } else { None };
        let new = if order.is_ge() { new.split_off_first() } else { None };
        Some((old, new))
    })
}
