//! What backturn adds to one of an agent's files.

use std::path::PathBuf;

use backturn_core::{Error, ErrorKind, Result};
use serde_json::Value;

use super::{Invocation, settings};
use crate::hook::EventSpec;

/// One file's share of a registration.
pub(crate) struct Fragment {
    pub(super) path: PathBuf,
    content: Content,
}

enum Content {
    /// All of a file that belongs to backturn.
    WholeFile(String),
    /// A part of a file that belongs to the user.
    InSharedFile(Box<Editor>),
}

/// Takes a file's text and whether the fragment is wanted in it. Returns the new text, or what is
/// wrong with the file. `None` stands for no file.
type Editor = dyn Fn(Option<&str>, bool) -> Result<Option<String>, String>;

/// What an agent counts a hook's timeout in.
#[derive(Clone, Copy)]
pub(crate) enum TimeoutUnit {
    Seconds,
    Milliseconds,
}

impl Fragment {
    /// A file that belongs to backturn. `text` must have the word `backturn` in it.
    pub(crate) fn whole_file(path: PathBuf, text: String) -> Self {
        Self { path, content: Content::WholeFile(text) }
    }

    /// A part of one of the user's files, which `edit` adds and removes. See [`Editor`].
    pub(crate) fn in_shared_file(
        path: PathBuf,
        edit: impl Fn(Option<&str>, bool) -> Result<Option<String>, String> + 'static,
    ) -> Self {
        Self { path, content: Content::InSharedFile(Box::new(edit)) }
    }

    /// The entry `backturn` in the `mcpServers` of a JSON settings file.
    pub(crate) fn mcp_server(path: PathBuf, backturn: &Invocation) -> Self {
        let server = backturn.mcp_server();
        Self::in_shared_file(path, move |text, wanted| {
            settings::with_mcp_server(text, wanted.then_some(&server))
        })
    }

    /// A handler for each of `events`, among the user's own in the `hooks` of a JSON settings file.
    pub(crate) fn hooks(
        path: PathBuf,
        backturn: &Invocation,
        events: &[EventSpec],
        unit: TimeoutUnit,
    ) -> Self {
        let mut handlers: Vec<(&str, Value)> = Vec::new();
        for event in events {
            let timeout = match unit {
                TimeoutUnit::Seconds => event.timeout_seconds,
                TimeoutUnit::Milliseconds => event.timeout_seconds * 1000,
            };
            handlers.push((event.name, backturn.hook_handler(timeout)));
        }
        Self::in_shared_file(path, move |text, wanted| {
            settings::with_hooks(text, if wanted { &handlers } else { &[] })
        })
    }

    pub(super) fn is_whole_file(&self) -> bool {
        matches!(self.content, Content::WholeFile(_))
    }

    /// The file's text with the fragment in it if that is `wanted`, and else without it. `None`
    /// stands for no file.
    pub(super) fn edit(&self, text: Option<&str>, wanted: bool) -> Result<Option<String>> {
        let is_foreign = || text.is_some_and(|text| !text.contains("backturn"));
        let edited = match &self.content {
            Content::InSharedFile(edit) => edit(text, wanted),
            Content::WholeFile(own) if !is_foreign() => Ok(wanted.then(|| own.clone())),
            Content::WholeFile(_) if wanted => {
                Err("it is someone else's, and backturn needs its name".to_owned())
            }
            Content::WholeFile(_) => Ok(text.map(String::from)),
        };
        edited.map_err(|why| {
            Error::new(ErrorKind::Settings, format!("cannot read {}: {why}", self.path.display()))
                .with_hint("Nothing was changed. Correct that file or move it away, and try again.")
        })
    }
}
