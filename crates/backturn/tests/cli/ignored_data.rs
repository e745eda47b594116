//! Ignored data goes back like any file, never blocks, is never deleted, and stays private.

use std::process::Stdio;

use serde_json::json;

use crate::{
    go_back::Mcp,
    sandbox::{Sandbox, columns, wait_until},
};

const SECRET: &str = "hunter2";

fn project() -> Sandbox {
    Sandbox::in_git(&format!(
        "printf '/data\n*.dat\nnode_modules/\n' > .gitignore; echo {{}} > package.json; echo 0 > code
         mkdir -p data/raw node_modules/x; echo {SECRET} | tee data/notes data/raw/one a.dat node_modules/x/y"
    ))
}

/// Records a turn with one shell step, whose command line does not say what `script` does.
fn opaque_turn(sandbox: &Sandbox, script: &str) {
    sandbox.sh(&format!(
        "backturn turn begin; backturn turn step shell --command 'npm test'
         {script}
         backturn turn end"
    ));
}

fn edit_turn(sandbox: &Sandbox, path: &str, script: &str) {
    sandbox.sh(&format!(
        "backturn turn begin; backturn turn step edit {path}; {script}; backturn turn end"
    ));
}

fn rows(sandbox: &Sandbox) -> String {
    sandbox.sh("sqlite3 data/app.db 'pragma integrity_check; select x from t'").replace('\n', " ")
}

#[test]
fn destroyed_data_comes_back_and_redo_repeats_the_damage() {
    for script in [
        "rm -r data a.dat",
        "echo junk > data/notes",
        ": > a.dat",
        "chmod 600 data/notes; rm data/raw/one",
        "mv data/notes notes",
        "rm -r data; ln -s code link",
    ] {
        for line in ["undo -y", "revert 1 -y", "restore 0 -y", "rewind 1 --code -y"] {
            let sandbox = project();
            let before = sandbox.state();
            opaque_turn(&sandbox, script);
            let after = sandbox.state();
            sandbox.run(line).expect(0).says("Done");
            assert_eq!(sandbox.state(), before, "{script}, {line}");
            sandbox.ok("redo -y");
            assert_eq!(sandbox.state(), after, "{script}, {line}");
        }
    }
}

#[test]
fn git_clean_loses_only_dependencies() {
    let sandbox = project();
    sandbox.turn("git clean -fdXq");
    let turn = &sandbox.json("log")["turns"][0];
    assert_eq!(columns(&turn["files"], "path"), "a.dat, data/notes, data/raw/one");
    assert_eq!(columns(&turn["lost"], "path"), "");
    sandbox.run("undo -y").expect(0).says("stay removed: node_modules");
    assert_eq!(sandbox.read("data/raw/one").trim(), SECRET);
    assert_eq!(sandbox.json("log")["turns"][0]["taken_back"], true);
    sandbox.fsck();
}

#[test]
fn data_that_has_changed_since_stays_and_is_named() {
    let changes = ["echo agent > data/notes", "rm data/notes", "mv data/notes data/moved"];
    for (script, options) in changes.into_iter().zip(["", "--on-conflict revert", ""]) {
        let sandbox = project();
        opaque_turn(&sandbox, &format!("echo 1 > code; echo 1 > a.dat; {script}"));
        sandbox.sh("echo mine > data/notes");
        let plan = sandbox.json(&format!("undo -y {options}"));
        assert_eq!(columns(&plan["skipped"], "path reason"), "data/notes changed-since");
        assert_eq!(columns(&plan["conflicts"], "path"), "");
        assert_eq!(sandbox.sh("cat code a.dat data/notes"), format!("0\n{SECRET}\nmine\n"));
        assert_eq!(sandbox.json("log")["turns"][0]["partly_taken_back"], true);

        let hint = plan["skipped"][0]["message"].as_str().unwrap().split('`').nth(1).unwrap();
        sandbox.sh(&hint.replace("PATH", "data/notes -y"));
        assert_eq!(sandbox.read("data/notes").trim(), SECRET);
    }
}

#[test]
fn data_in_the_way_of_a_file_is_no_conflict_and_stays() {
    for line in ["undo -y", "restore 0 -y"] {
        let sandbox = project();
        opaque_turn(&sandbox, "echo new > new; rm code; mkdir code; echo rows > code/b.dat");
        assert_eq!(columns(&sandbox.json(line)["skipped"], "path reason"), "code in-the-way");
        assert!(sandbox.has("code/b.dat") && !sandbox.has("new"), "{line}");
    }
}

