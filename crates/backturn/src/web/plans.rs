//! The calls by which the page goes back: it asks for a plan, and says yes with the plan's token.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use backturn_agents::Mode;
use backturn_core::{
    ConflictKind, Workspace,
    internal::{PlanExt, short_session_id},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    advice,
    files::{FileRequest, Files},
    views::{self, JsonPath},
};
use crate::{
    child,
    failure::{Failure, Result},
    go_back::{
        self, Action, Completed, ConflictChoice, Consent, FrontEnd, GitChoice, JsonRequest,
        Outcome, PendingProposals, Pick, Proposal, Request, RewindRequest,
    },
    render::{self, json},
};

/// Splitting a plan into hunks reads all its files. In a larger plan, only whole files are chosen.
const MOST_SPLIT_FILES: usize = 500;

#[derive(Default)]
pub(super) struct Plans {
    pending: PendingProposals,
    stop_summary: AtomicBool,
}

/// What the page can ask for beyond a [`JsonRequest`].
#[derive(Deserialize)]
pub(super) struct PlanRequest {
    action: String,
    #[serde(default)]
    point: String,
    /// The one file that it is about.
    file: Option<JsonPath>,
    /// The one hunk of that file that is to go back.
    hunk: Option<ShownHunk>,
    #[serde(default)]
    fork: String,
    #[serde(default)]
    mode: Option<String>,
    instructions: Option<String>,
    on_conflict: Option<ConflictChoice>,
    #[serde(default)]
    unclear: bool,
    #[serde(default)]
    git: bool,
    /// When a plan is made again with other choices, the turns that it was first made for.
    turns: Option<Vec<String>>,
    /// Split the plan into hunks. Its token then needs a decision on each conflict.
    #[serde(default)]
    choose: bool,
}

#[derive(Deserialize)]
struct ShownHunk {
    #[serde(flatten)]
    file: FileRequest,
    index: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ApplyRequest {
    token: String,
    /// Answer the token of a stale plan with the new plan, and not with an error.
    offer_new_plan: bool,
    /// As in [`PlanRequest`], for that new plan.
    choose: bool,
    /// For each of the plan's picks, whether it goes back.
    picks: Option<Vec<Option<bool>>>,
    /// The indexes of the plan's files that stay as they are.
    excluded: Option<Vec<usize>>,
    consent: Consent,
}

impl PlanRequest {
    /// The request, unless it is one that a [`JsonRequest`] holds.
    fn resolve(&self, workspace: &Workspace) -> Result<Option<Request>> {
        let point = self.point.clone();
        let path = self.file.as_ref().map(|file| file.locate(workspace)).transpose()?;
        let summary = |mode| {
            let instructions = self.instructions.clone().filter(|text| !text.trim().is_empty());
            Action::Rewind(RewindRequest {
                instructions,
                ..RewindRequest::new(self.point.clone(), mode)
            })
        };
        let action = match (self.action.as_str(), self.mode.as_deref(), path) {
            ("revert", _, Some(path)) => Action::Revert { turn: point, paths: vec![path] },
            ("restore", _, Some(path)) => Action::Restore { point, paths: vec![path] },
            ("revert_edits", _, path) => Action::RevertEdits { point, paths: Vec::from_iter(path) },
            ("recover", _, Some(path)) => Action::Recover { path },
            ("adopt", ..) => Action::Adopt { fork: views::fork_folder(workspace, &self.fork)? },
            ("rewind", Some("summarize"), _) => summary(Mode::Summarize),
            ("rewind", Some("summarize_before"), _) => summary(Mode::SummarizeBefore),
            _ => return Ok(None),
        };
        let git = if self.git { GitChoice::Agreed } else { GitChoice::Stays };
        Ok(Some(Request {
            action,
            on_conflict: self.on_conflict,
            include_unclear: self.unclear,
            git,
        }))
    }
}

/// The five rewinds to before `turn`, each with the reason if it does not apply.
pub(super) fn rewinds(workspace: &Workspace, turn: &str) -> Result<Value> {
    let choices = go_back::rewind_choices(workspace, &workspace.rewind_point(turn)?);
    Ok(json::list(&choices, |choice| {
        json!({
            "mode": choice.name,
            "label": choice.label,
            "summarizes": choice.mode.summarizes(),
            "obstacle": choice.obstacle.as_deref().map(advice::for_page),
        })
    }))
}

impl Plans {
    pub(super) fn give_up_summary(&self) {
        self.stop_summary.store(true, Relaxed);
    }

