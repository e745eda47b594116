//! The one event type that every agent's hooks come down to, and its recording.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use backturn_core::{
    Environment, Error, ErrorKind, HookContext, HookEvent, Link, Recorded, RelPath, Result,
    SessionStart, StepFinish, StepStart, TurnFinish, TurnStart, Workspace,
};
use serde_json::json;

use crate::{Agent, payload::Payload, summary::provider};

/// A note names no more paths than this.
const MOST_NAMED: usize = 50;

pub(crate) enum Event {
    SessionBegan(SessionStart),
    /// With a link, the agent goes on in another conversation.
    SessionEnded(Option<Link>),
    Prompt(TurnStart),
    ToolBegan(StepStart),
    ToolWaits {
        call: Option<String>,
        subagent: Option<String>,
    },
    ToolEnded(StepFinish),
    TurnEnded(TurnFinish),
}

impl Event {
    pub(crate) fn session_began(link: Option<Link>, parent: Option<String>) -> Self {
        let mut start = SessionStart::default();
        (start.link, start.parent) = (link, parent);
        Self::SessionBegan(start)
    }

    /// All calls of a subagent have ended.
    pub(crate) fn subagent_ended(payload: &Payload) -> Option<Self> {
        let mut finish = StepFinish::default();
        finish.subagent = Some(payload.owned("/agent_id")?);
        Some(Self::ToolEnded(finish))
    }

    pub(crate) fn tool_waits(payload: &Payload) -> Self {
        Self::ToolWaits {
            call: payload.owned("/tool_use_id"),
            subagent: payload.owned("/agent_id"),
        }
    }
}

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
    /// A tool has finished, or waits.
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
    agent: Agent,
    session: String,
    dir: PathBuf,
    project_dir: Option<PathBuf>,
    name: String,
    event: Event,
}

/// What a hook has to say.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Answer {
    /// For the user.
    pub warnings: Vec<String>,
    /// For the model, with the prompt.
    pub context: Option<String>,
}

impl Agent {
    /// Reads a hook's payload. Returns `None` if nothing needs recording, as for a tool that reads.
    pub fn hear(self, input: impl Read) -> Result<Option<Hook>> {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::new(
                ErrorKind::BadInput,
                format!("cannot read what {} sent to the hook: {cause}", self.title()),
            )
            .with_hint("A newer version of the agent may need a newer backturn.")
        };
        let payload = Payload::read(input).map_err(|cause| bad(&cause))?;
        let session = payload.owned("/session_id").ok_or_else(|| bad(&"it names no session"))?;
        let hook = |event| Hook {
            agent: self,
            session,
            dir: self.0.dir(&payload),
            project_dir: self.0.project_dir(&payload),
            name: payload.event().to_owned(),
            event,
        };
        Ok(self.0.hear(&payload).map(hook))
    }
}

impl Hook {
    /// The agent's session.
    pub fn session(&self) -> &str {
        &self.session
    }

    /// The folder that the agent works in, which may have left the session's workspace.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Opens the workspace that the session is recorded in, for the agent whose process has the
    /// id `process`. Relative folders start at `base`.
    #[doc(hidden)]
    pub fn open_workspace(
        &self,
        env: &Environment,
        base: &Path,
        process: Option<u32>,
    ) -> Result<Workspace> {
        let event = match &self.event {
            Event::SessionBegan(start) => HookEvent::SessionStart(start),
            Event::Prompt(_) => HookEvent::Prompt,
            Event::ToolBegan(_) => HookEvent::ToolStart,
            _ => HookEvent::End,
        };
        let context = HookContext {
            agent: self.agent.name(),
            process,
            session: &self.session,
            project_dir: &base.join(self.project_dir.as_ref().unwrap_or(&self.dir)),
            dir: &base.join(&self.dir),
            event,
        };
        Workspace::open_for_hook(env, &context)
    }

    /// Where in the session it is called.
    pub fn moment(&self) -> Moment {
        match &self.event {
            Event::SessionBegan(_) => Moment::Start,
            Event::SessionEnded(_) => Moment::End,
            Event::Prompt(_) => Moment::Prompt,
            Event::ToolBegan(_) => Moment::BeforeWrite,
            Event::ToolWaits { .. } | Event::ToolEnded(_) => Moment::Within,
            Event::TurnEnded(finish) if finish.interrupted => Moment::Interrupt,
            Event::TurnEnded(_) => Moment::Idle,
        }
    }

