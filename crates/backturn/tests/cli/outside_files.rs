//! Files outside the workspace that an edit tool names.

use serde_json::{Value, json};

use crate::{
    hooks::Player,
    pty::Terminal,
    sandbox::{Sandbox, State, columns, outcome, state_of},
};

const SETUP: &str = "echo mine > a; mkdir ../other; seq 20 > ../other/b; chmod 640 ../other/b";

/// Records one turn, with an edit tool for each path that runs the script beside it.
fn turn(agent: &Player<'_>, key: &str, edits: &[(&str, &str)]) -> String {
    let reply = agent.prompt(key, key);
    for (number, (path, script)) in edits.iter().enumerate() {
        let mut call = write_call(path);
        call["tool_use_id"] = format!("{key}-{number}").into();
        agent.fire("PreToolUse", call.clone());
        agent.sandbox.sh(script);
        agent.fire("PostToolUse", call);
    }
    reply + &agent.fire("Stop", json!({}))
}

fn write_call(path: &str) -> Value {
    json!({"tool_use_id": path, "tool_name": "Write", "tool_input": {"file_path": path}})
}

fn other(sandbox: &Sandbox) -> State {
    state_of(&sandbox.beside("other"), true)
}

fn full_path(sandbox: &Sandbox, path: &str) -> String {
    sandbox.beside(path).to_str().unwrap().to_owned()
}

/// Whether `text` is in any object or file of the store.
fn store_has(sandbox: &Sandbox, text: &str) -> bool {
    let store = sandbox.store();
    let store = store.display();
    let everything = sandbox.sh(&format!(
        "git --git-dir '{store}' cat-file --batch-all-objects --batch; find '{store}/' -type f -exec cat {{}} +"
    ));
    everything.contains(text)
}

#[test]
fn a_turn_goes_back_and_forth_with_what_it_changed_created_and_deleted() {
    let sandbox =
        Sandbox::new(&format!("{SETUP}; echo gone > ../other/gone; chmod 700 ../other/gone"));
    let agent = Player::claude(&sandbox);
    let before = other(&sandbox);
    let told = turn(
        &agent,
        "one",
        &[
            ("a", "echo agent > a"),
            ("../other/b", "sed -i s/^3$/agent/ ../other/b"),
            ("../other/b", "sed -i s/^9$/again/ ../other/b; chmod 755 ../other/b"),
            ("../other/gone", "rm ../other/gone"),
            (
                "../other/new/deep/c",
                "mkdir -p ../other/new/deep; chmod 750 ../other/new; echo c > ../other/new/deep/c",
            ),
        ],
    );
    assert_eq!(told, "", "nothing is lost");
    let after = other(&sandbox);
    let top = full_path(&sandbox, "other");
    let logged = sandbox.json("log")["turns"][0].take();
    assert_eq!(
        columns(&logged["files"], "path change by"),
        format!(
            "a modified agent, {top}/b modified agent, {top}/gone deleted agent, {top}/new/deep/c added agent"
        )
    );
    assert_eq!(logged["lost"], json!([]));
    assert_eq!(logged["steps"][1]["paths"], json!([format!("{top}/b")]));
    assert!(sandbox.ok("diff 1").contains(&format!("\n# +++ {top}/b\n")));

    let plan = sandbox.ok("undo -y");
    assert!(plan.contains(&format!("  M a  +1 -1\nOutside the workspace:\n  M {top}/b")), "{plan}");
    assert_eq!(other(&sandbox), before);
    assert_eq!(sandbox.json("log")["turns"][0]["taken_back"], true);
    assert_eq!(sandbox.json("redo -y")["outside"].as_array().unwrap().len(), 3);
    assert_eq!(other(&sandbox), after);

    for way in ["restore 0", "revert 1", "rewind 1 --code", "rewind 1 --code --exact"] {
        sandbox.ok(&format!("{way} -y"));
        assert_eq!(other(&sandbox), before, "{way}");
        sandbox.ok("restore 1 -y");
        assert_eq!(other(&sandbox), after, "{way}");
    }
    sandbox.ok("undo -y");
    assert!(agent.prompt("two", "two").contains(&format!("- {top}/b")), "the model is told");
    sandbox.ok("check");
    sandbox.fsck();
}

