//! Sharing out the budget for ignored data.
//!
//! Most workspaces fit in it, and then a scan only adds up. Otherwise a census measures all data,
//! and an [`Allotment`] names what is left out. The store keeps that, so that the same data is
//! captured from one checkpoint to the next.

use std::{collections::BTreeSet, fs, ops::AddAssign};

use serde::{Deserialize, Serialize};

use crate::{
    base::{error::Result, path::RelPath},
    snapshot::{Inventory, Listed, Reason},
    store::{LockedStore, Store, Sync, layout},
};

/// What takes more than this fraction of the budget is large, and may be left out of its folder.
const LARGE_FRACTION: u64 = 16;
/// Captured data keeps its place against a newcomer, unless that is this many times smaller.
const INCUMBENT_ADVANTAGE: f64 = 8.0;
/// The inventory does not show every change, so an allotment is looked at again after this time.
const LIFETIME_MS: i64 = 60 * 60 * 1000;

/// So many files, with so many bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Amount {
    /// A folder with nothing captured in it counts as a file, since it takes as long to look at.
    pub files: u64,
    pub bytes: u64,
    /// How many of the files are such folders.
    pub empty_folders: u64,
}

impl Amount {
    pub(super) const UNLIMITED: Self = Self::new(u64::MAX, u64::MAX);
    pub(super) const EMPTY_FOLDER: Self = Self { files: 1, bytes: 0, empty_folders: 1 };

    pub(super) const fn new(files: u64, bytes: u64) -> Self {
        Self { files, bytes, empty_folders: 0 }
    }

    pub(super) fn file(bytes: u64) -> Self {
        Self::new(1, bytes)
    }

    /// The files that are not empty folders.
    pub(crate) fn real_files(self) -> u64 {
        self.files - self.empty_folders
    }

    pub(super) fn fits_in(self, limit: Self) -> bool {
        self.files <= limit.files && self.bytes <= limit.bytes
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            files: self.files.saturating_add(other.files),
            bytes: self.bytes.saturating_add(other.bytes),
            empty_folders: self.empty_folders + other.empty_folders,
        }
    }

    fn fraction(self, numerator: u64, denominator: u64) -> Self {
        let part = |whole: u64| (whole.saturating_mul(numerator) / denominator).max(1);
        Self::new(part(self.files), part(self.bytes))
    }

    /// How much of `budget` this takes, by the measure in which it takes more.
    fn share_of(self, budget: Self) -> f64 {
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        share(self.files, budget.files).max(share(self.bytes, budget.bytes))
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = self.plus(other);
    }
}

/// Data that is left out as one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    /// A folder or a file.
    Path(RelPath),
    /// The ignored files that lie directly in this folder of the project.
    LooseFiles(RelPath),
}

impl std::fmt::Display for Unit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Path(path) => write!(f, "{path}"),
            Self::LooseFiles(folder) if folder.is_root() => {
                write!(f, "the ignored files at the top of the workspace")
            }
            Self::LooseFiles(folder) => write!(f, "the ignored files in {folder}"),
        }
    }
}

/// A unit as the census has measured it.
#[derive(Debug)]
pub(super) struct Candidate {
    unit: Unit,
    pub amount: Amount,
    /// The amount without the large entries.
    pub small_part: Amount,
    large_entries: Vec<Candidate>,
    /// How many large folders lie below it, at any depth.
    pub large_folders: usize,
    is_file: bool,
    /// The last scan captured some of it.
    was_captured: bool,
}

impl Candidate {
    pub(super) fn file(path: RelPath, bytes: u64, was_captured: bool) -> Self {
        let amount = Amount::file(bytes);
        Self { amount, is_file: true, was_captured, ..Self::group(Unit::Path(path)) }
    }

    /// A folder or a set of loose files, with no entries yet.
    pub(super) fn group(unit: Unit) -> Self {
        Self {
            unit,
            amount: Amount::default(),
            small_part: Amount::default(),
            large_entries: Vec::new(),
            large_folders: 0,
            is_file: false,
            was_captured: false,
        }
    }

