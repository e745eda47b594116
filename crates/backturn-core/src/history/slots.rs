//! A long list of values, each of which is only made when it is first asked for.

use std::sync::OnceLock;

/// Slots are allocated in groups, so that a list costs little until it is used.
const GROUP: usize = 32;

#[derive(Debug)]
pub(super) struct Slots<T>(Vec<OnceLock<Box<[OnceLock<T>; GROUP]>>>);

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Slots<T> {
    pub(super) fn with_room_for(count: usize) -> Self {
        let mut slots = Self::default();
        slots.make_room_for(count);
        slots
    }

    pub(super) fn make_room_for(&mut self, count: usize) {
        self.0.resize_with(count.div_ceil(GROUP), OnceLock::new);
    }

    pub(super) fn get_or_make(&self, index: usize, make: impl FnOnce() -> T) -> &T {
        let group = self.0[index / GROUP].get_or_init(|| Box::new([const { OnceLock::new() }; _]));
        group[index % GROUP].get_or_init(make)
    }

    /// Empties a slot, and returns its value if that was made.
    pub(super) fn take(&mut self, index: usize) -> Option<T> {
        self.0[index / GROUP].get_mut()?[index % GROUP].take()
    }
}
