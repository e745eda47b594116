//! Recording turns, and looking at them.

use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::{Sandbox, columns, outcome, wait_until};

#[test]
fn run_passes_on_streams_and_status() {
    let sandbox = Sandbox::new("");
    let ran = outcome(&mut sandbox.backturn("run -- sh -c 'cat; echo x > x; exit 7'"), b"input")
        .expect(7)
        .says("turn 1 of session s1: 1 file, +1 -0");
    assert_eq!(ran.out, "input");
    assert_eq!(
        sandbox.run("--json run -- sh -c 'echo noise; kill $$'").expect(143).json()["exit"],
        143
    );
    sandbox.run("run -- no-such-program").expect(127).says("no-such-program");
    assert_eq!(columns(&sandbox.json("log")["turns"], "turn exit"), "1 7, 2 143, 3 127");
}

#[test]
fn a_signal_reaches_the_command_and_the_turn_still_ends() {
    for (signal, status) in [(Signal::TERM, 143), (Signal::INT, 130)] {
        let sandbox = Sandbox::new("");
        let mut run =
            sandbox.backturn("run -q -- sh -c 'echo x > x; exec sleep 60'").spawn().unwrap();
        wait_until(|| sandbox.has("x"));
        kill_process(Pid::from_child(&run), signal).unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(status));
        assert_eq!(columns(&sandbox.json("log")["turns"], "open exit"), format!("false {status}"));
    }
}

#[test]
fn a_killed_run_is_in_the_log_and_can_be_undone() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.run("run -- sh -c 'echo b > a; kill -9 $PPID'").expect(-1);
    sandbox.run("undo -y").expect(0).says("never reported its end");
    assert_eq!(sandbox.read("a"), "a\n");
    assert_eq!(columns(&sandbox.json("log")["turns"], "turn interrupted"), "1 true");
}

