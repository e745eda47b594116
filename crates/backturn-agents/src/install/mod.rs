//! Registering with an agent and leaving it again, each as a plan of edits to its files.

mod files;
mod health;
mod settings;

use std::path::{Path, PathBuf};

use backturn_core::{Environment, Error, ErrorKind, Result};
pub use files::FileEdit;
pub(crate) use health::switched_off;
pub use health::{Concern, Health};
use serde_json::{Value, json};
pub(crate) use settings::{parse_settings, read_settings};

use self::files::Receipt;
use crate::{Agent, process};

/// The seconds after which an agent gives up on a hook. The hook returns well before.
pub(crate) const USUAL: u32 = 30;
/// The same for a hook that may wait for the baseline.
pub(crate) const BEFORE_WRITE: u32 = 130;

/// With no program there, or one that fails, the agent must still see success and silence.
const HOOK_ENDING: &str = " --pid \"$PPID\" 2>/dev/null || true";

/// For whom hooks are registered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    /// All of the user's projects.
    User,
    /// The project in this folder.
    Project(PathBuf),
}

/// One file's share of a registration.
pub(crate) struct Piece {
    path: PathBuf,
    content: Content,
}

enum Content {
    /// All of a file that is backturn's own.
    Whole(String),
    /// For each event, a handler to stand among the user's in `hooks`.
    Hooks(Vec<(&'static str, Value)>),
    /// The entry `backturn` of `mcpServers`.
    Server(Value),
    /// The same in TOML, as `mcp_servers.backturn`, for this program.
    TomlServer(String),
}

/// How an agent reaches backturn.
pub(crate) struct Own {
    pub program: String,
    /// A shell command.
    pub hook: String,
}

impl Own {
    pub(crate) fn new(agent: &str) -> Result<Self> {
        let program = own_program()?;
        Ok(Self {
            hook: format!("'{}' hook {agent}{HOOK_ENDING}", program.replace('\'', r"'\''")),
            program,
        })
    }

    pub(crate) fn server(&self) -> Value {
        json!({"command": self.program, "args": ["mcp"]})
    }
}

pub(crate) const COMMAND_ABOUT: &str = "backturn: log, diff, undo, redo, label, rewind";

impl Piece {
    pub(crate) fn file(path: PathBuf, text: String) -> Self {
        Self { path, content: Content::Whole(text) }
    }

    pub(crate) fn server(path: PathBuf, own: &Own) -> Self {
        Self { path, content: Content::Server(own.server()) }
    }

    pub(crate) fn toml_server(path: PathBuf, own: &Own) -> Self {
        Self { path, content: Content::TomlServer(own.program.clone()) }
    }

    /// `events` come with their time limits in seconds, and the agent counts `per_second` units.
    pub(crate) fn hooks(
        path: PathBuf,
        command: &str,
        events: &[(&'static str, u32)],
        per_second: u32,
    ) -> Self {
        let handler = |seconds: u32| json!({"type": "command", "command": command, "timeout": seconds * per_second});
        Self {
            path,
            content: Content::Hooks(
                events.iter().map(|&(event, seconds)| (event, handler(seconds))).collect(),
            ),
        }
    }

    /// The file's text with the piece in it, or with `wanted` unset without it. `None` is no file.
    fn edited(&self, text: Option<&str>, wanted: bool) -> Result<Option<String>> {
        let broken = |why: String| {
            Error::new(ErrorKind::Settings, format!("cannot read {}: {why}", self.path.display()))
                .with_hint("Nothing was changed. Correct that file or move it away, and try again.")
        };
        match &self.content {
            Content::Whole(_) if text.is_some_and(|text| !text.contains("backturn")) => {
                if wanted {
                    Err(broken("it is someone else's, and backturn needs its name".to_owned()))
                } else {
                    Ok(text.map(String::from))
                }
            }
            Content::Server(entry) => {
                settings::with_server(text, wanted.then_some(entry)).map_err(broken)
            }
            Content::TomlServer(program) => {
                settings::with_toml_server(text, wanted.then_some(program)).map_err(broken)
            }
            Content::Whole(own) => Ok(wanted.then(|| own.clone())),
            Content::Hooks(handlers) => {
                settings::with_hooks(text, if wanted { handlers } else { &[] }).map_err(broken)
            }
        }
    }
}

/// This program, by the name on the `PATH` if that leads to it, since that name outlasts upgrades.
fn own_program() -> Result<String> {
    let lost = |why: String| {
        Error::new(ErrorKind::Io, format!("cannot tell the agents where backturn is: {why}"))
            .with_hint("Move it to a plain folder on your PATH, and run it from there.")
    };
    let running = std::env::current_exe()
        .and_then(|path| path.canonicalize())
        .map_err(|cause| lost(cause.to_string()))?;
    let on_path = process::find_program("backturn")
        .filter(|path| path.canonicalize().is_ok_and(|real| real == running));
    on_path
        .unwrap_or(running)
        .into_os_string()
        .into_string()
        .map_err(|_| lost("its path is not UTF-8".to_owned()))
}

/// Whether `command` is a hook that some backturn has installed, or a plain one written by hand.
pub(crate) fn is_own_command(command: &str) -> bool {
    Agent::all().any(|agent| {
        let hook = format!(" hook {}", agent.name());
        command.ends_with(&format!("{hook}{HOOK_ENDING}"))
            || command.strip_suffix(&hook).is_some_and(|program| {
                !program.contains(' ') && Path::new(program).ends_with("backturn")
            })
    })
}

/// Edits to one agent's files that have not been made yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setup {
    /// The agent.
    pub agent: Agent,
    /// The files that change. There are none if all is as it should be.
    pub edits: Vec<FileEdit>,
    /// What the user must still do afterwards.
    pub last_step: Option<&'static str>,
}

impl Agent {
    /// Plans to register backturn's hooks.
    pub fn plan_install(self, env: &Environment, place: &Place) -> Result<Setup> {
        Ok(Setup {
            agent: self,
            edits: self.edits(env, place, true)?,
            last_step: self.0.last_step(place),
        })
    }

    /// Plans to remove them.
    pub fn plan_uninstall(self, env: &Environment, place: &Place) -> Result<Setup> {
        Ok(Setup { agent: self, edits: self.edits(env, place, false)?, last_step: None })
    }

    /// Whether its hooks are registered for the user, or for the workspace `root`.
    pub fn is_installed(self, env: &Environment, root: &Path) -> bool {
        [Place::User, Place::Project(root.to_owned())]
            .iter()
            .any(|place| self.edits(env, place, false).is_ok_and(|edits| !edits.is_empty()))
    }

    /// Records the user's trust in the hooks, in place of the agent's own review. Returns false if
    /// the agent has no such review.
    pub fn trust(self, dir: &Path) -> Result<bool> {
        self.0.trust(dir)
    }

    fn edits(self, env: &Environment, place: &Place, wanted: bool) -> Result<Vec<FileEdit>> {
        let (mut edits, mut copies) = (Vec::new(), Vec::new());
        for pieces in
            self.0.pieces(place, &Own::new(self.name())?).chunk_by(|a, b| a.path == b.path)
        {
            let path = pieces[0].path.clone();
            let before = files::read(&path)?;
            let edited = |wanted| {
                pieces
                    .iter()
                    .try_fold(before.clone(), |text, piece| piece.edited(text.as_deref(), wanted))
            };
            let mut after = edited(wanted)?;
            if before == after {
                continue;
            }
            // If no one else has touched the file, it becomes what it was, byte for byte.
            let receipt = Receipt::load(env, &path);
            if let (Content::Whole(_), Some(receipt), Some(text)) =
                (&pieces[0].content, &receipt, &before)
                && receipt.installed != before
            {
                copies.push(FileEdit::saving(env, &path, text));
            }
            let original = match &receipt {
                Some(receipt) if receipt.installed == before => receipt.original.clone(),
                _ => edited(false)?,
            };
            if !wanted {
                after.clone_from(&original);
            }
            let folders = receipt.map(|receipt| receipt.folders).unwrap_or_default();
            edits.push(FileEdit::new(
                env,
                path,
                (before, after.clone()),
                Receipt { original, installed: after, folders },
                wanted,
            ));
        }
        if !wanted {
            // The first file's receipt has the folders that the others are in.
            edits.reverse();
        }
        copies.append(&mut edits);
        Ok(copies)
    }
}
