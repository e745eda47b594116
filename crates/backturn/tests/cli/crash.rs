//! Failures and crashes at every point that writes.

use std::fs;

use crate::sandbox::{Sandbox, columns, outcome};

const FILES: &str = "mkdir -p dir/deep; echo 1 | tee a gone swap dir/deep/f; chmod 700 dir";
const CHANGE: &str =
    "echo 2 | tee a new; rm -r gone swap dir; mkdir swap; echo 2 > swap/f; ln -s a dir";

/// Makes a restore fail at its `nth` write. Returns whether it succeeded, and whether it took effect.
fn restore_failing(fault: &str, nth: u32) -> (bool, bool) {
    let sandbox = Sandbox::new(FILES);
    let old = sandbox.state();
    sandbox.turn(CHANGE);
    sandbox.sh("echo unsaved > a");
    let new = sandbox.state();
    let ran = outcome(
        sandbox.backturn("restore 0 -y").env("BACKTURN_FAULT", format!("*:{nth}:{fault}")),
        b"",
    )
    .expect_success_or_fault(fault);
    sandbox.ok("log");
    // Trouble with tidying up after the point of no return is reported and passed over.
    if ran.err.contains("cannot delete") || ran.err.contains("cannot give") {
        sandbox.sh("rm -f .backturn-*; chmod 700 dir; chmod 755 dir/deep");
    }
    let now = sandbox.state();
    assert!(now == old || (now == new && ran.status != 0), "{fault} at {nth}: {ran:?} {now:#?}");
    sandbox.ok("redo -y");
    assert_eq!(sandbox.state(), new, "{fault} at {nth}");
    sandbox.ok("check");
    sandbox.fsck();
    (ran.status == 0, now == old)
}

#[test]
fn a_restore_is_whole_or_undone_wherever_it_fails() {
    let killed: Vec<_> = (1..)
        .map(|nth| restore_failing("kill", nth))
        .take_while(|(succeeded, _)| !succeeded)
        .collect();
    let [full, io] = ["full", "io"]
        .map(|fault| (1..=killed.len() as u32).map(|nth| restore_failing(fault, nth)).collect());
    for outcomes in [killed, full, io] {
        assert!(
            outcomes.contains(&(false, false)) && outcomes.contains(&(false, true)),
            "{outcomes:?}"
        );
    }
}

#[test]
fn an_edit_made_after_a_crash_is_not_overwritten() {
    for nth in 1..=4 {
        let sandbox = Sandbox::new("echo 1 | tee a b");
        sandbox.turn("echo 2 | tee a b");
        outcome(
            sandbox.backturn("restore 0 -y").env("BACKTURN_FAULT", format!("move:{nth}:kill")),
            b"",
        )
        .expect(-1);
        sandbox.sh("echo mine > a");
        sandbox.run("status").expect(0).says("rolled back");
        assert_eq!(sandbox.sh("ls -A; cat a b"), "a\nb\nmine\n2\n");
    }
}

#[test]
fn killed_captures_leave_no_lock_or_temporary_file() {
    let sandbox = Sandbox::new(FILES);
    let mut states = Vec::new();
    let mut kills = 0;
    for round in 0..40 {
        sandbox.sh(&format!("echo {round} > a"));
        let ran = outcome(
            sandbox.backturn("save").env("BACKTURN_FAULT", format!("*:{}:kill", round % 13 + 1)),
            b"",
        );
        kills += u32::from(ran.expect_success_or_fault("kill").was_killed);
        states
            .push((sandbox.json("save")["id"].as_str().unwrap().to_owned(), format!("{round}\n")));
    }
    assert!(kills > 10, "{kills}");
    assert_eq!(fs::read_dir(sandbox.store().join("backturn/tmp")).unwrap().count(), 0);
    states
        .into_iter()
        .for_each(|(id, content)| assert_eq!(sandbox.ok(&format!("show {id} a")), content));
    sandbox.fsck();
}

#[test]
fn a_capture_that_cannot_write_says_so_and_the_next_one_is_whole() {
    let sandbox = Sandbox::new(FILES);
    let mut failures = 0;
    for (round, fault) in (0..26).zip(["full", "io"].into_iter().cycle()) {
        sandbox.sh(&format!("echo {round} > a"));
        let ran = outcome(
            sandbox
                .backturn("--json save")
                .env("BACKTURN_FAULT", format!("*:{}:{fault}", round / 2 + 1)),
            b"",
        )
        .expect_success_or_fault(fault);
        failures += ran.status;
        let saved = if ran.status == 0 { ran.json() } else { sandbox.json("save") };
        assert_eq!(sandbox.ok(&format!("show {} a", saved["id"])), format!("{round}\n"));
        sandbox.ok("check");
    }
    assert!(failures > 6);
    sandbox.fsck();
}

#[test]
fn a_torn_checkpoint_is_named_and_older_ones_are_whole() {
    let sandbox = Sandbox::new("echo 0 > a");
    sandbox.turn("echo 1 > a");
    let packs = || {
        fs::read_dir(sandbox.store().join("objects/pack"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect::<Vec<_>>()
    };
    let older = packs();
    sandbox.turn("echo 2 > a");
    packs()
        .into_iter()
        .filter(|pack| !older.contains(pack))
        .for_each(|pack| fs::write(pack, b"").unwrap());
    sandbox.run("log").expect(0).says("marked as lost");
    sandbox.run("restore 2 -y").expect(1).says("did not reach the disk");
    sandbox.ok("restore 1 -y");
    sandbox.ok("redo -y");
    assert_eq!(sandbox.read("a"), "2\n");
    sandbox.fsck();
}

#[test]
fn caches_and_the_history_file_are_rebuilt() {
    for damage in ["rm", "truncate -s 100", "shred -n0 -z -x"] {
        for file in [
            "backturn/history.jsonl",
            "backturn/stat-cache",
            "backturn/workspace.json",
            "refs/backturn/history",
        ] {
            let sandbox = Sandbox::new("echo 0 > a");
            sandbox.turn("echo 1 > a");
            sandbox.sh(&format!("{damage} {}/{file}", sandbox.store().display()));
            sandbox.turn("echo 2 > a");
            assert_eq!(
                columns(&sandbox.json("log")["turns"], "turn added"),
                "1 1, 2 1",
                "{damage} {file}"
            );
            sandbox.ok("restore 0 -y");
            assert_eq!(sandbox.read("a"), "0\n");
        }
    }
}
