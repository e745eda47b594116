use std::path::{Path, PathBuf};

use backturn_core::{
    format_size,
    internal::{KnownWorkspace, find_known_workspace, known_workspaces},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    failure::{Failure, Result},
    render::{self, count, json},
    ui::style,
};

/// List every protected folder with its store's size and last use, or drop one's checkpoints
#[derive(clap::Args)]
pub struct Workspaces {
    /// Delete the store of this workspace for good; its folder stays as it is
    #[arg(long, value_name = "DIR")]
    drop: Option<PathBuf>,
    /// Do not ask
    #[arg(short, long, requires = "drop")]
    yes: bool,
    /// Show the plan, and stop
    #[arg(short = 'n', long, requires = "drop")]
    dry_run: bool,
}

impl Workspaces {
    pub fn run(self, context: &Context<'_>) -> Result {
        match &self.drop {
            Some(dir) => self.drop_store(context, dir),
            None => {
                list(context);
                Ok(())
            }
        }
    }

    fn drop_store(&self, context: &Context<'_>, dir: &Path) -> Result {
        let ui = context.ui;
        let workspace = find_known_workspace(&context.env, &context.absolute_path(dir)?)?;
        let fields = |applied: bool| json::join(to_json(&workspace), json!({"applied": applied}));
        let with_plan = |failure: Failure| failure.with_json_fields(fields(false));
        workspace.check_drop().map_err(|cause| with_plan(cause.into()))?;

        let mut out = ui.out();
        let title = format!("Delete every checkpoint of {}, for good.", name(&workspace).display());
        out.put(style::STRONG, title).end();
        out.text(format!(
            "The store {} goes, with {} and {}.",
            workspace.store.display(),
            count(workspace.sessions, "session"),
            format_size(workspace.size)
        ))
        .end();
        if workspace.is_gone && workspace.moved_to.is_none() {
            out.put(
                style::BAD,
                "The folder is gone, so this may destroy the last copy of its files.",
            )
        } else {
            out.text("The folder stays as it is. Its next checkpoint begins a new history.")
        }
        .end();
        drop(out);

        if !self.dry_run {
            if !self.yes {
                ui.require_yes("Go ahead?").map_err(with_plan)?;
            }
            backturn_sys::signal::hold_termination();
            workspace.drop_store(&context.env).map_err(|cause| with_plan(cause.into()))?;
            ui.out().text("Done.").end();
        }
        ui.json(&fields(!self.dry_run));
        Ok(())
    }
}

/// The workspace's folder, or its store where the folder is not known.
fn name(workspace: &KnownWorkspace) -> &Path {
    workspace.root.as_deref().unwrap_or(&workspace.store)
}

fn list(context: &Context<'_>) {
    let workspaces = known_workspaces(&context.env);
    context.ui.json(&json!({"workspaces": json::list(&workspaces, to_json)}));

    let mut out = context.ui.paged();
    if workspaces.is_empty() {
        out.text("No folder has checkpoints yet. `backturn install` sets up your agents.").end();
    }
    for workspace in &workspaces {
        let last_used = workspace.last_used.map(render::time).unwrap_or_default();
        out.put(style::FAINT, format!("{last_used:12}"))
            .text(format!("  {:>9}  ", format_size(workspace.size)))
            .put(style::STRONG, name(workspace).display());
        if let Some(place) = &workspace.moved_to {
            out.put(style::NOTE, format!("  (moved to {})", place.display()));
        } else if workspace.is_gone {
            out.put(style::NOTE, "  (the folder is gone)");
        }
        if let Some(problem) = &workspace.problem {
            out.put(style::BAD, format!("  {problem}"));
        }
        out.end();
    }
    if workspaces.iter().any(|workspace| workspace.is_gone && workspace.moved_to.is_none()) {
        let hint = "`backturn recover DIR` brings a folder back, and \
                    `backturn workspaces --drop DIR` deletes its checkpoints.";
        out.put(style::FAINT, hint).end();
    }
}

fn to_json(workspace: &KnownWorkspace) -> Value {
    json!({
        "workspace": workspace.root.as_ref().map(|root| root.to_string_lossy()),
        "store": workspace.store.to_string_lossy(),
        "gone": workspace.is_gone,
        "moved_to": workspace.moved_to.as_ref().map(|place| place.to_string_lossy()),
        "size": workspace.size,
        "sessions": workspace.sessions,
        "last_used": workspace.last_used.map(json::time),
        "failure": workspace.problem.as_ref().map(ToString::to_string),
    })
}
