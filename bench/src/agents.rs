//! What an agent pays for a hook, and what a rewind of a long conversation takes.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    process::Command,
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    report::{Target, Times, amount, compare, peak_memory},
    tree::{Lab, Tree, run},
};

const TRANSCRIPT_BYTES: usize = 100_000_000;
const RESULTS_PER_TURN: usize = 20;

/// `command`, with `payload` on its stdin.
pub fn given(tree: &Tree<'_>, mut command: Command, payload: &Value) -> Result<Command> {
    let path = tree.root.with_extension("payload");
    fs::write(&path, payload.to_string())?;
    command.stdin(File::open(path)?);
    Ok(command)
}

/// The hook that Claude Code runs before it reads a file.
pub fn read_only_hook(tree: &Tree<'_>) -> Result<Command> {
    let payload = json!({
        "hook_event_name": "PreToolUse",
        "session_id": "reader",
        "cwd": tree.root,
        "tool_name": "Read",
        "tool_use_id": "call",
        "tool_input": {"file_path": "README"},
    });
    given(tree, tree.backturn("hook claude"), &payload)
}

pub fn measure(lab: &Lab) -> Result<()> {
    let tree = lab.tree("talk");
    tree.forget()?;
    fs::create_dir_all(&tree.root)?;
    let transcript = tree.home.join("projects/talk/long.jsonl");
    let payload = |event: &str, key: usize| {
        json!({"hook_event_name": event, "session_id": "long", "cwd": tree.root, "transcript_path": transcript, "prompt_id": key.to_string(),
               "prompt": "go on", "tool_name": "Read", "tool_use_id": "call", "tool_input": {"file_path": "README"}})
    };

    let (empty, [mut ours, mut theirs]) = (lab.programs.join("empty"), Default::default());
    let libraries = |program| -> Result<Vec<String>> {
        let listed = run(tree.command("ldd", "").arg(program))?;
        let mut names: Vec<String> = listed
            .lines()
            .filter_map(|line| Some(line.split_whitespace().next()?.to_owned()))
            .collect();
        names.sort();
        Ok(names)
    };
    ensure!(
        libraries(&empty)? == libraries(&lab.backturn)?,
        "the empty process links other libraries than backturn"
    );
    for _ in 0..lab.rounds * 5 {
        Times::add(
            &mut theirs,
            [given(&tree, tree.command(&empty, ""), &payload("PreToolUse", 0))?],
        )?;
        Times::add(&mut ours, [read_only_hook(&tree)?])?;
    }
    compare(
        "Hook for a tool that only reads",
        &ours,
        ("an empty process", &theirs),
        Target::Within(2.0),
    );

    fs::create_dir_all(tree.home.join("projects/talk"))?;
    let (mut out, mut records, mut bytes, mut turns) =
        (BufWriter::new(File::create(&transcript)?), 0_usize, 0, 0);
    while bytes < TRANSCRIPT_BYTES {
        turns += 1;
        let result = json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": "a line of output\n".repeat(50)}]}});
        let prompt = json!({"type": "user", "turnPromptId": turns.to_string(), "message": {"content": "go on"}});
        for mut record in [prompt].into_iter().chain(std::iter::repeat_n(result, RESULTS_PER_TURN))
        {
            let id = |number: usize| format!("{number:036}");
            (record["uuid"], record["parentUuid"], record["sessionId"]) =
                (id(records).into(), records.checked_sub(1).map(id).into(), "long".into());
            let line = format!("{record}\n");
            out.write_all(line.as_bytes())?;
            (records, bytes) = (records + 1, bytes + line.len());
        }
    }
    out.flush()?;
    for event in ["UserPromptSubmit", "Stop"] {
        run(&mut given(&tree, tree.backturn("hook claude"), &payload(event, turns))?)?;
    }
    let rewind = || tree.backturn("--session long rewind 1 --both --yes");
    let time = Times::once([rewind()])?;
    amount(
        &format!("Peak memory to rewind a 100 MB transcript, which takes {time}"),
        peak_memory(&rewind())?,
        "MB",
        (64.0, ""),
    );
    tree.forget()
}
