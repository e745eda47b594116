//! A line of a diff as pieces of text, each with its syntax and whether it changed. Whatever makes
//! two lines differ is made visible: their endings, and bytes that are not UTF-8.

use std::{ops::Range, path::Path, sync::LazyLock};

use backturn_core::internal::{self, Hunk};
use serde_json::{Value, json};
use syntect::parsing::{ParseState, Scope, ScopeStack};

use super::files::{Comparison, Version};
use crate::syntax::{self, SYNTAXES};

/// A grammar needs the lines before, to know that it is in a comment or a string.
const LEAD_IN: usize = 120;
/// A grammar may take very long over a longer line.
const LONGEST_COLOURED: usize = 1000;
/// In a longer line, long stretches without a change are shortened.
const LONGEST_WHOLE: usize = 20_000;
const KEPT_AROUND_CHANGE: usize = 200;
/// A line with more changed places is marked from the first to the last.
const MOST_MARKS: usize = 500;

/// The page's classes for a grammar's scopes. The first that fits counts.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "comment"),
        ("string", "string"),
        ("markup.raw", "string"),
        ("constant", "constant"),
        ("keyword.operator", ""),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("entity.name.tag", "keyword"),
        ("entity", "name"),
        ("variable.function", "name"),
        ("markup.heading", "name"),
        ("support", "constant"),
    ];
    classes
        .into_iter()
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class)))
        .collect()
});

#[derive(Clone, Copy)]
pub(super) enum Side {
    Old,
    New,
}

impl Side {
    /// This side's value first, and then the other side's.
    fn first<T>(self, old: T, new: T) -> (T, T) {
        match self {
            Self::Old => (old, new),
            Self::New => (new, old),
        }
    }
}

/// The lines with these `indexes`, each as a list of `[text, classes]`.
pub(super) fn of_side(
    comparison: &Comparison,
    side: Side,
    path: &Path,
    indexes: &[usize],
) -> Value {
    let (own, other) = side.first(&comparison.old, &comparison.new);
    let hunks = comparison.hunks.as_deref().unwrap_or_default();
    let ranges = |hunk: &Hunk| side.first(hunk.old.clone(), hunk.new.clone());
    let mut colours = Colours { version: own, path, parser: None };
    let mut lines = Vec::new();
    for &index in indexes {
        let (text, ending) = split_ending(own.line(index).unwrap_or_default());
        let hunk = hunks.get(hunks.partition_point(|hunk| ranges(hunk).0.end <= index));
        let hunk = hunk.map(ranges).filter(|(own, _)| own.contains(&index));
        // The nth removed line is compared with the nth added one.
        let partner = hunk.clone().and_then(|(own, mut others)| others.nth(index - own.start));
        let partner = partner.and_then(|index| other.line(index)).map(split_ending);

        let marks = partner.map_or(Vec::new(), |(partner, _)| changed_words(side, text, partner));
        let mut pieces = pieces(text, &colours.of_line(index), &marks);
        let has_other_ending = partner.is_some_and(|(_, other)| other != ending);
        if has_other_ending || (hunk.is_some() && ending == NO_ENDING) {
            pieces.push((ending.to_owned(), "aside changed".to_owned()));
        }
        lines.push(json!(pieces));
    }
    lines.into()
}

const NO_ENDING: &str = "no final newline";

/// A line's text, and the name of its ending.
fn split_ending(line: &[u8]) -> (&[u8], &'static str) {
    match line {
        [text @ .., b'\r', b'\n'] => (text, "CRLF"),
        [text @ .., b'\n'] => (text, "LF"),
        text => (text, NO_ENDING),
    }
}

/// Words, runs of blanks, and single other characters.
fn words(line: &[u8]) -> Vec<&[u8]> {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
    let belong_together =
        |&a: &u8, &b: &u8| (is_in_word(a) && is_in_word(b)) || (a == b' ' && b == b' ');
    line.chunk_by(belong_together).collect()
}

