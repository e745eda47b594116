//! Whether a change that one side made has a certain place in the other side.
//!
//! A diff is only the shortest story of what happened. After two functions were swapped, it may
//! say that each was renamed and kept its closing lines. A change is therefore made only where
//! the other side's hunks around it cannot be read in another way that would put it elsewhere.

use std::ops::Range;

use super::{
    comparison::Comparison,
    outline::{differ_only_in_spacing, first_character, indentation, is_blank},
};
use crate::base::lines::Hunk;

/// How many lines beside a change are looked for in the other side's hunks.
const CONTEXT_LINES: usize = 8;
/// With more changed lines than this between a change and its anchors, its place is in doubt
/// without a search. This bounds the time for a large file in which no line is unique.
const MOST_LINES_SEARCHED: usize = 2000;

/// The indices of the hunks of `other` that leave the place of `change` in doubt. `added` are the
/// lines that the change puts there.
pub(super) fn doubts(change: &Hunk, added: &[&[u8]], other: &Comparison<'_>) -> Vec<usize> {
    let touching = other.hunks_touching(&change.old);
    let overlapping: Vec<usize> =
        touching.clone().filter(|&index| overlap(change, &other.hunks[index])).collect();
    if !overlapping.is_empty() {
        // If both sides made the same change, it is made already. But lines that the other side
        // moved away only look deleted.
        let is_same = |index: usize| {
            let hunk = &other.hunks[index];
            hunk.old == change.old && other.side.lines[hunk.new.clone()] == *added
        };
        return overlapping
            .into_iter()
            .filter(|&index| !is_same(index) || !other.moves[index].is_empty())
            .collect();
    }

    let removed = &other.base.lines[change.old.clone()];
    let visible = removed.iter().chain(added).filter(|line| !is_blank(line));
    let placement = Placement {
        lines: change.old.clone(),
        added,
        indentation: visible.map(|line| indentation(line)).min().unwrap_or(0),
        other,
        hunks_above: other.hunks.partition_point(|hunk| hunk.old.end <= change.old.start),
    };
    if touching.is_empty() && placement.is_between_anchors() {
        return Vec::new();
    }
    let mut doubts: Vec<usize> = touching.filter(|&index| !placement.fits_beside(index)).collect();
    doubts.extend(placement.hunks_that_change_the_block());
    if other.anchors_in(change.old.clone()).is_empty() {
        doubts.extend(placement.hunks_with_another_reading());
    }
    doubts
}

/// Two insertions at one place overlap too, since nothing says which goes first.
fn overlap(one: &Hunk, other: &Hunk) -> bool {
    one.old == other.old || (one.old.start < other.old.end && other.old.start < one.old.end)
}

/// A change to lines that the other side has left as they were.
struct Placement<'a> {
    /// The lines of the base that the change replaces.
    lines: Range<usize>,
    added: &'a [&'a [u8]],
    /// That of the change's shallowest line.
    indentation: usize,
    other: &'a Comparison<'a>,
    /// How many of the other side's hunks come before the change.
    hunks_above: usize,
}

