//! Comparing texts line by line. Lines are bytes, and keep their endings.

use std::ops::Range;

use bstr::ByteSlice;
use gix_imara_diff::{Algorithm, Diff, InternedInput};

use super::blocks;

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

/// The lines `old` were the text `removed`, and became the text `added`.
pub(crate) struct Edit<'a> {
    pub old: Range<usize>,
    pub removed: &'a [u8],
    pub added: &'a [u8],
}

/// Where two texts differ, in order. A long text is only split into lines where its blocks differ.
pub(crate) fn edits<'a>(old: &'a [u8], new: &'a [u8]) -> Vec<Edit<'a>> {
    let count = |text: &[u8]| text.lines_with_terminator().count();
    let by_line = |stretch: Edit<'a>| {
        if stretch.removed.is_empty() || stretch.added.is_empty() {
            return vec![stretch];
        }
        edits_within(&stretch, split, <[_]>::len)
    };
    let whole = Edit { old: 0..count(old), removed: old, added: new };
    if old.len().max(new.len()) < blocks::WORTH_CUTTING {
        return by_line(whole);
    }
    let cut = |text: &'a [u8]| blocks::cut(text, text.lines_with_terminator());
    let stretches = edits_within(&whole, cut, |blocks| blocks.iter().map(|it| count(it)).sum());
    stretches.into_iter().flat_map(by_line).collect()
}

/// Compares the two sides of `whole` in the pieces that `cut` makes. `count` counts their lines.
fn edits_within<'a>(
    whole: &Edit<'a>,
    cut: impl Fn(&'a [u8]) -> Vec<&'a [u8]>,
    count: impl Fn(&[&'a [u8]]) -> usize,
) -> Vec<Edit<'a>> {
    let take = |text: &mut &'a [u8], pieces: &[&[u8]]| {
        text.split_off(..pieces.iter().map(|piece| piece.len()).sum::<usize>()).unwrap_or_default()
    };
    let (mut old_text, mut new_text) = (whole.removed, whole.added);
    let (old, new) = (cut(old_text), cut(new_text));
    let (mut next_piece, mut next_line) = (0, whole.old.start);
    let mut edits = Vec::new();
    for hunk in hunks(&old, &new) {
        let (same, removed) = (&old[next_piece..hunk.old.start], &old[hunk.old.clone()]);
        take(&mut old_text, same);
        take(&mut new_text, same);
        let start = next_line + count(same);
        (next_piece, next_line) = (hunk.old.end, start + count(removed));
        edits.push(Edit {
            old: start..next_line,
            removed: take(&mut old_text, removed),
            added: take(&mut new_text, &new[hunk.new]),
        });
    }
    edits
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
    fn the_edits_of_a_long_text_are_just_its_changed_lines() {
        let old: String = (0..120_000).map(|number| format!("line {number}\n")).collect();
        let new = old.replacen("line 0\n", "", 1).replace("line 70000\n", "one\ntwo\n") + "end";
        let found = edits(old.as_bytes(), new.as_bytes()).into_iter().map(|edit| {
            format!("{:?} {:?} {:?}", edit.old, edit.removed.as_bstr(), edit.added.as_bstr())
        });
        let expected = [
            r#"0..1 "line 0\n" """#,
            r#"70000..70001 "line 70000\n" "one\ntwo\n""#,
            r#"120000..120000 "" "end""#,
        ];
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }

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
