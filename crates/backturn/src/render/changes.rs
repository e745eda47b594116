//! Changed files: as a list, as totals and as a patch.

use backturn_core::{
    Author, ChangeKind, Diff, FileChange, LostPath, RelPath, SavedPath, Workspace,
    internal::summarize_losses,
};

use super::count;
use crate::{
    failure::Result,
    ui::{Out, style},
};

/// Lines added and removed.
pub fn totals(changes: &[FileChange]) -> (u64, u64) {
    let mut total_added = 0;
    let mut total_removed = 0;
    for (added, removed) in changes.iter().filter_map(|change| change.lines) {
        total_added += u64::from(added);
        total_removed += u64::from(removed);
    }
    (total_added, total_removed)
}

/// The changes in the workspace, and those outside it, which the engine lists last.
pub fn split_outside(changes: &[FileChange]) -> (&[FileChange], &[FileChange]) {
    changes.split_at(changes.partition_point(|change| !change.path.is_outside()))
}

/// What goes before each line of a change's patch where a program reads it. The patch of an
/// outside file becomes a comment, since `git apply` would refuse its path.
pub fn patch_prefix(change: &FileChange) -> &'static [u8] {
    if change.path.is_outside() { b"# " } else { b"" }
}

/// Such as `3 files, +10 -2`.
pub fn summary(changes: &[FileChange]) -> String {
    let (added, removed) = totals(changes);
    if changes.is_empty() {
        "no changes".to_owned()
    } else {
        format!("{}, +{added} -{removed}", count(changes.len(), "file"))
    }
}

/// Like [`summary`], but never "no changes" where something changed that has no patch.
pub fn summary_of(diff: &Diff) -> String {
    let has_other_changes = !diff.lost.is_empty()
        || !diff.git.is_empty()
        || !diff.regenerable.is_empty()
        || !diff.uncompared.is_empty();
    if diff.files.is_empty() && !diff.saved.is_empty() {
        let files: u64 = diff.saved.iter().map(|saved| saved.files).sum();
        format!("{} deleted", count(files, "file"))
    } else if diff.files.is_empty() && !diff.data.is_empty() && diff.git.is_empty() {
        "only ignored data".to_owned()
    } else if !diff.files.is_empty() || !has_other_changes {
        summary(&diff.files)
    } else {
        "no stored file changed".to_owned()
    }
}

/// One line for what cannot be brought back, if there is anything.
pub fn losses(lost: &[LostPath]) -> Option<String> {
    (!lost.is_empty()).then(|| summarize_losses(lost))
}

/// One line for what was saved just before a command deleted it, if anything was.
pub fn saved(paths: &[SavedPath]) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let mut names: Vec<String> = paths.iter().take(MOST_NAMED).map(SavedPath::describe).collect();
    if paths.len() > MOST_NAMED {
        names.push(format!("and {} more", paths.len() - MOST_NAMED));
    }
    (!paths.is_empty()).then(|| format!("deleted, and saved first: {}", names.join(", ")))
}

/// One line for the dependencies, build output and caches that were removed, if any were.
pub fn regenerable(paths: &[RelPath]) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let mut names: Vec<String> = paths.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    if paths.len() > MOST_NAMED {
        names.push(format!("and {} more", paths.len() - MOST_NAMED));
    }
    (!paths.is_empty()).then(|| {
        format!(
            "removed dependencies, build output, caches or logs, which stay removed: {}",
            names.join(", ")
        )
    })
}

/// One line for the ignored data that was overwritten or deleted and is not among the files, if
/// any was. What was only added is no news.
pub fn changed_data(diff: &Diff) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let changed: Vec<&FileChange> =
        diff.data.iter().filter(|change| change.kind() != ChangeKind::Added).collect();
    let mut names: Vec<String> =
        changed.iter().take(MOST_NAMED).map(|change| name(change)).collect();
    if changed.len() > MOST_NAMED {
        names.push(format!("and {} more", changed.len() - MOST_NAMED));
    }
    (!changed.is_empty()).then(|| format!("changed ignored data: {}", names.join(", ")))
}

pub fn letter(change: &FileChange) -> &'static str {
    match change.kind() {
        ChangeKind::Added => "A",
        ChangeKind::Deleted => "D",
        ChangeKind::Renamed => "R",
        ChangeKind::Type => "T",
        _ => "M",
    }
}

