//! opencode: a plugin file that calls the hook with payloads like Claude Code's, and sessions in a
//! database, which are reached through its own export and import.

pub(crate) mod export;
mod provider;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use backturn_core::{Cut, Forked, Link, Result, RewindPoint};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{
    adapter::{Adapter, Source, folder},
    hook::Event,
    install::{COMMAND_ABOUT, Concern, Own, Piece, Place},
    launch::Terminal,
    payload::{Payload, Writes, patched_files},
    reading::Reading,
    summary::provider::{Provider, Route, RouteRequest, RunningSession},
};

pub(crate) struct Opencode;

const PLUGIN: &str = include_str!("plugin.js");

const READERS: &[&str] = &[
    "read",
    "grep",
    "glob",
    "list",
    "lsp",
    "webfetch",
    "websearch",
    "codesearch",
    "todoread",
    "todowrite",
    "question",
    "skill",
    "task",
    "plan_enter",
    "plan_exit",
    "invalid",
];

fn writes(payload: &Payload) -> Writes {
    match payload.tool() {
        "write" | "edit" | "multiedit" => payload.writes_file("filePath"),
        "apply_patch" | "patch" => patched_files(payload.text("/tool_input/patchText")),
        tool if READERS.contains(&tool) || tool.starts_with("backturn_") => Writes::Nothing,
        _ => Writes::Anything,
    }
}

impl Adapter for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn title(&self) -> &'static str {
        "opencode"
    }

    /// The plugin sets it.
    fn session_variable(&self) -> &'static str {
        "BACKTURN_SESSION"
    }

    fn home(&self) -> PathBuf {
        folder("XDG_CONFIG_HOME", ".config").join("opencode")
    }

    fn pieces(&self, place: &Place, own: &Own) -> Vec<Piece> {
        let dir = match place {
            Place::User => self.home(),
            Place::Project(root) => root.join(".opencode"),
        };
        let values = [
            ("\"HOOK_COMMAND\"", json!(own.hook)),
            ("\"PROGRAM\"", json!(own.program)),
            ("\"ABOUT\"", json!(COMMAND_ABOUT)),
            ("[\"READERS\"]", json!(READERS)),
        ];
        let text = values.iter().fold(PLUGIN.to_owned(), |text, (name, value)| {
            text.replacen(name, &value.to_string(), 1)
        });
        vec![Piece::file(dir.join("plugins/backturn.js"), text)]
    }

    fn terminal(&self) -> &'static Terminal {
        &Terminal {
            session_flags: &["--continue", "-c", "--fork"],
            session_options: &["--session", "-s", "--prompt"],
            prefill: None,
            own_process: None,
            ready: "ctrl+p",
        }
    }

    fn concerns(&self, _: &Place, _: &Path) -> Vec<Concern> {
        let is_pure =
            std::env::var("OPENCODE_PURE").is_ok_and(|value| matches!(&*value, "1" | "true"));
        is_pure
            .then(|| {
                Concern::new("OPENCODE_PURE is set, so opencode loads no plugins", "Unset it.")
            })
            .into_iter()
            .collect()
    }

    fn hear(&self, payload: &Payload) -> Option<Event> {
        let key = payload.owned("/prompt_id");
        Some(match (payload.event(), payload.text("/source")) {
            ("SessionStart", Some("clear")) => {
                Event::session_began(Some(Link::Cleared), payload.owned("/parent_id"))
            }
            ("SessionStart", Some("fork")) => {
                Event::session_began(Some(Link::Forked), payload.owned("/parent_id"))
            }
            ("SessionStart", _) => Event::session_began(None, None),
            ("SessionEnd", _) => Event::SessionEnded(None),
            ("UserPromptSubmit", _) => Event::Prompt(payload.turn_start(key, true)),
            ("PreToolUse", _) => Event::ToolBegan(payload.step_start(writes(payload), key)?),
            ("PermissionRequest", _) => Event::tool_waits(payload),
            ("PostToolUse", _) => {
                Event::ToolEnded(payload.step_finish(payload.step_start(writes(payload), key)?))
            }
            ("SubagentStop", _) => Event::subagent_ended(payload)?,
            (name @ ("Stop" | "StopFailure"), _) => {
                Event::TurnEnded(payload.turn_finish(key, name != "Stop"))
            }
            _ => return None,
        })
    }

    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        export::read(source, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        export::fork(source, point, cut)
    }

    fn discard(&self, source: Source<'_>, forked: &Forked) {
        // If this fails too, the user sees one session more in opencode's list.
        let _ = export::run(source.dir, &["session", "delete", &forked.session]);
    }

    fn resume(&self, session: &str) -> [String; 2] {
        ["--session".to_owned(), session.to_owned()]
    }

    fn provider(&self, session: &RunningSession<'_>) -> Provider {
        provider::observe(&self.home(), session)
    }

    fn provider_in_model_name<'a>(&self, model: &'a str) -> Option<&'a str> {
        Some(model.split_once('/')?.0)
    }

    fn route(&self, request: &RouteRequest<'_>) -> Result<Route, String> {
        provider::route(&self.home(), request)
    }

    fn ask(
        &self,
        command: &mut Command,
        _: &Path,
        route: &Route,
    ) -> std::io::Result<Option<NamedTempFile>> {
        let agent = json!({"mode": "primary", "prompt": "You summarize conversations.", "permission": {"*": "deny"}});
        let mut config = provider::inline_settings();
        provider::overlay(&mut config, &route.settings);
        // A session that is shared would put the conversation on opencode's servers.
        let own =
            json!({"snapshot": false, "share": "disabled", "agent": {"backturn-summary": agent}});
        provider::overlay(&mut config, &own);
        // Not `--pure`: a plugin may be what logs the user in.
        command.env("OPENCODE_DB", ":memory:").env("OPENCODE_CONFIG_CONTENT", config.to_string());
        command.args(["run", "--agent", "backturn-summary", "--title", "summary"]);
        Ok(None)
    }
}
