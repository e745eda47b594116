//! `forget` and `check`.

use std::fs;

use crate::sandbox::{Sandbox, columns, outcome};

const SECRET: &str = "hunter2-secret";

fn holds_secret(sandbox: &Sandbox) -> bool {
    let store = sandbox.store().display().to_string();
    let all = format!(
        "git --git-dir '{store}' cat-file --batch-all-objects --batch; find '{store}' -type f | xargs cat"
    );
    sandbox.sh(&format!("({all}) | grep -ac {SECRET} || true")) != "0\n"
}

fn leaked() -> Sandbox {
    let sandbox = Sandbox::in_git(&format!(
        "echo .env > .gitignore; mkdir app; echo 0 > a; echo {SECRET} > app/.env"
    ));
    sandbox.turn(&format!("echo 1 > a; echo {SECRET}-2 >> app/.env"));
    sandbox.sh("backturn label 1 good; backturn restore 0 a -y");
    sandbox
}

#[test]
fn a_forgotten_secret_is_in_no_object_and_is_not_captured_again() {
    for packing in ["true", "backturn prune", "git --git-dir ../data/stores/* gc -q"] {
        let sandbox = leaked();
        let (id, state) =
            (sandbox.json("show 1")["id"].as_str().unwrap().to_owned(), sandbox.state());
        sandbox.sh(packing);
        sandbox.run("forget app/.env").expect(3).says("transcripts").says("1 message");
        assert!(holds_secret(&sandbox));
        sandbox.ok("forget app/.env -y");
        assert_eq!(sandbox.state(), state);
        sandbox.sh("backturn redo -y; backturn turn begin; backturn turn step edit app/.env; backturn turn end");
        assert_eq!(
            sandbox.sh(&format!("cat a; backturn show good a; backturn show {id} a")),
            "1\n1\n1\n"
        );
        sandbox.ok("restore 0 -y");
        assert!(sandbox.has("app/.env") && !holds_secret(&sandbox), "{packing}");
        sandbox.run("status").says("backturn forget");
        sandbox.ok("check");
        sandbox.fsck();
        sandbox.sh("backturn forget app/.env --capture-again; backturn save");
        assert!(holds_secret(&sandbox));
    }
}

#[test]
fn forget_names_the_other_copies_and_refuses_what_it_does_not_know() {
    let sandbox =
        Sandbox::new(&format!("mkdir keys; echo {SECRET} | tee keys/one copy; backturn save"));
    assert_eq!(sandbox.json("forget keys -y")["copies"], serde_json::json!(["copy"]));
    sandbox.ok("forget copy -y");
    assert!(!holds_secret(&sandbox));
    sandbox.run("forget typo -y").expect(1).says("no checkpoint holds");
    sandbox.run("forget . -y").expect(1).says("whole workspace");
}

#[test]
fn a_forget_that_was_killed_is_finished_by_the_next() {
    for nth in (1..).step_by(2) {
        let sandbox = leaked();
        let ran = outcome(
            sandbox.backturn("forget app/.env -y").env("BACKTURN_FAULT", format!("*:{nth}:kill")),
            b"",
        )
        .expect_success_or_fault("kill");
        sandbox.sh("backturn check; backturn forget app/.env -y; backturn show good a");
        assert!(!holds_secret(&sandbox), "killed at {nth}");
        if ran.status == 0 {
            return assert!(nth > 10);
        }
    }
}

#[test]
fn any_one_file_may_be_zeroed_or_cut_short() {
    let build = || {
        let sandbox = Sandbox::new("mkdir dir; echo same > dir/kept; echo 0 > a; echo x > private");
        sandbox
            .sh("backturn run -- sh -c 'echo 1 > a'; backturn forget private -y; backturn prune");
        sandbox.sh("backturn run -- sh -c 'echo 2 > a'; backturn restore 2 -y");
        let files = sandbox.sh(&format!(
            "find '{}' -type f -size +0 -printf '%s %p\\n' | sort -n | cut -d' ' -f2",
            sandbox.store().display()
        ));
        (files.lines().map(String::from).collect::<Vec<_>>(), sandbox)
    };
    std::thread::scope(|scope| {
        for damage in ["shred -n0 -z -x $f", "truncate -s $(($(wc -c < $f) / 2)) $f"] {
            scope.spawn(move || {
                for number in 0..build().0.len() {
                    let (files, sandbox) = build();
                    let file = &files[number];
                    sandbox.sh(&format!("f={file}; {damage}"));
                    let repaired = sandbox.run("--json check --repair").expect(0);
                    let lost = columns(&repaired.json()["lost"], "point");
                    for turn in 0..3 {
                        let shown = sandbox.run(&format!("show {turn} a"));
                        let is_named = lost.contains(&format!("s1/{turn}")) || repaired.err.contains("marked as lost");
                        let is_whole = shown.out == format!("{turn}\n");
                        assert!(is_whole || (is_named && file.contains("/pack/")), "{file}: {damage}: {repaired:?} {shown:?}");
                    }
                    sandbox.sh("backturn check; backturn run -- sh -c 'echo 3 > a; rm -r dir'; backturn undo -y; backturn prune");
                    assert_eq!(sandbox.sh("cat a dir/kept"), "2\nsame\n", "{file}");
                    sandbox.run("show now private").expect(1);
                    sandbox.fsck();
                }
            });
        }
    });
}

