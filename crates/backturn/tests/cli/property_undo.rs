//! A user and two agents edit the same files at random, with overlapping turns.

use std::{collections::BTreeSet, fs, path::Path};

use backturn_core::{
    Environment, ErrorKind, OnConflict, StepFinish, StepStart, TurnFinish, TurnStart, UndoOptions,
    Workspace,
};
use fastrand::Rng;

use crate::{
    property_restore::for_seeds,
    sandbox::{Item, Sandbox},
};

const FILES: [&str; 4] = ["a", "b", "c", "d"];

/// Every line is unique, and starts with its author.
fn edit(rng: &mut Rng, path: &Path, author: &str) {
    let text = fs::read_to_string(path).unwrap_or_default();
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    if rng.u8(..20) == 0 {
        return drop(fs::remove_file(path));
    }
    let start = rng.usize(..=lines.len());
    let end = (start + rng.usize(..2)).min(lines.len());
    let new: Vec<String> =
        (0..rng.usize(..3)).map(|_| format!("{author} {}", rng.u64(..))).collect();
    lines.splice(start..end, new);
    fs::write(path, lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
}

fn lines(sandbox: &Sandbox) -> BTreeSet<String> {
    let texts = sandbox.state().into_values().filter_map(|item| {
        if let Item::File(_, text) = item { Some(text.to_string()) } else { None }
    });
    texts.flat_map(|text| text.lines().map(String::from).collect::<Vec<_>>()).collect()
}

fn check(seed: u64) {
    let (mut rng, sandbox) = (
        Rng::with_seed(seed),
        Sandbox::new("for file in a b c; do seq 30 | sed \"s/^/baseline $file/\" > $file; done"),
    );
    let env = Environment::isolated(sandbox.beside("data"));
    let agents = ["one", "two"].map(|name| {
        (name, Workspace::open(&env, &sandbox.project).unwrap().with_session(name).unwrap())
    });
    let mut start = TurnStart::new("edit");
    start.stepwise = true;
    agents.iter().for_each(|(_, agent)| drop(agent.begin_turn(&start).unwrap()));
    for _ in 0..24 {
        let (name, agent) = &agents[rng.usize(..2)];
        let path = sandbox.project.join(FILES[rng.usize(..FILES.len())]);
        match rng.u8(..8) {
            0 | 1 => {
                // Just after an edit tool, a hand edit of the same file would pass for a formatter's.
                agents.iter().for_each(|(_, agent)| drop(agent.begin_turn(&start).unwrap()));
                edit(&mut rng, &path, "user");
            }
            2..=5 => {
                let mut step = StepStart::new("tool");
                step.paths = rng.bool().then(|| vec![path.clone()]);
                agent.begin_step(&step).unwrap();
                edit(&mut rng, &path, name);
                agent.end_step(&StepFinish::default()).unwrap();
            }
            _ => {
                agent.end_turn(&TurnFinish::default()).unwrap();
                undo_and_redo(&mut rng, &sandbox, (name, agent), seed);
                agent.begin_turn(&start).unwrap();
            }
        }
    }
}

fn undo_and_redo(rng: &mut Rng, sandbox: &Sandbox, (name, agent): (&str, &Workspace), seed: u64) {
    let (before, lines_before) = (sandbox.state(), lines(sandbox));
    let (count, mut options) = (if rng.bool() { 1 } else { 100 }, UndoOptions::default());
    let mut plan = agent.plan_undo(count, options).unwrap();
    if plan.blocked {
        assert_eq!(agent.apply(&plan, false).unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(sandbox.state(), before, "seed {seed}");
        options.on_conflict = Some(OnConflict::Keep);
        plan = agent.plan_undo(count, options).unwrap();
    }
    let applied = agent.apply(&plan, false).unwrap();
    let lines_after = lines(sandbox);
    let lost: Vec<_> =
        lines_before.difference(&lines_after).filter(|line| !line.starts_with(name)).collect();
    assert!(lost.is_empty(), "seed {seed}: an undo by {name} lost {lost:?}");
    if count == 100 && plan.conflicts.is_empty() {
        assert_eq!(lines_after.iter().find(|line| line.starts_with(name)), None, "seed {seed}");
    }
    if applied.is_some() {
        agent.apply(&agent.plan_redo(UndoOptions::default()).unwrap(), false).unwrap();
    }
    assert_eq!(sandbox.state(), before, "seed {seed}");
}

#[test]
fn an_undo_loses_no_one_elses_line_and_redo_reverses_it() {
    for_seeds(30, check);
}
