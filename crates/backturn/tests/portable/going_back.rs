//! Recording, looking, going back, and looking after the store.

use std::{fs, path::Path};

use crate::project::{Project, columns, json, output};

const BEFORE: &str = "empty/ gone=x src/a=1\r\n2\r\n3\r\n4\r\n5\r\n";
const AFTER: &str = "new/deep/b=b src/a=one\r\n2\r\n3\r\n4\r\n5\r\n";

fn after_a_turn() -> Project {
    let project = Project::new(&[("src/a", "1\r\n2\r\n3\r\n4\r\n5\r\n"), ("gone", "x")]);
    fs::create_dir(project.root.join("empty")).unwrap();
    project.turn(|| {
        project.write("src/a", "one\r\n2\r\n3\r\n4\r\n5\r\n");
        project.write("new/deep/b", "b");
        project.remove("gone");
        project.remove("empty");
    });
    project
}

#[test]
fn a_turn_is_shown_and_undone_beside_the_users_edit_and_redone() {
    let project = after_a_turn();
    assert_eq!(
        columns(&project.json("log")["turns"][0]["files"], "path change by"),
        "empty deleted agent, gone deleted agent, new/deep/b added agent, src/a modified agent"
    );
    assert!(project.ok("diff 1").contains("+++ b/src/a\n"));
    project.write("src/a", "one\r\n2\r\n3\r\n4\r\nmine\r\n");
    project.ok("undo --yes");
    assert_eq!(project.listing(), BEFORE.replace('5', "mine"));
    project.ok("redo --yes");
    assert_eq!(project.listing(), AFTER.replace('5', "mine"));
    project.ok("restore 0 --yes");
    assert_eq!(project.listing(), BEFORE);
    assert!(project.ok("check").contains("sound"));
}

#[test]
fn an_undo_that_is_killed_at_any_move_is_completed_or_rolled_back() {
    for arrival in 1..=7 {
        let project = after_a_turn();
        let mut undo = project.backturn("undo --yes");
        let killed = undo.env("BACKTURN_FAULT", format!("move:{arrival}:kill")).output().unwrap();
        assert!(!killed.status.success(), "{arrival}");
        project.ok("save");
        assert!([BEFORE, AFTER].contains(&&*project.listing()), "{arrival}: {}", project.listing());
    }
}

#[test]
fn a_read_only_file_and_a_very_long_path_go_back() {
    let long = format!("{}file", "a-folder-with-a-long-name/".repeat(16));
    let project = Project::new(&[(&long, "old"), ("locked", "old")]);
    let locked = project.root.join("locked");
    backturn_sys::fs::set_mode_at(&locked, 0o444).unwrap();
    project.turn(|| {
        project.remove("a-folder-with-a-long-name");
        project.remove("locked");
        project.write("locked", "newer");
        backturn_sys::fs::set_mode_at(&locked, 0o444).unwrap();
    });
    project.ok("undo --yes");
    assert_eq!(project.listing(), format!("{long}=old locked=old"));
    assert!(locked.metadata().unwrap().permissions().readonly());
}

#[test]
fn a_deleted_file_and_the_deleted_project_are_recovered() {
    let project = after_a_turn();
    assert!(project.ok("recover").contains("gone"));
    project.ok("recover gone --yes");
    assert_eq!(project.listing(), format!("gone=x {AFTER}"));
    project.remove("");
    output(project.backturn("recover --yes").arg(&project.root), "", 0);
    assert_eq!(project.listing(), format!("gone=x {AFTER}"));
}

#[test]
fn history_follows_a_renamed_project() {
    let mut project = after_a_turn();
    let renamed = project.root.with_file_name("renamed");
    fs::rename(&project.root, &renamed).unwrap();
    project.root = renamed;
    project.ok("undo --yes");
    assert_eq!(project.listing(), BEFORE);
}

#[test]
#[ignore = "it is the command that another test bisects with"]
fn the_current_folder_is_not_broken() {
    assert!(!Path::new("broken").exists());
}

#[test]
fn bisect_finds_the_turn_that_broke_a_test() {
    let project = Project::new(&[("a", "a")]);
    for name in ["fine", "broken", "later"] {
        project.turn(|| project.write(name, name));
    }
    let mut bisect = project.backturn("--json bisect --");
    bisect.arg(std::env::current_exe().unwrap().canonicalize().unwrap());
    let found = json(bisect.args(["--ignored", "the_current_folder_is_not_broken"]));
    assert_eq!((&found["turn"], &found["by"]), (&2.into(), &"agent".into()));
}

#[test]
fn a_fork_is_adopted() {
    let project = after_a_turn();
    project.ok("fork 0 ../fork");
    project.write("../fork/idea", "good");
    project.ok("adopt ../fork --yes");
    assert_eq!(project.listing(), format!("idea=good {AFTER}"));
}

#[test]
fn packs_are_merged_and_pruned_and_a_secret_is_forgotten() {
    let project = Project::new(&[("key", "secret")]);
    for turn in 1..=10 {
        project.ok("--session old turn begin");
        let mut random = fastrand::Rng::with_seed(turn);
        project.write("a", &(0..5000).map(|_| random.alphanumeric()).collect::<String>());
        project.ok("--session old turn end");
    }
    project.remove("a");
    project.ok("--session new save");
    output(project.backturn("config set retention.max_size").arg("1 KiB"), "", 0);
    project.ok("prune");
    assert!(output(&mut project.backturn("show old/3 a"), "", 1).contains("old"));
    project.ok("forget key --yes");
    assert!(
        output(&mut project.backturn("--session new show 0 key"), "", 1)
            .contains("backturn forget")
    );
    assert!(project.ok("check").contains("sound"));
}
