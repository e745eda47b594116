//! What only happens on a terminal: questions, colour, the pager and the progress bar.

use std::fs::File;

use crate::{pty::Terminal, sandbox::Sandbox};

#[test]
fn a_change_is_asked_about() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.turn("echo b > a");
    for (answer, status, content) in [("\n", 3, "b\n"), ("y\n", 0, "a\n")] {
        Terminal::start(sandbox.backturn("restore 0"))
            .wait_for("[y/N]")
            .send(answer)
            .expect(status);
        assert_eq!(sandbox.read("a"), content);
    }
}

#[test]
fn git_goes_back_after_a_yes_to_that_question() {
    for (answer, branches) in [("\n", "* main\n"), ("y\n", "* main\n  spike\n")] {
        let sandbox = Sandbox::in_git("echo a > a");
        sandbox.sh("git branch spike");
        sandbox.turn("echo b > a; git branch -qD spike");
        let mut terminal = Terminal::start(sandbox.backturn("undo"));
        terminal.wait_for("to git too? [y/N]").send(answer);
        terminal.wait_for("Go ahead? [y/N]").send("y\n").expect(0);
        assert_eq!(sandbox.sh("cat a; git branch"), format!("a\n{branches}"));
    }
}

#[test]
fn a_file_that_changes_before_the_yes_refuses_with_the_new_plan() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.turn("echo b > a");
    let mut terminal = Terminal::start(sandbox.backturn("--color never restore 0"));
    terminal.wait_for("M a  +1 -1").wait_for("[y/N]");
    sandbox.sh("echo mine >> a");
    terminal.send("y\n").wait_for("M a  +1 -2").wait_for("a has changed since").expect(3);
    assert_eq!(sandbox.read("a"), "b\nmine\n");
}

#[test]
fn a_diff_is_coloured_paged_and_harmless() {
    let sandbox = Sandbox::new("echo a > a");
    sandbox.turn(r"printf 'b\033[2J\n' > a");
    let mut paged = sandbox.backturn("diff");
    paged.env("PAGER", "sed s/^/paged:/");
    let screen = Terminal::start(paged).expect(0);
    assert!(screen.contains("paged:\u{1b}[32m+b\\u{1b}[2J"), "{screen:?}");
    let mut plain = sandbox.backturn("show 1 a");
    plain.env("NO_COLOR", "1").env("PAGER", "no-such-pager");
    assert_eq!(Terminal::start(plain).expect(0), "b\\u{1b}[2J\r\n");
}

#[test]
fn slow_work_shows_progress() {
    let sandbox = Sandbox::new("echo a > a; backturn save");
    let lock = File::open(sandbox.store().join("backturn/lock")).unwrap();
    lock.lock().unwrap();
    let mut terminal = Terminal::start(sandbox.backturn("save"));
    terminal.wait_for("Waiting for another backturn");
    drop(lock);
    terminal.wait_for("Saved").expect(0);
}
