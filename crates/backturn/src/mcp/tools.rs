//! The tools. Every answer is a page of bounded size, and none holds an ignored file's content.

use std::fmt::Write;

use backturn_core::{Content, EntryKind, LogQuery, RelPath, Workspace};
use rmcp::model::{Tool, ToolAnnotations};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    context::Opener,
    failure::{Failure, Result},
    render::{self, changes, json},
    request::{self, Pending, Request},
};

const PAGE_BYTES: usize = 24_000;
const TURNS_PER_PAGE: usize = 20;
const LISTED: usize = 50;

pub(super) struct Tools {
    opener: Opener,
    pending: Pending,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    session: Option<String>,
    offset: usize,
    point: Option<String>,
    to: Option<String>,
    path: Option<String>,
    search: Option<String>,
    label: Option<String>,
    token: String,
}

pub(super) fn all() -> Vec<Tool> {
    let text = |about: &str| json!({"type": "string", "description": about});
    let offset = json!({"type": "integer", "minimum": 0, "description": "Where the page starts, as the last page said"});
    let path = text("A path from the project's root");
    let tool = |name: &'static str,
                about: &'static str,
                annotations: ToolAnnotations,
                required: &[&str],
                mut fields: Value| {
        fields["session"] = text("Another session than the current one");
        let schema =
            [("type", json!("object")), ("properties", fields), ("required", json!(required))]
                .map(|(name, value)| (name.to_owned(), value));
        Tool::new(name, about, serde_json::Map::from_iter(schema))
            .with_annotations(annotations.open_world(false))
    };
    let (reads, adds) = (
        || ToolAnnotations::new().read_only(true),
        || ToolAnnotations::new().read_only(false).destructive(false),
    );
    vec![
        tool(
            "list_turns",
            "List the session's turns, newest first, with their prompts, labels and changed files",
            reads(),
            &[],
            json!({"path": path, "search": text("Text in the prompt"), "offset": offset}),
        ),
        tool(
            "diff",
            "Show what a turn changed (by default the last), or with `to` what differs between two points",
            reads(),
            &[],
            json!({"point": text("A turn, a step or a point"), "to": text("A second point"), "path": path, "offset": offset}),
        ),
        tool(
            "read_file",
            "Read a file, or list a folder, as it was at a point",
            reads(),
            &["point", "path"],
            json!({"point": text("A point"), "path": path, "offset": offset}),
        ),
        tool(
            "blame",
            "Say which turn, or the user, wrote each line of a file",
            reads(),
            &["path"],
            json!({"path": path, "offset": offset}),
        ),
        tool(
            "save_checkpoint",
            "Take a checkpoint now, such as before a refactoring or after the tests pass",
            adds(),
            &[],
            json!({"label": text("A name to come back to it by")}),
        ),
        tool(
            "label",
            "Give an earlier point a label",
            adds(),
            &["point", "label"],
            json!({"point": text("A point"), "label": text("The label")}),
        ),
        tool(
            "plan_go_back",
            "Plan to take changes back; nothing changes yet. undo and revert take back only the agent's changes; restore returns to a point exactly, taking the user's edits too; redo takes back the last of those",
            reads(),
            &["action"],
            json!({
                "action": {"type": "string", "enum": ["undo", "revert", "restore", "redo"]},
                "point": text("For revert, a turn or a step; for restore, any point"),
                "count": {"type": "integer", "minimum": 1, "description": "For undo, how many turns"},
                "paths": {"type": "array", "items": {"type": "string"}, "description": "For revert and restore, only these"},
                "on_conflict": {"type": "string", "enum": ["keep", "revert", "markers"]},
            }),
        ),
        tool(
            "go_back",
            "Carry out a plan of plan_go_back. This changes and deletes files; redo takes it back",
            ToolAnnotations::new().read_only(false).destructive(true),
            &["token"],
            json!({"token": text("The plan's token")}),
        ),
    ]
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T> {
    T::deserialize(arguments).map_err(|cause| {
        Failure::usage(format!("the arguments do not fit: {cause}"), "See the tool's schema.")
    })
}

fn required<'a>(value: &'a Option<String>, name: &str) -> Result<&'a str> {
    value
        .as_deref()
        .ok_or_else(|| Failure::usage(format!("`{name}` is missing"), "See the tool's schema."))
}

