//! A session stays in its workspace, wherever the agent goes and whatever becomes of the folder.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, columns, outcome};

const AGENTS: [&str; 4] = ["claude", "codex", "gemini", "opencode"];
const SETUP: &str = "echo mine > a; mkdir sub ../sibling; echo SECRET > ../sibling/.env";

/// An agent whose current folder can move. Folders are named from the project's parent.
struct Wanderer<'a> {
    sandbox: &'a Sandbox,
    agent: &'a str,
    session: &'a str,
    cwd: &'a str,
    /// Claude Code's `CLAUDE_PROJECT_DIR`.
    project_dir: Option<&'a str>,
}

impl<'a> Wanderer<'a> {
    fn new(sandbox: &'a Sandbox, agent: &'a str) -> Self {
        Self { sandbox, agent, session: "first", cwd: "project", project_dir: None }
    }

    fn fire(&self, event: &str, mut fields: Value) -> String {
        fields["hook_event_name"] = match (self.agent, event) {
            ("gemini", "UserPromptSubmit") => "BeforeAgent",
            ("gemini", "PreToolUse") => "BeforeTool",
            ("gemini", "PostToolUse") => "AfterTool",
            ("gemini", "Stop") => "AfterAgent",
            _ => event,
        }
        .into();
        fields["session_id"] = self.session.into();
        fields["cwd"] = self.sandbox.beside(self.cwd).to_str().into();
        let line = format!("hook {} --pid {}", self.agent, std::process::id());
        let mut command = self.sandbox.backturn(&line);
        command.current_dir("/");
        if let Some(dir) = self.project_dir {
            command.env("CLAUDE_PROJECT_DIR", self.sandbox.beside(dir));
        }
        outcome(&mut command, fields.to_string().as_bytes()).expect(0).out
    }

    fn prompt(&self, text: &str) -> String {
        self.fire("UserPromptSubmit", json!({"prompt": text}))
    }

    /// A shell tool that runs `script` in the project's parent, and leaves the agent in `cwd`.
    fn shell(&mut self, script: &str, cwd: &'a str) -> String {
        let call = json!({"tool_use_id": script, "tool_name": "Bash", "tool_input": {}});
        self.fire("PreToolUse", call.clone());
        from_parent(self.sandbox, script);
        self.cwd = cwd;
        self.fire("PostToolUse", call)
    }

    fn turn(&mut self, script: &str, cwd: &'a str) -> String {
        self.prompt(script) + &self.shell(script, cwd) + &self.fire("Stop", json!({}))
    }
}

#[track_caller]
fn from_parent(sandbox: &Sandbox, script: &str) -> String {
    let mut shell = sandbox.command("sh");
    outcome(shell.current_dir(sandbox.beside("")).args(["-ec", script]), b"").expect(0).out
}

fn store_count(sandbox: &Sandbox) -> usize {
    std::fs::read_dir(sandbox.beside("data/stores")).unwrap().count()
}

fn changes_of_turn(sandbox: &Sandbox, index: usize) -> String {
    columns(&sandbox.json("log")["turns"][index]["files"], "path by")
}

#[test]
fn a_removed_project_is_that_step_s_deletion_and_its_parent_is_left_alone() {
    for agent in AGENTS {
        for cwd in ["", "project", "project/sub", "sibling"] {
            let sandbox = Sandbox::in_git(SETUP);
            let before = sandbox.state();
            let mut agent = Wanderer::new(&sandbox, agent);
            let told = agent.turn("rm -rf project", cwd);
            assert_eq!(told.matches("`backturn recover ").count(), 1, "{told}");
            assert!(!sandbox.project.exists());
            assert_eq!(store_count(&sandbox), 1);

            from_parent(&sandbox, "mkdir project");
            assert!(changes_of_turn(&sandbox, 0).starts_with("a agent"));
            sandbox.ok("undo -y");
            assert_eq!(sandbox.state(), before);
            sandbox.fsck();
        }
    }
}

#[test]
fn an_agent_that_moves_up_down_or_sideways_is_recorded_where_it_began() {
    for agent in AGENTS {
        for cwd in ["", "sibling", "project/nested", "project/gone"] {
            let sandbox = Sandbox::in_git(SETUP);
            let mut agent = Wanderer::new(&sandbox, agent);
            agent.turn("git init -q project/nested; git init -q sibling", cwd);
            let told = agent.turn("echo agent > project/a", cwd);
            assert_eq!(told.contains("records only"), !cwd.starts_with("project"), "{told}");
            assert_eq!(store_count(&sandbox), 1);
            agent.prompt("/backturn undo --yes");
            assert_eq!(sandbox.read("a"), "mine\n");
        }
    }
}

#[test]
fn a_cleared_session_does_not_begin_in_the_parent() {
    for project_dir in [None, Some("project")] {
        let sandbox = Sandbox::in_git(SETUP);
        let mut agent = Wanderer { project_dir, ..Wanderer::new(&sandbox, "claude") };
        agent.turn("rm -rf project", "");
        agent.session = "second";
        agent.fire("SessionStart", json!({"source": "clear"}));
        agent.turn("mkdir project; echo new > project/b", "");
        assert_eq!(store_count(&sandbox), 1);
        assert_eq!(changes_of_turn(&sandbox, 0), "b agent");
    }
}

