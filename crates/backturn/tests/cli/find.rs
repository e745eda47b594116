//! Bisect and blame.

use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::{Sandbox, columns, wait_until};

/// Sixteen turns that each count up in the file `n`.
fn counting() -> Sandbox {
    Sandbox::new(
        "echo 0 > n; for n in $(seq 16); do backturn run -m \"count to $n\" -- sh -c \"echo $n > n\"; done",
    )
}

#[test]
fn bisect_names_the_turn_in_few_runs_and_leaves_the_workspace_alone() {
    let sandbox = counting();
    let before = sandbox.state();
    let found =
        sandbox.json("bisect -- sh -c 'echo run >> $HOME/runs; touch built; test $(cat n) -lt 11'");
    assert_eq!(
        columns(&[found].into(), "turn by prompt revert"),
        r#"11 agent count to 11 ["backturn","revert","11"]"#
    );
    assert!(sandbox.read("../home/runs").lines().count() <= 4 + 3);
    assert_eq!(sandbox.state(), before);
}

#[test]
fn bisect_checks_both_ends_first() {
    let sandbox = counting();
    sandbox.run("bisect -- true").expect(3).says("passes now, so there is no failure");
    sandbox
        .run("bisect -- sh -c 'echo the reason; false'")
        .expect(3)
        .says("already fails at the baseline")
        .says("the reason");
    sandbox.run("bisect -- no-such-program").expect(1).says("no-such-program");
}

#[test]
fn bisect_skips_times_out_and_keeps_to_its_range() {
    let sandbox = counting();
    let found = sandbox.json("bisect --good 4 --bad 8 --timeout 2s -- sh -c 'case $(cat n) in 4|5) ;; 6) exit 125;; *) sleep 60;; esac'");
    assert_eq!(
        columns(&[found].into(), "turn skipped"),
        r#"7 ["the end of turn 6 \"count to 6\""]"#
    );
}

#[test]
fn bisect_narrows_to_the_step_and_knows_the_users_edit() {
    let sandbox = Sandbox::new(
        "touch log; backturn turn begin; for word in a b c; do backturn turn step Bash; echo $word >> log; done; backturn turn end
         echo mine >> log; backturn run -- sh -c 'echo d >> log'",
    );
    sandbox
        .run("bisect -- sh -c '! grep -q b log'")
        .expect(0)
        .says("+b")
        .says("backturn revert 1.2");
    assert_eq!(
        columns(&[sandbox.json("bisect -- sh -c '! grep -q mine log'")].into(), "by between_turns"),
        "user true"
    );
}

#[test]
fn bisect_has_the_ignored_dependencies_but_cannot_write_to_the_users() {
    let sandbox = Sandbox::in_git(
        "echo node_modules > .gitignore; mkdir -p node_modules sub; echo 1 > node_modules/limit; echo 0 > sub/n",
    );
    sandbox.turn("echo 1 > sub/n");
    sandbox.turn("echo 2 > sub/n");
    let found = sandbox.json("-C sub bisect -- sh -c 'touch ../node_modules/cache; test $(cat n) -le $(cat ../node_modules/limit)'");
    assert!(found["turn"] == 2 && !sandbox.has("node_modules/cache"));
}

#[test]
fn bisect_in_place_always_puts_the_workspace_back() {
    let sandbox = counting();
    sandbox.sh("echo unsaved > mine");
    let before = sandbox.state();
    assert_eq!(
        sandbox.json("bisect --in-place --good 13 -- sh -c 'test $(cat n) -lt 15'")["turn"],
        15
    );
    assert_eq!(sandbox.state(), before);
    for signal in [Signal::INT, Signal::KILL] {
        let test = "bisect --in-place -- sh -c 'test -e mine && exit 1; touch ../waiting; while test -e ../waiting; do sleep 0.05; done'";
        let mut bisect =
            sandbox.backturn(test).stderr(std::process::Stdio::null()).spawn().unwrap();
        wait_until(|| sandbox.has("../waiting"));
        assert_eq!(sandbox.read("n"), "0\n");
        kill_process(Pid::from_child(&bisect), signal).unwrap();
        assert!(!bisect.wait().unwrap().success());
        sandbox.sh(if signal == Signal::KILL {
            "rm ../waiting; backturn status"
        } else {
            "rm ../waiting"
        });
        assert_eq!(sandbox.state(), before);
    }
    sandbox.ok("undo -y");
    assert_eq!(sandbox.read("n"), "15\n");
}

