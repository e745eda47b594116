//! The blocks of a text, as its indentation shows them. This needs no knowledge of the language.

use std::ops::Range;

/// A block is a header line, such as `fn login() {`, and the deeper lines that follow it.
pub(super) struct Outline<'a> {
    pub lines: &'a [&'a [u8]],
    /// Every line that could be a header, in order.
    headers: Vec<Header>,
}

struct Header {
    line: usize,
    indentation: usize,
    /// The index of the header whose block holds this one.
    parent: Option<usize>,
    /// The line after the last line of its block that has words.
    end: usize,
}

impl<'a> Outline<'a> {
    pub(super) fn new(lines: &'a [&'a [u8]]) -> Self {
        let mut headers: Vec<Header> = Vec::new();
        for (number, line) in lines.iter().enumerate() {
            if !can_be_header(line) {
                continue;
            }
            let indentation = indentation(line);
            let parent = shallower(&headers, indentation);
            headers.push(Header { line: number, indentation, parent, end: number + 1 });
        }
        for index in (0..headers.len()).rev() {
            if let Some(parent) = headers[index].parent {
                headers[parent].end = headers[parent].end.max(headers[index].end);
            }
        }
        Self { lines, headers }
    }

    /// The header of the innermost block that would hold a line with this indentation, if that
    /// line stood just before `line`.
    pub(super) fn header_above(&self, line: usize, indentation: usize) -> Option<usize> {
        let before = self.headers.partition_point(|header| header.line < line);
        shallower(&self.headers[..before], indentation).map(|index| self.headers[index].line)
    }

    /// The header of the block around the block that `header` starts.
    pub(super) fn parent(&self, header: usize) -> Option<usize> {
        self.header_above(header, indentation(self.lines[header]))
    }

    /// The lines of the block below `header`. There are none if that line starts no block.
    pub(super) fn body(&self, header: usize) -> Range<usize> {
        let found = self.headers.binary_search_by_key(&header, |header| header.line);
        header + 1..found.map_or(header + 1, |index| self.headers[index].end)
    }
}

/// A lone `{`, or the `) -> Result {` that ends a long signature, names nothing.
pub(super) fn can_be_header(line: &[u8]) -> bool {
    has_words(line) && first_character(line) != Some(b')')
}

/// The index of the last of `headers` that is indented less than `indentation`.
fn shallower(headers: &[Header], indentation: usize) -> Option<usize> {
    let mut index = headers.len().checked_sub(1)?;
    while headers[index].indentation >= indentation {
        index = headers[index].parent?;
    }
    Some(index)
}

/// A line's bytes without the zeros that UTF-16 and UTF-32 put around ASCII.
fn characters(line: &[u8]) -> impl Iterator<Item = u8> {
    line.iter().copied().filter(|&byte| byte != 0)
}

pub(super) fn indentation(line: &[u8]) -> usize {
    characters(line).take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

pub(super) fn first_character(line: &[u8]) -> Option<u8> {
    characters(line).find(|byte| !byte.is_ascii_whitespace())
}

pub(super) fn is_blank(line: &[u8]) -> bool {
    first_character(line).is_none()
}

pub(super) fn has_words(line: &[u8]) -> bool {
    line.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
}

pub(super) fn differ_only_in_spacing(one: &[u8], other: &[u8]) -> bool {
    let visible = |line| characters(line).filter(|byte| !byte.is_ascii_whitespace());
    visible(one).eq(visible(other))
}
