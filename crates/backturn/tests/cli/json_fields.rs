//! Snapshots of the names and types of the JSON fields, and of the MCP tools' schemas.
//!
//! Programs depend on these, so a snapshot may gain lines but never lose or change one. After
//! adding a field, run the tests with `INSTA_UPDATE=always` and read the difference.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{hooks::Player, rewind::replay, sandbox::Sandbox};

/// The types that each field was seen with, by the field's path, such as `.files[].path`.
#[derive(Default)]
struct Fields(BTreeMap<String, BTreeSet<&'static str>>);

impl Fields {
    /// Runs a command that must end with `status`, and adds the fields that it prints.
    #[track_caller]
    fn run(&mut self, sandbox: &Sandbox, line: &str, status: i32) {
        let printed = sandbox.run(&format!("--json {line}")).expect(status).json();
        let command = line.split(' ').next().unwrap();
        let label = if status == 0 { command.to_owned() } else { format!("{command} (failed)") };
        self.add(format!("{label} "), &printed);
    }

    #[track_caller]
    fn run_all(&mut self, sandbox: &Sandbox, lines: &[&str]) {
        for line in lines {
            self.run(sandbox, line, 0);
        }
    }

    fn add(&mut self, path: String, value: &Value) {
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(items) => {
                for item in items {
                    self.add(format!("{path}[]"), item);
                }
                "array"
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.add(format!("{path}.{name}"), field);
                }
                "object"
            }
        };
        self.0.entry(path).or_default().insert(kind);
    }

    fn listing(&self) -> String {
        let mut listing = String::new();
        for (path, kinds) in &self.0 {
            let kinds: Vec<&str> = kinds.iter().copied().collect();
            listing += &format!("{}: {}\n", path.trim_end(), kinds.join(" | "));
        }
        listing
    }
}

/// Two turns with each kind of change, a lost file, and a hand edit between them.
fn project() -> Sandbox {
    let sandbox = Sandbox::in_git(
        "seq 20 > edited; seq 100 140 > moved; echo gone > deleted; echo true > script
        echo '*.log' > .gitignore; echo '*.bin' > .backturnignore; touch lost.log kept.log lost.bin",
    );
    sandbox.turn(
        "sed -i.bak s/^1$/one/ edited; rm edited.bak deleted lost.*; mv moved renamed
        chmod +x script; mkdir empty; printf '\\377\\0' > binary",
    );
    sandbox.sh("echo mine >> edited");
    sandbox.turn("echo new > added");
    sandbox
}

