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
    terminal
        .send("4\r")
        .sees("Later changes that are kept: hand.txt")
        .sees("3 of 3 files")
        .send("jj ")
        .sees("[ ] D wide.txt");
    sandbox.sh("sed -i s/7/8/ parser.rs");
    terminal
        .send("\r")
        .sees("This is the new plan")
        .sees("Conflicts: parser.rs")
        .send("\rcc")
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
        .sees("/100004")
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
