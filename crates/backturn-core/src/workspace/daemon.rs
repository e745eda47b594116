//! The calls that run and control the daemon.

use std::time::Duration;

use super::Workspace;
use crate::{
    base::error::Result,
    daemon::{Daemon, DaemonStatus},
};

impl Workspace {
    pub(super) fn daemon(&self) -> Daemon<'_> {
        Daemon { repo: &self.repo }
    }

    /// Whether a front end should start a process that calls [`Self::run_daemon`].
    #[doc(hidden)]
    pub fn wants_daemon(&self) -> bool {
        self.daemon().wants_daemon()
    }

    /// Fails if there can be no daemon here.
    #[doc(hidden)]
    pub fn check_daemon(&self) -> Result<()> {
        self.daemon().check_daemon()
    }

    /// Watches the workspace until it has been idle for `idle`, is gone, or is asked to stop. If
    /// another process does already, it returns at once.
    pub fn run_daemon(&self, idle: Duration) -> Result<()> {
        self.daemon().run_daemon(idle)
    }

    /// Asks the daemon what it is doing.
    pub fn daemon_status(&self) -> DaemonStatus {
        self.daemon().daemon_status()
    }

    /// Ends the daemon, and waits until it has gone. Returns whether one was running.
    pub fn stop_daemon(&self) -> Result<bool> {
        self.daemon().stop_daemon()
    }
}
