//! Codex's rollout is a file of numbered lines. The rollout of a fork that Codex makes goes on from
//! a part of another file.
//! A fork that backturn writes stands alone, so that the original can be deleted.

use std::{
    fs,
    path::{Path, PathBuf},
};

use backturn_core::{Cut, Forked, Result, RewindPoint, Role};
use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    conversation::{Conversations, Source, unrecognised},
    jsonl::{self, StagedTranscript, each_line},
    reading::{Reading, SUMMARY_HEADING, call_text, framed_summary, text_of},
};

const MAX_CHAIN_LENGTH: usize = 1000;

pub(super) struct Rollouts;

impl Conversations for Rollouts {
    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        read(source.transcript()?, reading)
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        fork(source.transcript()?, point, cut)
    }

    fn name(&self, forked: &Forked, title: &str) {
        // Without a name, the fork is listed by its first prompt.
        let _ = super::app_server::name_session(&forked.session, title);
    }
}

/// The small fields of a line, which can be parsed without keeping its message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct LineHeader {
    r#type: String,
    payload: PayloadHeader,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PayloadHeader {
    r#type: Option<String>,
    turn_id: Option<String>,
    role: Option<String>,
}

impl LineHeader {
    fn of(line: &[u8]) -> Self {
        jsonl::parse(line).unwrap_or_default()
    }

    fn is_message_or_compaction(&self) -> bool {
        self.payload.role.is_some() || self.r#type == "compacted"
    }

    fn starts_turn(&self, key: Option<&str>) -> bool {
        self.payload.r#type.as_deref() == Some("task_started")
            && key.is_some()
            && self.payload.turn_id.as_deref() == key
    }
}

/// One of the files that make up a session.
struct Segment {
    path: PathBuf,
    /// The file's first line, which describes its session.
    meta: Value,
    /// How many of the file's bytes belong to the chain.
    length: u64,
}

impl Segment {
    fn open(path: PathBuf, length: u64) -> Result<Self> {
        let meta = jsonl::first_line(&path).unwrap_or_default();
        if meta["type"] != "session_meta" || !meta["payload"]["id"].is_string() {
            let why = "it does not start with the session's description";
            return Err(unrecognised(path.display(), why));
        }
        Ok(Self { path, meta, length })
    }

    fn session(&self) -> &str {
        self.meta["payload"]["id"].as_str().unwrap_or_default()
    }

    /// Names the part of another file that this one goes on from, or is null.
    fn history_base(&self) -> &Value {
        &self.meta["payload"]["history_base"]
    }

    /// The file and the length that [`Self::history_base`] names, if all of that is there.
    fn find_base(&self, neighbour: &Path) -> Option<(PathBuf, u64)> {
        let path = find_rollout(neighbour, self.history_base()["thread_id"].as_str()?)?;
        let length = self.history_base()["end_byte_offset"].as_u64()?;
        (path.metadata().ok()?.len() >= length).then_some((path, length))
    }
}

/// The files that make up a session.
struct Chain {
    /// The files that the session's own goes on from, oldest first.
    bases: Vec<Segment>,
    own: Segment,
}

impl Chain {
    fn of(path: &Path) -> Result<Self> {
        let own = Segment::open(path.to_owned(), u64::MAX)?;
        let mut bases = Vec::new();
        let mut oldest = &own;
        while !oldest.history_base().is_null() {
            let base = oldest.find_base(path).filter(|_| bases.len() < MAX_CHAIN_LENGTH);
            let Some((base, length)) = base else {
                let why = "the conversation that it goes on from is missing";
                return Err(unrecognised(oldest.path.display(), why));
            };
            bases.insert(0, Segment::open(base, length)?);
            oldest = &bases[0];
        }
        Ok(Self { bases, own })
    }

