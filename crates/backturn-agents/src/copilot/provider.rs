//! Copilot CLI's provider is GitHub, unless variables name another.

use std::{io, path::Path, process::Command};

use backturn_sys::program;
use tempfile::NamedTempFile;

use crate::summary::{
    Summaries,
    provider::{Provider, Route, RouteRequest, RunningSession},
    variables::{self, Purpose, Scheme},
};

const DESTINATIONS: &[&str] = &["COPILOT_PROVIDER_BASE_URL", "COPILOT_GH_HOST", "GH_HOST"];

const SCHEME: Scheme =
    Scheme { purpose, main_destinations: DESTINATIONS, default_provider: "GitHub" };

fn purpose(name: &str) -> Option<Purpose> {
    if DESTINATIONS.contains(&name) {
        Some(Purpose::Destination)
    } else {
        let goes_with_it = name.starts_with("COPILOT_PROVIDER_") || name == "COPILOT_OFFLINE";
        goes_with_it.then_some(Purpose::Access)
    }
}

pub(super) struct CopilotSummaries;

impl Summaries for CopilotSummaries {
    fn observe(&self, _: &Path, session: &RunningSession<'_>) -> Provider {
        // The CLI keeps keys from its hooks.
        let mut environment = variables::from_process();
        environment.extend(session.process.map(program::initial_variables).unwrap_or_default());
        let mut provider = Provider::default();
        SCHEME.note(&environment, &mut provider);
        provider
    }

    fn route(&self, _: &Path, request: &RouteRequest<'_>) -> Result<Route, String> {
        let usual = variables::from_process();
        let variables = SCHEME.restore(request.provider, &usual, std::slice::from_ref(&usual))?;
        Ok(Route {
            destination: SCHEME.describe(&variables),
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
        command.args(["--silent", "--available-tools=none", "--no-custom-instructions"]);
        command.args(["--disable-builtin-mcps", "--no-remote-export"]);
        Ok(None)
    }
}
