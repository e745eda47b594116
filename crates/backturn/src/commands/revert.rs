use std::path::PathBuf;

use super::{
    change::{ChangeArgs, ConflictArgs, GitArgs},
    hunk_options::HunkArgs,
};
use crate::{
    context::Context,
    failure::Result,
    go_back::{Action, Request},
};

/// Take back the agent's changes in a turn, a step or a range of turns, and keep all later work
#[derive(clap::Args)]
pub struct Revert {
    /// The turn (7), the step (7.2) or the turns (3..5); with --edits, a point
    turn: String,
    /// Only these files and folders
    #[arg(value_name = "PATH", conflicts_with = "git")]
    paths: Vec<PathBuf>,
    /// Take back your own edits that led up to that point instead, by the id that `log` shows
    #[arg(long, conflicts_with = "unclear")]
    edits: bool,
    /// Also take back changes that may have been the agent's
    #[arg(long)]
    unclear: bool,
    #[command(flatten)]
    hunks: HunkArgs,
    #[command(flatten)]
    git: GitArgs,
    #[command(flatten)]
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Revert {
    pub fn run(self, context: &Context<'_>) -> Result {
        let paths = context.locate(&self.paths)?;
        let action = if self.edits {
            Action::RevertEdits { point: self.turn, paths }
        } else {
            Action::Revert { turn: self.turn, paths }
        };
        let request = Request {
            action,
            on_conflict: self.conflicts.on_conflict,
            include_unclear: self.unclear,
            git: self.git.choice(),
        };
        self.change.go_back_by_hunks(context, request, &self.hunks)
    }
}
