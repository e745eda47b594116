//! Retention: what expires, what stays, and that the space returns.

use std::{fs, time::Duration};

use backturn_core::{Environment, Workspace};

use crate::sandbox::{Sandbox, columns, outcome, state_of, wait_until};

const NOISE: &str = "head -c 1000000 /dev/urandom > data.bin";

/// Moves everything recorded so far into the past.
pub fn age(sandbox: &Sandbox, days: i64) {
    let dir = sandbox.store().join("backturn");
    let older = fs::read_to_string(dir.join("history.jsonl"))
        .unwrap()
        .lines()
        .map(|line| {
            let mut line: serde_json::Value = serde_json::from_str(line).unwrap();
            for record in line["records"].as_array_mut().unwrap() {
                record["time"] = (record["time"].as_i64().unwrap() - days * 86_400_000).into();
            }
            format!("{line}\n")
        })
        .collect::<String>();
    fs::write(dir.join("history.jsonl"), older).unwrap();
    let _ = fs::remove_file(dir.join("ledger-cache"));
}

fn size(sandbox: &Sandbox) -> u64 {
    sandbox.json("status")["store_size"].as_u64().unwrap()
}

fn in_store(sandbox: &Sandbox, git: &str) -> String {
    sandbox.sh(&format!("git --git-dir '{}' {git}", sandbox.store().display()))
}

/// Sessions `old`, from 40 days ago, and `new`.
fn with_an_old_session() -> Sandbox {
    let sandbox = Sandbox::new("echo 0 > a");
    (1..=3).for_each(|turn| {
        drop(sandbox.turn_in("--session old", &format!("echo {turn} > a; {NOISE}")))
    });
    age(&sandbox, 40);
    sandbox.turn_in("--session new", "echo 4 > a; rm data.bin");
    sandbox
}

#[test]
fn an_old_session_expires_with_or_without_git_and_its_space_returns() {
    for path in [None, Some("/nonexistent")] {
        let sandbox = with_an_old_session();
        let (before, id) =
            (size(&sandbox), sandbox.json("show old/1")["id"].as_str().unwrap().to_owned());
        let preview = sandbox.json("prune --dry-run");
        assert_eq!((&preview["stores"][0]["sessions"][0], size(&sandbox)), (&"old".into(), before));
        assert!((2_000_000..2_100_000).contains(&preview["freed"].as_u64().unwrap()), "{preview}");

        outcome(sandbox.backturn("prune").envs(path.map(|path| ("PATH", path))), b"")
            .expect(0)
            .says("session old");
        assert!(size(&sandbox) < before - 2_000_000);
        assert_eq!(in_store(&sandbox, "fsck --unreachable"), "");
        assert_eq!(
            in_store(
                &sandbox,
                "for-each-ref --format='%(refname:lstrip=3)' refs/backturn/checkpoints"
            ),
            "new/0\nnew/1\n"
        );
        assert_eq!(columns(&sandbox.json("sessions")["sessions"], "session"), "new");
        for point in ["old/0", "old/2", "old/before:3"] {
            sandbox.run(&format!("restore {point} -y")).expect(1).says("expired");
        }
        sandbox.run(&format!("show {id}")).expect(1);
        sandbox.ok("undo -y");
        assert_eq!(sandbox.sh("cat a; wc -c < data.bin"), "3\n1000000\n");

        sandbox.turn_in("--session old", "echo 5 > a");
        assert_eq!(columns(&sandbox.json("--session old log")["turns"], "turn"), "4");
        sandbox.ok("check");
    }
}

#[test]
fn labels_forks_and_live_sessions_keep_their_checkpoints() {
    let sandbox = with_an_old_session();
    let id = sandbox.json("show old/3")["id"].as_str().unwrap().to_owned();
    sandbox.sh("backturn label old/1 good; backturn fork old/2 ../fork; backturn prune");
    assert_eq!(sandbox.sh("for p in good old/1 old/2; do backturn show $p a; done"), "1\n1\n2\n");
    for command in
        ["restore old/3 -y", &format!("restore {id} -y"), "revert old/3 -y", "diff old/3"]
    {
        sandbox.run(command).expect(1).says("expired");
    }
    sandbox.run("--session old log").expect(0).says("[good]").says("expired");
    sandbox.sh("backturn config set retention.max_age 0s; cd ../fork; echo new > b; backturn save; backturn prune; backturn config unset retention.max_age");
    sandbox.run("adopt ../fork --dry-run").expect(0).says("A b");
    sandbox.sh("rm -r ../fork; backturn prune");
    sandbox.run("show old/2 a").expect(1).says("expired");

    sandbox.ok("config set retention.max_age 0s");
    sandbox.sh("backturn --session new run -- sh -c 'echo 5 > a; backturn prune; backturn show new/0 a > ../seen'");
    assert_eq!(sandbox.sh("cat ../seen"), "3\n");
    sandbox.fsck();
}

