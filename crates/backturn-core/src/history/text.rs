//! Prompts and replies, as records hold them. This type is part of the store format.

use gix_object::Kind;
use serde::{Deserialize, Serialize};

use super::record::is_default;
use crate::{
    base::{error::Result, id::Id},
    store::{Batch, Objects},
};

/// A prompt, a reply or a command. Long ones are blobs, so that the history stays quick to read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Text {
    /// All of the text, or its start.
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub whole: Option<Id>,
}

impl Text {
    const LONGEST_INLINE: usize = 400;

    pub(crate) fn store(text: &str, batch: &Batch<'_>) -> Result<Self> {
        let start = &text[..text.floor_char_boundary(Self::LONGEST_INLINE)];
        let whole = (start.len() < text.len()).then(|| batch.add(Kind::Blob, text.as_bytes()));
        Ok(Self { text: start.to_owned(), whole: whole.transpose()? })
    }

    /// Tells most texts apart, by their start.
    pub(crate) fn fingerprint(text: &str) -> u32 {
        crc32fast::hash(&text.as_bytes()[..text.floor_char_boundary(Self::LONGEST_INLINE)])
    }

    pub(crate) fn read(&self, objects: &Objects) -> Result<String> {
        match self.whole {
            Some(id) => Ok(String::from_utf8_lossy(&objects.read(id)?).into_owned()),
            None => Ok(self.text.clone()),
        }
    }
}
