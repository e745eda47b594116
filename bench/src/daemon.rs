//! Checkpoints with the daemon, and how they scale with the tree and with the history.

use std::{
    fs,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::Value;

use crate::{
    report::{Target, Times, amount, compare, peak_memory},
    tree::{Lab, Tree, run, settle},
};

/// Between two tool calls an agent waits far longer for its model.
pub const THINKING: Duration = Duration::from_millis(60);
const EARLIER_CHECKPOINTS: usize = 10_000;

/// A tree's daemon, which ends with this value.
pub struct Daemon<'a> {
    pub tree: &'a Tree<'a>,
}

impl<'a> Daemon<'a> {
    pub fn start(tree: &'a Tree<'a>) -> Result<Self> {
        let daemon = Self { tree };
        run(&mut daemon.backturn("daemon start"))?;
        while daemon.status()?["quick_scans"] == 0 {
            ensure!(
                daemon.status()?["obstacle"].is_null(),
                "the daemon cannot watch: {}",
                daemon.status()?
            );
            run(&mut daemon.backturn("save"))?;
        }
        Ok(daemon)
    }

    pub fn backturn(&self, arguments: &str) -> Command {
        let mut command = self.tree.backturn(arguments);
        command.env_remove("BACKTURN_DAEMON");
        command
    }

    fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str(&run(&mut self.backturn("--json daemon status"))?)?)
    }

    /// Times one checkpoint after ten edits.
    fn round(&self, times: &mut Times, files: &[String], rng: &mut Rng) -> Result<()> {
        sleep(THINKING);
        self.tree.edit(&rng.choose_multiple(files, 10), rng)?;
        times.add([self.backturn("save")])
    }
}

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        let _ = run(&mut self.backturn("daemon stop")); // It would idle out.
    }
}

/// A watchman of the benchmark's own.
struct Watchman(Child);

impl Drop for Watchman {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn beside_peers(lab: &Lab) -> Result<()> {
    let (tree, other) = (lab.clone("clone")?, lab.clone("jj")?);
    tree.seed_store()?;
    tree.seed_shadow()?;
    let socket = lab.dir.join("watchman.socket");
    let mut server = other.command("watchman", "--foreground --no-save-state --logfile /dev/null");
    server
        .arg("--pidfile")
        .arg(lab.dir.join("watchman.pid"))
        .arg("--statefile")
        .arg(lab.dir.join("watchman.state"))
        .arg("--sockname");
    let _watchman =
        Watchman(server.arg(&socket).stderr(Stdio::null()).spawn().context("watchman is needed")?);
    let jj = |line: &str| {
        let mut jj = other.jj(&format!("--config fsmonitor.backend=watchman {line}"));
        jj.env("WATCHMAN_SOCK", &socket);
        jj
    };
    sleep(Duration::from_secs(1));
    ["git init --colocate", "status", "debug watchman query-clock", "status"]
        .iter()
        .try_for_each(|line| run(&mut jj(line)).map(drop))?;
    let (daemon, files, mut rng) = (Daemon::start(&tree)?, tree.c_files()?, Rng::with_seed(4));
    settle();

    let [mut ours, mut shadow, mut theirs] = Default::default();
    for _ in 0..lab.rounds {
        daemon.round(&mut ours, &files, &mut rng)?;
        sleep(THINKING);
        Times::add(&mut shadow, tree.shadow_checkpoint())?;
        other.edit(&rng.choose_multiple(&files, 10), &mut rng)?;
        Times::add(&mut theirs, [jj("util snapshot")])?;
    }
    let work = "Checkpoint after 10 edits, with the daemon";
    compare(work, &ours, ("shadow git", &shadow), Target::Faster(50.0));
    compare(work, &ours, ("jj with watchman", &theirs), Target::Faster(30.0));

    run(&mut daemon.backturn("turn begin"))?;
    run(&mut daemon.backturn("turn end"))?;
    sleep(Duration::from_secs(2));
    let process = format!("/proc/{}", daemon.status()?["pid"]);
    let nanoseconds = || -> Result<f64> {
        let each = fs::read_dir(format!("{process}/task"))?.map(|task| -> Result<f64> {
            Ok(fs::read_to_string(task?.path().join("schedstat"))?
                .split(' ')
                .next()
                .unwrap_or_default()
                .parse()?)
        });
        each.sum()
    };
    let before = nanoseconds()?;
    sleep(Duration::from_secs(5));
    amount(
        "The daemon's CPU time in 5 idle seconds",
        (nanoseconds()? - before) / 1e3,
        "µs",
        (0.0, ""),
    );
    let status = fs::read_to_string(format!("{process}/status"))?;
    let peak = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok()
    });
    amount("The daemon's peak memory", peak.context("no VmHWM")? * 1024.0 / 1e6, "MB", (60.0, ""));

    eprintln!("Recording {EARLIER_CHECKPOINTS} checkpoints");
    for _ in 0..EARLIER_CHECKPOINTS {
        tree.edit(&rng.choose_multiple(&files, 1), &mut rng)?;
        run(&mut daemon.backturn("save"))?;
    }
    run(&mut tree.backturn("tidy"))?;
    let fresh = lab.clone("jj")?;
    fresh.seed_store()?;
    let (newcomer, [mut old, mut new]) = (Daemon::start(&fresh)?, Default::default());
    settle();
    for _ in 0..lab.rounds {
        daemon.round(&mut old, &files, &mut rng)?;
        newcomer.round(&mut new, &files, &mut rng)?;
    }
    compare(
        "The same after 10,000 checkpoints",
        &old,
        ("a fresh store", &new),
        Target::Within(1.2),
    );
    Ok(())
}

pub fn on_ten_copies(lab: &Lab) -> Result<()> {
    let (one, ten) = (lab.clone("clone")?, lab.tree("ten"));
    ten.forget()?;
    fs::create_dir_all(&ten.root)?;
    for copy in (0..10).map(|copy| ten.root.join(copy.to_string())).filter(|copy| !copy.exists()) {
        run(lab.tree("plain").command("cp", "-a .").arg(copy))?;
    }
    let (files, mut rng) = (one.c_files()?, Rng::with_seed(5));
    let all: Vec<String> =
        (0..10).flat_map(|copy| files.iter().map(move |file| format!("{copy}/{file}"))).collect();
    one.seed_store()?;
    ten.seed_store()?;
    settle();

    let [mut small, mut large] = Default::default();
    for _ in 0..lab.rounds.div_ceil(10) {
        for (tree, files, times) in [(&one, &files, &mut small), (&ten, &all, &mut large)] {
            tree.edit(&rng.choose_multiple(files, 10), &mut rng)?;
            Times::add(times, [tree.backturn("save")])?;
        }
    }
    compare(
        "Checkpoint after 10 edits, ten copies of the tree",
        &large,
        ("one copy", &small),
        Target::Within(11.0),
    );
    amount(
        "Its peak memory",
        peak_memory(&ten.backturn("save"))?,
        "MB",
        (11.0 * peak_memory(&one.backturn("save"))?, "11 times one copy's"),
    );

    let (daemons, [mut small, mut large]) =
        ([Daemon::start(&one)?, Daemon::start(&ten)?], Default::default());
    for _ in 0..lab.rounds {
        daemons[0].round(&mut small, &files, &mut rng)?;
        daemons[1].round(&mut large, &all, &mut rng)?;
    }
    compare("The same with the daemon", &large, ("one copy", &small), Target::Within(1.5));
    Ok(())
}
