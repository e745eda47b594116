//! `workspaces`: listing the protected folders, and dropping one's store.

use std::fs::{self, File};

use crate::{
    pty::Terminal,
    sandbox::{Sandbox, columns, state_of},
};

/// The project, and beside it `gone`, whose folder was deleted. The project was used last.
fn two_workspaces() -> Sandbox {
    Sandbox::new(
        "mkdir ../gone; echo g > ../gone/g; backturn -C ../gone save; rm -r ../gone
        echo a > a; backturn save",
    )
}

fn listed(sandbox: &Sandbox, names: &str) -> String {
    let top = sandbox.beside("").display().to_string();
    columns(&sandbox.json("workspaces")["workspaces"], names).replace(&top, "")
}

#[test]
fn every_folder_is_listed_with_its_size_and_last_use() {
    assert_eq!(listed(&Sandbox::new(""), "workspace"), "");
    let sandbox = two_workspaces();
    assert_eq!(listed(&sandbox, "workspace gone sessions"), "project false 1, gone true 1");
    let own = &sandbox.json("workspaces")["workspaces"][0];
    assert_eq!(own["size"], sandbox.json("status")["store_size"]);
    assert_eq!(own["last_used"], sandbox.json("sessions")["sessions"][0]["last_used"]);
    sandbox.run("workspaces").expect(0).says("gone  (the folder is gone)");
}

#[test]
fn a_renamed_folder_and_a_store_that_cannot_be_read_are_named_as_such() {
    let sandbox = Sandbox::new("mkdir ../old; backturn -C ../old save; mv ../old ../new");
    assert_eq!(listed(&sandbox, "workspace moved_to"), "old new");
    sandbox.sh("for store in ../data/stores/*; do echo 99 > $store/backturn/format; done");
    sandbox.run("workspaces").expect(0).says("has format 99");
    sandbox.run("workspaces --drop ../new -y").expect(1).says("has format 99");
}

#[test]
fn a_drop_deletes_that_store_and_its_links_and_nothing_else() {
    let sandbox = two_workspaces();
    let store = sandbox.store();
    let name = store.file_name().unwrap().to_str().unwrap().to_owned();
    let mut expected = state_of(&sandbox.beside(""), true);
    expected.retain(|path, item| !format!("{path:?} {item:?}").contains(&name));

    assert_eq!(sandbox.json("workspaces --drop . -y")["applied"], true);
    assert_eq!(state_of(&sandbox.beside(""), true), expected);
    assert_eq!(listed(&sandbox, "workspace"), "gone");
    sandbox.ok("save");
    sandbox.ok("recover ../gone -y");
}

#[test]
fn a_drop_asks_first() {
    let sandbox = two_workspaces();
    sandbox.run("workspaces --drop ../gone -n").expect(0).says("may destroy the last copy");
    sandbox.run("workspaces --drop ../gone").expect(3).says("Add --yes");
    for (answer, status, left) in [("n\n", 3, "project, gone"), ("y\n", 0, "project")] {
        let mut terminal = Terminal::start(sandbox.backturn("workspaces --drop ../gone"));
        terminal.wait_for("[y/N]").send(answer).expect(status);
        assert_eq!(listed(&sandbox, "workspace"), left);
    }
}

#[test]
fn only_a_workspaces_own_folder_or_store_names_it() {
    let sandbox = two_workspaces();
    sandbox.sh("mkdir sub");
    for path in ["sub", "..", "../data", "../data/stores", "../nowhere"] {
        sandbox.run(&format!("workspaces --drop {path} -y")).expect(1).says("is not a workspace");
    }
    sandbox.ok(&format!("workspaces --drop {} -y", sandbox.store().display()));
    assert_eq!(listed(&sandbox, "workspace"), "gone");
}

#[test]
fn a_store_that_is_in_use_is_not_dropped() {
    let sandbox = two_workspaces();
    for name in ["lock", "tidy.lock", "daemon.lock"] {
        let lock = File::create(sandbox.store().join("backturn").join(name)).unwrap();
        lock.lock().unwrap();
        sandbox.run("workspaces --drop . -y").expect(3).says("the store is in use");
        lock.unlock().unwrap();
    }
    sandbox.run("run -- backturn workspaces --drop . -y").expect(3).says("is live");

    sandbox.turn("echo b > a");
    let mut waiting = Terminal::start(sandbox.backturn("undo"));
    waiting.wait_for("[y/N]");
    sandbox.run("workspaces --drop . -y").expect(3).says("has it open");
    waiting.send("y\n").expect(0);
    assert_eq!(sandbox.read("a"), "a\n");
}

#[test]
fn a_store_in_another_place_goes_without_its_neighbours() {
    let sandbox = Sandbox::new("mkdir ../disk; echo keep > ../disk/other; echo a > a");
    sandbox.ok(&format!("config set store.path {}", sandbox.beside("disk").display()));
    sandbox.ok("save");
    sandbox.sh("mv ../disk ../unmounted");
    sandbox.run("workspaces").expect(0).says("cannot be reached");
    sandbox.sh("mv ../unmounted ../disk");
    sandbox.ok("workspaces --drop . -y");
    assert_eq!(sandbox.sh("ls -A ../disk"), "other\n");
    assert_eq!(fs::read_dir(sandbox.beside("data/stores")).unwrap().count(), 0);
}
