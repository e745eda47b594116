//! A disk that takes `README.md` and `readme.md` for one name.

use super::mount::Mount;
use crate::{
    hooks::Player,
    sandbox::{Sandbox, columns, outcome},
};

/// Runs `test` in a project on such a disk, which `setup` fills.
fn on_exfat(setup: &str, test: impl FnOnce(&Sandbox)) {
    let sandbox = Sandbox::new("");
    let _disk = Mount::exfat(&sandbox, "project");
    sandbox.sh(setup);
    test(&sandbox);
}

fn names(sandbox: &Sandbox) -> String {
    sandbox.sh("find . -mindepth 1 | cut -c3- | LC_ALL=C sort | xargs").trim().to_owned()
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_file_that_a_tool_names_in_another_case_is_the_agents() {
    on_exfat("mkdir Docs; echo old > Docs/Été.md", |sandbox| {
        let agent = Player::claude(sandbox);
        agent.prompt("1", "edit");
        agent.tool(Some("docs/éTÉ.MD"), "echo newer > Docs/Été.md");
        agent.stop();
        let files = sandbox.json("log")["turns"][0]["files"].take();
        assert_eq!(columns(&files, "path by"), "Docs/Été.md agent");
    });
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn the_user_may_name_the_project_and_its_paths_in_any_case() {
    on_exfat("mkdir -p App/Src; echo one > App/Src/Main.c; echo two > App/Gone.c", |sandbox| {
        sandbox.turn_in("-C App", "echo changed > Src/Main.c; rm Gone.c");
        assert_eq!(
            sandbox.json("-C aPP/src status")["store"],
            sandbox.json("-C App status")["store"]
        );
        assert_eq!(sandbox.ok("-C app show 0 gone.C"), "two\n");
        assert_eq!(columns(&sandbox.json("-C app log GONE.C")["turns"], "turn"), "1");
        sandbox.ok("-C app revert 1 src/main.c -y");
        sandbox.ok("recover app/gone.c -y");
        assert_eq!(names(sandbox), "App App/Gone.c App/Src App/Src/Main.c");
        assert_eq!(sandbox.read("App/Src/Main.c"), "one\n");
    });
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_rename_of_just_the_case_goes_back() {
    on_exfat("mkdir Src; echo a > Src/a; echo text > README", |sandbox| {
        sandbox.turn("mv Src other; mv other src; mv README other; mv other readme");
        sandbox.ok("undo -y");
        assert_eq!(names(sandbox), "README Src Src/a");
        sandbox.ok("redo -y");
        assert_eq!(names(sandbox), "readme src src/a");
        sandbox.ok("restore 0 readme -y");
        assert_eq!(names(sandbox), "README src src/a");
    });
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_crash_during_such_a_rename_loses_neither_name() {
    for arrival in 1..=2 {
        on_exfat("echo text > README", |sandbox| {
            sandbox.turn("mv README other; mv other readme");
            let mut undo = sandbox.backturn("undo -y");
            undo.env("BACKTURN_FAULT", format!("journal-write:{arrival}:kill"));
            assert!(outcome(&mut undo, b"").was_killed);
            let next = sandbox.run("save").expect(0);
            assert!(next.err.ends_with("has been completed\n"), "{next:?}");
            assert_eq!(names(sandbox), "README");
        });
    }
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_name_that_is_taken_in_another_case_stays_and_the_rest_goes_back() {
    on_exfat("mkdir Src; echo a > Src/a; echo old > README; echo old > b", |sandbox| {
        sandbox.turn("rm README; mv Src other; mv other src; echo newer > b");
        sandbox.sh("echo mine > readme; echo mine > src/mine");
        let undone = sandbox.json("undo -y");
        assert_eq!(columns(&undone["skipped"], "path reason"), "README in-the-way, Src in-the-way");
        assert_eq!(names(sandbox), "b readme src src/a src/mine");
        assert_eq!(sandbox.sh("cat b readme"), "old\nmine\n");
    });
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn forget_covers_every_spelling_past_and_future() {
    on_exfat("echo first-secret > Key", |sandbox| {
        sandbox.turn("rm Key; echo second-secret > KEY");
        sandbox.ok("forget key -y");
        sandbox.turn("rm KEY; echo third-secret > kEy");
        let store = sandbox.store();
        let all =
            format!("git --git-dir '{}' cat-file --batch-all-objects --batch", store.display());
        // The prompts are these commands, so only whole lines count.
        assert_eq!(sandbox.sh(&format!("{all} | grep -axc '[a-z]*-secret' || true")), "0\n");
    });
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_store_on_such_a_disk_keeps_sessions_apart_that_differ_by_case() {
    let sandbox = Sandbox::new("");
    let _disk = Mount::exfat(&sandbox, "data");
    sandbox.turn_in("--session ses_Ab", "echo one > a");
    sandbox.turn_in("--session ses_ab", "echo two > a");
    sandbox.run("check").expect(0).says("sound");
    sandbox.ok("restore ses_Ab/1 -y");
    assert_eq!(sandbox.read("a"), "one\n");
    sandbox.ok("prune");
    sandbox.fsck();
}
