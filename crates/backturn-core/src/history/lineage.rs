//! How sessions descend from one another, and which turns each one has by that.

use std::collections::HashMap;

use super::{
    Event, History, Link, Parent, Position, Record, SessionIndex, Span, Turn, TurnIndex,
    index::SessionRow,
};

/// Some turns, described so that they need not be read to be told from the others.
#[derive(Default)]
pub(crate) struct TurnSet(Vec<Share>);

/// One session's own turns up to a number, as far as they began before a position.
struct Share {
    session: SessionIndex,
    last_turn: u32,
    before: Position,
}

impl TurnSet {
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

impl History {
    fn session_row(&self, session: &str) -> Option<&SessionRow> {
        let found = self.index.find_session(session).filter(|_| !session.is_empty())?;
        Some(self.index.session(found))
    }

    /// The position of a session's own first record.
    pub(crate) fn baseline_of(&self, session: &str) -> Option<Position> {
        Some(self.session_row(session)?.first)
    }

    /// The position of a session's last record.
    pub(crate) fn last_record_of(&self, session: &str) -> Option<Position> {
        Some(self.session_row(session)?.last)
    }

    /// A session's last record with a checkpoint.
    pub(crate) fn last_checkpoint_of(&self, session: &str) -> Option<&Record> {
        self.record_if_any(self.session_row(session)?.last_checkpoint)
    }

    /// The session that `session` was cleared, forked or rewound from.
    pub(crate) fn parent_of(&self, session: &str) -> Option<&Parent> {
        self.parent_in(self.session_row(session)?)
    }

    fn parent_in(&self, row: &SessionRow) -> Option<&Parent> {
        match &self.record_if_any(row.descent)?.event {
            Event::Baseline { parent, .. } => parent.as_ref(),
            _ => None,
        }
    }

    /// The parent of `session`, that parent's parent and so on. It ends even if a damaged history
    /// makes a session its own ancestor.
    pub(crate) fn ancestors_of<'a>(
        &'a self,
        session: &str,
    ) -> impl Iterator<Item = &'a Parent> + use<'a> {
        std::iter::successors(self.parent_of(session), |parent| self.parent_of(&parent.session))
            .take(self.index.sessions.len())
    }

    /// A session's own turns, and those that it inherits.
    pub(crate) fn own_turns(&self, session: &str) -> TurnSet {
        self.own_turns_before(session, Position::END)
    }

    fn own_turns_before(&self, session: &str, before: Position) -> TurnSet {
        let share = |id: &str, last_turn| {
            Some(Share { session: self.index.find_session(id)?, last_turn, before })
        };
        let mut last_turn = u32::MAX;
        let mut shares = Vec::from_iter(share(session, last_turn));
        for parent in self.ancestors_of(session).take_while(|parent| parent.turns > 0) {
            last_turn = last_turn.min(parent.turns);
            shares.extend(share(&parent.session, last_turn));
        }
        TurnSet(shares)
    }

    /// If `session` was made by a rewind, the turns that its parent had by then; and so on up, for
    /// as long as each parent was made by a rewind too.
    pub(crate) fn turns_rewound_past(&self, session: &str) -> TurnSet {
        let mut turns = TurnSet::default();
        let mut child = session;
        for parent in self.ancestors_of(session).take_while(|parent| parent.link == Link::Rewound) {
            let rewound_at = self.baseline_of(child).unwrap_or(Position::END);
            turns = turns.and(self.own_turns_before(&parent.session, rewound_at));
            child = &parent.session;
        }
        turns
    }

    pub(super) fn is_in(&self, set: &TurnSet, turn: TurnIndex) -> bool {
        let row = self.index.turn(turn);
        set.0.iter().any(|share| {
            row.session == share.session
                && row.number <= share.last_turn
                && row.begin < share.before
        })
    }

    /// Whether the turn that begins at `begin` is one of `set`.
    pub(crate) fn has_turn(&self, set: &TurnSet, begin: Position) -> bool {
        self.index.turns_beginning(begin, begin.next()).any(|turn| self.is_in(set, turn))
    }

