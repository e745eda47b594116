//! Codex's provider has a name, which its rollout records, and an address. Both come from layers
//! of settings: the user's, a profile, the project's and the command line's.

use std::{collections::BTreeMap, fs, io, path::Path, process::Command};

use backturn_sys::program;
use tempfile::NamedTempFile;
use toml_edit::{DocumentMut, TableLike};

use crate::summary::{
    Summaries,
    provider::{Provider, Route, RouteRequest, RunningSession, origin},
};

const ADDRESS: &str = "address";

/// Settings whose values are text, by their dotted keys.
#[derive(Default, Clone)]
struct Config(BTreeMap<String, String>);

impl Config {
    /// The user's settings, with those of a profile on top.
    fn of_user(home: &Path, profile: Option<&str>) -> Self {
        let mut config = Self::default();
        config.add_file(&home.join("config.toml"));
        if let Some(profile) = profile.or(config.get("profile")).map(String::from) {
            // Older versions of Codex keep profiles in tables of the one file.
            let prefix = format!("profiles.{profile}.");
            for (key, value) in config.0.clone() {
                if let Some(key) = key.strip_prefix(&prefix) {
                    config.0.insert(key.to_owned(), value);
                }
            }
            config.add_file(&home.join(format!("{profile}.config.toml")));
        }
        config
    }

    /// Codex does not start with a file that it cannot read, so such a file changes no provider.
    fn add_file(&mut self, path: &Path) {
        let text = fs::read_to_string(path).unwrap_or_default();
        if let Ok(document) = text.parse::<DocumentMut>() {
            self.add_table("", document.as_table());
        }
    }

    /// Takes the `KEY=VALUE` of a `-c`. A value that is not TOML is plain text.
    fn add_override(&mut self, assignment: &str) {
        if let Ok(document) = assignment.parse::<DocumentMut>() {
            self.add_table("", document.as_table());
        } else if let Some((key, value)) = assignment.split_once('=') {
            self.0.insert(key.trim().to_owned(), value.trim().to_owned());
        }
    }

    fn add_table(&mut self, prefix: &str, table: &dyn TableLike) {
        for (key, item) in table.iter() {
            if let Some(inner) = item.as_table_like() {
                self.add_table(&format!("{prefix}{key}."), inner);
            } else if let Some(text) = item.as_str() {
                self.0.insert(format!("{prefix}{key}"), text.to_owned());
            }
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Every setting that can give this provider an address, the strongest first.
    fn addresses(&self, provider: &str) -> Vec<String> {
        let setting = |key: &str| self.get(key).map(String::from);
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let mut addresses = vec![setting(&format!("model_providers.{provider}.base_url"))];
        match provider {
            "openai" => addresses.extend([
                setting("openai_base_url"),
                variable("OPENAI_BASE_URL"),
                setting("chatgpt_base_url"),
            ]),
            "ollama" | "lmstudio" | "oss" => addresses.extend([
                variable("CODEX_OSS_BASE_URL"),
                variable("CODEX_OSS_PORT").map(|port| format!("http://localhost:{port}")),
            ]),
            _ => {}
        }
        addresses.into_iter().flatten().collect()
    }
}

/// The values of an option, in any of the ways that it can be written.
fn option_values<'a>(arguments: &'a [String], short: Option<&str>, long: &str) -> Vec<&'a str> {
    let mut values = Vec::new();
    let mut words = arguments.iter().map(String::as_str).take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        if word == long || Some(word) == short {
            values.extend(words.next());
        } else if let Some(rest) = word.strip_prefix(long) {
            values.extend(rest.strip_prefix('='));
        } else if let Some(rest) = short.and_then(|short| word.strip_prefix(short)) {
            values.push(rest.strip_prefix('=').unwrap_or(rest));
        }
    }
    values
}

/// The command line of the session. A shared server's says nothing about it.
fn session_arguments(process: Option<u32>) -> Option<Vec<String>> {
    let arguments = program::arguments(process?)?;
    let is_codex =
        |word: &String| word.rsplit('/').next().is_some_and(|it| it.starts_with("codex"));
    let is_server = arguments.iter().any(|word| word == "app-server");
    (arguments.iter().take(2).any(is_codex) && !is_server).then_some(arguments)
}

