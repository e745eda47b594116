//! Hooks: they never get in the agent's way, and odd runs of events still give a truthful history.

use std::fs::File;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, columns, outcome, wait_until};

/// An agent that is played by hand.
pub struct Player<'a> {
    pub sandbox: &'a Sandbox,
    pub agent: &'a str,
    pub session: &'a str,
}

impl<'a> Player<'a> {
    pub fn claude(sandbox: &'a Sandbox) -> Self {
        Self { sandbox, agent: "claude", session: "first" }
    }

    /// Calls the hook, and returns its reply.
    #[track_caller]
    pub fn fire(&self, event: &str, mut fields: Value) -> String {
        fields["hook_event_name"] = event.into();
        (fields["session_id"], fields["cwd"]) =
            (self.session.into(), self.sandbox.project.to_str().into());
        let fired = outcome(
            &mut self.sandbox.backturn(&format!("hook {}", self.agent)),
            fields.to_string().as_bytes(),
        )
        .expect(0);
        assert_eq!(fired.err, "");
        fired.out
    }

    pub fn prompt(&self, key: &str, text: &str) -> String {
        self.fire("UserPromptSubmit", json!({"prompt_id": key, "turn_id": key, "prompt": text}))
    }

    /// A shell tool, or with a path an edit tool, that runs `script`.
    pub fn tool(&self, path: Option<&str>, script: &str) {
        let call = tool_call(script, path);
        self.fire("PreToolUse", call.clone());
        self.sandbox.sh(script);
        self.fire("PostToolUse", call);
    }

    pub fn stop(&self) {
        self.fire("Stop", json!({}));
    }
}

fn tool_call(id: &str, path: Option<&str>) -> Value {
    json!({"tool_use_id": id, "tool_name": if path.is_some() { "Write" } else { "Bash" }, "tool_input": {"file_path": path}})
}

/// Every change of every session, as `path by turn`.
fn changes(sandbox: &Sandbox) -> String {
    sandbox.ok("--session looking save");
    let entries = sandbox.json("log --all")["entries"].take();
    let files = entries
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|entry| entry["files"].as_array().unwrap().clone());
    columns(&files.collect(), "path by turn")
}

#[test]
fn nothing_makes_a_hook_fail_or_speak() {
    let sandbox = Sandbox::new("");
    let deep = format!(
        r#"{{"session_id":"s","hook_event_name":"New","x":{}{}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let inputs: [&[u8]; 8] = [
        b"",
        b"null",
        b"[1]",
        b"{\"session_id\":7}",
        b"\xff\xfe{",
        br#"{"session_id":"s","hook_event_name":"New"}"#,
        br#"{"session_id":"s","hook_event_name":"SessionEnd"}"#,
        deep.as_bytes(),
    ];
    for line in [
        "hook",
        "hook nobody",
        "hook claude --no-such-option",
        "--json hook codex --pid",
        "-C /nowhere hook gemini",
        "hook opencode more",
    ] {
        for input in inputs {
            let fired = outcome(&mut sandbox.backturn(line), input).expect(0);
            assert_eq!((&*fired.out, &*fired.err), ("", ""), "{line}");
        }
    }
    assert!(sandbox.json("status")["store"].is_null());
}

#[test]
fn the_installed_command_succeeds_in_silence_without_the_program() {
    let sandbox = Sandbox::new("backturn install gemini --yes; rm ../bin/backturn");
    let hooks: Value =
        serde_json::from_str(&sandbox.read("../home/.gemini/extensions/backturn/hooks/hooks.json"))
            .unwrap();
    let command = hooks["hooks"]["BeforeAgent"][0]["hooks"][0]["command"].as_str().unwrap();
    let fired = outcome(sandbox.command("sh").args(["-c", command]), b"{}").expect(0);
    assert_eq!((&*fired.out, &*fired.err), ("", ""));
}

#[test]
fn a_tool_that_only_reads_and_a_summarizer_cost_no_checkpoint() {
    let mut sandbox = Sandbox::new("echo a > a");
    for tool in ["Read", "Grep", "Agent"] {
        Player::claude(&sandbox).fire("PreToolUse", json!({"tool_name": tool}));
    }
    sandbox.variables.push(("BACKTURN_HOOKS", "off".into()));
    Player::claude(&sandbox).prompt("1", "summarize");
    assert!(!sandbox.beside("data").exists());
}

