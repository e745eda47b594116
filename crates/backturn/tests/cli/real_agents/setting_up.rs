//! `install`, `uninstall`, `doctor` and the alias, against what the agents really do.

use serde_json::Value;

use super::{
    in_place::{await_return_of, rewind_in_menu},
    rig::Rig,
};
use crate::{
    pty::Terminal,
    sandbox::{columns, outcome},
};

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn a_claude_that_would_drop_its_settings_gets_no_hooks() {
    let rig = Rig::old_claude("2.1.79", "");
    let settings = rig.sandbox.read("../home/.claude/settings.json");
    rig.sandbox.run("install claude --yes").expect(3).says("2.1.79").says("deny rules");
    rig.sandbox.sh("mkdir ~/.gemini");
    rig.sandbox
        .run("install --yes")
        .expect(0)
        .says("no hooks until you update it")
        .says("Gemini CLI");
    assert_eq!(rig.sandbox.read("../home/.claude/settings.json"), settings);
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn older_versions_of_claude_record_and_rewind() {
    for version in ["2.1.191", "2.1.300"] {
        let rig = Rig::old_claude(version, "");
        rig.sandbox.ok("install claude --yes");
        let mut terminal = rig.open(rig.sandbox.backturn("start claude"));
        for prompt in ["T1 {write a.txt one}", "T2 {sh touch b.txt}", "T3"] {
            rig.converse(&mut terminal, prompt);
        }
        rig.sandbox.run("doctor").expect(0).says(&format!("{version}, which is tested"));
        rewind_in_menu(&mut terminal, "T3", "2");
        await_return_of(&mut terminal, "T3");
        terminal.pause(500);
        rig.enter(&mut terminal, " again");
        rig.await_turn(&mut terminal, "T3 again");
        drop(terminal);
        assert_eq!(rig.heard("again"), "T1 call result DONE-T1 T2 call result DONE-T2 T3");
        rig.prompt(&rig.sandbox.json("rewind 2 --both --yes")["resume"], "T5");
        assert_eq!(rig.heard("T5"), "T1 call result DONE-T1 T5");
        assert!(rig.sandbox.has("a.txt") && !rig.sandbox.has("b.txt"));
    }
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn comments_in_claudes_settings_are_named_as_the_cause() {
    let rig = Rig::new("claude", "");
    rig.sandbox.sh("sed -i '1a // mine' ~/.claude/settings.json");
    rig.prompt(&Value::Null, "T1");
    assert!(rig.sandbox.json("status")["store"].is_null(), "Claude Code has loaded the file");
    rig.sandbox.run("doctor").expect(1).says("has comments");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn codex_finds_the_hooks_of_a_worktree_and_keeps_no_trust_after_an_uninstall() {
    let rig = Rig::without_hooks("codex", "");
    let sandbox = &rig.sandbox;
    sandbox.sh("git worktree add -q ../tree");
    sandbox.ok("-C ../tree install codex --project --yes --trust");
    outcome(sandbox.command("codex").args(["-C", "../tree", "exec", "T1 {sh touch a.txt}"]), b"")
        .expect(0);
    assert_eq!(
        columns(&sandbox.json("-C ../tree log")["turns"][0]["files"], "path by"),
        "a.txt agent"
    );

    assert!(sandbox.read("../home/.codex/config.toml").contains("trusted_hash"));
    sandbox.run("-C ../tree uninstall codex --project --yes").expect(0).says("alias codex=");
    assert!(!sandbox.read("../home/.codex/config.toml").contains("hooks"));
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn the_alias_changes_no_command_line_of_codex() {
    let rig = Rig::new("codex", "");
    for line in ["-m gpt-5.5 exec T1", "-c model=other mcp list", "--version"] {
        Terminal::start(rig.sandbox.backturn(&format!("start codex {line}"))).expect(0);
    }
    // It stops at the address, and not at a flag that the user never gave.
    let said = Terminal::start(rig.sandbox.backturn("start codex --remote nonsense")).expect(1);
    assert!(said.contains("nonsense") && !said.contains("daemon"), "{said}");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn gemini_records_in_the_same_store_where_it_strips_the_environment() {
    let mut rig = Rig::new("gemini", "");
    rig.sandbox.variables.push(("GITHUB_SHA", "0".to_owned()));
    rig.prompt(&Value::Null, "T1 {write a.txt one} {call mcp_backturn_list_turns}");
    assert_eq!(columns(&rig.sandbox.json("log")["turns"][0]["files"], "path by"), "a.txt agent");
    let listed = rig.model.heard_with("T1").pop().unwrap().1;
    assert!(listed.contains("a.txt"), "{listed}");
}
