//! Noticing between two daily prunes that a store has grown past `retention.max_size`.
//!
//! The limit leaves out one whole checkpoint and all that must be kept, so a store may be larger
//! for good. It is therefore only looked at again once it has grown since the last look.

use crate::{
    base::error::Result,
    saved::SetFolder,
    store::{Store, layout},
};

/// How much growth it takes for another look, and how much a prune must free to be worth its time.
pub(super) fn slack(limit: u64) -> u64 {
    (limit / 16).max(256 << 10)
}

pub(super) fn is_outgrown(store: &Store, limit: u64) -> bool {
    // Measuring takes a look at every file, and most stores are nowhere near their limit.
    if store.pack_bytes() < limit / 2 && SetFolder::all_in(&store.file(layout::SAVED)).is_empty() {
        return false;
    }
    let noted = std::fs::read_to_string(store.file(layout::SIZE_CHECKED)).unwrap_or_default();
    let checked: u64 = noted.trim().parse().unwrap_or(0);
    store.size() > limit.max(checked.saturating_add(slack(limit)))
}

pub(super) fn note_check(store: &Store) -> Result<()> {
    store.replace_cache(layout::SIZE_CHECKED, format!("{}\n", store.size()).as_bytes())
}

/// For after a prune, which makes the store smaller than it was at the last look.
pub(super) fn forget_check(store: &Store) -> Result<()> {
    store.remove(layout::SIZE_CHECKED)
}
