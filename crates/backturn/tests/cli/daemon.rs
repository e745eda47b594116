//! The daemon: every checkpoint that it shortens must equal a full scan's.
#![cfg(target_os = "linux")]

use std::{
    fs::{self, File},
    io::Write,
    os::unix::{fs::PermissionsExt, net::UnixStream},
};

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{
    property_restore::{change, for_seeds},
    sandbox::{Sandbox, columns, outcome, wait_until},
};

/// A sandbox in which a daemon may run. It ends when the sandbox's folders go.
fn allowed(setup: &str) -> Sandbox {
    let mut sandbox = Sandbox::new(setup);
    sandbox.variables.push(("BACKTURN_DAEMON", "on".into()));
    sandbox
}

fn watched(setup: &str) -> Sandbox {
    let sandbox = allowed(setup);
    start(&sandbox);
    sandbox
}

fn status(sandbox: &Sandbox) -> Value {
    sandbox.json("daemon status")
}

fn start(sandbox: &Sandbox) {
    sandbox.ok("save");
    sandbox.ok("daemon start");
    wait_until(|| sandbox.json("save").is_object() && status(sandbox)["quick_scans"] != 0);
}

fn pid(sandbox: &Sandbox) -> Pid {
    Pid::from_raw(status(sandbox)["pid"].as_i64().unwrap() as i32).unwrap()
}

