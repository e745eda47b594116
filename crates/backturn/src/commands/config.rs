use backturn_core::{Setting, SettingsFile, Workspace};
use serde_json::{Value, json};

use crate::{context::Context, failure::Result, render::json, ui::style};

/// List, read or change settings
#[derive(clap::Args)]
pub struct Config {
    #[command(subcommand)]
    action: Option<Action>,
    /// Use the project's .backturn.toml, not your own config.toml
    #[arg(long, global = true)]
    project: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List every setting, with its value and where that comes from (the default)
    List,
    /// Print one setting's value
    Get {
        /// The setting's name
        key: String,
    },
    /// Change a setting
    Set {
        /// The setting's name
        key: String,
        /// Its value; for a list, its items
        #[arg(required = true)]
        value: Vec<String>,
    },
    /// Return a setting to its default
    Unset {
        /// The setting's name
        key: String,
    },
    /// Print where the settings file is
    Path,
}

impl Config {
    pub fn run(self, context: &Context<'_>) -> Result {
        let env = &context.env;
        let ui = context.ui;
        let file = if self.project { SettingsFile::Project } else { SettingsFile::User };
        // The workspace is not opened, since changing a file must work while one of its values is wrong.
        let root = Workspace::root_of(env, context.dir())?;
        let path = file.path(env, &root);
        let report_change = |verb: &str, key: &str| {
            ui.out().text(format!("{verb} {key} in {}", path.display())).end();
            ui.json(&json!({"key": key, "path": path.to_string_lossy()}));
        };
        match self.action.unwrap_or(Action::List) {
            Action::Set { key, value } => {
                file.set(env, &root, &key, Some(&value))?;
                report_change("Set", &key);
            }
            Action::Unset { key } => {
                file.set(env, &root, &key, None)?;
                report_change("Unset", &key);
            }
            Action::Path => {
                ui.out().text(path.display()).end();
                ui.json(&json!({"path": path.to_string_lossy()}));
            }
            Action::Get { key } => {
                let setting = context.workspace()?.settings().get(&key)?;
                ui.out().text(&setting.value).end();
                ui.json(&describe(setting));
            }
            Action::List => {
                let settings = context.workspace()?.settings().all();
                let mut out = ui.out();
                for setting in settings {
                    let source = match setting.source {
                        Some(file) => format!("set in {}", file.path(env, &root).display()),
                        None => "default".to_owned(),
                    };
                    out.put(style::FAINT, format!("# {} ({source})", setting.about)).end();
                    out.put(style::PLACE, setting.key).text(format!(" = {}", setting.value)).end();
                }
                ui.json(&json!({"settings": json::list(settings, describe)}));
            }
        }
        Ok(())
    }
}

fn describe(setting: &Setting) -> Value {
    let source = match setting.source {
        None => "default",
        Some(SettingsFile::User) => "user",
        Some(SettingsFile::Project) => "project",
    };
    json!({"key": setting.key, "value": setting.value, "source": source, "about": setting.about})
}
