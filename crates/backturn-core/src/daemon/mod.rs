//! The daemon, which tells a scan what has changed so that it need not look at the rest.
//!
//! It is a speed-up, never a source of truth. The stat cache carries the cursor of the daemon's
//! last answer, and only a daemon that has watched every cached folder since that cursor may
//! shorten a scan. No answer, or any doubt, means a full scan.

mod server;
mod watches;

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use backturn_sys::watch::Watcher;
use serde::{Deserialize, Serialize};

use crate::{
    base::error::{Error, ErrorKind, Result},
    repo::{
        Repo,
        daemon_client::{PATIENCE, Question, ask},
    },
    scan::Cache,
    store::{Lock, Store, layout},
};

/// In a smaller workspace a full scan takes no more than a few milliseconds.
const FILES_WORTH_WATCHING: u64 = 5000;

/// What a workspace's daemon is doing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DaemonStatus {
    /// Its process, if one answers.
    pub pid: Option<u32>,
    /// How many folders it watches.
    pub folders: usize,
    /// How many scans it has shortened.
    pub quick_scans: u64,
    /// Why every checkpoint takes a full scan for now, if it does.
    pub obstacle: Option<String>,
    /// Why it last had to call for a full scan.
    pub last_full_scan: Option<String>,
}

/// Runs and controls one workspace's daemon.
pub(crate) struct Daemon<'a> {
    pub repo: &'a Repo,
}

fn is_running(store: &Store) -> bool {
    store.file(layout::DAEMON_LOCK).exists()
        && !matches!(Lock::try_acquire(&store.file(layout::DAEMON_LOCK)), Ok(Some(_)))
}

impl Daemon<'_> {
    /// Why there can be no daemon, if there cannot.
    fn daemon_objection(&self) -> Option<&'static str> {
        if !Watcher::IS_SUPPORTED {
            Some("this system's file events cannot be relied on")
        } else {
            (!self.repo.env.uses_daemon).then_some("BACKTURN_DAEMON is off")
        }
    }

    /// Whether a front end should start a process that calls [`Self::run_daemon`].
    pub(crate) fn wants_daemon(&self) -> bool {
        let gains =
            |store| Cache::outline(store).files() >= FILES_WORTH_WATCHING && !is_running(store);
        self.daemon_objection().is_none()
            && !self.repo.has_daemon.load(Relaxed)
            && self.repo.store_path().is_some()
            && self.repo.store().is_ok_and(gains)
    }

    /// Whether a scan takes too little time to notice: the workspace is small, or is being watched.
    pub(crate) fn is_scan_quick(&self) -> bool {
        const FILES_IN_A_BLINK: u64 = 20_000;
        self.repo.store().is_ok_and(|store| {
            (self.repo.env.uses_daemon && is_running(store))
                || Cache::outline(store).files() <= FILES_IN_A_BLINK
        })
    }

    /// Fails if there can be no daemon here.
    pub(crate) fn check_daemon(&self) -> Result<()> {
        let Some(objection) = self.daemon_objection() else {
            return self.repo.store_or_create().map(drop);
        };
        Err(Error::new(ErrorKind::Refused, format!("there can be no daemon: {objection}"))
            .with_hint("Checkpoints work without one, by a full scan."))
    }

    /// Watches the workspace until it has been idle for `idle`, is gone, or is asked to stop.
    pub(crate) fn run_daemon(&self, idle: Duration) -> Result<()> {
        self.check_daemon()?;
        server::run(self.repo, idle)
            .map_err(|cause| Error::io("watch", self.repo.root().display(), cause))
    }

    /// Asks the daemon what it is doing.
    pub(crate) fn daemon_status(&self) -> DaemonStatus {
        let without =
            |why: &str| DaemonStatus { obstacle: Some(why.to_owned()), ..DaemonStatus::default() };
        match (self.daemon_objection(), self.repo.store()) {
            (Some(objection), _) => without(objection),
            (_, Ok(store)) if is_running(store) => ask(store, Question::Status, 3 * PATIENCE)
                .unwrap_or_else(|_| without("the daemon does not answer")),
            (_, Ok(store)) if store.file(layout::DAEMON_SOCKET).exists() => {
                without("the daemon has died")
            }
            (_, Ok(store)) if Cache::outline(store).files() >= FILES_WORTH_WATCHING => {
                without("the daemon is not running; the next checkpoint starts it")
            }
            _ => without("the workspace is too small to gain from a daemon"),
        }
    }

    /// Ends the daemon, and waits until it has gone.
    pub(crate) fn stop_daemon(&self) -> Result<bool> {
        let Some(store) = self.repo.store().ok().filter(|store| is_running(store)) else {
            return Ok(false);
        };
        let _ = ask::<()>(store, Question::Stop, PATIENCE); // It exits without a reply.
        for _ in 0..500 {
            if !is_running(store) {
                return Ok(true);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let pid = std::fs::read_to_string(store.file(layout::DAEMON_LOCK)).unwrap_or_default();
        Err(Error::new(ErrorKind::Io, "the daemon does not answer")
            .with_hint(format!("End it with `kill -9 {pid}`; that loses nothing.")))
    }
}
