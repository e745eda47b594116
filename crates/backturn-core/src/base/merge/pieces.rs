//! Splitting the three texts of a merge into the pieces that it compares.
//!
//! A piece is a line. But all that a merge knows about a line takes more memory than the line, so
//! in a long text a block that no side has touched, nor anything near it, is only a few pieces.

use std::collections::{HashMap, HashSet};

use super::{
    Encoding,
    outline::{can_be_header, indentation},
};
use crate::base::blocks;

/// So many blocks on each side of a change stay lines, as the evidence for its place.
const MARGIN: usize = 2;

/// Each text ends with a line feed, or is empty.
pub(super) fn split(texts: [&[u8]; 3], encoding: Encoding) -> [Vec<&[u8]>; 3] {
    if texts.iter().all(|text| text.len() < blocks::WORTH_CUTTING) {
        return texts.map(|text| encoding.lines(text).collect());
    }
    let versions = texts.map(|text| blocks::cut(text, encoding.lines(text)));
    let untouched = untouched_blocks(&versions);
    versions.each_ref().map(|blocks| {
        let mut pieces = Vec::new();
        for &block in blocks {
            if untouched.contains(block) {
                add_outline(block, encoding, &mut pieces);
            } else {
                pieces.extend(encoding.lines(block));
            }
        }
        pieces
    })
}

/// The blocks that each version has once, and between the same neighbours. One that is repeated
/// could be taken for its copy, and so says nothing about where a change belongs.
fn untouched_blocks<'a>(versions: &[Vec<&'a [u8]>; 3]) -> HashSet<&'a [u8]> {
    let places = versions.each_ref().map(|blocks| {
        let mut places: HashMap<&[u8], Option<usize>> = HashMap::new();
        for (place, &block) in blocks.iter().enumerate() {
            places.entry(block).and_modify(|only| *only = None).or_insert(Some(place));
        }
        places
    });
    let is_in_all = |window: &&[&[u8]]| {
        versions.iter().zip(&places).all(|(blocks, places)| {
            let start =
                places.get(window[MARGIN]).and_then(|only| only.as_ref()?.checked_sub(MARGIN));
            start.is_some_and(|start| blocks[start..].starts_with(window))
        })
    };
    versions[0].windows(2 * MARGIN + 1).filter(is_in_all).map(|window| window[MARGIN]).collect()
}

/// Adds `block` in as few pieces as leave the outline of the lines after it as it is: each header
/// that is still open at the block's end begins a piece.
fn add_outline<'a>(mut block: &'a [u8], encoding: Encoding, pieces: &mut Vec<&'a [u8]>) {
    let lines: Vec<&[u8]> = encoding.lines(block).collect();
    // A piece with words is a header, and is indented like its first line.
    let leading = lines.iter().take_while(|line| !can_be_header(line)).count();
    let first_new = pieces.len();
    let (mut shallowest, mut length) = (usize::MAX, 0);
    for (number, line) in lines.iter().enumerate().rev() {
        length += line.len();
        let is_open = can_be_header(line) && indentation(line) < shallowest;
        if is_open {
            shallowest = indentation(line);
        }
        if is_open || number <= leading {
            pieces.extend(block.split_off(block.len() - length..));
            length = 0;
        }
    }
    pieces[first_new..].reverse();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::merge::{OnConflict, merge};

    /// A class with enough methods to be cut into blocks.
    fn long_class() -> String {
        let method = |number| format!("    def method_{number}(self):\n        x = {number}\n\n");
        "class Long:\n".to_owned() + &(0..26_000).map(method).collect::<String>()
    }

    fn merged(base: &str, ours: &str, theirs: &str) -> (String, Vec<usize>) {
        let [base, ours, theirs] = [base, ours, theirs].map(str::as_bytes);
        let merged = merge(base, ours, theirs, OnConflict::Keep, ("", "")).unwrap();
        let lines = merged.conflicts.iter().map(|lines| lines.start).collect();
        (String::from_utf8(merged.content).unwrap(), lines)
    }

    #[test]
    fn a_long_text_is_few_pieces_that_lose_no_byte() {
        let base = long_class();
        let ours = base.replace("x = 13000\n", "y = 1\n");
        let texts = [&base, &ours, &base].map(|text| text.as_bytes());
        for (pieces, text) in split(texts, Encoding::of(b"").unwrap()).iter().zip(texts) {
            assert!(pieces.concat() == text);
            assert!(pieces.len() < base.lines().count() / 10, "{}", pieces.len());
        }
    }

    #[test]
    fn changes_all_over_a_long_text_merge_and_conflict_at_their_own_lines() {
        let base = long_class();
        let set = |text: &str, method: usize, to: &str| {
            text.replace(&format!(" x = {method}\n"), &format!(" x = {to}\n"))
        };
        let ours = set(&set(&set(&base, 0, "mine"), 20_000, "mine"), 9_001, "mine");
        let theirs = set(&set(&set(&base, 9_000, "old"), 20_000, "old"), 25_999, "old");
        let (content, conflicts) = merged(base.trim_end(), ours.trim_end(), theirs.trim_end());
        assert!(content == set(&set(&ours, 9_000, "old"), 25_999, "old").trim_end());
        assert_eq!(conflicts, [3 * 20_000 + 2]);
    }

    #[test]
    fn a_line_far_below_a_new_header_does_not_return_to_another_block() {
        let base = long_class().replace("x = 25000\n", "x = 25000\n        pass\n        pass\n");
        let ours = base.replace("    def method_9(", "class Other:\n    def method_9(");
        let theirs = base
            .replace("        pass\n        pass\n", "        pass\n        old()\n        pass\n");
        let (content, conflicts) = merged(&base, &ours, &theirs);
        assert!(content == ours && !conflicts.is_empty());
    }
}
