//! Providers that are chosen by environment variables, which an agent's files can set too.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::provider::{Provider, origin};

pub(crate) type Variables = BTreeMap<String, String>;

/// What a variable means to an agent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// It decides where requests go.
    Destination,
    /// It goes with the destination, as a key or the name of a model does.
    Access,
}

/// The variables of this process that are text.
pub(crate) fn from_process() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// The variables of the nearest `.env` file from `dir` up, or else of the one in the home folder.
/// In each folder, the file in `settings_folder` comes first.
pub(crate) fn from_dotenv(home: &Path, settings_folder: &str, dir: &Path) -> Variables {
    let mut files = dir
        .ancestors()
        .chain(home.parent())
        .flat_map(|folder| [folder.join(settings_folder).join(".env"), folder.join(".env")]);
    let nearest = files.find(|file| file.is_file());
    let bytes = nearest.and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
    // Line by line, so that an open quote in one value does not hide the rest.
    String::from_utf8_lossy(&bytes)
        .lines()
        .filter_map(|line| dotenvy::from_read_iter(line.as_bytes()).next()?.ok())
        .collect()
}

/// How an agent's variables choose its provider.
pub(crate) struct Scheme {
    pub purpose: fn(&str) -> Option<Purpose>,
    /// These are switched off if the session did not have them, wherever the agent might find them.
    pub main_destinations: &'static [&'static str],
    /// The provider that is used if no variable names another.
    pub default_provider: &'static str,
}

impl Scheme {
    pub(crate) fn is_destination(&self, name: &str) -> bool {
        (self.purpose)(name) == Some(Purpose::Destination)
    }

    pub(crate) fn note(&self, variables: &Variables, provider: &mut Provider) {
        for (name, value) in variables {
            if (self.purpose)(name).is_some() && !value.is_empty() {
                provider.note(name, value);
            }
        }
    }

    /// The variables that give an agent the session's provider. `usual` are those that it would
    /// have by itself, and `sources` are the places where the session's values may be found.
    pub(crate) fn restore(
        &self,
        provider: &Provider,
        usual: &Variables,
        sources: &[Variables],
    ) -> Result<Variables, String> {
        let names: BTreeSet<&str> = provider
            .setting_names()
            .chain(usual.keys().map(String::as_str))
            .chain(self.main_destinations.iter().copied())
            .filter(|name| (self.purpose)(name).is_some())
            .collect();
        let is_usual_provider = names.iter().filter(|name| self.is_destination(name)).all(|name| {
            provider.had(name, usual.get(*name).map(String::as_str).filter(|it| !it.is_empty()))
        });

        let mut restored = Variables::new();
        for name in names {
            let mut candidates = sources.iter().filter_map(|source| source.get(name));
            let value = match candidates.find(|value| provider.had(name, Some(value))) {
                Some(value) => value.clone(),
                // Any key for the same provider will do, but no provider gets another's key.
                None if is_usual_provider && !self.is_destination(name) => continue,
                None if provider.had(name, None) => String::new(),
                None => {
                    return Err(format!(
                        "the session's value of {name} is neither in this environment nor in the \
                         agent's settings"
                    ));
                }
            };
            restored.insert(name.to_owned(), value);
        }
        Ok(restored)
    }

    /// Where `variables` send requests, in words.
    pub(crate) fn describe(&self, variables: &Variables) -> String {
        let mut words = Vec::new();
        for (name, value) in variables {
            if !self.is_destination(name) || value.is_empty() {
                continue;
            }
            if name.ends_with("_URL") {
                words.push(origin(value));
            } else {
                words.push(format!("the provider that {name} selects"));
            }
        }
        if words.is_empty() { self.default_provider.to_owned() } else { words.join(" or ") }
    }
}