#[test]
fn the_user_is_told_once_of_each_unprotected_turn() {
    let sandbox = Sandbox::new(
        "touch a b; backturn config set workspace.max_files 1; backturn install claude -y",
    );
    let agent = Player::claude(&sandbox);
    for key in ["1", "2"] {
        let reply: Value = serde_json::from_str(&agent.prompt(key, "go")).unwrap();
        assert!(
            reply["systemMessage"].as_str().unwrap().contains("not protected")
                && reply.to_string().contains("workspace.max_files"),
            "{reply}"
        );
        assert_eq!(
            agent.fire("PreToolUse", tool_call(key, None)) + &agent.fire("Stop", json!({})),
            ""
        );
    }
    sandbox.run("doctor").expect(1).says("the last hook failed");
    sandbox.ok("config unset workspace.max_files");
    assert_eq!(agent.prompt("3", "go"), "");
    sandbox.run("doctor").expect(0);
}

#[test]
fn a_slow_checkpoint_lets_the_agent_go_and_proves_nothing_absent() {
    let sandbox = Sandbox::new("echo a > a");
    let agent = Player::claude(&sandbox);
    agent.prompt("1", "go");
    let lock = File::open(sandbox.store().join("backturn/lock")).unwrap();
    lock.lock().unwrap();
    // This returns, with its pipes closed, while the lock is still held.
    assert!(agent.fire("PreToolUse", tool_call("call", None)).contains("not fully protected"));
    sandbox.sh("rm a");
    agent.fire("Interrupt", json!({}));
    agent.fire("SessionEnd", json!({}));
    drop(lock);
    wait_until(|| sandbox.json("log")["turns"][0]["open"] == false);
    assert_eq!(columns(&sandbox.json("log")["turns"][0]["steps"], "tool"), "Bash");
    assert_eq!(changes(&sandbox), "a unclear null");
    sandbox.sh("echo mine > b");
    sandbox.run("--session first restore before:1.1 --yes").expect(0).says("already at work");
    assert!(sandbox.has("b"));
}

#[test]
fn the_baseline_goes_on_in_the_background_and_the_first_write_waits_for_it() {
    let sandbox = Sandbox::new("echo a > a; backturn save");
    let lock = File::open(sandbox.store().join("backturn/lock")).unwrap();
    lock.lock().unwrap();
    let agent = Player::claude(&sandbox);
    assert_eq!(agent.fire("SessionStart", json!({"source": "startup"})), "");
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| agent.tool(None, "rm a"));
        // Longer than any other hook waits.
        std::thread::sleep(std::time::Duration::from_secs(11));
        assert!(!writing.is_finished() && sandbox.has("a"));
        drop(lock);
    });
    assert_eq!(changes(&sandbox), "a agent 1");
}

