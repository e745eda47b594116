//! A store on a disk that has no byte left.

use super::mount::Mount;
use crate::sandbox::Sandbox;

const FILL: &str = "cat /dev/zero > ../data/fill 2>/dev/null || true";

fn small_disk(sandbox: &Sandbox) -> Mount {
    Mount::new(sandbox, "data", "", r#"mount -t tmpfs -o size=12m none "$1""#)
}

fn free_kib(sandbox: &Sandbox) -> u64 {
    sandbox.sh("df -k --output=avail ../data | tail -1").trim().parse().unwrap()
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn prune_frees_space_and_can_do_so_again() {
    let sandbox = Sandbox::new("head -c 1000000 /dev/urandom > keep");
    let _disk = small_disk(&sandbox);
    for round in 1..=2 {
        // Under the small limit, the store would prune itself before the disk is full.
        sandbox.ok("config set retention.max_size '1 GiB'");
        for _ in 0..4 {
            sandbox.turn_in(&format!("--session old{round}"), "head -c 1500000 /dev/urandom > f");
        }
        sandbox.turn_in(&format!("--session new{round}"), "rm f");
        sandbox.turn_in(&format!("--session newest{round}"), "date +%N > g");
        sandbox.ok("config set retention.max_size '1 KiB'");
        sandbox.sh(FILL);
        sandbox.ok("prune");
        assert!(free_kib(&sandbox) > 4000, "round {round}");
        sandbox.run("check").expect(0).says("sound");
        sandbox.sh("rm ../data/fill");
    }
}

#[test]
#[ignore = "mounts a disk; run scripts/test-disks"]
fn forget_happens_whole_or_not_at_all() {
    let sandbox = Sandbox::new("echo secret > key; head -c 1000000 /dev/urandom > large");
    let _disk = small_disk(&sandbox);
    sandbox.turn("echo newer > a");
    sandbox.sh(FILL);
    sandbox.run("forget key -y").expect(3).says("Nothing was changed");
    sandbox.sh("rm ../data/fill; rm key; backturn restore 0 -y");
    assert_eq!(sandbox.read("key"), "secret\n");
    sandbox.ok("forget key -y");
    sandbox.run("show 0 key").expect(1).says("removed by `backturn forget`");
}
