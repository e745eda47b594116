//! The tools that only read. Every answer is a page of bounded size, and none holds the content of
//! an ignored file.

use backturn_core::{
    Content, Entry, EntryKind, FileChange, LogQuery, Plan, RelPath, Workspace,
    internal::{ReviewExt, WholeDay, parse_moment},
};
use serde_json::{Value, json};

use super::tools::Arguments;
use crate::{
    failure::{Failure, Result},
    render::{self, changes, json},
};

const PAGE_BYTES: usize = 24_000;
const TURNS_PER_PAGE: usize = 20;
const FILES_PER_TURN: usize = 10;
const LABELS_PER_TURN: usize = 50;
const COMMANDS_PER_TURN: usize = 20;
/// A diff is not worked out further than this many bytes past the requested page's start.
const DIFF_LOOKAHEAD: usize = 100 * PAGE_BYTES;

/// Returns the part of `text` that starts at `offset`, ending with a whole line where it can.
pub(super) fn page(text: &str, offset: usize) -> String {
    let start = text.floor_char_boundary(offset);
    let mut end = text.floor_char_boundary(start.saturating_add(PAGE_BYTES));
    if end == text.len() {
        return text[start..].to_owned();
    }
    if let Some(newline) = text[start..end].rfind('\n') {
        end = start + newline + 1;
    }
    let remaining = text.len() - end;
    format!("{}\n[{remaining} more bytes; call again with offset {end}]", &text[start..end])
}

fn require_public(workspace: &Workspace, point: &str, path: &RelPath) -> Result {
    if workspace.private_among(point, std::slice::from_ref(path))?.is_empty() {
        return Ok(());
    }
    Err(Failure::refused(
        format!("{path} is ignored or may hold secrets, so its content is not given out here"),
        "The user can see it with `backturn show`.",
    ))
}

/// Returns a test for whether the content of one of `changes` may be given out.
fn public_among<'a, Changes: Iterator<Item = &'a FileChange>>(
    workspace: &Workspace,
    changes: Changes,
) -> Result<impl Fn(&FileChange) -> bool + use<Changes>> {
    let paths = |change: &FileChange| [Some(change.path.clone()), change.old_path.clone()];
    let all: Vec<RelPath> = changes.flat_map(paths).flatten().collect();
    let private = workspace.private_among("now", &all)?;
    Ok(move |change: &FileChange| {
        !change.ignored && !paths(change).iter().flatten().any(|path| private.contains(path))
    })
}

/// The hunks of a plan, each cut to a bounded size.
pub(super) fn hunks(workspace: &Workspace, plan: &Plan) -> Result<Value> {
    const LINES_PER_HUNK: usize = 40;
    let mut hunks = workspace.hunks_of(plan)?;
    for hunk in hunks.iter_mut().flatten() {
        if hunk.text.len() > LINES_PER_HUNK {
            hunk.text.truncate(LINES_PER_HUNK);
            hunk.text.push((backturn_core::PatchLine::Comment, b"# and more".to_vec()));
        }
        hunk.text.iter_mut().for_each(|(_, line)| line.truncate(500));
    }
    Ok(render::hunks::to_json(plan, &hunks, public_among(workspace, plan.changes.iter())?))
}

pub(super) fn list_turns(workspace: &Workspace, arguments: &Arguments) -> Result<String> {
    let mut query = LogQuery::default();
    query.paths = arguments.path_filter(workspace)?;
    query.text = arguments.search.clone();
    // One turn more than the page holds shows whether there is a next page.
    query.limit = Some(arguments.offset.saturating_add(TURNS_PER_PAGE + 1));
    query.since =
        arguments.since.as_ref().map(|it| parse_moment(it, WholeDay::Start)).transpose()?;
    query.all_sessions = arguments.all_sessions;
    query.changed_text = arguments.changed_text.clone().filter(|text| !text.is_empty());
    query.limit = query.limit.filter(|_| query.changed_text.is_none());
    let mut entries = workspace.log(&query)?;
    if query.changed_text.is_some() && !entries.is_empty() {
        // Asking again and again which texts a file has would give away its content.
        let changes: Vec<_> = entries.iter().flat_map(|entry| entry.diff.files.clone()).collect();
        let is_public = public_among(workspace, changes.iter())?;
        entries.iter_mut().for_each(|entry| entry.diff.files.retain(&is_public));
        entries.retain(|entry| !entry.diff.files.is_empty());
    }
    entries.retain(|entry| {
        matches!(entry.kind, EntryKind::Turn | EntryKind::Save) || !entry.labels.is_empty()
    });

    let mut turns = Vec::new();
    let mut size = 0;
    for entry in entries.iter().rev().skip(arguments.offset).take(TURNS_PER_PAGE) {
        let turn = describe_turn(entry, arguments.search.as_deref());
        size += turn.to_string().len();
        if size > PAGE_BYTES && !turns.is_empty() {
            break;
        }
        turns.push(turn);
    }
    let end = arguments.offset.saturating_add(turns.len());
    let next_offset = (end < entries.len()).then_some(end);
    let session = workspace.session().ok();
    Ok(json!({"session": session, "turns": turns, "next_offset": next_offset}).to_string())
}

