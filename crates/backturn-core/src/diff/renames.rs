//! Telling a rename from a deletion and an unrelated addition.

use std::{cmp::Reverse, collections::HashMap};

use rayon::prelude::*;

use super::{FileChange, similarity::Comparer};
use crate::{
    base::{error::Result, id::Id, path::RelPath, threads::on_all_cores},
    snapshot::Node,
    store::Objects,
};

/// With more files left on either side, those that have a new name and new content are not paired.
/// Comparing them all with each other takes memory for each of their lines.
const MOST_COMPARED: usize = 50_000;
const LEAST_PERCENT: usize = 50;
/// A file that has kept its name and this much of its content is not compared with any other.
const PERCENT_FOR_NAMESAKES: usize = 75;

/// The files on one side, each with its position among the changes.
type Side = Vec<(usize, Id)>;

/// Joins each addition to a deletion with at least half of the same bytes, best matches first.
pub(crate) fn pair(objects: &Objects, changes: Vec<FileChange>) -> Result<Vec<FileChange>> {
    let side = |node: fn(&FileChange) -> (Option<Node>, Option<Node>)| -> Side {
        let only = |(position, change)| match node(change) {
            (Some(node), None) => Some((position, node.blob()?)),
            _ => None,
        };
        changes.iter().enumerate().filter_map(only).collect()
    };
    let mut deleted = side(|change| (change.old, change.new));
    let mut added = side(|change| (change.new, change.old));
    if deleted.is_empty() || added.is_empty() {
        return Ok(changes);
    }

    let mut pairs =
        Pairs { changes: &changes, source_of: HashMap::new(), moved: vec![false; changes.len()] };
    pairs.join_identical(&deleted, &added);
    let comparer = Comparer::new(objects);
    if pairs.keep_unpaired(&mut deleted, &mut added) {
        on_all_cores(|| pairs.join_namesakes(&comparer, &deleted, &added))?;
    }
    if pairs.keep_unpaired(&mut deleted, &mut added)
        && deleted.len().max(added.len()) <= MOST_COMPARED
    {
        on_all_cores(|| pairs.join_similar(&comparer, &deleted, &added))?;
    }

    let joined = changes.iter().enumerate().filter(|(position, _)| !pairs.moved[*position]);
    let joined = joined.map(|(position, change)| match pairs.source_of.get(&position) {
        Some(&source) => FileChange {
            old_path: Some(changes[source].path.clone()),
            old: changes[source].old,
            ignored: change.ignored || changes[source].ignored,
            data: change.data && changes[source].data,
            ..change.clone()
        },
        None => change.clone(),
    });
    Ok(joined.collect())
}

struct Pairs<'a> {
    changes: &'a [FileChange],
    source_of: HashMap<usize, usize>,
    moved: Vec<bool>,
}

impl Pairs<'_> {
    fn join(&mut self, source: usize, target: usize) {
        let is_link = |node| matches!(node, Some(Node::Link { .. }));
        let same_type = is_link(self.changes[source].old) == is_link(self.changes[target].new);
        if same_type && !self.moved[source] && !self.source_of.contains_key(&target) {
            self.moved[source] = true;
            self.source_of.insert(target, source);
        }
    }

    /// Returns whether both sides still have a file.
    fn keep_unpaired(&self, deleted: &mut Side, added: &mut Side) -> bool {
        deleted.retain(|(position, _)| !self.moved[*position]);
        added.retain(|(position, _)| !self.source_of.contains_key(position));
        !deleted.is_empty() && !added.is_empty()
    }

    /// Pairs the files of a folder that was moved, reading each only once. Of several with one
    /// name, the folders above tell which is which.
    fn join_namesakes(
        &mut self,
        comparer: &Comparer<'_>,
        deleted: &Side,
        added: &Side,
    ) -> Result<()> {
        let mut candidates = Vec::new();
        let mut undecided = vec![(1, [deleted.clone(), added.clone()])];
        while let Some((depth, sides)) = undecided.pop() {
            let mut groups: HashMap<&[u8], [Side; 2]> = HashMap::new();
            for (side, files) in sides.into_iter().enumerate() {
                for file in files {
                    if let Some(name) = name_from_end(&self.changes[file.0].path, depth) {
                        groups.entry(name).or_default()[side].push(file);
                    }
                }
            }
            for group in groups.into_values() {
                match (&group[0][..], &group[1][..]) {
                    ([], _) | (_, []) => {}
                    (&[source], &[target]) => candidates.push((source, target)),
                    _ => undecided.push((depth + 1, group)),
                }
            }
        }
        let likeness =
            |(source, target): &((usize, Id), (usize, Id))| comparer.likeness(source.1, target.1);
        let percents: Vec<usize> = candidates.par_iter().map(likeness).collect::<Result<_>>()?;
        for ((source, target), percent) in candidates.into_iter().zip(percents) {
            if percent >= PERCENT_FOR_NAMESAKES {
                self.join(source.0, target.0);
            }
        }
        Ok(())
    }

    fn join_similar(
        &mut self,
        comparer: &Comparer<'_>,
        deleted: &Side,
        added: &Side,
    ) -> Result<()> {
        let [sources, targets] =
            [deleted, added].map(|side| side.iter().map(|it| it.1).collect::<Vec<_>>());
        let mut candidates = Vec::new();
        for likeness in comparer.likenesses(&sources, &targets, LEAST_PERCENT)? {
            let (source, target) = (deleted[likeness.source].0, added[likeness.target].0);
            let same_name = self.changes[source].path.name() == self.changes[target].path.name();
            candidates.push((Reverse((likeness.percent, same_name)), source, target));
        }
        candidates.sort_unstable();
        for (_, source, target) in candidates {
            self.join(source, target);
        }
        Ok(())
    }

    /// Files that kept their name are paired first. Empty files are only paired that way.
    fn join_identical(&mut self, deleted: &[(usize, Id)], added: &[(usize, Id)]) {
        let changes = self.changes;
        let empty = Id::of(gix_object::Kind::Blob, b"").ok();
        for by_name in [true, false] {
            let key = |&(position, id): &(usize, Id)| {
                (id, by_name.then(|| changes[position].path.name()))
            };
            let mut sources: HashMap<_, Vec<usize>> = HashMap::new();
            for source in deleted.iter().rev().filter(|(position, _)| !self.moved[*position]) {
                sources.entry(key(source)).or_default().push(source.0);
            }
            for target in added.iter().filter(|(_, id)| by_name || Some(*id) != empty) {
                if !self.source_of.contains_key(&target.0)
                    && let Some(source) = sources.get_mut(&key(target)).and_then(Vec::pop)
                {
                    self.join(source, target.0);
                }
            }
        }
    }
}

/// The last name in `path` for a `depth` of 1, its folder's for 2, and so on.
fn name_from_end(path: &RelPath, depth: usize) -> Option<&[u8]> {
    path.as_bytes().rsplit(|&byte| byte == b'/').nth(depth - 1)
}