/// Flips a byte in the stored copy of `file`, which does not compress.
fn corrupt(sandbox: &Sandbox, content: &[u8]) {
    for path in fs::read_dir(sandbox.store().join("objects/pack"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(at) = bytes.windows(32).position(|window| window == &content[500..532]) {
            bytes[at] ^= 1;
            return fs::write(path, bytes).unwrap();
        }
    }
    panic!("the content is not stored verbatim");
}

#[test]
fn content_is_healed_from_the_workspace_and_from_git_and_the_rest_is_named() {
    let noise = |name: &str| format!("head -c 300000 /dev/urandom > {name}");
    let sandbox = Sandbox::in_git(&noise("committed"));
    sandbox.sh(&format!("{}; {}; echo 0 > a", noise("present"), noise("gone")));
    let contents =
        ["committed", "present", "gone"].map(|name| fs::read(sandbox.project.join(name)).unwrap());
    sandbox.turn("rm committed gone; echo 1 > a");
    sandbox.run("check").expect(0).says("sound");
    contents.iter().for_each(|content| corrupt(&sandbox, content));

    assert_eq!(
        columns(&sandbox.run("--json check").expect(1).json()["lost"], "point"),
        "s1/0, s1/1"
    );
    sandbox.run("prune").expect(1).says("check --repair");
    let lost = &sandbox.json("check --repair")["lost"];
    assert_eq!(
        (columns(lost, "point"), &lost[0]["paths"]),
        ("s1/0".to_owned(), &serde_json::json!(["gone"]))
    );
    sandbox.sh("rm present; backturn check");
    sandbox.run("restore 0 -y").expect(0).says("lost to damage");
    assert_eq!(
        ["committed", "present"].map(|name| fs::read(sandbox.project.join(name)).unwrap()),
        contents[..2]
    );
    sandbox.fsck();
}

#[test]
fn a_pack_whose_index_is_lost_loses_nothing() {
    let sandbox = Sandbox::new("seq 1000 > a");
    (1..4).for_each(|turn| drop(sandbox.turn(&format!("echo {turn} >> a"))));
    sandbox.sh(&format!(
        "backturn prune; rm a {}/objects/pack/dense-*.idx",
        sandbox.store().display()
    ));
    sandbox.ok("check --repair");
    assert!(sandbox.ok("show 2 a").ends_with("1000\n1\n2\n"));
    sandbox.ok("check");
}

#[test]
fn a_secret_goes_from_labels_and_tool_names_and_its_other_names_are_told() {
    let sandbox = Sandbox::new(&format!(
        "(seq 9; echo KEY={SECRET}) > old; backturn save -m 'key {SECRET}'
         backturn turn begin; backturn turn step 'curl {SECRET}'; mv old new; echo more >> new; backturn turn end
         backturn revert 1.1 -y"
    ));
    assert_eq!(sandbox.json("forget old -n")["copies"], serde_json::json!(["new"]));
    assert!(!sandbox.ok("forget old -n").contains("last copy"));
    sandbox.run("forget new -y").expect(0).says("last copy");
    sandbox.ok("forget old -y");
    assert!(!holds_secret(&sandbox));
}

#[test]
fn deleted_packs_fail_the_check_until_a_repair_has_healed_or_named_their_checkpoints() {
    for packing in ["true", "backturn prune"] {
        let sandbox = Sandbox::in_git("echo 0 > a");
        sandbox.turn("echo 1 > a");
        sandbox.turn("echo 2 > a");
        sandbox.sh("git gc -q");
        sandbox.sh(&format!("{packing}; rm ../data/stores/*/objects/pack/*.pack; backturn log"));
        sandbox.run("check").expect(1).says("s1/1");
        let lost = columns(&sandbox.json("check --repair")["lost"], "point");
        assert_eq!(lost, "s1/1, s1/before:2", "{packing}");
        assert_eq!(sandbox.sh("backturn show 0 a; backturn show 2 a"), "0\n2\n");
        sandbox.ok("check");
        sandbox.fsck();
    }
}

#[test]
fn a_repair_copies_no_half_entry_from_a_pack_that_is_cut_short() {
    let sandbox = Sandbox::new("echo 0 > a");
    sandbox.turn("echo 1 > a");
    sandbox.sh("backturn undo -y; truncate -s -10 ../data/stores/*/objects/pack/pack-*.pack");
    sandbox.run("check --repair").expect(0).says("nothing lost");
    sandbox.fsck();
    assert_eq!(sandbox.ok("show 1 a"), "1\n");
}
