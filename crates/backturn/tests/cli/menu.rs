//! The rewind menu, on a terminal of 80 by 24.

use std::io::{BufRead, BufReader};

use crate::{
    hooks::Player,
    pty::{self, Terminal},
    sandbox::{Sandbox, columns, wait_until},
};

pub const UP: &str = "\x1b[A";
const RIGHT: &str = "\x1b[C";

/// Three turns with steps, and an edit by hand before the last.
fn worked() -> Sandbox {
    Sandbox::new(
        r#"turn() { backturn turn begin -m "$1"; backturn turn step edit $2; echo "$3" > $2; backturn turn step shell; echo $2 >> done.log; backturn turn end -m ok; }
        turn 'add the parser' parser.rs 'fn parse() {}'
        turn '日本語 wide 🎉 prompt that is far too long for its row' wide.txt wide
        echo mine > hand.txt
        turn "$(printf 'clear \033[2J the screen')" parser.rs 'fn parse() -> u8 { 7 }'"#,
    )
}

fn open(sandbox: &Sandbox) -> Terminal {
    let mut terminal = Terminal::sized(sandbox.backturn("rewind"), 80, 24);
    terminal.sees("Enter rewind");
    terminal
}

/// The cell at which `text` starts.
fn cell_of(terminal: &Terminal, text: &str) -> vt100::Cell {
    let screen = terminal.screen();
    let row = |row: u16| {
        (0..80)
            .map(|column| {
                screen.cell(row, column).unwrap().contents().chars().next().unwrap_or(' ')
            })
            .collect::<String>()
    };
    let (row, column) = (0..24)
        .find_map(|number| Some((number, row(number).split_once(text)?.0.chars().count())))
        .unwrap();
    screen.cell(row, column as u16).unwrap().clone()
}

#[track_caller]
fn assert_given_back(terminal: &mut Terminal) {
    terminal.expect(0);
    let modes = rustix::termios::tcgetattr(&terminal.keyboard).unwrap().local_modes;
    assert!(
        modes.contains(rustix::termios::LocalModes::ICANON)
            && !terminal.screen().alternate_screen()
            && !terminal.screen().hide_cursor()
    );
}

#[test]
fn it_lists_turns_steps_and_hand_edits_beside_a_coloured_diff() {
    let sandbox = worked();
    let mut terminal = open(&sandbox);
    terminal
        .sees("fn parse() -> u8 { 7 }")
        .sees("your edits")
        .sees(r"clear \u{1b}[2J")
        .sees("日本語 wide")
        .sees("+2 -1");
    assert_ne!(cell_of(&terminal, "fn parse() -> u8").fgcolor(), vt100::Color::Default);
    let screen = terminal.screen();
    assert!(
        (1..22).all(|row| screen.cell(row, 37).unwrap().contents() == "│"),
        "{}",
        screen.contents()
    );

    terminal.send(RIGHT).sees("3.1 edit parser.rs").send("jj").sees("1 file, +1 -0");
    terminal.send("/WIDE").sees("Matching").sees("A wide.txt");
    assert!(!terminal.screen().contents().contains("add the parser"));
    terminal
        .send("\r?")
        .sees("revert this one turn")
        .send("x")
        .resize(120, 12)
        .sees("too long for its row")
        .resize(3, 2)
        .pause(100)
        .send("\r")
        .pause(200);
    // crossterm holds back a key that comes in the same instant as a new size, until the next key.
    terminal.resize(80, 24).pause(500).send("\x03");
    assert_given_back(&mut terminal);
}

#[test]
fn it_has_no_colour_if_asked_and_gives_the_terminal_back_at_a_signal() {
    let mut sandbox = worked();
    sandbox.variables.push(("NO_COLOR", "1".into()));
    let mut terminal = open(&sandbox);
    terminal.sees("fn parse() -> u8");
    assert!(cell_of(&terminal, "❯").inverse() && !terminal.printed().contains("38;"));
    terminal.signal(rustix::process::Signal::TERM);
    assert_given_back(&mut terminal);
}

#[test]
fn an_option_that_does_not_apply_says_why_and_files_can_be_unticked() {
    let sandbox = worked();
    let mut terminal = open(&sandbox);
    terminal
        .send(UP)
        .send(UP)
        .send("\r")
        .sees("Before turn 2")
        .sees("there is no model")
        .sees("6. Cancel");
    assert!(
        cell_of(&terminal, "4. Summarize from here").dim()
            && !cell_of(&terminal, "3. Restore code only").dim()
    );
    terminal.send("4\r").sees("3 of 3 files").send("jj ").sees("[ ] D wide.txt");
    sandbox.sh("sed -i s/7/8/ parser.rs");
    terminal
        .send("\r")
        .sees("This is the new plan")
        .sees("Conflicts: parser.rs")
        .send("cc")
        .sees("goes back anyway")
        .send("\r");
    assert_given_back(&mut terminal);
    terminal.sees("goes on in session s2").sees("Your prompt was:");
    assert_eq!(
        sandbox.sh("cat done.log hand.txt wide.txt; head -1 parser.rs"),
        "parser.rs\nmine\nwide\nfn parse() {}\n"
    );
}

