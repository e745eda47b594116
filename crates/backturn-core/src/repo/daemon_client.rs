//! Asking the daemon what has changed: the messages, and the client's end of the socket.

use std::{
    io::{self, BufRead, BufReader, Write},
    time::Duration,
};

use backturn_sys::{dir::Dir, ipc::Connection, watch::Watcher};
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        environment::Environment,
        path::RelPath,
        path_tree::{PathTree, Pin},
    },
    scan::DaemonCursor,
    store::{Store, layout},
};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How long either end waits for the other. Past that, a full scan is the quicker way.
pub(crate) const PATIENCE: Duration = Duration::from_millis(300);

/// One line of JSON, and one in reply. Every version must be able to read `version`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Message {
    pub version: String,
    pub question: Question,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Question {
    Changes { since: DaemonCursor, root: u64, ends_turn: bool },
    Status,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Changes {
    #[serde(rename = "mark")]
    pub cursor: DaemonCursor,
    /// The changed paths, or `None` if the daemon may have missed some.
    pub paths: Option<Vec<(RelPath, Pin)>>,
}

pub(crate) fn ask<T: for<'de> Deserialize<'de>>(
    store: &Store,
    question: Question,
    patience: Duration,
) -> io::Result<T> {
    let mut stream = Connection::open(&store.file(layout::DAEMON_SOCKET), patience)?;
    send(&mut stream, &Message { version: VERSION.to_owned(), question })?;
    Ok(serde_json::from_str(&receive(&mut stream)?)?)
}

pub(crate) fn send(stream: &mut Connection, value: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}

pub(crate) fn receive(stream: &mut Connection) -> io::Result<String> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).map(|_| line)
}

/// If a daemon answers: its new cursor, and what has changed since `since` if it can say.
pub(crate) fn changes(
    env: &Environment,
    store: &Store,
    root: &Dir,
    since: DaemonCursor,
    ends_turn: bool,
) -> Option<(DaemonCursor, Option<PathTree>)> {
    if !env.uses_daemon || !Watcher::IS_SUPPORTED {
        return None;
    }
    let question = Question::Changes { since, root: root.stamp().ok()?.inode, ends_turn };
    let Changes { cursor, paths } = ask(store, question, PATIENCE).ok()?;
    let Some(paths) = paths else { return Some((cursor, None)) };
    let mut focus = PathTree::default();
    for (path, pin) in &paths {
        focus.insert(path, *pin);
    }
    Some((cursor, Some(focus)))
}
