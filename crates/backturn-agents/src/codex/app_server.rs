//! Asking Codex itself which hooks it trusts. How it hashes them is its own business.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use backturn_core::{Error, ErrorKind, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Map, Value, json};

use crate::{
    install::{Own, is_own_command},
    process,
};

const LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Listed {
    key: String,
    hash: Value,
    is_this_program: bool,
    pub is_trusted: bool,
    pub is_enabled: bool,
}

/// `codex app-server`, which takes one JSON-RPC message per line.
struct Server {
    child: Child,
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
        let mut child = command.process_group(0).spawn()?;
        let lines = BufReader::new(child.stdout.take().expect("piped above")).lines();
        let (sender, replies) = mpsc::channel();
        let mut server = Self { child, replies, calls: 0 };
        std::thread::Builder::new().spawn(move || {
            lines
                .map_while(Result::ok)
                .filter_map(|line| serde_json::from_str(&line).ok())
                .try_for_each(|reply| sender.send(reply))
        })?;
        server.call(
            "initialize",
            json!({"clientInfo": {"name": "backturn", "version": env!("CARGO_PKG_VERSION")}}),
        )?;
        server.send(json!({"method": "initialized"}))?;
        Ok(server)
    }

    fn send(&mut self, message: Value) -> io::Result<()> {
        writeln!(self.child.stdin.as_mut().expect("piped until the drop"), "{message}")
    }

    fn call(&mut self, method: &str, params: Value) -> io::Result<Value> {
        self.calls += 1;
        self.send(json!({"id": self.calls, "method": method, "params": params}))?;
        let deadline = Instant::now() + LIMIT;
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

    fn own_hooks(&mut self, dir: &Path) -> io::Result<Vec<Listed>> {
        let listed = self.call("hooks/list", json!({"cwds": [dir.to_string_lossy()]}))?;
        let hooks = listed["data"][0]["hooks"].as_array().into_iter().flatten();
        let own =
            hooks.filter(|hook| hook["command"].as_str().is_some_and(is_own_command)).map(|hook| {
                Listed {
                    key: hook["key"].as_str().unwrap_or_default().to_owned(),
                    hash: hook["currentHash"].clone(),
                    is_this_program: Own::new("codex").is_ok_and(|own| hook["command"] == own.hook),
                    is_trusted: hook["trustStatus"] == "trusted" || hook["isManaged"] == true,
                    is_enabled: hook["enabled"] != false,
                }
            });
        Ok(own.collect())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It ends with its input, and the channel with its output.
        drop(self.child.stdin.take());
        let deadline = Instant::now() + Duration::from_secs(3);
        while self.replies.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok()
        {
        }
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}

/// backturn's hooks, as Codex sees them in `dir`.
pub(super) fn hooks(dir: &Path) -> io::Result<Vec<Listed>> {
    Server::start(dir)?.own_hooks(dir)
}

/// Trusts exactly the hooks that `install` writes, whatever a cloned project calls its own.
pub(super) fn trust(dir: &Path) -> Result<()> {
    let trust = || {
        let mut server = Server::start(dir)?;
        let hooks = server.own_hooks(dir)?.into_iter().filter(|hook| hook.is_this_program);
        let state: Map<String, Value> =
            hooks.map(|hook| (hook.key, json!({"trusted_hash": hook.hash}))).collect();
        if state.is_empty() {
            return Err(io::Error::other("it does not load them here"));
        }
        server.call("config/batchWrite", json!({"edits": [{"keyPath": "hooks.state", "mergeStrategy": "upsert", "value": state}]}))
    };
    trust().map(drop).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("cannot make Codex trust the hooks: {cause}"))
            .with_hint("They are installed. Start `codex` here, and accept them in its review.")
    })
}
