//! Rewinding the sessions that real agents left in `tests/recorded`, and those of `turn`.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    hooks::Player,
    sandbox::{Sandbox, columns, outcome, state_of},
};

const AGENTS: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

/// Stands in for opencode's database: a session is a file in the home folder.
const OPENCODE: &str = r#"#!/bin/sh
case $1 in
export) cat ~/"$2" ;;
import) id=$(grep -o 'ses_[0-9A-Za-z]*' "$2" | tail -n 1); cp "$2" ~/"$id"; echo "Imported $id" ;;
session) rm ~/"$3" ;;
esac
"#;

/// A sandbox in which an agent's recorded session has been played, and that session's transcript.
pub fn replay(agent: &str) -> (Sandbox, PathBuf) {
    let sandbox =
        Sandbox::in_git("echo old > old.txt; backturn config set summary.command 'echo THE-GIST'");
    let recorded = |name: &str| {
        let text = fs::read_to_string(format!(
            "{}/tests/recorded/{agent}-{name}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        text.replace("/PROJECT", sandbox.project.to_str().unwrap())
            .replace("/HOME", sandbox.beside("home").to_str().unwrap())
    };
    let mut effects = match agent {
        "claude" => &[
            "echo one > a.txt",
            "echo doomed > doomed.txt",
            "echo moved > from.txt",
            "echo two > a.txt",
            "rm doomed.txt; mv from.txt to.txt",
        ][..],
        "gemini" => &["echo one > a.txt", "echo two > a.txt", "echo three > b.txt"],
        _ => {
            &["echo one > a.txt", "echo two > a.txt", "echo b > b.txt", "rm b.txt; echo c > c.txt"]
        }
    }
    .iter();
    let transcript = recorded(if agent == "opencode" { "export.json" } else { "transcript.jsonl" });
    let mut path = PathBuf::new();
    for line in recorded("hooks.jsonl").lines() {
        let payload: Value = serde_json::from_str(line).unwrap();
        path = payload["transcript_path"].as_str().map_or(
            sandbox.beside("home").join(payload["session_id"].as_str().unwrap()),
            PathBuf::from,
        );
        let is_written = |line: &&str| {
            payload["timestamp"].as_str().is_none_or(|now| {
                serde_json::from_str::<Value>(line).unwrap()["timestamp"].as_str() <= Some(now)
            })
        };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(
            &path,
            transcript.split_inclusive('\n').take_while(is_written).collect::<String>(),
        )
        .unwrap();
        assert_eq!(
            outcome(&mut sandbox.backturn(&format!("hook {agent}")), line.as_bytes()).expect(0).out,
            ""
        );
        if matches!(payload["hook_event_name"].as_str(), Some("PreToolUse" | "BeforeTool")) {
            sandbox.sh(effects.next().unwrap());
        }
    }
    fs::write(sandbox.beside("bin/opencode"), OPENCODE).unwrap();
    sandbox.sh("chmod +x ../bin/opencode");
    (sandbox, path)
}

/// The prompts and summaries of the newest session: each prompt as the number in it.
fn outline(sandbox: &Sandbox) -> String {
    let messages = sandbox.json("conversation")["messages"].take();
    let word = |message: &Value| match (message["role"].as_str()?, message["text"].as_str()?) {
        ("user", text) => text.chars().find(char::is_ascii_digit).map(String::from),
        ("summary", text) => text.split_whitespace().next_back().map(String::from),
        _ => None,
    };
    messages.as_array().unwrap().iter().filter_map(word).collect::<Vec<_>>().join(" ")
}

fn tool_messages(sandbox: &Sandbox) -> usize {
    columns(&sandbox.json("conversation")["messages"], "role").matches("tool").count()
}

#[test]
fn each_agents_conversation_is_cut_in_each_way_and_the_original_stays_whole() {
    for agent in AGENTS {
        let (sandbox, transcript) = replay(agent);
        let (original, state, turns) =
            (fs::read(&transcript).unwrap(), sandbox.state(), sandbox.json("log")["turns"].take());
        assert_eq!(columns(&turns, "turn open"), "1 false, 2 false, 3 false", "{agent}");
        assert_eq!(outline(&sandbox), "1 2 3", "{agent}");
        let session = turns[0]["session"].as_str().unwrap();
        for (line, messages, inherited) in [
            ("3 --conversation", "1 2", "1, 2"),
            ("1 --conversation", "", ""),
            ("2 --summarize", "1 THE-GIST", "1"),
            ("1 --summarize", "THE-GIST", ""),
            ("2 --summarize-before", "THE-GIST 2 3", "1, 2, 3"),
        ] {
            let rewound = sandbox.json(&format!("--session {session} rewind {line} --yes"));
            assert_eq!(
                (&rewound["resume"][0], &rewound["resume"][2]),
                (&json!(agent), &rewound["session"])
            );
            assert_eq!(rewound["prompt"], turns[line[..1].parse::<usize>().unwrap() - 1]["prompt"]);
            assert_eq!(rewound["session"], sandbox.json("sessions")["current"]);
            if agent == "opencode" {
                put_info_first(&sandbox, &rewound);
            }
            assert_eq!(outline(&sandbox), messages, "{agent} {line}");
            let mut listed = sandbox.json("log")["turns"].take();
            listed.as_array_mut().unwrap().retain(|turn| turn["left_conversation"] == false);
            assert_eq!(columns(&listed, "turn"), inherited);
        }
        // The summary stays in a rewind of the summarized session, and gives way to an earlier prompt.
        for (turn, messages) in [(3, "THE-GIST 2"), (1, "")] {
            let rewound = sandbox.json(&format!("rewind {turn} --conversation --yes"));
            if agent == "opencode" {
                put_info_first(&sandbox, &rewound);
            }
            assert_eq!(outline(&sandbox), messages, "{agent}");
            assert_eq!(tool_messages(&sandbox) > 0, turn == 3);
        }
        assert_eq!((fs::read(&transcript).unwrap(), sandbox.state()), (original, state));
        sandbox.fsck();
    }
}

/// opencode takes the two fields in any order, and prints the description first.
fn put_info_first(sandbox: &Sandbox, rewound: &Value) {
    let path = sandbox.beside("home").join(rewound["session"].as_str().unwrap());
    let session: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    fs::write(path, json!({"info": session["info"], "messages": session["messages"]}).to_string())
        .unwrap();
}

#[test]
fn both_halves_go_back_with_hand_edits_kept_and_redo_returns_both() {
    for agent in AGENTS {
        let (sandbox, _) = replay(agent);
        sandbox.sh("echo mine >> old.txt");
        let (state, first) = (sandbox.state(), sandbox.json("sessions")["current"].take());
        sandbox.run("rewind 2 --both").expect(3).says("M a.txt").says("A new session");
        let rewound = sandbox.json("rewind 2 --both --yes");
        assert_eq!(
            (sandbox.read("a.txt"), sandbox.read("old.txt")),
            ("one\n".into(), "old\nmine\n".into())
        );
        let redone = sandbox.json(&format!("--session {} redo --yes", rewound["session"]));
        assert_eq!(
            (&redone["session"], &redone["resume"][2], sandbox.state()),
            (&first, &first, state)
        );
        assert_eq!(outline(&sandbox), "1 2 3");
        sandbox.ok("rewind 1 --code --exact --yes");
        assert_eq!(sandbox.sh("cat *"), "old\n");
    }
}

#[test]
fn if_the_code_cannot_go_back_neither_half_does() {
    for agent in AGENTS {
        let (sandbox, _) = replay(agent);
        let everything = || {
            (
                sandbox.state(),
                state_of(&sandbox.beside("home"), true)
                    .into_iter()
                    .filter(|(_, item)| !matches!(item, crate::sandbox::Item::Folder(_)))
                    .collect::<Vec<_>>(),
                sandbox.json("sessions")["sessions"].as_array().unwrap().len(),
            )
        };
        let before = everything();
        outcome(
            sandbox.backturn("rewind 2 --both --yes").env("BACKTURN_FAULT", "move:2:full"),
            b"",
        )
        .expect(1)
        .says("put back");
        assert_eq!(everything(), before, "{agent}");

        sandbox.sh("echo mine > a.txt");
        let before = everything();
        sandbox.run("rewind 2 --both --yes").expect(3).says("a.txt");
        assert_eq!(everything(), before, "{agent}");
    }
}

#[test]
fn a_rewind_that_fails_anywhere_has_both_halves_or_neither() {
    let faults = (1..).flat_map(|point| ["full", "io", "kill"].map(|fault| (point, fault)));
    for (point, fault) in faults {
        let (sandbox, transcript) = replay("gemini");
        let count = || {
            sandbox.sh(&format!("ls {}", transcript.parent().unwrap().display())).lines().count()
        };
        let before = count();
        let killed = outcome(
            sandbox
                .backturn("rewind 2 --both --yes")
                .env("BACKTURN_FAULT", format!("*:{point}:{fault}")),
            b"",
        )
        .expect_success_or_fault(fault);
        let messages = outline(&sandbox);
        let chats = count() - before;
        let found = (sandbox.read("a.txt"), sandbox.has("b.txt"), &*messages, chats);
        assert!(
            [("one\n".into(), false, "1", 1), ("two\n".into(), true, "1 2 3", 0)].contains(&found),
            "{fault} at {point}: {found:?}"
        );
        sandbox.ok("check");
        if killed.status == 0 && fault == "kill" {
            return assert!(point > 10 && chats == 1);
        }
    }
}

#[test]
fn an_unknown_transcript_is_refused_and_the_code_can_still_go_back() {
    for agent in AGENTS {
        let (sandbox, transcript) = replay(agent);
        let whole = fs::read_to_string(&transcript).unwrap();
        let start: String = whole.split_inclusive('\n').take(8).collect();
        for text in ["", "not JSON\n", "{\"version\":99,\"turns\":[]}\n", &start] {
            fs::write(&transcript, text).unwrap();
            sandbox.run("rewind 3 --both --yes").expect(3).says("--code");
        }
        fs::remove_file(&transcript).unwrap();
        sandbox.run("rewind 2 --conversation --yes").expect(3).says("--code");
        assert_eq!(sandbox.read("a.txt"), "two\n");
        sandbox.ok("rewind 2 --code --yes");
        assert_eq!(sandbox.read("a.txt"), "one\n");
    }
}

#[test]
fn the_cut_lands_on_the_prompt_among_hundreds_alike_and_past_a_compaction_and_a_branch() {
    let sandbox = Sandbox::new("backturn config set summary.command 'echo THE-GIST'");
    let (agent, path) = (Player::claude(&sandbox), sandbox.beside("home/first.jsonl"));
    let (mut lines, mut leaf) = (Vec::new(), Value::Null);
    for turn in 1..=300 {
        let mut add = |mut record: Value, is_abandoned: bool| {
            let uuid = json!(format!("u{}", lines.len()));
            let link =
                if record["subtype"].is_string() { "logicalParentUuid" } else { "parentUuid" };
            (record["uuid"], record["sessionId"], record[link]) =
                (uuid.clone(), "first".into(), leaf.clone());
            lines.push(format!("{record}\n"));
            if !is_abandoned {
                leaf = uuid;
            }
        };
        let key = turn.to_string();
        add(
            json!({"type": "user", "turnPromptId": "abandoned", "message": {"content": "never mind"}}),
            true,
        );
        add(
            json!({"type": "user", "promptId": key, "turnPromptId": key, "message": {"content": "go on"}}),
            false,
        );
        add(
            json!({"type": "assistant", "message": {"content": [{"type": "text", "text": key}]}}),
            false,
        );
        add(
            json!({"type": "user", "promptId": key, "message": {"content": [{"type": "tool_result", "content": "beside"}]}}),
            true,
        );
        add(
            json!({"type": "user", "promptId": key, "message": {"content": [{"type": "tool_result", "content": "done"}]}}),
            false,
        );
        if turn == 150 {
            add(json!({"type": "system", "subtype": "compact_boundary"}), false);
        }
        if turn % 100 == 0 {
            agent.fire(
                "UserPromptSubmit",
                json!({"prompt_id": key, "prompt": "go on", "transcript_path": path}),
            );
        }
    }
    fs::write(&path, lines.concat() + "{\"type\":\"assistant\",\"half a li").unwrap();
    sandbox.run("rewind 1 --summarize-before --yes").expect(3).says("before a compaction");
    for (turn, kept) in [(3, 299), (2, 199), (1, 99)] {
        sandbox.ok(&format!("rewind {turn} --conversation --yes"));
        let texts = columns(&sandbox.json("conversation")["messages"], "text");
        assert_eq!(
            texts,
            (1..=kept)
                .map(|turn| format!("go on, {turn}, beside, done"))
                .collect::<Vec<_>>()
                .join(", ")
        );
    }
}

#[test]
fn a_session_of_turn_commands_has_all_five_options() {
    let sandbox = Sandbox::new("backturn config set summary.command 'echo THE-GIST'");
    let turn = |session: &str, number: u32| {
        let backturn = format!("backturn --session {session} turn");
        sandbox.sh(&format!("{backturn} begin -m 'make {number}'; {backturn} step write {number}; echo {number} > {number}; {backturn} end -m made"))
    };
    (1..=3).for_each(|number| drop(turn("job", number)));
    assert_eq!(
        columns(&sandbox.json("conversation")["messages"], "role text turn")
            .split(", ")
            .take(3)
            .collect::<Vec<_>>(),
        ["user make 1 1", "tool write 1 1", "assistant made 1"]
    );
    let rewind = |line: &str| {
        let rewound = sandbox.json(&format!("rewind {line} --yes"));
        (rewound["session"].as_str().unwrap().to_owned(), outline(&sandbox), sandbox.sh("echo *"))
    };
    let expect = |session: &str, messages: &str, files: &str| {
        (session.to_owned(), messages.to_owned(), format!("{files}\n"))
    };
    assert_eq!(rewind("2 --summarize-before"), expect("s1", "THE-GIST 2 3", "1 2 3"));
    assert_eq!(rewind("3 --summarize"), expect("s2", "THE-GIST 2 THE-GIST", "1 2 3"));
    turn("s2", 4);
    assert_eq!(rewind("3 --code"), expect("s2", "THE-GIST 2 THE-GIST 4", "1 2 3"));
    assert!(turn("s2", 5).contains("went back since its last turn:\n  4\n"));
    assert_eq!(rewind("4 --conversation"), expect("s3", "THE-GIST 2 THE-GIST 4", "1 2 3 5"));
    // The work of the turns that only the conversation has lost goes back too.
    assert_eq!(rewind("2 --both"), expect("s4", "THE-GIST", "1"));
    assert_eq!(rewind("1 --conversation"), expect("s5", "", "1"));
    assert_eq!(sandbox.json("redo --yes")["session"], "s4");
    sandbox.run("rewind 1 --summarize-before --yes").expect(3).says("nothing before it");
    sandbox.run("rewind 0 --both").expect(1).says("not a turn");
    sandbox.run("rewind 1").expect(2);
    sandbox.fsck();
}