#[test]
fn later_edits_are_kept_or_conflict() {
    let sandbox = Sandbox::new(SETUP);
    let agent = Player::claude(&sandbox);
    let changed = || sandbox.sh("grep '[a-z<>]' ../other/b | cut -d' ' -f1 | xargs");
    turn(&agent, "one", &[("../other/b", "sed -i s/^3$/one/ ../other/b")]);
    sandbox.sh("sed -i s/^10$/user/ ../other/b");
    turn(&agent, "two", &[("../other/b", "sed -i s/^17$/two/ ../other/b")]);
    sandbox.run("revert 1 -y").expect(0).says("Later changes that are kept");
    assert_eq!(changed(), "user two\n");
    sandbox.ok("redo -y");
    sandbox.ok("undo 2 -y");
    assert_eq!(changed(), "user\n");
    sandbox.ok("redo -y");

    sandbox.sh("sed -i s/two/overruled/ ../other/b");
    sandbox.run("undo -y").expect(3).says("other/b, line 17");
    for (choice, result) in [
        ("keep", "one user overruled\n"),
        ("markers", "one user <<<<<<< overruled >>>>>>>\n"),
        ("revert", "one user\n"),
    ] {
        sandbox.ok(&format!("revert 2 -y --on-conflict {choice}"));
        assert_eq!(changed(), result);
        sandbox.ok("redo -y");
        assert_eq!(changed(), "one user overruled\n");
    }
}

#[test]
fn a_step_or_a_path_goes_back_alone() {
    let sandbox = Sandbox::new(&format!("{SETUP}; echo mine > ../other/c"));
    let agent = Player::claude(&sandbox);
    let edits = [
        ("a", "echo agent > a"),
        ("../other/b", "echo agent > ../other/b"),
        ("../other/c", "echo agent > ../other/c"),
    ];
    turn(&agent, "one", &edits);
    for (command, standing) in [
        ("revert 1.2", "a ../other/c"),
        ("revert 1 ../other/c", "a ../other/b"),
        ("revert 1 ../other", "a"),
        ("revert 1 .", "../other/b ../other/c"),
        ("restore 0 ../other/b", "a ../other/c"),
        ("restore 0 .", "../other/b ../other/c"),
        ("restore 1.2", "a ../other/b"),
    ] {
        sandbox.ok(&format!("{command} -y"));
        assert_eq!(sandbox.sh("grep -l agent a ../other/* | xargs").trim(), standing, "{command}");
        assert_eq!(sandbox.json("log")["turns"][0]["partly_taken_back"], true, "{command}");
        sandbox.ok("redo -y");
    }
    sandbox.run("revert 1 ../home -y").expect(1).says("outside the workspace");
    assert_eq!(sandbox.ok("show 0 ../other/c"), "mine\n");
    assert_eq!(columns(&sandbox.json("diff 1 0 -- ../other/c")["files"], "change"), "modified");
    assert_eq!(columns(&sandbox.json("log ../other/c")["turns"], "turn"), "1");
}

#[test]
fn a_restore_writes_only_what_its_session_changed_since_and_can_be_restored_from() {
    let sandbox = Sandbox::new(&format!("{SETUP}; echo mine > ../other/c"));
    let first = Player::claude(&sandbox);
    turn(&first, "one", &[("../other/b", "echo agent > ../other/b")]);
    sandbox.sh("echo user > ../other/b");
    turn(&first, "two", &[("a", "echo two > a")]);
    let second = Player { session: "second", ..Player::claude(&sandbox) };
    turn(&second, "three", &[("../other/c", "echo second > ../other/c")]);

    sandbox.run("--session first restore before:2 -y").expect(0).says("other/c");
    assert_eq!(sandbox.sh("cat a ../other/b ../other/c"), "mine\nuser\nsecond\n");
    let safety = sandbox.json("--session first restore 1 -y")["safety"].take();
    assert_eq!(sandbox.read("../other/b"), "agent\n");
    sandbox.ok(&format!("--session first restore {} -y", safety.as_str().unwrap()));
    assert_eq!(sandbox.sh("cat ../other/b ../other/c"), "user\nsecond\n");
}

