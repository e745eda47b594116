//! Every front end goes back by the same rules.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::{
    hooks::Player,
    pty::Terminal,
    sandbox::{Sandbox, wait_until},
};

/// A client of `backturn mcp`.
pub struct Mcp {
    pub server: Child,
    replies: BufReader<ChildStdout>,
}

impl Mcp {
    pub fn start(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.backturn("mcp");
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut client = Self { server, replies };
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        });
        client.send(json!({"id": 0, "method": "initialize", "params": hello}));
        client.receive();
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub fn start_call(&mut self, tool: &str, arguments: Value) {
        let params = json!({"name": tool, "arguments": arguments});
        self.send(json!({"id": 1, "method": "tools/call", "params": params}));
    }

    /// The text of the tool's answer or of its error.
    pub fn text_of_call(&mut self, tool: &str, arguments: Value) -> String {
        self.start_call(tool, arguments);
        self.receive()["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// The tool's JSON answer, or the text of its error.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Value, String> {
        self.start_call(tool, arguments);
        let result = self.receive()["result"].take();
        let text = result["content"][0]["text"].as_str().unwrap();
        if result["isError"] == true {
            Err(text.to_owned())
        } else {
            Ok(serde_json::from_str(text).unwrap())
        }
    }

    fn go_back(&mut self, request: Value) -> Value {
        let plan = self.call("plan_go_back", request).unwrap();
        self.call("go_back", json!({"token": plan["token"]})).unwrap()
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.server.kill(); // It may have ended already.
        self.server.wait().unwrap();
    }
}

/// One turn that has changed the first of nine lines in `a`.
fn one_turn() -> Sandbox {
    let sandbox = Sandbox::new("seq 9 > a");
    sandbox.turn("sed -i s/1/one/ a");
    sandbox
}

/// The sessions `one` and `two` are both in a turn, and each has added a file of its name.
fn two_live_sessions() -> Sandbox {
    let sandbox = Sandbox::new("");
    for session in ["one", "two"] {
        let agent = Player { session, ..Player::claude(&sandbox) };
        agent.prompt("1", &format!("make {session}"));
        agent.tool(None, &format!("echo > {session}"));
    }
    sandbox
}

/// The last turn has switched branch, which makes taking it back doubtful, and another session's
/// tool is running.
fn doubtful_and_busy() -> Sandbox {
    let sandbox = Sandbox::in_git(
        "echo 0 > a; git add a; git commit -qm a; git checkout -qb other
        echo 1 > a; git commit -qam other; git checkout -q main",
    );
    sandbox.turn("git checkout -q other");
    sandbox.sh("backturn --session busy turn begin; backturn --session busy turn step shell");
    sandbox
}

fn open_menu(sandbox: &Sandbox, options: &str) -> Terminal {
    Terminal::sized(sandbox.backturn(&format!("{options} rewind")), 100, 30)
}

#[test]
fn a_stale_rewind_changes_nothing_and_shows_the_new_plan() {
    let sandbox = one_turn();
    let mut terminal = Terminal::start(sandbox.backturn("--color never rewind 1 --both"));
    terminal.wait_for("[y/N]");
    sandbox.sh("echo mine >> a");
    terminal.send("y\n").wait_for("The new plan: ").wait_for("a has changed since").expect(3);
    assert!(sandbox.read("a").starts_with("one\n"));
    assert_eq!(sandbox.json("sessions")["sessions"].as_array().unwrap().len(), 1);
}

#[test]
fn mcp_answers_a_stale_token_with_a_new_plan_for_the_same_session() {
    let sandbox = one_turn();
    let mut mcp = Mcp::start(&sandbox);
    let plan = mcp.call("plan_go_back", json!({"action": "undo"})).unwrap();
    sandbox.sh("echo mine >> a");
    sandbox.turn_in("--session newer", "echo > b");

    let refusal = mcp.call("go_back", json!({"token": plan["token"]})).unwrap_err();
    assert!(sandbox.read("a").starts_with("one\n"));
    let new = refusal.lines().find_map(|line| line.strip_prefix("The new plan: ")).unwrap();
    let new: Value = serde_json::from_str(new).unwrap();
    let outcome = mcp.call("go_back", json!({"token": new["token"]})).unwrap();
    assert!(outcome["verdict"].as_str().unwrap().starts_with("Done: the undo of turn 1"));
    assert_eq!(sandbox.sh("head -1 a; tail -1 a; ls b"), "1\nmine\nb\n");
}

