//! What a whole turn costs through the installed hooks, and what it costs to take it back.

use std::{fs, process::Command, thread::sleep};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    agents::given,
    daemon::{Daemon, THINKING},
    report::{Target, Times, compare},
    tree::{Lab, Tree, remove, run, settle},
};

/// Installs the hooks for Claude Code in a home of their own, and returns their command line.
fn installed_hook(tree: &Tree<'_>) -> Result<String> {
    let home = tree.root.with_extension("home");
    remove(&home)?;
    fs::create_dir(&home)?;
    run(tree.backturn("install claude --yes").env("HOME", &home))?;
    let settings: Value = serde_json::from_slice(&fs::read(home.join(".claude/settings.json"))?)?;
    let command = settings["hooks"]["Stop"][0]["hooks"][0]["command"].as_str();
    Ok(command.context("no hook was installed")?.to_owned())
}

fn hooks_of_a_turn(lab: &Lab, daemon: &Daemon<'_>, files: &[String]) -> Result<()> {
    let (tree, mut rng) = (daemon.tree, Rng::with_seed(10));
    let line = installed_hook(tree)?;
    let [mut our_turns, mut their_turns]: [Times; 2] = Default::default();
    let turns = lab.rounds.div_ceil(15);
    for turn in 0..turns {
        let [mut ours, mut theirs] = Default::default();
        let mut fire = |event: &str, mut fields: Value| -> Result<()> {
            fields["hook_event_name"] = event.into();
            fields["session_id"] = "agent".into();
            fields["prompt_id"] = turn.to_string().into();
            fields["cwd"] = json!(tree.root);
            let mut hook = tree.command("sh", "-c");
            hook.arg(&line).env_remove("BACKTURN_DAEMON");
            sleep(THINKING);
            Times::add(&mut ours, [given(tree, hook, &fields)?])?;
            sleep(THINKING);
            Times::add(&mut theirs, tree.shadow_checkpoint())
        };
        fire("UserPromptSubmit", json!({"prompt": "edit ten files"}))?;
        for (number, file) in rng.choose_multiple(files, 10).into_iter().enumerate() {
            let call = json!({
                "tool_name": "Edit",
                "tool_use_id": format!("{turn}.{number}"),
                "tool_input": {"file_path": tree.root.join(file)},
            });
            fire("PreToolUse", call.clone())?;
            tree.edit(&[file], &mut rng)?;
            fire("PostToolUse", call)?;
        }
        fire("Stop", json!({}))?;
        our_turns.add_sum(&ours);
        their_turns.add_sum(&theirs);
    }
    // A hook always succeeds, so only the log shows that it did its work.
    let log: Value =
        serde_json::from_str(&run(&mut daemon.backturn("--json --session agent log"))?)?;
    let steps = log["turns"][turns - 1]["steps"].as_array().map(Vec::len);
    ensure!(steps == Some(10), "the last turn has {steps:?} steps");
    let work = "The 22 hooks of a turn with ten edit tools, with the daemon";
    compare(work, &our_turns, ("shadow git", &their_turns), Target::Faster(30.0));
    Ok(())
}

fn going_back(lab: &Lab, daemon: &Daemon<'_>, files: &[String]) -> Result<()> {
    let (tree, mut rng) = (daemon.tree, Rng::with_seed(11));
    let backturn = |line: &str| daemon.backturn(&format!("--session person {line}"));
    run(&mut backturn("save -m good"))?;
    run(&mut tree.shadow_git("add -A"))?;
    let good = run(&mut tree.shadow_git("write-tree"))?;
    let [mut shadow, mut undo, mut named, mut whole] = Default::default();
    for _ in 0..lab.rounds.div_ceil(5) {
        let edited = rng.choose_multiple(files, 10);
        let read = || -> Result<Vec<_>, _> {
            edited.iter().map(|file| fs::read(tree.root.join(file))).collect()
        };
        let before = read()?;
        let back = tree.shadow_git(&format!("read-tree --reset -u {good}"));
        let mut restore_named = backturn("restore good --yes");
        restore_named.args(&edited);
        let contenders: [(&mut Times, Vec<Command>); 4] = [
            (&mut shadow, tree.shadow_checkpoint().into_iter().chain([back]).collect()),
            (&mut undo, vec![backturn("undo --yes")]),
            (&mut named, vec![restore_named]),
            (&mut whole, vec![backturn("restore good --yes")]),
        ];
        for (times, commands) in contenders {
            run(&mut backturn("turn begin"))?;
            tree.edit(&edited, &mut rng)?;
            run(&mut backturn("turn end"))?;
            // The daemon checks the whole tree just after a turn.
            sleep(10 * THINKING);
            settle();
            Times::add(times, commands)?;
            ensure!(read()? == before, "the files did not come back");
        }
    }
    let rows = [
        ("Undo 10 files", undo),
        ("Restore 10 files by name", named),
        ("Restore the whole tree, in which 10 files differ", whole),
    ];
    for (work, ours) in rows {
        let work = format!("{work}, with the daemon");
        compare(&work, &ours, ("shadow git", &shadow), Target::Faster(20.0));
    }
    Ok(())
}

pub fn measure(lab: &Lab) -> Result<()> {
    let tree = lab.clone("clone")?;
    tree.seed_store()?;
    tree.seed_shadow()?;
    let (daemon, files) = (Daemon::start(&tree)?, tree.c_files()?);
    settle();
    hooks_of_a_turn(lab, &daemon, &files)?;
    going_back(lab, &daemon, &files)
}
