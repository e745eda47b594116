//! One file per command: its arguments, whose comments are its help, and what it does.

use crate::{context::Context, failure::Result};

/// Defines the enum of the commands, each a struct with a `run` method in a module of its name.
macro_rules! commands {
    ($($module:ident :: $name:ident),* $(,)?) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($name($module::$name),)*
        }

        /// Like `Command`, but quick to parse: clap builds only the named command, and no help.
        #[derive(clap::Subcommand)]
        #[command(defer = true)]
        pub enum DeferredCommand {
            $($name($module::$name),)*
        }

        impl From<DeferredCommand> for Command {
            fn from(command: DeferredCommand) -> Self {
                match command {
                    $(DeferredCommand::$name(command) => Self::$name(command),)*
                }
            }
        }

        impl Command {
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($module),)*
                }
            }

            pub fn run(self, context: &Context<'_>) -> Result {
                match self {
                    $(Self::$name(command) => command.run(context),)*
                }
            }
        }
    };
}

mod adopt;
mod bisect;
mod blame;
mod change;
mod check;
mod compare;
mod completions;
mod config;
mod conversation;
mod daemon;
mod demo;
mod diff;
mod doctor;
mod export;
mod forget;
mod fork;
mod hook;
mod hunk_options;
mod install;
mod label;
mod log;
mod man;
mod mcp;
mod monitor;
mod prune;
mod recover;
mod redo;
mod restore;
mod revert;
mod rewind;
mod run;
mod save;
mod sessions;
mod show;
mod start;
mod status;
mod tidy;
mod turn;
mod undo;
mod uninstall;
mod watch;
mod web;
mod workspaces;

// In the order of the groups in `help.rs`, and then the hidden commands.
commands! {
    undo::Undo, redo::Redo, rewind::Rewind, revert::Revert, restore::Restore, recover::Recover,
    log::Log, diff::Diff, show::Show, status::Status, sessions::Sessions,
    workspaces::Workspaces, conversation::Conversation, web::Web,
    install::Install, doctor::Doctor, start::Start, uninstall::Uninstall,
    save::Save, run::Run, label::Label, watch::Watch,
    bisect::Bisect, blame::Blame,
    fork::Fork, compare::Compare, adopt::Adopt, export::Export,
    config::Config, prune::Prune, check::Check, forget::Forget, daemon::Daemon,
    completions::Completions, man::Man, demo::Demo,
    turn::Turn, hook::Hook, mcp::Mcp,
    tidy::Tidy, monitor::Monitor,
}
