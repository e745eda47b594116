//! Random trees and random changes, restored to random points. Real git is the oracle for the
//! ignore rules and the tree ids.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use fastrand::Rng;

use crate::sandbox::{Item, Sandbox, State, outcome};

const NAMES: [&[u8]; 12] = [
    b"a",
    b"a.b",
    b"a0",
    b"b",
    b"x.log",
    b"build",
    b" s p",
    b"-d",
    b"new\nline",
    b"[ab]",
    "日本".as_bytes(),
    b"\xff\xfe",
];
const RULES: [&str; 12] = [
    "*.log", "!x.log", "build/", "/a", "a*", "!a0", "b/**", "**/b", "[ab]", "\\[ab]", "!*/", "a/*",
];

fn random_path(rng: &mut Rng) -> PathBuf {
    // Few names lead to folders, so that changes often meet.
    let depth = rng.usize(0..3);
    (0..=depth)
        .map(|level| {
            OsStr::from_bytes(NAMES[rng.usize(..if level < depth { 6 } else { NAMES.len() })])
        })
        .collect()
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

pub fn change(rng: &mut Rng, root: &Path) {
    let mut path = root.to_owned();
    for name in &random_path(rng) {
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            remove(&path);
            fs::create_dir(&path).unwrap();
        }
        path.push(name);
    }
    let found = path.symlink_metadata().ok();
    match rng.u8(..10) {
        0 if found.is_some_and(|found| !found.is_symlink()) => {
            fs::set_permissions(
                &path,
                fs::Permissions::from_mode(
                    if path.is_dir() { 0o700 } else { 0o600 } | rng.u32(..0o200),
                ),
            )
            .unwrap();
        }
        1 => {
            let rules: String = (0..rng.usize(..4))
                .map(|_| format!("{}\n", RULES[rng.usize(..RULES.len())]))
                .collect();
            fs::write(path.with_file_name(".gitignore"), rules).unwrap();
        }
        2 => drop(fs::rename(&path, root.join(OsStr::from_bytes(NAMES[rng.usize(..NAMES.len())])))),
        kind => {
            remove(&path);
            match kind {
                3 => {}
                4 => fs::create_dir(&path).unwrap(),
                5 => symlink(random_path(rng), &path).unwrap(),
                _ => fs::write(
                    &path,
                    (0..rng.usize(..6)).map(|_| b"ab\r\n\0"[rng.usize(..5)]).collect::<Vec<_>>(),
                )
                .unwrap(),
            }
        }
    }
}

/// The tree that git makes of the project, and the part of `state` that it does not ignore.
fn ask_git(sandbox: &Sandbox, state: &State) -> (String, State) {
    let tree =
        sandbox.sh("export GIT_INDEX_FILE=../index; rm -f ../index; git add -A; git write-tree");
    let paths: Vec<u8> = state
        .keys()
        .flat_map(|path| [b"./", path.as_os_str().as_bytes(), b"\0"].concat())
        .collect();
    let mut git = sandbox.command("git");
    let answer = outcome(git.args(["check-ignore", "--no-index", "--stdin", "-z"]), &paths);
    assert!(answer.status < 2, "{answer:?}");
    let ignored: Vec<&[u8]> = answer
        .stdout
        .split(|&byte| byte == 0)
        .filter_map(|path| path.strip_prefix(b"./"))
        .collect();
    (
        tree,
        state
            .clone()
            .into_iter()
            .filter(|(path, _)| !ignored.contains(&path.as_os_str().as_bytes()))
            .collect(),
    )
}

