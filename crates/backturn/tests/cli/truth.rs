//! The words are true: what is lost is named, and a turn is taken back only as far as it is.

use crate::sandbox::{Sandbox, columns, outcome};

const LOST: &str = "deleted, and cannot be brought back";

/// A project whose `data` folder no checkpoint holds.
fn with_uncaptured_data() -> Sandbox {
    Sandbox::in_git(
        "echo data/ > .backturnignore; printf 'data/\nnode_modules/\n*.log\n' > .gitignore; echo {} > package.json
         mkdir -p data/raw node_modules/x; echo 0 | tee a b data/notes data/raw/one data/raw/two node_modules/x/y run.log",
    )
}

fn extents(sandbox: &Sandbox) -> String {
    columns(&sandbox.json("log")["turns"], "taken_back partly_taken_back")
}

#[test]
fn what_a_turn_destroyed_beyond_checkpoints_is_named_exactly() {
    let cases = [
        ("rm -r data", "data deleted"),
        ("rm data/raw/one", "data/raw/one deleted"),
        ("rm -r data/raw; mkdir data/raw", "data/raw/one deleted, data/raw/two deleted"),
        ("echo other > data/notes", "data/notes modified"),
        ("rm -r data; ln -s a data", "data deleted"),
        ("rm -rf .git", ".git deleted"),
        ("rm -rf .git; git init -q", ".git modified"),
        ("mv data/notes data/raw/notes", ""),
        ("echo new > data/new", ""),
        ("rm -r node_modules run.log", ""),
    ];
    for (script, expected) in cases {
        let sandbox = with_uncaptured_data();
        sandbox.ok("config set capture.git false");
        sandbox.turn(script);
        assert_eq!(
            columns(&sandbox.json("log")["turns"][0]["lost"], "path change"),
            expected,
            "{script}"
        );
    }
}

#[test]
fn a_loss_is_said_first_by_every_command_and_dependencies_apart() {
    let sandbox = with_uncaptured_data();
    sandbox.turn("git clean -fdXq").says(&format!("in turn 1, {LOST}: data"));
    for line in ["log", "show 1", "diff 1", "diff 1 --stat", "undo -n", "restore 0 -n"] {
        // Going back is refused, since nothing that the turn deleted can be brought back.
        let status = if line.ends_with(" -n") { 3 } else { 0 };
        let said = sandbox.run(line).expect(status).out;
        let apart = said.find("which stay removed: node_modules, run.log");
        assert!(said.find(LOST).is_some_and(|lost| Some(lost) < apart), "{line}: {said}");
        assert!(!said.contains("no changes") && !said.contains("Left alone"), "{line}: {said}");
    }
}

#[test]
fn scratch_files_and_the_users_own_deletions_are_no_loss_of_the_turn() {
    let sandbox = with_uncaptured_data();
    sandbox.sh(
        "backturn turn begin; backturn turn step shell; echo x > data/scratch; backturn turn step shell; rm data/scratch
         backturn turn step edit a; rm data/notes; backturn turn end",
    );
    assert_eq!(columns(&sandbox.json("log")["turns"], "lost"), "[]");
}

#[test]
fn undo_stops_at_a_turn_of_which_nothing_can_come_back() {
    let sandbox = with_uncaptured_data();
    sandbox.turn("echo good > a");
    sandbox.turn("rm -r data");
    sandbox.turn("rm -r node_modules");
    sandbox.run("undo -y").expect(3).says(LOST).says("`backturn undo 2`");
    sandbox.run("revert 2 -y").expect(3).says(LOST);
    assert_eq!(sandbox.read("a"), "good\n");
    let said = sandbox.ok("undo 2 -y");
    assert!(said.contains("Only a part went back") && !said.contains("Done"), "{said}");
    assert_eq!(extents(&sandbox), "true false, false false, false false");
    sandbox.run("undo -y").expect(0).says("Nothing to undo");
}

#[test]
fn the_user_is_told_of_a_loss_inside_the_agent_when_the_turn_ends() {
    let sandbox = with_uncaptured_data();
    let hook = |event: &str, more: &str| {
        let payload = format!(
            r#"{{"session_id":"s","cwd":"{}","hook_event_name":"{event}","prompt":"tidy"{more}}}"#,
            sandbox.project.display()
        );
        outcome(&mut sandbox.backturn("hook claude"), payload.as_bytes()).expect(0).out
    };
    let call = r#","tool_name":"Bash","tool_input":{"command":"sh tidy"},"tool_use_id":"1""#;
    hook("UserPromptSubmit", "");
    hook("PreToolUse", call);
    sandbox.sh("rm data/notes");
    assert_eq!(hook("PostToolUse", call), "");
    assert!(hook("Stop", "").contains(&format!("{LOST}: data/notes")));
}

