//! A rewind inside the agent keeps all that the agent's own rewind keeps.

use serde_json::Value;

use super::rig::Rig;
use crate::{pty::Terminal, sandbox::columns};

for_each_agent!(a_dev_server_and_the_plan_mode_outlast_a_rewind: claude, codex, gemini, opencode, copilot, qwen, kilo);

/// It runs until the sandbox is removed, and counts the times that it was started.
const SERVER: &str = "echo $$ >> ../servers; while [ -e ../servers ]; do sleep 1; done";

/// Opens the menu, and takes the turn that has `text` back in the way that `key` chooses.
pub fn rewind_in_menu(terminal: &mut Terminal, text: &str, key: &str) {
    terminal.pause(1000).send("\x1b\x1b").sees("Enter rewind");
    terminal.send(&format!("/{text}\r")).sees("Matching").send("\r");
    terminal.sees("1. Restore code and conversation").send(key).sees("The plan").send("\r");
}

/// Waits until the conversation has lost the reply to `prompt`, and the prompt is back in the box.
pub fn await_return_of(terminal: &mut Terminal, prompt: &str) {
    let reply = format!("DONE-{}", prompt.split(' ').next().unwrap());
    terminal.wait_until("the prompt in the box", |terminal| {
        let screen = terminal.screen().contents();
        screen.contains(prompt) && !screen.contains(&reply) && !screen.contains("Matching")
    });
}

