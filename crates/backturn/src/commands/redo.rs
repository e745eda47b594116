use super::change::{ChangeArgs, ConflictArgs};
use crate::{
    context::Context,
    failure::Result,
    go_back::{Action, Request},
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
        let mut request = Request::new(Action::Redo);
        request.on_conflict = self.conflicts.on_conflict;
        self.change.go_back(context, request)
    }
}
