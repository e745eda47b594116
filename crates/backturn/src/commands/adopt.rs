use std::path::{Path, PathBuf};

use backturn_core::{Workspace, internal::FanOutExt};

use super::change::{ChangeArgs, ConflictArgs};
use crate::{
    context::Context,
    failure::Result,
    fan_out,
    go_back::{Action, Request},
    render,
};

/// Merge the changes of a fork, or of a git worktree, into this workspace
///
/// At a conflict, `keep` chooses this workspace's lines and `revert` the fork's.
#[derive(clap::Args)]
pub struct Adopt {
    /// The fork's number or folder
    #[arg(value_name = "N|DIR")]
    fork: PathBuf,
    /// Afterwards delete the forks of that checkpoint, unless one has work that no checkpoint holds
    #[arg(long, conflicts_with = "dry_run")]
    remove_forks: bool,
    #[command(flatten)]
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Adopt {
    pub fn run(self, context: &Context<'_>) -> Result {
        let fork = fan_out::folder_of(context, &self.fork)?;
        let mut request = Request::new(Action::Adopt { fork: fork.clone() });
        request.on_conflict = self.conflicts.on_conflict;
        self.change.go_back(context, request)?;
        if self.change.dry_run { Ok(()) } else { self.offer_to_remove_forks(context, &fork) }
    }

    /// Offers to remove the forks that were made from the same checkpoint as `adopted`.
    fn offer_to_remove_forks(&self, context: &Context<'_>, adopted: &Path) -> Result {
        let ui = context.ui;
        let adopted = Workspace::root_of(&context.env, adopted)?;
        let mut forks = context.workspace()?.forks()?;
        let origin = forks.iter().find(|fork| fork.dir == adopted).map(|fork| fork.origin);
        forks.retain(|fork| Some(fork.origin) == origin);
        if forks.is_empty() {
            return Ok(());
        }
        let names: Vec<String> = forks.iter().map(|fork| fan_out::short_name(&fork.dir)).collect();
        let which = format!("{} ({})", render::count(forks.len(), "fork"), names.join(", "));
        if !self.remove_forks && (self.change.yes || !ui.can_ask()) {
            if fan_out::number_of(&adopted).is_some() {
                ui.out().text(format!("Add --remove-forks to delete the {which}.")).end();
            }
            return Ok(());
        }
        if !self.remove_forks && !ui.confirm(&format!("Delete the {which}?")) {
            return Ok(());
        }
        for fork in &forks {
            match Workspace::open(&context.env, &fork.dir).and_then(|fork| fork.remove_fork()) {
                Ok(()) => ui.out().text(format!("Deleted {}", fork.dir.display())).end(),
                Err(cause) => ui.warn(cause),
            }
        }
        if forks.iter().any(|fork| !fork.dir.exists()) {
            ui.out().text("`backturn recover DIR` brings a deleted fork back.").end();
        }
        Ok(())
    }
}
