//! The command line of backturn. Each command is one file in `commands`.

mod child;
mod cli;
mod commands;
mod context;
mod failure;
mod go_back;
mod hook;
mod mcp;
mod menu;
mod render;
mod setup;
mod token;
mod trial;
mod ui;
mod web;
mod wrap;

use std::process::ExitCode;

use crate::{cli::Cli, context::Context, failure::Failure, ui::Ui};

fn main() -> ExitCode {
    if let Some(call) = hook::Call::from_arguments() {
        call.answer();
        return ExitCode::SUCCESS;
    }
    let cli = match Cli::read() {
        Ok(cli) => cli,
        Err(complaint) => return usage(&complaint),
    };
    let ui = Ui::new(cli.globals.json, cli.globals.color);
    let outcome = Context::new(cli.globals, &ui).and_then(|mut context| {
        let outcome = cli.command.run(&context);
        context.finish();
        outcome.and_then(|()| ui.check_output()).map(|()| context.exit_status())
    });
    outcome.unwrap_or_else(|failure| failure.report(&ui)).into()
}

/// Prints help, or says what is wrong with the arguments, which may hold anything.
fn usage(complaint: &clap::Error) -> ExitCode {
    if !complaint.use_stderr() {
        let _ = complaint.print(); // A closed pipe is no failure.
        return ExitCode::SUCCESS;
    }
    let mut own = std::env::args_os().take_while(|argument| argument != "--");
    let ui = Ui::new(own.any(|argument| argument == "--json"), clap::ColorChoice::Auto);
    let text = complaint.render().to_string();
    let Some(text) = text.strip_prefix("error: ") else {
        text.lines().for_each(|line| ui.err().text(line).end());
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
