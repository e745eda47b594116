use std::ffi::OsString;

use crate::{child, context::Context, failure::Result, wrap};

/// Lead the session of a program under `start`; backturn starts this by itself
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Monitor {
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

impl Monitor {
    pub fn run(self, context: &Context<'_>) -> Result {
        context.exit_with(wrap::monitor(&mut child::command(&self.command, context.dir()))?);
        Ok(())
    }
}
