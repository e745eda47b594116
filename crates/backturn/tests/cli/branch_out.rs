//! Forks, and exporting turns.

use crate::sandbox::{Sandbox, columns, outcome, state_of};

#[test]
fn forks_run_side_by_side_and_one_is_adopted() {
    let sandbox =
        Sandbox::in_git("seq 9 > a; echo deps > .gitignore; mkdir deps; echo lib > deps/lib");
    sandbox.turn("echo later > later");
    // Each waits for the other, so they cannot run one after the other.
    let race = "touch $HOME/$BACKTURN_FORK; until test -e $HOME/1 -a -e $HOME/2; do sleep 0.02; done; cat deps/lib; echo $BACKTURN_FORK >> a";
    sandbox.run(&format!("fork 0 ../x ../y -m try -- sh -c '{race}'")).expect(0).says("../y | lib");
    assert!(!sandbox.has("../x/later"));
    assert_eq!(columns(&sandbox.json("-C ../y log")["turns"], "turn prompt"), "1 try");
    assert_eq!(
        columns(
            &sandbox.json("compare ../x ../y -- sh -c 'tail -1 a | grep 2'")["forks"],
            "added passed"
        ),
        "1 false, 1 true"
    );

    sandbox.sh("(echo mine; cat a) > b; mv b a");
    let before = sandbox.state();
    sandbox.run("adopt ../y").expect(3).says("M a  +1 -0");
    sandbox.ok("adopt ../y -y");
    assert_eq!(sandbox.sh("head -1 a; tail -1 a; cat later"), "mine\n2\nlater\n");
    sandbox.run("adopt ../x -y").expect(3).says("Conflicts");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.state(), before);
}

#[test]
fn a_fork_is_exact_independent_and_never_overwrites() {
    let sandbox = Sandbox::new(
        "mkdir empty ../taken; echo a > a; chmod 600 a; ln -s a link; touch ../taken/mine; backturn save",
    );
    sandbox.run("fork 0 ../fine ../taken").expect(1).says("not an empty folder");
    sandbox.run("fork 0 inside").expect(1).says("inside the workspace");
    sandbox.run("adopt ../taken -y").expect(1).says("not a fork");
    assert!(!sandbox.has("../fine"));
    sandbox.ok("fork now ../copy");
    assert_eq!(state_of(&sandbox.beside("copy"), true), sandbox.state());
    sandbox.sh(&format!(
        "echo b >> ../copy/a; test $(cat a) = a; rm -r {}",
        sandbox.store().display()
    ));
    sandbox.ok("-C ../copy restore 0 -y");
    assert_eq!(sandbox.read("../copy/a"), "a\n");
}

#[test]
fn exported_turns_apply_with_git_am() {
    let setup = r"seq 30 > a; echo .env > .gitignore; printf 'x\r\n' > crlf";
    let (sandbox, twin) = (Sandbox::in_git(setup), Sandbox::in_git(setup));
    let prompt = "Grüße =?\n\n---\ndiff --git a/x b/x\nFrom me\nthe end";
    let script = r"echo one >> a; echo SECRET > .env; printf 'y\r\n' >> crlf; printf '\0' > binary";
    outcome(sandbox.backturn("run -m").args([prompt, "--", "sh", "-c", script]), b"").expect(0);
    sandbox.sh("echo mine > mine; (echo mine; cat a) > b; mv b a");
    sandbox.turn("true");
    sandbox.turn("echo two >> a; mv crlf renamed");
    outcome(twin.command("git").arg("am"), &sandbox.run("export").expect(0).stdout).expect(0);
    assert_eq!(twin.sh("git log --format=%s"), "echo two >> a; mv crlf renamed\nGrüße =?\nstart\n");
    assert!(twin.sh("git log --format=%b").contains("the end"));
    sandbox.sh("rm .env mine; tail -n +2 a > b; mv b a");
    assert_eq!(twin.state(), sandbox.state());
    assert_eq!(sandbox.ok("export 3 -o ../out").lines().count(), 1);
}

#[test]
fn a_fork_is_adopted_again_from_where_it_last_was() {
    let sandbox = Sandbox::new("echo 0 > a; backturn fork now ../f");
    for content in ["1", "2", "0", "3"] {
        sandbox.sh(&format!("echo {content} > ../f/a; backturn adopt ../f -y"));
        assert_eq!(sandbox.read("a").trim(), content);
    }
    sandbox.run("adopt ../f -y").expect(0).says("Nothing to adopt");
    for (upkeep, content) in [("prune", "4"), ("forget other -y", "3")] {
        sandbox.sh(&format!(
            "cd ../f; echo {content} | tee a other; backturn save; backturn config set retention.max_size 1B; backturn {upkeep}"
        ));
        assert_eq!(sandbox.sh("backturn adopt ../f -y >&2; cat a").trim(), content);
    }
    assert_eq!(sandbox.sh("echo 0 > a; backturn adopt ../f -y >&2; cat a"), "3\n");
    assert_eq!(sandbox.sh("(backturn undo -y; backturn adopt ../f -y) >&2; cat a"), "3\n");
}

#[test]
fn an_export_leaves_out_what_was_reverted() {
    let sandbox = Sandbox::new("");
    sandbox.turn("echo 1 > a; echo 1 > b");
    let files = |line| sandbox.ok(line).matches("diff --git").count();
    sandbox.ok("revert 1 b -y");
    assert_eq!((files("export"), files("export 1")), (1, 2));
    sandbox.ok("redo -y");
    assert_eq!(files("export"), 2);
}
