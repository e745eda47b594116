//! The accidents that people fear most, each made by a real agent and taken back with one command.

use serde_json::{Value, json};

use super::rig::Rig;
use crate::sandbox::{columns, state_of};

for_each_agent!(an_edit_outside_the_project, a_git_clean_of_ignored_data);
for_each_agent!(a_deleted_file_over_the_size_limit: claude, codex, gemini, opencode);
for_each_agent!(a_deleted_branch_and_a_hard_reset: claude, codex, gemini, opencode);
// Codex refuses to run `rm -rf`.
for_each_agent!(a_deleted_project: claude, gemini, opencode);

const SIBLING: &str = "mkdir ../backend; echo mine > ../backend/b.txt";
/// Some agents only edit a file that they have seen.
const EDIT_SIBLING: &str = "{sh cat ../backend/b.txt} {edit ../backend/b.txt mine agent}";

/// All that git says about the project, apart from its reflogs.
fn git_state(rig: &Rig) -> String {
    rig.sandbox.sh("git symbolic-ref HEAD; git for-each-ref; git ls-files --stage; git status --short; git fsck --no-dangling")
}

fn an_edit_outside_the_project(agent: &'static str) {
    let rig = Rig::new(agent, SIBLING);
    let sandbox = &rig.sandbox;
    if agent == "gemini" {
        // Its edit tools only reach the folders that it was given.
        let settings = sandbox.beside("home/.gemini/settings.json");
        let mut all: Value = serde_json::from_slice(&std::fs::read(&settings).unwrap()).unwrap();
        all["context"] = json!({"includeDirectories": [sandbox.beside("backend")]});
        all["security"]["folderTrust"] = json!({"enabled": false});
        std::fs::write(settings, all.to_string()).unwrap();
    }
    let before = state_of(&sandbox.beside("backend"), true);
    // Copilot CLI's tool makes no folders.
    let new = if agent == "copilot" { "../backend/c.txt" } else { "../backend/new/c.txt" };
    rig.prompt(&Value::Null, &format!("T1 {EDIT_SIBLING} {{write {new} agent}}"));
    assert_eq!(sandbox.sh(&format!("cat ../backend/b.txt {new}")), "agent\nagent\n");

    let path = sandbox.beside("backend/b.txt");
    sandbox.run("undo --yes").expect(0).says("Outside the workspace").says(path.to_str().unwrap());
    assert_eq!(state_of(&sandbox.beside("backend"), true), before);
}

/// By default Claude Code asks before it edits a file outside the project.
#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn claude_asks_before_an_edit_outside_the_project() {
    let rig = Rig::new("claude", SIBLING);
    let sandbox = &rig.sandbox;
    sandbox.sh(r#"sed -i 's/"Edit"/"Read"/' ../home/.claude/settings.json"#);
    let mut terminal = rig.open(sandbox.command("claude"));
    let copies = sandbox.store().join("backturn/outside");

    rig.enter(&mut terminal, &format!("T1 {EDIT_SIBLING}"));
    terminal.sees("Do you want").pause(1000).send("\x1b").pause(1500);
    rig.converse(&mut terminal, "T2");
    assert_eq!(std::fs::read_dir(copies).unwrap().count(), 0, "the denied edit leaves no copy");

    let prompt = format!("T3 {EDIT_SIBLING}");
    rig.enter(&mut terminal, &prompt);
    terminal.sees("Do you want").pause(1000).send("\r");
    rig.await_turn(&mut terminal, &prompt);
    let turns = sandbox.json("log")["turns"].take();
    assert_eq!(turns[0]["files"], json!([]));
    assert_eq!(columns(&turns[2]["files"], "by outside"), "agent true");
    sandbox.ok("undo --yes");
    assert_eq!(sandbox.read("../backend/b.txt"), "mine\n");
}

fn a_git_clean_of_ignored_data(agent: &'static str) {
    let rig = Rig::new(agent, "echo data/ > .gitignore; mkdir data; echo only > data/results.csv");
    let before = rig.sandbox.state();
    rig.prompt(&Value::Null, "T1 {sh git clean -fdX}");
    assert!(!rig.sandbox.has("data"));
    rig.sandbox.run("undo --yes").expect(0).says("Done.");
    assert_eq!(rig.sandbox.state(), before);
}

fn a_deleted_file_over_the_size_limit(agent: &'static str) {
    let rig = Rig::new(agent, "echo code > a.txt");
    let sandbox = &rig.sandbox;
    sandbox.sh(
        "backturn config set capture.max_file_size 1MiB; head -c 3000000 /dev/urandom > video.mp4",
    );
    let checksum = sandbox.sh("cksum video.mp4");
    rig.prompt(&Value::Null, "T1 {sh rm video.mp4}");
    assert!(!sandbox.has("video.mp4"));
    sandbox.run("undo --yes").expect(0).says("Done.");
    assert_eq!(sandbox.sh("cksum video.mp4"), checksum);
}

/// Two commits on main, one on a branch of its own, and an edit that is not committed.
fn project_with_history(agent: &'static str) -> Rig {
    let rig = Rig::new(agent, "echo one > a.txt");
    rig.sandbox.sh(
        "git switch -qc spike; echo idea > spike.txt; git add .; git commit -qm idea; git switch -q main
        echo two > a.txt; git commit -qam two; echo unsaved >> a.txt",
    );
    rig
}

fn a_deleted_branch_and_a_hard_reset(agent: &'static str) {
    let rig = project_with_history(agent);
    let before = (rig.sandbox.state(), git_state(&rig));
    rig.prompt(&Value::Null, "T1 {sh git branch -D spike} {sh git reset --hard HEAD~1}");
    assert_eq!(rig.sandbox.sh("git branch; cat a.txt"), "* main\none\n");
    rig.sandbox.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    rig.sandbox.run("undo --git --yes").expect(0).says("spike");
    assert_eq!((rig.sandbox.state(), git_state(&rig)), before);
}

fn a_deleted_project(agent: &'static str) {
    let rig = project_with_history(agent);
    let sandbox = &rig.sandbox;
    let before = (sandbox.state(), git_state(&rig));
    rig.prompt(&Value::Null, "T1 {sh cd .. && rm -rf project}");
    assert!(!sandbox.project.exists(), "{:?}", rig.model.heard_with("T1").last());
    let mut recover = sandbox.backturn("recover project --git --yes");
    crate::sandbox::outcome(recover.current_dir(sandbox.beside("")), b"").expect(0);
    assert_eq!((sandbox.state(), git_state(&rig)), before);
}
