//! When an agent's hook last ran, and which sessions were warned of a failure.
//!
//! This is kept outside any store, since it must work where no store does. No checkpoint depends on
//! it, so a failure to write it is ignored.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use backturn_agents::Agent;
use backturn_core::Environment;
use backturn_sys::fs::{create_private_dir, private_file, touch};

pub struct HookStatus {
    dir: PathBuf,
    agent: Agent,
}

pub struct LastRun {
    /// In milliseconds since 1970.
    pub time: i64,
    /// Why the hook failed, if it did.
    pub failure: Option<String>,
}

impl HookStatus {
    pub fn new(env: &Environment, agent: Agent) -> Self {
        Self { dir: env.data_dir().join("hooks"), agent }
    }

    /// Records that a hook has run, and why it failed if it did.
    pub(super) fn record_run(&self, failure: Option<&str>) {
        let _ = self.write_last_run(&format!("{}\n", failure.unwrap_or_default()));
    }

    fn write_last_run(&self, text: &str) -> io::Result<()> {
        create_private_dir(&self.dir)?;
        let mut file = private_file().open(self.dir.join(self.agent.name()))?;
        // Emptying the file first would make some file systems flush it.
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    }

    /// Records that the agent runs the hooks of the plugin.
    pub(super) fn record_plugin_run(&self) {
        let _ = create_private_dir(&self.dir).and_then(|()| touch(&self.plugin_marker()));
    }

    /// When the plugin's hooks last recorded, in milliseconds since 1970.
    pub fn last_plugin_run(&self) -> Option<i64> {
        modified(&self.plugin_marker())
    }

    fn plugin_marker(&self) -> PathBuf {
        self.dir.join(format!("{}-plugin", self.agent.name()))
    }

    pub fn last_run(&self) -> Option<LastRun> {
        let path = self.dir.join(self.agent.name());
        let time = modified(&path)?;
        let failure = String::from_utf8_lossy(&fs::read(path).ok()?).trim().to_owned();
        Some(LastRun { time, failure: (!failure.is_empty()).then_some(failure) })
    }

    /// The empty file whose presence says that `session` was warned in its current turn.
    fn warned_marker(&self, session: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        session.hash(&mut hasher);
        self.dir.join(format!("{}-warned-{:016x}", self.agent.name(), hasher.finish()))
    }

    /// Records that the user is warned in this turn. Returns false if they were warned already.
    pub(super) fn mark_warned(&self, session: &str) -> bool {
        create_private_dir(&self.dir).is_ok()
            && private_file().create_new(true).open(self.warned_marker(session)).is_ok()
    }

    /// Returns false if another hook has answered the `/backturn` command with this `key`. An agent
    /// that runs several of backturn's hooks for one prompt must not undo twice.
    pub(super) fn claim_command(&self, session: &str, key: &str) -> bool {
        let claim = || {
            create_private_dir(&self.dir)?;
            let mut file =
                private_file().open(self.dir.join(format!("{}-command", self.agent.name())))?;
            file.lock()?;
            let command = format!("{session} {key}");
            if io::read_to_string(&file)? == command {
                return Ok(false);
            }
            file.set_len(0)?;
            file.rewind()?;
            file.write_all(command.as_bytes()).map(|()| true)
        };
        claim().unwrap_or(true)
    }

    pub(super) fn clear_warned(&self, session: &str) {
        let _ = fs::remove_file(self.warned_marker(session));
    }
}

fn modified(path: &Path) -> Option<i64> {
    let time = path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(time.as_millis() as i64)
}
