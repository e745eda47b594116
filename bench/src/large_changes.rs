//! One very large text file, and a move of very many files.

use std::fs;

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::{
    report::{Target, Times, amount, compare, peak_memory},
    tree::{Lab, Tree, remove, run, settle},
};

const LARGE_FILE: usize = 50_000_000;
/// The merge makes one more.
const VERSIONS: usize = 7;

fn large_file(lab: &Lab) -> Result<()> {
    let (tree, mut rng) = (lab.empty("large-file")?, Rng::with_seed(12));
    let name = "rows.csv".to_owned();
    let mut text = String::new();
    while text.len() < LARGE_FILE {
        text += &format!("{},{},{}\n", text.len(), rng.u32(..), rng.u16(..));
    }
    fs::write(tree.root.join(&name), text)?;
    run(&mut tree.backturn("save"))?;
    run(&mut tree.backturn("prune"))?;
    let one_version = tree.disk_use(&[&tree.home])?;
    for _ in 1..VERSIONS {
        run(&mut tree.backturn("turn begin"))?;
        tree.edit(&[&name; 5], &mut rng)?;
        run(&mut tree.backturn("turn end"))?;
    }
    let limit = (5.0 * LARGE_FILE as f64 / 1e6, "5 times its size");
    let peaks = |when: &str| -> Result<()> {
        let blame = peak_memory(&tree.backturn(&format!("blame {name} --json")))?;
        amount(&format!("Peak memory to blame a 50 MB file, {when}"), blame, "MB", limit);
        let merge = peak_memory(&tree.backturn("revert 3 --yes"))?;
        amount(&format!("Peak memory to merge it, {when}"), merge, "MB", limit);
        run(&mut tree.backturn("redo --yes")).map(drop)
    };
    peaks("before a prune")?;
    run(&mut tree.backturn("prune"))?;
    amount(
        "The store with its eight versions, after a prune",
        tree.disk_use(&[&tree.home])?,
        "MB",
        (1.5 * one_version, "1.5 times that with one"),
    );
    peaks("after a prune")
}

/// Writes `count` files of 40 lines, whose first and last lines say who has edited them.
fn write_files(
    tree: &Tree<'_>,
    folder: &str,
    count: usize,
    [first, last]: [&str; 2],
) -> Result<()> {
    for number in 0..count {
        let body: String = (0..38).map(|line| format!("line {line} of file {number}\n")).collect();
        let folder = tree.root.join(format!("{folder}/{}", number / 100));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{number}.txt")), format!("{first}\n{body}{last}\n"))?;
    }
    Ok(())
}

/// Times the undo of a turn that edited `count` files, which the user has since moved and edited.
fn undo_through_a_move(lab: &Lab, count: usize) -> Result<Times> {
    let tree = lab.empty("move")?;
    write_files(&tree, "src", count, ["old", "old"])?;
    run(&mut tree.backturn("turn begin"))?;
    write_files(&tree, "src", count, ["agent", "old"])?;
    run(&mut tree.backturn("turn end"))?;
    remove(&tree.root.join("src"))?;
    write_files(&tree, "lib", count, ["agent", "mine"])?;
    settle();
    let time = Times::once([tree.backturn("undo --yes")])?;
    let text = fs::read_to_string(tree.root.join("lib/0/7.txt"))?;
    ensure!(text.starts_with("old") && text.ends_with("mine\n"), "the move was not followed");
    Ok(time)
}

pub fn measure(lab: &Lab) -> Result<()> {
    large_file(lab)?;
    let (few, many) = (undo_through_a_move(lab, 5000)?, undo_through_a_move(lab, 20_000)?);
    let work = "Undo through a move of 20,000 files with edits";
    compare(work, &many, ("5,000 files", &few), Target::Within(5.0));
    Ok(())
}
