//! What hooks remember outside any store, since they must work where no store does. Nothing
//! depends on these notes, so a failure to write one is passed over.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::PathBuf,
    time::UNIX_EPOCH,
};

use backturn_agents::Agent;
use backturn_core::Environment;

pub struct Notes {
    dir: PathBuf,
    agent: Agent,
}

impl Notes {
    pub fn new(env: &Environment, agent: Agent) -> Self {
        Self { dir: env.data_dir().join("hooks"), agent }
    }

    fn create(&self, name: &str, only_if_new: bool) -> std::io::Result<File> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .create_new(only_if_new)
            .mode(0o600)
            .open(self.dir.join(name))
    }

    /// Notes that a hook has run, and why it failed if it did.
    pub(super) fn fired(&self, failure: Option<String>) {
        let text = failure.unwrap_or_default() + "\n";
        // Emptying the file first would make some file systems flush it.
        let _ = self.create(self.agent.name(), false).and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            file.set_len(text.len() as u64)
        });
    }

    /// When a hook last ran, in milliseconds since 1970, and why it failed if it did.
    pub fn last_fired(&self) -> Option<(i64, Option<String>)> {
        let path = self.dir.join(self.agent.name());
        let time = path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        let failure = String::from_utf8_lossy(&fs::read(path).ok()?).trim().to_owned();
        Some((time.as_millis() as i64, Some(failure).filter(|failure| !failure.is_empty())))
    }

    fn warning_name(&self, session: &str) -> String {
        let mut hasher = DefaultHasher::new();
        session.hash(&mut hasher);
        format!("{}-warned-{:016x}", self.agent.name(), hasher.finish())
    }

    /// Notes that the user is warned of this turn. Returns false if they were already.
    pub(super) fn note_warning(&self, session: &str) -> bool {
        self.create(&self.warning_name(session), true).is_ok()
    }

    pub(super) fn forget_warning(&self, session: &str) {
        let _ = fs::remove_file(self.dir.join(self.warning_name(session)));
    }
}
