//! History that another release wrote.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, outcome};

/// Changes the newest history line and its commit, as if a later release had written them.
fn rewrite_last_line(sandbox: &Sandbox, change: impl Fn(&mut Value)) {
    let store = sandbox.store();
    let git = |arguments: &[&str], input: &str| {
        outcome(
            sandbox.command("git").arg("--git-dir").arg(&store).args(arguments),
            input.as_bytes(),
        )
        .expect(0)
        .out
    };
    let path = store.join("backturn/history.jsonl");
    let text = fs::read_to_string(&path).unwrap();
    let (earlier, last) = text.trim_end().rsplit_once('\n').unwrap();
    let mut line: Value = serde_json::from_str(last).unwrap();
    let commit = line.as_object_mut().unwrap().remove("commit").unwrap();
    let commit = git(&["cat-file", "commit", commit.as_str().unwrap()], "");
    change(&mut line);
    let headers = commit.split("\n\n").next().unwrap();
    let commit = git(
        &["hash-object", "-t", "commit", "-w", "--stdin"],
        &format!("{headers}\n\nbackturn history\n\n{line}\n"),
    );
    line["commit"] = commit.trim().into();
    fs::write(&path, format!("{earlier}\n{line}\n")).unwrap();
    fs::write(store.join("refs/backturn/history"), commit).unwrap();
}

#[test]
fn a_line_from_a_later_release_is_kept_with_its_checkpoint() {
    let changes: [fn(&mut Value); 3] = [
        |line| {
            line["records"].as_array_mut().unwrap().push(json!({"time": 1, "event": {"novel": {}}}))
        },
        |line| line["records"][0]["event"]["save"]["novel"] = true.into(),
        |line| line["novel"] = true.into(),
    ];
    for change in changes {
        let sandbox =
            Sandbox::new("backturn run -- touch a; echo precious > b; backturn save -m keep; rm b");
        rewrite_last_line(&sandbox, change);
        let history = sandbox.store().join("backturn/history.jsonl");
        sandbox.sh("backturn log; backturn save; backturn check");
        for line in ["prune", "forget a -y"] {
            sandbox.run(line).expect(1).says("newer backturn");
        }
        // The chain of commits rebuilds the file with the line whole.
        for damage in ["true", "rm"] {
            sandbox.sh(&format!("{damage} {}; backturn save", history.display()));
            assert!(fs::read_to_string(&history).unwrap().contains("novel"));
            assert_eq!(sandbox.ok("show keep b"), "precious\n");
        }
    }
}

#[test]
fn a_damaged_event_name_is_repaired_and_not_taken_for_a_new_event() {
    let sandbox = Sandbox::new("backturn run -- touch a");
    let history = sandbox.store().join("backturn/history.jsonl");
    fs::write(&history, fs::read_to_string(&history).unwrap().replace("turn_end", "turn_enb"))
        .unwrap();
    sandbox.run("log").expect(0).says("has been rebuilt");
    assert_eq!(sandbox.json("log")["turns"][0]["open"], false);
}
