//! Answers a tool call: it opens the workspace, runs the tool, and adds the notices.

use std::{
    path::Path,
    sync::{Mutex, Once, PoisonError, atomic::Ordering::Relaxed},
    time::Duration,
};

use backturn_core::{RelPath, Session, Workspace, internal::PlanExt};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{read, schema::ToolName};
use crate::{
    context::Opener,
    failure::{self, Failure, Result},
    go_back::{self, FrontEnd, JsonRequest, Outcome, PendingProposals, Proposal},
    render::{self, json},
};

/// The lists of a plan are cut to this many items.
const MAX_LISTED: usize = 50;

/// Held while a plan is carried out.
static GOING_BACK: Mutex<()> = Mutex::new(());

pub(super) struct Tools {
    opener: Opener,
    pending: PendingProposals,
}

/// The arguments of every tool but `plan_go_back`, which takes a [`JsonRequest`].
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Arguments {
    session: Option<String>,
    pub offset: usize,
    pub point: Option<String>,
    pub to: Option<String>,
    path: Option<String>,
    pub search: Option<String>,
    pub changed_text: Option<String>,
    pub since: Option<String>,
    pub all_sessions: bool,
    diff: bool,
    label: Option<String>,
    token: String,
}

impl Arguments {
    /// The path that the answer is limited to, or no path at all.
    pub fn path_filter(&self, workspace: &Workspace) -> Result<Vec<RelPath>> {
        match &self.path {
            Some(path) => Ok(vec![go_back::path_from_root(workspace, path)?]),
            None => Ok(Vec::new()),
        }
    }

    fn required_path(&self, workspace: &Workspace) -> Result<RelPath> {
        go_back::path_from_root(workspace, required(&self.path, "path")?)
    }
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T> {
    T::deserialize(arguments).map_err(|cause| {
        Failure::usage(format!("the arguments do not fit: {cause}"), "See the tool's schema.")
    })
}

fn required<'a>(value: &'a Option<String>, name: &str) -> Result<&'a str> {
    value
        .as_deref()
        .ok_or_else(|| Failure::usage(format!("`{name}` is missing"), "See the tool's schema."))
}

/// The workspace that a call is about.
struct Target {
    workspace: Workspace,
    /// If the session is only a guess, the live sessions that the caller could be.
    candidates: Vec<Session>,
}

impl Tools {
    pub(super) fn new(opener: Opener) -> Self {
        Self { opener, pending: PendingProposals::default() }
    }

    /// Returns the tool's answer, and then the notices for the user. `caller` is the session that
    /// the client says it is.
    pub(super) fn call(
        &self,
        tool: ToolName,
        raw_arguments: Value,
        caller: Option<String>,
    ) -> Result<Vec<String>> {
        log::debug!("MCP tool {tool:?} was called");
        let arguments: Arguments = parse(&raw_arguments)?;
        let target = self.open(arguments.session.as_deref(), caller)?;
        let answer = self.answer(&target, tool, &raw_arguments, &arguments);
        let notices = FrontEnd::Mcp.take_notices(&target.workspace);
        let notices = notices.into_iter().map(|notice| format!("Tell the user: {notice}"));
        match answer {
            Ok(answer) => Ok([answer].into_iter().chain(notices).collect()),
            Err(failure) => Err(failure.with_details(notices)),
        }
    }

    /// The server outlives a `/clear`, after which the session in its environment has ended. The
    /// newest session is then the best guess.
    fn open(&self, named_session: Option<&str>, caller: Option<String>) -> Result<Target> {
        // The server stays in the folder in which its agent began.
        let opener = if self.opener.dir() == Path::new(".") {
            self.opener.following(backturn_sys::process::parent_id(), caller.as_deref())
        } else {
            self.opener.at(Path::new(""))
        };
        let mut workspace = opener.open(named_session)?;
        if let Some(caller) = caller {
            workspace = workspace.called_from(caller);
        }
        let default_session = workspace.session().ok();
        let sessions = workspace.sessions()?;
        let has_ended =
            |session: &Session| Some(&session.id) == default_session.as_ref() && !session.live;
        if named_session.is_none()
            && sessions.iter().any(has_ended)
            && let Some(newest) = sessions.last()
        {
            let workspace = workspace.with_session(&newest.id)?;
            let candidates = sessions.into_iter().filter(|session| session.live).collect();
            return Ok(Target { workspace, candidates });
        }
        Ok(Target { workspace, candidates: Vec::new() })
    }

