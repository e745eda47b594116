//! What is usual on macOS, set up on any system.

use serde_json::json;

use crate::{
    hooks::Player,
    sandbox::{Sandbox, columns, outcome},
};

#[test]
fn a_low_limit_on_open_files_stops_no_scan_and_still_binds_the_users_command() {
    let deep = "d/".repeat(150);
    let sandbox = Sandbox::new(&format!("mkdir -p {deep}; echo one > {deep}file"));
    let seen = sandbox.sh(&format!(
        "ulimit -Sn 64; backturn run -- sh -c 'ulimit -Sn; rm {deep}file'; backturn undo -y >&2"
    ));
    assert_eq!(seen.lines().next(), Some("64"));
    assert_eq!(sandbox.read(&format!("{deep}file")), "one\n");
}

#[test]
fn a_worker_that_is_started_as_a_program_records_its_event() {
    let sandbox = Sandbox::new("echo one > a");
    let event = json!({"hook_event_name": "UserPromptSubmit", "session_id": "first",
        "cwd": sandbox.project, "prompt": "by a worker"});
    let mut worker = sandbox.backturn("hook claude --worker-of 1");
    let sent = outcome(&mut worker, event.to_string().as_bytes()).expect(0).out;
    assert_eq!(sent, "\0{\"Recorded\":{\"warnings\":[],\"context\":null}}\n");
    assert_eq!(columns(&sandbox.json("log")["turns"], "prompt"), "by a worker");
}

#[test]
fn the_project_and_the_temporary_folder_may_have_second_names() {
    let mut sandbox = Sandbox::new("echo one > a; ln -s . ../alias");
    let alias = sandbox.beside("alias");
    sandbox.variables.push(("TMPDIR", alias.join("tmp").display().to_string()));
    let agent = Player::claude(&sandbox);
    agent.prompt("1", "edit");
    agent.tool(alias.join("project/a").to_str(), "echo two > a");
    agent.tool(sandbox.beside("tmp/notes").to_str(), "echo throwaway > ../tmp/notes");
    agent.stop();
    assert_eq!(columns(&sandbox.json("log")["turns"][0]["files"], "by"), "agent, agent");
    // A later edit to an ordinary file would be a conflict. One in the temporary folder is none.
    sandbox.sh("echo later > ../tmp/notes; cd ../alias/project; backturn revert 1 $PWD/a -y");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.read("a"), "one\n");
}
