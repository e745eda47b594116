//! The real agents, against the scripted model. `scripts/test-agents` installs and runs them.

mod first_session;
mod pinned_provider;
mod plugin;
mod rig;

use serde_json::Value;

use self::rig::Rig;
use crate::sandbox::columns;

/// A test of each of these functions for each agent, or of one function for the agents after it.
macro_rules! for_each_agent {
    ($($scenario:ident),*) => {$(
        for_each_agent!($scenario: claude, codex, gemini, opencode, copilot, pi, qwen, kilo);
    )*};
    ($scenario:ident: $($agent:ident),*) => {
        mod $scenario {$(
            #[test]
            #[ignore = "needs the real agents; run scripts/test-agents"]
            fn $agent() {
                super::$scenario(stringify!($agent));
            }
        )*}
    };
}

// They use the macro, so they must come after it.
mod accidents;
mod attribution;
mod fan_out;
mod in_place;
mod setting_up;

for_each_agent!(every_kind_of_rewind, across_a_compaction_and_a_clear, esc_esc_inside_the_agent);

const START: &str = "echo doomed > doomed.txt; echo moved > from.txt";
const T1: &str = "T1 {write a.txt one}";
const T2: &str = "T2 {edit a.txt one two} {sh rm doomed.txt && mv from.txt to.txt}";
const T3: &str = "T3 {write c.txt three}";
const HEARD_1: &str = "T1 call result DONE-T1";
const HEARD_2: &str = "T2 call result call result DONE-T2";
const HEARD_3: &str = "T3 call result DONE-T3";
const AFTER_1: &str = "a.txt:one a.txt:mine doomed.txt:doomed from.txt:moved hand.txt:mine";
const AFTER_3: &str = "a.txt:two a.txt:mine c.txt:three hand.txt:mine to.txt:moved";

