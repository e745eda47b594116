//! Finding the files outside the workspace that an edit tool names.

use backturn_sys::stamp::Stamp;

use super::{Recorder, StepStart};
use crate::{
    base::time::CLOCK_LAG_MS,
    history::{OutsideChange, OutsideFile},
    snapshot::{Node, Reason},
};

impl Recorder<'_> {
    /// The outside files that the tool of `start` may change, as they are now.
    pub(super) fn outside_files(&self, start: &StepStart) -> Vec<OutsideFile> {
        let mut files: Vec<OutsideFile> = Vec::new();
        for named in start.paths.iter().flatten() {
            let places = self.repo.outside_places(named);
            // A symlink among the agent's own files may lead to one of the user's.
            let is_scratch = start.scratch.contains(named) && places.len() == 1;
            for place in places {
                if files.iter().all(|file| file.path != place) {
                    files.push(OutsideFile::named(place, is_scratch));
                }
            }
        }
        files
    }

    /// What a tool has written outside the workspace after `time`, if only its end was reported.
    /// It is too late to copy those files.
    pub(super) fn unannounced_writes(&self, start: &StepStart, time: i64) -> Vec<OutsideChange> {
        let not_kept = Some(Node::LeftOut(Reason::Outside));
        let mut changes = Vec::new();
        for file in self.outside_files(start) {
            let stamp = Stamp::of_entry(file.path.as_ref());
            if !file.scratch
                && stamp.is_some_and(|stamp| stamp.ctime / 1_000_000 >= time - CLOCK_LAG_MS)
            {
                changes.push(OutsideChange::new(file.path, not_kept, not_kept));
            }
        }
        changes
    }
}
