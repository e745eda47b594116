//! Commands on a long history.

use std::fs;

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::{
    daemon::Daemon,
    report::{Target, Times, amount, compare},
    tree::{Lab, run, settle},
};

pub const TURNS: usize = 1000;
/// One turn in ten edits this file.
pub const BUSY_FILE: &str = "kernel/fork.c";

/// The ten files that `turn` edits.
pub fn files_of_turn(turn: usize, files: &[String], rng: &mut Rng) -> Vec<String> {
    let mut edited: Vec<String> = rng.choose_multiple(files, 10).into_iter().cloned().collect();
    if turn.is_multiple_of(10) {
        BUSY_FILE.clone_into(&mut edited[0]);
    }
    edited
}

/// Records the same turns of ten edits each in the store and, a commit each, in the shadow.
fn record(daemon: &Daemon<'_>, files: &[String], rng: &mut Rng) -> Result<()> {
    let tree = daemon.tree;
    let branch = run(&mut tree.shadow_git("symbolic-ref HEAD"))?;
    let mut stream = Vec::new();
    for turn in 1..=TURNS {
        let edited = files_of_turn(turn, files, rng);
        let edited: Vec<&String> = edited.iter().collect();
        run(&mut daemon.backturn(&format!("turn begin -m turn-{turn}")))?;
        tree.edit(&edited, rng)?;
        run(&mut daemon.backturn("turn end"))?;

        stream.extend(
            format!("commit {branch}\ncommitter bench <bench> now\ndata <<END\nturn-{turn}\nEND\n")
                .bytes(),
        );
        if turn == 1 {
            stream.extend(format!("from {branch}^0\n").bytes());
        }
        for file in edited {
            let content = fs::read(tree.root.join(file))?;
            stream.extend(
                format!("M 100644 inline {file}\ndata {}\n", content.len()).bytes().chain(content),
            );
        }
    }
    let path = tree.shadow.join("turns");
    fs::write(&path, stream)?;
    run(tree.shadow_git("fast-import --quiet --date-format=now").stdin(fs::File::open(path)?))
        .map(drop)
}

pub fn measure(lab: &Lab) -> Result<()> {
    let tree = lab.clone("clone")?;
    tree.seed_store()?;
    tree.seed_shadow()?;
    let (files, mut rng) = (tree.c_files()?, Rng::with_seed(2));
    eprintln!("Recording {TURNS} turns");
    let daemon = Daemon::start(&tree)?;
    record(&daemon, &files, &mut rng)?;
    drop(daemon);
    run(&mut tree.backturn("tidy"))?;
    settle();

    let middle = run(&mut tree.shadow_git(&format!("rev-parse HEAD~{}", TURNS / 2)))?;
    let pairs = [
        ("`log` of the last 50 turns", "log -n 50".to_owned(), "log -50 --shortstat".to_owned()),
        ("`diff` of one turn", format!("diff {}", TURNS / 2), format!("diff {middle}^ {middle}")),
        ("`blame` of one file", format!("blame {BUSY_FILE}"), format!("blame HEAD -- {BUSY_FILE}")),
    ];
    for (work, our_line, their_line) in pairs {
        let [mut ours, mut theirs] = Default::default();
        for _ in 0..lab.rounds.div_ceil(3) {
            Times::add(&mut theirs, [tree.shadow_git(&their_line)])?;
            Times::add(&mut ours, [tree.backturn(&our_line)])?;
        }
        compare(&format!("{work}, of 1,000"), &ours, ("git", &theirs), Target::Faster(1.0));
    }

    let text = run(tree.command("grep", "-m1 -o").args(["edit [0-9]*", BUSY_FILE]))?;
    let [mut ours, mut theirs] = Default::default();
    for _ in 0..lab.rounds.div_ceil(15) {
        // The first commit adds the whole tree, and is no turn.
        let mut git = tree.shadow_git(&format!("log --oneline HEAD~{TURNS}.. -S"));
        let mut backturn = tree.backturn("log -S");
        git.arg(&text);
        backturn.arg(&text);
        Times::add(&mut theirs, [git])?;
        Times::add(&mut ours, [backturn])?;
    }
    compare("`log -S` over 1,000 turns", &ours, ("git", &theirs), Target::Faster(1.0));

    let [mut undo, mut restore] = Default::default();
    for _ in 0..lab.rounds.div_ceil(5) {
        for (times, line) in [
            (&mut undo, "undo --yes".to_owned()),
            (&mut restore, format!("restore {} --yes", TURNS - 1)),
        ] {
            Times::add(times, [tree.backturn(&line)])?;
            run(&mut tree.backturn("redo --yes"))?;
        }
    }
    compare("`undo`, after 1,000 turns", &undo, ("`restore`", &restore), Target::Within(1.3));

    // The file has one edit for every ten turns, so it has 62 from turn 620 on.
    let mut bisect = tree.backturn(&format!("--json bisect --bad {TURNS} -- sh -c"));
    let found: serde_json::Value = serde_json::from_str(&run(
        bisect.arg(format!("test $(grep -c '^/. edit ' {BUSY_FILE}) -lt 62"))
    )?)?;
    ensure!(found["turn"] == 620, "bisect named turn {}", found["turn"]);
    let limit = ((TURNS as f64).log2() + 3.0).floor();
    amount(
        "`bisect` of 1,000 turns",
        found["runs"].as_f64().unwrap_or(f64::NAN),
        "runs",
        (limit, "log2(turns) + 3"),
    );
    Ok(())
}