/// The bytes of `own` that `partner` lacks. Two short lines with little in common get no marks.
fn changed_words(side: Side, own: &[u8], partner: &[u8]) -> Vec<Range<usize>> {
    let own_words = words(own);
    let mut starts = vec![0];
    for word in &own_words {
        starts.push(starts[starts.len() - 1] + word.len());
    }
    let partner_words = words(partner);
    let (old, new) = side.first(&own_words, &partner_words);
    let mut marks: Vec<Range<usize>> = Vec::new();
    for hunk in internal::hunks(old, new) {
        let (words, _) = side.first(hunk.old, hunk.new);
        let bytes = starts[words.start]..starts[words.end];
        match marks.last_mut() {
            Some(last) if own[last.end..bytes.start] == *b" " && !bytes.is_empty() => {
                last.end = bytes.end
            }
            _ => marks.push(bytes),
        }
    }
    let changed: usize = marks.iter().map(Range::len).sum();
    let same = own.len() - changed;
    if own.len() < LONGEST_COLOURED && own_words.len() > 3 && same * 4 < own.trim_ascii().len() {
        return Vec::new();
    }
    match &marks[..] {
        [first, .., last] if marks.len() > MOST_MARKS => {
            std::iter::once(first.start..last.end).collect()
        }
        _ => marks,
    }
}

/// Cuts `text` wherever its colour or its mark changes. `colours` has the start of each colour.
fn pieces(text: &[u8], colours: &[(usize, &str)], marks: &[Range<usize>]) -> Vec<(String, String)> {
    let mut cuts = vec![0, text.len()];
    cuts.extend(colours.iter().map(|&(start, _)| start));
    cuts.extend(marks.iter().flat_map(|mark| [mark.start, mark.end]));
    cuts.sort_unstable();
    cuts.dedup();

    let mut pieces = Vec::new();
    for pair in cuts.windows(2) {
        let (start, bytes) = (pair[0], &text[pair[0]..pair[1]]);
        let colour =
            colours.iter().rfind(|(from, _)| *from <= start).map_or("", |(_, class)| class);
        let is_changed = marks.iter().any(|mark| mark.contains(&start));
        let class = format!("{colour}{}", if is_changed { " changed" } else { "" });
        let kept =
            if is_changed || marks.is_empty() { LONGEST_WHOLE / 2 } else { KEPT_AROUND_CHANGE };
        if text.len() > LONGEST_WHOLE && bytes.len() > 3 * kept {
            let character_at =
                |at: usize| (0..=at).rfind(|&at| bytes[at] & 0xC0 != 0x80).unwrap_or(at);
            let (head, tail) = (character_at(kept), character_at(bytes.len() - kept));
            push_text(&mut pieces, &bytes[..head], &class);
            pieces.push((format!("{} more bytes", tail - head), "aside".to_owned()));
            push_text(&mut pieces, &bytes[tail..], &class);
        } else {
            push_text(&mut pieces, bytes, &class);
        }
    }
    pieces
}

fn push_text(pieces: &mut Vec<(String, String)>, bytes: &[u8], class: &str) {
    for chunk in bytes.utf8_chunks() {
        if !chunk.valid().is_empty() {
            pieces.push((chunk.valid().to_owned(), class.to_owned()));
        }
        for byte in chunk.invalid() {
            pieces.push((format!("\\x{byte:02X}"), format!("byte {class}")));
        }
    }
}

/// Follows a grammar through some of a version's lines.
struct Colours<'a> {
    version: &'a Version,
    path: &'a Path,
    /// The state before the line with that index.
    parser: Option<(usize, ParseState, ScopeStack)>,
}

impl Colours<'_> {
    /// Where each class starts in the line with `index`.
    fn of_line(&mut self, index: usize) -> Vec<(usize, &'static str)> {
        let first = index.saturating_sub(LEAD_IN);
        let near = self.parser.take().filter(|(next, ..)| (first..=index).contains(next));
        let fresh =
            || Some((first, ParseState::new(syntax::of_file(self.path)?), ScopeStack::new()));
        let Some((next, mut state, mut scopes)) = near.or_else(fresh) else { return Vec::new() };
        let mut colours = Vec::new();
        for line in self.version.lines(next..index + 1) {
            colours.clear();
            let (text, _) = split_ending(line);
            let Some(text) =
                str::from_utf8(text).ok().filter(|text| text.len() <= LONGEST_COLOURED)
            else {
                continue;
            };
            colours.push((0, class_of(&scopes)));
            for (start, operation) in state.parse_line(text, &SYNTAXES).unwrap_or_default() {
                if scopes.apply(&operation).is_ok() {
                    colours.push((start.min(text.len()), class_of(&scopes)));
                }
            }
        }
        self.parser = Some((index + 1, state, scopes));
        colours.dedup_by_key(|&mut (_, class)| class);
        colours
    }
}

fn class_of(scopes: &ScopeStack) -> &'static str {
    let class = |scope: &Scope| CLASSES.iter().find(|(known, _)| known.is_prefix_of(*scope));
    scopes.as_slice().iter().rev().find_map(class).map_or("", |&(_, class)| class)
}