    pub(super) fn members_of(
        &self,
        set: TurnSet,
    ) -> impl DoubleEndedIterator<Item = TurnIndex> + use<'_> {
        let rows = || set.0.iter().map(|share| self.index.session(share.session));
        let first = rows().map(|row| row.first).min().unwrap_or(Position::END);
        let last = rows().map(|row| row.last).max().unwrap_or(Position::FIRST);
        self.index.turns_beginning(first, last.next()).filter(move |&turn| self.is_in(&set, turn))
    }

    /// The turns of `set`, oldest first. Each is only read when the iterator gets to it.
    pub(crate) fn turns_in(
        &self,
        set: TurnSet,
    ) -> impl DoubleEndedIterator<Item = &Turn> + use<'_> {
        self.members_of(set).map(|turn| self.turn_at(turn))
    }

    /// Like [`Self::turns_in`], for all other turns.
    pub(crate) fn turns_apart_from(&self, set: TurnSet) -> impl DoubleEndedIterator<Item = &Turn> {
        let all = self.index.turns_beginning(Position::FIRST, Position::END);
        all.filter(move |&turn| !self.is_in(&set, turn)).map(|turn| self.turn_at(turn))
    }

    /// A session's own turns, after those that it inherits.
    pub(crate) fn turns_of(
        &self,
        session: &str,
    ) -> impl DoubleEndedIterator<Item = &Turn> + use<'_> {
        self.turns_in(self.own_turns(session))
    }

    /// The last of a session's turns to begin before `at`, and the first one after that.
    pub(crate) fn turns_around(
        &self,
        session: &str,
        at: Position,
    ) -> (Option<&Turn>, Option<&Turn>) {
        let turns = || self.members_of(self.own_turns(session));
        let before = turns().rfind(|&turn| self.index.turn(turn).begin < at);
        let next = turns().find(|&turn| self.index.turn(turn).begin >= at);
        (before.map(|turn| self.turn_at(turn)), next.map(|turn| self.turn_at(turn)))
    }

    /// The first turn that `session` does not inherit.
    pub(crate) fn first_own_turn(&self, session: &str) -> Option<&Turn> {
        let session = self.index.find_session(session)?;
        let share = Share { session, last_turn: u32::MAX, before: Position::END };
        self.turns_in(TurnSet(vec![share])).next()
    }

    /// Where a session's history starts, with the turns that it inherits.
    pub(crate) fn start_of(&self, session: &str) -> Option<Position> {
        match self.members_of(self.own_turns(session)).next() {
            Some(first) => Some(self.index.session(self.index.turn(first).session).first),
            None => self.baseline_of(session),
        }
    }

    /// The turn with this number that `session` has begun, or else inherits.
    pub(crate) fn turn(&self, session: &str, number: u32) -> Option<&Turn> {
        Some(self.turn_at(self.find_turn(session, number)?))
    }

    /// Where the turn of `span` begins. Unlike [`Self::turn`], this reads none of its records.
    pub(super) fn begin_of_turn(&self, span: &Span) -> Option<Position> {
        Some(self.index.turn(self.find_turn(&span.session, span.turn)?).begin)
    }

    fn find_turn(&self, session: &str, number: u32) -> Option<TurnIndex> {
        let find = |id: &str| self.index.find_turn(self.index.find_session(id)?, number);
        let inherited = || {
            let mut parents = self.ancestors_of(session).take_while(|it| number <= it.turns);
            parents.find_map(|parent| find(&parent.session))
        };
        find(session).or_else(inherited)
    }

    /// The sessions whose work has led to `session`, each with the position until which it counts:
    /// its ancestors until their child began, and whatever was cleared from any of those.
    pub(crate) fn lineage<'a>(&'a self, session: &'a str) -> HashMap<&'a str, Position> {
        let mut lineage = HashMap::from([(session, Position::END)]);
        let mut child = session;
        for parent in self.ancestors_of(session) {
            let until = self.baseline_of(child).unwrap_or(Position::END);
            lineage.entry(&parent.session).or_insert(until);
            child = &parent.session;
        }
        for row in &self.index.sessions {
            let cleared_from = self.parent_in(row).filter(|parent| parent.link == Link::Cleared);
            if let Some(&until) = cleared_from.and_then(|it| lineage.get(it.session.as_str())) {
                lineage.entry(self.index.id_of(row)).or_insert(until);
            }
        }
        lineage
    }
}
