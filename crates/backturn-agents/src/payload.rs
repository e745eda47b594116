//! A hook's payload. The agents share most of its fields, since they follow Claude Code's.

use std::{
    fmt,
    io::{self, BufReader, Read},
    path::PathBuf,
    time::Duration,
};

use backturn_core::{StepFinish, StepStart, Transcript, TurnFinish, TurnStart};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use crate::jsonl;

/// Of a larger payload only the outline is kept.
const LARGEST: u64 = 64 << 20;

/// What is needed to take the checkpoint at all.
const OUTLINE: [&str; 10] = [
    "session_id",
    "transcript_path",
    "cwd",
    "hook_event_name",
    "prompt_id",
    "turn_id",
    "timestamp",
    "agent_id",
    "tool_name",
    "tool_use_id",
];

/// Gathers those fields, and keeps them if the rest cannot be read.
struct Outline<'a>(&'a mut Map<String, Value>);

impl<'de> Visitor<'de> for Outline<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            if OUTLINE.contains(&&*name) {
                self.0.insert(name, fields.next_value::<Option<String>>()?.into());
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// What a tool may write.
pub(crate) enum Writes {
    Nothing,
    /// These paths. If there are none, they could not be told.
    Paths(Vec<String>),
    Anything,
}

pub(crate) struct Payload(pub Value);

impl Payload {
    pub(crate) fn read(mut input: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        (&mut input).take(LARGEST + 1).read_to_end(&mut bytes)?;
        let start = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
        if let Some(whole) = (bytes.len() as u64 <= LARGEST).then(|| jsonl::parse(start)).flatten()
        {
            return Ok(Self(whole));
        }
        let (mut outline, rest) = (Map::new(), (&mut input).take(LARGEST));
        let read = serde_json::Deserializer::from_reader(BufReader::new(start.chain(rest)))
            .deserialize_map(Outline(&mut outline));
        // The agent would take a closed pipe for a broken hook.
        let _ = io::copy(&mut input, &mut io::sink());
        match read {
            Err(cause) if bytes.len() as u64 <= LARGEST => Err(cause.into()),
            _ => Ok(Self(outline.into())),
        }
    }

    /// The text at a JSON pointer, unless it is empty.
    pub(crate) fn text(&self, pointer: &str) -> Option<&str> {
        self.0.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn owned(&self, pointer: &str) -> Option<String> {
        self.text(pointer).map(String::from)
    }

    pub(crate) fn is_true(&self, pointer: &str) -> bool {
        self.0.pointer(pointer) == Some(&Value::Bool(true))
    }

    pub(crate) fn event(&self) -> &str {
        self.text("/hook_event_name").unwrap_or_default()
    }

    pub(crate) fn tool(&self) -> &str {
        self.text("/tool_name").unwrap_or_default()
    }

    pub(crate) fn cwd(&self) -> PathBuf {
        self.text("/cwd").unwrap_or(".").into()
    }

    /// An edit tool, whose input has its path under `field`.
    pub(crate) fn writes_file(&self, field: &str) -> Writes {
        Writes::Paths(self.owned(&format!("/tool_input/{field}")).into_iter().collect())
    }

    fn transcript(&self) -> Option<Transcript> {
        let path = self.owned("/transcript_path")?;
        Some(Transcript { length: std::fs::metadata(&path).map_or(0, |file| file.len()), path })
    }

    pub(crate) fn turn_start(&self, key: Option<String>, stepwise: bool) -> TurnStart {
        let mut start = TurnStart::new(self.text("/prompt").unwrap_or_default());
        (start.key, start.stepwise, start.transcript) = (key, stepwise, self.transcript());
        start
    }

    pub(crate) fn turn_finish(&self, key: Option<String>, interrupted: bool) -> TurnFinish {
        let mut finish = TurnFinish::default();
        (finish.key, finish.interrupted) = (key, interrupted);
        finish.reply = self.owned("/last_assistant_message");
        finish
    }

    /// `None` for a tool that only reads.
    pub(crate) fn step_start(&self, writes: Writes, turn_key: Option<String>) -> Option<StepStart> {
        let mut start = StepStart::new(self.tool());
        start.paths = match writes {
            Writes::Nothing => return None,
            Writes::Paths(paths) if !paths.is_empty() => {
                Some(paths.iter().map(|path| self.cwd().join(path)).collect())
            }
            _ => None,
        };
        (start.call, start.subagent) = (self.owned("/tool_use_id"), self.owned("/agent_id"));
        (start.turn_key, start.transcript) = (turn_key, self.transcript());
        Some(start)
    }

    /// The end of the step that `start` would have begun.
    pub(crate) fn step_finish(&self, start: StepStart) -> StepFinish {
        let mut finish = StepFinish::default();
        let reported = self.0["duration_ms"]
            .as_f64()
            .and_then(|time| Duration::try_from_secs_f64(time / 1000.0).ok());
        // An edit takes no time to speak of.
        finish.ran_for = reported.or(start.paths.is_some().then_some(Duration::ZERO));
        finish.calls = start.call.iter().cloned().collect();
        finish.start = Some(start);
        finish
    }
}

/// The files that a patch in the `*** Begin Patch` format writes.
pub(crate) fn patched_files(patch: Option<&str>) -> Writes {
    let headers = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    let path = |line: &str| {
        headers.iter().find_map(|header| Some(line.trim().strip_prefix(header)?.trim().to_owned()))
    };
    Writes::Paths(patch.unwrap_or_default().lines().filter_map(path).collect())
}