#[test]
fn a_write_through_symlinks_goes_back_and_the_links_stay() {
    let links = "ln -s ../other/b file; ln -s ../other folder; ln -s ../other/made ../home/dangling; ln -s ../other/b ../home/replaced";
    let sandbox = Sandbox::new(&format!("{SETUP}; {links}"));
    let state = || (sandbox.state(), other(&sandbox), state_of(&sandbox.beside("home"), true));
    let before = state();
    turn(
        &Player::claude(&sandbox),
        "one",
        &[
            ("file", "echo agent >> file"),
            ("folder/new", "echo agent > folder/new"),
            ("../home/dangling", "echo agent > ../home/dangling"),
            ("../home/replaced", "rm ../home/replaced; echo agent > ../home/replaced"),
        ],
    );
    sandbox.ok("revert 1 file -y");
    assert!(!sandbox.read("file").contains("agent"));
    sandbox.ok("undo -y");
    assert_eq!(state(), before);
}

#[test]
fn the_main_checkout_goes_back_from_a_worktree() {
    let sandbox = Sandbox::in_git("echo mine > a");
    sandbox
        .sh("git worktree add -q tree; cd tree; backturn turn begin; backturn turn step edit ../a");
    sandbox.sh("echo agent > a; cd tree; backturn turn end; backturn undo -y");
    assert_eq!(sandbox.read("a"), "mine\n");
}

#[test]
fn a_folder_that_has_become_a_symlink_is_not_followed() {
    let sandbox = Sandbox::new(SETUP);
    let edits = [("a", "echo agent > a"), ("../other/b", "echo agent > ../other/b")];
    turn(&Player::claude(&sandbox), "one", &edits);
    sandbox.sh("mv ../other ../moved; ln -s moved ../other");
    for way in ["restore 0", "undo --on-conflict revert"] {
        sandbox.run(&format!("{way} -y")).expect(0).says("other is in its way").says("Only a part");
        assert_eq!(sandbox.sh("cat a ../moved/b; ls -A ../moved"), "mine\nagent\nb\n");
        if way.starts_with("restore") {
            sandbox.ok("redo -y");
        }
    }
    sandbox.sh("rm ../other; mv ../moved ../other; backturn undo -y; seq 20 | cmp - ../other/b");
}

#[test]
fn a_denied_or_failed_edit_leaves_no_copy() {
    let sandbox = Sandbox::new("echo PRIVATE-KEY > ../home/key");
    let agent = Player::claude(&sandbox);
    let call = write_call("../home/key");
    let endings = [
        ("PostToolUseFailure", call.clone()),
        ("PostToolBatch", json!({"tool_calls": [call]})),
        ("Stop", json!({"background_tasks": []})),
        ("UserPromptSubmit", json!({"prompt": "next"})),
    ];
    for (ending, fields) in endings {
        agent.prompt(ending, ending);
        agent.fire("PreToolUse", call.clone());
        assert!(store_has(&sandbox, "PRIVATE-KEY"), "it is held while the tool may run");
        agent.fire(ending, fields);
        assert!(!store_has(&sandbox, "PRIVATE-KEY"), "{ending}");
    }
}