#[test]
fn turns_steps_and_labels_are_points() {
    let sandbox = Sandbox::new("echo 0 > a");
    let prompt = "a long prompt é\n".repeat(20_000);
    outcome(&mut sandbox.backturn("turn begin -m -"), prompt.as_bytes()).expect(0);
    sandbox.sh(
        "backturn turn step Edit a; echo 1.1 > a; backturn turn step --done; backturn turn step Bash; echo 1.2 > a
         backturn turn end -m 'all done'; echo mine > a; backturn run -- sh -c 'echo 2 > a'
         backturn label 1.1 'first step'; echo saved > a; backturn save -m -odd/name; echo now > a",
    );
    let points = [
        ("0", "0"),
        ("1.1", "1.1"),
        ("1", "1.2"),
        ("before:1.2", "1.1"),
        ("before:2", "mine"),
        ("s1/2", "2"),
        ("'first step'", "1.1"),
        ("label:-odd/name", "saved"),
        ("now", "now"),
    ];
    for (point, content) in points {
        assert_eq!(sandbox.ok(&format!("show {point} a")).trim(), content, "{point}");
    }
    let first = sandbox.json("show 1");
    assert_eq!((&first["prompt"], &first["reply"]), (&prompt.into(), &"all done".into()));
    assert_eq!(columns(&first["steps"], "step tool paths"), r#"1 Edit ["a"], 2 Bash []"#);
    sandbox.run("log").says("[first step]").says("[-odd/name]").says("your edits");
    sandbox.fsck();
}

#[test]
fn the_log_is_filtered_by_path_text_and_count() {
    let sandbox = Sandbox::new("mkdir src");
    for script in ["echo One > src/a", "echo two > b", "echo one > src/c"] {
        sandbox.turn(script);
    }
    let turns = |options: &str| columns(&sandbox.json(&format!("log {options}"))["turns"], "turn");
    assert_eq!(
        [turns(""), turns("src"), turns("--grep ONE"), turns("-n 2"), turns("-n 1 b")],
        ["1, 2, 3", "1, 3", "1, 3", "2, 3", "2"]
    );
    assert_eq!(
        columns(&sandbox.json("log")["turns"][0]["files"], "path change by added"),
        "src/a added agent 1"
    );
}

#[test]
fn sessions_persist_and_continue_by_id() {
    let sandbox = Sandbox::new("");
    for (session, script) in [("one", "touch a"), ("two", "touch b"), ("one", "touch c")] {
        sandbox.turn_in(&format!("--session {session}"), script);
    }
    assert_eq!(columns(&sandbox.json("sessions")["sessions"], "session turns"), "two 1, one 2");
    assert_eq!(columns(&sandbox.json("log")["turns"], "session turn"), "one 1, one 2");
    assert_eq!(columns(&sandbox.json("log --all")["turns"], "session turn"), "one 1, two 1, one 2");
    assert_eq!(columns(&sandbox.json("diff two/1")["files"], "path"), "b");
}

#[test]
fn a_piped_diff_applies_with_git() {
    let setup = r"seq 100 > moved; seq 50 > edited; printf 'a\0b' > binary; printf 'no end' > open; printf 'a\r\n' > crlf; echo x > 'sp ace'
                  echo x > tool; echo x > gone; echo x > swapped; ln -s a link; touch empty; mkdir folder; echo x > folder/x";
    let (sandbox, twin) = (Sandbox::in_git(setup), Sandbox::in_git(setup));
    sandbox.turn(
        r#"mv moved there; echo more >> there; seq 2 51 > edited; printf 'c\0d' > binary; printf ', still' >> open; printf 'b\r\n' >> crlf
           echo y > 'sp ace'; chmod +x tool; rm -r gone swapped link empty folder; ln -s b swapped; ln -s c link; touch fresh; echo f > folder
           echo q > "$(printf 'odd"\t\303\251')""#,
    );
    sandbox.sh("echo mine > between");
    sandbox.turn("true");
    sandbox
        .run("diff 1 --stat")
        .says("R moved -> there  +1 -0")
        .says("M binary  binary")
        .says("mode 644 -> 755");
    outcome(twin.command("git").arg("apply"), &sandbox.run("diff 1").stdout).expect(0);
    assert!(!twin.has("between") && sandbox.ok("diff 2").is_empty());
    outcome(twin.command("git").arg("apply"), &sandbox.run("diff 1 2").stdout).expect(0);
    assert_eq!(twin.state(), sandbox.state());
}

#[test]
fn a_failed_capture_is_shown_and_never_replaced_by_an_older_tree() {
    let sandbox = Sandbox::new("echo a > a; backturn turn begin; echo b > a");
    outcome(sandbox.backturn("turn end").env("BACKTURN_FAULT", "pack-write:1:full"), b"")
        .expect(1)
        .says("Free some disk space");
    sandbox.run("status").expect(0).says("Failed captures");
    sandbox.run("log").expect(0).says("capture failed");
    sandbox.run("restore 1 -y").expect(1).says("there is no checkpoint");
    outcome(sandbox.backturn("run -- rm a").env("BACKTURN_FAULT", "pack-write:1:full"), b"")
        .expect(1)
        .says("was not run");
    assert_eq!(sandbox.read("a"), "b\n");
    sandbox.fsck();
}

#[test]
fn the_demo_shows_an_edit_surviving_and_leaves_nothing_behind() {
    let sandbox = Sandbox::in_git("");
    let demo = sandbox
        .run("demo")
        .expect(0)
        .says("user                      7 | CURRENCY=GBP")
        .says("backturn revert 2");
    assert!(demo.out.contains("TOKEN=only-copy") && demo.out.contains("\nthe test passes"));
    assert_eq!(sandbox.sh("ls -A ../tmp; ls; test ! -e ../data"), "");
}

#[test]
fn modes_that_git_does_not_know_are_shown_and_do_not_spoil_the_patch() {
    let setup = "for name in a b c d; do echo $name > $name; done";
    let (sandbox, twin) = (Sandbox::in_git(setup), Sandbox::in_git(setup));
    sandbox.turn("chmod 600 a b d; echo more >> b; chmod 700 c; mv d e");
    let patch = sandbox.run("diff 1").expect(0).says("# mode 644 -> 600 of a");
    outcome(twin.command("git").arg("apply"), &patch.stdout).expect(0);
    assert_eq!(twin.sh("test -x c; cat b e"), "b\nmore\nd\n");
}

#[test]
fn a_label_that_is_another_points_name_says_how_to_use_it() {
    let sandbox = Sandbox::new("echo 0 > a");
    sandbox.run("save -m now").expect(0).says("label:now");
    sandbox.run("label 0 3").expect(0).says("label:3");
    assert_eq!(sandbox.sh("echo 1 > a; backturn show label:now a"), "0\n");
}

#[test]
fn a_label_can_be_removed_and_one_in_use_is_warned_of() {
    let sandbox = Sandbox::new("echo 0 > a; backturn save -m good");
    sandbox.turn("echo 1 > a");
    sandbox.run("label 1 good").expect(0).says("no longer names one point");
    sandbox.run("label --remove 0 good").expect(0);
    assert_eq!(sandbox.sh("backturn show good a"), "1\n");
    sandbox.run("label --remove 0 good").expect(1).says("has no label");
    sandbox.sh("backturn label --remove good good; backturn label 0 good; backturn prune");
    assert_eq!(sandbox.sh("backturn show good a"), "0\n");
}

#[test]
fn restores_leave_few_packs() {
    let sandbox = Sandbox::new("echo 0 > a; backturn save");
    sandbox.sh("for n in $(seq 12); do echo $n > a; backturn restore 0 -y; done");
    let files = std::fs::read_dir(sandbox.store().join("objects/pack")).unwrap().count();
    assert!(files <= 2 * 10, "{files}");
}