pub fn name(change: &FileChange) -> String {
    let from = change.old_path.as_ref().map(|old| format!("{old} -> ")).unwrap_or_default();
    format!("{from}{}{}", change.path, if change.is_folder() { "/" } else { "" })
}

pub fn authors<'a>(authors: impl IntoIterator<Item = &'a Author>) -> String {
    authors.into_iter().map(Author::to_string).collect::<Vec<_>>().join("; ")
}

fn all_authors(change: &FileChange) -> String {
    authors([&change.by].into_iter().chain(&change.also_by))
}

/// Prints the line for one change, and leaves the line open.
pub fn line<'o, 'a>(out: &'o mut Out<'a>, indent: &str, change: &FileChange) -> &'o mut Out<'a> {
    let color = match change.kind() {
        ChangeKind::Added => style::ADDED,
        ChangeKind::Deleted => style::REMOVED,
        _ => style::NOTE,
    };
    out.text(indent).put(color, letter(change)).text(" ").text(name(change));
    if let Some((added, removed)) = change.lines.filter(|&lines| lines != (0, 0)) {
        out.text("  ")
            .put(style::ADDED, format!("+{added}"))
            .text(" ")
            .put(style::REMOVED, format!("-{removed}"));
    }
    if let Some((old, new)) = change.mode_change() {
        out.text(format!("  mode {old:o} -> {new:o}"));
    }
    out
}

/// Prints a line for each change, with its authors. The changes' lines must have been counted.
pub fn stat(out: &mut Out<'_>, indent: &str, changes: &[FileChange]) {
    for change in changes {
        let binary =
            if change.lines.is_none() && !change.is_folder() { "  binary or huge" } else { "" };
        line(out, indent, change)
            .text(binary)
            .put(style::FAINT, format!("  ({})", all_authors(change)))
            .end();
    }
}

/// What cannot be brought back, as comments that `git apply` skips.
pub fn lost_remarks(out: &mut Out<'_>, diff: &Diff) {
    for lost in &diff.lost {
        let reason = lost.reason.describe();
        out.put(style::BAD, format!("# {}: {} ({reason})", lost.describe(), lost.path)).end();
    }
}

/// What else a diff cannot show as a patch, as comments that `git apply` skips.
pub fn remarks(out: &mut Out<'_>, diff: &Diff) {
    if let Some(saved) = saved(&diff.saved) {
        out.put(style::NOTE, format!("# {saved}")).end();
    }
    if let Some(removed) = regenerable(&diff.regenerable) {
        out.put(style::NOTE, format!("# {removed}")).end();
    }
    if let Some(changed) = changed_data(diff) {
        out.put(style::NOTE, format!("# {changed}")).end();
    }
    for movement in &diff.git {
        out.put(style::NOTE, format!("# {movement}")).end();
    }
    for left in &diff.uncompared {
        out.put(style::NOTE, format!("# not compared: {}, {}", left.path, left.reason.describe()))
            .end();
    }
}

/// Prints `diff` in git's format. For people it is coloured and escaped. For programs it is exact,
/// and includes binary data.
pub fn patch(out: &mut Out<'_>, workspace: &Workspace, diff: &Diff, for_people: bool) -> Result {
    remarks(out, diff);
    for patch in workspace.patches(&diff.files, !for_people)? {
        if out.is_closed() {
            break;
        }
        let change = patch.change;
        if !matches!(change.by, Author::Agent { .. }) || !change.also_by.is_empty() {
            out.put(style::NOTE, format!("# {}: {}", change.path, all_authors(change))).end();
        }
        patch.write(|kind, text| {
            if for_people {
                out.bytes(super::hunks::style_of(kind), text).end();
            } else {
                out.raw(patch_prefix(change)).raw(text).end();
            }
        })?;
    }
    Ok(())
}

/// The patch of `diff` as text for JSON, with binary files only named.
pub fn patch_text(workspace: &Workspace, diff: &Diff) -> Result<String> {
    let mut text = Vec::new();
    for patch in workspace.patches(&diff.files, false)? {
        let prefix = patch_prefix(patch.change);
        patch.write(|_, line| text.extend([prefix, line, b"\n"].concat()))?;
    }
    Ok(String::from_utf8_lossy(&text).into_owned())
}