#[test]
fn a_change_that_no_tool_reported_only_goes_back_on_request() {
    let sandbox = Sandbox::new(SETUP);
    let agent = Player::claude(&sandbox);
    agent.prompt("one", "one");
    agent.fire("PreToolUse", write_call("../other/b"));
    agent.fire("PermissionRequest", write_call("../other/b"));
    sandbox.sh("echo user > ../other/b");
    turn(&agent, "two", &[]);
    sandbox.run("undo -n").says("unclear whose").says("other/b");
    sandbox.ok("restore 0 -y");
    assert_eq!(sandbox.read("../other/b"), "user\n");
    sandbox.sh("backturn revert 1 --unclear -y; seq 20 | cmp - ../other/b");
}

#[test]
fn an_edit_that_waited_for_approval_is_the_agents_unless_the_file_changed_meanwhile() {
    for (meanwhile, author) in [("true", "agent"), ("echo user >> ../other/b", "unclear")] {
        let sandbox = Sandbox::new(SETUP);
        let agent = Player::claude(&sandbox);
        let mut call = write_call("../other/b");
        agent.prompt("one", "one");
        agent.fire("PreToolUse", call.clone());
        agent.fire("PermissionRequest", call.clone());
        sandbox.sh(meanwhile);
        call["tool_response"] = json!({"originalFile": sandbox.read("../other/b")});
        call["duration_ms"] = 60_000.into();
        sandbox.sh("echo agent >> ../other/b");
        agent.fire("PostToolUse", call);
        assert_eq!(columns(&sandbox.json("log")["turns"][0]["files"], "by"), author);
    }

    let sandbox = Sandbox::new(SETUP);
    sandbox.sh(
        "backturn turn begin; backturn turn step edit ../other/b --waiting; echo user > ../other/b",
    );
    sandbox.sh("backturn turn step --approved; echo agent > ../other/b; backturn turn end; backturn undo -y");
    assert_eq!(sandbox.read("../other/b"), "user\n");
}

#[test]
fn what_cannot_or_must_not_be_kept_is_named_and_never_written() {
    let sandbox = Sandbox::unprivileged(
        "mkdir ../other; cd ../other; git init -q; git init -q --bare bare; seq 9000 > large
        echo HIDDEN > unreadable; chmod 200 unreadable; mkfifo pipe; echo '# HIDDEN' >> .git/config",
    );
    sandbox.ok("config set capture.max_file_size 10KiB");
    let told = turn(
        &Player::claude(&sandbox),
        "one",
        &[
            ("../data/config.toml", "echo '# HIDDEN' >> ../data/config.toml"),
            ("../other/.git/config", "echo '# agent' >> ../other/.git/config"),
            ("../other/bare/hooks/new", "echo HIDDEN > ../other/bare/hooks/new"),
            ("../other/large", "echo agent > ../other/large"),
            ("../other/pipe", "rm ../other/pipe; echo agent > ../other/pipe"),
            ("../other/unreadable", "echo agent >> ../other/unreadable"),
        ],
    );
    assert!(told.contains("cannot be brought back"), "{told}");
    assert_eq!(
        columns(&sandbox.json("log")["turns"][0]["lost"], "reason change"),
        "store modified, repository modified, repository added, too-large modified, special modified, unreadable modified"
    );
    assert!(!store_has(&sandbox, "HIDDEN"));
    sandbox.run("undo -y").expect(3).says("other/large");
    sandbox.run("restore 0 -y").says("other/large: overwritten");
    assert!(sandbox.has("../other/bare/hooks/new") && sandbox.read("../other/large") == "agent\n");
}

#[test]
fn a_file_in_a_folder_that_cannot_be_written_does_not_hold_up_the_rest() {
    let sandbox = Sandbox::unprivileged(&format!("{SETUP}; chmod 555 ../other"));
    let edits = [("a", "echo agent > a"), ("../other/b", "echo agent > ../other/b")];
    turn(&Player::claude(&sandbox), "one", &edits);
    sandbox.run("undo -y").expect(0).says("is not writable");
    sandbox.sh("grep mine a; chmod 755 ../other; backturn undo -y; seq 20 | cmp - ../other/b");
}

