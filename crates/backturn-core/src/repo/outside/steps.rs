//! What a step's events mean for the outside files that it names: a copy when it begins, and
//! the change, if there was one, when it ends.

use super::{
    copies::{Before, HeldCopy},
    entry::{Entry, OutsideReader},
    sweep_copies,
};
use crate::{
    base::{error::Result, path::RelPath, text::is_same_text},
    history::{Event, OpenStep, OutsideChange, OutsideFile},
    repo::{Locked, Notice},
    snapshot::{Node, Reason},
    store::Batch,
};

/// What an agent says about the tool calls whose end it reports.
#[derive(Debug, Clone, Default)]
pub(crate) struct ToolReport {
    /// When the tools began to run, at the earliest, in milliseconds since 1970.
    pub ran_from: Option<i64>,
    /// The text that an edit tool found in its file.
    pub found: Option<String>,
}

/// One outside file of a step that is ending.
struct EndingFile<'a> {
    step: &'a OpenStep,
    file: &'a OutsideFile,
    copy: HeldCopy,
    before: Before,
    now: Entry,
    /// `None` if the step only ends because something else has happened.
    report: Option<&'a ToolReport>,
}

impl Locked<'_> {
    /// Copies the outside files of the steps that `events` begin or approve, and gives the steps
    /// that they end their outside changes. `report` is about the ends in the session that it names.
    ///
    /// Returns whether any outside file was involved. [`Self::sweep_outside_copies`] is then due
    /// once the events are recorded.
    pub(crate) fn track_outside_files(
        &self,
        events: &mut [(String, Event)],
        report: Option<(&str, &ToolReport)>,
    ) -> bool {
        let mut is_involved = false;
        for (session, event) in events {
            match event {
                Event::StepBegin { turn, step, outside, unannounced: false, .. } => {
                    is_involved |= !outside.is_empty();
                    self.copy_files(session, *turn, *step, outside);
                }
                Event::StepApproved { turn, step } => {
                    // What the user changed while the tool waited is theirs.
                    if let Some(open) = self.open_step(session, *turn, *step) {
                        self.copy_files(session, *turn, *step, &open.outside);
                    }
                }
                Event::StepEnd { turn, step, unreported, outside_changes, .. } => {
                    let Some(open) = self.open_step(session, *turn, *step) else { continue };
                    is_involved |= !open.outside.is_empty();
                    let own_report = report.filter(|(own, _)| own == session && !*unreported);
                    let own_report = own_report.map(|(_, report)| report);
                    outside_changes.extend(self.changes_of(session, open, own_report));
                }
                _ => {}
            }
        }
        is_involved
    }

    /// Deletes the copies of the steps that have ended.
    pub(crate) fn sweep_outside_copies(&self) {
        let _ = sweep_copies(&self.store, &self.ledger); // The next sweep tries again.
    }

    fn open_step(&self, session: &str, turn: u32, step: u32) -> Option<&OpenStep> {
        let open_steps = &self.ledger.sessions.get(session)?.open_steps;
        open_steps.iter().find(|open| open.turn == turn && open.step == step)
    }

    fn copy_files(&self, session: &str, turn: u32, step: u32, files: &[OutsideFile]) {
        for OutsideFile { path, .. } in files {
            let copy = HeldCopy::of(&self.store, session, turn, step, path);
            let size_limit = self.repo.settings.limits().file_size;
            let taken = OutsideReader::new(self.repo, &self.store)
                .and_then(|reader| copy.take(path, &reader.open(path), size_limit));
            // The workspace must get its checkpoint all the same.
            if let Err(cause) = taken {
                self.repo.notify(Notice::OutsideFileNotProtected { path: path.clone(), cause });
            }
        }
    }

    /// The changes get a pack of their own, so that they are kept even if the checkpoint fails.
    fn changes_of(
        &self,
        session: &str,
        step: &OpenStep,
        report: Option<&ToolReport>,
    ) -> Vec<OutsideChange> {
        let mut changes = Vec::new();
        for file in &step.outside {
            let store = || -> Result<Vec<OutsideChange>> {
                let copy = HeldCopy::of(&self.store, session, step.turn, step.step, &file.path);
                let reader = OutsideReader::new(self.repo, &self.store)?;
                let before = copy.before().unwrap_or_else(|| {
                    let reason = reader.exclusion(&file.path).unwrap_or(Reason::Outside);
                    let node = file.version.map(|_| Node::LeftOut(reason));
                    Before { node, version: file.version, missing_folders: Vec::new() }
                });
                let now = reader.open(&file.path);
                let batch = self.store.batch();
                let stored = EndingFile { step, file, copy, before, now, report }.store(&batch)?;
                batch.finish()?;
                Ok(stored)
            };
            match store() {
                Ok(stored) => changes.extend(stored),
                Err(cause) => {
                    let path = file.path.clone();
                    self.repo.notify(Notice::OutsideFileNotProtected { path, cause });
                    changes.extend(file.change_without_content());
                }
            }
        }
        changes
    }
}

