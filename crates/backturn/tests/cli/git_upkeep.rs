//! What the store keeps of the project's git: its size, its pruning, and other disks.

use std::{os::unix::fs::MetadataExt, path::Path};

use crate::{
    git_accidents::{look, project_with},
    sandbox::{Sandbox, columns, outcome},
};

const COLLECT: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

/// Whether the store keeps the object that `revision` named in the project.
fn keeps(sandbox: &Sandbox, id: &str) -> bool {
    let objects = sandbox.store().join("backturn/git-objects/sha1");
    let ask = format!(
        "GIT_OBJECT_DIRECTORY='{}' git cat-file -e {id} && echo yes || true",
        objects.display()
    );
    !sandbox.sh(&ask).is_empty()
}

fn id_of(sandbox: &Sandbox, revision: &str) -> String {
    sandbox.sh(&format!("git rev-parse {revision}")).trim().to_owned()
}

#[test]
fn a_prune_keeps_what_a_checkpoint_needs_and_no_second_copy_of_the_rest() {
    let sandbox = project_with("");
    sandbox.sh("head -c 2000000 /dev/urandom > big; git add big; git commit -qm big; git rm -q big
        git commit -qm small; echo staged > a; git add a; echo other > a");
    let before = look(&sandbox);
    sandbox.turn(&format!("git branch -qD spike; git reset -q; {COLLECT}"));
    sandbox
        .sh(&format!("git commit -qm later --allow-empty; {COLLECT}; git reset -q --soft HEAD~"));
    let size = || sandbox.json("status")["store_size"].as_u64().unwrap();
    assert!(size() > 2_000_000, "git has repacked, so the old files are the store's alone");
    sandbox.ok("prune");
    assert!(size() < 1_000_000, "{}", size());

    sandbox.sh("rm -rf .git");
    sandbox.ok("restore before:1 --git -y");
    assert_eq!(look(&sandbox), before);
    sandbox.run("check").expect(0).says("sound");
    sandbox.fsck();
}

#[test]
fn a_deleted_branch_goes_with_the_last_checkpoint_that_knows_it() {
    let sandbox = project_with("");
    let tip = id_of(&sandbox, "spike");
    sandbox.turn_in("--session old", &format!("git branch -qD spike; {COLLECT}"));
    sandbox.ok("prune");
    assert!(keeps(&sandbox, &tip));
    sandbox.sh(
        "backturn --session new save; backturn config set retention.max_age '1 second'; sleep 1.1",
    );
    sandbox.ok("prune");
    assert!(!keeps(&sandbox, &tip));
    assert!(keeps(&sandbox, &id_of(&sandbox, "main")));
}

#[test]
fn forgetting_a_committed_path_drops_the_commits_that_git_no_longer_has() {
    let sandbox = project_with("");
    let secret = id_of(&sandbox, "spike:c");
    sandbox.turn(&format!("echo x > untracked; git branch -qD spike; {COLLECT}"));
    assert_eq!(sandbox.json("forget untracked -y")["drops_git_states"], false);
    assert!(keeps(&sandbox, &secret));
    assert_eq!(sandbox.json("forget c -y")["drops_git_states"], true);
    sandbox.turn("git commit -qm next --allow-empty");
    assert!(!keeps(&sandbox, &secret));
    sandbox.ok("undo --git -y");
    assert_eq!(sandbox.sh("git log -1 --format=%s"), "two\n");
    sandbox.fsck();
}

#[test]
fn without_links_the_objects_are_copied() {
    let sandbox = project_with("");
    sandbox.ok("config set store.borrow_packs false");
    let before = look(&sandbox);
    sandbox.ok("save");
    assert_eq!(sandbox.sh("find .git/objects -type f -links +1"), "");
    sandbox.turn("rm -rf .git");
    sandbox.ok("undo --git -y");
    assert_eq!(look(&sandbox), before);
}

#[test]
fn a_store_on_another_disk_rebuilds_a_repository_and_sets_one_aside() {
    let mut sandbox = project_with("");
    let device = |dir: &Path| dir.metadata().map(|metadata| metadata.dev()).ok();
    let disks = ["/dev/shm", env!("CARGO_TARGET_TMPDIR")].map(Path::new);
    let is_other = |dir: &&Path| dir.is_dir() && device(dir) != device(&sandbox.project);
    let Some(other_disk) = disks.into_iter().find(is_other) else { return };
    let home = tempfile::tempdir_in(other_disk).unwrap();
    sandbox.variables.push(("BACKTURN_HOME", home.path().display().to_string()));

    let before = look(&sandbox);
    sandbox.turn("rm -rf .git");
    sandbox.ok("undo --git -y");
    assert_eq!(look(&sandbox), before);
    sandbox.sh("echo mine > .git/notes");
    sandbox.ok("redo -y");
    assert_eq!(sandbox.sh("ls -A"), "a\nb\n");
    let set_aside = sandbox.store().join("backturn/git-set-aside");
    assert_eq!(sandbox.sh(&format!("cat '{}'/*/git/notes", set_aside.display())), "mine\n");
}

#[test]
fn of_a_repository_too_large_to_copy_what_no_remote_has_is_kept() {
    let sandbox = project_with("");
    // Git ignores a pack without an index, and a sparse file takes no space.
    sandbox.sh(
        "git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main
        truncate -s 300M .git/objects/pack/pack-large.pack; echo staged > a; git add a
        backturn config set store.borrow_packs false",
    );
    sandbox.run("save").expect(0).says("no remote has");
    sandbox.sh("rm .git/objects/pack/pack-large.pack");
    assert_eq!(sandbox.json("status")["git"], "unpushed");
    assert!(!keeps(&sandbox, &id_of(&sandbox, "main:b")));
    let before = look(&sandbox);
    sandbox.turn(&format!("git branch -qD spike; git reset -q --hard; {COLLECT}"));
    sandbox.ok("prune");
    sandbox.ok("undo --git -y");
    assert_eq!(look(&sandbox), before);

    sandbox.turn("rm -rf .git");
    sandbox.run("undo --git -y").expect(1).says("git fetch");
    assert_eq!(sandbox.sh("ls -A"), "a\nb\n");
    sandbox.sh("git init -q; git fetch -q ../remote main");
    sandbox.ok("undo --git -y --on-conflict revert");
    assert_eq!(look(&sandbox), before);
}

#[test]
fn what_no_state_holds_is_still_called_lost() {
    let sandbox = project_with("");
    sandbox.sh("mkdir -p .git/lfs/objects; echo data > .git/lfs/objects/large");
    sandbox.sh("echo 'rm -rf .git' > ../script");
    sandbox.ok("run -- sh ../script");
    assert_eq!(columns(&sandbox.json("log")["turns"][0]["lost"], "path"), ".git/lfs/objects");

    let sandbox = project_with("");
    sandbox.ok("config set capture.git false");
    sandbox.turn("mv .git ../gone; rm -rf ../gone");
    assert_eq!(columns(&sandbox.json("log")["turns"][0]["lost"], "path"), ".git");
}

#[test]
fn submodules_worktrees_and_lfs_files_come_back_with_a_deleted_repository() {
    for accident in ["rm -rf .git", "rm -rf ../project"] {
        let sandbox = project_with("");
        sandbox.sh("git clone -q . ../library; git worktree add -q ../other spike
            git -c protocol.file.allow=always submodule add -q ../library library; git commit -qm library
            git -C library commit -qm unpushed --allow-empty
            mkdir -p .git/lfs/objects/ab; echo data > .git/lfs/objects/ab/large");
        let others =
            "git -C library log --oneline; git -C ../other status -sb; cat .git/lfs/objects/*/*";
        let before = (look(&sandbox), sandbox.sh(others));
        sandbox.turn(accident);
        let path = if sandbox.project.exists() { "project/.git" } else { "project" };
        let mut recover = sandbox.backturn(&format!("recover {path} --git -y"));
        outcome(recover.current_dir(sandbox.beside("")), b"").expect(0).says("Done.");
        assert_eq!((look(&sandbox), sandbox.sh(others)), before, "{accident}");
        sandbox.ok("redo -y");
        assert!(!sandbox.has(".git"));
        sandbox.ok("recover . --git -y");
        assert_eq!((look(&sandbox), sandbox.sh(others)), before, "{accident}, again");
    }
}

#[test]
fn shallow_and_sparse_clones_are_rebuilt() {
    for setup in [
        "--depth 1 file://$PWD/../source .",
        "../source .; git sparse-checkout set --sparse-index in",
    ] {
        let sandbox = Sandbox::new(&format!(
            "git init -q ../source; (cd ../source; mkdir in out; echo 1 > in/a; echo 2 > out/b
            git add .; git commit -qm one; git commit -qm two --allow-empty); git clone -q {setup}"
        ));
        let before = look(&sandbox);
        sandbox.turn("rm -rf .git");
        sandbox.ok("undo --git -y");
        assert_eq!(look(&sandbox), before, "{setup}");
    }
}
