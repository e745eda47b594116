//! The one error type: a kind for programs, a cause and a next step for people.

use std::{fmt, io, path::Path};

/// The result of any engine call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused a read or a write.
    Io,
    /// An argument makes no sense, such as a path outside the workspace.
    BadInput,
    /// No such point, session or path is recorded.
    NotFound,
    /// A name fits more than one point or session.
    Ambiguous,
    /// A settings file is broken.
    Settings,
    /// A later release wrote the store.
    NewerFormat,
    /// Something that the store should hold is missing or corrupt.
    Damaged,
    /// A limit or a safety rule forbids the request. Nothing changed.
    Refused,
    /// Changes overlap. Nothing changed.
    Conflict,
    /// A planned path changed after the plan was made. Nothing changed.
    Stale,
    /// No model wrote the summary that was asked for. Nothing changed.
    Model,
}

impl ErrorKind {
    /// A stable name, as used in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Io => "io",
            Self::BadInput => "bad-input",
            Self::NotFound => "not-found",
            Self::Ambiguous => "ambiguous",
            Self::Settings => "settings",
            Self::NewerFormat => "newer-format",
            Self::Damaged => "damaged",
            Self::Refused => "refused",
            Self::Conflict => "conflict",
            Self::Stale => "stale",
            Self::Model => "model",
        }
    }
}

/// A failure. Its texts may quote the user's own, so escape them before printing.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    details: Vec<String>,
    hint: Option<String>,
}

impl Error {
    /// An error whose `message` names the cause.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), details: Vec::new(), hint: None }
    }

    pub(crate) fn io(verb: &str, what: impl fmt::Display, cause: io::Error) -> Self {
        use io::ErrorKind::*;
        let hint = match cause.kind() {
            StorageFull | QuotaExceeded => "Free some disk space, then try again.",
            PermissionDenied => "Check the owner and permissions of that path and its folder.",
            ReadOnlyFilesystem => "Make the file system writable, then try again.",
            NotFound | NotADirectory => "Check that the path exists.",
            _ => "Check that path and its disk, then try again.",
        };
        Self::new(ErrorKind::Io, format!("cannot {verb} {what}: {cause}")).with_hint(hint)
    }

    pub(crate) fn damaged(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format!("the store is damaged: {what}")).with_hint(
            "Run `backturn check --repair`. Checkpoints that do not need this data still work.",
        )
    }

    /// Adds what to do next.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub(crate) fn with_details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Further lines, such as the candidates for an ambiguous name.
    pub fn details(&self) -> &[String] {
        &self.details
    }

    /// What to do next.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Names the action and the path behind an I/O failure.
pub(crate) trait Doing<T> {
    fn doing(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::io(verb, path.as_ref().display(), cause))
    }
}
