//! Editing Codex's `config.toml`, with the user's comments and layout kept.

use toml_edit::{Array, DocumentMut, Table, TomlError};

/// Codex gives a server only the variables that its entry names.
const PASSED_VARIABLES: [&str; 3] = ["BACKTURN_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"];

/// The text of a file that may not exist, after `change`. If that empties it, the file is removed.
pub(super) fn edit(
    text: Option<&str>,
    change: impl FnOnce(&mut DocumentMut) -> Result<(), String>,
) -> Result<Option<String>, String> {
    let old = text.unwrap_or_default();
    let mut document: DocumentMut =
        old.parse().map_err(|cause: TomlError| cause.message().to_owned())?;
    let before = document.to_string();
    change(&mut document)?;
    let mut new = document.to_string();
    if new == before {
        return Ok(text.map(String::from));
    }
    if old.contains("\r\n") {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok(Some(new).filter(|new| !new.trim().is_empty()))
}

/// The file's text with `program` as backturn's MCP server, or with no such server.
pub(super) fn with_mcp_server(
    text: Option<&str>,
    program: Option<&str>,
) -> Result<Option<String>, String> {
    edit(text, |document| {
        let registered = document
            .get("mcp_servers")
            .and_then(|servers| servers.get("backturn")?.get("command")?.as_str());
        if registered == program {
            return Ok(());
        }
        let servers = document.entry("mcp_servers").or_insert_with(|| {
            let mut table = Table::new();
            table.set_implicit(true);
            table.into()
        });
        let servers = servers.as_table_like_mut().ok_or("`mcp_servers` must be a table")?;
        let Some(program) = program else {
            servers.remove("backturn");
            return Ok(());
        };
        let entry = servers.entry("backturn").or_insert_with(toml_edit::table);
        let entry = entry.as_table_like_mut().ok_or("`mcp_servers.backturn` must be a table")?;
        entry.insert("command", toml_edit::value(program));
        entry.insert("args", toml_edit::value(Array::from_iter(["mcp"])));
        entry.insert("env_vars", toml_edit::value(Array::from_iter(PASSED_VARIABLES)));
        Ok(())
    })
}
