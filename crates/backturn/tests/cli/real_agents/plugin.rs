//! The plugin, added from this repository by each agent's own commands.

use super::rig::Rig;
use crate::sandbox::{columns, outcome};

const PROMPT: &str = "T1 {write a.txt one} {sh rm doomed.txt}";

fn with_plugin(agent: &'static str) -> Rig {
    let rig = Rig::without_hooks(agent, "echo doomed > doomed.txt");
    let repository = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let add = if agent == "codex" { "add" } else { "install" };
    rig.sandbox.sh(&format!(
        "mkdir ../source; cp -R '{repository}/.claude-plugin' '{repository}/plugin' ../source
        [ {agent} != codex ] || sed -i 's/plugins = false/plugins = true/' ~/.codex/config.toml
        {agent} plugin marketplace add \"$(cd ../source; pwd)\"; {agent} plugin {add} backturn@backturn"
    ));
    rig
}

/// Plays one turn, and checks that it was recorded once, as the agent's own, and goes back.
fn assert_records_once(rig: &Rig) {
    let sandbox = &rig.sandbox;
    if rig.agent == "codex" {
        // This stands in for the user's review of the plugin's hooks.
        let arguments = ["exec", "--dangerously-bypass-hook-trust", PROMPT];
        outcome(sandbox.command("codex").args(arguments), b"").expect(0);
    } else {
        rig.prompt(&serde_json::Value::Null, PROMPT);
    }
    let sessions = sandbox.json("sessions")["sessions"].take();
    assert_eq!(columns(&sessions, "agent turns"), format!("{} 1", rig.agent));
    let turn = sandbox.json("log")["turns"][0].take();
    assert_eq!(columns(&turn["files"], "path by step"), "a.txt agent 1, doomed.txt agent 2");
    assert_eq!(turn["steps"].as_array().unwrap().len(), 2);
    sandbox.ok("undo -y");
    assert!(sandbox.has("doomed.txt") && !sandbox.has("a.txt"));
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn the_plugin_alone_records() {
    for agent in ["claude", "codex", "copilot"] {
        let rig = with_plugin(agent);
        assert_records_once(&rig);
        assert!(rig.sandbox.beside(&format!("data/hooks/{agent}-plugin")).exists());
    }
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn beside_installed_hooks_the_plugin_records_nothing() {
    for (agent, installed) in
        [("claude", "claude"), ("codex", "codex"), ("copilot", "claude --project")]
    {
        let rig = with_plugin(agent);
        rig.sandbox.ok(&format!("install {installed} --yes"));
        assert_records_once(&rig);
        assert!(!rig.sandbox.beside(&format!("data/hooks/{agent}-plugin")).exists());
    }
}
