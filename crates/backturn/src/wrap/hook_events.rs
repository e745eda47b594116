//! How an agent's hooks tell the wrapper around it which session it is in, and whether it is busy.
//!
//! Each hook appends a line of JSON to a temporary file, which the wrapper reads when it needs to know.

use std::{
    collections::HashSet,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    path::Path,
    time::{Duration, Instant},
};

use backturn_agents::{Agent, Hook, Moment};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// The environment variable that names the file.
pub(super) const VARIABLE: &str = "BACKTURN_WRAPPER";

/// How long an agent may take to stop after an interrupt.
const TIME_TO_STOP: Duration = Duration::from_secs(2);

/// One line of the file. After an upgrade, a running wrapper reads what a newer hook writes.
#[derive(Serialize, Deserialize)]
struct Event {
    agent: String,
    pid: Option<u32>,
    session: String,
    /// True when a turn begins, false when it ends, and `None` in between.
    #[serde(rename = "works")]
    is_busy: Option<bool>,
    #[serde(rename = "prompt")]
    prompt_hash: Option<u64>,
}

fn hash_prompt(prompt: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    prompt.trim().hash(&mut hasher);
    hasher.finish()
}

/// In a hook: tells the wrapper of the event, if the agent runs in one.
pub fn send(agent: Agent, pid: Option<u32>, hook: &Hook) {
    let Some(path) = std::env::var_os(VARIABLE) else { return };
    let is_busy = match hook.moment() {
        Moment::Prompt => Some(hook.command().is_none()),
        Moment::Start | Moment::Idle | Moment::Interrupt => Some(false),
        Moment::End => return,
        _ => None,
    };
    let event = Event {
        agent: agent.name().to_owned(),
        pid,
        session: hook.session().to_owned(),
        is_busy,
        prompt_hash: hook.prompt().map(hash_prompt),
    };
    let line = serde_json::to_string(&event).expect("plain data") + "\n";
    let file = File::options().append(true).open(path);
    if let Err(cause) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
        log::debug!("cannot tell the wrapper of the event: {cause}");
    }
}

/// In the wrapper: the agent's state, as far as its hooks have reported it.
pub(super) struct HookEvents {
    file: NamedTempFile,
    agent: Agent,
    /// The `pid` of the first event. Events with another are from an agent that this one started,
    /// which inherits the variable too.
    first_pid: Option<Option<u32>>,
    session: Option<String>,
    is_busy: bool,
    /// When a key that interrupts was first pressed, since a turn last began or ended.
    interrupted_at: Option<Instant>,
    /// Whether the agent was in plan mode when Enter was last pressed.
    is_planning: bool,
    /// The hashes of the prompts that were sent in plan mode.
    planning_prompts: HashSet<u64>,
}

impl HookEvents {
    pub(super) fn new(agent: Agent) -> io::Result<Self> {
        Ok(Self {
            file: tempfile::Builder::new().prefix("backturn-start-").tempfile()?,
            agent,
            first_pid: None,
            session: None,
            is_busy: false,
            interrupted_at: None,
            is_planning: false,
            planning_prompts: HashSet::new(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        self.file.path()
    }

    fn read_new_events(&mut self) {
        let lines = io::read_to_string(self.file.as_file()).unwrap_or_default();
        for line in lines.lines() {
            let Ok(event) = serde_json::from_str::<Event>(line) else { continue };
            if event.agent != self.agent.name()
                || *self.first_pid.get_or_insert(event.pid) != event.pid
            {
                continue;
            }
            self.session = Some(event.session);
            if let Some(is_busy) = event.is_busy {
                self.is_busy = is_busy;
                self.interrupted_at = None;
            }
            // A prompt that was ever sent in plan mode comes back in it, which is the safer mistake.
            self.planning_prompts.extend(event.prompt_hash.filter(|_| self.is_planning));
        }
    }

    /// Call this at each key that may interrupt. Not every agent reports an interrupt or an error,
    /// so one that has fallen quiet after such a key counts as idle too.
    pub(super) fn is_idle(&mut self, is_quiet: bool) -> bool {
        self.read_new_events();
        if !self.is_busy {
            return true;
        }
        let interrupted_at = self.interrupted_at.get_or_insert_with(Instant::now);
        is_quiet && interrupted_at.elapsed() > TIME_TO_STOP
    }

    pub(super) fn session(&mut self) -> Option<String> {
        self.read_new_events();
        self.session.clone()
    }

    /// Call this at each Enter, which may send a prompt.
    pub(super) fn note_mode(&mut self, is_planning: bool) {
        self.read_new_events();
        self.is_planning = is_planning;
    }

    /// Whether `prompt` was sent in plan mode.
    pub(super) fn was_planning(&mut self, prompt: &str) -> bool {
        self.read_new_events();
        self.planning_prompts.contains(&hash_prompt(prompt))
    }

    /// Notes that the agent has moved to `session`. Not every agent reports that.
    pub(super) fn switch_to(&mut self, session: &str) {
        self.read_new_events();
        self.session = Some(session.to_owned());
        self.is_busy = false;
    }

    /// Prepares for the agent's next process, which resumes `session`.
    pub(super) fn restart(&mut self, session: &str) {
        self.switch_to(session);
        self.first_pid = None;
    }

    /// The id of the agent's process, once a hook has said.
    pub(super) fn process(&mut self) -> Option<u32> {
        self.read_new_events();
        self.first_pid.flatten()
    }
}