fn check(seed: u64) {
    let (mut rng, sandbox) = (Rng::with_seed(seed), Sandbox::new("git init -q"));
    // Git is the oracle for the ignore rules, so what it ignores must stay out of the trees.
    sandbox.ok("config set capture.data false");
    let mut points: Vec<(String, State, State)> = Vec::new();
    for round in 0..8 {
        (0..if round == 0 { 30 } else { rng.usize(1..12) })
            .for_each(|_| change(&mut rng, &sandbox.project));
        let before = sandbox.state();
        let (tree, visible) = ask_git(&sandbox, &before);
        if round == 0 || rng.u8(..3) > 0 {
            let id = sandbox.json("save")["id"].as_str().unwrap().to_owned();
            assert_eq!(
                sandbox.sh(&format!("git --git-dir ../data/stores/* rev-parse {id}^{{tree}}")),
                tree,
                "seed {seed}"
            );
            points.push((id, before, visible));
            continue;
        }

        let (id, whole, wanted) = &points[rng.usize(..points.len())];
        let applied = sandbox.json(&format!("restore {id} -y"))["applied"] == true;
        let after = sandbox.state();
        for (path, item) in wanted {
            assert_eq!(after.get(path), Some(item), "seed {seed}: {path:?} did not come back");
        }
        let is_ignored = |path: &Path, all: &State, seen: &State| {
            path.ancestors().any(|above| all.contains_key(above) && !seen.contains_key(above))
        };
        let is_spared =
            |path: &Path| is_ignored(path, &before, &visible) || is_ignored(path, whole, wanted);
        for (path, item) in after.iter().filter(|(path, _)| !wanted.contains_key(*path)) {
            let holds_spared = matches!(item, Item::Folder(_))
                && after.keys().any(|below| below.starts_with(path) && is_spared(below));
            assert!(
                before.get(path) == Some(item) && (is_spared(path) || holds_spared),
                "seed {seed}: {path:?} should be gone"
            );
        }
        for path in before.keys().filter(|path| is_spared(path) && !after.contains_key(*path)) {
            let was_in_the_way = path.ancestors().any(|above| {
                wanted.get(above).is_some_and(|item| !matches!(item, Item::Folder(_)))
            });
            assert!(was_in_the_way, "seed {seed}: {path:?} was left out, and is deleted");
        }
        if applied {
            sandbox.ok("redo -y");
        }
        assert_eq!(sandbox.state(), before, "seed {seed}");
    }
    sandbox.fsck();
}

/// Going back over a random turn never deletes an ignored file that the turn added, never has a
/// conflict, and brings back every file that the plan does not name.
fn check_with_data(seed: u64) {
    let (mut rng, sandbox) = (Rng::with_seed(seed), Sandbox::new("git init -q"));
    sandbox.sh("printf '/b\n/build\na0\n' > .git/info/exclude");
    (0..30).for_each(|_| change(&mut rng, &sandbox.project));
    for turn in 1..=6 {
        let before = sandbox.state();
        sandbox.ok("turn begin");
        (0..rng.usize(1..8)).for_each(|_| change(&mut rng, &sandbox.project));
        sandbox.ok("turn end");
        let after = sandbox.state();
        let (_, visible) = ask_git(&sandbox, &after);

        let line =
            if rng.bool() { format!("restore before:{turn}") } else { format!("revert {turn}") };
        let context = format!("seed {seed}, {line}");
        let gone_back = sandbox.run(&format!("--json {line} -y"));
        assert!([0, 3].contains(&gone_back.status), "{context}: {gone_back:?}");
        let (plan, now) = (gone_back.json(), sandbox.state());
        // A log is no data, and may be in the way as any file that is left out.
        let is_log = |path: &Path| path.iter().any(|name| name == "x.log");
        if !after.keys().any(|path| is_log(path)) {
            assert_eq!(plan["conflicts"], serde_json::json!([]), "{context}");
        }
        let named: Vec<&str> = (["skipped", "left", "lost", "conflicts"].iter())
            .flat_map(|list| plan[list].as_array().unwrap())
            .map(|entry| entry["path"].as_str().unwrap())
            .collect();
        let is_named =
            |path: &Path| path.ancestors().any(|above| named.contains(&&*above.to_string_lossy()));
        let is_file = |item: &Item| !matches!(item, Item::Folder(_));
        for (path, item) in before.iter().filter(|(_, item)| is_file(item)) {
            if gone_back.status == 0 && !is_log(path) && !is_named(path) {
                assert_eq!(now.get(path), Some(item), "{context}: {path:?} did not come back");
            }
        }
        for (path, item) in after.iter().filter(|(_, item)| is_file(item)) {
            if !visible.contains_key(path) && !before.contains_key(path) && !is_log(path) {
                assert_eq!(now.get(path), Some(item), "{context}: {path:?} was deleted");
            }
        }
        if plan["applied"] == true {
            sandbox.ok("redo -y");
        }
        let redone = sandbox.state();
        for path in after.keys().chain(redone.keys()) {
            assert_eq!(redone.get(path), after.get(path), "{context}: {path:?} after redo");
        }
    }
}

#[test]
fn ignored_data_goes_back_and_is_never_deleted() {
    for_seeds(6, check_with_data);
}

/// `BACKTURN_TEST_SEEDS` makes a longer run.
pub fn for_seeds(usual: u64, check: fn(u64)) {
    let count = std::env::var("BACKTURN_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap());
    std::thread::scope(|scope| {
        for half in 0..2 {
            scope.spawn(move || (half..count).step_by(2).for_each(check));
        }
    });
}

#[test]
fn any_point_of_any_tree_comes_back() {
    for_seeds(24, check);
}
