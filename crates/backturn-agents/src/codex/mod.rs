//! Codex: hooks in `hooks.json`, each of which the user must trust, and a rollout per session.

mod app_server;
mod config;
mod hooks;
mod provider;
mod rollout;

use std::path::{Path, PathBuf};

use crate::{
    agent::{AgentSpec, settings_folder},
    install::{Concern, Fragment, InstallSpec, Invocation, Place, TimeoutUnit},
    launch::Terminal,
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "codex",
    title: "Codex",
    session_variable: "CODEX_THREAD_ID",
    home,
    hooks: hooks::HOOKS,
    install: InstallSpec {
        concerns,
        last_step: |_| Some(LAST_STEP),
        trust: Some(app_server::trust),
        ..InstallSpec::new(fragments)
    },
    terminal: Terminal {
        resume: Some("resume"),
        session_flags: &["--last", "--all"],
        session_options: &["resume", "fork"],
        prefill: None,
        own_process: Some("--no-daemon"),
        ready: "›",
    },
    conversations: Some(&rollout::Rollouts),
    summaries: Some(&provider::CodexSummaries),
};

const LAST_STEP: &str = "Codex skips hooks until you trust them: start `codex` and accept them in \
    its review, or run `backturn install codex --trust`.";
const REVIEW_HOOKS: &str = "Start `codex` and accept backturn's hooks in its review, or run \
    `backturn install codex --trust`.";

fn home() -> PathBuf {
    settings_folder("CODEX_HOME", ".codex")
}

fn fragments(place: &Place, backturn: &Invocation) -> Vec<Fragment> {
    let dir = match place {
        Place::User => home(),
        Place::Project(root) => root.join(".codex"),
    };
    let program = backturn.program.clone();
    vec![
        Fragment::hooks(dir.join("hooks.json"), backturn, SPEC.hooks.events, TimeoutUnit::Seconds),
        Fragment::in_shared_file(dir.join("config.toml"), move |text, wanted| {
            config::with_mcp_server(text, wanted.then_some(&program))
        }),
    ]
}

fn concerns(_: &Place, dir: &Path) -> Vec<Concern> {
    let concern = match app_server::hooks(dir) {
        Ok(hooks) if hooks.is_empty() => Concern::trust(
            "Codex does not load the hooks here",
            "Trust this project in Codex, and check that `features.hooks` is not switched off in \
             its config.toml.",
        ),
        Ok(hooks) if hooks.iter().any(|hook| !hook.is_trusted) => Concern::trust(
            "Codex does not trust the hooks, and skips them without a word",
            REVIEW_HOOKS,
        ),
        Ok(hooks) if hooks.iter().any(|hook| !hook.is_enabled) => Concern::new(
            "some of the hooks are switched off",
            "Switch them on with /hooks in Codex.",
        ),
        Ok(_) => return Vec::new(),
        Err(cause) => Concern::trust(
            format!("cannot tell whether Codex trusts the hooks: {cause}"),
            REVIEW_HOOKS,
        ),
    };
    vec![concern]
}
