//! Codex's rollout: numbered lines, of which those of a fork go on from a part of another file.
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
    jsonl::{self, Draft, each_line, unrecognised},
    reading::{Reading, SUMMARY_HEADING, call_text, framed, text_of},
};

const MOST_FILES: usize = 1000;

/// The small fields of a line.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    r#type: String,
    payload: Inner,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Inner {
    r#type: Option<String>,
    turn_id: Option<String>,
    role: Option<String>,
}

impl Head {
    fn of(line: &[u8]) -> Self {
        jsonl::parse(line).unwrap_or_default()
    }

    fn starts_turn(&self, key: Option<&str>) -> bool {
        self.payload.r#type.as_deref() == Some("task_started")
            && key.is_some()
            && self.payload.turn_id.as_deref() == key
    }
}

/// The files that make up a session, oldest first, each with its first line and the bytes that count.
struct Chain(Vec<(PathBuf, Value, u64)>);

impl Chain {
    fn of(path: &Path) -> Result<Self> {
        let (mut files, mut next) = (Vec::new(), Some((path.to_owned(), u64::MAX)));
        while let Some((file, length)) = next.take() {
            let meta = jsonl::first_line(&file)
                .filter(|meta| meta["type"] == "session_meta" && meta["payload"]["id"].is_string());
            let meta = meta.ok_or_else(|| {
                unrecognised(file.display(), "it does not start with the session's description")
            })?;
            let base = &meta["payload"]["history_base"];
            if !base.is_null() {
                let found = base["thread_id"]
                    .as_str()
                    .and_then(|id| find_rollout(path, id))
                    .zip(base["end_byte_offset"].as_u64());
                let found = found.filter(|(base, length)| {
                    files.len() < MOST_FILES
                        && base.metadata().is_ok_and(|base| base.len() >= *length)
                });
                next = Some(found.ok_or_else(|| {
                    unrecognised(file.display(), "the conversation that it goes on from is missing")
                })?);
            }
            files.push((file, meta, length));
        }
        files.reverse();
        Ok(Self(files))
    }

    fn each_line(&self, mut each: impl FnMut(Head, &[u8]) -> Result<()>) -> Result<()> {
        self.0.iter().try_for_each(|(file, _, length)| {
            each_line(
                file,
                *length,
                |offset, line| if offset == 0 { Ok(()) } else { each(Head::of(line), line) },
            )
        })
    }
}

/// `$CODEX_HOME`, from `sessions/YEAR/MONTH/DAY/FILE` or `archived_sessions/FILE`.
fn home_of(rollout: &Path) -> Option<&Path> {
    rollout
        .ancestors()
        .find(|dir| dir.ends_with("sessions") || dir.ends_with("archived_sessions"))?
        .parent()
}

fn find_rollout(neighbour: &Path, id: &str) -> Option<PathBuf> {
    let (home, ending) = (home_of(neighbour)?, format!("{id}.jsonl"));
    let mut folders = vec![home.join("archived_sessions"), home.join("sessions")];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().as_encoded_bytes().ends_with(ending.as_bytes()) {
                return Some(entry.path());
            }
            folders.extend(entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| entry.path()));
        }
    }
    None
}

/// Whether an item is Codex's own briefing of the model, and no part of what was said.
fn is_briefing(item: &Value) -> bool {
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

pub(super) fn read(path: &Path, reading: &mut Reading<'_>) -> Result<()> {
    let chain = Chain::of(path)?;
    if let Some((_, meta, _)) = chain.0.last() {
        reading.model.provider = meta["payload"]["model_provider"].as_str().map(String::from);
    }
    chain.each_line(|head, line| {
        if head.starts_turn(reading.key()) {
            reading.at_prompt();
        }
        let item = || jsonl::parse::<Value>(line).unwrap_or_default()["payload"].take();
        match head.r#type.as_str() {
            "compacted" => {
                let summary = text_of(&item()["message"]);
                if summary.starts_with(SUMMARY_HEADING) {
                    *reading = Reading {
                        point: reading.point,
                        skims: reading.skims,
                        found: reading.found,
                        model: reading.model.clone(),
                        ..Reading::default()
                    };
                }
                reading.at_compaction();
                reading
                    .add(Role::Summary, if summary.is_empty() { "(compacted)" } else { &summary });
            }
            "turn_context" => reading.model.name = item()["model"].as_str().map(String::from),
            "response_item" if reading.skims && head.payload.role.is_none() => {
                reading.add(Role::Tool, "…")
            }
            "response_item" => add_message(&item(), reading),
            _ => {}
        }
        Ok(())
    })
}

