//! backturn on real mounts. `scripts/test-disks` runs these tests, which are otherwise ignored.

mod mount;

use self::mount::Mount;
use crate::sandbox::Sandbox;

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_turn_on_exfat_is_taken_back_after_a_remount() {
    let sandbox = Sandbox::new("");
    let disk = Mount::exfat(&sandbox, "project");
    sandbox.sh("echo old > a");
    sandbox.turn("rm a");
    disk.remount();
    sandbox.ok("undo --yes");
    assert_eq!(sandbox.read("a"), "old\n");
}
