//! Copilot CLI's record of a session: `events.jsonl`, in a folder with the session's other files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use backturn_core::{Cut, Forked, Result, RewindPoint, Role};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    conversation::{Conversations, Source, fork_title, refusal},
    jsonl::{self, StagedTranscript},
    reading::{Reading, call_text, items, text_of},
    record_log::{BEFORE_ANY_PROMPT, Format},
    relocation::Relocation,
    session_files,
};

const FILE_NAME: &str = "events.jsonl";

/// What a fork gets a copy of: the plan, the task list, and the files for the CLI's own restore.
const CARRIED_OVER: [&str; 6] =
    ["plan.md", "session.db", "files", "research", "checkpoints", "rewind-file-snapshots"];

const FORMAT: Format = Format {
    id: "id",
    parent: "parentId",
    has_branches: false,
    is_start: |event| event["type"] == "session.start",
    prompt: |event| is_own(event, "user.message").then(|| text_of(&event["data"]["content"])),
    read,
    is_setup: |event| {
        let kinds = ["start", "model_change", "mode_changed", "context_changed"];
        kinds.iter().any(|kind| is_own(event, &format!("session.{kind}")))
    },
    summary: |_, text| {
        json!({
            "type": "user.message",
            "data": {"content": text},
            "id": Uuid::new_v4().to_string(),
            "timestamp": BEFORE_ANY_PROMPT,
        })
    },
    title: |_, _| None,
};

pub(super) struct EventLogs;

impl Conversations for EventLogs {
    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        FORMAT.read(log_in(source)?, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        let path = log_in(source)?;
        let old_folder = path.parent().unwrap_or(path);
        let session = Uuid::new_v4().to_string();
        let folder = old_folder.with_file_name(&session);
        let write = || {
            let (new_path, old_id) = (folder.join(FILE_NAME), &source.conversation.session);
            let mut staged = StagedTranscript::new(new_path, &["sessionId"], old_id, session)?;
            FORMAT.fork(path, point, cut, &mut staged)?;
            staged.finish()
        };
        let forked = write().inspect_err(|_| session_files::remove(&folder))?;
        for name in CARRIED_OVER {
            session_files::copy(&old_folder.join(name), &folder.join(name));
        }
        // The CLI makes this file again if it is missing, with no name.
        let _ = describe(old_folder, &folder, &forked.session, &fork_title(point, cut));
        Ok(forked)
    }

    /// The session's description names the folder that the CLI goes to when it resumes.
    fn place(&self, transcript: &Path, to: Relocation<'_>) -> std::io::Result<PathBuf> {
        let description = transcript.with_file_name("workspace.yaml");
        if let Some(text) = backturn_sys::fs::if_found(std::fs::read_to_string(&description))? {
            std::fs::write(description, to.in_text(&text))?;
        }
        Ok(transcript.to_owned())
    }

    fn discard(&self, _: Source<'_>, forked: &Forked) {
        if let Some(folder) = forked.transcript.as_deref().and_then(Path::parent) {
            session_files::remove(folder);
        }
    }
}

/// Where the CLI keeps the events of `session`. Its hooks say so only at the end of a turn.
pub(super) fn log_of(session: &str) -> Option<PathBuf> {
    let is_plain = session.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_plain.then(|| super::sessions_folder().join(session).join(FILE_NAME))
}

pub(super) fn is_log(path: &Path) -> bool {
    path.ends_with(FILE_NAME)
}

fn log_in(source: Source<'_>) -> Result<&Path> {
    if source.conversation.transcript.as_deref().is_some_and(|path| !is_log(path)) {
        return Err(refusal("backturn cannot reach a conversation in VS Code".to_owned()));
    }
    source.transcript()
}

/// Whether the event is of this type, and not a subagent's.
fn is_own(event: &Value, kind: &str) -> bool {
    event["type"] == kind && event["agentId"].is_null()
}

fn read(event: &Value, reading: &mut Reading<'_>) {
    let data = &event["data"];
    match event["type"].as_str().filter(|_| event["agentId"].is_null()) {
        Some("user.message") => reading.add(Role::User, &text_of(&data["content"])),
        Some("assistant.message") => {
            reading.model.name = data["model"].as_str().map(String::from);
            reading.add(Role::Assistant, &text_of(&data["content"]));
            for call in items(&data["toolRequests"]) {
                reading.add(Role::Tool, &call_text(&call["name"], &call["arguments"]));
            }
        }
        Some("tool.execution_complete") => {
            let text = text_of(&data["result"]["content"]) + &text_of(&data["error"]["message"]);
            reading.add(Role::Tool, &text);
        }
        Some("session.compaction_complete") if data["success"] == true => {
            reading.mark_compaction();
            reading.add(Role::Summary, &text_of(&data["summaryContent"]));
        }
        _ => {}
    }
}

/// Writes `workspace.yaml`, from which the CLI lists the session.
fn describe(old_folder: &Path, folder: &Path, session: &str, name: &str) -> std::io::Result<()> {
    let now = jsonl::now();
    // A JSON string is valid YAML.
    let name = Value::from(name);
    let mut text = format!(
        "id: {session}\nname: {name}\nuser_named: true\ncreated_at: {now}\nupdated_at: {now}\n"
    );
    let mut is_kept = false;
    for line in fs::read_to_string(old_folder.join("workspace.yaml"))?.lines() {
        // An indented line goes on with the value before it.
        if !line.starts_with(' ') {
            let key = line.split(':').next().unwrap_or_default();
            is_kept = ["cwd", "git_root", "repository", "branch", "client_name"].contains(&key);
        }
        if is_kept {
            text += &format!("{line}\n");
        }
    }
    fs::write(folder.join("workspace.yaml"), text)
}
