//! Typed indexes into a history, so that a record's index is never used for a turn's.

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The index of a record in its history. Positions name moments: a lower one is earlier.
///
/// A position means nothing in another history, and is only ever stored in that history's index.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    FromBytes,
    IntoBytes,
    Immutable,
)]
#[repr(transparent)]
pub(crate) struct Position(pub(super) u32);

impl Position {
    /// The position of a history's first record.
    pub(crate) const FIRST: Self = Self(0);
    /// Later than every record. It serves as the end of a range that has none.
    pub(crate) const END: Self = Self(u32::MAX);

    /// The position just after this one. The history may have no record there.
    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The position just before this one, unless this is the first.
    pub(crate) fn previous(self) -> Option<Self> {
        self.0.checked_sub(1).map(Self)
    }

    /// The positions from this one to the one before `end`.
    pub(crate) fn until(self, end: Self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.0..end.0).map(Self)
    }

    /// How many records lie between `earlier` and this one, with `earlier` itself.
    pub(super) fn distance_from(self, earlier: Self) -> usize {
        (self.0 - earlier.0) as usize
    }
}

/// The index of a turn among all sessions' turns, in the order in which they began. This is not
/// the turn's number, which counts within one session.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    FromBytes,
    IntoBytes,
    Immutable,
)]
#[repr(transparent)]
pub(super) struct TurnIndex(pub(super) u32);

/// The index of a session, in the order of their first records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct SessionIndex(pub(super) u32);
