//! The process that records a hook's event. It may outlive the hook, so it holds none of the
//! agent's pipes, and is in a session of its own, out of reach of the agent's signals.

use std::{
    fs::File,
    io::{self, PipeWriter, Read, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    time::Instant,
};

use backturn_agents::{Answer, Hook};
use backturn_core::Workspace;

use super::{Until, notes::Notes};
use crate::child;

pub(super) enum Outcome {
    Recorded(Answer),
    Failed(String),
    /// The worker goes on.
    Late {
        has_baseline: bool,
    },
}

/// The worker first sends one byte, which says whether the session has its baseline, and then this.
type Report = Result<(Vec<String>, Option<String>), String>;

/// Waits until `deadline`, which depends on whether the session has its baseline.
pub(super) fn run(
    hook: &Hook,
    open: impl Fn() -> backturn_core::Result<Workspace>,
    notes: &Notes,
    deadline: impl Fn(bool) -> Instant,
) -> Outcome {
    let mut has_baseline = true;
    let mut wait = || {
        let (mut reader, writer) = io::pipe()?;
        #[allow(unsafe_code)]
        // SAFETY: no thread has been started yet, so the child is a whole copy of this process.
        match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                drop(reader);
                let _ = catch_unwind(AssertUnwindSafe(|| work(hook, &open, notes, writer)));
                std::process::exit(0);
            }
            _ => drop(writer),
        }
        let (mut first, mut rest) = ([0], Vec::new());
        Until(&mut reader, deadline(true)).read_exact(&mut first)?;
        has_baseline = first != [0];
        Until(&mut reader, deadline(has_baseline)).read_to_end(&mut rest)?;
        Ok(serde_json::from_slice::<Report>(&rest)?)
    };
    match wait() {
        Ok(Ok((warnings, context))) => {
            let mut answer = Answer::default();
            (answer.warnings, answer.context) = (warnings, context);
            Outcome::Recorded(answer)
        }
        Ok(Err(cause)) => Outcome::Failed(cause),
        Err(cause) => match cause.kind() {
            io::ErrorKind::TimedOut => Outcome::Late { has_baseline },
            io::ErrorKind::UnexpectedEof => {
                let cause = "the process that was taking the checkpoint died".to_owned();
                notes.fired(Some(cause.clone()));
                Outcome::Failed(cause)
            }
            _ => Outcome::Failed(format!("cannot start a process: {cause}")),
        },
    }
}

/// The hook may have stopped listening, so writes to `pipe` are allowed to fail.
fn work(
    hook: &Hook,
    open: impl Fn() -> backturn_core::Result<Workspace>,
    notes: &Notes,
    mut pipe: PipeWriter,
) {
    let _ = rustix::process::setsid();
    if let Ok(nowhere) = File::options().read(true).write(true).open("/dev/null") {
        use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
        let _ = (dup2_stdin(&nowhere), dup2_stdout(&nowhere), dup2_stderr(&nowhere));
    }
    let workspace = open();
    let _ = pipe.write_all(&[workspace.as_ref().is_ok_and(Workspace::has_baseline).into()]);
    let recorded =
        workspace.as_ref().map_err(Clone::clone).and_then(|workspace| hook.record(workspace));
    let report: Report = recorded
        .map(|answer| (answer.warnings, answer.context))
        .map_err(|cause| format!("{cause}. {}", cause.hint().unwrap_or_default()));
    notes.fired(report.as_ref().err().cloned());
    let is_delivered = pipe.write_all(&serde_json::to_vec(&report).expect("plain data")).is_ok();
    if let (false, Ok(workspace), Ok((warnings, _))) = (is_delivered, &workspace, report) {
        warnings.into_iter().for_each(|warning| workspace.keep_notice(warning));
    }
    drop(pipe);
    workspace.iter().for_each(child::start_upkeep);
}
