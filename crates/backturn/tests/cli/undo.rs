//! Taking back only the agent's work, row by row of the table in docs/guide.md.

use crate::sandbox::{Sandbox, columns};

/// An undo after `agent` and then `user` must leave what `expected` makes of the same start.
#[track_caller]
fn undoes(start: &str, agent: &str, user: &str, options: &str, expected: &str) {
    let sandbox = Sandbox::new(start);
    sandbox.turn(agent);
    sandbox.sh(user);
    let before = sandbox.state();
    if !options.is_empty() {
        sandbox.run("undo -y").expect(3).says("Conflicts:").says("--on-conflict");
        assert_eq!(sandbox.state(), before);
    }
    sandbox.ok(&format!("undo -y {options}"));
    assert_eq!(sandbox.state(), Sandbox::new(&format!("{start}\n{expected}")).state());
    sandbox.ok("redo -y");
    assert_eq!(sandbox.state(), before);
}

#[track_caller]
fn keeps(start: &str, agent: &str, user: &str) {
    undoes(start, agent, user, "", user);
}

/// A portable `sed -i`.
fn edit(script: &str, file: &str) -> String {
    format!("sed '{script}' {file} > ../edited; cat ../edited > {file}")
}

#[test]
fn other_files_stay() {
    keeps("echo 0 | tee a b", "echo agent > a", "echo mine | tee b c");
}

#[test]
fn other_lines_stay_to_the_byte() {
    keeps("seq 60 > a", &edit("1s/.*/agent/", "a"), &edit("50s/.*/mine/", "a"));
    keeps("seq 60 > a", &edit("1s/.*/agent/", "a"), &edit("2s/.*/mine/", "a"));
    keeps(
        r"printf 'one\r\n\351\r\nthree\nfour' > a",
        &edit("1s/one/agent/", "a"),
        "printf ' and mine' >> a",
    );
}

#[test]
fn utf16_is_merged_by_line() {
    let write = |text: &str| format!(r"printf '{text}' | iconv -f UTF-8 -t UTF-16 > a");
    undoes(
        &write(r"1\n2\n3\n"),
        &write(r"agent\n2\n3\n"),
        &write(r"agent\n2\nmine\n"),
        "",
        &write(r"1\n2\nmine\n"),
    );
}

#[test]
fn the_same_line_is_a_conflict_until_decided() {
    let (start, agent, user) = (
        "seq 9 > a",
        edit("1s/.*/agent/; 9s/.*/agent/", "a"),
        edit("1s/.*/mine/; 5s/.*/mine/", "a"),
    );
    undoes(start, &agent, &user, "--on-conflict keep", &user);
    undoes(start, &agent, &user, "--on-conflict revert", &edit("5s/.*/mine/", "a"));
    let sandbox = Sandbox::new(start);
    sandbox.turn(&agent);
    sandbox.sh(&user);
    sandbox.run("undo --dry-run").expect(3).says("a, line 1: both changed the same lines");
    assert_eq!(
        columns(&sandbox.run("--json undo -y").expect(3).json()["conflicts"], "path lines"),
        r#"a [{"start":1,"count":1}]"#
    );
    sandbox.ok("undo -y --on-conflict markers");
    assert_eq!(
        sandbox.read("a"),
        "<<<<<<< now\nmine\n=======\n1\n>>>>>>> undone\n2\n3\n4\nmine\n6\n7\n8\n9\n"
    );
}

#[test]
fn whole_file_conflicts_are_decided_both_ways() {
    let cases = [
        (r"printf '0\0' > a", r"printf '1\0' > a", r"printf '2\0' > a"),
        ("ln -s 0 a", "ln -sfn 1 a", "ln -sfn 2 a"),
        ("true", "echo agent > a", "echo mine > a"),
        ("echo 0 > a", "echo agent > a", "rm a"),
        ("echo 0 > a", "rm a", "echo mine > a"),
    ];
    for (start, agent, user) in cases {
        undoes(start, agent, user, "--on-conflict keep", user);
        undoes(start, agent, user, "--on-conflict revert", "");
    }
}

#[test]
fn renames_are_followed_either_way() {
    keeps(
        "seq 60 > a",
        &edit("1s/.*/agent/", "a"),
        &format!("mkdir d; mv a d/b; {}", edit("50s/.*/mine/", "d/b")),
    );
    undoes("seq 60 > a", "mv a b", "echo mine >> b", "", "echo mine >> a");
}

#[test]
fn modes_and_folders_go_back_around_the_users_changes() {
    keeps("echo 0 > a", "chmod +x a", "echo mine > a");
    keeps("echo 0 > a", "echo agent > a", "chmod 600 a");
    keeps("true", "mkdir d; echo agent > d/a", "mkdir -p d; echo mine > d/b");
    keeps("mkdir d; echo 0 > d/a", "rm -r d", "mkdir -p d; echo mine > d/b");
}

#[test]
fn each_session_undoes_only_its_own() {
    let sandbox = Sandbox::new("echo 0 | tee a b");
    sandbox.turn_in("--session one", "echo 1 > a");
    sandbox.turn_in("--session two", "echo 2 > b");
    sandbox.turn_in("--session talker", "true");
    sandbox.run("undo -y").expect(0).says("Nothing to undo");
    let kept = sandbox.json("--session one undo -y")["kept"].take();
    assert_eq!((&kept[0]["path"], &kept[0]["authors"][0]["session"]), (&"b".into(), &"two".into()));
    assert_eq!(sandbox.sh("cat a b"), "0\n2\n");
}

