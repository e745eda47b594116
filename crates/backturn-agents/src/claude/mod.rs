//! Claude Code: hooks in its settings, and a transcript per session.

mod provider;
mod transcript;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use backturn_core::{Cut, Forked, Link, Result, RewindPoint, StepFinish};
use serde_json::Value;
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

pub(crate) struct Claude;

const EVENTS: &[(&str, u32)] = &[
    ("SessionStart", USUAL),
    ("UserPromptSubmit", USUAL),
    ("PreToolUse", BEFORE_WRITE),
    ("PermissionRequest", USUAL),
    ("PostToolUse", USUAL),
    ("PostToolUseFailure", USUAL),
    ("PostToolBatch", USUAL),
    ("SubagentStop", USUAL),
    ("Stop", USUAL),
    ("StopFailure", USUAL),
    ("Interrupt", USUAL),
    ("SessionEnd", USUAL),
];

/// A subagent's own tools have hooks, so the tool that starts it counts as reading.
const READERS: &[&str] = &[
    "Read",
    "Grep",
    "Glob",
    "LS",
    "LSP",
    "NotebookRead",
    "WebFetch",
    "WebSearch",
    "ToolSearch",
    "Skill",
    "Agent",
    "Task",
    "SendMessage",
    "TodoRead",
    "TodoWrite",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskUpdate",
    "TaskOutput",
    "TaskStop",
    "BashOutput",
    "KillShell",
    "AskUserQuestion",
    "EnterPlanMode",
    "ExitPlanMode",
    "ListMcpResourcesTool",
    "ReadMcpResourceTool",
];

fn only_reads(tool: &str) -> bool {
    READERS.contains(&tool) || tool.starts_with("mcp__backturn__")
}

fn writes(payload: &Payload) -> Writes {
    match payload.tool() {
        "Write" | "Edit" | "MultiEdit" => payload.writes_file("file_path"),
        "NotebookEdit" => payload.writes_file("notebook_path"),
        tool if only_reads(tool) => Writes::Nothing,
        _ => Writes::Anything,
    }
}

impl Claude {
    /// The shared `settings.json` is no place for a path of this machine, and its hooks do not run
    /// in a session that starts in a subfolder.
    fn settings(&self, place: &Place) -> PathBuf {
        match place {
            Place::User => self.home().join("settings.json"),
            Place::Project(root) => root.join(".claude/settings.local.json"),
        }
    }
}

