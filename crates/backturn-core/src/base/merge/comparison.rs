//! One side of a merge beside the base: its diff, and the evidence for and against that diff.

use std::{collections::HashMap, ops::Range};

use super::outline::{Outline, has_words};
use crate::base::lines::{self, Hunk};

pub(super) struct Comparison<'a> {
    pub base: &'a Outline<'a>,
    pub side: Outline<'a>,
    pub hunks: Vec<Hunk>,
    /// The unchanged base lines that occur once in each version, in order. A diff may pair a `}`
    /// with any other, but an anchor has only one possible partner.
    anchors: Vec<usize>,
    /// For each hunk, the hunks that it moves a line to or from.
    pub moves: Vec<Vec<usize>>,
}

#[derive(Default)]
struct Occurrences {
    count: usize,
    last_line: usize,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(base: &'a Outline<'a>, side: &'a [&'a [u8]]) -> Self {
        let hunks = lines::hunks(base.lines, side);
        let mut comparison = Self {
            base,
            side: Outline::new(side),
            moves: vec![Vec::new(); hunks.len()],
            hunks,
            anchors: Vec::new(),
        };
        comparison.find_anchors_and_moves();
        comparison
    }

    fn find_anchors_and_moves(&mut self) {
        // Lines are trimmed, since a block that moves is often indented anew.
        let mut occurrences: HashMap<&[u8], [Occurrences; 2]> = HashMap::new();
        for (version, lines) in [self.base.lines, self.side.lines].into_iter().enumerate() {
            for (number, line) in lines.iter().enumerate().filter(|(_, line)| has_words(line)) {
                let found = &mut occurrences.entry(line.trim_ascii()).or_default()[version];
                found.count += 1;
                found.last_line = number;
            }
        }
        for [in_base, in_side] in occurrences.values() {
            if in_base.count != 1 || in_side.count != 1 {
                continue;
            }
            match (self.hunk_removing(in_base.last_line), self.hunk_adding(in_side.last_line)) {
                (None, _) => self.anchors.push(in_base.last_line),
                (Some(from), Some(to)) if from != to => {
                    self.moves[from].push(to);
                    self.moves[to].push(from);
                }
                _ => {}
            }
        }
        self.anchors.sort_unstable();
        for partners in &mut self.moves {
            partners.sort_unstable();
            partners.dedup();
        }
    }

    /// The index of the hunk that removes or replaces this line of the base.
    pub(super) fn hunk_removing(&self, line: usize) -> Option<usize> {
        let index = self.hunks.partition_point(|hunk| hunk.old.end <= line);
        self.hunks.get(index)?.old.contains(&line).then_some(index)
    }

    /// The index of the hunk that adds this line of the side.
    pub(super) fn hunk_adding(&self, line: usize) -> Option<usize> {
        let index = self.hunks.partition_point(|hunk| hunk.new.end <= line);
        self.hunks.get(index)?.new.contains(&line).then_some(index)
    }

    /// The indices of the hunks that overlap or touch these lines of the base.
    pub(super) fn hunks_touching(&self, lines: &Range<usize>) -> Range<usize> {
        let start = self.hunks.partition_point(|hunk| hunk.old.end < lines.start);
        let end = self.hunks.partition_point(|hunk| hunk.old.start <= lines.end);
        start..end
    }

    /// Where a line of the base is in the side, if the first `hunks_before` hunks precede it.
    pub(super) fn line_in_side(&self, line: usize, hunks_before: usize) -> usize {
        match self.hunks[..hunks_before].last() {
            Some(hunk) => hunk.new.end + (line - hunk.old.end),
            None => line,
        }
    }

    /// Where a line of the base is in the side, unless it was changed.
    pub(super) fn unchanged_line_in_side(&self, line: usize) -> Option<usize> {
        let hunks_before = self.hunks.partition_point(|hunk| hunk.old.end <= line);
        self.hunk_removing(line).is_none().then(|| self.line_in_side(line, hunks_before))
    }

    /// The anchors among these lines of the base.
    pub(super) fn anchors_in(&self, lines: Range<usize>) -> &[usize] {
        let start = self.anchors.partition_point(|&anchor| anchor < lines.start);
        let end = self.anchors.partition_point(|&anchor| anchor < lines.end);
        &self.anchors[start..end.max(start)]
    }
}