    pub(super) fn add(&mut self, entry: Self, budget: Amount) {
        self.amount += entry.amount;
        self.was_captured |= entry.was_captured;
        if entry.amount.fits_in(budget.fraction(1, LARGE_FRACTION)) {
            self.small_part += entry.amount;
        } else {
            self.large_folders += entry.large_folders + usize::from(!entry.is_file);
            self.large_entries.push(entry);
        }
    }

    /// This folder, when the census has given up on it. No part of it fits.
    pub(super) fn into_immeasurable(self) -> Self {
        Self { amount: Amount::UNLIMITED, small_part: Amount::UNLIMITED, ..self }
    }

    fn weight(&self, budget: Amount) -> f64 {
        let share = self.amount.share_of(budget);
        if self.was_captured { share / INCUMBENT_ADVANTAGE } else { share }
    }

    /// Whether `allotment` leaves out this, or a part of it.
    fn is_cut_by(&self, allotment: &Allotment) -> bool {
        allotment.left_out.contains(&self.unit)
            || self.large_entries.iter().any(|entry| entry.is_cut_by(allotment))
    }
}

/// The ignored data that is left out for lack of budget.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Allotment {
    left_out: BTreeSet<Unit>,
    /// A digest of the settings and rules under which it was made.
    pub terms: u64,
    /// When it was made, in milliseconds since 1970.
    pub time: i64,
    /// The data that was captured or listed then. Much less means that more may fit.
    pub demand: Amount,
    /// It leaves out all data, as a census does.
    #[serde(skip)]
    is_total: bool,
}

