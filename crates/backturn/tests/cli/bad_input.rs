//! Bad input gets a clear error and changes nothing; odd input works.

use crate::sandbox::{Sandbox, columns, outcome};

#[test]
fn errors_name_the_cause_and_the_next_step() {
    let sandbox = Sandbox::new("echo a > a; backturn save -m twice");
    sandbox.turn("echo b > a");
    sandbox.sh("backturn label 1 twice");
    let cases = [
        ("restore 9 -y", 1, "not-found", "no turn 9"),
        ("restore 1.3 -y", 1, "not-found", "no such step"),
        ("restore nonsense -y", 1, "not-found", "nonsense"),
        ("restore other/1 -y", 1, "not-found", "no session `other`"),
        ("restore twice -y", 1, "ambiguous", "more than one"),
        ("restore 0 ../outside -y", 1, "bad-input", "outside the workspace"),
        ("restore 0 /etc/passwd -y", 1, "bad-input", "outside the workspace"),
        ("restore 0 missing -y", 1, "not-found", "missing"),
        ("revert 0 -y", 1, "bad-input", "not a turn"),
        ("--session other undo -y", 1, "not-found", "no session"),
        ("-C missing status", 1, "io", "missing"),
        ("-C ../home save", 3, "refused", "home folder"),
        ("-C / save", 3, "refused", "root folder"),
        ("save -m ''", 1, "bad-input", "empty"),
        ("config set nonsense 1", 1, "not-found", "no setting"),
        ("config set capture.max_file_size lots", 1, "bad-input", "a size"),
        ("undo 0", 2, "usage", "0"),
        ("frobnicate", 2, "usage", "frobnicate"),
    ];
    for (line, status, kind, cause) in cases {
        sandbox.run(line).expect(status).says(cause).says("hint: ");
        let error = sandbox.run(&format!("--json {line}")).expect(status).json()["error"].take();
        assert!(error["kind"] == kind && error["hint"].is_string(), "{line}: {error}");
    }
    assert_eq!(sandbox.read("a"), "b\n");
}

#[test]
fn looking_makes_no_store() {
    let sandbox = Sandbox::new("echo a > a");
    assert!(sandbox.json("status")["store"].is_null());
    assert_eq!(columns(&sandbox.json("log")["turns"], "turn"), "");
    sandbox.run("undo -y").expect(1).says("nothing is recorded");
    assert!(!sandbox.has("../data"));
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let sandbox = Sandbox::new("echo a > a; backturn save");
    let store = sandbox.store();
    std::fs::write(store.join("backturn/format"), "99\n").unwrap();
    let before = crate::sandbox::state_of(&store, true);
    for line in ["save", "log", "restore 0 -y"] {
        sandbox.run(line).expect(1).says("format 99").says("Upgrade");
    }
    assert_eq!(crate::sandbox::state_of(&store, true), before);
}

#[test]
fn a_broken_settings_file_is_named_with_its_line() {
    let sandbox = Sandbox::new("printf '[capture]\\nmax_file_size = = 1\\n' > .backturn.toml");
    sandbox.run("run -- touch made").expect(1).says(".backturn.toml").says("line 2");
    assert!(!sandbox.has("made"));
}

#[test]
fn crlf_and_a_bom_read_like_clean_files() {
    let sandbox = Sandbox::new(
        r"git init -q; touch a.log b.tmp; head -c 2000 /dev/zero > big
          printf '\357\273\277*.log\r\n' > .gitignore; printf '\357\273\277*.tmp\r\n' > .backturnignore
          printf '\357\273\277[capture]\r\nmax_file_size = 1024\r\n' > .backturn.toml",
    );
    assert_eq!(
        columns(&sandbox.json("status")["left_out"], "path reason"),
        "big too-large, b.tmp excluded, a.log ignored"
    );
}

#[test]
fn a_project_may_only_say_what_is_captured_and_narrowing_is_told() {
    let sandbox = Sandbox::new(
        "touch a b; printf 'workspace.max_files = 1\\ncapture.include = []\\n' > .backturn.toml",
    );
    sandbox
        .run("save")
        .expect(0)
        .says("`workspace.max_files` is ignored")
        .says("narrows what is captured");
    sandbox.run("config set --project workspace.max_files 5").expect(1);
}

