//! The JSON that an agent sends to its hook.

use std::{
    fmt,
    io::{self, BufReader, Read},
};

use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::Fields;
use crate::jsonl;

/// Of a payload with more bytes than this, only the essential fields are kept.
const MAX_SIZE: u64 = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// These fields are kept too, since they tell which agent has sent the payload.
const SIGNS_OF_A_HOST: [&str; 4] =
    ["timestamp", "permission_mode", "conversation_id", "workspace_roots"];

pub(crate) struct Payload {
    pub json: Value,
}

impl Payload {
    pub(super) fn read(mut input: impl Read, fields: &Fields) -> io::Result<Self> {
        let mut bytes = Vec::new();
        (&mut input).take(MAX_SIZE + 1).read_to_end(&mut bytes)?;
        let is_complete = bytes.len() as u64 <= MAX_SIZE;
        let start = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
        if is_complete && let Some(json) = jsonl::parse(start) {
            return Ok(Self { json });
        }

        let mut found = Map::new();
        let stream = BufReader::new(start.chain((&mut input).take(MAX_SIZE)));
        let parsed = serde_json::Deserializer::from_reader(stream)
            .deserialize_map(EssentialFields { fields, found: &mut found });
        // The agent would take a closed pipe for a broken hook.
        let _ = io::copy(&mut input, &mut io::sink());
        match parsed {
            Err(cause) if is_complete => Err(cause.into()),
            _ => Ok(Self { json: found.into() }),
        }
    }

    /// The first text at one of the JSON pointers that is not empty.
    pub(crate) fn text(&self, pointers: &[&str]) -> Option<&str> {
        let mut texts = pointers.iter().filter_map(|pointer| self.json.pointer(pointer)?.as_str());
        texts.find(|text| !text.is_empty())
    }

    /// Like [`Self::text`], as an owned string.
    pub(crate) fn string(&self, pointers: &[&str]) -> Option<String> {
        self.text(pointers).map(String::from)
    }

    /// The command line at one of the JSON pointers. A list of words is joined as for a shell.
    pub(super) fn command_line(&self, pointers: &[&str]) -> Option<String> {
        if let Some(line) = self.string(pointers) {
            return Some(line);
        }
        let words = pointers.iter().find_map(|pointer| self.json.pointer(pointer)?.as_array())?;
        shlex::Quoter::new().allow_nul(true).join(words.iter().filter_map(Value::as_str)).ok()
    }

    pub(super) fn number(&self, pointers: &[&str]) -> Option<f64> {
        pointers.iter().find_map(|pointer| self.json.pointer(pointer)?.as_f64())
    }

    pub(crate) fn has(&self, field: &str) -> bool {
        !self.json[field].is_null()
    }

    pub(crate) fn is_true(&self, pointers: &[&str]) -> bool {
        pointers.iter().any(|pointer| self.json.pointer(pointer) == Some(&Value::Bool(true)))
    }
}

/// Collects a payload's essential fields. They stay in `found` even if the rest cannot be read.
struct EssentialFields<'a> {
    fields: &'a Fields,
    found: &'a mut Map<String, Value>,
}

impl<'de> Visitor<'de> for EssentialFields<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(name) = object.next_key::<String>()? {
            if self.fields.is_essential(&name) || SIGNS_OF_A_HOST.contains(&name.as_str()) {
                self.found.insert(name, object.next_value()?);
            } else {
                object.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