#[test]
fn recording() {
    let sandbox = project();
    let mut fields = Fields::default();
    fields.run_all(&sandbox, &["save", "save -m named", "label 1 first"]);
    fields.run_all(&sandbox, &["run -m prompt -- sh -c 'echo more >> added; rm kept.log'"]);
    fields.run_all(&sandbox, &["undo --yes", "turn begin -m prompt"]);
    fields.run_all(&sandbox, &["turn step Write added --call 1", "turn step --done --call 1"]);
    fields.run_all(&sandbox, &["turn end -m reply", "turn end"]);
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn finding_what_was_lost() {
    let sandbox = project();
    sandbox.sh("rm added");
    let mut fields = Fields::default();
    fields.run_all(&sandbox, &["recover", "recover deleted --yes", "workspaces"]);
    fields.run_all(&sandbox, &["workspaces --drop . --yes"]);
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn looking() {
    let sandbox = project();
    sandbox
        .sh("backturn label 1 first; backturn turn begin -m prompt; backturn turn step Write added
        echo more >> added; backturn turn step --done; backturn turn end -m reply");
    let mut fields = Fields::default();
    fields.run_all(&sandbox, &["status", "status --all", "sessions", "log", "log --all"]);
    fields.run_all(&sandbox, &["diff 1", "diff 0 now", "diff 1 --stat", "conversation"]);
    fields.run_all(&sandbox, &["show 1", "show 3", "show 1 edited", "show 1 binary", "show 1 ."]);
    fields.run_all(&sandbox, &["blame edited", "export 2", "export 2 -o ../patches"]);
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn going_back() {
    let sandbox = project();
    let mut fields = Fields::default();
    fields.run_all(&sandbox, &["undo --dry-run", "undo 2 --yes", "redo --yes"]);
    fields.run_all(&sandbox, &["revert 1 --yes", "restore 2 --yes", "rewind 2 --code --yes"]);
    sandbox.sh("sed -i.bak s/^one$/mine/ edited; rm edited.bak");
    fields.run(&sandbox, "revert 1 --yes", 3);
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn rewinding_an_agents_conversation() {
    let (sandbox, _) = replay("claude");
    let mut fields = Fields::default();
    fields.run_all(&sandbox, &["rewind 3 --both --dry-run", "rewind 3 --both --yes"]);
    fields.run_all(&sandbox, &["rewind 2 --summarize --yes", "sessions", "conversation"]);
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn bisecting_and_forking() {
    let sandbox = project();
    let mut fields = Fields::default();
    fields.run_all(&sandbox, &["bisect -- test ! -e added", "fork 2 ../plain"]);
    fields.run_all(&sandbox, &["fork 2 ../tried -- sh -c 'echo idea > idea'"]);
    fields.run_all(&sandbox, &["compare ../plain ../tried -- test -e idea"]);
    fields.run_all(&sandbox, &["compare ../tried", "adopt ../tried --yes"]);
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn upkeep() {
    let sandbox = project();
    let mut fields = Fields::default();
    fields.run_all(&sandbox, &["check", "check --repair", "prune --dry-run", "prune"]);
    fields.run_all(&sandbox, &["forget added --dry-run", "forget added --yes"]);
    fields.run_all(&sandbox, &["config", "config set summary.model m", "config get summary.model"]);
    fields.run_all(&sandbox, &["config unset summary.model", "daemon status", "daemon stop"]);
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn setting_up() {
    let mut sandbox = Sandbox::new("");
    // What `doctor` says must not depend on the agents that this machine has.
    crate::install::pretend_version(&sandbox, "claude", "2.1.358");
    sandbox.variables.push(("PATH", sandbox.beside("bin").display().to_string()));
    let mut fields = Fields::default();
    fields.run_all(&sandbox, &["install claude --dry-run", "install claude --yes"]);
    Player::claude(&sandbox).prompt("key", "prompt");
    fields.run_all(&sandbox, &["doctor", "uninstall claude --yes"]);
    fields.run_all(&sandbox, &["completions bash", "man ../man"]);
    fields.run_all(&Sandbox::new(""), &["demo", "demo --keep"]);
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn commands_that_run_until_they_are_interrupted() {
    let sandbox = Sandbox::new("echo a > a; backturn save");
    let mut fields = Fields::default();

    let mut web = sandbox.backturn("--json web").stdout(Stdio::piped()).spawn().unwrap();
    let printed =
        serde_json::Deserializer::from_reader(web.stdout.take().unwrap()).into_iter().next();
    web.kill().unwrap();
    web.wait().unwrap();
    fields.add("web ".to_owned(), &printed.unwrap().unwrap());

    let watch = sandbox.backturn("--json watch").stdout(Stdio::piped()).spawn().unwrap();
    crate::sandbox::wait_until(|| sandbox.json("status")["sessions"] == 2);
    kill_process(Pid::from_child(&watch), Signal::INT).unwrap();
    let printed = watch.wait_with_output().unwrap().stdout;
    fields.add("watch ".to_owned(), &serde_json::from_slice(&printed).unwrap());
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn errors() {
    let sandbox = project();
    let mut fields = Fields::default();
    fields.run(&sandbox, "show 99", 1);
    fields.run(&sandbox, "log --no-such-option", 2);
    fields.run(&sandbox, "undo", 3);
    insta::assert_snapshot!(fields.listing());
}

#[test]
fn mcp_tools() {
    let sandbox = Sandbox::new("");
    let mut server =
        sandbox.backturn("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut requests = server.stdin.take().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    let client = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    });
    for request in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    ] {
        writeln!(requests, "{request}").unwrap();
    }
    let mut listed: Value = serde_json::from_str(&replies.nth(1).unwrap().unwrap()).unwrap();
    drop(requests);
    assert!(server.wait().unwrap().success());
    listed.sort_all_objects();
    insta::assert_snapshot!(format!("{:#}", listed["result"]["tools"]));
}
