//! Whose change it was, row by row of the table in docs/guide.md.

use crate::sandbox::{Sandbox, columns};

/// Who changed what, after `script` with `one` and `two` as two sessions' `backturn turn`.
#[track_caller]
fn authors(script: &str) -> String {
    let sandbox = Sandbox::new("echo 0 | tee a b c");
    sandbox.sh(&format!("one() {{ backturn --session one turn \"$@\"; }}; two() {{ backturn --session two turn \"$@\"; }}\n{script}"));
    columns(&sandbox.json("--session one diff 0 now")["files"], "path by session step")
        .replace(" null", "")
}

#[test]
fn between_turns_it_is_the_users_unless_a_command_still_runs() {
    assert_eq!(authors("one begin; one end; echo 1 > a"), "a user");
    assert_eq!(
        authors("one begin; one end --background; echo 1 > a; one begin; one end; echo 1 > b"),
        "a unclear, b user"
    );
}

#[test]
fn between_steps_it_is_the_users_except_a_formatters_rewrite() {
    assert_eq!(
        authors(
            "one begin; one step Edit a; echo 1 > a; one step --done; echo 2 | tee a b; one end"
        ),
        "a agent one 1, b user"
    );
}

#[test]
fn an_edit_tool_answers_for_the_paths_that_it_names() {
    assert_eq!(
        authors("one begin; one step Edit a; echo 1 | tee a b; one end"),
        "a agent one 1, b user"
    );
}

#[test]
fn a_shell_answers_for_all_but_another_sessions_edit() {
    assert_eq!(
        authors(
            "one begin; two begin; two step Edit b; one step Bash; echo 1 | tee a b; one end; two end"
        ),
        "a agent one 1, b agent two 1"
    );
    assert_eq!(
        authors("one begin; two begin; two step Edit b; echo 1 | tee a b; one end; two end"),
        "a agent one, b agent two 1"
    );
}

#[test]
fn two_shells_at_once_are_unclear() {
    assert_eq!(
        authors(
            "one begin; one step Bash; echo 1 > a; two begin; two step Bash; echo 1 > b; one end; echo 1 > c; two end"
        ),
        "a agent one 1, b unclear, c agent two 1"
    );
}

#[test]
fn a_wait_for_approval_is_the_users_if_its_end_is_known() {
    assert_eq!(
        authors(
            "one begin; one step Bash --waiting; echo 1 > a; one step --approved; echo 1 > b; one end"
        ),
        "a user, b agent one 1"
    );
    assert_eq!(authors("one begin; one step Bash --waiting; echo 1 > a; one end"), "a unclear");
}

#[test]
fn a_subagents_late_write_belongs_to_its_turn() {
    let sandbox = Sandbox::new("echo 0 | tee a b c");
    sandbox.sh(
        "backturn turn begin; backturn turn step Edit a; echo 1 > a; backturn turn end; echo mine > c
         backturn turn step Edit b --call late; echo 1 > b; backturn turn step --done --call late",
    );
    assert_eq!(columns(&sandbox.json("log")["turns"][0]["files"], "path by"), "a agent, b agent");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.sh("cat a b c"), "0\n0\nmine\n");
}

#[test]
fn a_pull_between_turns_is_in_neither_and_undo_keeps_it() {
    let sandbox = Sandbox::in_git("echo 0 | tee a b c");
    sandbox.turn("echo 1 > a");
    sandbox.sh("git clone -q . ../theirs; (cd ../theirs; echo pulled > b; git commit -qam theirs); git pull -q ../theirs main");
    sandbox.turn("echo 2 > c");
    let log = sandbox.json("log");
    assert_eq!(columns(&log["entries"], "kind"), "baseline, turn, edits, turn");
    assert_eq!(
        (1..4).map(|entry| columns(&log["entries"][entry]["files"], "path by")).collect::<Vec<_>>(),
        ["a agent", "b user", "c agent"]
    );
    sandbox.run("log").says("git pull");
    sandbox.ok("undo 2 -y");
    assert_eq!(sandbox.sh("cat a b c"), "0\npulled\n0\n");
}
