use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::{cli::Cli, context::Context, failure::Result};

/// Print the script that completes backturn's commands in a shell
///
/// In bash: `source <(backturn completions bash)`.
#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self, context: &Context<'_>) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "backturn", &mut script);
        context.ui.out().block("", &String::from_utf8_lossy(&script));
        context.ui.json(&json!({"script": String::from_utf8_lossy(&script)}));
        Ok(())
    }
}
