//! What the user asks to take back.

use std::path::PathBuf;

use backturn_agents::Mode;
use backturn_core::{
    ErrorKind, OnConflict, RelPath, UndoOptions, Workspace, internal::WorkspaceExt,
};
use serde::Deserialize;

use crate::failure::{Failure, Result};

#[derive(Debug, Clone)]
pub struct Request {
    pub action: Action,
    /// What to do where changes overlap. Without a choice, a conflict blocks the plan.
    pub on_conflict: Option<ConflictChoice>,
    /// Also take back the changes that may or may not be the agent's.
    pub include_unclear: bool,
    pub git: GitChoice,
}

/// Whether the project's git goes back too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GitChoice {
    Stays,
    /// The user saw a plan, and agreed to its part about git. The plan keeps to its turns.
    Agreed,
    /// The user asked for it from the start, so an undo also counts turns that only changed git.
    Requested,
}

/// An empty list of `paths` means every path.
#[derive(Debug, Clone)]
pub enum Action {
    Undo { count: usize },
    Revert { turn: String, paths: Vec<RelPath> },
    RevertEdits { point: String, paths: Vec<RelPath> },
    Restore { point: String, paths: Vec<RelPath> },
    Recover { path: RelPath },
    Redo,
    Adopt { fork: PathBuf },
    Rewind(RewindRequest),
}

#[derive(Debug, Clone)]
pub struct RewindRequest {
    pub turn: String,
    pub mode: Mode,
    /// Restore the whole checkpoint, so that the user's own edits go back too.
    pub exact: bool,
    /// What a summary should keep.
    pub instructions: Option<String>,
}

impl RewindRequest {
    pub fn new(turn: String, mode: Mode) -> Self {
        Self { turn, mode, exact: false, instructions: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ConflictChoice {
    /// Keep what is there now
    Keep,
    /// Make the change anyway; the safety checkpoint has what it replaces
    Revert,
    /// Write both, between conflict markers
    Markers,
}

impl Request {
    pub fn new(action: Action) -> Self {
        Self { action, on_conflict: None, include_unclear: false, git: GitChoice::Stays }
    }

    /// Returns the details of a rewind, or `None` for any other action.
    pub fn as_rewind(&self) -> Option<&RewindRequest> {
        match &self.action {
            Action::Rewind(rewind) => Some(rewind),
            _ => None,
        }
    }

    pub(super) fn undo_options(&self) -> UndoOptions {
        let mut options = UndoOptions::default();
        options.include_unclear = self.include_unclear;
        options.git = self.git == GitChoice::Requested;
        options.on_conflict = self.on_conflict.map(|choice| match choice {
            ConflictChoice::Keep => OnConflict::Keep,
            ConflictChoice::Revert => OnConflict::Overwrite,
            ConflictChoice::Markers => OnConflict::Markers,
        });
        options
    }
}

/// A request as the page and MCP clients send it. Programs depend on these field names.
#[derive(Deserialize)]
pub struct JsonRequest {
    action: JsonAction,
    #[serde(default)]
    point: String,
    count: Option<usize>,
    #[serde(default)]
    paths: Vec<String>,
    mode: Option<JsonMode>,
    on_conflict: Option<ConflictChoice>,
    #[serde(default)]
    unclear: bool,
    #[serde(default)]
    git: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum JsonAction {
    Undo,
    Revert,
    Restore,
    Redo,
    Rewind,
}

/// The summary modes are missing on purpose. They send the conversation to a provider, which an
/// MCP client may not ask for.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum JsonMode {
    Both,
    Code,
    Conversation,
}

impl JsonRequest {
    /// Checks that the fields fit the action, and resolves the paths in `workspace`.
    pub fn resolve(self, workspace: &Workspace) -> Result<Request> {
        let mut paths = Vec::new();
        for path in &self.paths {
            paths.push(workspace.locate_recorded(workspace.root().join(path))?);
        }
        let action = match self.action {
            JsonAction::Revert => Action::Revert { turn: self.point, paths },
            JsonAction::Restore => Action::Restore { point: self.point, paths },
            JsonAction::Undo | JsonAction::Redo if !paths.is_empty() => {
                return Err(bad_input("undo and redo take no paths", "Use revert or restore."));
            }
            JsonAction::Rewind if !paths.is_empty() => {
                return Err(bad_input("rewind takes no paths", "Use revert or restore."));
            }
            JsonAction::Undo => Action::Undo { count: self.count.unwrap_or(1) },
            JsonAction::Redo => Action::Redo,
            JsonAction::Rewind => {
                let mode = match self.mode {
                    Some(JsonMode::Both) => Mode::Both,
                    Some(JsonMode::Code) => Mode::Code,
                    Some(JsonMode::Conversation) => Mode::Conversation,
                    None => {
                        let hint = "Set `mode` to both, code or conversation.";
                        return Err(bad_input("a rewind needs a mode", hint));
                    }
                };
                Action::Rewind(RewindRequest::new(self.point, mode))
            }
        };
        let git = if self.git { GitChoice::Agreed } else { GitChoice::Stays };
        Ok(Request { action, on_conflict: self.on_conflict, include_unclear: self.unclear, git })
    }
}

fn bad_input(message: &str, hint: &str) -> Failure {
    Failure::of_kind(ErrorKind::BadInput, message, Some(hint))
}

/// Resolves a path that is absolute, or that starts at the workspace's root.
pub fn path_from_root(workspace: &Workspace, path: &str) -> Result<RelPath> {
    Ok(workspace.locate(workspace.root().join(path))?)
}