#[test]
fn a_turn_is_partly_taken_back_while_some_of_it_stands() {
    let sandbox = Sandbox::in_git("seq 9 | tee a b");
    sandbox.turn("echo agent | tee -a a b");
    for (line, expected) in [
        ("revert 1 a", "false true"),
        ("revert 1 b", "true false"),
        ("restore 1 a", "false true"),
        ("redo", "true false"),
        ("restore 1", "false false"),
        ("restore 0 b", "false true"),
        ("undo", "true false"),
    ] {
        sandbox.ok(&format!("{line} -y"));
        assert_eq!(extents(&sandbox), expected, "{line}");
    }
}

#[test]
fn a_kept_conflict_a_loss_or_a_commit_leaves_a_turn_partly_taken_back() {
    for (script, since) in
        [("git commit -qam agent", "true"), ("rm -r data", "true"), ("true", "echo mine > b")]
    {
        let sandbox = with_uncaptured_data();
        sandbox.turn(&format!("echo agent | tee a b; {script}"));
        sandbox.sh(&format!("{since}; backturn undo -y --on-conflict keep"));
        assert_eq!(extents(&sandbox), "false true", "{script}");
        sandbox.run("log").says("partly taken back");
    }
}

#[test]
fn a_turn_whose_changes_are_all_unclear_stands_until_they_are_asked_for() {
    let sandbox = Sandbox::new(
        "echo 0 > c; backturn --session a turn begin; backturn --session a turn step shell
         backturn --session b turn begin; backturn --session b turn step shell; echo agent > c
         backturn --session b turn end; backturn --session a turn end",
    );
    sandbox.run("undo -y").expect(0).says("--unclear").says("No file was changed");
    assert_eq!(extents(&sandbox), "false false");
    sandbox.ok("undo -y --unclear");
    assert_eq!((sandbox.read("c"), extents(&sandbox)), ("0\n".into(), "true false".into()));
}

#[test]
fn unclear_changes_that_an_undo_left_can_still_be_undone() {
    let sandbox = Sandbox::new(
        "echo 0 | tee a b; backturn turn begin; echo 1 > a; backturn turn end --background; echo 1 > b; backturn undo -y",
    );
    assert_eq!(extents(&sandbox), "false true");
    sandbox.ok("undo -y --unclear");
    assert_eq!((sandbox.read("b"), extents(&sandbox)), ("0\n".into(), "true false".into()));
}

#[test]
fn a_rewind_of_the_code_past_a_failed_capture_is_refused() {
    for (begin, end) in [("1", "99"), ("99", "1")] {
        let sandbox = Sandbox::new("echo 0 | tee a b; backturn run -- true");
        sandbox.sh(&format!(
            "backturn config set workspace.max_files {begin}; backturn turn begin || true; echo 2 > b
             backturn config set workspace.max_files {end}; backturn turn end || true
             backturn config unset workspace.max_files"
        ));
        for turn in [1, 2] {
            sandbox.run(&format!("rewind {turn} --both -y")).expect(3).says("no checkpoint");
        }
        assert_eq!(columns(&sandbox.json("sessions")["sessions"], "session"), "s1");
    }
}

#[test]
fn a_held_file_comes_back_whatever_has_taken_its_place() {
    let scripts = ["seq 2000 >> a", "echo a >> .backturnignore; echo agent > a"];
    for script in scripts {
        let sandbox = Sandbox::new("echo 0 > a; backturn config set capture.max_file_size 1KiB");
        sandbox.turn(script);
        let after = sandbox.state();
        sandbox.run("undo -y").expect(0).says("Done");
        assert_eq!(sandbox.read("a"), "0\n", "{script}");
        sandbox.ok("redo -y");
        assert_eq!(sandbox.state(), after);
    }
}

