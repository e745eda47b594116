//! One file per command: its arguments, whose comments are its help, and what it does.

use crate::{context::Context, failure::Result};

macro_rules! commands {
    ($($module:ident :: $name:ident),* $(,)?) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($name($module::$name),)*
        }

        /// The same, but only the command that is named gets its arguments built, and none its help.
        #[derive(clap::Subcommand)]
        #[command(defer = true)]
        pub enum Deferred {
            $($name($module::$name),)*
        }

        impl From<Deferred> for Command {
            fn from(command: Deferred) -> Self {
                match command {
                    $(Deferred::$name(command) => Self::$name(command),)*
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
mod install;
mod label;
mod log;
mod man;
mod mcp;
mod monitor;
mod prune;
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

// In the order of the help.
commands! {
    run::Run, save::Save, turn::Turn, watch::Watch, label::Label,
    status::Status, sessions::Sessions, log::Log, diff::Diff, show::Show, conversation::Conversation,
    undo::Undo, revert::Revert, restore::Restore, redo::Redo, rewind::Rewind,
    bisect::Bisect, blame::Blame,
    fork::Fork, compare::Compare, adopt::Adopt, export::Export,
    install::Install, uninstall::Uninstall, doctor::Doctor, start::Start, hook::Hook, mcp::Mcp, web::Web,
    prune::Prune, check::Check, forget::Forget, config::Config, daemon::Daemon,
    completions::Completions, man::Man, demo::Demo, tidy::Tidy, monitor::Monitor,
}
