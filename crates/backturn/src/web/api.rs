//! The calls that the page makes, each with JSON arguments and a JSON answer.

use backturn_core::{
    Diff, Entry, PatchLine, Timeline, Workspace,
    internal::{PlanExt, ReviewExt, WorkspaceExt},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    child,
    context::Opener,
    failure::{Failure, Result},
    go_back::{self, FrontEnd, JsonRequest, Outcome, PendingProposals, Proposal},
    render::{self, json, story::Line},
};

// A browser stalls on much more than these limits allow.
const DEFAULT_ENTRIES: usize = 150;
const MAX_FILES_PER_ENTRY: usize = 200;
const MAX_PATCH_FILES: usize = 500;
const MAX_PATCH_LINES: usize = 5000;
const MAX_BLAME_LINES: usize = 20_000;
const MAX_LINE_BYTES: usize = 2000;

pub(super) struct Api {
    opener: Opener,
    pending: PendingProposals,
}

/// The arguments of every call. `plan` also reads them as a [`JsonRequest`].
#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    session: Option<String>,
    limit: Option<usize>,
    entry: usize,
    step: Option<u32>,
    point: String,
    to: String,
    path: String,
    text: String,
    token: String,
    /// When a plan is made again with other choices, the turns that it was first made for.
    turns: Option<Vec<String>>,
    /// Answer the token of a stale plan with the new plan, and not with an error.
    offer_new_plan: bool,
    /// Add the plan's hunks to it.
    diff: bool,
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| {
        Failure::usage(format!("the request does not fit: {cause}"), "Reload the page.")
    })
}

impl Api {
    pub(super) fn new(opener: Opener) -> Self {
        Self { opener, pending: PendingProposals::default() }
    }

    pub(super) fn call(&self, name: &str, body: &[u8]) -> Result<Value> {
        let arguments: Arguments = parse(body)?;
        let workspace = &self.opener.open(arguments.session.as_deref())?.as_bystander();
        match name {
            "revision" => Ok(workspace.revision().into()),
            "timeline" => {
                let limit = arguments.limit.unwrap_or(DEFAULT_ENTRIES);
                with_notices(workspace, timeline(workspace, limit))
            }
            "changes" => {
                let diff = workspace.timeline(None)?.changes(arguments.entry, arguments.step)?;
                patches(workspace, &diff)
            }
            "compare" => compare(workspace, &arguments.point, &arguments.to),
            "blame" => blame(workspace, &arguments.path),
            "label" => Ok(json!({"id": workspace.label(&arguments.point, &arguments.text)?})),
            "plan" => with_notices(workspace, self.plan(workspace, parse(body)?, &arguments)),
            "apply" => with_notices(workspace, self.apply(workspace, &arguments)),
            _ => Err(Failure::usage(format!("there is no call `{name}`"), "Reload the page.")),
        }
    }

    fn plan(
        &self,
        workspace: &Workspace,
        request: JsonRequest,
        arguments: &Arguments,
    ) -> Result<Value> {
        let proposal = Proposal::new(workspace, request.resolve(workspace)?, FrontEnd::Page)?;
        let plan = proposal.plan();
        if arguments.turns.as_ref().is_some_and(|turns| *turns != plan.turns()) {
            return Err(Failure::refused(
                format!("the history has moved on, and this would now be the {}", plan.summary),
                "Nothing was changed. Close this, and look at the timeline again.",
            ));
        }
        let mut diff = json!({});
        if arguments.diff {
            let mut hunks = workspace.hunks_of(plan)?;
            hunks.truncate(MAX_PATCH_FILES);
            diff["hunks"] = render::hunks::to_json(plan, &hunks, |_| true);
        }
        Ok(json::join(self.offer(proposal)?, diff))
    }

    /// Describes `proposal`, with the token that carries it out.
    fn offer(&self, proposal: Proposal) -> Result<Value> {
        let plan = proposal.plan();
        let conflicts: Vec<String> = plan.conflicts.iter().map(render::plan::conflict).collect();
        let for_page = json!({
            "session": proposal.session(),
            "turns": plan.turns(),
            "refusal": plan.refusal().map(|refusal| refusal.to_string()),
            "summary": render::plan::title(plan),
            "conflicts": conflicts,
            "kept_in_files": json::list(&render::plan::kept(plan), |kept| json::path(&kept.path)),
            "conversation": proposal.rewind_mode().map(render::plan::effect_on_conversation),
        });
        let mut fields = json::join(json::proposal(&proposal), for_page);
        fields["token"] = self.pending.offer(proposal)?.into();
        Ok(fields)
    }

    fn apply(&self, workspace: &Workspace, arguments: &Arguments) -> Result<Value> {
        match self.pending.carry_out(workspace, &arguments.token)? {
            Outcome::Completed(completed) => {
                let resume = completed.new_session().map(|session| session.resume_command());
                Ok(json!({
                    "summary": completed.plan.summary,
                    "verdict": completed.verdict_with_name(),
                    "resume": resume.map(|words| child::command_line(&words)),
                }))
            }
            Outcome::Stale { cause, new } if arguments.offer_new_plan => {
                Ok(json!({"stale": render::plan::stale(&cause), "plan": self.offer(*new)?}))
            }
            Outcome::Stale { cause, .. } => Err(cause.into()),
        }
    }
}

