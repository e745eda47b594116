//! Noting which of a plan's files the disk could not write exactly.

use backturn_sys as sys;

use super::journal::Journal;
use crate::{
    base::error::Result,
    repo::{Locked, Notice},
    scan::{StandIn, StandIns},
};

/// Brings the list of stand-ins up to date, once the files of `journal` are in place.
pub(super) fn note(locked: &Locked<'_>, journal: &Journal) -> Result<()> {
    let mut stand_ins = StandIns::load(&locked.store);
    let (mut links, mut modes, mut has_changed) = (Vec::new(), Vec::new(), false);
    for (index, action) in journal.actions.iter().enumerate() {
        let stand_in = journal.stand_in_for(index);
        match stand_in {
            Some(StandIn::Link(_)) => links.push(action.path.clone()),
            // Where no file has a mode, its lack is no news.
            Some(StandIn::Mode { .. }) if sys::fs::HAS_MODES => modes.push(action.path.clone()),
            _ => {}
        }
        has_changed |= !action.path.is_outside() && stand_ins.set(&action.path, stand_in);
    }
    if !links.is_empty() {
        locked.repo.notify(Notice::LinksWrittenAsFiles { paths: links });
    }
    if !modes.is_empty() {
        locked.repo.notify(Notice::FileModesNotSet { paths: modes });
    }
    if has_changed { stand_ins.save(&locked.store) } else { Ok(()) }
}