    fn answer(
        &self,
        target: &Target,
        tool: ToolName,
        raw_arguments: &Value,
        arguments: &Arguments,
    ) -> Result<String> {
        let workspace = &target.workspace;
        let page = |text: String| read::page(&text, arguments.offset);
        match tool {
            ToolName::ListTurns => read::list_turns(workspace, arguments),
            ToolName::Diff => read::diff(workspace, arguments).map(page),
            ToolName::ReadFile => {
                let point = required(&arguments.point, "point")?;
                read::read_file(workspace, point, &arguments.required_path(workspace)?).map(page)
            }
            ToolName::Blame => {
                read::blame(workspace, &arguments.required_path(workspace)?).map(page)
            }
            ToolName::SaveCheckpoint => {
                let saved = workspace.save(arguments.label.as_deref())?;
                Ok(json!({"id": saved.id}).to_string())
            }
            ToolName::Label => {
                let point = required(&arguments.point, "point")?;
                let id = workspace.label(point, required(&arguments.label, "label")?)?;
                Ok(json!({"id": id}).to_string())
            }
            ToolName::PlanGoBack => {
                self.plan_go_back(target, parse(raw_arguments)?, arguments.diff)
            }
            ToolName::GoBack => self.go_back(workspace, &arguments.token),
        }
    }

    fn plan_go_back(
        &self,
        target: &Target,
        request: JsonRequest,
        with_diff: bool,
    ) -> Result<String> {
        if target.candidates.len() > 1 {
            return Err(FrontEnd::Mcp.several_live_sessions(&target.candidates));
        }
        let request = request.resolve(&target.workspace)?;
        let proposal = Proposal::new(&target.workspace, request, FrontEnd::Mcp)?;
        if let Some(refusal) = proposal.plan().refusal() {
            return Err(refusal.into());
        }
        let mut diff = json!({});
        if with_diff {
            diff["hunks"] = read::hunks(&target.workspace, proposal.plan())?;
        }
        self.offer(proposal, diff)
    }

    /// Describes `proposal`, with the token that carries it out and the `further` fields.
    fn offer(&self, proposal: Proposal, further: Value) -> Result<String> {
        let mut fields = json::join(json::proposal(&proposal), further);
        if let Some(rewind) = proposal.rewind() {
            fields["prompt"] = render::headline(&rewind.point.prompt, 200).into();
        }
        let token = self.pending.offer(proposal)?;
        Ok(with_short_lists(json::join(json!({"token": token}), fields)))
    }

    fn go_back(&self, workspace: &Workspace, token: &str) -> Result<String> {
        let _going_back = GOING_BACK.lock().unwrap_or_else(PoisonError::into_inner);
        exit_on_signal_when_idle();
        match self.pending.carry_out(workspace, token)? {
            Outcome::Completed(completed) => {
                let verdict = json!({"verdict": completed.verdict_with_name()});
                Ok(with_short_lists(json::join(verdict, json::completed(&completed))))
            }
            Outcome::Stale { cause, new } => {
                let hint =
                    "Nothing was changed. Check the new plan, and call go_back with its token.";
                let new_plan = format!("The new plan: {}", self.offer(*new, json!({}))?);
                Err(Failure::of_kind(cause.kind(), cause, Some(hint)).with_details([new_plan]))
            }
        }
    }
}

/// Going back holds signals for the rest of the process, but a client must still be able to end the
/// server with one. This starts a thread that exits once no plan is being carried out.
fn exit_on_signal_when_idle() {
    static WATCHER: Once = Once::new();
    WATCHER.call_once(|| {
        let signalled = backturn_sys::signal::hold_termination();
        std::thread::spawn(|| {
            while !signalled.load(Relaxed) {
                std::thread::sleep(Duration::from_millis(100));
            }
            let _idle = GOING_BACK.lock();
            std::process::exit(failure::ERROR.into());
        });
    });
}

/// Serializes `object` with its long lists cut, each ending in a count of the rest.
fn with_short_lists(mut object: Value) -> String {
    if let Value::Object(fields) = &mut object {
        for list in fields.values_mut().filter_map(Value::as_array_mut) {
            if list.len() > MAX_LISTED {
                let rest = list.len() - MAX_LISTED;
                list.truncate(MAX_LISTED);
                list.push(json!({"more": rest}));
            }
        }
    }
    object.to_string()
}
