//! Eight writers that save and undo, and a pruner, killed at random. `BACKTURN_TEST_KILLS` makes
//! the run longer.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::{
        Mutex, RwLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use fastrand::Rng;

use crate::sandbox::Sandbox;

/// Returns whether the command finished. It may do nothing else but be killed.
fn run_or_kill(sandbox: &Sandbox, line: &str, patience: Duration, kills: &AtomicU32) -> bool {
    let mut child =
        sandbox.backturn(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() && start.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    let ended = child.wait_with_output().unwrap();
    let was_killed = ended.status.signal() == Some(9);
    assert!(
        was_killed || ended.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&ended.stderr)
    );
    kills.fetch_add(was_killed.into(), Relaxed);
    !was_killed
}

/// Takes back turns that change a file, ignored data, a file outside the workspace and git.
struct Undoer {
    rng: Rng,
    patience: f64,
    turns: u32,
    finished: u32,
    killed: AtomicU32,
}

impl Undoer {
    const FILES: &str = "plan data/plan ../outside/plan";

    /// Whenever the undo is killed, all four must be as before the turn, or all as after it.
    /// Other writers would count as the agent during its shell step, so `hands_off` holds them back.
    fn round(&mut self, sandbox: &Sandbox, hands_off: &RwLock<()>) {
        self.turns += 1;
        let (files, turn) = (Self::FILES, self.turns);
        let state = || sandbox.sh(&format!("cat {files}; git branch --list turn-{turn}"));
        let before = state();
        let alone = hands_off.write().unwrap();
        sandbox.sh(&format!(
            "turn() {{ backturn --session undoer turn \"$@\"; }}
             turn begin; turn step Edit {files}; echo {turn} | tee {files}
             turn step Bash; git branch turn-{turn}; turn step --done"
        ));
        drop(alone);
        let after = state();
        let patience = Duration::from_secs_f64(self.rng.f64() * self.patience);
        let line = "--session undoer undo --git --yes";
        let finished = run_or_kill(sandbox, line, patience, &self.killed);
        adapt(&mut self.patience, finished);
        self.finished += u32::from(finished);
        sandbox.ok("--session undoer turn end");
        let now = state();
        assert!(now == before || (now == after && !finished), "turn {turn}: {now}");
    }
}

/// A kill lengthens the patience about as much as a finish shortens it, so half of the runs finish.
fn adapt(patience: &mut f64, finished: bool) {
    *patience *= if finished { 0.9 } else { 1.1 };
}

#[test]
fn no_acknowledged_checkpoint_is_lost_to_random_kills() {
    let wanted = std::env::var("BACKTURN_TEST_KILLS").map_or(150, |count| count.parse().unwrap());
    let sandbox = Sandbox::in_git(&format!(
        "mkdir data ../outside; echo data > .gitignore; echo 0 | tee {}",
        Undoer::FILES
    ));
    sandbox.sh("backturn config set retention.max_age 0s; backturn save");
    let (kills, prune_kills) = (AtomicU32::new(0), AtomicU32::new(0));
    let hands_off = RwLock::new(());
    let undoer = Mutex::new(Undoer {
        rng: Rng::with_seed(9),
        patience: 1.0,
        turns: 0,
        finished: 0,
        killed: AtomicU32::new(0),
    });
    let write = |writer: u64| {
        let (mut rng, mut scale, mut kept) = (Rng::with_seed(writer), 0.05, Vec::new());
        for round in 0.. {
            // On a busy machine all the kills may come before the patience has grown enough for a
            // labelled save to finish.
            if kills.load(Relaxed) >= wanted && !kept.is_empty() {
                break;
            }
            let (content, label) = (
                rng.u8(..40).to_string().repeat(rng.usize(1..4) * 500),
                format!("w{writer}-{round}"),
            );
            if let Ok(mut undoer) = undoer.try_lock() {
                undoer.round(&sandbox, &hands_off);
            }
            let allowed = hands_off.read().unwrap();
            fs::write(sandbox.project.join(writer.to_string()), &content).unwrap();
            drop(allowed);
            let line = if round % 8 == 0 { format!("save -m {label}") } else { "save".to_owned() };
            let finished = run_or_kill(
                &sandbox,
                &format!("--session w{writer} {line}"),
                Duration::from_secs_f64(rng.f64() * scale),
                &kills,
            );
            adapt(&mut scale, finished);
            kept.extend(
                (finished && round % 8 == 0).then(|| (format!("show {label} {writer}"), content)),
            );
        }
        kept
    };
    let (kept, prunes) = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || write(writer))).collect();
        let (mut rng, mut scale, mut prunes) = (Rng::with_seed(8), 1.0, 0);
        while !writers.iter().all(|writer| writer.is_finished()) {
            let finished = run_or_kill(
                &sandbox,
                "prune",
                Duration::from_secs_f64(rng.f64() * scale),
                &prune_kills,
            );
            adapt(&mut scale, finished);
            prunes += u32::from(finished);
        }
        (writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect::<Vec<_>>(), prunes)
    });
    assert!(!kept.is_empty());
    kept.iter().for_each(|(line, content)| assert_eq!(sandbox.ok(line), *content, "{line}"));
    sandbox.sh("backturn check; backturn prune; backturn check");
    sandbox.fsck();
    assert_eq!(sandbox.sh("cd ../data/stores/*; find backturn/tmp backturn/copy-tmp objects -type f -not -name '*.pack' -not -name '*.idx'"), "");
    let Undoer { finished, killed, .. } = undoer.into_inner().unwrap();
    println!("{killed:?} undos killed, {finished} finished");
    println!(
        "{kills:?} writers and {prune_kills:?} prunes killed, {prunes} prunes finished, {} labelled checkpoints read back",
        kept.len()
    );
}
