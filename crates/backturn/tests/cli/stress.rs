//! Eight writers and a pruner, killed at random. `BACKTURN_TEST_KILLS` makes the run longer.

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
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

#[test]
fn no_acknowledged_checkpoint_is_lost_to_random_kills() {
    let wanted = std::env::var("BACKTURN_TEST_KILLS").map_or(150, |count| count.parse().unwrap());
    let sandbox = Sandbox::new("backturn config set retention.max_age 0s; backturn save");
    let (kills, prune_kills) = (AtomicU32::new(0), AtomicU32::new(0));
    // A kill shortens the patience less than a finish does, so about half of the runs finish.
    let adapt = |scale: &mut f64, finished: bool| *scale *= if finished { 0.9 } else { 1.1 };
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
            fs::write(sandbox.project.join(writer.to_string()), &content).unwrap();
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
    println!(
        "{kills:?} writers and {prune_kills:?} prunes killed, {prunes} prunes finished, {} labelled checkpoints read back",
        kept.len()
    );
}