impl Allotment {
    /// One that is missing or damaged leaves nothing out, so that it is made again if need be.
    pub(super) fn load(store: &Store) -> Self {
        let json = fs::read(store.file(layout::OVER_BUDGET)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    pub(super) fn save(&self, store: &LockedStore<'_>) -> Result<()> {
        if self.is_empty() {
            return store.remove(layout::OVER_BUDGET);
        }
        let json = serde_json::to_vec(self).expect("plain data");
        store.replace(&store.file(layout::OVER_BUDGET), &json, Sync::Skip)
    }

    pub(super) fn leaving_out_all() -> Self {
        Self { is_total: true, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.left_out.is_empty() && !self.is_total
    }

    /// Stands for what it leaves out, so that a change makes the next scan visit every folder.
    pub(super) fn fingerprint(&self) -> u64 {
        super::fingerprint((&self.left_out, self.is_total))
    }

    /// Whether the entry `name` of `folder` is left out. A loose file is one outside data folders.
    pub(super) fn leaves_out(&self, folder: &RelPath, name: &[u8], is_loose: bool) -> bool {
        if self.left_out.is_empty() {
            return self.is_total;
        }
        self.left_out.contains(&Unit::Path(folder.join(name)))
            || (is_loose && self.left_out.contains(&Unit::LooseFiles(folder.clone())))
    }

    /// What this leaves out and `earlier` did not.
    pub(super) fn news_since(&self, earlier: &Self) -> Vec<Unit> {
        self.left_out.difference(&earlier.left_out).cloned().collect()
    }

    /// Takes the smallest `candidates` first. A folder that does not fit is taken without its large
    /// entries, if that helps. What `earlier` left out only returns with a quarter of the budget to
    /// spare, so that data near the limit does not come and go.
    pub(super) fn choose(mut candidates: Vec<Candidate>, budget: Amount, earlier: &Self) -> Self {
        let limit = |was_left_out: bool| if was_left_out { budget.fraction(3, 4) } else { budget };
        let mut allotment = Self::default();
        let mut used = Amount::default();
        let mut is_top_level = true;
        while !candidates.is_empty() {
            candidates.sort_by(|a, b| {
                a.weight(budget).total_cmp(&b.weight(budget)).then_with(|| a.unit.cmp(&b.unit))
            });
            let mut too_large = Vec::new();
            for candidate in candidates.drain(..) {
                // A few large files out of many are of little use, and would take all the room.
                let is_eligible = is_top_level || candidate.was_captured;
                let total = used.plus(candidate.amount);
                if is_eligible && total.fits_in(limit(candidate.is_cut_by(earlier))) {
                    used = total;
                } else {
                    too_large.push(candidate);
                }
            }
            for candidate in too_large {
                let total = used.plus(candidate.small_part);
                let was_left_out = earlier.left_out.contains(&candidate.unit);
                if !candidate.is_file && total.fits_in(limit(was_left_out)) {
                    used = total;
                    candidates.extend(candidate.large_entries);
                } else {
                    allotment.left_out.insert(candidate.unit);
                }
            }
            is_top_level = false;
        }
        allotment
    }

    /// All the data that a scan has found: the `captured` amount, and what its `inventory` lists
    /// as over the budget. A unit that is too large to list counts as a whole budget of files.
    pub(super) fn demand(&self, captured: Amount, inventory: &Inventory, budget: Amount) -> Amount {
        let mut demand = captured;
        let mut unlisted = BTreeSet::new();
        for (path, reason, listed) in inventory.iter() {
            match listed {
                _ if reason != Reason::OverBudget => {}
                Listed::File { size, .. } => demand += Amount::file(size),
                Listed::UnlistedFolder => {
                    let mut units = path.ancestors().chain([path.clone()]).map(Unit::Path);
                    unlisted.extend(units.find(|unit| self.left_out.contains(unit)));
                }
                _ => {}
            }
        }
        demand.plus(Amount::new(budget.files.saturating_mul(unlisted.len() as u64), 0))
    }

    /// Whether something that it leaves out may fit by `now`, when the data amounts to `demand`.
    pub(super) fn may_be_outdated(&self, demand: Amount, budget: Amount, now: i64) -> bool {
        let has_shrunk = !self.demand.fits_in(demand.plus(budget.fraction(1, 8)));
        has_shrunk || !(self.time..self.time.saturating_add(LIFETIME_MS)).contains(&now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUDGET: Amount = Amount::new(1000, 1600);

    /// A folder of `count` files of `bytes` each.
    fn folder(name: &str, count: usize, bytes: u64, was_captured: bool) -> Candidate {
        let path = RelPath::from_bytes(name);
        let mut folder = Candidate::group(Unit::Path(path.clone()));
        for number in 0..count {
            let path = path.join(number.to_string().as_bytes());
            folder.add(Candidate::file(path, bytes, was_captured), BUDGET);
        }
        folder
    }

    fn left_out(allotment: &Allotment) -> Vec<String> {
        allotment.left_out.iter().map(Unit::to_string).collect()
    }

    fn choose_anew(candidates: Vec<Candidate>) -> Allotment {
        Allotment::choose(candidates, BUDGET, &Allotment::default())
    }

    #[test]
    fn the_smallest_folders_come_first_by_either_measure() {
        let by_bytes = vec![folder("a", 100, 10, false), folder("b", 70, 10, false)];
        assert_eq!(left_out(&choose_anew(by_bytes)), ["a"]);
        let by_files = vec![folder("a", 500, 0, false), folder("b", 600, 0, false)];
        assert_eq!(left_out(&choose_anew(by_files)), ["b"]);
    }

    #[test]
    fn captured_data_yields_only_to_a_much_smaller_newcomer() {
        let copy = vec![folder("old", 100, 10, true), folder("copy", 90, 10, false)];
        assert_eq!(left_out(&choose_anew(copy)), ["copy"]);
        let notes = vec![folder("old", 159, 10, true), folder("notes", 2, 10, false)];
        assert_eq!(left_out(&choose_anew(notes)), ["old"]);
    }

    #[test]
    fn a_folder_is_taken_without_its_large_entries() {
        let mut data = folder("data", 3, 10, false);
        data.add(folder("data/raw", 1200, 1, false), BUDGET);
        data.add(Candidate::file(RelPath::from_bytes("data/new"), 900, false), BUDGET);
        data.add(Candidate::file(RelPath::from_bytes("data/old"), 900, true), BUDGET);
        assert_eq!(left_out(&choose_anew(vec![data])), ["data/new", "data/raw"]);
    }

    #[test]
    fn data_at_the_limit_stays_out_until_there_is_room_to_spare() {
        let mut allotment = Allotment::default();
        for (files, is_left_out) in [(1000, false), (1001, true), (999, true), (750, false)] {
            let candidates = vec![folder("data", files, 1, allotment.is_empty())];
            allotment = Allotment::choose(candidates, BUDGET, &allotment);
            assert_eq!(!allotment.is_empty(), is_left_out, "{files} files");
        }
    }
}
