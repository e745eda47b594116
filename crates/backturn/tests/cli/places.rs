//! Where checkpoints live: `git.refs`, `store.path`, and a store that an earlier release wrote.

use crate::{
    prune::age,
    sandbox::{Sandbox, columns},
};

#[test]
fn turns_are_published_without_secrets_and_out_of_plain_git_s_sight() {
    let sandbox = Sandbox::in_git(
        "echo '.env\n*.log' > .gitignore; mkdir app; echo 0 > app/a; echo s3cret > app/.env; echo 0 > kept.log; git add -f kept.log",
    );
    sandbox.sh("git init -q --bare ../remote; printf '#!/bin/sh\ntouch ../ran' > .git/hooks/reference-transaction; chmod +x .git/hooks/reference-transaction");
    sandbox.sh("echo 'git.refs = true' > .backturn.toml; backturn --session not-trusted save; rm .backturn.toml; backturn config set git.refs true");
    let plain = || sandbox.sh("git log --decorate; git branch -a; git status --short");
    sandbox
        .sh("backturn --session s run -m 'private prompt' -- sh -c 'echo 1 > app/a; echo new > b'");
    let before = plain();
    sandbox.sh("echo mine > b; backturn --session s run -- sh -c 'echo 2 > app/a'");
    assert!(plain() == before && !before.contains("backturn") && !sandbox.beside("ran").exists());

    let refs = || sandbox.sh("git for-each-ref --format='%(refname:lstrip=3)' refs/backturn");
    assert_eq!(refs(), "s/0\ns/1\ns/2\n");
    let turn = "refs/backturn/checkpoints/s";
    assert_eq!(
        sandbox.sh(&format!("git show --name-only --format=%an {turn}/2")),
        "backturn\n\napp/a\n"
    );
    assert_eq!(
        sandbox.sh(&format!(
            "git diff --name-only HEAD {turn}/0; git diff --name-only {turn}/0 {turn}/1"
        )),
        "app/a\nb\n"
    );
    let all = sandbox.sh("git fsck --strict; git cat-file --batch-all-objects --batch | grep -ac -e s3cret -e 'private prompt' || true");
    assert_eq!(all, "0\n");
    assert_eq!(
        sandbox.sh("git push -q ../remote main; git ls-remote --refs ../remote | cut -f2"),
        "refs/heads/main\n"
    );

    sandbox.sh("git pack-refs --all; backturn --session s run -- true");
    age(&sandbox, 40);
    sandbox.sh("backturn --session t save; backturn prune; git fsck --strict --no-dangling; git rev-parse main");
    assert_eq!(refs(), "t/0\n");
}

#[test]
fn a_repository_that_cannot_take_them_is_left_alone() {
    let sandbox = Sandbox::new(
        "git init -q --object-format=sha256; echo 0 > a; backturn config set git.refs true",
    );
    sandbox.turn("echo 1 > a").says("not published");
    assert_eq!(
        sandbox.sh("git for-each-ref; git count-objects; backturn show 1 a"),
        "0 objects, 0 kilobytes\n1\n"
    );
}

#[test]
fn a_store_in_the_project_stays_out_of_git_and_of_itself_and_follows_a_rename() {
    let sandbox = Sandbox::in_git("echo 0 > a");
    sandbox.turn("echo 1 > a");
    sandbox.ok("config set store.path .backturn");
    sandbox.run("status").says("git clean -xfd");
    assert!(sandbox.store().starts_with(sandbox.project.join(".backturn")));
    sandbox.turn("echo 2 > a");
    assert_eq!(sandbox.sh("git status --short"), " M a\n");
    assert_eq!(sandbox.json("save")["file_count"], 1);
    sandbox.sh("backturn restore 0 -y; backturn prune; backturn check");
    assert_eq!(
        sandbox.sh("mv ../project ../renamed; backturn show 2 a; mv ../renamed ../project"),
        "2\n"
    );
    assert_eq!(columns(&sandbox.json("log")["turns"], "turn"), "1, 2");
    assert_eq!(sandbox.sh("cp -a . ../copy; cd ../copy; backturn --json save | grep -c '\"file_count\": *1[,}]'; backturn show 2 a 2>&1 | grep -c 'no turn'"), "1\n1\n");

    sandbox.ok(&format!("config set store.path {}", sandbox.beside("stores").display()));
    assert!(sandbox.store().starts_with(sandbox.beside("stores")));
    assert_eq!(sandbox.ok("show 1 a"), "1\n");
}

