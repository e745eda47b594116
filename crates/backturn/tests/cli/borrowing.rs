//! A first checkpoint borrows git's blobs, and must never give back one that git had converted.

use std::fs::File;

use backturn_core::{Environment, Workspace};

use crate::sandbox::Sandbox;

/// Git with a filter that keeps a file's size, and leaves no trace in the settings.
const FILTERED_GIT: &str = "git -c filter.upper.clean='tr a-z A-Z'";
/// Too many files for the first checkpoint to hash them all.
const MANY_FILES: &str = "mkdir many; (cd many; seq 4001 | xargs touch)";
/// Attributes that were never committed, and so vanish without a trace.
const UNTRACKED: &str = "echo .gitattributes > .git/info/exclude";

/// A project in which git holds `docs/one.txt` and `docs/two.txt` in capitals, and calls both
/// unchanged. It has its first checkpoint, and upkeep waits until the returned lock is dropped.
fn converted_project(before_commit: &str, after_commit: &str) -> (Sandbox, File) {
    let sandbox = Sandbox::new(&format!(
        "git init -q; mkdir -p docs .git/info; echo one > docs/one.txt; echo two > docs/two.txt
         echo plain > plain; head -c 5000000 /dev/urandom > big
         echo '*.txt filter=upper' > docs/.gitattributes
         {before_commit}
         sleep 1; {FILTERED_GIT} add -A; {FILTERED_GIT} commit -qm start
         {after_commit}
         git gc -q"
    ));
    assert_eq!(sandbox.sh("git show :docs/one.txt; git diff-files --name-only '*.txt'"), "ONE\n");
    // Through the library, which starts no upkeep behind the test's back.
    let env = Environment::isolated(sandbox.beside("data"));
    let workspace = Workspace::open(&env, &sandbox.project).unwrap();
    workspace.save(None).unwrap();
    let upkeep = File::create(workspace.store_path().unwrap().join("backturn/tidy.lock")).unwrap();
    upkeep.lock().unwrap();
    assert_eq!(sandbox.json("status")["borrowing"], true);
    (sandbox, upkeep)
}

fn traceless_project() -> (Sandbox, File) {
    converted_project(&format!("{MANY_FILES}; {UNTRACKED}"), "rm docs/.gitattributes")
}

/// Both converted files go before any upkeep has run, and must come back exactly.
#[track_caller]
fn assert_exact_at_once(before_commit: &str, after_commit: &str) {
    let (sandbox, _upkeep) = converted_project(before_commit, after_commit);
    sandbox.turn("rm docs/one.txt docs/two.txt");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.sh("cat docs/one.txt docs/two.txt"), "one\ntwo\n");
}

#[test]
fn a_small_project_is_hashed_at_once() {
    assert_exact_at_once(UNTRACKED, "rm docs/.gitattributes");
}

#[test]
fn attributes_of_an_earlier_commit_are_a_sign() {
    assert_exact_at_once(MANY_FILES, "git rm -q docs/.gitattributes; git commit -qm plain");
}

#[test]
fn attributes_whose_removal_is_only_staged_are_a_sign() {
    assert_exact_at_once(MANY_FILES, "git rm -q docs/.gitattributes");
}

#[test]
fn attributes_that_are_newer_than_the_file_are_a_sign() {
    assert_exact_at_once(&format!("{MANY_FILES}; {UNTRACKED}"), ": > docs/.gitattributes");
}

#[test]
fn a_filter_in_the_settings_is_a_sign() {
    assert_exact_at_once(
        &format!("{MANY_FILES}; {UNTRACKED}"),
        "rm docs/.gitattributes; git config filter.upper.clean 'tr a-z A-Z'",
    );
}

#[test]
fn upkeep_mends_every_checkpoint_that_holds_a_wrong_blob() {
    let (sandbox, upkeep) = traceless_project();
    sandbox.turn("echo changed > plain");
    sandbox.ok("label 1 kept");
    drop(upkeep);
    sandbox.ok("tidy");
    assert_eq!(sandbox.sh("for p in 0 kept; do backturn show $p docs/one.txt; done"), "one\none\n");

    sandbox.turn("rm docs/one.txt");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.read("docs/one.txt"), "one\n");
    sandbox.run("undo -y").expect(0).says("plain changed before the first checkpoint was verified");
    assert_eq!(sandbox.read("plain"), "plain\n");
    sandbox.ok("check");
    sandbox.fsck();
}

#[test]
fn a_file_is_verified_before_an_edit_tool_writes_it() {
    let (sandbox, _upkeep) = traceless_project();
    sandbox.sh("backturn turn begin; backturn turn step edit plain; echo new > plain
         backturn turn step edit docs/one.txt; echo new > docs/one.txt; backturn turn end");
    let undone = sandbox.run("undo -y").expect(0);
    assert!(!format!("{undone:?}").contains("verified"), "{undone:?}");
    assert_eq!(sandbox.sh("cat docs/one.txt plain"), "one\nplain\n");
}

#[test]
fn a_changed_file_beside_a_converted_one_is_not_restored_from_git() {
    let (sandbox, _upkeep) = traceless_project();
    sandbox.turn("echo new > docs/one.txt");
    sandbox.run("restore 0 -y").says("does not hold docs/one.txt");
    assert_eq!(sandbox.sh("cat docs/one.txt; backturn show 0 docs/two.txt"), "new\ntwo\n");
}

#[test]
fn a_fork_gets_the_true_content() {
    let (sandbox, _upkeep) = traceless_project();
    sandbox.ok("fork 0 ../fork");
    assert_eq!(sandbox.read("../fork/docs/one.txt"), "one\n");
}

#[test]
fn a_folder_that_took_another_s_place_does_not_change_the_past() {
    let (sandbox, upkeep) =
        converted_project(&format!("{MANY_FILES}; mkdir a b; echo a > a/f; echo b > b/f"), "");
    sandbox.turn("mv a c; mv b a");
    drop(upkeep);
    sandbox.ok("tidy");
    assert_eq!(sandbox.ok("show 0 a/f"), "a\n");
}