#[test]
fn blame_follows_renames_and_covers_unsaved_edits() {
    let sandbox = Sandbox::new("seq 4 > a");
    sandbox.turn("echo one >> a");
    sandbox.sh("echo saved >> a");
    sandbox.turn("mv a b; echo two >> b");
    sandbox.turn("tail -n +2 b > c; mv c b");
    sandbox.ok("undo -y");
    sandbox.sh("echo unsaved >> b");
    let lines = columns(&sandbox.json("blame b")["lines"], "line by turn").replace(" null", "");
    assert_eq!(
        lines,
        "1 baseline, 2 baseline, 3 baseline, 4 baseline, 5 agent 1, 6 user, 7 agent 2, 8 user"
    );
}

#[test]
fn the_remedy_for_a_hand_edit_takes_back_just_that_edit() {
    let sandbox = Sandbox::new("mkdir sub; seq 9 > sub/f");
    let edit = |script: &str| format!("sed {script} sub/f > new; mv new sub/f");
    let follow_remedy = |field: &str| {
        let found = sandbox.json("-C sub bisect -- sh -c '! grep -q BAD f'");
        let words: Vec<String> = serde_json::from_value(found[field].clone()).unwrap();
        sandbox.sh(&format!("cd sub; {} --yes", words.join(" ")));
        assert_eq!(sandbox.read("sub/f").replace('\n', " "), "1 2 3 4 good 6 7 mine 9 ");
    };
    sandbox.turn("touch one");
    sandbox.sh(&edit("s/2/BAD/"));
    sandbox.turn(&edit("s/5/good/"));
    sandbox.sh(&edit("s/8/mine/"));
    follow_remedy("revert");

    sandbox.sh(&format!("backturn --session b save; {}", edit("s/2/BAD/")));
    follow_remedy("revert");

    sandbox.sh(&format!(
        "backturn --session c turn begin; backturn turn step edit b; echo b > b; {}; backturn turn end",
        edit("s/2/BAD/")
    ));
    follow_remedy("revert_edits");
    assert!(sandbox.has("b"));
    sandbox.run("revert --edits before:1").expect(1).says("no such edits");
}

#[test]
fn a_bisect_in_place_loses_no_edit_unsaid() {
    let sandbox = counting();
    let said = sandbox
        .run("bisect --in-place --good 15 -- sh -c 'echo during > w; test $(cat n) = 15'")
        .expect(0)
        .says("w was written during the bisect");
    let id = &said.err.split_once("checkpoint ").unwrap().1[..10];
    assert!(!sandbox.has("w") && sandbox.ok(&format!("show {id} w")) == "during\n");

    sandbox.sh("echo old > kept");
    sandbox.run("bisect --in-place -- sh -c 'test -e kept && exit 1; kill -9 $PPID'").expect(-1);
    assert_eq!(sandbox.read("n"), "0\n");
    sandbox.sh("echo after > mine");
    sandbox.run("log").expect(0).says("was killed");
    assert_eq!(sandbox.sh("cat n kept mine"), "16\nold\nafter\n");

    sandbox.run("bisect --in-place -- sh -c 'test -e kept && exit 1; kill -9 $PPID'").expect(-1);
    sandbox.sh("echo mine > n");
    sandbox.run("log").expect(0).says("n was edited while");
    assert_eq!(sandbox.sh("cat n kept"), "mine\nold\n");
}

#[test]
fn a_bisect_in_place_puts_back_what_is_ignored_by_now() {
    for ending in ["exit 0", "kill -9 $PPID"] {
        let sandbox = Sandbox::in_git("");
        sandbox.sh("mkdir out; echo old | tee conf out/gone out/kept");
        sandbox.turn("echo 'conf\nout' > .gitignore");
        sandbox.sh("echo precious | tee conf out/kept; rm out/gone");
        sandbox.turn("touch bad");
        let before = sandbox.state();
        let ran =
            sandbox.run(&format!("bisect --in-place -- sh -c 'test -e bad && exit 1; {ending}'"));
        if ending == "exit 0" {
            ran.expect(0).says("touch bad");
        } else {
            assert!(ran.was_killed, "{ran:?}");
        }
        sandbox.ok("log");
        assert_eq!(sandbox.state(), before, "{ending}");
    }
}

#[test]
fn a_test_reaches_neither_the_store_through_git_nor_the_workspace_through_a_link() {
    let setup = "echo mine > f; ln -s $PWD/f link";
    for (sandbox, has_git) in [(Sandbox::in_git(setup), true), (Sandbox::new(setup), false)] {
        sandbox.turn("touch bad");
        let before = sandbox.state();
        sandbox.ok("bisect -- sh -c 'git config a.b c && git status && touch $HOME/git; echo x >> link; test ! -e bad'");
        sandbox.ok("fork now ../fork -- sh -c 'echo forked >> link'");
        assert_eq!(sandbox.has("../home/git"), has_git);
        assert!(!std::fs::read_to_string(sandbox.store().join("config")).unwrap().contains("[a]"));
        assert_eq!((sandbox.state(), &*sandbox.read("../fork/f")), (before, "mine\nforked\n"));
    }
}
