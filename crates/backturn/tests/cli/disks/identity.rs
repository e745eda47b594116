//! Disks whose inode numbers and times of birth prove nothing.

use super::mount::Mount;
use crate::sandbox::Sandbox;

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_project_that_gets_anothers_inode_does_not_get_its_history() {
    for shop_is_gone in [false, true] {
        let sandbox = Sandbox::new("");
        let disk = Mount::exfat(&sandbox, "project");
        sandbox
            .sh("mkdir shop blog; echo code > shop/code; echo shop > shop/a; echo blog > blog/a");
        disk.remount();
        sandbox.turn_in("-C shop", "rm code");
        let inode = sandbox.sh("stat -c %i shop");
        if shop_is_gone {
            sandbox.sh("mv shop elsewhere");
        }
        disk.remount();
        assert_eq!(sandbox.sh("stat -c %i blog"), inode);
        sandbox.run("-C blog undo -y").expect(1).says("nothing is recorded");
        assert!(!sandbox.has("blog/code"));
    }
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_project_is_no_stranger_after_a_new_mount_or_a_rename() {
    let sandbox = Sandbox::new("");
    let disk = Mount::exfat(&sandbox, "project");
    sandbox.sh("mkdir app other; for name in a b c d; do echo old > app/$name; done");
    sandbox.turn_in("-C app", "rm a b c d; echo new > e; echo new > f");
    disk.remount();
    sandbox.sh("ls other; backturn -C app status; mv app renamed");
    let restored = sandbox.run("-C renamed restore 0 -y").expect(0);
    assert!(!format!("{restored:?}").contains("made anew"), "{restored:?}");
    assert_eq!(sandbox.sh("ls renamed"), "a\nb\nc\nd\n");
}

fn overlay(sandbox: &Sandbox) -> Mount {
    let prepare =
        "mkdir -p lower/app upper work; for name in a b c d; do echo old > lower/app/$name; done";
    let command = r#"mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work "$1""#;
    Mount::new(sandbox, "project", prepare, command)
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn a_project_in_a_containers_image_stays_itself_at_its_first_write() {
    let sandbox = Sandbox::new("");
    let _disk = overlay(&sandbox);
    sandbox.turn_in("-C app", "rm a b c d; echo new > e");
    let restored = sandbox.run("-C app restore 0 -y").expect(0);
    assert!(!format!("{restored:?}").contains("made anew"), "{restored:?}");
    assert_eq!(sandbox.sh("ls app"), "a\nb\nc\nd\n");
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn another_project_in_its_place_is_a_stranger_on_an_overlay_too() {
    let sandbox = Sandbox::new("");
    let _disk = overlay(&sandbox);
    sandbox.turn_in("-C app", "echo new > a");
    sandbox.sh("rm -r app; mkdir app; echo other > app/e");
    sandbox.run("-C app restore 0 -y").expect(3).says("a different project");
}
