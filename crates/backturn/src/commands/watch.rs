use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use serde_json::json;

use super::run::changes_of;
use crate::{child, context::Context, failure::Result, render::changes, token, ui::style};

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

impl Watch {
    pub fn run(self, context: &Context<'_>) -> Result {
        let (ui, stop) = (context.ui, backturn_sys::signal::hold_termination());
        let session = context.named_session().map_or_else(
            || token::generate().map(|token| format!("watch-{token:.6}")),
            |name| Ok(name.to_owned()),
        )?;
        let workspace = context.open(Some(&session))?.for_agent("watch", Some(std::process::id()));
        workspace.save(None)?;
        child::start_upkeep(&workspace);
        let note = format!(
            "Watching {} as session {session}. Each burst of changes is a turn, which rewinds code only. Ctrl-C ends this.",
            workspace.root().display()
        );
        ui.err().put(style::FAINT, note).end();

        let (mut seen, mut changed, mut recorded, mut turns) =
            (None, Instant::now(), Instant::now(), 0);
        let mut last_failure = None;
        loop {
            let (is_last, began) = (stop.load(Relaxed), Instant::now());
            let mut look = || -> Result {
                let state = workspace.unrecorded_state()?;
                if std::mem::replace(&mut seen, state) != state {
                    changed = began;
                }
                let is_over = is_last
                    || changed.elapsed().as_secs() >= self.settle.into()
                    || recorded.elapsed() > LONGEST_BURST;
                if state.is_none() || is_over {
                    recorded = began;
                }
                if let Some(ended) = (state.is_some() && is_over)
                    .then(|| workspace.record_as_turn("changes on disk"))
                    .transpose()?
                    .flatten()
                {
                    turns += 1;
                    let summary =
                        changes::summary_of(&changes_of(&workspace, &session, ended.turn)?);
                    ui.out().put(style::PLACE, ended.turn).text(format!("  {summary}")).end();
                    child::start_upkeep(&workspace);
                }
                Ok(())
            };
            // A full disk may not last, so it is told once and watching goes on.
            let failure = look().err().map(|failure| failure.to_string());
            failure
                .iter()
                .filter(|_| failure != last_failure)
                .for_each(|cause| ui.warn(format!("changes are not being recorded: {cause}")));
            last_failure = failure;
            context.print_notices(&workspace);
            if is_last {
                ui.json(&json!({"session": session, "turns": turns}));
                return Ok(workspace.close_session(None)?);
            }
            // Looking takes at most a twentieth of the time.
            let until =
                Instant::now() + (began.elapsed() * 20).clamp(SHORTEST_PAUSE, LONGEST_BURST);
            while Instant::now() < until && !stop.load(Relaxed) {
                std::thread::sleep(SHORTEST_PAUSE / 5);
            }
        }
    }
}
