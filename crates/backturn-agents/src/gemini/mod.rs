//! Gemini CLI: an extension, since that needs no edit to the user's files, and a chat log per session.

mod chat;
mod provider;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use backturn_core::{Cut, Forked, Link, Result, RewindPoint, StepStart};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    adapter::{Adapter, Source, folder},
    hook::Event,
    install::{self, BEFORE_WRITE, COMMAND_ABOUT, Concern, Own, Piece, Place, USUAL},
    launch::Terminal,
    payload::{Payload, Writes},
    reading::Reading,
    summary::{
        Setback,
        provider::{Provider, Route, RouteRequest, RunningSession},
    },
};

pub(crate) struct Gemini;

/// In an editor no tool is reported, so there the prompt comes just before the first write.
const EVENTS: &[(&str, u32)] = &[
    ("SessionStart", USUAL),
    ("BeforeAgent", BEFORE_WRITE),
    ("BeforeTool", BEFORE_WRITE),
    ("Notification", USUAL),
    ("AfterTool", USUAL),
    ("AfterAgent", USUAL),
    ("SessionEnd", USUAL),
];

const READERS: &[&str] = &[
    "read_file",
    "read_many_files",
    "list_directory",
    "glob",
    "grep_search",
    "search_file_content",
    "google_web_search",
    "web_fetch",
    "get_internal_docs",
    "activate_skill",
    "ask_user",
    "write_todos",
    "update_topic",
    "complete_task",
    "enter_plan_mode",
    "exit_plan_mode",
    "read_mcp_resource",
    "list_mcp_resources",
    "invoke_agent",
    "list_background_processes",
    "read_background_output",
];

/// The payload names no call, so its input stands for it.
fn step(payload: &Payload) -> Option<StepStart> {
    let writes = match payload.tool() {
        "write_file" | "replace" => payload.writes_file("file_path"),
        tool if READERS.contains(&tool)
            || tool.starts_with("tracker_")
            || tool.starts_with("mcp_backturn_") =>
        {
            Writes::Nothing
        }
        _ => Writes::Anything,
    };
    let mut start = payload.step_start(writes, None)?;
    let mut input = payload.0["tool_input"].clone();
    input.sort_all_objects();
    start.call =
        Some(format!("{}-{:08x}", start.tool, crc32fast::hash(input.to_string().as_bytes())));
    Some(start)
}