/// The part of `text` that starts at `offset`, ending with a whole line where it can.
fn page(text: &str, offset: usize) -> String {
    let start = text.floor_char_boundary(offset);
    let mut end = text.floor_char_boundary(start.saturating_add(PAGE_BYTES));
    if end == text.len() {
        return text[start..].to_owned();
    }
    end = text[start..end].rfind('\n').map_or(end, |newline| start + newline + 1);
    format!(
        "{}\n[{} more bytes; call again with offset {end}]",
        &text[start..end],
        text.len() - end
    )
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

impl Tools {
    pub(super) fn new(opener: Opener) -> Self {
        Self { opener, pending: Pending::default() }
    }

    /// The server outlives a `/clear`, after which the session in its environment is a stale one.
    fn open(&self, session: Option<&str>, caller: Option<String>) -> Result<Workspace> {
        let workspace = caller.into_iter().fold(self.opener.open(session)?, Workspace::called_from);
        let (usual, sessions) = (workspace.session().ok(), workspace.sessions()?);
        let is_stale = session.is_none()
            && sessions.iter().any(|own| Some(&own.id) == usual.as_ref() && !own.live);
        Ok(match sessions.last().filter(|_| is_stale) {
            Some(newest) => workspace.with_session(&newest.id)?,
            None => workspace,
        })
    }

    /// The tool's answer, and then what the user should be told, such as that a crashed undo was
    /// rolled back. Those notices stay in the store, since a model is not the user.
    pub(super) fn call(
        &self,
        name: &str,
        raw: Value,
        caller: Option<String>,
    ) -> Result<Vec<String>> {
        let arguments: Arguments = parse(&raw)?;
        let workspace = &self.open(arguments.session.as_deref(), caller)?;
        let answer = self.answer(workspace, name, &raw, &arguments);
        let notices = [workspace.unseen_notices(), workspace.take_own_notices()].concat();
        let notices = notices.into_iter().map(|notice| format!("Tell the user: {notice}"));
        match answer {
            Ok(answer) => Ok([answer].into_iter().chain(notices).collect()),
            Err(failure) => Err(failure.with_details(notices)),
        }
    }

    fn answer(
        &self,
        workspace: &Workspace,
        name: &str,
        raw: &Value,
        arguments: &Arguments,
    ) -> Result<String> {
        let path = arguments
            .path
            .as_deref()
            .map(|path| request::from_root(workspace, path))
            .transpose()?;
        let file = || required(&arguments.path, "path").map(|_| path.clone().unwrap_or_default());
        let text = match name {
            "list_turns" => return list_turns(workspace, arguments, path),
            "diff" => diff(workspace, arguments, path.as_slice())?,
            "read_file" => read_file(workspace, required(&arguments.point, "point")?, &file()?)?,
            "blame" => {
                require_public(workspace, "now", &file()?)?;
                let lines = workspace.blame(&file()?)?.into_iter().enumerate();
                lines.map(|(index, line)| format!("{} ({}) {}\n", index + 1, line.by, String::from_utf8_lossy(&line.text))).collect()
            }
            "save_checkpoint" => json!({"id": workspace.save(arguments.label.as_deref())?.id}).to_string(),
            "label" => json!({"id": workspace.label(required(&arguments.point, "point")?, required(&arguments.label, "label")?)?}).to_string(),
            "plan_go_back" => {
                let plan = parse::<Request>(raw)?.plan(workspace)?;
                if let Some(refusal) = plan.refusal() {
                    return Err(refusal.into());
                }
                return Ok(bounded(json::join(json!({"token": self.pending.offer(&plan)?}), json::outcome(&plan, None))));
            }
            "go_back" => {
                let (plan, applied) = self.pending.apply(workspace, &arguments.token)?;
                return Ok(bounded(json::outcome(&plan, applied.as_ref())));
            }
            _ => return Err(Failure::usage(format!("there is no tool {name}"), "List the tools.")),
        };
        Ok(page(&text, arguments.offset))
    }
}

/// An object whose long lists are cut, each with a count of the rest.
fn bounded(mut object: Value) -> String {
    let lists = object
        .as_object_mut()
        .into_iter()
        .flat_map(|fields| fields.values_mut())
        .filter_map(Value::as_array_mut);
    for list in lists.filter(|list| list.len() > LISTED) {
        let rest = list.drain(LISTED..).count();
        list.push(json!({"more": rest}));
    }
    object.to_string()
}

fn list_turns(
    workspace: &Workspace,
    arguments: &Arguments,
    path: Option<RelPath>,
) -> Result<String> {
    let mut query = LogQuery::default();
    (query.paths, query.text) = (path.into_iter().collect(), arguments.search.clone());
    query.limit = Some(arguments.offset.saturating_add(TURNS_PER_PAGE + 1));
    let mut entries = workspace.log(&query)?;
    entries.retain(|entry| {
        matches!(entry.kind, EntryKind::Turn | EntryKind::Save) || !entry.labels.is_empty()
    });
    let (mut turns, mut size) = (Vec::new(), 0);
    for entry in entries.iter().rev().skip(arguments.offset).take(TURNS_PER_PAGE) {
        let files: Vec<_> = entry
            .diff
            .files
            .iter()
            .take(LISTED / 5)
            .map(|change| {
                format!(
                    "{} {} ({})",
                    changes::letter(change),
                    changes::name(change),
                    change.by.as_str()
                )
            })
            .collect();
        let labels = json::list(&entry.labels[..entry.labels.len().min(LISTED)], |label| {
            render::headline(label, 200).into()
        });
        let lost =
            json::list(&entry.diff.lost[..entry.diff.lost.len().min(LISTED / 5)], json::lost);
        let turn = json!({"lost": lost, "partly_taken_back": entry.partly_taken_back, "turn": entry.turn, "id": entry.id.map(|id| format!("{id:.10}")), "prompt": render::headline(&entry.text, 200), "labels": labels, "taken_back": entry.taken_back, "changed": changes::summary_of(&entry.diff), "files": files});
        size += turn.to_string().len();
        if size > PAGE_BYTES && !turns.is_empty() {
            break;
        }
        turns.push(turn);
    }
    let next =
        Some(arguments.offset.saturating_add(turns.len())).filter(|&next| next < entries.len());
    Ok(json!({"session": workspace.session().ok(), "turns": turns, "next_offset": next})
        .to_string())
}

fn diff(workspace: &Workspace, arguments: &Arguments, paths: &[RelPath]) -> Result<String> {
    let shown = match (arguments.point.as_deref(), arguments.to.as_deref()) {
        (from, Some(to)) => workspace.diff_between(from.unwrap_or("0"), to, paths)?,
        (point, None) => workspace.diff(point, paths)?,
    };
    let names: Vec<RelPath> = shown
        .diff
        .files
        .iter()
        .flat_map(|change| [&change.path].into_iter().chain(&change.old_path).cloned())
        .collect();
    let private = workspace.private_among("now", &names)?;
    let lost = changes::losses(&shown.diff.lost);
    let removed = changes::regenerable(&shown.diff.regenerable);
    let remarks = [lost, Some(shown.title.clone()), removed].into_iter().flatten();
    let mut text: String = remarks.map(|remark| format!("# {remark}\n")).collect();
    for patch in workspace.patches(&shown.diff.files, false)? {
        let change = patch.change;
        if text.len() > arguments.offset.saturating_add(100 * PAGE_BYTES) {
            break;
        } else if change.ignored
            || [&change.path].into_iter().chain(&change.old_path).any(|path| private.contains(path))
        {
            let _ = writeln!(text, "# {} changed, and may hold secrets", changes::name(change)); // A string cannot fail.
        } else {
            patch.write(|_, line| text.extend([&*String::from_utf8_lossy(line), "\n"]))?;
        }
    }
    Ok(text)
}

fn read_file(workspace: &Workspace, point: &str, path: &RelPath) -> Result<String> {
    require_public(workspace, point, path)?;
    Ok(match workspace.content(point, path)? {
        Content::File { id, .. } => {
            let mut bytes = Vec::new();
            workspace
                .write_content(id, &mut bytes)?
                .map_err(|cause| Failure::io("read the file", cause, "Try again."))?;
            if bytes.contains(&0) {
                format!("[binary, {} bytes]", bytes.len())
            } else {
                String::from_utf8_lossy(&bytes).into_owned()
            }
        }
        Content::Link(target) => format!("[a link to {}]", String::from_utf8_lossy(&target)),
        Content::Folder(entries) => entries
            .iter()
            .map(|(path, content)| {
                format!("{path}{}\n", if matches!(content, Content::Folder(_)) { "/" } else { "" })
            })
            .collect(),
        _ => "[not captured]".to_owned(),
    })
}
