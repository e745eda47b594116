//! The user's git is theirs, and the store depends on none of it.

use std::fs;

use crate::sandbox::{Sandbox, columns, outcome, state_of};

/// Enough packed content for the first checkpoint to borrow it.
const PACKED: &str = "head -c 5000000 /dev/urandom > big; echo a > a; git add -A; git commit -qm big; git gc -q; sleep 1; git status";

#[test]
fn nothing_in_git_changes_whatever_state_it_is_in() {
    let mut sandbox = Sandbox::in_git("echo 1 > a; echo 1 > b");
    sandbox.sh(
        "git checkout -qb side; echo side > a; git commit -qam side; git checkout -q main; echo main > a; git commit -qam main
         git rebase side || true; echo staged > b; git add b; echo unstaged > b; touch .git/index.lock
         git config commit.gpgSign true; git config core.fsmonitor 'touch ../ran'; rm ../home/.gitconfig; mkdir -p .git/hooks
         for hook in pre-commit post-checkout reference-transaction post-index-change; do
             printf '#!/bin/sh\\ntouch ../ran; exit 1\\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
         done",
    );
    for (name, file) in
        [("GIT_DIR", "wrong"), ("GIT_INDEX_FILE", "wrong-index"), ("GIT_OBJECT_DIRECTORY", "wrong")]
    {
        sandbox.variables.push((name, sandbox.beside(file).display().to_string()));
    }
    let (git, files) = (state_of(&sandbox.project.join(".git"), true), sandbox.state());
    sandbox.turn("rm a b; echo c > c");
    sandbox.ok("restore 0 -y");
    assert_eq!((state_of(&sandbox.project.join(".git"), true), sandbox.state()), (git, files));
    assert!(!sandbox.has("../ran") && !sandbox.has("../wrong") && !sandbox.has("../wrong-index"));
}

#[test]
fn a_repository_of_another_owner_works() {
    let sandbox = Sandbox::unprivileged("git init -q; echo a > a; git add a; git commit -qm start");
    // As root, the test's own user is not the repository's owner.
    let as_self = |line: &str| {
        let mut command = std::process::Command::new(&sandbox.program);
        command.env_clear().env("HOME", sandbox.beside("home")).current_dir(&sandbox.project);
        outcome(command.args(line.split(' ')), b"").expect(0);
    };
    as_self("save");
    sandbox.sh("rm a");
    as_self("restore 0 -y");
    assert_eq!(sandbox.sh("git status --porcelain; test -O a"), "");
}

#[test]
fn a_moved_head_is_named_and_stays() {
    let sandbox = Sandbox::in_git("echo a > a");
    sandbox.turn("echo b > a");
    let refs = sandbox.sh("git checkout -qb topic; git commit -qam more; git show-ref --head");
    sandbox.run("restore 0 -y").expect(0).says("HEAD has moved");
    assert_eq!(sandbox.sh("git show-ref --head"), refs);
    sandbox.run("log").says("git branch switch").says("topic");
}

#[test]
fn git_shows_and_pushes_nothing_of_backturns() {
    let sandbox = Sandbox::in_git("echo a > a");
    let look = "git log --all --oneline; git status --porcelain --ignored; git count-objects -v; rm -rf ../mirror
                git init -q --bare ../mirror; git push -q --mirror ../mirror; git -C ../mirror show-ref";
    let before = sandbox.sh(look);
    sandbox.turn("echo b > a");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.sh(look), before);
}

#[test]
fn no_git_is_needed_on_the_path() {
    let mut sandbox = Sandbox::in_git("echo a > a");
    sandbox.variables.push(("PATH", "/nonexistent".to_owned()));
    sandbox.ok("run -- /bin/sh -c 'echo b > a'");
    sandbox.run("diff").expect(0).says("+b");
    sandbox.ok("restore 0 -y");
    assert_eq!(sandbox.read("a"), "a\n");
}

