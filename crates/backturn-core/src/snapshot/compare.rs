//! The paths at which two snapshots differ.

use std::cmp::Ordering;

use super::{Entry, Node, Snapshot};
use crate::{
    base::{
        error::Result,
        path::RelPath,
        path_tree::{PathTree, Pin},
        threads::visit_branches,
    },
    store::Objects,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Difference {
    pub path: RelPath,
    pub old: Option<Node>,
    pub new: Option<Node>,
    /// Git ignores the path on one side or the other.
    pub ignored: bool,
    /// It is ignored data, and neither side holds it as an ordinary file.
    pub data: bool,
    /// The filter names something below this path, not the path itself.
    pub on_the_way: bool,
}

impl Difference {
    /// Whether one side was left out, so that nothing is known about a change.
    pub(crate) fn is_unknown(&self) -> bool {
        [self.old, self.new].iter().any(|side| matches!(side, Some(Node::LeftOut(_))))
    }

    /// What each side has below the path, if that is known to differ.
    fn below(&self) -> Option<(Snapshot, Snapshot)> {
        let [old, new] = [self.old, self.new]
            .map(|side| side.and_then(|node| node.folder()).unwrap_or(Snapshot::EMPTY));
        (old != new && !self.is_unknown()).then_some((old, new))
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
    let filter = PathTree::filter(filter);
    compare_folders(objects, &RelPath::default(), (old, new), &filter)
}

fn compare_folders(
    objects: &Objects,
    folder: &RelPath,
    (old, new): (Snapshot, Snapshot),
    filter: &PathTree,
) -> Result<Vec<Difference>> {
    if old == new {
        return Ok(Vec::new());
    }
    let differing = |(old, new): (Option<&Entry>, Option<&Entry>)| {
        let Entry { name, .. } = old.or(new)?;
        let ignored = old.into_iter().chain(new).any(|entry| entry.ignored);
        let sides = || old.into_iter().chain(new);
        let data = sides().any(|entry| entry.data)
            && sides().all(|entry| entry.data || entry.node.left_out().is_some());
        let (old, new) = (old.map(|entry| entry.node), new.map(|entry| entry.node));
        let filter = (old != new).then(|| filter.child(name))??;
        let on_the_way = filter.here() != Pin::Whole;
        Some((Difference { path: folder.join(name), old, new, ignored, data, on_the_way }, filter))
    };
    let (old, new) = (old.shared_entries(objects)?, new.shared_entries(objects)?);
    let here: Vec<_> = pair_up(&old, &new).filter_map(differing).collect();
    let mut below = vec![Vec::new(); here.len()];
    let subfolders = here.iter().zip(&mut below).filter_map(|((difference, filter), inside)| {
        Some((&difference.path, difference.below()?, *filter, inside))
    });
    visit_branches(
        subfolders.collect(),
        folder.names().count(),
        |(path, ends, filter, inside)| {
            *inside = compare_folders(objects, path, ends, filter)?;
            Ok(())
        },
    )?;
    let mut found = Vec::new();
    for ((difference, _), inside) in here.into_iter().zip(below) {
        let differs = difference.old.map(Node::shallow) != difference.new.map(Node::shallow);
        found.extend(differs.then_some(difference).into_iter().chain(inside));
    }
    Ok(found)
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
