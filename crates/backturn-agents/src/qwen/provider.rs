//! Qwen Code's provider is chosen by its way of signing in, by the providers that its settings
//! define for each model, and by variables, which a `.env` file or the settings can supply.

use std::{io, path::Path, process::Command};

use backturn_sys::program;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    install::read_settings,
    reading::items,
    summary::{
        Summaries,
        provider::{Provider, Route, RouteRequest, RunningSession, origin},
        variables::{self, Purpose, Scheme},
    },
};

const SETTINGS: &str = "settings";

const DESTINATIONS: &[&str] = &["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];

const SCHEME: Scheme = Scheme {
    purpose,
    main_destinations: DESTINATIONS,
    default_provider: "the provider of its login",
};

/// `--core-tools` leaves these tools in place.
const BUILT_IN_TOOLS: &str = "agent,enter_worktree,exit_worktree,get_goal,list_agents,\
    record_artifact,report_findings,send_message,skill,task_stop,tool_call,tool_search,update_goal";

fn purpose(name: &str) -> Option<Purpose> {
    match name {
        _ if DESTINATIONS.contains(&name) => Some(Purpose::Destination),
        "OPENAI_API_KEY" | "ANTHROPIC_API_KEY" | "GEMINI_API_KEY" => Some(Purpose::Access),
        _ => None,
    }
}

/// The part of the settings in `folder` that chooses a provider.
fn choices_in(folder: &Path) -> Value {
    let settings = read_settings(&folder.join("settings.json"));
    let mut choices = json!([
        settings["security"]["auth"],
        settings["modelProviders"],
        settings["model"]["baseUrl"],
        settings["env"],
    ]);
    choices.sort_all_objects();
    choices
}

pub(super) struct QwenSummaries;

impl Summaries for QwenSummaries {
    fn observe(&self, home: &Path, session: &RunningSession<'_>) -> Provider {
        // Hooks need not get all of the session's variables.
        let mut environment = variables::from_dotenv(home, ".qwen", session.dir);
        environment.extend(session.process.map(program::initial_variables).unwrap_or_default());
        environment.extend(variables::from_process());
        let mut provider = Provider::default();
        SCHEME.note(&environment, &mut provider);
        provider.note(SETTINGS, &choices_in(home).to_string());

        let project = super::FAMILY.project_home(session.dir);
        if project != home && items(&choices_in(&project)).iter().any(|choice| !choice.is_null()) {
            provider.doubt = Some("the project's settings may choose another one".to_owned());
        }
        let arguments = session.process.and_then(program::arguments).unwrap_or_default();
        for option in ["--openai-base-url", "--auth-type"] {
            if arguments.iter().any(|word| word.starts_with(option)) {
                provider.doubt = Some(format!("the session's {option} has chosen that"));
            }
        }
        provider
    }

    fn route(&self, home: &Path, request: &RouteRequest<'_>) -> Result<Route, String> {
        let choices = choices_in(home);
        if !request.provider.had(SETTINGS, Some(&choices.to_string())) {
            return Err("your settings do not choose it as they did for the session".to_owned());
        }
        let dotenv = |dir: &Path| variables::from_dotenv(home, ".qwen", dir);
        let mut usual = dotenv(request.scratch);
        usual.extend(variables::from_process());
        let sources = [usual.clone(), dotenv(Path::new(&request.provider.dir))];
        let variables = SCHEME.restore(request.provider, &usual, &sources)?;

        // A model's own entry overrules the variables, and they overrule the login's address.
        let [login, providers] = [&choices[0], &choices[1]];
        let entries = items(&providers[login["selectedType"].as_str().unwrap_or_default()]);
        let entry =
            entries.iter().find(|entry| entry["id"].as_str() == request.model.name.as_deref());
        let described = SCHEME.describe(&variables);
        let address = entry.and_then(|entry| entry["baseUrl"].as_str());
        let address = address
            .or_else(|| login["baseUrl"].as_str().filter(|_| described == SCHEME.default_provider));
        Ok(Route {
            destination: address.map_or(described, origin),
            model: request.model.name.clone(),
            variables,
            ..Route::default()
        })
    }

    fn configure(
        &self,
        command: &mut Command,
        _: &Path,
        _: &Route,
    ) -> io::Result<Option<NamedTempFile>> {
        command.args(["--chat-recording=false", "--extensions=none"]);
        command.args(["--allowed-mcp-server-names=none", "--core-tools=none"]);
        // The limit holds even for a tool that a newer version adds.
        command.arg(format!("--exclude-tools={BUILT_IN_TOOLS}")).arg("--max-tool-calls=0");
        command.args(["--system-prompt=You summarize conversations.", "--output-format=text"]);
        Ok(None)
    }
}
