use std::path::PathBuf;

use backturn_core::internal::WorkspaceExt;
use serde_json::json;

use crate::{
    context::Context,
    failure::Result,
    render::{self, count},
    ui::style,
};

/// Remove a path, such as a leaked secret, from every checkpoint and object
///
/// This cannot be taken back. The file itself stays, and later checkpoints leave it out.
#[derive(clap::Args)]
pub struct Forget {
    /// A file or a folder
    path: PathBuf,
    /// Let later checkpoints hold the path again
    #[arg(long, conflicts_with = "dry_run")]
    capture_again: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Show the plan, and stop
    #[arg(short = 'n', long)]
    dry_run: bool,
}

impl Forget {
    pub fn run(self, context: &Context<'_>) -> Result {
        let ui = context.ui;
        let workspace = context.workspace()?;
        let path = workspace.locate_anywhere(&self.path)?;
        if self.capture_again {
            let was_forgotten = workspace.capture_again(&path)?;
            let verdict =
                if was_forgotten { "is captured again from now on" } else { "was not forgotten" };
            ui.out().text(format!("{path} {verdict}.")).end();
            ui.json(&json!({"path": path, "was_forgotten": was_forgotten}));
            return Ok(());
        }

        let plan = workspace.plan_forget(&path)?;
        let mut elsewhere = vec![
            "the workspace itself, its git history, and backups of the store".to_owned(),
            "the agents' own transcripts, and messages that quote just a part of a value"
                .to_owned(),
        ];
        for fork in &plan.forks {
            elsewhere.push(format!("the workspace {}, and its store", fork.display()));
        }
        if plan.published {
            let place =
                "objects that git.refs put in the project's git, until `git gc --prune=now`";
            elsewhere.push(place.to_owned());
        }

        let mut out = ui.out();
        let holders = count(plan.checkpoints, "checkpoint");
        out.put(
            style::STRONG,
            format!("Remove {path} from {holders}, for good, and capture it no more."),
        )
        .end();
        if !plan.saved.is_empty() {
            out.put(style::BAD, "Destroy the last copy of what these commands deleted:").end();
            render::saved(&mut out, &plan.saved, render::SHORT_LIST);
        }
        if plan.absent && plan.checkpoints > 0 {
            let gone = if path.is_outside() { "It is gone" } else { "It is not in the workspace" };
            out.put(style::BAD, format!("{gone}, so this may destroy its last copy.")).end();
        }
        if plan.drops_git_states {
            let text = "It is in git too, so the earlier states of git go: --git can then not go back past now.";
            out.put(style::NOTE, text).end();
        }
        if plan.quoted > 0 {
            out.text(format!("Blank it out of {}.", count(plan.quoted, "message"))).end();
        }
        if !plan.copies.is_empty() {
            out.put(
                style::NOTE,
                "The store keeps copies or earlier and later names of it; forget these too:",
            )
            .end();
            render::list(&mut out, &plan.copies, 20, |out, copy| {
                out.text(format!("  {copy}")).end()
            });
        }
        out.text("Copies may remain in:").end();
        for place in &elsewhere {
            out.text(format!("  {place}")).end();
        }
        drop(out);

        let fields = |applied: bool| {
            json!({
                "path": path,
                "checkpoints": plan.checkpoints,
                "saved": render::json::list(&plan.saved, render::json::saved),
                "absent": plan.absent,
                "quoted": plan.quoted,
                "drops_git_states": plan.drops_git_states,
                "copies": plan.copies,
                "elsewhere": elsewhere,
                "applied": applied,
            })
        };
        if !self.dry_run {
            if !self.yes {
                ui.require_yes("Go ahead?")
                    .map_err(|refusal| refusal.with_json_fields(fields(false)))?;
            }
            backturn_sys::signal::hold_termination();
            workspace.forget(&path)?;
            ui.out().text("Done. If it was a secret, change it all the same.").end();
        }
        ui.json(&fields(!self.dry_run));
        Ok(())
    }
}