#[test]
fn keys_label_revert_redo_summarize_and_switch_session() {
    let sandbox = worked();
    sandbox.sh("backturn config set summary.command 'grep -o KEEP-THIS'; backturn --session other run -m elsewhere true");
    let mut terminal = open(&sandbox);
    terminal
        .sees("elsewhere")
        .send("\r")
        .sees("has changed no files since")
        .send("\x1b")
        .pause(200);
    terminal.send("s").sees("3 turns").send("j\r").sees("add the parser");
    terminal
        .send("lgood\r")
        .sees("[good]")
        .send("r")
        .sees("Revert of turn 3")
        .send("\r")
        .sees("taken back");
    assert_eq!(sandbox.read("parser.rs"), "fn parse() {}\n");
    terminal.send("R").sees("Redo").send("\r").sees("Done: the redo");
    assert_eq!(sandbox.read("parser.rs"), "fn parse() -> u8 { 7 }\n");
    terminal
        .send("\r")
        .sees("Before turn 3")
        .send("5KEEP-THIS\r")
        .sees("Summary of the conversation before")
        .send("\r")
        .expect(0);
    assert_eq!(
        columns(&sandbox.json("conversation")["messages"], "role"),
        "summary, user, tool, tool, assistant"
    );
}

#[test]
fn it_reaches_back_past_a_clear_and_to_the_end_of_a_huge_diff() {
    let sandbox = Sandbox::new("");
    let first = Player::claude(&sandbox);
    first.prompt("1", "before the clear");
    first.tool(None, "seq 100000 > huge.py");
    first.fire("SessionEnd", serde_json::json!({"reason": "clear"}));
    let second = Player { session: "second", ..first };
    second.fire("SessionStart", serde_json::json!({"source": "clear"}));
    second.prompt("2", "after it");
    let mut terminal = open(&sandbox);
    terminal
        .sees("before the clear")
        .sees("under way")
        .send("kk")
        .sees("/100005")
        .send(">")
        .sees("+ 100000");
    terminal.send("\r").sees("never said where").send("\r").sees("D huge.py").send("\r").expect(0);
    assert!(!sandbox.has("huge.py"));
}

#[test]
fn it_ends_when_its_terminal_is_closed() {
    let sandbox = worked();
    let (mut menu, terminal) = pty::spawn(sandbox.backturn("rewind"), 80, 24);
    // The line of keys is drawn last, and has the only question mark that follows no bracket.
    BufReader::new(&terminal).split(b'?').find(|text| !text.as_ref().unwrap().ends_with(b"["));
    std::thread::sleep(std::time::Duration::from_millis(300));
    drop(terminal);
    wait_until(|| menu.try_wait().unwrap().is_some());
}

#[test]
fn git_goes_back_after_its_key() {
    let sandbox = Sandbox::in_git("echo a > a");
    sandbox.sh("git branch spike");
    sandbox.turn("git branch -qD spike");
    let mut terminal = open(&sandbox);
    terminal.send("r").sees("Git stays as it is: deleted branch spike");
    terminal.send("g").sees("these changes are taken back");
    terminal.send("\r").sees("Done");
    assert_eq!(sandbox.sh("git branch"), "* main\n  spike\n");
}

#[test]
fn hunks_are_unticked_and_each_conflict_is_decided_with_both_versions_in_view() {
    let sandbox = crate::hunks::with_three_hunks();
    sandbox.sh("sed -i 's/ten/TEN/; s/nineteen/NINETEEN/' a");
    let mut terminal = open(&sandbox);
    terminal.send("r").sees("Enter to decide each conflict").send("\r");
    terminal.sees("Hunk 2 of 4").sees("Now:").sees("-TEN").sees("After going back:").sees("+10");
    // Enter decides nothing.
    terminal.send("\r\r").pause(200).sees("Hunk 2 of 4").send("n");
    terminal.sees("-NINETEEN").send("y").sees("[-] M a").send(RIGHT);
    terminal.sees("Hunk 1 of 4").sees("-two").send(" ").sees("[ ] This stays").send("\r");
    terminal.sees("The plan").send("\r").sees("Done");
    assert_eq!(crate::hunks::words(&sandbox), "two TEN");
    assert!(!sandbox.has("new"));
}

#[test]
fn a_search_lands_on_turns_by_their_changes_and_no_other_row_is_restored_by_enter() {
    let sandbox = worked();
    sandbox.sh("backturn undo -y; backturn undo -y; echo later > hand.txt; backturn save");
    let before = sandbox.state();
    let mut terminal = open(&sandbox);
    terminal.sees("▸ 2 undos").sees("❯3").send("/-> u8").sees("Nothing matches").send("\r");
    terminal.sees("❯3");
    assert!(!terminal.screen().contents().contains("add the parser"));
    terminal.send("/\x15*.txt\r").sees("❯2").send("/\x15since:teatime\r").sees("cannot be read");
    terminal.send(" /\x15the screen\r").sees("❯3");
    assert!(!terminal.screen().contents().contains("undo of"));

    terminal.send("/\x15\rj\r").sees("undo of turn 2");
    terminal.send("\r").sees("This row is no turn").send("\r\r1\r\r").pause(300);
    assert_eq!(sandbox.state(), before);
    terminal.send("x").sees("Restore to").sees("M hand.txt");
}

#[test]
fn a_row_takes_one_line_and_cut_text_ends_in_an_ellipsis() {
    let sandbox = Sandbox::new(
        r#"for n in $(seq 20); do backturn run -m "prompt $n, $(seq -s ' ' 30)" -- sh -c "seq -s , 99 > $n"; done"#,
    );
    let mut terminal = open(&sandbox);
    terminal.sees("prompt 1, 1 2").sees("prompt 20, 1 2 3 4 5 6 … +1 -0│").sees("15,…│");
}
