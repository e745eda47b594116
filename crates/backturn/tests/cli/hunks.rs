//! Going back by the hunk, and by a range of turns.

use crate::{
    hooks::Player,
    pty::Terminal,
    sandbox::{Sandbox, columns},
    story::three_turns,
};

/// The agent has changed the lines 2, 10 and 19 of `a`, and made `new`.
pub fn with_three_hunks() -> Sandbox {
    let sandbox = Sandbox::new("seq 20 > a");
    sandbox.turn("sed -i 's/^2$/two/; s/^10$/ten/; s/^19$/nineteen/' a; echo new > new");
    sandbox
}

/// The lines of `a` that are words.
pub fn words(sandbox: &Sandbox) -> String {
    let text = sandbox.read("a");
    text.lines().filter(|line| line.parse::<u32>().is_err()).collect::<Vec<_>>().join(" ")
}

#[test]
fn lines_pick_hunks_of_the_file_as_it_is_now_and_the_next_undo_has_the_rest() {
    let sandbox = with_three_hunks();
    sandbox.sh("sed -i '1i mine\\nmine' a");
    let before = sandbox.state();
    sandbox
        .run("revert 1 a --lines 10 -y")
        .expect(1)
        .says("no hunk of a is at 10")
        .says("4, 12, 21");
    sandbox.run("revert 1 --lines 12 -y").expect(1).says("needs one file");
    sandbox.run("revert 1 new --lines 1 -y").expect(1).says("as a whole");
    for bad in ["0", "5-3", "x", "3-"] {
        sandbox.run(&format!("revert 1 a --lines {bad} -y")).expect(2).says("12-20");
    }
    sandbox.run("revert 1 -p -y").expect(3).says("no terminal");
    sandbox.run("revert 1 a --lines 12 -n --diff").expect(0).says("M a  +1 -1").says("-ten\n+10");
    assert_eq!(sandbox.state(), before);

    sandbox.ok("revert 1 a --lines 12 -y");
    assert_eq!(words(&sandbox), "mine mine two nineteen");
    assert_eq!(
        columns(&sandbox.json("log")["turns"], "taken_back partly_taken_back"),
        "false true"
    );
    sandbox.ok("redo -y");
    assert_eq!(sandbox.state(), before);
    assert_eq!(columns(&sandbox.json("log")["turns"], "partly_taken_back"), "false");

    sandbox.ok("revert 1 a --lines 1-15 -y");
    assert_eq!(words(&sandbox), "mine mine nineteen");
    sandbox.ok("undo -y");
    assert_eq!(words(&sandbox), "mine mine");
    sandbox.fsck();
}

#[test]
fn a_conflict_blocks_only_the_lines_that_it_is_at() {
    let sandbox = with_three_hunks();
    sandbox.sh("sed -i s/ten/TEN/ a");
    sandbox.run("revert 1 a --lines 9-11 -y").expect(3).says("nothing was changed");
    sandbox.ok("revert 1 a --lines 2 -y");
    assert_eq!(words(&sandbox), "TEN nineteen");
    sandbox.ok("revert 1 a --lines 10 --on-conflict revert -y");
    assert_eq!(words(&sandbox), "nineteen");
}

#[test]
fn patch_asks_about_each_hunk_and_each_conflict() {
    let sandbox = with_three_hunks();
    sandbox.sh("sed -i s/ten/TEN/ a");
    let mut terminal = Terminal::start(sandbox.backturn("undo -p"));
    terminal.wait_for("(1/4)").send("what\r").wait_for("leave it as it is").send("a\r");
    terminal.wait_for("conflict").wait_for("-TEN").wait_for("(2/4)").send("n\r");
    terminal.wait_for("(4/4)").send("n\r").wait_for("Go ahead?").send("d\r");
    terminal.wait_for("+19").send("y\r").expect(0);
    assert_eq!(words(&sandbox), "TEN");
    assert!(sandbox.has("new"));

    let before = sandbox.state();
    let mut terminal = Terminal::start(sandbox.backturn("undo -p"));
    terminal.wait_for("(1/2)").send("q\r").wait_for("nothing was changed").expect(0);
    assert_eq!(sandbox.state(), before);
}

#[test]
fn a_file_that_changes_while_its_hunks_are_chosen_stays_as_it_is() {
    let sandbox = with_three_hunks();
    let mut terminal = Terminal::start(sandbox.backturn("undo -p -y"));
    terminal.wait_for("(1/4)").send("y\r").wait_for("(2/4)");
    sandbox.sh("echo mine >> a");
    terminal.send("q\r").expect(3);
    assert_eq!(words(&sandbox), "two ten nineteen mine");
}

#[test]
fn a_hunk_that_only_a_shell_step_wrote_is_marked() {
    let sandbox = Sandbox::new("seq 20 > a");
    let agent = Player::claude(&sandbox);
    agent.prompt("1", "go");
    agent.tool(Some("a"), "sed -i 's/^2$/two/' a");
    for (command, effect) in [("npm test", "s/^10$/mine/"), ("sed -i x a", "s/^19$/nineteen/")] {
        let call = serde_json::json!({"tool_use_id": command, "tool_name": "Bash", "tool_input": {"command": command}});
        agent.fire("PreToolUse", call.clone());
        sandbox.sh(&format!("sed -i '{effect}' a"));
        agent.fire("PostToolUse", call);
    }
    agent.stop();
    assert_eq!(
        columns(&sandbox.json("undo -n --diff")["hunks"], "may_be_users"),
        "false, true, false"
    );
    sandbox.run("undo -n --diff").expect(0).says("may be your own edit\n@@ -7,7 +7,7 @@");
}

#[test]
fn any_choice_of_hunks_leaves_every_other_byte_alone() {
    let mut rng = fastrand::Rng::with_seed(15);
    for ending in ["\n", "\r\n"] {
        let sandbox = Sandbox::new("");
        let text = |changed: &[bool; 6]| {
            let line = |number: usize| match number % 4 {
                0 if changed[number / 4] => format!("changed {number}"),
                _ => number.to_string(),
            };
            (0..21).map(line).collect::<Vec<_>>().join(ending)
        };
        let mut changed = [true; 6];
        std::fs::write(sandbox.project.join("a"), text(&[false; 6])).unwrap();
        std::fs::write(sandbox.beside("next"), text(&changed)).unwrap();
        sandbox.turn("cp ../next a");
        let mut order = [0, 1, 2, 3, 4, 5];
        rng.shuffle(&mut order);
        for hunk in order {
            sandbox.ok(&format!("revert 1 a --lines {} -y", hunk * 4 + 1));
            changed[hunk] = false;
            assert_eq!(sandbox.read("a"), text(&changed));
        }
    }
}

#[test]
fn revert_takes_a_range_and_names_a_bad_one() {
    let sandbox = three_turns();
    let before = sandbox.state();
    for (range, cause) in [
        ("3..2", "ends before it begins"),
        ("2..", "lacks an end"),
        ("2..9", "has no turn 9"),
        ("0..2", "not a turn"),
        ("1...2", "no point"),
    ] {
        sandbox.run(&format!("revert {range} -y")).expect(1).says(cause);
    }
    assert_eq!(sandbox.state(), before);
    sandbox.run("revert 1..2 -y").expect(0).says("Revert of 2 turns, from 1 to 2");
    assert_eq!(sandbox.sh("ls"), "3.txt\n");
    assert_eq!(columns(&sandbox.json("log")["turns"], "taken_back"), "true, true, false");
}