#[test]
fn mcp_rewinds_and_says_where_the_conversation_goes_on() {
    let sandbox = one_turn();
    let mut mcp = Mcp::start(&sandbox);
    for (request, complaint) in [
        (json!({"action": "rewind", "point": "1"}), "needs a mode"),
        (json!({"action": "rewind", "point": "1", "mode": "summarize"}), "do not fit"),
        (json!({"action": "rewind", "point": "1", "mode": "code", "paths": ["a"]}), "no paths"),
    ] {
        assert!(mcp.call("plan_go_back", request).unwrap_err().contains(complaint));
    }
    let rewound = mcp.go_back(json!({"action": "rewind", "point": "1", "mode": "both"}));
    assert_eq!(rewound["session"], "s2");
    assert!(sandbox.read("a").starts_with("1\n"));
    let redone = mcp.go_back(json!({"action": "redo"}));
    assert_eq!(redone["resume"], json!(["backturn", "--session", "s1", "conversation"]));
    assert!(sandbox.read("a").starts_with("one\n"));
    let forked = mcp.go_back(json!({"action": "rewind", "point": "s1/1", "mode": "conversation"}));
    assert_eq!(forked["session"], "s3");
}

#[test]
fn mcp_does_not_guess_among_live_sessions() {
    let mut sandbox = two_live_sessions();
    let undo = json!({"action": "undo"});
    let refusal = Mcp::start(&sandbox).call("plan_go_back", undo.clone()).unwrap_err();
    assert!(refusal.contains("several sessions are live"), "{refusal}");

    // The session in the server's environment has ended, as it has after a /clear.
    sandbox.turn_in("--session ended", "true");
    sandbox.variables.push(("BACKTURN_SESSION", "ended".to_owned()));
    let mut mcp = Mcp::start(&sandbox);
    assert!(mcp.call("plan_go_back", undo).unwrap_err().contains("several sessions are live"));
    mcp.go_back(json!({"action": "undo", "session": "one"}));
    assert!(!sandbox.has("one") && sandbox.has("two"));
}

#[test]
fn mcp_still_ends_at_a_signal_after_it_has_gone_back() {
    let sandbox = one_turn();
    let mut mcp = Mcp::start(&sandbox);
    mcp.go_back(json!({"action": "undo"}));
    sandbox.sh(&format!("kill {}", mcp.server.id()));
    wait_until(|| mcp.server.try_wait().unwrap().is_some());
    assert_eq!(mcp.server.wait().unwrap().code(), Some(1));
}

#[test]
fn the_menu_does_not_guess_among_live_sessions() {
    let sandbox = two_live_sessions();
    let mut menu = open_menu(&sandbox, "");
    menu.sees("Which one?").send("3").sees("Enter rewind");
    menu.send("r").sees("Press s to choose").send("x");
    menu.send("s").sees("Sessions").send("2").sees("Session one");
    menu.send("r").sees("D one").send("\r").sees("Done: the revert");
    assert!(!sandbox.has("one") && sandbox.has("two"));
}

#[test]
fn a_yes_to_a_doubt_does_not_overrule_a_running_tool() {
    let sandbox = doubtful_and_busy();
    let mut terminal = Terminal::start(sandbox.backturn("--session s1 undo"));
    terminal.send("y\n").wait_for("still running").expect(3);
    assert_eq!(sandbox.read("a"), "1\n");

    let mut menu = open_menu(&sandbox, "--session s1");
    menu.sees("Enter rewind").send("r").sees("M a").send("\r\r").sees("still running");
    assert_eq!(sandbox.read("a"), "1\n");
    menu.send("\r").sees("Done: the revert");
    assert_eq!(sandbox.read("a"), "0\n");
}
