//! `BACKTURN_LOG`: it explains a turn that was not recorded, and gives nothing private away.

use std::fs::File;

use serde_json::json;

use crate::{
    go_back::Mcp,
    hooks::Player,
    sandbox::{Sandbox, outcome, wait_until},
};

fn logging_to(value: &str, setup: &str) -> Sandbox {
    let mut sandbox = Sandbox::new(setup);
    sandbox.variables.push(("BACKTURN_LOG", value.to_owned()));
    sandbox
}

#[test]
fn it_follows_hooks_and_commands_without_prompts_or_content() {
    let sandbox = logging_to("1", "");
    let agent = Player { session: "first\nforged", ..Player::claude(&sandbox) };
    assert_eq!(agent.prompt("1", "SECRET prompt"), "");
    agent.tool(Some("a"), "echo SECRET content > a");
    agent.stop();
    agent.prompt("2", "/backturn label 1 SECRET");
    sandbox.turn("echo SECRET command");
    sandbox.run("show SECRET-typo").expect(1);

    let log = sandbox.read("../data/debug.log");
    for expected in [
        "hook received: Prompt of session first",
        "hook recorded: Prompt of session first",
        "the /backturn command",
        "`run` started",
        "`show` ended with exit status 1",
    ] {
        assert!(log.contains(expected), "no `{expected}` in:\n{log}");
    }
    assert!(!log.contains("SECRET"), "{log}");
    for line in log.lines() {
        let (time, rest) = line.split_once(" [").unwrap();
        time.parse::<jiff::Timestamp>().unwrap();
        rest.split_once(']').unwrap().0.parse::<u32>().unwrap();
    }
    assert!(sandbox.sh("ls -l ../data/debug.log").starts_with("-rw-------"));
    assert!(sandbox.ok("doctor").contains("The debug log is "));
}

#[test]
fn it_says_why_a_hook_recorded_nothing() {
    let mut sandbox = logging_to("../log", "echo earlier > ../log; chmod 644 ../log");
    let agent = Player::claude(&sandbox);
    agent.fire("PreToolUse", json!({"tool_name": "Read"}));
    outcome(&mut sandbox.backturn("hook claude"), b"{").expect(0);
    outcome(&mut sandbox.backturn("hook nobody"), b"{}").expect(0);
    let in_home = json!({
        "hook_event_name": "UserPromptSubmit",
        "session_id": "homely",
        "cwd": sandbox.beside("home"),
    });
    outcome(&mut sandbox.backturn("hook claude"), in_home.to_string().as_bytes()).expect(0);
    sandbox.variables.push(("BACKTURN_HOOKS", "off".to_owned()));
    Player::claude(&sandbox).prompt("1", "unheard");

    let log = sandbox.read("../log");
    assert!(log.starts_with("earlier\n"));
    for expected in [
        "hook skipped: the event needs no record",
        "hook failed: cannot read what Claude Code sent",
        "hook skipped: no known agent",
        "hook failed: Prompt of session homely",
        "your home folder",
        "hook skipped: BACKTURN_HOOKS is off",
    ] {
        assert!(log.contains(expected), "no `{expected}` in:\n{log}");
    }
    assert!(sandbox.sh("ls -l ../log").starts_with("-rw-------"));
}

fn lock_store(sandbox: &Sandbox) -> File {
    let lock = File::open(sandbox.store().join("backturn/lock")).unwrap();
    lock.lock().unwrap();
    lock
}

#[test]
fn a_late_worker_still_logs_its_end() {
    let sandbox = logging_to("../log", "echo a > a; backturn save");
    let lock = lock_store(&sandbox);
    Player::claude(&sandbox).fire("SessionStart", json!({"source": "startup"}));
    assert!(sandbox.read("../log").contains("hook late"));
    drop(lock);
    wait_until(|| sandbox.read("../log").contains("hook recorded: Start"));
}

#[test]
fn a_log_that_cannot_be_written_stops_nothing_and_stays_out_of_a_hooks_output() {
    for path in ["../missing/log", "..", "/dev/stdout"] {
        let sandbox = logging_to(path, "");
        assert_eq!(Player::claude(&sandbox).prompt("1", "recorded"), "");
        sandbox.run("log").expect(0).says("recorded").says("cannot write the debug log");
        sandbox.run("doctor").says("BACKTURN_LOG is set, but");
    }
    let sandbox = logging_to("../reply", "");
    assert_eq!(sandbox.sh("echo {} | backturn hook claude > ../reply; cat ../reply"), "");
}

#[test]
fn it_is_off_unless_asked_for_and_doctor_says_how_to_ask() {
    for value in ["", "0"] {
        let sandbox = logging_to(value, "");
        sandbox.ok("save");
        assert!(!sandbox.has("../data/debug.log") && sandbox.state().is_empty());
        sandbox.run("doctor").says("BACKTURN_LOG=1").says("data/debug.log");
    }
}

#[test]
fn a_signal_does_not_cut_short_a_plan_that_mcp_is_carrying_out() {
    let sandbox = logging_to("../log", "echo 0 > a");
    sandbox.turn("echo 1 > a");
    let mut mcp = Mcp::start(&sandbox);
    let plan = mcp.call("plan_go_back", json!({"action": "undo"})).unwrap();
    let lock = lock_store(&sandbox);
    mcp.start_call("go_back", json!({"token": plan["token"]}));
    wait_until(|| sandbox.read("../log").contains("carrying out the plan"));
    sandbox.sh(&format!("kill {}", mcp.server.id()));
    drop(lock);
    wait_until(|| mcp.server.try_wait().unwrap().is_some());
    assert_eq!(sandbox.read("a"), "0\n");
}
