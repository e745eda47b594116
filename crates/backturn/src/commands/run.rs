use std::ffi::OsString;

use backturn_core::{Workspace, internal::WorkspaceExt};
use serde_json::json;

use crate::{
    child,
    context::{Context, SESSION_VARIABLE},
    failure::{Failure, Result},
    render::{self, changes, json},
    ui::style,
};

/// Run a command as one turn, with a checkpoint before and after
///
/// The command does not start unless the first checkpoint is stored. Its exit status is passed on.
#[derive(clap::Args)]
pub struct Run {
    /// The turn's prompt [default: the command line]
    #[arg(short = 'm', long, allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Do not say what changed
    #[arg(short, long)]
    quiet: bool,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, context: &Context<'_>) -> Result {
        let ui = context.ui;
        let workspace = context.workspace()?;
        let prompt = self.prompt.unwrap_or_else(|| child::command_line(&self.command));
        let not_run =
            |cause| Failure::from(cause).with_details(["The command was not run.".to_owned()]);
        let turn = workspace.begin_command(&prompt).map_err(not_run)?;
        let began = turn.began.clone();
        workspace.save_before_command(&turn, &child::command_line(&self.command));
        context.print_notices(workspace);
        render::warn_of_left_out(ui, &began);
        child::start_upkeep(workspace);

        let mut command = child::command(&self.command, context.dir());
        command.env(SESSION_VARIABLE, &began.session);
        if ui.is_json {
            command.stdout(std::io::stderr());
        }
        drop(ui.err()); // This clears the progress bar.
        let outcome = child::run_in_foreground(&mut command);
        let status = outcome.as_ref().map_or_else(Failure::status, |status| *status);
        let no_checkpoint = |cause| {
            let failure = Failure::from(cause).with_details([format!(
                "The command exited with {status}, but the end of its turn has no checkpoint."
            )]);
            failure.with_status(status.max(1))
        };
        // The command may have moved or replaced the workspace's folder.
        let followed = workspace.follow_folder().map_err(no_checkpoint)?;
        let workspace = followed.as_ref().unwrap_or(workspace);
        let ended = workspace.end_command(turn, status.into()).map_err(no_checkpoint)?;
        context.print_notices(workspace);
        context.exit_with(outcome?);

        let mut ended = ended.unwrap_or_else(|| began.clone());
        let fields = json::join(json::recorded(&ended), json!({"exit": status}));
        ended.left_out.retain(|left| !began.left_out.contains(left));
        render::warn_of_left_out(ui, &ended);
        if ui.is_json || !self.quiet {
            let diff = changes_of(workspace, &began.session, began.turn)?;
            ui.json(&json::join(fields, json::diff(&diff)));
            if !ui.is_json {
                context.print_notices(workspace);
                let summary = changes::summary_of(&diff);
                let turn = format!("turn {} of session {}", began.turn, began.session);
                ui.err().put(style::FAINT, format!("backturn: {turn}: {summary}")).end();
            }
        }
        Ok(())
    }
}

/// What a turn changed, with lines counted.
pub(super) fn changes_of(
    workspace: &Workspace,
    session: &str,
    turn: u32,
) -> Result<backturn_core::Diff> {
    let mut diff = workspace.diff(Some(&format!("{session}/{turn}")), &[])?.diff;
    workspace.count_lines(&mut diff.files)?;
    Ok(diff)
}
