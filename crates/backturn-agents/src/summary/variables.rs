//! Providers that are chosen by environment variables, which an agent's files can set too.

use std::collections::{BTreeMap, BTreeSet};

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