fn add_message(item: &Value, reading: &mut Reading<'_>) {
    match (item["type"].as_str(), item["role"].as_str()) {
        _ if is_briefing(item) => {}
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

/// A draft whose lines are numbered from 0 without a gap, as Codex demands.
struct Numbered {
    draft: Draft,
    next: u64,
    has_ordinals: bool,
}

impl Numbered {
    fn copy(&mut self, line: &[u8]) -> Result<()> {
        const FIELD: &str = "\"ordinal\":";
        let payload = line.find("\"payload\"").unwrap_or(line.len());
        let Some(start) = line[..payload].find(FIELD).map(|start| start + FIELD.len()) else {
            return self.draft.copy(line);
        };
        let rest = line[start..].trim_start_with(|c| c == ' ' || c.is_ascii_digit());
        self.draft.start_line(&[&line[..start], self.next.to_string().as_bytes()].concat())?;
        self.next += 1;
        self.draft.copy(rest)
    }

    fn add(&mut self, kind: &str, payload: Value) -> Result<()> {
        let mut line =
            json!({"timestamp": jsonl::now(), "ordinal": 0, "type": kind, "payload": payload});
        if !self.has_ordinals {
            line.as_object_mut().map(|line| line.shift_remove("ordinal"));
        }
        self.copy(line.to_string().as_bytes())
    }
}

pub(super) fn fork(path: &Path, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
    let chain = Chain::of(path)?;
    let (new, now) = (
        Uuid::now_v7().to_string(),
        jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::now()),
    );
    let name = format!("rollout-{}-{new}.jsonl", now.strftime("%Y-%m-%dT%H-%M-%S"));
    let target = match home_of(path) {
        Some(home) => home.join(now.strftime("sessions/%Y/%m/%d").to_string()).join(name),
        None => path.with_file_name(name),
    };
    let mut ids = chain.0.iter().filter_map(|(_, meta, _)| meta["payload"]["id"].as_str());
    let mut draft = Draft::new(
        target,
        &["id", "session_id", "thread_id"],
        ids.next().unwrap_or_default(),
        new,
    )?;
    ids.for_each(|id| draft.also_replace(id));

    let mut meta = chain.0.last().map(|(_, meta, _)| meta.clone()).unwrap_or_default();
    let mut out = Numbered { draft, next: 0, has_ordinals: meta["ordinal"].is_u64() };
    let mut meta = meta["payload"].take();
    meta["timestamp"] = jsonl::now().into();
    meta.as_object_mut().into_iter().for_each(|meta| {
        meta.retain(|field, _| field != "history_base" && !field.starts_with("forked_from"))
    });
    out.add("session_meta", meta)?;

    let message = |summary: &str| json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": framed(summary)}]});
    let (mut reached, mut briefing) = (false, Vec::new());
    chain.each_line(|head, line| {
        let is_prompt = !reached && head.starts_turn(point.key.as_deref());
        reached |= is_prompt;
        match cut {
            // This is how Codex records a compaction of its own. The earlier turns stay on the screen.
            Cut::SummaryBefore(summary) if is_prompt => {
                briefing.push(message(summary));
                out.add(
                    "compacted",
                    json!({"message": framed(summary), "replacement_history": briefing}),
                )?;
            }
            Cut::SummaryBefore(_)
                if !reached && (head.r#type == "compacted" || head.payload.role.is_some()) =>
            {
                let mut item = jsonl::parse::<Value>(line).unwrap_or_default()["payload"].take();
                match item.get_mut("replacement_history").and_then(Value::as_array_mut) {
                    Some(kept) => briefing = kept.drain(..).filter(is_briefing).collect(),
                    None => briefing.extend(Some(item).filter(is_briefing)),
                }
            }
            Cut::SummaryBefore(_) => {}
            Cut::SummaryAfter(summary) if is_prompt => {
                return out.add("response_item", message(summary));
            }
            _ if reached => return Ok(()),
            _ => {}
        }
        out.copy(line)
    })?;
    if !reached {
        return Err(unrecognised(path.display(), "the prompt has gone from it"));
    }
    out.draft.finish()
}
