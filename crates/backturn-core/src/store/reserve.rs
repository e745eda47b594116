//! A file that holds some of the disk back, so that `prune` can work when the disk is full.
//!
//! No object may go before the history that names it is rewritten, and that takes space.

use std::io::Write;

use backturn_sys as sys;

use super::{Store, layout};

const STEP: u64 = 128 << 10;
const LARGEST: u64 = 16 << 20;

/// The reserve's space is free for as long as this value lives.
pub(crate) struct Released<'a>(&'a Store);

impl Drop for Released<'_> {
    fn drop(&mut self) {
        let _ = self.0.grow_reserve(0); // The next checkpoint tries again.
    }
}

impl Store {
    /// The bytes that can still be written. If the system does not say, a write will tell.
    pub(crate) fn free_space(&self) -> u64 {
        sys::fs::free_space(&self.dir).unwrap_or(u64::MAX)
    }

    /// The bytes that it takes to write the history anew, as its file and as commits.
    pub(crate) fn space_for_rewrite(&self) -> u64 {
        2 * self.size_of_file(layout::HISTORY) + STEP / 2
    }

    /// Tops the reserve up, unless the disk is so full that upkeep may be using its space.
    pub(crate) fn keep_reserve(&self) {
        let _ = self.grow_reserve(4); // The next checkpoint tries again.
    }

    /// Frees the reserve, if the disk is nearly full. The caller is the only one doing upkeep.
    pub(crate) fn release_reserve(&self) -> Released<'_> {
        if self.free_space() < 4 * self.wanted_reserve() {
            let _ = self.remove(layout::RESERVE); // There may be enough space all the same.
        }
        Released(self)
    }

    fn wanted_reserve(&self) -> u64 {
        self.space_for_rewrite().next_multiple_of(STEP).min(LARGEST)
    }

    /// Does nothing unless `margin` times the reserve is free.
    fn grow_reserve(&self, margin: u64) -> std::io::Result<()> {
        let wanted = self.wanted_reserve();
        let missing = wanted.saturating_sub(self.size_of_file(layout::RESERVE));
        if missing == 0 || self.free_space() < margin * wanted {
            return Ok(());
        }
        // Zeros would take no space on a disk that compresses.
        let mut filling = vec![0; missing as usize];
        fastrand::fill(&mut filling);
        sys::fs::private_file().append(true).open(self.file(layout::RESERVE))?.write_all(&filling)
    }

    fn size_of_file(&self, name: &str) -> u64 {
        self.file(name).metadata().map_or(0, |file| file.len())
    }
}
