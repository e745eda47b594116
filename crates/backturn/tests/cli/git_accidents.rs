//! What an agent does to the project's git, and `--git`, which takes that back.

use crate::sandbox::{Sandbox, columns, state_of};

/// All that git says of a repository. It fails if `git fsck` finds anything.
pub fn look(sandbox: &Sandbox) -> String {
    sandbox.sh("git fsck --strict --no-dangling 2>&1 | grep -vE '^(notice|hint)' && exit 1
        git symbolic-ref -q HEAD || git rev-parse HEAD
        git for-each-ref; git ls-files -s -v; git stash list --format='%H %gs'
        git status --porcelain=2; git status | grep -iE 'rebas|merg|cherry|revert' || true
        cat .git/config 2>/dev/null || true")
}

const COLLECT: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

/// Two commits on main, and a branch with one more.
pub fn project_with(init_options: &str) -> Sandbox {
    Sandbox::new(&format!(
        "git init -q {init_options}; seq 9 > a; git add a; git commit -qm one
        echo b > b; git add b; git commit -qm two
        git switch -qc spike; echo c > c; git add c; git commit -qm spike; git switch -q main"
    ))
}

fn project() -> Sandbox {
    project_with("")
}

#[test]
fn a_deleted_branch_is_named_stops_undo_and_comes_back_after_a_collection() {
    let sandbox = project();
    let tip = sandbox.sh("git rev-parse spike").trim().to_owned();
    sandbox.turn("echo first >> a");
    let before = look(&sandbox);
    sandbox.turn(&format!("git branch -qD spike; {COLLECT}"));
    let deletion = format!("deleted branch spike (was {tip:.7})");
    sandbox.run("log").says(&deletion);
    let log = sandbox.json("log");
    assert_eq!(
        columns(&log["turns"][1]["refs"], "name old new"),
        format!("refs/heads/spike {tip} null")
    );

    let untouched = state_of(&sandbox.project, true);
    sandbox.run("undo -y").expect(3).says(&deletion).says("backturn undo --git");
    assert_eq!(state_of(&sandbox.project, true), untouched);

    let deleted = look(&sandbox);
    sandbox.run("undo --git -y").expect(0).says("Done.");
    assert_eq!(look(&sandbox), before);
    assert!(sandbox.sh("git reflog spike").contains("backturn: undo of turn 2"));
    assert_eq!(sandbox.json("log")["turns"][1]["taken_back"], true);
    sandbox.ok("redo -y");
    assert_eq!(look(&sandbox), deleted);
    sandbox.fsck();
}

#[test]
fn a_hard_reset_goes_back_with_the_staged_and_the_unstaged_version() {
    for options in ["", "--object-format=sha256", "--ref-format=reftable"] {
        let has_option = Sandbox::new("").sh(&format!("git init -q {options} && echo yes || true"));
        if has_option.is_empty() {
            continue; // Git has had reftable since 2.45.
        }
        let sandbox = project_with(options);
        sandbox
            .sh("echo 1 >> a; git stash -q; echo 2 >> a; git stash -q; echo 3 >> a; git stash -q");
        sandbox.sh("echo staged > b; git add b; echo unstaged > b; touch new; git add -N new");
        let before = look(&sandbox);
        sandbox.turn(&format!("git reset -q --hard HEAD~; git stash drop -q 1; {COLLECT}"));
        sandbox.run("log").says("dropped stash");
        sandbox.ok("undo --git -y");
        assert_eq!(look(&sandbox), before, "{options}");
        assert_eq!(sandbox.sh("git show :b; cat b"), "staged\nunstaged\n");

        sandbox.turn("rm -rf .git");
        sandbox.ok("undo --git -y");
        assert_eq!(look(&sandbox), before, "{options}");
    }
}

#[test]
fn git_can_follow_after_the_files_have_gone_back() {
    let sandbox = project();
    sandbox.turn("echo first > first");
    let before = look(&sandbox);
    sandbox.turn("git reset -q --hard HEAD~");
    let undone = sandbox.run("undo -y").expect(0);
    undone.says("dropped 1 commit from main").says("Only a part went back").says("undo --git");
    assert_eq!(sandbox.json("log")["turns"][1]["partly_taken_back"], true);
    sandbox.ok("undo --git -y");
    assert_eq!(look(&sandbox), before);
    assert!(sandbox.has("first"), "the second undo finished the same turn");
    sandbox.ok("undo --git -y");
    assert!(!sandbox.has("first"));
}

#[test]
fn only_an_undo_with_git_counts_a_turn_that_just_commits() {
    let sandbox = project();
    sandbox.turn("echo more >> a");
    let before = look(&sandbox);
    sandbox.turn("git commit -qam more");
    sandbox.run("undo -n").says("Undo of turn 1").says("added 1 commit to main");
    sandbox.ok("undo --git -y");
    assert_eq!(look(&sandbox), before);
}

#[test]
fn a_deleted_repository_is_rebuilt_and_redo_sets_it_aside() {
    let sandbox = project();
    sandbox.sh("git remote add origin ../nowhere; git tag -am first v1; echo secret >> .git/info/exclude
        printf '#!/bin/sh\\ntouch ../ran' > .git/hooks/reference-transaction; chmod +x .git/hooks/*");
    let before = look(&sandbox);
    sandbox.turn("rm -rf .git").says("removed .git");
    assert_eq!(columns(&sandbox.json("log")["turns"][0]["lost"], "path"), "");
    sandbox.run("undo -y").expect(3).says("removed .git");
    assert!(!sandbox.has(".git"));
    sandbox.ok("undo --git -y");
    assert!(!sandbox.beside("ran").exists(), "no hook runs");
    assert_eq!(look(&sandbox), before);
    sandbox.sh("test -x .git/hooks/reference-transaction; grep -q secret .git/info/exclude");

    sandbox.run("redo -y").expect(0).says("moved into the store");
    assert!(!sandbox.has(".git"));
    sandbox.ok("undo --git -y");
    assert_eq!(look(&sandbox), before);
}

#[test]
fn every_kind_of_damage_to_the_repository_goes_back() {
    for damage in [
        "rm -rf .git; git init -q; git add -A; git commit -qm fresh",
        "rm -rf .git/*",
        "rm -rf .git/objects",
        "rm -rf .git/objects/*",
        "rm .git/HEAD",
        "rm -rf .git/refs",
        "echo junk > .git/index",
        "echo '[broken' >> .git/config",
        "git remote remove origin",
        "git branch -m spike spike/inner",
        "git checkout -q --orphan other; git commit -qm other; git branch -qD main",
        "git update-index --assume-unchanged a; git update-index --skip-worktree b",
    ] {
        let sandbox = project();
        sandbox.sh("git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main");
        let before = look(&sandbox);
        sandbox.turn(damage);
        sandbox.ok("undo --git -y");
        assert_eq!(look(&sandbox), before, "{damage}");
    }
}

#[test]
fn an_aborted_rebase_is_under_way_again() {
    let sandbox = project();
    sandbox.sh("echo other > c; git add c; git commit -qm other; git switch -q spike
        git rebase -q main >/dev/null 2>&1 || true; echo settled > c");
    let before = look(&sandbox);
    sandbox.turn("git rebase --abort");
    sandbox.run("undo --git -y").expect(0).says("ended the rebase");
    assert_eq!(look(&sandbox), before);
    sandbox.sh("git add c; GIT_EDITOR=true git rebase --continue >/dev/null 2>&1");
    assert_eq!(sandbox.sh("git show spike:c; git branch --show-current"), "settled\nspike\n");
}

#[test]
fn the_users_later_work_in_git_stays() {
    let sandbox = project();
    sandbox.turn("git branch -qD spike; git config agent.was here; echo x > x; git add x");
    sandbox.sh("echo mine > b; git stash -q -- b; git commit -qm mine --allow-empty --only
        git config core.editor mine; echo staged > y; git add y");
    sandbox.ok("undo --git -y");
    let settings = "git config agent.was || true; git config core.editor";
    assert_eq!(
        sandbox.sh(&format!(
            "git log -1 --format=%s; git branch; git stash list | wc -l; git status -s; {settings}"
        )),
        "mine\n* main\n  spike\n1\nA  y\nmine\n"
    );
}

#[test]
fn a_branch_that_both_moved_is_a_conflict() {
    for command in ["undo", "restore before:1", "rewind 1 --code", "rewind 1 --code --exact"] {
        let sandbox = project();
        let start = sandbox.sh("git rev-parse main");
        sandbox.turn("echo agent >> a; git commit -qam agent; git branch -qD spike");
        sandbox.sh("git commit -qm mine --allow-empty");
        let untouched = state_of(&sandbox.project, true);
        sandbox.run(&format!("{command} --git -y")).expect(3).says("refs/heads/main");
        assert_eq!(state_of(&sandbox.project, true), untouched, "{command}");

        sandbox.ok(&format!("{command} --git -y --on-conflict keep"));
        assert_eq!(sandbox.sh("git log -1 --format=%s; git branch"), "mine\n* main\n  spike\n");
        sandbox.ok("redo -y");
        sandbox.ok(&format!("{command} --git -y --on-conflict revert"));
        assert_eq!(sandbox.sh("git rev-parse main; git status -s"), start, "{command}");
    }
}

#[test]
fn a_restore_brings_back_what_the_user_dropped_and_keeps_what_they_added() {
    let sandbox = project();
    sandbox.ok("save -m good");
    sandbox.sh("git branch -qD spike; git branch mine; git reset -q --hard HEAD~");
    sandbox.ok("restore good --git -y");
    assert_eq!(
        sandbox.sh("git log -1 --format=%s; git branch; git status -s"),
        "two\n* main\n  mine\n  spike\n"
    );
}

#[test]
fn a_switch_goes_back_without_a_doubt() {
    let sandbox = project();
    let before = look(&sandbox);
    sandbox.turn("git switch -q spike; echo more >> c; git commit -qam more");
    sandbox.run("undo -y").expect(3).says("--git");
    let undone = sandbox.run("undo --git -y").expect(0);
    assert!(!undone.out.contains("stays where it is"), "{undone:?}");
    assert_eq!(look(&sandbox), before);
}

#[test]
fn a_pushed_commit_is_warned_of_and_the_remote_branch_stays() {
    let sandbox = project();
    sandbox.sh(
        "git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main",
    );
    sandbox.turn("git commit -qm one --allow-empty; git push -q origin main; git commit -qm two --allow-empty");
    let pushed = sandbox.sh("git rev-parse origin/main");
    sandbox.run("undo --git -y").expect(0).says("already pushed (1 commit)");
    assert_eq!(sandbox.sh("git rev-parse origin/main"), pushed);
}

#[test]
fn a_commit_in_another_worktree_is_not_this_turns() {
    let sandbox = project();
    sandbox.sh("git worktree add -q ../other spike");
    sandbox.turn("echo x > x; git -C ../other commit -qm theirs --allow-empty");
    sandbox.ok("undo --git -y");
    assert_eq!(sandbox.sh("git log -1 --format=%s spike"), "theirs\n");
}

#[test]
fn a_worktree_that_git_has_forgotten_is_joined_again() {
    let mut sandbox = project();
    sandbox.sh("git worktree add -q ../other spike");
    sandbox.project = sandbox.beside("other");
    sandbox.sh("echo staged > c; git add c");
    let before = look(&sandbox);
    sandbox.turn("rm .git; cd ../project; git worktree prune; git branch -qD spike");
    sandbox.ok("undo --git -y");
    assert_eq!(look(&sandbox), before);
}

#[test]
fn nothing_changes_while_git_is_busy_or_missing() {
    let mut sandbox = project();
    sandbox.turn("git reset -q --hard HEAD~");
    for lock in ["index.lock", "refs/heads/main.lock"] {
        sandbox.sh(&format!("touch .git/{lock}"));
        let untouched = state_of(&sandbox.project, true);
        assert_ne!(sandbox.run("undo --git -y").says(".lock").status, 0);
        assert_eq!(state_of(&sandbox.project, true), untouched);
        sandbox.sh(&format!("rm .git/{lock}"));
    }
    sandbox.variables.push(("PATH", sandbox.beside("bin").display().to_string()));
    sandbox.run("log").expect(0).says("dropped 1 commit from main");
    sandbox.run("undo --git -y").expect(1).says("needs git");
    assert!(!sandbox.has("b"));
}

#[test]
fn a_crash_or_a_failure_leaves_files_and_git_on_the_same_side() {
    for accident in
        ["git stash drop -q 1; git reset -q --hard HEAD~; git switch -qc new", "rm -rf .git b"]
    {
        for fault in ["kill", "fail"] {
            for arrival in 1.. {
                let sandbox = project();
                sandbox.sh("for n in 1 2 3; do echo $n >> a; git stash -q; done");
                let before = look(&sandbox);
                sandbox.turn(accident);
                let look =
                    || if sandbox.has(".git") { look(&sandbox) } else { sandbox.sh("ls -A") };
                let after = look();
                let mut undo = sandbox.backturn("undo --git -y");
                undo.env("BACKTURN_FAULT", format!("git-write:{arrival}:{fault}"));
                let undone = crate::sandbox::outcome(&mut undo, b"").expect_success_or_fault(fault);
                sandbox.ok("status");
                let now = look();
                assert!(now == before || now == after, "{accident}, {fault} {arrival}:\n{now}");
                if undone.status == 0 {
                    assert!(now == before && arrival > 3);
                    break;
                }
            }
        }
    }
}

#[test]
fn a_deleted_project_is_recovered_with_its_repository_at_once_or_afterwards() {
    for at_once in [true, false] {
        let sandbox = project();
        sandbox.sh("echo mine >> a");
        let before = look(&sandbox);
        sandbox.turn("rm -rf ../project");
        let from_outside = |line: &str| {
            let mut command = sandbox.backturn(line);
            crate::sandbox::outcome(command.current_dir(sandbox.beside("")), b"").expect(0)
        };
        if at_once {
            from_outside("recover project --git -y").says("Done.");
        } else {
            from_outside("recover project -y").says("Only a part").says("project/.git --git");
            sandbox.run("recover").says("can come back with --git");
            from_outside("recover project/.git --git -y").says("Done.");
        }
        assert_eq!(look(&sandbox), before);
    }
}