#[test]
fn borrowed_packs_outlive_git_and_are_let_go() {
    for ruin in [
        "rm -rf .git",
        "git checkout -q --orphan new; git rm -qrf .; git branch -D main; git reflog expire --expire=now --all; git gc -q --prune=now",
    ] {
        let sandbox = Sandbox::in_git("echo only in history > old");
        let old =
            sandbox.sh(&format!("git rev-parse HEAD:old; git rm -q old; ({PACKED}) > /dev/null"));
        let (before, packs) =
            (sandbox.state(), state_of(&sandbox.project.join(".git/objects"), true));
        // Through the library, which starts no upkeep behind the test's back.
        let env = backturn_core::Environment::isolated(sandbox.beside("data"));
        backturn_core::Workspace::open(&env, &sandbox.project).unwrap().save(None).unwrap();
        let store =
            fs::read_dir(sandbox.beside("data/stores")).unwrap().next().unwrap().unwrap().path();
        let upkeep = fs::File::create(store.join("backturn/tidy.lock")).unwrap();
        upkeep.lock().unwrap();
        let status = sandbox.json("status");
        assert!(
            status["borrowing"] == true && status["store_size"].as_u64().unwrap() < 250_000,
            "{status}"
        );
        assert_eq!(state_of(&sandbox.project.join(".git/objects"), true), packs);

        sandbox.sh(&format!("{ruin}; rm -f a big"));
        sandbox.ok("restore 0 -y");
        assert_eq!(sandbox.state(), before);
        drop(upkeep);
        sandbox.ok("tidy");
        assert_eq!(sandbox.json("status")["borrowing"], false);
        sandbox.sh(&format!("rm a big; ! git --git-dir {} cat-file -e {old}", store.display()));
        sandbox.ok("restore 0 -y");
        assert_eq!(sandbox.state(), before);
        sandbox.fsck();
    }
}

#[test]
fn only_blobs_that_git_holds_verbatim_are_borrowed() {
    let sandbox = Sandbox::in_git(
        r"printf 'crlf text\nupper filter=upper\n' > .gitattributes; git config filter.upper.clean 'tr a-z A-Z'
          printf 'a\r\n' > crlf; echo lower > upper; echo old > assumed; echo old > racy",
    );
    sandbox.sh(&format!("{PACKED}; git update-index --assume-unchanged assumed; echo new > assumed; touch -r racy ../then; echo new > racy; touch -r ../then racy"));
    let before = sandbox.state();
    sandbox.turn("rm crlf upper assumed racy big");
    sandbox.ok("tidy");
    sandbox.ok("restore 0 -y");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn every_kind_of_repository_works() {
    let kinds = [
        "git init -q --object-format=sha256",
        // Git before 2.45 has no reftable, and makes an ordinary repository here.
        "git -c init.defaultRefFormat=reftable init -q --ref-format=reftable || git init -q",
        "git init -q; git config core.splitIndex true",
        "git init -q; git config feature.manyFiles true",
        "git init -q ../origin; cd ../origin; echo far > far; git add far; git commit -qm far; git config uploadpack.allowFilter true
         cd ../project; git clone -q --filter=blob:none \"file://$PWD/../origin\" .",
    ];
    std::thread::scope(|scope| {
        for kind in kinds {
            scope.spawn(move || {
                let sandbox = Sandbox::new(&format!("{kind}\necho '*.log' > .gitignore; echo kept > kept.log; git add -f kept.log; {PACKED}"));
                let before = sandbox.state();
                sandbox.turn("rm a big kept.log");
                sandbox.sh("git checkout -qb topic");
                assert_eq!(columns(&sandbox.json("diff 1")["files"], "path"), "a, big, kept.log", "{kind}");
                sandbox.run("restore 0 -y").expect(0).says("topic");
                assert_eq!(sandbox.state(), before, "{kind}");
                sandbox.ok("tidy");
                sandbox.fsck();
            });
        }
    });
}

#[test]
fn stock_git_reads_the_store_and_may_collect_it() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.turn_in("--session one", "echo b > a");
    let git = format!("git --git-dir {}", sandbox.store().display());
    assert_eq!(
        sandbox
            .sh(&format!("{git} show refs/backturn/checkpoints/one/1:a; {git} gc -q --prune=now")),
        "b\n"
    );
    sandbox.turn("echo c > a");
    sandbox.ok("restore 0 -y");
    assert_eq!(sandbox.read("a"), "a\n");
    sandbox.fsck();
}