impl Adapter for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn session_variable(&self) -> &'static str {
        "GEMINI_SESSION_ID"
    }

    fn home(&self) -> PathBuf {
        folder("GEMINI_CLI_HOME", "").join(".gemini")
    }

    fn pieces(&self, place: &Place, own: &Own) -> Vec<Piece> {
        let hooks = |path| Piece::hooks(path, &own.hook, EVENTS, 1000);
        // The command becomes a prompt, which the hook answers.
        let command = |dir: &Path| {
            Piece::file(
                dir.join("commands/backturn.toml"),
                format!("description = \"{COMMAND_ABOUT}\"\nprompt = \"/backturn {{{{args}}}}\"\n"),
            )
        };
        match place {
            Place::User => {
                let dir = self.home().join("extensions/backturn");
                let manifest = json!({"name": "backturn", "version": "1.0.0", "description": "Checkpoints every turn", "mcpServers": {"backturn": own.server()}});
                vec![
                    Piece::file(dir.join("gemini-extension.json"), format!("{manifest:#}\n")),
                    hooks(dir.join("hooks/hooks.json")),
                    command(&dir),
                ]
            }
            // A project cannot have extensions.
            Place::Project(root) => {
                let settings = root.join(".gemini/settings.json");
                vec![
                    hooks(settings.clone()),
                    Piece::server(settings, own),
                    command(&root.join(".gemini")),
                ]
            }
        }
    }

    fn terminal(&self) -> &'static Terminal {
        &Terminal {
            session_flags: &[],
            session_options: &[
                "--resume",
                "-r",
                "--session-id",
                "--session-file",
                "--prompt-interactive",
                "-i",
                "--worktree",
                "-w",
            ],
            prefill: None,
            own_process: None,
            ready: "Type your message",
        }
    }

    fn concerns(&self, place: &Place, dir: &Path) -> Vec<Concern> {
        let files = [dir.join(".gemini/settings.json"), self.home().join("settings.json")];
        let mut concerns = install::switched_off(&files, "/hooksConfig/enabled", false);
        let read = |name: &str| install::read_settings(&self.home().join(name));
        if *place == Place::User {
            // The last rule that covers the folder decides, and a `!` switches the extension off.
            let rules =
                read("extensions/extension-enablement.json")["backturn"]["overrides"].take();
            let covers =
                |rule: &&str| dir.starts_with(rule.trim_start_matches('!').trim_end_matches('*'));
            let rule =
                rules.as_array().into_iter().flatten().filter_map(Value::as_str).rfind(covers);
            if rule.is_some_and(|rule| rule.starts_with('!')) {
                concerns.push(Concern::new(
                    "the extension is switched off here",
                    "Run `gemini extensions enable backturn`.",
                ));
            }
        } else if read("settings.json")["security"]["folderTrust"]["enabled"] != false
            && std::env::var_os("GEMINI_CLI_TRUST_WORKSPACE").is_none()
        {
            let trusts = |(folder, level): (&String, &Value)| match level.as_str() {
                Some("TRUST_FOLDER") => dir.starts_with(folder),
                Some("TRUST_PARENT") => {
                    Path::new(folder).parent().is_some_and(|parent| dir.starts_with(parent))
                }
                _ => false,
            };
            if !read("trustedFolders.json")
                .as_object()
                .is_some_and(|folders| folders.iter().any(trusts))
            {
                concerns.push(Concern::trust(
                    "Gemini CLI does not trust this folder, and skips its hooks",
                    "Start `gemini` here and trust the folder.",
                ));
            }
        }
        concerns
    }

    fn last_step(&self, place: &Place) -> Option<&'static str> {
        (*place != Place::User)
            .then_some("Gemini CLI runs a project's hooks only once you trust its folder.")
    }

    fn hear(&self, payload: &Payload) -> Option<Event> {
        let cleared = |pointer| (payload.text(pointer) == Some("clear")).then_some(Link::Cleared);
        Some(match payload.event() {
            "SessionStart" => Event::session_began(cleared("/source"), None),
            "SessionEnd" => Event::SessionEnded(cleared("/reason")),
            "BeforeAgent" => Event::Prompt(payload.turn_start(payload.owned("/timestamp"), false)),
            "BeforeTool" => Event::ToolBegan(step(payload)?),
            "Notification" if payload.text("/notification_type") == Some("ToolPermission") => {
                Event::tool_waits(payload)
            }
            "AfterTool" => {
                let mut finish = payload.step_finish(step(payload)?);
                let said = payload.text("/tool_response/llmContent").unwrap_or_default();
                finish.background = payload.is_true("/tool_input/is_background")
                    || said.contains("Background PIDs:");
                finish.found = payload.owned("/tool_response/returnDisplay/originalContent");
                Event::ToolEnded(finish)
            }
            "AfterAgent" => {
                let mut finish = payload.turn_finish(None, false);
                finish.reply = payload.owned("/prompt_response");
                Event::TurnEnded(finish)
            }
            _ => return None,
        })
    }

    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        chat::read(source.transcript()?, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        chat::fork(source.transcript()?, point, cut)
    }

    fn resume(&self, session: &str) -> [String; 2] {
        ["--resume".to_owned(), session.to_owned()]
    }

    fn provider(&self, session: &RunningSession<'_>) -> Provider {
        provider::observe(&self.home(), session)
    }

    fn route(&self, request: &RouteRequest<'_>) -> Result<Route, String> {
        provider::route(&self.home(), request)
    }

    fn ask(
        &self,
        command: &mut Command,
        scratch: &Path,
        _: &Route,
    ) -> std::io::Result<Option<NamedTempFile>> {
        let policy = scratch.join("no-tools.toml");
        std::fs::write(
            &policy,
            "[[rule]]\ntoolName = \"*\"\ndecision = \"deny\"\npriority = 999\n",
        )?;
        command
            .args(["-e", "none", "--skip-trust", "-o", "json", "--policy"])
            .arg(policy)
            .args(["-p", "Write the summary."]);
        Ok(None)
    }

    fn answer(&self, output: &str) -> Result<String, Setback> {
        let reply: Value = serde_json::from_str(output).unwrap_or_default();
        match (reply["error"]["message"].as_str(), reply["response"].as_str()) {
            (None, Some(text)) => Ok(text.to_owned()),
            (message, _) => {
                Err(Setback::of_message(message.unwrap_or("its output has no response").to_owned()))
            }
        }
    }
}
