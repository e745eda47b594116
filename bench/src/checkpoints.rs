//! First checkpoints, later ones, and restores.

use std::{fs, process::Command};

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::{
    floor,
    report::{Target, Times, amount, compare, peak_memory},
    tree::{Lab, Tree, remove, run, settle},
};

pub fn first(lab: &Lab) -> Result<()> {
    let plain = lab.tree("plain");
    plain.forget()?;
    let memory = peak_memory(&plain.backturn("save"))?;
    let [mut ours, mut shadow] = Default::default();
    for _ in 0..lab.rounds.div_ceil(34) {
        plain.forget()?;
        settle();
        Times::add(&mut ours, [plain.backturn("save")])?;
        plain.start_shadow()?;
        Times::add(&mut shadow, plain.shadow_checkpoint())?;
    }
    compare("First checkpoint, no git", &ours, ("shadow git", &shadow), Target::Faster(4.5));
    amount(
        "Its store",
        plain.disk_use(&[&plain.home])?,
        "MB",
        (plain.disk_use(&[&plain.shadow])?, "shadow git's"),
    );
    amount("Its peak memory", memory, "MB", (256.0, ""));
    plain.forget()?;

    let tree = lab.clone("clone")?;
    let memory = peak_memory(&tree.backturn("save"))?;
    run(&mut tree.backturn("tidy"))?;
    tree.forget()?;
    settle();
    let before = tree.disk_use(&[&tree.root])?;
    let ours = Times::once([tree.backturn("save")])?;
    let extra = tree.disk_use(&[&tree.root.join(".git"), &tree.home])?
        - tree.disk_use(&[&tree.root.join(".git")])?;

    // Every file must come back from the store alone, before any upkeep.
    let (git, aside, copy) =
        (tree.root.join(".git"), lab.dir.join("git-aside"), lab.dir.join("from-store"));
    remove(&copy)?;
    run(tree.command("cp", "-a").args([&git, &aside]))?;
    remove(&git)?;
    let forked = run(tree.backturn("fork 0 --no-ignored").arg(&copy));
    fs::rename(&aside, &git)?;
    forked?;
    run(tree.command("diff", "-rq --no-dereference -x .git .").arg(&copy))?;
    remove(&copy)?;
    run(&mut tree.backturn("tidy"))?;

    tree.start_shadow()?;
    settle();
    let work = "First checkpoint of a git clone";
    compare(
        work,
        &ours,
        ("shadow git", &Times::once(tree.shadow_checkpoint())?),
        Target::Faster(30.0),
    );
    let other = lab.clone("jj")?;
    compare(
        work,
        &ours,
        ("jj", &Times::once([other.jj("git init --colocate"), other.jj("status")])?),
        Target::None,
    );
    amount(
        "Its extra disk; whole after `.git` was deleted",
        extra,
        "MB",
        (before / 20.0, "5% of the clone"),
    );
    amount("Its peak memory", memory, "MB", (256.0, ""));
    Ok(())
}

pub fn later(lab: &Lab) -> Result<()> {
    let (tree, other) = (lab.clone("clone")?, lab.clone("jj")?);
    tree.seed_store()?;
    tree.seed_shadow()?;
    run(&mut other.jj("git init --colocate"))?;
    run(&mut other.jj("status"))?;
    let listing = lab.dir.join("listing");
    floor::write_listing(&tree.root, &listing)?;
    let (files, mut rng) = (tree.c_files()?, Rng::with_seed(1));
    settle();

    let [mut ours, mut shadow, mut jj, mut floor] = Default::default();
    for _ in 0..lab.rounds.div_ceil(2) {
        let edited = rng.choose_multiple(&files, 10);
        tree.edit(&edited, &mut rng)?;
        other.edit(&edited, &mut rng)?;
        Times::add(&mut shadow, tree.shadow_checkpoint())?;
        Times::add(&mut jj, [other.jj("util snapshot")])?;
        let mut stat = tree.command(lab.programs.join("backturn-bench"), "--floor");
        stat.arg(&listing);
        Times::add(&mut floor, [stat])?;
        Times::add(&mut ours, [tree.backturn("save")])?;
    }
    let work = "Checkpoint after 10 edits";
    compare(work, &ours, ("shadow git", &shadow), Target::Faster(2.5));
    compare(work, &ours, ("stat floor", &floor), Target::Within(1.25));
    compare(work, &ours, ("jj", &jj), Target::None);
    tree.edit(&rng.choose_multiple(&files, 10), &mut rng)?;
    amount("Its peak memory", peak_memory(&tree.backturn("save"))?, "MB", (64.0, ""));

    run(&mut tree.backturn("save -m good"))?;
    run(&mut tree.shadow_git("add -A"))?;
    let good = run(&mut tree.shadow_git("write-tree"))?;
    run(&mut other.jj("new"))?;
    let [mut ours, mut shadow, mut jj] = Default::default();
    for _ in 0..lab.rounds.div_ceil(5) {
        let edited = rng.choose_multiple(&files, 10);
        let read = || {
            edited.iter().map(|file| fs::read(tree.root.join(file))).collect::<Result<Vec<_>, _>>()
        };
        let before = read()?;
        let back = tree.shadow_git(&format!("read-tree --reset -u {good}"));
        let contenders = [
            (&tree, &mut shadow, tree.shadow_checkpoint().into_iter().chain([back]).collect()),
            (&other, &mut jj, vec![other.jj("restore")]),
            (&tree, &mut ours, vec![tree.backturn("restore good --yes")]),
        ];
        for (tree, times, commands) in contenders {
            tree.edit(&edited, &mut rng)?;
            settle();
            Times::add(times, commands)?;
            ensure!(read()? == before, "the files did not come back");
        }
    }
    let work = "Restore 10 files, storing the present first";
    compare(work, &ours, ("shadow git", &shadow), Target::Faster(4.0));
    compare(work, &ours, ("jj", &jj), Target::None);
    Ok(())
}

/// A tree of 1,500 files with a first checkpoint and a first commit, and its C files.
pub fn small_project(lab: &Lab) -> Result<(Tree<'_>, Vec<String>)> {
    let (source, tree) = (lab.tree("plain"), lab.tree("small"));
    tree.forget()?;
    remove(&tree.root)?;
    let mut files: Vec<String> =
        run(&mut source.command("git", "--git-dir=../origin.git ls-tree -r --name-only HEAD fs"))?
            .lines()
            .take(1500)
            .map(String::from)
            .collect();
    for file in &files {
        fs::create_dir_all(tree.root.join(file).with_file_name(""))?;
        fs::copy(source.root.join(file), tree.root.join(file))?;
    }
    files.retain(|file| file.ends_with(".c"));
    tree.start_shadow()?;
    Times::once(shadow_commit(&tree))?;
    tree.seed_store()?;
    Ok((tree, files))
}

fn shadow_commit(tree: &Tree<'_>) -> [Command; 2] {
    [tree.shadow_git("add -A"), tree.shadow_git("commit -qm turn")]
}

pub fn small(lab: &Lab) -> Result<()> {
    let (tree, files) = small_project(lab)?;
    settle();

    let (mut rng, [mut ours, mut shadow]) = (Rng::with_seed(3), Default::default());
    for _ in 0..lab.rounds {
        tree.edit(&rng.choose_multiple(&files, 10), &mut rng)?;
        Times::add(&mut shadow, shadow_commit(&tree))?;
        Times::add(&mut ours, [tree.backturn("save")])?;
    }
    compare(
        "Checkpoint after 10 edits, 1,500 files",
        &ours,
        ("shadow git's add and commit", &shadow),
        Target::Faster(5.0),
    );
    Ok(())
}
