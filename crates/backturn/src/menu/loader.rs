//! Works out diffs on a thread of its own, and only for the rows that are on the screen.

use std::{
    collections::HashMap,
    sync::mpsc::{self, Receiver, Sender},
    thread::Scope,
};

use backturn_core::{Diff, PatchLine, Timeline, Workspace};

use super::list::Row;

/// A longer patch is cut short.
const MAX_PATCH_LINES: usize = 1_000_000;
const MAX_LINE_BYTES: usize = 500;

pub(super) struct Patch {
    pub row: Row,
    pub lines: Vec<LoadedLine>,
}

/// A line of a patch. Each file starts with one header line, which has no text.
pub(super) struct LoadedLine {
    pub kind: PatchLine,
    /// The index of the line's file in the row's diff.
    pub file: usize,
    pub text: String,
}

#[derive(Clone, Copy)]
enum Job {
    Changes(Row),
    Patch(Row),
}

enum Loaded {
    Changes(Row, Result<Diff, String>),
    Patch(Patch),
}

pub(super) struct Loader {
    /// The changed files of each row that is loaded, or why they cannot be read.
    pub changes: HashMap<Row, Result<Diff, String>>,
    /// The patch that was loaded last.
    pub patch: Option<Patch>,
    jobs: Sender<Job>,
    results: Receiver<Loaded>,
    /// Only one job is sent at a time, so that none waits for a row that has scrolled away.
    is_busy: bool,
}

impl Loader {
    pub(super) fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        workspace: &'scope Workspace,
        timeline: &'scope Timeline<'_>,
    ) -> Self {
        let (jobs, job_queue) = mpsc::channel();
        let (result_sender, results) = mpsc::channel();
        scope.spawn(move || {
            for job in job_queue {
                if result_sender.send(load(workspace, timeline, job)).is_err() {
                    break;
                }
            }
        });
        Self { changes: HashMap::new(), patch: None, jobs, results, is_busy: false }
    }

    /// Starts on the most urgent thing that is missing: the selected row's files, then its patch,
    /// then the files of the other `visible` rows.
    pub(super) fn request_missing(&mut self, selected: Row, visible: &[Row]) {
        if self.is_busy {
            return;
        }
        let is_missing = |row: &Row| !self.changes.contains_key(row);
        let job = if is_missing(&selected) {
            Job::Changes(selected)
        } else if self.patch.as_ref().is_none_or(|patch| patch.row != selected) {
            Job::Patch(selected)
        } else if let Some(row) = visible.iter().copied().rfind(is_missing) {
            Job::Changes(row)
        } else {
            return;
        };
        self.is_busy = self.jobs.send(job).is_ok();
    }

    /// Stores the result of the current job, and returns whether there was one.
    pub(super) fn collect(&mut self) -> bool {
        match self.results.try_recv() {
            Ok(Loaded::Changes(row, changes)) => {
                self.changes.insert(row, changes);
            }
            Ok(Loaded::Patch(patch)) => self.patch = Some(patch),
            Err(_) => return false,
        }
        self.is_busy = false;
        true
    }
}

fn load(workspace: &Workspace, timeline: &Timeline<'_>, job: Job) -> Loaded {
    let (Job::Changes(row) | Job::Patch(row)) = job;
    let changes = timeline.changes(row.entry, row.step).map_err(|cause| cause.to_string());
    match job {
        Job::Changes(_) => Loaded::Changes(row, changes),
        Job::Patch(_) => {
            let lines = patch_lines(workspace, &changes.unwrap_or_default());
            Loaded::Patch(Patch { row, lines })
        }
    }
}

fn patch_lines(workspace: &Workspace, diff: &Diff) -> Vec<LoadedLine> {
    let mut lines = Vec::new();
    let Ok(patches) = workspace.patches(&diff.files, false) else { return lines };
    for (file, patch) in patches.enumerate() {
        let line = |kind, text: &str| LoadedLine { kind, file, text: text.to_owned() };
        if lines.len() >= MAX_PATCH_LINES {
            lines.push(line(PatchLine::Comment, "… `backturn diff` has the rest"));
            break;
        }
        lines.push(line(PatchLine::Header, ""));
        let written = patch.write(|kind, bytes| {
            if kind != PatchLine::Header {
                let start = &bytes[..bytes.len().min(MAX_LINE_BYTES)];
                lines.push(line(kind, &String::from_utf8_lossy(start)));
            } else if bytes.starts_with(b"Binary") {
                lines.push(line(PatchLine::Comment, "binary"));
            }
        });
        if let Err(cause) = written {
            lines.push(line(PatchLine::Comment, &cause.to_string()));
        }
    }
    lines
}
