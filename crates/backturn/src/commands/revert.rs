use std::path::PathBuf;

use crate::{
    change::{ChangeArgs, ConflictArgs, Words},
    context::Context,
    failure::Result,
};

/// Take back the agent's changes in one turn or step, and keep all later work
#[derive(clap::Args)]
pub struct Revert {
    /// The turn (7) or the step (7.2)
    turn: String,
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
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
        let words =
            Words { nothing: "Nothing to revert.", way_back: "`backturn redo` takes this back." };
        self.change.carry_out(context, words, |workspace| {
            workspace.plan_revert(&self.turn, &paths, options)
        })
    }
}
