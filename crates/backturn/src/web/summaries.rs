//! The calls `timeline`, `changes`, `compare` and `blame`, which answer at once and cut what is
//! long. They are for programs. The page itself loads in pieces, and cuts nothing.

use backturn_core::{Diff, Entry, PatchLine, Timeline, Workspace};
use serde_json::{Value, json};

use crate::{
    failure::Result,
    go_back,
    render::{self, json},
};

const DEFAULT_ENTRIES: usize = 150;
const MAX_FILES_PER_ENTRY: usize = 200;
const MAX_PATCH_FILES: usize = 500;
const MAX_PATCH_LINES: usize = 5000;
const MAX_BLAME_LINES: usize = 20_000;
const MAX_LINE_BYTES: usize = 2000;

/// A line of a file as text, cut if it is long.
fn clipped(line: &[u8]) -> String {
    let start = &line[..line.len().min(MAX_LINE_BYTES)];
    String::from_utf8_lossy(start).trim_end_matches('\r').to_owned()
}

/// The list of sessions, and the last `limit` entries of the current session.
pub(super) fn timeline(workspace: &Workspace, limit: Option<usize>) -> Result<Value> {
    let revision = workspace.revision();
    let sessions = workspace.sessions()?;
    let mut answer = json!({
        "workspace": workspace.root().to_string_lossy(),
        "revision": revision,
        "sessions": json::list(&sessions, json::session),
        "entries": [],
    });
    if sessions.is_empty() {
        return Ok(answer);
    }
    let timeline = workspace.timeline(None)?;
    let skipped = timeline.entries().len().saturating_sub(limit.unwrap_or(DEFAULT_ENTRIES));
    let entries = timeline.entries().iter().enumerate().skip(skipped);
    answer["entries"] =
        entries.map(|(index, entry)| timeline_entry(&timeline, index, entry)).collect();
    answer["session"] = timeline.session().into();
    answer["session_is_guess"] = (!workspace.rival_sessions()?.is_empty()).into();
    Ok(answer)
}

fn timeline_entry(timeline: &Timeline<'_>, index: usize, entry: &Entry) -> Value {
    let mut outline = json::outline(entry);
    let changes = timeline.changes(index, None);
    if let (Err(cause), None) = (&changes, &entry.failure) {
        outline["failure"] = cause.to_string().into();
    }
    let diff = changes.unwrap_or_default();
    let files: Value = diff.files.iter().take(MAX_FILES_PER_ENTRY).map(json::change).collect();
    let changes = json!({
        "index": index,
        "size": render::changes::summary_of(&diff),
        "lost": json::list(&diff.lost, json::lost),
        "regenerable": json::list(&diff.regenerable, json::path),
        "files": files,
        "git": diff.git,
    });
    json::join(outline, changes)
}

pub(super) fn changes(workspace: &Workspace, entry: usize, step: Option<u32>) -> Result<Value> {
    patches(workspace, &workspace.timeline(None)?.changes(entry, step)?)
}

pub(super) fn compare(workspace: &Workspace, from: &str, to: &str) -> Result<Value> {
    let mut shown = workspace.diff_between(from, to, &[])?;
    workspace.count_lines(&mut shown.diff.files)?;
    Ok(json::join(json!({"title": shown.title}), patches(workspace, &shown.diff)?))
}

pub(super) fn blame(workspace: &Workspace, path: &str) -> Result<Value> {
    let lines = workspace.blame(&go_back::path_from_root(workspace, path)?)?;
    let mut shown = Vec::new();
    for line in lines.iter().take(MAX_BLAME_LINES) {
        let fields = json!({"text": clipped(&line.text), "prompt": line.prompt});
        shown.push(json::join(fields, json::author(&line.by)));
    }
    Ok(json!({"lines": shown, "count": lines.len()}))
}

/// The changed files, each with the lines of its hunks while there is room for them.
fn patches(workspace: &Workspace, diff: &Diff) -> Result<Value> {
    let changes = &diff.files[..diff.files.len().min(MAX_PATCH_FILES)];
    let mut patches = workspace.patches(changes, false)?;
    let mut files = Vec::new();
    let mut room = MAX_PATCH_LINES;
    for change in changes {
        let mut lines = Vec::new();
        let mut is_cut = room == 0;
        if !is_cut && let Some(patch) = patches.next() {
            patch.write(|kind, text| match kind {
                PatchLine::Header => {}
                _ if lines.len() == room => is_cut = true,
                _ => lines.push(clipped(text)),
            })?;
        }
        room -= lines.len();
        files.push(json::join(json::change(change), json!({"lines": lines, "cut": is_cut})));
    }
    Ok(json!({
        "lost": json::list(&diff.lost, json::lost),
        "regenerable": json::list(&diff.regenerable, json::path),
        "git": diff.git,
        "saved": json::list(&diff.saved, json::saved),
        "size": render::changes::summary_of(diff),
        "changed_data": render::changes::changed_data(diff),
        "files": files,
        "count": diff.files.len(),
    }))
}
