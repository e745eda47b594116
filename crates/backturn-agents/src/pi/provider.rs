//! pi's messages name their provider and model. An extension can give those any address, so only
//! the running pi knows it. backturn's extension tells the hook, and a guard in the pi that writes
//! the summary compares it with its own.

use std::{
    io::{self, Write},
    path::Path,
    process::Command,
};

use tempfile::NamedTempFile;

use crate::{
    install::read_settings,
    summary::{
        Summaries,
        provider::{Provider, Route, RouteRequest, RunningSession, origin},
    },
};

/// The extension gives the hook the address in this variable. The guard gets its digest there.
const ADDRESS: &str = "BACKTURN_PI_ADDRESS";
const GUARD: &str = include_str!("guard.js");

pub(super) struct PiSummaries;

impl Summaries for PiSummaries {
    fn observe(&self, _: &Path, _: &RunningSession<'_>) -> Provider {
        let mut provider = Provider::default();
        if let Ok(address) = std::env::var(ADDRESS) {
            provider.note(ADDRESS, &address);
        }
        provider
    }

    fn route(&self, home: &Path, request: &RouteRequest<'_>) -> Result<Route, String> {
        let (Some(name), Some(model)) = (&request.model.provider, &request.model.name) else {
            return Err("the session's messages name none".to_owned());
        };
        let digest = request.provider.digest_of(ADDRESS).ok_or("pi did not say its address")?;
        let definitions = read_settings(&home.join("models.json"));
        let destination = match definitions["providers"][name]["baseUrl"].as_str() {
            Some(address) if request.provider.had(ADDRESS, Some(address)) => {
                format!("`{name}` at {}", origin(address))
            }
            _ => format!("`{name}`"),
        };
        Ok(Route {
            destination,
            arguments: vec!["--provider".to_owned(), name.clone()],
            model: Some(model.clone()),
            variables: [(ADDRESS.to_owned(), digest.to_owned())].into(),
            ..Route::default()
        })
    }

    fn configure(
        &self,
        command: &mut Command,
        scratch: &Path,
        _: &Route,
    ) -> io::Result<Option<NamedTempFile>> {
        let mut guard = tempfile::Builder::new().suffix(".js").tempfile_in(scratch)?;
        guard.write_all(GUARD.as_bytes())?;
        command.args(["--print", "--no-session", "--no-tools", "--no-mcp", "--no-context-files"]);
        command.args(["--no-skills", "--no-extensions", "--extension"]).arg(guard.path());
        command.args(["--system-prompt", "You summarize conversations."]);
        Ok(Some(guard))
    }
}
