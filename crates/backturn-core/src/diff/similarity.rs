//! How much of their bytes files have in common, counted by whole lines in any order.

use std::hash::{BuildHasher, RandomState};

use bstr::ByteSlice;
use rayon::prelude::*;

use crate::{
    base::{error::Result, id::Id},
    store::Objects,
};

/// Larger files count as empty, and so are like no other.
const LARGEST_COMPARED: u64 = 4 << 20;
/// A line that this many files share says nothing about which is which.
const COMMONPLACE: usize = 64;

/// A file's size, and how many of its bytes each distinct line accounts for.
struct Profile {
    size: usize,
    /// Sorted by the line's hash.
    lines: Vec<(u64, u32)>,
}

pub(super) struct Comparer<'a> {
    objects: &'a Objects,
    hasher: RandomState,
}

/// One line of one of the files that others are compared with.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Holding {
    line: u64,
    file: u32,
    bytes: u32,
}

/// Two files that are alike, by their indexes.
pub(super) struct Likeness {
    pub source: usize,
    pub target: usize,
    pub percent: usize,
}

fn percent(shared: usize, sizes: [usize; 2]) -> usize {
    shared * 100 / sizes[0].max(sizes[1]).max(1)
}

impl<'a> Comparer<'a> {
    pub(super) fn new(objects: &'a Objects) -> Self {
        Self { objects, hasher: RandomState::new() }
    }

    fn profile(&self, id: Id) -> Result<Profile> {
        let bytes = self.objects.read_up_to(id, LARGEST_COMPARED)?.unwrap_or_default();
        let weigh = |line: &[u8]| {
            (
                self.hasher.hash_one(line.trim_end_with(|c| c == '\n' || c == '\r')),
                line.len() as u32,
            )
        };
        let mut all: Vec<(u64, u32)> = bytes.lines_with_terminator().map(weigh).collect();
        all.sort_unstable();
        let sum = |same: &[(u64, u32)]| (same[0].0, same.iter().map(|(_, bytes)| bytes).sum());
        Ok(Profile { size: bytes.len(), lines: all.chunk_by(|a, b| a.0 == b.0).map(sum).collect() })
    }

    /// How much of the larger of two files the other has too, in percent.
    pub(super) fn likeness(&self, one: Id, other: Id) -> Result<usize> {
        let (one, other) = (self.profile(one)?, self.profile(other)?);
        let shared = one.lines.iter().filter_map(|&(line, bytes)| {
            let found = other.lines.binary_search_by_key(&line, |&(line, _)| line).ok()?;
            Some(bytes.min(other.lines[found].1) as usize)
        });
        Ok(percent(shared.sum(), [one.size, other.size]))
    }

    /// Each pair of a source and a target that share at least `least` percent. Only files that
    /// share an uncommon line are compared, so the time grows with the number of lines.
    pub(super) fn likenesses(
        &self,
        sources: &[Id],
        targets: &[Id],
        least: usize,
    ) -> Result<Vec<Likeness>> {
        let profiles =
            sources.par_iter().map(|&id| self.profile(id)).collect::<Result<Vec<_>>>()?;
        let sizes: Vec<usize> = profiles.iter().map(|profile| profile.size).collect();
        let mut holdings = Vec::with_capacity(profiles.iter().map(|it| it.lines.len()).sum());
        for (file, profile) in (0..).zip(profiles) {
            holdings.extend(profile.lines.iter().map(|&(line, bytes)| Holding {
                line,
                file,
                bytes,
            }));
        }
        holdings.par_sort_unstable();

        let alike = |(target, &id): (usize, &Id)| {
            let profile = self.profile(id)?;
            let mut shared = Vec::new();
            for &(line, bytes) in &profile.lines {
                let from_first = &holdings[holdings.partition_point(|held| held.line < line)..];
                if from_first.get(COMMONPLACE).is_none_or(|held| held.line != line) {
                    let holders = from_first.iter().take_while(|held| held.line == line);
                    shared.extend(holders.map(|held| (held.file as usize, bytes.min(held.bytes))));
                }
            }
            shared.sort_unstable();
            let likenesses = shared.chunk_by(|a, b| a.0 == b.0).map(|same| {
                let (source, bytes) = (same[0].0, same.iter().map(|it| it.1 as usize).sum());
                Likeness { source, target, percent: percent(bytes, [sizes[source], profile.size]) }
            });
            Ok(likenesses.filter(|it| it.percent >= least).collect::<Vec<_>>())
        };
        let found: Vec<_> = targets.par_iter().enumerate().map(alike).collect::<Result<_>>()?;
        Ok(found.into_iter().flatten().collect())
    }
}
