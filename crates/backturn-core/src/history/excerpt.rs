//! The part of the history that one turn's changes depend on, which is quick to find in a long one.
//!
//! If nothing was under way when the turn began, and no other turn has an event before its last,
//! those lines give the same segments and authors as the whole history does.

use bstr::Finder;

use super::{Event, History, Ledger, Line, Span, file};
use crate::{base::error::Result, saved::SavedSets, store::Store};

impl History {
    /// The excerpt for the whole turn that `name` means, or without one for the session's last.
    /// `None` if only the whole history can tell. It knows nothing of labels and later undos.
    pub(crate) fn excerpt(
        store: &Store,
        ledger: Ledger,
        session: &str,
        name: Option<&str>,
    ) -> Result<Option<(Self, Span)>> {
        let last = || Some((session, ledger.sessions.get(session)?.turns));
        let named = name.map_or_else(last, |name| Self::whole_turn(session, name));
        let Some((session, number)) = named.filter(|_| Self::is_sound(store, &ledger)) else {
            return Ok(None);
        };
        let span = Span { session: session.to_owned(), turn: number, step: None };

        let turn_field = format!("\"turn\":{number}");
        let (turn_field, label) = (Finder::new(&turn_field), Finder::new("\"label\":"));
        let (mut place, mut is_quiet, mut is_label_too) = (None, false, false);
        file::skim(store, ledger.end, |range, text| {
            if (turn_field.find(text).is_some() || label.find(text).is_some())
                && let Ok(line) = serde_json::from_slice::<Line>(text)
            {
                for record in &line.records {
                    if let Event::Label { text, .. } = &record.event {
                        is_label_too |= Some(&**text) == name;
                    } else if record.session == span.session && record.event.turn() == Some(number)
                    {
                        is_quiet |= place.is_none() && line.quiet;
                        place.get_or_insert(range.clone()).end = range.end;
                    }
                }
            }
        })?;
        let Some(place) = place.filter(|_| is_quiet && !is_label_too) else { return Ok(None) };

        let mut history = Self { saved: SavedSets::of(store), ..Self::default() };
        let is_whole = file::read_range(store, place, |line| history.push_line(line))?;
        history.ledger = ledger;
        let has_ended = history.turn(&span.session, number).is_some_and(|turn| {
            turn.steps.iter().all(|step| step.end.is_some())
                && history.checked_bounds(&span).is_ok()
        });
        let is_alone = history.records.iter().all(|record| {
            record.event.turn().is_none_or(|turn| turn == number && record.session == span.session)
        });
        Ok((is_whole && has_ended && is_alone).then_some((history, span)))
    }
}
