//! A session as `opencode export` prints it and `opencode import` takes it: its description, and
//! its messages, each with its parts. It is read a message at a time.

use std::{
    fmt,
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::Path,
    sync::atomic::AtomicBool,
    time::Duration,
};

use backturn_core::{Cut, Error, Forked, Result, RewindPoint, Role};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};

use crate::{
    conversation::{Conversations, Source, fork_title, refusal, unrecognised},
    jsonl, process,
    reading::{Reading, call_text, framed_summary, text_of},
    relocation::Relocation,
};

const TIMEOUT: Duration = Duration::from_secs(300);
/// An id is a prefix of four characters, twelve of time, and fourteen at random.
const SORT_KEY_LENGTH: usize = 16;

/// The sessions of opencode, or of an agent that is built on it.
pub(crate) struct Exports {
    pub program: &'static str,
}

impl Conversations for Exports {
    fn read(&self, source: Source<'_>, reading: &mut Reading<'_>) -> Result<()> {
        self.each_message(source, |info, message| {
            read_message(info, &message, reading);
            Ok(())
        })?;
        Ok(())
    }

    fn fork(&self, source: Source<'_>, point: &RewindPoint, cut: &Cut) -> Result<Forked> {
        self.import_part(source, point, cut, None)
    }

    fn copy(&self, source: Source<'_>, point: &RewindPoint, to: Relocation<'_>) -> Result<Forked> {
        self.import_part(source, point, &Cut::Before, Some(to))
    }

    fn discard(&self, source: Source<'_>, forked: &Forked) {
        // If this fails too, the user sees one session more in the agent's list.
        let _ = self.run(source.dir, &["session", "delete", &forked.session]);
    }
}

impl Exports {
    /// Imports `cut` of the conversation as a new session, of the workspace or of a fork of it.
    fn import_part(
        &self,
        source: Source<'_>,
        point: &RewindPoint,
        cut: &Cut,
        relocation: Option<Relocation<'_>>,
    ) -> Result<Forked> {
        let relocate = |value: &mut Value| relocation.iter().for_each(|to| to.in_json(value));
        let file = tempfile::Builder::new().suffix(".json").tempfile().map_err(cannot_write)?;
        let mut writer = ForkWriter::start(file.as_file()).map_err(cannot_write)?;
        let mut reached = false;
        let mut info = self.each_message(source, |info, mut message| {
            relocate(&mut message);
            if !reached && !point.is_end && is_prompt(&message, point.key.as_deref()) {
                reached = true;
                if let Cut::SummaryAfter(summary) | Cut::SummaryBefore(summary) = cut {
                    writer.add(summary_message(&message, summary))?;
                }
            }
            let stays = match cut {
                Cut::SummaryBefore(_) => reached && !is_undone(info, &message),
                _ => !reached,
            };
            if stays { writer.add(message) } else { Ok(()) }
        })?;
        relocate(&mut info);
        if !reached && !point.is_end {
            return Err(self.unrecognised(source, "the prompt has gone from it"));
        }
        info["title"] = fork_title(point, cut).into();
        let mut forked = Forked::default();
        forked.session = writer.finish(&mut info).map_err(cannot_write)?;

        // The session will belong to the folder in which it is imported.
        let dir = info["directory"].as_str().map(Path::new);
        let root = relocation.map_or(source.dir, |relocation| relocation.to);
        let dir = dir.filter(|dir| dir.starts_with(root) && dir.is_dir());
        let output = self.run(dir.unwrap_or(root), &["import", &file.path().to_string_lossy()])?;
        if !io::read_to_string(output).is_ok_and(|output| output.contains(&forked.session)) {
            return Err(refusal(format!("`{} import` did not take the new session", self.program)));
        }
        Ok(forked)
    }

    /// Runs the program without its plugins, and returns its output.
    fn run(&self, dir: &Path, arguments: &[&str]) -> Result<File> {
        let failed = |cause: &dyn fmt::Display| {
            refusal(format!("`{} {}` failed: {cause}", self.program, arguments[0]))
        };
        let mut command =
            process::agent_command(self.program, dir).map_err(|cause| failed(&cause))?;
        command.args(arguments).arg("--pure");
        let finished = process::run(&mut command, b"", TIMEOUT, &AtomicBool::new(false))
            .map_err(|cause| failed(&cause))?;
        match finished.failure {
            Some(failure) => Err(failed(&failure)),
            None => Ok(finished.output),
        }
    }

