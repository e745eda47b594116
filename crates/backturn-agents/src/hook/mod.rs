//! One call of a hook: parsing it, recording it, and answering the agent.

mod event;
mod payload;
pub(crate) mod prompts;
pub(crate) mod scratch;
mod spec;

use std::{
    fmt::Display,
    io::Read,
    path::{Path, PathBuf},
};

use backturn_core::{
    Error, ErrorKind, LeftOut, Recorded, RelPath, Result, Workspace, internal::WorkspaceExt,
};
use serde_json::{Map, Value};

use self::event::Parser;
pub(crate) use self::{
    event::{Event, transcript_at},
    payload::Payload,
    spec::{
        BEFORE_WRITE_TIMEOUT, EventKind, EventSpec, Fields, HookSpec, Quirks, Replies, Target,
        Tools,
    },
};
use crate::{Agent, summary::provider};

/// The note for the model names no more paths than this.
const MAX_PATHS_IN_NOTE: usize = 50;
/// The warning for the user names no more paths than this.
const MAX_PATHS_IN_WARNING: usize = 3;

/// Where in a session a hook is called, which decides how long the agent can be kept waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Moment {
    /// The session starts.
    Start,
    /// A prompt was sent.
    Prompt,
    /// A tool is about to write.
    BeforeWrite,
    /// A tool has finished, or waits for approval.
    Within,
    /// The turn is over.
    Idle,
    /// The turn was cut short.
    Interrupt,
    /// The session ends.
    End,
}

/// One call of a hook.
pub struct Hook {
    pub(crate) agent: Agent,
    pub(crate) event: Event,
    /// The folder that the agent was started in, if it says.
    pub(crate) project_dir: Option<PathBuf>,
    pub(crate) payload: Payload,
    /// The agent's name for the event.
    event_name: String,
    session: String,
    dir: PathBuf,
}

/// What a hook has to say.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Answer {
    /// Warnings for the user.
    pub warnings: Vec<String>,
    /// A note that the model gets with the prompt.
    pub context: Option<String>,
}

impl Agent {
    /// Parses a hook's payload. Returns `None` if nothing needs recording, as for a tool that reads.
    pub fn hear(self, input: impl Read) -> Result<Option<Hook>> {
        self.understand(self.read_payload(input)?)
    }

    pub(crate) fn read_payload(self, input: impl Read) -> Result<Payload> {
        Payload::read(input, &self.spec.hooks.fields).map_err(|cause| self.bad_payload(cause))
    }

    pub(crate) fn understand(self, payload: Payload) -> Result<Option<Hook>> {
        let spec = &self.spec.hooks;
        let Some(session) = payload.string(spec.fields.session) else {
            return Err(self.bad_payload("it names no session"));
        };
        let parser = Parser { spec, payload: &payload };
        let Some(event) = parser.event() else {
            return Ok(None);
        };
        Ok(Some(Hook {
            agent: self,
            event,
            project_dir: (spec.quirks.project_dir)(&payload),
            event_name: payload.string(spec.fields.event).unwrap_or_default(),
            session,
            dir: (spec.quirks.working_dir)(&payload).unwrap_or_else(|| parser.cwd()),
            payload,
        }))
    }

    fn bad_payload(self, cause: impl Display) -> Error {
        let message = format!("cannot read what {} sent to the hook: {cause}", self.title());
        Error::new(ErrorKind::BadInput, message)
            .with_hint("A newer version of the agent may need a newer backturn.")
    }
}

impl Hook {
    /// The id of the agent's session.
    pub fn session(&self) -> &str {
        &self.session
    }

    /// The folder that the agent works in, which may have left the session's workspace.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Where in the session the hook is called.
    #[doc(hidden)]
    pub fn moment(&self) -> Moment {
        match &self.event {
            Event::SessionStart(_) => Moment::Start,
            Event::SessionEnd(_) => Moment::End,
            Event::Prompt(_) => Moment::Prompt,
            Event::ToolStart(_) => Moment::BeforeWrite,
            Event::PermissionRequest { .. } | Event::ToolEnd(_) => Moment::Within,
            Event::TurnEnd(finish) if finish.interrupted => Moment::Interrupt,
            Event::TurnEnd(_) => Moment::Idle,
        }
    }

    /// The prompt, if one was sent.
    pub fn prompt(&self) -> Option<&str> {
        match &self.event {
            Event::Prompt(start) => Some(&start.prompt),
            _ => None,
        }
    }

