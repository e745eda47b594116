//! opencode's messages name their provider, and layers of settings define it: the user's, the
//! project's, and those that variables name.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::Flavor;
use crate::{
    install::{parse_settings, read_settings},
    summary::{
        Summaries,
        provider::{Provider, Route, RouteRequest, RunningSession, origin},
        variables,
    },
};

impl Flavor {
    /// The settings that `OPENCODE_CONFIG_CONTENT` holds, which overrule all files.
    fn inline_settings(&self) -> Value {
        parse_settings(&std::env::var(self.variable("CONFIG_CONTENT")).unwrap_or_default())
    }

    fn files_in(&self, folder: &Path) -> Vec<PathBuf> {
        self.settings_files.iter().map(|name| folder.join(name)).collect()
    }

    /// The files in the agent's own subfolders of `folder`.
    fn files_below(&self, folder: &Path) -> Vec<PathBuf> {
        self.settings_folders.iter().flat_map(|name| self.files_in(&folder.join(name))).collect()
    }

    /// The project's settings files for a session in `dir`, the outermost first.
    fn project_files(&self, dir: &Path) -> Vec<PathBuf> {
        if self.is_switched_on("DISABLE_PROJECT_CONFIG") {
            return Vec::new();
        }
        let mut files = Vec::new();
        for folder in dir.ancestors() {
            files.splice(..0, [self.files_in(folder), self.files_below(folder)].concat());
            if folder.join(".git").exists() {
                break;
            }
        }
        files
    }

    /// The definitions of all providers, by name, as the agent finds them when it starts in `dir`.
    fn definitions(&self, home: &Path, dir: &Path) -> Result<Value, String> {
        let named_by =
            |name: &str| std::env::var_os(self.variable(name)).map(|path| dir.join(path));
        let mut files = vec![home.join("config.json")];
        files.extend(self.files_in(home));
        files.extend(named_by("CONFIG"));
        files.extend(self.project_files(dir));
        if let Some(user_home) = std::env::home_dir() {
            files.extend(self.files_below(&user_home));
        }
        if let Some(folder) = named_by("CONFIG_DIR") {
            files.extend(self.files_in(&folder));
        }

        let mut definitions = json!({});
        for file in files {
            let settings = read_settings(&file);
            if settings.is_null() && file.metadata().is_ok_and(|file| file.len() > 0) {
                return Err(format!("{} cannot be read", file.display()));
            }
            overlay(&mut definitions, &settings["provider"]);
        }
        overlay(&mut definitions, &self.inline_settings()["provider"]);
        Ok(definitions)
    }
}

/// Merges `layer` into `settings` as opencode does: objects field by field, and the rest whole.
fn overlay(settings: &mut Value, layer: &Value) {
    match (settings, layer) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(new_fields)) => {
            for (name, value) in new_fields {
                overlay(fields.entry(name).or_insert(Value::Null), value);
            }
        }
        (settings, layer) => *settings = layer.clone(),
    }
}

/// The address in a provider's definition, with its `{env:NAME}` filled in.
fn address(definition: &Value) -> Option<String> {
    let pointers = ["/options/baseURL", "/options/endpoint", "/api"];
    let mut address = pointers.iter().find_map(|at| definition.pointer(at)?.as_str())?.to_owned();
    for (name, value) in variables::from_process() {
        address = address.replace(&format!("{{env:{name}}}"), &value);
    }
    Some(address)
}

/// A text that changes whenever a provider's definition or its address does.
fn fingerprint(definition: &Value) -> Option<String> {
    if definition.is_null() {
        return None;
    }
    let mut definition = definition.clone();
    definition.sort_all_objects();
    Some(format!("{definition}\n{}", address(&definition).unwrap_or_default()))
}

/// A provider without an address takes one from a variable such as `ANTHROPIC_BASE_URL`.
fn is_address_variable(name: &str) -> bool {
    name.ends_with("_BASE_URL")
        || ["AZURE_RESOURCE_NAME", "KILO_API_URL", "KILO_API_BASE", "KILO_OPENROUTER_BASE"]
            .contains(&name)
}