fn a_dev_server_and_the_plan_mode_outlast_a_rewind(agent: &'static str) {
    let rig = Rig::new(agent, &format!("echo '{SERVER}' > ../server.sh"));
    let in_background = match agent {
        "claude" => "{call Bash 'command':'sh ../server.sh','run_in_background':true}",
        "codex" => "{call exec_command 'cmd':'sh ../server.sh','tty':true,'yield_time_ms':300}",
        "gemini" => "{call run_shell_command 'command':'sh ../server.sh','is_background':true}",
        // It leaves no session that has a background task, so this server is none. The command's
        // terminal must stay until the server has left it.
        "qwen" => "{sh setsid -f sh ../server.sh >/dev/null 2>&1; sleep 1}",
        "copilot" => "{call bash 'command':'sh ../server.sh','description':'d','mode':'async'}",
        _ => "{sh sh ../server.sh >/dev/null 2>&1 &}",
    };
    let (sign, enter, leave) = match agent {
        "claude" => ("plan mode on", "/plan", "\x1b[Z"),
        "codex" => ("Plan mode (shift+tab", "/plan", "\x1b[Z"),
        "gemini" => ("plan Shift+Tab", "/plan", "\x1b[Z"),
        "qwen" => ("plan mode (shift", "/plan", "\x1b[Z"),
        "copilot" => (" Plan ·", "/plan", "\x1b[Z"),
        "kilo" => ("Plan ·", "\x1b[Z", "\t"),
        _ => ("Plan ·", "\t", "\t"),
    };
    let is_planning = |terminal: &Terminal| {
        let screen = terminal.screen().contents();
        let lines = screen.lines().rev().filter(|line| !line.trim().is_empty());
        lines.take(6).any(|line| line.replace("  ", " ").contains(sign))
    };
    let mut terminal = rig.open(rig.sandbox.backturn(&format!("start {agent}")));
    rig.converse(&mut terminal, &format!("T1 {in_background} end"));
    if !enter.starts_with('/') {
        terminal.send(enter);
    } else {
        rig.enter(&mut terminal, enter);
    }
    terminal.wait_until("plan mode", is_planning).pause(500);
    rig.converse(&mut terminal, "T2 think");
    terminal.send(leave).wait_until("another mode", |terminal| !is_planning(terminal));
    // What is in the box must not become a part of the command that backturn types.
    terminal.pause(500).send("a draft").sees("a draft");

    let requests = rig.model.requests().len();
    rewind_in_menu(&mut terminal, "T2", "2");
    await_return_of(&mut terminal, "T2 think");
    terminal.wait_until("plan mode", is_planning);
    assert!(!rig.model.requests()[requests..].iter().any(|request| request.has_tools()));
    rig.sandbox.sh("test $(wc -l < ../servers) = 1; kill -0 $(cat ../servers)");

    terminal.pause(500);
    rig.enter(&mut terminal, " again");
    rig.await_turn(&mut terminal, "T2 think again");
    assert_eq!(rig.heard("again"), "T1 call result DONE-T1 T2");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn a_rewind_of_the_code_alone_leaves_a_line_on_the_screen() {
    let rig = Rig::new("claude", "");
    let mut terminal = rig.open(rig.sandbox.backturn("start claude"));
    rig.converse(&mut terminal, "T1 {write a.txt one}");
    let footer = |terminal: &Terminal| {
        terminal.screen().contents().trim_end().lines().last().unwrap().to_owned()
    };
    let own_footer = footer(&terminal);
    rewind_in_menu(&mut terminal, "T1", "3");
    terminal.sees("backturn: Done: the rewind of the code to before turn 1");
    assert!(!rig.sandbox.has("a.txt"));

    rig.enter(&mut terminal, "/backturn redo");
    terminal.sees("A a.txt").sees("To go ahead: /backturn redo --yes").pause(1000);
    assert!(!terminal.screen().contents().contains("error"));
    assert_eq!(footer(&terminal), own_footer);
    rig.converse(&mut terminal, "T2");
    terminal.sees("a.txt went back");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn claude_keeps_its_tasks_subagents_and_large_results() {
    let mut rig = Rig::new("claude", "");
    rig.sandbox.variables.push(("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1".to_owned()));
    let task = "{call TaskCreate 'subject':'THE-TASK','description':'d'}";
    let subagent =
        "{call Agent 'description':'d','prompt':'T7 first','subagent_type':'general-purpose'}";
    rig.prompt(&Value::Null, &format!("T1 {task} {subagent} {{sh seq 100000}}"));
    let first = rig.newest();
    rig.prompt(&first, "T2");
    let old = first[2].as_str().unwrap();
    let rewound = rig.sandbox.json(&format!("rewind {old}/2 --conversation --yes"));
    let subagent =
        rig.sandbox.sh(&format!("basename ~/.claude/projects/*/{old}/subagents/*.jsonl .jsonl"));
    let subagent = subagent.trim().strip_prefix("agent-").unwrap();
    rig.sandbox.sh(&format!("rm -r ~/.claude/projects/*/{old}* ~/.claude/tasks/{old}"));

    let message =
        format!("{{call SendMessage 'to':'{subagent}','message':'T8 second','summary':'s'}}");
    rig.prompt(&rewound["resume"], &format!("T3 {{call TaskList}} {message}"));
    let heard = rig.model.heard_with("T3");
    let results: Vec<&String> =
        heard.iter().filter(|(role, _)| role == "result").map(|(_, text)| text).collect();
    assert!(results[3].contains("THE-TASK"), "{results:?}");
    let resumed = rig.model.requests().into_iter().map(|request| request.messages());
    let mut resumed = resumed.filter(|heard| heard.iter().any(|(_, text)| text == "DONE-T7"));
    assert!(
        resumed.any(|heard| heard.iter().any(|(_, text)| text.contains("T8 second"))),
        "{results:?}"
    );
    let path = results[2].split_whitespace().find(|word| word.contains("/tool-results/")).unwrap();
    assert_eq!(
        rig.sandbox.sh(&format!("tail -1 {}", path.split('\\').next().unwrap())),
        "100000\n"
    );
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn each_fork_has_a_name_in_the_agents_own_list() {
    for (agent, option) in [("claude", "--resume"), ("codex", "resume")] {
        let rig = Rig::new(agent, "");
        let mut terminal = rig.open(rig.sandbox.command(agent));
        for prompt in ["T1", "T2", "T3"] {
            rig.converse(&mut terminal, prompt);
        }
        drop(terminal);
        rig.sandbox.ok("rewind 3 --conversation --yes");
        rig.sandbox.ok("rewind 2 --conversation --yes");
        let mut command = rig.sandbox.command(agent);
        command.arg(option);
        Terminal::sized(command, 160, 40)
            .sees("Rewound to before turn 3 at")
            .sees("Rewound to before turn 2 at");
    }
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn a_switch_that_qwen_refuses_is_not_taken_for_done() {
    let rig = Rig::new("qwen", &format!("echo '{SERVER}' > ../server.sh"));
    let mut terminal = rig.open(rig.sandbox.backturn("start qwen"));
    let in_background = "{call run_shell_command 'command':'sh ../server.sh','is_background':true}";
    rig.converse(&mut terminal, &format!("T1 {in_background} end"));
    rig.converse(&mut terminal, "T2 think");
    rewind_in_menu(&mut terminal, "T2", "2");
    terminal.sees("running background tasks").sees("quit, then run qwen --resume");
    assert_eq!(terminal.screen().contents().matches("T2 think").count(), 1);
    rig.sandbox.sh("kill -0 $(cat ../servers)");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn the_menu_and_mcp_follow_claude_into_a_worktree() {
    let rig = Rig::new("claude", "");
    let sandbox = &rig.sandbox;
    let mut command = sandbox.backturn("start claude");
    command.args(["--allowedTools", "mcp__backturn"]);
    let mut terminal = rig.open(command);
    rig.converse(&mut terminal, "T1 {write main.txt one}");
    rig.enter(&mut terminal, "T2 {call EnterWorktree 'name':'feat'}");
    terminal.sees("DONE-T2").pause(1000);
    rig.enter(&mut terminal, "T3 {sh echo two | tee tree.txt}");
    terminal.sees("DONE-T3").pause(1000);
    rig.enter(&mut terminal, "T4 {call mcp__backturn__plan_go_back 'action':'undo'}");
    terminal.sees("DONE-T4");
    let plan =
        rig.model.heard_with("T4").into_iter().rfind(|(role, _)| role == "result").unwrap().1;
    assert!(plan.contains("tree.txt") && !plan.contains("main.txt"), "{plan}");

    rewind_in_menu(&mut terminal, "T3", "1");
    await_return_of(&mut terminal, "T3 {sh");
    assert!(sandbox.has("main.txt") && !sandbox.has(".claude/worktrees/feat/tree.txt"));

    // The transcript has moved, and the turns of the main checkout are still in it.
    let rewound = sandbox.json("rewind 1 --conversation --yes");
    rig.prompt(&rewound["resume"], "T5");
    assert_eq!(rig.heard("T5"), "T5");
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn the_menu_follows_the_folder_on_the_command_line_and_sends_nothing_again() {
    for (agent, line, folder) in [
        ("claude", "start claude -w feat", ".claude/worktrees/feat"),
        ("codex", "-C .. start codex -C project", "."),
    ] {
        let rig = Rig::new(agent, "");
        let mut command = rig.sandbox.backturn(line);
        command.arg("T1 {sh touch made.txt}");
        let mut terminal = rig.open(command);
        terminal.sees("DONE-T1").pause(1000);
        let made = format!("{folder}/made.txt");
        assert!(rig.sandbox.has(&made));
        rewind_in_menu(&mut terminal, "T1", "1");
        await_return_of(&mut terminal, "T1 {sh");
        terminal.pause(1500);
        assert!(!rig.sandbox.has(&made), "{agent}");
    }
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn pi_rewinds_with_its_own_keys_and_without_the_wrapper() {
    let rig = Rig::new("pi", "");
    let mut terminal = rig.open(rig.sandbox.command("pi"));
    for prompt in ["T1 {write a.txt one}", "T2 {sh touch b.txt}", "T3 {sh touch c.txt}"] {
        rig.converse(&mut terminal, prompt);
    }
    // Its tree has a row for the reply, the tool and the prompt.
    terminal.send("\x1b").pause(80).send("\x1b").sees("Session Tree").pause(300);
    terminal.send("\x1b[A").pause(100).send("\x1b[A").pause(300).send("\r");
    terminal.sees("No summary").pause(300).send("\r");
    terminal.sees("Restore the files too?").sees("D c.txt").pause(300).send("\r").sees("Done.");
    assert!(rig.sandbox.has("b.txt") && !rig.sandbox.has("c.txt"));

    terminal.pause(500).send("\x03").pause(600);
    rig.enter(&mut terminal, "/backturn rewind");
    terminal.sees("before which prompt?").pause(300).send("\x1b[B").pause(300).send("\r");
    terminal.sees("What goes back?").pause(300).send("\r").sees("D b.txt").pause(300).send("\r");
    await_return_of(&mut terminal, "T2 {sh touch b.txt}");
    assert!(rig.sandbox.has("a.txt") && !rig.sandbox.has("b.txt"));
    terminal.pause(500);
    rig.enter(&mut terminal, " again");
    rig.await_turn(&mut terminal, "T2 {sh touch b.txt} again");
    assert_eq!(rig.heard("again"), "T1 call result DONE-T1 T2 call result");
    assert_eq!(columns(&rig.sandbox.json("log")["turns"], "turn"), "1, 2");
}
