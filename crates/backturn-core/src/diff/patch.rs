//! Git's patch format.

use std::io::{self, Write};

use rayon::prelude::*;

use super::{ChangeKind, FileChange};
use crate::{
    base::{
        error::Result,
        id::Id,
        lines::{self, Hunk},
        path::RelPath,
        text::quote_if_needed,
        threads::on_all_cores,
    },
    snapshot::Node,
    store::Objects,
};

const CONTEXT: usize = 3;

/// What a line of a patch is, so that it can be coloured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PatchLine {
    /// Part of a file's header.
    Header,
    /// The `@@` line before a hunk.
    Hunk,
    /// Starts with `+`.
    Added,
    /// Starts with `-`.
    Removed,
    /// An unchanged line, or the note about a missing final newline.
    Context,
    /// A remark for people, which `git apply` skips.
    Comment,
}

type Sink<'a> = dyn FnMut(PatchLine, &[u8]) + 'a;

/// The patch for one change, which may have been worked out ahead.
#[derive(Debug)]
pub struct Patch<'a> {
    /// The change.
    pub change: &'a FileChange,
    objects: &'a Objects,
    binary_data: bool,
    lines: Option<Vec<(PatchLine, Vec<u8>)>>,
}

impl Patch<'_> {
    /// Gives `out` the patch in git's format, line by line and without the line feeds.
    pub fn write(self, mut out: impl FnMut(PatchLine, &[u8])) -> Result<()> {
        let Some(lines) = self.lines else {
            return write_patch(self.objects, self.change, self.binary_data, &mut out);
        };
        for (kind, text) in &lines {
            out(*kind, text);
        }
        Ok(())
    }
}

/// The patches for `changes`, in order. Those of small files are worked out a few at a time, on all cores.
pub(crate) fn patches<'a>(
    objects: &'a Objects,
    changes: &'a [FileChange],
    binary_data: bool,
) -> impl Iterator<Item = Patch<'a>> {
    const AHEAD: usize = 32;
    let prepare = move |change: &'a FileChange| {
        let is_small = |id| objects.size(id).is_ok_and(|size| size < 512 << 10);
        let (old, new) = change.blobs();
        let mut lines = Vec::new();
        let mut keep = |kind, text: &[u8]| lines.push((kind, text.to_vec()));
        // A patch that fails here is tried again when it is written, and reports its error then.
        let is_ready = old.into_iter().chain(new).all(is_small)
            && write_patch(objects, change, binary_data, &mut keep).is_ok();
        Patch { change, objects, binary_data, lines: is_ready.then_some(lines) }
    };
    changes.chunks(AHEAD).flat_map(move |changes| {
        on_all_cores(|| changes.par_iter().with_max_len(1).map(prepare).collect::<Vec<_>>())
    })
}

/// Gives `out` the patch for one change, line by line and without the line feeds. Binary files
/// are only named, unless `binary_data` is set.
fn write_patch(
    objects: &Objects,
    change: &FileChange,
    binary_data: bool,
    out: &mut Sink<'_>,
) -> Result<()> {
    let read = |node: Option<Node>| {
        node.and_then(|node| node.blob()).map_or(Ok(Vec::new()), |id| objects.read(id))
    };
    let (old, new) = change.blobs();
    let contents = if old == new && change.kind() != ChangeKind::Type {
        Default::default()
    } else {
        (read(change.old)?, read(change.new)?)
    };
    write_contents(change, (&contents.0, &contents.1), binary_data, out);
    Ok(())
}

