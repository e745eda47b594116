//! Running Codex without any tool, for a summary.
//!
//! No one setting does that. Features give some tools, each MCP server must be switched off by its
//! name, and the rest come from the model's entry in Codex's catalog.

use std::{io, path::Path, process::Command, sync::atomic::AtomicBool, time::Duration};

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use toml_edit::InlineTable;

use crate::{process, reading::items};

const TIMEOUT: Duration = Duration::from_secs(60);

const FEATURES: [&str; 11] = [
    "hooks",
    "shell_tool",
    "view_image",
    "multi_agent",
    "goals",
    "apps",
    "plugins",
    "image_generation",
    "browser_use",
    "computer_use",
    "sleep_tool",
];

/// Adds the settings to `command`. `choices` are the arguments that choose the profile and the
/// provider. The file that is returned must outlive the command.
pub(super) fn configure(
    command: &mut Command,
    scratch: &Path,
    choices: &[String],
) -> io::Result<NamedTempFile> {
    let mut settings: Vec<String> =
        FEATURES.iter().map(|feature| format!("--config=features.{feature}=false")).collect();
    settings.push("--config=web_search=\"disabled\"".to_owned());
    settings.push("--config=tools.experimental_request_user_input.enabled=false".to_owned());

    let mut servers = InlineTable::new();
    let listed = ask_codex(scratch, &[choices, &settings].concat(), &["mcp", "list", "--json"])?;
    for server in items(&listed) {
        let off = InlineTable::from_iter([("enabled", false)]);
        servers.insert(server["name"].as_str().unwrap_or_default(), off.into());
    }

    // The bundled catalog is the same for every profile, and this command refuses `--profile`.
    let mut catalog = ask_codex(scratch, &settings, &["debug", "models", "--bundled"])?;
    for model in catalog["models"].as_array_mut().into_iter().flatten() {
        let Some(fields) = model.as_object_mut() else { continue };
        for field in ["apply_patch_tool_type", "tool_mode", "multi_agent_version"] {
            fields.insert(field.to_owned(), Value::Null);
        }
        fields.insert("supports_search_tool".to_owned(), false.into());
        fields.insert("experimental_supported_tools".to_owned(), json!([]));
    }
    let mut file = tempfile::Builder::new().suffix(".json").tempfile_in(scratch)?;
    serde_json::to_writer(io::BufWriter::new(&mut file), &catalog)?;
    let path = toml_edit::Value::from(file.path().to_string_lossy().as_ref());

    command.args(settings);
    command.arg(format!("--config=mcp_servers={servers}"));
    command.arg(format!("--config=model_catalog_json={path}"));
    Ok(file)
}

/// What a subcommand prints as JSON. Without that answer a tool could stay, so a failure counts.
fn ask_codex(dir: &Path, options: &[String], words: &[&str]) -> io::Result<Value> {
    let mut command = process::agent_command("codex", dir)?;
    command.args(options).args(words);
    let finished = process::run(&mut command, b"", TIMEOUT, &AtomicBool::new(false))?;
    if let Some(failure) = finished.failure {
        return Err(io::Error::other(format!("`codex {}` failed: {failure}", words.join(" "))));
    }
    Ok(serde_json::from_reader(io::BufReader::new(finished.output))?)
}
