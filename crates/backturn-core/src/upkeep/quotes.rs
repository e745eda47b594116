//! Prompts, replies, commands and labels that quote a forgotten file, as when a key was pasted for
//! the agent to save.

use std::collections::{BTreeSet, HashSet};

use gix_object::Kind;

use crate::{
    base::{error::Result, id::Id},
    history::{Event, Record, Text},
    store::{Batch, Objects},
};

const MARK: &str = "[forgotten]";
/// More than this is no file of secrets, and its lines would match much that is harmless.
const MOST_BYTES: u64 = 256 << 10;

/// The lines and values of some files that could be a secret, the longest first.
pub(super) struct Quotes(Vec<String>);

impl Quotes {
    pub(super) fn of(objects: &Objects, blobs: &HashSet<Id>) -> Result<Self> {
        if blobs.iter().map(|&id| objects.size(id)).sum::<Result<u64>>()? > MOST_BYTES {
            return Ok(Self(Vec::new()));
        }
        let mut found = BTreeSet::new();
        for &id in blobs {
            for line in String::from_utf8_lossy(&objects.read(id)?).lines() {
                let value = line.split_once(['=', ':']).map(|(_, value)| value);
                let parts = [line].into_iter().chain(value);
                let parts = parts.map(|part| part.trim_matches([' ', '\t', '"', '\'', ',']));
                let is_odd = |part: &&str| {
                    part.len() >= 16 || (part.len() >= 8 && part.contains(char::is_numeric))
                };
                found.extend(parts.filter(is_odd).map(String::from));
            }
        }
        let mut quotes = Vec::from_iter(found);
        quotes.sort_by_key(|quote| std::cmp::Reverse(quote.len()));
        Ok(Self(quotes))
    }

    /// `None` if `text` has no quote.
    fn blank(&self, text: &str) -> Option<String> {
        let mut quoted = self.0.iter().filter(|quote| text.contains(*quote)).peekable();
        quoted.peek()?;
        Some(quoted.fold(text.to_owned(), |text, quote| text.replace(quote, MARK)))
    }

    /// Returns whether `text` quotes anything. With a batch, that is blanked out.
    fn redact_text(
        &self,
        text: &mut Text,
        objects: &Objects,
        batch: Option<&Batch<'_>>,
    ) -> Result<bool> {
        let Some(blanked) = self.blank(&text.read(objects)?) else { return Ok(false) };
        if let Some(batch) = batch {
            *text = Text::store(&blanked, batch)?;
        }
        Ok(true)
    }

    /// Blanks out what `name` quotes, and returns whether there was anything.
    fn redact_name(&self, name: &mut String) -> bool {
        let Some(blanked) = self.blank(name) else { return false };
        *name = blanked;
        true
    }

    /// Returns whether `record` quotes anything. With a batch, that is blanked out.
    pub(super) fn redact(
        &self,
        record: &mut Record,
        objects: &Objects,
        batch: Option<&Batch<'_>>,
    ) -> Result<bool> {
        match &mut record.event {
            _ if self.0.is_empty() => {}
            Event::TurnBegin { prompt: text, .. }
            | Event::Interjection { prompt: text, .. }
            | Event::TurnEnd { reply: Some(text), .. } => {
                return self.redact_text(text, objects, batch);
            }
            Event::Baseline { messages: Some(id), .. } => {
                if let Some((blanked, batch)) =
                    self.blank(&String::from_utf8_lossy(&objects.read(*id)?)).zip(batch)
                {
                    // The messages are JSON, and a quote may have matched its punctuation.
                    let is_sound = serde_json::from_str::<serde_json::Value>(&blanked).is_ok();
                    *id =
                        batch.add(Kind::Blob, if is_sound { blanked.as_bytes() } else { b"[]" })?;
                }
            }
            Event::Label { text, .. } => return Ok(self.redact_name(text)),
            Event::StepBegin { tool, command, .. } => {
                let mut has_quote = self.redact_name(tool);
                if let Some(command) = command {
                    has_quote |= self.redact_text(command, objects, batch)?;
                }
                return Ok(has_quote);
            }
            // It has the start of a prompt or a command, which may end in the middle of a quote.
            Event::Operation(operation) => {
                let is_quoted = |quote: &String| {
                    operation.summary.contains(&quote[..quote.floor_char_boundary(8)])
                };
                let starts = [" \"", " ("].map(|opening| operation.summary.find(opening));
                if let Some(start) =
                    starts.into_iter().flatten().min().filter(|_| self.0.iter().any(is_quoted))
                {
                    operation.summary.truncate(start);
                }
            }
            _ => {}
        }
        Ok(false)
    }
}