/// The turn's first commands. Those that have the text `search` come before the others.
fn describe_commands(entry: &Entry, search: Option<&str>) -> Vec<Value> {
    let search = search.unwrap_or_default().to_lowercase();
    let mut commands = Vec::new();
    for step in &entry.steps {
        if let Some(command) = &step.command {
            commands.push((step.number, command));
        }
    }
    commands.sort_by_cached_key(|(_, command)| !command.to_lowercase().contains(&search));
    commands.truncate(COMMANDS_PER_TURN);
    commands
        .into_iter()
        .map(|(step, command)| json!({"step": step, "command": render::command_in_short(command)}))
        .collect()
}

fn describe_turn(entry: &Entry, search: Option<&str>) -> Value {
    let mut files = Vec::new();
    for change in entry.diff.files.iter().take(FILES_PER_TURN) {
        let letter = changes::letter(change);
        files.push(format!("{letter} {} ({})", changes::name(change), change.by.as_str()));
    }
    let labels = entry.labels.iter().take(LABELS_PER_TURN);
    let labels: Vec<String> = labels.map(|label| render::headline(label, 200)).collect();
    let lost: Vec<Value> = entry.diff.lost.iter().take(FILES_PER_TURN).map(json::lost).collect();
    json!({
        "lost": lost,
        "saved": changes::saved(&entry.diff.saved),
        "partly_taken_back": entry.partly_taken_back,
        "turn": entry.turn,
        "point": entry.name,
        "time": json::time(entry.time),
        "id": entry.id.map(|id| format!("{id:.10}")),
        "prompt": render::headline(&entry.text, 200),
        "labels": labels,
        "taken_back": entry.taken_back,
        "changed": changes::summary_of(&entry.diff),
        "files": files,
        "commands": describe_commands(entry, search),
    })
}

pub(super) fn diff(workspace: &Workspace, arguments: &Arguments) -> Result<String> {
    let paths = arguments.path_filter(workspace)?;
    let point = arguments.point.as_deref();
    let shown = match &arguments.to {
        Some(to) => workspace.diff_between(point.unwrap_or("0"), to, &paths)?,
        None => workspace.diff(point, &paths)?,
    };
    let is_public = public_among(workspace, shown.diff.files.iter())?;

    let mut text = String::new();
    if let Some(lost) = changes::losses(&shown.diff.lost) {
        text += &format!("# {lost}\n");
    }
    text += &format!("# {}\n", shown.title);
    if let Some(saved) = changes::saved(&shown.diff.saved) {
        text += &format!("# {saved}\n");
    }
    if let Some(removed) = changes::regenerable(&shown.diff.regenerable) {
        text += &format!("# {removed}\n");
    }
    if let Some(changed) = changes::changed_data(&shown.diff) {
        text += &format!("# {changed}\n");
    }
    for patch in workspace.patches(&shown.diff.files, false)? {
        if text.len() > arguments.offset.saturating_add(DIFF_LOOKAHEAD) {
            break;
        }
        let change = patch.change;
        if !is_public(change) {
            text += &format!("# {} changed, and may hold secrets\n", changes::name(change));
            continue;
        }
        patch.write(|_, line| {
            text += &String::from_utf8_lossy(line);
            text.push('\n');
        })?;
    }
    Ok(text)
}

pub(super) fn read_file(workspace: &Workspace, point: &str, path: &RelPath) -> Result<String> {
    require_public(workspace, point, path)?;
    match workspace.content(point, path)? {
        Content::File { id, .. } => {
            let mut bytes = Vec::new();
            workspace
                .write_content(id, &mut bytes)?
                .map_err(|cause| Failure::io("read the file", cause, "Try again."))?;
            if bytes.contains(&0) {
                return Ok(format!("[binary, {} bytes]", bytes.len()));
            }
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        }
        Content::Link(target) => Ok(format!("[a link to {}]", String::from_utf8_lossy(&target))),
        Content::Folder(entries) => {
            let mut listing = String::new();
            for (path, content) in &entries {
                let suffix = if matches!(content, Content::Folder(_)) { "/" } else { "" };
                listing += &format!("{path}{suffix}\n");
            }
            Ok(listing)
        }
        _ => Ok("[not captured]".to_owned()),
    }
}

pub(super) fn blame(workspace: &Workspace, path: &RelPath) -> Result<String> {
    require_public(workspace, "now", path)?;
    let mut text = String::new();
    for (line, number) in workspace.blame(path)?.iter().zip(1..) {
        text += &format!("{number} ({}) {}\n", line.by, String::from_utf8_lossy(&line.text));
    }
    Ok(text)
}