    /// Exports the session, and reads it as [`parse`] does.
    fn each_message(
        &self,
        source: Source<'_>,
        each: impl FnMut(&Value, Value) -> io::Result<()>,
    ) -> Result<Value> {
        let session = &source.conversation.session;
        if !session.starts_with("ses") {
            return Err(self.unrecognised(source, &format!("that is no id of {}'s", self.program)));
        }
        let exported = self.run(source.dir, &["export", session])?;
        parse(BufReader::new(exported), each, |why| self.unrecognised(source, why))
    }

    fn unrecognised(&self, source: Source<'_>, why: &str) -> Error {
        unrecognised(format!("{}'s session {}", self.program, source.conversation.session), why)
    }
}

fn cannot_write(cause: io::Error) -> Error {
    refusal(format!("cannot write the session to a temporary file: {cause}"))
}

/// Calls `each` with the session's description and each of its messages, and returns the
/// description. `unknown` makes the error for an export of another shape.
pub(crate) fn parse(
    exported: impl BufRead,
    mut each: impl FnMut(&Value, Value) -> io::Result<()>,
    unknown: impl Fn(&str) -> Error,
) -> Result<Value> {
    let repaired = repair_unicode(exported).map_err(cannot_write)?;
    let mut reader = serde_json::Deserializer::from_reader(BufReader::new(repaired));
    let visitor = ExportVisitor { info: Value::Null, each: &mut each };
    reader.deserialize_map(visitor).map_err(|cause| unknown(&cause.to_string()))
}

/// Copies an export to a temporary file, as JSON that serde accepts.
fn repair_unicode(exported: impl BufRead) -> io::Result<File> {
    let mut repaired = BufWriter::new(tempfile::tempfile()?);
    for line in exported.split(b'\n') {
        repaired.write_all(jsonl::repair_unicode(&line?).as_bytes())?;
    }
    let mut file = repaired.into_inner()?;
    file.rewind()?;
    Ok(file)
}

/// Visits the export's top object, and then its list of messages. Both visits give back `info`,
/// the session's description.
struct ExportVisitor<'a> {
    info: Value,
    each: &'a mut dyn FnMut(&Value, Value) -> io::Result<()>,
}

impl<'de> DeserializeSeed<'de> for ExportVisitor<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for ExportVisitor<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a session and its messages")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Value, A::Error> {
        let mut has_messages = false;
        while let Some(field) = fields.next_key::<String>()? {
            match field.as_str() {
                "info" => self.info = fields.next_value()?,
                "messages" if self.info["id"].is_string() => {
                    let messages = ExportVisitor { info: self.info, each: self.each };
                    self.info = fields.next_value_seed(messages)?;
                    has_messages = true;
                }
                _ => {
                    fields.next_value::<IgnoredAny>()?;
                }
            }
        }
        if has_messages { Ok(self.info) } else { Err(de::Error::missing_field("messages")) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut messages: A) -> Result<Value, A::Error> {
        while let Some(message) = messages.next_element::<Value>()? {
            let parts_are_sound =
                message["parts"].as_array().is_some_and(|parts| parts.iter().all(Value::is_object));
            if sort_key(&message["info"]["id"]).is_none() || !parts_are_sound {
                return Err(de::Error::custom("a message has no id or no parts"));
            }
            (self.each)(&self.info, message).map_err(de::Error::custom)?;
        }
        Ok(self.info)
    }
}

/// The start of an id, which a fork by backturn keeps.
fn sort_key(id: &Value) -> Option<&str> {
    id.as_str()?.get(..SORT_KEY_LENGTH)
}

fn is_prompt(message: &Value, key: Option<&str>) -> bool {
    message["info"]["role"] == "user"
        && sort_key(&message["info"]["id"]) == key.and_then(|key| key.get(..SORT_KEY_LENGTH))
}

/// opencode's own `/undo` leaves messages in place until the next prompt.
fn is_undone(info: &Value, message: &Value) -> bool {
    sort_key(&info["revert"]["messageID"])
        .is_some_and(|first| sort_key(&message["info"]["id"]) >= Some(first))
}

