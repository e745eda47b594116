//! The calls behind the views that need no timeline: compare, blame, deleted files and forks.

use std::path::PathBuf;

use backturn_core::{
    Content, Diff, ErrorKind, FileChange, RelPath, Workspace,
    internal::{FanOutExt, RecoverExt, ReviewExt, WorkspaceExt, content_ids, short_session_id},
};
use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::{Value, json};

use super::files;
use crate::{
    failure::{Failure, Result},
    fan_out,
    render::{self, changes, json},
};

/// A path as [`json::path`] gave it to the page, from the workspace's root.
#[derive(Deserialize)]
pub(super) struct JsonPath {
    path: String,
    path_bytes: Option<Vec<u8>>,
}

impl JsonPath {
    pub(super) fn locate(&self, workspace: &Workspace) -> Result<RelPath> {
        let bytes = self.path_bytes.as_deref().unwrap_or(self.path.as_bytes());
        Ok(workspace.locate_recorded(workspace.root().join(bytes.to_path_lossy()))?)
    }
}

/// A change, with the ids by which the page asks for its lines.
pub(super) fn change(change: &FileChange) -> Value {
    let (old, new) = content_ids(change);
    json::join(json::change(change), json!({"old": old, "new": new}))
}

/// All that a diff holds but its lines.
pub(super) fn diff(diff: &Diff) -> Value {
    let uncompared = diff.uncompared.iter();
    let uncompared =
        uncompared.map(|left| format!("not compared: {}, {}", left.path, left.reason.describe()));
    let remarks = [
        changes::saved(&diff.saved),
        changes::regenerable(&diff.regenerable),
        changes::changed_data(diff),
    ];
    json!({
        "size": changes::summary_of(diff),
        "lost": json::list(&diff.lost, json::lost),
        "git": diff.git,
        "remarks": remarks.into_iter().flatten().chain(uncompared).collect::<Vec<_>>(),
        "files": json::list(&diff.files, change),
    })
}

pub(super) fn difference(workspace: &Workspace, from: &str, to: &str) -> Result<Value> {
    let mut shown = workspace.diff_between(from, to, &[])?;
    workspace.count_lines(&mut shown.diff.files)?;
    Ok(json!({"title": shown.title, "diff": diff(&shown.diff)}))
}

/// The content of a file as it is now, and who wrote each run of its lines.
pub(super) fn authors(workspace: &Workspace, path: &JsonPath) -> Result<Value> {
    let path = path.locate(workspace)?;
    let blame = workspace.blame_by_runs(&path)?;
    let id = match workspace.content("now", &path)? {
        Content::File { id, .. } => id,
        _ => {
            return Err(Failure::of_kind(
                ErrorKind::BadInput,
                format!("{path} is no file"),
                Some("Name a text file."),
            ));
        }
    };
    if files::read(workspace, id)?[..] != blame.content[..] {
        return Err(Failure::refused(
            format!("{path} changed while it was read"),
            "Reload the page.",
        ));
    }
    let mut runs = Vec::new();
    for run in &blame.runs {
        let mut fields = json::author(&run.by);
        fields["short_session"] = fields["session"].as_str().map(short_session_id).into();
        fields["prompt"] = run.prompt.as_deref().map(|text| render::headline(text, 120)).into();
        fields["count"] = run.lines.into();
        runs.push(fields);
    }
    Ok(json!({"id": id, "runs": runs}))
}

pub(super) fn deleted(workspace: &Workspace) -> Result<Value> {
    let mut deletions = Workspace::deletions_around(workspace.environment(), workspace.root())?;
    deletions.retain(|deletion| deletion.workspace == workspace.root());
    Ok(json!({"deleted": json::list(&deletions, json::deletion)}))
}

/// The folder of the fork that the page calls `name`. The page can name no other folder.
pub(super) fn fork_folder(workspace: &Workspace, name: &str) -> Result<PathBuf> {
    let fork = workspace.forks()?.into_iter().find(|fork| fork.dir.to_string_lossy() == name);
    fork.map(|fork| fork.dir).ok_or_else(|| {
        Failure::of_kind(
            ErrorKind::NotFound,
            format!("there is no fork at {name}"),
            Some("Reload the page."),
        )
    })
}

pub(super) fn forks(workspace: &Workspace) -> Result<Value> {
    let mut forks = Vec::new();
    for fork in workspace.forks()? {
        let attempt =
            workspace.attempt_in(&Workspace::open(workspace.environment(), &fork.dir)?)?;
        forks.push(json!({
            "folder": fork.dir.to_string_lossy(),
            "name": fan_out::short_name(&fork.dir),
            "origin": fork.origin,
            "reply": attempt.reply,
            "duration": attempt.milliseconds.map(fan_out::duration),
            "diff": diff(&attempt.diff),
        }));
    }
    Ok(json!({"forks": forks}))
}