    /// Calls `each` with every line of the chain, but for each file's description.
    fn each_line(&self, mut each: impl FnMut(LineHeader, &[u8]) -> Result<()>) -> Result<()> {
        for segment in self.bases.iter().chain([&self.own]) {
            each_line(&segment.path, segment.length, |offset, line| {
                if offset == 0 { Ok(()) } else { each(LineHeader::of(line), line) }
            })?;
        }
        Ok(())
    }
}

fn payload_of(line: &[u8]) -> Value {
    jsonl::parse::<Value>(line).unwrap_or_default()["payload"].take()
}

/// `$CODEX_HOME`, from `sessions/YEAR/MONTH/DAY/FILE` or `archived_sessions/FILE`.
fn home_of(rollout: &Path) -> Option<&Path> {
    rollout
        .ancestors()
        .find(|dir| dir.ends_with("sessions") || dir.ends_with("archived_sessions"))?
        .parent()
}

fn find_rollout(neighbour: &Path, id: &str) -> Option<PathBuf> {
    let home = home_of(neighbour)?;
    let ending = format!("{id}.jsonl");
    let mut folders = vec![home.join("archived_sessions"), home.join("sessions")];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().ends_with(ending.as_bytes()) {
                return Some(entry.path());
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
    None
}

/// Whether an item is Codex's own instructions to the model, and no part of what was said.
fn is_instructions(item: &Value) -> bool {
    let starts = [
        "<environment_context>",
        "<user_instructions>",
        "# AGENTS.md instructions",
        "<turn_aborted>",
    ];
    item["role"] == "developer"
        || (item["role"] == "user"
            && starts.iter().any(|start| text_of(&item["content"]).starts_with(start)))
}

fn read(path: &Path, reading: &mut Reading<'_>) -> Result<()> {
    let chain = Chain::of(path)?;
    reading.model.provider = chain.own.meta["payload"]["model_provider"].as_str().map(String::from);
    chain.each_line(|header, line| {
        if header.starts_turn(reading.key()) {
            reading.mark_prompt();
        }

        match header.r#type.as_str() {
            "compacted" => {
                let summary = text_of(&payload_of(line)["message"]);
                // A summary by backturn has replaced the earlier messages.
                if summary.starts_with(SUMMARY_HEADING) {
                    *reading = Reading {
                        point: reading.point,
                        skip_text: reading.skip_text,
                        found: reading.found,
                        model: reading.model.clone(),
                        ..Reading::default()
                    };
                }
                reading.mark_compaction();
                reading
                    .add(Role::Summary, if summary.is_empty() { "(compacted)" } else { &summary });
            }
            "turn_context" => {
                reading.model.name = payload_of(line)["model"].as_str().map(String::from)
            }
            "response_item" if reading.skip_text && header.payload.role.is_none() => {
                reading.add(Role::Tool, "…")
            }
            "response_item" => add_message(&payload_of(line), reading),
            _ => {}
        }
        Ok(())
    })
}

fn add_message(item: &Value, reading: &mut Reading<'_>) {
    match (item["type"].as_str(), item["role"].as_str()) {
        _ if is_instructions(item) => {}
        (_, Some("user")) => reading.add(Role::User, &text_of(&item["content"])),
        (_, Some("assistant")) => reading.add(Role::Assistant, &text_of(&item["content"])),
        (Some("function_call"), _) => {
            reading.add(Role::Tool, &call_text(&item["name"], &item["arguments"]))
        }
        (Some("custom_tool_call"), _) => {
            reading.add(Role::Tool, &call_text(&item["name"], &item["input"]))
        }
        _ => reading.add(Role::Tool, &text_of(&item["output"])),
    }
}

/// A transcript whose lines are numbered from 0 without a gap, as Codex demands.
struct NumberedLines {
    staged: StagedTranscript,
    next: u64,
    has_ordinals: bool,
}