fn read_message(info: &Value, message: &Value, reading: &mut Reading<'_>) {
    reading.found |= is_prompt(message, reading.key());
    if is_undone(info, message) {
        return;
    }
    if is_prompt(message, reading.key()) {
        reading.mark_prompt();
    }
    let model = &message["info"]["model"];
    if let (Some(provider), Some(name)) = (model["providerID"].as_str(), model["modelID"].as_str())
    {
        reading.model.provider = Some(provider.to_owned());
        reading.model.name = Some(name.to_owned());
    }
    let role = match &message["info"] {
        info if info["role"] == "user" => Role::User,
        info if info["summary"] == true => Role::Summary,
        _ => Role::Assistant,
    };
    for part in message["parts"].as_array().into_iter().flatten() {
        match part["type"].as_str() {
            Some("compaction") => reading.mark_compaction(),
            Some("text") if part["synthetic"] != true => reading.add(role, &text_of(&part["text"])),
            Some("tool") => {
                let state = &part["state"];
                reading.add(Role::Tool, &call_text(&part["tool"], &state["input"]));
                reading.add(Role::Tool, &(text_of(&state["output"]) + &text_of(&state["error"])));
            }
            _ => {}
        }
    }
}

/// Writes a new session as `opencode import` takes it.
struct ForkWriter<'a> {
    out: BufWriter<&'a File>,
    session: String,
    /// When the session was made, in milliseconds since 1970.
    created: i64,
    /// Gives each old id the same new ending, wherever that id occurs.
    hasher: RandomState,
    has_messages: bool,
}

impl<'a> ForkWriter<'a> {
    fn start(file: &'a File) -> io::Result<Self> {
        let created = jiff::Timestamp::now().as_millisecond();
        // The time is inverted, since sessions sort newest first.
        let time = !(created << 12) & 0xffff_ffff_ffff;
        let random: String = std::iter::repeat_with(fastrand::alphanumeric).take(14).collect();
        let session = format!("ses_{time:012x}{random}");
        let mut out = BufWriter::new(file);
        out.write_all(br#"{"messages":["#)?;
        Ok(Self { out, session, created, hasher: RandomState::new(), has_messages: false })
    }

    fn add(&mut self, mut message: Value) -> io::Result<()> {
        self.renew_ids(&mut message["info"]);
        for part in message["parts"].as_array_mut().into_iter().flatten() {
            self.renew_ids(part);
        }
        let separator = if self.has_messages { "," } else { "" };
        self.has_messages = true;
        write!(self.out, "{separator}{message}")
    }

    /// Gives a message or a part new ids, which sort as the old ones did.
    fn renew_ids(&self, record: &mut Value) {
        for field in ["id", "messageID", "parentID", "tail_start_id"] {
            if let Some(start) = sort_key(&record[field]) {
                let ending = self.hasher.hash_one(record[field].as_str()) >> 8;
                record[field] = format!("{start}{ending:014x}").into();
            }
        }
        record["sessionID"] = self.session.as_str().into();
    }

    /// Makes the old session's description the new one's, and writes it. Returns the new id.
    fn finish(mut self, info: &mut Value) -> io::Result<String> {
        info["id"] = self.session.as_str().into();
        info["time"] = json!({"created": self.created, "updated": self.created});
        if let Some(fields) = info.as_object_mut() {
            fields.retain(|field, _| field != "revert" && field != "share");
        }
        write!(self.out, "],\"info\":{info}}}")?;
        self.out.flush()?;
        Ok(self.session)
    }
}

/// A message with `summary`, that sorts just before `prompt` and has its model.
fn summary_message(prompt: &Value, summary: &str) -> Value {
    let mut info = prompt["info"].clone();
    let time = sort_key(&info["id"])
        .and_then(|start| u64::from_str_radix(start.get(4..)?, 16).ok())
        .unwrap_or(1)
        .saturating_sub(1);
    info["id"] = format!("msg_{time:012x}summary").into();
    info["time"] =
        json!({"created": info["time"]["created"].as_u64().unwrap_or(1).saturating_sub(1)});
    let part = json!({
        "type": "text",
        "text": framed_summary(summary),
        "id": format!("prt_{time:012x}summary"),
        "messageID": info["id"],
    });
    json!({"info": info, "parts": [part]})
}
