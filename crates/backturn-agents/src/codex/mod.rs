//! Codex: hooks in `hooks.json`, each of which the user must trust, and a rollout per session.

mod app_server;
mod provider;
mod rollout;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use backturn_core::{Cut, Forked, Link, Result, RewindPoint};
use tempfile::NamedTempFile;

use crate::{
    adapter::{Adapter, Source, folder},
    hook::Event,
    install::{BEFORE_WRITE, Concern, Own, Piece, Place, USUAL},
    jsonl,
    launch::Terminal,
    payload::{Payload, Writes, patched_files},
    reading::Reading,
    summary::provider::{Provider, Route, RouteRequest, RunningSession},
};

pub(crate) struct Codex;

/// Codex allows no more than 3 s at an interrupt and at the end. Any change here ends the user's
/// trust in that hook.
const EVENTS: &[(&str, u32)] = &[
    ("SessionStart", USUAL),
    ("UserPromptSubmit", USUAL),
    ("PreToolUse", BEFORE_WRITE),
    ("PermissionRequest", USUAL),
    ("PostToolUse", USUAL),
    ("SubagentStop", USUAL),
    ("Stop", USUAL),
    ("Interrupt", 3),
    ("SessionEnd", 3),
];

const READERS: &[&str] = &[
    "read_file",
    "list_dir",
    "grep_files",
    "view_image",
    "web_search",
    "tool_search",
    "update_plan",
    "request_user_input",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
    "get_goal",
    "create_goal",
    "update_goal",
];

fn writes(payload: &Payload) -> Writes {
    match payload.tool() {
        "apply_patch" => patched_files(payload.text("/tool_input/command")),
        // The tools that start, ask and wait for subagents, whose own tools have hooks.
        tool if tool.ends_with("_agent") || tool.ends_with("send_input") => Writes::Nothing,
        tool if READERS.contains(&tool) || tool.starts_with("mcp__backturn__") => Writes::Nothing,
        _ => Writes::Anything,
    }
}

impl Adapter for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn session_variable(&self) -> &'static str {
        "CODEX_THREAD_ID"
    }

    fn home(&self) -> PathBuf {
        folder("CODEX_HOME", ".codex")
    }

    fn pieces(&self, place: &Place, own: &Own) -> Vec<Piece> {
        let dir = match place {
            Place::User => self.home(),
            Place::Project(root) => root.join(".codex"),
        };
        vec![
            Piece::hooks(dir.join("hooks.json"), &own.hook, EVENTS, 1),
            Piece::toml_server(dir.join("config.toml"), own),
        ]
    }

    fn terminal(&self) -> &'static Terminal {
        &Terminal {
            session_flags: &["--last", "--all"],
            session_options: &["resume", "fork"],
            prefill: None,
            own_process: Some("--no-daemon"),
            ready: "›",
        }
    }

    fn concerns(&self, _: &Place, dir: &Path) -> Vec<Concern> {
        const REVIEW: &str = "Start `codex` and accept backturn's hooks in its review, or run `backturn install codex --trust`.";
        match app_server::hooks(dir) {
            Ok(hooks) if hooks.is_empty() => vec![Concern::trust(
                "Codex does not load the hooks here",
                "Trust this project in Codex, and check that `features.hooks` is not switched off in its config.toml.",
            )],
            Ok(hooks) if hooks.iter().any(|hook| !hook.is_trusted) => vec![Concern::trust(
                "Codex does not trust the hooks, and skips them without a word",
                REVIEW,
            )],
            Ok(hooks) if hooks.iter().any(|hook| !hook.is_enabled) => vec![Concern::new(
                "some of the hooks are switched off",
                "Switch them on with /hooks in Codex.",
            )],
            Ok(_) => Vec::new(),
            Err(cause) => vec![Concern::trust(
                format!("cannot tell whether Codex trusts the hooks: {cause}"),
                REVIEW,
            )],
        }
    }

    fn last_step(&self, _: &Place) -> Option<&'static str> {
        Some(
            "Codex skips hooks until you trust them: start `codex` and accept them in its review, or run `backturn install codex --trust`.",
        )
    }

    fn trust(&self, dir: &Path) -> Result<bool> {
        app_server::trust(dir).map(|()| true)
    }

    fn hear(&self, payload: &Payload) -> Option<Event> {
        // A subagent has turns of its own.
        let is_subagent = payload.text("/agent_id").is_some();
        let key = payload.owned("/turn_id").filter(|_| !is_subagent);
        Some(match (payload.event(), payload.text("/source")) {
            ("PreToolUse", _) => Event::ToolBegan(payload.step_start(writes(payload), key)?),
            ("PermissionRequest", _) => Event::tool_waits(payload),
            ("PostToolUse", _) => {
                Event::ToolEnded(payload.step_finish(payload.step_start(writes(payload), key)?))
            }
            ("SubagentStop", _) => Event::subagent_ended(payload)?,
            _ if is_subagent => return None,
            ("SessionStart", Some("compact")) => return None,
            ("SessionStart", Some("clear")) => Event::session_began(Some(Link::Cleared), None),
            ("SessionStart", Some("fork")) => {
                let meta = payload
                    .text("/transcript_path")
                    .and_then(|path| jsonl::first_line(path.as_ref()))
                    .unwrap_or_default();
                Event::session_began(
                    Some(Link::Forked),
                    meta["payload"]["forked_from_id"].as_str().map(String::from),
                )
            }
            ("SessionStart", _) => Event::session_began(None, None),
            ("SessionEnd", _) => Event::SessionEnded(None),
            ("UserPromptSubmit", _) => Event::Prompt(payload.turn_start(key, true)),
            (name @ ("Stop" | "Interrupt"), _) => {
                let mut finish = payload.turn_finish(key, name != "Stop");
                finish.tools_go_on = true;
                Event::TurnEnded(finish)
            }
            _ => return None,
        })
    }

    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        rollout::read(source.transcript()?, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        rollout::fork(source.transcript()?, point, cut)
    }

    fn resume(&self, session: &str) -> [String; 2] {
        ["resume".to_owned(), session.to_owned()]
    }

    fn provider(&self, session: &RunningSession<'_>) -> Provider {
        provider::observe(&self.home(), session)
    }

    fn route(&self, request: &RouteRequest<'_>) -> Result<Route, String> {
        provider::route(&self.home(), request)
    }

    /// No setting removes `apply_patch`, so the sandbox forbids writing.
    fn ask(
        &self,
        command: &mut Command,
        _: &Path,
        _: &Route,
    ) -> std::io::Result<Option<NamedTempFile>> {
        command.args(["exec", "--ephemeral", "--skip-git-repo-check", "-s", "read-only"]);
        for feature in ["hooks", "shell_tool", "view_image", "multi_agent", "goals"] {
            command.arg("-c").arg(format!("features.{feature}=false"));
        }
        command.args(["-c", "web_search=\"disabled\""]);
        Ok(None)
    }
}
