use std::path::PathBuf;

use super::change::{ChangeArgs, ConflictArgs};
use crate::{
    context::Context,
    failure::Result,
    go_back::{Action, Request},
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
        let mut request = Request::new(Action::Adopt { fork: context.path(&self.fork) });
        request.on_conflict = self.conflicts.on_conflict;
        self.change.go_back(context, request)
    }
}
