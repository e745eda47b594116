use std::{io::Read, path::PathBuf};

use backturn_core::{StepFinish, StepStart, TurnFinish, TurnStart};
use serde_json::json;

use crate::{
    context::Context,
    failure::{Failure, Result},
    render::{self, json},
};

/// Record turns from a program that drives an agent itself
#[derive(clap::Args)]
pub struct Turn {
    #[command(subcommand)]
    event: Event,
}

#[derive(clap::Subcommand)]
enum Event {
    /// A prompt was sent; call this before the agent acts
    Begin {
        /// The prompt, or - to read it from stdin
        #[arg(
            short = 'm',
            long,
            default_value = "",
            hide_default_value = true,
            allow_hyphen_values = true
        )]
        prompt: String,
    },
    /// A tool that may write is about to run, or with --done has finished
    ///
    /// With paths it is an edit tool, and other changes during it are the user's. Without, it may
    /// write anything, like a shell. A step ends at --done, the next step or the end of the turn.
    Step {
        /// The tool's name
        #[arg(required_unless_present_any = ["done", "approved"])]
        tool: Option<String>,
        /// The files that it will write, which are captured even if ignored or outside the workspace
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The command line that a shell tool will run, or - to read it from stdin
        #[arg(long, allow_hyphen_values = true, conflicts_with_all = ["done", "approved"])]
        command: Option<String>,
        /// A name for this call, so that it can overlap others
        #[arg(long, value_name = "ID")]
        call: Option<String>,
        /// The tool first waits for the user's approval
        #[arg(long, conflicts_with_all = ["done", "approved"])]
        waiting: bool,
        /// The wait is over, and the tool is about to run
        #[arg(long, conflicts_with = "done")]
        approved: bool,
        /// The tool has finished
        #[arg(long)]
        done: bool,
        /// It left a command running
        #[arg(long, requires = "done")]
        background: bool,
    },
    /// The agent has finished with the prompt
    End {
        /// Its reply, or - to read it from stdin
        #[arg(short = 'm', long, allow_hyphen_values = true)]
        reply: Option<String>,
        /// It was stopped, or failed
        #[arg(long)]
        interrupted: bool,
        /// It left a command running, so changes until its next turn ends are unclear
        #[arg(long)]
        background: bool,
    },
}

impl Turn {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace_for_turn(matches!(self.event, Event::Begin { .. }))?;
        let (verb, recorded) = match self.event {
            Event::Begin { prompt } => {
                ("Began", workspace.begin_turn(&TurnStart::new(argument_or_stdin(prompt)?))?)
            }
            Event::Step { approved: true, .. } => ("Approved", workspace.approve_step()?),
            Event::Step { done: true, call, background, .. } => {
                let mut finish = StepFinish::default();
                finish.calls = Vec::from_iter(call);
                finish.background = background;
                ("Ended", workspace.end_step(&finish)?)
            }
            Event::Step { tool, paths, command, call, waiting, .. } => {
                let mut start = StepStart::new(tool.unwrap_or_default());
                start.paths = (!paths.is_empty()).then_some(paths);
                start.command = command.map(argument_or_stdin).transpose()?;
                start.call = call;
                start.waiting = waiting;
                ("Began", workspace.begin_step(&start)?)
            }
            Event::End { reply, interrupted, background } => {
                let mut finish = TurnFinish::default();
                finish.reply = reply.map(argument_or_stdin).transpose()?;
                finish.interrupted = interrupted;
                finish.background = background.then_some(true);
                ("Ended", workspace.end_turn(&finish)?)
            }
        };
        let Some(recorded) = recorded else {
            context.ui.out().text("That was recorded already.").end();
            context.ui.json(&json!({"recorded": false, "session": workspace.session()?}));
            return Ok(());
        };
        render::warn_of_left_out(context.ui, &recorded);
        let what = recorded.step.map_or(format!("turn {}", recorded.turn), |step| {
            format!("step {}.{step}", recorded.turn)
        });
        context.ui.out().text(format!("{verb} {what} of session {}", recorded.session)).end();
        if !recorded.went_back.is_empty() {
            let mut out = context.ui.out();
            out.text("Tell the agent that these files went back since its last turn:").end();
            render::list(&mut out, &recorded.went_back, render::SHORT_LIST, |out, path| {
                out.text(format!("  {path}")).end()
            });
        }
        context.ui.json(&json::join(json!({"recorded": true}), json::recorded(&recorded)));
        Ok(())
    }
}

fn argument_or_stdin(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    let read = std::io::stdin().read_to_end(&mut bytes);
    read.map_err(|cause| {
        Failure::io("read stdin", cause, "Pipe the text in, or give it as the argument.")
    })?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
