//! The command line's front end to `go_back`: it prints the proposal, asks, and prints the outcome.

use backturn_core::{Plan, Workspace, internal::ReviewExt};
use clap::Args;
use serde_json::json;

use super::hunk_options::HunkArgs;
use crate::{
    context::Context,
    failure::{Failure, Result},
    go_back::{
        Action, Completed, ConflictChoice, Consent, FrontEnd, GitChoice, Outcome, Proposal, Request,
    },
    render::{self, json},
    ui::{Ui, style},
};

#[derive(Args)]
pub struct ChangeArgs {
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Show the plan, and stop
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// Show the lines that the plan changes
    #[arg(long)]
    diff: bool,
    /// Go ahead while another agent's tool runs, or if the folder holds another branch or project now
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct ConflictArgs {
    /// What to do where changes overlap [default: change nothing, and exit with 3]
    #[arg(long, value_name = "CHOICE")]
    pub on_conflict: Option<ConflictChoice>,
}

#[derive(Args)]
pub struct GitArgs {
    /// Also take back commits, resets, switches, staging, stashes and deleted branches or a deleted .git
    #[arg(long)]
    git: bool,
}

impl GitArgs {
    pub fn choice(&self) -> GitChoice {
        if self.git { GitChoice::Requested } else { GitChoice::Stays }
    }
}

impl ChangeArgs {
    /// Takes `request` from its plan to its outcome.
    pub fn go_back(&self, context: &Context<'_>, request: Request) -> Result {
        self.go_back_by_hunks(context, request, &HunkArgs::default())
    }

    /// Like [`Self::go_back`], with only the hunks that the user chooses.
    pub fn go_back_by_hunks(
        &self,
        context: &Context<'_>,
        request: Request,
        hunks: &HunkArgs,
    ) -> Result {
        let Some(chosen) = ask_for_session(context)? else {
            return self.run(context, context.workspace()?, request, hunks);
        };
        let result = self.run(context, &chosen, request, hunks);
        // The context only does this for its own workspace.
        context.print_notices(&chosen);
        result
    }

    /// Like [`Self::go_back`], in a workspace that the command has chosen.
    pub fn go_back_in(
        &self,
        context: &Context<'_>,
        workspace: &Workspace,
        request: Request,
    ) -> Result {
        self.run(context, workspace, request, &HunkArgs::default())
    }

    fn run(
        &self,
        context: &Context<'_>,
        workspace: &Workspace,
        request: Request,
        hunks: &HunkArgs,
    ) -> Result {
        let ui = context.ui;
        let action = request.action.clone();
        let mut proposal = Proposal::new(workspace, request, FrontEnd::CommandLine)?;
        context.print_notices(workspace);
        if hunks.chooses() && !proposal.has_nothing_to_do() {
            hunks.choose(ui, workspace, &mut proposal)?;
            if proposal.plan().changes.is_empty() {
                ui.out().text("No hunk was chosen, so nothing was changed.").end();
                ui.json(&json::proposal(&proposal));
                return Ok(());
            }
        }
        if proposal.has_nothing_to_do() {
            print_nothing_to_do(ui, &action, proposal.plan());
        } else {
            render::plan::proposal(&mut ui.out(), &proposal, self.dry_run);
        }
        if !hunks.chooses() && self.agrees_to_git(ui, proposal.plan()) {
            proposal = proposal.with_git();
            render::plan::proposal(&mut ui.out(), &proposal, false);
        }
        let mut planned = json::proposal(&proposal);
        if self.diff {
            let hunks = workspace.hunks_of(proposal.plan())?;
            render::hunks::diff(&mut ui.out(), proposal.plan(), &hunks);
            planned["hunks"] = render::hunks::to_json(proposal.plan(), &hunks, |_| true);
        }
        if proposal.has_nothing_to_do() {
            ui.json(&planned);
            return Ok(());
        }

        let with_plan = |failure: Failure| failure.with_json_fields(planned.clone());
        let Some(consent) = self.ask_for_consent(ui, workspace, &proposal).map_err(with_plan)?
        else {
            let no_session = match action {
                Action::Rewind(_) => json!({"session": null, "resume": null}),
                _ => json!({}),
            };
            ui.json(&json::join(planned, no_session));
            return Ok(());
        };
        let mut summary = None;
        if proposal.needs_summary() {
            let _waiting = context.env.progress().begin("Waiting for the summary", None);
            summary = proposal
                .summarize(workspace, backturn_sys::signal::hold_termination())
                .map_err(with_plan)?;
        }
        match proposal.carry_out(workspace, consent, summary).map_err(with_plan)? {
            Outcome::Completed(completed) => {
                context.print_notices(workspace);
                print_completed(ui, &action, &completed, &context.program_for(workspace));
                ui.json(&json::join(planned, json::completed(&completed)));
                Ok(())
            }
            Outcome::Stale { cause, new } => {
                render::plan::proposal(ui.out().put(style::NOTE, "The new plan: "), &new, false);
                Err(Failure::from(cause).with_json_fields(json::proposal(&new)))
            }
        }
    }