#[test]
fn an_agents_own_files_go_with_their_turn_and_never_get_in_the_way() {
    let sandbox = Sandbox::new("echo mine > a; mkdir -p ../home/.claude/plans");
    let agent = Player::claude(&sandbox);
    let plan = full_path(&sandbox, "home/.claude/plans/plan.md");
    let script = full_path(&sandbox, "tmp/try.sh");
    let rules = full_path(&sandbox, "home/.claude/CLAUDE.md");
    let write = |path: &str, text: &str| format!("echo {text} > '{path}'");
    turn(
        &agent,
        "one",
        &[
            ("a", "echo agent > a"),
            (&plan, &write(&plan, "one")),
            (&script, &write(&script, "one")),
        ],
    );
    turn(&agent, "two", &[(&plan, &write(&plan, "two"))]);
    sandbox.run("undo -y").expect(0).says("Undo of turn 1").says("own files stay").says("Done.");
    assert_eq!(sandbox.sh(&format!("cat a '{plan}'")), "mine\ntwo\n");
    assert!(!sandbox.has(&script));
    sandbox.ok("revert 2 -y");
    assert_eq!(sandbox.read(&plan), "one\n");

    turn(&agent, "three", &[(&rules, &write(&rules, "three"))]);
    sandbox.run("undo -y").expect(0).says("Undo of turn 3");
    assert!(!sandbox.has(&rules));
}

#[test]
fn the_content_stays_out_of_everything_that_leaves_the_store() {
    let sandbox = Sandbox::in_git(
        "echo mine > a; mkdir ../other; echo OLD-SECRET > ../other/b; ln -s ../other/b link",
    );
    sandbox.ok("config set git.refs true");
    let edits = [
        ("a", "echo agent > a"),
        ("link", "cat ../other/b | sed s/OLD/NEW/ > ../tmp/b; cat ../tmp/b > link"),
    ];
    turn(&Player::claude(&sandbox), "one", &edits);
    assert!(sandbox.ok("diff 1").contains("# +NEW-SECRET"));
    sandbox.sh("backturn diff 1 | git apply -R --check");
    sandbox.sh("backturn fork 0 ../copy; backturn bisect --in-place -- sh -c 'cat ../other/b >> ../seen; grep mine a'");
    assert!(!sandbox.read("../seen").contains("OLD"), "a bisect leaves the file alone");
    let published = sandbox.sh("backturn export; git cat-file --batch-all-objects --batch");
    assert!(published.contains("+agent") && !published.contains("SECRET"), "{published}");
    sandbox.sh("! grep -r SECRET ../copy");

    let path = full_path(&sandbox, "other/b");
    let mut requests = vec![
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}),
    ];
    for (name, arguments) in [
        ("list_turns", json!({})),
        ("diff", json!({"point": "1"})),
        ("diff", json!({"point": "0", "to": "now"})),
        ("diff", json!({"point": "1", "to": "0"})),
        ("diff", json!({"point": "1", "path": path})),
        ("read_file", json!({"point": "0", "path": path})),
        ("read_file", json!({"point": "0", "path": "link"})),
        ("blame", json!({"path": path})),
        ("plan_go_back", json!({"action": "revert", "point": "1", "paths": [path]})),
    ] {
        let params = json!({"name": name, "arguments": arguments});
        requests.push(json!({"jsonrpc": "2.0", "id": requests.len(), "method": "tools/call", "params": params}));
    }
    let input: String = requests.iter().map(|request| format!("{request}\n")).collect();
    let answers = outcome(&mut sandbox.backturn("mcp"), input.as_bytes()).expect(0).out;
    assert_eq!(answers.lines().count(), requests.len(), "{answers}");
    assert!(answers.contains("may hold secrets") && answers.contains("token"), "{answers}");
    assert!(!answers.contains("SECRET"), "{answers}");
}