/// Whether some profile gives the provider another address than `config` does.
fn is_moved_by_a_profile(home: &Path, config: &Config, provider: &str) -> bool {
    fs::read_dir(home).into_iter().flatten().flatten().any(|entry| {
        let mut with_profile = config.clone();
        if entry.file_name().as_encoded_bytes().ends_with(b".config.toml") {
            with_profile.add_file(&entry.path());
        }
        with_profile.addresses(provider) != config.addresses(provider)
    })
}

pub(super) struct CodexSummaries;

impl Summaries for CodexSummaries {
    fn observe(&self, home: &Path, session: &RunningSession<'_>) -> Provider {
        let known_arguments = session_arguments(session.process);
        let arguments = known_arguments.as_deref().unwrap_or_default();
        let has_flag = |flag: &str| arguments.iter().any(|word| word == flag);
        let profile = option_values(arguments, Some("-p"), "--profile").pop();

        let mut config = Config::default();
        if !has_flag("--ignore-user-config") {
            config = Config::of_user(home, profile);
        }
        let folders: Vec<&Path> =
            session.dir.ancestors().take_while(|dir| dir.starts_with(session.root)).collect();
        for folder in folders.into_iter().rev() {
            config.add_file(&folder.join(".codex/config.toml"));
        }
        for assignment in option_values(arguments, Some("-c"), "--config") {
            config.add_override(assignment);
        }
        let name = if has_flag("--oss") {
            let chosen = option_values(arguments, None, "--local-provider").pop();
            chosen.or(config.get("oss_provider")).unwrap_or("oss")
        } else {
            config.get("model_provider").unwrap_or("openai")
        };

        let mut provider = Provider::default();
        provider.note(ADDRESS, &config.addresses(name).join("\n"));
        provider.name = Some(name.to_owned());
        provider.profile = profile.map(String::from);
        if known_arguments.is_none() && is_moved_by_a_profile(home, &config, name) {
            provider.doubt = Some(format!(
                "a profile changes the address of `{name}`, and the session may use it"
            ));
        }
        provider
    }

    fn route(&self, home: &Path, request: &RouteRequest<'_>) -> Result<Route, String> {
        let provider = request.provider;
        let name = request.model.provider.as_deref().ok_or("the session's rollout names none")?;
        if provider.name.as_deref() != Some(name) {
            return Err(format!(
                "the session began with `{name}`, which its settings do not choose"
            ));
        }
        let addresses = Config::of_user(home, provider.profile.as_deref()).addresses(name);
        if !provider.had(ADDRESS, Some(&addresses.join("\n"))) {
            return Err(format!(
                "your settings give `{name}` another address than the session had"
            ));
        }

        let mut arguments =
            vec![format!("--config=model_provider={}", toml_edit::Value::from(name))];
        if let Some(profile) = &provider.profile {
            arguments.push(format!("--profile={profile}"));
        }
        Ok(Route {
            destination: match addresses.first() {
                Some(address) => format!("`{name}` at {}", origin(address)),
                None => format!("`{name}`"),
            },
            model: request.model.name.clone(),
            arguments,
            ..Route::default()
        })
    }

    /// The sandbox forbids writing, in case a newer version has a tool that stays.
    fn configure(
        &self,
        command: &mut Command,
        scratch: &Path,
        route: &Route,
    ) -> io::Result<Option<NamedTempFile>> {
        command.args(["exec", "--ephemeral", "--skip-git-repo-check", "-s", "read-only"]);
        super::no_tools::configure(command, scratch, &route.arguments).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_and_overrides_are_read_in_each_spelling() {
        let line = r#"codex -c a=1 -cb=x --config=c="y" -c=d={e="z"} --configure -- -c f=no"#;
        let arguments: Vec<String> = line.split(' ').map(String::from).collect();
        let mut config = Config::default();
        for assignment in option_values(&arguments, Some("-c"), "--config") {
            config.add_override(assignment);
        }
        let found: Vec<String> =
            config.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        assert_eq!(found, ["b=x", "c=y", "d.e=z"]);
    }
}
