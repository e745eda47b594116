//! Everyday commands on an old store, beside the same on a young one. The project has twenty
//! files, so that the history is most of the cost.

use std::fs;

use anyhow::Result;

use crate::{
    report::{Target, Times, compare},
    tree::{Lab, Tree, run, settle},
};

/// A project, and the point of the turn in the middle of its history.
struct Aged<'a> {
    tree: Tree<'a>,
    middle: String,
}

/// `undos` are spread evenly over the turns.
fn record(lab: &Lab, sessions: usize, turns_each: usize, undos: usize) -> Result<Aged<'_>> {
    eprintln!("Recording {sessions} sessions of {turns_each} turns");
    let tree = lab.empty(&format!("age-{sessions}x{turns_each}"))?;
    // The ids are as long as agents' are.
    let id = |session: usize| format!("{session:08}-0000-4000-8000-000000000000");
    for session in 0..sessions {
        let turn_command =
            |line: &str| tree.backturn(&format!("--session {} turn {line}", id(session)));
        for turn in 0..turns_each {
            let number = session * turns_each + turn;
            run(&mut turn_command(&format!("begin -m turn-{number}")))?;
            fs::write(tree.root.join(format!("{}.txt", number % 20)), format!("{number}\n"))?;
            run(&mut turn_command("end"))?;
            if undos > 0 && number.is_multiple_of(sessions * turns_each / undos) {
                run(&mut tree.backturn("undo --yes"))?;
            }
        }
    }
    Ok(Aged { tree, middle: format!("{}/{}", id(sessions / 2), turns_each.div_ceil(2)) })
}

pub fn measure(lab: &Lab) -> Result<()> {
    let young = record(lab, 1, 100, 0)?;
    let cases = [
        ("10,000 turns", 1, 10_000, 0, Target::Within(1.5)),
        ("5,000 sessions", 5000, 1, 0, Target::Within(1.5)),
        ("1,000 turns and 100 undos", 1, 1000, 100, Target::None),
    ];
    for (case, sessions, turns_each, undos, target) in cases {
        let old = record(lab, sessions, turns_each, undos)?;
        settle();
        for line in ["log -n 5", "undo --dry-run", "status", "diff --json TURN", "export TURN"] {
            let [mut ours, mut theirs] = Default::default();
            for _ in 0..lab.rounds * 2 {
                for (aged, times) in [(&young, &mut theirs), (&old, &mut ours)] {
                    Times::add(times, [aged.tree.backturn(&line.replace("TURN", &aged.middle))])?;
                }
            }
            compare(&format!("`{line}`, at {case}"), &ours, ("100 turns", &theirs), target);
        }
    }
    Ok(())
}
