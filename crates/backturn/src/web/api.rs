//! What the page asks for. Each call is one of the engine's, as JSON.

use backturn_agents::Agent;
use backturn_core::{Diff, PatchLine, Workspace};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    child,
    context::Opener,
    failure::{Failure, Result},
    render::{self, json},
    request::{self, Pending, Request},
};

const ENTRIES: usize = 150;
const FILES_PER_ENTRY: usize = 200;
/// The lines of one answer's patches. A browser stalls on many more.
const LINES: usize = 5000;
const LONGEST_LINE: usize = 2000;

pub(super) struct Api {
    opener: Opener,
    pending: Pending,
}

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
    /// When a plan is made again with other choices: the turns that it was first made for.
    turns: Option<Vec<String>>,
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|cause| {
        Failure::usage(format!("the request does not fit: {cause}"), "Reload the page.")
    })
}

impl Api {
    pub(super) fn new(opener: Opener) -> Self {
        Self { opener, pending: Pending::default() }
    }

    pub(super) fn call(&self, name: &str, body: &[u8]) -> Result<Value> {
        let asked: Arguments = parse(body)?;
        let workspace = &self.opener.open(asked.session.as_deref())?.as_bystander();
        Ok(match name {
            "revision" => workspace.revision().into(),
            "timeline" => {
                let timeline = timeline(workspace, asked.limit.unwrap_or(ENTRIES))?;
                json::join(timeline, json!({"notices": workspace.take_notices()}))
            }
            "changes" => {
                patches(workspace, &workspace.timeline(None)?.changes(asked.entry, asked.step)?)?
            }
            "compare" => {
                let mut shown = workspace.diff_between(&asked.point, &asked.to, &[])?;
                workspace.count_lines(&mut shown.diff.files)?;
                json::join(json!({"title": shown.title}), patches(workspace, &shown.diff)?)
            }
            "blame" => {
                let lines = workspace.blame(&request::from_root(workspace, &asked.path)?)?;
                let shown = json::list(&lines[..lines.len().min(4 * LINES)], |line| {
                    json::join(
                        json!({"text": clipped(&line.text), "prompt": line.prompt}),
                        json::author(&line.by),
                    )
                });
                json!({"lines": shown, "count": lines.len()})
            }
            "label" => json!({"id": workspace.label(&asked.point, &asked.text)?}),
            "plan" => {
                let plan = parse::<Request>(body)?.plan(workspace)?;
                if asked.turns.is_some_and(|turns| turns != plan.turns()) {
                    return Err(Failure::refused(
                        format!(
                            "the history has moved on, and this would now be the {}",
                            plan.summary
                        ),
                        "Nothing was changed. Close this, and look at the timeline again.",
                    ));
                }
                let refusal = plan.refusal().map(|refusal| refusal.to_string());
                let binding = json!({"session": workspace.session()?, "turns": plan.turns(), "refusal": refusal});
                let conflicts =
                    json::list(&plan.conflicts, |conflict| render::plan::conflict(conflict).into());
                json::join(
                    json::join(json::outcome(&plan, None), binding),
                    json!({"token": self.pending.offer(&plan)?, "summary": render::plan::title(&plan), "conflicts": conflicts}),
                )
            }
            "apply" => {
                let (plan, _) = self.pending.apply(workspace, &asked.token)?;
                let resume = plan
                    .continues_in()
                    .map(|session| workspace.conversation(Some(session)))
                    .transpose()?
                    .map(|conversation| {
                        child::command_line(&render::plan::resume(
                            conversation.agent.as_deref().and_then(Agent::named),
                            &conversation.session,
                        ))
                    });
                let verdict = render::plan::verdict_with_name(&plan, false);
                json!({"summary": plan.summary, "verdict": verdict, "resume": resume})
            }
            _ => {
                return Err(Failure::usage(
                    format!("there is no call `{name}`"),
                    "Reload the page.",
                ));
            }
        })
    }
}

fn clipped(line: &[u8]) -> String {
    String::from_utf8_lossy(&line[..line.len().min(LONGEST_LINE)]).trim_end_matches('\r').to_owned()
}

/// The sessions, and the last `limit` entries of one.
fn timeline(workspace: &Workspace, limit: usize) -> Result<Value> {
    let (revision, sessions) = (workspace.revision(), workspace.sessions()?);
    let mut page = json!({"workspace": workspace.root().to_string_lossy(), "revision": revision, "sessions": json::list(&sessions, json::session), "entries": []});
    if sessions.is_empty() {
        return Ok(page);
    }
    let timeline = workspace.timeline(None)?;
    let entries = timeline.entries().iter().enumerate().skip(timeline.entries().len().saturating_sub(limit)).map(|(index, entry)| {
        let (mut fields, changes) = (json::outline(entry), timeline.changes(index, None));
        if let (Err(cause), None) = (&changes, &entry.failure) {
            fields["failure"] = cause.to_string().into();
        }
        let diff = changes.unwrap_or_default();
        let files = json::list(&diff.files[..diff.files.len().min(FILES_PER_ENTRY)], json::change);
        json::join(fields, json!({"index": index, "size": render::changes::summary_of(&diff), "lost": json::list(&diff.lost, json::lost), "regenerable": json::list(&diff.regenerable, json::path), "files": files, "git": diff.git}))
    });
    (page["entries"], page["session"]) = (entries.collect(), timeline.session().into());
    Ok(page)
}

/// The files, each with its hunks' lines while there is room for them.
fn patches(workspace: &Workspace, diff: &Diff) -> Result<Value> {
    let (mut files, mut room) = (Vec::new(), LINES);
    let changes = &diff.files[..diff.files.len().min(LINES / 10)];
    let mut patches = workspace.patches(changes, false)?;
    for change in changes {
        let (mut lines, mut is_cut) = (Vec::new(), room == 0);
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
        "size": render::changes::summary_of(diff),
        "files": files,
        "count": diff.files.len(),
    }))
}