#[test]
fn forget_removes_every_version_and_keeps_no_new_one() {
    let sandbox = Sandbox::new("mkdir ../other; echo SECRET-0 > ../other/b");
    let agent = Player::claude(&sandbox);
    turn(&agent, "one", &[("../other/b", "echo SECRET-1 > ../other/b")]);
    sandbox.sh("backturn undo -y; backturn redo -y");
    agent.prompt("two", "two");
    agent.fire("PreToolUse", write_call("../other/b"));
    sandbox.ok("forget ../other/b -y");
    assert!(!store_has(&sandbox, "SECRET"));
    sandbox.sh("echo SECRET-22 > ../other/b");
    agent.fire("PostToolUse", write_call("../other/b"));
    turn(&agent, "three", &[("../other/b", "echo SECRET-333 > ../other/b")]);
    sandbox.run("undo -y").expect(3).says("backturn forget");
    sandbox.run("restore 0 -y");
    assert!(!store_has(&sandbox, "SECRET") && sandbox.read("../other/b") == "SECRET-333\n");
    sandbox.ok("check");
    sandbox.fsck();
}

#[test]
fn versions_survive_a_prune_for_as_long_as_their_turn_does() {
    let sandbox = Sandbox::new("mkdir ../other; echo FIRST-VERSION > ../other/b");
    sandbox.sh("backturn turn begin; backturn turn step edit ../other/b; echo agent > ../other/b; backturn turn end");
    sandbox.ok("prune");
    sandbox.fsck();
    assert_eq!(sandbox.ok("show 0 ../other/b"), "FIRST-VERSION\n");

    sandbox.ok("--session later save");
    sandbox.ok("config set retention.max_size 1B");
    sandbox.ok("prune");
    assert!(!store_has(&sandbox, "FIRST-VERSION"));
    sandbox.ok("check");
    sandbox.fsck();
}

#[test]
fn check_finds_a_missing_version_and_a_repair_makes_it_a_named_loss() {
    let sandbox = Sandbox::new("mkdir ../other; head -c 400000 /dev/urandom > ../other/b");
    turn(&Player::claude(&sandbox), "one", &[("../other/b", "echo agent > ../other/b")]);
    sandbox.ok("check");
    let packs = sandbox.store().join("objects/pack");
    sandbox.sh(&format!(
        "cd '{}'; pack=$(ls -S *.pack | head -1); chmod u+w $pack; printf damage | dd of=$pack bs=1 seek=200000 conv=notrunc",
        packs.display()
    ));
    sandbox.run("check").expect(1).says("other/b");
    sandbox.run("check --repair").says("other/b");
    sandbox.ok("check");
    sandbox.fsck();
    sandbox.run("undo -y").expect(3).says("lost to damage");
}

#[test]
fn a_plan_is_refused_if_an_outside_file_has_changed_since() {
    use backturn_core::{Environment, ErrorKind, UndoOptions, Workspace};
    for change in [
        "echo user >> ../other/b",
        "chmod 600 ../other/b",
        "mv ../other ../moved; ln -s moved ../other",
    ] {
        let sandbox = Sandbox::new(SETUP);
        let edits = [("a", "echo agent > a"), ("../other/b", "echo agent > ../other/b")];
        turn(&Player::claude(&sandbox), "one", &edits);
        let environment = Environment::isolated(sandbox.beside("data"));
        let workspace = Workspace::open(&environment, &sandbox.project).unwrap();
        let plan = workspace.plan_undo(1, UndoOptions::default()).unwrap();
        sandbox.sh(change);
        assert_eq!(workspace.apply(&plan, false).unwrap_err().kind(), ErrorKind::Stale, "{change}");
        assert!(sandbox.read("a") == "agent\n" && sandbox.read("../other/b").starts_with("agent"));
    }
}

