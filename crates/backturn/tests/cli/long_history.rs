//! Histories long enough to have an index, and changes large enough to take other ways.

use std::fs;

use backturn_core::{Environment, ErrorKind, TurnFinish, TurnStart, Workspace};

use crate::sandbox::{Sandbox, columns};

fn open_session(sandbox: &Sandbox, session: &str) -> Workspace {
    let env = Environment::isolated(sandbox.beside("data"));
    Workspace::open(&env, &sandbox.project).unwrap().with_session(session).unwrap()
}

/// Spoils the line with the prompt of turn 20, which the saved index covers.
fn damage_old_line(sandbox: &Sandbox) {
    // This saves the index, if a repair has dropped it.
    sandbox.ok("status");
    let path = sandbox.store().join("backturn/history.jsonl");
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.contains("prompt 20\""));
    fs::write(&path, text.replace("prompt 20\"", "prompt 20\\")).unwrap();
}

/// Session `s` has `turns` turns, each of which writes its number to a file.
fn with_turns(turns: u32) -> Sandbox {
    let sandbox = Sandbox::new("echo 0 > a");
    let workspace = open_session(&sandbox, "s");
    for turn in 1..=turns {
        workspace.begin_turn(&TurnStart::new(format!("prompt {turn}"))).unwrap();
        fs::write(sandbox.project.join((turn % 7).to_string()), format!("{turn}\n")).unwrap();
        workspace.end_turn(&TurnFinish::default()).unwrap();
    }
    sandbox
}

#[test]
fn an_old_line_is_not_read_by_commands_that_do_not_show_it() {
    let sandbox = with_turns(70);
    damage_old_line(&sandbox);
    let lines = [
        "log -n 5",
        "undo --dry-run",
        "diff 60 --json",
        "status",
        "sessions",
        "export 60",
        "label 60 good",
        "label now newest",
        "label 60 good --remove",
        "fork 60 ../fork",
        "adopt ../fork --dry-run",
    ];
    for line in lines {
        let messages = sandbox.run(line).expect(0).err;
        assert!(!messages.contains("rebuilt"), "{line}: {messages}");
    }
    sandbox.run("diff 20").expect(0).says("has been rebuilt");
}

#[test]
fn an_old_line_is_repaired_by_each_command_that_needs_it() {
    let sandbox = with_turns(70);
    let lines = [
        "diff 20",
        "log",
        "log '*6'",
        "revert 20 --dry-run --on-conflict keep",
        "show 19 5",
        "restore 20 -n",
        "blame 6",
        "export 20",
    ];
    for line in lines {
        let expected = sandbox.ok(line);
        damage_old_line(&sandbox);
        assert_eq!(sandbox.run(line).expect(0).says("has been rebuilt").out, expected, "{line}");
    }
    damage_old_line(&sandbox);
    sandbox.ok("recover");
    sandbox.run("status").expect(0).says("has been rebuilt");
    damage_old_line(&sandbox);
    sandbox.run("label 20 old").expect(0).says("has been rebuilt");
    assert_eq!(sandbox.json("show old")["id"], sandbox.json("show 20")["id"]);
}

#[test]
fn a_timeline_reads_only_its_own_session() {
    let sandbox = with_turns(70);
    let later = open_session(&sandbox, "later");
    later.begin_turn(&TurnStart::new("go on")).unwrap();
    later.end_turn(&TurnFinish::default()).unwrap();
    damage_old_line(&sandbox);
    assert_eq!(later.timeline(None).unwrap().entries().last().unwrap().text, "go on");
    assert!(later.take_notices().is_empty());

    assert_eq!(later.timeline(Some("s")).unwrap().entries()[20].text, "prompt 20");
    assert_eq!(later.take_notices().len(), 1);
}

#[test]
fn an_open_timeline_shows_nothing_that_it_worked_out_from_a_damaged_line() {
    let sandbox = with_turns(19);
    // Listing a later turn reads the first of two open turns. Its authors depend on both.
    for (session, prompt) in [("other", "first"), ("s", "prompt 20")] {
        let workspace = open_session(&sandbox, session);
        workspace.begin_turn(&TurnStart::new(prompt)).unwrap();
        for _ in 0..20 {
            workspace.save(None).unwrap();
        }
    }
    let later = open_session(&sandbox, "later");
    later.begin_turn(&TurnStart::new("go on")).unwrap();
    fs::write(sandbox.project.join("a"), "later\n").unwrap();
    later.end_turn(&TurnFinish::default()).unwrap();
    sandbox.ok("status");

    let timeline = later.timeline(None).unwrap();
    let last = timeline.entries().len() - 1;
    damage_old_line(&sandbox);
    assert_eq!(timeline.changes(last, None).unwrap_err().kind(), ErrorKind::Damaged);
    let changes = later.timeline(None).unwrap().changes(last, None).unwrap();
    assert_eq!(changes.files[0].path.to_string(), "a");
}

