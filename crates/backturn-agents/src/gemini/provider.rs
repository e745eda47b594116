//! Gemini CLI's provider is chosen by its way of signing in, and by variables. It loads one `.env`
//! file into its environment, which its hooks inherit.

use std::{io, path::Path, process::Command};

use backturn_sys::program;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{
    install::read_settings,
    summary::{
        Summaries, SummaryError,
        provider::{Provider, Route, RouteRequest, RunningSession},
        variables::{self, Purpose, Scheme, Variables},
    },
};

const DENY_ALL_TOOLS: &str = "[[rule]]\ntoolName = \"*\"\ndecision = \"deny\"\npriority = 999\n";
const SIGN_IN: &str = "security.auth.selectedType";

const DESTINATIONS: &[&str] = &[
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_GENAI_USE_GCA",
    "CODE_ASSIST_ENDPOINT",
];

const SCHEME: Scheme =
    Scheme { purpose, main_destinations: DESTINATIONS, default_provider: "Google" };

fn purpose(name: &str) -> Option<Purpose> {
    match name {
        _ if DESTINATIONS.contains(&name) => Some(Purpose::Destination),
        "GEMINI_API_KEY"
        | "GOOGLE_API_KEY"
        | "GEMINI_CLI_CUSTOM_HEADERS"
        | "GOOGLE_CLOUD_PROJECT"
        | "GOOGLE_CLOUD_LOCATION" => Some(Purpose::Access),
        _ => None,
    }
}

fn dotenv(home: &Path, dir: &Path) -> Variables {
    variables::from_dotenv(home, ".gemini", dir)
}

fn sign_in(home: &Path, dir: &Path) -> Option<String> {
    [dir.join(".gemini/settings.json"), home.join("settings.json")].iter().find_map(|file| {
        read_settings(file)["security"]["auth"]["selectedType"].as_str().map(String::from)
    })
}

pub(super) struct GeminiSummaries;

impl Summaries for GeminiSummaries {
    fn observe(&self, home: &Path, session: &RunningSession<'_>) -> Provider {
        let environment = variables::from_process();
        let mut provider = Provider::default();
        SCHEME.note(&environment, &mut provider);
        if let Some(sign_in) = sign_in(home, session.dir) {
            provider.note(SIGN_IN, &sign_in);
        }

        // Gemini CLI can be set to keep variables from its hooks.
        let mut expected = dotenv(home, session.dir);
        expected.extend(session.process.map(program::initial_variables).unwrap_or_default());
        for (name, value) in expected {
            if SCHEME.is_destination(&name) && !value.is_empty() && !environment.contains_key(&name)
            {
                provider.doubt =
                    Some(format!("{name} is set for the session, but not for its hooks"));
            }
        }
        provider
    }

    fn route(&self, home: &Path, request: &RouteRequest<'_>) -> Result<Route, String> {
        let sign_in = sign_in(home, request.scratch);
        if !request.provider.had(SIGN_IN, sign_in.as_deref()) {
            return Err(format!("the session's `{SIGN_IN}` is not the one in your own settings"));
        }
        let mut usual = dotenv(home, request.scratch);
        usual.extend(variables::from_process());
        let sources = [usual.clone(), dotenv(home, Path::new(&request.provider.dir))];
        let variables = SCHEME.restore(request.provider, &usual, &sources)?;

        // A Google account's requests do not go to the base URL of the API.
        let mut in_effect = variables.clone();
        if sign_in.as_deref() == Some("oauth-personal") {
            in_effect.retain(|name, _| !name.ends_with("_BASE_URL"));
        }
        Ok(Route {
            destination: SCHEME.describe(&in_effect),
            model: request.model.name.clone(),
            variables,
            ..Route::default()
        })
    }

    fn configure(
        &self,
        command: &mut Command,
        scratch: &Path,
        _: &Route,
    ) -> io::Result<Option<NamedTempFile>> {
        let policy = scratch.join("no-tools.toml");
        std::fs::write(&policy, DENY_ALL_TOOLS)?;
        command.args(["-e", "none", "--skip-trust", "-o", "json"]);
        command.arg("--policy").arg(policy);
        command.args(["-p", "Write the summary."]);
        Ok(None)
    }

    fn parse_output(&self, output: &str) -> Result<String, SummaryError> {
        let reply: Value = serde_json::from_str(output).unwrap_or_default();
        if let Some(message) = reply["error"]["message"].as_str() {
            return Err(SummaryError::from_message(message));
        }
        match reply["response"].as_str() {
            Some(text) => Ok(text.to_owned()),
            None => Err(SummaryError::from_message("its output has no response")),
        }
    }
}
