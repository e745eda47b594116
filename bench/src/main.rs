//! The benchmark. docs/performance.md has its method and its current figures.

mod age;
mod agents;
mod checkpoints;
mod daemon;
mod floor;
mod history;
mod large_changes;
mod page;
mod releases;
mod report;
mod tree;
mod turns;
mod upkeep;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::tree::Lab;

/// Times backturn beside its peers on the Linux 6.1 tree, and prints a Markdown table
#[derive(Parser)]
struct Options {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// The archive from Debian's package linux-source-6.1
    #[arg(long, default_value = "/usr/src/linux-source-6.1.tar.xz")]
    source: PathBuf,
    /// Where to work, outside any git repository. It takes 8 GB, and is reused by later runs
    #[arg(long, default_value_os_t = std::env::temp_dir().join("backturn-bench"))]
    dir: PathBuf,
    /// How often to repeat what is quick
    #[arg(long, default_value = "101")]
    rounds: usize,
    /// Time this program, in place of a release build of this checkout
    #[arg(long)]
    backturn: Option<PathBuf>,
    /// The program of an earlier release, for the part `releases`
    #[arg(long)]
    earlier: Option<PathBuf>,
    /// Be the stat floor, for the tree that this listing describes
    #[arg(long, hide = true)]
    floor: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// First checkpoints, with and without git
    First,
    /// Later checkpoints and restores
    Later,
    /// Checkpoints with the daemon
    Daemon,
    /// A whole turn's hooks, and going back, with the daemon
    Turns,
    /// Ten copies of the tree, which take 14 GB more
    Large,
    /// A project of 1,500 files
    Small,
    /// Undo, log, diff, blame and bisect after 1,000 turns
    History,
    /// Everyday commands after 10,000 turns, and after 5,000 sessions
    Age,
    /// A text file of 50 MB, and a move of 20,000 files
    LargeChanges,
    /// Hooks, and rewinding a long transcript
    Agents,
    /// The store's size after 1,000 turns
    Upkeep,
    /// The web page in Chromium, with 10,000 turns and with a diff of 100,000 lines
    Page,
    /// The same work beside an earlier release, if --earlier names one
    Releases,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(listing) = &options.floor {
        return floor::stat_all(listing);
    }
    let lab = Lab::prepare(&options.dir, &options.source, options.rounds)?;
    let lab = match &options.backturn {
        Some(program) => Lab { backturn: program.canonicalize()?, ..lab },
        None => {
            let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
            let mut build = Command::new(env!("CARGO"));
            tree::run(build.args(["build", "--release", "--workspace"]).current_dir(root))?;
            lab
        }
    };

    println!("| Work | backturn | Beside | Ratio | Target |\n|---|---|---|---|---|");
    for part in Part::value_variants()
        .iter()
        .filter(|part| options.parts.is_empty() || options.parts.contains(part))
    {
        match part {
            Part::First => checkpoints::first(&lab),
            Part::Later => checkpoints::later(&lab),
            Part::Daemon => daemon::beside_peers(&lab),
            Part::Turns => turns::measure(&lab),
            Part::Large => daemon::on_ten_copies(&lab),
            Part::Small => checkpoints::small(&lab),
            Part::History => history::measure(&lab),
            Part::Age => age::measure(&lab),
            Part::LargeChanges => large_changes::measure(&lab),
            Part::Agents => agents::measure(&lab),
            Part::Upkeep => upkeep::measure(&lab),
            Part::Page => page::measure(&lab),
            Part::Releases => match &options.earlier {
                Some(program) => releases::measure(&lab, &program.canonicalize()?),
                None => Ok(()),
            },
        }?;
    }
    Ok(())
}