#[test]
fn new_data_is_only_deleted_if_an_edit_tool_created_it() {
    for line in ["undo 2 -y", "restore 0 -y"] {
        let sandbox = project();
        edit_turn(&sandbox, "data/made/x", "mkdir data/made; echo x > data/made/x");
        opaque_turn(
            &sandbox,
            "echo 1 > code; mkdir data/up data/empty; echo x | tee data/up/load b.dat
             sqlite3 data/app.db 'create table t(x)'",
        );
        sandbox.run(line).expect(0).says("ignored data");
        assert_eq!(sandbox.read("code"), "0\n");
        assert!(!sandbox.has("data/made"), "{line}");
        for path in ["data/up/load", "data/empty", "b.dat", "data/app.db"] {
            assert!(sandbox.has(path), "{line}: {path}");
        }
    }
}

#[test]
fn new_data_does_not_keep_undo_from_going_further_back() {
    let sandbox = project();
    opaque_turn(&sandbox, "echo 1 > code");
    opaque_turn(&sandbox, "echo 2 > code; echo x > data/new");
    sandbox.sh("echo 1 > code; backturn undo -y; backturn undo -y");
    assert_eq!(sandbox.read("code"), "0\n");
}

#[test]
fn watch_sees_no_burst_in_a_servers_writes() {
    let sandbox = project();
    sandbox.ok("save");
    let env = backturn_core::Environment::isolated(sandbox.beside("data"));
    let workspace = backturn_core::Workspace::open(&env, &sandbox.project).unwrap();
    let state_after = |script: &str| {
        sandbox.sh(script);
        workspace.unrecorded_state().unwrap()
    };
    assert_eq!(state_after("echo 1 | tee data/notes data/new"), None);
    let burst = state_after("echo 1 > code");
    assert!(burst.is_some());
    assert_eq!(state_after("echo 2 > data/notes"), burst);
    assert!(state_after("echo 0 > code; rm a.dat").is_some());
}

#[test]
fn an_edit_tools_change_to_data_is_listed_and_never_conflicts() {
    let sandbox = project();
    sandbox.sh("backturn turn begin; backturn turn step edit data/notes code");
    sandbox.sh("echo agent | tee data/notes code; backturn turn end; echo mine > data/notes");
    assert_eq!(columns(&sandbox.json("diff 1")["files"], "path"), "code, data/notes");
    sandbox.run("undo -y").expect(0).says("data/notes: ignored data that has changed since");
    assert_eq!(sandbox.sh("cat code data/notes"), "0\nmine\n");
}

#[test]
fn a_servers_writes_fill_nothing_and_make_no_turn_count() {
    let write = "for n in $(seq 30); do date +%N > data/up-$n-$$-$(date +%N); done";
    let sandbox = project();
    sandbox.sh("echo 0 | tee data/state data/events");
    opaque_turn(&sandbox, &format!("echo 1 > code; {write}"));
    sandbox.sh(&format!("{write}; echo 1 > data/state; rm data/raw/one"));
    opaque_turn(&sandbox, &format!("{write}; echo 2 > data/state; echo 2 >> data/events"));
    sandbox.sh("backturn turn begin; backturn turn step shell; backturn turn end --background");
    sandbox.sh(&format!("{write}; echo 3 > data/state; rm data/notes; backturn save"));

    for line in ["log --stat", "diff 1", "diff 2 --stat", "undo -n"] {
        let said = sandbox.ok(line);
        assert!(!said.contains("up-") && !said.contains("your edits"), "{line}: {said}");
    }
    assert!(sandbox.ok("diff 2 -- data/state").contains("-1\n+2\n"));
    let plan = sandbox.json("undo -y");
    assert_eq!(columns(&plan["files"], "path"), "code");
    assert_eq!(columns(&plan["kept"], "path") + &columns(&plan["unclear"], "path"), "");
    assert!(plan["warnings"].to_string().contains("only ignored data changed in turn 2"));
    assert_eq!(sandbox.sh("cat data/state data/events"), "3\n0\n2\n");
    sandbox.ok("revert 2 -y");
    assert_eq!(sandbox.sh("cat data/state data/events"), "3\n0\n");
}

#[test]
fn a_command_that_names_a_data_file_makes_its_turn_count() {
    let sandbox = project();
    sandbox.turn("echo 1 > code");
    sandbox.turn("echo more >> data/notes");
    assert_eq!(columns(&sandbox.json("diff 2")["files"], "path"), "data/notes");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.sh("cat code data/notes"), format!("1\n{SECRET}\n"));
}

