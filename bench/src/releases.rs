//! The same work done by this build and by an earlier release, in turns, on the same files.

use std::{path::Path, thread::sleep, time::Duration};

use anyhow::Result;
use fastrand::Rng;

use crate::{
    agents,
    checkpoints::small_project,
    daemon::{Daemon, THINKING},
    history::{BUSY_FILE, TURNS, files_of_turn},
    report::{Target, Times, compare},
    tree::{Lab, Tree, run, settle},
};

const SLOWDOWN: Target = Target::Within(1.1);

/// One folder, with a store for each of the two programs. This build is the first.
type Pair<'a> = [Tree<'a>; 2];

fn pair<'a>(tree: Tree<'a>, earlier: &Path) -> Result<Pair<'a>> {
    let other = tree.for_program(earlier);
    other.forget()?;
    Ok([tree, other])
}

/// Prints one row. `round` times the program with that index once. The two take turns at going
/// first, since the first one warms the caches for the second.
fn row(
    work: &str,
    rounds: usize,
    target: Target,
    mut round: impl FnMut(usize, &mut Times) -> Result<()>,
) -> Result<()> {
    let mut times: [Times; 2] = Default::default();
    for number in 0..rounds {
        for side in [number % 2, 1 - number % 2] {
            round(side, &mut times[side])?;
        }
    }
    compare(work, &times[0], ("the earlier release", &times[1]), target);
    Ok(())
}

/// Edits ten files, and lets the other program catch up after `timed` has run.
fn edit_and_save(
    trees: &Pair<'_>,
    side: usize,
    files: &[String],
    rng: &mut Rng,
    times: &mut Times,
) -> Result<()> {
    trees[side].edit(&rng.choose_multiple(files, 10), rng)?;
    times.add([trees[side].backturn("save")])?;
    run(&mut trees[1 - side].backturn("save")).map(drop)
}

pub fn measure(lab: &Lab, earlier: &Path) -> Result<()> {
    first_checkpoints(lab, earlier)?;
    let trees = pair(lab.clone("clone")?, earlier)?;
    for tree in &trees {
        tree.seed_store()?;
    }
    let files = trees[0].c_files()?;
    settle();
    later_checkpoints(lab, &trees, &files)?;
    long_history(lab, &trees, &files)?;
    small_tree_and_hook(lab, earlier)
}

fn first_checkpoints(lab: &Lab, earlier: &Path) -> Result<()> {
    let kinds = [
        ("First checkpoint, no git", lab.tree("plain"), lab.rounds.div_ceil(100), Target::None),
        ("First checkpoint of a git clone", lab.clone("clone")?, lab.rounds.div_ceil(10), SLOWDOWN),
    ];
    for (work, tree, rounds, target) in kinds {
        let trees = pair(tree, earlier)?;
        let mut sizes = [0.0; 2];
        let mut first_checkpoint = |side: usize, times: &mut Times| {
            settle();
            times.add([trees[side].backturn("save")])?;
            // Waits for the upkeep that the checkpoint has started.
            run(&mut trees[side].backturn("tidy"))?;
            sizes[side] = trees[side].disk_use(&[&trees[side].home])?;
            trees[side].forget()
        };
        // With so few rounds, whichever went first would pay for reading the tree from the disk.
        first_checkpoint(1, &mut Times::default())?;
        row(work, rounds, target, first_checkpoint)?;
        let [ours, theirs] = sizes;
        println!(
            "| Its store, after upkeep | {ours:.0} MB | the earlier release: {theirs:.0} MB | | |"
        );
    }
    Ok(())
}

fn later_checkpoints(lab: &Lab, trees: &Pair<'_>, files: &[String]) -> Result<()> {
    let mut rng = Rng::with_seed(7);
    row("Checkpoint after 10 edits", lab.rounds.div_ceil(2), SLOWDOWN, |side, times| {
        edit_and_save(trees, side, files, &mut rng, times)
    })?;

    for tree in trees {
        run(&mut tree.backturn("save -m good"))?;
    }
    let work = "Restore 10 files, storing the present first";
    row(work, lab.rounds.div_ceil(3), SLOWDOWN, |side, times| {
        trees[side].edit(&rng.choose_multiple(files, 10), &mut rng)?;
        settle();
        times.add([trees[side].backturn("restore good --yes")])?;
        run(&mut trees[1 - side].backturn("save")).map(drop)
    })?;

    let daemons = [Daemon::start(&trees[0])?, Daemon::start(&trees[1])?];
    row("Checkpoint after 10 edits, with the daemon", lab.rounds * 2, SLOWDOWN, |side, times| {
        sleep(THINKING);
        trees[side].edit(&rng.choose_multiple(files, 10), &mut rng)?;
        times.add([daemons[side].backturn("save")])?;
        run(&mut daemons[1 - side].backturn("save")).map(drop)
    })
}

fn long_history(lab: &Lab, trees: &Pair<'_>, files: &[String]) -> Result<()> {
    let mut rng = Rng::with_seed(8);
    let daemons = [Daemon::start(&trees[0])?, Daemon::start(&trees[1])?];
    for turn in 1..=TURNS {
        for daemon in &daemons {
            run(&mut daemon.backturn(&format!("--session long turn begin -m turn-{turn}")))?;
        }
        let edited = files_of_turn(turn, files, &mut rng);
        trees[0].edit(&edited.iter().collect::<Vec<_>>(), &mut rng)?;
        for daemon in &daemons {
            run(&mut daemon.backturn("--session long turn end"))?;
        }
    }
    drop(daemons);
    for tree in trees {
        run(&mut tree.backturn("tidy"))?;
    }
    sleep(Duration::from_secs(1));
    settle();

    let reads = [
        ("`log` of the last 50 turns, of 1,000", "log -n 50".to_owned()),
        ("`diff` of one turn, of 1,000", format!("diff {}", TURNS / 2)),
        ("`blame` of one file, of 1,000", format!("blame {BUSY_FILE}")),
    ];
    for (work, line) in reads {
        row(work, lab.rounds.div_ceil(2), SLOWDOWN, |side, times| {
            times.add([trees[side].backturn(&line)])
        })?;
    }
    row("`undo`, after 1,000 turns", lab.rounds.div_ceil(3), SLOWDOWN, |side, times| {
        times.add([trees[side].backturn("undo --yes")])?;
        run(&mut trees[side].backturn("redo --yes"))?;
        run(&mut trees[1 - side].backturn("status")).map(drop)
    })
}

fn small_tree_and_hook(lab: &Lab, earlier: &Path) -> Result<()> {
    let (tree, files) = small_project(lab)?;
    let trees = pair(tree, earlier)?;
    trees[1].seed_store()?;
    settle();
    let mut rng = Rng::with_seed(9);
    row("Checkpoint after 10 edits, 1,500 files", lab.rounds * 2, SLOWDOWN, |side, times| {
        edit_and_save(&trees, side, &files, &mut rng, times)
    })?;
    row("Hook for a tool that only reads", lab.rounds * 5, SLOWDOWN, |side, times| {
        times.add([agents::read_only_hook(&trees[side])?])
    })
}