/// Adds the notices for the user to an answer, or to its failure.
fn with_notices(workspace: &Workspace, answer: Result<Value>) -> Result<Value> {
    let notices = FrontEnd::Page.take_notices(workspace);
    match answer {
        Ok(answer) => Ok(json::join(answer, json!({"notices": notices}))),
        Err(failure) => Err(failure.with_details(notices)),
    }
}

/// A line of a file as text, cut to a length that the page can show.
fn clipped(line: &[u8]) -> String {
    let start = &line[..line.len().min(MAX_LINE_BYTES)];
    String::from_utf8_lossy(start).trim_end_matches('\r').to_owned()
}

/// The list of sessions, and the last `limit` entries of the current session.
fn timeline(workspace: &Workspace, limit: usize) -> Result<Value> {
    let revision = workspace.revision();
    let sessions = workspace.sessions()?;
    let mut answer = json!({
        "workspace": workspace.root().to_string_lossy(),
        "revision": revision,
        "sessions": json::list(&sessions, json::session),
        "entries": [],
    });
    if sessions.is_empty() {
        return Ok(answer);
    }
    let timeline = workspace.timeline(None)?;
    let skipped = timeline.entries().len().saturating_sub(limit);
    let entries = timeline.entries().iter().enumerate().skip(skipped);
    answer["entries"] =
        entries.map(|(index, entry)| timeline_entry(&timeline, index, entry)).collect();
    let line = |line: Line| match line {
        Line::Entry(index) => json!({"index": index}),
        Line::Fold(range) => {
            let text = render::story::describe_fold(&timeline.entries()[range.clone()]);
            json!({"index": range.end - 1, "fold": text})
        }
    };
    answer["lines"] = render::story::lines(timeline.entries()).into_iter().map(line).collect();
    answer["session"] = timeline.session().into();
    answer["session_is_guess"] = (!workspace.rival_sessions()?.is_empty()).into();
    Ok(answer)
}

fn timeline_entry(timeline: &Timeline<'_>, index: usize, entry: &Entry) -> Value {
    let mut outline = json::outline(entry);
    let changes = timeline.changes(index, None);
    if let (Err(cause), None) = (&changes, &entry.failure) {
        outline["failure"] = cause.to_string().into();
    }
    let diff = changes.unwrap_or_default();
    let files: Value = diff.files.iter().take(MAX_FILES_PER_ENTRY).map(json::change).collect();
    let changes = json!({
        "index": index,
        "size": render::changes::summary_of(&diff),
        "lost": json::list(&diff.lost, json::lost),
        "regenerable": json::list(&diff.regenerable, json::path),
        "files": files,
        "git": diff.git,
    });
    json::join(outline, changes)
}

fn compare(workspace: &Workspace, from: &str, to: &str) -> Result<Value> {
    let mut shown = workspace.diff_between(from, to, &[])?;
    workspace.count_lines(&mut shown.diff.files)?;
    Ok(json::join(json!({"title": shown.title}), patches(workspace, &shown.diff)?))
}

fn blame(workspace: &Workspace, path: &str) -> Result<Value> {
    let lines = workspace.blame(&go_back::path_from_root(workspace, path)?)?;
    let mut shown = Vec::new();
    for line in lines.iter().take(MAX_BLAME_LINES) {
        let fields = json!({"text": clipped(&line.text), "prompt": line.prompt});
        shown.push(json::join(fields, json::author(&line.by)));
    }
    Ok(json!({"lines": shown, "count": lines.len()}))
}

/// The changed files, each with the lines of its hunks while there is room for them.
fn patches(workspace: &Workspace, diff: &Diff) -> Result<Value> {
    let changes = &diff.files[..diff.files.len().min(MAX_PATCH_FILES)];
    let mut patches = workspace.patches(changes, false)?;
    let mut files = Vec::new();
    let mut room = MAX_PATCH_LINES;
    for change in changes {
        let mut lines = Vec::new();
        let mut is_cut = room == 0;
        if !is_cut && let Some(patch) = patches.next() {
            patch.write(|kind, text| match kind {
                PatchLine::Header => {}
                _ if lines.len() == room => is_cut = true,
                _ => lines.push(clipped(text)),
            })?;
        }
        room -= lines.len();
        files.push(json::join(json::change(change), json!({"lines": lines, "cut": is_cut})));
    }
    Ok(json!({
        "lost": json::list(&diff.lost, json::lost),
        "regenerable": json::list(&diff.regenerable, json::path),
        "git": diff.git,
        "saved": json::list(&diff.saved, json::saved),
        "size": render::changes::summary_of(diff),
        "changed_data": render::changes::changed_data(diff),
        "files": files,
        "count": diff.files.len(),
    }))
}
