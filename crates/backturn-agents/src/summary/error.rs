//! Why one request for a summary failed, which decides whether and how it is repeated.

use std::{io, time::Duration};

/// Every API has words of its own for a full context.
const SIGNS_OF_A_FULL_CONTEXT: [&str; 8] = [
    "too long",
    "too large",
    "context length",
    "context_length",
    "context window",
    "context size",
    "token count",
    "too many tokens",
];

#[derive(Debug)]
pub(crate) enum SummaryError {
    /// The request may work later, perhaps after the pause that the server asked for.
    Transient {
        message: String,
        retry_after: Option<Duration>,
    },
    /// The input was more than the model can read.
    TooLong(String),
    /// The reply reached the model's limit.
    CutOff,
    TimedOut,
    /// Repeating the request would not help.
    Permanent(String),
}

impl SummaryError {
    /// Classifies the error message of a model or a program.
    pub(crate) fn from_message(message: impl Into<String>) -> Self {
        let message = message.into();
        let lowercase = message.to_lowercase();
        if SIGNS_OF_A_FULL_CONTEXT.iter().any(|sign| lowercase.contains(sign)) {
            Self::TooLong(message)
        } else {
            Self::Permanent(message)
        }
    }

    pub(super) fn describe(&self, timeout: Duration) -> String {
        match self {
            Self::Transient { message, .. } | Self::TooLong(message) | Self::Permanent(message) => {
                message.clone()
            }
            Self::CutOff => "its reply was cut off".to_owned(),
            Self::TimedOut => format!(
                "it did not answer within {} s, the limit `summary.timeout`",
                timeout.as_secs()
            ),
        }
    }
}

impl From<io::Error> for SummaryError {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::TimedOut => Self::TimedOut,
            io::ErrorKind::Interrupted => Self::Permanent("it was interrupted".to_owned()),
            _ => Self::Permanent(format!("it cannot be run: {cause}")),
        }
    }
}
