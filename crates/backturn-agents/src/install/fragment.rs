//! What backturn adds to one of an agent's files.

use std::path::PathBuf;

use backturn_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::{
    COMMAND_DESCRIPTION, Invocation,
    settings::{self, Layout},
};
use crate::hook::EventSpec;

/// One file's share of a registration.
pub(crate) struct Fragment {
    pub(super) path: PathBuf,
    pub(super) purposes: &'static [Purpose],
    content: Content,
}

/// A thing that `install` adds to an agent, or that `uninstall` removes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The hooks that record.
    Hooks,
    /// The `/backturn` command.
    Command,
    /// The MCP server.
    McpServer,
    /// The agent's record that the user trusts the hooks.
    Trust,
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
    pub(crate) fn whole_file(path: PathBuf, text: String, purposes: &'static [Purpose]) -> Self {
        Self { path, purposes, content: Content::WholeFile(text) }
    }

    /// A slash command in Markdown. The hook answers it, so it only has to exist.
    pub(crate) fn markdown_command(path: PathBuf, further_fields: &str) -> Self {
        let text = format!(
            "---\n{further_fields}description: \"{COMMAND_DESCRIPTION}\"\n\
             disable-model-invocation: true\n---\n\
             Say only that backturn's hook did not answer, and that `backturn doctor` tells why.\n"
        );
        Self::whole_file(path, text, &[Purpose::Command])
    }

    /// A JavaScript module that has the hooks, the command and the MCP server. `source` has
    /// placeholders for them. It starts no hook for the tools in `readers`.
    pub(crate) fn script(
        path: PathBuf,
        source: &str,
        backturn: &Invocation,
        readers: &[&str],
    ) -> Self {
        // The module knows no wildcards.
        let readers: Vec<_> = readers.iter().filter(|name| !name.contains('*')).collect();
        let hook = match backturn.hook_arguments {
            Some([command, agent]) => [&backturn.hook_command, command, agent],
            None => ["/bin/sh", "-c", &backturn.hook_command],
        };
        let mut text = source.to_owned();
        for (placeholder, value) in [
            (r#"["HOOK_COMMAND"]"#, json!(hook)),
            (r#""PROGRAM""#, json!(backturn.program)),
            (r#""ABOUT""#, json!(COMMAND_DESCRIPTION)),
            (r#"["READERS"]"#, json!(readers)),
        ] {
            text = text.replacen(placeholder, &value.to_string(), 1);
        }
        Self::whole_file(path, text, &[Purpose::Hooks, Purpose::Command, Purpose::McpServer])
    }

    /// A part of one of the user's files, which `edit` adds and removes. See [`Editor`].
    pub(crate) fn in_shared_file(
        path: PathBuf,
        purposes: &'static [Purpose],
        edit: impl Fn(Option<&str>, bool) -> Result<Option<String>, String> + 'static,
    ) -> Self {
        Self { path, purposes, content: Content::InSharedFile(Box::new(edit)) }
    }

    /// The entry `backturn` in the `mcpServers` of a JSON settings file.
    pub(crate) fn mcp_server(path: PathBuf, backturn: &Invocation) -> Self {
        let server = backturn.mcp_server();
        Self::in_shared_file(path, &[Purpose::McpServer], move |text, wanted| {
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
        for event in events.iter().filter(|event| backturn.has_event(event)) {
            let timeout = match unit {
                TimeoutUnit::Seconds => event.timeout_seconds,
                TimeoutUnit::Milliseconds => event.timeout_seconds * 1000,
            };
            handlers.push((event.name, backturn.hook_handler(timeout)));
        }
        Self::in_shared_file(path, &[Purpose::Hooks], move |text, wanted| {
            settings::with_hooks(text, if wanted { &handlers } else { &[] }, Layout::Grouped)
        })
    }

    /// Like [`Self::hooks`], for a file in which each event has a plain list of commands.
    pub(crate) fn flat_hooks(path: PathBuf, backturn: &Invocation, events: &[EventSpec]) -> Self {
        let handler = |event: &EventSpec| {
            (
                event.name,
                json!({"command": backturn.hook_command, "timeout": event.timeout_seconds}),
            )
        };
        let handlers: Vec<(&str, Value)> = events.iter().map(handler).collect();
        Self::in_shared_file(path, &[Purpose::Hooks], move |text, wanted| {
            settings::with_hooks(text, if wanted { &handlers } else { &[] }, Layout::Flat)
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
