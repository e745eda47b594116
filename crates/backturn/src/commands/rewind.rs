use backturn_agents::Mode;
use backturn_core::Files;
use clap::ArgGroup;
use serde_json::json;

use crate::{
    change::{self, ChangeArgs, ConflictArgs},
    child,
    context::Context,
    failure::{Failure, Result},
    menu,
    render::{self, json},
    ui::{Out, style},
};

/// Go back to just before a prompt: the code, the conversation, or both
///
/// Without a turn, it opens a menu. The conversation is forked into a new session, and the original stays whole.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("mode").requires("turn"), group = ArgGroup::new("files").multiple(true).conflicts_with_all(["conversation", "summarize", "summarize_before"]))]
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
    #[arg(short = 'm', long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["both", "code", "conversation"])]
    instructions: Option<String>,
    /// Restore the whole checkpoint, so that your own edits go back too
    #[arg(long, group = "files", conflicts_with_all = ["unclear", "on_conflict"])]
    exact: bool,
    /// Also take back changes that may have been the agent's
    #[arg(long, group = "files")]
    unclear: bool,
    #[command(flatten)]
    conflicts: ConflictArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Rewind {
    fn mode(&self) -> Mode {
        let flags = [
            (self.code, Mode::Code),
            (self.conversation, Mode::Conversation),
            (self.summarize, Mode::Summarize),
            (self.summarize_before, Mode::SummarizeBefore),
        ];
        flags.into_iter().find(|(is_set, _)| *is_set).map_or(Mode::Both, |(_, mode)| mode)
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
        let outcome = menu::open(&context.opener()?, None, ui.has_color(), false)?;
        let mut out = ui.out();
        outcome.done.iter().for_each(|words| out.text(words).end());
        if let Some(switch) = outcome.switch {
            render::plan::way_on(&mut out, switch.agent, &switch.session);
            switch.prompt.iter().for_each(|prompt| hand_back(&mut out, prompt));
        }
        Ok(())
    }

    pub fn run(self, context: &Context<'_>) -> Result {
        let (ui, mode) = (context.ui, self.mode());
        let Some(turn) = &self.turn else { return self.open_menu(context) };
        let chosen = change::choose_session(context)?;
        let workspace = chosen.as_ref().map_or_else(|| context.workspace(), Ok)?;
        let files = if self.exact {
            Files::Exact
        } else {
            Files::Undo(self.conflicts.options(self.unclear))
        };
        let rewind = backturn_agents::Rewind::plan(workspace, turn, mode, files)?;
        context.pass_on_notices(workspace);
        render::plan::preview(&mut ui.out(), &rewind.plan, self.change.dry_run);
        ui.out().text(render::plan::conversation_half(mode)).end();
        let mut about = json!({"turn": rewind.point.turn, "prompt": rewind.point.prompt});
        if let Some(destination) = rewind.summary_destination() {
            ui.out().text(summary_notice(destination)).end();
            about["summary_destination"] = destination.into();
        }

        let outcome = |applied| json::join(json::outcome(&rewind.plan, applied), about.clone());
        let refusal = |failure: Failure| failure.beside(outcome(None));
        let Some(force) = self.change.agree(context, workspace, &rewind.plan).map_err(refusal)?
        else {
            ui.json(&json::join(outcome(None), json!({"session": null, "resume": null})));
            return Ok(());
        };
        let stop = child::hold_signals();
        let waiting = mode
            .summarizes()
            .then(|| context.env.progress().begin("Waiting for the summary", None));
        let summarized = rewind.summarize(workspace, self.instructions.as_deref(), stop);
        drop(waiting);
        let rewound =
            summarized.and_then(|summarized| rewind.carry_out(workspace, summarized, force));
        let rewound = rewound.map_err(|cause| refusal(cause.into()))?;
        context.pass_on_notices(workspace);

        let (mut out, mut fields) = (ui.out(), outcome(rewound.applied.as_ref()));
        if let Some(summary) = &rewound.summarized {
            out.put(style::STRONG, "The summary:").end();
            out.block("  ", &summary.text);
            out.text(format!(
                "The conversation had {} characters, and now has {}.",
                summary.before, summary.after
            ))
            .end();
            fields["summarized"] = json!({"text": summary.text, "characters_before": summary.before, "characters_after": summary.after});
        }
        out.text(if rewound.applied.is_some() {
            let verdict = render::plan::verdict(&rewind.plan, mode != Mode::Code);
            format!("{verdict} `backturn redo` takes this back.")
        } else {
            "Nothing was changed.".to_owned()
        })
        .end();
        let way_on = if mode == Mode::Code {
            json!({"session": rewound.session, "resume": render::plan::resume(rewound.agent, &rewound.session)})
        } else {
            render::plan::way_on(&mut out, rewound.agent, &rewound.session)
        };
        if mode != Mode::SummarizeBefore {
            hand_back(&mut out, &rewind.point.prompt);
        }
        drop(out);
        ui.json(&json::join(fields, way_on));
        Ok(())
    }
}

/// The line of a plan that says who gets to read the conversation.
pub fn summary_notice(destination: &str) -> String {
    format!("For the summary, the conversation is sent to {destination}.")
}

fn hand_back(out: &mut Out<'_>, prompt: &str) {
    out.text("Your prompt was:").end();
    out.block("  ", prompt);
}
