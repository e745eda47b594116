//! The parsers, for the targets in `fuzz/`. This is no part of the API. None may panic or hang.

use std::io::Write;

use backturn_core::Conversation;

use crate::{
    Agent,
    conversation::{Source, refusal},
    opencode::export,
    reading::Reading,
};

/// Any bytes as what each agent sends to its hook.
pub fn hook_payload(bytes: &[u8]) {
    for hook in Agent::all().filter_map(|agent| agent.hear(bytes).ok()?) {
        let _ = (hook.command(), hook.prompt(), hook.precedes_writes());
    }
}

/// Any bytes as each agent's transcript.
pub fn transcript(bytes: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    file.write_all(bytes).expect("room for it");
    let conversation = Conversation::kept_in("session", file.path());
    let source = Source { conversation: &conversation, dir: file.path() };
    // opencode and Kilo have no transcript file, so their export is parsed below.
    for agent in Agent::all().filter(|agent| !["opencode", "kilo"].contains(&agent.name())) {
        if let Some(conversations) = agent.spec.conversations {
            let _ = conversations.read(source, &mut Reading::default());
        }
    }
    let _ = export::parse(bytes, |_, _| Ok(()), |why| refusal(why.to_owned()));
}
