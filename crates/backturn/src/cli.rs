//! The parser of the command line, and the options that every command takes.

use std::path::PathBuf;

use clap::{Args, ColorChoice, CommandFactory, FromArgMatches, Parser};

use crate::{
    commands::{Command, DeferredCommand},
    help,
};

pub const MAX_HELP_WIDTH: usize = 100;

const POINTS: &str = "\
A POINT is 7 (after turn 7), before:7 (when its prompt was sent), 7.2 (after its step 2), \
SESSION/7, a label, the start of an id, or now.

Exit status: 0 done, 1 error, 2 usage, 3 refused or in conflict with nothing changed.";

/// Undo for AI coding agents: checkpoint every turn, see what it changed, take it back
#[derive(Parser)]
#[command(name = "backturn", version, after_help = POINTS, max_term_width = MAX_HELP_WIDTH)]
pub struct Cli {
    #[command(flatten)]
    pub globals: Globals,
    #[command(subcommand)]
    pub command: Command,
}

// The same as `Cli`, but only the command that is named gets its arguments built.
#[derive(Parser)]
struct QuickCli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: DeferredCommand,
}

impl Cli {
    /// Parses this process's arguments. Building every command takes a tenth of a checkpoint's time,
    /// so that is only done for help and for errors.
    pub fn from_arguments() -> Result<Self, clap::Error> {
        if let Ok(QuickCli { globals, command }) = QuickCli::try_parse() {
            return Ok(Self { globals, command: command.into() });
        }
        let matches = help::with_grouped_commands(Self::command()).try_get_matches()?;
        Self::from_arg_matches(&matches)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// Act as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub dir: Option<PathBuf>,
    /// The session to use [default: the one that this shell belongs to, else the newest]
    #[arg(long, value_name = "ID", global = true, allow_hyphen_values = true)]
    pub session: Option<String>,
    /// Print one JSON object, for errors too
    #[arg(long, global = true)]
    pub json: bool,
    /// When to use colour
    #[arg(long, value_name = "WHEN", global = true, default_value = "auto")]
    pub color: ColorChoice,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_reference_is_current() {
        Cli::command().debug_assert();
        let options = clap_markdown::MarkdownOptions::new()
            .title("Commands".to_owned())
            .show_footer(false)
            .show_table_of_contents(false);
        let generated =
            clap_markdown::help_markdown_custom::<Cli>(&options).trim_end().to_owned() + "\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &generated).unwrap();
        }
        let current = std::fs::read_to_string(path).unwrap();
        assert!(
            current == generated,
            "run `UPDATE_DOCS=1 cargo test --bin backturn` to update {path}"
        );
    }
}
