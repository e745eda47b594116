//! The way of a restore: preview, refusal, safety checkpoint, and which folder a history is for.

use crate::sandbox::{Sandbox, columns, outcome, wait_until};

#[test]
fn without_a_terminal_or_yes_the_plan_is_shown_and_nothing_changes() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.turn("echo b > a");
    sandbox.run("restore 0").expect(3).says("M a  +1 -1").says("--yes");
    sandbox.run("restore 0 --dry-run").expect(0).says("Restore to the baseline");
    let refused = sandbox.run("--json undo").expect(3).json();
    assert_eq!(
        (columns(&refused["files"], "path"), &refused["applied"]),
        ("a".to_owned(), &false.into())
    );
    assert_eq!(sandbox.read("a"), "b\n");
    assert_eq!(columns(&sandbox.json("log")["entries"], "kind"), "baseline, turn");
}

#[test]
fn a_mistaken_restore_is_logged_and_redo_returns_unsaved_edits() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.turn("echo b > a");
    sandbox.sh("echo mine > a; echo also > new");
    let before = sandbox.state();
    let safety = sandbox.json("restore 0 -y")["safety"].as_str().unwrap().to_owned();
    let log = sandbox.json("log");
    assert_eq!(columns(&log["entries"], "kind"), "baseline, turn, edits, operation");
    assert_eq!(columns(&log["entries"][3]["files"], "path by"), "a backturn, new backturn");
    assert_eq!(sandbox.ok(&format!("show {} a", &safety[..8])), "mine\n");
    sandbox.ok("redo -y");
    assert_eq!(sandbox.state(), before);
    sandbox.run("redo -y").expect(0).says("Nothing to redo");
}

#[test]
fn an_unwritable_folder_rolls_the_restore_back() {
    let sandbox = Sandbox::unprivileged("mkdir a b c; echo 1 | tee a/f b/f c/f; chmod 555 b");
    sandbox.turn("echo 2 | tee a/f b/f c/f");
    let before = sandbox.state();
    // A folder of another owner cannot be made writable.
    let mut restore = sandbox.backturn("restore 0 -y");
    outcome(restore.env("BACKTURN_FAULT", "chmod:1:denied"), b"")
        .expect(1)
        .says("b/f")
        .says("put back as it was");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn an_unreadable_file_in_the_way_refuses_the_restore() {
    let sandbox = Sandbox::unprivileged("echo 1 | tee a b");
    sandbox.turn("echo 2 | tee a b; chmod 0 b");
    sandbox.run("restore 0 -y").expect(3).says("b is in the way");
    assert_eq!(sandbox.read("a"), "2\n");
}

#[test]
fn history_follows_a_rename_and_a_copy_starts_its_own() {
    let mut sandbox = Sandbox::new("echo a > a");
    sandbox.turn("echo b > a");
    sandbox.sh("cp -a . ../copy; mkdir ../elsewhere; mv ../project ../elsewhere/renamed");
    sandbox.project = sandbox.beside("elsewhere/renamed");
    sandbox.ok("restore 0 -y");
    assert_eq!(sandbox.read("a"), "a\n");
    sandbox.run("-C ../../copy restore 0 -y").expect(1).says("nothing is recorded");
}

#[test]
fn a_stranger_at_the_old_path_is_not_restored_over_unwarned() {
    let sandbox = Sandbox::new(
        "echo a > a; backturn save; cd ..; rm -r project; mkdir project; echo other > project/other",
    );
    sandbox.run("restore 0 -y").expect(3).says("different project");
    assert!(sandbox.has("other") && !sandbox.has("a"));
    sandbox.ok("restore 0 -y --force");
    sandbox.ok("redo -y");
    assert_eq!(sandbox.read("other"), "other\n");
}

#[test]
fn a_project_that_was_deleted_whole_comes_back() {
    let sandbox = Sandbox::in_git("mkdir src; echo a > src/a");
    let before = sandbox.state();
    sandbox.sh("backturn save; cd ..; rm -rf project; mkdir project");
    sandbox.ok("restore 0 -y");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn a_restore_waits_for_a_running_tool_unless_forced() {
    let sandbox = Sandbox::new("echo a > a");
    let mut agent = sandbox.backturn("run -q -- sh -c 'echo b > a; touch ../running; until test -e ../go; do sleep 0.02; done'").spawn().unwrap();
    wait_until(|| sandbox.has("../running"));
    assert_eq!(columns(&sandbox.json("log")["turns"], "turn open"), "1 true");
    sandbox.run("restore 0 -y").expect(3).says("still running");
    sandbox.ok("restore 0 -y --force");
    sandbox.sh("touch ../go");
    assert!(agent.wait().unwrap().success());
    assert_eq!(sandbox.read("a"), "a\n");
}

#[test]
fn several_live_sessions_must_be_told_apart() {
    let sandbox = Sandbox::new(
        "echo a > a; backturn --session one turn begin; backturn --session two turn begin",
    );
    sandbox.run("undo -y").expect(3).says("--session").says("one").says("two");
}
