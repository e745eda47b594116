//! Each way in which an agent writes counts as the agent's, or at worst as unclear.

use serde_json::Value;

use super::rig::Rig;
use crate::sandbox::{columns, outcome};

for_each_agent!(a_subagents_write_is_a_step_of_the_users_turn: copilot, qwen, kilo);
for_each_agent!(what_a_slash_command_runs_is_unclear: claude, gemini, qwen, opencode);

/// Every change of the session, as `path by`.
fn changes(rig: &Rig) -> String {
    let entries = rig.sandbox.json("log")["entries"].take();
    let files = entries
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|entry| entry["files"].as_array().unwrap().clone());
    columns(&files.collect(), "path by")
}

fn a_subagents_write_is_a_step_of_the_users_turn(agent: &'static str) {
    let rig = Rig::new(agent, "");
    let (tool, kind) = match agent {
        "copilot" => ("task", "'name':'n','agent_type':'general-purpose'"),
        "qwen" => ("agent", "'run_in_background':false,'subagent_type':'general-purpose'"),
        _ => ("task", "'subagent_type':'general'"),
    };
    rig.prompt(
        &Value::Null,
        &format!("T1 {{call {tool} 'description':'d',{kind},'prompt':'T7 <sh touch sub.txt>'}}"),
    );
    assert_eq!(
        columns(&rig.sandbox.json("sessions")["sessions"], "agent turns"),
        format!("{agent} 1")
    );
    let turn = rig.sandbox.json("log")["turns"][0].take();
    assert_eq!(columns(&turn["files"], "path by step"), "sub.txt agent 1");
    assert_eq!(columns(&turn["steps"], "command"), "touch sub.txt");
}

fn what_a_slash_command_runs_is_unclear(agent: &'static str) {
    let (file, text) = match agent {
        "claude" => {
            (".claude/commands/mk.md", "---\nallowed-tools: Bash\n---\nT9 !`touch made.txt`\n")
        }
        "gemini" => (".gemini/commands/mk.toml", "prompt = 'T9 !{touch made.txt}'\n"),
        "qwen" => (".qwen/commands/mk.md", "---\ndescription: d\n---\nT9 !{touch made.txt}\n"),
        _ => (".config/opencode/commands/mk.md", "T9 !`touch made.txt`\n"),
    };
    let rig = Rig::new(agent, "");
    let file = rig.sandbox.beside("home").join(file);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, text).unwrap();
    let mut terminal = rig.open(rig.sandbox.command(agent));
    rig.converse(&mut terminal, "T1");
    rig.enter(&mut terminal, "/mk now");
    terminal.wait_until("the end of the turn", |_| {
        rig.sandbox.json("log")["turns"][1]["open"] == false
    });
    assert_eq!(changes(&rig), "made.txt unclear");
    rig.sandbox.ok("undo --unclear --yes");
    assert!(!rig.sandbox.has("made.txt"));
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn what_a_skill_runs_is_claudes() {
    let skill = r"printf -- '---\nallowed-tools: Bash\n---\n!`touch made.txt`\n' > ~/.claude/commands/mk.md";
    let rig = Rig::new("claude", "");
    rig.sandbox.sh(&format!(r#"{skill}; sed -i 's/"Read"/"Skill"/' ~/.claude/settings.json"#));
    rig.prompt(&Value::Null, "T1 {call Skill 'skill':'mk'}");
    assert_eq!(changes(&rig), "made.txt agent");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn gemini_writes_other_files_than_it_names_and_its_prompt_comes_back_as_typed() {
    let rig = Rig::new("gemini", "mkdir src; echo one > src/util.js; echo CONTENT > spec.md");
    let replace = "{call replace 'file_path':'util.js','old_string':'one','new_string':'two','instruction':'i'}";
    let write = r"{call write_file 'file_path':'\u0040at.txt','content':'a'}";
    let prompt = format!("T1 @spec.md {replace} {write}");
    rig.prompt(&Value::Null, &prompt);
    assert_eq!(changes(&rig), "at.txt agent, src/util.js agent");
    assert!(rig.model.heard_with("T1").iter().any(|(_, text)| text.contains("CONTENT")));
    assert_eq!(rig.sandbox.json("rewind 1 --both --yes")["prompt"], prompt);
    assert_eq!(rig.sandbox.read("src/util.js"), "one\n");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn what_codex_types_into_an_open_shell_is_unclear() {
    let rig = Rig::new("codex", "echo doomed > doomed.txt");
    let mut terminal = rig.open(rig.sandbox.command("codex"));
    rig.converse(&mut terminal, "T1 {call exec_command 'cmd':'sh','tty':true,'yield_time_ms':300}");
    let (_, result) =
        rig.model.heard_with("T1").into_iter().rfind(|(role, _)| role == "result").unwrap();
    let shell = result.split("session ID ").nth(1).expect(&result).split('\\').next().unwrap();
    rig.converse(&mut terminal, "T2");
    rig.sandbox.sh("echo mine > mine.txt");
    rig.converse(
        &mut terminal,
        &format!(r"T3 {{call write_stdin 'session_id':{shell},'chars':'rm doomed.txt\n'}}"),
    );
    assert_eq!(changes(&rig), "mine.txt user, doomed.txt unclear");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn an_agent_that_fork_starts_is_recorded_once() {
    let rig = Rig::new("claude", "");
    rig.sandbox.ok("save");
    let mut command = rig.sandbox.backturn("fork now ../try -- claude -p");
    outcome(command.arg("T1 {sh touch made.txt}"), b"").expect(0);
    assert_eq!(columns(&rig.sandbox.json("-C ../try sessions")["sessions"], "turns"), "1");
    let turn = rig.sandbox.json("-C ../try log")["turns"][0].take();
    assert_eq!(columns(&turn["files"], "path by step"), "made.txt agent 1");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn copilot_is_recorded_once_whichever_hooks_it_runs() {
    for installed in
        [&["claude --project"][..], &["claude --project", "copilot", "copilot --project"]]
    {
        let rig = Rig::without_hooks("copilot", "");
        for arguments in installed {
            rig.sandbox.ok(&format!("install {arguments} --yes"));
        }
        rig.prompt(&Value::Null, "T1 {write a.txt one}");
        rig.prompt(&rig.newest(), "T2 {write b.txt two} {sh touch c.txt}");
        assert_eq!(columns(&rig.sandbox.json("sessions")["sessions"], "agent turns"), "copilot 2");
        assert_eq!(changes(&rig), "a.txt agent, b.txt agent, c.txt agent");
        assert_eq!(columns(&rig.sandbox.json("log")["turns"][1]["steps"], "tool"), "Write, Bash");

        let mut terminal = rig.open({
            let mut command = rig.sandbox.command("copilot");
            command.arg("--continue");
            command
        });
        rig.enter(&mut terminal, "/backturn undo --yes");
        terminal.sees("Done.").pause(1500);
        assert!(rig.sandbox.has("a.txt") && !rig.sandbox.has("b.txt"));
    }
}
