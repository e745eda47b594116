//! A program on a pseudo-terminal, between which and the user's terminal this process relays.

pub use crate::system::pty::{Pty, lead_session, supervise};

/// How the program's terminal treats what is typed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Echo {
    /// The terminal shows it.
    Shown,
    /// Nothing shows it, as at a password prompt.
    Hidden,
    /// The program reads key by key, and shows what it likes.
    ByProgram,
}

pub enum Event {
    /// The program printed these bytes.
    Output(Vec<u8>),
    /// The user typed these bytes. They have not been sent to the program.
    Input(Vec<u8>),
    /// The user's terminal may have another size now.
    Resized,
    /// The program was suspended, as by Ctrl-Z.
    Suspended,
    /// The program ended with this exit code.
    Exited(u8),
    /// The wait ended with nothing to report.
    Idle,
}
