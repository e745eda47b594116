use std::path::PathBuf;

use super::change::ChangeArgs;
use crate::{
    context::Context,
    failure::Result,
    go_back::{Action, Request},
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
        self.change.go_back(context, Request::new(Action::Restore { point: self.point, paths }))
    }
}
