//! The one event type that every agent's hooks come down to, and how a payload becomes one.

use std::{path::PathBuf, time::Duration};

use backturn_core::{Link, SessionStart, StepFinish, StepStart, Transcript, TurnFinish, TurnStart};

use super::{
    EventKind, HookSpec, Payload,
    spec::{Links, Pointers},
};

pub(crate) enum Event {
    SessionStart(SessionStart),
    /// With a link, the agent goes on in another conversation.
    SessionEnd(Option<Link>),
    Prompt(TurnStart),
    ToolStart(StepStart),
    PermissionRequest {
        call: Option<String>,
        subagent: Option<String>,
    },
    ToolEnd(StepFinish),
    TurnEnd(TurnFinish),
}

impl Event {
    /// The step that the event begins or ends.
    fn step_mut(&mut self) -> Option<&mut StepStart> {
        match self {
            Self::ToolStart(start) => Some(start),
            Self::ToolEnd(finish) => finish.start.as_mut(),
            _ => None,
        }
    }

    /// Takes the turn's key out of any event but a prompt, for an agent whose other events do not
    /// repeat that key. They then belong to the turn that is open.
    pub(crate) fn drop_turn_key(&mut self) {
        if let Some(step) = self.step_mut() {
            step.turn_key = None;
        } else if let Self::TurnEnd(finish) = self {
            finish.key = None;
        }
    }

    /// Gives a tool call that has no id the hash of its input for one.
    pub(crate) fn identify_call(&mut self, payload: &Payload) {
        let Some(step) = self.step_mut().filter(|step| step.call.is_none()) else { return };
        let mut input = payload.json["tool_input"].clone();
        input.sort_all_objects();
        let hash = crc32fast::hash(input.to_string().as_bytes());
        let call = format!("{}-{hash:08x}", step.tool);
        step.call = Some(call.clone());
        if let Self::ToolEnd(finish) = self {
            finish.calls = vec![call];
        }
    }
}

/// Reads one payload by its agent's table.
pub(super) struct Parser<'a> {
    pub spec: &'a HookSpec,
    pub payload: &'a Payload,
}

