//! The user's choice among a plan's hunks.
//!
//! A conflict is decided in the same way. The hunks are then those of the plan that goes back at
//! every conflict, and each hunk that the cautious plan lacks starts out undecided.

use std::ops::Range;

use backturn_core::{
    ErrorKind, FileChange, PatchLine, Plan, Workspace,
    internal::{PlannedHunk, ReviewExt, lines_overlap},
};

use crate::failure::{Failure, Result};

pub struct Pick {
    /// The index of its file among the plan's changes.
    pub file: usize,
    pub hunk: PlannedHunk,
    /// Going back here overwrites a later change.
    pub is_conflict: bool,
    /// `None` for a conflict that is not decided yet.
    pub goes_back: Option<bool>,
}

/// The picks of a plan, in the order of its changes.
pub struct Picks(pub Vec<Pick>);

impl Picks {
    /// `cautious` is the plan that leaves every conflict as it is, if `plan` overwrites some.
    pub(super) fn new(workspace: &Workspace, plan: &Plan, cautious: Option<&Plan>) -> Result<Self> {
        let safe_hunks = cautious.map(|cautious| workspace.hunks_of(cautious)).transpose()?;
        let mut picks = Vec::new();
        for (file, hunks) in workspace.hunks_of(plan)?.into_iter().enumerate() {
            let change = &plan.changes[file];
            let is_safe = |hunk: &PlannedHunk| {
                let Some((cautious, safe_hunks)) = cautious.zip(safe_hunks.as_ref()) else {
                    return true;
                };
                let mut same_file = cautious.changes.iter().zip(safe_hunks);
                same_file.any(|(other, safe)| {
                    let is_split = hunk.lines.is_some() && other.path == change.path;
                    other == change || (is_split && safe.iter().any(|it| it.is_same_as(hunk)))
                })
            };
            for hunk in hunks {
                let is_conflict = !is_safe(&hunk);
                picks.push(Pick {
                    file,
                    hunk,
                    is_conflict,
                    goes_back: (!is_conflict).then_some(true),
                });
            }
        }
        Ok(Self(picks))
    }

    /// The picks of the plan's change with the index `file`.
    pub fn of_file(&self, file: usize) -> &[Pick] {
        let start = self.0.partition_point(|pick| pick.file < file);
        &self.0[start..self.0.partition_point(|pick| pick.file <= file)]
    }

    pub fn undecided(&self) -> usize {
        self.0.iter().filter(|pick| pick.goes_back.is_none()).count()
    }

    /// The hunks of a file that go back.
    pub fn chosen(&self, file: usize) -> Vec<&PlannedHunk> {
        let chosen = self.of_file(file).iter().filter(|pick| pick.goes_back == Some(true));
        chosen.map(|pick| &pick.hunk).collect()
    }

    /// Leaves out every hunk but the one that takes back a hunk of the history, which `removed` and
    /// `added` these lines. That hunk is number `nth`, from 0, of `twins` that did just the same.
    /// Returns false, with every hunk left out, if the plan has no such hunk.
    pub fn keep_only_reverse_of(
        &mut self,
        (removed, added): (&[&[u8]], &[&[u8]]),
        (nth, twins): (usize, usize),
    ) -> bool {
        // A hunk may slide along equal lines, which changes only the order of its own.
        let has_lines = |pick: &Pick, kind: PatchLine, lines: &[&[u8]]| {
            let own = pick.hunk.text.iter().filter(|(own, _)| *own == kind);
            let mut own: Vec<&[u8]> = own.map(|(_, line)| &line[1..]).collect();
            let mut lines: Vec<&[u8]> =
                lines.iter().map(|line| line.strip_suffix(b"\n").unwrap_or(line)).collect();
            own.sort_unstable();
            lines.sort_unstable();
            own == lines
        };
        let mut matching = Vec::new();
        for pick in &mut self.0 {
            pick.goes_back = Some(false);
            if has_lines(pick, PatchLine::Added, removed)
                && has_lines(pick, PatchLine::Removed, added)
            {
                matching.push(pick);
            }
        }
        if matching.len() != twins {
            return false;
        }
        matching[nth].goes_back = (!matching[nth].is_conflict).then_some(true);
        true
    }

    /// Leaves out every hunk that is not at `lines` of the one file that `changes` are about. A
    /// conflict at those lines stays undecided.
    pub fn keep_only_lines(&mut self, changes: &[FileChange], lines: &Range<usize>) -> Result {
        let bad_input = |message: String, hint: &str| {
            Err(Failure::of_kind(ErrorKind::BadInput, message, Some(hint)))
        };
        let [change] = changes else {
            let hint =
                "Nothing was changed. Name the file: `backturn revert TURN PATH --lines A-B`.";
            return bad_input(
                format!("--lines needs one file, and {} would change", changes.len()),
                hint,
            );
        };
        let places: Vec<&Range<usize>> = self.0.iter().flat_map(|pick| &pick.hunk.lines).collect();
        if places.is_empty() {
            let message = format!("{} can only go back as a whole", change.path);
            return bad_input(message, "Nothing was changed. Leave out --lines.");
        }
        if !places.iter().any(|place| lines_overlap(place, lines)) {
            let places: Vec<String> = places.into_iter().map(crate::render::plan::range).collect();
            let hint = format!("Nothing was changed. Its hunks are at: {}.", places.join(", "));
            let lines = crate::render::plan::range(lines);
            return bad_input(format!("no hunk of {} is at {lines}", change.path), &hint);
        }
        for pick in &mut self.0 {
            if !pick.hunk.lines.as_ref().is_some_and(|place| lines_overlap(place, lines)) {
                pick.goes_back = Some(false);
            }
        }
        Ok(())
    }
}
