//! Snapshots of what the everyday commands print, and of their exit status.
//!
//! After a change that is meant, run the tests with `INSTA_UPDATE=always` and read the difference.

use crate::{rewind::replay, sandbox::Sandbox};

/// Runs each command, and returns what a terminal would show, without what differs between runs.
fn transcript(sandbox: &Sandbox, lines: &[&str]) -> String {
    let mut text = String::new();
    for line in lines {
        let outcome = sandbox.run(line);
        text += &format!("$ backturn {line}\n{}", outcome.out);
        for error_line in outcome.err.lines() {
            text += &format!("[stderr] {error_line}\n");
        }
        text += &format!("[exit {}]\n\n", outcome.status);
    }
    let top = sandbox.project.parent().unwrap();
    text = text.replace(top.to_str().unwrap(), "[TOP]");
    for (pattern, placeholder) in [
        (r"stores/\S+", "stores/[STORE]"),
        (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "[SESSION]"),
        (r"\b[0-9a-f]{7,40}\b", "[ID]"),
        (r"(\d{4}-\d\d-\d\d[ T]|[A-Z][a-z]{2} +\d+,? )?\d\d:\d\d(:\d\d)?", "[TIME]"),
        (r"\b[\d.]+ [kKM]i?B\b", "[SIZE]"),
        // The conversation names the scratch folder, whose path has any length.
        (r"had \d+ characters, and now has \d+", "had [COUNT] characters, and now has [COUNT]"),
    ] {
        let pattern = regex_lite::Regex::new(pattern).unwrap();
        text = pattern.replace_all(&text, placeholder).into_owned();
    }
    text
}

/// Two turns, with a hand edit between them.
fn project() -> Sandbox {
    let sandbox = Sandbox::in_git("seq 9 > numbers; seq 100 140 > old-name; echo bye > doomed");
    sandbox.sh("backturn turn begin -m 'spell the first number'
        (echo one; seq 2 9) > numbers; mv old-name new-name; rm doomed
        backturn turn end -m 'It is spelled out now.'
        echo mine >> numbers
        backturn turn begin -m 'add a greeting'
        backturn turn step Write greeting; echo hello > greeting; backturn turn step --done
        backturn turn end -m 'Added.'");
    sandbox
}

#[test]
fn log_status_and_sessions() {
    let lines = ["log", "log --stat", "log numbers", "status", "sessions"];
    insta::assert_snapshot!(transcript(&project(), &lines));
}

#[test]
fn diff_and_show() {
    let lines = ["diff", "diff 1", "diff 0 now --stat", "show 1", "show 2.1", "show 0 doomed"];
    insta::assert_snapshot!(transcript(&project(), &lines));
}

#[test]
fn undo_and_redo() {
    let lines = ["undo --dry-run", "undo 2 --yes", "log", "undo --yes", "redo --yes", "redo --yes"];
    insta::assert_snapshot!(transcript(&project(), &lines));
}

#[test]
fn revert_and_restore() {
    let lines = ["revert 1 --yes", "restore 2 doomed --yes", "restore 0 --yes", "restore 0 --yes"];
    insta::assert_snapshot!(transcript(&project(), &lines));
}

#[test]
fn rewind() {
    let (sandbox, _) = replay("claude");
    let lines =
        ["rewind 3 --code --dry-run", "rewind 3 --both --yes", "rewind 2 --summarize --yes"];
    insta::assert_snapshot!(transcript(&sandbox, &lines));
}

#[test]
fn a_conflict() {
    let sandbox = project();
    sandbox.sh("(echo uno; seq 2 9) > numbers");
    let lines = ["revert 1 --yes", "revert 1 --yes --on-conflict markers"];
    insta::assert_snapshot!(transcript(&sandbox, &lines));
}

#[test]
fn a_loss() {
    let sandbox = Sandbox::in_git(
        "echo '*.bin' > .gitignore; echo a > a; echo rows > my.bin; backturn config set capture.data false",
    );
    // The command line does not show that it deletes, so nothing is saved first.
    sandbox.sh("echo 'rm a my.bin' > ../script");
    let lines = ["run -m 'clean up' -- sh ../script", "log", "diff --stat", "undo --yes"];
    insta::assert_snapshot!(transcript(&sandbox, &lines));
}

#[test]
fn errors() {
    let lines =
        ["show 99", "restore nowhere", "show 1 missing", "revert 1 ../outside", "undo", "undo x"];
    insta::assert_snapshot!(transcript(&project(), &lines));
}

#[test]
fn before_anything_is_recorded() {
    let lines = ["log", "status", "sessions", "diff", "undo --yes"];
    insta::assert_snapshot!(transcript(&Sandbox::new("echo a > a"), &lines));
}