#[test]
fn a_database_in_an_ignored_folder_goes_back_whole_or_stays() {
    let sandbox = project();
    let sql = |statement: &str| format!("sqlite3 data/app.db '{statement}'");
    sandbox.sh(&sql("pragma journal_mode=wal; create table t(x); insert into t values(1)"));
    opaque_turn(&sandbox, "echo 1 > code");
    opaque_turn(&sandbox, &sql("delete from t"));
    opaque_turn(&sandbox, &sql("select * from t"));
    sandbox.run("undo -y").expect(0).says("turn 2");
    assert_eq!(rows(&sandbox) + &sandbox.read("code"), "ok 1 1\n");

    opaque_turn(&sandbox, &format!("echo 2 > code; {}", sql("insert into t values(2)")));
    sandbox.sh(&sql("insert into t values(3)"));
    assert_eq!(columns(&sandbox.json("undo -y")["skipped"], "path"), "data/app.db");
    assert_eq!(rows(&sandbox) + &sandbox.read("code"), "ok 1 2 3 1\n");

    // Someone else writes between two steps, and the second step deletes the database.
    sandbox.sh(&format!(
        "backturn turn begin; backturn turn step shell; {}; backturn turn step edit code; {}
         backturn turn step shell; rm -r data; backturn turn end; backturn undo -y",
        sql("insert into t values(4)"),
        sql("insert into t values(5)"),
    ));
    assert_eq!(rows(&sandbox), "ok 1 2 3 4 5 ");
}

#[test]
fn data_that_a_program_holds_open_makes_no_turn_count() {
    let sandbox = project();
    opaque_turn(&sandbox, "echo 1 > code");
    let _open = std::fs::File::options().write(true).open(sandbox.project.join("a.dat")).unwrap();
    opaque_turn(&sandbox, "echo state > a.dat");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.sh("cat code a.dat"), "0\nstate\n");
}

#[test]
fn data_that_a_program_keeps_writing_does_not_block_a_restore() {
    let sandbox = project();
    sandbox.turn("echo 1 > code");
    let mut writer = sandbox.command("sh");
    writer.args(["-c", "while echo x >> data/notes; do sleep 0.01; done"]);
    let mut writer = writer.stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| sandbox.read("data/notes").contains('x'));
    let restored = sandbox.run("restore 0 -y");
    writer.kill().unwrap();
    writer.wait().unwrap();
    restored.expect(0).says("data/notes");
    assert_eq!(sandbox.read("code"), "0\n");
}

#[test]
fn files_that_capture_include_matches_stay_ordinary() {
    let sandbox = Sandbox::in_git("echo '.env*' > .gitignore; echo 0 > .env");
    opaque_turn(&sandbox, "echo 1 | tee .env .env.new");
    assert_eq!(columns(&sandbox.json("diff 1")["files"], "path"), ".env, .env.new");
    sandbox.sh("echo mine > .env");
    sandbox.run("undo -y").expect(3).says("conflict");
    sandbox.ok("undo -y --on-conflict keep");
    assert!(!sandbox.has(".env.new"));
}

#[test]
fn a_change_of_the_ignore_rules_adds_and_deletes_nothing() {
    for script in ["echo code >> .gitignore", "echo node_modules > .gitignore"] {
        let sandbox = project();
        let before = sandbox.state();
        sandbox.turn(script);
        assert_eq!(columns(&sandbox.json("diff 1")["files"], "path"), ".gitignore");
        sandbox.ok("undo -y");
        assert_eq!(sandbox.state(), before);
    }
    let sandbox = project();
    sandbox.turn("echo rows > results");
    sandbox.sh("echo results >> .gitignore; backturn undo -y");
    assert!(sandbox.has("results"));
}

#[test]
fn a_checkpoint_that_left_the_data_out_neither_deletes_nor_adds_it() {
    let sandbox = project();
    sandbox.sh("backturn config set capture.data false; backturn save");
    sandbox.turn("backturn config unset capture.data; echo 1 > code");
    let diff = sandbox.json("diff 1");
    assert_eq!(columns(&diff["files"], "path") + &columns(&diff["lost"], "path"), "code");
    for line in ["undo -y", "restore 0 -y"] {
        sandbox.ok(line);
        assert!(sandbox.has("data/raw/one") && sandbox.has("a.dat"), "{line}");
    }
}

