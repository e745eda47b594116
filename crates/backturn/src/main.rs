//! The command line of backturn. Each command is one file in `commands`.

mod child;
mod cli;
mod commands;
mod context;
mod debug_log;
mod failure;
mod fan_out;
mod go_back;
mod help;
mod hook;
mod mcp;
mod menu;
mod render;
mod search;
mod setup;
mod syntax;
mod test_command;
mod token;
mod ui;
mod web;
mod wrap;

use std::process::ExitCode;

use crate::{cli::Cli, context::Context, failure::Failure, ui::Ui};

/// musl's own allocator has one lock for all threads, and a scan allocates on every core.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(invocation) = hook::Invocation::from_arguments() {
        invocation.run();
        return ExitCode::SUCCESS;
    }
    let cli = match Cli::from_arguments() {
        Ok(cli) => cli,
        Err(complaint) => return print_help_or_usage_error(&complaint),
    };
    backturn_sys::process::raise_file_limit();
    let ui = Ui::new(cli.globals.json, cli.globals.color);
    if let Err(failure) = debug_log::start() {
        ui.warn(failure.lines().join(". "));
    }
    let name = cli.command.name();
    log::debug!("`{name}` started, with backturn {}", env!("CARGO_PKG_VERSION"));
    let status = run(cli, &ui).unwrap_or_else(|failure| failure.report(&ui));
    log::debug!("`{name}` ended with exit status {status}");
    status.into()
}

/// Runs the command, and returns its exit status.
fn run(cli: Cli, ui: &Ui) -> failure::Result<u8> {
    let mut context = Context::new(cli.globals, ui)?;
    if let Err(cause) = backturn_agents::internal::refresh_program(&context.env) {
        ui.warn(format!("hooks still run an earlier backturn: {cause}"));
    }
    let outcome = cli.command.run(&context);
    context.finish();
    outcome?;
    ui.check_output()?;
    let status = context.exit_status();
    // The system closes and unmaps the store's files at once, which is quicker than one by one.
    std::mem::forget(context);
    Ok(status)
}

/// A usage error may quote any argument, so it is printed through [`Ui`], which escapes it.
fn print_help_or_usage_error(complaint: &clap::Error) -> ExitCode {
    if !complaint.use_stderr() {
        let _ = complaint.print(); // A closed pipe is no failure.
        return ExitCode::SUCCESS;
    }
    let mut own_arguments = std::env::args_os().take_while(|argument| argument != "--");
    let ui = Ui::new(own_arguments.any(|argument| argument == "--json"), clap::ColorChoice::Auto);
    let text = complaint.render().to_string();
    let Some(text) = text.strip_prefix("error: ") else {
        for line in text.lines() {
            ui.err().text(line).end();
        }
        return failure::USAGE.into();
    };
    let (message, rest) = text.split_once("\n\n").unwrap_or((text, ""));
    let message: Vec<&str> = message.lines().map(str::trim).collect();
    let details = rest
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("For more"));
    let failure = Failure::usage(message.join(" "), "Add --help to see what the command takes.");
    failure.with_details(details.map(String::from)).report(&ui).into()
}
