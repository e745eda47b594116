//! The daemon, which tells a scan what has changed so that it need not look at the rest.
//!
//! It is a speed-up, never a source of truth. The stat cache carries the mark of the daemon's last
//! answer, and only a daemon that has watched every cached folder since that mark may shorten a
//! scan. No answer, or any doubt, means a full one.

mod server;
mod watches;

use std::{
    io::{self, BufRead, BufReader, Write},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use backturn_sys::{dir::Dir, ipc::Connection, watch::Watcher};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        environment::Environment,
        error::{Error, Result},
        path::RelPath,
        path_tree::{PathTree, Pin},
    },
    scan::Cache,
    store::{Lock, Store},
    workspace::Workspace,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SOCKET: &str = "daemon.socket";
const LOCK: &str = "daemon.lock";
/// In a smaller workspace a full scan takes no more than a few milliseconds.
const FILES_WORTH_WATCHING: u64 = 5000;
const PATIENCE: Duration = Duration::from_millis(300);

/// A moment in one daemon's life: a number for its unbroken watch, and how many answers it gave.
pub(crate) type Mark = [u64; 2];

/// One line of JSON, and one in reply. Every version must be able to read `version`.
#[derive(Serialize, Deserialize)]
struct Message {
    version: String,
    question: Question,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Question {
    Changes { since: Mark, root: u64, ends_turn: bool },
    Status,
    Stop,
}

#[derive(Serialize, Deserialize)]
struct Changes {
    mark: Mark,
    /// `None` if it cannot say.
    paths: Option<Vec<(RelPath, Pin)>>,
}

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

fn ask<T: for<'de> Deserialize<'de>>(
    store: &Store,
    question: Question,
    patience: Duration,
) -> io::Result<T> {
    let mut stream = Connection::open(&store.file(SOCKET), patience)?;
    send(&mut stream, &Message { version: VERSION.to_owned(), question })?;
    Ok(serde_json::from_str(&receive(&mut stream)?)?)
}

fn send(stream: &mut Connection, value: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}

fn receive(stream: &mut Connection) -> io::Result<String> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).map(|_| line)
}

/// If a daemon answers: its new mark, and what has changed since `since` if it can say.
pub(crate) fn changes(
    env: &Environment,
    store: &Store,
    root: &Dir,
    since: Mark,
    ends_turn: bool,
) -> Option<(Mark, Option<PathTree>)> {
    if !env.uses_daemon || !Watcher::IS_SUPPORTED {
        return None;
    }
    let Changes { mark, paths } = ask(
        store,
        Question::Changes { since, root: root.stamp().ok()?.inode, ends_turn },
        PATIENCE,
    )
    .ok()?;
    let mut focus = PathTree::default();
    paths.iter().flatten().for_each(|(path, pin)| focus.insert(path, *pin));
    Some((mark, paths.map(|_| focus)))
}

fn is_running(store: &Store) -> bool {
    store.file(LOCK).exists() && !matches!(Lock::try_acquire(&store.file(LOCK)), Ok(Some(_)))
}

impl Workspace {
    fn daemon_objection(&self) -> Option<&'static str> {
        if !Watcher::IS_SUPPORTED {
            Some("this system's file events cannot be relied on")
        } else {
            (!self.env.uses_daemon).then_some("BACKTURN_DAEMON is off")
        }
    }

    /// Whether a front end should start a process that calls [`Self::run_daemon`].
    pub fn wants_daemon(&self) -> bool {
        let gains =
            |store| Cache::outline(store).files() >= FILES_WORTH_WATCHING && !is_running(store);
        self.daemon_objection().is_none()
            && !self.has_daemon.load(Relaxed)
            && self.store_path().is_some()
            && self.store().is_ok_and(gains)
    }

    /// Fails if there can be no daemon here.
    pub fn check_daemon(&self) -> Result<()> {
        let Some(objection) = self.daemon_objection() else {
            return self.store_or_create().map(drop);
        };
        Err(Error::new(crate::ErrorKind::Refused, format!("there can be no daemon: {objection}"))
            .with_hint("Checkpoints work without one, by a full scan."))
    }

    /// Watches the workspace until it has been idle for `idle`, is gone, or is asked to stop. If
    /// another process does already, it returns at once.
    pub fn run_daemon(&self, idle: Duration) -> Result<()> {
        self.check_daemon()?;
        server::run(self, idle).map_err(|cause| Error::io("watch", self.root().display(), cause))
    }

    /// Asks the daemon what it is doing.
    pub fn daemon_status(&self) -> DaemonStatus {
        let without =
            |why: &str| DaemonStatus { obstacle: Some(why.to_owned()), ..DaemonStatus::default() };
        match (self.daemon_objection(), self.store()) {
            (Some(objection), _) => without(objection),
            (_, Ok(store)) if is_running(store) => ask(store, Question::Status, 3 * PATIENCE)
                .unwrap_or_else(|_| without("the daemon does not answer")),
            (_, Ok(store)) if store.file(SOCKET).exists() => without("the daemon has died"),
            (_, Ok(store)) if Cache::outline(store).files() >= FILES_WORTH_WATCHING => {
                without("the daemon is not running; the next checkpoint starts it")
            }
            _ => without("the workspace is too small to gain from a daemon"),
        }
    }

    /// Ends the daemon, and waits until it has gone. Returns whether one was running.
    pub fn stop_daemon(&self) -> Result<bool> {
        let Some(store) = self.store().ok().filter(|store| is_running(store)) else {
            return Ok(false);
        };
        let _ = ask::<()>(store, Question::Stop, PATIENCE); // It exits without a reply.
        for _ in 0..500 {
            if !is_running(store) {
                return Ok(true);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let pid = std::fs::read_to_string(store.file(LOCK)).unwrap_or_default();
        Err(Error::new(crate::ErrorKind::Io, "the daemon does not answer")
            .with_hint(format!("End it with `kill -9 {pid}`; that loses nothing.")))
    }
}