#[test]
fn config_keeps_comments_and_limits_name_their_setting() {
    let sandbox = Sandbox::new("touch a b c; mkdir ../data; echo '# mine' > ../data/config.toml");
    sandbox.ok("config set workspace.max_files 2");
    assert_eq!(sandbox.ok("config get workspace.max_files"), "2\n");
    sandbox.run("save").expect(3).says("workspace.max_files");
    sandbox.ok("config unset workspace.max_files");
    sandbox.ok("save");
    assert!(sandbox.read("../data/config.toml").contains("# mine"));
}

#[test]
fn any_text_is_a_session_id_or_label_and_none_reaches_the_terminal_raw() {
    let sandbox = Sandbox::new("");
    let long = "é".repeat(400);
    let texts = [
        "../../x",
        "a/b",
        "a",
        "-n",
        "HEAD.lock",
        "sp ace~^:?*[\\",
        "\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}",
        "$(touch owned)",
        &long,
    ];
    for (number, text) in texts.into_iter().enumerate() {
        let with = |arguments: &[&str]| {
            outcome(sandbox.backturn("").args(["--session", text]).args(arguments), b"")
        };
        let name = format!("{number}\u{1b}[31m");
        let mut outputs = vec![
            with(&["run", "-m", text, "--", "sh", "-c", "echo \"$1\" > \"$0\"", &name, text])
                .expect(0),
            with(&["label", "1", text]).expect(0),
        ];
        let label = format!("label:{text}");
        assert_eq!(
            with(&["--json", "show", &label]).expect(0).json()["id"],
            with(&["--json", "show", "1"]).json()["id"]
        );
        for arguments in [
            &["log", "--stat", "--all"][..],
            &["sessions"],
            &["status"],
            &["--json", "log"],
            &["show", "1", "--stat"],
            &["blame", &name],
            &["undo", "-y"],
        ] {
            outputs.push(with(arguments).expect(0));
        }
        outputs.push(with(&["show", "--", &format!("no{text}")]).expect(1));
        outputs.push(with(&[text]).expect(2));
        for output in outputs {
            let raw = (output.out.clone() + &output.err)
                .chars()
                .find(|&c| c != '\n' && backturn_core::is_unprintable(c));
            assert_eq!(raw, None, "{output:?}");
        }
    }
    assert!(sandbox.state().is_empty());
    sandbox.fsck();
}

#[test]
fn input_past_a_limit_is_refused_with_little_memory_and_time() {
    // The files are sparse. To read one would take far more than the caps allow.
    let capped = |setup: &str, command: &str| {
        let sandbox = Sandbox::new(setup);
        let script = format!("ulimit -d 400000; ulimit -t 10; {command}");
        outcome(sandbox.command("sh").args(["-c", &script]).env("RAYON_NUM_THREADS", "2"), b"")
    };
    capped("truncate -s 100G huge", "backturn save").expect(0).says("huge").says("size limit");
    capped("seq 600 | xargs truncate -s 99M", "backturn save").expect(3).says("workspace.max_size");
    let many = "seq 3000 | xargs truncate -s 10M; backturn config set workspace.max_files 2999";
    capped(many, "backturn save").expect(3).says("workspace.max_files");
    capped("truncate -s 100G .backturn.toml", "backturn save").expect(1).says("1 MiB");
    capped("truncate -s 100G .gitignore .backturnignore", "backturn save")
        .expect(0)
        .says("size limit");
    capped("mkdir -p $(seq -s / 210)", "backturn save").expect(0).says("too deeply");
    capped("", "backturn -C / save").expect(3).says("root folder");
    let start = r#"{"session_id":"s","hook_event_name":"UserPromptSubmit","prompt":""#;
    let payload = format!(
        "(printf '{start}'; head -c 600000000 /dev/zero) | backturn hook claude; backturn sessions"
    );
    capped("touch a", &payload).expect(0).says("1 turn");
}
