//! The way of every command that changes files: plan, preview, ask, apply.

use backturn_agents::Agent;
use backturn_core::{ErrorKind, Plan, UndoOptions, Workspace};
use clap::Args;

use crate::{
    child,
    context::Context,
    failure::{Failure, Result},
    render::{self, json},
    request::{Choice, undo_options},
    ui::style,
};

#[derive(Args)]
pub struct ChangeArgs {
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Show the plan, and stop
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// Go ahead while another agent's tool runs, or if the folder holds another branch or project now
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct ConflictArgs {
    /// What to do where changes overlap [default: change nothing, and exit with 3]
    #[arg(long, value_name = "CHOICE")]
    on_conflict: Option<Choice>,
}

impl ConflictArgs {
    pub fn options(&self, include_unclear: bool) -> UndoOptions {
        undo_options(self.on_conflict, include_unclear)
    }
}

/// What a command says when there is nothing to do, and when it is done.
pub struct Words {
    pub nothing: &'static str,
    /// The command that takes it back. Without one, that is a restore of the safety checkpoint.
    pub way_back: Option<&'static str>,
}

impl ChangeArgs {
    pub fn carry_out(
        &self,
        context: &Context<'_>,
        words: Words,
        make_plan: impl Fn(&Workspace) -> backturn_core::Result<Plan>,
    ) -> Result {
        let ui = context.ui;
        let chosen = choose_session(context)?;
        let workspace = chosen.as_ref().map_or_else(|| context.workspace(), Ok)?;
        let plan = make_plan(workspace)?;
        context.pass_on_notices(workspace);
        if plan.is_empty() && plan.conflicts.is_empty() {
            render::plan::losses(&mut ui.out(), &plan, render::SHORT_LIST);
            render::plan::leftovers(&mut ui.out(), &plan);
            ui.out().text(words.nothing).end();
            ui.json(&json::outcome(&plan, None));
            return Ok(());
        }
        render::plan::preview(&mut ui.out(), &plan, self.dry_run);
        let refusal = |failure: Failure| failure.beside(json::outcome(&plan, None));
        let Some(force) = self.agree(context, workspace, &plan).map_err(refusal)? else {
            ui.json(&json::outcome(&plan, None));
            return Ok(());
        };

        child::hold_signals();
        let applied = match workspace.apply(&plan, force) {
            Err(cause) if cause.kind() == ErrorKind::Stale => {
                let plan = make_plan(workspace)?;
                render::plan::preview(ui.out().put(style::NOTE, "The new plan: "), &plan, false);
                return Err(Failure::from(cause).beside(json::outcome(&plan, None)));
            }
            outcome => outcome.map_err(|cause| refusal(cause.into()))?,
        };
        context.pass_on_notices(workspace);
        match &applied {
            Some(applied) => {
                let safety = format!("{:.10}", applied.safety);
                let way_back = words.way_back.map_or(format!("restore {safety}"), String::from);
                ui.out()
                    .text(render::plan::verdict(&plan, false))
                    .text(format!(
                        " `backturn {way_back}` takes this back. The state before is checkpoint "
                    ))
                    .put(style::PLACE, safety)
                    .end();
            }
            None => ui.out().text("Nothing was changed.").end(),
        }
        let mut fields = json::outcome(&plan, applied.as_ref());
        if let Some(session) = plan.continues_in() {
            let agent = workspace.conversation(Some(session))?.agent;
            fields = json::join(
                fields,
                render::plan::way_on(
                    &mut ui.out(),
                    agent.as_deref().and_then(Agent::named),
                    session,
                ),
            );
        }
        ui.json(&fields);
        Ok(())
    }

    /// Whether to apply the plan by force, or `None` to stop at the preview.
    pub fn agree(
        &self,
        context: &Context<'_>,
        workspace: &Workspace,
        plan: &Plan,
    ) -> Result<Option<bool>> {
        let asks = !self.yes && !self.dry_run && context.ui.can_ask();
        if plan.blocked
            || plan.refusal().is_some()
            || (!self.yes && !self.dry_run && !plan.doubtful)
        {
            workspace.check_plan(plan, self.force)?;
        }
        if self.dry_run {
            return Ok(None);
        }
        let question = if plan.doubtful {
            "Read the notes above. Go ahead all the same?"
        } else {
            "Go ahead?"
        };
        if !self.yes {
            confirm(context, question)?;
        }
        Ok(Some(self.force || (asks && plan.doubtful)))
    }
}

/// Fails unless the user agrees to the plan that was just shown.
pub fn confirm(context: &Context<'_>, question: &str) -> Result {
    if !context.ui.can_ask() {
        Err(Failure::refused(
            "there is no terminal to ask on; nothing was changed",
            "Add --yes to carry out this plan.",
        ))
    } else if !context.ui.confirm(question) {
        Err(Failure::refused("cancelled; nothing was changed", "Answer y to carry out the plan."))
    } else {
        Ok(())
    }
}

/// If several sessions are live and none is named, the workspace with the one that the user picks.
pub fn choose_session(context: &Context<'_>) -> Result<Option<Workspace>> {
    let rivals = context.workspace()?.rival_sessions()?;
    if rivals.is_empty() {
        return Ok(None);
    }
    let lines = rivals.iter().enumerate().map(|(index, session)| {
        let prompt = render::headline(session.first_prompt.as_deref().unwrap_or_default(), 50);
        format!("{}. {}  {}  {prompt}", index + 1, session.id, render::count(session.turns, "turn"))
    });
    let refusal = Failure::refused(
        "several sessions are live here",
        "Name the one you mean with --session ID.",
    );
    if !context.ui.can_ask() {
        return Err(refusal.with_details(lines));
    }
    lines.for_each(|line| context.ui.err().text(line).end());
    let number: Option<usize> =
        context.ui.ask("Several sessions are live. Which one?").parse().ok();
    let session = number.and_then(|number| rivals.get(number.checked_sub(1)?)).ok_or(refusal)?;
    context.open(Some(&session.id)).map(Some)
}