#[test]
fn a_huge_or_ill_encoded_payload_still_gets_its_checkpoint() {
    let sandbox = Sandbox::new("echo a > a");
    let fire = |fields: &str| {
        let payload = format!(r#"{{{fields},"session_id":"s","cwd":{}}}"#, json!(sandbox.project));
        assert_eq!(
            outcome(&mut sandbox.backturn("hook claude"), payload.as_bytes()).expect(0).out,
            ""
        );
    };
    fire(r#""hook_event_name":"UserPromptSubmit","prompt":"half \ud83d""#);
    fire(&format!(
        r#""tool_input":{{"file_path":"a","content":"{}"}},"hook_event_name":"PreToolUse","tool_name":"Write""#,
        "x".repeat(65 << 20)
    ));
    sandbox.sh("echo b > a");
    assert_eq!(columns(&sandbox.json("log")["turns"], "prompt"), "half \u{fffd}");
    assert_eq!(columns(&sandbox.json("log")["turns"][0]["files"], "path by"), "a agent");
}

#[test]
fn doubled_events_count_once_and_a_prompt_typed_meanwhile_joins_its_turn() {
    let sandbox = Sandbox::new("");
    let agent = Player::claude(&sandbox);
    let twice =
        |event: &str, fields: Value| (0..2).for_each(|_| drop(agent.fire(event, fields.clone())));
    twice("SessionStart", json!({}));
    twice("UserPromptSubmit", json!({"prompt_id": "1", "prompt": "go"}));
    twice("PreToolUse", tool_call("call", None));
    sandbox.sh("echo a > a");
    twice("UserPromptSubmit", json!({"prompt_id": "1", "prompt": "faster"}));
    twice("PostToolUse", tool_call("call", None));
    twice("Stop", json!({"prompt_id": "1"}));
    let turns = sandbox.json("log")["turns"].take();
    assert_eq!(columns(&turns, "prompt interjections"), r#"go ["faster"]"#);
    assert_eq!(columns(&turns[0]["steps"], "tool"), "Bash");
    assert_eq!(changes(&sandbox), "a agent 1");
}

#[test]
fn missing_and_late_events_are_made_up_for() {
    let sandbox = Sandbox::new("");
    let agent = Player::claude(&sandbox);
    // No start of the session, and no prompt.
    agent.tool(None, "echo > no-prompt");
    agent.stop();
    // No start of two tools.
    agent.prompt("2", "two");
    sandbox.sh("echo > named; echo > mine");
    agent.fire("PostToolUse", tool_call("write", Some("named")));
    sandbox.sh("echo > no-start");
    agent.fire("PostToolUse", tool_call("shell", None));
    // No end of a tool or of its turn, until long after.
    agent.fire("PreToolUse", tool_call("endless", None));
    sandbox.sh("echo > no-end");
    agent.prompt("3", "three");
    agent.fire("Stop", json!({"prompt_id": "2"}));
    agent.tool(None, "echo > third");
    assert_eq!(
        columns(&sandbox.json("log")["turns"], "prompt open interrupted"),
        " false false, two false true, three true false"
    );
    assert_eq!(
        changes(&sandbox),
        "no-prompt agent 1, mine user null, named agent 2, no-end unclear null, no-start unclear null, third agent 3"
    );
}

#[test]
fn an_interrupt_or_an_error_ends_the_turn_and_its_tool() {
    for ending in ["Interrupt", "StopFailure", "SessionEnd"] {
        let sandbox = Sandbox::new("");
        let agent = Player::claude(&sandbox);
        agent.prompt("1", "go");
        agent.fire("PreToolUse", tool_call("call", None));
        sandbox.sh("echo > a");
        sandbox.run("undo --yes").expect(3).says("still running");
        agent.fire(ending, json!({}));
        wait_until(|| sandbox.json("log")["turns"][0]["interrupted"] == true);
        sandbox.sh("echo > mine");
        assert_eq!(changes(&sandbox), "a agent 1, mine user null", "{ending}");
    }
}

#[test]
fn a_turn_ends_with_the_agents_process() {
    let sandbox = Sandbox::new("");
    let payload = |event: &str| json!({"hook_event_name": event, "session_id": "s", "tool_name": "Bash", "tool_use_id": "1"});
    let hook = |event: &str| format!("echo '{}' | backturn hook claude --pid $$", payload(event));
    sandbox.sh(&format!("{}; {}; echo > a", hook("UserPromptSubmit"), hook("PreToolUse")));
    assert_eq!(columns(&sandbox.json("undo --dry-run")["unclear"], "path"), "a");
    sandbox.ok("undo --unclear --yes");
    assert!(!sandbox.has("a"));
}

#[test]
fn a_subagent_belongs_to_its_turn_however_late_it_writes() {
    let sandbox = Sandbox::new("");
    let agent = Player::claude(&sandbox);
    let call = |id: &str| json!({"agent_id": "helper", "tool_name": "Bash", "tool_use_id": id});
    agent.prompt("1", "delegate");
    agent.fire("PreToolUse", call("across"));
    agent.fire("Stop", json!({"background_tasks": [{"type": "subagent", "status": "running"}]}));
    sandbox.sh("echo > across");
    agent.fire("PostToolUse", call("across"));
    sandbox.sh("echo > mine");
    agent.prompt("2", "chat");
    agent.stop();
    agent.fire("PreToolUse", call("after"));
    sandbox.sh("echo > after");
    agent.fire("SubagentStop", json!({"agent_id": "helper"}));
    assert_eq!(changes(&sandbox), "across agent 1, after agent 1, mine user null");
}

#[test]
fn changes_are_unclear_while_a_command_may_be_running() {
    let sandbox = Sandbox::new("");
    let claude = Player::claude(&sandbox);
    claude.prompt("1", "serve");
    claude.fire("Stop", json!({"background_tasks": [{"type": "shell", "status": "running"}]}));
    sandbox.sh("echo > a");
    claude.prompt("2", "stop it");
    claude.fire("Stop", json!({"background_tasks": []}));
    sandbox.sh("echo > b");

    // Codex does not stop a command at an interrupt.
    let codex = Player { agent: "codex", session: "second", ..claude };
    codex.prompt("1", "go");
    codex.fire("PreToolUse", tool_call("call", None));
    codex.fire("Stop", json!({}));
    sandbox.sh("echo > c");
    assert_eq!(changes(&sandbox), "a unclear null, b user null, c unclear null");
}

#[test]
fn what_changes_during_a_wait_for_approval_is_the_users_if_that_can_be_told() {
    let sandbox = Sandbox::new("mkdir old; echo > old/gone; echo one > both");
    let agent = Player::claude(&sandbox);
    let approved = |call: Value, waiting: &str, running: &str, report: Value| {
        agent.fire("PreToolUse", call.clone());
        agent.fire("PermissionRequest", json!({"tool_name": call["tool_name"]}));
        sandbox.sh(&format!("{waiting}; sleep 0.7"));
        let began = std::time::Instant::now();
        sandbox.sh(running);
        let mut report = report;
        report.as_object_mut().unwrap().extend(call.as_object().unwrap().clone());
        if report["duration_ms"] == true {
            report["duration_ms"] = (began.elapsed().as_millis() as u64 + 100).into();
        }
        agent.fire("PostToolUse", report);
    };
    agent.prompt("1", "go");
    approved(
        tool_call("1", None),
        "echo 1 > mine; rm old/gone",
        "echo 2 > own",
        json!({"duration_ms": true}),
    );
    approved(tool_call("2", None), "echo 3 > untold-1", "echo 4 > untold-2", json!({}));
    approved(
        tool_call("3", Some("both")),
        "echo mine >> both",
        "echo own >> both",
        json!({"tool_response": {"originalFile": "one\nmine\n"}}),
    );
    assert_eq!(
        changes(&sandbox),
        "both unclear null, mine user null, old/gone user null, own agent 1, untold-1 unclear null, untold-2 unclear null"
    );
}

#[test]
fn gemini_in_an_editor_reports_no_tools_so_its_turn_has_all_changes() {
    for (announces, by) in [(false, "a agent 1"), (true, "a user null")] {
        let sandbox = Sandbox::new("");
        let agent = Player { sandbox: &sandbox, agent: "gemini", session: "s" };
        if announces {
            agent.fire("SessionStart", json!({}));
        }
        agent.fire("BeforeAgent", json!({"prompt": "go"}));
        sandbox.sh("echo > a");
        agent.fire("AfterAgent", json!({}));
        assert_eq!(changes(&sandbox), by);
    }
}

#[test]
fn sessions_are_linked_across_a_clear_and_a_fork_and_go_on_after_a_resume() {
    let sandbox = Sandbox::new("");
    let first = Player::claude(&sandbox);
    let start =
        |agent: &Player<'_>, source: &str| agent.fire("SessionStart", json!({"source": source}));
    first.prompt("1", "one");
    first.tool(None, "echo > a");
    first.stop();
    start(&first, "compact");
    start(&first, "resume");
    first.prompt("2", "two");
    first.fire("SessionEnd", json!({"reason": "resume"}));
    let forked = Player { session: "forked", ..first };
    start(&forked, "fork");
    forked.prompt("3", "three");
    assert_eq!(
        columns(&sandbox.json("log")["turns"], "session turn"),
        "first 1, first 2, forked 3"
    );
    forked.fire("SessionEnd", json!({"reason": "clear"}));
    let cleared = Player { session: "cleared", ..first };
    start(&cleared, "clear");
    cleared.prompt("4", "four");
    cleared.tool(None, "echo > b");
    cleared.stop();
    assert_eq!(
        sandbox.json("sessions")["sessions"][2]["parent"],
        json!({"session": "forked", "link": "cleared", "turns": 0})
    );
    assert_eq!(
        columns(&sandbox.json("rewind first/1 --code --yes")["files"], "path change"),
        "a deleted, b deleted"
    );

    let reply: Value = serde_json::from_str(&cleared.prompt("5", "five")).unwrap();
    assert!(
        reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap().ends_with("\n- a\n- b"),
        "{reply}"
    );
    assert_eq!(cleared.prompt("6", "six"), "");
}

#[test]
fn a_command_in_the_agents_shell_means_that_session() {
    let mut sandbox = Sandbox::new("");
    for session in ["first", "second"] {
        let agent = Player { session, ..Player::claude(&sandbox) };
        agent.prompt("1", "go");
        agent.tool(Some(session), &format!("echo > {session}"));
    }
    sandbox.run("undo --yes").expect(3).says("several sessions are live");
    sandbox.variables.push(("CLAUDE_CODE_SESSION_ID", "first".into()));
    sandbox.ok("undo --yes");
    assert!(!sandbox.has("first") && sandbox.has("second"));
}

#[test]
fn a_broken_settings_file_is_told_and_stops_no_recording() {
    for file in [".backturn.toml", "../data/config.toml"] {
        let sandbox = Sandbox::new(&format!("echo only > a; mkdir ../data; echo '[x' > {file}"));
        let agent = Player::claude(&sandbox);
        assert!(agent.prompt("1", "tidy").contains("cannot read settings"));
        agent.tool(None, "rm a");
        agent.stop();
        sandbox.run("undo -y").expect(1).says("cannot read settings");
        assert_eq!(sandbox.sh(&format!("rm {file}; backturn undo -y >&2; cat a")), "only\n");
    }
}
