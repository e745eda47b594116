use std::time::{Duration, Instant};

use backturn_core::{DaemonStatus, ErrorKind, Workspace};
use serde_json::{Value, json};

use crate::{
    child,
    context::Context,
    failure::{Failure, Result},
    render::count,
};

/// Start, stop or ask the process that makes checkpoints of a large workspace quick
///
/// It starts by itself from 5,000 files on, and exits when idle. BACKTURN_DAEMON=off keeps it from
/// being started or used.
#[derive(clap::Args)]
pub struct Daemon {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start it now, whatever the workspace's size
    Start,
    /// End it; in a large workspace the next checkpoint starts it again
    Stop,
    /// Say whether it runs, and why a checkpoint takes a full scan if it does
    Status,
    /// Be the daemon
    #[command(hide = true)]
    Run {
        /// Exit after this many seconds without a checkpoint
        #[arg(long, default_value = "1800")]
        idle: u32,
    },
}

impl Daemon {
    pub fn run(self, context: &Context<'_>) -> Result {
        // The context's own workspace would start a daemon when this command ends.
        let workspace = context.opener()?.open(None)?;
        match self.action {
            Action::Run { idle } => {
                backturn_sys::background::detach();
                // A folder that is some process's current one cannot be unmounted.
                let _ = std::env::set_current_dir("/");
                return Ok(workspace.run_daemon(Duration::from_secs(idle.into()))?);
            }
            Action::Stop => {
                workspace.stop_daemon()?;
            }
            Action::Status => {}
            Action::Start => start(&workspace)?,
        }
        let status = workspace.daemon_status();
        context.ui.out().text(format!("Daemon: {}", describe(&status))).end();
        context.ui.json(&to_json(&status));
        Ok(())
    }
}

/// Starts the daemon, and waits until it answers.
fn start(workspace: &Workspace) -> Result {
    workspace.check_daemon()?;
    child::start_detached(workspace.root(), &["daemon", "run"])
        .map_err(|cause| Failure::io("start the daemon", cause, "Checkpoints work without it."))?;
    let began = Instant::now();
    while workspace.daemon_status().pid.is_none() {
        if began.elapsed() > Duration::from_secs(20) {
            let hint = "`backturn daemon run` shows why. Checkpoints work without it.";
            return Err(Failure::of_kind(ErrorKind::Io, "the daemon did not start", Some(hint)));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

pub(super) fn describe(status: &DaemonStatus) -> String {
    let running = status.pid.map_or("none".to_owned(), |pid| {
        format!("process {pid}, watching {}", count(status.folders, "folder"))
    });
    match (&status.obstacle, &status.last_full_scan) {
        (Some(why), _) => format!("{running}. Checkpoints take a full scan: {why}"),
        (_, Some(why)) => format!("{running}. The last full scan that it called for: {why}"),
        _ => running,
    }
}

pub(super) fn to_json(status: &DaemonStatus) -> Value {
    json!({
        "running": status.pid.is_some(),
        "pid": status.pid,
        "folders": status.folders,
        "quick_scans": status.quick_scans,
        "obstacle": status.obstacle,
        "last_full_scan": status.last_full_scan,
    })
}
