//! Typed indexes into a history, so that a record's index is never used for a turn's.

/// The index of a record in its history. Positions name moments: a lower one is earlier.
///
/// A position means nothing in another history, and is never stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Position(pub(super) usize);

impl Position {
    /// The position of a history's first record.
    pub(crate) const FIRST: Self = Self(0);
    /// Later than every record. It serves as the end of a range that has none.
    pub(crate) const END: Self = Self(usize::MAX);

    /// The position just after this one. The history may have no record there.
    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The position just before this one, unless this is the first.
    pub(crate) fn previous(self) -> Option<Self> {
        self.0.checked_sub(1).map(Self)
    }

    /// Every position in order, for numbering records.
    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..).map(Self)
    }
}

/// The index of a turn among all sessions' turns, in the order in which they began. This is not
/// the turn's number, which counts within one session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TurnIndex(pub(super) usize);