impl OutsideFile {
    /// The file as it is now, before its tool runs.
    pub(crate) fn named(path: RelPath, scratch: bool) -> Self {
        Self { version: version_of(&path), path, scratch }
    }

    /// The change since the step began, if there is one, for when no content can be kept.
    pub(crate) fn change_without_content(&self) -> Option<OutsideChange> {
        let now = version_of(&self.path);
        let not_kept = Node::LeftOut(Reason::Outside);
        let old = self.version.map(|_| not_kept);
        (now != self.version)
            .then(|| OutsideChange::new(self.path.clone(), old, now.map(|_| not_kept)))
    }
}

fn version_of(path: &RelPath) -> Option<(u64, i64)> {
    let stamp = backturn_sys::stamp::Stamp::of_entry(path.as_ref())?;
    Some((stamp.size, stamp.ctime))
}

impl EndingFile<'_> {
    /// Stores both versions if the tool may have changed the file. Returns that change, after
    /// those for the folders that were made for the file.
    fn store(self, batch: &Batch<'_>) -> Result<Vec<OutsideChange>> {
        if !self.has_changed()? || self.changed_during_wait() {
            return Ok(Vec::new());
        }
        let mut old = self.before.node;
        if let Some(id) = old.and_then(|node| node.blob())
            && !self.copy.store(id, batch)?
        {
            old = Some(Node::LeftOut(Reason::Lost));
        }
        let new = match old {
            // Without the old version, the new one is of no use.
            Some(Node::LeftOut(reason)) => self.now.stamp.map(|_| Node::LeftOut(reason)),
            _ if self.now.blocker.is_some() => Some(Node::LeftOut(Reason::Vanished)),
            _ => self.now.node(Some(batch))?.filter(|node| node.folder().is_none()),
        };

        let mut changes = Vec::new();
        if new.is_some_and(|node| node.blob().is_some()) {
            for (folder, node) in &self.now.folders {
                if self.before.missing_folders.contains(folder) {
                    changes.push(OutsideChange::new(folder.clone(), None, Some(*node)));
                }
            }
        }
        changes.push(OutsideChange::new(self.file.path.clone(), old, new));
        let unclear = !self.is_surely_the_tools();
        for change in &mut changes {
            change.unclear = unclear;
            change.scratch = self.file.scratch;
        }
        Ok(changes)
    }

    fn has_changed(&self) -> Result<bool> {
        Ok(match self.before.node {
            // No edit tool writes a folder.
            Some(Node::Dir { .. }) => false,
            Some(Node::LeftOut(_)) => self.now.version() != self.before.version,
            None => self.now.node(None)?.is_some_and(|node| node.folder().is_none()),
            // Two writes in one tick of the clock have the same stamp, so the content decides.
            held => self.now.node(None)? != held,
        })
    }

    /// Whether the file last changed while the tool was still waiting for approval.
    fn changed_during_wait(&self) -> bool {
        let ran_from = self.report.and_then(|report| report.ran_from);
        let changed_at = self.now.stamp.map(|stamp| stamp.ctime / 1_000_000);
        self.step.waiting && changed_at.zip(ran_from).is_some_and(|(changed, ran)| changed < ran)
    }

    fn is_surely_the_tools(&self) -> bool {
        let Some(report) = self.report else {
            // A step without a name is meant to end with whatever comes next.
            return self.step.call.is_none() && !self.step.waiting;
        };
        if !self.step.waiting {
            return true;
        }
        let found_as_copied = report
            .found
            .as_ref()
            .is_none_or(|found| is_same_text(&self.copy.read().unwrap_or_default(), found));
        report.ran_from.is_some() && found_as_copied
    }
}
