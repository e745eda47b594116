//! Others at work while a plan is carried out, or between its crash and its recovery.

use std::{fs, process::Child};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use crate::sandbox::{Sandbox, columns, outcome};

/// An undo of `a`, `b` and `c`, stopped at the fault point `point`. Each file arrives at `move`
/// twice: before its exchange and after it.
fn paused_undo(sandbox: &Sandbox, point: &str) -> Child {
    let mut undo = sandbox.backturn("undo -y");
    undo.env("BACKTURN_FAULT", format!("{point}:stop"));
    let output = fs::File::create(sandbox.beside("output")).unwrap();
    let undo = undo.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
    let (_, status) =
        waitpid(Some(Pid::from_child(&undo)), WaitOptions::UNTRACED).unwrap().unwrap();
    assert!(status.stopped());
    undo
}

fn resume(sandbox: &Sandbox, mut undo: Child) -> (Option<i32>, String) {
    kill_process(Pid::from_child(&undo), Signal::CONT).unwrap();
    (undo.wait().unwrap().code(), sandbox.read("../output"))
}

fn three_changed_files() -> Sandbox {
    let sandbox = Sandbox::new("echo old | tee a b c");
    sandbox.turn("echo agent | tee -a a b c");
    sandbox
}

fn contents(sandbox: &Sandbox) -> String {
    sandbox.sh("for name in $(ls -A); do echo $name: $(cat $name); done")
}

#[test]
fn an_append_at_any_moment_lands_in_a_whole_file() {
    for nth in 1..=6 {
        let sandbox = three_changed_files();
        let undo = paused_undo(&sandbox, &format!("move:{nth}"));
        sandbox.sh("echo mine >> b");
        let (status, said) = resume(&sandbox, undo);
        if nth <= 3 {
            assert!(status == Some(3) && said.contains("Nothing was changed"), "{nth}: {said}");
            assert_eq!(contents(&sandbox), "a: old agent\nb: old agent mine\nc: old agent\n");
        } else {
            assert_eq!(status, Some(0), "{nth}: {said}");
            assert_eq!(contents(&sandbox), "a: old\nb: old mine\nc: old\n");
        }
    }
}

#[test]
fn a_rollback_that_cannot_be_whole_does_not_say_that_nothing_changed() {
    let sandbox = three_changed_files();
    let undo = paused_undo(&sandbox, "move:3");
    sandbox.sh("echo mine | tee -a a c");
    let (status, said) = resume(&sandbox, undo);
    assert!(status == Some(1) && said.contains("has written to: a"), "{said}");
    assert!(!said.contains("Nothing was changed"), "{said}");
    assert_eq!(contents(&sandbox), "a: old mine\nb: old agent\nc: old agent mine\n");
}

#[test]
fn a_file_opened_just_before_its_exchange_keeps_its_later_writes() {
    use std::io::Write;
    let sandbox = three_changed_files();
    let undo = paused_undo(&sandbox, "move:1");
    let mut log = fs::File::options().append(true).open(sandbox.project.join("a")).unwrap();
    assert_eq!(resume(&sandbox, undo).0, Some(3));
    writeln!(log, "later").unwrap();
    assert_eq!(contents(&sandbox), "a: old agent later\nb: old agent\nc: old agent\n");
}

#[test]
fn an_old_file_that_changes_at_the_last_moment_is_kept() {
    let sandbox = three_changed_files();
    sandbox.sh("ln c ../second-name");
    let undo = paused_undo(&sandbox, "discard:1");
    sandbox.sh("echo mine >> ../second-name");
    let (status, said) = resume(&sandbox, undo);
    assert!(status == Some(0) && said.contains("is kept as c.kept-"), "{said}");
    assert_eq!(sandbox.sh("cat c c.kept-*"), "old\nold\nagent\nmine\n");
}

#[test]
fn a_file_system_that_cannot_exchange_files_still_works() {
    let sandbox = three_changed_files();
    let mut undo = sandbox.backturn("undo -y");
    outcome(undo.env("BACKTURN_FAULT", "read-exchange-support:2:io"), b"").expect(0);
    assert_eq!(contents(&sandbox), "a: old\nb: old\nc: old\n");
}

fn kill_undo(sandbox: &Sandbox, nth: u32) {
    let mut undo = sandbox.backturn("undo -y");
    outcome(undo.env("BACKTURN_FAULT", format!("move:{nth}:kill")), b"").expect(-1);
}

#[test]
fn recovery_takes_from_the_store_what_git_clean_has_removed() {
    for nth in 1..=6 {
        let sandbox = Sandbox::in_git("echo 0 | tee a b gone");
        sandbox.turn("echo agent | tee a b new; rm gone; git add -A; git commit -qm agent");
        let before = sandbox.state();
        kill_undo(&sandbox, nth);
        sandbox.sh("git clean -fdq");
        sandbox.run("log").expect(0).says("has been rolled back");
        assert_eq!(sandbox.state(), before, "{nth}");
    }
}

#[test]
fn recovery_removes_nothing_that_the_user_has_mended_with_git() {
    for (nth, refresh) in [(1, "true"), (2, "true"), (3, "git status")] {
        let sandbox = Sandbox::in_git("echo 0 | tee a b c");
        let mended = sandbox.state();
        sandbox.turn("rm a b c");
        kill_undo(&sandbox, nth);
        sandbox.sh(&format!("git clean -fdq; {refresh}; git checkout -q ."));
        sandbox.run("log").expect(0).says("has been completed");
        assert_eq!(sandbox.state(), mended, "{nth}");
    }
}

#[test]
fn recovery_names_what_it_could_not_put_back() {
    let sandbox = three_changed_files();
    kill_undo(&sandbox, 3);
    sandbox.sh("echo mine > a");
    sandbox.run("log").expect(0).says("rolled back, except for what has been changed since: a.");
}

#[test]
fn what_recovery_did_is_kept_until_a_person_is_shown_it() {
    let sandbox = three_changed_files();
    kill_undo(&sandbox, 3);
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"list_turns"}}
"#;
    outcome(&mut sandbox.backturn("mcp"), call.as_bytes())
        .says("Tell the user: the undo of turn 1");
    sandbox.run("log").expect(0).says("has been rolled back");
    assert_eq!(sandbox.run("log").err, "");
}

#[test]
fn a_read_only_folder_keeps_its_mode_through_an_undo_and_a_crash() {
    let sandbox = Sandbox::unprivileged("mkdir d; echo 0 | tee d/f d/g; chmod 555 d .");
    let before = sandbox.state();
    sandbox.turn("echo 1 | tee d/f d/g");
    let after = sandbox.state();
    kill_undo(&sandbox, 3);
    sandbox.ok("log");
    assert_eq!(sandbox.state(), after);
    sandbox.ok("undo -y");
    assert_eq!(sandbox.state(), before);
    assert_eq!(columns(&sandbox.json("log")["entries"][2]["files"], "path"), "d/f, d/g");
}