#[test]
fn undo_and_redo_walk_several_levels_and_keep_edits() {
    let sandbox = Sandbox::new("seq 9 > a");
    for script in [
        edit("1s/.*/one/", "a"),
        "true".to_owned(),
        edit("1s/.*/three/", "a"),
        edit("1s/.*/four/", "a"),
    ] {
        sandbox.turn(&script);
    }
    let mut seen = Vec::new();
    for (number, line) in
        ["undo", "undo", "undo", "undo", "redo", "redo", "undo 5", "redo", "redo", "redo"]
            .into_iter()
            .enumerate()
    {
        sandbox.sh(&format!("echo mine {number} >> a"));
        sandbox.ok(&format!("{line} -y"));
        seen.push(sandbox.read("a").lines().next().unwrap().to_owned());
    }
    assert_eq!(seen.join(" "), "three one 1 1 one three 1 three four four");
    assert_eq!(sandbox.read("a").matches("mine").count(), 10);
}

#[test]
fn revert_takes_one_turn_step_or_path_and_keeps_later_work() {
    let sandbox = Sandbox::new("echo 0 | tee a b c d");
    sandbox.sh("backturn turn begin; backturn turn step Bash; echo 1 | tee a b; backturn turn step Bash; echo 1 > c; backturn turn end");
    sandbox.turn("echo 2 > d");
    for (line, expected) in [("1.2", "1102"), ("1 a", "0102"), ("1", "0002")] {
        sandbox.ok(&format!("revert {line} -y"));
        assert_eq!(sandbox.sh("cat a b c d").replace('\n', ""), expected);
    }
    assert_eq!(columns(&sandbox.json("log")["turns"], "taken_back"), "true, false");
}

#[test]
fn unclear_changes_stay_and_are_listed_unless_asked_for() {
    let sandbox = Sandbox::new(
        "echo 0 | tee a b; backturn turn begin; echo 1 > a; backturn turn end --background; echo 1 > b",
    );
    assert_eq!(columns(&sandbox.json("undo -y")["unclear"], "path"), "b");
    assert_eq!(sandbox.sh("cat a b"), "0\n1\n");
    sandbox.ok("revert 1 --unclear -y");
    assert_eq!(sandbox.sh("cat a b"), "0\n0\n");
}

#[test]
fn what_no_checkpoint_holds_is_named() {
    let sandbox = Sandbox::in_git(
        "echo '*.log' > .gitignore; echo 0 > a; echo only > x.log; backturn config set capture.max_file_size 1KiB",
    );
    sandbox.turn("touch older");
    sandbox.turn("seq 2000 >> a");
    sandbox.turn("mv x.log x.txt");
    sandbox.run("undo -y").expect(0).says("the agent removed x.log");
    sandbox.turn("seq 2000 > large; touch small");
    let undone = sandbox.json("undo -y");
    assert_eq!(columns(&undone["left"], "path reason"), "large too-large");
    assert!(sandbox.has("older"));
}

#[test]
fn a_turn_undone_while_it_was_stashed_can_be_undone_again() {
    let sandbox = Sandbox::in_git("echo 0 > a; echo 0 > b");
    sandbox.turn("echo 1 > a");
    sandbox.turn("echo 2 > b");
    sandbox.sh("git stash -q");
    sandbox.run("undo -y").expect(0).says("not in the workspace any more");
    sandbox.sh("git stash pop -q; backturn undo -y");
    assert_eq!(sandbox.sh("cat a b"), "1\n0\n");
    sandbox.run("revert 2 -y").expect(0).says("Nothing to revert");
    sandbox.ok("redo -y");
    assert_eq!(sandbox.sh("cat a b"), "1\n2\n");
    sandbox.sh("backturn undo -y; backturn undo -y");
    assert_eq!(sandbox.sh("cat a b"), "0\n0\n");
}

#[test]
fn after_a_rewind_that_left_the_files_the_newest_turn_still_goes_first() {
    let sandbox = Sandbox::new("for n in 1 2 3; do backturn run -m $n -- touch $n; done");
    sandbox.ok("rewind 2 --conversation -y");
    sandbox.turn("touch 4");
    for left in ["1 2 3 ", "1 2 ", "1 ", ""] {
        sandbox.ok("undo -y");
        assert_eq!(sandbox.sh("ls").replace('\n', " "), left);
    }
}

#[test]
fn a_file_that_cannot_come_back_is_named_even_when_the_choice_was_to_revert() {
    let sandbox = Sandbox::new("echo file > d");
    sandbox.turn("rm d; mkdir d; touch d/x");
    sandbox.sh("echo mine > d/mine");
    sandbox.run("undo -y --on-conflict revert").expect(0).says("d does not come back");
    assert_eq!(sandbox.sh("ls d"), "mine\n");
}

#[test]
fn a_turn_is_not_undone_twice_because_an_older_undo_has_remade_its_change() {
    let sandbox = Sandbox::new("");
    sandbox.turn("echo 1 > x");
    sandbox.turn("rm x");
    sandbox.sh("echo 1 > x; backturn undo -y; backturn undo -y");
    sandbox.run("undo -y").expect(0).says("Nothing to undo");
    assert!(!sandbox.has("x"));
}