impl Placement<'_> {
    fn is_between_anchors(&self) -> bool {
        let is_anchor = |line: usize| !self.other.anchors_in(line..line + 1).is_empty();
        self.lines.start.checked_sub(1).is_some_and(is_anchor) && is_anchor(self.lines.end)
    }

    fn touches(&self, hunk: &Hunk) -> bool {
        hunk.old.end == self.lines.start || hunk.old.start == self.lines.end
    }

    /// Whether the change and a hunk on the very next line can both be made.
    fn fits_beside(&self, index: usize) -> bool {
        let hunk = &self.other.hunks[index];
        if self.added.len() > self.lines.len() && hunk.new.len() > hunk.old.len() {
            // Both may have inserted lines where they meet, and then the order is unknown.
            return false;
        }
        if !self.lines.is_empty() {
            return true;
        }

        // An insertion has only its neighbours to go by, and this hunk has changed one of them.
        let is_above = index < self.hunks_above;
        let old = &self.other.base.lines[hunk.old.clone()];
        let new = &self.other.side.lines[hunk.new.clone()];
        let (inserted, old_neighbour, new_neighbour) = if is_above {
            (self.added[0], old[old.len() - 1], new.last())
        } else {
            (self.added[self.added.len() - 1], old[0], new.first())
        };
        let was_reformatted = new_neighbour.is_some_and(|new_neighbour| {
            differ_only_in_spacing(old_neighbour, new_neighbour)
                || indentation(old_neighbour) != indentation(new_neighbour)
        });
        if was_reformatted {
            return false;
        }
        if is_blank(inserted) || is_blank(old_neighbour) {
            return true;
        }
        if self.indentation == 0 && old.iter().any(|line| is_blank(line)) {
            // Text without indentation has paragraphs for blocks, and this one's may be gone.
            return false;
        }
        // A comment, attribute or decorator belongs to the block below it.
        let is_statement = self.indentation > 0
            && first_character(inserted)
                .is_some_and(|first| first.is_ascii_alphanumeric() || first == b'}');
        is_above || is_statement || self.keeps_block(hunk.old.start, index)
    }

    /// The hunks that would put the change into another block than it has in the base.
    fn hunks_that_change_the_block(&self) -> Vec<usize> {
        let Comparison { base, side, .. } = self.other;
        let line_in_side = self.other.line_in_side(self.lines.start, self.hunks_above);
        let mut old_header = base.header_above(self.lines.start, self.indentation);
        let mut new_header = side.header_above(line_in_side, self.indentation);
        while old_header.is_some() || new_header.is_some() {
            let removing = old_header.and_then(|header| self.other.hunk_removing(header));
            let adding = new_header.and_then(|header| self.other.hunk_adding(header));
            let is_same_block = match (old_header, removing) {
                (Some(header), Some(index)) => {
                    adding == removing && self.keeps_block(header, index)
                }
                (Some(header), None) => self.other.unchanged_line_in_side(header) == new_header,
                (None, _) => false,
            };
            if !is_same_block {
                return removing.into_iter().chain(adding).collect();
            }
            old_header = old_header.and_then(|header| base.parent(header));
            new_header = new_header.and_then(|header| side.parent(header));
        }
        Vec::new()
    }

    /// Whether the hunk at `index` only edits `header`, as a rename does, and has not put another
    /// block in its place.
    fn keeps_block(&self, header: usize, index: usize) -> bool {
        let body = self.other.base.body(header);
        if body.is_empty() {
            return true;
        }
        if self.other.hunks[index].new.is_empty() || !self.other.moves[index].is_empty() {
            return false;
        }
        let mut changed_lines = 0;
        for hunk in &self.other.hunks[self.other.hunks_touching(&(body.start..body.end - 1))] {
            let removed = hunk.old.end.min(body.end) - hunk.old.start.max(body.start);
            let added = if hunk.old.start < body.start { 0 } else { hunk.new.len() };
            changed_lines += removed.max(added);
            if changed_lines > MOST_LINES_SEARCHED {
                return false;
            }
        }
        // Only anchors count: another function, or a copy of this one, may share all the rest.
        self.other.anchors_in(body).len() > changed_lines
    }

    /// The hunks between the change and the nearest anchors that move lines, or that hold a copy
    /// of the lines beside the change. The diff could as well have paired those lines otherwise.
    fn hunks_with_another_reading(&self) -> Vec<usize> {
        let Comparison { base, side, hunks, moves, .. } = self.other;
        let nearby = self.other.hunks_touching(&self.unanchored_lines());
        let mut lines_searched = 0;
        let mut doubts = Vec::new();
        for index in nearby {
            let hunk = &hunks[index];
            lines_searched += hunk.old.len() + hunk.new.len();
            if lines_searched > MOST_LINES_SEARCHED {
                doubts.push(index);
                break;
            }
            let is_above = index < self.hunks_above;
            let context = &base.lines[self.context(is_above)];
            let has_copy = |lines: &[&[u8]], changed: &Range<usize>| {
                changed.clone().any(|line| {
                    if is_above {
                        lines[line..].starts_with(context)
                    } else {
                        lines[..=line].ends_with(context)
                    }
                })
            };
            // Which blank line between two blocks is kept makes no difference to either block.
            let is_only_a_gap = self.touches(hunk) && context.iter().all(|line| is_blank(line));
            let is_repeated = !context.is_empty()
                && !is_only_a_gap
                && (has_copy(base.lines, &hunk.old) || has_copy(side.lines, &hunk.new));
            if is_repeated || !moves[index].is_empty() {
                doubts.push(index);
            }
        }
        doubts
    }

    /// The lines around the change, up to the nearest anchors. What follows the change's block
    /// does not matter, since a block is known by its start.
    fn unanchored_lines(&self) -> Range<usize> {
        let base = self.other.base;
        let block_end = match base.header_above(self.lines.start, self.indentation) {
            Some(header) => (base.body(header).end - 1).max(self.lines.end),
            None => base.lines.len(),
        };
        let above = self.other.anchors_in(0..self.lines.start).last();
        let below = self.other.anchors_in(self.lines.end..block_end).first();
        above.map_or(0, |anchor| anchor + 1)..below.copied().unwrap_or(block_end)
    }

    /// The change's own lines with the unchanged lines above or below them. An insertion that has
    /// none there goes by the line on its other side.
    fn context(&self, is_above: bool) -> Range<usize> {
        let Range { start, end } = self.lines;
        let hunks = &self.other.hunks;
        let unchanged_from = hunks[..self.hunks_above].last().map_or(0, |hunk| hunk.old.end);
        let unchanged_to =
            hunks.get(self.hunks_above).map_or(self.other.base.lines.len(), |hunk| hunk.old.start);
        if is_above {
            let first = unchanged_from.max(start.saturating_sub(CONTEXT_LINES));
            first..end.min(start + CONTEXT_LINES).max(first + 1).min(unchanged_to)
        } else {
            let last = unchanged_to.min(end + CONTEXT_LINES);
            let first = start.max(end.saturating_sub(CONTEXT_LINES)).min(last.saturating_sub(1));
            first.max(unchanged_from)..last
        }
    }
}
