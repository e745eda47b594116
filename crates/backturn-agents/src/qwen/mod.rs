//! Qwen Code: an extension as in Gemini CLI, hooks like Claude Code's, and a chat log per session.

mod chat;
mod hooks;
mod provider;

use std::path::{Path, PathBuf};

use crate::{
    agent::{AgentSpec, settings_folder},
    command_line::{Argument, Syntax},
    gemini::install::Family,
    install::{Concern, Fragment, InstallSpec, Place, TimeoutUnit, switched_off},
    launch::{self, PlanMode, Terminal},
    version::{Tested, Version},
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "qwen",
    title: "Qwen Code",
    session_variable: "QWEN_CODE_SESSION_ID",
    home,
    tested: Some(Tested::only(Version(0, 24, 4))),
    hooks: hooks::HOOKS,
    install: InstallSpec {
        concerns: |place, dir| {
            Vec::from_iter(FAMILY.disabled_extension(dir).filter(|_| *place == Place::User))
        },
        obstacles,
        ..InstallSpec::new(|place, backturn| FAMILY.fragments(place, backturn))
    },
    terminal: Terminal {
        syntax: SYNTAX,
        resume: Some("--resume"),
        ready: "Type your message",
        switch: launch::confirmed_resume_command,
        plan_mode: PlanMode::by_command("plan mode (shift"),
        ..Terminal::PLAIN
    },
    conversations: Some(&chat::ChatLogs),
    summaries: Some(&provider::QwenSummaries),
};

const FAMILY: Family = Family {
    name: "qwen",
    home,
    events: hooks::EVENTS,
    timeout_unit: TimeoutUnit::Seconds,
    command: |dir| Fragment::markdown_command(dir.join("commands/backturn.md"), ""),
};

const SYNTAX: Syntax = Syntax {
    valued: "--telemetry-target --telemetry-otlp-endpoint --telemetry-otlp-protocol \
        --telemetry-outfile --proxy -m --model -p --prompt -i --prompt-interactive --system-prompt \
        --append-system-prompt --output-style --sandbox-image --approval-mode --channel \
        --mcp-config --openai-logging-dir --openai-api-key --openai-base-url --input-format -o \
        --output-format --json-fd --json-file --json-schema --input-file --session-id \
        --max-session-turns --max-wall-time --max-tool-calls --max-subagent-depth --auth-type",
    optionally_valued: "-r --resume --worktree",
    lists: "--fallback-model --allowed-mcp-server-names --allowed-tools -e --extensions \
        --include-directories --add-dir --core-tools --exclude-tools --disabled-slash-commands",
    without_conversation: "-p --prompt -v --acp -l --list-extensions auth board channel extensions \
        hooks mcp review sandbox serve sessions update",
    once_only: "-i --prompt-interactive -c --continue -r --resume --session-id --fork-session \
        --worktree",
    ..Syntax::NONE
};

fn home() -> PathBuf {
    settings_folder("QWEN_HOME", ".qwen")
}

fn obstacles(dir: &Path, arguments: &[Argument<'_>]) -> Vec<Concern> {
    let mut concerns = switched_off(&FAMILY.settings_files(dir), "/disableAllHooks", true);
    concerns.extend(FAMILY.sandbox(dir, arguments));
    concerns
}
