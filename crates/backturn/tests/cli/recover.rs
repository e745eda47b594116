//! `recover`: finding what was deleted, and bringing it back from wherever the user stands.

use std::fs;

use serde_json::json;

use crate::{
    hooks::Player,
    pty::Terminal,
    sandbox::{Outcome, Sandbox, columns, outcome, state_of},
};

const SETUP: &str = "echo a > a; mkdir -p src/deep src/empty; echo one > src/one
    echo two > src/deep/two; chmod 600 src/one; ln -s one src/link";

/// Runs `script` in the project's parent.
fn outside(sandbox: &Sandbox, script: &str) -> Outcome {
    let mut shell = sandbox.command("sh");
    let script = format!("umask 022\n{script}");
    outcome(shell.current_dir(sandbox.beside("")).args(["-ec", &script]), b"")
}

fn deleted(sandbox: &Sandbox, names: &str) -> String {
    columns(&sandbox.json("recover")["deleted"], names)
}

/// A project that the agent has deleted, and its state from before.
fn deleted_project() -> (Sandbox, crate::sandbox::State) {
    let sandbox = Sandbox::new(SETUP);
    let before = sandbox.state();
    sandbox.turn("cd ..; rm -rf project");
    (sandbox, before)
}

#[test]
fn the_list_is_newest_first_across_sessions_with_one_row_for_a_folder() {
    let sandbox = Sandbox::new(&format!("{SETUP}; seq 50 > moved; echo b > b; echo c > back"));
    sandbox.turn_in("--session first", "rm -r src back");
    sandbox.turn_in("--session second", "rm a; mv moved renamed; echo again > back");
    sandbox.sh("rm b");
    assert_eq!(
        deleted(&sandbox, "path folder file_count recoverable by session turn"),
        "b false 1 true user null null, a false 1 true agent second 1, \
         src true 3 true agent first 1"
    );
    sandbox.run("recover").expect(0).says("src/  3 files can come back  (agent, first/1)");
}

#[test]
fn what_no_checkpoint_holds_is_listed_as_lost_and_is_not_called_done() {
    let sandbox = Sandbox::new("mkdir d; echo x > d/small; seq 9000 > d/big; seq 9000 > huge");
    sandbox.ok("config set capture.max_file_size 1KiB");
    // The user's own deletion comes without warning, so nothing is saved for it.
    sandbox.sh("backturn save; rm -r d huge");
    assert_eq!(deleted(&sandbox, "path recoverable"), "d true, huge false");
    sandbox.run("recover huge -y").expect(3).says("cannot be brought back");
    sandbox.run("recover d -y").expect(0).says("Only a part went back").says("d/big");
    assert_eq!(sandbox.read("d/small"), "x\n");
    assert_eq!(deleted(&sandbox, "path recoverable"), "d/big false, huge false");
}

#[test]
fn a_file_comes_back_in_its_last_version_and_redo_takes_that_back() {
    let sandbox = Sandbox::new(SETUP);
    sandbox.turn("rm src/one");
    sandbox.turn("echo second > src/one");
    sandbox.turn("rm -r src");
    sandbox.turn("echo later > a");
    assert_eq!(sandbox.json("recover src/one -y")["applied"], true);
    assert_eq!(sandbox.sh("cat a src/one; ls src"), "later\nsecond\none\n");
    sandbox.run("recover src/one -y").expect(0).says("Nothing to recover");
    sandbox.ok("redo -y");
    assert!(!sandbox.has("src"));
    sandbox.fsck();
}

