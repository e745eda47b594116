//! The process that records a hook's event. It may outlive the hook, so it holds none of the
//! agent's pipes, and is out of reach of the agent's signals.
//!
//! Through a pipe, the worker first sends one byte, which says whether the session has its
//! baseline, and later a [`Report`] as JSON.

use std::{
    io::{self, PipeWriter, Read, Write},
    time::Instant,
};

use backturn_agents::{Answer, Hook};
use backturn_core::{Workspace, internal::WorkspaceExt};
use backturn_sys::{background, deadline::DeadlineReader};
use serde::{Deserialize, Serialize};

use super::status::HookStatus;
use crate::child;

pub(super) enum Outcome {
    Recorded(Answer),
    Failed(String),
    /// The deadline has passed, and the worker goes on.
    Late {
        has_baseline: bool,
    },
}

#[derive(Serialize, Deserialize)]
enum Report {
    Recorded { warnings: Vec<String>, context: Option<String> },
    Failed { cause: String },
}

/// Starts the worker, and waits until `deadline`, which is given whether the session has its baseline.
pub(super) fn run(
    hook: &Hook,
    open: impl Fn() -> backturn_core::Result<Workspace>,
    status: &HookStatus,
    deadline: impl Fn(bool) -> Instant,
) -> Outcome {
    let hook_pid = std::process::id();
    #[allow(unsafe_code)]
    // SAFETY: a hook has started no thread so far.
    let spawned =
        unsafe { background::spawn_worker(|pipe| work(hook, hook_pid, open(), status, pipe)) };

    let mut has_baseline = true;
    let report = spawned.and_then(|pipe| {
        let mut pipe = DeadlineReader::pipe(pipe, deadline(has_baseline));
        let mut first_byte = [0];
        pipe.read_exact(&mut first_byte)?;
        has_baseline = first_byte != [0];
        pipe.set_deadline(deadline(has_baseline));
        let mut report = Vec::new();
        pipe.read_to_end(&mut report)?;
        Ok(serde_json::from_slice(&report)?)
    });
    match report {
        Ok(Report::Recorded { warnings, context }) => {
            let mut answer = Answer::default();
            answer.warnings = warnings;
            answer.context = context;
            Outcome::Recorded(answer)
        }
        Ok(Report::Failed { cause }) => Outcome::Failed(cause),
        Err(cause) if cause.kind() == io::ErrorKind::TimedOut => {
            log::debug!(
                "hook late: the agent goes on, and so does the worker (baseline stored: {has_baseline})"
            );
            Outcome::Late { has_baseline }
        }
        Err(cause) => {
            let cause = match cause.kind() {
                io::ErrorKind::UnexpectedEof => {
                    "the process that was taking the checkpoint died".to_owned()
                }
                _ => format!("cannot start a process: {cause}"),
            };
            log::debug!("hook failed: {cause}");
            status.record_run(Some(&cause));
            Outcome::Failed(cause)
        }
    }
}

/// The worker's whole job. The hook may have stopped listening, so writes to `pipe` may fail.
fn work(
    hook: &Hook,
    hook_pid: u32,
    workspace: backturn_core::Result<Workspace>,
    status: &HookStatus,
    mut pipe: PipeWriter,
) {
    let began = Instant::now();
    let has_baseline = workspace.as_ref().is_ok_and(Workspace::has_baseline);
    let _ = pipe.write_all(&[has_baseline.into()]);
    let recorded = match &workspace {
        Ok(workspace) => {
            log::debug!("worker of hook {hook_pid} records in {}", workspace.root().display());
            hook.record(workspace)
        }
        Err(cause) => Err(cause.clone()),
    };
    let report = match recorded {
        Ok(answer) => {
            log::debug!(
                "hook recorded: {:?} of session {}, in {} ms",
                hook.moment(),
                hook.session(),
                began.elapsed().as_millis()
            );
            status.record_run(None);
            Report::Recorded { warnings: answer.warnings, context: answer.context }
        }
        Err(error) => {
            let cause = format!("{error}. {}", error.hint().unwrap_or_default());
            log::debug!("hook failed: {:?} of session {}: {cause}", hook.moment(), hook.session());
            status.record_run(Some(&cause));
            Report::Failed { cause }
        }
    };
    let is_delivered = pipe.write_all(&serde_json::to_vec(&report).expect("plain data")).is_ok();
    drop(pipe);

    let Ok(workspace) = workspace else { return };
    if !is_delivered && let Report::Recorded { warnings, .. } = report {
        for warning in warnings {
            workspace.keep_notice(warning);
        }
    }
    child::start_upkeep(&workspace);
}
