//! A local socket in a folder, by which the daemon is asked.

#[cfg(not(target_os = "linux"))]
pub use crate::no_daemon::{Connection, Listener};
#[cfg(target_os = "linux")]
pub use crate::system::ipc::{Connection, Listener};

/// What a [`Listener`] has waited for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Readiness {
    pub has_caller: bool,
    pub has_events: bool,
}
