use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use backturn_core::{Id, Workspace};
use serde_json::json;

use super::run::changes_of;
use crate::{
    child,
    context::Context,
    failure::Result,
    render::changes,
    token,
    ui::{Ui, style},
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// A burst that never ends is cut after this long.
const LONGEST_BURST: Duration = Duration::from_secs(60);

/// Record each burst of changes as a turn, for editors and agents without hooks
///
/// It cannot tell who made a change, and its turns rewind code only. Ctrl-C ends it.
#[derive(clap::Args)]
pub struct Watch {
    /// The seconds without a change that end a burst
    #[arg(long, value_name = "SECONDS", default_value = "1")]
    settle: u16,
}

/// Finds the ends of bursts, and records each burst as a turn.
struct Watcher<'a> {
    workspace: &'a Workspace,
    session: &'a str,
    /// A burst is over after this long without a change.
    quiet_time: Duration,
    /// The tree ids of the unrecorded state that the last poll found, if it found one.
    last_state: Option<(Id, Id)>,
    last_change: Instant,
    /// When the workspace last had nothing to record.
    last_recorded: Instant,
    turns: usize,
}

impl Watch {
    pub fn run(self, context: &Context<'_>) -> Result {
        let ui = context.ui;
        let stop = backturn_sys::signal::hold_termination();
        let session = match context.named_session() {
            Some(name) => name.to_owned(),
            None => format!("watch-{:.6}", token::generate()?),
        };
        let workspace = context.open(Some(&session))?.for_agent("watch", Some(std::process::id()));
        workspace.save(None)?;
        child::start_upkeep(&workspace);
        let note = format!(
            "Watching {} as session {session}. Each burst of changes is a turn, which rewinds code \
             only. Ctrl-C ends this.",
            workspace.root().display()
        );
        ui.err().put(style::FAINT, note).end();

        let mut watcher = Watcher {
            workspace: &workspace,
            session: &session,
            quiet_time: Duration::from_secs(self.settle.into()),
            last_state: None,
            last_change: Instant::now(),
            last_recorded: Instant::now(),
            turns: 0,
        };
        let mut last_failure = None;
        loop {
            let is_last = stop.load(Relaxed);
            let began = Instant::now();
            // A full disk may not last, so the user is told once and watching goes on.
            let failure = watcher.poll(ui, is_last).err().map(|failure| failure.to_string());
            if let Some(cause) = &failure
                && failure != last_failure
            {
                ui.warn(format!("changes are not being recorded: {cause}"));
            }
            last_failure = failure;
            context.print_notices(&workspace);
            if is_last {
                ui.json(&json!({"session": session, "turns": watcher.turns}));
                return Ok(workspace.close_session(None)?);
            }
            // Polling takes at most a twentieth of the time.
            let pause = (began.elapsed() * 20).clamp(SHORTEST_PAUSE, LONGEST_BURST);
            let until = Instant::now() + pause;
            while Instant::now() < until && !stop.load(Relaxed) {
                std::thread::sleep(SHORTEST_PAUSE / 5);
            }
        }
    }
}

impl Watcher<'_> {
    /// Scans once, and records a turn if a burst is over. The last poll ends any burst.
    fn poll(&mut self, ui: &Ui, is_last: bool) -> Result {
        let began = Instant::now();
        let state = self.workspace.unrecorded_state()?;
        if state != self.last_state {
            self.last_state = state;
            self.last_change = began;
        }
        if state.is_none() {
            self.last_recorded = began;
            return Ok(());
        }
        let is_over = is_last
            || self.last_change.elapsed() >= self.quiet_time
            || self.last_recorded.elapsed() > LONGEST_BURST;
        if !is_over {
            return Ok(());
        }
        self.last_recorded = began;
        if let Some(ended) = self.workspace.record_as_turn("changes on disk")? {
            self.turns += 1;
            let diff = changes_of(self.workspace, self.session, ended.turn)?;
            ui.out()
                .put(style::PLACE, ended.turn)
                .text("  ")
                .text(changes::summary_of(&diff))
                .end();
            child::start_upkeep(self.workspace);
        }
        Ok(())
    }
}
