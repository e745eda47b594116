use std::path::PathBuf;

use crate::{
    change::{ChangeArgs, ConflictArgs, Words},
    context::Context,
    failure::Result,
};

/// Merge a fork's changes into this workspace
///
/// At a conflict, `keep` chooses this workspace's lines and `revert` the fork's.
#[derive(clap::Args)]
pub struct Adopt {
    /// The fork's folder
    #[arg(value_name = "DIR")]
    fork: PathBuf,
    #[command(flatten)]
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Adopt {
    pub fn run(self, context: &Context<'_>) -> Result {
        let fork = context.other_workspace(&self.fork)?;
        let words = Words {
            nothing: "Nothing to adopt: the fork has no changes that are not here.",
            way_back: Some("undo"),
        };
        self.change.carry_out(context, words, |workspace| {
            workspace.plan_adopt(&fork, self.conflicts.options(false))
        })
    }
}