#[test]
fn a_large_database_rewritten_every_turn_stays_within_the_limit() {
    let sandbox = Sandbox::new("echo 0 > a");
    sandbox.turn("echo 1 > a");
    sandbox.sh("echo only copy > a; backturn restore 1 -y");
    (0..10).for_each(|_| drop(sandbox.turn(NOISE)));
    sandbox.sh("backturn config set retention.max_size 3.5MB; backturn prune");
    assert!((3_000_000..4_600_000).contains(&size(&sandbox)), "{}", size(&sandbox));
    sandbox.run("show 2 data.bin").expect(1).says("expired");
    sandbox.sh("backturn show 9 data.bin > /dev/null; backturn redo -y");
    assert_eq!(sandbox.read("a"), "only copy\n");
    sandbox.ok("check");
}

#[test]
fn steps_go_before_turns_and_the_user_s_edits_stay_theirs() {
    let sandbox = Sandbox::new("echo 0 | tee a b mine");
    for (file, meanwhile) in [("b", "echo edit > mine"), ("a", "true")] {
        sandbox.sh(&format!(
            "backturn turn begin; backturn turn step shell; {NOISE}; backturn turn step shell; rm data.bin
             backturn turn step edit {file}; echo 1 > {file}; {meanwhile}; backturn turn end"
        ));
    }
    sandbox.sh("backturn config set retention.max_size 500kB; backturn prune");
    sandbox.run("show 2.1").expect(1).says("expired");
    assert!(size(&sandbox) < 500_000);
    sandbox.ok("undo -y");
    sandbox.run("undo -y").says("unclear");
    assert_eq!(sandbox.sh("cat a b mine"), "0\n1\nedit\n");
}

#[test]
fn the_store_of_a_deleted_project_is_listed_and_expires() {
    let sandbox = Sandbox::new("mkdir ../elsewhere; echo 0 > a");
    sandbox.turn("echo 1 > a");
    let (store, prune) = (sandbox.store(), |options: &str| {
        sandbox.sh(&format!("mv ../project ../moved; cd ../elsewhere; backturn prune --all {options}; mv ../moved ../project"))
    });
    assert!(prune("").contains("the folder is gone") && store.exists());
    age(&sandbox, 31);
    assert!(prune("--dry-run").contains("whole store") && store.exists());
    prune("");
    assert_eq!(sandbox.sh("find ../data -mindepth 2"), "");
}

#[test]
fn it_runs_by_itself_once_a_day() {
    let sandbox = with_an_old_session();
    let (store, before) = (sandbox.store(), size(&sandbox));
    assert!(!store.join("backturn/tidy.lock").exists());
    sandbox.sh(&format!(
        "touch -d '25 hours ago' '{}/backturn/format'; backturn save",
        store.display()
    ));
    wait_until(|| size(&sandbox) < before - 2_000_000);
    sandbox.ok("check");
    age(&sandbox, 40);
    sandbox.sh("backturn tidy; backturn show new/1 a");
}

#[test]
fn it_runs_by_itself_when_the_store_outgrows_its_limit() {
    let sandbox = Sandbox::new("backturn config set retention.max_size 3MB");
    (0..12).for_each(|_| drop(sandbox.turn(NOISE)));
    // The limit is beyond one whole checkpoint. Every large write is a new chance to notice.
    wait_until(|| size(&sandbox) < 5_500_000);
    sandbox.sh("backturn check; backturn show 12 data.bin > /dev/null");
    sandbox.run("show 2 data.bin").expect(1).says("expired");
}

#[test]
fn versions_of_a_very_large_file_are_stored_as_deltas() {
    let sandbox =
        Sandbox::new("yes $(head -c 3000 /dev/urandom | od -An -tx1) | head -c 34000000 > big");
    (1..=2).for_each(|turn| drop(sandbox.turn(&format!("echo {turn} >> big"))));
    sandbox.ok("prune");
    let bases = in_store(
        &sandbox,
        "cat-file --batch-all-objects --batch-check='%(objectsize) %(deltabase)' | awk '$1 > 1e7 && $2 ~ /^0+$/'",
    );
    assert_eq!(bases.lines().count(), 1, "{bases}");
    assert_eq!(sandbox.sh("backturn show 1 big | tail -c 2"), "1\n");
}

#[test]
fn a_prune_may_fail_at_any_write() {
    let mut killed = 0;
    for nth in 1.. {
        let finished = ["kill", "full", "io"].map(|fault| {
            let sandbox =
                Sandbox::new("echo 0 > a; backturn --session old run -- sh -c 'echo 1 > a'");
            age(&sandbox, 40);
            sandbox.turn_in("--session new", "echo 2 > a");
            let ran = outcome(
                sandbox.backturn("prune").env("BACKTURN_FAULT", format!("*:{nth}:{fault}")),
                b"",
            )
            .expect_success_or_fault(fault);
            sandbox.ok("check");
            let old = sandbox.run("show old/0 a");
            assert!(old.out == "0\n" || old.err.contains("expired"), "{fault} at {nth}: {old:?}");
            sandbox.sh("backturn prune; backturn undo -y");
            assert_eq!(sandbox.read("a"), "1\n");
            assert_eq!(
                in_store(&sandbox, "fsck --strict --no-dangling 2>&1 | grep -v notice || true"),
                ""
            );
            ran.status == 0
        });
        if finished[0] {
            break;
        }
        killed += 1;
    }
    assert!(killed > 10);
}

