//! Which provider a session talks to, remembered from its latest prompt.
//!
//! An agent that writes a summary starts afresh, outside the project, and would use its user's
//! default provider. Only a hook can see the session's own environment and arguments.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use backturn_core::{Workspace, internal::WorkspaceExt};
use backturn_sys::path::RealPath;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use ureq::http::Uri;

use crate::Agent;

/// A session that has had no prompt for this long is forgotten here.
const KEPT_FOR: Duration = Duration::from_secs(180 * 24 * 60 * 60);
/// Stands for a setting that changed under a running agent. It matches no digest.
const CHANGED: &str = "changed";

/// The session that a hook is called for.
pub(crate) struct RunningSession<'a> {
    /// The folder that the agent works in.
    pub dir: &'a Path,
    /// The workspace.
    pub root: &'a Path,
    pub process: Option<u32>,
}

/// What chose a session's provider. Even an address may hold a secret, so values are kept as
/// digests, and must be found again in the environment or the agent's settings.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Provider {
    /// The digest of each setting's value, by the setting's name.
    digests: BTreeMap<String, String>,
    /// The digest of the path of the agent's settings folder, which holds its login.
    home: String,
    process: Option<u32>,
    /// The folder that the agent worked in.
    pub dir: String,
    /// The provider's name in the agent's settings.
    pub name: Option<String>,
    /// The agent's profile.
    pub profile: Option<String>,
    /// Why the provider could not be told.
    pub doubt: Option<String>,
}

/// The model that the agent's own record of a conversation names last.
#[derive(Debug, Clone, Default)]
pub(crate) struct SessionModel {
    pub provider: Option<String>,
    pub name: Option<String>,
}

/// What an agent's module needs to send a summary the way that the session went.
pub(crate) struct RouteRequest<'a> {
    pub provider: &'a Provider,
    pub model: &'a SessionModel,
    /// The workspace.
    pub root: &'a Path,
    /// The folder in which the agent will run.
    pub scratch: &'a Path,
}

/// How to make an agent use a session's provider.
#[derive(Default)]
pub(crate) struct Route {
    /// The provider, in words for the plan.
    pub destination: String,
    pub model: Option<String>,
    pub arguments: Vec<String>,
    /// An empty value switches a variable off, and keeps settings files from supplying it.
    pub variables: BTreeMap<String, String>,
    /// Settings in the agent's own format, which overrule its user's.
    pub settings: Value,
}

impl Provider {
    pub(crate) fn note(&mut self, name: &str, value: &str) {
        self.digests.insert(name.to_owned(), digest(value.as_bytes()));
    }

    /// Whether the session had this value for the setting, or also had none.
    pub(crate) fn had(&self, name: &str, value: Option<&str>) -> bool {
        self.digests.get(name).cloned() == value.map(|value| digest(value.as_bytes()))
    }

    /// The SHA-256 digest of the session's value for the setting, in hexadecimal.
    pub(crate) fn digest_of(&self, name: &str) -> Option<&str> {
        self.digests.get(name).map(String::as_str)
    }

    pub(crate) fn setting_names(&self) -> impl Iterator<Item = &str> {
        self.digests.keys().map(String::as_str)
    }

    /// The provider of `session`, or why it is not known.
    pub(super) fn recall(
        workspace: &Workspace,
        agent: Agent,
        session: &str,
    ) -> Result<Self, String> {
        let provider = load(&path(workspace, agent, session))
            .ok_or("no hook has noted which one that is; the session's next prompt will")?;
        if let Some(doubt) = provider.doubt {
            return Err(doubt);
        }
        if provider.home != home_digest(agent) {
            return Err(format!(
                "the session ran with another settings folder of {}",
                agent.title()
            ));
        }
        Ok(provider)
    }
}

/// Notes the provider that is about to be sent the conversation. After a failure nothing is known
/// of the session, so its summary is refused; that is no reason to disturb the agent.
pub(crate) fn remember(workspace: &Workspace, agent: Agent, session: &str, dir: &Path) {
    let Some(summaries) = agent.spec.summaries else {
        return;
    };
    let root = workspace.root();
    let process = workspace.agent_process_id();
    let dir = root.join(dir);
    let running = RunningSession { dir: &dir, root, process };
    let mut provider = summaries.observe(&agent.home(), &running);
    provider.home = home_digest(agent);
    provider.process = process;
    provider.dir = dir.to_string_lossy().into_owned();

    let path = path(workspace, agent, session);
    match load(&path) {
        Some(previous) if previous == provider => {
            // A fresh time keeps the session from being forgotten.
            let file = fs::File::open(&path);
            let _ = file.and_then(|file| file.set_modified(std::time::SystemTime::now()));
            return;
        }
        // The agent may go on with the settings that it read at its start, or may not.
        Some(previous) if process.is_some() && previous.process == process => {
            let names: BTreeSet<String> = previous
                .setting_names()
                .chain(provider.setting_names())
                .map(String::from)
                .collect();
            for name in names {
                if previous.digests.get(&name) != provider.digests.get(&name) {
                    provider.digests.insert(name, CHANGED.to_owned());
                }
            }
        }
        Some(_) => {}
        None => forget_old_sessions(&folder(workspace)),
    }
    if save(&folder(workspace), &path, &provider).is_err() {
        let _ = fs::remove_file(&path);
    }
}

/// Gives a fork the provider of its source, until the fork has a prompt of its own.
pub(crate) fn inherit(workspace: &Workspace, agent: Agent, source: &str, fork: &str) {
    if let Some(provider) = load(&path(workspace, agent, source)) {
        // If this fails, the fork's summary is refused until that prompt.
        let _ = save(&folder(workspace), &path(workspace, agent, fork), &provider);
    }
}

/// A URL's scheme, host and port. Its other parts may hold a secret.
pub(crate) fn origin(url: &str) -> String {
    let uri: Uri = url.parse().unwrap_or_default();
    match (uri.scheme(), uri.host(), uri.port()) {
        (Some(scheme), Some(host), Some(port)) => format!("{scheme}://{host}:{port}"),
        (Some(scheme), Some(host), None) => format!("{scheme}://{host}"),
        _ => "an address that is not a valid URL".to_owned(),
    }
}

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn home_digest(agent: Agent) -> String {
    let home = agent.home();
    digest(home.real_path().unwrap_or(home).as_os_str().as_encoded_bytes())
}

fn folder(workspace: &Workspace) -> PathBuf {
    workspace.environment().data_dir().join("providers")
}

fn path(workspace: &Workspace, agent: Agent, session: &str) -> PathBuf {
    folder(workspace).join(format!("{}-{}.json", agent.name(), digest(session.as_bytes())))
}

fn load(path: &Path) -> Option<Provider> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn save(folder: &Path, path: &Path, provider: &Provider) -> io::Result<()> {
    backturn_sys::fs::create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(provider)?)?;
    file.persist(path)?;
    Ok(())
}

fn forget_old_sessions(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let modified = entry.metadata().and_then(|file| file.modified());
        if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            let _ = fs::remove_file(entry.path()); // The next new session tries again.
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_has_no_password_path_or_query() {
        assert_eq!(origin("http://me:secret@localhost:8080/key/v1?k=1"), "http://localhost:8080");
        assert_eq!(origin("https://example.com/v1"), "https://example.com");
        assert_eq!(origin("se cret"), "an address that is not a valid URL");
    }
}
