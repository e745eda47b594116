//! Finds rows by a short key. Unlike a hash map, it is one flat list, and so loads in one read.

use std::ops::RangeInclusive;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// So many entries are searched one by one sooner than they are sorted in.
const FEW: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct KeyEntry {
    key: u32,
    row: u32,
}

/// Different things may share a key, so the caller checks each row that it gets.
#[derive(Debug, Default)]
pub(super) struct KeyTable {
    entries: Vec<KeyEntry>,
    /// How many of the entries are in order. The others were added since.
    sorted: usize,
}

impl KeyTable {
    pub(super) fn from_sorted(entries: Vec<KeyEntry>) -> Self {
        Self { sorted: entries.len(), entries }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn insert(&mut self, key: u32, row: u32) {
        self.entries.push(KeyEntry { key, row });
        if self.entries.len() - self.sorted > FEW.max(self.sorted / 8) {
            self.sort();
        }
    }

    /// Keeps searches quick after many entries were added.
    pub(super) fn settle(&mut self) {
        if self.entries.len() - self.sorted > FEW {
            self.sort();
        }
    }

    pub(super) fn sort(&mut self) -> &[KeyEntry] {
        // The stable sort only has to merge the new entries in.
        self.entries.sort();
        self.sorted = self.entries.len();
        &self.entries
    }

    /// The rows with any of `keys`. Those of one key come in the order in which they were added.
    pub(super) fn rows(&self, keys: RangeInclusive<u32>) -> impl DoubleEndedIterator<Item = u32> {
        let (sorted, added) = self.entries.split_at(self.sorted);
        let start = sorted.partition_point(|entry| entry.key < *keys.start());
        let end = sorted.partition_point(|entry| entry.key <= *keys.end());
        let added = added.iter().filter(move |entry| keys.contains(&entry.key));
        sorted[start..end].iter().chain(added).map(|entry| entry.row)
    }
}
