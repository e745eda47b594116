//! `start` and `watch` on programs without hooks, and the `/backturn` command.

use std::process::Stdio;

use serde_json::Value;

use crate::{
    hooks::Player,
    pty::Terminal,
    sandbox::{Sandbox, columns, wait_until},
};

fn start(sandbox: &Sandbox, script: &str) -> Terminal {
    let mut command = sandbox.backturn("start bash -c");
    command.arg(script);
    Terminal::sized(command, 80, 24)
}

fn prompts(sandbox: &Sandbox) -> String {
    columns(&sandbox.json("log")["turns"], "prompt")
}

#[test]
fn bytes_size_signals_and_status_pass_through() {
    let sandbox = Sandbox::new("");
    let keys = "\x1b[200~a\x1b\x1bb\x1b[201~\x1b[<0;5;5M\x1b[97;5u\x1b";
    let script = format!(
        r#"stty raw -echo; printf '\033[31mready'; head -c {} > ../got; stty sane; trap 'stty size' WINCH; trap 'exit 42' INT; echo waiting; while :; do sleep 0.05; done"#,
        keys.len()
    );
    let mut terminal = start(&sandbox, &script);
    terminal
        .wait_for("\x1b[31mready")
        .send(keys)
        .sees("waiting")
        .resize(111, 33)
        .sees("33 111")
        .send("\x03")
        .expect(42);
    assert_eq!(sandbox.read("../got"), keys);
    start(&sandbox, "kill -TERM $$").expect(143);
    Terminal::start(sandbox.backturn("start no-such-program"))
        .sees("cannot run no-such-program")
        .expect(127);
    sandbox.run("start sh -c 'echo piped; exit 5'").expect(5).says("piped");
}

#[test]
fn ctrl_z_returns_to_the_shell_and_fg_to_the_program() {
    let sandbox = Sandbox::new("");
    let mut shell = sandbox.command("bash");
    shell.args(["--norc", "-i"]).env("PS1", "shell> ");
    let mut terminal = Terminal::start(shell);
    terminal
        .sees("shell>")
        .send("backturn start sh -c 'echo up$((1)); read line; echo got-$line'\r")
        .sees("up1")
        .send("\x1a")
        .sees("Stopped");
    terminal
        .send("echo back$((2))\r")
        .sees("back2")
        .send("fg\r")
        .pause(500)
        .send("it\r")
        .sees("got-it")
        .pause(300)
        .send("exit\r")
        .expect(0);
}

#[test]
fn each_line_is_a_turn_and_no_password_is_recorded() {
    let sandbox = Sandbox::new("");
    let script = r#"read -p 'one> ' line; echo "$line" > a; read -s -p 'password> ' line
        stty raw -echo; printf 'raw password> '; head -c 8 > /dev/null; stty sane
        read -e -p 'two> ' line; echo "$line" > b"#;
    let mut terminal = start(&sandbox, script);
    terminal
        .sees("code only")
        .sees("one>")
        .send("makx\x7fe a\r")
        .sees("password>")
        .send("hunter1\r");
    terminal.sees("raw password>").send("hunter2\r").sees("two>").send("make b\r").expect(0);
    assert_eq!(prompts(&sandbox), "make a, , make b");
    assert_eq!(columns(&sandbox.json("log")["turns"][2]["files"], "path by"), "b agent");
    assert!(
        !sandbox
            .read(sandbox.store().join("backturn/history.jsonl").to_str().unwrap())
            .contains("hunter")
    );
    sandbox.run("rewind 1 --both --yes").expect(3).says("only its code");
}