#[test]
fn data_never_reaches_an_export_or_the_projects_git() {
    let sandbox = project();
    sandbox.sh(&format!(
        "backturn config set git.refs true; git init -q data/clone; echo {SECRET} > data/clone/f
         git -C data/clone add f; echo 0 > leaving"
    ));
    opaque_turn(&sandbox, "echo 1 > code; rm data/notes data/clone/f; mv leaving data/");
    edit_turn(&sandbox, "a.dat", "echo public > a.dat");
    sandbox.sh("echo '!a.dat' >> .gitignore");
    opaque_turn(&sandbox, "echo more >> a.dat");
    let exported = sandbox.ok("export");
    assert!(!exported.contains(SECRET) && !exported.contains("data/"), "{exported}");
    assert!(exported.contains("--- a/leaving\n+++ /dev/null"), "{exported}");
    let objects = sandbox.sh("git cat-file --batch-all-objects --batch");
    assert!(objects.contains("end of turn 3") && !objects.contains(SECRET));
}

#[test]
fn mcp_gives_out_no_content_of_data() {
    let sandbox = project();
    opaque_turn(&sandbox, "echo 1 >> a.dat; mv data/notes notes; rm -r data");
    opaque_turn(&sandbox, "echo 2 >> notes; mv notes again; echo node_modules > .gitignore");
    let mut mcp = Mcp::start(&sandbox);
    let mut calls = Vec::new();
    for path in ["a.dat", "data/notes", "./data/../data/raw/one", "notes", "again", "."] {
        calls.push(("blame", json!({"path": path})));
        calls.push(("diff", json!({"point": "0", "to": "now", "path": path})));
        calls.push(("diff", json!({"point": "now", "to": "0", "path": path})));
        for point in ["0", "1", "2", "now"] {
            calls.push(("read_file", json!({"point": point, "path": path})));
            calls.push(("diff", json!({"point": point, "path": path})));
        }
    }
    for (tool, arguments) in calls {
        let answer = mcp.text_of_call(tool, arguments.clone());
        assert!(!answer.contains(SECRET), "{tool} {arguments}: {answer}");
    }
    assert_eq!(mcp.text_of_call("read_file", json!({"point": "now", "path": "code"})), "0\n");
}

#[test]
fn a_fork_has_the_data_of_its_checkpoint_and_gives_none_back() {
    let sandbox = project();
    sandbox.turn("echo changed > data/notes; echo later > b.dat");
    sandbox.ok("fork 0 ../try");
    assert_eq!(sandbox.sh("cat ../try/data/notes ../try/b.dat"), format!("{SECRET}\nlater\n"));
    sandbox.sh("cd ../try; echo fork | tee code data/notes data/new; rm a.dat");
    sandbox.run("adopt ../try -y").expect(0).says("not adopted: a.dat, data/new, data/notes");
    assert_eq!(sandbox.sh("cat code data/notes"), "fork\nchanged\n");
    assert!(sandbox.has("a.dat") && !sandbox.has("data/new"));
    sandbox.ok("fork 0 ../bare --no-ignored");
    assert!(!sandbox.has("../bare/data") && !sandbox.has("../bare/a.dat"));
}

#[test]
fn a_bisect_finds_damage_to_data_and_has_data_that_came_later() {
    let sandbox = project();
    for script in ["echo 1 > code", "rm data/notes", "echo 3 > code"] {
        sandbox.turn(script);
    }
    sandbox.sh("echo fixture > b.dat");
    assert_eq!(sandbox.json("bisect -- test -f b.dat -a -f data/notes")["turn"], 2);

    let test = "sh -c 'test -f data/notes && exit 255; echo run >> b.dat; ! grep -q 3 code'";
    assert_eq!(sandbox.json(&format!("bisect --in-place -- {test}"))["turn"], 3);
    assert!(sandbox.read("b.dat").starts_with("fixture\nrun\nrun\n"));
}

#[test]
fn forget_removes_data_from_every_object() {
    let sandbox = Sandbox::in_git(&format!(
        "echo data > .gitignore; mkdir data; echo {SECRET} > data/key; echo 0 > data/rest"
    ));
    sandbox.turn("echo 1 > data/rest");
    sandbox.sh("backturn forget data/key -y; backturn save");
    let objects = sandbox.sh("git --git-dir ../data/stores/* cat-file --batch-all-objects --batch");
    assert!(!objects.contains(SECRET));
    sandbox.ok("undo -y");
    assert_eq!(sandbox.sh("cat data/key data/rest"), format!("{SECRET}\n0\n"));
    sandbox.fsck();
}