impl Summaries for Flavor {
    fn observe(&self, home: &Path, session: &RunningSession<'_>) -> Provider {
        let mut provider = Provider::default();
        for (name, value) in variables::from_process() {
            if is_address_variable(&name) {
                provider.note(&name, &value);
            }
        }
        let definitions = self.definitions(home, session.dir).unwrap_or_else(|cause| {
            provider.doubt = Some(cause);
            Value::Null
        });
        let project: Vec<Value> =
            self.project_files(session.dir).iter().map(|file| read_settings(file)).collect();
        for (name, definition) in definitions.as_object().into_iter().flatten() {
            provider
                .note(&format!("provider.{name}"), &fingerprint(definition).unwrap_or_default());
            // Which of a project's files wins has differed between versions of opencode.
            let mut addresses: Vec<String> = project
                .iter()
                .filter_map(|settings| address(&settings["provider"][name]))
                .collect();
            addresses.dedup();
            if addresses.len() > 1 {
                provider.doubt = Some(format!("the project gives `{name}` more than one address"));
            }
        }
        provider
    }

    fn route(&self, home: &Path, request: &RouteRequest<'_>) -> Result<Route, String> {
        let provider = request.provider;
        let (Some(name), Some(model)) = (&request.model.provider, &request.model.name) else {
            return Err("the session's messages name none".to_owned());
        };
        // The agent runs outside the project, so it is handed the project's definition.
        let usual_definition = self.definitions(home, request.scratch)?[name].take();
        let mut definition = usual_definition.clone();
        overlay(&mut definition, &self.definitions(home, Path::new(&provider.dir))?[name]);
        if !provider.had(&format!("provider.{name}"), fingerprint(&definition).as_deref()) {
            return Err(format!("`{name}` is not defined here as it was for the session"));
        }

        let mut address = address(&definition).filter(|address| !address.is_empty());
        if address.as_ref().is_some_and(|address| address.contains("{file:")) {
            return Err(format!(
                "the address of `{name}` comes from a file, which may have changed"
            ));
        }
        if address.is_none() {
            let environment = variables::from_process();
            let names = provider.setting_names().chain(environment.keys().map(String::as_str));
            for variable in names.filter(|name| is_address_variable(name)) {
                if !provider.had(variable, environment.get(variable).map(String::as_str)) {
                    return Err(format!("{variable} is not set here as it was for the session"));
                }
            }
            address = environment.get(&format!("{}_BASE_URL", name.to_uppercase())).cloned();
        }

        // With no other provider enabled, opencode has none to fall back on.
        let mut settings = json!({"enabled_providers": [name], "disabled_providers": []});
        if definition != usual_definition {
            settings["provider"] = json!({name: definition});
        }
        Ok(Route {
            destination: match address {
                Some(address) => format!("`{name}` at {}", origin(&address)),
                None => format!("`{name}`"),
            },
            model: Some(format!("{name}/{model}")),
            settings,
            ..Route::default()
        })
    }

    fn provider_in_model_name<'a>(&self, model: &'a str) -> Option<&'a str> {
        let (provider, _) = model.split_once('/')?;
        Some(provider)
    }

    fn configure(
        &self,
        command: &mut Command,
        _: &Path,
        route: &Route,
    ) -> io::Result<Option<NamedTempFile>> {
        let agent = json!({
            "mode": "primary",
            "prompt": "You summarize conversations.",
            "permission": {"*": "deny"},
        });
        // A session that is shared would put the conversation on opencode's servers.
        let overrides =
            json!({"snapshot": false, "share": "disabled", "agent": {"backturn-summary": agent}});
        let mut config = self.inline_settings();
        overlay(&mut config, &route.settings);
        overlay(&mut config, &overrides);
        command.env(self.variable("DB"), ":memory:");
        command.env(self.variable("CONFIG_CONTENT"), config.to_string());
        // Kilo's shared server would have none of these settings.
        command.env(self.variable("NO_DAEMON"), "1");
        // There is no `--pure` here, since a plugin may be what logs the user in.
        command.args(["run", "--agent", "backturn-summary", "--title", "summary"]);
        Ok(None)
    }
}
