//! Registering with Gemini CLI, or with Qwen Code, which began as a fork of it. For the user,
//! backturn is an extension, since that needs no edit to their files.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{
    command_line::Argument,
    hook::EventSpec,
    install::{
        COMMAND_DESCRIPTION, Concern, Fragment, Invocation, Place, Purpose, TimeoutUnit,
        read_settings,
    },
};

/// What differs between the two.
pub(crate) struct Family {
    /// The name of the program, which is also in the names of its files and variables.
    pub name: &'static str,
    pub home: fn() -> PathBuf,
    pub events: &'static [EventSpec],
    pub timeout_unit: TimeoutUnit,
    /// The slash command, in the folder of an extension or of a project's settings.
    pub command: fn(&Path) -> Fragment,
}

impl Family {
    /// The folder of a project's settings.
    pub(crate) fn project_home(&self, dir: &Path) -> PathBuf {
        dir.join(format!(".{}", self.name))
    }

    /// The settings files for a session in `dir`, the strongest first.
    pub(crate) fn settings_files(&self, dir: &Path) -> [PathBuf; 2] {
        [self.project_home(dir), (self.home)()].map(|home| home.join("settings.json"))
    }

    pub(crate) fn fragments(&self, place: &Place, backturn: &Invocation) -> Vec<Fragment> {
        let hooks = |path| Fragment::hooks(path, backturn, self.events, self.timeout_unit);
        match place {
            Place::User => {
                let dir = (self.home)().join("extensions/backturn");
                let manifest = json!({
                    "name": "backturn",
                    "version": "1.0.0",
                    "description": "Checkpoints every turn",
                    "mcpServers": {"backturn": backturn.mcp_server()},
                });
                let manifest_file = dir.join(format!("{}-extension.json", self.name));
                let manifest = format!("{manifest:#}\n");
                vec![
                    Fragment::whole_file(manifest_file, manifest, &[Purpose::McpServer]),
                    hooks(dir.join("hooks/hooks.json")),
                    (self.command)(&dir),
                ]
            }
            // A project cannot have extensions.
            Place::Project(root) => {
                let dir = self.project_home(root);
                let settings = dir.join("settings.json");
                vec![
                    hooks(settings.clone()),
                    Fragment::mcp_server(settings, backturn),
                    (self.command)(&dir),
                ]
            }
        }
    }

    /// A concern if the extension is switched off in `dir`. The last rule that covers the folder
    /// decides, and a `!` switches it off.
    pub(crate) fn disabled_extension(&self, dir: &Path) -> Option<Concern> {
        let enablement = read_settings(&(self.home)().join("extensions/extension-enablement.json"));
        let rules = enablement["backturn"]["overrides"].as_array()?;
        let covers_dir =
            |rule: &&str| dir.starts_with(rule.trim_start_matches('!').trim_end_matches('*'));
        let deciding_rule = rules.iter().filter_map(Value::as_str).rfind(covers_dir)?;
        deciding_rule.starts_with('!').then(|| {
            let remedy = format!("Run `{} extensions enable backturn`.", self.name);
            Concern::new("the extension is switched off here", remedy)
        })
    }

    /// A concern if the agent will start itself again in a sandbox. The variable overrules the
    /// option, and that overrules the settings.
    pub(crate) fn sandbox(&self, dir: &Path, arguments: &[Argument<'_>]) -> Option<Concern> {
        let variable = format!("{}_SANDBOX", self.name.to_uppercase());
        let is_on = |value: &str| !["", "0", "false"].contains(&value.to_lowercase().trim());
        let by_variable = || {
            let value = std::env::var(&variable).ok().filter(|value| !value.is_empty())?;
            Some((is_on(&value), variable.clone()))
        };
        let by_option = || {
            let option = arguments.iter().rfind(|it| it.is_any_of("-s --sandbox --no-sandbox"))?;
            let is_off = option.is_any_of("--no-sandbox") || option.value()? == "false";
            Some((!is_off, "--sandbox".to_owned()))
        };
        let by_setting = |file: &PathBuf| {
            let is_on = match &read_settings(file)["tools"]["sandbox"] {
                Value::Null => return None,
                Value::String(value) => is_on(value),
                value => *value == true || value["enabled"] == true,
            };
            Some((is_on, format!("`tools.sandbox` in {}", file.display())))
        };
        let (is_on, source) = by_variable()
            .or_else(by_option)
            .or_else(|| self.settings_files(dir).iter().find_map(by_setting))?;
        is_on.then(|| {
            Concern::new(
                format!(
                    "{source} puts the agent in a sandbox, where its hooks cannot reach backturn, \
                     so nothing is recorded"
                ),
                "Switch the sandbox off, or run `backturn watch` in the project from another \
                 terminal, which records the files.",
            )
        })
    }
}

/// The slash command in TOML. It becomes a prompt, which the hook answers.
pub(super) fn toml_command(dir: &Path) -> Fragment {
    let prompt = "/backturn {{args}}";
    let text = format!("description = \"{COMMAND_DESCRIPTION}\"\nprompt = \"{prompt}\"\n");
    Fragment::whole_file(dir.join("commands/backturn.toml"), text, &[Purpose::Command])
}
