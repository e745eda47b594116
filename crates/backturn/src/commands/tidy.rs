use backturn_core::internal::WorkspaceExt;
use std::time::Duration;

use serde_json::json;

use crate::{context::Context, failure::Result};

/// Background upkeep waits this long, so that it does not slow the agent's first steps.
const HEAD_START: Duration = Duration::from_secs(5);

/// Do the store's slow upkeep now; backturn starts this by itself
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Tidy {
    /// Leave the terminal, wait a little, and yield to other work
    #[arg(long)]
    background: bool,
}

impl Tidy {
    pub fn run(self, context: &Context<'_>) -> Result {
        if self.background {
            backturn_sys::background::detach();
            backturn_sys::background::lower_priority();
        }
        // The context's own workspace would start this command again after a failure.
        let workspace = context.open(None)?;
        workspace.tidy(if self.background { HEAD_START } else { Duration::ZERO })?;
        if self.background {
            // No one reads this process's output.
            for notice in workspace.take_own_notices() {
                workspace.keep_notice(notice);
            }
        } else {
            context.print_notices(&workspace);
        }
        context.ui.json(&json!({}));
        Ok(())
    }
}