impl Parser<'_> {
    /// What the payload means, or `None` if nothing needs recording.
    pub(super) fn event(&self) -> Option<Event> {
        let fields = &self.spec.fields;
        let name = self.payload.text(fields.event)?;
        let event = match self.spec.events.iter().find(|event| event.name == name)?.kind {
            EventKind::SessionStart(links) => Event::SessionStart(self.session_start(links)),
            EventKind::SessionEnd(links) => Event::SessionEnd(self.link(fields.end_reason, links)),
            EventKind::Prompt => Event::Prompt(self.turn_start()),
            EventKind::ToolStart => Event::ToolStart(self.step_start()?),
            EventKind::PermissionRequest => Event::PermissionRequest {
                call: self.payload.string(fields.tool_call),
                subagent: self.payload.string(fields.subagent),
            },
            EventKind::ToolEnd => Event::ToolEnd(self.step_finish()?),
            EventKind::SubagentEnd => {
                let mut finish = StepFinish::default();
                finish.subagent = Some(self.payload.string(fields.subagent)?);
                Event::ToolEnd(finish)
            }
            EventKind::TurnEnd => Event::TurnEnd(self.turn_finish()),
            EventKind::TurnInterrupted => {
                let mut finish = self.turn_finish();
                finish.interrupted = true;
                Event::TurnEnd(finish)
            }
            EventKind::Custom(parse) => parse(self.payload)?,
        };
        (self.spec.quirks.adjust)(self.payload, event)
    }

    pub(super) fn cwd(&self) -> PathBuf {
        self.payload.text(self.spec.fields.cwd).unwrap_or(".").into()
    }

    /// The files that `path` may mean. Some edit tools drop an `@` before it, as in a prompt.
    fn resolve(&self, path: &str) -> Vec<PathBuf> {
        let mut paths = vec![self.cwd().join(path)];
        if !self.spec.fields.written_path.is_empty() {
            paths.extend(path.strip_prefix('@').map(|rest| self.cwd().join(rest)));
        }
        paths
    }

    fn link(&self, reason: Pointers, links: Links) -> Option<Link> {
        let reason = self.payload.text(reason)?;
        links.iter().find(|(name, _)| *name == reason).map(|(_, link)| *link)
    }

    fn transcript(&self) -> Option<Transcript> {
        self.payload.string(self.spec.fields.transcript).map(transcript_at)
    }

    fn session_start(&self, links: Links) -> SessionStart {
        let fields = &self.spec.fields;
        let mut start = SessionStart::default();
        start.link = self.link(fields.start_reason, links);
        if start.link.is_some() {
            start.parent = self.payload.string(fields.parent_session);
        }
        start
    }

    fn turn_start(&self) -> TurnStart {
        let fields = &self.spec.fields;
        let mut start = TurnStart::new(self.payload.text(fields.prompt).unwrap_or_default());
        start.key = self.payload.string(fields.turn_key);
        start.stepwise =
            self.spec.events.iter().any(|event| matches!(event.kind, EventKind::ToolStart));
        start.transcript = self.transcript();
        start
    }

    fn turn_finish(&self) -> TurnFinish {
        let mut finish = TurnFinish::default();
        finish.key = self.payload.string(self.spec.fields.turn_key);
        finish.reply = self.payload.string(self.spec.fields.reply);
        finish
    }

    /// Returns `None` for a tool that only reads.
    fn step_start(&self) -> Option<StepStart> {
        let fields = &self.spec.fields;
        let tool = self.payload.text(fields.tool).unwrap_or_default();
        if self.spec.tools.only_reads(tool) {
            return None;
        }
        let mut start = StepStart::new(tool);
        let paths = self.spec.tools.written_paths(tool, self.payload);
        if !paths.is_empty() {
            let paths: Vec<PathBuf> = paths.iter().flat_map(|path| self.resolve(path)).collect();
            for path in &paths {
                if (self.spec.quirks.is_own_file)(path) || super::scratch::is_throwaway(path) {
                    start.scratch.push(path.clone());
                }
            }
            start.paths = Some(paths);
        }
        // Codex's edit tool has its patch where its shell tool has the command.
        if !self.spec.tools.edits(tool) {
            start.command = self.payload.command_line(fields.command);
        }
        start.call = self.payload.string(fields.tool_call);
        start.subagent = self.payload.string(fields.subagent);
        start.turn_key = self.payload.string(fields.turn_key);
        start.transcript = self.transcript();
        Some(start)
    }

    /// Returns `None` for a tool that only reads.
    fn step_finish(&self) -> Option<StepFinish> {
        let fields = &self.spec.fields;
        let mut start = self.step_start()?;
        let mut finish = StepFinish::default();
        if let (Some(named), Some(written)) =
            (&mut start.paths, self.payload.text(fields.written_path))
        {
            let written = self.cwd().join(written);
            if !named.contains(&written) {
                finish.wrote.push(written.clone());
            }
            *named = vec![written];
        }
        if let Some(milliseconds) = self.payload.number(fields.tool_milliseconds) {
            finish.ran_for = Duration::try_from_secs_f64(milliseconds / 1000.0).ok();
        }
        if finish.ran_for.is_none() && start.paths.is_some() {
            // An edit takes no time to speak of.
            finish.ran_for = Some(Duration::ZERO);
        }
        finish.background = self.payload.is_true(fields.in_background);
        finish.found = self.payload.string(fields.original_content);
        finish.calls = Vec::from_iter(start.call.clone());
        finish.start = Some(start);
        Some(finish)
    }
}

/// The transcript at `path`, as long as it is now.
pub(crate) fn transcript_at(path: String) -> Transcript {
    let length = std::fs::metadata(&path).map_or(0, |file| file.len());
    Transcript { path, length }
}
