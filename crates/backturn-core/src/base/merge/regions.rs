//! Groups the hunks of both sides into regions, each of which is merged or in conflict as a whole.

use std::ops::Range;

use super::{comparison::Comparison, outline::Outline, placement};
use crate::base::lines::Hunk;

/// Lines of the base that one side or both changed, and what each side has there.
pub(super) struct Region {
    pub base: Range<usize>,
    pub ours: Range<usize>,
    pub theirs: Range<usize>,
    /// A change here has no certain place, or is the other end of a move that is in doubt.
    pub is_in_doubt: bool,
}

/// A hunk of either side.
struct Change<'a> {
    /// 0 for ours, and 1 for theirs.
    side: usize,
    hunk: &'a Hunk,
    is_in_doubt: bool,
    /// The index of the last change that must share a region with this one.
    joined_up_to: usize,
}

pub(super) fn regions(base: &[&[u8]], ours: &[&[u8]], theirs: &[&[u8]]) -> Vec<Region> {
    let outline = Outline::new(base);
    let sides = [Comparison::new(&outline, ours), Comparison::new(&outline, theirs)];
    let changes = changes(&sides);

    // How far each side's line numbers are ahead of the base's.
    let mut shifts = [0isize; 2];
    let mut regions = Vec::new();
    let mut next = 0;
    while let Some(first) = changes.get(next) {
        let shifts_before = shifts;
        let mut lines = first.hunk.old.clone();
        let mut joined_up_to = next;
        let mut is_in_doubt = false;
        while let Some(change) = changes.get(next) {
            let Hunk { old, new } = change.hunk;
            if next > joined_up_to && old.start >= lines.end && *old != lines {
                break;
            }
            lines.end = lines.end.max(old.end);
            shifts[change.side] += new.len() as isize - old.len() as isize;
            joined_up_to = joined_up_to.max(change.joined_up_to);
            is_in_doubt |= change.is_in_doubt;
            next += 1;
        }
        let lines_of = |side: usize| {
            lines.start.saturating_add_signed(shifts_before[side])
                ..lines.end.saturating_add_signed(shifts[side])
        };
        regions.push(Region { ours: lines_of(0), theirs: lines_of(1), base: lines, is_in_doubt });
    }
    regions
}

/// The hunks of both sides in the order of the base, each joined to those that put it in doubt.
fn changes<'a>(sides: &'a [Comparison<'_>; 2]) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    for (side, comparison) in sides.iter().enumerate() {
        for hunk in &comparison.hunks {
            changes.push(Change { side, hunk, is_in_doubt: false, joined_up_to: 0 });
        }
    }
    changes.sort_by_key(|change| (change.hunk.old.start, change.hunk.old.end));
    // For each side, where its hunks are among the changes.
    let mut positions = [Vec::new(), Vec::new()];
    for (position, change) in changes.iter().enumerate() {
        positions[change.side].push(position);
    }

    // Both directions count: the user's line must not end up in another function either, when it
    // is the agent's reordering that is taken back.
    for (side, other) in [(0, 1), (1, 0)] {
        for (hunk, &position) in sides[side].hunks.iter().zip(&positions[side]) {
            let added = &sides[side].side.lines[hunk.new.clone()];
            for index in placement::doubts(hunk, added, &sides[other]) {
                let other_position = positions[other][index];
                let first = &mut changes[position.min(other_position)];
                first.joined_up_to = first.joined_up_to.max(position.max(other_position));
                changes[other_position].is_in_doubt = true;
            }
        }
    }
    // To settle only one end of a move would lose the moved lines, or double them.
    for (comparison, positions) in sides.iter().zip(&positions) {
        let mut pending: Vec<usize> =
            (0..positions.len()).filter(|&index| changes[positions[index]].is_in_doubt).collect();
        while let Some(index) = pending.pop() {
            for &partner in &comparison.moves[index] {
                if !std::mem::replace(&mut changes[positions[partner]].is_in_doubt, true) {
                    pending.push(partner);
                }
            }
        }
    }
    changes
}
