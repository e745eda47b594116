//! Each shell step records its command, which is shown as text wherever steps are.

use serde_json::json;

use crate::{
    hooks::Player,
    sandbox::{Sandbox, columns, outcome},
};

/// Records one turn with a shell step for each of `commands`, which are reported and not run.
fn turn_with_commands(sandbox: &Sandbox, commands: &[&str]) {
    sandbox.ok("turn begin -m tidy");
    for command in commands {
        outcome(&mut sandbox.backturn("turn step shell --command -"), command.as_bytes()).expect(0);
        sandbox.sh("echo more >> a");
    }
    sandbox.ok("turn end");
}

#[test]
fn every_agent_reports_its_commands() {
    let calls = [
        ("claude", "PreToolUse", "Bash", json!("ls -l"), "ls -l"),
        ("codex", "PreToolUse", "Bash", json!("ls -l"), "ls -l"),
        ("codex", "PreToolUse", "shell", json!(["sh", "-c", "ls -l"]), "sh -c 'ls -l'"),
        ("codex", "PreToolUse", "apply_patch", json!("*** Add File: b\n+secret"), "null"),
        ("gemini", "BeforeTool", "run_shell_command", json!("ls -l"), "ls -l"),
        ("opencode", "PreToolUse", "bash", json!("ls -l"), "ls -l"),
    ];
    for (agent, event, tool, command, expected) in calls {
        let sandbox = Sandbox::new("echo 1 > a");
        let call =
            json!({"tool_name": tool, "tool_use_id": "1", "tool_input": {"command": command}});
        Player { sandbox: &sandbox, agent, session: "first" }.fire(event, call);
        let log = sandbox.json("log");
        assert_eq!(columns(&log["turns"][0]["steps"], "command"), expected, "{agent} {tool}");
    }
}

#[test]
fn the_log_finds_the_step_that_ran_a_command() {
    let sandbox = Sandbox::new("echo 1 > a");
    turn_with_commands(&sandbox, &["make test"]);
    let long = format!("{}git clean -fdx\necho done", "echo one of many lines\n".repeat(100));
    turn_with_commands(&sandbox, &["ls", "cd src\ngit clean -n", &long]);

    let found = sandbox.ok("log --grep 'GIT clean'");
    let steps: Vec<&str> = found.lines().skip(1).map(str::trim).collect();
    assert_eq!(steps, ["2.2 shell: cd src ↵ git clean -n", "2.3 shell: … git clean -fdx"]);
    assert!(sandbox.ok("log --stat").contains("1.1 shell: make test\n"));
    assert!(sandbox.ok("show 2").contains("    git clean -fdx\n    echo done\n"));
    assert!(sandbox.ok("conversation").contains("shell: make test"));
    sandbox.run("revert 2.2 --dry-run").says("step 2 (shell: cd src…) of turn 2");

    sandbox.ok("prune");
    assert_eq!(sandbox.json("log")["turns"][1]["steps"][2]["command"], long);
    sandbox.fsck();
}

#[test]
fn a_command_cannot_drive_the_terminal_or_flood_the_log() {
    let sandbox = Sandbox::new("echo 1 > a");
    let command = format!("echo \u{1b}[2J\r\u{202e}\0{}", "é".repeat(50_000));
    turn_with_commands(&sandbox, &[&command]);
    for line in ["log --stat", "log --grep echo", "show 1", "revert 1.1 --dry-run"] {
        let shown = sandbox.ok(line);
        assert!(shown.contains("echo \\u{1b}[2J"), "{line}");
        assert!(!shown.contains(['\u{1b}', '\r', '\u{202e}', '\0']), "{line}");
        assert!(line == "show 1" || shown.len() < 1000, "{line}");
    }
    assert_eq!(sandbox.json("log")["turns"][0]["steps"][0]["command"], command);
}

#[test]
fn forget_blanks_a_secret_out_of_commands() {
    let secret = "sk-0123456789abcdef";
    let sandbox = Sandbox::new(&format!("echo 1 > a; echo KEY={secret} > key"));
    let long = format!("{}; curl -H {secret}", "true ".repeat(200));
    turn_with_commands(&sandbox, &[&long, &format!("echo KEY={secret} > key")]);
    sandbox.ok("revert 1.2 --yes");

    assert_eq!(sandbox.json("forget key --yes")["quoted"], 2);
    assert!(sandbox.ok("log --stat").contains("1.2 shell: echo [forgotten] > key"));
    let store = sandbox.store();
    let everything = sandbox.sh(&format!(
        "cd '{}'; git cat-file --batch-all-objects --batch; cat backturn/history.jsonl",
        store.display()
    ));
    assert!(everything.contains("curl -H [forgotten]") && !everything.contains(secret));
}
