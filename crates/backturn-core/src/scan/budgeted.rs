//! Running a scan within the budget for ignored data, which may take a census and a second scan.

use backturn_sys::{dir::Dir, stamp::Clock};

use super::{
    Cache, IGNORE_FILE, Request, Scan, ScanReport,
    budget::{Allotment, Amount},
    fingerprint,
    rules::GitView,
    stamp_fingerprint,
};
use crate::{
    base::{error::Result, time::now_ms},
    store::Store,
};

/// What all scans of one call share.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub request: &'a Request<'a>,
    pub store: Option<&'a Store>,
    pub cache: &'a Cache,
    pub root: &'a Dir,
    pub git: &'a GitView,
}

/// What a scan has made and seen.
pub(super) struct Scanned<T> {
    pub result: T,
    pub report: ScanReport,
    /// The allotment that it used, if that is not the store's.
    pub new_allotment: Option<Allotment>,
}

impl Context<'_> {
    pub(super) fn stored_allotment(&self) -> Allotment {
        self.store.map(Allotment::load).unwrap_or_default()
    }

    /// Calls `run` until it has scanned within the budget. `run` returns `None` if its walk has
    /// found too much data.
    pub(super) fn scan_within_budget<T>(
        self,
        mut run: impl FnMut(Scan<'_>) -> Result<Option<(T, ScanReport)>>,
    ) -> Result<Scanned<T>> {
        let earlier = self.stored_allotment();
        let scan = Scan::new(self, &earlier)?;
        let budget = scan.budget();
        let is_off = scan.limits.data.is_none();
        if let Some((result, report)) = run(scan)?
            && (is_off || earlier.is_empty() || self.still_holds(&earlier, &report, budget))
        {
            return Ok(Scanned { result, report, new_allotment: None });
        }

        let terms = self.terms();
        let no_history = Allotment::default();
        let precedent = if earlier.terms == terms { &earlier } else { &no_history };
        let mut allotment = self.allot(budget, precedent)?;
        // Data may be growing at this moment. The next scan makes good a small excess.
        let scan = Scan { data_ceiling: budget.plus(budget), ..Scan::new(self, &allotment)? };
        let Some((result, mut report)) = run(scan)? else {
            let scanned = run(Scan::new(self, &Allotment::leaving_out_all())?)?;
            let (result, report) = scanned.expect("a scan without data is within any budget");
            return Ok(Scanned { result, report, new_allotment: None });
        };
        allotment.terms = terms;
        allotment.time = now_ms();
        allotment.demand = allotment.demand(report.data, &report.inventory, budget);
        report.newly_over_budget = allotment.news_since(&earlier);
        Ok(Scanned { result, report, new_allotment: Some(allotment) })
    }

    fn still_holds(&self, allotment: &Allotment, report: &ScanReport, budget: Amount) -> bool {
        let demand = allotment.demand(report.data, &report.inventory, budget);
        allotment.terms == self.terms() && !allotment.may_be_outdated(demand, budget, now_ms())
    }

    /// A digest of what the user may change in order to get more data captured.
    fn terms(&self) -> u64 {
        let limits = self.request.settings.limits();
        let own_rules = stamp_fingerprint(Clock::now(), self.root.stat(IGNORE_FILE).ok());
        fingerprint((limits.data, limits.file_size, self.request.settings.include(), own_rules))
    }

    /// Measures all ignored data, and chooses what to leave out.
    fn allot(self, budget: Amount, earlier: &Allotment) -> Result<Allotment> {
        let no_data = Allotment::leaving_out_all();
        let scan = Scan { census: Some(Default::default()), ..Scan::new(self, &no_data)? };
        scan.walk_root(self.root, self.git, None)?;
        let candidates = scan.census.map(super::into_inner).unwrap_or_default();
        Ok(Allotment::choose(candidates, budget, earlier))
    }
}