#[test]
fn the_menu_opens_over_either_screen_and_gives_it_back_with_its_modes() {
    for modes in ["", r"\033[?1049h\033[?1000h\033[?2004h\033[>1u\033[?25l"] {
        let sandbox = Sandbox::new("");
        let mut terminal = start(
            &sandbox,
            &format!(
                r#"printf '{modes}\033[32mtop\n'; while read line; do echo $line > a; echo wrote; done"#
            ),
        );
        terminal.sees("top").send("make a\r").sees("wrote").pause(900);
        let before = terminal.screen();
        terminal.send("\x1b\x1b").sees("Enter rewind");
        assert_eq!(terminal.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        terminal.send("q").wait_until("the screen as it was", |terminal| {
            terminal.screen().state_formatted() == before.state_formatted()
        });
        assert_eq!(terminal.printed().contains("\x1b[<1u"), !modes.is_empty());

        terminal
            .send("\x1b\x1b")
            .sees("Enter rewind")
            .send("\r")
            .sees("cannot reach the conversation")
            .send("\r")
            .sees("D a")
            .send("\r")
            .sees("wrote");
        assert!(!sandbox.has("a"));
        terminal.send("\x04").expect(0);
    }
}

#[test]
fn esc_esc_reaches_an_agent_that_works_and_opens_the_menu_once_it_is_idle() {
    let agent = r#"#!/bin/bash
hook() { echo '{"session_id":"s","prompt":"go","hook_event_name":"'$1'"}' | backturn hook claude --pid $$; }
stty raw -echo; hook UserPromptSubmit; echo working; head -c 2 | od -An -tx1; hook Stop; echo idle; head -c 1 | od -An -tx1; head -c 1 | od -An -tx1"#;
    let sandbox = Sandbox::new("backturn install claude --yes");
    std::fs::write(sandbox.beside("bin/claude"), agent).unwrap();
    sandbox.sh("chmod +x ../bin/claude");
    let mut terminal = Terminal::start(sandbox.backturn("start claude"));
    terminal
        .sees("working")
        .pause(900)
        .send("\x1b")
        .pause(50)
        .send("\x1b")
        .sees("1b 1b")
        .sees("idle");
    terminal
        .send("\x1b")
        .pause(50)
        .send("\x1b")
        .sees("Enter rewind")
        .send("q")
        .sees("idle")
        .send("z")
        .sees("7a")
        .expect(0);
}

#[test]
fn watch_makes_a_turn_of_each_burst() {
    let sandbox = Sandbox::new("echo old > a");
    let mut watcher =
        sandbox.backturn("watch").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let ended = |count: usize| {
        sandbox.json("log")["turns"].get(count - 1).is_some_and(|turn| turn["open"] == false)
    };
    wait_until(|| sandbox.json("status")["sessions"] == 1);
    sandbox.sh("echo new > a; echo > b");
    wait_until(|| ended(1));
    sandbox.sh("rm b");
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&watcher),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert!(watcher.wait().unwrap().success());
    let files = |turn: usize| columns(&sandbox.json("log")["turns"][turn]["files"], "path change");
    assert_eq!((files(0), files(1)), ("a modified, b added".into(), "b deleted".into()));
    sandbox.run("rewind 1 --conversation --yes").expect(3).says("only its code");
    sandbox.ok("rewind 1 --code --yes");
    assert_eq!(sandbox.read("a"), "old\n");
}

#[test]
fn the_slash_command_is_answered_by_the_hook_and_is_no_turn() {
    let sandbox = Sandbox::new("");
    let agent = Player::claude(&sandbox);
    agent.prompt("1", "make a");
    agent.tool(None, "echo > a");
    agent.stop();
    let answer = |line: &str| {
        let reply: Value = serde_json::from_str(&agent.prompt(line, line)).unwrap();
        assert_eq!(reply["decision"], "block");
        reply["reason"].as_str().unwrap().to_owned()
    };
    assert!(
        answer("/backturn").contains("make a")
            && answer("/backturn run touch b").contains("/backturn takes")
    );
    assert!(answer("/backturn label 1 'open").contains("A quote is not closed"));
    let preview = answer("/backturn undo");
    assert!(preview.contains("To go ahead: /backturn undo --yes") && sandbox.has("a"), "{preview}");
    answer("/backturn label 1 '$(touch b); c'");
    assert!(
        answer("/backturn undo --yes").contains("Done") && !sandbox.has("a") && !sandbox.has("b")
    );
    assert_eq!(columns(&sandbox.json("log")["turns"], "labels"), r#"["$(touch b); c"]"#);
}

#[test]
fn an_agent_starts_even_where_backturn_cannot_work() {
    let sandbox = Sandbox::new(
        r"printf '#!/bin/sh\nexit 42' > ../bin/claude; chmod +x ../bin/claude; echo '[x' > .backturn.toml",
    );
    for (place, why) in [("", "cannot read settings"), ("-C ../home", "your home folder")] {
        let said = Terminal::start(sandbox.backturn(&format!("{place} start claude"))).expect(42);
        assert!(said.contains(why), "{said}");
    }
}

#[test]
fn a_line_from_the_programs_history_is_a_turn_and_an_empty_one_is_not() {
    let sandbox = Sandbox::new("");
    let script = r#"for n in 1 2 3; do read -e -p "$n> " line; history -s "$line"; done"#;
    let mut terminal = start(&sandbox, script);
    terminal.sees("1>").send("go\r").sees("2>").send("\x1b[A\r").sees("3>").send("\r").expect(0);
    assert_eq!(columns(&sandbox.json("log")["turns"], "turn"), "1, 2");
}
