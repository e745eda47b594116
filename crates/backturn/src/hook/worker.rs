//! The process that records a hook's event. It may outlive the hook, so it holds none of the
//! agent's pipes, and is out of reach of the agent's signals.
//!
//! It is a copy of the hook's process where the system allows that, since this is quickest, and
//! otherwise a new run of backturn. Through a pipe, the worker first sends one byte, which says
//! whether the session has its baseline, and later a [`Report`] as one line of JSON.

use std::{
    io::{self, BufRead, BufReader, PipeReader, Read, Write},
    process::{Command, Stdio},
    time::Instant,
};

use backturn_agents::{Answer, Hook, internal::HookExt};
use backturn_core::{Workspace, internal::WorkspaceExt};
use backturn_sys::{background, deadline::DeadlineReader};
use serde::{Deserialize, Serialize};

use super::status::HookStatus;
use crate::child;

/// The option of `backturn hook` that makes it a worker.
pub(super) const OPTION: &str = "--worker-of";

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

/// Starts the worker as a copy of this process, and returns the pipe from it.
#[allow(unsafe_code)]
pub(super) fn fork(
    hook: &Hook,
    open: impl Fn() -> backturn_core::Result<Workspace>,
    status: &HookStatus,
) -> io::Result<PipeReader> {
    let hook_pid = std::process::id();
    // SAFETY: a hook has started no thread so far.
    unsafe { background::fork_worker(|pipe| work(hook, hook_pid, open(), status, pipe)) }
}

/// Starts the worker with `command`, gives it the event, and returns the pipe from it.
pub(super) fn spawn(hook: &Hook, mut command: Command) -> io::Result<PipeReader> {
    let (from_worker, stdout) = io::pipe()?;
    let (stdin, mut to_worker) = io::pipe()?;
    background::prepare_to_outlive(&mut command);
    command.stdin(stdin).stdout(stdout).stderr(Stdio::null()).spawn()?;
    // It holds the worker's ends of the pipes, so the worker's death would go unnoticed.
    drop(command);
    to_worker.write_all(hook.payload().as_bytes())?;
    Ok(from_worker)
}

/// Waits for the worker until `deadline`, which is given whether the session has its baseline.
pub(super) fn wait(
    from_worker: io::Result<PipeReader>,
    status: &HookStatus,
    deadline: impl Fn(bool) -> Instant,
) -> Outcome {
    let mut has_baseline = true;
    let report = from_worker.and_then(|pipe| {
        let mut pipe = DeadlineReader::pipe(pipe, deadline(has_baseline));
        let mut first_byte = [0];
        pipe.read_exact(&mut first_byte)?;
        has_baseline = first_byte != [0];
        pipe.set_deadline(deadline(has_baseline));
        let mut report = Vec::new();
        BufReader::new(pipe).read_until(b'\n', &mut report)?;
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
pub(super) fn work(
    hook: &Hook,
    hook_pid: u32,
    workspace: backturn_core::Result<Workspace>,
    status: &HookStatus,
    mut pipe: impl Write,
) {
    let began = Instant::now();
    backturn_sys::process::raise_file_limit();
    let mut send = |bytes: &[u8]| pipe.write_all(bytes).and_then(|()| pipe.flush());
    let has_baseline = workspace.as_ref().is_ok_and(Workspace::has_baseline);
    let _ = send(&[has_baseline.into()]);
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
    let line = serde_json::to_string(&report).expect("plain data") + "\n";
    let is_delivered = send(line.as_bytes()).is_ok();

    let Ok(workspace) = workspace else { return };
    if !is_delivered && let Report::Recorded { warnings, .. } = report {
        for warning in warnings {
            workspace.keep_notice(warning);
        }
    }
    child::start_upkeep(&workspace);
}
