//! Asking Codex itself about what it keeps in forms of its own: its trust in hooks, and the names
//! of its sessions.

use std::{
    io::{self, BufRead, BufReader, Write},
    path::Path,
    process::Stdio,
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use backturn_core::{Error, ErrorKind, Result};
use backturn_sys::process_group::ProcessGroup;
use serde_json::{Map, Value, json};

use crate::{
    install::{Invocation, is_backturn_hook},
    process,
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// One of backturn's hooks, as Codex lists it.
pub(super) struct ListedHook {
    key: String,
    hash: Value,
    is_this_program: bool,
    pub is_trusted: bool,
    pub is_enabled: bool,
}

/// `codex app-server`, which takes one JSON-RPC message per line.
struct Server {
    group: ProcessGroup,
    replies: Receiver<Value>,
    calls: u32,
}

impl Server {
    fn start(dir: &Path) -> io::Result<Self> {
        let mut command = process::agent_command("codex", dir)?;
        command
            .arg("app-server")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut group = ProcessGroup::spawn(&mut command)?;
        let lines = BufReader::new(group.leader.stdout.take().expect("piped above")).lines();
        let (sender, replies) = mpsc::channel();
        let mut server = Self { group, replies, calls: 0 };
        std::thread::Builder::new().spawn(move || {
            for line in lines.map_while(Result::ok) {
                if let Ok(reply) = serde_json::from_str(&line)
                    && sender.send(reply).is_err()
                {
                    break;
                }
            }
        })?;
        server.call(
            "initialize",
            json!({"clientInfo": {"name": "backturn", "version": env!("CARGO_PKG_VERSION")}}),
        )?;
        server.send(json!({"method": "initialized"}))?;
        Ok(server)
    }

    fn send(&mut self, message: Value) -> io::Result<()> {
        writeln!(self.group.leader.stdin.as_mut().expect("piped until the drop"), "{message}")
    }

    fn call(&mut self, method: &str, params: Value) -> io::Result<Value> {
        self.calls += 1;
        self.send(json!({"id": self.calls, "method": method, "params": params}))?;
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let reply =
                self.replies.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let mut reply =
                reply.map_err(|_| io::Error::other("`codex app-server` did not answer"))?;
            if reply["id"] == self.calls && reply["method"].is_null() {
                return match reply["error"]["message"].as_str() {
                    Some(message) => Err(io::Error::other(message.to_owned())),
                    None => Ok(reply["result"].take()),
                };
            }
        }
    }

    fn own_hooks(&mut self, dir: &Path) -> io::Result<Vec<ListedHook>> {
        let listed = self.call("hooks/list", json!({"cwds": [dir.to_string_lossy()]}))?;
        let this_program = Invocation::new(crate::Agent { spec: &super::SPEC }).ok();
        let mut hooks = Vec::new();
        for hook in listed["data"][0]["hooks"].as_array().into_iter().flatten() {
            let command = hook["command"].as_str().unwrap_or_default();
            if is_backturn_hook(command) {
                hooks.push(ListedHook {
                    key: hook["key"].as_str().unwrap_or_default().to_owned(),
                    hash: hook["currentHash"].clone(),
                    is_this_program: this_program
                        .as_ref()
                        .is_some_and(|it| it.hook_command == command),
                    is_trusted: hook["trustStatus"] == "trusted" || hook["isManaged"] == true,
                    is_enabled: hook["enabled"] != false,
                });
            }
        }
        Ok(hooks)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The server ends when its stdin closes, and the channel closes with the server's stdout.
        drop(self.group.leader.stdin.take());
        let deadline = Instant::now() + Duration::from_secs(3);
        let time_left = || deadline.saturating_duration_since(Instant::now());
        while self.replies.recv_timeout(time_left()).is_ok() {}
        let _ = self.group.kill();
    }
}

/// backturn's hooks, as Codex sees them in `dir`.
pub(super) fn hooks(dir: &Path) -> io::Result<Vec<ListedHook>> {
    Server::start(dir)?.own_hooks(dir)
}

/// Trusts exactly the hooks that `install` writes, whatever a cloned project calls its own.
pub(super) fn trust(dir: &Path) -> Result<()> {
    write_trust(dir).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("cannot make Codex trust the hooks: {cause}"))
            .with_hint("They are installed. Start `codex` here, and accept them in its review.")
    })
}

fn write_trust(dir: &Path) -> io::Result<()> {
    let mut server = Server::start(dir)?;
    let mut state = Map::new();
    for hook in server.own_hooks(dir)? {
        if hook.is_this_program {
            state.insert(hook.key, json!({"trusted_hash": hook.hash}));
        }
    }
    if state.is_empty() {
        return Err(io::Error::other("it does not load them here"));
    }
    let edit = json!({"keyPath": "hooks.state", "mergeStrategy": "upsert", "value": state});
    server.call("config/batchWrite", json!({"edits": [edit]}))?;
    Ok(())
}

/// Gives `session` the name under which Codex lists it.
pub(super) fn name_session(session: &str, name: &str) -> io::Result<()> {
    // A project's files must not configure the server.
    let mut server = Server::start(&std::env::temp_dir())?;
    server.call("thread/name/set", json!({"threadId": session, "name": name})).map(drop)
}
