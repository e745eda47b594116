//! Kilo, which is opencode under other names.

use super::{Flavor, HOOKS, TERMINAL, export::Exports};
use crate::{
    agent::AgentSpec,
    install::{InstallSpec, WindowsShell},
    launch::Terminal,
    version::{Tested, Version},
};

pub(crate) static SPEC: AgentSpec = AgentSpec {
    name: "kilo",
    title: "Kilo",
    // The plugin sets this variable.
    session_variable: "BACKTURN_SESSION",
    home: || KILO.home(),
    tested: Some(Tested::only(Version(7, 7, 7))),
    hooks: HOOKS,
    install: InstallSpec {
        obstacles: |_, _| KILO.obstacles(),
        windows_shell: WindowsShell::None,
        ..InstallSpec::new(|place, backturn| KILO.fragments(place, backturn))
    },
    terminal: Terminal { switch: |root, session| KILO.switch(root, session), ..TERMINAL },
    conversations: Some(&Exports { program: "kilo" }),
    summaries: Some(&KILO),
};

const KILO: Flavor = Flavor {
    name: "kilo",
    settings_files: &["opencode.json", "opencode.jsonc", "kilo.json", "kilo.jsonc"],
    settings_folders: &[".kilocode", ".kilo"],
};
