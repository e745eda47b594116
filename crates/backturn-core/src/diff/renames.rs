//! Telling a rename from a deletion and an unrelated addition.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use bstr::ByteSlice;

use super::FileChange;
use crate::{
    base::{error::Result, id::Id},
    snapshot::Node,
    store::Objects,
};

/// With more files on either side, or larger ones, only identical content is paired.
const MOST_COMPARED: usize = 2000;
const LARGEST_COMPARED: u64 = 4 << 20;
/// A line that this many files share says nothing about which is which.
const COMMONPLACE: usize = 64;

/// Joins each addition to a deletion with at least half of the same bytes, best matches first.
pub(crate) fn pair(objects: &Objects, changes: Vec<FileChange>) -> Result<Vec<FileChange>> {
    let side = |node: fn(&FileChange) -> (Option<Node>, Option<Node>)| -> Vec<(usize, Id)> {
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
    deleted.retain(|(position, _)| !pairs.moved[*position]);
    added.retain(|(position, _)| !pairs.source_of.contains_key(position));
    if [&deleted, &added].iter().all(|side| (1..=MOST_COMPARED).contains(&side.len())) {
        for (source, target) in by_similarity(objects, &changes, &deleted, &added)? {
            pairs.join(source, target);
        }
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

/// Candidate pairs, best first.
fn by_similarity(
    objects: &Objects,
    changes: &[FileChange],
    deleted: &[(usize, Id)],
    added: &[(usize, Id)],
) -> Result<Vec<(usize, usize)>> {
    let hasher = RandomState::new();
    // A file's size, and how many of its bytes each distinct line accounts for.
    let profile = |id: Id| -> Result<(usize, HashMap<u64, usize>)> {
        let bytes = objects.read_up_to(id, LARGEST_COMPARED)?.unwrap_or_default();
        let mut weights = HashMap::new();
        for line in bytes.lines_with_terminator() {
            *weights
                .entry(hasher.hash_one(line.trim_end_with(|c| c == '\n' || c == '\r')))
                .or_default() += line.len();
        }
        Ok((bytes.len(), weights))
    };

    let mut holders: HashMap<u64, Vec<(usize, usize)>> = HashMap::new();
    let mut sizes = HashMap::new();
    for &(source, id) in deleted {
        let (size, weights) = profile(id)?;
        sizes.insert(source, size);
        weights
            .into_iter()
            .for_each(|(line, weight)| holders.entry(line).or_default().push((source, weight)));
    }
    let mut candidates = Vec::new();
    for &(target, id) in added {
        let (size, weights) = profile(id)?;
        let mut shared: HashMap<usize, usize> = HashMap::new();
        for (line, weight) in weights {
            let holders = holders.get(&line).filter(|holders| holders.len() <= COMMONPLACE);
            for &(source, held) in holders.into_iter().flatten() {
                *shared.entry(source).or_default() += weight.min(held);
            }
        }
        for (source, bytes) in shared {
            let percent = bytes * 100 / size.max(sizes[&source]);
            let same_name = changes[source].path.name() == changes[target].path.name();
            if percent >= 50 {
                candidates.push((std::cmp::Reverse((percent, same_name)), source, target));
            }
        }
    }
    candidates.sort_unstable();
    Ok(candidates.into_iter().map(|(_, source, target)| (source, target)).collect())
}
