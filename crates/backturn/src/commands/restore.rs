use std::path::PathBuf;

use crate::{
    change::{ChangeArgs, Words},
    context::Context,
    failure::Result,
};

/// Bring back exactly the state of a checkpoint, whoever changed things since
///
/// The present is stored first, and `redo` returns to it. To keep your own edits, use `undo`.
#[derive(clap::Args)]
pub struct Restore {
    /// The checkpoint
    point: String,
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Restore {
    pub fn run(self, context: &Context<'_>) -> Result {
        let paths = context.locate(&self.paths)?;
        let words = Words {
            nothing: "Nothing to restore: the stored files are as they were then.",
            way_back: Some("redo"),
        };
        self.change
            .carry_out(context, words, |workspace| workspace.plan_restore(&self.point, &paths))
    }
}
