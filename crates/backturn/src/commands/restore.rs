use std::path::PathBuf;

use super::change::{ChangeArgs, ConflictArgs, GitArgs};
use crate::{
    context::Context,
    failure::Result,
    go_back::{Action, Request},
};

/// Bring back exactly the state of a checkpoint, whoever changed things since
///
/// The present is stored first, and `redo` returns to it. To keep your own edits, use `undo`.
/// With --git, your own later commits stay, and a branch that an agent moved too is a conflict.
#[derive(clap::Args)]
pub struct Restore {
    /// The checkpoint
    point: String,
    /// Only these files and folders
    #[arg(value_name = "PATH", conflicts_with = "git")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    git: GitArgs,
    #[command(flatten)]
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Restore {
    pub fn run(self, context: &Context<'_>) -> Result {
        let paths = context.locate(&self.paths)?;
        let mut request = Request::new(Action::Restore { point: self.point, paths });
        request.git = self.git.choice();
        request.on_conflict = self.conflicts.on_conflict;
        self.change.go_back(context, request)
    }
}
