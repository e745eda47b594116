//! Why a command did not do its job, and what to do next.

use std::{fmt::Display, io};

use backturn_core::ErrorKind;
use serde_json::{Value, json};

use crate::ui::{Ui, style};

// The exit statuses.
pub const ERROR: u8 = 1;
pub const USAGE: u8 = 2;
pub const REFUSED: u8 = 3;

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// An error for the user. It is boxed, so that a `Result` stays small.
#[derive(Debug)]
pub struct Failure(Box<Parts>);

#[derive(Debug)]
struct Parts {
    kind: &'static str,
    status: u8,
    message: String,
    details: Vec<String>,
    hint: Option<String>,
    /// The other fields of the JSON object, such as the plan that was refused.
    json_fields: Value,
}

impl Failure {
    fn new(kind: &'static str, status: u8, message: impl Display, hint: Option<String>) -> Self {
        Self(Box::new(Parts {
            kind,
            status,
            message: message.to_string(),
            details: Vec::new(),
            hint,
            json_fields: json!({}),
        }))
    }

    pub fn of_kind(kind: ErrorKind, message: impl Display, hint: Option<&str>) -> Self {
        let refused = matches!(kind, ErrorKind::Refused | ErrorKind::Conflict | ErrorKind::Stale);
        Self::new(
            kind.as_str(),
            if refused { REFUSED } else { ERROR },
            message,
            hint.map(String::from),
        )
    }

    pub fn usage(message: impl Display, hint: &str) -> Self {
        Self::new("usage", USAGE, message, Some(hint.to_owned()))
    }

    pub fn refused(message: impl Display, hint: &str) -> Self {
        Self::of_kind(ErrorKind::Refused, message, Some(hint))
    }

    pub fn io(doing: impl Display, cause: io::Error, hint: &str) -> Self {
        Self::of_kind(ErrorKind::Io, format!("cannot {doing}: {cause}"), Some(hint))
    }

    pub fn with_status(mut self, status: u8) -> Self {
        self.0.status = status;
        self
    }

    pub fn with_details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.0.details.extend(details);
        self
    }

    pub fn with_json_fields(mut self, fields: Value) -> Self {
        self.0.json_fields = fields;
        self
    }

    pub fn status(&self) -> u8 {
        self.0.status
    }

    /// The cause, the details and the next step.
    pub fn lines(&self) -> Vec<String> {
        [&self.0.message].into_iter().chain(&self.0.details).chain(&self.0.hint).cloned().collect()
    }

    /// The same failure, with its cause and its next step in other words.
    pub fn reworded(mut self, reword: impl Fn(&str) -> String) -> Self {
        self.0.message = reword(&self.0.message);
        self.0.hint = self.0.hint.as_deref().map(reword);
        self
    }

    /// Prints the failure, and returns the exit status.
    pub fn report(self, ui: &Ui) -> u8 {
        // The message may quote an argument or a model's answer, so the log only gets the kind.
        log::debug!("the command failed with an error of kind {}", self.0.kind);
        let Parts { kind, status, message, details, hint, mut json_fields } = *self.0;
        if ui.is_json {
            json_fields["error"] =
                json!({"kind": kind, "message": message, "details": details, "hint": hint});
            ui.json(&json_fields);
            return status;
        }
        let mut err = ui.err();
        err.put(style::BAD, "error: ").text(message).end();
        for line in details {
            err.text("  ").text(line).end();
        }
        if let Some(hint) = hint {
            err.put(style::NOTE, "hint: ").text(hint).end();
        }
        status
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl From<backturn_core::Error> for Failure {
    fn from(error: backturn_core::Error) -> Self {
        Self::of_kind(error.kind(), &error, error.hint()).with_details(error.details().to_vec())
    }
}