fn has_ended(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

/// Takes a checkpoint, and another by a full scan into a second store, and compares their trees,
/// their notes and their counts.
#[track_caller]
fn assert_agrees(sandbox: &Sandbox, line: &str, context: &str) {
    let [quick, full] = [("data", "on"), ("oracle", "off")].map(|(home, daemon)| {
        let mut command = sandbox.backturn(&format!("--json {line}"));
        let saved = outcome(
            command.env("BACKTURN_HOME", sandbox.beside(home)).env("BACKTURN_DAEMON", daemon),
            b"",
        )
        .expect(0)
        .json();
        let store = fs::read_dir(sandbox.beside(home).join("stores"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        let history = fs::read_to_string(store.join("backturn/history.jsonl")).unwrap();
        let last: Value = serde_json::from_str(history.lines().next_back().unwrap()).unwrap();
        (
            last["records"][0]["checkpoint"]["snapshot"].clone(),
            saved["file_count"].clone(),
            saved["left_out"].clone(),
        )
    });
    assert!(quick.0.is_object());
    assert_eq!(quick, full, "{context}");
}

/// More events than the queue holds, while the daemon cannot read them.
fn overflow(sandbox: &Sandbox, meanwhile: impl FnOnce()) {
    let (daemon, limit) =
        (pid(sandbox), fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap());
    kill_process(daemon, Signal::STOP).unwrap();
    let files =
        ["flood-1", "flood-2"].map(|name| File::create(sandbox.project.join(name)).unwrap());
    (0..=limit.trim().parse::<usize>().unwrap())
        .for_each(|number| (&files[number % 2]).write_all(b".").unwrap());
    meanwhile();
    kill_process(daemon, Signal::CONT).unwrap();
}

#[test]
fn random_changes_give_the_trees_of_a_full_scan() {
    const FOLDERS: [&str; 8] =
        ["a", "b", "a/b", "a0/a", "b/build", "build", "../outside-1", "../outside-2"];
    const ODD: [&str; 7] = [
        "git add -Af",
        "git rm -rqf --cached .",
        "git init -q b",
        "rm -rf b/.git",
        "echo a0 >> .git/info/exclude",
        "touch a/pyvenv.cfg",
        "rm -r .git; git init -q",
    ];
    for_seeds(4, |seed| {
        let (mut rng, sandbox, mut shortened) =
            (Rng::with_seed(seed), watched(if seed % 4 == 3 { "" } else { "git init -q" }), 0);
        assert_agrees(&sandbox, "turn begin", "at the start");
        for round in 0..30 {
            let burst = |rng: &mut Rng| {
                for _ in 0..rng.usize(1..12) {
                    let [from, to] =
                        [(); 2].map(|()| sandbox.project.join(FOLDERS[rng.usize(..FOLDERS.len())]));
                    match rng.u8(..30) {
                        0..5 => drop(fs::rename(from, to)),
                        5 => drop(rustix::fs::renameat_with(
                            rustix::fs::CWD,
                            from,
                            rustix::fs::CWD,
                            to,
                            rustix::fs::RenameFlags::EXCHANGE,
                        )),
                        6 if seed % 4 != 3 => drop(
                            sandbox.sh(&format!("({}) 2>&1 || true", ODD[rng.usize(..ODD.len())])),
                        ),
                        7..14 => drop(fs::write(
                            from.join(["a", "x.log", "pyvenv.cfg"][rng.usize(..3)]),
                            rng.u64(..).to_string(),
                        )),
                        _ => change(rng, &sandbox.project),
                    }
                }
            };
            match rng.u8(..20) {
                0 => overflow(&sandbox, || burst(&mut rng)),
                1 => {
                    let daemon = pid(&sandbox);
                    kill_process(daemon, Signal::KILL).unwrap();
                    wait_until(|| has_ended(daemon));
                    burst(&mut rng);
                    sandbox.ok("daemon start");
                }
                2 => drop(
                    outcome(sandbox.backturn("save").env("BACKTURN_DAEMON", "off"), b"").expect(0),
                ),
                3 => drop(sandbox.run("restore 0 --yes --force")),
                _ => {}
            }
            burst(&mut rng);
            // Or the next scan would distrust these stamps, and read the files whatever the events say.
            std::thread::sleep(std::time::Duration::from_millis(25));
            let before = status(&sandbox)["quick_scans"].clone();
            let pins =
                sandbox.project.join("build").symlink_metadata().is_ok_and(|found| found.is_dir())
                    && rng.u8(..6) == 0;
            assert_agrees(
                &sandbox,
                if pins { "turn step edit build/x.log" } else { "save" },
                &format!("seed {seed}, round {round}"),
            );
            shortened += usize::from(status(&sandbox)["quick_scans"] != before);
        }
        assert!(shortened > 20, "only {shortened} scans were shortened");
    });
}

#[test]
fn ignored_data_is_followed_as_it_turns_into_build_output_or_leaves_the_budget() {
    let sandbox = watched(
        "git init -q; echo 'out' > .gitignore; echo 'capture.data_max_files = 40' > .backturn.toml
         mkdir -p app/out/deep; echo 0 > app/out/deep/a",
    );
    for script in [
        "echo 1 > app/out/deep/a",
        "touch app/out/CMakeCache.txt",
        "rm app/out/CMakeCache.txt",
        "for n in $(seq 50); do echo > app/out/deep/$n; done",
        "rm app/out/deep/??",
        "echo 2 > app/out/deep/a",
    ] {
        sandbox.sh(&format!("{script}; sleep 0.03"));
        assert_agrees(&sandbox, "save", script);
    }
    let id = sandbox.json("save")["id"].as_str().unwrap().to_owned();
    assert_eq!(sandbox.ok(&format!("show {id} app/out/deep/a")), "2\n");
}

#[test]
fn it_looks_only_at_what_changed_and_watches_no_build_output() {
    let sandbox = watched(
        "mkdir -p one/deep two build/out; echo build > .gitignore; touch one/deep/a two/b build/build.ninja; sleep 0.1",
    );
    assert_eq!(status(&sandbox)["folders"], 4);
    sandbox.sh("echo new > two/b");
    // The second folder that a scan enters would be unreadable.
    let saved =
        outcome(sandbox.backturn("--json save").env("BACKTURN_FAULT", "read-folder:2:denied"), b"")
            .expect(0)
            .json();
    assert_eq!(
        (&saved["file_count"], columns(&saved["left_out"], "path")),
        (&3.into(), String::new())
    );
    assert_eq!(sandbox.ok("show now two/b"), "new\n");

    sandbox.sh("echo > .gitignore; touch build/out/c");
    assert_agrees(&sandbox, "save", "no longer ignored");
    sandbox.sh("echo late > build/out/c");
    assert_agrees(&sandbox, "save", "in a new watch");
    sandbox.run("status").says("watching 6 folders").says("ignore rules changed");
}

#[test]
fn every_doubt_means_a_full_scan_and_status_says_why() {
    for (fault, why) in [
        ("read-watch:3:full", "max_user_watches"),
        ("read-file-system:2:io", "network"),
        ("read-cookie:2:io", "cookie"),
    ] {
        let sandbox = allowed("mkdir one two; backturn save");
        outcome(sandbox.backturn("daemon start").env("BACKTURN_FAULT", fault), b"").expect(0);
        for content in 0..3 {
            sandbox.sh(&format!("echo {content} | tee one/a two/b"));
            assert_agrees(&sandbox, "save", why);
        }
        sandbox.run("status").says(why);
    }

    let sandbox = watched("mkdir one");
    overflow(&sandbox, || drop(sandbox.sh("echo > one/a")));
    assert_agrees(&sandbox, "save", "overflow");
    sandbox.run("status").says("event queue");
    let daemon = pid(&sandbox);
    for (signal, why) in [(Signal::STOP, "does not answer"), (Signal::KILL, "has died")] {
        kill_process(daemon, signal).unwrap();
        sandbox.sh(&format!("echo {why} > one/a"));
        assert_agrees(&sandbox, "save", why);
        sandbox.run("status").says(why);
    }
}

#[test]
fn a_write_with_no_event_is_found_after_the_turn_and_before_any_restore() {
    let sandbox = watched("mkdir one; echo old > one/a; ln one/a ../link; sleep 0.1");
    let saved =
        || sandbox.ok(&format!("show {} one/a", sandbox.json("save")["id"].as_str().unwrap()));
    sandbox.sh("backturn turn begin; echo unseen > ../link");
    assert_eq!(saved(), "old\n");
    sandbox.ok("turn end");
    wait_until(|| saved() == "unseen\n");

    sandbox.sh("echo mine > ../link; backturn restore 0 --yes; backturn redo --yes");
    assert_eq!(sandbox.read("one/a"), "mine\n");
}

#[test]
fn it_starts_by_itself_only_where_it_gains_and_is_allowed() {
    let mut sandbox = Sandbox::new("seq 5000 | xargs touch; backturn save");
    sandbox.run("daemon start").expect(3).says("BACKTURN_DAEMON");
    assert!(!sandbox.store().join("backturn/daemon.lock").exists());
    sandbox.variables.push(("BACKTURN_DAEMON", "on".into()));
    crate::hooks::Player::claude(&sandbox).fire("SessionStart", serde_json::json!({}));
    wait_until(|| status(&sandbox)["running"] == true);
    let daemon = pid(&sandbox);
    assert_eq!(sandbox.json("daemon stop")["running"], false);
    wait_until(|| has_ended(daemon));

    allowed("touch a; backturn save").run("daemon status").says("too small");
}

#[test]
fn it_is_private_under_a_long_path_and_exits_when_it_is_not_needed() {
    let mut sandbox = allowed("");
    sandbox
        .variables
        .push(("BACKTURN_HOME", sandbox.beside(&"long".repeat(50)).display().to_string()));
    start(&sandbox);
    let (daemon, folder) = (pid(&sandbox), File::open(sandbox.store().join("backturn")).unwrap());
    let socket =
        format!("/proc/self/fd/{}/daemon.socket", std::os::fd::AsRawFd::as_raw_fd(&folder));
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o600);
    UnixStream::connect(&socket).unwrap().write_all(b"nonsense\n").unwrap();
    assert_eq!(pid(&sandbox), daemon);
    UnixStream::connect(&socket)
        .unwrap()
        .write_all(b"{\"version\":\"99.0.0\",\"question\":\"status\"}\n")
        .unwrap();
    wait_until(|| has_ended(daemon));
    sandbox.ok("daemon run --idle 1");

    for gone in ["../data", "../project"] {
        let sandbox = watched("");
        let daemon = pid(&sandbox);
        fs::remove_dir_all(sandbox.beside(&gone[3..])).unwrap();
        wait_until(|| has_ended(daemon));
    }
}

#[test]
fn a_plan_sees_a_write_that_the_daemon_has_missed() {
    let sandbox = watched("mkdir src; seq 9 > src/a; echo 0 | tee src/b c; ln src/a src/b c ..");
    let quick_scans = || status(&sandbox)["quick_scans"].as_u64().unwrap();
    sandbox.sh("backturn save -m good; backturn turn begin; { echo agent; seq 2 9; } > src/a");
    sandbox.ok("turn end");
    // A write through a link elsewhere causes no event. The audit after a turn may still find it.
    sandbox.sh("sleep 1; echo mine | tee -a ../a ../b ../c");
    let before = quick_scans();
    sandbox.ok("undo -y");
    assert!(quick_scans() > before);
    assert_eq!(sandbox.read("src/a"), sandbox.sh("seq 9; echo mine"));

    sandbox.sh("echo more >> ../b; backturn restore good src -y");
    assert_eq!(sandbox.sh("cat src/b c"), "0\n0\nmine\n");
    sandbox.sh("echo more >> ../c; backturn restore good -y");
    assert_eq!(sandbox.read("c"), "0\n");
}