#[test]
fn pruning_is_safe_beside_running_captures() {
    let sandbox = Sandbox::new("seq 30 | xargs touch; backturn save");
    sandbox.ok("config set retention.max_age 0s");
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            // Old content comes back, so captures rely on objects that a prune has just given up.
            for round in 0..40 {
                sandbox.sh(&format!(
                    "echo {} > 1; backturn save; echo {} > 2; backturn save -m keep-{round}",
                    round % 3 + 100 + round / 3,
                    round % 4
                ));
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        while !writer.is_finished() {
            sandbox.ok("prune");
        }
    });
    (0..40).for_each(|round| {
        assert_eq!(sandbox.ok(&format!("show keep-{round} 2")), format!("{}\n", round % 4))
    });
    sandbox.ok("check");
    sandbox.fsck();
}

#[test]
fn commands_say_that_turns_have_expired_and_work_with_the_rest() {
    let sandbox = Sandbox::new("");
    (1..=6).for_each(|turn| drop(sandbox.turn(&format!("echo {turn} > {turn}; {NOISE}"))));
    sandbox.sh("backturn config set retention.max_size '2500 KiB'; backturn prune");
    assert!(!sandbox.ok("log").contains("no changes"));
    sandbox.run("export").expect(0).says("have expired").says("echo 6 > 6");
    assert_eq!(sandbox.json("bisect -- test ! -e 6")["turn"], 6);
    sandbox.run("undo 6 -y").expect(0).says("have expired");
    assert!(sandbox.has("1") && !sandbox.has("6"));
    sandbox.run("undo -y").expect(0).says("have expired");
}

#[test]
fn pruning_all_passes_over_a_store_of_a_newer_format() {
    for newer_is_own in [false, true] {
        let sandbox = with_an_old_session();
        sandbox.sh("mkdir ../newer; cd ../newer; echo a > a; backturn save");
        let newer = sandbox.json("-C ../newer status")["store"].as_str().unwrap().to_owned();
        fs::write(format!("{newer}/backturn/format"), "99\n").unwrap();
        let before = state_of(newer.as_ref(), true);

        let line = if newer_is_own { "-C ../newer prune --all" } else { "prune --all" };
        sandbox.run(line).expect(0).says(&format!("Left alone: the store {newer} has format 99"));
        sandbox.run("show old/1").expect(1).says("expired");
        sandbox.run("-C ../newer prune").expect(1).says("has format 99");
        assert_eq!(state_of(newer.as_ref(), true), before);
    }
}

#[test]
fn a_waiting_plan_keeps_its_objects_until_it_is_dropped() {
    let sandbox = Sandbox::new("seq 9 > a; echo 0 > b");
    sandbox.turn("{ echo agent; seq 2 9; } > a");
    sandbox.sh("echo mine >> a");
    let env = Environment::isolated(sandbox.beside("data"));
    let open = || Workspace::open(&env, &sandbox.project).unwrap();
    let plan = open().plan_undo(1, Default::default()).unwrap();

    // The second prune meets the plan's objects in the pack that the first one wrote.
    sandbox.sh("backturn prune; backturn prune");
    assert_ne!(in_store(&sandbox, "fsck --unreachable"), "");
    open().apply(&plan, false).unwrap();
    assert_eq!(sandbox.read("a"), sandbox.sh("seq 9; echo mine"));

    sandbox.sh("echo unrecorded > b");
    let unused = open().plan_restore("0", &[]).unwrap();
    sandbox.sh("echo 0 > b; backturn save; backturn prune");
    assert_ne!(in_store(&sandbox, "fsck --unreachable"), "");
    drop((plan, unused));
    sandbox.ok("prune");
    assert_eq!(in_store(&sandbox, "fsck --unreachable"), "");
}

#[test]
fn an_open_timeline_keeps_its_scan_of_the_workspace() {
    let sandbox = Sandbox::new("echo 0 > a");
    sandbox.turn("echo 1 > a");
    sandbox.sh("echo unrecorded > a");
    let env = Environment::isolated(sandbox.beside("data"));
    let workspace = Workspace::open(&env, &sandbox.project).unwrap();
    let timeline = workspace.timeline(None).unwrap();

    sandbox.sh("echo 2 > a; backturn save; backturn prune");
    // A new scan makes this process let go of the packs that the prune has deleted.
    workspace.timeline(None).unwrap();
    let changes = timeline.changes(timeline.entries().len() - 1, None).unwrap();
    assert_eq!(changes.files[0].path.to_string(), "a");
}
