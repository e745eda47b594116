//! Choosing the turns that `export` writes as patches.

use super::Query;
use crate::{
    base::error::Result,
    diff::{self, Exported},
    history::{History, Span, Turn},
    repo::Notice,
};

impl Query<'_> {
    /// Turns as a series of patches; with none named, all of the session's that still stand.
    pub(crate) fn export(&self, turns: &[&str]) -> Result<Vec<Exported>> {
        let (patches, last_expired) = self.with_points(turns, |history, session| {
            let named = turns.iter().map(|name| history.find_span(session, name, false));
            let mut spans: Vec<Span> = named.collect::<Result<_>>()?;
            let (mut reverted, mut last_expired) = (Vec::new(), None);
            if spans.is_empty() {
                (spans, last_expired) = standing_turns(history, session);
                reverted = history.partly_taken_back();
            }
            let mut turns = Vec::new();
            for span in &spans {
                let bounds = history.checked_bounds(span)?;
                turns.extend(history.turn(&span.session, span.turn).map(|turn| (turn, bounds)));
            }
            turns.sort_by_key(|(_, bounds)| *bounds);
            turns.dedup_by_key(|(_, bounds)| *bounds);
            let objects = &self.repo.store()?.objects;
            Ok((diff::export(history, objects, &turns, &reverted)?, last_expired))
        })?;
        if let Some(last) = last_expired {
            self.repo.notify(Notice::ExpiredTurnsLeftOut { last });
        }
        Ok(patches)
    }
}

/// The session's turns that have ended and still stand, and the number of the last of those that
/// are left out because they have expired.
fn standing_turns(history: &History, session: &str) -> (Vec<Span>, Option<u32>) {
    let taken_back = history.taken_back();
    let stands = |turn: &&Turn| turn.end.is_some() && !taken_back.contains(&turn.begin);
    let has_expired = |turn: &&Turn| {
        turn.end.into_iter().chain([turn.begin]).any(|at| history.record(at).has_expired())
    };
    let turns = history.turns_of(session).chain(history.turns_left_standing(session));
    let (expired, kept): (Vec<_>, Vec<_>) = turns.filter(stands).partition(has_expired);
    (kept.into_iter().map(|turn| turn.span(None)).collect(), expired.last().map(|turn| turn.number))
}