impl NumberedLines {
    fn copy(&mut self, line: &[u8]) -> Result<()> {
        const FIELD: &str = "\"ordinal\":";
        let payload = line.find("\"payload\"").unwrap_or(line.len());
        let Some(start) = line[..payload].find(FIELD).map(|start| start + FIELD.len()) else {
            return self.staged.copy(line);
        };
        let rest = line[start..].trim_start_with(|c| c == ' ' || c.is_ascii_digit());
        self.staged.start_line(&[&line[..start], self.next.to_string().as_bytes()].concat())?;
        self.next += 1;
        self.staged.copy(rest)
    }

    fn add(&mut self, kind: &str, payload: Value) -> Result<()> {
        let mut line =
            json!({"timestamp": jsonl::now(), "ordinal": 0, "type": kind, "payload": payload});
        if !self.has_ordinals
            && let Some(fields) = line.as_object_mut()
        {
            fields.shift_remove("ordinal");
        }
        self.copy(line.to_string().as_bytes())
    }
}

/// Where Codex would put the rollout of a session that starts now.
fn new_rollout_path(neighbour: &Path, session: &str) -> PathBuf {
    let now = jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::now());
    let name = format!("rollout-{}-{session}.jsonl", now.strftime("%Y-%m-%dT%H-%M-%S"));
    match home_of(neighbour) {
        Some(home) => home.join(now.strftime("sessions/%Y/%m/%d").to_string()).join(name),
        None => neighbour.with_file_name(name),
    }
}

/// Starts the rollout of a new session, with a description that names no other file.
fn start_fork(chain: &Chain) -> Result<NumberedLines> {
    let session = Uuid::now_v7().to_string();
    let path = new_rollout_path(&chain.own.path, &session);
    let id_fields = &["id", "session_id", "thread_id"];
    let mut staged = StagedTranscript::new(path, id_fields, chain.own.session(), session)?;
    for base in &chain.bases {
        staged.also_replace(base.session());
    }

    let mut description = chain.own.meta["payload"].clone();
    description["timestamp"] = jsonl::now().into();
    if let Some(fields) = description.as_object_mut() {
        fields.retain(|field, _| field != "history_base" && !field.starts_with("forked_from"));
    }
    let mut out =
        NumberedLines { staged, next: 0, has_ordinals: chain.own.meta["ordinal"].is_u64() };
    out.add("session_meta", description)?;
    Ok(out)
}

fn summary_message(summary: &str) -> Value {
    let content = json!([{"type": "input_text", "text": framed_summary(summary)}]);
    json!({"type": "message", "role": "user", "content": content})
}

/// Keeps `instructions` as those that are in force after a message or a compaction.
fn track_instructions(instructions: &mut Vec<Value>, mut item: Value) {
    if let Some(history) = item.get_mut("replacement_history").and_then(Value::as_array_mut) {
        *instructions = history.drain(..).filter(is_instructions).collect();
    } else if is_instructions(&item) {
        instructions.push(item);
    }
}

fn fork(path: &Path, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
    let chain = Chain::of(path)?;
    let mut out = start_fork(&chain)?;
    let mut reached = false;
    // What the model still sees of the lines before the prompt, if a summary replaces them.
    let mut history = Vec::new();
    chain.each_line(|header, line| {
        let is_prompt = !reached && header.starts_turn(point.key.as_deref());
        reached |= is_prompt;
        match cut {
            // Codex records its own compactions like this. The earlier turns stay on the screen.
            Cut::SummaryBefore(summary) if is_prompt => {
                history.push(summary_message(summary));
                let message = framed_summary(summary);
                out.add("compacted", json!({"message": message, "replacement_history": history}))?;
            }
            Cut::SummaryBefore(_) if !reached && header.is_message_or_compaction() => {
                track_instructions(&mut history, payload_of(line));
            }
            Cut::SummaryBefore(_) => {}
            Cut::SummaryAfter(summary) if is_prompt => {
                return out.add("response_item", summary_message(summary));
            }
            _ if reached => return Ok(()),
            _ => {}
        }
        out.copy(line)
    })?;
    if !reached && !point.is_end {
        return Err(unrecognised(path.display(), "the prompt has gone from it"));
    }
    out.staged.finish()
}
