use std::path::{Path, PathBuf};

use backturn_core::{
    Workspace,
    internal::{Deletion, RecoverExt, WorkspaceExt},
};
use backturn_sys::path::RealPath;
use serde_json::json;

use super::change::{ChangeArgs, ConflictArgs, GitArgs};
use crate::{
    child::command_line,
    context::Context,
    failure::{Failure, Result},
    go_back::{Action, Request},
    render::{self, changes, count, json},
    ui::{Out, style},
};

/// List what was deleted, or bring back the last version of a file, a folder or a whole project
///
/// It looks through every session, and works from outside a project whose folder is gone. For a
/// folder that is still there, what was last deleted in it comes back. A file that has taken the
/// place of a deleted one stays as it is.
#[derive(clap::Args)]
pub struct Recover {
    /// What to bring back [default: list what was deleted, newest first]
    path: Option<PathBuf>,
    #[command(flatten)]
    git: GitArgs,
    #[command(flatten)]
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Recover {
    pub fn run(self, context: &Context<'_>) -> Result {
        match &self.path {
            Some(path) => bring_back(context, path, &self),
            None if self.change.yes => Err(Failure::usage(
                "there is no path to recover",
                "Name one, as in `backturn recover PATH --yes`. Without --yes, it lists them.",
            )),
            None => list(context),
        }
    }
}

fn bring_back(context: &Context<'_>, typed: &Path, arguments: &Recover) -> Result {
    let (workspace, path) = context.workspace_to_recover(typed)?;
    let was_in_deleted_folder = std::env::current_dir().is_err();
    let mut request = Request::new(Action::Recover { path });
    request.git = arguments.git.choice();
    request.on_conflict = arguments.conflicts.on_conflict;
    arguments.change.go_back_in(context, workspace, request)?;
    // A shell stays in the deleted folder, even once there is a new one at the same path.
    if was_in_deleted_folder && workspace.is_missing() && workspace.root().is_dir() {
        let command = command_line(&[Path::new("cd"), workspace.root()]);
        context.ui.warn(format!("this shell is still in the deleted folder; run `{command}`"));
    }
    Ok(())
}

fn list(context: &Context<'_>) -> Result {
    let dir = context.absolute_path(Path::new("."))?;
    let deletions = Workspace::deletions_around(&context.env, &dir)?;
    context.ui.json(&json!({"deleted": json::list(&deletions, json::deletion)}));

    let mut out = context.ui.paged();
    if deletions.is_empty() {
        out.text("No checkpoint shows a deletion here. `backturn workspaces` lists every project.")
            .end();
        return Ok(());
    }
    let dir = dir.real_path().unwrap_or(dir);
    for deletion in &deletions {
        describe(&mut out, deletion, &dir);
    }
    if deletions.iter().any(|deletion| deletion.is_recoverable) {
        out.put(style::FAINT, "`backturn recover PATH` brings one back.").end();
    }
    Ok(())
}

/// Prints one line. Its path starts at `dir` if it lies there, so that it can be typed as it is.
fn describe(out: &mut Out<'_>, deletion: &Deletion, dir: &Path) {
    let whole: PathBuf = deletion.workspace.join(&deletion.path).components().collect();
    let relative = whole.strip_prefix(dir).ok().filter(|rest| !rest.as_os_str().is_empty());
    let slash = if deletion.is_folder { "/" } else { "" };
    match deletion.time {
        Some(time) => out.put(style::FAINT, format!("      {}  ", render::time(time))),
        None => out.put(style::FAINT, format!("after {}  ", render::time(deletion.last_seen))),
    };
    out.put(style::STRONG, format!("{}{slash}  ", relative.unwrap_or(&whole).display()));

    let is_git_data =
        deletion.is_folder && deletion.path.as_ref().iter().any(|name| name == ".git");
    match &deletion.lost[..] {
        [lost] if !deletion.is_recoverable => {
            out.put(style::BAD, format!("cannot be brought back ({})", lost.reason.describe()))
        }
        _ if !deletion.is_recoverable => out.put(style::BAD, "cannot be brought back"),
        _ if is_git_data => out.text("can come back with --git"),
        _ if deletion.is_folder && deletion.files > 0 => {
            out.text(format!("{} can come back", count(deletion.files, "file")))
        }
        _ => out.text("can come back"),
    };
    if deletion.is_recoverable
        && let Some(lost) = changes::losses(&deletion.lost)
    {
        out.put(style::BAD, format!("; {lost}"));
    }
    out.put(style::PLACE, format!("  ({})", deletion.by));
    if let Some(command) = &deletion.command {
        out.text(format!("  {}", render::command_in_short(command)));
    } else if let Some(prompt) = deletion.prompt.as_deref().filter(|prompt| !prompt.is_empty()) {
        out.text(format!("  {}", render::headline(prompt, 50)));
    }
    out.end();
}
