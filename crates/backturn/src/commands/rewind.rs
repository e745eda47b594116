use backturn_agents::Mode;
use clap::ArgGroup;

use super::change::{ChangeArgs, ConflictArgs, GitArgs};
use crate::{
    context::Context,
    failure::{Failure, Result},
    go_back::{Action, GitChoice, Request, RewindRequest},
    menu, render,
};

/// Go back to just before a prompt: the code, the conversation, or both
///
/// Without a turn, it opens a menu. The conversation is forked into a new session, and the original stays whole.
#[derive(clap::Args)]
#[command(
    group = ArgGroup::new("mode").requires("turn"),
    group = ArgGroup::new("files")
        .multiple(true)
        .arg("git")
        .conflicts_with_all(["conversation", "summarize", "summarize_before"]),
)]
pub struct Rewind {
    /// The turn: 7, or SESSION/7 for one before a /clear
    #[arg(requires = "mode")]
    turn: Option<String>,
    /// The files go back, and the conversation ends before the prompt
    #[arg(long, group = "mode")]
    both: bool,
    /// The files go back; the agent is told which with its next prompt
    #[arg(long, group = "mode")]
    code: bool,
    /// The files stay, and the conversation ends before the prompt
    #[arg(long, group = "mode")]
    conversation: bool,
    /// The files stay, and a summary replaces the prompt and all after it
    #[arg(long, group = "mode")]
    summarize: bool,
    /// The files stay, and a summary replaces all before the prompt
    #[arg(long, group = "mode")]
    summarize_before: bool,
    /// What the summary should keep
    #[arg(short = 'm', long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["both", "code", "conversation"])]
    instructions: Option<String>,
    /// Restore the whole checkpoint, so that your own edits go back too
    #[arg(long, group = "files", conflicts_with = "unclear")]
    exact: bool,
    /// Also take back changes that may have been the agent's
    #[arg(long, group = "files")]
    unclear: bool,
    #[command(flatten)]
    git: GitArgs,
    #[command(flatten)]
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Rewind {
    pub fn run(self, context: &Context<'_>) -> Result {
        let mode = self.mode();
        if self.exact
            && self.conflicts.on_conflict.is_some()
            && self.git.choice() == GitChoice::Stays
        {
            return Err(Failure::usage(
                "with --exact, no file can conflict",
                "Leave out --on-conflict, or add --git to use it for conflicts in git.",
            ));
        }
        let Some(turn) = self.turn else { return self.open_menu(context) };
        let rewind =
            RewindRequest { turn, mode, exact: self.exact, instructions: self.instructions };
        let request = Request {
            action: Action::Rewind(rewind),
            on_conflict: self.conflicts.on_conflict,
            include_unclear: self.unclear,
            git: self.git.choice(),
        };
        self.change.go_back(context, request)
    }

    fn mode(&self) -> Mode {
        if self.code {
            Mode::Code
        } else if self.conversation {
            Mode::Conversation
        } else if self.summarize {
            Mode::Summarize
        } else if self.summarize_before {
            Mode::SummarizeBefore
        } else {
            Mode::Both
        }
    }

    fn open_menu(&self, context: &Context<'_>) -> Result {
        let ui = context.ui;
        if !(ui.can_ask() && ui.is_for_people()) || self.change.dry_run {
            return Err(Failure::usage(
                "the menu needs a terminal, and has no dry run",
                "Name a turn and what goes back: `backturn rewind TURN --both`.",
            ));
        }
        context.workspace()?;
        let options = menu::Options { color: ui.has_color(), in_alternate_screen: false };
        let report = menu::open(&context.opener()?, None, options)?;
        let mut out = ui.out();
        for message in &report.messages {
            out.text(message).end();
        }
        if let Some(switch) = &report.switch {
            render::plan::how_to_resume(&mut out, &switch.to);
            if let Some(prompt) = &switch.prompt {
                render::plan::returned_prompt(&mut out, prompt);
            }
        }
        Ok(())
    }
}
