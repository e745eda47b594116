//! GitHub Copilot CLI: a hooks file of backturn's own, and a folder per session. VS Code's agent
//! reads the same hooks file, so its payloads are understood too.

mod events;
mod hooks;
mod provider;

use std::path::{Path, PathBuf};

use serde_json::{Map, json};

use crate::{
    agent::{AgentSpec, settings_folder},
    command_line::{Argument, Syntax},
    install::{
        Concern, Fragment, InstallSpec, Invocation, Place, Purpose, WindowsShell, switched_off,
    },
    launch::{self, PlanMode, Terminal},
    version::{Tested, Version},
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "copilot",
    title: "Copilot CLI",
    session_variable: "COPILOT_AGENT_SESSION_ID",
    home,
    tested: Some(Tested::only(Version(1, 0, 102))),
    hooks: hooks::HOOKS,
    install: InstallSpec {
        obstacles,
        last_step,
        windows_shell: WindowsShell::PowerShell,
        ..InstallSpec::new(fragments)
    },
    terminal: Terminal {
        syntax: SYNTAX,
        resume: Some("--resume"),
        ready: "❯",
        switch: launch::resume_command,
        plan_mode: PlanMode::by_command(" Plan ·"),
        ..Terminal::PLAIN
    },
    conversations: Some(&events::EventLogs),
    summaries: Some(&provider::CopilotSummaries),
};

const SYNTAX: Syntax = Syntax {
    valued: "-i --interactive -p --prompt --model --reasoning-effort --context --auto-tier --agent \
        -n --name --session-id -C --log-dir --extension-sdk-path --log-level --stream \
        --output-format --add-dir --attachment --disable-mcp-server --enable-mcp-server \
        --add-github-mcp-toolset --add-github-mcp-tool --plugin-dir --additional-mcp-config \
        --mcp-github-auth --max-autopilot-continues --mode --environment-host \
        --environment-compute-id --dynamic-retrieval --max-ai-credits --usage-output-file",
    optionally_valued: "-r --resume --connect --share --bash-env --mouse",
    lists: "--allow-tool --deny-tool --available-tools --excluded-tools --secret-env-vars \
        --allow-url --deny-url",
    without_conversation: "-p --prompt -v --acp app login help init config update version workflow \
        sessions memories plugin mcp skill instruction lsp sandbox completion",
    once_only: "-i --interactive -r --resume --continue -n --name --session-id --connect \
        --attachment",
    folder_options: "-C",
    ..Syntax::NONE
};

fn home() -> PathBuf {
    settings_folder("COPILOT_HOME", ".copilot")
}

/// The folder that holds the folders of all sessions.
fn sessions_folder() -> PathBuf {
    home().join("session-state")
}

fn fragments(place: &Place, backturn: &Invocation) -> Vec<Fragment> {
    let (dir, servers) = match place {
        Place::User => (home(), "mcp-config.json"),
        Place::Project(root) => (root.join(".github"), "mcp.json"),
    };
    let shell = if backturn_sys::child::HAS_POSIX_SHELLS { "bash" } else { "powershell" };
    let mut hooks = Map::new();
    for event in SPEC.hooks.events {
        let handler = json!({
            "type": "command",
            shell: backturn.hook_command,
            "timeoutSec": event.timeout_seconds,
        });
        hooks.insert(event.name.to_owned(), json!([handler]));
    }
    let hooks = format!("{:#}\n", json!({"version": 1, "hooks": hooks}));
    vec![
        Fragment::whole_file(dir.join("hooks/backturn.json"), hooks, &[Purpose::Hooks]),
        // Its slash commands are skills.
        Fragment::markdown_command(dir.join("skills/backturn/SKILL.md"), "name: backturn\n"),
        Fragment::mcp_server(dir.join(servers), backturn),
    ]
}

fn last_step(place: &Place) -> Option<&'static str> {
    (*place != Place::User)
        .then_some("Copilot CLI runs a project's hooks only once you trust its folder.")
}

fn obstacles(dir: &Path, _: &[Argument<'_>]) -> Vec<Concern> {
    let files = [
        dir.join(".github/copilot/settings.local.json"),
        dir.join(".github/copilot/settings.json"),
        home().join("settings.json"),
    ];
    switched_off(&files, "/disableAllHooks", true)
}
