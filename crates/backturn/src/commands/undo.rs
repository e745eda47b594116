use super::{
    change::{ChangeArgs, ConflictArgs, GitArgs},
    hunk_options::HunkArgs,
};
use crate::{
    context::Context,
    failure::Result,
    go_back::{Action, Request},
};

/// Take back the agent's changes in the latest turns, and keep everyone else's
///
/// Turns that changed nothing are passed over. Run again, it goes further back.
#[derive(clap::Args)]
pub struct Undo {
    /// How many turns
    #[arg(default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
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

impl Undo {
    pub fn run(self, context: &Context<'_>) -> Result {
        let request = Request {
            action: Action::Undo { count: self.count as usize },
            on_conflict: self.conflicts.on_conflict,
            include_unclear: self.unclear,
            git: self.git.choice(),
        };
        self.change.go_back_by_hunks(context, request, &self.hunks)
    }
}