/// Like [`write_patch`], with the content of both sides given.
pub(crate) fn write_contents(
    change: &FileChange,
    (old, new): (&[u8], &[u8]),
    binary_data: bool,
    out: &mut Sink<'_>,
) {
    if change.is_folder() {
        let what = match change.mode_change() {
            Some((old, new)) => format!("mode {old:o} -> {new:o} of folder"),
            None => format!("{} empty folder", change.kind().as_str()),
        };
        return out(PatchLine::Comment, format!("# {what} {}", change.path).as_bytes());
    }
    if change.kind() == ChangeKind::Type {
        write_contents(&FileChange { new: None, ..change.clone() }, (old, b""), binary_data, out);
        return write_contents(
            &FileChange { old: None, ..change.clone() },
            (b"", new),
            binary_data,
            out,
        );
    }

    let name = |prefix: &str, path: &RelPath| {
        let prefix = if path.is_outside() { "" } else { prefix };
        quote_if_needed(&[prefix.as_bytes(), path.as_bytes()].concat()).into_owned()
    };
    let (old_name, new_name) = (name("a/", change.source()), name("b/", &change.path));
    let (old_id, new_id) = change.blobs();
    // Git refuses a patch whose modes it cannot tell apart.
    let unseen = change.mode_change_unseen_by_git();
    let for_git = change.mode_change().filter(|_| unseen.is_none());
    if let Some((old, new)) = unseen {
        out(PatchLine::Comment, format!("# mode {old:o} -> {new:o} of {}", change.path).as_bytes());
        if old_id == new_id && change.old_path.is_none() {
            return;
        }
    }
    let mut header = |line: String| out(PatchLine::Header, line.as_bytes());
    header(format!("diff --git {old_name} {new_name}"));
    let mut same_mode = String::new();
    match (change.old.map(git_mode), change.new.map(git_mode), for_git) {
        (None, Some(mode), _) => header(format!("new file mode {mode}")),
        (Some(mode), None, _) => header(format!("deleted file mode {mode}")),
        (_, _, Some((old, new))) => {
            header(format!("old mode {:o}", 0o100000 | old));
            header(format!("new mode {:o}", 0o100000 | new));
        }
        (_, mode, None) => same_mode = format!(" {}", mode.unwrap_or_default()),
    }
    if let Some(source) = &change.old_path {
        header(format!("rename from {source}"));
        header(format!("rename to {}", change.path));
    }
    if old_id == new_id {
        return;
    }
    let binary = lines::is_binary(old) || lines::is_binary(new);
    // A binary patch is only applied if it names both sides in full.
    let digits = if binary && binary_data { 40 } else { 10 };
    let [old_hex, new_hex] = [old_id, new_id].map(|id| id.unwrap_or(Id::NULL));
    header(format!("index {old_hex:.digits$}..{new_hex:.digits$}{same_mode}"));

    let side =
        |name: String, id: Option<Id>| if id.is_some() { name } else { "/dev/null".to_owned() };
    let (old_name, new_name) = (side(old_name, old_id), side(new_name, new_id));
    if binary && binary_data {
        header("GIT binary patch".to_owned());
        // The second copy lets the patch be applied in reverse.
        write_literal(new, out);
        write_literal(old, out);
    } else if binary {
        header(format!("Binary files {old_name} and {new_name} differ"));
    } else if !(old.is_empty() && new.is_empty()) {
        // The tab marks the end of a name that has spaces.
        let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
        header(format!("--- {old_name}{}", end(&old_name)));
        header(format!("+++ {new_name}{}", end(&new_name)));
        write_hunks(&lines::split(old), &lines::split(new), out);
    }
}

fn git_mode(node: Node) -> &'static str {
    match node {
        Node::Link { .. } => "120000",
        Node::File { mode, .. } if mode & 0o100 != 0 => "100755",
        _ => "100644",
    }
}

fn write_hunks(old: &[&[u8]], new: &[&[u8]], out: &mut Sink<'_>) {
    let hunks = lines::hunks(old, new);
    for group in hunks.chunk_by(|a, b| b.old.start - a.old.end <= 2 * CONTEXT) {
        write_group(old, new, group, CONTEXT, out);
    }
}

/// Writes some neighbouring changes as one hunk, with `context` lines around them.
pub(crate) fn write_group(
    old: &[&[u8]],
    new: &[&[u8]],
    group: &[Hunk],
    context: usize,
    out: &mut Sink<'_>,
) {
    let first = &group[0];
    let last = &group[group.len() - 1];
    // How many lines of context there are before and after the group.
    let before = first.old.start.min(first.new.start).min(context);
    let after = (old.len() - last.old.end).min(context);
    let range = |start: usize, end: usize| match (start - before, end + after) {
        (start, end) if start == end => format!("{start},0"),
        (start, end) if start + 1 == end => format!("{end}"),
        (start, end) => format!("{},{}", start + 1, end - start),
    };
    let old_range = range(first.old.start, last.old.end);
    let new_range = range(first.new.start, last.new.end);
    out(PatchLine::Hunk, format!("@@ -{old_range} +{new_range} @@").as_bytes());

    let mut position = first.old.start - before;
    for Hunk { old: removed, new: added } in group {
        write_lines(PatchLine::Context, b' ', &old[position..removed.start], out);
        write_lines(PatchLine::Removed, b'-', &old[removed.clone()], out);
        write_lines(PatchLine::Added, b'+', &new[added.clone()], out);
        position = removed.end;
    }
    write_lines(PatchLine::Context, b' ', &old[position..position + after], out);
}

fn write_lines(kind: PatchLine, sign: u8, lines: &[&[u8]], out: &mut Sink<'_>) {
    for line in lines {
        let text = line.strip_suffix(b"\n");
        out(kind, &[&[sign], text.unwrap_or(line)].concat());
        if text.is_none() {
            out(PatchLine::Context, b"\\ No newline at end of file");
        }
    }
}

/// Compressed, then in git's base 85: up to 52 bytes a line, after a letter for their number.
fn write_literal(bytes: &[u8], out: &mut Sink<'_>) {
    const DIGITS: &[u8; 85] =
        b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    let compress = || -> io::Result<Vec<u8>> {
        let mut encoder =
            gix_zlib::stream::deflate::Write::new(Vec::new(), gix_zlib::Compression::BEST_SPEED);
        encoder.write_all(bytes)?;
        encoder.flush()?;
        Ok(encoder.into_inner())
    };
    out(PatchLine::Header, format!("literal {}", bytes.len()).as_bytes());
    for chunk in compress().expect("writing to memory").chunks(52) {
        let mut line = vec![DIGITS[9 + chunk.len()]];
        for group in chunk.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let word = u32::from_be_bytes(word);
            line.extend((0..5).rev().map(|place| DIGITS[(word / 85u32.pow(place) % 85) as usize]));
        }
        out(PatchLine::Context, &line);
    }
    out(PatchLine::Context, b"");
}