#[test]
fn a_session_that_the_user_resumes_elsewhere_is_recorded_there() {
    let sandbox = Sandbox::new(SETUP);
    let start = json!({"hook_event_name": "SessionStart", "session_id": "first", "cwd": "."});
    outcome(&mut sandbox.backturn("hook codex --pid 1"), start.to_string().as_bytes()).expect(0);
    let mut agent = Wanderer { cwd: "sibling", ..Wanderer::new(&sandbox, "codex") };
    agent.fire("SessionStart", json!({"source": "resume"}));
    agent.turn("echo new > sibling/b", "sibling");
    assert_eq!(sandbox.ok("-C ../sibling show 1 b"), "new\n");
}

#[test]
fn an_outer_repository_does_not_take_over_when_git_and_the_store_are_deleted() {
    let sandbox = Sandbox::in_git(SETUP);
    sandbox.sh("git init -q ..; backturn config set store.path .backturn");
    let mut agent = Wanderer::new(&sandbox, "codex");
    agent.turn("rm -rf project/.git project/.backturn", "project");
    assert!(!sandbox.has("../.backturn"));
    sandbox.sh("rm -rf .backturn");
    assert_eq!(sandbox.json("save")["file_count"], 1);
}

#[test]
fn a_project_that_is_replaced_within_one_tool_call_comes_back() {
    for (script, afterwards) in [
        ("rm -rf project; mkdir project; echo new > project/b", "true"),
        ("rm -rf project; ln -s sibling project", "rm project; mkdir project"),
        ("rm -rf project; touch project", "rm project; mkdir project"),
        ("mv project tmp/away", "mkdir project"),
    ] {
        for is_hook in [true, false] {
            let sandbox = Sandbox::in_git(SETUP);
            let before = sandbox.state();
            if is_hook {
                Wanderer::new(&sandbox, "claude").turn(script, "project");
            } else {
                let run = format!("backturn -C project run -- sh -c 'cd ..; {script}'");
                from_parent(&sandbox, &run);
            }
            assert_eq!(store_count(&sandbox), 1);
            from_parent(&sandbox, afterwards);
            assert!(!changes_of_turn(&sandbox, 0).contains(".env"));
            sandbox.ok("undo -y");
            assert_eq!(sandbox.state(), before, "{script}");
        }
    }
}

#[test]
fn a_session_follows_a_rename_until_a_new_folder_takes_the_old_path() {
    let sandbox = Sandbox::in_git(SETUP);
    let mut agent = Wanderer::new(&sandbox, "claude");
    let told = agent.turn("mv project old; echo agent > old/a", "");
    assert!(told.contains("was moved to"), "{told}");
    agent.turn("mkdir project", "project");
    agent.turn("echo new > project/b", "project");
    assert_eq!(changes_of_turn(&sandbox, 0), "b agent");
    sandbox.ok("-C ../old revert 1 -y");
    assert_eq!(sandbox.read("../old/a"), "mine\n");
}

#[test]
fn a_worktree_of_the_project_has_its_own_history_even_when_it_is_removed() {
    let sandbox = Sandbox::in_git(SETUP);
    sandbox.sh("git worktree add -q ../tree; echo only here > ../tree/b");
    let mut agent = Wanderer { project_dir: Some("project"), ..Wanderer::new(&sandbox, "claude") };
    agent.cwd = "tree";
    agent.turn("rm -rf tree", "");
    sandbox.sh("mkdir ../tree; backturn -C ../tree undo -y");
    assert_eq!(sandbox.read("../tree/b"), "only here\n");
    agent.turn("echo agent > project/a", "project");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.read("a"), "mine\n");
}

#[test]
fn a_project_that_held_its_store_is_not_made_again() {
    let sandbox = Sandbox::in_git(SETUP);
    sandbox.ok("config set store.path .backturn");
    let told = Wanderer::new(&sandbox, "claude").turn("rm -rf project", "");
    assert!(told.contains("so is its store"), "{told}");
    assert!(!sandbox.project.exists() && !sandbox.beside(".backturn").exists());
}

#[test]
fn run_records_the_removal_of_its_own_folder() {
    let sandbox = Sandbox::in_git(SETUP);
    let before = sandbox.state();
    sandbox.turn("cd ..; rm -rf project").says("`backturn recover ");
    assert!(!sandbox.project.exists());
    from_parent(&sandbox, "mkdir project; backturn -C project undo -y");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn turn_records_the_removal_from_the_removed_folder_or_its_parent() {
    for session in ["", "--session job"] {
        for (go, option) in [("true", ""), ("cd ..", ""), ("cd ..", "-C project/sub")] {
            let sandbox = Sandbox::in_git(SETUP);
            let before = sandbox.state();
            sandbox.sh(&format!(
                "export PWD; backturn {session} turn begin; backturn {session} turn step shell
                 {go}; rm -rf '{}'
                 backturn {session} {option} turn step --done; backturn {session} {option} turn end",
                sandbox.project.display()
            ));
            from_parent(&sandbox, "mkdir project; backturn -C project undo -y");
            assert_eq!((sandbox.state(), store_count(&sandbox)), (before, 1));
        }
    }
}

#[test]
fn a_named_session_does_not_widen_but_its_name_is_free_in_other_projects() {
    let sandbox = Sandbox::new(SETUP);
    sandbox.ok("--session job turn begin");
    sandbox.run("-C .. --session job turn begin").expect(0).says("turn 2").says("records only");
    assert_eq!(store_count(&sandbox), 1);
    sandbox.run("-C ../sibling --session job turn begin").expect(0).says("turn 1");
    sandbox.run("--session job turn end").expect(0).says("turn 2");
}
