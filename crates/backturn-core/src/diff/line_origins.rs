//! Follows a file's lines from version to version. A line's origin is the index of the version
//! that wrote it.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use bstr::ByteSlice;

use crate::base::{id::Id, lines};

/// Neighbouring lines of one origin.
#[derive(Debug, Clone, Copy)]
pub(super) struct Run {
    pub lines: usize,
    pub origin: usize,
}

/// How a version came about.
#[derive(Clone, Copy)]
pub(super) struct Making {
    pub blob: Option<Id>,
    /// The lines that it adds may only have come back.
    pub is_put_back: bool,
    pub is_by_user: bool,
}

#[derive(Default)]
pub(super) struct LineOrigins {
    /// The latest version so far.
    pub content: Vec<u8>,
    pub runs: Vec<Run>,
    /// The runs of each earlier version, for when backturn puts back a whole version.
    of_versions: HashMap<Id, Vec<Run>>,
    /// The origin of each line that was removed, by its hash, for when backturn puts back some lines.
    of_removed_lines: HashMap<u64, usize>,
    hasher: RandomState,
}

fn add(runs: &mut Vec<Run>, run: Run) {
    match runs.last_mut() {
        Some(last) if last.origin == run.origin => last.lines += run.lines,
        _ => runs.push(run),
    }
}

/// Takes `count` lines from `reversed`, whose last run is the next, and gives them to `each`.
fn take(reversed: &mut Vec<Run>, mut count: usize, mut each: impl FnMut(Run)) {
    while count > 0
        && let Some(next) = reversed.last_mut()
    {
        let lines = next.lines.min(count);
        each(Run { lines, origin: next.origin });
        next.lines -= lines;
        count -= lines;
        reversed.pop_if(|next| next.lines == 0);
    }
}

impl LineOrigins {
    pub(super) fn advance(&mut self, index: usize, making: Making, content: Vec<u8>) {
        let mut old = std::mem::take(&mut self.runs);
        old.reverse();
        let mut runs = Vec::new();
        let mut next_old_line = 0;
        for edit in lines::edits(&self.content, &content) {
            take(&mut old, edit.old.start - next_old_line, |run| add(&mut runs, run));
            next_old_line = edit.old.end;
            for line in edit.added.lines_with_terminator() {
                let first_origin =
                    || self.of_removed_lines.get(&self.hasher.hash_one(line)).copied();
                let origin = making.is_put_back.then(first_origin).flatten().unwrap_or(index);
                add(&mut runs, Run { lines: 1, origin });
            }
            let mut removed = edit.removed.lines_with_terminator();
            take(&mut old, edit.old.len(), |run| {
                for line in removed.by_ref().take(run.lines) {
                    self.of_removed_lines.insert(self.hasher.hash_one(line), run.origin);
                }
            });
        }
        take(&mut old, usize::MAX, |run| add(&mut runs, run));
        if let Some(blob) = making.blob {
            match self.of_versions.get(&blob) {
                // No one types a whole earlier version again. It comes from git, or from an editor's undo.
                Some(earlier) if making.is_put_back || making.is_by_user => {
                    runs.clone_from(earlier)
                }
                _ => {
                    self.of_versions.insert(blob, runs.clone());
                }
            }
        }
        self.content = content;
        self.runs = runs;
    }
}