#[test]
fn a_rewound_session_reads_the_same_with_the_index_as_without() {
    let sandbox = with_turns(70);
    sandbox.sh("backturn label 30 old; backturn undo -y; backturn rewind 68 --conversation -y");
    sandbox.turn("echo new > a");
    sandbox.sh("backturn revert s/69 -y; echo mine > b");
    let index = sandbox.store().join("backturn/history-index");
    let id = sandbox.json("show 12")["id"].as_str().unwrap()[..9].to_owned();
    let show = format!("show {id}");
    for line in ["log", "log -n 4", "--session s log -n 3", "undo 3 -n", "diff old 40", &show] {
        assert!(index.exists());
        let with_index = sandbox.ok(line);
        fs::remove_file(&index).unwrap();
        assert_eq!(sandbox.ok(line), with_index, "{line}");
    }
    assert_eq!(columns(&sandbox.json("--session s log -n 2")["turns"], "turn"), "69, 70");
}

#[test]
fn the_refs_of_turns_are_packed_as_they_gather() {
    let sandbox = with_turns(70);
    let store = sandbox.store();
    assert_eq!(fs::read_dir(store.join("refs/backturn/checkpoints/s")).unwrap().count(), 7);
    let show = |turn| {
        format!("git --git-dir '{}' show refs/backturn/checkpoints/s/{turn}:0", store.display())
    };
    assert_eq!(sandbox.sh(&format!("{}; {}", show(7), show(70))), "7\n70\n");
    sandbox.ok("check");
    sandbox.fsck();
}

#[test]
fn thousands_of_files_are_followed_through_a_move_with_edits() {
    const FILES: usize = 2100;
    let sandbox = Sandbox::new("");
    let write = |path: String, number: usize, first: &str, last: &str| {
        let body: String = (0..12).map(|line| format!("line {line} of file {number}\n")).collect();
        let path = sandbox.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{first}\n{body}{last}\n")).unwrap();
    };
    // Half of them share a name, and the others get a new one.
    let name = |number: usize, ending: &str| match number % 2 {
        0 => format!("{number}/index.js"),
        _ => format!("{number}.{ending}"),
    };
    let write_all = |folder: &str, ending: &str, first: &str, last: &str| {
        (0..FILES).for_each(|it| write(format!("{folder}/{}", name(it, ending)), it, first, last));
    };
    write_all("src", "js", "old", "old");
    sandbox.ok("turn begin");
    write_all("src", "js", "agent", "old");
    sandbox.sh("backturn turn end; rm -r src");
    write_all("lib", "ts", "agent", "mine");
    sandbox.ok("undo -y");
    assert_eq!(
        sandbox.sh("ls; grep -rl agent . | wc -l; grep -rl mine . | wc -l").replace(' ', ""),
        format!("lib\n0\n{FILES}\n")
    );
}

#[test]
fn what_was_deleted_comes_back_into_its_renamed_folder() {
    let setup =
        "mkdir -p src/sub other; for f in a b sub/c; do echo $f > src/$f; done; echo x > other/x";
    let files = |meanwhile: &str| {
        let sandbox = Sandbox::new(setup);
        sandbox.turn("rm -r src/a src/sub");
        sandbox.sh(&format!("{meanwhile}; backturn undo -y >&2; find * -type f | sort | xargs"))
    };
    assert_eq!(files("mv src lib"), "lib/a lib/b lib/sub/c other/x\n");
    assert_eq!(
        files("mv src lib; backturn save >&2; mv lib other/deep"),
        "other/deep/a other/deep/b other/deep/sub/c other/x\n"
    );
    // Moving the last file into a folder that was there is no rename.
    assert_eq!(files("mv src/b other; rmdir src"), "other/b other/x src/a src/sub/c\n");
}

#[test]
fn a_long_file_is_blamed_by_the_line() {
    let sandbox = Sandbox::new("seq 200000 > a");
    sandbox.turn("sed 's/^150000$/agent/; 7d' a > b; mv b a");
    sandbox.sh("echo mine >> a");
    let blamed =
        sandbox.sh("backturn blame a | grep -v ^baseline | awk '{print $1, $(NF - 2), $NF}'");
    assert_eq!(blamed, "turn 149999 agent\nuser 200000 mine\n");
}