#[test]
fn a_held_file_that_cannot_come_back_yet_is_not_said_to_be_missing_from_checkpoints() {
    for (script, since, cause) in [
        ("rm a; mkfifo a", "true", "move it away"),
        ("seq 2000 >> a", "echo mine >> a", "may have changed since"),
    ] {
        let sandbox = Sandbox::new("echo 0 > a; backturn config set capture.max_file_size 1KiB");
        sandbox.turn(script);
        sandbox.sh(since);
        let said = sandbox.run("undo -y").expect(3).says(cause).out;
        assert!(!said.contains("does not hold") && !said.contains(LOST), "{said}");
        sandbox.sh("rm a; backturn undo -y");
        assert_eq!(sandbox.read("a"), "0\n");
    }
}

#[test]
fn an_undo_does_not_write_one_branch_onto_another_unasked() {
    let setup = "echo main > a; git add -A; git commit -qm main; git switch -qc spike
                 echo spike > a; git commit -qam spike; git switch -q main";
    for script in [
        "git switch -q spike",
        "git switch -q spike; echo more > b; git add b; git commit -qm b",
        "git checkout -q --detach spike",
    ] {
        let sandbox = Sandbox::in_git(setup);
        sandbox.turn(script);
        for line in ["undo -y", "revert 1 -y", "rewind 1 --both -y"] {
            sandbox.run(line).expect(3).says("git checkout main");
        }
        assert_eq!(sandbox.sh("git status --short"), "");
        sandbox.ok("undo -y --force");
        assert_eq!(sandbox.read("a"), "main\n");
    }
    for script in [
        "git switch -qc new; echo new > a",
        "git switch -qc new; echo new > a; git commit -qam new",
    ] {
        let sandbox = Sandbox::in_git(setup);
        sandbox.turn(script);
        sandbox.ok("undo -y");
        assert_eq!(sandbox.read("a"), "main\n");
    }
}

#[test]
fn a_restore_warns_before_it_deletes_what_may_be_an_uncaptured_file_renamed() {
    for (from, paths) in [("run.log", ""), ("data/notes", "kept"), ("run.log", "kept")] {
        let sandbox = with_uncaptured_data();
        sandbox.turn(&format!("mv {from} kept"));
        sandbox.run(&format!("restore 0 {paths} -n")).expect(0).says(from).says("a new name");
    }
}

#[test]
fn an_uncaptured_file_that_was_moved_into_the_checkpoints_is_not_lost_and_moves_back() {
    for script in ["mv my.dat my.txt", "mv data/notes notes", "mv data public"] {
        for line in ["undo -y", "restore 0 -y"] {
            let sandbox = Sandbox::in_git(
                "printf '/data\n*.dat\n' > .gitignore; backturn config set capture.data false
                 mkdir -p data/raw; seq 1 > my.dat; seq 2 > data/notes; seq 3 > data/raw/one",
            );
            let before = sandbox.state();
            // A scan that records nothing comes first, and leaves the next one no file to read.
            let mut said = sandbox.turn(&format!("{script}; sleep 0.02; backturn log")).err;
            sandbox.turn("true");
            let after = sandbox.state();
            for line in ["log", "diff 1", "diff 0 now", "recover", line] {
                said += &sandbox.ok(line);
            }
            assert!(!said.contains("cannot") && !said.contains("removed"), "{script}: {said}");
            assert_eq!(sandbox.state(), before, "{script}, {line}");
            sandbox.ok("redo -y");
            assert_eq!(sandbox.state(), after, "{script}, {line}");
        }
    }
}

#[test]
fn another_file_of_the_same_size_does_not_pass_for_a_lost_one() {
    for (script, lost) in [
        ("rm data/notes; echo 1 > notes", "data/notes"),
        ("mv data/notes notes; rm -r data", "data/raw/one, data/raw/two"),
    ] {
        let sandbox = with_uncaptured_data();
        sandbox.turn(script);
        assert_eq!(columns(&sandbox.json("diff 1")["lost"], "path"), lost);
    }
}

#[test]
fn redo_names_the_checkpoint_that_takes_it_back() {
    let sandbox = Sandbox::new("echo 0 > a; backturn run -- rm a; backturn undo -y");
    let said = sandbox.ok("redo -y");
    let command = said.split('`').nth(1).unwrap();
    assert_eq!(sandbox.sh(&format!("{command} -y > /dev/null; cat a")), "0\n");
}

#[test]
fn status_lists_unreadable_files() {
    let sandbox = Sandbox::unprivileged("echo x > secret; chmod 0 secret");
    for script in ["true", "backturn save"] {
        sandbox.sh(script);
        assert_eq!(
            columns(&sandbox.json("status --all")["left_out"], "path reason"),
            "secret unreadable"
        );
    }
}
