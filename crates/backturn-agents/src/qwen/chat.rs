//! Qwen Code's chat log: a tree of records, whose messages have the shape of Gemini's API.

use std::path::{Path, PathBuf};

use backturn_core::{Cut, Forked, Result, RewindPoint, Role};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    conversation::{Conversations, Source},
    hook::prompts,
    jsonl::{self, StagedTranscript},
    reading::{Reading, call_text, items, text_of},
    record_log::{BEFORE_ANY_PROMPT, Format},
    relocation::{Relocation, with_folder_named},
    session_files,
};

const FORMAT: Format = Format {
    id: "uuid",
    parent: "parentUuid",
    has_branches: true,
    is_start: |record| record["uuid"].is_string() && record["sessionId"].is_string(),
    prompt: |record| {
        (record["type"] == "user").then(|| prompts::as_typed(&said_in(record)).to_owned())
    },
    read,
    is_setup: |_| false,
    summary: |prompt, text| {
        let mut record = new_record(prompt, "user", BEFORE_ANY_PROMPT);
        record["message"] = json!({"role": "user", "parts": [{"text": text}]});
        record
    },
    title: |prompt, text| {
        let mut record = new_record(prompt, "system", &jsonl::now());
        record["subtype"] = "custom_title".into();
        record["systemPayload"] = json!({"customTitle": text, "titleSource": "manual"});
        Some(record)
    },
};

pub(super) struct ChatLogs;

impl Conversations for ChatLogs {
    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        FORMAT.read(source.transcript()?, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        let path = source.transcript()?;
        let session = Uuid::new_v4().to_string();
        let new_path = path.with_file_name(format!("{session}.jsonl"));
        let old_id = &source.conversation.session;
        let mut staged = StagedTranscript::new(new_path.clone(), &["sessionId"], old_id, session)?;
        FORMAT.fork(path, point, cut, &mut staged)?;
        let forked = staged.finish()?;
        for (from, to) in folders_of(path).iter().zip(folders_of(&new_path)) {
            session_files::copy(from, &to);
        }
        Ok(forked)
    }

    fn place(&self, transcript: &Path, to: Relocation<'_>) -> std::io::Result<PathBuf> {
        Ok(with_folder_named(transcript, 2, &to.dashed_path()))
    }

    fn discard(&self, _: Source<'_>, forked: &Forked) {
        for folder in forked.transcript.as_deref().map(folders_of).unwrap_or_default() {
            session_files::remove(&folder);
        }
    }
}

/// The session's subagents, and its files for Qwen Code's own restore. `log` is
/// `HOME/projects/PROJECT/chats/SESSION.jsonl`.
fn folders_of(log: &Path) -> Vec<PathBuf> {
    let (Some(project), Some(home), Some(session)) =
        (log.ancestors().nth(2), log.ancestors().nth(4), log.file_stem())
    else {
        return Vec::new();
    };
    vec![project.join("subagents").join(session), home.join("file-history").join(session)]
}

/// A record with the session, the folder and the version of `prompt`.
fn new_record(prompt: &Value, kind: &str, time: &str) -> Value {
    json!({
        "uuid": Uuid::new_v4().to_string(),
        "sessionId": prompt["sessionId"],
        "timestamp": time,
        "type": kind,
        "cwd": prompt["cwd"],
        "version": prompt["version"],
    })
}

/// The text of a record's message, without the model's thoughts.
fn said_in(record: &Value) -> String {
    let parts = items(&record["message"]["parts"]).iter().filter(|part| part["thought"] != true);
    parts.filter_map(|part| part["text"].as_str()).collect()
}

fn read(record: &Value, reading: &mut Reading<'_>) {
    match record["type"].as_str() {
        Some("user") => reading.add(Role::User, prompts::as_typed(&said_in(record))),
        Some("assistant") => {
            reading.model.name = record["model"].as_str().map(String::from);
            reading.add(Role::Assistant, &said_in(record));
        }
        _ if record["subtype"] == "chat_compression" => {
            reading.mark_compaction();
            let summary = &record["systemPayload"]["compressedHistory"][0]["parts"];
            reading.add(Role::Summary, &text_of(summary));
        }
        _ => {}
    }
    for part in items(&record["message"]["parts"]) {
        let (call, result) = (&part["functionCall"], &part["functionResponse"]["response"]);
        if !call.is_null() {
            reading.add(Role::Tool, &call_text(&call["name"], &call["args"]));
        } else if let Some(output) = result["output"].as_str() {
            reading.add(Role::Tool, output);
        } else if !result.is_null() {
            reading.add(Role::Tool, &result.to_string());
        }
    }
}
