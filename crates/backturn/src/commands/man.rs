use std::path::PathBuf;

use clap::CommandFactory;
use serde_json::json;

use crate::{
    cli::Cli,
    context::Context,
    failure::{Failure, Result},
};

/// Write the man pages, one for each command
#[derive(clap::Args)]
pub struct Man {
    /// Where to put them, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Man {
    pub fn run(self, context: &Context<'_>) -> Result {
        let folder = context.path(&self.folder);
        std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .map_err(|cause| {
                Failure::io(
                    format!("write to {}", folder.display()),
                    cause,
                    "Name a folder that you may write to.",
                )
            })?;
        context.ui.out().text(format!("The man pages are in {}.", self.folder.display())).end();
        context.ui.json(&json!({"dir": folder.to_string_lossy()}));
        Ok(())
    }
}
