//! Comparing texts line by line. Lines are bytes, and keep their endings.

use std::ops::Range;

use bstr::ByteSlice;
use gix_imara_diff::{Algorithm, Diff, InternedInput};

/// The lines `old` became the lines `new`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hunk {
    /// Counted from 0.
    pub old: Range<usize>,
    /// Counted from 0.
    pub new: Range<usize>,
}

/// Git's test: a NUL near the start.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}

pub(crate) fn split(text: &[u8]) -> Vec<&[u8]> {
    text.lines_with_terminator().collect()
}

/// Where two lists of lines differ, in order.
pub fn hunks(old: &[&[u8]], new: &[&[u8]]) -> Vec<Hunk> {
    // Most edits are local, and comparing lines is far quicker than hashing them. The margin lets
    // a hunk slide to where it reads best.
    const MARGIN: usize = 100;
    let same = |pair: &(&&[u8], &&[u8])| pair.0 == pair.1;
    let start = old.iter().zip(new).take_while(same).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(same).count();
    let (start, end) = (start.saturating_sub(MARGIN), end.saturating_sub(MARGIN));
    let (old, new) = (&old[start..old.len() - end], &new[start..new.len() - end]);

    let mut input = InternedInput::default();
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let widen = |range: Range<u32>| start + range.start as usize..start + range.end as usize;
    diff.hunks().map(|hunk| Hunk { old: widen(hunk.before), new: widen(hunk.after) }).collect()
}

/// Lines added and removed.
pub(crate) fn count(old: &[u8], new: &[u8]) -> (u32, u32) {
    // Most edits are local, and comparing bytes is far quicker than hashing lines.
    let same_start = common_length(old.chunks(64).zip(new.chunks(64)));
    let start = old[..same_start].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
    let (old, new) = (&old[start..], &new[start..]);
    let same_end = common_length(old.rchunks(64).zip(new.rchunks(64)));
    let end =
        old[old.len() - same_end..].find_byte(b'\n').map_or(0, |newline| same_end - newline - 1);
    let hunks = hunks(&split(&old[..old.len() - end]), &split(&new[..new.len() - end]));
    let sum = |side: fn(&Hunk) -> usize| hunks.iter().map(side).sum::<usize>() as u32;
    (sum(|hunk| hunk.new.len()), sum(|hunk| hunk.old.len()))
}

/// The lines that turn `old` into `new`, in order, each with whether it is added or removed.
pub fn changed_lines<'a>(old: &'a str, new: &'a str) -> Vec<(bool, &'a str)> {
    let [old_lines, new_lines] =
        [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let changed =
        hunks(&split(old.as_bytes()), &split(new.as_bytes())).into_iter().flat_map(|hunk| {
            let removed = old_lines[hunk.old].iter().map(|line| (false, *line));
            removed.chain(new_lines[hunk.new].iter().map(|line| (true, *line)))
        });
    changed.collect()
}

fn common_length<'a>(chunks: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> usize {
    chunks.take_while(|(old, new)| old == new).map(|(old, _)| old.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_not_upset_by_skipping_what_is_common() {
        let lines: String = (0..200).map(|number| format!("line {number}\n")).collect();
        let count = |new: String| count(lines.as_bytes(), new.as_bytes());
        assert_eq!(count(lines.replace("line 100\n", "changed\nadded\n")), (2, 1));
        assert_eq!(count(lines.replace("line 100\n", "line 100")), (1, 2));
        assert_eq!(count(lines.trim_end().to_owned()), (1, 1));
        assert_eq!(count(format!("{lines}more\n")), (1, 0));
        assert_eq!(count(lines.clone()), (0, 0));
        assert_eq!(count(String::new()), (0, 200));
    }
}