    pub(super) fn plan(
        &self,
        workspace: &Workspace,
        files: &Files,
        asked: PlanRequest,
        common_request: impl FnOnce() -> Result<JsonRequest>,
    ) -> Result<Value> {
        let request = match asked.resolve(workspace)? {
            Some(request) => request,
            None => common_request()?.resolve(workspace)?,
        };
        let mut proposal = Proposal::new(workspace, request, FrontEnd::Page)?;
        let plan = proposal.plan();
        if asked.turns.as_ref().is_some_and(|turns| *turns != plan.turns()) {
            return Err(Failure::refused(
                format!("the history has moved on, and this would now be the {}", plan.summary),
                "Nothing was changed. Close this, and look at the timeline again.",
            ));
        }
        let mut found = json!({});
        if let Some(hunk) = &asked.hunk {
            found["has_hunk"] = pick_hunk(workspace, files, &mut proposal, hunk)?.into();
        }
        Ok(json::join(self.offer(workspace, proposal, asked.choose)?, found))
    }

    /// Describes `proposal`, with the token that carries it out.
    fn offer(&self, workspace: &Workspace, mut proposal: Proposal, choose: bool) -> Result<Value> {
        let plan = proposal.plan();
        let can_be_split = plan.changes.len() + plan.conflicts.len() <= MOST_SPLIT_FILES
            && (!plan.blocked || proposal.has_separate_conflicts());
        if choose && can_be_split {
            proposal.split_into_hunks(workspace)?;
        }
        let mut fields = describe(workspace, &proposal);
        let is_undecided = proposal.picks.as_ref().is_some_and(|picks| picks.undecided() > 0);
        fields["token"] = if is_undecided {
            self.pending.hold(proposal)?.into()
        } else {
            self.pending.offer(proposal)?.into()
        };
        Ok(fields)
    }

