//! Editing JSON settings, with their comments and layout left as they are. The layouts of `hooks`
//! and `mcpServers` here are those that most agents share.

use std::path::Path;

use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstObject, CstRootNode},
};
use serde_json::{Value, json};

use super::is_backturn_handler;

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

/// Whether `text` can be read only by a parser that allows comments and trailing commas.
pub(crate) fn is_lenient_json(text: &str) -> bool {
    let strict = serde_json::from_str::<serde::de::IgnoredAny>(text.trim_start_matches(BOM));
    strict.is_err() && parse_settings(text).is_object()
}

fn to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, value)| (name.clone(), to_cst(value))).collect(),
        ),
    }
}

/// Changes the top object of a file that may not exist. If that empties it, the file is removed.
fn edit(
    text: Option<&str>,
    change: impl FnOnce(&CstObject) -> Result<(), String>,
) -> Result<Option<String>, String> {
    let old = text.unwrap_or_default();
    let is_blank = old.trim_start_matches(BOM).trim().is_empty();
    let root = parse(if is_blank { "{}\n" } else { old })?;
    let top = root.object_value_or_create().ok_or("it must hold a JSON object")?;
    let before = root.to_string();
    change(&top)?;
    let mut after = root.to_string();
    if after == before {
        return Ok(text.map(String::from));
    }
    if after.chars().all(|c| c.is_whitespace() || "{}".contains(c)) {
        return Ok(None);
    }
    if old.starts_with(BOM) {
        after.insert(0, BOM);
    }
    Ok(Some(after))
}

fn remove_property(object: &CstObject, name: &str) {
    if let Some(property) = object.get(name) {
        property.remove();
    }
}

/// How a file lists the handlers of one event.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// In groups, each with a list named `hooks`.
    Grouped,
    /// Directly. Such a file must also have a `version`.
    Flat,
}

/// The settings with exactly `wanted` as backturn's handlers. Those that are right already stay
/// where they are, since Codex trusts a hook by its place.
pub(super) fn with_hooks(
    text: Option<&str>,
    wanted: &[(&str, Value)],
    layout: Layout,
) -> Result<Option<String>, String> {
    edit(text, |top| {
        let mut missing: Vec<_> = wanted.iter().collect();
        if let Some(hooks) = top.object_value("hooks") {
            let had_events = !hooks.properties().is_empty();
            for event in hooks.properties() {
                let Some(groups) = event.array_value() else { continue };
                let name =
                    event.name().and_then(|name| name.decoded_value().ok()).unwrap_or_default();
                let had_groups = !groups.elements().is_empty();
                match layout {
                    Layout::Grouped => remove_stale_groups(&groups, &name, &mut missing),
                    Layout::Flat => remove_stale_handlers(&groups, &name, &mut missing),
                }
                let is_wanted = missing.iter().any(|(wanted, _)| *wanted == name);
                if had_groups && !is_wanted && groups.elements().is_empty() {
                    event.remove();
                }
            }
            if had_events && missing.is_empty() && hooks.properties().is_empty() {
                remove_property(top, "hooks");
            }
        }
        if layout == Layout::Flat && !missing.is_empty() && top.get("version").is_none() {
            top.append("version", to_cst(&json!(1)));
        }
        for (event, handler) in missing {
            let hooks = top.object_value_or_create("hooks").ok_or("`hooks` must be an object")?;
            let groups = hooks
                .array_value_or_create(event)
                .ok_or_else(|| format!("`hooks.{event}` must be a list"))?;
            groups.append(match layout {
                Layout::Grouped => to_cst(&json!({"hooks": [handler]})),
                Layout::Flat => to_cst(handler),
            });
        }
        Ok(())
    })
}

/// Calls [`remove_stale_handlers`] for each group, and removes those that this has emptied.
fn remove_stale_groups(groups: &CstArray, event: &str, missing: &mut Vec<&(&str, Value)>) {
    for group in groups.elements() {
        let Some(handlers) = group.as_object().and_then(|group| group.array_value("hooks")) else {
            continue;
        };
        let had_handlers = !handlers.elements().is_empty();
        remove_stale_handlers(&handlers, event, missing);
        if had_handlers && handlers.elements().is_empty() {
            group.remove();
        }
    }
}

/// Removes backturn's handlers from a list. A handler that is in `missing` stays in the list, and
/// is taken off `missing`.
fn remove_stale_handlers(handlers: &CstArray, event: &str, missing: &mut Vec<&(&str, Value)>) {
    for handler in handlers.elements() {
        let value = handler.to_serde_value().unwrap_or_default();
        match missing.iter().position(|(wanted, own)| *wanted == event && *own == value) {
            Some(position) => {
                missing.remove(position);
            }
            None if is_backturn_handler(&value) => handler.remove(),
            None => {}
        }
    }
}

/// The settings with `wanted` as backturn's MCP server. Fields that the user has added to it stay.
pub(super) fn with_mcp_server(
    text: Option<&str>,
    wanted: Option<&Value>,
) -> Result<Option<String>, String> {
    edit(text, |top| {
        let Some(wanted) = wanted else {
            if let Some(servers) = top.object_value("mcpServers")
                && let Some(own) = servers.get("backturn")
            {
                own.remove();
                if servers.properties().is_empty() {
                    remove_property(top, "mcpServers");
                }
            }
            return Ok(());
        };
        let own = top
            .object_value_or_create("mcpServers")
            .and_then(|servers| servers.object_value_or_create("backturn"));
        let own = own.ok_or("`mcpServers` must be an object of objects")?;
        for (name, value) in wanted.as_object().into_iter().flatten() {
            let Some(field) = own.get(name) else {
                own.append(name, to_cst(value));
                continue;
            };
            if field.value().and_then(|old| old.to_serde_value()).as_ref() != Some(value) {
                field.set_value(to_cst(value));
            }
        }
        Ok(())
    })
}
