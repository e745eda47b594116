use std::{ffi::OsString, sync::atomic::Ordering::Relaxed};

use backturn_core::{Author, BisectOptions, Culprit, ErrorKind, Verdict, Workspace};
use serde_json::{Value, json};

use crate::{
    child::{self, Ending},
    context::Context,
    failure::{Failure, Result},
    render::{self, changes, json},
    test_command::WorkspaceCopy,
    test_command::{TestArgs, TestRun},
    ui::{Out, style},
};

/// The exit status by which a test says that a state cannot be tested, as for `git bisect run`.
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
    test: TestArgs,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The result of a search.
struct Finding {
    culprit: Culprit,
    /// The end of the test's output at the culprit.
    output: Vec<String>,
    /// The command that takes the culprit back.
    remedy: Vec<String>,
    /// The command that takes back the user's own edits of the same moment, if there are any.
    remedy_for_edits: Option<Vec<String>>,
}

impl Bisect {
    pub fn run(self, context: &Context<'_>) -> Result {
        let workspace = context.workspace()?;
        let (mut culprit, output) = self.search(context, workspace)?;
        workspace.count_lines(&mut culprit.change.diff.files)?;
        let has_edits = culprit.change.diff.files.iter().any(|change| change.by == Author::User);
        let finding = Finding {
            remedy: remedy(&culprit, workspace.sessions()?.len() > 1),
            remedy_for_edits: (has_edits && culprit.by != Author::User)
                .then(|| remedy_for_edits(&culprit)),
            culprit,
            output,
        };
        if context.ui.is_json {
            context.ui.json(&finding.to_json(workspace)?);
            return Ok(());
        }
        finding.print(&mut context.ui.out(), workspace)
    }

    /// Returns the first state that fails, and the end of the test's output there.
    fn search(
        &self,
        context: &Context<'_>,
        workspace: &Workspace,
    ) -> Result<(Culprit, Vec<String>)> {
        let current_folder = workspace.locate(".")?;
        let mut options = BisectOptions::default();
        options.good = self.good.clone();
        options.bad = self.bad.clone();
        options.in_place = self.in_place;
        options.without_dependencies = self.no_ignored;
        options.force = self.force;

        let interrupted = backturn_sys::signal::hold_termination();
        let mut last_bad_output = Vec::new();
        let mut failure_to_start = None;
        let mut runs = 0;
        let found = workspace.bisect(&options, |probe| {
            if interrupted.load(Relaxed) {
                return Verdict::Stop;
            }
            runs += 1;
            let copy = WorkspaceCopy { original: workspace.root(), root: probe.root };
            let run = match self.test.run(&self.command, &probe.root.join(&current_folder), copy) {
                Ok(run) => run,
                // The script or its folder may be newer than this state.
                Err(failure) if runs > 1 => TestRun {
                    ending: Ending::Exited(failure.status()),
                    tail: vec![failure.to_string()],
                },
                Err(failure) => {
                    failure_to_start = Some(failure.with_status(crate::failure::ERROR));
                    return Verdict::Stop;
                }
            };
            let (verdict, color, result) = match run.ending {
                Ending::Exited(0) => (Verdict::Good, style::ADDED, run.describe()),
                Ending::Exited(SKIP) => (Verdict::Skip, style::NOTE, "skipped".to_owned()),
                Ending::Interrupted => return Verdict::Stop,
                Ending::Exited(_) | Ending::TimedOut => {
                    (Verdict::Bad, style::REMOVED, run.describe())
                }
            };
            context.ui.err().put(color, format!("{result:<12}")).text(probe.moment).end();
            if verdict == Verdict::Bad {
                last_bad_output = run.tail;
            }
            verdict
        });
        match found {
            Ok(culprit) => Ok((culprit, last_bad_output)),
            Err(cause) if cause.kind() == ErrorKind::Refused => Err(failure_to_start
                .unwrap_or_else(|| Failure::from(cause).with_details(last_bad_output))),
            Err(cause) => Err(cause.into()),
        }
    }
}

impl Finding {
    fn to_json(&self, workspace: &Workspace) -> Result<Value> {
        let culprit = &self.culprit;
        // `by` is only ever one of these two. `author` can also say that it is unclear.
        let by = match culprit.by {
            Author::Agent { .. } => "agent",
            Author::Unclear if !culprit.between_turns => "agent",
            _ => "user",
        };
        let fields = json!({
            "turn": culprit.turn,
            "by": by,
            "author": culprit.by.as_str(),
            "session": culprit.session,
            "between_turns": culprit.between_turns,
            "last_good": culprit.last_good,
            "skipped": culprit.skipped,
            "runs": culprit.runs,
            "revert": self.remedy,
            "revert_edits": self.remedy_for_edits,
        });
        let change = super::diff::with_patch(workspace, &culprit.change, false)?;
        Ok(json::join(json::join(json::author(&culprit.by), change), fields))
    }

    fn print(&self, out: &mut Out<'_>, workspace: &Workspace) -> Result {
        let culprit = &self.culprit;
        out.end();
        super::show::heading(out.put(style::BAD, "First failure: "), &culprit.change);
        if !culprit.skipped.is_empty() {
            let note = "These came just before and could not be tested, so any may be the first. \
                The diff includes them:";
            out.put(style::NOTE, note).end();
            render::list(out, &culprit.skipped, render::SHORT_LIST, |out, moment| {
                out.text("  ").text(moment).end()
            });
        }
        changes::patch(out, workspace, &culprit.change.diff, true)?;
        out.end();
        if !self.output.is_empty() {
            out.text("The command's output there ended with:").end();
            out.block("    ", &self.output.join("\n"));
        }
        match culprit.by {
            Author::User => {
                let when = if culprit.between_turns { " between turns" } else { "" };
                out.text(format!("This was your own edit{when}, not the agent's.")).end();
            }
            Author::Unclear => out.text("It is unclear whether the agent made this change.").end(),
            _ => {}
        }
        let runs = render::count(culprit.runs, "run");
        out.text(format!("Found in {runs}. To take it back:")).end();
        out.text("  ").put(style::STRONG, child::command_line(&self.remedy)).end();
        if let Some(remedy) = &self.remedy_for_edits {
            out.text("Your own edits of the same moment may be the cause instead.");
            out.text(" To take those back:").end();
            out.text("  ").put(style::STRONG, child::command_line(remedy)).end();
        }
        Ok(())
    }
}

/// The command that takes the culprit back.
fn remedy(culprit: &Culprit, name_session: bool) -> Vec<String> {
    let session = if name_session { format!("{}/", culprit.session) } else { String::new() };
    let turn = format!("{session}{}", culprit.turn);
    let revert = |arguments: &[&str]| {
        ["backturn", "revert"].iter().chain(arguments).map(ToString::to_string).collect()
    };
    match &culprit.by {
        Author::Agent { step: Some(step), .. } => revert(&[&format!("{turn}.{step}")]),
        Author::Agent { step: None, .. } => revert(&[&turn]),
        Author::Unclear if !culprit.between_turns => revert(&[&turn, "--unclear"]),
        _ => remedy_for_edits(culprit),
    }
}

fn remedy_for_edits(culprit: &Culprit) -> Vec<String> {
    let point = culprit.change.id.map_or("now".to_owned(), |id| format!("{id:.10}"));
    ["backturn", "revert", "--edits", &point].map(String::from).to_vec()
}