    pub(super) fn apply(&self, workspace: &Workspace, asked: &ApplyRequest) -> Result<Value> {
        let mut proposal = self.pending.take(&asked.token)?;
        if let Some(excluded) = &asked.excluded {
            let changes = excluded.iter().filter_map(|&index| proposal.plan().changes.get(index));
            proposal.excluded = changes.map(|change| change.path.clone()).collect();
        }
        if let Some((picks, decisions)) = proposal.picks.as_mut().zip(asked.picks.as_ref()) {
            for (pick, &decision) in picks.0.iter_mut().zip(decisions) {
                pick.goes_back = decision;
            }
        }
        let mut summary = None;
        if proposal.needs_summary() {
            // The conversation is not sent anywhere for a plan that is then refused.
            if let Some(objection) = proposal.objection(workspace, asked.consent) {
                return Err(objection.cause.into());
            }
            self.stop_summary.store(false, Relaxed);
            summary = proposal.summarize(workspace, &self.stop_summary)?;
        }
        match proposal.carry_out(workspace, asked.consent, summary)? {
            Outcome::Completed(completed) => Ok(outcome(&completed)),
            Outcome::Stale { cause, new } if asked.offer_new_plan => {
                let plan = self.offer(workspace, *new, asked.choose)?;
                Ok(json!({"stale": render::plan::stale(&cause), "plan": plan}))
            }
            Outcome::Stale { cause, .. } => Err(cause.into()),
        }
    }
}

/// Leaves only the plan's hunk that takes back `shown`, and returns whether there is one.
fn pick_hunk(
    workspace: &Workspace,
    files: &Files,
    proposal: &mut Proposal,
    shown: &ShownHunk,
) -> Result<bool> {
    let (_, picks) = proposal.split_into_hunks(workspace)?;
    let (_, comparison) = files.compare(workspace, &shown.file)?;
    let no_hunk = || Failure::usage("the file has no such hunk", "Reload the page.");
    let comparison = comparison.ok_or_else(no_hunk)?;
    let hunks = comparison.hunks.as_deref().unwrap_or_default();
    let lines: Vec<_> = hunks
        .iter()
        .map(|hunk| {
            (comparison.old.lines(hunk.old.clone()), comparison.new.lines(hunk.new.clone()))
        })
        .collect();
    let wanted = lines.get(shown.index).ok_or_else(no_hunk)?;
    let twins_in = |lines: &[_]| lines.iter().filter(|&other| other == wanted).count();
    let place = (twins_in(&lines[..shown.index]), twins_in(&lines));
    Ok(picks.keep_only_reverse_of((&wanted.0, &wanted.1), place))
}

fn describe(workspace: &Workspace, proposal: &Proposal) -> Value {
    let plan = proposal.plan();
    let file = |change: &_| {
        let fields =
            if plan.can_show(change) { views::change(change) } else { json::change(change) };
        json::join(fields, json!({"excluded": proposal.excluded.contains(&change.path)}))
    };
    let conflicts: Vec<String> = plan.conflicts.iter().map(render::plan::conflict).collect();
    let warnings: Vec<String> = plan.warnings.iter().map(|text| advice::for_page(text)).collect();
    let skipped = json::list(&plan.skipped, |skipped| {
        let fields =
            json!({"reason": skipped.reason(), "message": advice::for_page(&skipped.describe())});
        json::join(json::path(&skipped.path), fields)
    });
    let for_page = json!({
        "session": proposal.session(),
        "turns": plan.turns(),
        "refusal": plan.refusal().map(|refusal| advice::for_page(&refusal.to_string())),
        "summary": render::plan::title(plan),
        "files": json::list(&plan.changes, file),
        "picks": proposal.picks.as_ref().map(|picks| json::list(&picks.0, pick)),
        "conflicts": conflicts,
        "can_write_both": plan.conflicts.iter().any(|conflict| conflict.kind == ConflictKind::Overlap),
        "warnings": warnings,
        "skipped": skipped,
        "kept_in_files": json::list(&render::plan::kept(plan), |kept| json::path(&kept.path)),
        "conversation": proposal.rewind_mode().map(render::plan::effect_on_conversation),
        "summary_notice": render::plan::summary_destination(proposal),
        "objections": objections(workspace, proposal),
    });
    json::join(json::proposal(proposal), for_page)
}

fn pick(pick: &Pick) -> Value {
    json!({
        "file": pick.file,
        "first_line": pick.hunk.lines.as_ref().map(|lines| lines.start - 1),
        "is_conflict": pick.is_conflict,
        "may_be_users": pick.hunk.may_be_users,
        "goes_back": pick.goes_back,
    })
}

/// What the user must overrule before the plan can be carried out, with the consent that does so.
fn objections(workspace: &Workspace, proposal: &Proposal) -> Vec<Value> {
    let mut objections = Vec::new();
    let mut consent = Consent::Plan;
    while let Some(objection) = proposal.objection(workspace, consent)
        && let Some(stronger) = objection.overruled_by
    {
        let message =
            [objection.cause.to_string()].into_iter().chain(objection.cause.details().to_vec());
        objections
            .push(json!({"message": message.collect::<Vec<_>>().join("\n"), "consent": stronger}));
        consent = stronger;
    }
    objections
}

fn outcome(completed: &Completed) -> Value {
    let session = completed.new_session();
    json!({
        "summary": completed.plan.summary,
        "verdict": completed.verdict_with_name(),
        "session": session.map(|next| &next.session),
        "short_session": session.map(|next| short_session_id(&next.session)),
        "resume": session.map(|next| child::command_line(&next.resume_command())),
        "prompt": completed.prompt,
        "summarized": completed.summary.as_ref().map(render::plan::summary_sizes),
    })
}