    /// The prompt, if one was sent.
    pub fn prompt(&self) -> Option<&str> {
        if let Event::Prompt(start) = &self.event { Some(&start.prompt) } else { None }
    }

    /// The arguments, if the prompt is the `/backturn` command. It is then no turn, and
    /// [`Self::reply_in_place`] answers it.
    pub fn command(&self) -> Option<&str> {
        let rest = self.prompt()?.trim().strip_prefix("/backturn")?;
        (rest.is_empty() || rest.starts_with(' ')).then_some(rest)
    }

    /// What to print so that the user sees `text`, and the model is not called.
    pub fn reply_in_place(&self, text: &str) -> String {
        json!({"decision": "block", "reason": text}).to_string()
    }

    /// Whether the agent may write as soon as the hook returns, with no other hook in between.
    pub fn precedes_writes(&self) -> bool {
        match &self.event {
            Event::Prompt(start) => !start.stepwise,
            event => matches!(event, Event::ToolBegan(_)),
        }
    }

    /// Records the event in `workspace`, which is opened for this agent and this session.
    pub fn record(&self, workspace: &Workspace) -> Result<Answer> {
        if matches!(self.event, Event::Prompt(_)) {
            provider::remember(workspace, self.agent, &self.session, &self.dir);
        }
        let began = match &self.event {
            Event::Prompt(start) => Ok(workspace.begin_turn(start)?),
            Event::SessionBegan(start) => workspace.begin_session(start).map(|_| None),
            Event::SessionEnded(handover) => workspace.close_session(*handover).map(|()| None),
            Event::ToolBegan(start) => workspace.begin_step(start).map(|_| None),
            Event::ToolWaits { call, subagent } => {
                workspace.wait_in_step(call.as_deref(), subagent.as_deref()).map(|()| None)
            }
            Event::ToolEnded(finish) => workspace.end_step(finish).map(|_| None),
            Event::TurnEnded(finish) => workspace.end_turn(finish).map(|_| None),
        }?;
        // Only at these moments is an agent sure to show its user what a hook says.
        let is_shown = matches!(self.moment(), Moment::Prompt | Moment::Idle);
        let warnings =
            if is_shown { workspace.take_notices() } else { workspace.take_own_notices() };
        let mut answer = Answer { warnings, context: None };
        if let Some(Recorded { turn, left_out, went_back, .. }) = began {
            if turn == 1 {
                answer.warnings.extend(workspace.settings().warnings().iter().cloned());
                let named = left_out
                    .iter()
                    .take(3)
                    .map(|left| format!("{} ({})", left.path, left.reason.describe()));
                let named = named.collect::<Vec<_>>().join(", ");
                answer.warnings.extend(
                    (!named.is_empty())
                        .then(|| format!("not protected: {named}; `backturn status` lists all")),
                );
            }
            answer.context =
                (!went_back.is_empty()).then(|| note_for_model(workspace.root(), &went_back));
        }
        Ok(answer)
    }

    /// What to print for the agent, if anything.
    pub fn reply(&self, answer: &Answer) -> Option<String> {
        let mut reply = serde_json::Map::new();
        if !answer.warnings.is_empty() {
            let text = format!("backturn: {}", answer.warnings.join("; "));
            reply.insert(
                "systemMessage".into(),
                text.replace(backturn_core::is_unprintable, "\u{fffd}").into(),
            );
        }
        if let Some(context) = &answer.context {
            reply.insert(
                "hookSpecificOutput".into(),
                json!({"hookEventName": self.name, "additionalContext": context}),
            );
        }
        (!reply.is_empty()).then(|| serde_json::Value::Object(reply).to_string())
    }
}

fn note_for_model(root: &Path, paths: &[RelPath]) -> String {
    let mut note = format!(
        "Since your last turn, the user has taken these files in {} back to another state with backturn. \
         Do not rely on what you saw or wrote there; read them again.",
        root.display()
    );
    note.extend(paths.iter().take(MOST_NAMED).map(|path| format!("\n- {path}")));
    note.extend(
        (paths.len() > MOST_NAMED).then(|| format!("\n- and {} more", paths.len() - MOST_NAMED)),
    );
    note
}
