use crate::{context::Context, failure::Result};

/// Record an agent's event from stdin; `install` makes the agent run this
///
/// It always exits with 0, and prints nothing but a reply in the agent's format. With
/// BACKTURN_HOOKS=off it records nothing.
#[derive(clap::Args)]
pub struct Hook {
    /// The agent, by the name that `install` takes
    agent: String,
    /// The agent's process; when that is gone, its turn is over
    #[arg(long)]
    pid: Option<String>,
}

impl Hook {
    /// `main` answers hooks before it parses anything, so this only gives the help.
    pub fn run(self, _: &Context<'_>) -> Result {
        Ok(())
    }
}