impl Adapter for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn session_variable(&self) -> &'static str {
        "CLAUDE_CODE_SESSION_ID"
    }

    fn home(&self) -> PathBuf {
        folder("CLAUDE_CONFIG_DIR", ".claude")
    }

    fn pieces(&self, place: &Place, own: &Own) -> Vec<Piece> {
        let settings = self.settings(place);
        let servers = match place {
            Place::User => folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
            Place::Project(root) => root.join(".mcp.json"),
        };
        // The hook answers the command, which only has to exist.
        let command = format!(
            "---\ndescription: \"{COMMAND_ABOUT}\"\ndisable-model-invocation: true\n---\nSay only that backturn's hook did not answer, and that `backturn doctor` tells why.\n"
        );
        let command = Piece::file(settings.with_file_name("commands/backturn.md"), command);
        vec![Piece::hooks(settings, &own.hook, EVENTS, 1), command, Piece::server(servers, own)]
    }

    fn terminal(&self) -> &'static Terminal {
        &Terminal {
            session_flags: &["--continue", "-c", "--fork-session"],
            session_options: &[
                "--resume",
                "-r",
                "--session-id",
                "--from-pr",
                "--prefill",
                "--worktree",
                "-w",
            ],
            prefill: Some("--prefill"),
            own_process: None,
            ready: "❯",
        }
    }

    fn concerns(&self, _: &Place, dir: &Path) -> Vec<Concern> {
        let files = [
            self.settings(&Place::Project(dir.to_owned())),
            dir.join(".claude/settings.json"),
            self.settings(&Place::User),
        ];
        install::switched_off(&files, "/disableAllHooks", true)
    }

    fn hear(&self, payload: &Payload) -> Option<Event> {
        let key = payload.owned("/prompt_id");
        let link = |pointer| match payload.text(pointer)? {
            "clear" => Some(Link::Cleared),
            "fork" => Some(Link::Forked),
            _ => None,
        };
        Some(match payload.event() {
            "SessionStart" if payload.text("/source") != Some("compact") => {
                Event::session_began(link("/source"), None)
            }
            // `/branch` gives the reason `resume`.
            "SessionEnd" => Event::SessionEnded(
                link("/reason")
                    .or((payload.text("/reason") == Some("resume")).then_some(Link::Forked)),
            ),
            "UserPromptSubmit" => Event::Prompt(payload.turn_start(key, true)),
            "PreToolUse" => Event::ToolBegan(payload.step_start(writes(payload), key)?),
            "PermissionRequest" if !only_reads(payload.tool()) => Event::tool_waits(payload),
            "PostToolUse" | "PostToolUseFailure" => {
                let mut finish = payload.step_finish(payload.step_start(writes(payload), key)?);
                finish.background = payload.is_true("/tool_input/run_in_background")
                    || payload.text("/tool_response/backgroundTaskId").is_some();
                finish.found = payload.owned("/tool_response/originalFile");
                Event::ToolEnded(finish)
            }
            // A call that was denied or invalid has no other end.
            "PostToolBatch" => {
                let calls = payload.0["tool_calls"]
                    .as_array()?
                    .iter()
                    .filter(|call| !call["tool_name"].as_str().is_some_and(only_reads));
                let mut finish = StepFinish::default();
                finish.calls = calls
                    .filter_map(|call| Some(call["tool_use_id"].as_str()?.to_owned()))
                    .collect();
                (!finish.calls.is_empty()).then_some(Event::ToolEnded(finish))?
            }
            "SubagentStop" => Event::subagent_ended(payload)?,
            name @ ("Stop" | "StopFailure" | "Interrupt") => {
                let mut finish = payload.turn_finish(key, name != "Stop");
                let is_unseen = |task: &Value| {
                    !task["type"].as_str().is_some_and(|kind| kind.contains("agent"))
                        && task["status"]
                            .as_str()
                            .is_none_or(|status| matches!(status, "running" | "pending"))
                };
                finish.background = payload.0["background_tasks"]
                    .as_array()
                    .map(|tasks| tasks.iter().any(is_unseen));
                Event::TurnEnded(finish)
            }
            _ => return None,
        })
    }

    /// The payload's folder follows the agent's `cd`, which may lead anywhere.
    fn dir(&self, payload: &Payload) -> PathBuf {
        let cwd = payload.cwd();
        let link = cwd.ancestors().map(|dir| dir.join(".git")).find(|git| git.exists());
        let in_worktree = link
            .and_then(|git| std::fs::read_to_string(git).ok())
            .is_some_and(|text| text.contains("/worktrees/"));
        self.project_dir(payload).filter(|project| !in_worktree && project.is_dir()).unwrap_or(cwd)
    }

    fn project_dir(&self, payload: &Payload) -> Option<PathBuf> {
        let is_own = std::env::var(self.session_variable())
            .ok()
            .is_none_or(|id| payload.text("/session_id") == Some(&id));
        let project = std::env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from);
        project.filter(|project| is_own && project.is_absolute())
    }

    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        transcript::read(source.transcript()?, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        transcript::fork(source.transcript()?, &source.conversation.session, point, cut)
    }

    fn discard(&self, _: Source<'_>, forked: &Forked) {
        if let Some(backups) = forked.transcript.as_deref().and_then(transcript::backups) {
            let _ = std::fs::remove_dir_all(backups); // Claude Code expires what stays.
        }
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
        route: &Route,
    ) -> std::io::Result<Option<NamedTempFile>> {
        command.env_remove("CLAUDECODE").args([
            "-p",
            "--safe-mode",
            "--tools",
            "",
            "--no-session-persistence",
            "--strict-mcp-config",
        ]);
        command.args([
            "--output-format",
            "json",
            "--system-prompt",
            "You summarize conversations.",
        ]);
        // The settings may hold a key, which other users could read in an argument.
        let mut settings = tempfile::Builder::new().suffix(".json").tempfile_in(scratch)?;
        serde_json::to_writer(&mut settings, &route.settings)?;
        command.arg("--settings").arg(settings.path());
        Ok(Some(settings))
    }

    fn answer(&self, output: &str) -> Result<String, Setback> {
        let reply: Value = serde_json::from_str(output).unwrap_or_default();
        // With `verbose` set, the result comes last in a list.
        let reply = reply.as_array().and_then(|events| events.last()).unwrap_or(&reply);
        match reply["result"].as_str() {
            _ if reply["stop_reason"] == "max_tokens" => Err(Setback::CutOff),
            Some(text) if reply["is_error"] != true => Ok(text.to_owned()),
            text => Err(Setback::of_message(text.unwrap_or("its output has no result").to_owned())),
        }
    }
}
