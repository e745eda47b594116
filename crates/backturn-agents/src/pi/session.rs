//! pi's session file: a header, and then a tree of entries.

use std::path::{Path, PathBuf};

use backturn_core::{Cut, Forked, Result, RewindPoint, Role};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    conversation::{Conversations, Source},
    jsonl::{self, StagedTranscript},
    reading::{Reading, call_text, items, text_of},
    record_log::{BEFORE_ANY_PROMPT, Format},
    relocation::{Relocation, with_folder_named},
};

const FORMAT: Format = Format {
    id: "id",
    parent: "parentId",
    has_branches: true,
    is_start: |header| header["type"] == "session" && header["version"] == 3,
    prompt: |entry| {
        (entry["message"]["role"] == "user").then(|| text_of(&entry["message"]["content"]))
    },
    read,
    // Each system message only changes the ones before it. `custom` is the state of an extension.
    is_setup: |entry| {
        entry["message"]["role"] == "system"
            || matches!(
                entry["type"].as_str(),
                Some("model_change" | "thinking_level_change" | "custom")
            )
    },
    summary: |prompt, text| {
        json!({
            "type": "branch_summary",
            "id": new_id(),
            "timestamp": BEFORE_ANY_PROMPT,
            "fromId": prompt["id"],
            "summary": text,
        })
    },
    title: |_, text| {
        Some(
            json!({"type": "session_info", "id": new_id(), "timestamp": jsonl::now(), "name": text}),
        )
    },
};

pub(super) struct Sessions;

impl Conversations for Sessions {
    fn place(&self, transcript: &Path, to: Relocation<'_>) -> std::io::Result<PathBuf> {
        let path = to.to.to_string_lossy();
        let name = path.trim_start_matches('/').replace(['/', '\\', ':'], "-");
        Ok(with_folder_named(transcript, 1, &format!("--{name}--")))
    }

    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        FORMAT.read(source.transcript()?, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        let path = source.transcript()?;
        let session = Uuid::new_v4().to_string();
        let now = jsonl::now();
        let new_path =
            path.with_file_name(format!("{}_{session}.jsonl", now.replace([':', '.'], "-")));
        // The header is no part of the tree.
        let mut header = jsonl::first_line(path).filter(Value::is_object).unwrap_or_default();
        header["id"] = session.as_str().into();
        header["timestamp"] = now.into();
        header["parentSession"] = path.to_string_lossy().into();

        let mut staged =
            StagedTranscript::new(new_path, &[], &source.conversation.session, session)?;
        staged.add(&header)?;
        FORMAT.fork(path, point, cut, &mut staged)?;
        staged.finish()
    }
}

fn new_id() -> String {
    format!("{:08x}", fastrand::u32(..))
}

fn read(entry: &Value, reading: &mut Reading<'_>) {
    let message = &entry["message"];
    let text = text_of(&message["content"]);
    match (entry["type"].as_str(), message["role"].as_str()) {
        (Some("compaction"), _) => {
            reading.mark_compaction();
            reading.add(Role::Summary, &text_of(&entry["summary"]));
        }
        (Some("branch_summary"), _) => reading.add(Role::Summary, &text_of(&entry["summary"])),
        (_, Some("user")) => reading.add(Role::User, &text),
        (_, Some("toolResult")) => reading.add(Role::Tool, &text),
        (_, Some("assistant")) => {
            reading.model.provider = message["provider"].as_str().map(String::from);
            reading.model.name = message["model"].as_str().map(String::from);
            reading.add(Role::Assistant, &text);
            for call in items(&message["content"]).iter().filter(|part| part["type"] == "toolCall")
            {
                reading.add(Role::Tool, &call_text(&call["name"], &call["arguments"]));
            }
        }
        _ => {}
    }
}
