//! opencode: a plugin file that calls the hook with payloads like Claude Code's, and sessions in a
//! database, which are reached through opencode's own export and import. Kilo shares all of this.

pub(crate) mod export;
pub(crate) mod kilo;
mod provider;

use std::path::{Path, PathBuf};

use crate::{
    agent::{AgentSpec, settings_folder},
    claude::hooks::{COMMON_FIELDS, REPLIES, START_LINKS},
    command_line::Syntax,
    hook::{Event, EventKind, EventSpec, Fields, HookSpec, Payload, Quirks, Target, Tools},
    install::{Concern, Fragment, InstallSpec, Invocation, Place, WindowsShell},
    launch::{Input, PlanMode, Terminal},
    version::{Tested, Version},
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "opencode",
    title: "opencode",
    // The plugin sets this variable.
    session_variable: "BACKTURN_SESSION",
    home: || OPENCODE.home(),
    tested: Some(Tested::only(Version(1, 19, 5))),
    hooks: HOOKS,
    install: InstallSpec {
        obstacles: |_, _| OPENCODE.obstacles(),
        windows_shell: WindowsShell::None,
        ..InstallSpec::new(|place, backturn| OPENCODE.fragments(place, backturn))
    },
    terminal: Terminal { switch: |root, session| OPENCODE.switch(root, session), ..TERMINAL },
    conversations: Some(&export::Exports { program: "opencode" }),
    summaries: Some(&OPENCODE),
};

const OPENCODE: Flavor = Flavor {
    name: "opencode",
    settings_files: &["opencode.json", "opencode.jsonc"],
    settings_folders: &[".opencode"],
};

/// The names by which opencode and an agent that is built on it differ.
struct Flavor {
    /// The name of the program, which is also in the names of its folders and variables.
    name: &'static str,
    /// The names of its settings files, the weakest first.
    settings_files: &'static [&'static str],
    /// The folders in which a project can have them, the weakest first.
    settings_folders: &'static [&'static str],
}

const HOOKS: HookSpec = HookSpec {
    events: EVENTS,
    fields: Fields { parent_session: &["/parent_id"], ..COMMON_FIELDS },
    tools: Tools { readers: READERS, editors: EDITORS },
    replies: REPLIES,
    quirks: Quirks { adjust, ..Quirks::NONE },
};

const TERMINAL: Terminal = Terminal {
    syntax: Syntax {
        valued: "--log-level --port --hostname --mdns-domain -m --model -s --session --prompt \
            --agent --replay-limit --worktree",
        lists: "--cors",
        without_conversation: "-v completion acp mcp run debug providers auth agent upgrade \
            uninstall serve web models stats export import github session plugin db console cloud \
            roll-call profile remote daemon config worktree help",
        once_only: "-c --continue -s --session --fork --cloud-fork --prompt --worktree",
        takes_folder: true,
        ..Syntax::NONE
    },
    resume: Some("--session"),
    ready: "ctrl+p",
    plan_mode: Some(PlanMode { sign: "Plan ·", enter: || Input::Keys("\t".to_owned()) }),
    ..Terminal::PLAIN
};

const PLUGIN: &str = include_str!("plugin.js");

/// The events that the plugin sends. It keeps its own timeouts.
const EVENTS: &[EventSpec] = &[
    EventSpec::new("SessionStart", EventKind::SessionStart(START_LINKS)),
    EventSpec::new("UserPromptSubmit", EventKind::Prompt),
    EventSpec::new("PreToolUse", EventKind::ToolStart),
    EventSpec::new("PermissionRequest", EventKind::PermissionRequest),
    EventSpec::new("PostToolUse", EventKind::ToolEnd),
    EventSpec::new("SubagentStop", EventKind::SubagentEnd),
    EventSpec::new("Stop", EventKind::TurnEnd),
    EventSpec::new("StopFailure", EventKind::TurnInterrupted),
    EventSpec::new("SessionEnd", EventKind::SessionEnd(&[])),
];

const EDITORS: &[(&str, Target)] = &[
    ("write", Target::Path("/tool_input/filePath")),
    ("edit", Target::Path("/tool_input/filePath")),
    ("multiedit", Target::Path("/tool_input/filePath")),
    ("apply_patch", Target::Patch("/tool_input/patchText")),
    ("patch", Target::Patch("/tool_input/patchText")),
];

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
    "board_read",
    "kilo_local_recall",
    "backturn_*",
];

fn adjust(payload: &Payload, mut event: Event) -> Option<Event> {
    if let Event::Prompt(start) = &mut event {
        start.after_commands = payload.is_true(&["/ran_commands"]);
    }
    Some(event)
}

impl Flavor {
    fn home(&self) -> PathBuf {
        settings_folder("XDG_CONFIG_HOME", ".config").join(self.name)
    }

    /// The full name of one of the agent's variables, such as `OPENCODE_PURE` for `PURE`.
    fn variable(&self, name: &str) -> String {
        format!("{}_{name}", self.name.to_uppercase())
    }

    /// Whether the agent takes this variable as set.
    fn is_switched_on(&self, name: &str) -> bool {
        std::env::var(self.variable(name)).is_ok_and(|value| value == "1" || value == "true")
    }

    fn plugin_file(&self, place: &Place) -> PathBuf {
        let dir = match place {
            Place::User => self.home(),
            Place::Project(root) => root.join(format!(".{}", self.name)),
        };
        dir.join("plugins/backturn.js")
    }

    fn fragments(&self, place: &Place, backturn: &Invocation) -> Vec<Fragment> {
        vec![Fragment::script(self.plugin_file(place), PLUGIN, backturn, READERS)]
    }

    fn obstacles(&self) -> Vec<Concern> {
        if !self.is_switched_on("PURE") {
            return Vec::new();
        }
        let problem =
            format!("{} is set, so {} loads no plugins", self.variable("PURE"), self.name);
        vec![Concern::new(problem, "Unset it.")]
    }

    /// The plugin does the switch, unless it is one that an earlier backturn has installed.
    fn switch(&self, root: &Path, session: &str) -> Option<Vec<Input>> {
        let is_outdated = |place: &Place| {
            let plugin = std::fs::read_to_string(self.plugin_file(place));
            plugin.is_ok_and(|plugin| !plugin.contains("tui.session.select"))
        };
        let can_switch = ![Place::User, Place::Project(root.to_owned())].iter().any(is_outdated);
        can_switch.then(|| vec![Input::Command(format!("/backturn resume {session}"))])
    }
}
