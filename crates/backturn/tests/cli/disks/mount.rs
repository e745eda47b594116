//! Real file systems, mounted inside a sandbox.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::sandbox::{Sandbox, outcome, wait_until};

/// A mount that lasts until it is dropped. Declare it after its sandbox, so that it goes first.
///
/// Each constructor takes the name of a folder beside the project, or `project` itself. A mount
/// hides what the folder held, so fill it afterwards.
pub struct Mount {
    point: PathBuf,
    /// Where its image or its source folders lie.
    backing: PathBuf,
    /// The shell command that mounts it on `$1`, from within `backing`.
    command: String,
}

impl Mount {
    /// It folds case. It has no modes, links or birth times, and numbers its inodes anew at each
    /// mount, in the order in which they are looked up.
    pub fn exfat(sandbox: &Sandbox, at: &str) -> Self {
        let prepare = "truncate -s 64M image; mkfs.exfat image";
        Self::new(sandbox, at, prepare, r#"mount -o loop -t exfat-fuse image "$1""#)
    }

    /// A file system of any kind: `prepare` runs once, and `command` at each mount.
    pub fn new(sandbox: &Sandbox, at: &str, prepare: &str, command: &str) -> Self {
        assert!(
            std::env::var_os("BACKTURN_TEST_DISKS").is_some(),
            "run scripts/test-disks, which keeps these mounts in a namespace of their own"
        );
        let backing = sandbox.beside(&format!("{}.backing", at.replace('/', "-")));
        let mount = Self { point: sandbox.beside(at), backing, command: command.to_owned() };
        fs::create_dir(&mount.backing).unwrap();
        if !mount.point.exists() {
            fs::create_dir_all(&mount.point).unwrap();
        }
        mount.sh(prepare);
        mount.sh(command);
        mount
    }

    pub fn remount(&self) {
        self.unmount();
        self.sh(&self.command);
    }

    pub fn unmount(&self) {
        // A process that another test is just starting may hold one of its files for a moment.
        wait_until(|| umount(&self.point, &[]));
        // A FUSE driver writes its image until it lets go of the loop device.
        wait_until(|| self.sh("[ ! -e image ] || losetup --associated image").is_empty());
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script, "sh"]).arg(&self.point).current_dir(&self.backing);
        outcome(&mut shell, b"").expect(0).out
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        umount(&self.point, &["--lazy"]); // The test may have unmounted it.
    }
}

fn umount(point: &Path, options: &[&str]) -> bool {
    Command::new("umount").args(options).arg(point).output().is_ok_and(|ran| ran.status.success())
}
