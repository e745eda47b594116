//! The size of a store after many turns and a prune.

use anyhow::Result;
use fastrand::Rng;

use crate::{
    checkpoints::small_project,
    report::amount,
    tree::{Lab, run},
};

const TURNS: usize = 1000;

pub fn measure(lab: &Lab) -> Result<()> {
    let ((tree, files), mut rng) = (small_project(lab)?, Rng::with_seed(6));
    for turn in 1..=TURNS {
        run(&mut tree.backturn(&format!("turn begin -m turn-{turn}")))?;
        tree.edit(&rng.choose_multiple(&files, 10), &mut rng)?;
        run(&mut tree.backturn("turn end"))?;
        run(&mut tree.shadow_git(&format!(
            "-c gc.auto=0 -c maintenance.auto=false commit -qam turn-{turn}"
        )))?;
    }
    run(&mut tree.backturn("prune"))?;
    run(&mut tree.shadow_git("gc -q --prune=now"))?;
    let limit = 1.5 * tree.disk_use(&[&tree.shadow])?;
    amount(
        "The store after 1,000 turns on 1,500 files",
        tree.disk_use(&[&tree.home])?,
        "MB",
        (limit, "1.5 times shadow git's after `git gc`"),
    );
    Ok(())
}
