use crate::{
    change::{ChangeArgs, ConflictArgs, Words},
    context::Context,
    failure::Result,
};

/// Take back the last undo, revert, restore or rewind, and keep the edits made since
///
/// Run again, it takes back the one before.
#[derive(clap::Args)]
pub struct Redo {
    #[command(flatten)]
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Redo {
    pub fn run(self, context: &Context<'_>) -> Result {
        let words = Words { nothing: "Nothing to redo.", way_back: None };
        self.change.carry_out(context, words, |workspace| {
            workspace.plan_redo(self.conflicts.options(false))
        })
    }
}
