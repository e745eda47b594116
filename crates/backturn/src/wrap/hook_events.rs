//! How an agent's hooks tell the wrapper around it which session it is in, and whether it works.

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

/// Names the file that hooks add a line to.
pub(super) const VARIABLE: &str = "BACKTURN_WRAPPER";

/// How long an agent may take to stop after an interrupt.
const TO_STOP: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Item {
    agent: String,
    pid: Option<u32>,
    session: String,
    /// A turn has begun or ended.
    works: Option<bool>,
    prompt: Option<u64>,
}

fn mark(prompt: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    prompt.trim().hash(&mut hasher);
    hasher.finish()
}

/// Tells the wrapper of `hook`, if there is one.
pub fn tell(agent: Agent, pid: Option<u32>, hook: &Hook) -> Option<()> {
    let mut file = File::options().append(true).open(std::env::var_os(VARIABLE)?).ok()?;
    let works = match hook.moment() {
        Moment::Prompt => Some(hook.command().is_none()),
        Moment::Start | Moment::Idle | Moment::Interrupt => Some(false),
        Moment::End => return None,
        _ => None,
    };
    let item = Item {
        agent: agent.name().to_owned(),
        pid,
        session: hook.session().to_owned(),
        works,
        prompt: hook.prompt().map(mark),
    };
    file.write_all((serde_json::to_string(&item).ok()? + "\n").as_bytes()).ok()
}

pub(super) struct News {
    file: NamedTempFile,
    agent: Agent,
    /// The first process to report. One that the agent starts inherits the variable too.
    pid: Option<Option<u32>>,
    session: Option<String>,
    works: bool,
    /// When a key that interrupts was first pressed since the last news.
    interrupted: Option<Instant>,
    prompts: HashSet<u64>,
}

impl News {
    pub(super) fn new(agent: Agent) -> io::Result<Self> {
        let file = tempfile::Builder::new().prefix("backturn-start-").tempfile()?;
        Ok(Self {
            file,
            agent,
            pid: None,
            session: None,
            works: false,
            interrupted: None,
            prompts: HashSet::new(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        self.file.path()
    }

    fn catch_up(&mut self) {
        let lines = io::read_to_string(self.file.as_file()).unwrap_or_default();
        for item in lines.lines().filter_map(|line| serde_json::from_str::<Item>(line).ok()) {
            if item.agent == self.agent.name() && *self.pid.get_or_insert(item.pid) == item.pid {
                (self.session, self.works, self.interrupted) = (
                    Some(item.session),
                    item.works.unwrap_or(self.works),
                    self.interrupted.filter(|_| item.works.is_none()),
                );
                self.prompts.extend(item.prompt);
            }
        }
    }

    /// Call at a key that may interrupt. Not every agent reports an interrupt or an error, so one
    /// that has fallen quiet after such a key counts as idle too.
    pub(super) fn is_idle(&mut self, is_quiet: bool) -> bool {
        self.catch_up();
        !self.works
            || (self.interrupted.get_or_insert_with(Instant::now).elapsed() > TO_STOP && is_quiet)
    }

    pub(super) fn session(&mut self) -> Option<String> {
        self.catch_up();
        self.session.clone()
    }

    pub(super) fn was_sent(&self, prompt: &str) -> bool {
        self.prompts.contains(&mark(prompt))
    }

    /// For the agent's next process, which resumes `session`.
    pub(super) fn start_over(&mut self, session: &str) {
        self.catch_up();
        (self.pid, self.session, self.works) = (None, Some(session.to_owned()), false);
    }
}
