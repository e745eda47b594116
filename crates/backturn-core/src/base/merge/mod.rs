//! A three-way merge by line, which leaves every byte outside the changed lines as it is.
//!
//! Git's merge calls it a conflict whenever two changes touch, and otherwise trusts the diff. Here
//! changes may touch, since a hand edit on the line below the agent's is the commonest case of all.
//! But every change must have a certain place in the other side, or it is a conflict.

#[cfg(test)]
mod against_git;
mod comparison;
mod outline;
mod pieces;
mod placement;
mod regions;

use std::ops::Range;

use bstr::ByteSlice;

use self::regions::regions;
use crate::base::lines;

/// What to do where a change cannot be made without undoing another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnConflict {
    /// Leave those lines, or that file, as they are now.
    Keep,
    /// Make the change there too. What it replaces is in the safety checkpoint.
    Overwrite,
    /// Write both versions between conflict markers. What has no lines is kept.
    Markers,
}

pub(crate) struct Merged {
    pub content: Vec<u8>,
    /// Lines of `ours`, counted from 0.
    pub conflicts: Vec<Range<usize>>,
}

/// How characters are laid out: a byte-order mark, the bytes per unit, and which holds ASCII.
#[derive(Clone, Copy, PartialEq)]
struct Encoding(&'static [u8], usize, usize);

impl Encoding {
    /// `None` for binary data. Any encoding that agrees with ASCII on the line feed is just bytes.
    fn of(bytes: &[u8]) -> Option<Self> {
        let wide = [
            Self(b"\xff\xfe\0\0", 4, 0),
            Self(b"\0\0\xfe\xff", 4, 3),
            Self(b"\xff\xfe", 2, 0),
            Self(b"\xfe\xff", 2, 1),
        ];
        let wide = wide.into_iter().find(|Self(mark, width, _)| {
            bytes.starts_with(mark)
                && bytes.len().is_multiple_of(*width)
                && bytes.chunks(*width).take(4000).all(|unit| unit.iter().any(|&byte| byte != 0))
        });
        wide.or((!lines::is_binary(bytes)).then_some(Self(b"", 1, 0)))
    }

    fn encode(self, ascii: &str) -> Vec<u8> {
        let Self(_, width, low) = self;
        ascii
            .bytes()
            .flat_map(|byte| (0..width).map(move |place| if place == low { byte } else { 0 }))
            .collect()
    }

    /// The lines of `text` that end with a line feed.
    fn lines(self, mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
        let (width, line_feed) = (self.1, self.encode("\n"));
        std::iter::from_fn(move || {
            let units_before = match width {
                1 => text.find_byte(b'\n')?,
                _ => text.chunks(width).position(|unit| unit == line_feed)?,
            };
            text.split_off(..(units_before + 1) * width)
        })
    }

    /// Splits `text` after its last line feed.
    fn split_off_unended(self, text: &[u8]) -> (&[u8], &[u8]) {
        let line_feed = self.encode("\n");
        let last = text.chunks(self.1).rposition(|unit| unit == line_feed);
        text.split_at(last.map_or(0, |unit| (unit + 1) * self.1))
    }
}

/// Applies to `ours` the change from `base` to `theirs`. `None` if they are not all text of one
/// kind. The labels, in ASCII, name ours and theirs in conflict markers.
pub(crate) fn merge(
    base: &[u8],
    ours: &[u8],
    theirs: &[u8],
    on_conflict: OnConflict,
    labels: (&str, &str),
) -> Option<Merged> {
    let sides = [base, ours, theirs];
    let mut encodings = sides.iter().filter(|side| !side.is_empty()).map(|side| Encoding::of(side));
    let encoding = encodings.next().unwrap_or(Encoding::of(b""))?;
    encodings.all(|other| other == Some(encoding)).then_some(())?;

    // A byte-order mark and a missing final newline belong to the file, not to a line that happens
    // to be first or last. They are set aside, and merged by themselves.
    let mark = if encoding.1 == 1 { b"\xef\xbb\xbf" } else { encoding.0 };
    let marked = sides.map(|side| side.starts_with(mark));
    let bare = sides.map(|side| side.strip_prefix(mark).unwrap_or(side));
    let (line_feed, crlf) = (encoding.encode("\n"), encoding.encode("\r\n"));
    let first_line = bare.iter().find_map(|side| encoding.lines(side).next());
    let newline =
        if first_line.is_some_and(|line| line.ends_with(&crlf)) { &crlf } else { &line_feed };
    let parts = bare.map(|side| encoding.split_off_unended(side));
    let unended = parts.map(|(_, rest)| !rest.is_empty());
    let last_lines = parts.map(|(_, rest)| [rest, newline].concat());
    let mut pieces = pieces::split(parts.map(|(ended, _)| ended), encoding);
    for side in (0..3).filter(|&side| unended[side]) {
        pieces[side].push(&last_lines[side]);
    }
    let [base, ours, theirs] = pieces;

    let mut merged = Merged { content: Vec::with_capacity(sides[1].len()), conflicts: Vec::new() };
    let add = |content: &mut Vec<u8>, pieces: &[&[u8]]| {
        pieces.iter().for_each(|piece| content.extend_from_slice(piece));
    };
    // The number of the line at which a piece of ours begins. The pieces must be asked for in order.
    let (mut counted, mut lines_before) = (0, 0);
    let mut line_of = |piece: usize| {
        let passed = &ours[std::mem::replace(&mut counted, piece)..piece];
        lines_before += passed.iter().map(|it| encoding.lines(it).count()).sum::<usize>();
        lines_before
    };
    let keeps_mark = if marked[1] == marked[0] { marked[2] } else { marked[1] };
    if keeps_mark {
        merged.content.extend(mark);
    }
    let marker = |line: String| [encoding.encode(&line), newline.clone()].concat();
    let (mut position, mut ends_with_ours) = (0, false);
    for region in regions(&base, &ours, &theirs) {
        add(&mut merged.content, &base[position..region.base.start]);
        position = region.base.end;
        let (our_lines, their_lines) = (&ours[region.ours.clone()], &theirs[region.theirs]);
        let unchanged = &base[region.base];
        let both_changed = our_lines != unchanged && their_lines != unchanged;
        let conflict = (both_changed || region.is_in_doubt) && our_lines != their_lines;
        if conflict {
            merged.conflicts.push(line_of(region.ours.start)..line_of(region.ours.end));
        }
        let take_theirs =
            if conflict { on_conflict == OnConflict::Overwrite } else { our_lines == unchanged };
        ends_with_ours = position == base.len() && !take_theirs;
        merged.content.extend(match on_conflict {
            OnConflict::Markers if conflict => [
                marker(format!("<<<<<<< {}", labels.0)),
                our_lines.concat(),
                marker("=======".to_owned()),
                their_lines.concat(),
                marker(format!(">>>>>>> {}", labels.1)),
            ]
            .concat(),
            _ if take_theirs => their_lines.concat(),
            _ => our_lines.concat(),
        });
    }
    add(&mut merged.content, &base[position..]);

    let is_unended =
        if ends_with_ours || unended[1] != unended[0] { unended[1] } else { unended[2] };
    if is_unended {
        let ending =
            [newline, &line_feed].into_iter().find(|ending| merged.content.ends_with(ending));
        merged.content.truncate(merged.content.len() - ending.map_or(0, Vec::len));
    }
    Some(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(
        base: &str,
        ours: &str,
        theirs: &str,
        on_conflict: OnConflict,
    ) -> (String, Vec<Range<usize>>) {
        let merged = merge(
            base.as_bytes(),
            ours.as_bytes(),
            theirs.as_bytes(),
            on_conflict,
            ("now", "then"),
        )
        .unwrap();
        (String::from_utf8(merged.content).unwrap(), merged.conflicts)
    }

    fn clean(base: &str, ours: &str, theirs: &str) -> String {
        let (content, conflicts) = merged(base, ours, theirs, OnConflict::Keep);
        assert!(conflicts.is_empty(), "{conflicts:?}");
        content
    }

    #[test]
    fn changes_on_neighbouring_lines_do_not_conflict() {
        assert_eq!(clean("A\nb\n", "A\nB\n", "a\nb\n"), "a\nB\n");
        assert_eq!(clean("a\nX\n", "a\nX\nmine\n", "a\n"), "a\nmine\n");
        assert_eq!(clean("X\nb\n", "mine\nX\nb\n", "x\nb\n"), "mine\nx\nb\n");
    }

    #[test]
    fn line_endings_and_marks_stay_as_they_are() {
        assert_eq!(clean("A\r\nb\nc\r\nd", "A\r\nb\nc\r\nD", "a\r\nb\nc\r\nd"), "a\r\nb\nc\r\nD");
        assert_eq!(clean("a\nb\nX\n", "a\nb\nX\nmine\n", "a\nb"), "a\nb\nmine\n");
        assert_eq!(clean("a\r\nX", "a\r\nX\r\nmine", "a"), "a\r\nmine");
        assert_eq!(clean("a\nb\nX\n", "A\nb\nX\n", "a\nb"), "A\nb");
        assert_eq!(
            clean("\u{feff}X\nb\n", "\u{feff}mine\nX\nb\n", "\u{feff}b\n"),
            "\u{feff}mine\nb\n"
        );
    }

    #[test]
    fn utf16_is_text() {
        // U+0A0A holds two line-feed bytes, and is no line break.
        let wide = |text: &str| -> Vec<u8> {
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
        };
        let (base, ours, theirs) =
            (wide("A\r\n\u{a0a}\r\nc"), wide("A\r\n\u{a0a}\r\nC"), wide("a\r\n\u{a0a}\r\nc"));
        let merged = merge(&base, &ours, &theirs, OnConflict::Keep, ("", "")).unwrap();
        assert_eq!(merged.content, wide("a\r\n\u{a0a}\r\nC"));
        assert!(merge(b"\0a", b"\0b", b"\0c", OnConflict::Keep, ("", "")).is_none());
    }

    #[test]
    fn each_choice_settles_only_the_lines_that_overlap() {
        let settle = |choice| merged("A\n-\nC\n", "new\n-\nmine\n-\nC\n", "a\n-\nc\n", choice);
        let (kept, conflicts) = settle(OnConflict::Keep);
        assert_eq!(kept, "new\n-\nmine\n-\nc\n");
        assert_eq!(conflicts.len(), 1);
        let settle = |choice| merged("A\n-\nC\n", "mine\n-\nC\n", "a\n-\nc\n", choice).0;
        assert_eq!(settle(OnConflict::Overwrite), "a\n-\nc\n");
        assert_eq!(
            settle(OnConflict::Markers),
            "<<<<<<< now\nmine\n=======\na\n>>>>>>> then\n-\nc\n"
        );
    }

    #[test]
    fn insertions_at_one_place_conflict_unless_equal() {
        assert_eq!(merged("a\nz\n", "a\nmine\nz\n", "a\nold\nz\n", OnConflict::Keep).1.len(), 1);
        assert_eq!(clean("a\nz\n", "a\nold\nz\n", "a\nold\nz\n"), "a\nold\nz\n");
    }

    fn function(name: &str, statements: &[&str]) -> String {
        let body: String = statements.iter().map(|line| format!("    {line};\n")).collect();
        format!("fn {name}() {{\n{body}    Ok(())\n}}\n\n")
    }

    #[track_caller]
    fn assert_conflict(base: &str, ours: &str, theirs: &str) {
        for (ours, theirs) in [(ours, theirs), (theirs, ours)] {
            let (content, conflicts) = merged(base, ours, theirs, OnConflict::Keep);
            assert!(!conflicts.is_empty(), "{content}");
            assert_eq!(content, ours);
        }
    }

    #[test]
    fn a_line_never_returns_to_another_function() {
        let login = function("login", &["read()"]);
        let checked = function("login", &["read()", "check()"]);
        let logout = function("logout", &["clear()"]);
        let base = format!("{login}{logout}");
        let theirs = format!("{checked}{logout}");
        let swapped = format!("{logout}{login}");
        assert_conflict(&base, &swapped, &theirs);
        assert_conflict(&base, &logout, &theirs);
        assert_conflict(&base, &(function("other", &["work()"]) + &logout), &theirs);
        // Both ends of the move are settled together, so no function is lost or doubled.
        assert_eq!(merged(&base, &swapped, &theirs, OnConflict::Overwrite).0, theirs);

        let renamed = |text: &str| text.replace("login", "sign_in");
        assert_eq!(clean(&base, &renamed(&base), &theirs), renamed(&theirs));
        // Nothing says which of two renamed copies is the original.
        assert_conflict(&base, &(login.replace("login", "enter") + &renamed(&base)), &theirs);
    }

    #[test]
    fn a_line_does_not_outlive_the_block_that_it_belongs_to() {
        let first = "def a():\n    one()\n";
        let base = format!("{first}def b():\n    two()\n");
        assert_conflict(&base, first, &format!("{base}    three()\n"));
        assert_conflict(&base, "def b():\n    two()\n", &format!("@cached\n{base}"));
        assert_conflict("[a]\nx=1\n\n[b]\ny=2\n", "[a]\nx=1\n", "[a]\nx=1\n\n[b]\ny=2\nz=3\n");
    }

    #[test]
    fn lines_that_were_moved_do_not_count_as_taken_back() {
        assert_conflict("added\na\nb\nc\n", "a\nb\nc\nadded\n", "a\nb\nc\n");
    }

    #[test]
    fn a_line_is_not_inserted_beside_a_rewrite_that_may_have_it_or_is_laid_out_anew() {
        assert_conflict("a\nz\n", "A\nold\nz\n", "a\nold\nz\n");
        assert_conflict("if a:\n  b\n", "if a:\n    b\n", "if a:\n  b\n  old\n");
        assert_conflict("a\nb\n", "a\r\nb\r\n", "a\nb\nold\n");
    }

    #[test]
    fn a_function_that_was_added_goes_from_between_the_users_own() {
        let [first, added, before, after] =
            ["first", "added", "before", "after"].map(|name| function(name, &["log()"]));
        let base = format!("{first}{added}");
        assert_eq!(clean(&base, &format!("{base}{after}"), &first), format!("{first}{after}"));
        let ours = format!("{first}{before}{added}");
        assert_eq!(clean(&base, &ours, &first), format!("{first}{before}"));
    }

    #[test]
    fn a_side_that_did_not_change_yields_the_other_exactly() {
        let mut rng = fastrand::Rng::with_seed(7);
        let pieces = ["a\n", "b\r\n", "\n", "c", "\r", "\u{feff}", "d\n"];
        for _ in 0..5000 {
            let mut text = || {
                (0..rng.usize(..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>()
            };
            let (base, other) = (text(), text());
            assert_eq!(clean(&base, &other, &base), other, "{base:?}");
            assert_eq!(clean(&base, &base, &other), other, "{base:?}");
        }
    }
}
