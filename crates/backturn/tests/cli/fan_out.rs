//! Several attempts in one command, compared, and one of them adopted.

use crate::{
    pty::Terminal,
    rewind::replay,
    sandbox::{Sandbox, columns, state_of},
};

const TRY: &str =
    "sh -c 'echo try-$BACKTURN_FORK >> a; echo noise >&2; echo I tried $BACKTURN_FORK'";

fn with_two_attempts() -> Sandbox {
    let sandbox = Sandbox::in_git("seq 3 > a; echo '*.bin' > .gitignore");
    sandbox.ok(&format!("fork now --count 2 -- {TRY}"));
    sandbox
}

#[test]
fn each_fork_has_a_repository_of_its_own_as_of_that_point() {
    let sandbox = Sandbox::in_git("echo a > a");
    sandbox
        .sh(r#"git config core.worktree "$PWD"; echo staged > b; git add b; backturn save -m then
        git commit -qm later; echo x >> a; git stash -q"#);
    let users_git = || state_of(&sandbox.project.join(".git"), true);
    let before = users_git();
    sandbox.ok("fork then --count 1 -- git commit -qm in-fork");
    let in_fork = |script: &str| sandbox.sh(&format!("cd ../project-fork-1; {script}"));
    assert_eq!(
        in_fork("git log --format=%s; git status --short; git stash list"),
        "in-fork\nstart\n"
    );
    assert_eq!(in_fork("git rev-parse --show-toplevel"), in_fork("pwd"));
    assert_eq!(users_git(), before);

    sandbox.sh("rm -rf .git");
    in_fork("git fsck");
}

#[test]
fn compare_finds_the_forks_and_shows_replies_times_tests_and_differences() {
    let sandbox = with_two_attempts();
    let forks = sandbox.json("compare -- grep -q try-2 a")["forks"].take();
    assert_eq!(columns(&forks, "number reply passed"), "1 I tried 1 false, 2 I tried 2 true");
    assert!(forks[0]["milliseconds"].is_u64());
    sandbox.run("compare").expect(0).says("Time").says("2 replied:\n  I tried 2");
    sandbox.sh("mkdir ../project-fork-2/sub; echo only > ../project-fork-2/sub/new");
    sandbox.run("compare 1 2 --diff").expect(0).says("-try-1\n+try-2").says("+++ b/sub/new");
    sandbox.run("compare 1 --diff").expect(2).says("needs two");
    sandbox.run("adopt 3 -y").expect(1).says("no fork 3");

    // A number is never given twice while its fork is there, and never takes another's folder.
    sandbox.sh("rm -r ../project-fork-1; mkdir ../project-fork-3");
    assert_eq!(columns(&sandbox.json("fork now --count 1")["forks"], "number"), "4");
    Sandbox::new("backturn save").run("compare").expect(1).says("has no forks");
}

#[test]
fn adopt_offers_to_delete_the_forks_and_they_can_be_recovered() {
    let sandbox = with_two_attempts();
    sandbox.sh("cd ../project-fork-1; echo unsaved > late.txt; git commit -qam mine");
    let mut terminal = Terminal::start(sandbox.backturn("adopt 2"));
    terminal.wait_for("Go ahead?").send("y\r").wait_for("Delete the 2 forks (1, 2)?").send("y\r");
    terminal.expect(0);
    assert_eq!(sandbox.read("a"), "1\n2\n3\ntry-2\n");
    assert!(!sandbox.has("../project-fork-1") && !sandbox.has("../project-fork-2"));

    sandbox.ok("recover ../project-fork-1 --git -y");
    assert_eq!(
        sandbox.sh("cd ../project-fork-1; cat late.txt; git log -1 --format=%s"),
        "unsaved\nmine\n"
    );
}

#[test]
fn a_fork_with_work_that_no_checkpoint_holds_is_never_deleted() {
    let sandbox = with_two_attempts();
    sandbox.sh(
        "backturn config set capture.max_file_size '1 KiB'; seq 9999 > ../project-fork-1/model.dat",
    );
    sandbox.run("adopt 2 -y").expect(0).says("--remove-forks");
    assert!(sandbox.has("../project-fork-2"));
    sandbox.run("adopt 2 -y --remove-forks").expect(0).says("no checkpoint holds model.dat");
    assert!(sandbox.has("../project-fork-1/model.dat") && !sandbox.has("../project-fork-2"));
}

#[test]
fn a_git_worktree_is_compared_and_adopted_from_the_commit_that_both_share() {
    let sandbox = Sandbox::in_git(
        "seq 9 > a; mkdir d; echo gone > d/gone; ln -s a link; echo .env > .gitignore",
    );
    sandbox.sh(
        "backturn save; git worktree add -q ../tree; sed -i s/1/mine/ a; git commit -qam mine
        cd ../tree; sed -i s/9/committed/ a; git rm -qr d; git commit -qam theirs
        mkdir sub; echo untracked > sub/new; echo SECRET > .env",
    );
    let compared = sandbox.json("compare ../tree")["forks"][0]["files"].take();
    assert_eq!(columns(&compared, "path change"), "a modified, d/gone deleted, sub/new added");

    sandbox.ok("adopt ../tree -y --remove-forks");
    assert_eq!(sandbox.sh("sed -n '1p;9p' a; cat sub/new"), "mine\ncommitted\nuntracked\n");
    assert!(!sandbox.has("d") && !sandbox.has(".env") && sandbox.has("../tree/a"));
    sandbox.ok("undo -y");
    assert_eq!(sandbox.sh("git status --short"), "");
    sandbox.sh("git clone -q . ../stranger");
    sandbox.run("adopt ../stranger -y").expect(1).says("not a fork");
}

#[test]
fn a_terminal_shows_a_row_for_each_fork_and_the_end_of_a_failure() {
    let sandbox = Sandbox::new("");
    let script =
        "echo step $BACKTURN_FORK; until [ -e ../go ]; do sleep 0.1; done; test $BACKTURN_FORK = 1";
    let mut terminal =
        Terminal::start(sandbox.backturn(&format!("fork now --count 2 -- sh -c '{script}'")));
    terminal.sees("1  running").sees("step 1").sees("step 2");
    sandbox.sh("touch ../go");
    terminal.expect(1);
    terminal.sees("1  done").sees("2  exit 1").sees("2 | step 2");
    assert!(!terminal.screen().contents().contains("running"));
}

#[test]
fn a_copy_of_the_conversation_ends_at_the_point_and_names_the_fork() {
    let (sandbox, _) = replay("claude");
    sandbox.run("fork 1.1 --count 1 --conversation").expect(1).says("inside turn 1");
    for (point, number, has_second_prompt) in [("1", 1, false), ("now", 2, true)] {
        let fork =
            sandbox.json(&format!("fork {point} --count 1 --conversation"))["forks"][0].take();
        let file = format!(
            "~/.claude/projects/*-project-fork-{number}/{}.jsonl",
            fork["session"].as_str().unwrap()
        );
        let copy = sandbox.sh(&format!("grep -v custom-title {file}"));
        assert!(
            copy.contains(&format!("project-fork-{number}/a.txt"))
                && !copy.contains("project/a.txt")
        );
        assert_eq!(copy.contains("[[t2]]"), has_second_prompt);
    }
    let plain = Sandbox::new("backturn run true");
    plain.run("fork 1 --count 1 --conversation").expect(3).says("no agent");
    assert!(!plain.has("../project-fork-1"));
}
