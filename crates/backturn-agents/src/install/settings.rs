//! Editing an agent's settings, with their comments and layout left as they are.

use std::path::Path;

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstRootNode},
};
use serde_json::{Value, json};
use toml_edit::DocumentMut;

use super::is_own_command;

const BOM: char = '\u{feff}';

/// Comments and trailing commas are common in settings. Anything looser is a mistake.
fn parse(text: &str) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    CstRootNode::parse(text.trim_start_matches(BOM), &options).map_err(|cause| cause.to_string())
}

/// A settings file's value; null if it is missing or broken.
pub(crate) fn read_settings(path: &Path) -> Value {
    let text = super::files::read(path).ok().flatten();
    parse_settings(&text.unwrap_or_default())
}

/// Like [`read_settings`], from the text of such a file.
pub(crate) fn parse_settings(text: &str) -> Value {
    parse(text).ok().and_then(|root| root.to_serde_value()).unwrap_or_default()
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, value)| (name.clone(), input(value))).collect(),
        ),
    }
}

/// Changes the top object of a file that may not exist. If that leaves it empty, it is gone.
fn edit(
    text: Option<&str>,
    change: impl FnOnce(&CstObject) -> Result<(), String>,
) -> Result<Option<String>, String> {
    let root = parse(
        text.filter(|text| !text.trim_start_matches(BOM).trim().is_empty()).unwrap_or("{}\n"),
    )?;
    let top = root.object_value_or_create().ok_or("it must hold a JSON object")?;
    let before = root.to_string();
    change(&top)?;
    let after = root.to_string();
    Ok(if after == before {
        text.map(String::from)
    } else {
        let is_empty = after.chars().all(|c| c.is_whitespace() || "{}".contains(c));
        (!is_empty).then(|| {
            text.into_iter()
                .flat_map(|text| text.chars().next())
                .filter(|&c| c == BOM)
                .chain(after.chars())
                .collect()
        })
    })
}

/// The settings with exactly `wanted` as backturn's handlers. Those that are right already stay
/// where they are, since Codex trusts a hook by its place.
pub(super) fn with_hooks(
    text: Option<&str>,
    wanted: &[(&str, Value)],
) -> Result<Option<String>, String> {
    edit(text, |top| {
        let mut missing: Vec<_> = wanted.iter().collect();
        if let Some(hooks) = top.object_value("hooks") {
            let had_events = !hooks.properties().is_empty();
            for event in hooks.properties() {
                let name =
                    event.name().and_then(|name| name.decoded_value().ok()).unwrap_or_default();
                let groups =
                    event.array_value().map(|groups| groups.elements()).unwrap_or_default();
                let had_groups = !groups.is_empty();
                groups.into_iter().for_each(|group| weed(group, &name, &mut missing));
                let is_wanted = missing.iter().any(|(wanted, _)| *wanted == name);
                if had_groups
                    && !is_wanted
                    && event.array_value().is_some_and(|groups| groups.elements().is_empty())
                {
                    event.remove();
                }
            }
            if had_events && missing.is_empty() && hooks.properties().is_empty() {
                top.get("hooks").into_iter().for_each(|hooks| hooks.remove());
            }
        }
        for (event, handler) in missing {
            let hooks = top.object_value_or_create("hooks").ok_or("`hooks` must be an object")?;
            let groups = hooks
                .array_value_or_create(event)
                .ok_or_else(|| format!("`hooks.{event}` must be a list"))?;
            groups.append(input(&json!({"hooks": [handler]})));
        }
        Ok(())
    })
}

/// Removes backturn's handlers from a group, but for one that is `missing` no longer.
fn weed(group: CstNode, event: &str, missing: &mut Vec<&(&str, Value)>) {
    let Some(handlers) = group.as_object().and_then(|group| group.array_value("hooks")) else {
        return;
    };
    let mut removed = false;
    for handler in handlers.elements() {
        let value = handler.to_serde_value().unwrap_or_default();
        match missing.iter().position(|(wanted, own)| *wanted == event && *own == value) {
            Some(position) => drop(missing.remove(position)),
            None if value["command"].as_str().is_some_and(is_own_command) => {
                handler.remove();
                removed = true;
            }
            None => {}
        }
    }
    if removed && handlers.elements().is_empty() {
        group.remove();
    }
}

/// The settings with `wanted` as backturn's MCP server. Fields that the user has added to it stay.
pub(super) fn with_server(
    text: Option<&str>,
    wanted: Option<&Value>,
) -> Result<Option<String>, String> {
    edit(text, |top| {
        let Some(wanted) = wanted else {
            if let Some(servers) = top.object_value("mcpServers")
                && let Some(own) = servers.get("backturn")
            {
                own.remove();
                top.get("mcpServers")
                    .filter(|_| servers.properties().is_empty())
                    .into_iter()
                    .for_each(|empty| empty.remove());
            }
            return Ok(());
        };
        let own = top
            .object_value_or_create("mcpServers")
            .and_then(|servers| servers.object_value_or_create("backturn"));
        let own = own.ok_or("`mcpServers` must be an object of objects")?;
        for (name, value) in wanted.as_object().into_iter().flatten() {
            match own.get(name) {
                Some(field)
                    if field.value().and_then(|old| old.to_serde_value()).as_ref()
                        == Some(value) => {}
                Some(field) => field.set_value(input(value)),
                None => drop(own.append(name, input(value))),
            }
        }
        Ok(())
    })
}

/// The same for Codex's `config.toml`, with `wanted` as the program.
pub(super) fn with_toml_server(
    text: Option<&str>,
    wanted: Option<&String>,
) -> Result<Option<String>, String> {
    let old = text.unwrap_or_default();
    let mut document: DocumentMut =
        old.parse().map_err(|cause: toml_edit::TomlError| cause.message().to_owned())?;
    let present = document
        .get("mcp_servers")
        .and_then(|servers| servers.get("backturn")?.get("command")?.as_str());
    if present == wanted.map(String::as_str) {
        return Ok(text.map(String::from));
    }
    let servers = document.entry("mcp_servers").or_insert_with(|| {
        let mut table = toml_edit::Table::new();
        table.set_implicit(true);
        table.into()
    });
    let servers = servers.as_table_like_mut().ok_or("`mcp_servers` must be a table")?;
    if let Some(program) = wanted {
        let own = servers
            .entry("backturn")
            .or_insert_with(toml_edit::table)
            .as_table_like_mut()
            .ok_or("`mcp_servers.backturn` must be a table")?;
        own.insert("command", toml_edit::value(program));
        // Codex gives a server only the variables that are named.
        for (name, words) in [
            ("args", &["mcp"][..]),
            ("env_vars", &["BACKTURN_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"]),
        ] {
            own.insert(name, toml_edit::value(words.iter().copied().collect::<toml_edit::Array>()));
        }
    } else {
        servers.remove("backturn");
    }
    let mut new = document.to_string();
    if old.contains("\r\n") {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok(Some(new).filter(|new| !new.trim().is_empty()))
}
