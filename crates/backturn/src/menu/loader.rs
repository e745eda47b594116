//! Works out changes on a thread of its own, for the rows on the screen alone.

use std::{
    collections::HashMap,
    sync::mpsc::{self, Receiver, Sender},
    thread::Scope,
};

use backturn_core::{Diff, PatchLine, Timeline, Workspace};

use super::list::Row;

/// A longer patch is cut short.
const MOST_LINES: usize = 1_000_000;
const LONGEST_LINE: usize = 500;

pub(super) struct Patch {
    pub row: Row,
    /// Each with the number of its file, whose first line is a header.
    pub lines: Vec<(PatchLine, usize, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Changes(Row),
    Patch(Row),
}

enum Loaded {
    Changes(Row, Result<Diff, String>),
    Patch(Patch),
}

pub(super) struct Loader {
    pub changes: HashMap<Row, Result<Diff, String>>,
    pub patch: Option<Patch>,
    jobs: Sender<Job>,
    results: Receiver<Loaded>,
    /// One job is out at a time, so none is done for a row that has scrolled away.
    is_busy: bool,
}

impl Loader {
    pub(super) fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        workspace: &'scope Workspace,
        timeline: &'scope Timeline<'_>,
    ) -> Self {
        let ((jobs, queue), (sender, results)) = (mpsc::channel(), mpsc::channel());
        scope.spawn(move || {
            let changes =
                |row: Row| timeline.changes(row.entry, row.step).map_err(|cause| cause.to_string());
            queue.into_iter().try_for_each(|job| {
                sender.send(match job {
                    Job::Changes(row) => Loaded::Changes(row, changes(row)),
                    Job::Patch(row) => {
                        Loaded::Patch(patch(workspace, row, &changes(row).unwrap_or_default()))
                    }
                })
            })
        });
        Self { changes: HashMap::new(), patch: None, jobs, results, is_busy: false }
    }

    /// Starts on the most urgent thing that is missing.
    pub(super) fn want(&mut self, selected: Row, visible: &[Row]) {
        let missing = |row: &Row| (!self.changes.contains_key(row)).then_some(Job::Changes(*row));
        let patch = self
            .patch
            .as_ref()
            .is_none_or(|patch| patch.row != selected)
            .then_some(Job::Patch(selected));
        let job = missing(&selected).or(patch).or_else(|| visible.iter().rev().find_map(missing));
        self.is_busy = self.is_busy || job.is_some_and(|job| self.jobs.send(job).is_ok());
    }

    /// Returns whether anything has arrived.
    pub(super) fn collect(&mut self) -> bool {
        match self.results.try_recv() {
            Ok(Loaded::Changes(row, changes)) => drop(self.changes.insert(row, changes)),
            Ok(Loaded::Patch(patch)) => self.patch = Some(patch),
            Err(_) => return false,
        }
        self.is_busy = false;
        true
    }
}

fn patch(workspace: &Workspace, row: Row, diff: &Diff) -> Patch {
    let mut lines = Vec::new();
    for (file, patch) in workspace.patches(&diff.files, false).into_iter().flatten().enumerate() {
        if lines.len() >= MOST_LINES {
            lines.push((PatchLine::Comment, file, "… `backturn diff` has the rest".to_owned()));
            break;
        }
        lines.push((PatchLine::Header, file, String::new()));
        let written = patch.write(|kind, text| match kind {
            PatchLine::Header if text.starts_with(b"Binary") => {
                lines.push((PatchLine::Comment, file, "binary".to_owned()))
            }
            PatchLine::Header => {}
            _ => lines.push((
                kind,
                file,
                String::from_utf8_lossy(&text[..text.len().min(LONGEST_LINE)]).into_owned(),
            )),
        });
        lines.extend(written.err().map(|cause| (PatchLine::Comment, file, cause.to_string())));
    }
    Patch { row, lines }
}
