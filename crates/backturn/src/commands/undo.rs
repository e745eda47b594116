use crate::{
    change::{ChangeArgs, ConflictArgs, Words},
    context::Context,
    failure::Result,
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
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Undo {
    pub fn run(self, context: &Context<'_>) -> Result {
        let options = self.conflicts.options(self.unclear);
        let words = Words { nothing: "Nothing to undo in this session.", way_back: Some("redo") };
        self.change.carry_out(context, words, |workspace| {
            workspace.plan_undo(self.count as usize, options)
        })
    }
}
