//! docs/first-session.md, played with the real Claude Code. `UPDATE_DOCS=1` rewrites its output.

use std::fs;

use super::rig::Rig;
use crate::{model::Server, pty::Terminal, sandbox::Sandbox};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/first-session.md");
const SHOP: &str = "GREETING=Hello\nCURRENCY=USD\necho \"$GREETING, prices are in $CURRENCY\"\n";
const SCRIPTS: &[(&str, &str)] = &[
    ("add a README", "T1 {write README.md Shop}"),
    ("greet like a pirate", "T2 {sh cat shop.sh} {edit shop.sh Hello Ahoy}"),
];

/// The page, and how far its examples have been run.
struct Page<'a> {
    sandbox: &'a Sandbox,
    unread: &'a str,
    /// The text that was read, with the real output in its examples.
    played: String,
}

impl Page<'_> {
    /// Runs the commands of the next `console` block.
    fn run_next_example(&mut self) {
        let (text, rest) = self.unread.split_once("```console\n").unwrap();
        let (example, rest) = rest.split_once("```").unwrap();
        self.played += &format!("{text}```console\n");
        for command in example.lines().filter_map(|line| line.strip_prefix("$ ")) {
            let output = self.sandbox.sh(&format!("{command} 2>&1"));
            let home = self.sandbox.beside("home");
            self.played += &format!("$ {command}\n{}", output.replace(home.to_str().unwrap(), "~"));
        }
        self.played += "```";
        self.unread = rest;
    }
}

/// The words of `text`, without the ids and times that differ from run to run.
fn stable_words(text: &str) -> Vec<&str> {
    let is_id = |word: &str| {
        let word = word.trim_end_matches(['.', '`']);
        word.len() >= 8 && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
    };
    let mut words: Vec<&str> = Vec::new();
    for word in text.split_whitespace() {
        if matches!(word.as_bytes(), [b'0'..=b'2', _, b':', _, _]) {
            // The month and the day come just before a time.
            words.truncate(words.len() - 2);
        } else if !is_id(word) {
            words.push(word);
        }
    }
    words
}

fn send_prompt(rig: &Rig, terminal: &mut Terminal, number: usize) {
    rig.enter(terminal, SCRIPTS[number - 1].0);
    terminal.sees(&format!("DONE-T{number}"));
    terminal.wait_until("the end of the turn", |_| {
        rig.sandbox.json("log")["turns"][number - 1]["open"] == false
    });
    terminal.pause(500);
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn claude_does_what_the_first_session_shows() {
    let mut rig = Rig::new("claude", "true");
    rig.model = Server::with_scripts(&rig.sandbox.project, SCRIPTS);
    rig.sandbox.variables.push(("ANTHROPIC_BASE_URL", rig.model.url.clone()));
    let sandbox = &rig.sandbox;
    sandbox.sh("rm -r .git");
    fs::write(sandbox.project.join("shop.sh"), SHOP).unwrap();
    let text = fs::read_to_string(PAGE).unwrap();
    assert!(text.contains(SHOP));
    let mut page = Page { sandbox, unread: &text, played: String::new() };

    page.run_next_example();
    let mut terminal = rig.open(sandbox.backturn("start claude"));
    send_prompt(&rig, &mut terminal, 1);
    send_prompt(&rig, &mut terminal, 2);
    page.run_next_example();
    rig.enter(&mut terminal, "/backturn log");
    terminal.sees("baseline");
    fs::write(sandbox.project.join("shop.sh"), sandbox.read("shop.sh").replace("USD", "GBP"))
        .unwrap();
    for _undo_log_and_redo in 0..3 {
        page.run_next_example();
    }
    rig.enter(&mut terminal, "/exit");
    terminal.wait_until("the end of the session", |_| {
        sandbox.json("sessions")["sessions"][0]["live"] == false
    });
    page.run_next_example();

    // The command that the rewind printed resumes a conversation without the pirate.
    rig.prompt(&rig.newest(), "T3 {edit shop.sh Hello Welcome}");
    let heard = format!("{:?}", rig.model.heard_with("T3"));
    assert!(heard.contains("add a README") && !heard.contains("pirate"), "{heard}");

    assert!(!page.unread.contains("```console"), "an example was not run");
    let played = page.played + page.unread;
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, played).unwrap();
    } else {
        assert!(stable_words(&played) == stable_words(&text), "the page should read:\n{played}");
    }
}
