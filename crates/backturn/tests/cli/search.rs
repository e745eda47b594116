//! Finding a turn by what it changed, and by when.

use crate::sandbox::{Sandbox, columns};

fn worked() -> Sandbox {
    let sandbox = Sandbox::new("mkdir -p src/deep; echo old > 'src/[id].tsx'; echo i > src/i.tsx");
    sandbox.turn("printf 'a\\nneedle\\n' > src/deep/util.py; echo other > notes.md");
    sandbox.turn("printf 'needle\\na\\nb\\n' > src/deep/util.py; echo new > src/i.tsx");
    sandbox.turn("rm src/deep/util.py; echo new > 'src/[id].tsx'");
    sandbox
}

fn turns(sandbox: &Sandbox, options: &str) -> String {
    columns(&sandbox.json(&format!("log {options}"))["turns"], "turn")
}

#[test]
fn a_text_is_found_where_it_came_and_went_but_not_where_it_moved() {
    let sandbox = worked();
    assert_eq!(turns(&sandbox, "-S needle"), "1, 3");
    assert_eq!(turns(&sandbox, "-S needle -n 1"), "3");
    assert_eq!(turns(&sandbox, "-S needle notes.md"), "");
    let patches = sandbox.run("log -S needle -p").expect(0).says("\n+needle").says("\n-needle").out;
    assert!(!patches.contains("+other"), "{patches}");
    sandbox.run("log -S needle").expect(0).says("D src/deep/util.py");
    sandbox.run("log -S NEEDLE").expect(0).says("No turn matches");
    sandbox.run("log -S ''").expect(2);
}

#[test]
fn a_path_may_be_a_glob_unless_a_file_has_that_name() {
    let sandbox = worked();
    for (glob, expected) in [
        ("*.py", "1, 2, 3"),
        ("*uti*", "1, 2, 3"),
        ("**/notes.md", "1"),
        ("src/?.tsx", "2"),
        ("src/[id].tsx", "3"),
        ("*.none", ""),
    ] {
        assert_eq!(turns(&sandbox, &format!("'{glob}'")), expected, "{glob}");
    }
    assert_eq!(columns(&sandbox.json("-C src log '*.md'")["turns"], "turn"), "");
}

#[test]
fn diff_takes_paths_with_or_without_the_dashes() {
    let sandbox = worked();
    sandbox.sh("backturn label 1 notes.md");
    for (words, expected) in [
        ("1 src", "src/deep/util.py"),
        ("1 -- notes.md", "notes.md"),
        ("src/deep/util.py", "src/deep/util.py"),
        ("0 now '*.md' src/i.tsx", "notes.md, src/i.tsx"),
        ("notes.md 2 src/i.tsx", "src/i.tsx"),
    ] {
        assert_eq!(columns(&sandbox.json(&format!("diff {words}"))["files"], "path"), expected);
    }
    sandbox.run("diff 1 nonsense").expect(1).says("no point `nonsense`");
    sandbox.run("diff 9 src").expect(1).says("has no turn 9");
}

#[test]
fn a_time_is_a_point_and_a_start_for_the_log() {
    let sandbox = worked();
    let between = jiff::Timestamp::now();
    std::thread::sleep(std::time::Duration::from_millis(5));
    sandbox.turn("echo late > notes.md");
    assert_eq!(turns(&sandbox, &format!("--since {between}")), "4");
    assert_eq!(turns(&sandbox, "--since '1 hour ago'"), "1, 2, 3, 4");
    assert_eq!(sandbox.ok(&format!("show at:{between} notes.md")), "other\n");

    let before = sandbox.state();
    for (time, cause) in [
        ("teatime", "cannot be read"),
        ("yesterday", "a whole day"),
        ("2999-01-01 10:00", "has not come yet"),
        ("3 days ago", "no checkpoint is as old"),
    ] {
        sandbox.run(&format!("restore 'at:{time}' -y")).expect(1).says(cause);
    }
    assert_eq!(sandbox.state(), before);
    sandbox.run(&format!("restore at:{between} -y")).expect(0).says("the end of turn 3");
    assert_eq!(sandbox.read("notes.md"), "other\n");
}
