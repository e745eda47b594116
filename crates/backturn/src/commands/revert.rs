use std::path::PathBuf;

use backturn_core::Workspace;

use crate::{
    change::{ChangeArgs, ConflictArgs, Words},
    context::Context,
    failure::Result,
};

/// Take back the agent's changes in one turn or step, and keep all later work
#[derive(clap::Args)]
pub struct Revert {
    /// The turn (7) or the step (7.2); with --edits, a point
    turn: String,
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Take back your own edits that led up to that point instead, by the id that `log` shows
    #[arg(long, conflicts_with = "unclear")]
    edits: bool,
    /// Also take back changes that may have been the agent's
    #[arg(long)]
    unclear: bool,
    #[command(flatten)]
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Revert {
    pub fn run(self, context: &Context<'_>) -> Result {
        let (paths, options) = (context.locate(&self.paths)?, self.conflicts.options(self.unclear));
        let words = Words { nothing: "Nothing to revert.", way_back: Some("redo") };
        self.change.carry_out(context, words, |workspace| {
            let plan =
                if self.edits { Workspace::plan_revert_edits } else { Workspace::plan_revert };
            plan(workspace, &self.turn, &paths, options)
        })
    }
}