#[test]
fn a_folder_comes_back_exactly_and_without_what_was_deleted_from_it_earlier() {
    let sandbox = Sandbox::new(SETUP);
    let before = sandbox.state();
    sandbox.turn("echo old > src/old");
    sandbox.turn("rm src/old");
    sandbox.turn("rm -r src");
    sandbox.run("recover src -y").expect(0).says("were deleted earlier");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn a_folder_that_was_emptied_first_comes_back_with_its_files() {
    let sandbox = Sandbox::new(SETUP);
    let before = sandbox.state();
    sandbox.turn("rm -r src/*");
    sandbox.turn("rmdir src");
    sandbox.ok("recover src -y");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn in_a_folder_that_is_there_all_that_one_turn_deleted_comes_back() {
    let sandbox = Sandbox::new(&format!("{SETUP}; seq 50 > moved"));
    sandbox.turn("rm a");
    sandbox.sh("backturn turn begin
        for command in 'rm src/one' 'rm -r src/deep' 'mv moved renamed'; do
            backturn turn step shell; $command; backturn turn step --done
        done; backturn turn end");
    sandbox.ok("recover . -y");
    assert!(sandbox.has("src/one") && sandbox.has("src/deep/two"));
    assert!(!sandbox.has("a") && !sandbox.has("moved"));
    // A renamed file is not listed, and still comes back when it is asked for.
    sandbox.ok("recover moved -y");
    assert_eq!(sandbox.read("moved"), sandbox.read("renamed"));
}

#[test]
fn what_has_taken_the_place_of_a_deleted_path_stays() {
    let sandbox = Sandbox::new(SETUP);
    sandbox.turn("rm -r a src");
    sandbox.sh("echo mine > a; mkdir src ../elsewhere; echo mine > src/one; ln -s ../../elsewhere src/deep");
    let refused = sandbox.run("recover a -y").expect(3).says("something else is there now");
    sandbox.run("recover src -y").expect(0).says("Only a part went back");
    assert_eq!(sandbox.sh("cat a src/one src/link; ls ../elsewhere"), "mine\nmine\nmine\n");

    let hint = refused.err.split("`backturn ").nth(1).unwrap().split('`').next().unwrap();
    sandbox.ok(&format!("{} -y", hint.replace("PATH", "a")));
    assert_eq!(sandbox.read("a"), "a\n");
}

#[test]
fn a_databases_log_comes_back_only_with_its_database() {
    let sandbox = Sandbox::new("echo main > app.db; echo stale > app.db-wal");
    sandbox.turn("rm app.db-wal; echo later > app.db");
    assert_eq!(deleted(&sandbox, "path"), "");
    sandbox.run("recover . -y").expect(0).says("Nothing to recover");
    sandbox.turn("echo current > app.db-wal");
    sandbox.turn("rm app.db*");
    sandbox.ok("recover app.db -y");
    assert_eq!(sandbox.sh("cat app.db app.db-wal"), "later\ncurrent\n");
}

#[test]
fn the_whole_project_comes_back_from_wherever_the_user_stands() {
    for script in [
        "backturn recover project -y",
        "backturn recover project/ -y",
        "backturn -C project recover . -y",
        "backturn -C project/src recover .. -y",
        "top=$PWD; cd /; backturn recover $top/project -y",
        "ln -s project alias; backturn -C alias recover . -y",
        "mkdir project; backturn recover project -y",
        "mkdir project; cd project; backturn recover . -y",
        "mkdir project; cd project; rmdir ../project; export PWD; backturn recover . -y",
        "mkdir project; cd project; rmdir ../project; export PWD; backturn recover ../project -y",
    ] {
        let (sandbox, before) = deleted_project();
        outside(&sandbox, script).expect(0).says("Done.");
        assert_eq!(sandbox.state(), before, "{script}");
        // The history goes on in the new folder.
        assert_eq!(sandbox.json("log")["turns"][0]["turn"], 1);
        assert_eq!(fs::read_dir(sandbox.beside("data/stores")).unwrap().count(), 1);
    }
}

#[test]
fn a_project_that_the_user_deleted_comes_back_with_its_parents() {
    let sandbox =
        Sandbox::new(&format!("mkdir -p ../x/y/app; cd ../x/y/app; {SETUP}; backturn save"));
    let before = state_of(&sandbox.beside("x"), true);
    outside(&sandbox, "rm -r x; backturn recover")
        .expect(0)
        .says("x/y/app/  4 files can come back");
    outside(&sandbox, "backturn recover x/y/app -y").expect(0);
    assert_eq!(state_of(&sandbox.beside("x"), true), before);
}

#[test]
fn one_file_of_a_deleted_project_comes_back_alone_and_the_rest_later() {
    let (sandbox, before) = deleted_project();
    outside(&sandbox, "backturn recover project/src/deep/two -y").expect(0);
    assert_eq!(sandbox.sh("find . -type f"), "./src/deep/two\n");
    assert_eq!(sandbox.json("save")["file_count"], 1);
    sandbox.ok("recover . -y");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn nothing_is_made_by_a_dry_run_a_no_or_a_failure() {
    let (sandbox, _) = deleted_project();
    outside(&sandbox, "backturn recover project -n").expect(0).says("is made again");
    outside(&sandbox, "backturn recover project").expect(3).says("Add --yes");
    outside(&sandbox, "backturn recover project/never -y").expect(1).says("no checkpoint holds");
    outside(&sandbox, "BACKTURN_FAULT=stage:1:full backturn recover project -y").expect(1);
    let mut asking = sandbox.backturn("recover project");
    asking.current_dir(sandbox.beside(""));
    Terminal::start(asking).wait_for("[y/N]").send("n\n").expect(3);
    assert!(!sandbox.project.exists());
    outside(&sandbox, "backturn recover project -y").expect(0);
    assert_eq!(sandbox.read("a"), "a\n");
}

#[test]
fn a_folder_that_is_made_before_the_yes_is_not_written_to() {
    let (sandbox, _) = deleted_project();
    let mut asking = sandbox.backturn("recover project");
    asking.current_dir(sandbox.beside(""));
    let mut terminal = Terminal::start(asking);
    terminal.wait_for("[y/N]");
    outside(&sandbox, "mkdir project; echo mine > project/a").expect(0);
    terminal.send("y\n").wait_for("The new plan").expect(3);
    assert_eq!(sandbox.sh("ls; cat a"), "a\nmine\n");
}

#[test]
fn a_recovery_that_is_killed_can_be_run_again() {
    for fault in ["stage:2:kill", "move:2:kill", "journal-write:1:kill"] {
        let (sandbox, before) = deleted_project();
        let killed =
            outside(&sandbox, &format!("BACKTURN_FAULT={fault} exec backturn recover project -y"));
        assert!(killed.was_killed, "{killed:?}");
        outside(&sandbox, "backturn recover project -y").expect(0);
        assert_eq!(sandbox.state(), before, "{fault}");
    }
}

#[test]
fn the_redo_that_is_named_works_from_outside() {
    let (sandbox, _) = deleted_project();
    let redo = format!("backturn -C {} redo", sandbox.project.display());
    outside(&sandbox, "backturn recover project -y").expect(0).says(&redo);
    outside(&sandbox, &format!("{redo} -y")).expect(0);
    assert!(sandbox.state().is_empty());
}

#[test]
fn a_file_or_a_link_in_the_projects_place_is_left_alone() {
    let (sandbox, _) = deleted_project();
    outside(&sandbox, "echo x > project; backturn recover project -y").expect(3).says("in the way");
    outside(&sandbox, "rm project; mkdir other; ln -s other project; backturn recover project -y")
        .expect(3)
        .says("in the way");
    assert!(state_of(&sandbox.beside("other"), true).is_empty());
}

#[test]
fn a_renamed_project_is_not_made_a_second_time() {
    let sandbox = Sandbox::new("echo a > a; backturn save");
    outside(&sandbox, "mv project new; backturn recover project -y").expect(1).says("was moved to");
    assert!(!sandbox.project.exists());
}

#[test]
fn a_removed_worktree_comes_back_from_the_main_checkout() {
    for place in ["../tree", "trees/inner"] {
        let sandbox = Sandbox::in_git("echo a > a");
        sandbox.sh(&format!(
            "git worktree add -q {place}; backturn save; echo only here > {place}/b
            backturn -C {place} save; git worktree remove --force {place}"
        ));
        let listed = deleted(&sandbox, "workspace path recoverable by");
        let row = format!("{} . true unclear", place.trim_start_matches(".."));
        assert_eq!(listed.matches(&row).count(), 1, "{listed}");
        sandbox.ok(&format!("recover {place} -y"));
        assert_eq!(sandbox.read(&format!("{place}/b")), "only here\n");
    }
}

#[test]
fn a_nested_worktree_that_the_agent_removed_works_again_with_git() {
    for commands in [&["recover one --git"][..], &["recover one", "recover one --git"]] {
        let sandbox = Sandbox::in_git("echo a > a");
        // Its own history is older than what is saved just before it goes.
        sandbox.sh("git worktree add -q one; git worktree add -q two
            backturn -C one save; echo last > one/a");
        sandbox.turn("git worktree remove --force one; git worktree remove --force two");
        sandbox.run("recover").expect(0).says(".git/worktrees/one/  can come back with --git");
        for command in commands {
            let verdict = if command.contains("--git") { "Done." } else { "again with --git" };
            sandbox.run(&format!("{command} -y")).expect(0).says(verdict);
        }
        assert_eq!(sandbox.sh("cat one/a; git -C one status -sb"), "last\n## one\n M a\n");
        assert_eq!(sandbox.sh("ls .git/worktrees"), "one\n");
    }
}

#[test]
fn ignored_data_is_listed_and_comes_back_and_dependencies_do_neither() {
    let sandbox = Sandbox::in_git(
        "printf 'data\nnode_modules\n' > .gitignore; mkdir -p data/raw node_modules/x
        echo rows > data/raw/a.csv; echo code > node_modules/x/index.js",
    );
    sandbox.sh("backturn save; git clean -qfdX");
    assert_eq!(deleted(&sandbox, "path file_count recoverable"), "data 1 true");
    sandbox.run("recover node_modules -y").expect(1).says("no checkpoint holds");
    sandbox.run("recover data -y").expect(0).says("Done.");
    assert_eq!(sandbox.read("data/raw/a.csv"), "rows\n");
    sandbox.ok("redo -y");
    assert!(!sandbox.has("data/raw/a.csv"));
}

#[test]
fn a_workspace_inside_a_deleted_project_is_listed_once_the_project_is_back() {
    let sandbox = Sandbox::in_git("echo a > a");
    sandbox.sh("git worktree add -q inner; backturn -C inner save; backturn save");
    let listed = outside(&sandbox, "rm -r project; backturn --json recover").expect(0).json();
    assert_eq!(columns(&listed["deleted"], "workspace"), sandbox.project.to_str().unwrap());
    outside(&sandbox, "backturn recover project -y").expect(0);
    sandbox.run("recover").expect(0).says("inner/  1 file can come back");
}

#[test]
fn a_file_that_an_edit_tool_deleted_outside_the_workspace_comes_back_from_anywhere() {
    // The sibling's own history has only an older version.
    let sandbox = Sandbox::new(
        "mkdir ../other; echo old > ../other/b; backturn -C ../other save
        echo last > ../other/b; chmod 640 ../other/b",
    );
    let before = state_of(&sandbox.beside("other"), true);
    let agent = Player::claude(&sandbox);
    let call = json!({"tool_use_id": "1", "tool_name": "Write", "tool_input": {"file_path": "../other/b"}});
    agent.prompt("one", "tidy up");
    agent.fire("PreToolUse", call.clone());
    sandbox.sh("rm ../other/b");
    agent.fire("PostToolUse", call);
    agent.fire("Stop", json!({}));
    let path = sandbox.beside("other/b");
    assert_eq!(deleted(&sandbox, "path recoverable by"), format!("{} true agent", path.display()));

    for script in ["cd project; backturn recover ../other/b -y", "cd other; backturn recover b -y"]
    {
        outside(&sandbox, script).expect(0).says("Done.");
        assert_eq!(state_of(&sandbox.beside("other"), true), before);
        assert_eq!(deleted(&sandbox, "path"), "");
        sandbox.ok("redo -y");
        assert!(!path.exists());
    }
    sandbox.sh("echo mine > ../other/b");
    sandbox.run("recover ../other/b -y").expect(3);
    assert_eq!(sandbox.read("../other/b"), "mine\n");
}

#[test]
fn other_commands_in_the_place_of_a_deleted_project_point_to_recover() {
    let (sandbox, _) = deleted_project();
    let advice = format!("backturn recover {}`", sandbox.project.display());
    let in_deleted = "mkdir project; cd project; rmdir ../project; export PWD; backturn";
    for start in ["backturn", "backturn -C project", "backturn -C project/src", in_deleted] {
        outside(&sandbox, &format!("{start} undo -y")).expect(1).says(&advice);
        outside(&sandbox, &format!("{start} log")).says(&advice);
    }
    assert!(!sandbox.project.exists());
}

#[test]
fn a_shell_in_the_deleted_folder_is_told_to_enter_the_new_one() {
    let sandbox = Sandbox::new(SETUP);
    let script = "cd project; export PWD; backturn save; rm -r ../project
        backturn recover . -y; backturn log";
    outside(&sandbox, script).expect(1).says("still in the deleted folder").says("cd \"$PWD\"");
}

#[test]
fn hooks_record_the_step_that_removed_the_project_and_recover_names_it() {
    let sandbox = Sandbox::new(SETUP);
    let before = sandbox.state();
    let fire = |event: &str| {
        let payload = json!({
            "hook_event_name": event, "session_id": "s", "cwd": sandbox.project, "prompt": "clean up",
            "tool_use_id": "1", "tool_name": "Bash", "tool_input": {"command": "./clean.sh"},
        });
        let mut hook = sandbox.backturn(&format!("hook claude --pid {}", std::process::id()));
        outcome(hook.current_dir("/"), payload.to_string().as_bytes()).expect(0).out
    };
    let mut told = fire("UserPromptSubmit") + &fire("PreToolUse");
    fs::remove_dir_all(&sandbox.project).unwrap();
    told += &(fire("PostToolUse") + &fire("Stop"));
    assert!(told.contains("backturn recover") && !told.contains("not protected"), "{told}");
    assert!(!sandbox.project.exists());

    let listed = outside(&sandbox, "backturn --json recover").expect(0).json();
    assert_eq!(
        columns(&listed["deleted"], "path by turn step prompt command"),
        ". agent 1 1 clean up ./clean.sh"
    );
    outside(&sandbox, "backturn recover project -y").expect(0);
    assert_eq!(sandbox.state(), before);
    assert_eq!(sandbox.json("log")["turns"][0]["open"], false);
}

#[test]
fn bad_requests_name_the_next_step() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.run("recover").expect(0).says("No checkpoint shows a deletion");
    sandbox.run("recover a -y").expect(1).says("no workspace holds");
    sandbox.ok("save");
    sandbox.run("recover -y").expect(2).says("no path to recover");
    sandbox.run("recover never -y").expect(1).says("no checkpoint holds never");
    sandbox.sh("ln -s loop loop");
    sandbox.run("recover loop/x -y").expect(1).says("loop of symlinks");
}