/// `tests/stores/README.md` says how each was made. They must never change.
fn with_released_store(format: u32) -> Sandbox {
    let sandbox = Sandbox::new("backturn save");
    let fixture = format!("{}/tests/stores/format-{format}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    sandbox.sh(&format!(
        "cd '{}'; mv backturn/workspace.json ..; rm -r ./*; tar -xzf '{fixture}' --no-same-owner
        mv ../workspace.json backturn; touch backturn/pruned",
        sandbox.store().display()
    ));
    sandbox.run("check").expect(0).says("sound");
    sandbox
}

#[test]
fn a_store_of_format_3_opens_whole() {
    let sandbox = with_released_store(3);
    let turns = sandbox.json("--session main log")["turns"].take();
    assert_eq!(columns(&turns[0]["refs"], "name new"), "refs/heads/spike null");
    assert_eq!(columns(&turns[0]["steps"], "command"), "git branch -D spike; rm -r data large.bin");
    assert_eq!(columns(&turns[1]["files"], "path by"), "/tmp/backturn-fixture/outside agent");
    // Turn 2 stays, because its file lies outside the sandbox.
    sandbox.sh("git init -q");
    let output = sandbox.ok("--session main revert 1 --git -y --force");
    assert!(!output.contains("cannot be brought back"), "{output}");
    sandbox.ok("--session main restore before:1 a -y --force");
    assert_eq!(
        sandbox.sh("cat a data/rows; wc -c < large.bin; git log --format=%s spike"),
        "one\nrows\n2000\ntwo\none\n"
    );
    sandbox.run("check").expect(0).says("sound");
    sandbox.fsck();
}

#[test]
fn a_store_of_format_2_opens_whole() {
    let sandbox = with_released_store(2);
    let log = sandbox.json("--session main log");
    assert_eq!(log["turns"][0]["partly_taken_back"], true);
    assert_eq!(columns(&log["turns"][1]["lost"], "path change"), "lost.dat deleted");
    let format = || std::fs::read_to_string(sandbox.store().join("backturn/format")).unwrap();
    assert_eq!(format(), "2\n", "reading changes nothing");
    sandbox.ok("--session main restore 2 -y --force");
    assert_eq!(format(), "3\n", "the release of format 2 would misread what is written now");
    assert_eq!((sandbox.read("a"), sandbox.read("b")), ("one\n".into(), "two\n".into()));
    sandbox.run("check").expect(0).says("sound");
    sandbox.fsck();
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let sandbox = with_released_store(1);
    let store = sandbox.store();
    let log = sandbox.json("--session main log");
    assert_eq!(
        columns(&log["turns"], "turn prompt"),
        "1 add a script, 2 edit in steps, 3 the newest"
    );
    sandbox.run("show old/1").expect(1).says("expired");

    let format = || std::fs::read_to_string(store.join("backturn/format")).unwrap();
    assert_eq!(format(), "1\n", "reading changes nothing");
    sandbox.ok("--session main restore good -y --force");
    assert_eq!(format(), "3\n", "the release of format 1 would drop what is written now");
    sandbox.run("check").expect(0).says("sound");
    let listing =
        sandbox.sh("find . -mindepth 1 -printf '%p %y %m %l\\n' | LC_ALL=C sort; cat a run.sh");
    assert_eq!(
        listing,
        "./a f 644 \n./empty d 700 \n./link l 777 a\n./run.sh f 755 \none\r\nexit\n"
    );
    assert_eq!(sandbox.ok("show main/2.1 a"), "two\n");
    sandbox.run("show main/1 .env").expect(1).says("forget");
    assert_eq!(columns(&log["turns"][1]["files"], "path by"), "a agent, mine user");
    sandbox.fsck();
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let sandbox = Sandbox::new("backturn completions bash > script; backturn man pages");
    let offered = sandbox.sh("bash -c '. ./script; COMP_WORDS=(backturn pru); COMP_CWORD=1; _backturn backturn pru backturn; echo $COMPREPLY'");
    assert_eq!(offered, "prune\n");
    assert!(
        sandbox.read("pages/backturn-undo.1").contains("on\\-conflict")
            && sandbox.has("pages/backturn.1")
    );
}

#[test]
fn a_store_that_cannot_be_reached_is_not_replaced() {
    let sandbox = Sandbox::new("backturn config set store.path $HOME/disk; echo only > a");
    sandbox.turn("rm a");
    sandbox.sh("mv ../home/disk ../away");
    for mount_point in ["true", "mkdir ../other; backturn -C ../other save"] {
        sandbox.sh(mount_point);
        for line in ["status", "save"] {
            sandbox.run(line).expect(1).says("cannot be reached");
        }
    }
    sandbox.sh("mv ../away/* ../home/disk; backturn undo -y");
    assert_eq!(sandbox.read("a"), "only\n");

    sandbox.sh("backturn config set store.path .backturn; backturn save; rm -r .backturn");
    sandbox.ok("save");
}
