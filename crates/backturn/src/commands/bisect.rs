use std::ffi::OsString;

use backturn_core::{Author, BisectOptions, Culprit, ErrorKind, Verdict};
use serde_json::json;

use crate::{
    child::{self, Ending},
    context::Context,
    failure::{Failure, Result},
    render::{self, changes, json},
    trial::{Trial, TrialArgs},
    ui::style,
};

const SKIP: u8 = 125;

/// Find the first turn, step or hand edit at which a command fails
///
/// The command runs in a scratch copy, with copies of your ignored files such as node_modules.
/// Exit status 0 passes, 125 skips a state that cannot be tested, and any other fails.
#[derive(clap::Args)]
pub struct Bisect {
    /// A point at which it passes [default: the session's baseline]
    #[arg(long, value_name = "POINT")]
    good: Option<String>,
    /// A later point at which it fails [default: now]
    #[arg(long, value_name = "POINT")]
    bad: Option<String>,
    /// Run it in the workspace itself, which is always put back
    #[arg(long)]
    in_place: bool,
    /// With --in-place, go ahead while another agent's tool runs
    #[arg(long, requires = "in_place")]
    force: bool,
    /// Do not copy ignored files into the scratch copy
    #[arg(long, conflicts_with = "in_place")]
    no_ignored: bool,
    #[command(flatten)]
    trial: TrialArgs,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Bisect {
    pub fn run(self, context: &Context<'_>) -> Result {
        let (workspace, ui) = (context.workspace()?, context.ui);
        let below = workspace.locate(".")?;
        let mut options = BisectOptions::default();
        (options.good, options.bad) = (self.good, self.bad);
        (options.in_place, options.without_dependencies, options.force) =
            (self.in_place, self.no_ignored, self.force);

        let interrupted = backturn_sys::signal::hold_termination();
        let (mut last_output, mut trouble, mut runs) = (Vec::new(), None, 0);
        let found = workspace.bisect(&options, |probe| {
            if interrupted.load(std::sync::atomic::Ordering::Relaxed) {
                return Verdict::Stop;
            }
            runs += 1;
            let trial = match self.trial.run(
                &self.command,
                &probe.root.join(&below),
                (workspace.root(), probe.root),
            ) {
                Ok(trial) => trial,
                // The script or its folder may be newer than this state.
                Err(failure) if runs > 1 => Trial {
                    ending: Ending::Exited(failure.status()),
                    tail: vec![failure.to_string()],
                },
                Err(failure) => {
                    trouble = Some(failure.with_status(crate::failure::ERROR));
                    return Verdict::Stop;
                }
            };
            let (verdict, color, word) = match trial.ending {
                Ending::Exited(0) => (Verdict::Good, style::ADDED, trial.outcome()),
                Ending::Exited(SKIP) => (Verdict::Skip, style::NOTE, "skipped".to_owned()),
                Ending::Interrupted => return Verdict::Stop,
                _ => (Verdict::Bad, style::REMOVED, trial.outcome()),
            };
            ui.err().put(color, format!("{word:<12}")).text(probe.moment).end();
            if verdict == Verdict::Bad {
                last_output = trial.tail;
            }
            verdict
        });
        let mut culprit = match (found, trouble) {
            (Err(cause), Some(trouble)) if cause.kind() == ErrorKind::Refused => {
                return Err(trouble);
            }
            (Err(cause), _) if cause.kind() == ErrorKind::Refused => {
                return Err(Failure::from(cause).with_details(last_output));
            }
            (found, _) => found?,
        };
        workspace.count_lines(&mut culprit.change.diff.files)?;
        let remedy = remedy(&culprit, workspace.sessions()?.len() > 1);
        let has_edits = culprit.change.diff.files.iter().any(|change| change.by == Author::User);
        let other_remedy =
            (has_edits && culprit.by != Author::User).then(|| remedy_for_edits(&culprit));
        if ui.is_json {
            let by = match culprit.by {
                Author::Agent { .. } => "agent",
                Author::Unclear if !culprit.between_turns => "agent",
                _ => "user",
            };
            let own = json!({
                "turn": culprit.turn,
                "by": by,
                "author": culprit.by.as_str(),
                "session": culprit.session,
                "between_turns": culprit.between_turns,
                "last_good": culprit.last_good,
                "skipped": culprit.skipped,
                "runs": culprit.runs,
                "revert": remedy,
                "revert_edits": other_remedy,
            });
            let shown = json::join(
                json::author(&culprit.by),
                super::diff::with_patch(workspace, &culprit.change, false)?,
            );
            ui.json(&json::join(shown, own));
            return Ok(());
        }

        let mut out = ui.out();
        out.end();
        super::show::heading(out.put(style::BAD, "First failure: "), &culprit.change);
        if !culprit.skipped.is_empty() {
            out.put(
                style::NOTE,
                "These came just before and could not be tested, so any may be the first. The diff includes them:",
            )
            .end();
            render::list(&mut out, &culprit.skipped, render::SHORT_LIST, |out, moment| {
                out.text("  ").text(moment).end()
            });
        }
        changes::patch(&mut out, workspace, &culprit.change.diff, true)?;
        out.end();
        if !last_output.is_empty() {
            out.text("The command's output there ended with:").end();
            out.block("    ", &last_output.join("\n"));
        }
        match culprit.by {
            Author::User => out
                .text(format!(
                    "This was your own edit{}, not the agent's.",
                    if culprit.between_turns { " between turns" } else { "" }
                ))
                .end(),
            Author::Unclear => out.text("It is unclear whether the agent made this change.").end(),
            _ => {}
        }
        out.text(format!("Found in {}. To take it back:", render::count(culprit.runs, "run")))
            .end();
        out.text("  ").put(style::STRONG, child::command_line(&remedy)).end();
        if let Some(remedy) = other_remedy {
            out.text(
                "Your own edits of the same moment may be the cause instead. To take those back:",
            )
            .end();
            out.text("  ").put(style::STRONG, child::command_line(&remedy)).end();
        }
        Ok(())
    }
}

/// The command that takes the culprit back.
fn remedy(culprit: &Culprit, name_session: bool) -> Vec<String> {
    let session = if name_session { format!("{}/", culprit.session) } else { String::new() };
    let turn = format!("{session}{}", culprit.turn);
    let mut words = vec!["backturn".to_owned()];
    match &culprit.by {
        Author::Agent { step, .. } => words.extend([
            "revert".to_owned(),
            step.map_or(turn.clone(), |step| format!("{turn}.{step}")),
        ]),
        Author::Unclear if !culprit.between_turns => {
            words.extend(["revert".to_owned(), turn, "--unclear".to_owned()])
        }
        _ => return remedy_for_edits(culprit),
    }
    words
}

fn remedy_for_edits(culprit: &Culprit) -> Vec<String> {
    let point = culprit.change.id.map_or("now".to_owned(), |id| format!("{id:.10}"));
    ["backturn", "revert", "--edits", &point].map(String::from).to_vec()
}