#[test]
fn an_undo_is_whole_or_undone_wherever_it_is_killed() {
    let mut rolled_back = 0;
    let mut completed = 0;
    for nth in 1.. {
        let sandbox = Sandbox::new(&format!("{SETUP}; echo gone > ../other/gone"));
        let state = || (sandbox.state(), other(&sandbox));
        let before = state();
        turn(
            &Player::claude(&sandbox),
            "one",
            &[
                ("a", "echo agent > a"),
                ("../other/b", "echo agent >> ../other/b"),
                ("../other/gone", "rm ../other/gone"),
                ("../other/new/c", "mkdir ../other/new; echo c > ../other/new/c"),
            ],
        );
        sandbox.sh("sed -i s/^2$/user/ ../other/b");
        let after = state();
        let mut undo = sandbox.backturn("undo -y");
        let ran = outcome(undo.env("BACKTURN_FAULT", format!("*:{nth}:kill")), b"");
        let ran = ran.expect_success_or_fault("kill");
        sandbox.ok("log");
        if state() == after {
            rolled_back += 1;
        } else {
            completed += 1;
            sandbox.sh("sed -i s/user/2/ ../other/b");
            assert_eq!(state(), before, "killed at {nth}");
            sandbox.sh("sed -i s/^2$/user/ ../other/b; backturn redo -y");
            assert_eq!(state(), after, "killed at {nth}");
        }
        sandbox.ok("check");
        if ran.status == 0 {
            break;
        }
    }
    assert!(rolled_back > 0 && completed > 1, "{rolled_back} {completed}");
}

#[test]
fn a_write_is_kept_although_its_agent_died_before_reporting_it() {
    let sandbox = Sandbox::new(SETUP);
    let mut process = sandbox.command("sleep").arg("600").spawn().unwrap();
    let name = format!("claude --pid {}", process.id());
    let agent = Player { agent: &name, ..Player::claude(&sandbox) };
    agent.prompt("one", "one");
    agent.fire("PreToolUse", write_call("../other/b"));
    sandbox.sh("echo agent > ../other/b");
    sandbox.run("undo -n").says("other/b has changed during a tool call that has not ended");
    process.kill().unwrap();
    process.wait().unwrap();
    sandbox.sh("backturn undo --unclear -y; seq 20 | cmp - ../other/b");
}

#[test]
fn a_write_of_which_only_the_end_was_reported_is_a_named_loss() {
    let sandbox = Sandbox::new(SETUP);
    let agent = Player::claude(&sandbox);
    turn(&agent, "one", &[("/dev/stdout", "true"), ("/dev/null", "true")]);
    agent.prompt("two", "two");
    sandbox.sh("echo agent > ../other/b");
    agent.fire("PostToolUse", write_call("../other/b"));
    let turns = sandbox.json("log")["turns"].take();
    assert_eq!(columns(&turns, "files"), "[], []");
    assert_eq!(turns[0]["lost"], json!([]));
    assert_eq!(columns(&turns[1]["lost"], "reason"), "outside");
}

#[test]
fn a_copy_that_cannot_be_taken_costs_only_that_file() {
    let sandbox = Sandbox::new(SETUP);
    sandbox.ok("turn begin");
    let mut step = sandbox.backturn("turn step edit a ../other/b");
    outcome(step.env("BACKTURN_FAULT", "outside-copy:1:full"), b"").expect(0).says("not protected");
    sandbox.sh("echo agent | tee a ../other/b; backturn turn end");
    sandbox.run("undo -y").expect(0).says("other/b: overwritten");
    assert_eq!(sandbox.read("a"), "mine\n");
}

#[test]
fn the_menu_names_an_outside_file_and_can_leave_it_for_the_next_undo() {
    let sandbox = Sandbox::new(SETUP);
    sandbox.sh("backturn turn begin -m edit; backturn turn step edit a ../other/b");
    sandbox.sh("echo agent | tee a ../other/b; backturn turn end");
    let mut terminal = Terminal::sized(sandbox.backturn("rewind"), 80, 24);
    terminal.sees("Enter rewind").send("\r").sees("3. Restore code only").send("3");
    terminal.sees("Outside the workspace:").send("j ").sees("1 of 2 files").send("\r").expect(0);
    assert_eq!(sandbox.sh("cat a ../other/b"), "mine\nagent\n");
    sandbox.sh("backturn undo -y; seq 20 | cmp - ../other/b");
}