    /// The arguments, if the prompt is the `/backturn` command. Such a prompt is no turn, and
    /// [`Self::reply_in_place`] answers it.
    pub fn command(&self) -> Option<&str> {
        let arguments = self.prompt()?.trim().strip_prefix("/backturn")?;
        (arguments.is_empty() || arguments.starts_with(' ')).then_some(arguments)
    }

    /// What to print so that the user sees `text`, and the model is not called.
    pub fn reply_in_place(&self, text: &str) -> String {
        (self.agent.spec.hooks.replies.block)(text).to_string()
    }

    /// Whether the agent may write as soon as the hook returns, with no other hook in between.
    #[doc(hidden)]
    pub fn precedes_writes(&self) -> bool {
        match &self.event {
            Event::Prompt(start) => !start.stepwise,
            Event::ToolStart(_) => true,
            _ => false,
        }
    }

    /// Records the event in `workspace`, which must be opened for this agent and this session.
    pub fn record(&self, workspace: &Workspace) -> Result<Answer> {
        let new_turn = self.record_event(workspace)?;

        // Only at these moments is an agent sure to show its user what a hook says.
        let is_shown = matches!(self.moment(), Moment::Prompt | Moment::Idle);
        let warnings =
            if is_shown { workspace.take_notices() } else { workspace.take_own_notices() };
        let mut answer = Answer { warnings, context: None };
        let Some(new_turn) = new_turn else {
            return Ok(answer);
        };
        if new_turn.turn == 1 {
            answer.warnings.extend_from_slice(workspace.settings().warnings());
            if !new_turn.left_out.is_empty() {
                answer.warnings.push(left_out_warning(&new_turn.left_out));
            }
        }
        if !new_turn.went_back.is_empty() {
            answer.warnings.push(went_back_notice(&new_turn.went_back));
            answer.context = Some(note_for_model(workspace.root(), &new_turn.went_back));
        }
        Ok(answer)
    }

    /// Returns the turn that the event began, if it began one.
    fn record_event(&self, workspace: &Workspace) -> Result<Option<Recorded>> {
        match &self.event {
            Event::Prompt(start) => {
                provider::remember(workspace, self.agent, &self.session, &self.dir);
                return workspace.begin_turn(start);
            }
            Event::SessionStart(start) => {
                workspace.begin_session(start)?;
            }
            Event::SessionEnd(link) => workspace.close_session(*link)?,
            Event::ToolStart(start) => {
                workspace.begin_step(start)?;
            }
            Event::PermissionRequest { call, subagent } => {
                workspace.wait_in_step(call.as_deref(), subagent.as_deref())?;
            }
            Event::ToolEnd(finish) => {
                workspace.end_step(finish)?;
            }
            Event::TurnEnd(finish) => {
                workspace.end_turn(finish)?;
            }
        }
        Ok(None)
    }

    /// What to print for the agent, if anything.
    pub fn reply(&self, answer: &Answer) -> Option<String> {
        let replies = &self.agent.spec.hooks.replies;
        let mut parts = Vec::new();
        if !answer.warnings.is_empty() {
            let text = format!("backturn: {}", answer.warnings.join("; "));
            parts.push((replies.warning)(&text.replace(backturn_core::is_unprintable, "\u{fffd}")));
        }
        if let Some(context) = &answer.context {
            parts.push((replies.context)(&self.event_name, context));
        }
        let mut reply = Map::new();
        for part in parts {
            if let Value::Object(fields) = part {
                reply.extend(fields);
            }
        }
        (!reply.is_empty()).then(|| Value::Object(reply).to_string())
    }
}

fn left_out_warning(left_out: &[LeftOut]) -> String {
    let named: Vec<String> = left_out
        .iter()
        .take(MAX_PATHS_IN_WARNING)
        .map(|left| format!("{} ({})", left.path, left.reason.describe()))
        .collect();
    format!("not protected: {}; `backturn status` lists all", named.join(", "))
}

fn went_back_notice(paths: &[RelPath]) -> String {
    let named: Vec<String> =
        paths.iter().take(MAX_PATHS_IN_WARNING).map(RelPath::to_string).collect();
    let more = match paths.len() - named.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    format!("the model is told that {}{more} went back", named.join(", "))
}

fn note_for_model(root: &Path, paths: &[RelPath]) -> String {
    let mut note = format!(
        "Since your last turn, the user has taken these files in {} back to another state with \
         backturn. Do not rely on what you saw or wrote there; read them again.",
        root.display()
    );
    for path in paths.iter().take(MAX_PATHS_IN_NOTE) {
        note += &format!("\n- {path}");
    }
    if paths.len() > MAX_PATHS_IN_NOTE {
        note += &format!("\n- and {} more", paths.len() - MAX_PATHS_IN_NOTE);
    }
    note
}
