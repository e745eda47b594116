//! Disks that refuse `chmod` or symlinks, and files that are mount points.

use super::mount::Mount;
use crate::sandbox::{Sandbox, columns, outcome};

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_disk_that_refuses_chmod_gets_the_files_and_checkpoints_keep_the_modes() {
    let sandbox = Sandbox::new("");
    let prepare = "mkdir -p real/bin; echo exit > real/bin/run; echo text > real/shared
        chmod 755 real/bin real/bin/run; chmod 666 real/shared";
    let _disk = Mount::new(&sandbox, "project", prepare, r#"bindfs --chmod-deny real "$1""#);
    sandbox.turn("rm -r bin shared");
    let undone = sandbox.sh("backturn undo -y 2>&1");
    assert!(undone.contains("refused the mode of shared"), "{undone}");
    assert_eq!(sandbox.sh("stat -c %a bin bin/run shared"), "755\n755\n644\n");
    assert_eq!(columns(&sandbox.json("diff 0 now")["files"], "path"), "");
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_plain_file_stands_in_for_a_symlink_that_the_disk_refuses() {
    let sandbox = Sandbox::new("echo old > a; ln -s a link; chmod 777 a");
    sandbox.turn("rm link; echo newer > a");
    // The project has moved to a stick, which is mounted where it was.
    sandbox.sh("rm a");
    let _disk = Mount::exfat(&sandbox, "project");
    sandbox.sh("echo newer > a");
    sandbox.run("undo -y").expect(0).says("a plain file holds the target of link");
    assert_eq!(sandbox.sh("cat a link"), "old\na");
    assert_eq!(columns(&sandbox.json("diff 0 now")["files"], "path"), "");

    let mut redo = sandbox.backturn("redo -y");
    outcome(redo.env("BACKTURN_FAULT", "journal-write:1:full"), b"")
        .expect(1)
        .says("put back as it was");
    assert_eq!(sandbox.sh("cat a link"), "old\na");
    sandbox.ok("redo -y");
    assert!(!sandbox.has("link"));
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_mounted_file_is_named_and_the_rest_goes_back() {
    let sandbox = Sandbox::new("echo old > a; touch conf");
    let file = Mount::new(&sandbox, "project/conf", "echo old > conf", r#"mount --bind conf "$1""#);
    sandbox.turn("echo newer > a; echo newer > conf");
    assert_eq!(columns(&sandbox.json("undo -y")["skipped"], "path reason"), "conf mount-point");
    assert_eq!(sandbox.sh("cat a conf"), "old\nnewer\n");

    file.unmount();
    sandbox.sh("echo newer > conf; backturn undo -y");
    assert_eq!(sandbox.read("conf"), "old\n");
}