fn files(rig: &Rig) -> String {
    rig.sandbox.sh("grep -H '[a-z]' *.txt").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn edit_by_hand(rig: &Rig) {
    rig.sandbox.sh(r"printf '\n\n\nmine\n' >> a.txt; echo mine > hand.txt");
}

fn every_kind_of_rewind(agent: &'static str) {
    let rig = Rig::new(agent, START);
    let sandbox = &rig.sandbox;
    rig.prompt(&Value::Null, T1);
    let first = rig.newest();
    rig.prompt(&first, T2);
    edit_by_hand(&rig);
    rig.prompt(&first, T3);
    assert_eq!(files(&rig), AFTER_3);
    let turns = sandbox.json("log")["turns"].take();
    // Copilot CLI's hooks do not get the reply, and its transcript does not have it by then.
    let reply = |turn| if agent == "copilot" { "null".to_owned() } else { format!("DONE-T{turn}") };
    assert_eq!(
        columns(&turns, "prompt reply open"),
        format!("{T1} {} false, {T2} {} false, {T3} {} false", reply(1), reply(2), reply(3))
    );
    assert_eq!(
        columns(&turns[1]["files"], "path change by step"),
        "a.txt modified agent 1, doomed.txt deleted agent 2, to.txt renamed agent 2"
    );
    let roles = columns(&sandbox.json("conversation")["messages"], "role");
    assert!(roles.starts_with("user, tool, tool, assistant, user, tool, tool, tool"), "{roles}");
    let report = sandbox.json("doctor")["agents"]
        .as_array()
        .unwrap()
        .iter()
        .find(|report| report["agent"] == agent)
        .unwrap()
        .clone();
    assert!(
        report["trusted"] == true
            && report["last_hook"].is_string()
            && report["last_checkpoint"].is_string(),
        "{report}"
    );

    let session = first[2].as_str().unwrap();
    let rewind = |line: &str| sandbox.json(&format!("--session {session} rewind {line} --yes"));
    let probe = |rewound: &Value, prompt: &str| {
        rig.prompt(&rewound["resume"], prompt);
        rig.heard(prompt.split(' ').next().unwrap())
    };
    let rewound = rewind("2 --conversation");
    assert_eq!(rewound["prompt"], T2);
    assert_eq!(probe(&rewound, "T10"), format!("{HEARD_1} T10"));

    assert_eq!(
        probe(&rewind("2 --summarize -m KEEP-THIS"), "T11"),
        format!("{HEARD_1} summary T11")
    );
    let asked = rig
        .model
        .requests()
        .into_iter()
        .rfind(|request| request.body.to_string().contains("KEEP-THIS"))
        .unwrap();
    let text = asked.body.to_string();
    assert!(
        text.contains("DONE-T2") && text.contains("DONE-T3") && !text.contains("DONE-T1"),
        "{text}"
    );
    assert!(!asked.has_tools(), "{text}");

    let rewound = rewind("2 --summarize-before");
    assert_eq!(probe(&rewound, "T12"), format!("summary {HEARD_2} {HEARD_3} T12"));
    assert_eq!(
        probe(&sandbox.json("rewind 3 --conversation --yes"), "T13"),
        format!("summary {HEARD_2} T13")
    );
    assert_eq!(files(&rig), AFTER_3);
    assert_eq!(
        sandbox.json("sessions")["sessions"].as_array().unwrap().len(),
        5,
        "a summary is no session"
    );

    // Both halves, and both back.
    rewind("2 --both");
    assert_eq!(files(&rig), AFTER_1);
    assert_eq!(sandbox.json("redo --yes")["resume"], first);
    assert_eq!(files(&rig), AFTER_3);

    // Twice in a row, the second time to the very start.
    assert_eq!(
        probe(&rewind("3 --both"), "T14 {write d.txt four}"),
        format!("{HEARD_1} {HEARD_2} T14 call result")
    );
    assert_eq!(
        columns(&sandbox.json("log")["turns"], "turn reply"),
        format!("1 {}, 2 {}, 3 {}", reply(1), reply(2), reply(14))
    );
    assert_eq!(probe(&sandbox.json("rewind 2 --both --yes"), "T15"), format!("{HEARD_1} T15"));
    assert_eq!(files(&rig), AFTER_1);
    assert_eq!(
        probe(&sandbox.json("rewind 1 --both --exact --yes"), "T16 {write e.txt five}"),
        "T16 call result"
    );
    assert_eq!(files(&rig), "doomed.txt:doomed e.txt:five from.txt:moved");

    let rewound = sandbox.json("rewind 1 --code --yes");
    assert_eq!(files(&rig), "doomed.txt:doomed from.txt:moved");
    let heard = probe(&rewound, "T17");
    assert!(
        ["T17 note", "note T17"]
            .iter()
            .any(|end| heard == format!("T16 call result DONE-T16 {end}")),
        "{heard}"
    );
    assert!(rig.model.heard_with("T17").iter().any(|(_, text)| text.contains("- e.txt")));

    rig.prompt(&first, "T18");
    assert_eq!(
        rig.heard("T18").replace(" note", ""),
        format!("{HEARD_1} {HEARD_2} {HEARD_3} T18"),
        "the original is whole"
    );
    sandbox.fsck();
}

fn across_a_compaction_and_a_clear(agent: &'static str) {
    let rig = Rig::new(agent, START);
    let sandbox = &rig.sandbox;
    let mut terminal = rig.open(sandbox.command(agent));
    rig.converse(&mut terminal, T1);
    rig.converse(&mut terminal, T2);
    edit_by_hand(&rig);
    let (compact, compacted, clear) = match agent {
        "claude" => ("/compact", "Compacted", "/clear"),
        "codex" => ("/compact", "ontext compacted", "/clear"),
        "gemini" | "qwen" => ("/compress", "compressed from", "/clear"),
        "copilot" => ("/compact", "Compaction completed", "/clear"),
        "pi" => ("/compact", "ompacted from", "/new"),
        _ => ("/compact", "COMPACTED", "/new"),
    };
    rig.enter(&mut terminal, compact);
    terminal.sees(compacted).pause(1000);
    rig.converse(&mut terminal, T3);
    let (before, heard) = (sandbox.json("sessions")["current"].take(), rig.heard("T3"));
    assert!(heard.contains("compacted"), "{heard}");
    rig.enter(&mut terminal, clear);
    terminal
        .wait_until("an empty screen", |terminal| !terminal.screen().contents().contains("DONE-T3"))
        .pause(1500);
    rig.converse(&mut terminal, "T4 {write d.txt four}");
    assert_eq!(rig.heard("T4"), "T4 call result");
    drop(terminal);
    let sessions = sandbox.json("sessions");
    let cleared = sessions["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|session| session["session"] == sessions["current"])
        .unwrap();
    assert_eq!(
        (&cleared["parent"]["session"], cleared["parent"]["link"].as_str()),
        (&before, Some("cleared"))
    );

    let rewound = sandbox.json(&format!("rewind {}/3 --both --yes", before.as_str().unwrap()));
    assert_eq!(files(&rig), AFTER_3.replace("c.txt:three ", ""));
    rig.prompt(&rewound["resume"], "T5");
    assert_eq!(rig.heard("T5"), heard.replace("T3 call result", "T5"));

    let rewound = sandbox.json("rewind 2 --both --yes");
    assert_eq!(files(&rig), AFTER_1);
    rig.prompt(&rewound["resume"], "T6");
    assert_eq!(rig.heard("T6"), format!("{HEARD_1} T6"));
}

fn esc_esc_inside_the_agent(agent: &'static str) {
    let rig = Rig::new(agent, START);
    let mut terminal = rig.open(rig.sandbox.backturn(&format!("start {agent}")));
    rig.converse(&mut terminal, T1);
    rig.converse(&mut terminal, T2);
    edit_by_hand(&rig);
    rig.converse(&mut terminal, T3);

    // Codex has no commands of the user's, and takes this for a prompt after a space.
    let requests = rig.model.requests().len();
    rig.enter(
        &mut terminal,
        &format!("{}/backturn label 3 third", if agent == "codex" { " " } else { "" }),
    );
    terminal.sees("Labelled");
    assert_eq!(rig.model.requests().len(), requests);

    terminal
        .pause(1000)
        .send("\x1b")
        .pause(80)
        .send("\x1b")
        .sees("Enter rewind")
        .sees("[third]")
        .send("q")
        .sees("DONE-T3");
    terminal
        .pause(1500)
        .send("\x1b\x1b")
        .sees("Enter rewind")
        .send("/T2\r")
        .sees("Matching")
        .send("\r");
    terminal
        .sees("1. Restore code and conversation")
        .send("\r")
        .sees("The plan")
        .sees("that are kept: a.txt")
        .send("\r");
    terminal.wait_until("the prompt in the box", |terminal| {
        let screen = terminal.screen().contents();
        screen.contains(T2) && !screen.contains("DONE-T2") && !screen.contains("Matching")
    });
    assert_eq!(files(&rig), AFTER_1);
    terminal.pause(500);
    rig.enter(&mut terminal, " {write z.txt edited}");
    rig.await_turn(&mut terminal, &format!("{T2} {{write z.txt edited}}"));
    assert_eq!(rig.heard("edited"), format!("{HEARD_1} T2 call result call result call result"));
    assert_eq!(files(&rig), AFTER_3.replace("c.txt:three ", "") + " z.txt:edited");

    let sent = rig
        .model
        .requests()
        .into_iter()
        .rfind(|request| request.has_tools())
        .unwrap()
        .body
        .to_string();
    assert!(
        sent.contains("plan_go_back")
            || (matches!(agent, "codex" | "pi") && sent.contains("backturn checkpoints")),
        "the MCP server is not in {sent}"
    );
}

#[test]
#[ignore = "needs the real agents; run scripts/test-agents"]
fn codex_patches_from_the_shell_and_asks_for_trust() {
    let rig = Rig::new("codex", "mkdir sub; touch sub/keep");
    rig.prompt(&Value::Null, r"T1 {sh cd sub && apply_patch <<'END'\n*** Begin Patch\n*** Add File: a.txt\n+one\n*** End Patch\nEND}");
    rig.sandbox.sh("echo mine > hand.txt; backturn save");
    let entries = rig.sandbox.json("log")["entries"].take();
    assert_eq!(columns(&entries[1]["files"], "path by"), "sub/a.txt agent");
    assert_eq!(columns(&entries[2]["files"], "path by"), "hand.txt user");

    rig.sandbox.sh("sed -i s/sha256:./sha256:x/ ../home/.codex/config.toml");
    rig.sandbox.run("doctor").expect(1).says("does not trust").says("--trust");
}
