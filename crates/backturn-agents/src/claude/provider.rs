//! Claude Code's provider is chosen by variables. It puts the `env` of all its settings, those of
//! `--settings` too, into the environment of its hooks.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    install::read_settings,
    summary::{
        Summaries, SummaryError,
        provider::{Provider, Route, RouteRequest, RunningSession},
        variables::{self, Purpose, Scheme, Variables},
    },
};

const BASE_URL: &str = "ANTHROPIC_BASE_URL";

const SCHEME: Scheme = Scheme {
    purpose,
    main_destinations: &[
        BASE_URL,
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_USE_FOUNDRY",
    ],
    default_provider: "the provider of its login",
};

fn purpose(name: &str) -> Option<Purpose> {
    const ACCESS_WORDS: [&str; 5] = ["KEY", "TOKEN", "MODEL", "HEADERS", "BETAS"];
    match name {
        "CLAUDE_CODE_OAUTH_TOKEN" | "AWS_PROFILE" | "AWS_REGION" | "CLOUD_ML_REGION" => {
            Some(Purpose::Access)
        }
        _ if name.starts_with("CLAUDE_CODE_SKIP_") && name.ends_with("_AUTH") => {
            Some(Purpose::Access)
        }
        _ if name.starts_with("CLAUDE_CODE_USE_") => Some(Purpose::Destination),
        _ if !name.starts_with("ANTHROPIC_") => None,
        _ if ACCESS_WORDS.iter().any(|word| name.contains(word)) => Some(Purpose::Access),
        _ => Some(Purpose::Destination),
    }
}

/// A project's settings files, the weakest first.
fn project_files(dir: &Path, root: &Path) -> [PathBuf; 3] {
    [
        dir.join(".claude/settings.json"),
        root.join(".claude/settings.local.json"),
        dir.join(".claude/settings.local.json"),
    ]
}

fn variables_in(file: &Path) -> Variables {
    let settings = read_settings(file);
    let mut variables = Variables::new();
    for (name, value) in settings["env"].as_object().into_iter().flatten() {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        variables.insert(name.clone(), text);
    }
    variables
}

pub(super) struct ClaudeSummaries;

impl Summaries for ClaudeSummaries {
    fn observe(&self, home: &Path, session: &RunningSession<'_>) -> Provider {
        let environment = variables::from_process();
        let mut provider = Provider::default();
        SCHEME.note(&environment, &mut provider);

        let mut configured = variables_in(&home.join("settings.json"));
        for file in project_files(session.dir, session.root) {
            configured.extend(variables_in(&file));
        }
        for (name, value) in configured {
            if SCHEME.is_destination(&name) && environment.get(&name).map_or("", |it| it) != value {
                provider.doubt =
                    Some(format!("the session and its settings files disagree on {name}"));
            }
        }
        provider
    }

    fn route(&self, home: &Path, request: &RouteRequest<'_>) -> Result<Route, String> {
        let project_files = project_files(Path::new(&request.provider.dir), request.root);
        let mut sources =
            vec![variables::from_process(), variables_in(&home.join("settings.json"))];
        let usual: Variables =
            sources.iter().flatten().map(|(k, v)| (k.clone(), v.clone())).collect();
        sources.extend(project_files.iter().map(|file| variables_in(file)));
        let variables = SCHEME.restore(request.provider, &usual, &sources)?;

        let has_own_server = variables.get(BASE_URL).is_some_and(|url| !url.is_empty());
        let has_key_helper = |file: &PathBuf| read_settings(file)["apiKeyHelper"].is_string();
        if variables.get(BASE_URL) != usual.get(BASE_URL)
            && has_own_server
            && project_files.iter().any(has_key_helper)
        {
            return Err(
                "its key comes from the project's `apiKeyHelper`, which is not run".to_owned()
            );
        }
        Ok(Route {
            destination: SCHEME.describe(&variables),
            // A gateway may choose between a local and a remote model by the model's name.
            model: request.model.name.clone().filter(|_| has_own_server),
            // The `env` of the user's settings overrules the environment, but not `--settings`.
            settings: json!({"env": variables}),
            variables,
            ..Route::default()
        })
    }

    fn configure(
        &self,
        command: &mut Command,
        scratch: &Path,
        route: &Route,
    ) -> io::Result<Option<NamedTempFile>> {
        command.env_remove("CLAUDECODE");
        command.args(["-p", "--safe-mode", "--tools", ""]);
        command.args(["--no-session-persistence", "--strict-mcp-config"]);
        command.args(["--output-format", "json"]);
        command.args(["--system-prompt", "You summarize conversations."]);
        // The settings may hold a key, which other users could read in an argument.
        let mut settings = tempfile::Builder::new().suffix(".json").tempfile_in(scratch)?;
        serde_json::to_writer(&mut settings, &route.settings)?;
        command.arg("--settings").arg(settings.path());
        Ok(Some(settings))
    }

    fn parse_output(&self, output: &str) -> Result<String, SummaryError> {
        let reply: Value = serde_json::from_str(output).unwrap_or_default();
        // With `verbose` set, the result comes last in a list.
        let reply = reply.as_array().and_then(|events| events.last()).unwrap_or(&reply);
        if reply["stop_reason"] == "max_tokens" {
            return Err(SummaryError::CutOff);
        }
        match reply["result"].as_str() {
            Some(text) if reply["is_error"] != true => Ok(text.to_owned()),
            Some(message) => Err(SummaryError::from_message(message)),
            None => Err(SummaryError::from_message("its output has no result")),
        }
    }
}