    /// Asks whether git goes back too, if the plan leaves changes there and someone can be asked.
    fn agrees_to_git(&self, ui: &Ui, plan: &Plan) -> bool {
        let asks = !self.yes && !self.dry_run && ui.can_ask() && !plan.blocked;
        asks && render::git::can_be_included(plan) && ui.confirm(render::git::QUESTION)
    }

    /// Returns what the user has agreed to, or `None` for a dry run.
    fn ask_for_consent(
        &self,
        ui: &Ui,
        workspace: &Workspace,
        proposal: &Proposal,
    ) -> Result<Option<Consent>> {
        let asks = !self.yes && !self.dry_run;
        let is_doubtful = proposal.plan().doubtful;
        let consent = if self.force {
            Consent::Forced
        } else if asks && is_doubtful {
            Consent::DespiteDoubt
        } else {
            Consent::Plan
        };
        // A dry run still fails if the plan could never be carried out.
        if (asks || proposal.is_impossible())
            && let Some(objection) = proposal.objection(workspace, consent)
        {
            return Err(objection.cause.into());
        }
        if self.dry_run {
            return Ok(None);
        }
        if asks {
            let question = if is_doubtful {
                "Read the notes above. Go ahead all the same?"
            } else {
                "Go ahead?"
            };
            let plan = proposal.plan();
            let show_diff = || {
                render::hunks::diff(&mut ui.paged(), plan, &workspace.hunks_of(plan)?);
                Ok(())
            };
            if plan.changes.is_empty() {
                ui.require_yes(question)?;
            } else {
                ui.require_yes_after_diff(question, show_diff)?;
            }
        }
        Ok(Some(consent))
    }
}

/// If several sessions are live and none is named, asks for one and opens the workspace with it.
/// Where no one can be asked, it returns `None`, and the proposal is refused.
fn ask_for_session(context: &Context<'_>) -> Result<Option<Workspace>> {
    let workspace = context.workspace()?;
    if !context.ui.can_ask() {
        return Ok(None);
    }
    let live = workspace.rival_sessions()?;
    if live.is_empty() {
        return Ok(None);
    }
    for line in render::numbered_sessions(&live) {
        context.ui.err().text(line).end();
    }
    let answer = context.ui.ask("Several sessions are live. Which one?");
    let index = answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    match index.and_then(|index| live.get(index)) {
        Some(session) => context.open(Some(&session.id)).map(Some),
        None => Err(FrontEnd::CommandLine.several_live_sessions(&[])),
    }
}

fn print_nothing_to_do(ui: &Ui, action: &Action, plan: &Plan) {
    let sentence = match action {
        Action::Undo { .. } if plan.git.is_some() => {
            "No file changes are left to undo in this session."
        }
        Action::Undo { .. } => "Nothing to undo in this session.",
        Action::Revert { .. } | Action::RevertEdits { .. } => "Nothing to revert.",
        Action::Restore { .. } => "Nothing to restore: the stored files are as they were then.",
        Action::Recover { .. } => "Nothing to recover: no deleted file is missing there.",
        Action::Redo => "Nothing to redo.",
        Action::Adopt { .. } => "Nothing to adopt: the fork has no changes that are not here.",
        Action::Rewind(_) => "Nothing to rewind.",
    };
    let mut out = ui.out();
    render::plan::losses(&mut out, plan, render::SHORT_LIST);
    render::plan::leftovers(&mut out, plan);
    out.text(sentence).end();
    render::git::plan(&mut out, plan, render::SHORT_LIST);
}

/// `program` is how to call backturn for the workspace that was changed.
fn print_completed(ui: &Ui, action: &Action, completed: &Completed, program: &str) {
    let mut out = ui.out();
    if let Some(summary) = &completed.summary {
        out.put(style::STRONG, "The summary:").end();
        out.block("  ", &summary.text);
        out.text(format!("The conversation {}.", render::plan::summary_sizes(summary))).end();
    }
    out.text(completed.verdict());
    if let Some(applied) = &completed.applied {
        let safety = format!("{:.10}", applied.safety);
        let inverse = match action {
            Action::Redo if completed.plan.changes_git() => format!("restore {safety} --git"),
            Action::Redo => format!("restore {safety}"),
            Action::Adopt { .. } => "undo".to_owned(),
            _ => "redo".to_owned(),
        };
        out.text(format!(" `{program} {inverse}` takes this back."));
        if !completed.is_rewind() {
            out.text(" The state before is checkpoint ").put(style::PLACE, safety);
        }
    }
    out.end();
    if let Some(continuation) = completed.new_session() {
        render::plan::how_to_resume(&mut out, continuation);
    }
    if let Some(prompt) = &completed.prompt {
        render::plan::returned_prompt(&mut out, prompt);
    }
}
