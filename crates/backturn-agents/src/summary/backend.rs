//! What writes a summary: the user's command, a model's API, or the session's own agent.

use std::{
    io::{self, Read},
    path::Path,
    process::Command,
    sync::atomic::AtomicBool,
    time::Duration,
};

use backturn_core::{Conversation, Error, ErrorKind, Result, Workspace};
use tempfile::NamedTempFile;

use super::{
    SummaryError,
    endpoint::Endpoint,
    no_summary,
    provider::{Provider, Route, RouteRequest, RunningSession, SessionModel},
};
use crate::{Agent, HOOKS_VARIABLE, process};

/// No more bytes than this are read of a program's output.
const MAX_OUTPUT: u64 = 16 << 20;
/// Stands in for `@`, since agents read the file that follows an `@` even with no tools.
const FULLWIDTH_AT: &str = "\u{ff20}";

/// The optional part of an agent that has it write a summary with the session's own provider.
pub(crate) trait Summaries: Sync {
    /// Notes what chooses the provider of a session. This is called in a hook, which has the
    /// agent's environment. `home` is the folder of the user's settings for the agent.
    fn observe(&self, home: &Path, session: &RunningSession<'_>) -> Provider;

    /// How to reach that provider from this process, or why that is not certain.
    fn route(&self, home: &Path, request: &RouteRequest<'_>) -> Result<Route, String>;

    /// The provider that is part of a model's name, if the agent's names have one.
    fn provider_in_model_name<'a>(&self, _model: &'a str) -> Option<&'a str> {
        None
    }

    /// Makes `command` answer what it reads on stdin, without tools and with the settings of
    /// `route`. It will run in `scratch`. A file that is returned must outlive the command.
    fn configure(
        &self,
        command: &mut Command,
        scratch: &Path,
        route: &Route,
    ) -> io::Result<Option<NamedTempFile>>;

    /// The summary in that command's output.
    fn parse_output(&self, output: &str) -> Result<String, SummaryError> {
        Ok(output.to_owned())
    }
}

pub(super) enum Backend {
    /// The shell command in `summary.command`.
    Command(String),
    Endpoint(Endpoint),
    Agent {
        agent: Agent,
        summaries: &'static dyn Summaries,
        route: Box<Route>,
    },
}

/// One request to a backend.
pub(super) struct Request<'a> {
    pub text: &'a str,
    /// The folder in which programs run.
    pub scratch: &'a Path,
    pub timeout: Duration,
    pub stop: &'a AtomicBool,
}

impl Backend {
    /// Chooses what summarizes `conversation`, which `session_model` has written.
    pub(super) fn choose(
        workspace: &Workspace,
        conversation: &Conversation,
        session_model: &SessionModel,
        scratch: &Path,
    ) -> Result<Self> {
        let setting = |key: &str| workspace.settings().text(key).map(String::from);
        let model = setting("summary.model");
        if let Some(command) = setting("summary.command") {
            return Ok(Self::Command(command));
        }
        if let Some(url) = setting("summary.url") {
            let key_variable = setting("summary.key_variable");
            let endpoint = Endpoint::new(&url, setting("summary.api"), model, key_variable)?;
            return Ok(Self::Endpoint(endpoint));
        }

        let no_model =
            |why: &str| no_summary(format!("there is no model to write a summary: {why}"));
        let agent = conversation.agent.as_deref().and_then(Agent::named);
        let (Some(agent), Some(summaries)) = (agent, agent.and_then(|agent| agent.spec.summaries))
        else {
            return Err(no_model("neither `summary.command` nor `summary.url` is set"));
        };
        if agent.program().is_none() {
            return Err(no_model(&format!("`{}` is not on the PATH", agent.name())));
        }
        let mut route = match model.as_deref().and_then(|it| summaries.provider_in_model_name(it)) {
            Some(name) if session_model.provider.as_deref() != Some(name) => Route {
                destination: format!("`{name}`, as `summary.model` says"),
                ..Route::default()
            },
            _ => {
                let provider = Provider::recall(workspace, agent, &conversation.session)
                    .map_err(uncertain_provider)?;
                let root = workspace.root();
                let request =
                    RouteRequest { provider: &provider, model: session_model, root, scratch };
                summaries.route(&agent.home(), &request).map_err(uncertain_provider)?
            }
        };
        route.model = model.or(route.model);
        Ok(Self::Agent { agent, summaries, route: Box::new(route) })
    }

    /// The backend's name in an error message.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Command(_) => "`summary.command`",
            Self::Endpoint(_) => "the model at `summary.url`",
            Self::Agent { agent, .. } => agent.title(),
        }
    }

    /// Where the conversation goes, in words for the plan.
    pub(super) fn destination(&self) -> String {
        match self {
            Self::Command(_) => "the program that `summary.command` names".to_owned(),
            Self::Endpoint(endpoint) => format!("{}, as `summary.url` says", endpoint.describe()),
            Self::Agent { agent, route, .. } => {
                let mut destination = route.destination.clone();
                if let Some(model) = &route.model {
                    destination += &format!(" (model {model})");
                }
                format!("{destination}, through {}", agent.title())
            }
        }
    }

    pub(super) fn ask(&self, request: &Request<'_>) -> Result<String, SummaryError> {
        std::fs::create_dir_all(request.scratch)?;
        match self {
            Self::Command(line) => ask_command(line, request),
            Self::Endpoint(endpoint) => endpoint.ask(request.text, request.timeout, request.stop),
            Self::Agent { agent, summaries, route } => {
                ask_agent(*agent, *summaries, route, request)
            }
        }
    }
}

fn uncertain_provider(cause: String) -> Error {
    let message = format!("a summary may go only to the session's own provider, and {cause}");
    Error::new(ErrorKind::Refused, message).with_hint(
        "Nothing was sent or changed. Name a provider with `backturn config set summary.url URL` \
         and `backturn config set summary.model MODEL`, or a program with \
         `backturn config set summary.command COMMAND`.",
    )
}

fn ask_command(line: &str, request: &Request<'_>) -> Result<String, SummaryError> {
    let mut command = backturn_sys::child::shell_command(line);
    command.current_dir(request.scratch).env(HOOKS_VARIABLE, "off");
    let finished =
        process::run(&mut command, request.text.as_bytes(), request.timeout, request.stop)?;
    match finished.failure {
        Some(failure) => Err(SummaryError::from_message(failure)),
        None => Ok(read_text(finished.output)?),
    }
}

fn ask_agent(
    agent: Agent,
    summaries: &dyn Summaries,
    route: &Route,
    request: &Request<'_>,
) -> Result<String, SummaryError> {
    let mut command = process::agent_command(agent.name(), request.scratch)?;
    let _settings_file = summaries.configure(&mut command, request.scratch, route)?;
    command.envs(&route.variables).args(&route.arguments);
    if let Some(model) = &route.model {
        command.args(["--model", model]);
    }
    let input = request.text.replace('@', FULLWIDTH_AT);
    let finished = process::run(&mut command, input.as_bytes(), request.timeout, request.stop)?;
    let output = read_text(finished.output)?;
    match (summaries.parse_output(&output), finished.failure) {
        // The agent's own account of an error says more than its exit status.
        (Err(error), _) if !output.trim().is_empty() => Err(error),
        (_, Some(failure)) => Err(SummaryError::from_message(failure)),
        (summary, None) => Ok(summary?.replace(FULLWIDTH_AT, "@")),
    }
}

/// Leaves out bytes that are not text, which must not pass for a summary.
fn read_text(output: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    output.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(bytes.utf8_chunks().map(|chunk| chunk.valid()).collect())
}
